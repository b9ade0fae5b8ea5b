import { expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { composeMessage, parseMessage, salvageMessage } from "../../lib/comms/log.ts";
import { seededRandom } from "../support/random.ts";
import { createStore, parseLines } from "./store.ts";

const MIB = 1024 * 1024;

test.each([
  [["join", "../../escape", "--as", "a"], "without slashes"],
  [["join", "..", "--as", "a"], "would be a path"],
  [["join", "", "--as", "a"], "one line of text"],
  [["join", "x".repeat(129), "--as", "a"], "128 bytes"],
  [["join", "new", "--as", "é".repeat(65)], "128 bytes"],
  [["join", "new", "--as", "a\nb"], "one line of text"],
  [["join", "new", "--as", "a", "--ttl", "soon"], "a duration such as"],
  [["join", "new", "--as", "a", "--ttl", "-5"], "a duration such as"],
  [["join", "new"], "Missing --as"],
  [["poll", "demo", "--since", "1.5"], "a whole number"],
  [["poll", "demo", "--grep", "("], "--grep"],
  [["gc", "--older-than", "x"], "a duration such as"],
  [["status", "dmeo"], 'did you mean "demo"'],
  [["watch", "constructor"], "Cannot find the channel"],
])("%j is refused, naming the cause, and writes nothing", async (args, cause) => {
  using store = await createStore();
  const listing = () => readdirSync(store.home, { recursive: true }).sort();
  const before = [listing(), store.registry()];
  const { exitCode, stdout, stderr } = await store.comms(...args);

  expect({ exitCode, stdout }).toEqual({ exitCode: 1, stdout: "" });
  expect(stderr).toStartWith("error: ");
  expect(stderr).toContain(cause);
  expect([listing(), store.registry()]).toEqual(before);
});

test("a body at the limit is stored whole; one past it, or not UTF-8, is refused", async () => {
  using store = await createStore();
  const send = (stdin) => store.run("comms", ["send", "demo", "--as", "alice", "--body-file", "-"], { stdin });
  expect(await send("x".repeat(4 * MIB + 1))).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("4 MiB") });
  expect(await send(Buffer.from([0xff, 0xfe, 0x41]))).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("UTF-8"),
  });
  expect((await store.comms("send", "demo", "--as", "alice", "--body-file", "/dev/zero")).stderr).toContain("4 MiB");
  expect(store.logText()).toBe("");
  await send("\x01".repeat(4 * MIB));
  expect((await store.bodies("--as", "bob", "--new")).map((body) => body.length)).toEqual([4 * MIB]);
});

test.each(["{ not json", "[]", "", '{"demo": {"participants": 7}}'])(
  "the corrupt registry %j is never overwritten",
  async (text) => {
    using store = await createStore();
    store.write(store.registryPath, text);
    for (const line of ["join demo --as a", "send demo hi --as a", "leave demo --as a", "poll demo"]) {
      expect(await store.comms(...line.split(" "))).toMatchObject({
        exitCode: 1,
        stderr: expect.stringMatching(/channels\.json.*repair/),
      });
    }
    await store.comms("gc", "--older-than", "0");
    expect([store.read(store.registryPath), store.logText()]).toEqual([text, ""]);
  },
);

test("one bad entry is reported, kept, and stops no other channel", async () => {
  using store = await createStore();
  const outside = store.write("home/catalyst/escape.jsonl", "not ours");
  store.editRegistry((registry) => Object.assign(registry, { broken: { participants: 7 }, "../../escape": {} }));
  expect(await store.comms("status")).toMatchObject({
    exitCode: 0,
    stdout: expect.stringContaining("demo"),
    stderr: expect.stringContaining("broken"),
  });
  expect((await store.comms("gc", "--older-than", "0")).stdout).toBe("removed: demo\n");
  expect([Object.keys(store.registry()), existsSync(outside)]).toEqual([["broken", "../../escape"], true]);
});

