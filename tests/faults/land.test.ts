import { expect, test } from "bun:test";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { signalGroup } from "../../lib/base/children.ts";
import { seededRandom } from "../support/random.ts";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { ageEmptyLocks } from "./support/locks.ts";
import { IS_LONG, report } from "./support/size.ts";

/** Runs `crosstalk`, and after `killMs` kills it: alone, or with every git that it has started. Gives its output if it ended. */
async function runOrKill(team, words, { cwd, env = {}, killMs, isWholeGroup }) {
  const [file, ...args] = [...commandOf("crosstalk"), ...words];
  const options = { cwd: team.path(cwd), env: { ...team.env, ...env }, detached: true };
  const child = spawn(file, args, { ...options, stdio: ["ignore", "pipe", "ignore"] });
  let stdout = "";
  child.stdout.on("data", (chunk) => {
    stdout += chunk;
  });
  const kill = () => (isWholeGroup ? signalGroup(child.pid, "SIGKILL") : child.kill("SIGKILL"));
  const timer = killMs === undefined ? undefined : setTimeout(kill, killMs);
  const [, signal] = await once(child, "close");
  clearTimeout(timer);
  return signal ? undefined : stdout;
}

function sweepEmptyLocks(team) {
  const timer = setInterval(() => ageEmptyLocks([team.own], 300), 300);
  return { [Symbol.dispose]: () => clearInterval(timer) };
}

const linesOf = (text) => text.trim().split("\n");

test("eight agents land at once through kills: the trunk only ever had commits that passed, and none is lost", async () => {
  const random = seededRandom();
  const figures = { rounds: IS_LONG ? 15 : 2, kills: 0, killsInTurn: 0, landed: 0 };
  for (let round = 0; round < figures.rounds; round++) {
    using team = createTeam();
    using _janitor = sweepEmptyLocks(team);
    // 0 and 1 conflict. 2 and 3 pass alone and fail together, as do 4 and 5.
    const pairs = "! test -f own-2 -a -f own-3 && ! test -f own-4 -a -f own-5";
    team.git("repo", "config", "crosstalk.test", `${pairs} && git rev-parse HEAD >> ../passed`);
    const names = Array.from({ length: 8 }, (_, at) => `w${at}`);
    const agents = await team.gather(...names.map((name) => ({ name, cwd: team.worktree(name) })));
    for (const [at, name] of names.entries()) {
      for (const path of [`own-${at}`, at < 2 ? "a.txt" : `deep/${name}/file`]) {
        team.write(`${name}/${path}`, `${name}\n`);
        team.git(name, "add", path);
        team.git(name, "commit", "-qm", `${name} ${path}`);
      }
    }
    const [start] = linesOf(team.git("repo", "rev-parse", "HEAD"));

    async function landAtLast(agent) {
      for (let tries = 0; ; tries++) {
        const killMs = tries < 12 ? 40 + random.below(60 * (tries + 4)) : undefined;
        const options = { cwd: agent.cwd, env: agent.shellEnv(), killMs, isWholeGroup: random.below(2) === 0 };
        const stdout = await runOrKill(team, ["land", "--json"], options);
        if (stdout !== undefined) return JSON.parse(stdout);
        figures.kills++;
      }
    }
    const outcomes = await Promise.all(agents.map(landAtLast));
    const results = outcomes.map(({ result, reason }) =>
      result === "refused" ? reason : result.replace("nothing", "landed"),
    );
    expect([0, 2, 4, 6].map((at) => results.slice(at, at + 2).sort())).toEqual([
      ["conflict", "landed"],
      ["landed", "tests-failed"],
      ["landed", "tests-failed"],
      ["landed", "landed"],
    ]);

    const passed = [start, ...linesOf(team.read("passed"))];
    expect(linesOf(team.git("repo", "reflog", "--format=%H", "main")).filter((id) => !passed.includes(id))).toEqual([]);
    const subjectsOf = (name, ref) => linesOf(team.git("repo", "log", "--format=%s", `--grep=^${name} `, ref));
    for (const [at, name] of names.entries()) {
      expect(subjectsOf(name, results[at] === "landed" ? "main" : name)).toHaveLength(2);
    }
    for (const folder of ["repo", ...names]) expect(team.git(folder, "status", "--short")).toBe("");
    figures.landed += results.filter((result) => result === "landed").length;
    figures.killsInTurn += (await team.ok("log")).split("lost the lock land").length - 1;
  }
  expect(figures.killsInTurn).toBeGreaterThan(0);
  report("land", figures);
});

