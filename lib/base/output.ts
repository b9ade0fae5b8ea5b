import { writeSync } from "node:fs";
import { safeJson, visible } from "./display.ts";
import { ignoring } from "./errors.ts";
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
