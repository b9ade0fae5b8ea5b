/** An agent's own message: delivery, and the book-keeping on both sides of it. */
import { describeError, Failure } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { DAY, timestamp } from "../../base/time.ts";
import { markSeen, nameIn, readUsableRegistration, requireRegistration } from "../agents/registration.ts";
import { UNATTENDED_VARIABLE } from "../agents/routes.ts";
import { type Draft, shortIdOf, subjectOf } from "../mail/message.ts";
import { post, type Receipt, requireRecipient } from "../mail/post.ts";
import { tellPeople, trafficOf } from "../mail/traffic.ts";
import { timeOfStamp } from "../pool/dialect.ts";
import { ledgerPath, type Pool, sessionPointerPath } from "../pool/pool.ts";
import { nudge, type WakeReport } from "../wake/nudge.ts";

const LONGEST_DEADLINE_MS = 36_500 * DAY;

export interface Sent extends Receipt {
  wake: WakeReport;
  /** A sentence on the obligation that this message answers, if it answers one. */
  cleared?: string;
  /** What the recipient is called. */
  name: string;
  /** How to name an ask of the recipient's that this message did not answer. */
  stillOwed?: string;
  warnings: string[];
}

const NOT_WOKEN = { method: "none", isAttempted: false, result: "skipped (--no-wake)" };

export interface SendOptions {
  /** Do not poke the recipient's terminal or runner. */
  isQuiet?: boolean;
  /** For an ask: how soon the sender expects the answer. */
  replyWithinMs?: number;
}

/** Delivers an ask, with its sender's note of it. */
async function postAsk(pool: Pool, draft: Draft, sentAfter: string, { replyWithinMs }: SendOptions) {
  const { beginAsk, confirmAsk } = await import("../mail/asked.ts");
  const { from, to, task = "", body } = draft;
  const warnings = from === to ? ["You asked yourself, so you will owe yourself a reply"] : [];
  const receipt = post(pool, draft, ({ filename, stamp }, message_id) => {
    const reply_by = replyWithinMs ? timestamp(Date.now() + Math.min(replyWithinMs, LONGEST_DEADLINE_MS)) : undefined;
    const times = { sent_at: timeOfStamp(stamp), reply_by, sent_after: sentAfter };
    const ask = { message_id, to, task, title: task ? undefined : subjectOf(body), filename, ...times };
    bookkeep(warnings, () => beginAsk(pool, from, ask));
  });
  bookkeep(warnings, () => confirmAsk(pool, from, receipt.id));
  return { ...receipt, warnings };
}

function bookkeep(warnings: string[], step: () => void): void {
  try {
    step();
  } catch (error) {
    warnings.push(`The message was delivered, but your records do not show it. ${describeError(error)}`);
  }
}

function settleLedger(pool: Pool, draft: Draft, sent: Sent, ledger: typeof import("../mail/owed.ts")): void {
  const { from, to, inReplyTo, progress } = draft;
  const entries = ledger.readLedger(pool, from);
  const named = entries.filter(({ message_id }) => message_id === inReplyTo);
  const ask = named.findLast((entry) => entry.from === to);
  const state = ask && ledger.stateOfEntry(ask);
  const owed = entries.find((entry) => entry.from === to && entry.status === "pending");
  if (state === "cancelled") {
    sent.warnings.push("That ask was cancelled, so its work is no longer wanted");
  } else if (ask) {
    if (state !== "done") ledger.markReplied(pool, from, ask, sent.id, progress || undefined);
    if (progress) sent.cleared = `The ask stays open as ${progress}, until a plain reply closes it`;
    else if (ledger.isInHand(ask)) sent.cleared = `The reply that you owed ${to} is settled`;
    else sent.cleared = `That ask was already ${ask.status}`;
  } else if (named[0]?.status === "pending") {
    sent.warnings.push(`That ask came from ${named[0].from}, not ${to}, so you still owe the reply`);
  } else if (owed && !inReplyTo && !draft.cancels) {
    sent.stillOwed = /^[\w:.-]+$/.test(owed.message_id) ? owed.message_id : shortIdOf(owed.original_filename);
  }
}

/** Most recipients have no session and are not offline, and then a send need not load the code that looks further. */
async function departureIfAny(pool: Pool, id: string) {
  const mayHaveGone = isPresent(sessionPointerPath(pool, id)) || readUsableRegistration(pool, id)?.status === "offline";
  return mayHaveGone ? (await import("../agents/departure.ts")).departureOf({ pool, id }) : undefined;
}

/**
 * Sends `chosen` from a registered agent. Whatever fails after delivery is only a warning, since a caller that saw a
 * failure would send again.
 */
export async function sendMessage(pool: Pool, chosen: Draft, env: NodeJS.ProcessEnv, options: SendOptions = {}) {
  const draft = { ...chosen, isUnattended: env[UNATTENDED_VARIABLE] === "1" };
  const sender = requireRegistration(pool, draft.from);
  markSeen(pool, sender);
  requireRecipient(pool, draft.to);
  const departure = await departureIfAny(pool, draft.to);
  const ledger = isPresent(ledgerPath(pool, draft.from)) ? await import("../mail/owed.ts") : undefined;
  if (ledger && draft.inReplyTo && !draft.progress) {
    draft.hasWorked = (await import("../tasks/effort.ts")).hasWorkedOn(pool, sender, draft.inReplyTo);
  }
  const posted = draft.replyRequired ? await postAsk(pool, draft, departure?.mark ?? "", options) : post(pool, draft);
  const name = posted.recipient ? nameIn(posted.recipient) : draft.to;
  const sent: Sent = { warnings: [], ...posted, name, wake: NOT_WOKEN };

  if (!sent.recipient) sent.warnings.push(`${name} has an inbox but no usable registration, so it may never read this`);
  if (departure) sent.warnings.push(`${name} has ended; the message is stored, and waits for its return`);
  if (ledger) bookkeep(sent.warnings, () => settleLedger(pool, draft, sent, ledger));
  await tellPeople(pool, trafficOf(draft, sent.filename), env, { sender, reader: sent.recipient });
  if (!options.isQuiet && draft.progress !== "working") sent.wake = await nudge(pool, sent, env);
  return sent;
}

/** @throws {Failure} Naming those who have the message already, if it could not be stored for all. */
export async function sendToEach<To, Result extends Sent>(recipients: To[], send: (to: To) => Promise<Result>) {
  const sent: Result[] = [];
  try {
    for (const to of recipients) sent.push(await send(to));
  } catch (error) {
    if (sent.length === 0) throw error;
    throw new Failure(`${describeError(error)}. Only ${sent.map(({ name }) => name).join(", ")} got the message`);
  }
  return sent;
}
