/** What one pass over a log says about a channel: totals, who is done, and what still needs attention. */
import { type Log, type MessageLine, readMessages, tailOf } from "./log.ts";
import type { Message } from "./message.ts";
import { type Channel, isExpired, type Member } from "./registry.ts";

const RECENT_COUNT = 10;
const LISTED_ATTENTION_COUNT = 50;

export interface Digest {
  count: number;
  recent: Message[];
  done: Set<string>;
  /** Where each `attention` message that has no reply starts, by id. */
  unanswered: Map<string, number>;
}

export type MemberState = "active" | "expired" | "done" | "left";

function emptyDigest(): Digest {
  return { count: 0, recent: [], done: new Set(), unanswered: new Map() };
}

function add(digest: Digest, { message, start }: MessageLine): void {
  digest.count++;
  if (digest.recent.push(message) > RECENT_COUNT) digest.recent.shift();
  if (message.re) digest.unanswered.delete(message.re);
  if (message.type === "done") digest.done.add(message.from);
  if (message.type === "attention") digest.unanswered.set(message.id, start);
}

/** Makes a function that brings a digest of `log` up to date, passing each new message to `onMessage`. */
export function digester(log: Log): (onMessage?: (message: Message) => void) => Digest {
  const digest = emptyDigest();
  const tail = tailOf(log, { onRestart: () => Object.assign(digest, emptyDigest()) });
  return (onMessage) => {
    for (const line of tail()) {
      add(digest, line);
      onMessage?.(line.message);
    }
    return digest;
  };
}

export function stateOf(member: Member, digest: Digest, now: number): MemberState {
  if (member.status === "left") return "left";
  if ([member.name, ...(member.formerly ?? [])].some((name) => digest.done.has(name))) return "done";
  return isExpired(member, now) ? "expired" : "active";
}

/** The members that quorum waits for. Silence is not completion, so the expired are among them. */
export function awaited(channel: Channel, digest: Digest, now: number): { name: string; isExpired: boolean }[] {
  return channel.participants.flatMap((member) => {
    const state = stateOf(member, digest, now);
    return state === "active" || state === "expired" ? [{ name: member.name, isExpired: state === "expired" }] : [];
  });
}

export interface ChannelStatus {
  name: string;
  topic: string;
  created: string;
  participants: (Member & { state: MemberState; wakesHeld: string | null })[];
  messages: number;
  lastActivity: string | null;
  unansweredCount: number;
  /** The latest of the `attention` messages that have no reply. */
  unanswered: Message[];
  recent: Message[];
}

/** `held` gives, for each member that a message would not wake now, the reason. */
export function statusOf(
  channel: Channel,
  log: Log,
  held: { name: string; reason: string }[],
  now: number,
): ChannelStatus {
  const digest = digester(log)();
  const starts = [...digest.unanswered.values()].slice(-LISTED_ATTENTION_COUNT);
  const quietLog = { ...log, report: () => {} };
  return {
    name: channel.name,
    topic: channel.topic,
    created: channel.created,
    participants: channel.participants.map((member) => ({
      ...member,
      state: stateOf(member, digest, now),
      wakesHeld: held.find(({ name }) => name === member.name)?.reason ?? null,
    })),
    messages: digest.count,
    lastActivity: digest.recent.at(-1)?.ts || null,
    unansweredCount: digest.unanswered.size,
    unanswered: starts.flatMap((start) => {
      const [line] = readMessages(quietLog, start);
      return line?.message ?? [];
    }),
    recent: digest.recent,
  };
}

/** The conversation that the message `id` is part of, from its root, in log order. Empty if there is no such message. */
export function threadOf(log: Log, id: string): Message[] {
  const parents = new Map<string, string>();
  for (const { message } of readMessages(log)) if (message.re) parents.set(message.id, message.re);
  const ids = new Set([id]);
  // A set visits what is added to it on the way, and a loop of replies adds nothing twice.
  for (const child of ids) ids.add(parents.get(child) ?? child);

  const thread: Message[] = [];
  for (const { message } of readMessages({ ...log, report: () => {} })) {
    if (!ids.has(message.id) && !(message.re && ids.has(message.re))) continue;
    ids.add(message.id);
    thread.push(message);
  }
  return thread;
}
