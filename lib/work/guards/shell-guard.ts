/** Stops a shell line that is known to put a live sibling's work at risk. What only running it would tell is left to the net. */

import { notify } from "../../agents/notices.ts";
import { tag } from "../../agents/part.ts";
import { teamAt, whereIs } from "../../agents/place.ts";
import { runsOf } from "../../base/shell-runs.ts";
import type { Answer } from "../../clients/host.ts";
import { gitCallsOf } from "../git-calls.ts";
import type { GuardedCall } from "./call.ts";
import {
  threatOfRemoval,
  threatOfRemovingWorktree,
  threatToFiles,
  threatToMail,
  threatToMerge,
  threatToWorktree,
} from "./file-threats.ts";
import { threatToHistory } from "./history-threats.ts";
import { refusalOfThreat, reportGoingAhead, type Threat } from "./threat.ts";

/** Past this many, a line is a generated script, and looking at each command would outlast the hook. */
const MAX_COMMANDS = 200;

function* threatsIn(guarded: GuardedCall): Generator<Threat | undefined> {
  const { tool } = guarded.event;
  const { runs } = runsOf(tool);
  const known = gitCallsOf(tool)
    .slice(0, MAX_COMMANDS)
    .filter(({ isUnknown }) => !isUnknown || guarded.isStrict);
  const calls = known.map((call) => (call.isUnknown ? { ...call, cwd: guarded.agent.root } : call));
  const isAllGit = runs.find(({ program }) => program !== "cd" && program !== "")?.program === "git";
  for (const [at, call] of calls.entries()) {
    const here = whereIs(call.cwd);
    if (!here.repository) continue;
    yield threatToMerge(guarded, call, here) ??
      threatToFiles(guarded, call, here) ??
      threatToWorktree(guarded, call, here) ??
      threatToMail(call, here);
    yield threatToHistory(guarded, call, here, calls.slice(0, at), isAllGit);
  }
  for (const run of runs.filter(({ program }) => program === "rm" || program === "unlink").slice(0, MAX_COMMANDS)) {
    yield threatOfRemoval(guarded, run) ?? threatOfRemovingWorktree(guarded, run);
  }
}

function isPastLimits({ event: { tool } }: GuardedCall): boolean {
  const { runs, isCut } = runsOf(tool);
  return isCut || runs.filter(({ program }) => ["git", "rm", "unlink"].includes(program)).length > MAX_COMMANDS;
}

/** Denies the line, or says that it could not be checked. When a harmful command is let through, those whom it harms are told. */
export function guardShell(guarded: GuardedCall): Answer | undefined {
  const guard = guarded.mode;
  const threats: Threat[] = [];
  for (const threat of threatsIn(guarded)) {
    if (!threat) continue;
    if (guard === "block" || (guard === "pause" && !threat.isOverridden))
      return { refusal: refusalOfThreat(guarded, threat) };
    threats.push(threat);
  }
  for (const threat of threats) reportGoingAhead(guarded, threat);
  if (!isPastLimits(guarded) || teamAt(guarded.agent).length < 2) return undefined;

  const text = "That command was not checked against siblings' work: it is too long, or too deeply nested.";
  if (guarded.isStrict) return { refusal: `${tag()} Nothing was run. ${text} Split it up.` };
  notify(guarded.agent.id, { text });
  return { notice: `${tag()} ${text}` };
}
