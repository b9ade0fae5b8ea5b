import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { until } from "../../support/until.ts";
import { createPool, mailName } from "../pool.ts";

const LONG_AGO = "2020-01-01T00:00:00Z";

/** A socket that plays agentchute's runner. `peer` registers an agent there, long unseen and with old mail. */
async function createRunner(pool) {
  const [path, heard] = [pool.sandbox.path("runner.sock"), []];
  const server = createServer((socket) => socket.on("data", (bytes) => heard.push(String(bytes))));
  await new Promise((resolve) => server.listen(path, resolve));
  return {
    heard,
    peer(id, fields = {}) {
      pool.register(id, {
        wake_method: "agentchute-run",
        wake_target: `"unix:${path}"`,
        last_seen: LONG_AGO,
        ...fields,
      });
      pool.write(`inbox/${id}/${mailName("alice")}`, "Hello\n");
    },
    [Symbol.dispose]: () => server.close(),
  };
}

const logOf = (pool) =>
  pool
    .read("watchdog.log")
    .trimEnd()
    .split("\n")
    .map((line) => line.replace(/^\S+Z |:.*/g, ""));

test("the watchdog applies the first rule that fits each peer", async () => {
  using pool = createPool();
  using runner = await createRunner(pool);
  runner.peer("a-remote", { host: "elsewhere" });
  runner.peer("b-restarting", { restart_at: "2999-01-01T00:00:00Z" });
  runner.peer("c-exhausted", { status: "exhausted" });
  runner.peer("d-offline", { status: "offline" });
  runner.peer("e-fresh", { last_seen: new Date().toISOString() });
  runner.peer("f-no-target", { wake_method: '""', wake_target: '""' });
  runner.peer("g-unreachable", { wake_method: "pigeon" });
  runner.peer("h-restarted", { status: "exhausted", restart_at: LONG_AGO });
  pool.register("i-young-mail", { last_seen: LONG_AGO, wake_method: "pigeon", wake_target: "loft" });
  await pool.send("alice", "i-young-mail", "hello");

  expect(await pool.run("alice", ["watchdog", "--once"])).toMatchObject({ exitCode: 0, stderr: "" });
  expect(logOf(pool)).toEqual([
    "deferring b-restarting",
    "deferring c-exhausted",
    "skipping d-offline",
    "skipping e-fresh",
    "skipping f-no-target",
    "poke g-unreachable failed",
    "poked h-restarted",
    "skipping i-young-mail",
  ]);
  expect(await until(() => runner.heard[0])).toBe('{"op":"wake","reason":"new_mail"}\n');
});

test("many checks poke a stale peer once, and a look that takes nothing pokes nobody", async () => {
  using pool = createPool();
  using runner = await createRunner(pool);
  runner.peer("carol");
  await pool.run("alice", ["check", "--no-archive"]);
  expect(existsSync(pool.path("watchdog.log"))).toBe(false);

  await Promise.all(["alice", "bob", "alice", "bob"].map((id) => pool.run(id, ["check"])));
  expect(logOf(pool).sort()).toEqual(["poked carol", ...Array(3).fill("skipping carol")]);
});

test("the watchdog needs a registered id, and ends cleanly on SIGTERM", async () => {
  using pool = createPool();
  expect((await pool.run(undefined, ["watchdog", "--once"])).exitCode).toBe(1);
  expect((await pool.run("nobody", ["watchdog", "--once"])).stderr).toContain("not registered");
  pool.register("dog", { last_seen: LONG_AGO });
  const watchdog = pool.start("dog", ["watchdog"]);
  await until(() => !pool.read("agents/dog.md").includes(LONG_AGO));
  watchdog.kill();
  expect((await watchdog.finished).exitCode).toBe(0);
});
