/** What `chute send` and `chute reply` have in common: their flags, the delivery, the receipt and the wait. */

import { fstatSync } from "node:fs";
import { BODY_FILE_FLAG, type FlagValues, JSON_FLAG, TIMEOUT_FLAG } from "../base/command.ts";
import { oneLine, safeJson } from "../base/display.ts";
import { describeError, Failure, ignoring, TimedOut, Unanswered } from "../base/errors.ts";
import { readBody } from "../base/input.ts";
import { printDiagnostic, printReceipt, warn } from "../base/output.ts";
import { AGENT_FLAGS } from "./agents/identity.ts";
import type { Actor } from "./agents/sessions.ts";
import { checkWaitFlags, type Sent, sendMessage, sendToEach } from "./exchange/send.ts";
import { type Look, waitForAnswers } from "./exchange/wait.ts";
import { readArchived } from "./mail/history.ts";
import type { Draft } from "./mail/message.ts";
import { requireRecipient } from "./mail/post.ts";
import { type Outlet, receive } from "./mail/receive.ts";
import type { Task } from "./tasks/task.ts";

const BODY_FLAGS = {
  body: { type: "string", help: "The text; default: standard input, if that is a pipe or a file" },
  "body-file": BODY_FILE_FLAG,
} as const;

export const COMPOSE_FLAGS = {
  task: { type: "string", help: "The subject, on one line" },
  status: { type: "string", help: "By custom request, findings, signoff, request-changes or info" },
  ...BODY_FLAGS,
  ask: { type: "boolean", help: "Require a reply" },
  "reply-by": { type: "duration", help: "With --ask: once this has passed with no reply, your gate warns you" },
  wait: { type: "boolean", help: "With --ask: wait for the answer, print it, and consume only that" },
  timeout: TIMEOUT_FLAG,
  "no-wake": { type: "boolean", help: "Do not poke the recipient's terminal or runner" },
  json: JSON_FLAG,
  ...AGENT_FLAGS,
} as const;
type ComposeFlags = FlagValues<typeof COMPOSE_FLAGS>;

export const COMPOSE_EXITS = {
  0: "Delivered",
  1: "Failed",
  3: "Delivered, but --wait ended: the ask is blocked or cancelled, or its reader is waiting for you",
  124: "Delivered, but --wait saw no answer in time",
};

async function awaitReplies(sent: Sent[], flags: ComposeFlags, env: NodeJS.ProcessEnv): Promise<void> {
  const { chuteLetters, letterOutlet, outputBudget, replyOutlets } = await import("./view/letters.ts");
  const [json, budget] = [replyOutlets(sent.length > 1), (await outputBudget(env)) / sent.length];
  const outletFor = (ask: Sent) =>
    flags.json ? json.outletFor(receiptJson(ask)) : letterOutlet(chuteLetters(true), false, budget);

  try {
    await printAnswers(sent, outletFor, flags.timeout);
  } finally {
    if (flags.json) json.close();
  }
}

/** Sends one message to each of `recipients`, or to none if any is unknown. */
export async function compose(
  actor: Actor,
  recipients: string[],
  answering: Pick<Draft, "inReplyTo" | "progress">,
  flags: ComposeFlags,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  checkWaitFlags(flags);

  for (const to of recipients) requireRecipient(actor.pool, to);
  const { task, status, ask: replyRequired } = flags;
  const draft = { ...answering, task, status, replyRequired, body: chooseBody(flags) };
  const options = { isQuiet: flags["no-wake"], replyWithinMs: flags["reply-by"] };
  const sent = await sendToEach(recipients, (to) => sendMessage(actor, { ...draft, to }, env, options));
  for (const { warnings, stillOwed, to } of sent) {
    warnings.forEach(warn);
    if (stillOwed) warn(`You still owe ${to} a reply; to settle it, use: chute reply ${stillOwed}`);
  }
  const text = sent.map(receiptText).join("\n");
  if (flags.wait) {
    printDiagnostic(text);
    return awaitReplies(sent, flags, env);
  }
  const receipts = sent.map(receiptJson);
  printReceipt(flags.json ? safeJson(receipts.length > 1 ? receipts : receipts[0], 2) : text);
}

/** The body that the values of `BODY_FLAGS` lead to. It may be empty. */
function chooseBody({ body, "body-file": path }: { body?: string; "body-file"?: string }): string {
  if (body && path) throw new Failure("Cannot use both --body and --body-file");
  if (body || path) return body || readBody(path ?? "-");
  const input = ignoring(["EBADF"], () => fstatSync(0));
  return input && !input.isCharacterDevice() ? readBody("-") : "";
}

/** The output of `send --json`. */
function receiptJson(sent: Sent) {
  return {
    filename: sent.filename,
    path: sent.path,
    from: sent.from,
    to: sent.to,
    message_id: sent.id,
    wake_method: sent.wake.method,
    wake_attempted: sent.wake.isAttempted,
    wake_result: sent.wake.result,
    reply_to_cleared: sent.cleared,
  };
}

function receiptText({ id, to, wake, cleared }: Sent): string {
  const lines = [`Sent to ${to} as ${id}`, wake.isAttempted && `Wake: ${oneLine(wake.result)}`, cleared];
  return lines.filter(Boolean).join("\n");
}

// `send --ask --wait` of chute itself, which outlasts an assignee's absence: the mail waits for its next session.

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
  if (found) outlet.prepare({ ...found, pool, isRedelivered: true })?.();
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
async function printAnswers(
  asks: Sent[],
  outletFor: (ask: Sent) => Outlet,
  timeoutMs: number | undefined,
): Promise<void> {
  function settle(looks: Look[]): Look[] {
    const left = looks.filter((look) => !showAnswer(look, outletFor(look.awaited)));
    const isStopped = (look: Look) => look.task.stage === (left.includes(look) ? "cancelled" : "blocked");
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
