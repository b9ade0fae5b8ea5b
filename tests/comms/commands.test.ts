import { describe, expect, test } from "bun:test";
import { existsSync, readdirSync, statSync } from "node:fs";
import { createSandbox } from "../support/sandbox.ts";
import { createStore, parseLines } from "./store.ts";

const TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/;
const LONG_AGO = "2020-01-01T00:00:00Z";

describe("join", () => {
  test("creates the channel and an empty, private log, and posts nothing", async () => {
    using store = await createStore({ members: [] });
    const flags = ["--capabilities", "src/**", "--parent", "lead", "--orch", "wave-1", "--topic", "the parser"];

    expect(await store.comms("join", "demo", "--as", "CTL-58", ...flags)).toMatchObject({
      exitCode: 0,
      stdout: `${store.log}\n`,
    });
    const time = expect.stringMatching(TIME);
    const member = {
      name: "CTL-58",
      joined: time,
      ttl: 600,
      lastSeen: time,
      capabilities: "src/**",
      parent: "lead",
      orch: "wave-1",
      status: "active",
    };
    expect(store.registry()).toEqual({
      demo: { name: "demo", topic: "the parser", created: time, participants: [member] },
    });
    expect(store.logText()).toBe("");
    expect(statSync(store.root).mode & 0o777).toBe(0o700);
  });

  test("as a heartbeat keeps what is not given, and unknown fields", async () => {
    using store = await createStore();
    const kept = { joined: LONG_AGO, ttl: 42, capabilities: "docs", parent: "lead", orch: "wave-1", colour: "teal" };
    store.editMember("bob", { ...kept, lastSeen: LONG_AGO, status: "left" });
    store.editRegistry(({ demo }) => Object.assign(demo, { owner: { team: 7 } }));

    await store.comms("join", "demo", "--as", "bob", "--topic", "too late");
    expect(store.members()[1]).toMatchObject({ ...kept, status: "active" });
    expect(store.members()[1].lastSeen).not.toBe(LONG_AGO);
    expect(store.registry().demo).toMatchObject({ topic: "", owner: { team: 7 } });
  });

  test.each([
    ["300", 300],
    ["5m", 300],
    ["1H30m", 5400],
  ])("takes --ttl %s as %d seconds", async (ttl, seconds) => {
    using store = await createStore({ members: [] });
    await store.comms("join", "demo", "--as", "alice", "--ttl", ttl);
    expect(store.members()[0].ttl).toBe(seconds);
  });

  test("takes its channel, name and store from the environment", async () => {
    using sandbox = createSandbox();
    const env = {
      CATALYST_COMMS_CHANNEL: "wave-1",
      COMMS_AS: "CTL-9",
      COMMS_ORCH: "o1",
      CATALYST_DIR: sandbox.path("cat"),
    };
    expect((await sandbox.run("comms", ["join"], { env })).stdout).toBe(
      `${sandbox.path("cat/comms/channels/wave-1.jsonl")}\n`,
    );
    await sandbox.run("comms", ["join"], { env: { ...env, CATALYST_COMMS_DIR: "relative" } });
    expect(sandbox.readJson("relative/channels.json")["wave-1"].participants).toMatchObject([
      { name: "CTL-9", orch: "o1" },
    ]);
  });
});

