/** Reads the files of a checkout, and keeps their content as `copies/<sha256>`. */

import { constants, lstatSync, readFileSync, readlinkSync } from "node:fs";
import { ignoring } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import type { Stat } from "./present.ts";

export const MAX_COPY_BYTES = 5 * MIB;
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

/** The part of a file's stamp that a move leaves as it is. */
export function identityOf({ stamp }: Stat): string {
  return stamp.replace(/ \S+$/, "");
}

export function hasChanged(root: string, { path, stamp }: { path: string; stamp: string }): boolean {
  return stampOfFile(`${root}/${path}`).stamp !== stamp;
}

/** The content of `file`, or the target of a symlink, unless it is too large or cannot be read. */
export function contentOf(file: string, { mode, size } = stampOfFile(file)): Buffer | undefined {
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
