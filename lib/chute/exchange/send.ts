/** An agent's own message: delivery, and the book-keeping on both sides of it. */
import { describeError } from "../../errors.ts";
import { isPresent } from "../../files.ts";
import { markSeen, requireRegistration } from "../agents/registration.ts";
import type { Draft } from "../mail/message.ts";
import { post, type Receipt } from "../mail/post.ts";
import { timeOfStamp } from "../pool/dialect.ts";
import { ledgerPath, type Pool } from "../pool/pool.ts";
import { nudge, type WakeReport } from "../wake/nudge.ts";

export interface Sent extends Receipt {
  wake: WakeReport;
  /** A sentence on the obligation that this message answers, if it answers one. */
  cleared?: string;
  warnings: string[];
}

const NOT_WOKEN = { method: "none", isAttempted: false, result: "skipped (--no-wake)" };

async function noteAsk(pool: Pool, { task = "" }: Draft, sent: Sent): Promise<void> {
  const { saveAsk } = await import("../mail/asked.ts");
  const { id, from, to, filename, stamp } = sent;
  saveAsk(pool, from, { message_id: id, to, task, filename, sent_at: timeOfStamp(stamp) });
  if (from === to) sent.warnings.push("You asked yourself, so you will owe yourself a reply");
}

async function settleLedger(pool: Pool, { from, to, inReplyTo }: Draft, sent: Sent): Promise<void> {
  const { markReplied, readLedger } = await import("../mail/owed.ts");
  const entries = readLedger(pool, from);
  const named = entries.filter(({ message_id }) => message_id === inReplyTo);
  const ask = named.findLast((entry) => entry.from === to);
  const owed = entries.find((entry) => entry.from === to && entry.status === "pending");
  if (ask?.status === "pending") {
    markReplied(pool, from, ask, sent.id);
    sent.cleared = `The reply that you owed ${to} is settled`;
  } else if (ask) {
    sent.cleared = `That ask was already ${ask.status}`;
  } else if (named[0]?.status === "pending") {
    sent.warnings.push(`That ask came from ${named[0].from}, not ${to}, so you still owe the reply`);
  } else if (owed && !inReplyTo) {
    sent.warnings.push(`You still owe ${to} a reply; to settle it, use: chute reply ${owed.message_id}`);
  }
}

/**
 * Sends `draft` from a registered agent. Whatever fails after delivery is only a warning, since a caller that saw a
 * failure would send again.
 */
export async function sendMessage(
  pool: Pool,
  draft: Draft,
  shouldWake: boolean,
  env: NodeJS.ProcessEnv,
): Promise<Sent> {
  markSeen(pool, requireRegistration(pool, draft.from));
  const bookkeeping = [
    ...(draft.replyRequired ? [noteAsk] : []),
    ...(isPresent(ledgerPath(pool, draft.from)) ? [settleLedger] : []),
  ];
  const sent: Sent = { ...post(pool, draft), wake: NOT_WOKEN, warnings: [] };
  if (!sent.recipient) {
    sent.warnings.push(`${draft.to} has an inbox but no usable registration, so it may never read this`);
  }
  for (const step of bookkeeping) {
    try {
      await step(pool, draft, sent);
    } catch (error) {
      sent.warnings.push(`The message was delivered, but your records do not show it. ${describeError(error)}`);
    }
  }
  if (shouldWake) sent.wake = await nudge(pool, sent, env);
  return sent;
}
