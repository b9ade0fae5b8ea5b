/** `inbox/<id>/`: the one listing that every command goes by, and delivery. */

import { existsSync, readdirSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { describeError, Failure, ignoring, succeeds } from "../../base/errors.ts";
import { createFile, DRAFT_PREFIX, isPresent, listDirectory, makeDirectory, removeIfEmpty } from "../../base/files.ts";
import { acquireLock, lockHolder, tryLock } from "../../base/lock.ts";
import { SECOND } from "../../base/time.ts";
import { compareNames, type MessageName, parseName } from "../pool/dialect.ts";
import { endDormancy, hasInbox, inboxDir, type Pool, stateDir } from "../pool/pool.ts";

/** Backups, autosaves, and the file with which Vim tests a folder. */
const EDITOR_LEFTOVER = /~$|^#.*#$|^4913$|\.sw[op]$/;

export interface InboxEntry extends MessageName {
  path: string;
  /** A `check` that is no more had taken it, and may have shown it. */
  isRedelivered: boolean;
}

interface Inbox {
  /** Oldest first. What a live `check` holds is left out. */
  unread: InboxEntry[];
  /** The paths of files whose names are no message's. */
  misnamed: string[];
  /** The paths of things that may be meant as mail but are never read: symlinks, FIFOs, folders, hidden Markdown. */
  skipped: string[];
  /** The folders of readers that are no more. */
  abandonedReadings: string[];
}

function scan(inbox: Inbox, folder: string, isRedelivered: boolean): void {
  for (const entry of ignoring(["ENOENT"], () => readdirSync(folder, { withFileTypes: true })) ?? []) {
    const path = `${folder}/${entry.name}`;
    if (entry.isDirectory() && isReadingFolder(entry.name)) {
      if (!isAbandonedReading(path)) continue;
      inbox.abandonedReadings.push(path);
      scan(inbox, path, true);
    } else if (entry.name.startsWith(".")) {
      if (entry.name.endsWith(".md") && !entry.name.startsWith(DRAFT_PREFIX)) inbox.skipped.push(path);
    } else if (!entry.isFile()) {
      inbox.skipped.push(path);
    } else if (!EDITOR_LEFTOVER.test(entry.name)) {
      const name = parseName(entry.name);
      if (name) inbox.unread.push({ ...name, path, isRedelivered });
      else inbox.misnamed.push(path);
    }
  }
}

/** What waits for `id`, from names alone. A missing inbox is an empty one. */
export function listInbox(pool: Pool, id: string): Inbox {
  const inbox: Inbox = { unread: [], misnamed: [], skipped: [], abandonedReadings: [] };
  if (hasInbox(pool, id)) scan(inbox, inboxDir(pool, id), false);
  inbox.unread.sort(compareNames);
  return inbox;
}

/** The ids that have an inbox, registered or not. */
export function inboxOwners(pool: Pool): string[] {
  return listDirectory(join(pool.loopDir, "inbox")).filter((name) => !name.startsWith("."));
}

/**
 * Publishes `content` as `filename` in the inbox of `id`, whole and safe from a power cut. Gives its path, or `undefined`
 * if unread mail has that name.
 */
export function deliver(pool: Pool, id: string, filename: string, content: string | Uint8Array): string | undefined {
  if (!parseName(filename)) throw new Failure(`Cannot deliver "${filename}": it is not the name of a message`);
  const path = join(inboxDir(pool, id), filename);
  endDormancy(pool, id);
  try {
    return createFile(path, content, { durable: true }) ? path : undefined;
  } catch (error) {
    if (!existsSync(path)) throw error;
    throw new Failure(
      `Delivered "${path}", but it may not survive a power cut; do not resend. ${describeError(error)}`,
    );
  }
}

// A reader takes a message by renaming it into a hidden folder of its own in the inbox, so only one reader gets it. A lock
// beside the folder says that the reader lives. Once it does not, the folder's mail counts as unread again.

/** Ours have a random suffix. The bare name is where agentchute 1.6.1 keeps mail that was shown but not acknowledged. */
const READING_FOLDER = /^\.claimed(-[a-z0-9]+)?$/;
const ACKNOWLEDGEMENT_FOLDER = ".claimed";

export function isReadingFolder(name: string): boolean {
  return READING_FOLDER.test(name);
}

/** Where a message of `id` goes to be delivered again: a reading that has no reader. */
export function redeliveryPath(pool: Pool, id: string, filename: string): string {
  return join(inboxDir(pool, id), ".claimed-again", filename);
}

/** Whether agentchute 1.6.1 has shown the message at `path`, and only awaits its acknowledgement. */
export function awaitsAcknowledgement(path: string): boolean {
  return basename(dirname(path)) === ACKNOWLEDGEMENT_FOLDER;
}

/** Whether agentchute 1.6.1 has read mail in `inbox`. */
export function hasAcknowledgementFolder(inbox: string): boolean {
  return existsSync(join(inbox, ACKNOWLEDGEMENT_FOLDER));
}

export function isAbandonedReading(folder: string): boolean {
  return lockHolder(`${folder}.lock`) === undefined;
}

/** Removes what a dead reader left, once its mail has been taken. */
export function clearReading(folder: string): void {
  tryLock(`${folder}.lock`)?.release();
  removeIfEmpty(folder);
}

export function openReading(inbox: string) {
  const folder = join(inbox, `.claimed-${process.pid}${Math.random().toString(36).slice(2, 10)}`);
  const lock = acquireLock(`${folder}.lock`);
  let renewedAt = Date.now();
  makeDirectory(folder);
  return {
    /** Moves the file at `path` into the reading and gives its new path, or `undefined` if another reader was first. */
    take(path: string): string | undefined {
      // A lock is lost only after seconds, so a flood need not renew it for each message.
      if (Math.abs(Date.now() - renewedAt) > SECOND / 4) {
        lock.confirm();
        renewedAt = Date.now();
      }
      const taken = `${folder}/${basename(path)}`;
      return succeeds(["ENOENT"], () => renameSync(path, taken)) ? taken : undefined;
    },
    /** Whatever is still in the reading will be delivered again. */
    release(): void {
      removeIfEmpty(folder);
      lock.release();
    },
  };
}

// `inbox/any/` holds the asks that are queued. Nobody reads it, and it is there only while it is in use.

export const ANY = "any";

export function hasQueue(pool: Pool | undefined): pool is Pool {
  return pool !== undefined && isPresent(inboxDir(pool, ANY));
}

/** While it is held, nobody else moves a task into or out of the queue. */
export function queueLockPath(pool: Pool): string {
  return join(stateDir(pool, ANY), "queue.lock");
}
