import { hostname } from "node:os";
import { agentOfCaller, type Caller, findCaller } from "../agents/client.ts";
import { findNamed, personsName } from "../agents/names.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { type Agent, isGone, liveAgents } from "../agents/record.ts";
import { releasedKeyOf } from "../agents/released.ts";
import { whyNotWoken } from "../agents/turn.ts";
import { currentFolder } from "../base/checkout.ts";
import { Failure } from "../base/errors.ts";
import { isBehindFrontDoor } from "../base/launch.ts";
import { hostNamed } from "../clients/all.ts";
import { gapsIn, readCursor, withReading } from "./cursor.ts";
import { openLog, readMessages, sizeOf } from "./log.ts";
import { isStillIn, type JoinDetails, joinChannel } from "./membership.ts";
import { findChannel, findMember, readRegistry, withRegistry } from "./registry.ts";
import { isAnothersSeat, leaveNewSeat, newSeats, type Seat, seatNotesOf, seatsOf, withSeats } from "./seats.ts";
import { checkName, type Store } from "./store.ts";

/** Behind the front door, a person who gives a live agent's name acts as that agent. */
function callerNamed(name: string | undefined): Caller | undefined {
  const agent = name && isBehindFrontDoor() ? findNamed(name, whereIs(currentFolder())) : undefined;
  if (!agent || isGone(agent)) return undefined;
  const host = hostNamed(agent.host);
  return {
    host,
    sessionId: host.holdsSessionId ? agent.session_id : "",
    process: agent.client,
    isKnownSubagent: false,
  };
}

async function findSeated(store: Store, env: NodeJS.ProcessEnv, as?: string) {
  const caller = (await findCaller(env)) ?? callerNamed(as);
  const agent = caller && agentOfCaller(caller);
  const seats = caller ? withSeats(seatNotesOf(agent).seats, newSeats(store, releasedKeyOf(caller))) : [];
  return { caller, agent, seats };
}

/**
 * The agent's one name, for a channel that it has no seat in. A chosen name is unique only in its repository and a given
 * one only on its machine, so where another has it, the first free of the longer forms serves.
 */
export function freeNameOf(store: Store, agent: Agent, channel: string): string | undefined {
  if (!agent.name) return undefined;
  const entry = findChannel(readRegistry(store), channel);
  const isFree = (name: string) =>
    !findMember(entry, name)?.relayedFrom && !isAnothersSeat(store, agent, channel, name);
  return [agent.name, agent.given_name ?? agent.name].find(isFree) ?? `${agent.given_name}@${hostname()}`;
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
  const { caller, agent, seats } = await findSeated(store, env);
  if (caller?.isKnownSubagent) return undefined;
  const seated = seats.find((seat) => seat.channel === channel)?.name;
  const { COMMS_AS: stated } = env;
  const isInherited =
    stated &&
    stated !== seated &&
    caller &&
    ((seated && caller.host.isShared) || (agent && isAnothersSeat(store, agent, channel, stated)));
  const person = !caller && isBehindFrontDoor() ? personsName(env) : undefined;
  const name = (!isInherited && stated) || seated || (agent && freeNameOf(store, agent, channel)) || person;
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
  const { caller, agent, seats } = await findSeated(store, env, name);
  const held = seats.find((seat) => seat.channel === channel);
  const isSeated = held && isStillIn(findMember(findChannel(readRegistry(store), channel), held.name));
  const isChild = caller?.isKnownSubagent || seats.some((seat) => seat.name === details.parent);
  if (!caller || isSeated || isChild) return void joinChannel(store, channel, name, details);

  const follows = agent && name === freeNameOf(store, agent, channel) ? agent.name : undefined;
  leaveNewSeat(store, caller, { ...joinAndSit(store, channel, name, details), follows });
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
  const name = freeNameOf(store, agent, channel) ?? former;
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
