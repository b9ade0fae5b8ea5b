/** `send` and `reply` of the front door. */

import { FRONT_DOOR } from "../agents/home.ts";
import { oneLine, safeJson } from "../base/display.ts";
import { eachReporting, Failure } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { readBody } from "../base/input.ts";
import { warn, writeAll } from "../base/output.ts";
import { printReceipt } from "../base/receipt.ts";
import { didYouMean } from "../base/suggest.ts";
import type { Member } from "../chute/agents/member.ts";
import { inboxesOf, senderIn } from "../chute/agents/member.ts";
import type { Actor } from "../chute/agents/sessions.ts";
import { currentNameOf } from "../chute/agents/sessions.ts";
import type { Sent } from "../chute/exchange/send.ts";
import { sendMessage, sendToEach } from "../chute/exchange/send.ts";
import { findReceived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import type { Draft, Progress } from "../chute/mail/message.ts";
import { shortIdOf, subjectOf, titleOf } from "../chute/mail/message.ts";
import type { Delivery } from "../chute/mail/receive.ts";
import { receive } from "../chute/mail/receive.ts";
import { tasksAskedBy, tasksGivenTo } from "../chute/tasks/list.ts";
import { chooseProgress } from "../chute/tasks/progress.ts";
import type { Recipient } from "./addresses.ts";
import { letterOf, wordsOf } from "./letter.ts";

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
