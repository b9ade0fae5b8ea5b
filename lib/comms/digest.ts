/** What one pass over a log says about a channel: totals, who is done, and what still needs attention. */

import { type Log, readMessages, tailOf } from "./log.ts";
import type { Message } from "./message.ts";
import { type Channel, isExpired, type Member } from "./registry.ts";
import {
  addLine,
  type Digest,
  emptyDigest,
  isDone,
  LISTED_ATTENTION_COUNT,
  loadDigest,
  storeDigest,
  unansweredIn,
} from "./tally.ts";

/** A shorter log is read faster than its digest, and so are this many bytes after one. */
const WORTH_STORING = { log: 32 * 1024, news: 4 * 1024 };

export type MemberState = "active" | "expired" | "done" | "left";

/** Makes a function that brings a digest of `log` up to date, passing each new message to `onMessage`. */
export function digester(log: Log): (onMessage?: (message: Message) => void) => Digest {
  const digest = loadDigest(log);
  const tail = tailOf(log, { from: digest.end, onRestart: () => Object.assign(digest, emptyDigest()) });
  let storedTo = digest.end;
  return (onMessage) => {
    const wasPacked = digest.earlier !== undefined;
    for (const line of tail()) {
      addLine(digest, line);
      onMessage?.(line.message);
    }
    const isDue = digest.end - storedTo > WORTH_STORING.news || (wasPacked && !digest.earlier);
    if (isDue && digest.end > WORTH_STORING.log) storeDigest(log, digest);
    // Whoever follows a channel leaves the storing to its first look, and to others.
    storedTo = Infinity;
    return digest;
  };
}

/** The messages that start at those bytes. */
export function messagesAt(log: Log, starts: number[]): Message[] {
  return starts.flatMap((start) => {
    const [line] = readMessages({ ...log, report: () => {} }, start);
    return line?.message ?? [];
  });
}

export function namesOf({ name, formerly = [] }: Member): string[] {
  return [name, ...formerly];
}

export function stateOf(member: Member, digest: Digest, now: number): MemberState {
  if (member.status === "left") return "left";
  if (isDone(digest, namesOf(member))) return "done";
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
  const recent = messagesAt(log, digest.recent);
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
    lastActivity: recent.at(-1)?.ts || null,
    unansweredCount: unansweredIn(digest),
    unanswered: messagesAt(log, starts),
    recent,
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
