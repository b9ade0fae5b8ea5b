/** The rules of the queue: which tickets have run out, and whose turn it is. Whoever looks applies them; there is no server. */

import { lockPath } from "../agents/home.ts";
import { type Happening, noteInJournal } from "../agents/journal.ts";
import { type Notice, notify } from "../agents/notices.ts";
import { URGENCY } from "../agents/part.ts";
import { liveAgent, readAgent } from "../agents/record.ts";
import { few, oneLine } from "../base/display.ts";
import { overlap } from "../base/glob.ts";
import { lockHolder, withLock } from "../base/lock.ts";
import { formatAge, MINUTE } from "../base/time.ts";
import { isTicketRunning, removeLifelines } from "./lifeline.ts";
import {
  isCommand,
  isHolder,
  type Queue,
  readQueue,
  type Ticket,
  ticketsFor,
  titleOfLock,
  writeQueue,
} from "./tickets.ts";

/** How long an agent has to wake when its turn comes, and then to act. */
const ANSWER_MS = MINUTE;
/** The queue while it is being changed, with what the journal and the agents should hear of that. */
export interface QueueDraft extends Queue {
  happenings: Happening[];
  notices: [agent: string, notice: Notice][];
}

/** Tells the owner of `ticket` that it has lost it, if that is an agent. */
export function tellOwner(draft: QueueDraft, { owner, id }: Ticket, text: string, wakes = false): void {
  const cue = wakes ? "A person has broken your lock or claim. More follows as context." : undefined;
  const notice = { key: `ticket ${id} ${text}`, text: oneLine(text, 600), urgency: URGENCY.lostWork, cue };
  if (owner.is_agent) draft.notices.push([owner.id, notice]);
}

/** Removes tickets at their owner's wish. The journal never heard of a wait for a claim. */
export function giveUp(draft: QueueDraft, ...tickets: Ticket[]): void {
  removeTickets(draft, ...tickets);
  for (const ticket of tickets.filter(({ globs }) => !globs)) {
    noteTicket(draft, ticket, `${isHolder(ticket) ? "released" : "left the queue for"} ${titleOfLock(ticket)}`);
  }
}

export function isOwnerThere({ owner }: Ticket): boolean {
  return !owner.is_agent || liveAgent(owner.id) !== undefined;
}

/** What its owner is called now. */
export function nameOfOwner({ owner }: Ticket): string {
  return (owner.is_agent && readAgent(owner.id)?.name) || owner.name;
}

export function noteTicket(draft: QueueDraft, { owner, team, globs }: Ticket, text: string, by = owner): void {
  draft.happenings.push({ kind: globs ? "claim" : "lock", agent: by.name, text, team });
}

export function removeTickets(draft: QueueDraft, ...gone: Ticket[]): void {
  draft.tickets = draft.tickets.filter((ticket) => !gone.includes(ticket));
}

/** When `ticket` runs out, if time can end it. */
export function deadlineOf({ state, lease_ms, renewed_at, processes }: Ticket): number | undefined {
  if (state === "waiting" || lease_ms === undefined || processes) return undefined;
  return renewed_at + (state === "held" ? lease_ms : Math.min(lease_ms, ANSWER_MS));
}

function whyOver(ticket: Ticket): string | undefined {
  if (ticket.processes && !isTicketRunning(ticket)) return "its process has gone";
  // A claim waits for its agent to be resumed, and stands in nobody's way meanwhile.
  if (!isCommand(ticket) && !ticket.globs && !isOwnerThere(ticket)) return "its session has ended";
  if ((deadlineOf(ticket) ?? Infinity) > Date.now()) return undefined;
  return ticket.state === "held" ? `its ${formatAge(ticket.lease_ms ?? 0)} ran out` : "it was not taken up in time";
}

/** An owner's lease and one command that runs under it take one slot between them. */
function slotsTakenBy(holders: Ticket[]): number {
  const slotsOf = (id: string) => Math.max(1, holders.filter((held) => held.owner.id === id && isCommand(held)).length);
  return [...new Set(holders.map(({ owner }) => owner.id))].reduce((sum, id) => sum + slotsOf(id), 0);
}

/** Whether `ticket` needs no slot, because its owner has leased one already. */
function isCovered(ticket: Ticket, holders: Ticket[]): boolean {
  const own = holders.filter(({ owner }) => owner.id === ticket.owner.id);
  return own.some((held) => !isCommand(held)) && !(isCommand(ticket) && own.some(isCommand));
}

function grant(draft: QueueDraft, tickets: Ticket[]): void {
  let isNext = true;
  for (const ticket of tickets.filter((other) => !isHolder(other))) {
    const holders = tickets.filter(isHolder);
    if (!isCovered(ticket, holders)) {
      // Nobody can widen a lock that a holder took as narrower.
      isNext &&= slotsTakenBy(holders) < Math.min(...[ticket, ...holders].map(({ slots }) => slots));
      if (!isNext) continue;
      noteTicket(draft, ticket, `took ${titleOfLock(ticket)}${ticket.why && `: ${ticket.why}`}`);
    }
    Object.assign(ticket, { state: ticket.processes ? "held" : "offered", since: Date.now(), renewed_at: Date.now() });
  }
}

