/** An agent's own message: delivery, and the book-keeping on both sides of it. */

import { agentOfShell, findShell } from "../../agents/client.ts";
import { logProblem } from "../../agents/home.ts";
import { isGone } from "../../agents/record.ts";
import { oneLine } from "../../base/display.ts";
import { attempt, describeError, Failure } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { requireOutput, warn } from "../../base/output.ts";
import { DAY, parseDuration, parseInstant, timestamp } from "../../base/time.ts";
import {
  markSeen,
  PERSON_VENDOR,
  type Registration,
  registeredIds,
  requireRegistration,
  UNATTENDED_VARIABLE,
} from "../agents/registration.ts";
import {
  type Actor,
  currentNameOf,
  type Departure,
  departureOf,
  lastAgentOf,
  mailNotesOf,
  speaksFor,
} from "../agents/sessions.ts";
import { DEFERRAL_TASK, type Draft } from "../mail/message.ts";
import {
  findEntry,
  isInHand,
  markDeferred,
  markReplied,
  type Obligation,
  readLedger,
  stateOfEntry,
} from "../mail/owed.ts";
import { post, postAsk, type Receipt, tellPeople } from "../mail/post.ts";
import { hasInbox, ledgerPath, type Pool } from "../pool/pool.ts";
import { nudge, type WakeReport } from "../wake/poke.ts";

const LONGEST_DEADLINE_MS = 36_500 * DAY;

export interface Sent extends Receipt {
  sender: Actor;
  /** Absent if no wake was wanted. */
  wake?: WakeReport;
  /** A sentence on the obligation that this message answers, if it answers one. */
  cleared?: string;
  /** What the recipient is called. */
  name: string;
  warnings: string[];
}

interface SendOptions {
  /** Do not poke the recipient's terminal or runner. */
  isQuiet?: boolean;
  /** For an ask: how soon the sender expects the answer. */
  replyWithinMs?: number;
}

/** Enters in its sender's ledger what `sent` makes of the ask that it answers, and says so in `sent`. */
function settleLedger(pool: Pool, { from, to, inReplyTo, progress }: Draft, sent: Sent): void {
  const named = readLedger(pool, from).filter(({ message_id }) => message_id === inReplyTo);
  const ask = named.findLast((entry) => entry.from === to);
  const state = ask && stateOfEntry(ask);
  if (state === "cancelled") {
    sent.warnings.push("That ask was cancelled, so its work is no longer wanted");
  } else if (ask) {
    if (state !== "done") markReplied(pool, from, ask, sent.id, progress || undefined);
    if (progress) sent.cleared = `The ask stays open as ${progress}, until a plain reply closes it`;
    else
      sent.cleared = isInHand(ask) ? `The reply that you owed ${to} is settled` : `That ask was already ${ask.status}`;
  } else if (named[0]?.status === "pending") {
    sent.warnings.push(`That ask came from ${named[0].from}, not ${to}, so you still owe the reply`);
  }
}

/** The warning for a sender whose recipient, called `name`, cannot read its mail now. */
export async function whyUnread(recipient: Actor, name: string, departure: Departure | undefined): Promise<string[]> {
  if (departure) return [`${name} has ended; the message is stored, and waits for its return`];
  const agent = lastAgentOf(recipient);
  if (!agent?.stop || isGone(agent)) return [];
  const { describeStop } = await import("../../agents/stop.ts");
  return [`${name} is ${describeStop(agent.stop)}; the message is stored, and waits until it can work`];
}

/** Whether `sender` did real work on the ask `messageId`, as its hooks saw. A person's answer is never chatter between agents. */
function hasWorkedOn(pool: Pool, { id, vendor }: Registration, messageId: string): boolean {
  return vendor === PERSON_VENDOR || (mailNotesOf(lastAgentOf({ pool, id }))?.worked_on.includes(messageId) ?? false);
}

/**
 * Sends `chosen` from a registered agent. Whatever fails after delivery is only a warning, since a caller that saw a
 * failure would send again.
 */
