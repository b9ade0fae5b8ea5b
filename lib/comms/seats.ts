/**
 * Which member an agent is in each channel. That is kept in its record, but a sandbox may let a shell command write only
 * the store. So `join` leaves the new seat in `joins/` there, for the next hook to move.
 */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { agentOfShell, findShell } from "../agents/client.ts";
import { namesOfAgent } from "../agents/names.ts";
import { teamAt, teamOf, whereIs } from "../agents/place.ts";
import { type Agent, liveAgents, notesOf } from "../agents/record.ts";
import { whyNotWoken } from "../agents/turn.ts";
import { currentFolder } from "../base/checkout.ts";
import { Failure } from "../base/errors.ts";
import { makeDirectory, readDisposableJson, removeFile, replaceJson } from "../base/files.ts";
import { withLock } from "../base/lock.ts";
import { thisMachine } from "../base/platform.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { gapsIn, readCursor, withReading } from "./cursor.ts";
import { openLog, readMessages, sizeOf } from "./log.ts";
import {
  findChannel,
  findMember,
  isStillIn,
  type JoinDetails,
  joinChannel,
  readRegistry,
  withRegistry,
} from "./registry.ts";
import { checkName, type Store } from "./store.ts";

export const PART_NAME = "comms";

const notesSchema = schema((z) =>
  z.looseObject({
    seats: z.array(
      z.looseObject({
        channel: z.string(),
        name: z.string(),
        /** Whether the agent has been told how many messages came before it joined. */
        knowsOfEarlier: z.boolean(),
        /** The agent's name when it joined under that, so that the seat can follow a change. */
        follows: z.optional(z.string()),
      }),
    ),
    /** The session id whose context holds the introduction. */
    introducedIn: z.optional(z.string()),
  }),
);

export type SeatNotes = Parsed<typeof notesSchema>;
export type Seat = SeatNotes["seats"][number];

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
  return (existsSync(path) && readDisposableJson(path, notesSchema)?.seats) || [];
}

function leaveNewSeat(path: string, seat: Seat): void {
  makeDirectory(dirname(path));
  withLock(`${path}.lock`, (lock) => replaceJson(path, { seats: withSeats(newSeats(path), [seat]) }, { lock }));
}

/** Forgets the `seats` at `path`. A join that came meanwhile stays. */
export function forgetNewSeats(path: string, seats: Seat[]): void {
  withLock(`${path}.lock`, () => JSON.stringify(newSeats(path)) === JSON.stringify(seats) && removeFile(path));
}

export function seatsOf(store: Store, agent: Agent): Seat[] {
  return joinsPathsOf(store, agent).map(newSeats).reduce(withSeats, seatNotesOf(agent).seats);
}

/** Whether a live agent other than `agent` is the member `name` of `channel`. */
export function isAnothersSeat(store: Store, agent: Agent | undefined, channel: string, name: string): boolean {
  const isIt = (seat: Seat) => seat.channel === channel && seat.name === name;
  return liveAgents().some((other) => other.id !== agent?.id && seatsOf(store, other).some(isIt));
}

/** The session behind a command, its seats, and where it leaves a new one. A person who gives a live agent's name acts as that. */
async function findSeated(store: Store, env: NodeJS.ProcessEnv, as?: string) {
  const shell = await findShell(env);
  const named = () => (as ? teamAt(whereIs(currentFolder())).find(({ name }) => name === as) : undefined);
  const agent = shell ? agentOfShell(shell) : named();
  const path = agent
    ? joinsPath(store, agent.host, agent.session_id)
    : shell && joinsPath(store, shell.host.name, shell.sessionId, shell.process);
  return { shell, agent, path, seats: agent ? seatsOf(store, agent) : path ? newSeats(path) : [] };
}

/** The agent whose shell this is, if it posts under a name that is not its own, as `--as` allows. */
export async function trueSender(
  store: Store,
  channel: string,
  name: string,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const { agent, seats } = await findSeated(store, env);
  const isOwn = seats.some((seat) => seat.channel === channel && seat.name === name);
  return agent && !isOwn && !namesOfAgent(agent).includes(name.replace(/@.*/, "")) ? agent.name : undefined;
}

/**
 * The agent's one name, for a channel that it has no seat in. A chosen name is unique only in its repository and a given
 * one only on its machine, so where another has it, the first free of the longer forms serves.
 */
function freeNameOf(store: Store, agent: Agent, channel: string): string {
  const entry = findChannel(readRegistry(store), channel);
  const isFree = (name: string) =>
    !findMember(entry, name)?.relayedFrom && !isAnothersSeat(store, agent, channel, name);
  return [agent.name, agent.given_name].find(isFree) ?? `${agent.given_name}@${thisMachine().name}`;
}

