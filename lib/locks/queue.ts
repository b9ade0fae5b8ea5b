/** The rules of the queue: which tickets have run out, and whose turn it is. Whoever looks applies them; there is no server. */

import { type Happening, noteInJournal } from "../agents/journal.ts";
import { lockHolder, withLock } from "../base/lock.ts";
import { livenessOf } from "../base/processes.ts";
import { DAY, formatAge, MINUTE } from "../base/time.ts";
import { agentOf, type Entry, listEntries, readEntry } from "../watch-hooks/registry.ts";
import { hasLeft } from "../watch-hooks/roster.ts";
import type { Settings } from "../watch-hooks/settings.ts";
import { lockPath } from "../watch-hooks/state-locks.ts";
import { isRunning, removeLifelines } from "./lifeline.ts";
import {
  isCommand,
  isHolder,
  newId,
  type Owner,
  type Queue,
  readQueue,
  type Ticket,
  ticketsFor,
  writeQueue,
} from "./tickets.ts";
import { titleOf } from "./wording.ts";

/** How long an agent has to wake when its turn comes, and then to act. */
const ANSWER_MS = MINUTE;
const MAX_NOTICES = 200;

/** The queue while it is being changed, with what the journal should hear once that is stored. */
export interface Draft extends Queue {
  happenings: Happening[];
}

export function note(draft: Draft, { owner, team, globs }: Ticket, text: string, by = owner): void {
  draft.happenings.push({ kind: globs ? "claim" : "lock", agent: by.name, text, team });
}

/** Leaves `text` for the next hook of `owner`, if that is an agent. */
export function tell(draft: Draft, owner: Owner, text: string, wakes = false): void {
  if (owner.session) draft.notices.push({ id: newId(), owner, text, at: Date.now(), wakes });
}

export function remove(draft: Draft, ...gone: Ticket[]): void {
  draft.tickets = draft.tickets.filter((ticket) => !gone.includes(ticket));
}

/** Removes tickets at their owner's wish. The journal never heard of a wait for a claim. */
export function giveUp(draft: Draft, ...tickets: Ticket[]): void {
  remove(draft, ...tickets);
  for (const ticket of tickets.filter(({ globs }) => !globs)) {
    note(draft, ticket, `${isHolder(ticket) ? "released" : "left the queue for"} ${titleOf(ticket)}`);
  }
}

/** The entry of the agent `owner`, unless it has ended or died. One that a sandbox hides is left to its lease. */
export function entryOf(settings: Settings, { id, session = "" }: Owner): Entry | undefined {
  const isIts = (entry: Entry | undefined) => entry !== undefined && agentOf(entry) === id;
  // A listing can miss an entry that `/clear` is renaming, but not twice.
  const search = () => listEntries(settings).entries.find(isIts);
  const entry = [readEntry(settings, session)].find(isIts) ?? search() ?? search();
  return entry && (livenessOf(entry.client_process ?? "") === "unseen" || !hasLeft(settings, entry))
    ? entry
    : undefined;
}

/** When `ticket` runs out, if time can end it. */
export function deadlineOf({ state, lease_ms, renewed_at, processes }: Ticket): number | undefined {
  if (state === "waiting" || lease_ms === undefined || processes) return undefined;
  return renewed_at + (state === "held" ? lease_ms : Math.min(lease_ms, ANSWER_MS));
}

function whyOver(settings: Settings, ticket: Ticket): string | undefined {
  if (ticket.processes && !isRunning(settings, ticket)) return "its process has gone";
  if (!isCommand(ticket) && ticket.owner.session && !entryOf(settings, ticket.owner)) return "its session has ended";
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

function grant(draft: Draft, tickets: Ticket[]): void {
  let isNext = true;
  for (const ticket of tickets.filter((other) => !isHolder(other))) {
    const holders = tickets.filter(isHolder);
    if (!isCovered(ticket, holders)) {
      // Nobody can widen a lock that a holder took as narrower.
      isNext &&= slotsTakenBy(holders) < Math.min(...[ticket, ...holders].map(({ slots }) => slots));
      if (!isNext) continue;
      note(draft, ticket, `took ${titleOf(ticket)}${ticket.why && `: ${ticket.why}`}`);
    }
    Object.assign(ticket, { state: ticket.processes ? "held" : "offered", since: Date.now(), renewed_at: Date.now() });
  }
}

/** Gives each free slot to the first in its queue. */
export function grantAll(draft: Draft): void {
  const locks = new Map(draft.tickets.map((ticket) => [`${ticket.team}\0${ticket.name}`, ticket]));
  for (const lock of locks.values()) if (lock.name) grant(draft, ticketsFor(draft.tickets, lock));
}

/** `queue` as it should be now. Only the tickets that `matter` are examined. */
function settled(settings: Settings, queue: Queue, matter = (_: Ticket) => true): Draft {
  const draft: Draft = { ...structuredClone(queue), happenings: [] };
  for (const ticket of draft.tickets.filter(matter)) {
    // After a clock is set back, a lease starts afresh: it neither ends early nor lasts for the length of the step.
    ticket.renewed_at = Math.min(ticket.renewed_at, Date.now());
    const reason = whyOver(settings, ticket);
    if (!reason) continue;
    remove(draft, ticket);
    if (!isHolder(ticket)) continue;
    note(draft, ticket, `lost ${titleOf(ticket)}: ${reason}`);
    if (!ticket.processes) tell(draft, ticket.owner, `You no longer hold ${titleOf(ticket)}: ${reason}.`);
  }
  draft.notices = draft.notices.filter(({ at }) => Math.abs(Date.now() - at) < DAY).slice(-MAX_NOTICES);
  grantAll(draft);
  return draft;
}

function differs({ happenings: _, ...draft }: Draft, stored: Queue): boolean {
  return JSON.stringify(draft) !== JSON.stringify(stored);
}

/** Lets `edit` change the queue, brought up to date, while nobody else can. If it throws, nothing changes. */
export function changeQueue<T>(settings: Settings, edit: (draft: Draft) => T): T {
  return withLock(
    lockPath(settings.own, "queue"),
    (lock) => {
      const stored = readQueue(settings);
      const draft = settled(settings, stored);
      const result = edit(draft);
      grantAll(draft);
      const { happenings, ...queue } = draft;
      if (differs(draft, stored)) writeQueue(settings, queue, lock);
      happenings.forEach(noteInJournal);
      removeLifelines(settings, queue.tickets);
      return result;
    },
    settings.lockWaitMs,
  );
}

/** The queue as it would be once brought up to date. Writes nothing. */
export function viewQueue(settings: Settings): Queue {
  return settled(settings, readQueue(settings));
}

/** The queue, brought up to date. Many look at once, so a look examines only those who keep others out, and seldom writes. */
export function advanceQueue(settings: Settings, { looksAgain = false } = {}): Queue {
  const stored = readQueue(settings);
  const draft = settled(settings, stored, (ticket) => isHolder(ticket) || ticket.globs !== undefined);
  // A whole queue sees a death at once, and one of them is enough to write it down.
  const isLeftToOther = () => looksAgain && lockHolder(lockPath(settings.own, "queue"));
  return differs(draft, stored) && !isLeftToOther() ? changeQueue(settings, (latest) => latest) : stored;
}
