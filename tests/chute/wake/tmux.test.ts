import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { shellCommand } from "../../../lib/base/launch.ts";
import { findPeer } from "../../support/sandbox.ts";
import { createTmux } from "../../support/tmux.ts";
import { until } from "../../support/until.ts";
import { mailName } from "../pool.ts";
import { playClient } from "./clients.ts";
import { createTerminals, isGone, TMUX_CUE } from "./terminals.ts";

const original = findPeer("agentchute-0.3.5");
const SHELL = ["env", "PS1=❯ ", "bash", "--norc", "--noprofile"];

test("the tests' server outlives its last pane, so that the next one never meets it exiting", () => {
  using pool = createTerminals();
  const [first, second] = [1, 2].map(() => {
    const pane = pool.open(["sleep", "100"]);
    const server = pane.ask("pid");
    pane.close();
    return server;
  });
  expect(second).toBe(first);
});

test("a pane in copy mode gets its cue once it leaves that mode", async () => {
  using pool = createTerminals();
  const bob = await pool.agent("tmux");
  pool.tmux.run("copy-mode", "-t", bob.id);
  await pool.send("alice", "bob", "hello");
  await pool.held("bob", "copy mode");
  bob.press("-X", "cancel");
  expect(await bob.prompts()).toEqual([TMUX_CUE]);
});

test("nothing is typed into the shell that an agent leaves behind, even at a prompt like an agent's", async () => {
  using pool = createTerminals();
  const [pane, bob] = [pool.open(SHELL), pool.standIn()];
  pane.type(`chute register --as bob --vendor local; ${shellCommand(bob.words)}\r`);
  await pane.shows("tick 0");
  await pool.send("alice", "bob", "hello");
  await bob.prompts();

  await pool.bodies("bob");
  await until(() => !existsSync(pool.path("state/bob/typist.lock")));
  bob.signal("SIGKILL");
  await until(() => pane.ask("pane_current_command") === "bash");
  expect((await pool.send("alice", "bob", "again")).wake_result).toBe(
    `failed (pane ${pane.id} is running bash, not the agent)`,
  );
  expect(await pool.json("bob", ["gate", "--before", "finish"])).toMatchObject({ liveness_ok: false });
});

test("nothing is typed into a shell that runs inside another program, once the client has ended", async () => {
  using pool = createTerminals();
  await pool.run(undefined, ["setup", "--yes", "--init", "--wake", "tmux", "--wrappers", "none"]);
  const shell = pool.sandbox.write(
    "shell.sh",
    `${playClient(pool, "true")}\nprintf '❯ '; read -r line; eval "$line"\n`,
  );
  const outer = pool.sandbox.write("outer.ts", "Bun.spawnSync(process.argv.slice(2), { stdio: [0, 1, 2] });");
  const pane = pool.open([process.execPath, outer, "sh", shell], { env: { AGENTCHUTE_AGENT_ID: "bob" } });
  await pane.shows("❯");
  await until(() => !existsSync(pool.path("state/bob/typist.lock")));
  const { wake_result } = await pool.send("alice", "bob", "hello");
  // A typist that was only just starting takes the mail, and holds it for the same reason.
  if (wake_result === "ok") await pool.held("bob", "has ended");
  else expect(wake_result).toContain("has ended");
  expect(pane.screen()).toBe("❯");
});

test("a typist that is holding a cue ends with the client", async () => {
  using pool = createTerminals();
  await pool.run(undefined, ["setup", "--yes", "--init", "--wake", "tmux", "--wrappers", "none"]);
  const bob = pool.standIn("dialog");
  const line = `${playClient(pool, shellCommand(bob.words))}; sleep 100`;
  pool.open(["sh", "-c", line], { env: { AGENTCHUTE_AGENT_ID: "bob" } });
  await bob.started();
  await pool.send("alice", "bob", "hello");
  await pool.held("bob", "dialog");
  const record = `${pool.sandbox.own}/agents/recent/${pool.read("state/bob/session").trim()}.json`;
  pool.sandbox.write(record, JSON.stringify({ ...pool.sandbox.readJson(record), phase_at: Date.now() }));
  bob.signal("SIGKILL");
  await until(() => !existsSync(pool.path("state/bob/typist.lock")));
});

test("nothing is typed into another program that follows the agent in its pane", async () => {
  using pool = createTerminals();
  const bob = await pool.agent("tmux");
  const stranger = pool.standIn();
  pool.tmux.run("respawn-pane", "-k", "-t", bob.id, ...stranger.words);
  await stranger.started();
  await until(() => isGone(bob.logged("pid")[0]));
  expect((await pool.send("alice", "bob", "hello")).wake_result).toContain("has ended");
});

