/** `archive/` and `malformed/`: where files go from all inboxes, as `<time>_to-<recipient>_<original name>`. */
import { renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ignoring, succeeds } from "../../base/errors.ts";
import { isPresent, listDirectory, makeDirectory } from "../../base/files.ts";
import { SECOND, timestamp } from "../../base/time.ts";
import { ID_PATTERN, type Pool, poolFolder } from "../pool/pool.ts";

const MAX_FILENAME_BYTES = 255;
const SHELVED = new RegExp(`^(\\d{4}-\\d\\d-\\d\\dT\\d\\d)-(\\d\\d)-(\\d\\d)Z_to-(${ID_PATTERN})(?:_(.+))?$`, "s");

export type Shelf = "archive" | "malformed";

export interface ShelvedFile {
  path: string;
  to: string;
  /** The name that it had in the inbox. */
  filename: string;
  shelvedAt: number;
}

/** A free path on `shelf` for a file that left the inbox of `to` at the time `at`. */
export function shelfPath(pool: Pool, shelf: Shelf, to: string, filename: string, at: number): string {
  const prefix = `${timestamp(at).replaceAll(":", "-")}_to-${to}`;
  // Where the two would make too long a name, the prefix becomes a folder.
  const joint = Buffer.byteLength(`${prefix}_${filename}`) > MAX_FILENAME_BYTES ? "/" : "_";
  const path = `${poolFolder(pool, shelf)}/${prefix}${joint}${filename}`;
  return isPresent(path) ? shelfPath(pool, shelf, to, filename, at + SECOND) : path;
}

/** Moves the file at `path` to a `shelfPath`. Says whether it did: another reader may have moved it first. */
export function shelve(path: string, destination: string): boolean {
  const move = () => succeeds(["ENOENT"], () => renameSync(path, destination));
  if (move()) return true;
  makeDirectory(dirname(destination));
  return move();
}

/** Moves a file out of the inbox of `to` and onto `shelf`. Gives its new path, or `undefined` if it was gone. */
export function shelveNow(pool: Pool, shelf: Shelf, to: string, path: string): string | undefined {
  const destination = shelfPath(pool, shelf, to, basename(path), Date.now());
  return shelve(path, destination) ? destination : undefined;
}

/** The files on `shelf`, of `recipient` or of everyone, in no set order. Its cost grows with history: not for hot paths. */
export function listShelf(pool: Pool, shelf: Shelf, recipient?: string): ShelvedFile[] {
  const folder = poolFolder(pool, shelf);
  return listDirectory(folder).flatMap((name) => {
    const [, hour, minute, second, to, filename] = SHELVED.exec(name) ?? [];
    if (!to || (recipient && to !== recipient)) return [];
    const [path, shelvedAt] = [`${folder}/${name}`, Date.parse(`${hour}:${minute}:${second}Z`)];
    if (filename) return { path, to, filename, shelvedAt };
    const inner = ignoring(["ENOTDIR"], () => listDirectory(path)) ?? [];
    return inner.map((long) => ({ path: join(path, long), to, filename: long, shelvedAt }));
  });
}

/** The name that the file at a `shelfPath` had in the inbox. */
export function shelvedName(path: string): string {
  return SHELVED.exec(basename(path))?.[5] ?? basename(path);
}
