/** Puts a session's unread messages into its model's context. */

import { type Offer, speakerFor, type Visit } from "../agents/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS } from "../agents/record.ts";
import { counted, FENCE_BYTES, fenced, headWithin, oneLine, visible } from "../base/display.ts";
import { eachReporting } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { shellWord } from "../base/shell.ts";
import { mayHaveUnread, openReading, type Reading, readCursor, type Unread, unreadIn } from "./cursor.ts";
import { type Log, openLog } from "./log.ts";
import type { Seat } from "./seats.ts";
import { PART_NAME } from "./seats.ts";
import type { Store } from "./store.ts";

/** Kept back for the line that says more is waiting. */
const FOOTER_BYTES = 100;
/** A message that is larger than this would crowd out everything else, so only its start is shown. */
const MAX_MESSAGE_BYTES = 6000;

/** How comms speaks to one agent: the tag on its lines, and the words that run it. */
export interface Voice {
  tag: string;
  command: string;
}

export function voiceFor(agent: Agent): Voice {
  const speaker = speakerFor(agent, PART_NAME);
  return { tag: `[${speaker}]`, command: speaker === PART_NAME ? speaker : `${speaker} ${PART_NAME}` };
}

function pollLine({ channel, name }: Seat, { command }: Voice): string {
  return `${command} poll ${shellWord(channel)} --as ${shellWord(name)} --new`;
}

/** How to take part, in a few lines. */
export function introduction(seats: Seat[], { tag, command }: Voice, env: NodeJS.ProcessEnv): string {
  const places = seats.map(({ channel, name }) => `${shellWord(name)} in ${shellWord(channel)}`).join(", ");
  const [program = ""] = command.split(" ");
  const typed = invocation(program, env);
  const pathNote = typed === program ? "" : `\n"${program}" is not on PATH; type this for it: ${typed}`;
  return `${tag} You are ${oneLine(places, 500)}, with other agents. Their messages appear here as they arrive.
Post: ${command} send CHANNEL 'TEXT' [--to NAME] [--re ID] [--type question|answer|proposal|ack|attention] (long text: --body-file - <<'EOF')
Ask and wait: ${command} ask CHANNEL 'TEXT' --to NAME --timeout 2m. Members: ${command} status CHANNEL. When finished: ${command} done CHANNEL${pathNote}`;
}

function render({ message, isRepeat }: Unread, seat: Seat, voice: Voice): { text: string; isWhole: boolean } {
  const { type, from, to, id, re } = message;
  const facts = [`${oneLine(type, 20)} ${oneLine(id, 60)} from ${from} to ${to} in ${seat.channel}`, re && `re ${re}`];
  const source = [isRepeat && "redelivered", ...facts].filter(Boolean).join(", ");
  const body = visible(message.body.slice(0, MAX_MESSAGE_BYTES + 1));
  if (message.body.length <= MAX_MESSAGE_BYTES && Buffer.byteLength(body) <= MAX_MESSAGE_BYTES) {
    return { text: fenced(source, body), isWhole: true };
  }
  const start = fenced(source, headWithin(body, MAX_MESSAGE_BYTES / 4 - FENCE_BYTES));
  return {
    text: `${start}\n${voice.tag} That is only the start of a long message. Read it whole with: ${pollLine(seat, voice)}`,
    isWhole: false,
  };
}

function earlierLine(store: Store, log: Log, seat: Seat, voice: Voice): string[] {
  const cursor = readCursor(store, log, seat.name);
  let count = 0;
  for (const _ of unreadIn(log, cursor, seat.name, [0, cursor.hookFrom])) count++;
  return count > 0
    ? [
        `${voice.tag} ${counted(count, "earlier message")} came before you joined. To read them: ${pollLine(seat, voice)}`,
      ]
    : [];
}

/** The `lead` lines and as many unread messages as fit in `bytes`. With nothing unread, no lock is taken. */
export function offerUnread(
  store: Store,
  visit: Visit,
  seats: Seat[],
  lead: string[],
  bytes: number,
): Offer | undefined {
  const voice = voiceFor(visit.agent);
  const unaware = seats.filter(({ knowsOfEarlier }) => !knowsOfEarlier);
  const parts = [...lead, ...unaware.flatMap((seat) => earlierLine(store, openLog(store, seat.channel), seat, voice))];
  const turns: { reading: Reading; shown: Unread[]; previewedTo: number }[] = [];
  let room = bytes - FOOTER_BYTES - Buffer.byteLength(parts.join("\n"));
  if (room < 0) return undefined;

  function take(seat: Seat): void {
    const log = openLog(store, seat.channel, visit.log);
    const cursor = readCursor(store, log, seat.name);
    if (room < 0 || !mayHaveUnread(cursor, log, cursor.hookFrom)) return;
    const reading = openReading(store, log, seat.name, HOOK_LOCK_WAIT_MS);
    const [turn, texts] = [{ reading, shown: [] as Unread[], previewedTo: 0 }, [] as string[]];
    try {
      for (const line of reading.unread(reading.cursor.hookFrom)) {
        const { text, isWhole } = render(line, seat, voice);
        room -= Buffer.byteLength(text) + 1;
        if (room < 0) break;
        texts.push(text);
        if (isWhole) turn.shown.push(line);
        else turn.previewedTo = line.end;
      }
      reading.begin(turn.shown);
    } catch (error) {
      reading.close();
      throw error;
    }
    turns.push(turn);
    parts.push(...texts);
  }
  eachReporting(seats, take, visit.log);
  if (room < 0) parts.push(`${voice.tag} More messages are waiting, and will follow after your next tool call.`);

  return {
    context: parts.join("\n"),
    commit() {
      for (const { reading, shown, previewedTo } of turns) {
        // A long message stays unread for `poll`, but hooks go on past it.
        reading.cursor.hookFrom = Math.max(reading.cursor.hookFrom, previewedTo);
        reading.commit(shown);
      }
    },
    release() {
      for (const { reading } of turns) reading.close();
    },
  };
}
