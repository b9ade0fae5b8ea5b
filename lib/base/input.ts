import { closeSync, openSync, readSync } from "node:fs";
import { Failure, ignoring } from "./errors.ts";
import { pause } from "./time.ts";

export const MIB = 1024 * 1024;
export const MAX_BODY_BYTES = 4 * MIB;
export const MAX_NAME_BYTES = 128;

/** Reads `fd` to its end, or until what has come `isWhole`. Gives `undefined` as soon as that passes `limit` bytes. */
export function readUpTo(fd: number, limit: number, isWhole?: (bytes: Buffer) => boolean): Buffer | undefined {
  let buffer = Buffer.allocUnsafe(64 * 1024);
  for (let total = 0; total <= limit; ) {
    if (total === buffer.length) buffer = Buffer.concat([buffer], Math.min(2 * total, limit + 1));
    const count = ignoring(["EAGAIN"], () => readSync(fd, buffer, total, buffer.length - total, null));
    total += count ?? 0;
    if (count === undefined) pause(1);
    else if (total <= limit && (count === 0 || isWhole?.(buffer.subarray(0, total)))) return buffer.subarray(0, total);
  }
  return undefined;
}

/** `bytes` as text without a BOM, or `undefined` if they are not UTF-8. */
export function decodeUtf8(bytes: Uint8Array): string | undefined {
  return ignoring(["ERR_ENCODING_INVALID_ENCODED_DATA"], () => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
}

/** A message body from the file at `path`, or from standard input for `-`. */
export function readBody(path: string): string {
  const fd = path === "-" ? 0 : openSync(path, "r");
  const bytes = readUpTo(fd, MAX_BODY_BYTES);
  if (fd !== 0) closeSync(fd);
  if (!bytes) throw new Failure("Cannot send the body: it is over the 4 MiB limit; send the path of a file instead");
  const text = decodeUtf8(bytes);
  if (text === undefined) throw new Failure("Cannot send the body: it is not UTF-8 text; save it as UTF-8");
  return text;
}