test.each([
  ["chute", async (pool) => pool.agent("tmux")],
  [
    "hand",
    async (pool) => {
      pool.open(["sleep", "100"]);
      pool.register("bob", { wake_method: "tmux", wake_target: '"%0"', last_seen: "2020-01-01T00:00:00Z" });
    },
  ],
])("a pane id registered by %s means nothing to a restarted server", async (_, register) => {
  using pool = createTerminals();
  await register(pool);
  const server = Number(pool.tmux.run("display", "-p", "#{pid}"));
  pool.tmux.run("kill-server");
  await until(() => isGone(server));
  const stranger = pool.standIn();
  expect(pool.open(stranger.words).id).toBe("%0");
  await stranger.started();
  expect((await pool.send("alice", "bob", "hello")).wake_result).toContain("tmux has restarted");
});

test("the cue goes to the server that the agent registered from, and no peer is deleted from another", async () => {
  using pool = createTerminals();
  using other = createTmux(pool.sandbox, "other");
  const [bob, stranger] = [pool.standIn(), pool.standIn()];
  const pane = other.open(bob.words);
  pool.open(stranger.words);
  await Promise.all([bob.started(), stranger.started()]);
  await pool.run("bob", ["register", "--vendor", "local"], {
    env: { TMUX_PANE: pane.id, TMUX: `${pane.ask("socket_path")},0,0` },
  });

  await pool.run("carol", ["self-check", "--vendor", "local"], { env: { TMUX: "/nowhere,0,0" } });
  await pool.send("carol", "bob", "hello");
  expect(await bob.prompts()).toEqual([TMUX_CUE]);
  expect(stranger.logged("input")).toEqual([]);
});

test("a failed or skipped wake leaves the send a success", async () => {
  using pool = createTerminals();
  const local = await pool.agent("tmux");
  const cases = [
    [
      { host: "elsewhere", wake_method: "tmux", wake_target: `"${local.id}"` },
      "skipped (recipient is on another host)",
    ],
    [{ wake_method: "tmux", wake_target: '"%99"' }, 'failed (tmux shows no pane "%99")'],
    [{ wake_method: "tmux", wake_target: '"no such;"' }, 'failed (tmux shows no pane "no such;")'],
    [{ wake_method: "pigeon", wake_target: "loft" }, 'failed (unknown wake method "pigeon")'],
    [{ wake_method: "agentchute-run", wake_target: "/no/prefix" }, expect.stringContaining('not "unix:"')],
    [
      { wake_method: "agentchute-run", wake_target: `"unix:${pool.path("gone.sock")}"` },
      expect.stringContaining("does not answer"),
    ],
  ];
  for (const [fields, result] of cases) {
    pool.register("carol", fields);
    const { exitCode, stdout } = await pool.run("alice", ["send", "--to", "carol", "--body", "hello", "--json"]);
    expect({ exitCode, result: JSON.parse(stdout).wake_result }).toEqual({ exitCode: 0, result });
  }
  expect(pool.list("inbox/carol")).toHaveLength(cases.length);
  expect(local.logged("input")).toEqual([]);
});

test("a tmux that hangs does not hang the sender", async () => {
  using pool = createTerminals();
  pool.register("bob", { wake_method: "tmux", wake_target: '"%0"' });
  pool.sandbox.write("stuck/tmux", "#!/bin/sh\nexec sleep 100\n", 0o755);
  const env = { PATH: `${pool.sandbox.path("stuck")}:${pool.sandbox.env.PATH}` };
  expect((await pool.json("alice", ["send", "--to", "bob", "--body", "hello"], { env })).wake_result).toStartWith(
    "failed",
  );
});

test("mail that stays unread is cued again once its wait is over", async () => {
  using pool = createTerminals();
  const bob = await pool.agent("tmux");
  const record = { cued: [mailName("alice")], typed_at: Date.now() - 5 * 60_000, repeats: 2 };
  pool.write(`inbox/bob/${mailName("alice")}`, "Hello\n");
  pool.write("state/bob/cue.json", JSON.stringify(record));
  await pool.run("alice", ["watchdog", "--once", "--stale-threshold", "0"]);
  expect(await bob.prompts()).toEqual([TMUX_CUE]);
  expect(JSON.parse(pool.read("state/bob/cue.json")).repeats).toBe(3);
});

test.skipIf(!original)("agentchute 0.3.5 and chute wake each other's panes", async () => {
  using pool = createTerminals();
  const theirs = (...args) => pool.sandbox.run(original, args, { cwd: pool.repo });
  const bob = await pool.agent("tmux");
  const carol = pool.standIn();
  const pane = pool.open(carol.words);
  await carol.started();
  await theirs("register", "--as", "carol", "--vendor", "local", "--wake-method", "tmux", "--wake-target", pane.id);

  await theirs("send", "--from", "carol", "--to", "bob", "--body", "hello");
  await pool.send("bob", "carol", "hello");
  expect(await bob.prompts()).toEqual([TMUX_CUE]);
  expect(await carol.prompts()).toEqual([TMUX_CUE]);
});
