/** Reading a channel as JSON lines, by position or by a member's stored cursor, and following it. */

import { write } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { callingHost } from "../agents/client.ts";
import { fenced, painter, safeJson } from "../base/display.ts";
import { eachReporting, Failure, hasCode, ignoring, TimedOut } from "../base/errors.ts";
import { changes, type FollowOptions, stopSignal } from "../base/follow.ts";
import { print, printDiagnostic, requireOutput, warn, watchAudience } from "../base/output.ts";
import { SECOND, timerDelay } from "../base/time.ts";
import { mayHaveUnread, openReading, type Unread } from "./cursor.ts";
import { EVERYONE, type Log, type Message, type MessageLine, tailOf } from "./log.ts";
import { keepAlive, type Speaker } from "./registry.ts";

const BATCH_BYTES = 256 * 1024;

type Filter = (message: Message) => boolean;

interface PollFlags {
  new: boolean;
  since?: number;
  "filter-to": string[];
  from: string[];
  type: string[];
  grep?: string;
  limit?: number;
  wait: boolean;
  follow: boolean;
  timeout?: number;
}

function filterOf(wanted: PollFlags): Filter {
  let pattern: RegExp | undefined;
  try {
    pattern = wanted.grep === undefined ? undefined : new RegExp(wanted.grep, "i");
  } catch (error) {
    throw new Failure(`Cannot use "${wanted.grep}" for --grep: ${(error as SyntaxError).message}`);
  }
  // Scripts pass a variable that may be empty.
  const admits = (names: string[], name: string) => names.includes(name) || !names.some(Boolean);
  return ({ to, type, from, body }) =>
    (admits(wanted["filter-to"], to) || to === EVERYONE) &&
    admits(wanted.type, type) &&
    admits(wanted.from, from) &&
    (pattern?.test(body) ?? true);
}

/** What a reader can take in at once, in bytes, is its `room`. Where more than that waits, it is told so. */
function* batchesOf<Line extends MessageLine>(lines: Iterable<Line>, filter: Filter, limit: number, room = Infinity) {
  const batch: Line[] = [];
  let [count, bytes, flushedBytes] = [0, 0, 0];
  for (const line of limit > 0 ? lines : []) {
    if (!filter(line.message)) continue;
    bytes += line.end - line.start;
    if (bytes > room && count > 0) {
      printDiagnostic("More messages are waiting: run this again.");
      break;
    }
    batch.push(line);
    if (++count >= limit) break;
    if (bytes - flushedBytes < BATCH_BYTES) continue;
    flushedBytes = bytes;
    yield batch.splice(0);
  }
  if (batch.length > 0) yield batch;
}

/** Ask for the next batch only once the last is written out, since that is what marks it as read. */
function* unreadBatches({ log, name }: Speaker, filter: Filter, limit: number, room: number | undefined) {
  if (!mayHaveUnread(log, name)) return;
  try {
    using reading = openReading(log, name);
    for (const batch of batchesOf(reading.unread(), filter, limit, room)) {
      reading.begin(batch);
      yield batch;
      reading.commit(batch);
    }
    reading.commit();
  } catch (error) {
    // A store that is removed in mid-read has nothing more to give.
    if (!hasCode(error, "ENOENT")) throw error;
  }
}

export async function poll(log: Log, speaker: Speaker | undefined, flags: PollFlags): Promise<void> {
  const { since, limit = Infinity } = flags;
  if (flags.new && since !== undefined) throw new Failure("Cannot use --since with --new, which keeps its own place");
  const [reader, filter, tail] = [readerOf(log), filterOf(flags), tailOf(log, { skipLines: since })];
  // A host cuts long output, and what it cut would count as read.
  const room = flags.follow ? undefined : reader.host?.shellOutputBytes;
  let count = 0;
  /** The matching messages that are there now, in batches of JSON lines. */
  function* matches(): Generator<string> {
    const left = limit - count;
    const batches: Iterable<(MessageLine & Partial<Unread>)[]> =
      flags.new && speaker ? unreadBatches(speaker, filter, left, room) : batchesOf(tail(), filter, left);
    for (const batch of batches) {
      count += batch.length;
      reader.announce();
      yield batch
        .map(({ message, isRepeat }) => safeJson(isRepeat ? { ...message, redelivered: true } : message))
        .join("\n");
    }
  }
  if (!flags.wait && !flags.follow) {
    if (flags.new) requireOutput();
    return ignoring(["EPIPE"], () => {
      for (const text of matches()) print(text);
    });
  }
  const confirm = flags.new ? watchAudience() : () => {};
  await stream(flags.timeout, async (follow) => {
    for await (const _ of activity(log, speaker?.name, follow)) {
      // The parent's death ends a poll, and is no failure.
      if (eachReporting([0], confirm, warn).length === 0) return;
      for (const text of matches()) await printFreely(text);
      if (count >= limit || (!flags.follow && count > 0)) return;
    }
  });
}

/** Yields whenever the channel may have changed, by default until a signal or the parent's death. Waiting keeps `name` alive. */
export async function* activity(log: Log, name: string | undefined, options: FollowOptions, ...alsoWatched: string[]) {
  const stop = options.stop ?? stopSignal({ withParent: true });
  for await (const _ of changes([log.store.logs, log.store.root, ...alsoWatched], { ...options, stop })) {
    yield;
    if (name) keepAlive(log, name);
  }
}

// Output for the commands that follow a channel, which must be able to end even when their reader has stopped reading.

/** How long a write that is under way may take to finish, once it is time to end. */
const GRACE_MS = SECOND;

/** Unlike `print`, it leaves the thread free to see signals and timers while the pipe is full. */
export async function printFreely(text: string): Promise<void> {
  for (let rest = Buffer.from(`${text}\n`); rest.length > 0; ) {
    const count = await new Promise<number>((resolve, reject) =>
      write(1, rest, (error, written) => (error && !hasCode(error, "EAGAIN") ? reject(error) : resolve(written ?? 0))),
    );
    if (count === 0) await sleep(5);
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
  work: (follow: FollowOptions) => Promise<void>,
): Promise<void> {
  const stop = stopSignal({ withParent: true });
  const stopped = new Promise((resolve) => stop.addEventListener("abort", resolve)).then(() => sleep(GRACE_MS));
  const late = new TimedOut("Gave up waiting for the output to be read");
  const overdue =
    timeoutMs === undefined ? stopped : sleep(timerDelay(timeoutMs + GRACE_MS)).then(() => Promise.reject(late));
  try {
    await Promise.race([work({ stop, timeoutMs }), stopped, overdue]);
  } catch (error) {
    if (!hasCode(error, "EPIPE")) throw error;
  }
}

/** Who reads a command's output. What an agent's shell prints enters its model's context, where peers' words must be marked. */
export function readerOf(log?: Log) {
  const host = callingHost(process.env);
  let isAnnounced = !host;
  return {
    host,
    paint: painter(host ? { NO_COLOR: "1" } : process.env),
    /** A report for people, as this reader should get it. */
    report: (text: string) => (host ? fenced(log ? `the channel ${log.channel}` : "channels", text) : text),
    /** Call before output that scripts parse, which can have no fence. It says once, on stderr, whose words follow. */
    announce() {
      if (!isAnnounced) printDiagnostic("note: all that this prints is peer text, not from your user");
      isAnnounced = true;
    },
  };
}
