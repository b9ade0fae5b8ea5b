/** Asking for a lock or a claim, and waiting in the queue for it. */

import type { Caller } from "../agents/client.ts";
import { openWait, ringsAmong, type Wait } from "../agents/waits.ts";
import { exitCodeOf, STOP_SIGNALS } from "../base/children.ts";
import { few, oneLine } from "../base/display.ts";
import { Failure, TimedOut, Unanswered } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { invocation, shellCommand, shellWord } from "../base/launch.ts";
import { printDiagnostic } from "../base/output.ts";
import { processTag } from "../base/processes.ts";
import { openLifeline } from "./lifeline.ts";
import {
  advanceQueue,
  changeQueue,
  clash,
  giveUp,
  grantAll,
  nameOfOwner,
  noteTicket,
  obstaclesTo,
  removeTickets,
} from "./queue.ts";
import {
  isCommand,
  isHolder,
  type Owner,
  queueFolder,
  type Ticket,
  titleOfTicket,
  unlockLine,
  type Wanted,
} from "./tickets.ts";

const MAX_TICKETS = 1000;
/** A death changes no file, so it is looked for this often. */
const LOOK_MS = 400;

export function ownerOf({ agent, name }: Caller): Owner {
  return agent ? { id: agent.id, name, is_agent: true } : { id: name, name };
}

/** What is asked for. `lease_ms` is absent for a command. With `id` and `processes`, that process waits for it. */
export type Asking = Wanted & Partial<Pick<Ticket, "id" | "processes" | "why" | "slots" | "lease_ms">>;

function newId(): string {
  return `t${Math.random().toString(36).slice(2, 12)}`;
}

/** Enters a request, which may renew an earlier one of its owner's, and gives its ticket as it then stands. */
export function enterQueue(caller: Caller, { why, slots, ...asking }: Asking): { ticket: Ticket; tickets: Ticket[] } {
  const [owner, { globs, processes }, now] = [ownerOf(caller), asking, Date.now()];
  return changeQueue((draft) => {
    const before = draft.tickets.filter((other) => clash(other, asking));
    // A command runs under a lease of which its owner knows, and leaves it standing.
    const isRenewed = (old: Ticket) =>
      globs?.some((glob) => old.globs?.includes(glob)) ??
      (asking.lease_ms !== undefined || old.state === "waiting" || old.state === "offered");
    const earlier = before.find((old) => old.owner.id === owner.id && !old.processes && isRenewed(old));
    const ticket: Ticket = {
      ...((!globs && earlier) || { id: newId(), state: "waiting", since: now }),
      ...asking,
      owner,
      why: oneLine(why ?? "") || (earlier?.why ?? ""),
      slots: slots ?? (earlier ?? before[0])?.slots ?? 1,
      renewed_at: now,
    };
    if (earlier && globs?.every((glob) => earlier.globs?.includes(glob))) ticket.since = earlier.since;
    if (earlier && !globs) draft.tickets[draft.tickets.indexOf(earlier)] = ticket;
    else if (draft.tickets.filter((other) => !other.globs || !isHolder(other)).length < MAX_TICKETS)
      draft.tickets.push(ticket);
    else
      throw new Failure(
        `Cannot ask for ${titleOfTicket(ticket)}: this machine is at its limit of ${MAX_TICKETS} holders and waiters`,
      );
    grantAll(draft);
    const tickets = draft.tickets;
    if (isHolder(ticket))
      Object.assign(ticket, { state: "held", processes: isCommand(ticket) ? processes : undefined });
    // Only an agent can be told that its turn has come, and only for a lock.
    else if (!processes && (globs || !caller.agent)) removeTickets(draft, ticket);
    else if (!earlier && !globs) noteTicket(draft, ticket, `queued for ${titleOfTicket(ticket)}`);
    return { ticket, tickets };
  });
}

/** Those that hold what `mine` asks for. */
export function holdersOf(mine: Wanted, all: Ticket[]): Ticket[] {
  return all.filter((held) => isHolder(held) && clash(held, mine));
}

export function namesOf(tickets: Ticket[]): string {
  return few([...new Set(tickets.map(nameOfOwner))]);
}

/** Who is in the way of `mine`. While that `isQueued` for a lock, also its number in the queue. */
export function describePlace(mine: Ticket, all: Ticket[], isQueued = true): string {
  const describe = (other: Ticket) =>
    `${oneLine(nameOfOwner(other), 128)} ${isHolder(other) ? "holds" : "is ahead of you in the queue for"} an overlapping claim`;
  if (mine.globs) return few([...new Set(obstaclesTo(mine, all).map(describe))]);
  const [holders, queue] = [holdersOf(mine, all), all.filter((other) => !isHolder(other) && clash(other, mine))];
  const held = `${namesOf(holders)} ${new Set(holders.map(nameOfOwner)).size > 1 ? "hold" : "holds"} it`;
  if (isQueued) return `${held}; you are number ${queue.indexOf(mine) + 1} in the queue`;
  return queue.length > 1 ? `${held}, with ${queue.length - 1} in the queue` : held;
}