describe("send", () => {
  test("stores the keys in order, prints the id and bumps lastSeen", async () => {
    using store = await createStore();
    store.editMember("alice", { lastSeen: LONG_AGO });
    const id = await store.send("alice", "hi", "--to", "bob", "--type", "answer", "--re", "msg-1", "--orch", "o");

    expect(id).toMatch(/^msg-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
    const { ts } = JSON.parse(store.logText());
    expect(store.logText()).toBe(
      `{"id":"${id}","from":"alice","to":"bob","ch":"demo","parent":null,"orch":"o","ts":"${ts}","type":"answer","re":"msg-1","body":"hi"}\n`,
    );
    expect(store.members()[0].lastSeen).toBe(ts);
    expect(ts).toMatch(TIME);
  });

  test("takes the second argument as the body whatever it looks like", async () => {
    using store = await createStore();
    const bodies = ["-x", "--- notes", "--to", "--help", "--", "--type=ack", "", 'a\n"b" $(c) 空 ✅'];
    for (const body of bodies) await store.send("stranger", body);
    await store.comms("send", "demo", "--as", "alice", "flags first");
    expect(await store.bodies()).toEqual([...bodies, "flags first"]);
  });

  test("reads the body from a file or stdin", async () => {
    using store = await createStore();
    await store.comms("send", "demo", "--body-file", store.write("note.md", "\ufeffone\n"), "--as", "alice");
    await store.run("comms", ["send", "demo", "--body-file=-"], { stdin: "two", env: { COMMS_AS: "bob" } });
    expect(await store.bodies()).toEqual(["one\n", "two"]);
  });

  test("to a name that never joined is stored, with the nearest member suggested", async () => {
    using store = await createStore();
    const result = await store.comms("send", "demo", "hi", "--as", "bob", "--to", "alcie");
    expect(result).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('did you mean "alice"') });
    expect(await store.bodies("--filter-to", "alcie")).toEqual(["hi"]);
  });

  test("records an event, cut short unless it is urgent", async () => {
    using store = await createStore();
    const long = "😀".repeat(130);
    const id = await store.send("a", long, "--type", "attention", "--orch", "w", "--repo", "org/app");
    await store.send("a", long);

    const [urgent, plain] = parseLines(
      store.read(`home/catalyst/events/${parseLines(store.logText())[0].ts.slice(0, 7)}.jsonl`),
    );
    expect(urgent).toMatchObject({
      severityText: "WARN",
      severityNumber: 13,
      traceId: new Bun.CryptoHasher("sha256").update("w").digest("hex").slice(0, 32),
      spanId: new Bun.CryptoHasher("sha256").update("a").digest("hex").slice(0, 16),
      attributes: {
        "event.action": "attention",
        "event.value": "attention",
        "vcs.repository.name": "org/app",
        "catalyst.orchestrator.id": "w",
      },
      body: { payload: { channel: "demo", type: "attention", msgId: id, to: "all", body: long } },
    });
    expect(plain).toMatchObject({ severityNumber: 9, traceId: null, body: { payload: { body: "😀".repeat(120) } } });
    expect(Object.keys(plain.attributes)).not.toContain("vcs.repository.name");
  });

  test("each of several recipients gets a message of its own", async () => {
    using store = await createStore({ members: ["alice", "bob", "carol"] });
    const ids = await store.send("alice", "hi", "--to", "bob", "--to", "carol,bob");
    expect(parseLines(store.logText()).map(({ id, to }) => [id, to])).toEqual(
      ids.split("\n").map((id, at) => [id, ["bob", "carol"][at]]),
    );
    expect(ids.split("\n")).toHaveLength(2);
  });

  test("what is stored exits as it would have, though its report cannot be printed", async () => {
    using store = await createStore({ members: [] });
    for (const line of ["join demo", "send demo hi", "done demo"]) {
      expect(await store.sh(`comms ${line} --as bob 1</dev/null`)).toMatchObject({
        exitCode: 0,
        stderr: expect.stringContaining("stored"),
      });
    }
    expect(await store.bodies()).toEqual(["hi", "done"]);
  });

  test("succeeds when the event log cannot be written", async () => {
    using store = await createStore();
    store.write("home/catalyst/events", "a file in the way");
    expect(await store.comms("send", "demo", "hi", "--as", "bob")).toMatchObject({ exitCode: 0, stderr: "" });
  });
});

describe("done and leave", () => {
  test("quorum counts earlier dones and leavers, and not a quoted done", async () => {
    using store = await createStore({ members: ["alice", "bob", "carol"] });
    await store.send("bob", '"type":"done"');
    expect(await store.comms("done", "demo", "--as", "alice")).toMatchObject({
      exitCode: 1,
      stdout: "waiting on: bob carol\n",
    });
    expect(await store.comms("leave", "demo", "--as", "carol")).toMatchObject({ exitCode: 0, stdout: "" });
    expect(await store.comms("done", "demo", "--as", "bob")).toMatchObject({
      exitCode: 0,
      stdout: expect.stringMatching(/^quorum reached/),
    });
    expect((await store.bodies()).slice(1)).toEqual(["done", "left", "done"]);
    expect(store.members()[2].status).toBe("left");
  });

  test.each([
    [["--to", "bob", "--type", "directive"], 1],
    [["--type", "directive"], 1],
    [["--to", "bob", "--type", "question"], 1],
    [["--to", "bob", "--type", "ack"], 0],
    [["--to", "bob"], 0],
    [["--type", "question"], 0],
  ])("after its done, a message with %j leaves %d to wait for", async (flags, count) => {
    using store = await createStore();
    store.append('{"from":"bob","type":"done"}\n');
    await store.send("alice", "more", ...flags);
    expect((await store.comms("done", "demo", "--as", "alice")).exitCode).toBe(count);
    store.append('{"from":"bob","type":"done"}\n');
    expect((await store.comms("done", "demo", "--as", "alice")).exitCode).toBe(0);
  });

  test("a sign of life from before the clock was set back counts no longer than any other", async () => {
    using store = await createStore();
    store.editMember("bob", { lastSeen: "2999-01-01T00:00:00Z" });
    expect((await store.comms("done", "demo", "--as", "alice", "--ignore-expired")).exitCode).toBe(0);
  });

  test("an expired member holds up quorum, and is shown as expired everywhere", async () => {
    using store = await createStore();
    store.editMember("bob", { lastSeen: LONG_AGO });
    const held = await store.comms("done", "demo", "--as", "alice");

    expect(held).toMatchObject({
      exitCode: 1,
      stdout: "waiting on: bob\n",
      stderr: expect.stringContaining("expired: bob"),
    });
    expect((await store.comms("status", "demo")).stdout).toMatch(/bob +expired/);
    expect((await store.comms("status")).stdout).toContain("1 expired");
    expect(JSON.parse((await store.comms("channels")).stdout).demo.participants[1]).toMatchObject({
      status: "active",
      expired: true,
    });
    expect((await store.comms("done", "demo", "--as", "alice", "--ignore-expired")).exitCode).toBe(0);
  });
});