/**
 * The name that a command acts under: `--as`, else `COMMS_AS`, else the one that its session joined `channel` with, else
 * its agent's own. The variable may be inherited, so it yields to a seat under a shared client, and never names a
 * member that another live agent is.
 */
export async function findName(
  store: Store,
  channel: string,
  given: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  if (given !== undefined) return checkName(given);
  const { shell, agent, seats } = await findSeated(store, env);
  if (shell?.isKnownSubagent) return undefined;
  const seated = seats.find((seat) => seat.channel === channel)?.name;
  const { COMMS_AS: stated } = env;
  const isInherited =
    stated &&
    stated !== seated &&
    shell &&
    ((seated && shell.host.isShared) || (agent && isAnothersSeat(store, agent, channel, stated)));

  const name = (!isInherited && stated) || seated || (agent && freeNameOf(store, agent, channel));
  return name ? checkName(name) : undefined;
}

export async function requireName(
  store: Store,
  channel: string,
  given: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  const name = await findName(store, channel, given, env);
  if (name === undefined) throw new Failure("Missing --as (or COMMS_AS): the name to act under");
  return name;
}

/** Has hooks deliver from the moment `name` joined: at byte `joinedAt` if that is known, else by the time `joined`. */
function takeSeat(store: Store, channel: string, name: string, joined: string, joinedAt: number | undefined): Seat {
  const log = openLog(store, channel);
  const firstSinceJoining = () => {
    for (const { message, start } of readMessages(log))
      if (!(Date.parse(message.ts) < Date.parse(joined))) return start;
    return sizeOf(log);
  };
  return withReading(store, log, name, ({ cursor }) => {
    cursor.hookFrom ||= joinedAt ?? firstSinceJoining();
    return { channel, name, knowsOfEarlier: gapsIn(cursor, 0, cursor.hookFrom).length === 0 };
  });
}

/** Joins `channel`, and returns the seat that a session would have there. */
export function joinAndSit(store: Store, channel: string, name: string, details: JoinDetails): Seat {
  const { member, joinedAt } = joinChannel(store, channel, name, details);
  return takeSeat(store, channel, name, member.joined, joinedAt);
}

/** Joins `channel`. From a session's shell, that also makes `name` the session's own there, unless it has one. */
export async function joinFromShell(
  store: Store,
  channel: string,
  name: string,
  details: JoinDetails,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const { shell, agent, path, seats } = await findSeated(store, env, name);
  const held = seats.find((seat) => seat.channel === channel);
  const isSeated = held && isStillIn(findMember(findChannel(readRegistry(store), channel), held.name));
  const isChild = shell?.isKnownSubagent || seats.some((seat) => seat.name === details.parent);
  if (!path || isSeated || isChild) return void joinChannel(store, channel, name, details);

  const follows = agent && name === freeNameOf(store, agent, channel) ? agent.name : undefined;
  leaveNewSeat(path, { ...joinAndSit(store, channel, name, details), follows });
}

/** The seats of the running sessions that a message would not wake now, each with the reason. */
export function heldSeats(): (Seat & { reason: string })[] {
  return liveAgents().flatMap((agent) => {
    const reason = whyNotWoken(agent);
    return reason ? seatNotesOf(agent).seats.map((seat) => ({ ...seat, reason })) : [];
  });
}

/** `seat` under the agent's present name. What it has read stays read, and its earlier name still reaches it. */
export function renameSeat(store: Store, agent: Agent, seat: Seat): Seat {
  const { channel, name: former } = seat;
  const name = freeNameOf(store, agent, channel);
  if (name === former) return { ...seat, follows: agent.name };
  const log = openLog(store, channel);
  const cursor = readCursor(store, log, former);
  const formerly = [...new Set([...(cursor.formerly ?? []), former])].filter((known) => known !== name);
  withReading(store, log, name, (reading) => Object.assign(reading.cursor, { ...cursor, formerly }));
  withRegistry(store, (registry) => {
    const entry = findChannel(registry, channel);
    const member = findMember(entry, former);
    if (!entry || !member) return;
    entry.participants = entry.participants.filter((other) => other.name !== name);
    Object.assign(member, { name, formerly });
    registry.save(entry);
  });
  return { ...seat, name, follows: agent.name };
}

/** What the member `name` of `channel` is called in a wait: by its agent's id if it has one, since a ring may leave the channel. */
export function waiterNamed(store: Store, channel: string, name: string): string {
  const agents = liveAgents();
  const seated = agents.find((agent) =>
    seatsOf(store, agent).some((seat) => seat.channel === channel && seat.name === name),
  );
  const team = teamOf(whereIs(currentFolder()));
  return (seated ?? agents.find((agent) => agent.name === name && teamOf(agent) === team))?.id ?? name;
}