test.each(["__proto__", "constructor", "toString", "空 行", "a.b"])("%s is an ordinary name", async (name) => {
  using store = await createStore();
  await store.comms("join", name, "--as", name);
  await store.comms("join", "demo", "--as", "carol");
  await store.comms("send", name, "hi", "--as", "alice", "--to", name);
  expect(parseLines((await store.comms("poll", name, "--as", name, "--new")).stdout)).toMatchObject([{ body: "hi" }]);
  expect(Object.keys(JSON.parse((await store.comms("channels")).stdout))).toEqual(["demo", name]);
  expect((await store.comms("done", name, "--as", name)).exitCode).toBe(0);
});

test("a member's name never becomes a path", async () => {
  using store = await createStore();
  await store.send("alice", "hi");
  expect(await store.bodies("--as", "../../../out", "--new")).toEqual(["hi"]);
  expect(readdirSync(`${store.root}/cursors/demo`)).toHaveLength(1);
});

test("a line cut short is skipped and reported, keeps its number, and swallows nothing", async () => {
  using store = await createStore();
  await store.send("alice", "before");
  store.append('{"id":"msg-2","from":"alice","body":"cut sh');
  expect((await store.comms("poll", "demo")).stderr).toContain("line 2");
  await store.send("alice", "after");

  const { stdout, stderr } = await store.comms("poll", "demo", "--filter-to", "bob");
  expect(parseLines(stdout).map(({ body }) => body)).toEqual(["before", "after"]);
  expect(stderr).toMatch(/line 2 of .*damaged/);
  expect(await store.bodies("--since", "2")).toEqual(["after"]);
  expect((await store.comms("done", "demo", "--as", "bob")).stdout).toBe("waiting on: alice\n");
});

test("a message that another program glued to a cut line is recovered", async () => {
  using store = await createStore();
  store.append('{"id":"msg-1","from":"al{"id":"msg-2","from":"alice","body":"glued"}\n');
  expect(await store.bodies()).toEqual(["glued"]);
});

test("lines and a registry saved by hand read like clean ones", async () => {
  using store = await createStore();
  store.write(store.registryPath, '\ufeff{\r\n"demo": {"participants": [{"name": "alice"}]}\r\n}\r\n');
  store.append(
    '\ufeff{"id":"msg-1","from":"alice","body":"hi","extra":1}\r\n\r\n{"from":"alice","to":"All ","type":"DONE"}',
  );
  const { stdout, stderr } = await store.comms("poll", "demo", "--as", "bob", "--new");

  expect(stderr).toBe("");
  expect(parseLines(stdout)).toMatchObject([
    { id: "msg-1", to: "all", ch: "demo", type: "info", re: null, extra: 1 },
    { type: "done" },
  ]);
  expect(await store.comms("done", "demo", "--as", "carol")).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await store.bodies("--as", "bob", "--new")).toEqual(["done"]);
});

test("a write that runs out of room leaves no part of the message", async () => {
  using store = await createStore();
  await store.send("alice", "before");
  const before = store.logText();
  const { exitCode } = await store.sh("trap '' XFSZ; ulimit -f 16; comms send demo --as alice --body-file -", {
    stdin: "x".repeat(50_000),
  });
  expect([exitCode, store.logText()]).toEqual([1, before]);
});

test("any message survives the trip through a line, and no mangled line crashes the parser", () => {
  const random = seededRandom();
  for (let round = 0; round < 2000; round++) {
    const message = composeMessage("demo", { from: `a${random.text()}`, body: random.text(60) });
    const line = JSON.stringify(message);
    expect(parseMessage(line, "demo", 0).value).toEqual(message);
    const cut = line.slice(0, 1 + random.below(line.length - 1));
    expect(parseMessage(cut, "demo", 0).problem).toBeString();
    expect(salvageMessage(cut + line, "demo", 0)).toEqual(message);
    const { value, problem } = parseMessage(cut + random.text(5) + line.slice(cut.length), "demo", 0);
    expect(value?.body ?? problem).toBeString();
  }
});
