/** A message file: its header's keys and its body. */
import { statSync } from "node:fs";
import { hashOf } from "../../hash.ts";
import type { Checked } from "../../schema.ts";
import { timestamp } from "../../time.ts";
import { type MessageName, messageIdOf, timeOfStamp } from "../pool/dialect.ts";
import { formatDocument, parseDocument, textOf } from "../pool/frontmatter.ts";
import { readPlainFile } from "../pool/plain-file.ts";

/** The `task` of the notice that `defer` sends. */
export const DEFERRAL_TASK = "deferred-reply";

/** The limit on a header value that we write, and so on an id that a reply can quote. */
const MAX_FIELD_BYTES = 4096;

/** Why `value` cannot be written in a header, or `undefined` if it can. */
export function whyUnfitForHeader(value: string): string | undefined {
  if (/[\r\n]/.test(value) || value.trim() === "---") return 'it must be one line, and not "---"';
  return Buffer.byteLength(value) > MAX_FIELD_BYTES
    ? "it is over the 4 KiB limit; put long text in the body"
    : undefined;
}

/** What a sender chooses. */
export interface Draft {
  from: string;
  to: string;
  body: string;
  task?: string;
  status?: string;
  inReplyTo?: string;
  replyRequired?: boolean;
}

/** A message as read. Unset text is empty, and the sender is the one in the file's name. */
export interface Message extends Required<Draft>, MessageName {
  id: string;
  /** RFC 3339. */
  sentAt: string;
  priority: string;
  /** The whole file. */
  text: string;
}

/** What is kept of a message once it has been shown. */
export type Envelope = Omit<Message, "body" | "text">;

export function formatMessage(id: string, draft: Draft): string {
  const needsHeading = draft.replyRequired && !draft.body.startsWith("## ASK");
  const header = {
    message_id: id,
    from: draft.from,
    to: draft.to,
    in_reply_to: draft.inReplyTo || undefined,
    task: draft.task || undefined,
    status: draft.status || undefined,
    reply_required: draft.replyRequired ? "true" : undefined,
  };
  return formatDocument(Object.entries(header), needsHeading ? `## ASK\n\n${draft.body}` : draft.body, ["message_id"]);
}

function sentAt(path: string, { stamp }: MessageName): string {
  if (stamp) return timeOfStamp(stamp).replace(/\.?0*Z$/, "Z");
  return timestamp(statSync(path, { throwIfNoEntry: false })?.mtimeMs);
}

/** The message for `to` at `path`, or why it is malformed, or `undefined` if the file is gone. */
export function readMessage(path: string, name: MessageName, to: string): Checked<Message> | undefined {
  const file = readPlainFile(path);
  if (!file || file.problem !== undefined) return file;
  const document = parseDocument(file.value);
  if (document.problem !== undefined) return document;

  const { fields = new Map(), body } = document.value;
  const declaredId = textOf(fields, "message_id");
  const message: Message = {
    filename: name.filename,
    from: name.from,
    stamp: name.stamp,
    to,
    // An id that no answer can quote would leave its ask owed for ever.
    id: messageIdOf(name, to, whyUnfitForHeader(declaredId) ? "" : declaredId),
    sentAt: sentAt(path, name),
    inReplyTo: textOf(fields, "in_reply_to"),
    task: textOf(fields, "task"),
    status: textOf(fields, "status"),
    priority: textOf(fields, "priority"),
    replyRequired: textOf(fields, "reply_required").toLowerCase() === "true",
    body,
    text: file.value,
  };
  return { value: message };
}

/** The JSON by which listings describe `message`, without its body. Empty fields are left out. */
export function summaryJson(message: Envelope) {
  return {
    message_id: message.id,
    from: message.from,
    task: message.task || undefined,
    filename: message.filename,
    timestamp: message.sentAt,
    priority: message.priority || undefined,
    reply_required: message.replyRequired || undefined,
  };
}

/** The id by which the front door names the message in the file called `filename`, to its sender and its reader alike. */
export function shortIdOf(filename: string): string {
  return hashOf(filename).slice(-8);
}

/** The body as its sender gave it: without the blank line after the header, or any at the end. */
export function bareBody(body: string): string {
  const end = body.indexOf("\n", body.trimEnd().length);
  return (end < 0 ? body : body.slice(0, end)).replace(/^\n/, "");
}

/** As `bareBody`, also without the heading that marks an ask. */
export function plainBody({ body, replyRequired }: Message): string {
  return replyRequired ? bareBody(body).replace(/^## ASK(\n\n|$)/, "") : bareBody(body);
}
