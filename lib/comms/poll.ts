/** The two ways to read a channel as JSON lines: by position, or by a member's stored cursor. */
import { safeJson } from "../display.ts";
import { Failure, ignoring } from "../errors.ts";
import { writeAll } from "../output.ts";
import { mayHaveUnread, readCursor, type Unread, withReading } from "./cursor.ts";
import { type Log, tailOf } from "./log.ts";
import { EVERYONE, type Message } from "./message.ts";
import type { Store } from "./store.ts";

const BATCH_BYTES = 256 * 1024;

export type Filter = (message: Message) => boolean;

/** Prints the matching messages that are there now, at most `limit`, and returns how many. */
export type Poller = (limit: number) => number;

export function filterOf(wanted: { to?: string; types: string[]; from?: string; grep?: string }): Filter {
  let pattern: RegExp | undefined;
  try {
    pattern = wanted.grep === undefined ? undefined : new RegExp(wanted.grep, "i");
  } catch (error) {
    throw new Failure(`Cannot use "${wanted.grep}" for --grep: ${(error as SyntaxError).message}`);
  }
  return ({ to, type, from, body }) =>
    (!wanted.to || to === wanted.to || to === EVERYONE) &&
    (wanted.types.length === 0 || wanted.types.includes(type)) &&
    (!wanted.from || from === wanted.from) &&
    (pattern?.test(body) ?? true);
}

export function pollFromLine(log: Log, skipLines: number, filter: Filter): Poller {
  const tail = tailOf(log, { skipLines });
  return (limit) => {
    let [count, text] = [0, ""];
    for (const { message } of limit > 0 ? tail() : []) {
      if (!filter(message)) continue;
      text += `${safeJson(message)}\n`;
      if (++count >= limit) break;
      if (text.length < BATCH_BYTES) continue;
      writeAll(1, text);
      text = "";
    }
    writeAll(1, text);
    return count;
  };
}

/** `maxBytes` is what the caller can take in at once. `onFull` is called if more than that is waiting. */
export function pollUnread(
  store: Store,
  log: Log,
  name: string,
  filter: Filter,
  maxBytes: number,
  onFull: () => void,
): Poller {
  const read: Poller = (limit) =>
    withReading(store, log, name, (reading) => {
      const batch: Unread[] = [];
      let [count, bytes, flushedBytes] = [0, 0, 0];
      const flush = () => {
        const lines = batch.map(
          ({ message, isRepeat }) => `${safeJson(isRepeat ? { ...message, redelivered: true } : message)}\n`,
        );
        reading.begin(batch);
        writeAll(1, lines.join(""));
        reading.commit(batch.splice(0));
        flushedBytes = bytes;
      };
      for (const line of limit > 0 ? reading.unread() : []) {
        if (!filter(line.message)) continue;
        bytes += line.end - line.start;
        if (bytes > maxBytes && count > 0) {
          onFull();
          break;
        }
        batch.push(line);
        if (++count >= limit) break;
        if (bytes - flushedBytes > BATCH_BYTES) flush();
      }
      flush();
      return count;
    });
  // A store that is removed in mid-read has nothing more to give.
  return (limit) => (mayHaveUnread(readCursor(store, log, name), log) && ignoring(["ENOENT"], () => read(limit))) || 0;
}
