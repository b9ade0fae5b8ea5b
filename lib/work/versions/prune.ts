/** Holds the store to its limits of age and size, and deletes copies on request. */
import { existsSync, statSync } from "node:fs";
import { ageOfFile, listDirectory, removeFile, removeOld, removeOldDrafts, replaceFile } from "../../base/files.ts";
import { HOUR } from "../../base/time.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { allInventories, listInventories, updateInventoryAt, type Work } from "../guards/inventory.ts";
import { listWorkRecords } from "../guards/work-records.ts";
import { copyPath, footprintOf, keptPath, updateUsage } from "./copies.ts";
import { hasExpired, KEEP_MS, type Loss, listLosses, listRestorable, lossesFolder, removeLoss } from "./losses.ts";

const MAX_RECORDS = { losses: 20_000, changes: 2000 };

interface Room {
  /** Evict until the copies take no more than this. */
  bytes?: number;
  /** Copies that the caller is about to refer to. */
  spared?: Set<string>;
  /** How long a copy that nothing refers to stays: a look that is under way may be about to. */
  graceMs?: number;
}

function hashesOf({ content, left }: Loss): string[] {
  return [content ?? [], left ?? []].flat();
}

/** The records that stay, in the order in which they give way to newer work. */
function pruneRecords(settings: Settings): Loss[] {
  // A record that is closed meanwhile moves from the first folder to the second.
  const records = (["losses", "changes"] as const).flatMap((folder) => {
    removeOldDrafts(lossesFolder(settings, folder));
    return listLosses(settings, undefined, folder).filter((loss, at) => {
      const stays = at < MAX_RECORDS[folder] && !hasExpired(settings, loss);
      if (!stays) removeLoss(settings, loss);
      return stays;
    });
  });
  return records.reverse();
}

/** Deletes what is too old or no longer needed. Work that is still uncommitted is the last to go, and never for room. */
export function prune(settings: Settings, { bytes = Infinity, spared, graceMs = HOUR }: Room = {}): void {
  updateUsage(settings, (_, now) => {
    // Work that is lost meanwhile gets its record before it leaves the inventory, so in this order one of the two has it.
    const works = allInventories(settings).flatMap(({ files }) => files);
    const records = pruneRecords(settings);
    const live = new Set([...(spared ?? []), ...works.flatMap(({ seen }) => (!seen?.no_copy && seen?.hash) || [])]);
    const steps = new Set(works.flatMap(({ editors }) => editors.flatMap(({ spans = [] }) => spans.flat())));
    const uses = new Map<string, number>();
    for (const hash of records.flatMap(hashesOf)) uses.set(hash, (uses.get(hash) ?? 0) + 1);

    const copies = new Map<string, { size: number; age: number }>();
    for (const name of listDirectory(copyPath(settings))) {
      const stats = statSync(copyPath(settings, name), { throwIfNoEntry: false });
      if (stats) copies.set(name, { size: footprintOf(stats.size), age: Math.abs(now - stats.mtimeMs) });
    }
    let usage = [...copies.values()].reduce((sum, { size }) => sum + size, 0);
    const drop = (hash: string) => {
      if (live.has(hash) || uses.get(hash)) return;
      removeFile(copyPath(settings, hash));
      usage -= copies.get(hash)?.size ?? 0;
      copies.delete(hash);
    };
    for (const [hash, { age }] of [...copies].sort(([, a], [, b]) => b.age - a.age)) {
      if (usage > bytes || age >= (steps.has(hash) && graceMs > 0 ? KEEP_MS : graceMs)) drop(hash);
    }
    for (const loss of records) {
      if (usage <= bytes || hashesOf(loss).every((hash) => live.has(hash))) continue;
      removeLoss(settings, loss);
      for (const hash of hashesOf(loss)) uses.set(hash, (uses.get(hash) ?? 1) - 1);
      hashesOf(loss).forEach(drop);
    }
    return usage;
  });
  removeOld(keptPath(settings, "untold"), KEEP_MS, () => true);
  removeOldDrafts(keptPath(settings));
  replaceFile(keptPath(settings, "pruned"), "");
}

/** Prunes, if there is a store and that was last done over an hour ago. */
export function pruneIfDue(settings: Settings, spared?: Set<string>): void {
  if (existsSync(keptPath(settings)) && (ageOfFile(keptPath(settings, "pruned")) ?? Infinity) > HOUR)
    prune(settings, { spared });
}

/**
 * Deletes the `losses`, the copies of the uncommitted files that `isNamed` picks, and every other trace of that content.
 * Such a file is not copied again until it changes. Gives the number of copies that went.
 */
export function forget(settings: Settings, losses: Loss[], isNamed: (root: string, path: string) => boolean): number {
  if (!existsSync(keptPath(settings))) return 0;
  const before = listDirectory(copyPath(settings));
  const named = allInventories(settings).flatMap(({ root, files }) => files.filter(({ path }) => isNamed(root, path)));
  const doomed = new Set(
    [...losses.map(({ content }) => content), ...named.map(({ seen }) => seen?.hash)].filter(Boolean),
  );
  for (const work of listWorkRecords(settings)) {
    const isDoomed = ({ seen }: Work) => doomed.has(seen?.hash);
    for (const { root } of listInventories(work).filter(({ files }) => files.some(isDoomed))) {
      updateInventoryAt(work, root, ({ files }) => {
        for (const { seen } of files.filter(isDoomed)) if (seen) seen.no_copy = "forgotten";
      });
    }
  }
  for (const loss of [...losses, ...listRestorable(settings).filter(({ content }) => doomed.has(content))])
    removeLoss(settings, loss);
  for (const hash of doomed) removeFile(copyPath(settings, hash));
  prune(settings, { graceMs: 0 });
  return before.filter((hash) => !existsSync(copyPath(settings, hash))).length;
}
