/** `send` and `reply` of the front door. */

import { oneLine } from "../../display.ts";
import { describeError, eachReporting, Failure } from "../../errors.ts";
import { readBody } from "../../input.ts";
import { print, printJson, warn } from "../../output.ts";
import { FRONT_DOOR } from "../../session/home.ts";
import { didYouMean } from "../../suggest.ts";
import { nameOfId } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { lastAgentOf } from "../agents/sessions.ts";
import type { Sent } from "../exchange/send.ts";
import { sendMessage } from "../exchange/send.ts";
import { findReceived } from "../mail/history.ts";
import { listInbox } from "../mail/inbox.ts";
import type { Draft } from "../mail/message.ts";
import { shortIdOf, subjectOf } from "../mail/message.ts";
import { owedReplies } from "../mail/owed.ts";
import { receive } from "../mail/receive.ts";
import type { Recipient } from "./addresses.ts";
import type { Member } from "./member.ts";
import { inboxesOf, senderIn } from "./member.ts";

export interface Posted extends Sent {
  sender: Actor;
  recipient_name: string;
}

/** The text that `words` give, or for `-` standard input. */
export function textFrom(words: string[]): string {
  const text = words.join(" ") === "-" ? readBody("-") : words.join(" ");
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  return text;
}

async function postTo(
  sender: Actor,
  to: Recipient,
  draft: Omit<Draft, "from" | "to">,
  env: NodeJS.ProcessEnv,
): Promise<Posted> {
  const sent = await sendMessage(to.pool, { ...draft, from: sender.id, to: to.id }, env);
  return { ...sent, sender, recipient_name: to.name };
}

/** @throws {Failure} Naming those who have the message already, if it could not be stored for all. */
export async function sendToAll(
  member: Member,
  recipients: Recipient[],
  body: string,
  isAsk: boolean,
  env: NodeJS.ProcessEnv,
): Promise<Posted[]> {
  const draft = { body, replyRequired: isAsk, task: isAsk ? subjectOf(body) : undefined };
  const posted: Posted[] = [];
  for (const recipient of recipients) {
    try {
      posted.push(await postTo(senderIn(recipient.pool, member), recipient, draft, env));
    } catch (error) {
      if (posted.length === 0) throw error;
      const names = posted.map(({ recipient_name }) => recipient_name).join(", ");
      throw new Failure(`${describeError(error)}. Only ${names} got the message`);
    }
  }
  return posted;
}

/** Answers the message that `member` was sent as `reference`. One that is still unread counts as read from now. */
export function replyTo(member: Member, reference: string, body: string, env: NodeJS.ProcessEnv): Promise<Posted> {
  const id = reference.trim().toLowerCase();
  const inboxes = inboxesOf(member);
  for (const actor of inboxes) {
    const unread = listInbox(actor.pool, actor.id).unread.find(({ filename }) => shortIdOf(filename) === id);
    const unseen = { prepare: () => () => {}, close() {} };
    if (unread) receive(actor.pool, actor.id, unseen, { filenames: new Set([unread.filename]) });
    const find = (known: string) => findReceived(actor.pool, actor.id, known);
    const [original] = eachReporting(new Set([id, reference]), find, () => {});
    if (!original) continue;
    const to = { pool: actor.pool, id: original.from };
    const recipient = { ...to, name: nameOfId(to.pool, to.id), agent: lastAgentOf(to) };
    return postTo(actor, recipient, { body, inReplyTo: original.id }, env);
  }
  const owed = inboxes.flatMap(({ pool, id }) => owedReplies(pool, id).map((ask) => shortIdOf(ask.original_filename)));
  const hint = didYouMean(id, owed) || `; "${FRONT_DOOR} inbox" lists the asks that you owe`;
  throw new Failure(`Cannot find "${oneLine(reference)}" in the mail of ${member.name}${hint}`);
}

/** Prints each message's id. That cannot fail the command, since a caller that saw a failure would send again. */
export function printReceipts(posted: Posted[], isJson: boolean): void {
  for (const { warnings } of posted) warnings.forEach(warn);
  const receipts = posted.map(({ filename, recipient_name }) => ({ id: shortIdOf(filename), to: recipient_name }));
  try {
    if (isJson) printJson(receipts);
    else print(receipts.map(({ id, to }) => `${id} ${to}`).join("\n"));
  } catch (error) {
    warn(`The message was delivered. ${describeError(error)}`);
  }
}