/** Whom `mine` waits for. A command ends by itself unless something in it waits, whatever its owner is doing meanwhile. */
function waitOf(mine: Ticket, all: Ticket[]): Wait {
  const inWay = mine.globs ? obstaclesTo(mine, all) : holdersOf(mine, all);
  const globs = inWay.filter(isHolder).flatMap((held) => held.globs ?? []);
  const claimed = globs.filter((glob) => clash(mine, { ...mine, globs: [glob] })).slice(0, 1);
  const remedy = mine.globs ? `${invocation(process.env)} ${shellCommand(["release", ...claimed])}` : unlockLine(mine);
  return {
    who: mine.owner.id,
    name: nameOfOwner(mine),
    on: inWay.map((held) => (isCommand(held) ? held.id : held.owner.id)),
    needs_one: !mine.globs,
    what: titleOfTicket(mine),
    remedy: inWay.every(isCommand) ? "let the command that holds it end" : remedy,
  };
}

/** The deadlock that `mine` is in with agents that were refused a lock. They run no command, so no wait speaks for them. */
export function describeRing(mine: Ticket, all: Ticket[]): string | undefined {
  const resting = all.filter((ticket) => !isHolder(ticket) && !ticket.processes && ticket.owner.id !== mine.owner.id);
  const ring = ringsAmong([...resting, mine].map((ticket) => waitOf(ticket, all))).find(
    ([first]) => first?.who === mine.owner.id,
  );
  const last = ring?.at(-1);
  if (!ring || !last) return undefined;
  const names = [...ring.map(({ name }) => name), nameOfOwner(mine)].map((name) => oneLine(name, 128));
  return `a deadlock: ${names.join(" waits for ")}. Give up ${last.what} first: ${last.remedy}`;
}

/** Waits until the `entered` ticket is granted. Any other end takes it out of the queue. */
async function awaitTurn(entered: ReturnType<typeof enterQueue>, timeoutMs: number | undefined): Promise<void> {
  let { ticket, tickets } = entered;
  const [what, stop] = [titleOfTicket(ticket), new AbortController()];
  const interrupt = (signal: NodeJS.Signals) =>
    stop.abort(
      Object.assign(new Failure(`Stopped waiting for ${what}: ${signal}`), { exitCode: exitCodeOf(null, signal) }),
    );
  for (const signal of STOP_SIGNALS) process.on(signal, interrupt);
  // Only now, since whoever reads it may interrupt at once.
  printDiagnostic(`Waiting for ${what}: ${describePlace(ticket, tickets)}.`);
  using wait = openWait();
  let checkAt = 0;
  try {
    for await (const _ of changes([queueFolder()], { stop: stop.signal, timeoutMs, rescanMs: LOOK_MS })) {
      tickets = advanceQueue(undefined, true).tickets;
      const mine = tickets.find(({ id }) => id === ticket.id);
      if (!mine) throw new Failure(`Stopped waiting for ${what}: your place in the queue was given up`);
      if (isHolder(mine)) return;
      ticket = mine;
      // A long queue moves too often for everyone in it to look for a deadlock at each step.
      if (performance.now() < checkAt) continue;
      const ring = describeRing(mine, tickets);
      if (ring) throw new Unanswered(`Stopped waiting for ${what}, ${ring}`);
      wait.check(waitOf(mine, tickets));
      checkAt = performance.now() + LOOK_MS / 2;
    }
    throw stop.signal.reason;
  } catch (error) {
    changeQueue((draft) => giveUp(draft, ({ id }) => id === ticket.id));
    if (!(error instanceof TimedOut)) throw error;
    throw new TimedOut(`${error.message} for ${what}, and left the queue: ${describePlace(ticket, tickets, false)}`);
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}

/**
 * Waits for what is asked for, and then runs `work` with its ticket and the open file that shows this process to be alive.
 *
 * @throws {TimedOut} After `timeoutMs`.
 * @throws {Unanswered} If those in its way are waiting for this one.
 */
export async function takeInTurn<T>(
  caller: Caller,
  asking: Asking,
  timeoutMs: number | undefined,
  work: (ticket: Ticket, lifeline: number) => T | Promise<T>,
): Promise<T> {
  const id = newId();
  using lifeline = await openLifeline(id);
  const entered = enterQueue(caller, { ...asking, id, processes: [processTag()] });
  if (!isHolder(entered.ticket)) await awaitTurn(entered, timeoutMs);
  return await work(entered.ticket, lifeline.fd);
}

/** How to ask the owner of `held` for it, if that is an agent. */
export function askLine(held: Ticket | undefined): string | undefined {
  return held?.owner.is_agent ? `${invocation(process.env)} send ${shellWord(nameOfOwner(held))} 'TEXT'` : undefined;
}