export async function sendMessage(
  actor: Actor,
  chosen: Omit<Draft, "from">,
  env: NodeJS.ProcessEnv,
  { isQuiet = chosen.isQuiet, replyWithinMs }: SendOptions = {},
): Promise<Sent> {
  const [{ pool, id: from }, { to, inReplyTo, progress }] = [actor, chosen];
  const sender = requireRegistration(pool, from);
  markSeen(pool, sender);
  const shell = findShell(env);
  const author = shell && agentOfShell(shell);
  const draft = {
    ...chosen,
    from,
    // `--as` lets an agent write under an id that is not its own.
    sentBy: author && !speaksFor(author, actor) ? author.name : undefined,
    isUnattended: env[UNATTENDED_VARIABLE] === "1",
    hasWorked:
      inReplyTo && !progress && isPresent(ledgerPath(pool, from)) ? hasWorkedOn(pool, sender, inReplyTo) : false,
  };
  const [name, departure] = [currentNameOf(pool, to), departureOf({ pool, id: to })];
  const warnings = await whyUnread({ pool, id: to }, name, departure);
  const warnUnrecorded = (problem: string) =>
    void warnings.push(`The message was delivered, but your records do not show it. ${problem}`);

  const reply_by = replyWithinMs ? timestamp(Date.now() + Math.min(replyWithinMs, LONGEST_DEADLINE_MS)) : undefined;
  const note = { to, reply_by, sent_after: departure?.mark ?? "" };
  const receipt = draft.replyRequired ? postAsk(pool, draft, note, warnUnrecorded) : post(pool, draft);
  const sent: Sent = { ...receipt, sender: actor, name, warnings };
  if (draft.replyRequired && from === to) warnings.push("You asked yourself, so you will owe yourself a reply");
  if (!sent.recipient) warnings.push(`${name} has an inbox but no usable registration, so it may never read this`);
  if (inReplyTo) attempt(warnUnrecorded, () => settleLedger(pool, draft, sent));
  const traffic = { ...draft, filename: sent.filename };
  await attempt(logProblem, () => tellPeople(pool, traffic, env, { sender, reader: sent.recipient }));
  if (!isQuiet && progress !== "working") sent.wake = await nudge(pool, sent, env);
  return sent;
}

/** @throws {Failure} Naming those who have the message already, if it could not be stored for all. */
export async function sendToEach<To>(recipients: To[], send: (to: To) => Promise<Sent>) {
  const sent: Sent[] = [];
  try {
    for (const to of recipients) sent.push(await send(to));
  } catch (error) {
    if (sent.length === 0) throw error;
    throw new Failure(`${describeError(error)}. Only ${sent.map(({ name }) => name).join(", ")} got the message`);
  }
  return sent;
}

type WaitFlags = { ask?: boolean; wait: boolean; timeout?: number };

/** @throws {Failure} If the flags of a send ask for a wait that makes no sense, or whose result nobody would see. */
export function checkWaitFlags({ ask = true, wait, timeout }: WaitFlags): void {
  if (timeout !== undefined && !wait) throw new Failure("Cannot use --timeout without --wait");
  if (wait && !ask) throw new Failure("Cannot use --wait without --ask");
  if (wait) requireOutput();
}

/** Introduces `agent` to every peer. One that cannot be reached does not stop the rest. */
export async function announce(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv) {
  const body = `${agent.id} (${agent.vendor}) has joined the pool.\n\n${agent.bio}`;
  const peers = registeredIds(pool).filter((id) => id !== agent.id);
  const problems: string[] = [];
  const report = (problem: string) => void problems.push(problem);
  const draft = { from: agent.id, task: "enrolled", status: "info", body };
  for (const to of peers) await attempt(report, () => nudge(pool, post(pool, { ...draft, to }), env));
  return { told: peers.length - problems.length, problems };
}

// Puts off a reply, and tells the asker.

function futureTime(text: string): string {
  const length = parseDuration(text) ?? (parseInstant(text) ?? 0) - Date.now();
  if (length > 0 && length < LONGEST_DEADLINE_MS) return timestamp(parseInstant(text) ?? Date.now() + length);
  throw new Failure(
    `Cannot use "${text}" for --until: expected a duration, or a future time such as 2040-01-31T09:00:00Z`,
  );
}

/** Defers the ask that `reference`, an id or a file name, stands for, and returns it. */
export async function deferReply(
  actor: Actor,
  reference: string,
  { reason, until }: { reason: string; until?: string },
  env: NodeJS.ProcessEnv,
): Promise<Obligation> {
  const { pool, id } = actor;
  const time = until ? futureTime(until) : undefined;
  const ask = findEntry(pool, id, (await import("../mail/history.ts")).findReceived(pool, id, reference));
  if (!ask || !isInHand(ask)) {
    throw new Failure(`Cannot defer "${reference}": ${ask ? `it is already ${ask.status}` : "you owe no such reply"}`);
  }
  const body = `${id} has put off its reply.\n\nreason: ${oneLine(reason, 2000)}${time ? `\ndeferred_until: ${time}` : ""}`;
  const notice = { from: id, to: ask.from, task: DEFERRAL_TASK, status: "info", inReplyTo: ask.message_id };
  // The notice goes first: after a crash the ask is still owed, rather than settled with nobody told.
  const receipt = hasInbox(pool, ask.from) ? post(pool, { ...notice, body }) : undefined;
  markDeferred(pool, id, ask, reason.slice(0, 2000), time);
  if (receipt) {
    await tellPeople(pool, { ...notice, body: reason, filename: receipt.filename }, env);
    await nudge(pool, receipt, env);
  } else {
    warn(`${ask.from} has no inbox, so it was not told`);
  }
  return ask;
}
