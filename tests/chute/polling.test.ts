import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { until } from "../support/until.ts";
import { createPool } from "./pool.ts";

const launches = (pool) => (existsSync(`${pool.repo}/runs`) ? pool.sandbox.read("repo/runs").trim().split("\n") : []);
const RECORD = "echo $AGENTCHUTE_AGENT_ID >> runs";

function isRunning(pid) {
  return /^[^Z]/.test(Bun.spawnSync(["ps", "-o", "stat=", "-p", String(pid)]).stdout.toString());
}

test("self-poll says whether there is work, and writes only when asked for a heartbeat", async () => {
  using pool = createPool();
  expect((await pool.run("bob", ["self-poll"])).exitCode).toBe(0);
  expect(await pool.json("nobody", ["self-poll"])).toMatchObject({ should_wake: true, reasons: ["needs_boot"] });
  expect(existsSync(pool.path("state"))).toBe(false);

  await pool.send("alice", "bob", "private words", "--task", "subject");
  pool.write("inbox/bob/junk", "");
  const result = await pool.run("bob", ["self-poll", "--json", "--heartbeat", "--heartbeat-interval", "60"]);
  expect(result.exitCode).toBe(2);
  expect(result.stdout).not.toContain("private words");
  expect(JSON.parse(result.stdout)).toMatchObject({
    reasons: ["unread", "malformed"],
    messages: [{ from: "alice", task: "subject" }],
  });
  expect(await pool.json("bob", ["poller", "status"])).toMatchObject({
    fresh: true,
    method: "self-poll",
    threshold: "3m0s",
  });
  expect((await pool.run("bob", ["self-poll", "--json", "--prompt-text"])).exitCode).toBe(1);
});

test("poller ensure starts nothing without an opt-in", async () => {
  using pool = createPool({ agents: ["codex"] });
  expect((await pool.run("codex", ["poller", "ensure"])).stdout).toContain("--launch");
  expect((await pool.run("codex", ["poller", "status"])).exitCode).toBe(2);
  expect(existsSync(pool.path("state"))).toBe(false);
});

test("a poller starts the vendor's client with a fixed prompt, and only for real work", async () => {
  using pool = createPool({ agents: ["alice", "codex"] });
  pool.sandbox.script("codex", 'echo "$*" >> runs');
  for (const id of ["codex", "codex-unregistered"]) await pool.run(id, ["poller", "run", "--once"]);
  expect(launches(pool)).toEqual([]);
  await pool.send("alice", "codex", "private words", "--task", "private words");
  await pool.run("codex", ["poller", "run", "--once"]);
  expect(launches(pool)).toEqual([expect.stringMatching(/^exec \[chute\] You are the agent codex\./)]);
  expect(launches(pool)[0]).not.toContain("private words");
  expect((await pool.run("alice", ["poller", "run"])).stderr).toContain("--command");
});

test("work left undone is retried later, five times at most, until new mail comes", async () => {
  using pool = createPool();
  const tick = () => pool.run("bob", ["poller", "run", "--once", "--command", `${RECORD}; chute check`]);
  await pool.send("alice", "bob", "?", "--ask");
  await tick();
  await tick();
  expect(launches(pool)).toEqual(["bob"]);

  for (let round = 0; round < 6; round++) {
    pool.write(
      "state/bob/poller-backoff.json",
      JSON.stringify({ ...JSON.parse(pool.read("state/bob/poller-backoff.json")), not_before: 0 }),
    );
    await tick();
  }
  expect(launches(pool)).toHaveLength(5);
  await pool.send("alice", "bob", "more");
  await tick();
  expect(launches(pool)).toHaveLength(6);
});

test("a background poller is single, is seen to die, and stops with what it launched", async () => {
  using pool = createPool();
  const ensure = () =>
    pool.run("bob", ["poller", "ensure", "--command", "(trap '' TERM; exec sleep 600) & echo $! >> runs; wait"]);
  const status = () => pool.json("bob", ["poller", "status"]);
  try {
    await Promise.all([ensure(), ensure()]);
    const { pid } = await status();
    expect((await pool.run("bob", ["poller", "run", "--command", "true"])).stderr).toContain(`process ${pid} already`);
    process.kill(pid, "SIGKILL");
    await until(async () => !(await status()).fresh);

    expect((await ensure()).stdout).toContain("Started");
    await pool.send("alice", "bob", "work");
    const sleeper = await until(() => launches(pool)[0]);
    const second = (await status()).pid;
    expect((await pool.run("bob", ["poller", "stop"])).stdout).toContain("Stopped");
    await until(() => !isRunning(sleeper) && !isRunning(second));
    expect((await status()).fresh).toBe(false);
    expect(pool.read("state/bob/poller.log")).toContain("starting bob");
  } finally {
    await pool.run("bob", ["poller", "stop"]);
  }
});

