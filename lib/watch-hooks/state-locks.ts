import { join } from "node:path";
import { ignoring } from "../errors.ts";
import { listDirectory, makeDirectory } from "../files.ts";
import { tryLock } from "../lock.ts";
import type { Settings } from "./settings.ts";

/** The directory of the lock called `name`, with its parent made. */
export function lockPath({ state }: Settings, name: string): string {
  makeDirectory(join(state, "locks"));
  return join(state, "locks", name);
}

/** Removes the locks that killed processes left and that nobody has needed since. */
export function clearDeadLocks({ state }: Settings): void {
  // An unsigned summary lock may belong to multi-agent-watch, which holds it for minutes.
  const isOurs = (path: string) => !path.includes("/locks/summary-") || listDirectory(path).length > 0;
  for (const name of listDirectory(join(state, "locks"))) {
    const path = join(state, "locks", name);
    ignoring(["ENOTDIR"], () => isOurs(path) && tryLock(path)?.release());
  }
}
