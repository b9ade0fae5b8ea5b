/** What comms does for an agent: keeps it alive in its channels, gives it its messages, and wakes it for them. */

import { join } from "node:path";
import { personsName, resolveName } from "../agents/names.ts";
import { type App, type Lookout, type News, tag, URGENCY, type Visit, type Wake } from "../agents/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS, readAgent, withNotes, writeAgent } from "../agents/record.ts";
import type { Signs } from "../agents/stamp.ts";
import { ourCommandsIn } from "../agents/tool-calls.ts";
import { counted, FENCE_BYTES, fenced, headWithin, oneLine, visible } from "../base/display.ts";
import { eachReporting } from "../base/errors.ts";
import { makeDirectory, removeFile } from "../base/files.ts";
import { commandOf, invocation, programName, shellWord } from "../base/launch.ts";
import { acquireLock } from "../base/lock.ts";
import { CONTEXT_BYTES } from "../clients/event.ts";
import { mayHaveUnread, openReading, readCursor, type Unread, unreadIn } from "./cursor.ts";
import { EVERYONE, type Log, type Message, openLog, senderOf, sizeOf } from "./log.ts";
import { findChannel, findMember, keepAlive, readRegistry } from "./registry.ts";
import {
  isAnothersSeat,
  joinAndSit,
  joinsPathsOf,
  newSeats,
  PART_NAME,
  renameSeat,
  type Seat,
  type SeatNotes,
  seatNotesOf,
  seatsOf,
  withSeats,
} from "./seats.ts";
import { locateStore, type Store } from "./store.ts";

const NEVER_WAKE = ["ack", "done"];

function noteSeats(visit: Visit, change: (notes: SeatNotes) => Partial<SeatNotes>): void {
  visit.change((agent) => withNotes(agent, PART_NAME, { ...seatNotesOf(agent), ...change(seatNotesOf(agent)) }));
}

/** Moves what `join` left into the record. A shell command cannot always tell that it runs in a subagent; a hook can. */
function takeNewSeats(path: string, visit: Visit): void {
  const { agent, event, isSubagent } = visit;
  const seats = newSeats(path);
  const hasJoined = () =>
    event.moment === "afterTool" && ourCommandsIn(event.tool).some((words) => words.includes("join"));
  if (seats.length === 0 || (isSubagent && !hasJoined())) return;
  if (!isSubagent) {
    const seat = (latest: Agent) =>
      withNotes(latest, PART_NAME, { seats: withSeats(seatNotesOf(latest).seats, seats) });
    // Stored before the join is forgotten. An earlier part may hold the lock already.
    visit.lock();
    writeAgent(seat(readAgent(agent.id) ?? agent));
    visit.change(seat);
  }
  using _lock = acquireLock(`${path}.lock`);
  // A join that came meanwhile stays.
  if (JSON.stringify(newSeats(path)) === JSON.stringify(seats)) removeFile(path);
}

/**
 * A name that another agent took while this one was away is no longer its own, and a seat follows a change of name. It also joins
 * the channel that its environment names. A client that an agent starts inherits that, and stays out.
 */
function settleSeats(store: Store, visit: Visit): void {
  const { agent, env } = visit;
  const seats = seatNotesOf(agent).seats.flatMap((seat) => {
    const log = openLog(store, seat.channel);
    if (isAnothersSeat(log, seat.name, agent)) return [];
    return seat.follows && seat.follows !== agent.name ? renameSeat(log, seat, agent) : seat;
  });
  if (agent.notes[PART_NAME]) noteSeats(visit, () => ({ seats }));
  const { CATALYST_COMMS_CHANNEL: channel, COMMS_AS: name } = env;
  // A shared client hands the first terminal's variables to every session.
  if (!channel || !name || agent.is_shared || seats.some((seat) => seat.channel === channel)) return;
  const log = openLog(store, channel);
  const joined = isAnothersSeat(log, name, agent) ? undefined : joinAndSit(log, name, { orch: env.COMMS_ORCH });
  if (joined) noteSeats(visit, (latest) => ({ seats: withSeats(latest.seats, [joined]) }));
}

/** A seat that is in use, with its channel. */
type Seated = Seat & { log: Log; hasPeers: boolean };

/** The seats that are still in use, kept alive. Trouble in one channel stops no other. */
function keepSeats(store: Store, seats: Seat[], report: (problem: string) => void = () => {}): Seated[] {
  const keep = (seat: Seat) => {
    const log = openLog(store, seat.channel, report);
    const channel = keepAlive(log, seat.name, HOOK_LOCK_WAIT_MS);
    return channel ? [{ ...seat, log, hasPeers: channel.participants.length > 1 }] : [];
  };
  return eachReporting(seats, keep, report).flat();
}

