/**
 * What the lines of a log add up to: totals, who is done, and what still needs attention. A long log's sum is kept in a file, so
 * that each look reads only what is new.
 */

import { quietly } from "../base/errors.ts";
import { readDisposableJson, replaceFile } from "../base/files.ts";
import { schema } from "../base/schema.ts";
import { EVERYONE, fingerprint, type Log, type Message, type MessageLine, readMessages } from "./log.ts";
import { isExpired, type Member, namesOf } from "./registry.ts";

/** A shorter log is read faster than its digest, and so are this many bytes after one. */
const WORTH_STORING = { log: 32 * 1024, news: 4 * 1024 };
const RECENT_COUNT = 10;
const LISTED_ATTENTION_COUNT = 50;
const KEPT_REQUESTS = 200;
/** Addressed to a member by name, these ask something of it until they get a reply. */
const REQUEST_TYPES = ["question", "proposal", "attention"];

/** Messages are known by the byte at which they start. */
const storedSchema = schema((z) => {
  const places = z.array(z.tuple([z.string(), z.number()]));
  return z.object({
    /** How much of the log it covers, and the fingerprint of that. */
    end: z.number(),
    fingerprint: z.string(),
    count: z.number(),
    recent: z.array(z.number()),
    /** By name, each sender's latest `done`, and the latest `directive` for each recipient since anyone was done. */
    done: places,
    directed: places,
    /** By id, the latest requests that have no reply, with their recipients. */
    requests: z.array(z.tuple([z.string(), z.tuple([z.string(), z.number()])])),
    /** By id, the `attention` messages that have no reply. */
    unanswered: places,
  });
});

type Digest = ReturnType<typeof loadDigest>;

/** The stored digest, or an empty one if there is none or it is that of an earlier log of this name. */
function loadDigest(log: Log) {
  const found = quietly(() => readDisposableJson(log.digestPath, storedSchema));
  const stored = found && found.fingerprint === fingerprint(log, found.end) ? found : undefined;
  const { end = 0, count = 0, recent = [], done, directed, requests, unanswered } = stored ?? {};
  const lists = { done: new Map(done), directed: new Map(directed), requests: new Map(requests) };
  return { end, count, recent, ...lists, unanswered: new Map(unanswered) };
}

/** The digest of all of `log`. */
export function digestOf(log: Log): Digest {
  const digest = loadDigest(log);
  const storedTo = digest.end;
  for (const line of readMessages(log, storedTo)) addLine(digest, line);
  if (digest.end - storedTo <= WORTH_STORING.news || digest.end <= WORTH_STORING.log) return digest;
  const stored = { ...digest, fingerprint: fingerprint(log, digest.end) };
  const text = JSON.stringify(stored, (_, value) => (value instanceof Map ? [...value] : value));
  quietly(() => replaceFile(log.digestPath, text));
  return digest;
}

/** The messages that start at those bytes. */
export function messagesAt(log: Log, starts: number[]): Message[] {
  return starts.flatMap((start) => {
    const [line] = readMessages({ ...log, report: () => {} }, start);
    return line?.message ?? [];
  });
}

/** The latest of the `attention` messages that have no reply. */
export function unansweredIn(log: Log, { unanswered } = digestOf(log)): Message[] {
  return messagesAt(log, [...unanswered.values()].slice(-LISTED_ATTENTION_COUNT));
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
    digest.unanswered.delete(message.re);
    digest.requests.delete(message.re);
  }
  if (message.type === "done") digest.done.set(message.from, start);
  if (message.type === "attention") digest.unanswered.set(message.id, start);
  if (digest.done.size > 0 && isWorkFor(message, [message.to])) addWork(digest, line);
}

/** A member is done if it has said so, and has been given nothing to do since. */
export function stateOf(member: Member, { done, directed, requests }: Digest, now: number) {
  if (member.status === "left") return "left";
  const names = namesOf(member);
  const latest = (places: Map<string, number>) => Math.max(...names.map((name) => places.get(name) ?? -1));
  const isAsked = [...requests.values()].some(([to, start]) => names.includes(to) && start > latest(done));
  if (latest(done) > latest(directed) && !isAsked) return "done";
  return isExpired(member, now) ? "expired" : "active";
}
