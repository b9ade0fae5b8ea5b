/** One line of a channel's log. */
import { type Checked, checkJson, type Parsed, schema } from "../base/schema.ts";
import { timestamp } from "../base/time.ts";

export const MESSAGE_TYPES = [
  "proposal",
  "question",
  "answer",
  "ack",
  "info",
  "attention",
  "done",
  "directive",
  "pause",
  "abort",
] as const;

export const EVERYONE = "all";

export interface Message {
  id: string;
  from: string;
  to: string;
  ch: string;
  parent: string | null;
  orch: string | null;
  ts: string;
  type: string;
  re: string | null;
  body: string;
  /** Our addition: the agent that really sent it, where that is not the one that `from` names. */
  sentBy?: string;
}

/** A line appended by hand needs only `from`. */
const lineSchema = schema((z) => {
  const text = z.nullish(z.string());
  return z.looseObject({
    id: text,
    from: z.string(),
    to: text,
    ch: text,
    parent: text,
    orch: text,
    ts: text,
    type: text,
    re: text,
    body: text,
    sentBy: z.optional(z.unknown()),
  });
});

export type Draft = Parsed<typeof lineSchema>;

function complete(draft: Draft, channel: string, fallbackId: string): Message {
  const { id, from, to, ch, parent, orch, ts, type, re, body, sentBy, ...unknown } = draft;
  return {
    id: id || fallbackId,
    from,
    to: !to || to.trim().toLowerCase() === EVERYONE ? EVERYONE : to,
    ch: ch || channel,
    parent: parent || null,
    orch: orch || null,
    ts: ts ?? "",
    type: type?.trim().toLowerCase() || "info",
    re: re || null,
    body: body ?? "",
    ...(typeof sentBy === "string" && { sentBy }),
    ...unknown,
  };
}

export function composeMessage(channel: string, draft: Draft): Message {
  return complete({ ...draft, ts: timestamp() }, channel, `msg-${crypto.randomUUID()}`);
}

/** The message in `line`, with every key present. One without an id is named for the byte `offset` of its line. */
export function parseMessage(line: string, channel: string, offset: number): Checked<Message> {
  const { value, problem } = checkJson(line.trim(), lineSchema);
  return value ? { value: complete(value, channel, `line-${offset}`) } : { problem };
}

/** The whole message that a program appended straight after a line that was cut short, if there is one. */
export function salvageMessage(line: string, channel: string, offset: number): Message | undefined {
  // Inside a body the quotes would be escaped, so this can only be the start of a message.
  const start = line.lastIndexOf('{"id":"');
  return start > 0 ? parseMessage(line.slice(start), channel, offset).value : undefined;
}

/** Whether the member with these `names` should read `message`: another sent it, to that member or to everyone. */
export function isFor({ from, to }: Message, names: string[]): boolean {
  return !names.includes(from) && (names.includes(to) || to === EVERYONE);
}

/** Who sent `message`, for people and models to read. */
export function senderOf({ from, sentBy }: Message): string {
  return sentBy ? `${from} (really ${sentBy})` : from;
}
