/** The locks that are held, for whatever shows them. */

import { oneLine } from "../base/display.ts";
import { timestamp } from "../base/time.ts";
import type { Settings } from "../watch-hooks/settings.ts";
import { few } from "../watch-hooks/wording.ts";
import { deadlineOf, entryOf, viewQueue } from "./queue.ts";
import { isCommand, isHolder, type Ticket, ticketsFor } from "./tickets.ts";
import { describeParty } from "./wording.ts";

/** One who holds a lock or waits for it. */
export interface Party {
  /** The agent's id, or null for a person. */
  agent: string | null;
  name: string;
  why: string;
  since: string;
  /** When it loses the lock unless it acts. Null for a command, and in the queue. */
  until: string | null;
  /** It holds the lock, or will, for the life of a command. */
  command: boolean;
}

export interface LockState {
  name: string;
  /** The repository, as `teamOf` gives it, or null for a lock on the whole machine. */
  team: string | null;
  slots: number;
  holders: Party[];
  queue: Party[];
}

export function partyOf(settings: Settings, ticket: Ticket): Party {
  const { owner, why, since } = ticket;
  const [entry, deadline] = [owner.session ? entryOf(settings, owner) : undefined, deadlineOf(ticket)];
  return {
    agent: owner.session ? owner.id : null,
    name: entry?.name ?? owner.name,
    why,
    since: timestamp(since),
    until: deadline === undefined ? null : timestamp(deadline),
    command: isCommand(ticket),
  };
}

/**
 * Every lock on this machine that someone holds. Writes nothing.
 *
 * @throws {CorruptFile} If their file does not parse.
 */
export function listLocks(settings: Settings): LockState[] {
  const { tickets } = viewQueue(settings);
  const firsts = tickets.filter((ticket) => ticket.name && ticketsFor(tickets, ticket)[0] === ticket);
  return firsts.map((first) => {
    const all = ticketsFor(tickets, first);
    return {
      name: first.name,
      team: first.team ?? null,
      slots: Math.min(...all.filter(isHolder).map(({ slots }) => slots)),
      holders: all.filter(isHolder).map((ticket) => partyOf(settings, ticket)),
      queue: all.filter((ticket) => !isHolder(ticket)).map((ticket) => partyOf(settings, ticket)),
    };
  });
}

/** Each lock on a line, with its holders and its queue below. */
export function describeLocks(locks: LockState[]): string {
  const lines = locks.flatMap(({ name, team, slots, holders, queue }) => [
    `${oneLine(name)}${team === null ? " (global)" : ""}${slots > 1 ? `, ${slots} slots` : ""}`,
    ...holders.map((party) => `  held by ${describeParty(party)}`),
    ...(queue.length > 0
      ? [
          `  queue: ${few(
            queue.map((party) => party.name),
            10,
          )}`,
        ]
      : []),
  ]);
  return lines.join("\n");
}
