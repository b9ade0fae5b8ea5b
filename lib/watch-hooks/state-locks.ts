import { basename, join } from "node:path";
import { listDirectory, makeDirectory } from "../base/files.ts";
import { clearDeadLocks } from "../base/lock.ts";
import type { Settings } from "./settings.ts";

/** The directory of the lock called `name` in `folder`, the state folder or our own, with its parent made. */
export function lockPath(folder: string, name: string): string {
  makeDirectory(join(folder, "locks"));
  return join(folder, "locks", name);
}

export function clearStateLocks({ state, own }: Settings): void {
  // An unsigned summary lock may belong to multi-agent-watch, which holds it for minutes.
  const isOurs = (path: string) => !basename(path).startsWith("summary-") || listDirectory(path).length > 0;
  for (const folder of new Set([state, own])) clearDeadLocks(join(folder, "locks"), isOurs);
}
