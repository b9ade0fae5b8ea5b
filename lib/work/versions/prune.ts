/** Fills each repository's store of copies, holds it to its limits of age and size, and deletes copies on request. */

import { existsSync, rmSync, statSync, utimesSync } from "node:fs";
import { basename } from "node:path";
import { homePath, lockPath } from "../../agents/home.ts";
import type { Place } from "../../agents/place.ts";
import { succeeds } from "../../base/errors.ts";
import {
  ageOfFile,
  appendBounded,
  listDirectory,
  readText,
  removeFile,
  removeOld,
  removeOldDrafts,
  replaceFile,
  takeChore,
} from "../../base/files.ts";
import { groupBy } from "../../base/group.ts";
import { MIB } from "../../base/input.ts";
import { acquireLock } from "../../base/lock.ts";
import { HOUR } from "../../base/time.ts";
import { copyPath, hasCopy, statOf } from "./copies.ts";
import {
  checkoutFolder,
  checkoutFoldersIn,
  KEEP_MS,
  listWorkFolders,
  readVersions,
  rewriteVersions,
  type Version,
  workFolder,
} from "./log.ts";
import { closeLosses, readLosses } from "./losses.ts";
import { isOutOfDate, listPresents, type Present, placeOfFolder, readPresent, updatePresent } from "./present.ts";

/** A repository's limit is 500 MiB, of which the rest is left to its logs. */
const MAX_USAGE_BYTES = 480 * MIB;
const BLOCK_BYTES = 4096;

/** What a file of `size` bytes takes on the disk. */
function footprintOf(size: number): number {
  return Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
}

/**
 * Deletes the copies that no version needs, once they are `graceMs` old: a look that is under way may be about to. To get
 * down to `bytes` the oldest versions go next, then losses, and never uncommitted work or the `spared`. Gives what is left.
 */
function pruneCopies(work: string, graceMs = HOUR, bytes = Infinity, spared = new Set<string>()): number {
  const lockFolder = lockPath(`copies-${basename(work)}`);
  using lock = acquireLock(lockFolder);
  // The clock that dates the copies need not be ours.
  const now = statSync(lockFolder).mtimeMs;
  // Work enters the log before it leaves the present, so in this order one of the two has it.
  const live = new Set(listPresents(work).flatMap(({ files }) => files.map(({ hash, no_copy }) => !no_copy && hash)));
  const folders = checkoutFoldersIn(work);
  const lost = new Set(folders.flatMap(readLosses).map(({ hash }) => hash));
  const logged = new Set(folders.flatMap(readVersions).map(({ hash }) => hash));
  const copies = listDirectory(copyPath(work)).flatMap((hash) => {
    const stats = statOf(copyPath(work, hash));
    const worth = lost.has(hash) ? 2 : Number(logged.has(hash));
    return stats ? { hash, worth, size: footprintOf(stats.size), age: Math.abs(now - stats.mtimeMs) } : [];
  });
  let usage = copies.reduce((sum, { size }) => sum + size, 0);
  for (const { hash, worth, size, age } of copies.sort((a, b) => a.worth - b.worth || b.age - a.age)) {
    if (live.has(hash) || spared.has(hash) || (usage <= bytes && (worth > 0 || age < graceMs))) continue;
    removeFile(copyPath(work, hash));
    usage -= size;
  }
  replaceFile(`${work}/usage`, `${usage}\n`, { lock });
  return usage;
}

export type Keeper = ReturnType<typeof openKeeperAt>;

