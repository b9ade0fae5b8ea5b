/**
 * Which member an agent is in each channel. That is kept in its record, but a sandbox may let a shell command write only
 * the store. So `join` leaves the new seat in `joins/` there, for the next hook to move.
 */

import { join } from "node:path";
import { agentOfShell, findShell } from "../agents/client.ts";
import { namesOfAgent } from "../agents/names.ts";
import { teamAt, whereIs } from "../agents/place.ts";
import { type Agent, liveAgents, notesOf } from "../agents/record.ts";
import { currentFolder } from "../base/checkout.ts";
import { readDisposableJson, replaceJson } from "../base/files.ts";
import { acquireLock } from "../base/lock.ts";
import { thisMachine } from "../base/platform.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { gapsIn, openReading, readCursor } from "./cursor.ts";
import { type Log, readMessages, sizeOf } from "./log.ts";
import {
  channelOf,
  findMember,
  isStillIn,
  type JoinDetails,
  joinChannel,
  type Speaker,
  updateMember,
} from "./registry.ts";
import { checkName, type Store } from "./store.ts";

export const PART_NAME = "comms";

const notesSchema = schema((z) => {
  const seat = z.looseObject({
    channel: z.string(),
    name: z.string(),
    /** Whether the agent has been told how many messages came before it joined. */
    knowsOfEarlier: z.boolean(),
    /** The agent's name when it joined under that, so that the seat can follow a change. */
    follows: z.optional(z.string()),
  });
  // `introducedIn` is the session id whose context holds the introduction.
  return z.looseObject({ seats: z.array(seat), introducedIn: z.optional(z.string()) });
});

export type SeatNotes = Parsed<typeof notesSchema>;
export type Seat = SeatNotes["seats"][number];
export type TakenSeat = Seat & { agent: Agent };

export function seatNotesOf(agent: Agent | undefined): SeatNotes {
  return notesOf(agent, PART_NAME, notesSchema) ?? { seats: [] };
}

/** An agent has one seat in a channel. */
export function withSeats(seats: Seat[], added: Seat[]): Seat[] {
  return [...seats.filter((seat) => !added.some(({ channel }) => channel === seat.channel)), ...added];
}

/** A shell knows its session by its id or, where the client gives it none, by the client's process. */
function joinsPath(store: Store, host: string, sessionId: string, process = ""): string {
  return join(store.joins, `${host}-${sessionId || process.split(".", 3).join(".")}.json`);
}

export function joinsPathsOf(store: Store, { host, session_id, client }: Agent): string[] {
  return [joinsPath(store, host, session_id), ...(client ? [joinsPath(store, host, "", client)] : [])];
}

/** The seats at `path` that no hook has moved yet. */
export function newSeats(path: string): Seat[] {
  return readDisposableJson(path, notesSchema)?.seats ?? [];
}

export function seatsOf(store: Store, agent: Agent): Seat[] {
  return joinsPathsOf(store, agent).map(newSeats).reduce(withSeats, seatNotesOf(agent).seats);
}

/** The seats of all the live agents. */
export function takenSeats(store: Store): TakenSeat[] {
  return liveAgents().flatMap((agent) => seatsOf(store, agent).map((seat) => ({ ...seat, agent })));
}

/** The live agents that are the member `name` of the channel. */
export function agentsSeatedAs({ store, channel }: Log, name: string): Agent[] {
  return takenSeats(store).flatMap((seat) => (seat.channel === channel && seat.name === name ? seat.agent : []));
}

export function isAnothersSeat(log: Log, name: string, agent: Agent): boolean {
  return agentsSeatedAs(log, name).some(({ id }) => id !== agent.id);
}

/** The session behind a command, its seats, and where it leaves a new one. A person who gives a live agent's name acts as that. */
function findSeated({ store, channel }: Log, env: NodeJS.ProcessEnv, as?: string) {
  const shell = findShell(env);
  const named = () => (as ? teamAt(whereIs(currentFolder())).find(({ name }) => name === as) : undefined);
  const agent = shell ? agentOfShell(shell) : named();
  const path = agent
    ? joinsPath(store, agent.host, agent.session_id)
    : shell && joinsPath(store, shell.host.name, shell.sessionId, shell.process);
  const seats = agent ? seatsOf(store, agent) : path ? newSeats(path) : [];
  return { shell, agent, path, seats, seated: seats.find((seat) => seat.channel === channel)?.name };
}

