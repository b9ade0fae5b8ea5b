/** MailState in a queue: the part that `lock --wait`, `with-lock` and `claim --wait` share. */

import type { Caller } from "../agents/client.ts";
import { openWait, ringsAmong, type Wait } from "../agents/waits.ts";
import { exitCodeOf, STOP_SIGNALS } from "../base/children.ts";
import { fenced, few, oneLine } from "../base/display.ts";
import { describeError, Failure, TimedOut } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { printDiagnostic } from "../base/output.ts";
import { holdingOf } from "./list.ts";
import { advanceQueue, changeQueue, giveUp, nameOfOwner } from "./queue.ts";
import {
  describeHolding,
  isCommand,
  isHolder,
  lockLine,
  queueFolder,
  type Ticket,
  ticketsFor,
  titleOfLock,
} from "./tickets.ts";

/** A death changes no file, so it is looked for this often. */
const LOOK_MS = 400;

/** What keeps a ticket waiting. */
export interface Hindrance extends Pick<Wait, "on" | "needs_one" | "remedy"> {
  /** Such as `w1 holds it`. */
  describe(): string;
}

class Interrupted extends Failure {
  override readonly exitCode: number;
  constructor(signal: NodeJS.Signals, what: string) {
    super(`Stopped waiting for ${what}: ${signal}`);
    this.exitCode = exitCodeOf(null, signal);
  }
}

/** Takes the ticket `id` out of the queue, if it is still there. */
function leaveQueue(id: string): void {
  changeQueue((draft) => giveUp(draft, ...draft.tickets.filter((ticket) => ticket.id === id)));
}

/**
 * Waits until `hindranceOf` finds nothing in the way of `ticket`, which is in the queue. Any other end takes it out.
 *
 * @throws {TimedOut} After `timeoutMs`.
 * @throws {Unanswered} If those in its way are waiting for this one.
 */
export async function awaitTurn(
  ticket: Ticket,
  { notice, timeoutMs }: { notice: string; timeoutMs: number | undefined },
  hindranceOf: (mine: Ticket, tickets: Ticket[]) => Hindrance | undefined,
): Promise<void> {
  const { owner } = ticket;
  const what = titleOfLock(ticket);
  const stop = new AbortController();
  const interrupt = (signal: NodeJS.Signals) => stop.abort(new Interrupted(signal, what));
  for (const signal of STOP_SIGNALS) process.on(signal, interrupt);
  // Only now, since whoever reads it may interrupt at once.
  printDiagnostic(notice);
  using wait = openWait();
  let hindrance: Hindrance | undefined;
  let checkAt = 0;
  try {
    for await (const _ of changes([queueFolder()], {
      stop: stop.signal,
      timeoutMs,
      rescanMs: LOOK_MS,
    })) {
      const { tickets } = advanceQueue({ looksAgain: true });
      const mine = tickets.find(({ id }) => id === ticket.id);
      if (!mine) throw new Failure(`Stopped waiting for ${what}: your place in the queue was given up`);
      hindrance = hindranceOf(mine, tickets);
      if (!hindrance) return;
      // A long queue moves too often for everyone in it to look for a deadlock at each step.
      if (performance.now() < checkAt) continue;
      const { on, needs_one, remedy } = hindrance;
      wait.check({ who: owner.id, name: owner.name, on, needs_one, what, remedy });
      checkAt = performance.now() + LOOK_MS / 2;
    }
    throw stop.signal.reason;
  } catch (error) {
    const detail = error instanceof TimedOut && hindrance?.describe();
    leaveQueue(ticket.id);
    throw detail ? new TimedOut(`${describeError(error)} for ${what}, and left the queue: ${detail}`) : error;
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}

// Where a ticket stands among `all` the others, in words.

export function lockHolders(lock: Ticket, all: Ticket[]): Ticket[] {
  return ticketsFor(all, lock).filter(isHolder);
}

/** Whom `ticket` waits for. A command ends by itself unless something in it waits, whatever its owner is doing meanwhile. */
export function awaitedBy(ticket: Ticket, all: Ticket[]): string[] {
  return lockHolders(ticket, all).map((held) => (isCommand(held) ? held.id : held.owner.id));
}

export function describePlace(mine: Ticket, all: Ticket[]): string {
  const names = [...new Set(lockHolders(mine, all).map((held) => holdingOf(held).name))];
  const queue = ticketsFor(all, mine).filter((ticket) => !isHolder(ticket));
  const place = queue.findIndex(({ id }) => id === mine.id) + 1;
  const held = `${few(names)} ${names.length > 1 ? "hold" : "holds"} it`;
  if (place > 0) return `${held}; you are number ${place} in the queue`;
  return queue.length > 0 ? `${held}, with ${queue.length} in the queue` : held;
}

/** The deadlock that `mine` is in with agents that were refused a lock. They run no command, so no wait speaks for them. */
export function describeRing(mine: Ticket, all: Ticket[]): string | undefined {
  const resting = all.filter((ticket) => !isHolder(ticket) && !ticket.processes && ticket.owner.id !== mine.owner.id);
  const links = [...resting, mine].map((ticket) => ({
    ticket,
    who: ticket.owner.id,
    on: awaitedBy(ticket, all),
    needs_one: true,
  }));
  const ring = ringsAmong(links)
    .find(([first]) => first?.ticket === mine)
    ?.map(({ ticket }) => ticket);
  const last = ring?.at(-1);
  if (!ring || !last) return undefined;
  const names = [...ring, mine].map((ticket) => oneLine(holdingOf(ticket).name, 128)).join(" waits for ");
  return `a deadlock: ${names}. Give up ${titleOfLock(last)} first: ${lockLine("unlock", last)}`;
}

/** How to ask the owner of `held` for it, if that is an agent. */
export function askLine(held: Ticket | undefined): string | undefined {
  return held?.owner.is_agent ? `${invocation(process.env)} send ${shellWord(nameOfOwner(held))} 'TEXT'` : undefined;
}

export function lockRefusal(caller: Caller, mine: Ticket, all: Ticket[]): Failure {
  const holders = lockHolders(mine, all).map(holdingOf);
  const details = holders.slice(0, 5).map(describeHolding).join("\n");
  const [ask, ring] = [askLine(lockHolders(mine, all)[0]), describeRing(mine, all)];
  const unlock = lockLine("unlock", mine);
  const forAgent = [
    fenced("its holders", details),
    ring ? `This is ${ring}` : "Do not poll: do other work or end your turn, and you will be told when it is yours.",
    `To leave the queue: ${unlock}${ask ? `. To ask for it: ${ask}` : ""}`,
  ];
  const lines = caller.agent ? forAgent : [details, `Add --wait to queue for it, or break it with: ${unlock} --force`];
  return new Failure([`Cannot take ${titleOfLock(mine)}: ${describePlace(mine, all)}`, ...lines].join("\n"));
}