async function attend(visit: Visit): Promise<News[]> {
  const { event, env } = visit;
  const store = locateStore(env);
  // A sandbox writes the store only if it exists when the command starts.
  if (event.moment === "beforeTool" && /\bcomms\b/.test(event.tool?.line ?? "")) makeDirectory(store.root);
  if (event.moment === "end" || event.moment === "beforeTool") return [];
  for (const path of joinsPathsOf(store, visit.agent)) takeNewSeats(path, visit);
  if (visit.hasArrived(PART_NAME)) settleSeats(store, visit);
  const notes = seatNotesOf(visit.agent);
  const seats = keepSeats(store, notes.seats, visit.log);
  if (!visit.takesContext) return [];

  const isIntroducing =
    seats.some(({ hasPeers }) => hasPeers) && (notes.introducedIn !== event.sessionId || event.cause === "compact");
  const unread = eachReporting(seats, (seat) => unreadNews(visit, seat), visit.log).flat();
  const unaware = seats.filter(({ knowsOfEarlier }) => !knowsOfEarlier);
  if (!isIntroducing && unaware.length === 0) return unread;
  const lines = [...(isIntroducing ? [introduction(seats, env)] : []), ...unaware.flatMap(earlierLine)];
  const told = (seat: Seat) =>
    seats.some(({ channel }) => channel === seat.channel) ? { ...seat, knowsOfEarlier: true } : seat;
  const introduced = isIntroducing && { introducedIn: event.sessionId };
  const commit = () => noteSeats(visit, (latest) => ({ seats: latest.seats.map(told), ...introduced }));
  return [{ urgency: URGENCY.channel, text: lines.join("\n"), commit }, ...unread];
}

/** Unread broadcasts pile up while an agent rests, and need be looked at only once: by channel, how far none was direct. */
const searchedTo = new Map<string, number>();

/** The latest unread message that is addressed to the seat by name, if there is one. */
function latestDirect({ log, channel, name }: Seated): Message | undefined {
  const [size, searched] = [sizeOf(log), searchedTo.get(channel) ?? 0];
  if (size === searched) return undefined;
  const cursor = readCursor(log, name);
  const from = Math.max(cursor.hookFrom, cursor.wakeFrom, searched < size ? searched : 0);
  let latest: Message | undefined;
  for (const { message } of unreadIn(log, cursor, name, [from, size]))
    if (message.to !== EVERYONE && !NEVER_WAKE.includes(message.type)) latest = message;
  if (!latest) searchedTo.set(channel, size);
  return latest;
}

function lookout(agent: Agent, env: NodeJS.ProcessEnv): Lookout | undefined {
  const store = locateStore(env);
  const seats = seatsOf(store, agent);
  if (seats.length === 0) return undefined;
  function wakeFor(seat: Seated): Wake[] {
    const direct = latestDirect(seat);
    if (!direct) return [];
    const cue = `${tag()} A message is addressed to you. It follows as context; if not, run: ${commandOf(PART_NAME)} poll CHANNEL --new`;
    const reasons = [`${seat.channel} ${direct.id.slice(0, 100)}`];
    const peer = resolveName(direct.from, agent)[0]?.id;
    return [{ cue, reasons, peer, isPersons: direct.from === personsName(env) }];
  }
  const inUse = () => keepSeats(store, seats);
  const paths = seats.map(({ channel }) => openLog(store, channel).path);
  return { paths, keepAlive: inUse, wakes: () => inUse().flatMap(wakeFor) };
}

/** Of a member with a shorter TTL, every call must count as a sign of life. */
const BRIEF_TTL_SECONDS = 120;

function signs(agent: Agent, env: NodeJS.ProcessEnv): Signs {
  const store = locateStore(env);
  const seats = seatsOf(store, agent);
  if (seats.length === 0) return { paths: [store.joins] };
  const registry = readRegistry(store);
  const ttlOf = ({ channel, name }: Seat) => findMember(findChannel(registry, channel), name)?.ttl ?? Infinity;
  return {
    // The registry shows a first peer, who brings the introduction.
    paths: [store.joins, store.registry, ...seats.map(({ channel }) => openLog(store, channel).path)],
    isUrgent: seats.some((seat) => ttlOf(seat) < BRIEF_TTL_SECONDS),
  };
}

