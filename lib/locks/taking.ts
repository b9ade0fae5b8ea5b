/** Asking for a lock. */
import { oneLine } from "../base/display.ts";
import { Failure, Unanswered } from "../base/errors.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";
import { processTag } from "../base/processes.ts";
import { formatAge } from "../base/time.ts";
import type { Actor } from "../watch-hooks/actor.ts";
import { openLifeline } from "./lifeline.ts";
import { changeQueue, type Draft, grantAll, note, remove } from "./queue.ts";
import { awaitedBy, describeRing, holdersOf, refusal, standing } from "./standing.ts";
import { isCommand, isHolder, newId, type Ticket, ticketsFor } from "./tickets.ts";
import { awaitTurn, type Hindrance } from "./waiting.ts";
import { lockLine, titleOf } from "./wording.ts";

const MAX_TICKETS = 1000;

export interface Request {
  name: string;
  isGlobal: boolean;
  why: string | undefined;
  slots: number | undefined;
  /** Absent for a command. */
  leaseMs?: number;
  timeoutMs: number | undefined;
}

/** The lock that `typed` names. Letter case makes no difference, or two agents could each believe that they held it. */
export function lockNamed({ team }: Actor, typed: string, isGlobal: boolean): Pick<Ticket, "name" | "team"> {
  const name = typed.trim().toLowerCase().normalize();
  const refuse = (reason: string): never => {
    throw new Failure(`Cannot use "${oneLine(typed, 60)}" as the name of a lock: ${reason}`);
  };
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) refuse(`it is over the limit of ${MAX_NAME_BYTES} bytes`);
  if (!/^[^\p{C}-]\P{C}*$/u.test(name)) refuse("expected one line of text, such as db or port:3000");
  return { name, team: isGlobal ? undefined : team };
}

export function newTicket({ owner }: Actor, fields: Partial<Ticket>): Ticket {
  const now = Date.now();
  return { id: newId(), owner, name: "", why: "", slots: 1, state: "waiting", since: now, renewed_at: now, ...fields };
}

/** Puts `ticket` at the end of the queue. */
export function append(draft: Draft, ticket: Ticket): void {
  if (draft.tickets.length >= MAX_TICKETS) {
    throw new Failure(
      `Cannot ask for ${titleOf(ticket)}: this machine is at its limit of ${MAX_TICKETS} holders and waiters`,
    );
  }
  draft.tickets.push(ticket);
}

/** Enters the request, in the place of the owner's earlier one if it has one, and gives its ticket as it then stands. */
export function enter(actor: Actor, request: Request, process?: Pick<Ticket, "id" | "processes">) {
  const lock = lockNamed(actor, request.name, request.isGlobal);
  return changeQueue(actor.settings, (draft) => {
    const before = ticketsFor(draft.tickets, lock);
    // A command runs under a lease of which its owner knows, and leaves it standing.
    const isReplaced = ({ state }: Ticket) =>
      request.leaseMs !== undefined || state === "waiting" || state === "offered";
    const earlier = before.find((old) => old.owner.id === actor.owner.id && !old.processes && isReplaced(old));
    const ticket = newTicket(actor, {
      ...lock,
      ...(earlier && {
        id: earlier.id,
        since: earlier.since,
        state: earlier.state,
        knows_of_queue: earlier.knows_of_queue,
      }),
      ...process,
      why: oneLine(request.why ?? "") || (earlier?.why ?? ""),
      slots: request.slots ?? (earlier ?? before[0])?.slots ?? 1,
      lease_ms: request.leaseMs,
    });
    if (earlier) draft.tickets[draft.tickets.indexOf(earlier)] = ticket;
    else append(draft, ticket);
    grantAll(draft);
    if (isHolder(ticket)) ticket.state = "held";
    // Nothing could tell a person that their turn had come.
    else if (!process && !actor.self) remove(draft, ticket);
    else if (!earlier) note(draft, ticket, `queued for ${titleOf(ticket)}`);
    return { ticket, tickets: draft.tickets };
  });
}

/** Waits until the `entered` ticket holds its lock. */
export async function awaitLock(
  actor: Actor,
  entered: ReturnType<typeof enter>,
  timeoutMs: number | undefined,
): Promise<void> {
  const { ticket } = entered;
  if (isHolder(ticket)) return;
  const notice = `Waiting for ${titleOf(ticket)}: ${standing(actor, ticket, entered.tickets)}.`;
  await awaitTurn(actor, ticket, { notice, timeoutMs }, (mine, all): Hindrance | undefined => {
    if (isHolder(mine)) return undefined;
    const ring = describeRing(actor, mine, all);
    if (ring) throw new Unanswered(`Stopped waiting for ${titleOf(mine)}, ${ring}`);
    const isRunOnly = holdersOf(mine, all).every(isCommand);
    return {
      on: awaitedBy(mine, all),
      needs_one: true,
      remedy: isRunOnly ? "let the command that holds it end" : lockLine(actor.program, "unlock", mine),
      describe: () => standing(actor, mine, all.toSpliced(all.indexOf(mine), 1)),
    };
  });
}

function receipt(actor: Actor, ticket: Ticket): string {
  const length = formatAge(ticket.lease_ms ?? 0);
  const term = actor.self ? `until you have been idle for ${length}` : `for ${length}`;
  return `You hold ${titleOf(ticket)} ${term}. When done: ${lockLine(actor.program, "unlock", ticket)}`;
}

/**
 * Takes a lock, or renews it.
 *
 * @throws {Failure} Naming the holders, if it is not free. An agent is then in the queue.
 */
export function lockNow(actor: Actor, request: Request): string {
  const { ticket, tickets } = enter(actor, request);
  if (!isHolder(ticket)) throw refusal(actor, ticket, tickets);
  return receipt(actor, ticket);
}

/** As `lockNow`, waiting for its turn. */
export async function lockInTurn(actor: Actor, request: Request): Promise<string> {
  const id = newId();
  using _lifeline = await openLifeline(actor.settings, id);
  const entered = enter(actor, request, { id, processes: [processTag()] });
  await awaitLock(actor, entered, request.timeoutMs);
  changeQueue(actor.settings, (draft) => {
    const mine = draft.tickets.find((ticket) => ticket.id === id);
    if (!mine) throw new Failure(`Cannot keep ${titleOf(entered.ticket)}: it was broken as soon as it was yours`);
    const isEarlier = (old: Ticket) => old.owner.id === mine.owner.id && !old.processes;
    remove(draft, ...ticketsFor(draft.tickets, mine).filter(isEarlier));
    // From here on the lease keeps it, and not this process.
    Object.assign(mine, { processes: undefined, renewed_at: Date.now() });
  });
  return receipt(actor, entered.ticket);
}
