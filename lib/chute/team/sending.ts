/** `send` and `reply` of the front door. */

import { oneLine, safeJson } from "../../display.ts";
import { eachReporting, Failure } from "../../errors.ts";
import { invocation } from "../../executables.ts";
import { readBody } from "../../input.ts";
import { warn, writeAll } from "../../output.ts";
import { printReceipt } from "../../receipt.ts";
import { FRONT_DOOR } from "../../session/home.ts";
import { didYouMean } from "../../suggest.ts";
import type { Actor } from "../agents/sessions.ts";
import { currentNameOf } from "../agents/sessions.ts";
import type { Sent } from "../exchange/send.ts";
import { sendMessage, sendToEach } from "../exchange/send.ts";
import { findReceived } from "../mail/history.ts";
import { listInbox } from "../mail/inbox.ts";
import type { Draft, Progress } from "../mail/message.ts";
import { shortIdOf, subjectOf, titleOf } from "../mail/message.ts";
import type { Delivery } from "../mail/receive.ts";
import { receive } from "../mail/receive.ts";
import { tasksAskedBy, tasksGivenTo } from "../tasks/list.ts";
import { chooseProgress } from "../tasks/progress.ts";
import type { Recipient } from "./addresses.ts";
import { letterOf, wordsOf } from "./letter.ts";
import type { Member } from "./member.ts";
import { inboxesOf, senderIn } from "./member.ts";

export interface Posted extends Sent {
  sender: Actor;
}

/** The text that `words` give, or for `-` standard input. */
export function textFrom(words: string[]): string {
  const text = words.join(" ") === "-" ? readBody("-") : words.join(" ");
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  return text;
}

export async function postAs(sender: Actor, draft: Omit<Draft, "from">, env: NodeJS.ProcessEnv): Promise<Posted> {
  const sent = await sendMessage(sender.pool, { ...draft, from: sender.id }, env);
  return { ...sent, sender, name: currentNameOf(sender.pool, draft.to) };
}

export function sendToAll(
  member: Member,
  recipients: Recipient[],
  body: string,
  isAsk: boolean,
  env: NodeJS.ProcessEnv,
): Promise<Posted[]> {
  const draft = { body, replyRequired: isAsk, task: isAsk ? subjectOf(body) : undefined };
  return sendToEach(recipients, ({ pool, id }) => postAs(senderIn(pool, member), { ...draft, to: id }, env));
}

/** Consumes a message that is about to be answered. Unless `tasks` showed all of it, it is written to stderr first. */
function readFirst({ pool, id }: Actor, filename: string, env: NodeJS.ProcessEnv): void {
  const prepare = (delivery: Delivery) => () => {
    if (wordsOf(delivery.message) === titleOf(delivery.message)) return;
    writeAll(2, `You had not read this yet. ${letterOf(pool, delivery, invocation(FRONT_DOOR, env))}\n`);
  };
  receive(pool, id, { prepare, close() {} }, { filenames: new Set([filename]) });
}

/** Answers the message that `member` was sent as `reference`. One that is still unread counts as read from now. */
export function replyTo(
  member: Member,
  reference: string,
  body: string,
  flags: Record<Progress, boolean>,
  env: NodeJS.ProcessEnv,
): Promise<Posted> {
  const id = reference.trim().toLowerCase();
  const inboxes = inboxesOf(member);
  for (const actor of inboxes) {
    const unread = listInbox(actor.pool, actor.id).unread.find(({ filename }) => shortIdOf(filename) === id);
    if (unread) readFirst(actor, unread.filename, env);
    const find = (known: string) => findReceived(actor.pool, actor.id, known);
    const [original] = eachReporting(new Set([id, reference]), find, () => {});
    if (!original) continue;
    const progress = chooseProgress(actor, original, flags);
    return postAs(actor, { to: original.from, body, inReplyTo: original.id, progress }, env);
  }
  const own = inboxes.flatMap((actor) => tasksAskedBy(actor)).find((task) => task.id === id);
  if (own)
    throw new Failure(`Cannot answer ${id}: it is your own ask. Write with: ${FRONT_DOOR} send ${own.to} 'TEXT'`);
  const owed = inboxes.flatMap((actor) => tasksGivenTo(actor).map((task) => task.id));
  const hint = didYouMean(id, owed) || `; "${FRONT_DOOR} inbox" lists the asks that you owe`;
  throw new Failure(`Cannot find "${oneLine(reference)}" in the mail of ${member.name}${hint}`);
}

export function printReceipts(posted: Posted[], isJson: boolean): void {
  for (const { warnings } of posted) warnings.forEach(warn);
  const receipts = posted.map(({ filename, name }) => ({ id: shortIdOf(filename), to: name }));
  printReceipt(isJson ? safeJson(receipts, 2) : receipts.map(({ id, to }) => `${id} ${to}`).join("\n"));
}
