/** Reads the files of a checkout, and keeps their content as `copies/<sha256>`. `usage` says about how many bytes that takes. */

import { constants, lstatSync, readFileSync, readlinkSync, statSync, utimesSync } from "node:fs";
import { basename } from "node:path";
import { lockPath } from "../../agents/home.ts";
import { ignoring, succeeds } from "../../base/errors.ts";
import { isPresent, makeDirectory, readText, replaceFile } from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import { withLock } from "../../base/lock.ts";
import type { Stat } from "./present.ts";

export const MAX_COPY_BYTES = 5 * MIB;
/** A repository's limit is 500 MiB, of which the rest is left to its logs. */
export const MAX_USAGE_BYTES = 480 * MIB;
const BLOCK_BYTES = 4096;
const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP", "EISDIR", "EINVAL", "ENAMETOOLONG"];

export function statOf(file: string) {
  return ignoring(UNREADABLE, () => lstatSync(file, { throwIfNoEntry: false }));
}

export function isLink(mode: number): boolean {
  return (mode & constants.S_IFMT) === constants.S_IFLNK;
}

/** `file` as it is now, unread. Anything but a file or a symlink counts as no file. */
export function stampOfFile(file: string): Stat {
  const stats = statOf(file);
  if (!stats || !(stats.isFile() || stats.isSymbolicLink())) return { stamp: "", mode: 0, size: 0 };
  return { stamp: `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}`, mode: stats.mode, size: stats.size };
}

/** Whether two stamps are those of one file, which at most has been moved. */
export function isSameFile(a: Stat, b: Stat): boolean {
  return a.mode !== 0 && a.stamp.replace(/ \S+$/, "") === b.stamp.replace(/ \S+$/, "");
}

/** The content of `file`, or the target of a symlink, unless it is too large or cannot be read. */
export function contentOf(file: string, { mode, size }: Stat): Buffer | undefined {
  if (mode === 0 || size > MAX_COPY_BYTES) return undefined;
  const bytes = ignoring(UNREADABLE, () => (isLink(mode) ? readlinkSync(file, "buffer") : readFileSync(file)));
  return bytes && bytes.length <= MAX_COPY_BYTES ? bytes : undefined;
}

export function hashOfContent(bytes: Uint8Array): string {
  // Loading node:crypto costs half as much as a whole hook.
  if (typeof Bun !== "undefined") return Bun.SHA256.hash(bytes, "hex");
  const { createHash }: typeof import("node:crypto") = require("node:crypto");
  return createHash("sha256").update(bytes).digest("hex");
}

export function copyPath(work: string, hash = ""): string {
  return `${work}/copies/${hash}`;
}

export function hasCopy(work: string, hash: string | undefined): hash is string {
  return Boolean(hash) && isPresent(copyPath(work, hash));
}

/** The content with this `hash`, unless no copy is kept or it is damaged. */
export function readCopy(work: string, hash: string | undefined): Buffer | undefined {
  const bytes = hash ? ignoring(["ENOENT"], () => readFileSync(copyPath(work, hash))) : undefined;
  return bytes && hashOfContent(bytes) === hash ? bytes : undefined;
}

/** What a file of `size` bytes takes on the disk. */
export function footprintOf(size: number): number {
  return Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
}

function readUsage(work: string): number {
  return Number(readText(`${work}/usage`)) || 0;
}

/** `change` also gets the time by the clock that dates the copies, which need not be ours. */
export function updateUsage(work: string, change: (bytes: number, now: number) => number): void {
  const folder = lockPath(`copies-${basename(work)}`);
  withLock(folder, (lock) =>
    replaceFile(`${work}/usage`, `${change(readUsage(work), statSync(folder).mtimeMs)}\n`, { lock }),
  );
}

export interface Keeper {
  /** Keeps `bytes`, whose hash this is, if there is room. Says whether they are kept. */
  put(hash: string, bytes: Uint8Array): boolean;
  /** Accounts for what was added. */
  close(): void;
}

/** `makeRoom` deletes the oldest copies, but none of the `spared`. */
export function openKeeper(work: string, makeRoom: (spared: Set<string>) => void): Keeper {
  const spared = new Set<string>();
  let [usage, added, isFull]: [number | undefined, number, boolean] = [undefined, 0, false];
  return {
    put(hash, bytes) {
      spared.add(hash);
      // A copy that is wanted again must not pass for one that nothing needs.
      if (hasCopy(work, hash) && succeeds(["ENOENT"], () => utimesSync(copyPath(work, hash), new Date(), new Date())))
        return true;
      const size = footprintOf(bytes.length);
      if (usage === undefined) makeDirectory(copyPath(work));
      usage ??= readUsage(work);
      if (usage + added + size > MAX_USAGE_BYTES && !isFull) {
        makeRoom(spared);
        [usage, added] = [readUsage(work), 0];
        isFull = usage + size > MAX_USAGE_BYTES;
      }
      if (usage + added + size > MAX_USAGE_BYTES) return false;
      replaceFile(copyPath(work, hash), bytes);
      added += size;
      return true;
    },
    close: () => (added > 0 ? updateUsage(work, (bytes) => bytes + added) : undefined),
  };
}
