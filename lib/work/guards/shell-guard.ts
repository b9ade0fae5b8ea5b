/** Stops a shell line that is known to put a live sibling's work at risk. What only running it would tell is left to the net. */

import { notify } from "../../agents/notices.ts";
import { tag, type Visit } from "../../agents/part.ts";
import { teamAt, whereIs } from "../../agents/place.ts";
import { few } from "../../base/display.ts";
import { runsOf } from "../../base/shell-runs.ts";
import type { Answer } from "../../clients/host.ts";
import { type GitCall, gitCallsOf } from "../git-calls.ts";
import type { Present } from "../versions/present.ts";
import { threatsOfRemoval, threatsToFiles } from "./file-threats.ts";
import { gitLineOf } from "./git-hazards.ts";
import { byHolder, type Guard, HARMS, listStakes, openGuard, type Threat, tellOfPassing, wayToReach } from "./guard.ts";
import { threatsToHistory } from "./history-threats.ts";

/** Past this many, a line is a generated script, and looking at each command would outlast the hook. */
const MAX_COMMANDS = 200;

/** A command, such as `git stash`, and its threats. Each is looked for only once those before it have let the line pass. */
type Command = { name: string; isOverridden: boolean; threats: Iterable<Threat> };

function* threatsOfGit(guard: Guard, call: GitCall, earlier: GitCall[]): Generator<Threat> {
  const [here, line] = [whereIs(call.cwd), gitLineOf(call)];
  if (!here.repository || !line) return;
  yield* threatsToFiles(guard, call, line, here);
  yield* threatsToHistory(guard, call, line, here, earlier);
}

function commandsIn(guard: Guard): Command[] {
  const { event, agent, isStrict } = guard;
  const calls = gitCallsOf(event.tool).flatMap((call) =>
    !call.isUnknown ? call : isStrict ? { ...call, cwd: agent.root } : [],
  );
  const removals = runsOf(event.tool).runs.filter(({ program }) => program === "rm" || program === "unlink");
  return [
    ...calls.slice(0, MAX_COMMANDS + 1).map((call, at) => ({
      ...call,
      name: `git ${call.subcommand}`,
      threats: threatsOfGit(guard, call, calls.slice(0, at)),
    })),
    ...removals.map((run) => ({ ...run, name: run.program, threats: threatsOfRemoval(guard, run) })),
  ];
}

function refusalOf(guard: Guard, command: string, { harm, stakes }: Threat): string {
  const [[would, instead], holder] = [HARMS[harm], stakes[0]?.holder];
  return [
    `${tag()} Nothing was run: "${command}" would ${would.replace("%", "another live session's")}.`,
    listStakes(stakes, (things) => [`at risk: ${few(things, 10)}`]),
    `Instead, ${instead}`,
    ...(holder ? [`Or ask that session: ${wayToReach(guard, holder)}`] : []),
    guard.isStrict
      ? "No retry or override will pass while that is so."
      : "A plain retry is denied again. If that session or your user has agreed, put MW_GUARD=off in front of the command.",
  ].join("\n");
}

function reportGoingAhead(guard: Guard, command: string, { harm, stakes }: Threat): void {
  const act = (whose: string) => `"${command}", which would ${HARMS[harm][0].replace("%", whose)}`;
  for (const own of byHolder(stakes)) {
    const { holder } = own[0];
    const things = few([...new Set(own.map(({ what }) => what))], 10);
    const news = `Session ${guard.agent.name} went ahead with ${act("your")}: ${things}. Check on that.`;
    const whose = holder ? ` of session ${holder.name}` : "";
    tellOfPassing(guard, holder, news, `You ran ${act("the")}${whose}: ${things}.`);
  }
}

/** Denies the line, or says that it could not be checked. When a harmful command is let through, those whom it harms are told. */
export function guardShell(visit: Visit, looked: Present[], mailer: string): Answer | undefined {
  const guard = openGuard(visit, looked, mailer);
  const [commands, passed] = [commandsIn(guard), [] as [string, Threat][]];
  for (const { name, isOverridden, threats } of commands.slice(0, MAX_COMMANDS)) {
    for (const threat of threats) {
      const isDenied = guard.isStrict || (guard.mode === "pause" && !isOverridden);
      if (isDenied && threat.stakes.length > 0) return { refusal: refusalOf(guard, name, threat) };
      passed.push([name, threat]);
    }
  }
  for (const [name, threat] of passed) reportGoingAhead(guard, name, threat);
  const isPastLimits = runsOf(visit.event.tool).isCut || commands.length > MAX_COMMANDS;
  if (!isPastLimits || teamAt(guard.agent).length < 2) return undefined;

  const text = "That command was not checked against siblings' work: it is too long, or too deeply nested.";
  if (guard.isStrict) return { refusal: `${tag()} Nothing was run. ${text} Split it up.` };
  notify(guard.agent.id, { text });
  return { notice: `${tag()} ${text}` };
}
