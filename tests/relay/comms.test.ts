import { describe, expect, test } from "bun:test";
import { readdirSync, rmSync } from "node:fs";
import { createStore, parseLines } from "../comms/store.ts";
import { createSandbox } from "../support/sandbox.ts";
import { until } from "../support/until.ts";
import { connected, SERVER, startServer } from "./server.ts";

const startRelay = (store, server, ...flags) => connected(store.start("comms", ["relay", server.url, ...flags]));
const relayStatus = async (store) => JSON.parse((await store.comms("status", "demo", "--json")).stdout).relay;

async function sync(server, ...stores) {
  for (const store of stores) expect(await store.comms("relay", server.url, "--once")).toMatchObject({ exitCode: 0 });
}

describe.skipIf(!SERVER)("comms relay", () => {
  test("ask, status and quorum span machines", async () => {
    using here = await createStore({ members: ["alice"] });
    using there = await createStore({ members: ["bob", "carol"] });
    const server = await startServer(here);
    await Promise.all([startRelay(here, server), startRelay(there, server)]);
    await until(() => here.members().length === 3);

    const asking = here.start("comms", ["ask", "demo", "ready?", "--as", "alice", "--to", "bob"]);
    const [{ id }] = parseLines((await there.comms("poll", "demo", "--as", "bob", "--new", "--wait")).stdout);
    await there.send("bob", "yes", "--re", id);
    expect(await asking.finished).toMatchObject({ exitCode: 0, stdout: "yes\n" });

    expect((await here.comms("done", "demo", "--as", "alice")).stdout).toBe("waiting on: bob carol\n");
    const waiting = here.start("comms", ["done", "demo", "--as", "alice", "--wait"]);
    await there.comms("done", "demo", "--as", "bob");
    await there.comms("leave", "demo", "--as", "carol");
    expect((await waiting.finished).exitCode).toBe(0);
    expect((await here.comms("status")).stdout).toContain(`relay: connected (${server.url})`);
  });

  test("a late machine gets the history of the channels that it asks for, once", async () => {
    using here = await createStore();
    using late = await createStore({ members: [] });
    const server = await startServer(here);
    await here.comms("join", "__proto__", "--as", "alice");
    await here.send("alice", "first");
    here.append('{"id":"msg-1","from":"shell","body":"by hand"}\n');
    await sync(server, here);

    await late.comms("relay", server.url, "--once", "--channel", "demo");
    expect(Object.keys(late.registry())).toEqual(["demo"]);
    late.append('{"id":"msg-1","from":"shell","body":"same id, other words"}\n');
    await sync(server, late, here, late);
    expect(Object.keys(late.registry())).toEqual(["demo", "__proto__"]);
    for (const store of [here, late])
      expect(await store.bodies()).toEqual(["first", "by hand", "same id, other words"]);
  });

  test("sends wait out a server that is down, and survive one that comes back empty", async () => {
    using here = await createStore({ members: ["alice"] });
    using there = await createStore({ members: ["bob"] });
    const server = await startServer(here);
    const relay = await startRelay(here, server);
    await here.send("alice", "before");
    await until(async () => (await relayStatus(here)).backlog === 0);
    await server.kill();
    await here.send("alice", "during");
    await until(async () => Bun.deepMatch({ state: "disconnected", backlog: 1 }, await relayStatus(here)));

    rmSync(`${server.dir}/appendonlydir`, { recursive: true });
    await server.start();
    await startRelay(there, server);
    await until(async () => (await there.bodies()).join() === "before,during");
    relay.kill();
    expect(await relay.finished).toMatchObject({
      exitCode: 0,
      stderr: expect.stringContaining("sending everything again"),
    });
    expect((await relayStatus(here)).state).toBe("stopped");
  });

  test("gc on one machine takes nobody out of another's quorum, nor out of a channel that is made again", async () => {
    using here = await createStore({ members: ["alice", "slow"] });
    using there = await createStore({ members: ["bob"] });
    const server = await startServer(here);
    here.editMember("slow", { lastSeen: "2020-01-01T00:00:00Z" });
    await sync(server, here, there);
    await there.comms("gc");
    await sync(server, there, here);
    expect((await here.comms("done", "demo", "--as", "bob")).stdout).toBe("waiting on: alice slow\n");

    await sync(server, there);
    await there.comms("gc", "--older-than", "0");
    await there.comms("join", "demo", "--as", "lead");
    await sync(server, there);
    expect((await there.comms("done", "demo", "--as", "lead")).stdout).toBe("waiting on: alice\n");
  });

  test("a channel that cannot be written holds up no other, and catches up once it is repaired", async () => {
    using here = await createStore();
    using there = await createStore({ members: ["carol"] });
    const server = await startServer(here);
    there.editMember("carol", { ttl: "broken" });
    await here.send("alice", "held back");
    await here.comms("join", "healthy", "--as", "alice");
    await sync(server, here, there);
    expect(Object.keys(there.registry())).toEqual(["demo", "healthy"]);
    expect((await there.comms("status")).stdout).toContain('entries for "demo" are waiting');

    there.editMember("carol", { ttl: 600 });
    await sync(server, there);
    expect(await there.bodies()).toEqual(["held back"]);
  });

  test("a relay whose files are deleted stores nothing twice", async () => {
    using here = await createStore();
    const server = await startServer(here);
    await here.send("alice", "sent");
    here.append('{"from":"shell","body":"by hand"}\n');
    await sync(server, here);
    rmSync(`${here.root}/relay`, { recursive: true });
    await sync(server, here, here);
    expect(await here.bodies()).toEqual(["sent", "by hand"]);
  });

  test("a second relay on one store refuses to start", async () => {
    using here = await createStore();
    const server = await startServer(here);
    const first = await startRelay(here, server);
    expect(await here.comms("relay", server.url)).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining(`process ${first.pid}`),
    });
  });

  test("a machine that was away longer than the retention is told what it missed", async () => {
    using here = await createStore({ members: ["alice"] });
    using away = await createStore({ members: ["bob"] });
    const server = await startServer(here);
    await sync(server, here, away, here, away);
    for (const body of ["one", "two"]) await here.send("stranger", body);
    await sync(server, here, here);
    await until(async () => {
      await here.comms("relay", server.url, "--once", "--retention", "1s");
      return !JSON.stringify(await server.send("XRANGE", "crosstalk:comms", "-", "+")).includes("stranger");
    });
    await here.send("alice", "three");
    await sync(server, here, away);

    expect([await away.bodies(), (await relayStatus(here)).warnings]).toEqual([["three"], []]);
    expect((await relayStatus(away)).warnings).toEqual([
      expect.stringMatching(/^missed \d+ entries between 20.* and 20/),
    ]);
  });

  test("bad entries are set aside, and those after them arrive", async () => {
    using here = await createStore();
    using there = await createStore({ members: [] });
    const server = await startServer(here);
    const channel = (name) => ({ name, topic: "", created: "" });
    const bad = [
      "{",
      "7",
      JSON.stringify({ channel: channel("../../escape") }),
      JSON.stringify({ channel: channel("demo"), message: { body: 1 } }),
    ];
    for (const data of bad) await server.send("XADD", "crosstalk:comms", "*", "origin", "other", "data", data);
    await server.send("XADD", "crosstalk:comms", "*", "unknown", "field");
    await here.send("alice", "still flowing");
    await sync(server, here, there);

    expect(await there.bodies()).toEqual(["still flowing"]);
    expect(readdirSync(`${there.root}/relay/rejected`)).toHaveLength(5);
    expect(readdirSync(there.home, { recursive: true }).join()).not.toContain("escape");
  });

  test("a password is used, and never printed or stored", async () => {
    using here = await createStore();
    const server = await startServer(here, { flags: ["--requirepass", "s3cret@word"] });
    const relay = (password, ...flags) =>
      here.run("comms", ["relay", ...flags], {
        env: { CROSSTALK_RELAY_URL: server.url.replace("//", `//:${password}@`) },
      });
    const results = [
      await relay("s3cret%40word", "--once"),
      await relay("s3cret-wrong"),
      await relay("s3cret/unescaped"),
      await here.comms("status"),
      await here.comms("relay", "misplaced", "redis://:s3cret@127.0.0.1"),
    ];

    expect(results.map(({ exitCode }) => exitCode)).toEqual([0, 1, 1, 0, 1]);
    expect(JSON.stringify(results)).not.toContain("s3cret");
    expect(await here.run("grep", ["-r", "s3cret", here.home])).toMatchObject({ exitCode: 1 });
  });

  test("TLS works with the server's authority, and not without", async () => {
    using sandbox = createSandbox();
    using here = await createStore();
    const [key, cert] = [sandbox.path("key.pem"), sandbox.path("cert.pem")];
    await sandbox.sh(
      `openssl req -x509 -newkey rsa:2048 -nodes -keyout ${key} -out ${cert} -subj /CN=test -addext subjectAltName=IP:127.0.0.1`,
    );
    const server = await startServer(sandbox, {
      isTls: true,
      flags: ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"],
    });

    expect((await here.comms("relay", server.url, "--once")).exitCode).toBe(1);
    expect(await here.comms("relay", server.url, "--once", "--ca", cert)).toMatchObject({ exitCode: 0 });
  });
});
