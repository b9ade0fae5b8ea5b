/** What comms does for an agent: keeps it alive in its channels, gives it its messages, and wakes it for them. */
import { join } from "node:path";
import type { Signs } from "../agents/calm.ts";
import { type App, type Lookout, type News, type Offer, type Part, URGENCY, type Visit } from "../agents/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS, keyOf, updateAgent, withNotes } from "../agents/record.ts";
import { listReleased } from "../agents/released.ts";
import { ourCommandsIn } from "../agents/turn.ts";
import { eachReporting } from "../base/errors.ts";
import { introduction, offerUnread, voiceFor } from "./context.ts";
import { readCursor, unreadIn } from "./cursor.ts";
import { joinAndSit, renameSeat } from "./identity.ts";
import { openLog, sizeOf } from "./log.ts";
import { keepAlive } from "./membership.ts";
import { EVERYONE } from "./message.ts";
import { findChannel, findMember, readRegistry } from "./registry.ts";
import {
  forgetNewSeats,
  isAnothersSeat,
  joinsKeyOf,
  newSeats,
  PART_NAME,
  type Seat,
  type SeatNotes,
  seatNotesOf,
  seatsOf,
  withSeats,
} from "./seats.ts";
import { locateStore, logPath, type Store } from "./store.ts";

const NEVER_WAKE = ["ack", "done"];

function noteSeats(visit: Visit, change: (notes: SeatNotes) => Partial<SeatNotes>): void {
  visit.change((agent) => withNotes(agent, PART_NAME, { ...seatNotesOf(agent), ...change(seatNotesOf(agent)) }));
}

/** Moves what `join` left into the record. A shell command cannot always tell that it runs in a subagent; a hook can. */
function takeNewSeats(store: Store, visit: Visit): void {
  const { agent, event, isAside } = visit;
  const seats = newSeats(store, joinsKeyOf(agent));
  const hasJoined = () =>
    event.moment === "afterTool" && ourCommandsIn(event.tool?.line ?? "").some((words) => words.includes("join"));
  if (seats.length === 0 || (isAside && !hasJoined())) return;
  if (!isAside) {
    const seat = (latest: Agent) =>
      withNotes(latest, PART_NAME, { seats: withSeats(seatNotesOf(latest).seats, seats) });
    updateAgent(keyOf(agent), seat);
    visit.change(seat);
  }
  forgetNewSeats(store, joinsKeyOf(agent), seats);
}

/** Joins the channel that the session's environment names. A client that an agent starts inherits that, and stays out. */
function joinAsDispatched(store: Store, visit: Visit): void {
  const { agent, env } = visit;
  const { CATALYST_COMMS_CHANNEL: channel, COMMS_AS: name } = env;
  // A shared client hands the first terminal's variables to every session.
  if (!channel || !name || agent.is_shared || seatNotesOf(agent).seats.some((seat) => seat.channel === channel)) return;
  if (isAnothersSeat(store, agent, channel, name)) return;
  const seat = joinAndSit(store, channel, name, { orch: env.COMMS_ORCH });
  noteSeats(visit, ({ seats }) => ({ seats: withSeats(seats, [seat]) }));
}

/** A name that another agent took while this one was away is no longer its own, and a seat follows a change of name. */
function checkSeats(store: Store, visit: Visit): void {
  const { agent } = visit;
  const kept = seatNotesOf(agent).seats.filter(({ channel, name }) => !isAnothersSeat(store, agent, channel, name));
  const renamed = (seat: Seat) =>
    seat.follows && agent.name && seat.follows !== agent.name ? renameSeat(store, agent, seat) : seat;
  const seats = kept.map(renamed);
  if (agent.notes[PART_NAME]) noteSeats(visit, () => ({ seats }));
}

/** The seats that are still in use, kept alive, with their channels. Trouble in one channel stops no other. */
function keepSeats(store: Store, seats: Seat[], report: (problem: string) => void) {
  const keep = (seat: Seat) => {
    const channel = keepAlive(store, seat.channel, seat.name, HOOK_LOCK_WAIT_MS);
    return channel ? [{ seat, channel }] : [];
  };
  return eachReporting(seats, keep, report).flat();
}

