/** Stops a git command that would discard, move or tidy up a live sibling's uncommitted work. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { realPath } from "../../checkout.ts";
import type { HookEvent } from "../../hosts/host.ts";
import type { Entry } from "../registry.ts";
import { type Place, placeOf } from "../roster.ts";
import { fencedSessions, few, tagFor } from "../wording.ts";
import { readBranch, readRef, worktreeRoots } from "../worktrees.ts";
import type { GuardedCall } from "./call.ts";
import { type OpenEdit, stillOpen, unsettledEdits } from "./edits.ts";
import { plainFilesOf, scopeOf } from "./git-arguments.ts";
import { findGitCalls, type GitCall } from "./git-calls.ts";
import {
  dependsOnConfig,
  type Facts,
  type Harm,
  type Hazard,
  hazardsOf,
  makesCheckout,
  reaches,
} from "./git-hazards.ts";
import { UNKNOWN } from "./shell-syntax.ts";
import { listOpenRecords, readRecord, workRecordsOf } from "./work-records.ts";

/** Past this many, a line is a generated script, and looking at each call would outlast the hook. */
const MAX_CALLS = 200;

const HARMS: Record<Harm, { verb: string; instead: string }> = {
  discard: { verb: "discard", instead: "restore only your own files, by name: git restore -- FILE..." },
  stash: { verb: "stash away", instead: "stash only your own files, by name: git stash push -- FILE..." },
  delete: { verb: "delete", instead: "remove only your own files, by name" },
  stage: { verb: "stage", instead: "stage only your own files, by name: git add -- FILE..." },
  commit: { verb: "commit", instead: "commit only your own files, by name: git commit -m MESSAGE -- FILE..." },
  switch: {
    verb: "switch the branch under",
    instead: "take a checkout of your own: git worktree add ../NAME -b BRANCH",
  },
  move: { verb: "move", instead: "move those files once they are committed" },
};

interface Threat {
  call: GitCall;
  harm: Harm;
  edits: OpenEdit[];
}

/** The git commands in the shell line of `event`. */
export function gitCallsOf(event: HookEvent): GitCall[] {
  const { line, cwd = event.cwd } = event.tool ?? {};
  if (!line || !/git|\bgh\b/.test(line)) return [];
  const calls = findGitCalls(line, { cwd, home: homedir(), top: () => placeOf(cwd).repo_key }).slice(0, MAX_CALLS);
  // After `git init` and its like, a folder that is not there yet is a new checkout, not part of the one around it.
  const madeAt = calls.findIndex(makesCheckout);
  return calls.filter((call, at) => madeAt < 0 || at <= madeAt || existsSync(call.cwd));
}

/** The unsettled edits in the checkout at `place`. Naming the `files` spares a look at every other record. */
function editsAt({ settings }: GuardedCall, place: Place, files?: string[]) {
  if (!place.repository) return [];
  const work = workRecordsOf(settings, place);
  return unsettledEdits(files?.map((path) => readRecord(work, path)) ?? listOpenRecords(work), place.repo_key);
}

function factsAt(guarded: GuardedCall, here: Place, cwd: string): Facts {
  const isEdited = (file: string) => editsAt(guarded, here).some(({ path }) => join(here.repo_key, path) === file);
  return {
    branch: here.git_dir ? readBranch(here.git_dir) : undefined,
    isBranch: (name) => Boolean(here.repository && readRef(here.repository, `refs/heads/${name}`)),
    isFile: (name) => existsSync(resolve(cwd, name)) || isEdited(join(realPath(cwd), name)),
  };
}

/** The checkouts that `hazard` may act on. Git knows a linked worktree by its path, or by the end of that. */
function placesOf({ worktree }: Hazard, here: Place, cwd: string): Place[] {
  if (worktree === undefined || !here.repository) return [here];
  const isNamed = (root: string) =>
    worktree.includes(UNKNOWN) || root.endsWith(`/${worktree}`) || root === realPath(resolve(cwd, worktree));
  const places = worktreeRoots(here.repository).filter(isNamed).map(placeOf);
  return places.filter(({ git_dir, repository }) => git_dir !== repository);
}

