/** What an agent pays for having crosstalk installed. */
import { readdirSync, readFileSync, utimesSync } from "node:fs";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { emptyHook, installedHooks } from "./support/installed.ts";
import { assertNoChildProcess, idleCost, peakMegabytes, timeInTurn } from "./support/measure.ts";

const READ = { tool_name: "Read", tool_input: { file_path: "a.txt" } };
const LISTING = { tool_name: "Bash", tool_input: { command: "git log --oneline | head -5" }, tool_use_id: "call" };
const EDIT = (team) => ({ tool_name: "Write", tool_input: { file_path: `${team.repo}/a.txt` } });

/** `count` agents in one repository, of which the last is in a channel and has been told everything. */
async function crowd(count) {
  const team = createTeam();
  await team.ok("install", "--yes", "--host", "claude");
  for (let at = 1; at < count; at++) await team.agent().start();
  const self = await team.join("self");
  await self.ok("comms", "join", "build");
  while (await self.news());
  const hook = (moment, fields) => installedHooks(team, self, moment, fields)[0];
  const unstamped = (command) => ({
    ...command,
    // This throws if there is no such stamp, so that the row cannot time the quick path unseen.
    before: () => utimesSync(`${team.own}/stamps/claude-${self.id}`, 0, 0),
  });
  return Object.assign(team, { self, hook, unstamped });
}

async function quietRows({ table, floor }, team) {
  const [before, after, read] = [
    team.hook("beforeTool", LISTING),
    team.hook("afterTool", LISTING),
    team.hook("afterTool", READ),
  ];
  const [bareMs, floorMs, beforeMs, afterMs, readMs] = timeInTurn(
    team,
    [floor, emptyHook(floor), before, after, read],
    301,
  );
  const row = (work, ms, atMost, command, baseMs = floorMs) =>
    table.ratio({
      work,
      ms,
      beside: baseMs === bareMs ? "floor" : "floor as a hook",
      baseMs,
      atMost,
      megabytes: command && peakMegabytes(team, command),
    });
  row("`crosstalk hook` before a call, no news", beforeMs, 2, before);
  row("All hooks of a read-only shell call", beforeMs + afterMs, 2.4);
  row("All hooks of a Read, Grep or Glob call in Claude Code", readMs, 0.5, undefined, bareMs);
  row("`crosstalk hook` before a call, with its shell, beside the bare floor", beforeMs, undefined, undefined, bareMs);

  const [full, prompt] = [team.unstamped(after), team.hook("prompt", { prompt: "Go on" })];
  for (const command of [before, full, prompt]) assertNoChildProcess(team, command, 1);
  const [baseMs, fullMs, promptMs] = timeInTurn(team, [emptyHook(floor), full, prompt], 301);
  row("`crosstalk hook` after a call, no news, when its stamp is stale", fullMs, 2, full, baseMs);
  row("`crosstalk hook` at a prompt, no news", promptMs, 2, prompt, baseMs);
}

async function crowdRows({ table, scale }, pair) {
  const count = 50 * scale;
  using many = await crowd(count);
  timeInTurn(pair, [pair.hook("afterTool", LISTING)], 1);
  const moments = {
    "after a call, when its stamp is stale": (team) => team.unstamped(team.hook("afterTool", LISTING)),
    "before a call": (team) => ({
      ...team.hook("beforeTool", LISTING),
      before: () => timeInTurn(team, [team.hook("afterTool", LISTING)], 1),
    }),
    "at a prompt": (team) => team.hook("prompt", { prompt: "Go on" }),
    "before an edit": (team) => team.hook("beforeTool", EDIT(team)),
  };
  for (const [moment, hookIn] of Object.entries(moments)) {
    const [ms, baseMs] = timeInTurn(many, [hookIn(many), hookIn(pair)]);
    table.ratio({
      work: `\`crosstalk hook\` ${moment}, among ${count} sessions`,
      ms,
      beside: "among 2",
      baseMs,
      atMost: 1.5,
    });
  }
}

async function endedRows({ table, scale }, pair) {
  const count = 3000 * scale;
  using many = await crowd(2);
  const agent = many.agent();
  for (let at = 0; at < count; at++) {
    agent.id = crypto.randomUUID();
    await agent.start();
    await agent.end();
  }
  await many.self.news();
  const command =
    (...words) =>
    () => ({ words: [...commandOf("crosstalk"), ...words], cwd: "repo" });
  const works = {
    "`crosstalk hook` at a prompt": (team) => team.hook("prompt", { prompt: "Go on" }),
    "`crosstalk tasks`": command("tasks"),
    "`crosstalk status --short`": command("status", "--short"),
  };
  for (const [work, commandIn] of Object.entries(works)) {
    const within = (team) => ({ ...commandIn(team), cwd: team.repo, env: { ...team.env, ...commandIn(team).env } });
    const [ms, baseMs] = timeInTurn(many, [within(many), within(pair)]);
    table.ratio({ work: `${work}, beside ${count} ended sessions`, ms, beside: "among 2", baseMs, atMost: 1.5 });
  }
}

async function mailRows({ table, floor }, team) {
  const send = {
    words: [...commandOf("crosstalk"), "send", "claude-1", "The parser is merged."],
    cwd: "repo",
    env: team.self.shellEnv(),
  };
  const [ms, baseMs] = timeInTurn(team, [send, floor], 201);
  table.ratio({
    work: "`crosstalk send`",
    ms,
    beside: "floor",
    baseMs,
    atMost: 2.3,
    megabytes: peakMegabytes(team, send),
  });
  await team.self.stop();
  table.idle("`crosstalk hook --wait`, idle", await idleCost(team.self.wait().pid));
}

export default async function (bench) {
  using pair = await crowd(2);
  for (const rows of [quietRows, crowdRows, endedRows, mailRows]) await rows(bench, pair);
  // A hook that fails is silent too.
  if (readdirSync(pair.own).includes("crosstalk.log"))
    throw new Error(readFileSync(`${pair.own}/crosstalk.log`, "utf8"));
}
