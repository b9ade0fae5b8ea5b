/** Asking for a lock. */

import { type Caller, requireServed, whoAmI } from "../agents/client.ts";
import { personsName } from "../agents/names.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { isGone } from "../agents/record.ts";
import { currentFolder } from "../base/checkout.ts";
import { few, oneLine } from "../base/display.ts";
import { Failure, succeeds, Unanswered } from "../base/errors.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";
import { processTag } from "../base/processes.ts";
import { formatAge } from "../base/time.ts";
import { openLifeline } from "./lifeline.ts";
import { holdingOf } from "./list.ts";
import { changeQueue, giveUp, grantAll, noteTicket, type QueueDraft, removeTickets, tellOwner } from "./queue.ts";
import { isCommand, isHolder, lockLine, newId, type Owner, type Ticket, ticketsFor, titleOfLock } from "./tickets.ts";
import {
  awaitedBy,
  awaitTurn,
  describePlace,
  describeRing,
  type Hindrance,
  lockHolders,
  lockRefusal,
} from "./waiting.ts";

const MAX_TICKETS = 1000;

export interface LockRequest {
  name: string;
  isGlobal: boolean;
  why: string | undefined;
  slots: number | undefined;
  /** Absent for a command. */
  leaseMs?: number;
  timeoutMs: number | undefined;
}

export function ownerOf({ agent, name }: Caller): Owner {
  return agent ? { id: agent.id, name, is_agent: true } : { id: name, name };
}

/** Whether `caller` is the person at this machine, under their own name. */
export function isInCharge({ agent, name }: Caller): boolean {
  return !agent && name === personsName(process.env);
}

/** An agent whose shell steps out of git, or into a submodule, still takes turns with its own team. */
export function teamOfCaller({ agent }: Caller): string {
  const place = whereIs(currentFolder(), agent);
  if (!agent && !place.repository && !succeeds(["ENOENT"], () => process.cwd())) {
    throw new Failure(
      "Cannot tell the repository: the current folder has been deleted; change to one in the repository",
    );
  }
  return teamOf(place.repository || !agent ? place : agent);
}

/** Whoever is to hold a lock or a claim. With `admitsUnserved`, a session that no hook serves acts as a person does. */
export async function findTaker(
  as: string | undefined,
  env: NodeJS.ProcessEnv,
  admitsUnserved = false,
): Promise<Caller> {
  const caller = await whoAmI(as, env);
  const { agent, name } = caller;
  if (!admitsUnserved) requireServed(caller);
  if (agent && isGone(agent)) throw new Failure(`Cannot act as "${name}": that agent has ended`);
  if (agent || (/^[\p{L}\p{N}][\p{L}\p{N}_.@-]*$/u.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES))
    return caller;
  throw new Failure(`Cannot act as "${oneLine(name, 140)}": expected a name of letters, digits and dashes`);
}

/** The lock that `typed` names. Letter case makes no difference, or two agents could each believe that they held it. */
export function lockNamed(caller: Caller, typed: string, isGlobal: boolean): Pick<Ticket, "name" | "team"> {
  const name = typed.trim().toLowerCase().normalize();
  const refuse = (reason: string): never => {
    throw new Failure(`Cannot use "${oneLine(typed, 60)}" as the name of a lock: ${reason}`);
  };
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) refuse(`it is over the limit of ${MAX_NAME_BYTES} bytes`);
  if (!/^[^\p{C}-]\P{C}*$/u.test(name)) refuse("expected one line of text, such as db or port:3000");
  return { name, team: isGlobal ? undefined : teamOfCaller(caller) };
}

export function newTicket(caller: Caller, fields: Partial<Ticket>): Ticket {
  const [owner, now] = [ownerOf(caller), Date.now()];
  return { id: newId(), owner, name: "", why: "", slots: 1, state: "waiting", since: now, renewed_at: now, ...fields };
}

/** Puts `ticket` at the end of the queue. */
export function enqueue(draft: QueueDraft, ticket: Ticket): void {
  if (draft.tickets.filter((other) => !other.globs || !isHolder(other)).length >= MAX_TICKETS) {
    throw new Failure(
      `Cannot ask for ${titleOfLock(ticket)}: this machine is at its limit of ${MAX_TICKETS} holders and waiters`,
    );
  }
  draft.tickets.push(ticket);
}

