/** Which member a host session is in each channel, shared by the session's hooks and its shell commands. */
import * as z from "zod/mini";
import { Failure } from "../errors.ts";
import { findCaller } from "../hosts/client.ts";
import {
  callerKey,
  isOver,
  listSessions,
  newSession,
  readSession,
  type Sessions,
  updateSession,
} from "../hosts/session.ts";
import { whyNotWoken } from "../hosts/turn.ts";
import { type Parsed, schema } from "../schema.ts";
import { gapsIn, withReading } from "./cursor.ts";
import { openLog, readMessages, sizeOf } from "./log.ts";
import { isStillIn, type JoinDetails, joinChannel } from "./membership.ts";
import { findChannel, findMember, readRegistry } from "./registry.ts";
import { checkName, type Store } from "./store.ts";

const seatsSchema = schema(() =>
  z.looseObject({
    seats: z.array(
      z.looseObject({
        channel: z.string(),
        name: z.string(),
        /** False until a hook has seen that it was the session's main agent that joined, not a subagent. */
        isConfirmed: z.boolean(),
        /** Whether the agent has been told how many messages came before it joined. */
        knowsOfEarlier: z.boolean(),
      }),
    ),
    /** The session id whose context holds the introduction. */
    introducedIn: z.optional(z.string()),
  }),
);

export type Seats = Parsed<typeof seatsSchema>;
export type Seat = Seats["seats"][number];

export function sessionsOf(store: Store): Sessions<Seats> {
  return { directory: store.sessions, shape: seatsSchema };
}

/** A session has one seat in a channel. */
export function withSeat(own: Seats, seat: Seat): Seats {
  return { ...own, seats: [...own.seats.filter(({ channel }) => channel !== seat.channel), seat] };
}

/**
 * The name that a command acts under: `--as`, else `COMMS_AS`, else the one that its session joined `channel` with.
 * In Codex the session's comes before the variable, which may be inherited from another terminal through the daemon.
 */
export async function findName(
  store: Store,
  channel: string,
  given: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  if (given !== undefined) return checkName(given);
  const caller = await findCaller(env);
  if (caller?.isKnownSubagent) return undefined;
  const seats = caller && readSession(sessionsOf(store), callerKey(caller))?.own.seats;
  const seated = seats?.find((seat) => seat.channel === channel)?.name;
  const name = caller?.host === "codex" ? seated || env.COMMS_AS : env.COMMS_AS || seated;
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
    return { channel, name, isConfirmed: false, knowsOfEarlier: gapsIn(cursor, 0, cursor.hookFrom).length === 0 };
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
  const caller = await findCaller(env);
  const seats = (caller && readSession(sessionsOf(store), callerKey(caller))?.own.seats) ?? [];
  const held = seats.find((seat) => seat.channel === channel);
  const isSeated = held && isStillIn(findMember(findChannel(readRegistry(store), channel), held.name));
  const isChild = caller?.isKnownSubagent || seats.some((seat) => seat.name === details.parent);
  if (!caller || isSeated || isChild) return void joinChannel(store, channel, name, details);

  const seat = joinAndSit(store, channel, name, details);
  updateSession(sessionsOf(store), callerKey(caller), (session = newSession<Seats>(caller.host, { seats: [] })) => ({
    ...session,
    own: withSeat(session.own, seat),
  }));
}

/** The seats of the running sessions that a message would not wake now, each with the reason. */
export function heldSeats(store: Store): (Seat & { reason: string })[] {
  return listSessions(sessionsOf(store)).flatMap(({ session }) => {
    const reason = !isOver(session) && whyNotWoken(session);
    return reason ? session.own.seats.map((seat) => ({ ...seat, reason })) : [];
  });
}