/** Makes copies within the limit. The lines of `usage` add up to about what they take: the last pruning's, and each keeper's. */
export function openKeeperAt(place: Place) {
  const [work, spared] = [workFolder(place), new Set<string>()];
  let [usage, added, isFull]: [number | undefined, number, boolean] = [undefined, 0, false];
  return {
    /** Keeps `bytes`, whose hash this is, if there is room. Says whether they are kept. */
    put(hash: string, bytes: Uint8Array): boolean {
      spared.add(hash);
      // A copy that is wanted again must not pass for one that nothing needs.
      if (hasCopy(work, hash) && succeeds(["ENOENT"], () => utimesSync(copyPath(work, hash), new Date(), new Date())))
        return true;
      const size = footprintOf(bytes.length);
      usage ??= (readText(`${work}/usage`) ?? "").split("\n").reduce((sum, line) => sum + (Number(line) || 0), 0);
      if (usage + added + size > MAX_USAGE_BYTES && !isFull) {
        [usage, added] = [pruneCopies(work, HOUR, MAX_USAGE_BYTES * 0.8, spared), 0];
        isFull = usage + size > MAX_USAGE_BYTES;
      }
      if (usage + added + size > MAX_USAGE_BYTES) return false;
      replaceFile(copyPath(work, hash), bytes);
      added += size;
      return true;
    },
    close: () => (added > 0 ? appendBounded(`${work}/usage`, String(added)) : undefined),
  };
}

/** Takes the versions that `choose` picks out of a checkout's log and off its list of losses. */
function dropVersions(place: Place, choose: (versions: Version[], present: Present) => Version[]): void {
  updatePresent(place, (present, folder) => {
    const versions = readVersions(folder);
    const dropped = new Set(choose(versions, present).map(({ id }) => id));
    const left = versions.filter(({ id }) => !dropped.has(id));
    if (dropped.size > 0) rewriteVersions(folder, left);
    closeLosses(folder, ({ id }) => dropped.has(id));
  });
}

/** A version's days count from when another took its place. */
function expiredAmong(versions: Version[], { files }: Present): Version[] {
  const live = new Set(files.map(({ id }) => id));
  const isExpired = ({ id, at }: Version, next?: Version) =>
    !live.has(id) && Date.now() - (next?.seen_at ?? next?.at ?? at) > KEEP_MS;
  const chains = [...groupBy(versions, ({ path }) => path).values()];
  return chains.flatMap((chain) => chain.filter((version, at) => isExpired(version, chain[at + 1])));
}

function pruneCheckout(folder: string): void {
  const place = placeOfFolder(folder);
  // Nothing has been done there for as long as anything is kept.
  const isUnused = (ageOfFile(`${folder}/present.json`) ?? ageOfFile(folder) ?? 0) > KEEP_MS;
  if (isUnused && (!place || !isOutOfDate(readPresent(place)))) {
    rmSync(folder, { recursive: true, force: true });
    return;
  }
  removeOldDrafts(folder);
  removeOld(`${folder}/held`, HOUR);
  if (place && expiredAmong(readVersions(folder), readPresent(place)).length > 0) dropVersions(place, expiredAmong);
}

/** Prunes every repository, if that was last done over an hour ago. */
export function pruneIfDue(): void {
  if (!existsSync(homePath("work")) || !takeChore(homePath("work-pruned"), HOUR)) return;
  for (const work of listWorkFolders()) {
    checkoutFoldersIn(work).forEach(pruneCheckout);
    if (checkoutFoldersIn(work).length > 0) pruneCopies(work);
    else if ((ageOfFile(work) ?? 0) > HOUR) rmSync(work, { recursive: true, force: true });
  }
}

/**
 * Deletes the versions that `isNamed` picks, and every other trace of their content. A file that still has it is not copied
 * again until it changes. Gives the number of copies that went.
 */
export function forgetVersions(work: string, isNamed: (root: string, version: Version) => boolean): number {
  const before = listDirectory(copyPath(work));
  const places = checkoutFoldersIn(work).flatMap((folder) => placeOfFolder(folder) ?? []);
  const named = places.flatMap((place) =>
    readVersions(checkoutFolder(place)).filter((version) => isNamed(place.root, version)),
  );
  const doomed = new Set(named.flatMap(({ hash }) => hash ?? []));
  for (const place of named.length > 0 ? places : []) {
    dropVersions(place, (versions, { files }) => {
      for (const file of files) if (doomed.has(file.hash ?? "")) file.no_copy = "forgotten";
      return versions.filter((version) => doomed.has(version.hash ?? "") || isNamed(place.root, version));
    });
  }
  if (named.length > 0) pruneCopies(work, 0);
  return before.filter((hash) => !hasCopy(work, hash)).length;
}
