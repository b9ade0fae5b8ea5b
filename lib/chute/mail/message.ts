/** A message file: its header's keys and its body. */

import { oneLine } from "../../base/display.ts";
import { statAt } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import type { Checked } from "../../base/schema.ts";
import { timestamp } from "../../base/time.ts";
import { isFirstGeneration, type MessageName, messageIdOf, timeOfStamp } from "../pool/dialect.ts";
import { formatDocument, parseDocument } from "../pool/frontmatter.ts";
import { isAgentId, readPlainFile } from "../pool/pool.ts";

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

/** What a reply can say of an ask that it leaves open. */
export const PROGRESS = ["working", "blocked"] as const;
export type Progress = (typeof PROGRESS)[number];

/** What a sender chooses. */
export interface Draft {
  from: string;
  to: string;
  body: string;
  task?: string;
  status?: string;
  inReplyTo?: string;
  replyRequired?: boolean;
  /** On a reply: the ask stays open. It has a key of its own, since `status` has always been free text. */
  progress?: Progress | "";
  /** On a reply: its sender did more than exchange messages since it read the ask. */
  hasWorked?: boolean;
  /** The id of an ask that this message withdraws. */
  cancels?: string;
  /** The agent that really sent it, where that is not the one that `from` names. */
  sentBy?: string;
  /** Its sender was started by a poller. */
  isUnattended?: boolean;
  /** It waits for its reader's next turn. */
  isQuiet?: boolean;
  /** On an ask that was reassigned: who had it before. Its body then ends with the thread so far. */
  handedFrom?: string;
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

export function envelopeOf({ body: _body, text: _text, ...envelope }: Message): Envelope {
  return envelope;
}

export function formatMessage(id: string, draft: Draft): string {
  const needsHeading = draft.replyRequired && !draft.body.startsWith("## ASK");
  const header = {
    message_id: id,
    from: draft.from,
    sent_by: draft.sentBy || undefined,
    to: draft.to,
    in_reply_to: draft.inReplyTo || undefined,
    task: draft.task || undefined,
    status: draft.status || undefined,
    reply_required: draft.replyRequired ? "true" : undefined,
    task_state: draft.progress || undefined,
    worked: draft.hasWorked ? "true" : undefined,
    cancels: draft.cancels || undefined,
    unattended: draft.isUnattended ? "true" : undefined,
    no_wake: draft.isQuiet ? "true" : undefined,
    handed_from: draft.handedFrom || undefined,
  };
  return formatDocument(Object.entries(header), needsHeading ? `## ASK\n\n${draft.body}` : draft.body, ["message_id"]);
}

function sentAt(path: string, { stamp }: MessageName): string {
  if (stamp) return timeOfStamp(stamp).replace(/\.?0*Z$/, "Z");
  return timestamp(statAt(path)?.mtimeMs);
}

/** Anything but a plain no is a yes: an ask that went unnoticed would leave its sender waiting. */
const PLAIN_NO = /^["']?(false|f|no|n|off|0|none|null|~)?["']?\s*(#|$)/i;

/** The message for `to` at `path`, or why it is malformed, or `undefined` if the file is gone. */
export function readMessage(path: string, name: MessageName, to: string): Checked<Message> | undefined {
  const file = readPlainFile(path);
  if (!file || file.problem !== undefined) return file;
  const document = parseDocument(file.value, { nullIsEmpty: !isFirstGeneration(name) });
  if (document.problem !== undefined) return document;

  const { fields = [], body } = document.value;
  const header = new Map<string, string>();
  for (const [key, value] of fields) {
    const lower = key.toLowerCase();
    if (key === lower || !header.has(lower)) header.set(lower, typeof value === "string" ? value : "");
  }
  const field = (key: string) => header.get(key) ?? "";
  const isSet = (key: string) => header.has(key) && !PLAIN_NO.test(field(key));
  const idIn = (key: string) => (isAgentId(field(key)) ? field(key) : "");
  const message: Message = {
    filename: name.filename,
    from: name.from,
    stamp: name.stamp,
    to,
    // An id that no answer can quote would leave its ask owed for ever.
    id: messageIdOf(name, to, whyUnfitForHeader(field("message_id")) ? "" : field("message_id")),
    sentAt: sentAt(path, name),
    inReplyTo: field("in_reply_to"),
    task: field("task"),
    status: field("status"),
    priority: field("priority"),
    replyRequired: ["reply_required", "reply-required", "replyrequired", "reply required"].some(isSet),
    progress: PROGRESS.find((known) => known === field("task_state").toLowerCase()) ?? "",
    hasWorked: isSet("worked"),
    cancels: field("cancels"),
    sentBy: idIn("sent_by"),
    isUnattended: isSet("unattended"),
    isQuiet: isSet("no_wake"),
    handedFrom: idIn("handed_from"),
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
    sent_by: message.sentBy || undefined,
    task: message.task || undefined,
    filename: message.filename,
    timestamp: message.sentAt,
    priority: message.priority || undefined,
    reply_required: message.replyRequired || undefined,
  };
}

/** The id by which the front door names the message in the file called `filename`, to its sender and its reader alike. */
export function shortIdOf(filename: string): string {
  // The relay changes the sender's id on the way.
  return hashOf(filename.replace(/Z_from-[^_]+_/, "Z_")).slice(-8);
}

/** How chute names a message in a command. A declared `id` is a peer's text, so an odd one gives way to the file name. */
export function referenceTo(id: string, filename: string): string {
  return id.length < 400 && /^\w[\w:.+@-]*$/.test(id) ? id : filename;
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

/** A subject for a message that was given none. */
export function subjectOf(body: string): string {
  return oneLine(body, 80).replace(/^-+\s*/, "");
}

/** What `message` is about, on one line. */
export function titleOf(message: Message): string {
  return message.task || subjectOf(plainBody(message));
}

/** What a reply makes of the ask that it answers. */
export function outcomeOf({ task, progress }: Pick<Draft, "task" | "progress">): Progress | "deferred" | "done" {
  return progress || (task === DEFERRAL_TASK ? "deferred" : "done");
}
