/** Whether anyone is there to read standard output. A write that succeeds does not show that, so ask before consuming. */
import { constants, fstatSync, readFileSync, readSync, statSync } from "node:fs";
import { Failure, ignoring, succeeds } from "./errors.ts";

const CLOSE_ON_EXEC = 0o2000000;
const HIDDEN = ["ENOENT", "ESRCH", "EACCES", "EPERM"];

function readProc(path: string): string | undefined {
  return ignoring(HIDDEN, () => readFileSync(`/proc/${path}`, "utf8"));
}

/**
 * Bun and Node put /dev/null in the place of a closed descriptor. Theirs is open for reading too, which that of a
 * deliberate `>/dev/null` is not, and it would not have outlived an exec.
 */
function isOutputClosed(): boolean {
  const output = ignoring(["EBADF"], () => fstatSync(1));
  if (!output) return true;
  if (!output.isCharacterDevice() || output.rdev !== ignoring(HIDDEN, () => statSync("/dev/null"))?.rdev) return false;
  const flags = /^flags:\s*([0-7]+)/m.exec(readProc("self/fdinfo/1") ?? "")?.[1];
  if (!flags) return succeeds(["EBADF"], () => readSync(1, Buffer.alloc(1)));
  const reopened = constants.O_RDWR | CLOSE_ON_EXEC;
  return (Number.parseInt(flags, 8) & reopened) === reopened;
}

/** @throws {Failure} If standard output was closed, as by `>&-`. */
export function requireOutput(): void {
  if (isOutputClosed())
    throw new Failure("Cannot show anything: standard output is closed; nothing was marked as read");
}

function relationsOf(pid: number | "self"): { parent: number; session: number } | undefined {
  const stat = readProc(`${pid}/stat`);
  const [, parent, , session] = stat?.slice(stat.lastIndexOf(")") + 2).split(" ") ?? [];
  return stat ? { parent: Number(parent), session: Number(session) } : undefined;
}

function parentNow(): number {
  return relationsOf("self")?.parent ?? process.ppid;
}

/** A process shares the session of whoever started it, unless it leads its own. One that adopted it is elsewhere. */
function isAdopted(): boolean {
  const own = relationsOf("self");
  if (!own) return process.platform !== "linux" && process.ppid === 1;
  return own.session !== process.pid && (relationsOf(own.parent) ?? own).session !== own.session;
}

/**
 * For a command that waits and then consumes. Call the result before each look; it throws a `Failure` once whoever
 * started the command has gone, since nobody would read what it printed.
 *
 * @throws {Failure} As `requireOutput` does.
 */
export function watchAudience(): () => void {
  requireOutput();
  const [parent, wasOrphan] = [parentNow(), isAdopted()];
  return () => {
    if (!wasOrphan && parentNow() === parent) return;
    throw new Failure("Stopped waiting: the process that started this one has gone; nothing more was marked as read");
  };
}
