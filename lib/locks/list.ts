/** The locks and claims that are held, for whatever shows them. Nothing here writes, and a damaged queue throws. */

import { few, oneLine } from "../base/display.ts";
import { formatAge, timestamp } from "../base/time.ts";
import { clash, deadlineOf, isOwnerThere, nameOfOwner, viewQueue } from "./queue.ts";
import { isCommand, isHolder, readQueue, type Ticket } from "./tickets.ts";

/** One who holds a lock or waits for it, as `lock --json` gives it. `until` is null for a command, and in the queue. */
export function holdingOf(ticket: Ticket) {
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

/** A line on one holder. Its `why` is a peer's text. */
export function describeHolding({ name, why, since, command }: ReturnType<typeof holdingOf>): string {
  const age = formatAge(Date.now() - Date.parse(since));
  return `${oneLine(name, 128)}, ${command ? "running a command " : ""}for ${age}${why && `: ${oneLine(why)}`}`;
}

/** Every lock on this machine that someone holds. `team` is null for one that covers the whole machine. */
export function listLocks() {
  const tickets = viewQueue().filter(({ name }) => name);
  return tickets.flatMap((ticket) => {
    const all = tickets.filter((other) => clash(other, ticket));
    if (all[0] !== ticket) return [];
    return {
      name: ticket.name,
      team: ticket.team ?? null,
      slots: Math.min(...all.filter(isHolder).map(({ slots }) => slots)),
      holders: all.filter(isHolder).map(holdingOf),
      queue: all.filter((other) => !isHolder(other)).map(holdingOf),
    };
  });
}

/** Each lock on a line, with its holders and its queue below. */
export function describeLocks(locks: ReturnType<typeof listLocks>): string {
  const lines = locks.flatMap(({ name, team, slots, holders, queue }) => {
    const waiting = queue.map((holding) => holding.name);
    return [
      `${oneLine(name)}${team === null ? " (global)" : ""}${slots > 1 ? `, ${slots} slots` : ""}`,
      ...holders.map((holding) => `  held by ${describeHolding(holding)}`),
      ...(waiting.length > 0 ? [`  queue: ${few(waiting, 10)}`] : []),
    ];
  });
  return lines.join("\n");
}

/** One glob of a ticket. `at` is when it was first claimed. */
export type Claim = ReturnType<typeof claimsOf>[number];

export function claimsOf(ticket: Ticket) {
  const { globs = [], why, since: at, team } = ticket;
  const [owner, until] = [{ ...ticket.owner, name: nameOfOwner(ticket) }, deadlineOf(ticket) ?? 0];
  return globs.map((glob) => ({ glob, why, at, until, owner, team }));
}

/** The claims in force in the repository `team`, or in all. */
export function listClaims(team?: string): Claim[] {
  const here = readQueue().tickets.filter((ticket) => ticket.globs && (team ?? ticket.team) === ticket.team);
  return here.filter((ticket) => (deadlineOf(ticket) ?? 0) > Date.now() && isOwnerThere(ticket)).flatMap(claimsOf);
}

export function describeClaim({ glob, why, until }: Claim): string {
  return `${oneLine(glob)} for another ${formatAge(until - Date.now())}${why ? ` (${oneLine(why)})` : ""}`;
}