/** Enters the request, in the place of the owner's earlier one if it has one, and gives its ticket as it then stands. */
export function enterQueue(caller: Caller, request: LockRequest, process?: Pick<Ticket, "id" | "processes">) {
  const lock = lockNamed(caller, request.name, request.isGlobal);
  return changeQueue((draft) => {
    const before = ticketsFor(draft.tickets, lock);
    // A command runs under a lease of which its owner knows, and leaves it standing.
    const isReplaced = ({ state }: Ticket) =>
      request.leaseMs !== undefined || state === "waiting" || state === "offered";
    const earlier = before.find((old) => old.owner.id === ownerOf(caller).id && !old.processes && isReplaced(old));
    const ticket = newTicket(caller, {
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
    else enqueue(draft, ticket);
    grantAll(draft);
    if (isHolder(ticket)) ticket.state = "held";
    // Nothing could tell a person that their turn had come.
    else if (!process && !caller.agent) removeTickets(draft, ticket);
    else if (!earlier) noteTicket(draft, ticket, `queued for ${titleOfLock(ticket)}`);
    return { ticket, tickets: draft.tickets };
  });
}

/** Waits until the `entered` ticket holds its lock. */
export async function awaitLock(entered: ReturnType<typeof enterQueue>, timeoutMs: number | undefined): Promise<void> {
  const { ticket } = entered;
  if (isHolder(ticket)) return;
  const notice = `Waiting for ${titleOfLock(ticket)}: ${describePlace(ticket, entered.tickets)}.`;
  await awaitTurn(ticket, { notice, timeoutMs }, (mine, all): Hindrance | undefined => {
    if (isHolder(mine)) return undefined;
    const ring = describeRing(mine, all);
    if (ring) throw new Unanswered(`Stopped waiting for ${titleOfLock(mine)}, ${ring}`);
    const isRunOnly = lockHolders(mine, all).every(isCommand);
    return {
      on: awaitedBy(mine, all),
      needs_one: true,
      remedy: isRunOnly ? "let the command that holds it end" : lockLine("unlock", mine),
      describe: () => describePlace(mine, all.toSpliced(all.indexOf(mine), 1)),
    };
  });
}

function receipt(caller: Caller, ticket: Ticket): string {
  const length = formatAge(ticket.lease_ms ?? 0);
  const term = caller.agent ? `until you have been idle for ${length}` : `for ${length}`;
  return `You hold ${titleOfLock(ticket)} ${term}. When done: ${lockLine("unlock", ticket)}`;
}

/**
 * Takes a lock, or renews it.
 *
 * @throws {Failure} Naming the holders, if it is not free. An agent is then in the queue.
 */
export function lockNow(caller: Caller, request: LockRequest): string {
  const { ticket, tickets } = enterQueue(caller, request);
  if (!isHolder(ticket)) throw lockRefusal(caller, ticket, tickets);
  return receipt(caller, ticket);
}

/** As `lockNow`, waiting for its turn. */
export async function lockInTurn(caller: Caller, request: LockRequest): Promise<string> {
  const id = newId();
  using _lifeline = await openLifeline(id);
  const entered = enterQueue(caller, request, { id, processes: [processTag()] });
  await awaitLock(entered, request.timeoutMs);
  changeQueue((draft) => {
    const mine = draft.tickets.find((ticket) => ticket.id === id);
    if (!mine) throw new Failure(`Cannot keep ${titleOfLock(entered.ticket)}: it was broken as soon as it was yours`);
    const isEarlier = (old: Ticket) => old.owner.id === mine.owner.id && !old.processes;
    removeTickets(draft, ...ticketsFor(draft.tickets, mine).filter(isEarlier));
    // From here on the lease keeps it, and not this process.
    Object.assign(mine, { processes: undefined, renewed_at: Date.now() });
  });
  return receipt(caller, entered.ticket);
}

// Giving up a lock or a place in its queue, and breaking another's.

function namesOf(tickets: Ticket[]): string {
  return few([...new Set(tickets.map((ticket) => holdingOf(ticket).name))]);
}

function release(draft: QueueDraft, mine: Ticket[], title: string): string {
  giveUp(draft, ...mine);
  return mine.some(isHolder) ? `Released ${title}.` : `You have left the queue for ${title}.`;
}

function breakOpen(draft: QueueDraft, caller: Caller, holders: Ticket[], title: string): string {
  removeTickets(draft, ...holders);
  for (const ticket of holders) {
    noteTicket(draft, ticket, `broke ${title}, which ${namesOf([ticket])} held`, ownerOf(caller));
    tellOwner(
      draft,
      ticket,
      `${caller.name} broke ${title}, so you no longer hold it. Stop using what it guards.`,
      true,
    );
  }
  const running = holders.some(isCommand) ? " The command that held it is still running." : "";
  return `Broke ${title}, which ${namesOf(holders)} held.${running}`;
}

/**
 * Ends what `caller` has of the lock. A person who has nothing of it breaks it: the one in charge an agent's lease
 * as a matter of course, and anything else only if `isForced`.
 */
export function unlock(caller: Caller, typed: string, isGlobal: boolean, isForced: boolean): string {
  const named = lockNamed(caller, typed, isGlobal);
  if (isForced && caller.agent)
    throw new Failure(`Cannot break ${titleOfLock(named)}: only a person can; ask its holder, or your user`);
  return changeQueue((draft) => {
    const isMine = (ticket: Ticket) => ticket.owner.id === ownerOf(caller).id && !isCommand(ticket);
    const global = { ...named, team: undefined };
    const has = (lock: typeof named) => ticketsFor(draft.tickets, lock).some(isMine);
    const lock = !has(named) && has(global) ? global : named;
    const [title, tickets] = [titleOfLock(lock), ticketsFor(draft.tickets, lock)];
    const [mine, holders] = [tickets.filter(isMine), tickets.filter(isHolder)];
    const isLeasedToAgents = holders.every((held) => held.owner.is_agent && !isCommand(held));

    if (holders.length === 0) {
      const hint =
        ticketsFor(draft.tickets, global).length > 0 ? "; for the global lock of that name add --global" : "";
      throw new Failure(`Cannot unlock ${title}: nobody holds it${hint}`);
    }
    if (mine.length === 0 && !isForced && !(isInCharge(caller) && isLeasedToAgents)) {
      const holder = `${holders.every(isCommand) ? "a running command of " : ""}${namesOf(holders)}`;
      const hint = caller.agent ? "" : `; to break it: ${lockLine("unlock", lock)} --force`;
      throw new Failure(`Cannot unlock ${title}: it is held by ${holder}${hint}`);
    }
    const isOwn = mine.length > 0 && (!isForced || holders.every(isMine));
    const report = isOwn ? release(draft, mine, title) : breakOpen(draft, caller, holders, title);
    grantAll(draft);
    const next = ticketsFor(draft.tickets, lock).filter((ticket) => isHolder(ticket) && !holders.includes(ticket));
    return next.length > 0 ? `${report} It goes to ${namesOf(next)}.` : report;
  });
}