/**
 * The agent's one name, for a channel that it has no seat in. A chosen name is unique only in its repository and a given
 * one only on its machine, so where another has it, the first free of the longer forms serves.
 */
function freeNameOf(log: Log, agent: Agent): string {
  const channel = channelOf(log);
  const isFree = (name: string) => !findMember(channel, name)?.relayedFrom && !isAnothersSeat(log, name, agent);
  return [agent.name, agent.given_name].find(isFree) ?? `${agent.given_name}@${thisMachine().name}`;
}

/**
 * A command acts under `--as`, else `COMMS_AS`, else the name that its session joined the channel with, else its agent's own.
 * The variable may be inherited, so it yields to a seat under a shared client, and never names a member that another live agent is.
 */
export function findSpeaker(log: Log, as: string | undefined, env: NodeJS.ProcessEnv): Speaker | undefined {
  const { shell, agent, seated } = findSeated(log, env);
  const stated = env.COMMS_AS;
  const isInherited = (name: string) =>
    name !== seated && ((seated && shell?.host.isShared) || (agent && isAnothersSeat(log, name, agent)));
  const own = () => (stated && !isInherited(stated) ? stated : seated || (agent && freeNameOf(log, agent)));
  const name = as ?? (shell?.isKnownSubagent ? undefined : own());
  if (name === undefined) return undefined;
  const isOwn = !agent || name === seated || namesOfAgent(agent).includes(name.replace(/@.*/, ""));
  return { log, name: checkName(name), sentBy: isOwn ? undefined : agent.name };
}

/** Joins the channel, and returns the seat that a session would have there. Hooks deliver from the moment of joining. */
export function joinAndSit(log: Log, name: string, details: JoinDetails): Seat {
  const { member, joinedAt } = joinChannel(log, name, details);
  function firstSinceJoining(): number {
    const joined = Date.parse(member.joined);
    for (const { message, start } of readMessages(log)) if (!(Date.parse(message.ts) < joined)) return start;
    return sizeOf(log);
  }
  using reading = openReading(log, name);
  const { cursor } = reading;
  cursor.hookFrom ||= joinedAt ?? firstSinceJoining();
  reading.commit();
  return { channel: log.channel, name, knowsOfEarlier: gapsIn(cursor, 0, cursor.hookFrom).length === 0 };
}

/** Joins the channel. From a session's shell, that also makes `name` the session's own there, unless it has one. */
export function joinFromShell({ log, name }: Speaker, details: JoinDetails, env: NodeJS.ProcessEnv) {
  const { shell, agent, path, seats, seated } = findSeated(log, env, name);
  const isSeated = seated && isStillIn(findMember(channelOf(log), seated));
  const isChild = shell?.isKnownSubagent || seats.some((seat) => seat.name === details.parent);
  if (!path || isSeated || isChild) return void joinChannel(log, name, details);

  const follows = agent && name === freeNameOf(log, agent) ? agent.name : undefined;
  const seat = { ...joinAndSit(log, name, details), follows };
  using lock = acquireLock(`${path}.lock`);
  replaceJson(path, { seats: withSeats(newSeats(path), [seat]) }, { lock });
}

/** `seat` under the agent's present name. What it has read stays read, and its earlier name still reaches it. */
export function renameSeat(log: Log, seat: Seat, agent: Agent): Seat {
  const name = freeNameOf(log, agent);
  if (name !== seat.name) {
    const cursor = readCursor(log, seat.name);
    const formerly = [...new Set([...(cursor.formerly ?? []), seat.name])].filter((known) => known !== name);
    using reading = openReading(log, name);
    Object.assign(reading.cursor, cursor, { formerly });
    reading.commit();
    updateMember(log, seat.name, (member, channel) => {
      channel.participants = channel.participants.filter((other) => other.name !== name);
      Object.assign(member, { name, formerly });
    });
  }
  return { ...seat, name, follows: agent.name };
}
