/** Runs the repository's own code, its tests or its commit hooks, so that none of it outlives its turn. */

import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { dirname } from "node:path";
import type { Place } from "../../agents/place.ts";
import { endGroup, problemOf } from "../../base/children.ts";
import { makeDirectory, readEnd } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { formatAge, SECOND, timerDelay } from "../../base/time.ts";
import { workFolder } from "../../work/versions/log.ts";

const TAIL_BYTES = 2048;
/** Standard input is a pipe from us. It closes however we end, SIGKILL included, and the whole group then ends too. */
const GUARDED = `exec 3<&0 </dev/null; (trap '' TERM; read _ <&3; kill -s KILL 0) & exec "$@" 3<&-`;

export interface RunFailure {
  /** Such as `exit 1`. */
  problem: string;
  /** The end of what it printed, and the file that has it all. */
  output: string;
  log: string;
}

/** Runs `words` at the top of the checkout, for at most `limitMs`. Gives nothing if they succeed. */
export async function runWithin(
  place: Place,
  words: string[],
  limitMs: number,
  env: NodeJS.ProcessEnv,
): Promise<RunFailure | undefined> {
  const log = `${workFolder(place)}/landings/${hashOf(place.root)}.log`;
  makeDirectory(dirname(log));
  const fd = openSync(log, "w", 0o600);
  const options = { cwd: place.root, env, detached: true };
  const child = spawn("/bin/sh", ["-c", GUARDED, "sh", ...words], { ...options, stdio: ["pipe", fd, fd] });
  closeSync(fd);
  let ending: Promise<void> | undefined;
  const timer = setTimeout(() => {
    if (child.pid) ending = endGroup(child.pid, "SIGTERM", SECOND);
  }, timerDelay(limitMs));
  const exit = await problemOf(child);
  clearTimeout(timer);
  child.stdin?.destroy();
  await ending;
  // A watch mode may well exit 0 when it is told to stop.
  const problem = ending ? `no end after ${formatAge(limitMs)}` : exit;
  return problem ? { problem, output: readEnd(log, TAIL_BYTES)?.trimEnd() ?? "", log } : undefined;
}
