/** An agent's own message: delivery, and the book-keeping on both sides of it. */

import { agentOfShell, findShell } from "../../agents/client.ts";
import { logProblem } from "../../agents/home.ts";
import { describeStop } from "../../agents/stop.ts";
import { oneLine } from "../../base/display.ts";
import { attempt, describeError, Failure } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { requireOutput, warn } from "../../base/output.ts";
import { DAY, parseDuration, parseInstant, timestamp } from "../../base/time.ts";
import {
  markSeen,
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
  liveSessionOf,
  speaksFor,
} from "../agents/sessions.ts";
import { DEFERRAL_TASK, type Draft, shortIdOf, subjectOf } from "../mail/message.ts";
import { isInHand, markDeferred, type Obligation, readLedger } from "../mail/owed.ts";
import { post, type Receipt, requireRecipient, tellPeople, trafficOf } from "../mail/post.ts";
import { timeOfStamp } from "../pool/dialect.ts";
import { endDormancy, hasInbox, ledgerPath, type Pool } from "../pool/pool.ts";
import { nudge, type WakeReport } from "../wake/poke.ts";

const LONGEST_DEADLINE_MS = 36_500 * DAY;

export interface Sent extends Receipt {
  sender: Actor;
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

interface SendOptions {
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
  endDormancy(pool, from);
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

/** The warning for a sender whose recipient, called `name`, cannot read its mail now. */
export function whyUnread({ pool, id }: Actor, name: string, departure: Departure | undefined): string[] {
  if (departure) return [`${name} has ended; the message is stored, and waits for its return`];
  const stop = liveSessionOf(pool, id)?.stop;
  return stop ? [`${name} is ${describeStop(stop)}; the message is stored, and waits until it can work`] : [];
}

/** The agent whose shell this is, if it writes under an id that is not its own, as `--as` allows. */
async function trueSender({ pool, id }: Actor, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const shell = await findShell(env);
  const agent = shell && agentOfShell(shell);
  return agent && !speaksFor(agent, { pool, id }) ? agent.name : undefined;
}

/**
 * Sends `chosen` from a registered agent. Whatever fails after delivery is only a warning, since a caller that saw a
 * failure would send again.
 */
export async function sendMessage(
  actor: Actor,
  chosen: Omit<Draft, "from">,
  env: NodeJS.ProcessEnv,
  options: SendOptions = {},
) {
  const { pool, id: from } = actor;
  const draft = {
    ...chosen,
    from,
    sentBy: await trueSender(actor, env),
    isUnattended: env[UNATTENDED_VARIABLE] === "1",
  };
  const sender = requireRegistration(pool, draft.from);
  markSeen(pool, sender);
  requireRecipient(pool, draft.to);
  const departure = departureOf({ pool, id: draft.to });
  const ledger = isPresent(ledgerPath(pool, draft.from)) ? await import("../mail/owed.ts") : undefined;
  if (ledger && draft.inReplyTo && !draft.progress) {
    draft.hasWorked = (await import("../tasks/progress.ts")).hasWorkedOn(pool, sender, draft.inReplyTo);
  }
  const name = currentNameOf(pool, draft.to);
  const unread = whyUnread({ pool, id: draft.to }, name, departure);
  const posted = draft.replyRequired ? await postAsk(pool, draft, departure?.mark ?? "", options) : post(pool, draft);
  const sent: Sent = { warnings: [], ...posted, sender: actor, name, wake: NOT_WOKEN };

  if (!sent.recipient) sent.warnings.push(`${name} has an inbox but no usable registration, so it may never read this`);
  sent.warnings.push(...unread);
  if (ledger) bookkeep(sent.warnings, () => settleLedger(pool, draft, sent, ledger));
  await attempt(logProblem, () =>
    tellPeople(pool, trafficOf(draft, sent.filename), env, { sender, reader: sent.recipient }),
  );
  if (!options.isQuiet && !draft.isQuiet && draft.progress !== "working") sent.wake = await nudge(pool, sent, env);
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

/** @throws {Failure} If the flags of a send ask for a wait that makes no sense, or whose result nobody would see. */
export function checkWaitFlags({
  ask = true,
  wait,
  timeout,
}: {
  ask?: boolean;
  wait: boolean;
  timeout?: number;
}): void {
  if (timeout !== undefined && !wait) throw new Failure("Cannot use --timeout without --wait");
  if (wait && !ask) throw new Failure("Cannot use --wait without --ask");
  if (wait) requireOutput();
}

/** Introduces `agent` to every peer. One that cannot be reached does not stop the rest. */
export async function announce(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv) {
  const body = `${agent.id} (${agent.vendor}) has joined the pool.\n\n${agent.bio}`;
  const peers = registeredIds(pool).filter((id) => id !== agent.id);
  const problems: string[] = [];
  for (const to of peers) {
    try {
      await nudge(pool, post(pool, { from: agent.id, to, task: "enrolled", status: "info", body }), env);
    } catch (error) {
      problems.push(describeError(error));
    }
  }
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

function findOpenAsk({ pool, id }: Actor, reference: string): Obligation {
  const named = readLedger(pool, id).filter((entry) =>
    [entry.message_id, entry.original_filename, shortIdOf(entry.original_filename)].includes(reference),
  );
  const [ask, ...others] = named.filter(isInHand);
  const refuse = (reason: string) => new Failure(`Cannot defer "${reference}": ${reason}`);
  if (!ask)
    throw refuse(
      named[0] ? `it is already ${named[0].status}` : 'you owe no such reply; unread mail needs "chute check" first',
    );
  const rival = others.find(({ from }) => from !== ask.from);
  if (rival) throw refuse(`two senders used that id; name ${ask.original_filename} or ${rival.original_filename}`);
  return ask;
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
  const ask = findOpenAsk(actor, reference);
  const body = [
    `${id} has put off its reply.`,
    "",
    `reason: ${oneLine(reason, 2000)}`,
    time && `deferred_until: ${time}`,
  ];
  const notice = { from: id, to: ask.from, task: DEFERRAL_TASK, status: "info", inReplyTo: ask.message_id };
  // The notice goes first: after a crash the ask is still owed, rather than settled with nobody told.
  const receipt = hasInbox(pool, ask.from) ? post(pool, { ...notice, body: body.join("\n") }) : undefined;
  markDeferred(pool, id, ask, reason.slice(0, 2000), time);
  if (receipt) {
    await tellPeople(pool, trafficOf({ ...notice, body: reason }, receipt.filename), env);
    await nudge(pool, receipt, env);
  } else {
    warn(`${ask.from} has no inbox, so it was not told`);
  }
  return ask;
}
