/** `inbox/any/`: the asks that have not been delivered yet. Nobody reads it, and it is there only while it is in use. */

import { join } from "node:path";
import { isPresent, makeDirectory } from "../../base/files.ts";
import { acquireLock } from "../../base/lock.ts";
import { inboxDir, type Pool, stateDir } from "../pool/pool.ts";

export const ANY = "any";

export function hasQueue(pool: Pool | undefined): pool is Pool {
  return pool !== undefined && isPresent(inboxDir(pool, ANY));
}

export function queueLockPath(pool: Pool): string {
  makeDirectory(stateDir(pool, ANY));
  return join(stateDir(pool, ANY), "queue.lock");
}

/** Use with `using`: meanwhile, nobody else moves a task into or out of the queue. */
export function holdQueue(pool: Pool): Disposable {
  return { [Symbol.dispose]: acquireLock(queueLockPath(pool)).release };
}
