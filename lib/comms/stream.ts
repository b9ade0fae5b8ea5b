/** Output for the commands that follow a channel, which must be able to end even when their reader has stopped reading. */
import { write } from "node:fs";
import { hasCode, TimedOut } from "../base/errors.ts";
import { type FollowOptions, stopSignal } from "../base/follow.ts";
import { SECOND, timerDelay } from "../base/time.ts";

/** How long a write that is under way may take to finish, once it is time to end. */
const GRACE_MS = SECOND;

function after(milliseconds: number): Promise<void> {
  return new Promise((resolve) => milliseconds === timerDelay(milliseconds) && setTimeout(resolve, milliseconds));
}

/** Unlike `print`, it leaves the thread free to see signals and timers while the pipe is full. */
async function writeLines(lines: string[]): Promise<void> {
  for (let rest = Buffer.from(`${lines.join("\n")}\n`); rest.length > 0; ) {
    const count = await new Promise<number>((resolve, reject) =>
      write(1, rest, (error, written) => (error && !hasCode(error, "EAGAIN") ? reject(error) : resolve(written ?? 0))),
    );
    if (count === 0) await after(5);
    rest = rest.subarray(count);
  }
}

/**
 * Runs `work` until it returns, or until a signal, the parent's death or a closed pipe, none of which is a failure.
 *
 * @throws {TimedOut} If `timeoutMs` passes first.
 */
export async function stream(
  timeoutMs: number | undefined,
  work: (write: typeof writeLines, follow: FollowOptions) => Promise<void>,
): Promise<void> {
  const stop = stopSignal({ withParent: true });
  const stopped = new Promise((resolve) => stop.addEventListener("abort", resolve)).then(() => after(GRACE_MS));
  const overdue = after((timeoutMs ?? Infinity) + GRACE_MS).then(() => {
    throw new TimedOut("Gave up waiting for the output to be read");
  });
  try {
    await Promise.race([work(writeLines, { stop, timeoutMs }), stopped, overdue]);
  } catch (error) {
    if (!hasCode(error, "EPIPE")) throw error;
  }
}