describe("status and thread", () => {
  test("put unanswered attention first, until it has a reply", async () => {
    using store = await createStore();
    const id = await store.send("bob", "token expired", "--type", "attention");
    for (let count = 0; count < 11; count++) store.append(`{"from":"alice","body":"note ${count}"}\n`);

    for (const args of [[], ["demo"]])
      expect((await store.comms("status", ...args)).stdout).toMatch(/^!! ATTENTION.*\n.*token expired/);
    const [detail] = JSON.parse((await store.comms("status", "--json")).stdout);
    expect(detail).toMatchObject({ name: "demo", messages: 12, unanswered: [{ id, body: "token expired" }] });
    expect(detail.recent).toHaveLength(10);
    await store.send("alice", "renewed", "--re", id);
    expect((await store.comms("status")).stdout).not.toContain("ATTENTION");
  });

  test("colour follows FORCE_COLOR, and is off in a pipe", async () => {
    using store = await createStore();
    await store.send("bob", "help", "--type", "attention");
    expect((await store.comms("status", "demo")).stdout).not.toContain("\x1b");
    expect((await store.run("comms", ["status", "demo"], { env: { FORCE_COLOR: "1" } })).stdout).toContain(
      "\x1b[1;37;41m!! ATTENTION",
    );
  });

  test("thread shows a whole conversation from any message in it", async () => {
    using store = await createStore();
    const root = await store.send("alice", "root");
    await store.send("bob", "aside");
    const reply = await store.send("bob", "reply", "--re", root);
    await store.send("alice", "second branch", "--re", root);
    await store.send("alice", "leaf", "--re", reply);

    const shown = JSON.parse((await store.comms("thread", "demo", reply, "--json")).stdout);
    expect(shown.map(({ body }) => body)).toEqual(["root", "reply", "second branch", "leaf"]);
    expect((await store.comms("thread", "demo", "msg-none")).exitCode).toBe(1);
  });
});

describe("gc", () => {
  test("removes the events of old months, unless another service has some there", async () => {
    using store = await createStore();
    await store.send("alice", "hi");
    const folder = store.path("home/catalyst/events");
    const [current] = readdirSync(folder);
    const ours = store.read(`${folder}/${current}`);
    store.write(`${folder}/2020-01.jsonl`, ours);
    store.write(`${folder}/2020-02.jsonl`, ours + ours.replace("catalyst.comms", "catalyst.session"));
    expect((await store.comms("gc", "--dry-run")).stdout).toContain("would remove the events of 2020-01\n");
    expect(readdirSync(folder)).toHaveLength(3);
    await store.comms("gc", "--older-than", "0");
    expect(readdirSync(folder).sort()).toEqual(["2020-02.jsonl", current]);
  });

  async function storeWithOldChannels() {
    const store = await createStore();
    store.append(`{"from":"alice","ts":"${LONG_AGO}","body":"old news"}\n`);
    store.editMember("bob", { lastSeen: LONG_AGO });
    store.editRegistry((registry) => {
      registry.demo.created = LONG_AGO;
      registry.silent = { name: "silent", created: LONG_AGO, participants: [] };
      registry.talkative = { name: "talkative", created: LONG_AGO, participants: [] };
    });
    store.write(`${store.root}/channels/silent.jsonl`, "");
    await store.comms("send", "talkative", "x".repeat(100_000), "--as", "stranger");
    return store;
  }

  test("judges by the latest of last message, lastSeen and creation, and marks the expired as left", async () => {
    using store = await storeWithOldChannels();
    expect((await store.comms("gc", "--older-than", "7")).stdout).toBe("removed: silent\nmarked as left: demo/bob\n");
    expect(Object.keys(store.registry())).toEqual(["demo", "talkative"]);
    expect(existsSync(`${store.root}/channels/silent.jsonl`)).toBe(false);
    expect(store.members().map(({ status }) => status)).toEqual(["active", "left"]);
    expect((await store.comms("gc")).stdout).toBe("no channels removed\n");
    expect((await store.comms("gc", "--older-than", "0")).stdout).toBe("removed: demo talkative\n");
  });

  test("a member that it took for dead holds up quorum again once it speaks", async () => {
    using store = await storeWithOldChannels();
    await store.comms("gc");
    await store.send("bob", "still at work");
    expect((await store.comms("done", "demo", "--as", "alice")).stdout).toBe("waiting on: bob\n");
  });

  test("--dry-run changes nothing", async () => {
    using store = await storeWithOldChannels();
    const before = store.read(store.registryPath);
    expect((await store.comms("gc", "--dry-run")).stdout).toBe("would remove: silent\nwould mark as left: demo/bob\n");
    expect(store.read(store.registryPath)).toBe(before);
  });
});