async function editsAtRisk(guarded: GuardedCall, hazard: Hazard, place: Place, cwd: string): Promise<OpenEdit[]> {
  const files = plainFilesOf(hazard.paths, cwd, place.repo_key);
  const isNamed = files ? () => true : scopeOf(hazard.paths, cwd, place.repo_key);
  // Git is asked only about siblings' files that the command takes in.
  const named = editsAt(guarded, place, files).filter(({ path, agent }) => isNamed(path) && guarded.sibling(agent));
  return (await stillOpen(place, named)).filter((edit) => reaches(hazard, edit));
}

async function findThreat(guarded: GuardedCall, call: GitCall): Promise<Threat | undefined> {
  const here = placeOf(call.cwd);
  for (const hazard of hazardsOf(call, factsAt(guarded, here, call.cwd))) {
    for (const place of placesOf(hazard, here, call.cwd)) {
      const edits = await editsAtRisk(guarded, hazard, place, call.cwd);
      if (edits.length > 0) return { call, harm: hazard.harm, edits };
    }
  }
  return undefined;
}

/** `call` with git's settings applied. Git is asked for them only where a sibling has work to lose. */
async function withConfig(guarded: GuardedCall, call: GitCall): Promise<GitCall[]> {
  if (!dependsOnConfig(call)) return [call];
  const here = placeOf(call.cwd);
  if (!editsAt(guarded, here).some(({ agent }) => guarded.sibling(agent))) return [call];
  const { spellOut } = await import("./git-config.ts");
  return spellOut(call, here.repo_key);
}

function holdersOf(guarded: GuardedCall, { edits }: Threat): { holder: Entry; files: string }[] {
  return [...new Set(edits.map(({ agent }) => agent))].flatMap((agent) => {
    const holder = guarded.sibling(agent);
    const paths = edits.filter((edit) => edit.agent === agent).map(({ path }) => path);
    return holder ? [{ holder, files: few(paths, 10) }] : [];
  });
}

function refusalOf(guarded: GuardedCall, threat: Threat): string {
  const holders = holdersOf(guarded, threat);
  const { verb, instead } = HARMS[threat.harm];
  const isAutostash = threat.harm === "stash" && threat.call.subcommand !== "stash";
  return [
    `${tagFor(guarded.self())} Nothing was run: "git ${threat.call.subcommand}" would ${verb} another live session's uncommitted work.`,
    fencedSessions(holders.map(({ holder, files }) => `${guarded.describe(holder)}\n  at risk: ${files}`)),
    `Instead, ${isAutostash ? "pass --no-autostash, and git will refuse to touch that work" : instead}`,
    ...holders.slice(0, 1).map(({ holder }) => `Or ask that session to commit: ${guarded.reach(holder)}`),
    guarded.settings.guard === "block"
      ? "No retry or override will pass while that work is uncommitted."
      : "A plain retry is denied again. If that session or your user has agreed, put MW_GUARD=off in front of the command.",
  ].join("\n");
}

function reportGoingAhead(guarded: GuardedCall, threat: Threat): void {
  const self = guarded.self();
  const act = `"git ${threat.call.subcommand}", which would ${HARMS[threat.harm].verb}`;
  for (const { holder, files } of holdersOf(guarded, threat)) {
    const news = `Session ${guarded.nameOf(self)} went ahead with ${act} your uncommitted work in ${files}.`;
    guarded.tell(holder, `${news} Check those files.`);
    const warning = `You ran ${act} the uncommitted work of session ${guarded.nameOf(holder)} in ${files}.`;
    if (guarded.settings.guard === "notify") guarded.tell(self, `${warning} It has been told.`);
  }
}

/** The reason to deny `calls`, if there is one. When a harmful command is let through, those whom it harms are told. */
export async function guardGit(guarded: GuardedCall, calls: GitCall[]): Promise<string | undefined> {
  const { guard } = guarded.settings;
  const threats: Threat[] = [];
  const spelledOut = await Promise.all(calls.map((call) => withConfig(guarded, call)));
  for (const call of spelledOut.flat()) {
    const threat = await findThreat(guarded, call);
    if (!threat) continue;
    if (guard === "block" || (guard === "pause" && !call.isOverridden)) return refusalOf(guarded, threat);
    threats.push(threat);
  }
  for (const threat of threats) reportGoingAhead(guarded, threat);
  return undefined;
}
