import { expect, test } from "bun:test";
import { existsSync, utimesSync } from "node:fs";
import { DAY, timestamp } from "../../lib/base/time.ts";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";
import { askText, createPool, mailName, registrationText } from "./pool.ts";

const daysAgo = (days) => `"${timestamp(Date.now() - days * DAY)}"`;

test("check takes no mail with its output closed, and does when that is thrown away on purpose", async () => {
  using pool = createPool();
  await pool.send("alice", "bob", "hi");
  const inRepo = (line) => pool.sandbox.sh(line, { cwd: pool.repo });
  expect(await inRepo("chute check --as bob >&-")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("closed"),
  });
  expect(pool.list("inbox/bob")).toHaveLength(1);
  expect((await inRepo("chute check --as bob >/dev/null")).exitCode).toBe(0);
  expect(pool.list("inbox/bob")).toEqual([]);
});

test("check --wait leaves the mail unread once its parent has died", async () => {
  using pool = createPool();
  pool.register("bob", { last_seen: daysAgo(1) });
  const line = "chute check --as bob --wait --timeout 30s >out 2>err; true";
  const parent = pool.sandbox.start("sh", ["-c", line], { cwd: pool.repo });
  await until(() => !pool.read("agents/bob.md").includes(daysAgo(1).slice(0, 12)));
  parent.kill("SIGKILL");
  await until(() => !parent.isRunning());
  await pool.send("alice", "bob", "hi");
  await until(() => pool.sandbox.read("repo/err").includes("has gone"));
  expect([pool.sandbox.read("repo/out"), await pool.bodies("bob")]).toEqual(["", ["hi"]]);
});

test("reply_required is taken as it was meant", async () => {
  using pool = createPool();
  const [yes, no] = [
    ["yes", "1", "true # please", "True", '"true"', "on", "please"],
    ["no", "0", "false # thanks", "False", '"false"', "null", ""],
  ];
  for (const [at, value] of [...yes, ...no].entries())
    pool.write(`inbox/bob/${mailName("alice", at)}`, `---\nreply_required: ${value}\n---\n\n${value}\n`);
  const mail = await pool.json("bob", ["check"]);
  expect(mail.filter(({ reply_required }) => reply_required).map(({ body }) => body)).toEqual(yes);
  expect([mail.length, pool.ledger("bob").length]).toEqual([14, 7]);
});

test("an agent that leaves its cued mail unread is not shown as active", async () => {
  using pool = createPool();
  pool.register("bob", { wake_method: "agentchute-run", wake_target: `unix:${pool.path("none.sock")}` });
  const { filename } = await pool.send("alice", "bob", "hi", "--no-wake");
  const bob = async () => (await pool.json(undefined, ["status"])).agents[1];
  const cue = (typed_at) =>
    pool.write("state/bob/cue.json", JSON.stringify({ cued: [filename], typed_at, repeats: 0 }));
  cue(Date.now());
  expect((await bob()).status).toBe("active");
  cue(Date.now() - 60_000);
  expect(await bob()).toMatchObject({ status: "unresponsive", wake_held: expect.stringContaining("left it unread") });
  await pool.bodies("bob");
  expect((await bob()).status).toBe("active");
});

test("gc forgets long-gone agents, but none with mail unread or in hand, and none dated in the future", async () => {
  using pool = createPool({ agents: ["gone", "here", "unread", "owing", "future"] });
  pool.write(`inbox/unread/${mailName("here")}`, "hi");
  pool.write(`inbox/owing/${mailName("here")}`, askText("m"));
  await pool.bodies("owing");
  await pool.json("owing", ["reply", "m", "--working"]);
  await pool.send("gone", "here", "bye");
  for (const id of ["gone", "unread", "owing"]) pool.register(id, { last_seen: daysAgo(40) });
  pool.register("future", { last_seen: daysAgo(-40) });

  expect(await pool.json(undefined, ["gc", "--dry-run"])).toMatchObject({ agents: 1 });
  expect(await pool.json(undefined, ["gc", "--older-than", "0"])).toMatchObject({ agents: 1 });
  expect(pool.list("inbox")).toEqual(["future", "here", "owing", "unread"]);
  expect([pool.list("agents").length, existsSync(pool.path("state/gone")), pool.list("archive").length]).toEqual([
    4,
    false,
    1,
  ]);
});

test("a pool in our own folder prunes itself", async () => {
  using team = createTeam();
  const agent = await team.join();
  const { control_repo, loop_dir } = agent.record().notes.chute;
  const old = team.write(`${loop_dir}/archive/2020-01-01T00-00-00Z_to-claude-1_${mailName("old")}`, "old");
  const registration = team.write(`${loop_dir}/agents/old.md`, registrationText("old", { last_seen: daysAgo(100) }));
  const unread = team.write(`${loop_dir}/inbox/old/${mailName("claude-1")}`, "never read");
  await agent.stop();
  expect(existsSync(old)).toBe(true);

  utimesSync(`${control_repo}/pruned`, 0, 0);
  await agent.stop();
  expect([old, registration, unread].filter(existsSync)).toEqual([]);
  expect((await team.sh(`cat ${loop_dir}/archive/*`)).stdout).toBe("never read");
});
