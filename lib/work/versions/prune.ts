/** Holds each repository's store to its limits of age and size, and deletes copies on request. */

import { existsSync, rmSync } from "node:fs";
import { homePath } from "../../agents/home.ts";
import type { Place } from "../../agents/place.ts";
import { ageOfFile, listDirectory, removeFile, removeOld, removeOldDrafts, takeChore } from "../../base/files.ts";
import { HOUR } from "../../base/time.ts";
import { copyPath, footprintOf, hasCopy, statOf, updateUsage } from "./copies.ts";
import {
  byPath,
  checkoutFolder,
  checkoutFoldersIn,
  KEEP_MS,
  listWorkFolders,
  readVersions,
  rewriteVersions,
  type Version,
} from "./log.ts";
import { isOutOfDate } from "./look.ts";
import { closeLosses, readLosses } from "./losses.ts";
import { listPresents, type Present, placeOfFolder, readPresent, updatePresent } from "./present.ts";

interface Room {
  /** Evict until the copies take no more than this. */
  bytes?: number;
  /** Copies that the caller is about to refer to. */
  spared?: Set<string>;
  /** How long a copy that nothing refers to stays: a look that is under way may be about to. */
  graceMs?: number;
}

/** Deletes the copies that no version needs. For room, the oldest versions go next, then losses, and never uncommitted work. */
export function pruneCopies(work: string, { bytes = Infinity, spared = new Set(), graceMs = HOUR }: Room = {}): void {
  updateUsage(work, (_, now) => {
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
    return usage;
  });
}

/** Takes the versions that `choose` picks out of a checkout's log and off its list of losses. */
function dropVersions(place: Place, choose: (versions: Version[], present: Present) => Version[]): void {
  updatePresent(place, (present, folder) => {
    const versions = readVersions(folder);
    const dropped = new Set(choose(versions, present).map(({ id }) => id));
    if (dropped.size > 0)
      rewriteVersions(
        folder,
        versions.filter(({ id }) => !dropped.has(id)),
      );
    closeLosses(folder, ({ id }) => dropped.has(id));
  });
}

/** A version's days count from when another took its place. */
function expiredAmong(versions: Version[], { files }: Present): Version[] {
  const live = new Set(files.map(({ id }) => id));
  return [...byPath(versions).values()].flatMap((chain) =>
    chain.filter(
      ({ id, at }, index) =>
        !live.has(id) && Date.now() - (chain[index + 1]?.seen_at ?? chain[index + 1]?.at ?? at) > KEEP_MS,
    ),
  );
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
  removeOld(`${folder}/held`, HOUR, () => true);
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
  if (named.length > 0) pruneCopies(work, { graceMs: 0 });
  return before.filter((hash) => !hasCopy(work, hash)).length;
}
