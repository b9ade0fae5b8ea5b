/** Standing in a queue: the part that `lock --wait`, `with-lock` and `claim --wait` share. */

import { openWait, type Wait } from "../agents/waits.ts";
import { exitCodeOf, STOP_SIGNALS } from "../base/children.ts";
import { describeError, Failure, TimedOut } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { printDiagnostic } from "../base/output.ts";
import type { Actor } from "../watch-hooks/actor.ts";
import { queueFolder } from "./paths.ts";
import { advanceQueue, changeQueue, giveUp } from "./queue.ts";
import type { Ticket } from "./tickets.ts";
import { titleOf } from "./wording.ts";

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
export function leave({ settings }: Actor, id: string): void {
  changeQueue(settings, (draft) => giveUp(draft, ...draft.tickets.filter((ticket) => ticket.id === id)));
}

/**
 * Waits until `hindranceOf` finds nothing in the way of `ticket`, which is in the queue. Any other end takes it out.
 *
 * @throws {TimedOut} After `timeoutMs`.
 * @throws {Unanswered} If those in its way are waiting for this one.
 */
export async function awaitTurn(
  actor: Actor,
  ticket: Ticket,
  { notice, timeoutMs, paths = [] }: { notice: string; timeoutMs: number | undefined; paths?: string[] },
  hindranceOf: (mine: Ticket, tickets: Ticket[]) => Hindrance | undefined,
): Promise<void> {
  const { settings, owner } = actor;
  const what = titleOf(ticket);
  const stop = new AbortController();
  const interrupt = (signal: NodeJS.Signals) => stop.abort(new Interrupted(signal, what));
  for (const signal of STOP_SIGNALS) process.on(signal, interrupt);
  // Only now, since whoever reads it may interrupt at once.
  printDiagnostic(notice);
  using wait = openWait();
  let hindrance: Hindrance | undefined;
  let checkAt = 0;
  try {
    for await (const _ of changes([queueFolder(settings), ...paths], {
      stop: stop.signal,
      timeoutMs,
      rescanMs: LOOK_MS,
    })) {
      const { tickets } = advanceQueue(settings, { looksAgain: true });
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
    leave(actor, ticket.id);
    throw detail ? new TimedOut(`${describeError(error)} for ${what}, and left the queue: ${detail}`) : error;
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, interrupt);
  }
}
