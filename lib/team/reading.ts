/** `inbox` of the front door. */

import { FRONT_DOOR } from "../agents/home.ts";
import { requireOutput } from "../base/audience.ts";
import { counted, fenced, headWithin, oneLine, safeJson, visible } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { awaitHandover } from "../base/handover.ts";
import { print, printDiagnostic, writeAll } from "../base/output.ts";
import { shellWord } from "../base/shell.ts";
import type { Member } from "../chute/agents/member.ts";
import { inboxesOf } from "../chute/agents/member.ts";
import { currentNameOf } from "../chute/agents/sessions.ts";
import { reportBatch, requireReader } from "../chute/exchange/check.ts";
import type { Message } from "../chute/mail/message.ts";
import { plainBody, shortIdOf } from "../chute/mail/message.ts";
import { type Delivery, type OpenBatch, type Outlet, takeBatch } from "../chute/mail/receive.ts";
import type { Pool } from "../chute/pool/pool.ts";
import { tasksInHand } from "../chute/tasks/list.ts";
import { taskLine } from "../chute/tasks/task.ts";
import { outputBudget } from "../chute/view/letters.ts";
import { letterOf, wordsOf } from "./letter.ts";

/** Room for what surrounds a message's text, and for the asks owed. */
const FRAME_BYTES = 2500;

function itemOf(pool: Pool, message: Message) {
  const { filename, from, replyRequired: ask, sentAt: at } = message;
  return {
    id: shortIdOf(filename),
    from: currentNameOf(pool, from),
    body: plainBody(message),
    ask,
    subject: message.task || undefined,
    at,
  };
}

/** Prints the unread mail of `member`, as much as its shell tool would show, and then the asks that it owes. */
export async function readInbox(member: Member, isJson: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  if (member.isSubagent) throw new Failure("Cannot read mail in a subagent: it would be taken from the parent");
  requireOutput();
  const inboxes = inboxesOf(member);
  const [budget, program, owed] = [await outputBudget(env), invocation(FRONT_DOOR, env), inboxes.flatMap(tasksInHand)];
  const cancelled = new Set<string | undefined>();
  let used = 0;
  function textOf(pool: Pool, delivery: Delivery): string {
    if (isJson) return `${used === 0 ? "[" : ","}${safeJson([itemOf(pool, delivery.message)], 2).slice(1, -2)}`;
    const whole = visible(wordsOf(delivery.message));
    const shown = Buffer.byteLength(whole) > budget - FRAME_BYTES ? headWithin(whole, budget - FRAME_BYTES) : whole;
    const rest =
      shown === whole ? "" : `\nCut short to fit. The whole is in ${oneLine(shellWord(delivery.archivePath), 1000)}`;
    return `${letterOf(pool, delivery, program, shown)}${rest}\n\n`;
  }
  function outletFor(pool: Pool): Pick<Outlet, "prepare"> {
    return {
      prepare(delivery) {
        const bytes = Buffer.from(textOf(pool, delivery));
        if (used > 0 && used + bytes.length > budget) return undefined;
        return () => {
          writeAll(1, bytes);
          used += bytes.length;
          cancelled.add(delivery.message.cancels);
        };
      },
    };
  }

  function finish(remaining: number): void {
    if (isJson) print(used === 0 ? "[]" : "\n]");
    else if (used === 0) print("No unread mail.");
    const note = isJson ? printDiagnostic : print;
    if (remaining > 0) note(`${counted(remaining, "more message")} to read: run "${program} inbox" again.`);
    const lines = owed.filter(({ ask }) => !cancelled.has(ask.message_id)).map(taskLine);
    if (lines.length > 0)
      note(`You still owe an answer (${program} reply ID 'TEXT') to:\n${fenced("asks", lines.join("\n"))}`);
  }

  const held: OpenBatch[] = [];
  try {
    for (const actor of inboxes) {
      const agent = requireReader(actor);
      const taken = takeBatch(actor.pool, actor.id, outletFor(actor.pool), {});
      held.push(taken);
      await reportBatch(actor, agent, taken.batch, {}, env);
    }
    const problem = held.find(({ batch }) => batch.ledgerProblem)?.batch.ledgerProblem;
    if (!problem) finish(held.reduce((sum, { batch }) => sum + batch.remaining, 0));
    if (used > 0) awaitHandover(env);
    for (const { commit } of held) commit();
    if (problem) throw problem;
  } finally {
    for (const { release } of held) release();
  }
}
