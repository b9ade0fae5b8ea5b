/** Looks at a file in a checkout, and keeps its content. */
import { constants, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { ignoring } from "../../base/errors.ts";
import { SECOND } from "../../base/time.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import type { Version } from "../guards/inventory.ts";
import {
  footprintOf,
  hasCopy,
  hashOfContent,
  MAX_COPY_BYTES,
  MAX_USAGE_BYTES,
  readUsage,
  updateUsage,
  writeCopy,
} from "./copies.ts";
import { prune, pruneIfDue } from "./prune.ts";

/** After this long the rest waits for the next look, since the client is waiting for this one. */
const BUDGET_MS = 3 * SECOND;
const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP", "EISDIR", "EINVAL", "ENAMETOOLONG"];

export function statOf(file: string) {
  return ignoring(UNREADABLE, () => lstatSync(file, { throwIfNoEntry: false }));
}

export function isLink(mode: number): boolean {
  return (mode & constants.S_IFMT) === constants.S_IFLNK;
}

/** `file` as it is now, unread. Anything but a file or a symlink counts as no file. */
export function versionOf(file: string): Version {
  const stats = statOf(file);
  if (!stats || !(stats.isFile() || stats.isSymbolicLink())) return { stamp: "", mode: 0, size: 0 };
  return { stamp: `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`, mode: stats.mode, size: stats.size };
}

/** Whether two stamps are those of one file, which at most has been moved. */
export function isSameFile(a: Version, b: Version): boolean {
  return a.mode !== 0 && a.stamp.replace(/ \S+$/, "") === b.stamp.replace(/ \S+$/, "");
}

/** The content of `file`, or the target of a symlink, unless it is too large or cannot be read. */
export function contentOf(file: string, { mode, size }: Version): Buffer | undefined {
  if (mode === 0 || size > MAX_COPY_BYTES) return undefined;
  const bytes = ignoring(UNREADABLE, () => (isLink(mode) ? readlinkSync(file, "buffer") : readFileSync(file)));
  return bytes && bytes.length <= MAX_COPY_BYTES ? bytes : undefined;
}

export interface Keeper {
  /** Keeps `bytes`, if copies are kept and there is room, and gives their hash. */
  put(bytes: Uint8Array): string;
  /** Gives `version` of `file` its hash and its copy, if it lacks them. Says whether the store's limits allow one. */
  keep(file: string, version: Version): boolean;
  /** Accounts for what was added, and prunes. */
  close(): void;
}

/** With `keeps` false, it only works out hashes. */
export function openKeeper(settings: Settings, keeps: boolean): Keeper {
  const deadline = performance.now() + BUDGET_MS;
  const spared = new Set<string>();
  let usage: number | undefined;
  let added = 0;
  let isFull = false;

  function makeRoom(size: number): boolean {
    usage ??= readUsage(settings);
    if (usage + added + size > MAX_USAGE_BYTES && !isFull) {
      prune(settings, { bytes: MAX_USAGE_BYTES * 0.8, spared });
      [usage, added] = [readUsage(settings), 0];
      isFull = usage + size > MAX_USAGE_BYTES;
    }
    return usage + added + size <= MAX_USAGE_BYTES;
  }
  function put(bytes: Uint8Array): string {
    const hash = hashOfContent(bytes);
    spared.add(hash);
    if (keeps && !hasCopy(settings, hash) && makeRoom(footprintOf(bytes.length))) {
      writeCopy(settings, hash, bytes);
      added += footprintOf(bytes.length);
    }
    return hash;
  }
  return {
    put,
    keep(file, version) {
      const isDone = version.hash && (!keeps || version.no_copy === "forgotten" || hasCopy(settings, version.hash));
      if (version.size > MAX_COPY_BYTES) return false;
      if (isDone || performance.now() > deadline) return true;
      if (version.no_copy && !makeRoom(footprintOf(version.size))) return false;
      const bytes = contentOf(file, version);
      if (bytes) Object.assign(version, { hash: put(bytes), no_copy: undefined });
      return !bytes || !keeps || hasCopy(settings, version.hash);
    },
    close() {
      if (added > 0) updateUsage(settings, (bytes) => bytes + added);
      if (added > 0) pruneIfDue(settings, spared);
    },
  };
}
