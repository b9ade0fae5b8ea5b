/** `send --ask --wait` of chute itself, which outlasts an assignee's absence: the mail waits for its next session. */
import { describeError, Failure, TimedOut, Unanswered } from "../../base/errors.ts";
import { readArchived } from "../mail/history.ts";
import { type Outlet, receive } from "../mail/receive.ts";
import type { Task } from "../tasks/task.ts";
import { type AwaitedAsk, type Look, waitForAnswers } from "../tasks/wait.ts";

/** Shows and consumes the answer alone. Says whether it did: another reader may be taking it just now. */
function showAnswer({ awaited, answer }: Look, outlet: Outlet): boolean {
  const { pool, id } = awaited.sender;
  if (!answer) return false;
  if (answer.unread) {
    const only = { from: awaited.to, inReplyTo: awaited.id };
    const batch = receive(pool, id, outlet, { only, filenames: new Set([answer.unread.filename]) });
    if (batch.ledgerProblem) throw batch.ledgerProblem;
    return batch.shown > 0;
  }
  const [found] = readArchived(id, [answer.archivePath]);
  if (found) outlet.prepare({ ...found, isRedelivered: true })?.();
  return found !== undefined;
}

function remedy({ assigneeId, ask }: Task): string {
  return `run "chute check --as ${assigneeId}", then: chute reply ${ask.message_id} --as ${assigneeId} --body 'TEXT'`;
}

/**
 * Writes each answer to the outlet that `outletFor` gives, as it comes.
 *
 * @throws {Failure} Such as `TimedOut`, saying that the asks stand.
 * @throws {Unanswered} If one is blocked or cancelled, or in a deadlock.
 */
export async function printAnswers<Ask extends AwaitedAsk>(
  asks: Ask[],
  outletFor: (ask: Ask) => Outlet,
  timeoutMs: number | undefined,
): Promise<void> {
  function settle(looks: Look<Ask>[]): Look<Ask>[] {
    const left = looks.filter((look) => !showAnswer(look, outletFor(look.awaited)));
    const isStopped = (look: Look<Ask>) => look.task.stage === (left.includes(look) ? "cancelled" : "blocked");
    const stopped = looks.find(isStopped)?.task;
    if (stopped) throw new Unanswered(`Stopped waiting: the ask to ${stopped.to} is ${stopped.stage}`);
    return left;
  }
  try {
    await waitForAnswers(asks, { timeoutMs, settle, remedy });
  } catch (error) {
    if (error instanceof Unanswered) throw error;
    const text = `${describeError(error)}; the ask was delivered, and "chute check" will show its answer`;
    throw error instanceof TimedOut ? new TimedOut(text) : new Failure(text);
  }
}
