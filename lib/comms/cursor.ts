import { readDisposableJson, replaceFile } from "../base/files.ts";
import { acquireLock } from "../base/lock.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { fingerprint, hasMessage, isFor, type Log, type MessageLine, readLines, sizeOf } from "./log.ts";
import { cursorPath } from "./store.ts";

const cursorSchema = schema((z) => {
  const ranges = z.array(z.tuple([z.number(), z.number()]));
  return z.looseObject({
    name: z.optional(z.string()),
    fingerprint: z.string(),
    read: ranges,
    /** Being written out. If any is found here later, the reader died, and may have shown it. */
    showing: ranges,
    /** Hooks deliver from this byte on. */
    hookFrom: z.number(),
    /** Messages before this byte cause no wake. */
    wakeFrom: z.number(),
    /** The member's earlier names. */
    formerly: z.optional(z.array(z.string())),
  });
});

type Cursor = Parsed<typeof cursorSchema>;
type Range = [start: number, end: number];
export type Unread = MessageLine & { isRepeat: boolean };

function reachOf({ read, showing, hookFrom, wakeFrom }: Cursor): number {
  return Math.max(read.at(-1)?.[1] ?? 0, showing.at(-1)?.[1] ?? 0, hookFrom, wakeFrom);
}

function merged(ranges: Range[]): Range[] {
  const result: Range[] = [];
  for (const range of ranges.toSorted((a, b) => a[0] - b[0])) extend(result, range);
  return result;
}

function extend(ranges: Range[], [start, end]: Range): void {
  const last = ranges.at(-1);
  if (last && start >= last[0] && start <= last[1]) last[1] = Math.max(last[1], end);
  else ranges.push([start, end]);
}

/** Whether one of the sorted `ranges` holds all of `start` to `end`. A filtered read can leave very many. */
function covers(ranges: Range[], [start, end]: Range): boolean {
  let [low, high] = [0, ranges.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((ranges[middle]?.[0] ?? 0) <= start) low = middle + 1;
    else high = middle;
  }
  return (ranges[low - 1]?.[1] ?? 0) >= end;
}

/** The stored cursor, or an empty one if there is none or it belongs to an earlier log of that name. */
export function readCursor(log: Log, name: string): Cursor {
  const stored = readDisposableJson(cursorPath(log.store, log.channel, name), cursorSchema);
  if (stored && (stored.name ?? name) === name && stored.fingerprint === fingerprint(log, reachOf(stored)))
    return stored;
  return { fingerprint: "", read: [], showing: [], hookFrom: 0, wakeFrom: 0 };
}

/** The parts of the log between `from` and `to` that are not yet read. */
export function gapsIn({ read }: Cursor, from: number, to: number): Range[] {
  const starts = [0, ...read.map(([, end]) => end)];
  const gaps = starts.map((start, at): Range => [Math.max(start, from), Math.min(read[at]?.[0] ?? to, to)]);
  return gaps.filter(([start, end]) => start < end);
}

/** Whether the log has a line that `name` has not passed, of all or of those for hooks. It takes no lock, and reads no line. */
export function mayHaveUnread(log: Log, name: string, isForHook = false): boolean {
  const cursor = readCursor(log, name);
  return gapsIn(cursor, isForHook ? cursor.hookFrom : 0, sizeOf(log)).length > 0;
}

/** The unread messages for `name`. Lines that are not for `name` are added to `passed`. */
export function* unreadIn(log: Log, cursor: Cursor, name: string, [from, to]: Range, passed: Range[] = []) {
  for (const gap of gapsIn(cursor, from, to)) {
    for (const line of readLines(log, ...gap)) {
      if (hasMessage(line) && isFor(line.message, [name, ...(cursor.formerly ?? [])]))
        yield { ...line, isRepeat: covers(cursor.showing, [line.start, line.end]) };
      else extend(passed, [line.start, line.end]);
    }
  }
}

/** A member's turn at its cursor, for `using`. Only one is open at a time, so no message is shown twice. */
export function openReading(log: Log, name: string, waitMs?: number) {
  const path = cursorPath(log.store, log.channel, name);
  const lock = acquireLock(`${path}.lock`, waitMs);
  const cursor = readCursor(log, name);
  // Taken before any line is read, so that a log replaced meanwhile is not stamped as the one that was read.
  const size = sizeOf(log);
  const identity = fingerprint(log, size);
  const passed: Range[] = [];
  let stored = JSON.stringify(cursor);

  const save = (read: MessageLine[], showing: MessageLine[]) => {
    const rangesOf = (lines: MessageLine[]) => lines.map(({ start, end }): Range => [start, end]);
    cursor.read = merged([...cursor.read, ...passed.splice(0), ...rangesOf(read)]);
    cursor.showing = merged([...cursor.showing, ...rangesOf(showing)]).filter((range) => !covers(cursor.read, range));
    cursor.fingerprint = fingerprint(log, reachOf(cursor));
    const text = JSON.stringify(cursor);
    if (text !== stored && fingerprint(log, size) === identity)
      replaceFile(path, `${JSON.stringify({ ...cursor, name })}\n`, { lock });
    stored = text;
  };
  return {
    cursor,
    unread: (from = 0) => unreadIn(log, { ...cursor }, name, [from, size], passed),
    /** Notes that `lines` are about to be written out. */
    begin: (lines: MessageLine[]) => save([], lines),
    /** Stores the cursor, with `lines` as read. Call it only once they are written out. */
    commit: (lines: MessageLine[] = []) => save(lines, []),
    [Symbol.dispose]: lock.release,
  };
}
