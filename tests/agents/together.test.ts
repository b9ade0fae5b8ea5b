/** What the three programs, installed apart, must agree on. */
import { expect, test } from "bun:test";
import { existsSync, readdirSync, utimesSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";

const APART = ["comms", "chute", "watch-hooks"];
const ONE_SHOT = { args: ["-p"], env: { CLAUDE_CODE_SESSION_ATTENDED: "0" } };

test("a second terminal that continues the open session ends neither its guard nor its waking", async () => {
  using team = createTeam();
  const [open, sibling] = await team.gather("lead", "worker");
  await open.edit("a.txt");
  await open.stop();
  const waiter = open.wait();
  const second = await team.join({ id: open.id, ...ONE_SHOT });
  await second.stop();
  await second.end();
  await second.kill();

  expect((await sibling.edit("a.txt")).refusal).toContain("lead");
  await sibling.ok("send", "lead", "Still there?");
  expect((await waiter.finished).exitCode).toBe(2);
});

test("a client that an agent starts inherits its variables, but not its channel mail or its name", async () => {
  using team = createTeam();
  const env = { CATALYST_COMMS_CHANNEL: "build", COMMS_AS: "w1", CROSSTALK_NAME: "lead" };
  const parent = await team.join({ env });
  const child = await team.join({ ...ONE_SHOT, env: { ...env, ...ONE_SHOT.env } });
  await team.run("comms", ["send", "build", "For w1", "--as", "pat", "--to", "w1"]);
  expect(await child.news()).not.toContain("For w1");
  expect(await parent.news()).toContain("For w1");
  expect(child.record().name).toBe("claude-2");
});

test("a background session is woken, and a one-shot run is not waited for", async () => {
  using team = createTeam();
  const background = await team.join({ env: { ...ONE_SHOT.env, CLAUDE_JOB_DIR: team.dir } });
  await background.stop();
  const waiter = background.wait();
  await team.ok("send", "claude-1", "Wake up");
  expect((await waiter.finished).exitCode).toBe(2);
  expect((await (await team.join(ONE_SHOT)).wait().finished).exitCode).toBe(0);
});

test("a step into a submodule is no departure", async () => {
  using team = createTeam();
  team.git("repo", "-c", "protocol.file.allow=always", "submodule", "add", "-q", team.repository("library"), "vendor");
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.edit("a.txt");
  lead.cwd = team.path("repo/vendor");
  expect(await lead.news()).toBe("");
  expect(await worker.news()).toBe("");
  expect((await worker.edit("a.txt")).refusal).toContain("lead");
});

const canUnshare = Bun.spawnSync(["env", "unshare", "--map-root-user", "--uts", "--pid", "--fork", "true"]).success;
if (!canUnshare)
  console.warn("note: user namespaces are not allowed here, so hooks in other namespaces are not tested");

test.skipIf(!canUnshare).each([
  ["under a new hostname", "--uts sh -c 'hostname renamed && exec crosstalk hook'"],
  ["in another pid namespace", "--pid --fork --mount-proc crosstalk hook"],
])("a hook %s drops nobody", async (_, how) => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.edit("a.txt");
  for (const agent of [lead, worker]) {
    expect(await agent.sh(`unshare --map-root-user ${how}`, agent.payload("prompt"))).toMatchObject({
      exitCode: 0,
      stdout: "",
    });
  }
  expect((await worker.edit("a.txt")).refusal).toContain("lead");
});

test("an agent whose finish chute has refused is busy for every program, and then any direct message wakes it", async () => {
  using team = createTeam();
  await team.sh("chute init --yes && chute register --as pat --vendor local", { cwd: "repo" });
  const agent = await team.join({ programs: APART });
  await agent.sh("comms join build --as w1");
  await agent.news();
  await team.sh("chute send --as pat --to claude-code-repo --body hello", { cwd: "repo" });
  expect(await agent.stop()).toContain("chute check");
  expect(agent.record().phase).toBe("held");

  await agent.sh("chute check");
  await agent.news();
  expect(await agent.stop()).toBe("");
  const waiter = agent.wait();
  await team.run("watch-hooks", ["send", agent.id, "From the third program"]);
  const { exitCode, stderr } = await waiter.finished;
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("A message for you")]);
  expect(await agent.prompt(stderr)).toContain("From the third program");
});

test("the record of a session that died with its container is removed in time", async () => {
  using team = createTeam();
  const gone = await team.join();
  const [path, longAgo] = [`${team.own}/agents/recent/${gone.id}.json`, Date.now() - 40 * 86_400_000];
  team.write(
    path,
    JSON.stringify({ ...gone.record(), client: "7.1.container-1.bootffffffff", seen_at: longAgo, phase_at: longAgo }),
  );
  utimesSync(path, longAgo / 1000, longAgo / 1000);
  await team.join();
  expect([existsSync(path), readdirSync(`${team.own}/agents/ended`)]).toEqual([false, []]);
});

test.each([
  ["claude", "afterTool"],
  ["claude", "prompt"],
  ["gemini", "afterTool"],
  ["codex", "turnEnd"],
])("a hook that outlives its killed %s does not bring the agent back (%s)", async (host, moment) => {
  using team = createTeam();
  const anna = await team.join({ host, name: "anna" });
  await team.ok("send", "anna", "Still unread");
  await anna.kill();
  const late = await team.run("crosstalk", ["hook", "--host", host], {
    cwd: "repo",
    env: host === "claude" ? { CLAUDE_PID: anna.client.pid } : {},
    stdin: anna.payload(moment, { tool_name: "Read" }),
  });
  expect(late).toMatchObject({ exitCode: 0, stdout: "" });
  const { agents } = JSON.parse(await team.ok("status", "--json"));
  expect(agents.filter(({ state }) => state !== "ended")).toEqual([]);

  const resumed = team.agent({ host, id: anna.id });
  expect((await resumed.start("resume")) + (await resumed.prompt())).toContain("Still unread");
});

test("a hook answers once it has a whole payload, though its input stays open", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.ok("send", "worker", "No end of input");
  const hook = team.start("crosstalk", ["hook"], { env: worker.shellEnv(), stdin: "open" });
  hook.child.stdin.write(`${worker.payload("afterTool", { tool_name: "Read" })}\n`);
  await until(() => !hook.isRunning());
  expect((await hook.finished).stdout).toContain("No end of input");
});
