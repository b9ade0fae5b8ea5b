import { describe, expect, test } from "bun:test";
import { createPool } from "../chute/pool.ts";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";
import { connected, SERVER, startServer } from "./server.ts";

async function sync(server, ...teams) {
  for (const team of teams) await team.ok("relay", server.url, "--once");
}

describe.skipIf(!SERVER)("crosstalk relay", () => {
  test("carries channels and mail, and keeps two machines' claude-1 apart", async () => {
    using here = createTeam();
    using there = createTeam();
    const [near, far, codex] = [await here.join(), await there.join(), await there.join({ host: "codex" })];
    const server = await startServer(here);
    await near.ok("comms", "join", "build");
    await sync(server, here, there, here);

    const farName = `claude-1-${there.read(`${there.own}/machine`).trim()}`;
    const sent = JSON.parse(await near.ok("send", "all", "Ready?", "--ask", "--json"));
    expect(sent.map(({ to }) => to).sort()).toEqual([farName, "codex-1"]);
    await near.ok("comms", "send", "build", "On the channel");
    await sync(server, here, there);
    for (const agent of [far, codex]) {
      const [, id] = /claude-1-\w{4} asks.* reply (\w+)/.exec(await agent.news());
      await agent.ok("reply", id, `Yes from ${agent.host}`);
    }
    expect(await there.ok("comms", "poll", "build")).toContain("On the channel");

    await sync(server, there, here);
    const context = await near.news();
    expect(context).toContain(`${farName} answers your ask ${sent.find(({ to }) => to === farName).id}`);
    expect(context).toContain("codex-1 answers your ask");
    expect(await far.news()).toBe("");
    expect(JSON.parse(await near.ok("chute", "sent", "--json")).map(({ state }) => state)).toEqual([
      "replied",
      "replied",
    ]);
  });
});

describe.skipIf(!SERVER)("a server in trouble", () => {
  async function twoMachines(flags = []) {
    const [here, there] = [createPool({ agents: ["alice"] }), createPool({ agents: ["bob"] })];
    const server = await startServer(here.sandbox, { flags });
    const relay = (pool, url = server.url) => connected(pool.start(undefined, ["relay", url, "--pool", "shop"]));
    const met = () => until(() => here.list("agents").includes("bob.md") && there.list("agents").includes("alice.md"));
    return {
      here,
      there,
      server,
      relay,
      met,
      [Symbol.dispose]: () => [here, there].map((pool) => pool[Symbol.dispose]()),
    };
  }

  test("over its maxmemory, is still read, says why news waits, and takes it once there is room", async () => {
    using pair = await twoMachines();
    const { here, there, server } = pair;
    const [sending, stopped] = [await pair.relay(here), await pair.relay(there)];
    await pair.met();
    stopped.kill();
    await stopped.finished;
    await here.send("alice", "bob", "before");
    await until(() => here.list("inbox/bob").length === 0);

    await server.send("CONFIG", "SET", "maxmemory", "1");
    await here.send("alice", "bob", "during");
    await pair.relay(there);
    await until(() => there.list("inbox/bob").length === 1 && sending.stderr().includes("over its maxmemory"));
    await server.send("CONFIG", "SET", "maxmemory", "0");
    await until(() => there.list("inbox/bob").length === 2);
    expect(await there.bodies("bob")).toEqual(["before", "during"]);
  });

  test("flushed, gets a sender's earlier messages again before the later ones", async () => {
    using pair = await twoMachines();
    const { here, server } = pair;
    const [, stopped] = [await pair.relay(here), await pair.relay(pair.there)];
    await pair.met();
    stopped.kill();
    await stopped.finished;
    await here.send("alice", "bob", "note-1");
    await until(() => here.list("inbox/bob").length === 0);

    await server.send("FLUSHALL");
    await here.send("alice", "bob", "note-2");
    const notes = async () =>
      JSON.stringify(await server.send("XRANGE", "crosstalk:chute:shop", "-", "+")).match(/note-\d/g) ?? [];
    await until(async () => (await notes()).includes("note-1") && (await notes()).includes("note-2"));
    expect([...new Set(await notes())]).toEqual(["note-1", "note-2"]);
  });

  test("needs only the commands that the docs list", async () => {
    const [, rules] = /ACL SETUSER crosstalk on "[^"]*" (.*)/.exec(
      await Bun.file(`${import.meta.dir}/../../docs/relay.md`).text(),
    );
    using pair = await twoMachines();
    await pair.server.send("ACL", "SETUSER", "crosstalk", "on", ">secret", ...rules.replaceAll("'", "").split(" "));
    const url = `${pair.server.url.replace("//", "//crosstalk:secret@")}/2`;
    await Promise.all([pair.relay(pair.here, url), pair.relay(pair.there, url)]);
    await pair.met();
    await pair.here.send("alice", "bob", "allowed");
    await until(() => pair.there.list("inbox/bob").length === 1);
    expect(await pair.server.send("ACL", "LOG")).toEqual([]);
  });
});
