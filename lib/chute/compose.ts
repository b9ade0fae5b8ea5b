/** What `chute send` and `chute reply` have in common: their flags, the delivery, the receipt and the wait. */
import type { FlagValues } from "../base/arguments.ts";
import { JSON_FLAG, TIMEOUT_FLAG } from "../base/command.ts";
import { safeJson } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { printDiagnostic, warn } from "../base/output.ts";
import { printReceipt } from "../base/receipt.ts";
import { AGENT_FLAGS } from "./agents/identity.ts";
import type { Actor } from "./agents/sessions.ts";
import { BODY_FLAGS, chooseBody } from "./exchange/body.ts";
import { type Sent, sendMessage, sendToEach } from "./exchange/send.ts";
import type { Draft } from "./mail/message.ts";
import { requireRecipient } from "./mail/post.ts";
import { receiptJson, receiptText } from "./view/receipt.ts";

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

export function checkWaitFlags({ wait, timeout }: { wait: boolean; timeout?: number }): void {
  if (timeout !== undefined && !wait) throw new Failure("Cannot use --timeout without --wait");
}

async function awaitReplies(sender: Actor, sent: Sent[], flags: ComposeFlags, env: NodeJS.ProcessEnv): Promise<void> {
  const { printAnswers } = await import("./exchange/answers.ts");
  const { letterOutlet, outputBudget, replyOutlets } = await import("./view/letters.ts");
  const [json, budget] = [replyOutlets(sent.length > 1), (await outputBudget(env)) / sent.length];
  const outletFor = (ask: Sent) => (flags.json ? json.outletFor(receiptJson(ask)) : letterOutlet({ budget }));
  const asks = sent.map((ask) => ({ ...ask, sender }));
  try {
    await printAnswers(asks, outletFor, flags.timeout);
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
  if (flags.wait && !flags.ask) throw new Failure("Cannot use --wait without --ask");
  if (flags.wait) (await import("../base/audience.ts")).requireOutput();
  for (const to of recipients) requireRecipient(actor.pool, to);
  const { task, status, ask: replyRequired } = flags;
  const draft = { ...answering, from: actor.id, task, status, replyRequired, body: chooseBody(flags) };
  const options = { isQuiet: flags["no-wake"], replyWithinMs: flags["reply-by"] };
  const sent = await sendToEach(recipients, (to) => sendMessage(actor.pool, { ...draft, to }, env, options));
  for (const { warnings, stillOwed, to } of sent) {
    warnings.forEach(warn);
    if (stillOwed) warn(`You still owe ${to} a reply; to settle it, use: chute reply ${stillOwed}`);
  }
  const text = sent.map(receiptText).join("\n");
  if (flags.wait) {
    printDiagnostic(text);
    return awaitReplies(actor, sent, flags, env);
  }
  const receipts = sent.map(receiptJson);
  printReceipt(flags.json ? safeJson(receipts.length > 1 ? receipts : receipts[0], 2) : text);
}
