/**
 * The mkdir lock behind every read-modify-write. The directory holds one empty file, named for its holder's process.
 * A dead holder's lock is taken over at once and a live holder's never. A holder that cannot be seen goes by age.
 */

import { closeSync, mkdirSync, openSync, renameSync, rmdirSync, unlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { Failure, ignoring, succeeds } from "./errors.ts";
import { ageOfFile, handOver, listDirectory, removeFile, withFolder } from "./files.ts";
import { livenessOf, type ProcessTag, pidOf, processTag } from "./processes.ts";
import { formatAge, pause, SECOND } from "./time.ts";

const UNSEEN_HOLDER_MS = 5 * SECOND;
const DEFAULT_WAIT_MS = 10 * SECOND;

export interface Lock extends Disposable {
  /**
   * Renews the lock. Call it just before committing, and every few seconds during a long hold.
   *
   * @throws {Failure} If the lock was taken over. Commit nothing then.
   */
  confirm(): void;
  release(): void;
}

function touch(path: string): void {
  const now = new Date();
  utimesSync(path, now, now);
}

const isUnrenewed = (path: string) => (ageOfFile(path) ?? 0) > UNSEEN_HOLDER_MS;

function isAbandoned(directory: string, holder: string): boolean {
  const liveness = livenessOf(holder);
  return liveness === "dead" || (liveness === "unseen" && isUnrenewed(join(directory, holder)));
}

/** Gets our name into `directory` if the lock is free or abandoned. Others may have done the same. */
function enter(directory: string, ours: string): boolean {
  const sign = () => succeeds(["ENOENT"], () => closeSync(openSync(ours, "wx", 0o600)));
  if (succeeds(["EEXIST"], () => withFolder(directory, () => mkdirSync(directory, 0o700)))) {
    handOver(directory);
    return sign();
  }

  const holders = listDirectory(directory).sort();
  const [first, ...others] = holders.map((holder) => join(directory, holder));
  // An empty directory may be the lock of a program that does not sign.
  if (first === undefined) return isUnrenewed(directory) && sign();
  if (!holders.every((holder) => isAbandoned(directory, holder))) return false;
  // Only one breaker can rename the file, whereas with rmdir and mkdir two could both win.
  return succeeds(["ENOENT"], () => {
    touch(first);
    renameSync(first, ours);
    others.forEach(removeFile);
  });
}

/** Takes the lock at `directory`, or gives `undefined` at once if it is held. */
export function tryLock(directory: string): Lock | undefined {
  const name = `${processTag()}.${Math.random().toString(36).slice(2, 8)}`;
  const ours = join(directory, name);
  if (!enter(directory, ours)) return undefined;
  handOver(ours);

  const lock: Lock = {
    confirm() {
      if (succeeds(["ENOENT"], () => touch(ours))) return;
      throw new Failure(`Cannot commit under "${directory}": the lock was taken over during a stall; try again`);
    },
    release() {
      // The work is committed by now, so a failure here must not report it as failed. The next taker recovers.
      succeeds(["ENOENT", "ENOTEMPTY", "EEXIST", "EIO", "ENOSPC", "EROFS"], () => {
        unlinkSync(ours);
        rmdirSync(directory);
      });
    },
    [Symbol.dispose]: () => lock.release(),
  };
  if (listDirectory(directory).join("/") === name) return lock;
  lock.release();
  return undefined;
}

/** The process that holds the lock at `directory`, unless it is free or abandoned. */
export function lockHolder(directory: string): ProcessTag | undefined {
  return listDirectory(directory).find((holder) => !isAbandoned(directory, holder));
}

/** Takes the lock at `directory`, for `using`. The default wait begins anew if the lock has changed hands meanwhile. */
export function acquireLock(directory: string, waitMs = DEFAULT_WAIT_MS): Lock {
  const deadline = performance.now() + waitMs;
  let firstHolder: ProcessTag | undefined;
  for (let attempt = 1; ; attempt++) {
    const lock = tryLock(directory);
    if (lock) return lock;
    firstHolder ??= lockHolder(directory);
    if (performance.now() > deadline) {
      const holder = lockHolder(directory);
      if (waitMs === DEFAULT_WAIT_MS && holder !== firstHolder) return acquireLock(directory);
      const who = holder ? `process ${pidOf(holder)} (${holder})` : "a program that left no name";
      throw new Failure(`Cannot lock "${directory}": still held by ${who} after ${formatAge(waitMs)}`);
    }
    pause(Math.random() * Math.min(attempt * 2, 25));
  }
}

/** Removes the locks in `folder` that killed processes left and that nobody has needed since. */
export function clearDeadLocks(folder: string, isOurs = (_path: string) => true): void {
  for (const path of listDirectory(folder).map((name) => join(folder, name))) {
    ignoring(["ENOTDIR"], () => isOurs(path) && !lockHolder(path) && tryLock(path)?.release());
  }
}
