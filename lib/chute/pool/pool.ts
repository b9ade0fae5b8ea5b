/**
 * A pool's folders, and the ids that name agents within them. A pool holds one team's mail, as Markdown files.
 *
 * An ask to `api` is a file in `inbox/api/` (`mail/post.ts`). Reading it enters it in that agent's ledger of replies owed and
 * moves it to `archive/` (`mail/receive.ts`). Its state as a task follows from where it is (`tasks/task.ts`).
 */

import { constants, fstatSync, lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Failure, hasCode } from "../../base/errors.ts";
import { isPresent, listDirectory, openFile, readDisposableJson, removeFile, replaceJson } from "../../base/files.ts";
import { decodeUtf8, MAX_BODY_BYTES, MAX_NAME_BYTES } from "../../base/input.ts";
import { acquireLock, type Lock } from "../../base/lock.ts";
import { askedOnce } from "../../base/memo.ts";
import type { Checked, Schema } from "../../base/schema.ts";

export interface Pool {
  /** The folder that holds `AGENTCHUTE.md`. */
  controlRepo: string;
  /** `.<namespace>/loop` in the control repo. */
  loopDir: string;
  /** How each of the two was found, for `status` to say. */
  foundBy: { controlRepo: string; loopDir: string };
}

export function poolAt(controlRepo: string, loopDir: string, by: string, loopBy = by): Pool {
  return { controlRepo, loopDir, foundBy: { controlRepo: by, loopDir: loopBy } };
}

export const PROTOCOL_FILE = "AGENTCHUTE.md";
export const DEFAULT_NAMESPACE = "agentchute";
export const POOL_FOLDERS = ["agents", "inbox", "archive", "malformed"] as const;

/** An agent id, as part of a larger pattern. */
export const ID_PATTERN = `[a-z0-9][a-z0-9-]{0,${MAX_NAME_BYTES - 1}}`;
const AGENT_ID = new RegExp(`^${ID_PATTERN}$`);

export function isAgentId(text: string): boolean {
  return AGENT_ID.test(text);
}

/** `text`, once it is known to be an id and so safe in a path. */
export function checkedId(text: string, role = "an agent id"): string {
  if (isAgentId(text)) return text;
  if (text.length > MAX_NAME_BYTES) throw new Failure(`Cannot use ${role} over the ${MAX_NAME_BYTES}-byte limit`);
  const hint = isAgentId(text.toLowerCase()) ? `; did you mean "${text.toLowerCase()}"?` : "";
  throw new Failure(`Cannot use "${text}" as ${role}: expected lower-case letters, digits and inner dashes${hint}`);
}

export function poolFolder(pool: Pool, name: (typeof POOL_FOLDERS)[number] | "state"): string {
  return join(pool.loopDir, name);
}

export function inboxDir(pool: Pool, id: string): string {
  return join(pool.loopDir, "inbox", checkedId(id));
}

/** The folder of an agent's own files. It may not exist yet. */
export function stateDir(pool: Pool, id: string): string {
  return join(pool.loopDir, "state", checkedId(id));
}

/** Known here so that `send` can tell that there is no ledger without loading the code that reads one. */
export function ledgerPath(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "pending-replies.json");
}

/** Known here for the same reason: a hook can tell that an agent awaits no answer. */
export function askedDir(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "asked");
}

/** The JSON file called `name` in each agent's state folder. It can be rebuilt, so a corrupt one counts as missing. */
export function stateFile<T>(name: string, shape: Schema<T>) {
  type Owner = { pool: Pool; id: string };
  const pathOf = ({ pool, id }: Owner) => join(stateDir(pool, id), name);
  return {
    read: (owner: Owner) => readDisposableJson(pathOf(owner), shape),
    write: (owner: Owner, value: T, lock?: Lock) => replaceJson(pathOf(owner), value, { lock }),
    remove: (owner: Owner) => removeFile(pathOf(owner)),
  };
}

/** Takes the lock called `name` in an agent's state folder. */
export function lockState(pool: Pool, id: string, name: string): Lock {
  return acquireLock(join(stateDir(pool, id), `${name}.lock`));
}

/** Whether `id` has an inbox. */
export function hasInbox(pool: Pool, id: string): boolean {
  const stats = lstatSync(inboxDir(pool, id), { throwIfNoEntry: false });
  if (!stats || stats.isDirectory()) return stats !== undefined;
  const kind = stats.isSymbolicLink() ? "a symlink" : "a file";
  throw new Failure(`Cannot use the inbox "${inboxDir(pool, id)}": it is ${kind}; put a real folder in its place`);
}

/** Marks an id whose agent has gone with nothing open, so that listings need not look at thousands of those. */
export function dormantPath(pool: Pool, id = ""): string {
  return join(pool.loopDir, "state", ".dormant", id);
}

export function endDormancy(pool: Pool, id: string): void {
  if (isPresent(dormantPath(pool, id))) removeFile(dormantPath(pool, id));
}

/** The ids that have an inbox, but for the dormant. */
export function listedIds(pool: Pool): string[] {
  return askedOnce(`ids ${pool.loopDir}`, () => {
    const dormant = new Set(listDirectory(dormantPath(pool)));
    return listDirectory(poolFolder(pool, "inbox")).filter((id) => !dormant.has(id) && isAgentId(id));
  });
}

/**
 * The text of a file that a peer may have put at `path`, or `undefined` if it is gone. A symlink is never followed, a
 * FIFO never waited on, and nothing over the limit is read.
 */
export function readPlainFile(path: string): Checked<string> | undefined {
  try {
    using file = openFile(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const stats = fstatSync(file.fd);
    if (!stats.isFile()) return { problem: "it is not a regular file" };
    if (stats.size > MAX_BODY_BYTES) return { problem: "it is over the 4 MiB limit" };
    const text = decodeUtf8(readFileSync(file.fd));
    return text === undefined ? { problem: "it is not UTF-8 text" } : { value: text };
  } catch (error) {
    if (hasCode(error, "ELOOP")) return { problem: "it is a symlink" };
    if (hasCode(error, "EACCES")) return { problem: "its permissions forbid reading it" };
    if (hasCode(error, "ENOENT")) return undefined;
    throw error;
  }
}
