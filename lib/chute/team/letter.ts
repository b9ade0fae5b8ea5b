/** A message as the front door words it. */

import { fenced } from "../../display.ts";
import { nameOfId } from "../agents/registration.ts";
import { readAsk } from "../mail/asked.ts";
import type { Message } from "../mail/message.ts";
import { plainBody, shortIdOf, subjectOf } from "../mail/message.ts";
import type { Delivery } from "../mail/receive.ts";
import type { Pool } from "../pool/pool.ts";

/** The command that answers the ask in the file called `filename`. */
export function replyLine(filename: string, program: string): string {
  return `${program} reply ${shortIdOf(filename)} 'TEXT'`;
}

/** The line above a message. It holds none of the sender's text. */
export function headingOf(pool: Pool, message: Message, program: string): string {
  const from = nameOfId(pool, message.from);
  if (message.replyRequired) return `${from} asks. Answer with: ${replyLine(message.filename, program)}`;
  const ask = message.inReplyTo ? readAsk(pool, message.to, message.inReplyTo) : undefined;
  return ask ? `${from} answers your ask ${shortIdOf(ask.filename)}:` : `${from} writes:`;
}

/** What the sender wrote, with the subject if the body does not begin with it. */
export function wordsOf(message: Message): string {
  const body = plainBody(message);
  return message.task && message.task !== subjectOf(body) ? `${message.task}\n\n${body}`.trimEnd() : body;
}

/** `words` are by default the whole message. */
export function letterOf(
  pool: Pool,
  { message, isRedelivered }: Omit<Delivery, "archivePath">,
  program: string,
  words = wordsOf(message),
): string {
  const again = isRedelivered ? "(You may have seen this.) " : "";
  return `${again}${headingOf(pool, message, program)}\n${fenced(nameOfId(pool, message.from), words)}`;
}
