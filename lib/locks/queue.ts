/** The rules of the queue: which tickets have run out, and whose turn it is. Whoever looks applies them; there is no server. */

import { lockPath } from "../agents/home.ts";
import { type Happening, noteInJournal } from "../agents/journal.ts";
import { type Notice, notify } from "../agents/notices.ts";
import { URGENCY } from "../agents/part.ts";
import { liveAgent, readAgent } from "../agents/record.ts";
import { few, oneLine } from "../base/display.ts";
import { overlap } from "../base/glob.ts";
import { acquireLock, lockHolder } from "../base/lock.ts";
import { formatAge, MINUTE } from "../base/time.ts";
import { isTicketRunning, removeLifelines } from "./lifeline.ts";
import {
  isCommand,
  isHolder,
  type Queue,
  readQueue,
  type Ticket,
  titleOfTicket,
  type Wanted,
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

/** Removes the tickets that `isOver` picks, at their owner's wish. The journal never heard of a wait for a claim. */
export function giveUp(draft: QueueDraft, isOver: (ticket: Ticket) => boolean): void {
  const tickets = draft.tickets.filter(isOver);
  removeTickets(draft, ...tickets);
  for (const ticket of tickets.filter(({ globs }) => !globs)) {
    noteTicket(draft, ticket, `${isHolder(ticket) ? "released" : "left the queue for"} ${titleOfTicket(ticket)}`);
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

/** Whether two tickets ask for one thing: the same lock, or claims that overlap. */
export function clash(one: Wanted, other: Wanted): boolean {
  if (one.team !== other.team || one.name !== other.name) return false;
  return one.globs?.some((glob) => other.globs?.some((rival) => overlap(glob, rival))) ?? true;
}

/** Whether `ticket` needs no slot, because its owner has leased one already. That serves one command at a time. */
function isCovered(ticket: Ticket, holders: Ticket[]): boolean {
  const own = holders.filter(({ owner }) => owner.id === ticket.owner.id);
  return own.some((held) => !isCommand(held)) && !(isCommand(ticket) && own.some(isCommand));
}

function hasFreeSlot(ticket: Ticket, holders: Ticket[]): boolean {
  const commands = holders.filter(isCommand);
  const leases = holders.filter((held) => !commands.some(({ owner }) => owner.id === held.owner.id));
  const taken = commands.length + new Set(leases.map(({ owner }) => owner.id)).size;
  // Nobody can widen a lock that a holder took as narrower.
  return taken < Math.min(...[ticket, ...holders].map(({ slots }) => slots));
}

/** The tickets in the way of `wanted`: its holders if they leave no room, and then those ahead of it in the queue. */
export function obstaclesTo(wanted: Ticket, tickets: Ticket[]): Ticket[] {
  const isOwn = ({ owner }: Ticket) => owner.id === wanted.owner.id;
  const rivals = tickets.filter(
    (other) => clash(other, wanted) && !(other.globs && (isOwn(other) || !isOwnerThere(other))),
  );
  const holders = rivals.filter(isHolder);
  if (isCovered(wanted, holders)) return [];
  // One who waits for a claim of this owner's does not go first: neither could ever go on.
  const claims = tickets.filter((held) => held.globs && isOwn(held) && isHolder(held));
  const earlier = new Set(tickets.slice(0, tickets.indexOf(wanted)));
  const ahead = rivals.filter(
    (other) => earlier.has(other) && !isHolder(other) && !claims.some((held) => clash(held, other)),
  );
  return [...(hasFreeSlot(wanted, holders) ? [] : holders), ...ahead];
}

/** Takes the globs that `isDropped` picks out of the claim `held`. */
export function dropGlobs(draft: QueueDraft, held: Ticket, isDropped: (glob: string) => boolean): void {
  held.globs = held.globs?.filter((glob) => !isDropped(glob));
  if (held.globs?.length === 0) removeTickets(draft, held);
}

function grant(draft: QueueDraft, ticket: Ticket): void {
  const { owner, globs, why, processes } = ticket;
  const holders = draft.tickets.filter((held) => isHolder(held) && clash(held, ticket));
  const taking = globs ? `claimed ${few(globs)}` : `took ${titleOfTicket(ticket)}`;
  if (globs || !isCovered(ticket, holders)) noteTicket(draft, ticket, `${taking}${why && `: ${why}`}`);
  // A claim replaces its owner's on the same globs, and any of a session that has gone.
  const isReplaced = (held: Ticket, glob: string) =>
    globs?.some((wanted) => (held.owner.id === owner.id ? wanted === glob : overlap(wanted, glob))) ?? false;
  for (const held of globs ? holders : []) dropGlobs(draft, held, (glob) => isReplaced(held, glob));
  if (!globs) ticket.since = Date.now();
  Object.assign(ticket, { state: processes || globs ? "held" : "offered", renewed_at: Date.now() });
  // From here on a lease keeps it, and not the process that waited.
  if (!isCommand(ticket)) ticket.processes = undefined;
}

/** Grants, first come first, each ticket that nothing is in the way of. */
export function grantAll(draft: QueueDraft): void {
  for (const ticket of draft.tickets.filter((other) => !isHolder(other)))
    if (obstaclesTo(ticket, draft.tickets).length === 0) grant(draft, ticket);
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
    noteTicket(draft, ticket, `lost ${titleOfTicket(ticket)}: ${reason}`);
    if (!ticket.processes) tellOwner(draft, ticket, `You no longer hold ${titleOfTicket(ticket)}: ${reason}.`);
  }

  grantAll(draft);
  return draft;
}

function differs({ happenings: _, notices: __, ...draft }: QueueDraft, stored: Queue): boolean {
  return JSON.stringify(draft) !== JSON.stringify(stored);
}

/** Lets `edit` change the queue, brought up to date, while nobody else can. If it throws, nothing changes. */
export function changeQueue<T>(edit: (draft: QueueDraft) => T, waitMs?: number): T {
  using lock = acquireLock(lockPath("queue"), waitMs);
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
}

/** The queue as it would be once brought up to date. Writes nothing. */
export function viewQueue(): Ticket[] {
  return settled(readQueue()).tickets;
}

/** The queue, brought up to date. Many look at once, so a look examines only those who keep others out, and seldom writes. */
export function advanceQueue(waitMs?: number, looksAgain = false): Queue {
  const stored = readQueue();
  const draft = settled(stored, (ticket) => isHolder(ticket) || ticket.globs !== undefined);
  // A whole queue sees a death at once, and one of them is enough to write it down.
  const isLeftToOther = () => looksAgain && lockHolder(lockPath("queue"));
  return differs(draft, stored) && !isLeftToOther() ? changeQueue((latest) => latest, waitMs) : stored;
}
