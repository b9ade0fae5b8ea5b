/**
 * A reader takes a message by renaming it into a hidden folder of its own in the inbox, so only one reader gets it. A lock
 * beside the folder says that the reader lives. Once it does not, the folder's mail counts as unread again.
 */
import { existsSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import { makeDirectory, removeIfEmpty } from "../../base/files.ts";
import { acquireLock, lockHolder, tryLock } from "../../base/lock.ts";

/** Ours have a random suffix. The bare name is where agentchute 1.6.1 keeps mail that was shown but not acknowledged. */
const READING_FOLDER = /^\.claimed(-[a-z0-9]+)?$/;
const ACKNOWLEDGEMENT_FOLDER = ".claimed";

export interface Reading {
  /** Moves the file at `path` into the reading and gives its new path, or `undefined` if another reader was first. */
  take(path: string): string | undefined;
  /** Whatever is still in the reading will be delivered again. */
  release(): void;
}

export function isReadingFolder(name: string): boolean {
  return READING_FOLDER.test(name);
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

export function openReading(inbox: string): Reading {
  const folder = join(inbox, `.claimed-${process.pid}${Math.random().toString(36).slice(2, 10)}`);
  const lock = acquireLock(`${folder}.lock`);
  makeDirectory(folder);
  return {
    take(path) {
      lock.confirm();
      const taken = `${folder}/${basename(path)}`;
      return ignoring(["ENOENT"], () => {
        renameSync(path, taken);
        return taken;
      });
    },
    release() {
      removeIfEmpty(folder);
      lock.release();
    },
  };
}
