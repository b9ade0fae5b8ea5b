/**
 * `lock`, `claim` and `with-lock`: who asks, for what, and the wait for their turn.
 *
 * `lock db` enters a ticket. If the queue grants it at once, that is all. Otherwise an agent's ticket stays, and `part.ts` tells
 * it when its turn has come; with `--wait`, this process watches the queue instead.
 */

import { relative, resolve } from "node:path";
import { type Caller, requireServed, whoAmI } from "../agents/client.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { isGone } from "../agents/record.ts";
import { heldAround, holding, openWait, ringsAmong, type Wait } from "../agents/waits.ts";
import { currentFolder, realPath } from "../base/checkout.ts";
import { exitCodeOf, STOP_SIGNALS } from "../base/children.ts";
import { fenced, few, oneLine } from "../base/display.ts";
import { attempt, Failure, succeeds, TimedOut, Unanswered } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { expandBraces, overlap } from "../base/glob.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";
import { invocation, shellCommand, shellWord } from "../base/launch.ts";
import { printDiagnostic, warn } from "../base/output.ts";
import { processTag } from "../base/processes.ts";
import { formatAge } from "../base/time.ts";
import { openLifeline } from "./lifeline.ts";
import { claimsOf, describeClaim, describeHolding, holdingOf } from "./list.ts";
import {
  advanceQueue,
  changeQueue,
  clash,
  giveUp,
  grantAll,
  nameOfOwner,
  noteTicket,
  obstaclesTo,
  type QueueDraft,
  removeTickets,
  viewQueue,
} from "./queue.ts";
import {
  isCommand,
  isHolder,
  type Owner,
  queueFolder,
  readQueue,
  type Ticket,
  titleOfTicket,
  unlockLine,
  type Wanted,
} from "./tickets.ts";

const MAX_GLOBS = 100;
const MAX_GLOB_LENGTH = 256;

const MAX_TICKETS = 1000;
/** A death changes no file, so it is looked for this often. */
const LOOK_MS = 400;

/** The flags of `lock`, `claim` and `with-lock`. A command has no `for`: it holds its lock for as long as it runs. */
interface Terms {
  why?: string;
  slots?: number;
  for?: number;
  wait?: boolean;
  timeout?: number;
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
export function findTaker(as: string | undefined, env: NodeJS.ProcessEnv, admitsUnserved = false): Caller {
  const caller = whoAmI(as, env);
  const { agent, name } = caller;
  if (!admitsUnserved) requireServed(caller);
  if (agent && isGone(agent)) throw new Failure(`Cannot act as "${name}": that agent has ended`);
  if (agent || (/^[\p{L}\p{N}][\p{L}\p{N}_.@-]*$/u.test(name) && Buffer.byteLength(name) <= MAX_NAME_BYTES))
    return caller;
  throw new Failure(`Cannot act as "${oneLine(name, 140)}": expected a name of letters, digits and dashes`);
}

/** The lock that `typed` names. Letter case makes no difference, or two agents could each believe that they held it. */
export function lockNamed(caller: Caller, typed: string, isGlobal: boolean): Wanted {
  const name = typed.trim().toLowerCase().normalize();
  const refuse = (reason: string) => new Failure(`Cannot use "${oneLine(typed, 60)}" as the name of a lock: ${reason}`);
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) throw refuse(`it is over the limit of ${MAX_NAME_BYTES} bytes`);
  if (!/^[^\p{C}-]\P{C}*$/u.test(name)) throw refuse("expected one line of text, such as db or port:3000");
  return { name, team: isGlobal ? undefined : teamOfCaller(caller) };
}

/** `typed`, which is relative to `cwd`, as a glob from the top of the checkout. */
function fromTop(typed: string, cwd: string, root: string): string {
  const refuse = (reason: string) => new Failure(`Cannot use the glob "${oneLine(typed)}": ${reason}`);
  if (typed.trim() === "") throw refuse("it is empty");
  if (typed.length > MAX_GLOB_LENGTH) throw refuse(`it is over the limit of ${MAX_GLOB_LENGTH} characters`);
  if (!expandBraces(typed)) throw refuse("its braces make more than 64 alternatives");
  const glob = relative(root, realPath(resolve(cwd, typed)));
  if (/^\.\.(\/|$)/.test(glob)) throw refuse(`it is outside ${root}`);
  return glob || "**";
}

