import { fenced, headWithin, oneLine, safeJson, visible } from "../../base/display.ts";
import { print, printJson, writeAll } from "../../base/output.ts";
import { shellWord } from "../../base/shell.ts";
import { bareBody, summaryJson } from "../mail/message.ts";
import type { Delivery, Outlet } from "../mail/receive.ts";

/** Room for what surrounds a message's text, and for the closing note. */
const FRAME_BYTES = 2500;

/** How much output reaches the caller uncut: an agent's shell tool drops the rest. */
export async function outputBudget(env: NodeJS.ProcessEnv): Promise<number> {
  const { callingHost } = await import("../../agents/client.ts");
  return (await callingHost(env))?.shellOutputBytes ?? Infinity;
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

/** How to name `message` in a command. A declared id is a peer's text, so an odd one gives way to the file name. */
export function referenceTo({ id, filename }: { id: string; filename: string }): string {
  return id.length < 400 && /^\w[\w:.+@-]*$/.test(id) ? id : filename;
}

function letterText({ message, isRedelivered, archivePath }: Delivery, maxBytes: number, offersReply: boolean): string {
  // The backslash keeps a body from imitating the line that opens a message.
  const whole = visible(message.text)
    .trimEnd()
    .replace(/^(?=[^\S\n]*----+[^\S\n]+\S)/gm, "\\");
  const shown = Buffer.byteLength(whole) > maxBytes ? headWithin(whole, maxBytes) : whole;
  const reply = `chute reply ${referenceTo(message)} --as ${message.to} --body 'TEXT'`;
  const lines = [
    `---- ${message.filename} ----`,
    isRedelivered && "Redelivered: an earlier check may have shown this already.",
    fenced(`mail from ${message.from}`, shown),
    shown !== whole && `Cut short to fit. Read the whole message in ${oneLine(shellWord(archivePath), 1000)}`,
    offersReply && message.replyRequired && `A reply is required: ${reply}`,
  ];
  return `${lines.filter(Boolean).join("\n")}\n\n`;
}

/** An outlet that takes messages until `budget` bytes are used. The first is always taken, and cut if it is text. */
export function letterOutlet({ isJson = false, budget = Infinity, offersReply = true }): Outlet {
  let used = 0;
  return {
    prepare(delivery) {
      const text = isJson
        ? `${used === 0 ? "[" : ","}${safeJson([letterJson(delivery)], 2).slice(1, -2)}`
        : letterText(delivery, budget - FRAME_BYTES, offersReply);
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

/** Outlets that print each answer as the `reply` field of its ask's receipt. With `isList` these form one array. */
export function replyOutlets(isList: boolean) {
  let count = 0;
  function write(item: object): void {
    if (isList) writeAll(1, `${count++ === 0 ? "[" : ","}${safeJson([item], 2).slice(1, -2)}`);
    else printJson(item);
  }
  return {
    outletFor: (receipt: object): Outlet => ({
      prepare: (delivery) => () => write({ ...receipt, reply: letterJson(delivery) }),
      close() {},
    }),
    close: () => (isList ? print(count === 0 ? "[]" : "\n]") : undefined),
  };
}
