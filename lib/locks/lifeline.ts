/**
 * Whether the process behind a ticket still runs. A sandbox hides processes, so each also keeps a named pipe open, which
 * its command inherits: the kernel says to anyone whether a pipe has a reader, whatever was killed and whatever the clock does.
 */

import { closeSync, constants, openSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { homePath } from "../agents/home.ts";
import { ignoring } from "../base/errors.ts";
import { ageOfFile, handOver, makeDirectory, removeFile, removeOld, statAt } from "../base/files.ts";
import { childProcess } from "../base/launch.ts";
import { isOnThisMachine, livenessOf } from "../base/processes.ts";
import { MINUTE, SECOND } from "../base/time.ts";
import type { Ticket } from "./tickets.ts";

const { O_CREAT, O_NONBLOCK, O_RDONLY, O_WRONLY } = constants;
/** Where a pipe proves nothing, as from another machine, its time does. */
const TOUCH_MS = 2 * SECOND;
const UNTOUCHED_MS = 15 * SECOND;

/** Shows that this process lives until it is disposed of, and so does any child that is given `fd`. */
export function openLifeline(id: string) {
  const path = join(homePath("lifelines"), id);
  makeDirectory(homePath("lifelines"));
  // No runtime has a call for this. If it fails, the open makes a plain file.
  childProcess().spawnSync("mkfifo", ["-m", "600", path], { env: { PATH: "/usr/bin:/bin" }, stdio: "ignore" });
  const fd = openSync(path, O_RDONLY | O_NONBLOCK | O_CREAT, 0o600);
  handOver(path);
  const touch = () => ignoring(["ENOENT", "ENOSPC", "EIO", "EROFS"], () => utimesSync(path, new Date(), new Date()));
  const timer = setInterval(touch, TOUCH_MS).unref();
  return {
    fd,
    [Symbol.dispose]() {
      clearInterval(timer);
      closeSync(fd);
      removeFile(path);
    },
  };
}

/** A plain file, which stands in where no pipe could be made, has none. */
function hasReader(path: string): boolean {
  if (!statAt(path)?.isFIFO()) return false;
  const fd = ignoring(["ENXIO", "ENOENT"], () => openSync(path, O_WRONLY | O_NONBLOCK));
  if (fd !== undefined) closeSync(fd);
  return fd !== undefined;
}

export function isTicketRunning({ id, processes = [] }: Ticket): boolean {
  const [first = "", command] = processes;
  const livenesses = processes.map(livenessOf);
  if (livenesses.includes("alive")) return true;
  // What a finished command left running has the pipe too, but is not the command.
  if (command && !livenesses.includes("unseen")) return false;
  const path = join(homePath("lifelines"), id);
  if (hasReader(path)) return true;
  if (livenesses[0] === "dead" || (statAt(path)?.isFIFO() && isOnThisMachine(first))) return false;
  return (ageOfFile(path) ?? Infinity) < UNTOUCHED_MS;
}

/** Deletes what killed processes left. */
export function removeLifelines(kept: Ticket[]): void {
  const isLeft = (name: string) => !kept.some(({ id }) => id === name) && !hasReader(homePath("lifelines", name));
  removeOld(homePath("lifelines"), MINUTE, isLeft);
}
