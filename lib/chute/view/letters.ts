/** Prints messages, as text or JSON, within what the caller can take. */

import { callingHost } from "../../agents/client.ts";
import { fenced, headWithin, oneLine, safeJson, visible } from "../../base/display.ts";
import { shellWord } from "../../base/launch.ts";
import { print, writeAll } from "../../base/output.ts";
import { bareBody, type Message, referenceTo, summaryJson } from "../mail/message.ts";
import type { Delivery, Outlet } from "../mail/receive.ts";

/** Room for what surrounds a message's text, and for the closing note. */
const FRAME_BYTES = 2500;

/** How much output reaches the caller uncut: an agent's shell tool drops the rest. */
export function outputBudget(env: NodeJS.ProcessEnv): number {
  return callingHost(env)?.shellOutputBytes ?? Infinity;
}

function letterJson({ message, isRedelivered, archivePath }: Delivery) {
  return {
    ...summaryJson(message),
    to: message.to,
    status: message.status || undefined,
    in_reply_to: message.inReplyTo || undefined,
    redelivered: isRedelivered || undefined,
    path: archivePath,
    body: bareBody(message.body),
  };
}

/** How a command shows a message. */
export interface Letters {
  json(delivery: Delivery): object;
  /** The sender's text, and all that is printed around as much of it as is `shown`. */
  wordsOf(message: Message): string;
  text(delivery: Delivery, shown: string): string;
}

/** As agentchute shows mail: each file whole, under its name. */
export function chuteLetters(offersReply: boolean): Letters {
  return {
    json: letterJson,
    // The backslash keeps a body from imitating the line that opens a message.
    wordsOf: ({ text }) =>
      visible(text)
        .trimEnd()
        .replace(/^(?=[^\S\n]*----+[^\S\n]+\S)/gm, "\\"),
    text({ message, isRedelivered }, shown) {
      const reply = `chute reply ${referenceTo(message.id, message.filename)} --as ${message.to} --body 'TEXT'`;
      const lines = [
        `---- ${message.filename} ----`,
        isRedelivered && "Redelivered: an earlier check may have shown this already.",
        fenced(`mail from ${message.from}${message.sentBy && `, really sent by ${message.sentBy}`}`, shown),
        offersReply && message.replyRequired && `A reply is required: ${reply}`,
      ];
      return lines.filter(Boolean).join("\n");
    },
  };
}

/** The message, with as much of its text as fits in `maxBytes`. */
export function letterText(letters: Letters, delivery: Delivery, maxBytes: number): string {
  const whole = letters.wordsOf(delivery.message);
  if (Buffer.byteLength(whole) <= maxBytes) return `${letters.text(delivery, whole)}\n\n`;
  const rest = `Cut short to fit. Read the whole message in ${oneLine(shellWord(delivery.archivePath), 1000)}`;
  return `${letters.text(delivery, headWithin(whole, maxBytes))}\n${rest}\n\n`;
}

/** An outlet that takes messages until `budget` bytes are used. The first is always taken, and cut if it is text. */
export function letterOutlet(letters: Letters, isJson: boolean, budget = Infinity): Outlet & { close(): void } {
  let used = 0;
  return {
    prepare(delivery) {
      const text = isJson
        ? `${used === 0 ? "[" : ","}${safeJson([letters.json(delivery)], 2).slice(1, -2)}`
        : letterText(letters, delivery, budget - FRAME_BYTES);
      const bytes = Buffer.from(text);
      if (used > 0 && used + bytes.length > budget) return undefined;
      return () => {
        writeAll(1, bytes);
        used += bytes.length;
      };
    },
    close() {
      if (isJson) print(used === 0 ? "[]" : "\n]");
    },
  };
}
