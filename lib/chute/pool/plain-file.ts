import { closeSync, constants, fstatSync, openSync, readFileSync } from "node:fs";
import { hasCode, ignoring } from "../../base/errors.ts";
import { decodeUtf8, MAX_BODY_BYTES } from "../../base/input.ts";
import type { Checked } from "../../base/schema.ts";

/**
 * The text of a file that a peer may have put at `path`, or `undefined` if it is gone. A symlink is never followed, a
 * FIFO never waited on, and nothing over the limit is read.
 */
export function readPlainFile(path: string): Checked<string> | undefined {
  let fd: number | undefined;
  try {
    fd = ignoring(["ENOENT"], () => openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK));
    if (fd === undefined) return undefined;
    const stats = fstatSync(fd);
    if (!stats.isFile()) return { problem: "it is not a regular file" };
    if (stats.size > MAX_BODY_BYTES) return { problem: "it is over the 4 MiB limit" };
    const text = decodeUtf8(readFileSync(fd));
    return text === undefined ? { problem: "it is not UTF-8 text" } : { value: text };
  } catch (error) {
    if (hasCode(error, "ELOOP")) return { problem: "it is a symlink" };
    if (hasCode(error, "EACCES")) return { problem: "its permissions forbid reading it" };
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