test("poller stop leaves alone a process that only has a dead poller's pid", async () => {
  using pool = createPool();
  const bystander = pool.sandbox.start("sleep", ["600"]);
  await pool.run("bob", ["self-poll", "--heartbeat", "--heartbeat-method", "poller-run"]);
  const { process: _, ...heartbeat } = JSON.parse(pool.read("state/bob/poller.json"));
  pool.write("state/bob/poller.json", JSON.stringify({ ...heartbeat, pid: bystander.pid }));
  expect((await pool.run("bob", ["poller", "stop"])).stdout).toContain("has no poller");
  expect(bystander.isRunning()).toBe(true);
});

test("watch acts once on each new message, keeps a task as text, and consumes nothing", async () => {
  using pool = createPool();
  pool.sandbox.script("notify-send", 'echo "$*" >> "$HOME/notified"');
  await pool.send("alice", "bob", "", "--task", "already there");
  const watcher = pool.start("bob", [
    "watch",
    "--print",
    "--notify",
    "--exec",
    'echo "$AGENTCHUTE_FROM $AGENTCHUTE_TASK" >> runs; false',
  ]);
  await until(() => watcher.stderr().includes("Watching"));
  for (const task of ["$(touch pwned)", "second"]) await pool.send("alice", "bob", "", "--task", task);
  await until(() => watcher.stderr().match(/failed/g)?.length === 2);
  watcher.kill();

  const { exitCode, stdout } = await watcher.finished;
  expect([exitCode, stdout.trim().split("\n").length]).toEqual([0, 2]);
  expect(launches(pool)).toEqual(["alice $(touch pwned)", "alice second"]);
  expect(pool.list("inbox/bob")).toHaveLength(3);
  if (process.platform === "linux") await until(() => existsSync(`${pool.sandbox.home}/notified`));
  expect((await pool.run("bob", ["watch"])).exitCode).toBe(1);
  expect((await pool.run("nobody", ["watch", "--print"])).exitCode).toBe(1);
});

test("a poller starts no second model beside an open session", async () => {
  using pool = createPool();
  const client = pool.sandbox.start("sleep", ["600"]);
  const stdin = JSON.stringify({ session_id: "s1", hook_event_name: "SessionStart", cwd: pool.repo });
  await pool.run("bob", ["hook"], { stdin, env: { CLAUDE_PID: String(client.pid) } });
  await pool.send("alice", "bob", "work");
  const tick = () => pool.run("bob", ["poller", "run", "--once", "--command", RECORD]);
  await tick();
  expect(launches(pool)).toEqual([]);

  client.kill();
  await client.finished;
  await tick();
  expect(launches(pool)).toEqual(["bob"]);
});

test("two polled agents stop answering each other, until somebody else writes", async () => {
  using pool = createPool({ agents: ["alice", "bob", "pat"] });
  const tick = (id, peer) =>
    pool.run(id, [
      "poller",
      "run",
      "--once",
      "--command",
      `${RECORD}; chute check; chute send --to ${peer} --body again`,
    ]);
  await pool.send("pat", "bob", "start");
  for (let round = 0; round < 7; round++) {
    await tick("bob", "alice");
    await tick("alice", "bob");
  }
  expect(launches(pool)).toHaveLength(11);
  expect((await pool.run("alice", ["poller", "status"])).stdout).toContain("only answered polled agents");
  await pool.send("pat", "alice", "go on");
  await tick("alice", "pat");
  expect(launches(pool)).toHaveLength(12);
});

test("a retry that the clock has put far in the future is not waited for", async () => {
  using pool = createPool();
  const tick = () => pool.run("bob", ["poller", "run", "--once", "--command", RECORD]);
  await pool.send("alice", "bob", "?");
  await tick();
  const backoff = JSON.parse(pool.read("state/bob/poller-backoff.json"));
  pool.write("state/bob/poller-backoff.json", JSON.stringify({ ...backoff, not_before: Date.now() + 86_400_000 }));
  await tick();
  expect(launches(pool)).toHaveLength(2);
});
