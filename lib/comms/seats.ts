/**
 * Which member an agent is in each channel. That is kept in its record, but a sandbox may let a shell command write only
 * the store. So `join` leaves the new seat in `sessions/` there, for the next hook to move.
 */
import { join } from "node:path";
import type { Caller } from "../agents/client.ts";
import { type Agent, liveAgents, notesOf } from "../agents/record.ts";
import { readReleased, releasedKeyOf } from "../agents/released.ts";
import { makeDirectory, removeFile, replaceJson } from "../base/files.ts";
import { withLock } from "../base/lock.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { hostNamed } from "../clients/all.ts";
import type { Store } from "./store.ts";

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

export function joinsKeyOf({ host, session_id, client }: Agent): string {
  return releasedKeyOf({ host: hostNamed(host), sessionId: session_id, process: client });
}

/** The seats under `key` that no hook has moved yet. */
export function newSeats(store: Store, key: string): Seat[] {
  return seatNotesOf(readReleased(store.sessions, key, PART_NAME)).seats;
}

export function leaveNewSeat(store: Store, caller: Caller, seat: Seat): void {
  const path = join(store.sessions, `${releasedKeyOf(caller)}.json`);
  makeDirectory(store.sessions);
  withLock(`${path}.lock`, (lock) => {
    const blank = { host: caller.host.name, session_id: "", client: "", cwd: "", phase: "busy", phase_at: 0, wakes: 0 };
    const own = { seats: withSeats(newSeats(store, releasedKeyOf(caller)), [seat]) };
    replaceJson(path, { ...blank, own }, { lock });
  });
}

/** Forgets the `seats` under `key`. A join that came meanwhile stays. */
export function forgetNewSeats(store: Store, key: string, seats: Seat[]): void {
  const path = join(store.sessions, `${key}.json`);
  withLock(`${path}.lock`, () => JSON.stringify(newSeats(store, key)) === JSON.stringify(seats) && removeFile(path));
}

export function seatsOf(store: Store, agent: Agent): Seat[] {
  return withSeats(seatNotesOf(agent).seats, newSeats(store, joinsKeyOf(agent)));
}

/** Whether a live agent other than `agent` is the member `name` of `channel`. */
export function isAnothersSeat(store: Store, agent: Agent | undefined, channel: string, name: string): boolean {
  const isIt = (seat: Seat) => seat.channel === channel && seat.name === name;
  return liveAgents().some((other) => other.id !== agent?.id && seatsOf(store, other).some(isIt));
}
