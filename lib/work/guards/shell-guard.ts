/** Stops a shell line that is known to put a live sibling's work at risk. What only running it would tell is left to the net. */

import { runsOf } from "../../base/shell-runs.ts";
import type { Answer } from "../../clients/host.ts";
import { placeOf } from "../../watch-hooks/roster.ts";
import { tagFor } from "../../watch-hooks/wording.ts";
import { type GitCall, gitCallsOf } from "../git-calls.ts";
import type { GuardedCall } from "./call.ts";
import { readDeeds } from "./deeds.ts";
import { threatOfRemoval, threatToFiles } from "./file-threats.ts";
import { spellOut } from "./git-config.ts";
import { dependsOnConfig } from "./git-kinds.ts";
import { threatToHistory } from "./history-threats.ts";
import { threatOfRemovingWorktree, threatToMail, threatToWorktree, unreadMailIn } from "./place-threats.ts";
import { refusalOf, reportGoingAhead, type Threat } from "./threat.ts";
import { workRecordsOf } from "./work-records.ts";

/** Past this many, a line is a generated script, and looking at each command would outlast the hook. */
const MAX_COMMANDS = 200;

/** `call` with git's settings applied. Git is asked for them only where someone has something to lose. */
function withConfig(guarded: GuardedCall, call: GitCall): GitCall[] {
  const here = placeOf(call.cwd);
  if (!dependsOnConfig(call) || !here.repository) return [call];
  const isAtStake =
    guarded.mayHoldWork(here) ||
    (call.subcommand === "clean"
      ? unreadMailIn(here.repo_key).length > 0
      : readDeeds(workRecordsOf(guarded.settings, here)).some(({ agent }) => guarded.sibling(agent)));
  return isAtStake ? spellOut(call, here.repo_key) : [call];
}

function* threatsIn(guarded: GuardedCall): Generator<Threat | undefined> {
  const { tool } = guarded.event;
  const { runs } = runsOf(tool);
  const known = gitCallsOf(tool)
    .slice(0, MAX_COMMANDS)
    .filter(({ isAstray }) => !isAstray || guarded.isWary);
  const calls = known.flatMap((call) =>
    withConfig(guarded, call.isAstray ? { ...call, cwd: guarded.self().repo_key } : call),
  );
  const isAllGit = runs.find(({ program }) => program !== "cd" && program !== "")?.program === "git";
  for (const [at, call] of calls.entries()) {
    const here = placeOf(call.cwd);
    if (!here.repository) continue;
    yield threatToFiles(guarded, call, here) ?? threatToWorktree(guarded, call, here) ?? threatToMail(call, here);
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
  const { guard } = guarded.settings;
  const threats: Threat[] = [];
  for (const threat of threatsIn(guarded)) {
    if (!threat) continue;
    if (guard === "block" || (guard === "pause" && !threat.isOverridden))
      return { refusal: refusalOf(guarded, threat) };
    threats.push(threat);
  }
  for (const threat of threats) reportGoingAhead(guarded, threat);
  if (!isPastLimits(guarded) || !guarded.hasCompany()) return undefined;

  const text = "That command was not checked against siblings' work: it is too long, or too deeply nested.";
  if (guarded.isWary) return { refusal: `${tagFor(guarded.self())} Nothing was run. ${text} Split it up.` };
  guarded.tell(guarded.self(), text);
  return { notice: `${tagFor(guarded.self())} ${text}` };
}
