/** The locks that are held, for whatever shows them. */

import { few, oneLine } from "../base/display.ts";
import { timestamp } from "../base/time.ts";
import { deadlineOf, nameOfOwner, viewQueue } from "./queue.ts";
import { describeHolding, isCommand, isHolder, type Ticket, ticketsFor } from "./tickets.ts";

/** One who holds a lock or waits for it. */
interface Holding {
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

interface LockState {
  name: string;
  /** The repository, as `teamOf` gives it, or null for a lock on the whole machine. */
  team: string | null;
  slots: number;
  holders: Holding[];
  queue: Holding[];
}

export function holdingOf(ticket: Ticket): Holding {
  const { owner, why, since } = ticket;
  const deadline = deadlineOf(ticket);
  return {
    agent: owner.is_agent ? owner.id : null,
    name: nameOfOwner(ticket),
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
export function listLocks(): LockState[] {
  const { tickets } = viewQueue();
  const firsts = tickets.filter((ticket) => ticket.name && ticketsFor(tickets, ticket)[0] === ticket);
  return firsts.map((first) => {
    const all = ticketsFor(tickets, first);
    return {
      name: first.name,
      team: first.team ?? null,
      slots: Math.min(...all.filter(isHolder).map(({ slots }) => slots)),
      holders: all.filter(isHolder).map((ticket) => holdingOf(ticket)),
      queue: all.filter((ticket) => !isHolder(ticket)).map((ticket) => holdingOf(ticket)),
    };
  });
}

/** Each lock on a line, with its holders and its queue below. */
export function describeLocks(locks: LockState[]): string {
  const lines = locks.flatMap(({ name, team, slots, holders, queue }) => [
    `${oneLine(name)}${team === null ? " (global)" : ""}${slots > 1 ? `, ${slots} slots` : ""}`,
    ...holders.map((holding) => `  held by ${describeHolding(holding)}`),
    ...(queue.length > 0
      ? [
          `  queue: ${few(
            queue.map((holding) => holding.name),
            10,
          )}`,
        ]
      : []),
  ]);
  return lines.join("\n");
}
