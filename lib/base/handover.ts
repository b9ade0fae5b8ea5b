/**
 * For a command whose output another of our processes passes on. To print is then not yet to deliver, so before it consumes
 * anything the command ends both streams with a mark, and waits for one byte on standard input.
 */
import { Failure } from "./errors.ts";
import { readUpTo } from "./input.ts";
import { writeAll } from "./output.ts";

export const HANDOVER_VARIABLE = "CROSSTALK_HANDOVER";
/** Nothing that we print holds one. */
export const END_MARK = "\0";

/** @throws {Failure} If what was printed was not passed on. */
export function awaitHandover(env: NodeJS.ProcessEnv): void {
  if (!env[HANDOVER_VARIABLE]) return;
  for (const fd of [1, 2]) writeAll(fd, END_MARK);
  if (!readUpTo(0, 1)?.length) throw new Failure("The answer was not passed on; nothing was marked as read");
}
