/** Tells two agents in different worktrees, once, when their changes to a file will not merge. */

import { describeError } from "../../base/errors.ts";
import { hashOf } from "../../base/hash.ts";
import { startDetached } from "../../base/launch.ts";
import { acquireLock, tryLock } from "../../base/lock.ts";
import { MINUTE } from "../../base/time.ts";
import { GUARD, post } from "../../watch-hooks/mailbox.ts";
import { agentOf, type Entry, readEntry } from "../../watch-hooks/registry.ts";
import { findAgent, nameOf, ownCommand, placeOf, readRoster } from "../../watch-hooks/roster.ts";
import { log, readSettings, type Settings } from "../../watch-hooks/settings.ts";
import { lockPath } from "../../watch-hooks/state-locks.ts";
import { isSmallCheckout } from "../git.ts";
import { conflictKey, readDeeds, updateDeeds } from "./deeds.ts";
import { listInventories } from "./inventory.ts";
import type { Targets } from "./targets.ts";
import { workRecordsOf } from "./work-records.ts";

/** Each worktree costs a few runs of git, and a copy of its index. More than this leave the client's way. */
const MAX_QUICK_RIVALS = 2;
const MAX_PATHS = 200;

/** A live session that has changed `path` in the worktree `root`, committed or not. */
interface Rival {
  root: string;
  path: string;
  entry: Entry;
}

function findRivals(settings: Settings, { place, paths }: Targets, self: Entry, roster: Entry[]): Rival[] {
  const wanted = new Set(paths);
  return listInventories(workRecordsOf(settings, place), place.repo_key).flatMap(({ root, files, settled }) =>
    [...files, ...settled]
      .filter(({ path }) => wanted.has(path))
      .flatMap(({ path, editors }) =>
        editors.flatMap(({ agent }) => {
          const entry = agent !== agentOf(self) && findAgent(roster, agent);
          return entry ? [{ root, path, entry }] : [];
        }),
      ),
  );
}

async function mergeAndTell(
  settings: Settings,
  { place }: Targets,
  self: Entry,
  rivals: Rival[],
  roster: Entry[],
): Promise<void> {
  const [{ describeConflict, isWorktree }, { trialMerge }] = await Promise.all([
    import("../conflicts.ts"),
    import("../trial-merge.ts"),
  ]);
  const commonDir = place.repository ?? "";
  const roots = [...new Set(rivals.map(({ root }) => root))].filter((root) => isWorktree(root, commonDir));
  const conflicts = trialMerge(
    commonDir,
    roots.map((root) => [place.repo_key, root]),
    [...new Set(rivals.map(({ path }) => path))],
  );
  const work = workRecordsOf(settings, place);
  if (conflicts.length === 0 && readDeeds(work).length === 0) return;
  updateDeeds(work, (deeds) => {
    for (const { root, path, entry } of rivals) {
      const what = conflictKey(path, [agentOf(self), agentOf(entry)]);
      const conflict = conflicts.find((found) => found.path === path && found.roots[1] === root);
      const told = deeds.find((deed) => deed.what === what);
      if (told) told.is_over = !conflict || undefined;
      if (told || !conflict) continue;
      for (const [reader, other] of [
        [self, entry],
        [entry, self],
      ] as const) {
        const news = `Your change and that of session ${nameOf(agentOf(other), roster)} will not merge. Agree on it now.`;
        post(settings, reader.session_id, GUARD, `${news}\n${describeConflict(conflict)}`);
      }
      deeds.push({ what, agent: agentOf(self), at: Date.now() });
    }
    return deeds;
  });
}

/** Trial-merges what `self` has just changed with the other worktrees in which a live session has changed the same. */
export async function warnOfConflicts(
  settings: Settings,
  targets: Targets,
  self: Entry,
  roster: Entry[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const { git_dir, repo_key } = targets.place;
  const rivals =
    git_dir && targets.paths.length > 0 && roster.length > 1 ? findRivals(settings, targets, self, roster) : [];
  if (!git_dir || rivals.length === 0) return;
  const paths = [...new Set(rivals.map(({ path }) => path))].slice(0, MAX_PATHS);
  if (new Set(rivals.map(({ root }) => root)).size <= MAX_QUICK_RIVALS && isSmallCheckout(git_dir)) {
    return mergeAndTell(
      settings,
      targets,
      self,
      rivals.filter(({ path }) => paths.includes(path)),
      roster,
    );
  }
  const words = [...ownCommand(self), "warn", "--", self.session_id, repo_key, ...paths];
  await startDetached(words, { ...env, ...(env.MW_STATE && { MW_STATE: settings.state }) });
}

/** The slow part, in a process of its own. One runs at a time for a checkout, and one waits for each set of files. */
export async function warnInBackground(
  id: string,
  root: string,
  paths: string[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const settings = readSettings(env);
  const queued = tryLock(lockPath(settings.own, `trial-queue-${hashOf([root, ...paths].join())}`));
  if (!queued) return;
  try {
    const lock = acquireLock(lockPath(settings.own, `trial-${hashOf(root)}`), 5 * MINUTE);
    queued.release();
    const [self, roster, targets] = [readEntry(settings, id), readRoster(settings), { place: placeOf(root), paths }];
    const rivals = self ? findRivals(settings, targets, self, roster) : [];
    if (self && rivals.length > 0) await mergeAndTell(settings, targets, self, rivals, roster).finally(lock.release);
    else lock.release();
  } catch (error) {
    queued.release();
    log(settings, describeError(error));
  }
}
