/** Stops a git command that would discard, move or sweep up a live sibling's uncommitted work. */
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { oneLine } from "../display.ts";
import { type HookEvent, shellLineOf } from "../hosts/event.ts";
import { type OpenEdit, stillOpen, unsettledEdits } from "./edits.ts";
import { scopeOf } from "./git-arguments.ts";
import { findGitCalls, type GitCall } from "./git-calls.ts";
import { type Harm, hazardsOf, reaches } from "./git-hazards.ts";
import { ledgerOf, listRecords } from "./ledger.ts";
import { GUARD, post } from "./mailbox.ts";
import { outlineOf } from "./profile.ts";
import { agentOf, type Entry } from "./registry.ts";
import { findAgent, nameOf, type Place, placeOf, readRoster } from "./roster.ts";
import type { Settings } from "./settings.ts";
import { describeSession, fencedSessions, few, invocation } from "./wording.ts";
import { readBranch } from "./worktrees.ts";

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
  const { dir_path: folder } = event.tool?.input ?? {};
  const cwd = resolve(event.cwd, typeof folder === "string" ? folder : "");
  return findGitCalls(shellLineOf(event) ?? "", { cwd, home: homedir(), top: placeOf(cwd).repo_key }).slice(
    0,
    MAX_CALLS,
  );
}

async function findThreat(
  settings: Settings,
  call: GitCall,
  isSibling: (agent: string) => boolean,
): Promise<Threat | undefined> {
  const editsAt = (place: Place) =>
    place.repository ? unsettledEdits(listRecords(ledgerOf(settings, place)), place.repo_key) : [];
  const here = placeOf(call.cwd);
  const isEdited = (file: string) => editsAt(here).some(({ path }) => join(here.repo_key, path) === file);

  for (const hazard of hazardsOf(call, here.git_dir ? readBranch(here.git_dir) : undefined, isEdited)) {
    const place = hazard.folder ? placeOf(resolve(call.cwd, hazard.folder)) : here;
    const isNamed = scopeOf(hazard.paths, call.cwd, place.repo_key);
    // Git is asked only about siblings' files that the command takes in.
    const named = editsAt(place).filter(({ path, agent }) => isNamed(path) && isSibling(agent));
    const edits = (await stillOpen(place, named)).filter((edit) => reaches(hazard, edit));
    if (edits.length > 0) return { call, harm: hazard.harm, edits };
  }
  return undefined;
}

function filesOf({ edits }: Threat, agent: string): string[] {
  return edits.filter((edit) => edit.agent === agent).map(({ path }) => path);
}

function holdersOf({ edits }: Threat, roster: Entry[]): Entry[] {
  return roster.filter((entry) => edits.some(({ agent }) => agent === agentOf(entry)));
}

function refusalOf(settings: Settings, threat: Threat, self: Entry, roster: Entry[], env: NodeJS.ProcessEnv): string {
  const holders = holdersOf(threat, roster).map((entry) => outlineOf(settings, entry, roster));
  const descriptions = holders.map(
    (holder) =>
      `${describeSession(holder, self.repo_key)}\n  at risk: ${few(filesOf(threat, agentOf(holder.entry)), 10)}`,
  );
  const { verb, instead } = HARMS[threat.harm];
  return [
    `[watch-hooks] Nothing was run: "git ${threat.call.subcommand}" would ${verb} another live session's uncommitted work.`,
    fencedSessions(descriptions),
    `Instead, ${instead}`,
    `Or ask that session to commit: ${invocation(env)} send ${holders[0]?.name} 'TEXT'`,
    settings.guard === "block"
      ? "No retry or override will pass while that work is uncommitted."
      : "A plain retry is denied again. If that session or your user has agreed, put MW_GUARD=off in front of the command.",
  ].join("\n");
}

function reportGoingAhead(settings: Settings, threat: Threat, self: Entry, roster: Entry[]): void {
  const act = `"git ${oneLine(threat.call.subcommand)}", which would ${HARMS[threat.harm].verb}`;
  for (const holder of holdersOf(threat, roster)) {
    const files = few(filesOf(threat, agentOf(holder)), 10);
    const [ownName, holderName] = [self, holder].map((entry) => nameOf(agentOf(entry), roster));
    post(
      settings,
      holder.session_id,
      GUARD,
      `Session ${ownName} went ahead with ${act} your uncommitted work in ${files}. Check those files.`,
    );
    if (settings.guard !== "notify") continue;
    post(
      settings,
      self.session_id,
      GUARD,
      `You ran ${act} the uncommitted work of session ${holderName} in ${files}. It has been told.`,
    );
  }
}

/** The reason to deny `calls`, if there is one. When a harmful command is let through, those whom it harms are told. */
export async function guardGit(
  settings: Settings,
  calls: GitCall[],
  self: Entry,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  let roster: Entry[] | undefined;
  const isSibling = (agent: string) => {
    if (agent === agentOf(self)) return false;
    roster ??= readRoster(settings);
    return findAgent(roster, agent) !== undefined;
  };
  const threats: Threat[] = [];
  for (const call of calls) {
    const threat = await findThreat(settings, call, isSibling);
    if (!threat) continue;
    const passes = settings.guard === "notify" || (settings.guard === "pause" && call.isOverridden);
    if (!passes) return refusalOf(settings, threat, self, roster ?? [], env);
    threats.push(threat);
  }
  for (const threat of threats) reportGoingAhead(settings, threat, self, roster ?? []);
  return undefined;
}