export function overlapsAny({ globs = [] }: Ticket, others: string[] = []): boolean {
  return globs.some((glob) => others.some((other) => overlap(glob, other)));
}

/** The tickets in the way of the claim `wanted`. One who waits for its owner's own claim is not: neither could ever go on. */
export function obstaclesTo(wanted: Ticket, tickets: Ticket[]): Ticket[] {
  const claims = tickets.filter(({ globs, team }) => globs && team === wanted.team);
  const own = claims
    .filter((held) => held.owner.id === wanted.owner.id && isHolder(held))
    .flatMap(({ globs = [] }) => globs);
  const isAhead = (other: Ticket, at: number) => at < claims.indexOf(wanted) && !overlapsAny(other, own);
  return claims.filter(
    (other, at) =>
      other.owner.id !== wanted.owner.id &&
      overlapsAny(other, wanted.globs) &&
      (isHolder(other) ? isOwnerThere(other) : isAhead(other, at)),
  );
}

/** Takes the globs that `isDropped` picks out of the claims that are held. */
export function dropGlobs(draft: QueueDraft, isDropped: (glob: string, held: Ticket) => boolean): void {
  for (const held of draft.tickets.filter((ticket) => ticket.globs && isHolder(ticket))) {
    held.globs = held.globs?.filter((glob) => !isDropped(glob, held));
    if (held.globs?.length === 0) removeTickets(draft, held);
  }
}

/** The new claim replaces its owner's on the same globs, and any of a session that has gone. */
function grantClaim(draft: QueueDraft, ticket: Ticket): void {
  const { owner, team, globs = [], why } = ticket;
  dropGlobs(
    draft,
    (glob, held) =>
      held.team === team && (held.owner.id === owner.id ? globs.includes(glob) : overlapsAny(ticket, [glob])),
  );
  Object.assign(ticket, { state: "held", processes: undefined, renewed_at: Date.now() });
  noteTicket(draft, ticket, `claimed ${few(globs)}${why && `: ${why}`}`);
}

/** Gives each free slot to the first in its queue, and grants each claim that nothing is in the way of. */
export function grantAll(draft: QueueDraft): void {
  const locks = new Map(draft.tickets.map((ticket) => [`${ticket.team}\0${ticket.name}`, ticket]));
  for (const lock of locks.values()) if (lock.name) grant(draft, ticketsFor(draft.tickets, lock));
  for (const ticket of draft.tickets.filter((other) => other.globs && !isHolder(other))) {
    if (obstaclesTo(ticket, draft.tickets).length === 0) grantClaim(draft, ticket);
  }
}

/** `queue` as it should be now. Only the tickets that `matter` are examined. */
function settled(queue: Queue, matter = (_: Ticket) => true): QueueDraft {
  const draft: QueueDraft = { ...structuredClone(queue), happenings: [], notices: [] };
  for (const ticket of draft.tickets.filter(matter)) {
    // After a clock is set back, a lease starts afresh: it neither ends early nor lasts for the length of the step.
    ticket.renewed_at = Math.min(ticket.renewed_at, Date.now());
    const reason = whyOver(ticket);
    if (!reason) continue;
    removeTickets(draft, ticket);
    if (!isHolder(ticket) || ticket.globs) continue;
    noteTicket(draft, ticket, `lost ${titleOfLock(ticket)}: ${reason}`);
    if (!ticket.processes) tellOwner(draft, ticket, `You no longer hold ${titleOfLock(ticket)}: ${reason}.`);
  }

  grantAll(draft);
  return draft;
}

function differs({ happenings: _, notices: __, ...draft }: QueueDraft, stored: Queue): boolean {
  return JSON.stringify(draft) !== JSON.stringify(stored);
}

/** Lets `edit` change the queue, brought up to date, while nobody else can. If it throws, nothing changes. */
export function changeQueue<T>(edit: (draft: QueueDraft) => T, waitMs?: number): T {
  return withLock(
    lockPath("queue"),
    (lock) => {
      const stored = readQueue();
      const draft = settled(stored);
      const result = edit(draft);
      grantAll(draft);
      const { happenings, notices, ...queue } = draft;
      // Told first: after a crash the change is made again, and the key keeps it from being told twice.
      for (const [agent, notice] of notices) notify(agent, notice);
      if (differs(draft, stored)) writeQueue(queue, lock);
      happenings.forEach(noteInJournal);
      removeLifelines(queue.tickets);
      return result;
    },
    waitMs,
  );
}

/** The queue as it would be once brought up to date. Writes nothing. */
export function viewQueue(): Queue {
  return settled(readQueue());
}

/** The queue, brought up to date. Many look at once, so a look examines only those who keep others out, and seldom writes. */
export function advanceQueue({ looksAgain = false, waitMs = undefined as number | undefined } = {}): Queue {
  const stored = readQueue();
  const draft = settled(stored, (ticket) => isHolder(ticket) || ticket.globs !== undefined);
  // A whole queue sees a death at once, and one of them is enough to write it down.
  const isLeftToOther = () => looksAgain && lockHolder(lockPath("queue"));
  return differs(draft, stored) && !isLeftToOther() ? changeQueue((latest) => latest, waitMs) : stored;
}