export const COMMS: App = {
  parts: [{ name: PART_NAME, attend, lookout, signs }],
  logPath: (env) => join(locateStore(env).root, "comms.log"),
};

// Puts a session's unread messages into its model's context.

/** A message that is larger than this would crowd out everything else, so only its start is shown. */
const MAX_MESSAGE_BYTES = 6000;

function pollLine({ channel, name }: Seat): string {
  return `${commandOf(PART_NAME)} poll ${shellWord(channel)} --as ${shellWord(name)} --new`;
}

/** How to take part, in a few lines. */
function introduction(seats: Seat[], env: NodeJS.ProcessEnv): string {
  const places = seats.map(({ channel, name }) => `${shellWord(name)} in ${shellWord(channel)}`).join(", ");
  const [command, program, typed] = [commandOf(PART_NAME), programName(), invocation(env)];
  const pathNote = typed === program ? "" : `\n"${program}" is not on PATH; type this for it: ${typed}`;
  return `${tag()} You are ${oneLine(places, 500)}, with other agents. Their messages appear here as they arrive.
Post: ${command} send CHANNEL 'TEXT' [--to NAME] [--re ID] [--type question|answer|proposal|ack|attention] (long text: --body-file - <<'EOF')
Ask and wait: ${command} ask CHANNEL 'TEXT' --to NAME --timeout 2m. Members: ${command} status CHANNEL. When finished: ${command} done CHANNEL${pathNote}`;
}

function render({ message, isRepeat }: Unread, seat: Seat): { text: string; isWhole: boolean } {
  const { type, to, id, re } = message;
  const what = `${oneLine(type, 20)} ${oneLine(id, 60)} from ${senderOf(message)} to ${to} in ${seat.channel}`;
  const source = `${isRepeat ? "redelivered, " : ""}${what}${re ? `, re ${re}` : ""}`;
  const body = visible(message.body.slice(0, MAX_MESSAGE_BYTES + 1));
  const isWhole = message.body.length <= MAX_MESSAGE_BYTES && Buffer.byteLength(body) <= MAX_MESSAGE_BYTES;
  const text = fenced(source, isWhole ? body : headWithin(body, MAX_MESSAGE_BYTES / 4 - FENCE_BYTES));
  const note = isWhole
    ? ""
    : `\n${tag()} That is only the start of a long message. Read it whole with: ${pollLine(seat)}`;
  return { text: text + note, isWhole };
}

function earlierLine(seat: Seated): string[] {
  const cursor = readCursor(seat.log, seat.name);
  let count = 0;
  for (const _ of unreadIn(seat.log, cursor, seat.name, [0, cursor.hookFrom])) count++;
  if (count === 0) return [];
  return [`${tag()} ${counted(count, "earlier message")} came before you joined. To read them: ${pollLine(seat)}`];
}

/** The unread messages of `seat`, as many as could fit an answer. With none, no lock is taken. */
function unreadNews(visit: Visit, seat: Seated): News[] {
  if (!mayHaveUnread(seat.log, seat.name, true)) return [];
  // The agent's lock comes first, as for every part, or two of its hooks could wait for each other.
  visit.lock();
  const reading = openReading(seat.log, seat.name, HOOK_LOCK_WAIT_MS);
  visit.atEnd(reading[Symbol.dispose]);
  const lines = new Map<News, { line: Unread; isWhole: boolean }>();
  let shown: { line: Unread; isWhole: boolean }[] | undefined;
  const wholeLines = () => shown?.flatMap(({ line, isWhole }) => (isWhole ? line : [])) ?? [];

  function take(chosen: News[]): boolean {
    if (shown) return true;
    shown = chosen.flatMap((item) => lines.get(item) ?? []);
    reading.begin(wholeLines());
    return true;
  }

  function commit(): void {
    // A long message stays unread for `poll`, but hooks go on past it.
    reading.cursor.hookFrom = shown?.findLast(({ isWhole }) => !isWhole)?.line.end ?? reading.cursor.hookFrom;
    reading.commit(wholeLines());
  }

  let room = CONTEXT_BYTES;
  for (const line of reading.unread(reading.cursor.hookFrom)) {
    const { text, isWhole } = render(line, seat);
    lines.set({ urgency: URGENCY.channel, text, take, commit }, { line, isWhole });
    room -= Buffer.byteLength(text);
    if (room < 0) break;
  }
  // What was for others is passed all the same.
  if (lines.size === 0) reading.commit();
  return [...lines.keys()];
}
