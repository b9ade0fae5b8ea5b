import { constants, fstatSync, readSync, statSync, writeSync } from "node:fs";
import { safeJson, visible } from "./display.ts";
import { describeError, Failure, ignoring, succeeds } from "./errors.ts";
import { readUpTo } from "./input.ts";
import { IS_MAC, platform, readProc } from "./platform.ts";
import { pause } from "./time.ts";

/**
 * Writes all of `data` to `fd` before it returns, however slow the reader. Callers consume a message only after this.
 *
 * @throws {Error} With a code such as `EPIPE` or `ENOSPC` if any part was not written.
 */
export function writeAll(fd: number, data: string | Uint8Array): void {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  for (let offset = 0; offset < bytes.length; ) {
    // A parent may hand us a non-blocking pipe, which refuses writes while it is full.
    const written = ignoring(["EAGAIN"], () => writeSync(fd, bytes, offset));
    if (written === undefined) pause(1);
    else offset += written;
  }
}

/** Writes `text` and a newline to standard output. */
export function print(text: string): void {
  writeAll(1, `${text}\n`);
}

/** Writes `value` to standard output as indented JSON. */
export function printJson(value: unknown): void {
  print(safeJson(value, 2));
}

/** Writes `text` to standard error with control bytes made visible. A broken stderr never fails a command. */
export function printDiagnostic(text: string): void {
  ignoring(["EPIPE", "ENOSPC", "EIO", "EBADF"], () => writeAll(2, `${visible(text)}\n`));
}

export function warn(text: string): void {
  printDiagnostic(`warning: ${text}`);
}

/** Reports what is already stored. It never fails, since exit 1 would make the caller do the thing twice. Says whether it printed. */
export function printReceipt(text: string): boolean {
  try {
    print(text);
    return true;
  } catch (error) {
    warn(`that is done and stored, but its report was not printed: ${describeError(error)}\n${text}`);
    return false;
  }
}

// For a command whose output another of our processes passes on. To print is then not yet to deliver, so before it consumes
// anything the command ends both streams with a mark, and waits for one byte on standard input.

export const HANDOVER_VARIABLE = "CROSSTALK_HANDOVER";
/** Nothing that we print holds one. */
export const END_MARK = "\0";

/** @throws {Failure} If what was printed was not passed on. */
export function awaitHandover(env: NodeJS.ProcessEnv): void {
  if (!env[HANDOVER_VARIABLE]) return;
  for (const fd of [1, 2]) writeAll(fd, END_MARK);
  if (!readUpTo(0, 1)?.length) throw new Failure("The answer was not passed on; nothing was marked as read");
}

// Whether anyone is there to read standard output. A write that succeeds does not show that, so ask before consuming.

const CLOSE_ON_EXEC = 0o2000000;
const HIDDEN = ["ENOENT", "EACCES", "EPERM"];

/**
 * Bun and Node put /dev/null in the place of a closed descriptor. Theirs is open for reading too, which that of a
 * deliberate `>/dev/null` is not, and it would not have outlived an exec.
 */
function isOutputClosed(): boolean {
  const output = ignoring(["EBADF"], () => fstatSync(1));
  if (!output) return true;
  if (!output.isCharacterDevice() || output.rdev !== ignoring(HIDDEN, () => statSync("/dev/null"))?.rdev) return false;
  const flags = /^flags:\s*([0-7]+)/m.exec(readProc("self/fdinfo/1") ?? "")?.[1];
  if (!flags) return succeeds(["EBADF"], () => [readSync(1, Buffer.alloc(1)), writeSync(1, "\n")]);
  const reopened = constants.O_RDWR | CLOSE_ON_EXEC;
  return (Number.parseInt(flags, 8) & reopened) === reopened;
}

/** @throws {Failure} If standard output was closed, as by `>&-`. */
export function requireOutput(): void {
  if (isOutputClosed())
    throw new Failure("Cannot show anything: standard output is closed; nothing was marked as read");
}

/** A process shares the session of whoever started it, unless it leads its own. One that adopted it is elsewhere. */
function isAdopted(): boolean {
  const own = !IS_MAC && platform.factsOf(process.pid);
  if (!own) return IS_MAC && process.ppid === 1;
  return own.session !== process.pid && (platform.factsOf(own.parent) ?? own).session !== own.session;
}

/**
 * For a command that waits and then consumes. Call the result before each look; it throws a `Failure` once whoever
 * started the command has gone, since nobody would read what it printed.
 */
export function watchAudience(): () => void {
  requireOutput();
  const [parent, wasOrphan] = [process.ppid, isAdopted()];
  return () => {
    if (!wasOrphan && process.ppid === parent) return;
    throw new Failure("Stopped waiting: the process that started this one has gone; nothing more was marked as read");
  };
}
