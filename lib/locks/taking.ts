/** `lock`, `with-lock` and `unlock`, and who may run them. */

import { type Caller, requireServed, whoAmI } from "../agents/client.ts";
import { personsName } from "../agents/names.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { isGone } from "../agents/record.ts";
import { heldAround, holding } from "../agents/waits.ts";
import { currentFolder } from "../base/checkout.ts";
import { runAttached } from "../base/children.ts";
import { fenced, oneLine } from "../base/display.ts";
import { attempt, Failure, succeeds } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";
import { warn } from "../base/output.ts";
import { processTag } from "../base/processes.ts";
import { formatAge } from "../base/time.ts";
import { describeHolding, holdingOf } from "./list.ts";
import {
  changeQueue,
  clash,
  giveUp,
  grantAll,
  nameOfOwner,
  noteTicket,
  type QueueDraft,
  removeTickets,
  tellOwner,
  viewQueue,
} from "./queue.ts";
import {
  isCommand,
  isHolder,
  queueFolder,
  readQueue,
  type Ticket,
  titleOfTicket,
  unlockLine,
  type Wanted,
} from "./tickets.ts";
import {
  type Asking,
  askLine,
  describePlace,
  describeRing,
  enterQueue,
  holdersOf,
  namesOf,
  ownerOf,
  takeInTurn,
} from "./waiting.ts";

interface LockRequest {
  name: string;
  isGlobal: boolean;
  why: string | undefined;
  slots: number | undefined;
  /** Absent for a command. */
  leaseMs?: number;
  timeoutMs: number | undefined;
}

/** A test of whether `caller` may break tickets. The person at this machine may break agents' leases; the rest takes force. */
export function breakingBy({ agent, name }: Caller, isForced: boolean): (held: Ticket[]) => boolean {
  if (isForced && agent) throw new Failure("Cannot use --force: only a person can; ask the holder, or your user");
  const isInCharge = !agent && name === personsName(process.env);
  return (held) => isForced || (isInCharge && held.every((ticket) => ticket.owner.is_agent && !isCommand(ticket)));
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
function lockNamed(caller: Caller, typed: string, isGlobal: boolean): Wanted {
  const name = typed.trim().toLowerCase().normalize();
  const refuse = (reason: string): never => {
    throw new Failure(`Cannot use "${oneLine(typed, 60)}" as the name of a lock: ${reason}`);
  };
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) refuse(`it is over the limit of ${MAX_NAME_BYTES} bytes`);
  if (!/^[^\p{C}-]\P{C}*$/u.test(name)) refuse("expected one line of text, such as db or port:3000");
  return { name, team: isGlobal ? undefined : teamOfCaller(caller) };
}

function askingOf(caller: Caller, { name, isGlobal, why, slots, leaseMs }: LockRequest): Asking {
  return { ...lockNamed(caller, name, isGlobal), why, slots, lease_ms: leaseMs };
}

function receipt(caller: Caller, ticket: Ticket): string {
  const length = formatAge(ticket.lease_ms ?? 0);
  const term = caller.agent ? `until you have been idle for ${length}` : `for ${length}`;
  return `You hold ${titleOfTicket(ticket)} ${term}. When done: ${unlockLine(ticket)}`;
}

/**
 * Takes a lock, or renews it.
 *
 * @throws {Failure} Naming the holders, if it is not free. An agent is then in the queue.
 */
export function lockNow(caller: Caller, request: LockRequest): string {
  const { ticket, tickets } = enterQueue(caller, askingOf(caller, request));
  if (isHolder(ticket)) return receipt(caller, ticket);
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
  throw new Failure([`Cannot take ${titleOfTicket(ticket)}: ${place}`, ...lines].join("\n"));
}

/** As `lockNow`, waiting for its turn. */
export function lockInTurn(caller: Caller, request: LockRequest): Promise<string> {
  return takeInTurn(caller, askingOf(caller, request), request.timeoutMs, (ticket) => receipt(caller, ticket));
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
export function whileHolding<T>(caller: Caller, request: LockRequest, work: (hold: Hold) => Promise<T>): Promise<T> {
  const [env, asking, around] = [process.env, askingOf(caller, request), heldAround(process.env)];
  // A script that takes the lock for itself may be run under it.
  if (around.length > 0 && holdersOf(asking, viewQueue()).some(({ id }) => around.includes(id)))
    return work({ env, inherited: [] });
  return takeInTurn(caller, asking, request.timeoutMs, async (ticket, lifeline) => {
    const [isIt, ended] = [({ id }: Ticket) => id === ticket.id, new AbortController()];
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

/** Waits for the lock, runs `words`, and gives their exit status. */
export function withLockHeld(caller: Caller, request: LockRequest, words: string[]): Promise<number> {
  return whileHolding(caller, request, (hold) => runAttached(words, hold.env, hold));
}

function breakOpen(draft: QueueDraft, caller: Caller, holders: Ticket[], title: string): string {
  removeTickets(draft, ...holders);
  const news = `${caller.name} broke ${title}, so you no longer hold it. Stop using what it guards.`;
  for (const ticket of holders) {
    noteTicket(draft, ticket, `broke ${title}, which ${nameOfOwner(ticket)} held`, ownerOf(caller));
    tellOwner(draft, ticket, news, true);
  }
  const running = holders.some(isCommand) ? " The command that held it is still running." : "";
  return `Broke ${title}, which ${namesOf(holders)} held.${running}`;
}

/** Ends what `caller` has of the lock. A person who has nothing of it breaks it. */
export function unlock(caller: Caller, typed: string, isGlobal: boolean, isForced: boolean): string {
  const named = lockNamed(caller, typed, isGlobal);
  const [global, mayBreak] = [{ ...named, team: undefined }, breakingBy(caller, isForced)];
  return changeQueue((draft) => {
    const isOwn = (lock: Wanted) => (ticket: Ticket) =>
      clash(ticket, lock) && ticket.owner.id === ownerOf(caller).id && !isCommand(ticket);
    const lock = [named, global].find((one) => draft.tickets.some(isOwn(one))) ?? named;
    const [title, holders, isMine] = [titleOfTicket(lock), holdersOf(lock, draft.tickets), isOwn(lock)];
    if (holders.length === 0) {
      const hint = holdersOf(global, draft.tickets).length > 0 ? "; for the global lock of that name add --global" : "";
      throw new Failure(`Cannot unlock ${title}: nobody holds it${hint}`);
    }
    const isRelease = draft.tickets.some(isMine) && (!isForced || holders.every(isMine));
    if (!isRelease && !mayBreak(holders)) {
      const holder = `${holders.every(isCommand) ? "a running command of " : ""}${namesOf(holders)}`;
      const hint = caller.agent ? "" : `; to break it: ${unlockLine(lock)} --force`;
      throw new Failure(`Cannot unlock ${title}: it is held by ${holder}${hint}`);
    }
    if (isRelease) giveUp(draft, isMine);
    const released = holders.some(isMine) ? `Released ${title}.` : `You have left the queue for ${title}.`;
    const report = isRelease ? released : breakOpen(draft, caller, holders, title);
    grantAll(draft);
    const next = holdersOf(lock, draft.tickets).filter((ticket) => !holders.includes(ticket));
    return next.length > 0 ? `${report} It goes to ${namesOf(next)}.` : report;
  });
}