async function attend(visit: Visit): Promise<News[]> {
  const { event, env } = visit;
  const store = locateStore(env);
  if (event.moment === "end" || event.moment === "beforeTool") return [];
  const hasArrived = visit.hasArrived(PART_NAME);
  takeNewSeats(store, visit);
  if (hasArrived) checkSeats(store, visit);
  if (hasArrived) joinAsDispatched(store, visit);
  const notes = seatNotesOf(visit.agent);
  const kept = keepSeats(store, notes.seats, visit.log);
  if (!visit.takesContext || kept.length === 0) return [];

  const seats = kept.map(({ seat }) => seat);
  const hasPeers = kept.some(({ channel }) => channel.participants.length > 1);
  const isIntroducing = hasPeers && (notes.introducedIn !== event.sessionId || event.cause === "compact");
  function offer(room: number): Offer | undefined {
    const lead = isIntroducing ? [introduction(seats, voiceFor(visit.agent), env)] : [];
    const made = offerUnread(store, visit, seats, lead, room);
    if (!made || (!isIntroducing && seats.every((seat) => seat.knowsOfEarlier))) return made;
    const told = (seat: Seat) =>
      seats.some(({ channel }) => channel === seat.channel) ? { ...seat, knowsOfEarlier: true } : seat;
    const commit = () => {
      made.commit?.();
      noteSeats(visit, (latest) => ({
        seats: latest.seats.map(told),
        introducedIn: isIntroducing ? event.sessionId : latest.introducedIn,
      }));
    };
    return { ...made, commit };
  }
  return [{ urgency: URGENCY.channel, offer }];
}

/** Unread broadcasts pile up while an agent rests, and need be looked at only once: by channel, how far none was direct. */
const searchedTo = new Map<string, number>();

/** A name for the latest unread message that is addressed to `seat` by name, if there is one. */
function latestDirect(store: Store, { channel, name }: Seat): string[] {
  const log = openLog(store, channel);
  const [size, searched] = [sizeOf(log), searchedTo.get(channel) ?? 0];
  if (size === searched) return [];
  const cursor = readCursor(store, log, name);
  const from = Math.max(cursor.hookFrom, cursor.wakeFrom, searched < size ? searched : 0);
  let latest: string[] = [];
  for (const { message } of unreadIn(log, cursor, name, [from, size])) {
    if (message.to !== EVERYONE && !NEVER_WAKE.includes(message.type))
      latest = [`${channel} ${message.id.slice(0, 100)}`];
  }
  if (latest.length === 0) searchedTo.set(channel, size);
  return latest;
}

function lookout(agent: Agent, env: NodeJS.ProcessEnv): Lookout | undefined {
  const store = locateStore(env);
  const seats = seatsOf(store, agent);
  // The waiter may start before the hook that joins a dispatched session.
  if (seats.length === 0 && !(env.CATALYST_COMMS_CHANNEL && env.COMMS_AS)) return undefined;
  const { tag, command } = voiceFor(agent);
  const cue = `${tag} A message is addressed to you. It follows as context; if not, run: ${command} poll CHANNEL --new`;
  const inUse = () => keepSeats(store, seats, () => {}).map(({ seat }) => seat);
  return {
    paths: seats.map(({ channel }) => logPath(store, channel)),
    keepAlive: inUse,
    wakes: () => [{ cue, reasons: inUse().flatMap((seat) => latestDirect(store, seat)) }],
  };
}

/** Of a member with a shorter TTL, every call must count as a sign of life. */
const BRIEF_TTL_SECONDS = 120;

function signs(agent: Agent, env: NodeJS.ProcessEnv): Signs {
  const store = locateStore(env);
  const seats = seatsOf(store, agent);
  if (seats.length === 0) return { paths: [store.sessions] };
  const registry = readRegistry(store);
  const ttlOf = ({ channel, name }: Seat) => findMember(findChannel(registry, channel), name)?.ttl ?? Infinity;
  return {
    // The registry shows a first peer, who brings the introduction.
    paths: [store.sessions, store.registry, ...seats.map(({ channel }) => logPath(store, channel))],
    isUrgent: seats.some((seat) => ttlOf(seat) < BRIEF_TTL_SECONDS),
  };
}

export const channelsPart: Part = {
  name: PART_NAME,
  hooks: [],
  attend,
  lookout,
  signs,
  released: (_, env) => listReleased(locateStore(env).sessions, PART_NAME),
  addressesOf: (agent, env) => seatsOf(locateStore(env), agent).map(({ name }) => name),
  folders: (env) => [locateStore(env).root],
};

export const COMMS: App = {
  name: PART_NAME,
  parts: [channelsPart],
  logPath: (env) => join(locateStore(env).root, "comms.log"),
};
