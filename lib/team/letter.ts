/** A message as the front door words it. */

import { fenced } from "../base/display.ts";
import { currentNameOf } from "../chute/agents/sessions.ts";
import { askAnsweredBy } from "../chute/mail/asked.ts";
import type { Message } from "../chute/mail/message.ts";
import { DEFERRAL_TASK, outcomeOf, plainBody, shortIdOf, subjectOf } from "../chute/mail/message.ts";
import type { Delivery } from "../chute/mail/receive.ts";
import type { Pool } from "../chute/pool/pool.ts";

const VERBS = { working: "is working on", blocked: "is blocked on", deferred: "puts off", done: "answers" };

/** The command that answers the ask in the file called `filename`. */
export function replyLine(filename: string, program: string): string {
  return `${program} reply ${shortIdOf(filename)} 'TEXT'`;
}

/** The line above a message. It holds none of the sender's text. */
export function headingOf(pool: Pool, message: Message, program: string): string {
  const from = currentNameOf(pool, message.from);
  if (message.replyRequired) return `${from} asks. Answer with: ${replyLine(message.filename, program)}`;
  if (message.cancels) return `${from} cancels a task of yours. Stop work on it; it needs no reply:`;
  const ask = askAnsweredBy(pool, message);
  return ask ? `${from} ${VERBS[outcomeOf(message)]} your ask ${shortIdOf(ask.filename)}:` : `${from} writes:`;
}

/** What the sender wrote, with the subject if the body does not begin with it. */
export function wordsOf(message: Message): string {
  const body = plainBody(message);
  return message.task && ![subjectOf(body), DEFERRAL_TASK].includes(message.task)
    ? `${message.task}\n\n${body}`.trimEnd()
    : body;
}

/** `words` are by default the whole message. */
export function letterOf(
  pool: Pool,
  { message, isRedelivered }: Omit<Delivery, "archivePath">,
  program: string,
  words = wordsOf(message),
): string {
  const again = isRedelivered ? "(You may have seen this.) " : "";
  return `${again}${headingOf(pool, message, program)}\n${fenced(currentNameOf(pool, message.from), words)}`;
}
