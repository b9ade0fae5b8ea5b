/** What `chute send` and `chute reply` have in common: their flags, the delivery, the receipt and the wait. */

import { fstatSync } from "node:fs";
import { BODY_FILE_FLAG, type FlagValues, JSON_FLAG, TIMEOUT_FLAG } from "../base/command.ts";
import { oneLine, safeJson } from "../base/display.ts";
import { attempt, Failure, ignoring } from "../base/errors.ts";
import { readBody } from "../base/input.ts";
import { printDiagnostic, printReceipt, warn } from "../base/output.ts";
import { AGENT_FLAGS } from "./agents/identity.ts";
import { type Actor, PART_NAME } from "./agents/sessions.ts";
import { checkWaitFlags, type Sent, sendMessage, sendToEach } from "./exchange/send.ts";
import type { Look, WaitStyle } from "./exchange/wait.ts";
import { type Draft, referenceTo } from "./mail/message.ts";
import { owedReplies } from "./mail/owed.ts";
import { requireRecipient } from "./mail/post.ts";

export const COMPOSE_FLAGS = {
  task: { type: "string", help: "The subject, on one line" },
  status: { type: "string", help: "By custom request, findings, signoff, request-changes or info" },
  body: { type: "string", help: "The text; default: standard input, if that is a pipe or a file" },
  "body-file": BODY_FILE_FLAG,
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
  3: "Delivered, but --wait ended: the ask is blocked, stalled or cancelled, its reader is waiting for you, or the wait failed",
  124: "Delivered, but --wait saw no answer in time",
};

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
  const owed = answering.inReplyTo ? [] : (attempt(warn, () => owedReplies(actor.pool, actor.id)) ?? []);
  for (const { warnings, to } of sent) {
    warnings.forEach(warn);
    const ask = owed.find(({ from }) => from === to);
    if (ask)
      warn(
        `You still owe ${to} a reply; to settle it, use: chute reply ${referenceTo(ask.message_id, ask.original_filename)}`,
      );
  }
  const text = sent.map(receiptText).join("\n");
  const oneOrAll = (items: object[]) => (sent.length > 1 ? items : items[0]);
  if (!flags.wait) return void printReceipt(flags.json ? safeJson(oneOrAll(sent.map(receiptJson)), 2) : text);

  printDiagnostic(text);
  const letters = (await import("./view/letters.ts")).chuteLetters(true);
  const answerJson = ({ sent, answer }: Look) => (answer ? { ...receiptJson(sent), reply: letters.json(answer) } : []);
  const style: WaitStyle = {
    program: PART_NAME,
    letters,
    takesUpdates: false,
    answered: ["done", "deferred"],
    // It outlasts an assignee's absence: the mail waits for its next session.
    hopeless: ["blocked", "stalled", "cancelled"],
    json: (looks) => oneOrAll(looks.flatMap(answerJson)),
    remedy: ({ assigneeId: id, ask }) =>
      `run "chute check --as ${id}", then: chute reply ${ask.message_id} --as ${id} --body 'TEXT'`,
  };
  await (await import("./exchange/wait.ts")).awaitAnswers(sent, style, flags, env);
}

/** The body that the flags lead to. It may be empty. */
function chooseBody({ body, "body-file": path }: { body?: string; "body-file"?: string }): string {
  if (body && path) throw new Failure("Cannot use both --body and --body-file");
  if (body || path) return body || readBody(path ?? "-");
  const input = ignoring(["EBADF"], () => fstatSync(0));
  return input && !input.isCharacterDevice() ? readBody("-") : "";
}

/** The output of `send --json`. */
function receiptJson({ wake, ...sent }: Sent) {
  return {
    filename: sent.filename,
    path: sent.path,
    from: sent.from,
    to: sent.to,
    message_id: sent.id,
    wake_method: wake?.method ?? "none",
    wake_attempted: wake?.isAttempted ?? false,
    wake_result: wake?.result ?? "skipped (--no-wake)",
    reply_to_cleared: sent.cleared,
  };
}

function receiptText({ id, to, wake, cleared }: Sent): string {
  const lines = [`Sent to ${to} as ${id}`, wake?.isAttempted && `Wake: ${oneLine(wake.result)}`, cleared];
  return lines.filter(Boolean).join("\n");
}
