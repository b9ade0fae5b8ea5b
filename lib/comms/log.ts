/**
 * A channel's append-only log, read in pieces so that memory does not grow with its length.
 *
 * `comms send build hi` checks the sender against `registry.ts` and appends one JSON line here. Each member's `cursor.ts` says
 * how far it has read, so its next hook (`part.ts`) or `poll --new` reads only that line.
 */

import { existsSync, fstatSync, ftruncateSync, readSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../base/errors.ts";
import { handOver, openFile, readAt, statAt } from "../base/files.ts";
import { MIB } from "../base/input.ts";
import { writeAll } from "../base/output.ts";
import { type Checked, checkJson, type Parsed, schema } from "../base/schema.ts";
import { timestamp } from "../base/time.ts";
import { cursorFolder, type Store } from "./store.ts";

const NEWLINE = 10;
const CHUNK_BYTES = 64 * 1024;
/** Room for the largest body even if JSON escapes every byte of it. */
const MAX_LINE_BYTES = 32 * MIB;
const FINGERPRINT_BYTES = 160;

// One line of the log.

export const MESSAGE_TYPES = [
  "proposal",
  "question",
  "answer",
  "ack",
  "info",
  "attention",
  "done",
  "directive",
  "pause",
  "abort",
] as const;

export const EVERYONE = "all";

/** A line appended by hand needs only `from`. */
const lineSchema = schema((z) => {
  const text = z.nullish(z.string());
  return z.looseObject({
    id: text,
    from: z.string(),
    to: text,
    ch: text,
    parent: text,
    orch: text,
    ts: text,
    type: text,
    re: text,
    body: text,
    /** Our addition: the agent that really sent it, where that is not the one that `from` names. */
    sentBy: z.optional(z.unknown()),
  });
});

export type Draft = Parsed<typeof lineSchema>;

/** A line with every key present. */
export type Message = ReturnType<typeof complete>;

function complete(draft: Draft, channel: string, fallbackId: string) {
  const { id, from, to, ch, parent, orch, ts, type, re, body, sentBy, ...unknown } = draft;
  return {
    id: id || fallbackId,
    from,
    to: !to || to.trim().toLowerCase() === EVERYONE ? EVERYONE : to,
    ch: ch || channel,
    parent: parent || null,
    orch: orch || null,
    ts: ts ?? "",
    type: type?.trim().toLowerCase() || "info",
    re: re || null,
    body: body ?? "",
    ...(typeof sentBy === "string" && { sentBy }),
    ...unknown,
  };
}

export function composeMessage(channel: string, draft: Draft): Message {
  return complete({ ...draft, ts: timestamp() }, channel, `msg-${crypto.randomUUID()}`);
}

/** The message in `line`, with every key present. One without an id is named for the byte `offset` of its line. */
export function parseMessage(line: string, channel: string, offset: number): Checked<Message> {
  const { value, problem } = checkJson(line.trim(), lineSchema);
  return value ? { value: complete(value, channel, `line-${offset}`) } : { problem };
}

/** The whole message that a program appended straight after a line that was cut short, if there is one. */
export function salvageMessage(line: string, channel: string, offset: number): Message | undefined {
  // Inside a body the quotes would be escaped, so this can only be the start of a message.
  const start = line.lastIndexOf('{"id":"');
  return start > 0 ? parseMessage(line.slice(start), channel, offset).value : undefined;
}

/** Whether the member with these `names` should read `message`: another sent it, to that member or to everyone. */
export function isFor({ from, to }: Message, names: string[]): boolean {
  return !names.includes(from) && (names.includes(to) || to === EVERYONE);
}

/** Who sent `message`, for people and models to read. */
export function senderOf({ from, sentBy }: Message): string {
  return sentBy ? `${from} (really ${sentBy})` : from;
}

// The file.

export interface Log {
  store: Store;
  channel: string;
  path: string;
  /** Where the digest of a long log is kept. */
  digestPath: string;
  report(damage: string): void;
}

/** A line, from byte `start` up to `end`. One that is blank, damaged or skipped has no message. */
export interface Line {
  start: number;
  end: number;
  message?: Message;
}
export type MessageLine = Required<Line>;

export function openLog(store: Store, channel: string, report: (damage: string) => void = () => {}): Log {
  const digestPath = join(cursorFolder(store, channel), ".digest");
  return { store, channel, path: join(store.logs, `${channel}.jsonl`), digestPath, report };
}

export function sizeOf({ path }: Log): number {
  return statAt(path)?.size ?? 0;
}

/** Adds `messages`, creating the log if need be. The caller holds the registry's lock. A failure leaves no part behind. */
export function appendMessages({ path }: Log, messages: Message[]): void {
  using file = openFile(path, "a+");
  const { fd } = file;
  const { size } = fstatSync(fd);
  if (size === 0) handOver(path);
  // A writer that was killed may have left its line unfinished.
  const fresh = size > 0 && readAt(fd, size - 1, 1)[0] !== NEWLINE && messages.length > 0 ? "\n" : "";
  const bytes = Buffer.from(fresh + messages.map((message) => `${JSON.stringify(message)}\n`).join(""));
  try {
    writeAll(fd, bytes);
  } catch (error) {
    // catalyst-comms appends without the lock, so the new bytes are removed only if all of them are ours.
    const added = readAt(fd, size, bytes.length);
    if (added.length < bytes.length && bytes.subarray(0, added.length).equals(added)) ftruncateSync(fd, size);
    throw Object.assign(error as Error, { path });
  }
}

/** The lines from byte `from` up to `to`. `text` holds only until the next, and gives nothing for one that is over the limit. */
export function* splitLines(fd: number, from: number, to: number) {
  let [start, position] = [from, from];
  let chunk: Buffer = Buffer.alloc(0);
  function textTo(end: number): string | undefined {
    if (end - start > MAX_LINE_BYTES) return undefined;
    // A line that began in an earlier chunk is read again in one piece.
    if (start < position) return readAt(fd, start, end - start).toString();
    return chunk.toString("utf8", start - position, end - position);
  }
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  do {
    position += chunk.length;
    chunk = buffer.subarray(0, readSync(fd, buffer, 0, Math.min(CHUNK_BYTES, to - position), position));
    for (let at = chunk.indexOf(NEWLINE); at !== -1; at = chunk.indexOf(NEWLINE, at + 1)) {
      const end = position + at + 1;
      yield { start, end, text: () => textTo(end), isEnded: true };
      start = end;
    }
  } while (chunk.length > 0);
  if (start < position) yield { start, end: position, text: () => textTo(position), isEnded: false };
}

/**
 * The lines from byte `from` up to `to`, the first `skip` of them unread. Damage is reported and passed over. An
 * unfinished last line is left out unless it is a whole message, since its writer may not be done.
 */
export function* readLines(log: Log, from = 0, to = sizeOf(log), skip = 0): Generator<Line> {
  using file = from < to ? ignoring(["ENOENT"], () => openFile(log.path)) : undefined;
  if (!file) return;
  let number = 0;
  for (const { start, end, text, isEnded } of splitLines(file.fd, from, to)) {
    const line = ++number <= skip ? "" : text()?.trim();
    const parsed = line ? parseMessage(line, log.channel, start) : undefined;
    if (parsed?.value || line === "") {
      if (parsed || isEnded) yield { start, end, message: parsed?.value };
      continue;
    }
    const place = `${from === 0 ? `line ${number}` : `the line at byte ${start}`} of ${log.path}`;
    if (isEnded) {
      log.report(`skipped ${place}, which is damaged: ${parsed?.problem ?? "it is over 32 MiB"}`);
      yield { start, end, message: salvageMessage(line ?? "", log.channel, start) };
    } else if (!existsSync(`${log.store.registry}.lock`) && sizeOf(log) === end) {
      log.report(`skipped ${place}, which is cut short`);
    }
  }
}

export function hasMessage(line: Line): line is MessageLine {
  return line.message !== undefined;
}

export function* readMessages(log: Log, from = 0, to = sizeOf(log)): Generator<MessageLine> {
  for (const line of readLines(log, from, to)) if (hasMessage(line)) yield line;
}

/** The last message, found without reading the rest. */
export function lastMessage(log: Log): Message | undefined {
  const size = sizeOf(log);
  for (let window = CHUNK_BYTES; ; window *= 4) {
    const from = Math.max(0, size - window);
    let last: Message | undefined;
    // The window most likely opens in the middle of a line.
    for (const line of readLines(log, from, size, from > 0 ? 1 : 0)) last = line.message ?? last;
    if (last || from === 0) return last;
  }
}

/** A sample of the first `length` bytes. If it changes, the log was replaced and positions in it mean nothing. */
export function fingerprint({ path }: Log, length: number): string {
  using file = length > 0 ? ignoring(["ENOENT"], () => openFile(path)) : undefined;
  if (!file) return length > 0 ? "missing" : "";
  const sample = Math.min(length, FINGERPRINT_BYTES);
  return Buffer.concat([readAt(file.fd, 0, sample), readAt(file.fd, length - sample, sample)]).toString("base64");
}

/**
 * Makes a reader that gives, at each call, the messages added since the call before. It starts at byte `from`, passes
 * over `skipLines`, and starts again from the top, after `onRestart`, if the channel is removed and made anew.
 */
export function tailOf(log: Log, { from = 0, skipLines = 0, onRestart = () => {} } = {}): () => Generator<MessageLine> {
  let [offset, toSkip, mark] = [from, skipLines, fingerprint(log, from)];
  return function* () {
    if (fingerprint(log, offset) !== mark) {
      [offset, toSkip] = [0, 0];
      onRestart();
    }
    try {
      for (const line of readLines(log, offset, sizeOf(log), toSkip)) {
        [offset, toSkip] = [line.end, toSkip - 1];
        if (hasMessage(line)) yield line;
      }
    } finally {
      mark = fingerprint(log, offset);
    }
  };
}
