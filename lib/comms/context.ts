/** Puts a session's unread messages into its model's context. */
import { counted, FENCE_BYTES, fenced, headWithin, oneLine, visible } from "../display.ts";
import { invocation } from "../executables.ts";
import { HOOK_LOCK_WAIT_MS } from "../hosts/hook.ts";
import { CONTEXT_BYTES } from "../hosts/host.ts";
import { shellWord } from "../shell.ts";
import { mayHaveUnread, openReading, type Reading, readCursor, type Unread, unreadIn } from "./cursor.ts";
import type { Seat } from "./identity.ts";
import { type Log, openLog } from "./log.ts";
import type { Store } from "./store.ts";

/** Kept back for the line that says more is waiting. */
const FOOTER_BYTES = 100;
/** A message that is larger than this would crowd out everything else, so only its start is shown. */
const MAX_MESSAGE_BYTES = 6000;

function pollLine({ channel, name }: Seat): string {
  return `comms poll ${shellWord(channel)} --as ${shellWord(name)} --new`;
}

/** How to take part, in a few lines. */
export function introduction(seats: Seat[], env: NodeJS.ProcessEnv): string {
  const places = seats.map(({ channel, name }) => `${shellWord(name)} in ${shellWord(channel)}`).join(", ");
  const typed = invocation("comms", env);
  const pathNote = typed === "comms" ? "" : `\n"comms" is not on PATH; type this for it: ${typed}`;
  return `[comms] You are ${oneLine(places, 500)}, with other agents. Their messages appear here as they arrive.
Post: comms send CHANNEL "text" --as NAME [--to NAME] [--re ID] [--type question|answer|proposal|ack|attention]
Ask and wait: comms ask CHANNEL "text" --as NAME --to NAME --timeout 2m. Members: comms status CHANNEL. When finished: comms done CHANNEL --as NAME${pathNote}`;
}

function render({ message, isRepeat }: Unread, seat: Seat): { text: string; isWhole: boolean } {
  const { type, from, to, id, re } = message;
  const facts = [`${oneLine(type, 20)} ${oneLine(id, 60)} from ${from} to ${to} in ${seat.channel}`, re && `re ${re}`];
  const source = [isRepeat && "redelivered", ...facts].filter(Boolean).join(", ");
  const body = visible(message.body.slice(0, MAX_MESSAGE_BYTES + 1));
  if (message.body.length <= MAX_MESSAGE_BYTES && Buffer.byteLength(body) <= MAX_MESSAGE_BYTES) {
    return { text: fenced(source, body), isWhole: true };
  }
  const start = fenced(source, headWithin(body, MAX_MESSAGE_BYTES / 4 - FENCE_BYTES));
  return {
    text: `${start}\n[comms] That is only the start of a long message. Read it whole with: ${pollLine(seat)}`,
    isWhole: false,
  };
}

function earlierLine(store: Store, log: Log, seat: Seat): string[] {
  const cursor = readCursor(store, log, seat.name);
  let count = 0;
  for (const _ of unreadIn(log, cursor, seat.name, [0, cursor.hookFrom])) count++;
  return count > 0
    ? [`[comms] ${counted(count, "earlier message")} came before you joined. To read them: ${pollLine(seat)}`]
    : [];
}

/**
 * Gives `write` the `lead` lines and as many unread messages as fit, then marks those as read. The rest stay unread.
 * With nothing to say, it is not called and no lock is taken.
 */
export function deliverUnread(
  store: Store,
  seats: Seat[],
  lead: string[],
  report: (damage: string) => void,
  write: (context: string) => void,
): void {
  const parts = [...lead];
  const turns: { reading: Reading; shown: Unread[]; previewedTo: number }[] = [];
  let room = CONTEXT_BYTES - FOOTER_BYTES;
  try {
    for (const seat of seats.filter(({ knowsOfEarlier }) => !knowsOfEarlier)) {
      parts.push(...earlierLine(store, openLog(store, seat.channel), seat));
    }
    room -= Buffer.byteLength(parts.join("\n"));

    for (const seat of seats) {
      const log = openLog(store, seat.channel, report);
      const cursor = readCursor(store, log, seat.name);
      if (room < 0 || !mayHaveUnread(cursor, log, cursor.hookFrom)) continue;
      const turn: (typeof turns)[number] = {
        reading: openReading(store, log, seat.name, HOOK_LOCK_WAIT_MS),
        shown: [],
        previewedTo: 0,
      };
      turns.push(turn);
      for (const line of turn.reading.unread(turn.reading.cursor.hookFrom)) {
        const { text, isWhole } = render(line, seat);
        room -= Buffer.byteLength(text) + 1;
        if (room < 0) break;
        parts.push(text);
        if (isWhole) turn.shown.push(line);
        else turn.previewedTo = line.end;
      }
      turn.reading.begin(turn.shown);
    }

    if (room < 0) parts.push("[comms] More messages are waiting, and will follow after your next tool call.");
    if (parts.length > 0) write(parts.join("\n"));
    for (const { reading, shown, previewedTo } of turns) {
      // A long message stays unread for `poll`, but hooks go on past it.
      reading.cursor.hookFrom = Math.max(reading.cursor.hookFrom, previewedTo);
      reading.commit(shown);
    }
  } finally {
    for (const { reading } of turns) reading.close();
  }
}
