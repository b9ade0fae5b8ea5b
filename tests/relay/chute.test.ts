import { describe, expect, test } from "bun:test";
import { createPool } from "../chute/pool.ts";
import { until } from "../support/until.ts";
import { connected, SERVER, startServer } from "./server.ts";

async function sync(server, ...pools) {
  for (const pool of pools)
    expect(await pool.run(undefined, ["relay", server.url, "--pool", "shop", "--once"])).toMatchObject({ exitCode: 0 });
}

describe.skipIf(!SERVER)("chute relay", () => {
  test("an ask goes there and back, and sent tells the truth at each step", async () => {
    using here = createPool({ agents: ["alice"] });
    using there = createPool({ agents: [] });
    there.register("bob", { host: "build-server" });
    const server = await startServer(here.sandbox);
    await sync(server, here, there, here);
    expect((await here.run(undefined, ["status"])).stdout).toMatch(/bob .*build-server.*relay: stopped/s);
    const state = async () => (await here.json("alice", ["sent"]))[0].state;

    const { message_id, filename } = await here.send("alice", "bob", "ready?", "--ask");
    expect(here.list("inbox/bob")).toEqual([filename]);
    await sync(server, here, there, here);
    expect([here.list("inbox/bob"), there.list("inbox/bob"), await state()]).toEqual([[], [filename], "unread"]);
    await there.run("bob", ["check"]);
    await sync(server, there, here);
    expect(await state()).toBe("read");

    await there.run("bob", ["reply", message_id, "--body", "yes"]);
    await sync(server, there, here);
    expect([await state(), await here.bodies("alice"), there.ledger("bob")[0].status]).toEqual([
      "replied",
      ["yes"],
      "replied",
    ]);
  });

  test("running relays carry mail at once, and poke the recipient", async () => {
    using here = createPool({ agents: ["alice"] });
    using there = createPool({ agents: [] });
    const pokes = [];
    const unix = there.sandbox.path("runner.sock");
    using _runner = Bun.listen({
      unix,
      socket: { data: (socket, bytes) => pokes.push(String(bytes)) && socket.end() },
    });
    there.register("bob", { wake_method: "agentchute-run", wake_target: `"unix:${unix}"` });
    const server = await startServer(here.sandbox);
    await Promise.all(
      [here, there].map((pool) => connected(pool.start(undefined, ["relay", server.url, "--pool", "shop"]))),
    );
    await until(() => here.list("agents").includes("bob.md") && there.list("agents").includes("alice.md"));

    const asking = here.start("alice", ["send", "--to", "bob", "--ask", "--wait", "--body", "ready?"]);
    await until(() => pokes.join().includes('"wake"'));
    const [ask] = await there.json("bob", ["check"]);
    await there.run("bob", ["reply", ask.message_id, "--body", "all green"]);
    expect(await asking.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("all green") });
  });

  test("one id alive on two machines is reported on both", async () => {
    using here = createPool({ agents: ["alice"] });
    using there = createPool({ agents: [] });
    there.register("alice", { host: "laptop" });
    const server = await startServer(here.sandbox);
    await sync(server, here, there, here);
    expect((await here.run(undefined, ["status"])).stdout).toContain(
      '"alice" is alive on both this machine and laptop',
    );
    expect((await there.run(undefined, ["status"])).stdout).toContain('"alice" is alive on both');
  });

  test("unread mail follows an agent that moves to another machine", async () => {
    using here = createPool({ agents: ["alice"] });
    using there = createPool({ agents: [] });
    here.register("bob", { last_seen: '"2020-01-01T00:00:00Z"' });
    const server = await startServer(here.sandbox);
    await here.send("alice", "bob", "left behind");
    await sync(server, here, there);
    await there.run("bob", ["register", "--vendor", "local"]);
    await sync(server, there, here, there);
    expect([await there.bodies("bob"), here.list("inbox/bob")]).toEqual([["left behind"], []]);
  });

  test.each(["the sender's", "a third"])(
    "mail for an agent whose machine died reaches it on %s machine",
    async (place) => {
      using here = createPool({ agents: ["alice"] });
      using dead = createPool({ agents: [] });
      using third = createPool({ agents: [] });
      dead.register("bob", { last_seen: '"2020-01-01T00:00:00Z"' });
      const server = await startServer(here.sandbox);
      await sync(server, dead, here);
      await here.send("alice", "bob", "in transit");
      await sync(server, here, third);

      const home = place === "a third" ? third : here;
      await home.run("bob", ["register", "--vendor", "local"]);
      await sync(server, third, here, third);
      expect(await home.bodies("bob")).toEqual(["in transit"]);
    },
  );

  test("mail that was trimmed while its machine was away is sent again", async () => {
    using here = createPool({ agents: ["alice"] });
    using away = createPool({ agents: ["bob"] });
    const server = await startServer(here.sandbox);
    await sync(server, away, here);
    await here.send("alice", "bob", "worth the wait");
    await sync(server, here);
    await server.send("XTRIM", "crosstalk:chute:shop", "MAXLEN", "0");
    await sync(server, away, here, away);
    expect(await away.bodies("bob")).toEqual(["worth the wait"]);
  });

  test("a name from the server never leaves the pool", async () => {
    using pool = createPool();
    const server = await startServer(pool.sandbox);
    const name = "2020-01-01T00-00-00-000000Z_from-x_msg-abcd.md";
    const entries = [
      { kind: "mail", to: "../..", filename: name, text: "out" },
      { kind: "mail", to: "bob", filename: "../../escape.md", text: "out" },
      { kind: "read", to: "bob", filename: "../../../agents/bob.md" },
      { kind: "mail", to: "bob", filename: name, text: "in" },
      { kind: "mail", to: "bob", filename: name, text: "in" },
    ];
    for (const entry of entries)
      await server.send("XADD", "crosstalk:chute:shop", "*", "origin", "other", "data", JSON.stringify(entry));
    await sync(server, pool);
    expect([pool.list("state/.relay/rejected").length, await pool.bodies("bob")]).toEqual([3, ["in"]]);
  });
});