export function claimOn({ agent }: Caller, typed: string[]): Wanted & { globs: string[] } {
  if (typed.length > MAX_GLOBS)
    throw new Failure(`Cannot claim more than ${MAX_GLOBS} globs at once; claim their folder`);
  const { root } = whereIs(currentFolder());
  const globs = [...new Set(typed.map((glob) => fromTop(glob, currentFolder(), root)))];
  return { name: "", globs, team: teamOf(whereIs(currentFolder(), agent)) };
}

export function ownerOf({ agent, name }: Caller): Owner {
  return agent ? { id: agent.id, name, is_agent: true } : { id: name, name };
}

/** A ticket, and the queue as it stood once that was in it. */
type Entered = { ticket: Ticket; tickets: Ticket[] };

function newId(): string {
  return `t${Math.random().toString(36).slice(2, 12)}`;
}

/** Enters a request, which may renew an earlier one of its owner's. With `waiter`, this process waits for it under that id. */
function enterQueue(caller: Caller, wanted: Wanted, { why, slots, for: lease_ms }: Terms, waiter?: string): Entered {
  const [owner, { globs }, now] = [ownerOf(caller), wanted, Date.now()];
  const processes = waiter ? [processTag()] : undefined;
  return changeQueue((draft) => {
    const before = draft.tickets.filter((other) => clash(other, wanted));
    // A command runs under a lease of which its owner knows, and leaves it standing.
    const isRenewed = (old: Ticket) =>
      globs?.some((glob) => old.globs?.includes(glob)) ??
      (lease_ms !== undefined || old.state === "waiting" || old.state === "offered");
    const earlier = before.find((old) => old.owner.id === owner.id && !old.processes && isRenewed(old));
    const ticket: Ticket = {
      ...((!globs && earlier) || { id: newId(), state: "waiting", since: now }),
      ...wanted,
      ...(waiter && { id: waiter, processes }),
      lease_ms,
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
function describePlace(mine: Ticket, all: Ticket[], isQueued = true): string {
  const describe = (other: Ticket) =>
    `${oneLine(nameOfOwner(other), 128)} ${isHolder(other) ? "holds" : "is ahead of you in the queue for"} an overlapping claim`;
  if (mine.globs) return few([...new Set(obstaclesTo(mine, all).map(describe))]);
  const holders = holdersOf(mine, all);
  const queue = all.filter((other) => !isHolder(other) && clash(other, mine));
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
function describeRing(mine: Ticket, all: Ticket[]): string | undefined {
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
async function awaitTurn(entered: Entered, timeoutMs: number | undefined): Promise<void> {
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
 * @throws {TimedOut} After the timeout.
 * @throws {Unanswered} If those in its way are waiting for this one.
 */
async function takeInTurn<T>(
  caller: Caller,
  wanted: Wanted,
  terms: Terms,
  work: (ticket: Ticket, lifeline: number) => T | Promise<T>,
): Promise<T> {
  const id = newId();
  using lifeline = openLifeline(id);
  const entered = enterQueue(caller, wanted, terms, id);
  if (!isHolder(entered.ticket)) await awaitTurn(entered, terms.timeout);
  return await work(entered.ticket, lifeline.fd);
}

function receipt(caller: Caller, ticket: Ticket): string {
  const length = formatAge(ticket.lease_ms ?? 0);
  if (ticket.globs) return `Claimed ${few(ticket.globs, 20)} for ${length}.`;
  const term = caller.agent ? `until you have been idle for ${length}` : `for ${length}`;
  return `You hold ${titleOfTicket(ticket)} ${term}. When done: ${unlockLine(ticket)}`;
}

/** How to ask the owner of `held` for it, if that is an agent. */
function askLine(held: Ticket | undefined): string | undefined {
  return held?.owner.is_agent ? `${invocation(process.env)} send ${shellWord(nameOfOwner(held))} 'TEXT'` : undefined;
}

function lockRefusal(caller: Caller, { ticket, tickets }: Entered): string {
  const [holders, unlock] = [holdersOf(ticket, tickets), unlockLine(ticket)];
  const details = holders.slice(0, 5).map(holdingOf).map(describeHolding).join("\n");
  const [ask, ring] = [askLine(holders[0]), describeRing(ticket, tickets)];
  const forAgent = [
    fenced("its holders", details),
    ring ? `This is ${ring}` : "Do not poll: do other work or end your turn, and you will be told when it is yours.",
    `To leave the queue: ${unlock}${ask ? `. To ask for it: ${ask}` : ""}`,
  ];
  const lines = caller.agent ? forAgent : [details, `Add --wait to queue for it, or break it with: ${unlock} --force`];
  const place = describePlace(ticket, tickets, Boolean(caller.agent));
  return [`Cannot take ${titleOfTicket(ticket)}: ${place}`, ...lines].join("\n");
}

function claimRefusal({ ticket, tickets }: Entered): string {
  const [obstacle = ticket] = obstaclesTo(ticket, tickets);
  const wanted = ticket.globs?.find((glob) => clash(obstacle, { ...ticket, globs: [glob] })) ?? "";
  const claim = isHolder(obstacle) && claimsOf(obstacle).find(({ glob }) => overlap(glob, wanted));
  const details = claim ? `\n${fenced(`the claim of ${claim.owner.name}`, describeClaim(claim))}` : "";
  const ask = askLine(obstacle);
  const advice = `add --wait to queue for it${ask ? `, or ask with: ${ask}` : ""}`;
  return `Cannot claim "${wanted}": ${describePlace(ticket, tickets)}; ${advice}${details}`;
}

/**
 * Takes a lock, or all the globs of a claim, or renews it. Gives the receipt.
 *
 * @throws {Failure} Naming the holders, if it is not free and the terms are not to wait. An agent is then in a lock's queue.
 */
export async function take(caller: Caller, wanted: Wanted, terms: Terms): Promise<string> {
  if (terms.wait || terms.timeout !== undefined)
    return takeInTurn(caller, wanted, terms, (held) => receipt(caller, held));
  const entered = enterQueue(caller, wanted, terms);
  if (isHolder(entered.ticket)) return receipt(caller, entered.ticket);
  throw new Failure(wanted.globs ? claimRefusal(entered) : lockRefusal(caller, entered));
}

/** A lock in this process's hands. */
export interface Hold {
  /** The environment for what runs under it. */
  env: NodeJS.ProcessEnv;
  /** Open files. If this process is killed, the lock lasts as long as a child that was given them. */
  inherited: number[];
  /** Makes it last as long as the child `pid` instead, whatever that leaves running. */
  onStart?(pid: number): void;
}

async function warnIfBroken(ticket: Ticket, stop: AbortSignal): Promise<void> {
  for await (const _ of changes([queueFolder()], { stop })) {
    if (readQueue().tickets.some(({ id }) => id === ticket.id)) continue;
    return warn(`${titleOfTicket(ticket)} was broken, and the command runs on without it`);
  }
}

/** Waits for the lock, and holds it during `work`. */
export function whileHolding<T>(
  caller: Caller,
  lock: Wanted,
  terms: Terms,
  work: (hold: Hold) => Promise<T>,
): Promise<T> {
  const [env, around] = [process.env, heldAround(process.env)];
  // A script that takes the lock for itself may be run under it.
  if (around.length > 0 && holdersOf(lock, viewQueue()).some(({ id }) => around.includes(id)))
    return work({ env, inherited: [] });
  return takeInTurn(caller, lock, terms, async (ticket, lifeline) => {
    const isIt = ({ id }: Ticket) => id === ticket.id;
    const ended = new AbortController();
    // Once the command runs, its exit status is ours, and no trouble with the store may change that.
    const change = (edit: (draft: QueueDraft) => unknown) => void attempt(warn, () => changeQueue(edit));
    try {
      void attempt(warn, () => warnIfBroken(ticket, ended.signal));
      const onStart = (pid: number) => change(({ tickets }) => tickets.find(isIt)?.processes?.push(processTag(pid)));
      return await work({ env: holding(ticket.id, env), inherited: [lifeline], onStart });
    } finally {
      ended.abort();
      change((draft) => giveUp(draft, isIt));
    }
  });
}
