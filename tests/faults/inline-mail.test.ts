/** Mail that `crosstalk hook` delivers in its answer, and tasks, under kills and failing calls. */
import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";
import { report } from "./support/size.ts";
import { killStorm } from "./support/storm.ts";
import { sweep } from "./support/sweep.ts";

const LABEL = /<(n\d+):end>/g;
const labelsIn = (text) => [...text.matchAll(LABEL)].map(([, label]) => label);

/** A client takes a hook's answer only if it is whole. */
function contextOf({ stdout }) {
  try {
    const answer = JSON.parse(stdout);
    return answer.hookSpecificOutput?.additionalContext ?? answer.reason ?? "";
  } catch {
    return "";
  }
}

function hookOf(agent, moment, fields = {}) {
  const options = { cwd: agent.cwd, env: { CLAUDE_PID: agent.client.pid }, stdin: agent.payload(moment, fields) };
  return { kind: "hook", program: "crosstalk", args: ["hook", "--host", "claude"], options };
}

function sendOf(team, label, isAsk) {
  const args = ["send", "worker", `<${label}:end>`, ...(isAsk ? ["--ask"] : [])];
  return { kind: "send", label, isAsk, program: "crosstalk", args, options: { cwd: team.repo } };
}

/** What was lost, once the worker has been told the rest. */
async function audit(team, worker, results) {
  const contexts = results.filter(({ kind }) => kind === "hook").map(contextOf);
  for (let rest = await worker.news(); rest; rest = await worker.news()) contexts.push(rest);
  const letters = contexts.flatMap((context) => context.split("[crosstalk] "));
  const unmarked = letters.filter((letter) => !letter.startsWith("(You may have seen")).flatMap(labelsIn);
  const shown = new Set(letters.flatMap(labelsIn));
  const asked = new Set(letters.filter((letter) => letter.includes("pat asks")).flatMap(labelsIn));
  const tasks = JSON.parse(await team.ok("tasks", "--json"));
  const read = new Set(tasks.flatMap(({ title, state }) => (state === "read" ? labelsIn(title) : [])));
  const noted = JSON.parse(await team.ok("chute", "sent", "--as", "pat", "--json")).flatMap(({ task }) =>
    labelsIn(task),
  );
  const { loop_dir } = worker.record().notes.chute;
  const stored = labelsIn(
    (await team.sh(`find ${loop_dir}/archive ${loop_dir}/inbox -name '2*.md' -exec cat {} +`)).stdout,
  );
  const sent = results.flatMap(({ kind, exitCode, label }) => (kind === "send" && exitCode === 0 ? label : []));
  return [
    ...[...sent, ...stored].flatMap((label) => (shown.has(label) ? [] : `never shown: ${label}`)),
    ...unmarked.flatMap((label, at) => (unmarked.indexOf(label) === at ? [] : `repeat not marked: ${label}`)),
    ...[...asked].flatMap((label) => (read.has(label) ? [] : `task lost: ${label}`)),
    ...[...asked].flatMap((label) => (noted.includes(label) ? [] : `missing from sent: ${label}`)),
    ...noted.flatMap((label) => (asked.has(label) ? [] : `in sent, but never delivered: ${label}`)),
  ];
}

test("no mail is lost when senders and the hooks that deliver it are killed at random", async () => {
  using team = createTeam();
  const worker = await team.join("worker");
  await team.ok("send", "worker", "Hello");
  let serial = 0;
  const next = (random) =>
    random.below(2)
      ? sendOf(team, `n${serial++}`, random.below(2) === 0)
      : hookOf(worker, "afterTool", { tool_name: "Read" });
  const { results, figures } = await killStorm(team, { state: team.own, next });
  expect(await audit(team, worker, results)).toEqual([]);
  report("inline mail storm", { ...figures, sends: serial });
});

test.each(["afterTool", "turnEnd"])(
  "the %s hook drops no message and no task, whichever call fails",
  async (moment) => {
    using team = createTeam();
    const worker = await team.join("worker");
    const sends = [sendOf(team, "n0", true), sendOf(team, "n1", false)];
    for (const { args } of sends) await team.ok(...args);
    const sent = sends.map((send) => ({ ...send, exitCode: 0 }));
    const figures = await sweep(team, {
      state: team.own,
      command: hookOf(worker, moment, moment === "afterTool" ? { tool_name: "Read" } : {}),
      audit: async ({ stdout }) => expect(await audit(team, worker, [...sent, { kind: "hook", stdout }])).toEqual([]),
    });
    report(`inline mail at ${moment}`, figures);
  },
);

test("an ask is in sent exactly if it was delivered, wherever its sender is killed", async () => {
  using team = createTeam();
  const worker = await team.join("worker");
  await team.ok("send", "worker", "Hello");
  const command = sendOf(team, "n0", true);
  async function check(result, fault) {
    const problems = await audit(team, worker, [{ ...command, ...result }]);
    // A note that the disk refused is reported to the sender, and the ask still goes out.
    const isWarned = fault !== "SIGKILL" && result.stderr.includes("records do not show it");
    expect(problems.filter((problem) => !(isWarned && problem.startsWith("missing from sent")))).toEqual([]);
  }
  report("send --ask", await sweep(team, { state: team.own, command, audit: check }));
});
