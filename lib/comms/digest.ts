/** What one pass over a log says about a channel: totals, who is done, and what still needs attention. */

import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { ignoring } from "../base/errors.ts";
import { makeDirectory, replaceFile } from "../base/files.ts";
import { checkJson, schema } from "../base/schema.ts";
import { fingerprint, type Log, type MessageLine, readMessages, tailOf } from "./log.ts";
import { EVERYONE, type Message } from "./message.ts";
import { type Channel, isExpired, type Member } from "./registry.ts";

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

// What the lines of a log add up to. A long log's sum is kept in a file, so that each look reads only what is new.

const RECENT_COUNT = 10;
const LISTED_ATTENTION_COUNT = 50;
const KEPT_REQUESTS = 200;
/** Addressed to a member by name, these ask something of it until they get a reply. */
const REQUEST_TYPES = ["question", "proposal", "attention"];
const UNUSABLE = ["ENOENT", "EEXIST", "ENOTDIR", "EISDIR", "EACCES", "EPERM", "EROFS", "ENOSPC", "EDQUOT", "EIO"];

/** Messages are known by the byte at which they start. */
export interface Digest {
  /** How much of the log it covers. */
  end: number;
  count: number;
  recent: number[];
  /** By name, each sender's latest `done`, and the latest `directive` for each recipient since anyone was done. */
  done: Map<string, number>;
  directed: Map<string, number>;
  /** By id, the latest requests that have no reply, with their recipients. */
  requests: Map<string, [to: string, start: number]>;
  /** By id, the `attention` messages that have no reply. */
  unanswered: Map<string, number>;
  /** The earlier ones of those, left as stored until a reply might be to one of them. */
  earlier?: { count: number; json: Uint8Array };
}

const placesSchema = schema((z) => z.array(z.tuple([z.string(), z.number()])));
const headSchema = schema((z) =>
  z.object({
    fingerprint: z.string(),
    end: z.number(),
    count: z.number(),
    recent: z.array(z.number()),
    done: placesSchema(),
    directed: placesSchema(),
    requests: z.array(z.tuple([z.string(), z.tuple([z.string(), z.number()])])),
    unanswered: placesSchema(),
    earlier: z.number(),
  }),
);

function emptyDigest(): Digest {
  const [done, directed, requests, unanswered] = [new Map(), new Map(), new Map(), new Map()];
  return { end: 0, count: 0, recent: [], done, directed, requests, unanswered, earlier: undefined };
}

export function unansweredIn({ unanswered, earlier }: Digest): number {
  return unanswered.size + (earlier?.count ?? 0);
}

function unpackEarlier(digest: Digest): void {
  if (!digest.earlier) return;
  const earlier = checkJson(new TextDecoder().decode(digest.earlier.json), placesSchema).value ?? [];
  Object.assign(digest, { unanswered: new Map([...earlier, ...digest.unanswered]), earlier: undefined });
}

/** Whether `message` gives the member with these `names` more to do. */
export function isWorkFor({ from, to, type }: Message, names: string[]): boolean {
  if (names.includes(from)) return false;
  return type === "directive"
    ? to === EVERYONE || names.includes(to)
    : names.includes(to) && REQUEST_TYPES.includes(type);
}

function addWork({ done, directed, requests }: Digest, { message, start }: MessageLine): void {
  const { id, from, to, type } = message;
  if (type === "directive" && to === EVERYONE) {
    for (const name of done.keys()) if (name !== from) done.delete(name);
  } else if (type === "directive") directed.set(to, start);
  else if (to !== EVERYONE) requests.set(id, [to, start]);
  for (const oldest of requests.size > KEPT_REQUESTS ? [...requests.keys()].slice(0, KEPT_REQUESTS / 2) : [])
    requests.delete(oldest);
}

function addLine(digest: Digest, line: MessageLine): void {
  const { message, start, end } = line;
  digest.end = end;
  digest.count++;
  if (digest.recent.push(start) > RECENT_COUNT) digest.recent.shift();
  if (message.re) {
    unpackEarlier(digest);
    digest.unanswered.delete(message.re);
    digest.requests.delete(message.re);
  }
  if (message.type === "done") digest.done.set(message.from, start);
  if (message.type === "attention") digest.unanswered.set(message.id, start);
  if (digest.done.size > 0 && isWorkFor(message, [message.to])) addWork(digest, line);
}

/** Whether the member with these `names` has said that it is done, and has been given nothing to do since. */
function isDone({ done, directed, requests }: Digest, names: string[]): boolean {
  const latest = (places: Map<string, number>) => Math.max(...names.map((name) => places.get(name) ?? -1));
  const doneAt = latest(done);
  return (
    doneAt > latest(directed) && ![...requests.values()].some(([to, start]) => start > doneAt && names.includes(to))
  );
}

/** The stored digest, or an empty one if there is none or it is that of an earlier log of this name. */
function loadDigest(log: Log): Digest {
  const bytes = ignoring(UNUSABLE, () => readFileSync(log.digestPath));
  const split = bytes?.indexOf("\n") ?? -1;
  const head = bytes && checkJson(bytes.toString("utf8", 0, split), headSchema).value;
  if (!head || head.fingerprint !== fingerprint(log, head.end)) return emptyDigest();
  return {
    ...head,
    done: new Map(head.done),
    directed: new Map(head.directed),
    requests: new Map(head.requests),
    unanswered: new Map(head.unanswered),
    earlier: head.earlier > 0 ? { count: head.earlier, json: bytes.subarray(split + 1) } : undefined,
  };
}

/** Stores `digest` if it can: a line for all that every look needs, then one for the earlier unanswered messages. */
function storeDigest(log: Log, digest: Digest): void {
  if (digest.unanswered.size > 4 * LISTED_ATTENTION_COUNT) unpackEarlier(digest);
  const unanswered = [...digest.unanswered];
  const packed = digest.earlier ? [] : unanswered.splice(0, unanswered.length - LISTED_ATTENTION_COUNT);
  const { count, json } = digest.earlier ?? { count: packed.length, json: Buffer.from(JSON.stringify(packed)) };
  const lists = { done: [...digest.done], directed: [...digest.directed], requests: [...digest.requests], unanswered };
  const head = JSON.stringify({ ...digest, ...lists, earlier: count, fingerprint: fingerprint(log, digest.end) });
  ignoring(UNUSABLE, () => {
    makeDirectory(dirname(log.digestPath));
    replaceFile(log.digestPath, Buffer.concat([Buffer.from(`${head}\n`), json]));
  });
}