test("twenty queued tasks with dependencies, among workers that are killed, are each finished once and in order", async () => {
  const random = seededRandom();
  using team = createTeam();
  using _janitor = sweepEmptyLocks(team);
  const lead = await team.join("lead");
  const tasks = [];
  for (let at = 0; at < 20; at++) {
    const after = at < 3 ? [] : [...new Set([random.pick(tasks), random.pick(tasks)])];
    const flags = after.flatMap(({ id }) => ["--after", id]);
    tasks.push({ at, after, id: (await lead.ok("send", "any", `job-${at}`, ...flags)).slice(0, 8) });
  }
  const [closed, deadline] = [[], performance.now() + 180_000];
  const figures = { workersKilled: 0, looksKilled: 0 };

  /** Does tasks until all are closed, or until it is killed with one in hand. */
  async function work(name) {
    const agent = team.agent({ name, cwd: team.worktree(name) });
    await agent.start();
    while (closed.length < tasks.length) {
      if (performance.now() > deadline) throw new Error(`The queue stands still:\n${await team.ok("status")}`);
      // A waiter is killed at some point of its looks at the queue, if it has not woken its agent by then.
      const waiter = agent.wait();
      const timer = setTimeout(() => waiter.kill("SIGKILL"), 15 + random.below(random.pick([60, 1000])));
      const { signal } = await waiter.finished;
      clearTimeout(timer);
      if (signal) figures.looksKilled++;
      if (signal && agent.record().phase !== "woken") continue;
      if (random.below(8) === 0) break;
      const context = await agent.prompt("[crosstalk] You have mail.");
      const given = tasks.filter(({ id }) => context.includes(`reply ${id}`));
      expect(given).toHaveLength(1);
      if (random.below(5) === 0) break;
      if (context.includes("git rebase main")) team.git(name, "rebase", "-q", "main");
      const [{ id, at, after }] = given;
      for (const earlier of after) expect(team.read(`${name}/job-${earlier.at}`)).toBe("done\n");
      team.write(`${name}/job-${at}`, "done\n");
      await agent.ok("land", "--no-test", "--commit", `job-${at}`, "--reply", id);
      closed.push(at);
      await agent.stop();
    }
    await agent.kill();
  }
  let started = 0;
  async function runLane() {
    for (await work(`w${started++}`); closed.length < tasks.length; figures.workersKilled++)
      await work(`w${started++}`);
  }
  await Promise.all([runLane(), runLane(), runLane()]);

  expect(closed.toSorted((a, b) => a - b)).toEqual(tasks.map(({ at }) => at));
  const order = linesOf(team.git("repo", "log", "--reverse", "--format=%s", "--grep=^job"));
  expect(order).toHaveLength(tasks.length);
  for (const { at, after } of tasks) {
    for (const earlier of after) expect(order.indexOf(`job-${earlier.at}`)).toBeLessThan(order.indexOf(`job-${at}`));
  }
  const states = JSON.parse(await team.ok("tasks", "--all", "--json")).map(({ id, state }) => `${id} ${state}`);
  expect(states).toEqual(tasks.map(({ id }) => `${id} done`));
  expect(figures.workersKilled).toBeGreaterThan(0);
  report("queue", figures);
});
