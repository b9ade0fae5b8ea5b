/** `archive/` and `malformed/`: where files go from all inboxes, as `<time>_to-<recipient>_<original name>`. */

import { basename, join } from "node:path";
import { oneLine } from "../../base/display.ts";
import { ignoring } from "../../base/errors.ts";
import { isPresent, listDirectory, moveFile } from "../../base/files.ts";
import { SECOND, timestamp } from "../../base/time.ts";
import { guessSender } from "../pool/dialect.ts";
import { ID_PATTERN, isAgentId, type Pool, PROTOCOL_FILE, poolFolder, readPlainFile } from "../pool/pool.ts";
import { inboxOwners } from "./inbox.ts";
import type { Draft } from "./message.ts";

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

/** Moves a file out of the inbox of `to` and onto `shelf`. Gives its new path, or `undefined` if it was gone. */
export function shelveNow(pool: Pool, shelf: Shelf, to: string, path: string): string | undefined {
  const destination = shelfPath(pool, shelf, to, basename(path), Date.now());
  return moveFile(path, destination) ? destination : undefined;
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

// Sets aside a file that is no message, and tells its sender.

const CORRECTION_TASK = "protocol correction";

export interface Quarantined {
  path: string;
  reason: string;
  /** What to send to whoever wrote the file, if anyone should be told. */
  correction?: Draft;
}

/** Moves the file at `source` out of the inbox of `id`. Gives `undefined` if another reader was first. */
export function quarantine(pool: Pool, id: string, source: string, reason: string): Quarantined | undefined {
  const path = shelveNow(pool, "malformed", id, source);
  if (!path) return undefined;
  const head = readPlainFile(path)?.value?.slice(0, 4096) ?? "";
  const sender = guessSender(basename(source)) ?? /^from:[ \t"']*([\w-]+)/im.exec(head)?.[1]?.toLowerCase() ?? "";
  // Two agents that cannot read each other would otherwise trade corrections for ever.
  const isCorrection = head.includes(CORRECTION_TASK) || /^malformed item: /m.test(head);
  const isPeer = sender !== id && isAgentId(sender) && inboxOwners(pool).includes(sender);
  if (isCorrection || !isPeer) return { path, reason };

  const body = [
    `malformed item: ${oneLine(path, 1000)}`,
    `reason: ${reason}`,
    `action: it was not read; send it again with "chute send", or in the form that ${PROTOCOL_FILE} gives`,
  ].join("\n");
  return { path, reason, correction: { from: id, to: sender, task: CORRECTION_TASK, status: "findings", body } };
}
