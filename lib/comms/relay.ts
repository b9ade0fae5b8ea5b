/** How a comms store maps to a stream: each machine sends the lines and the member records that were written on it. */

import { eachReporting } from "../base/errors.ts";
import { MAX_BODY_BYTES, MIB } from "../base/input.ts";
import { memoized } from "../base/memo.ts";
import { type Parsed, schema } from "../base/schema.ts";
import type { Arrival, Link, Mapping, Outgoing } from "../relay/link.ts";
import type { Message } from "./log.ts";
import { appendMessages, fingerprint, type Line, type Log, openLog, readLines, tailOf } from "./log.ts";
import {
  type Channel,
  findChannel,
  findMember,
  isExpired,
  type Member,
  memberSchema,
  readRegistry,
  refuseTwin,
  requireChannel,
  withRegistry,
} from "./registry.ts";
import { isChannelName, isName, type Store } from "./store.ts";

const BATCH = { count: 500, bytes: MIB };

/** The lines of `log` that the server has yet to hear of. Only those written on this machine have a `message`. */
function* unsentLines(log: Log, progress: Progress): Generator<Line> {
  for (const line of readLines(log, fingerprint(log, progress.sentTo) === progress.fingerprint ? progress.sentTo : 0))
    yield line.message && "relayedFrom" in line.message ? { ...line, message: undefined } : line;
}

function countUnsent(log: Log, progress: Progress): number {
  let count = 0;
  for (const { message } of unsentLines(log, progress)) if (message) count++;
  return count;
}

function newsOf({ name, topic, created, participants }: Channel, log: Log, progress: Progress): Outgoing<Entry> {
  const channel = { name, topic, created };
  const members = participants.filter((member) => isNews(progress, member));
  const entries: Entry[] = members.map((member) => ({ channel, member }));
  let [bytes, sentTo] = [0, 0];
  for (const { message, start, end } of unsentLines(log, progress)) {
    sentTo = end;
    if (!message) continue;
    bytes += end - start;
    if (entries.push({ channel, message: { ...message } }) >= BATCH.count || bytes >= BATCH.bytes) break;
  }
  const reached = sentTo > 0 && { sentTo, fingerprint: fingerprint(log, sentTo) };
  return {
    entries,
    markSent() {
      noteShared(progress, members);
      Object.assign(progress, reached);
    },
  };
}

function openMapping(store: Store, isWanted: (channel: string) => boolean, memory: Memory): Mapping<Entry> {
  const indexOf = memoized((channel: string) => identitiesIn(openLog(store, channel)));
  let problems: string[] = [];

  function eachChannel<Result>(work: (channel: Channel, log: Log, progress: Progress) => Result): Result[] {
    const registry = readRegistry(store);
    const visit = (name: string) =>
      work(requireChannel(registry, name), openLog(store, name), progressOf(memory, name));
    problems = [];
    return eachReporting([...registry.entries.keys()].filter(isWanted), visit, (problem) => problems.push(problem));
  }

  return {
    paths: () => [store.root, store.logs],
    outgoing() {
      const news = eachChannel((channel, log, progress) => {
        restoreRemoteMembers(store, channel, progress);
        return newsOf(channel, log, progress);
      });
      return { entries: news.flatMap(({ entries }) => entries), markSent: () => news.map((one) => one.markSent()) };
    },
    backlog: () => eachChannel((_, log, progress) => countUnsent(log, progress)).reduce((sum, count) => sum + count, 0),
    subjectOf: ({ channel }) => channel.name,
    store(channel, arrivals) {
      if (isWanted(channel)) storeArrivals(store, indexOf(channel), progressOf(memory, channel), arrivals);
    },
    repeat(withMessages) {
      for (const progress of memory.channels) {
        progress.shared = progress.shared.filter(({ relayedFrom }) => relayedFrom);
        if (withMessages) Object.assign(progress, { sentTo: 0, fingerprint: "" });
      }
    },
    warnings: () => problems,
  };
}

/** The link for the channels in `names`, or for every channel if there are none. */
export function commsLink(store: Store, names: string[]): Link<Entry, Memory> {
  return {
    key: "crosstalk:comms",
    directory: store.relay,
    scope: JSON.stringify(names.toSorted()),
    entry: entrySchema,
    memory: memorySchema,
    open: (memory) => openMapping(store, (channel) => names.length === 0 || names.includes(channel), memory),
  };
}

// A comms entry in the stream, and what the relay remembers of each channel.

const entrySchema = schema((z) => {
  const [text, link] = [z.string(), z.nullable(z.string())];
  const channel = z.object({ name: text.check(z.refine(isChannelName)), topic: text, created: text });
  const body = text.check(z.refine((value) => Buffer.byteLength(value) <= MAX_BODY_BYTES));
  const keys = { id: text, from: text, to: text, ch: text, parent: link, orch: link, ts: text, type: text, re: link };
  const member = memberSchema().check(z.refine(({ name }) => isName(name)));
  return z.object({ channel, message: z.optional(z.looseObject({ ...keys, body })), member: z.optional(member) });
});

const progressSchema = schema((z) =>
  z.object({
    channel: z.string(),
    /** The log is sent up to this byte, if it still has this fingerprint. */
    sentTo: z.number(),
    fingerprint: z.string(),
    /** Each member's record as it was last sent or received. */
    shared: z.array(memberSchema()),
  }),
);

const memorySchema = schema((z) => z.object({ channels: z._default(z.array(progressSchema()), () => []) }));

type Entry = Parsed<typeof entrySchema>;
type Progress = Parsed<typeof progressSchema>;
type Memory = Parsed<typeof memorySchema>;

function progressOf(memory: Memory, channel: string): Progress {
  const known = memory.channels.find((progress) => progress.channel === channel);
  const progress = known ?? { channel, sentTo: 0, fingerprint: "", shared: [] };
  if (!known) memory.channels.push(progress);
  return progress;
}

/** Whether other machines have yet to hear of this record. What `gc` did is not theirs to hear. */
function isNews({ shared }: Progress, member: Member): boolean {
  const before = shared.find(({ name }) => name === member.name);
  return member.leftBy !== "gc" && JSON.stringify(before) !== JSON.stringify(member);
}

function noteShared(progress: Progress, members: Member[]): void {
  progress.shared = [...new Map([...progress.shared, ...members].map((member) => [member.name, member])).values()];
}

// Writes what other machines sent. It is marked `relayedFrom`, so that it is not sent on.

const UNIQUE_ID = /^msg-[0-9a-f-]{36}$/;

/** An id written by hand, such as `msg-1`, may be used on several machines. */
function identityOf({ id, from, ts, body }: Message): string {
  return UNIQUE_ID.test(id) ? id : [id, from, ts, body].join("\n");
}

/** Makes a function that gives the identities of the messages in `log`. Each call reads only what was added. */
function identitiesIn(log: Log): () => Set<string> {
  const identities = new Set<string>();
  const tail = tailOf(log, { onRestart: () => identities.clear() });
  return () => {
    for (const { message } of tail()) identities.add(identityOf(message));
    return identities;
  };
}

/** The record seen later wins. Within one second, one that this machine has yet to send does. */
function mergeMember(channel: Channel, incoming: Member, progress: Progress): boolean {
  const current = findMember(channel, incoming.name);
  const lead = current ? Date.parse(current.lastSeen) - Date.parse(incoming.lastSeen) : -1;
  if (current && (lead > 0 || (lead === 0 && !current.relayedFrom && isNews(progress, current)))) return false;
  if (current) channel.participants[channel.participants.indexOf(current)] = incoming;
  else channel.participants.push(incoming);
  return true;
}

function storeArrivals(store: Store, index: () => Set<string>, progress: Progress, arrivals: Arrival<Entry>[]): void {
  const name = progress.channel;
  const members: Member[] = [];
  const messages = new Map<string, Message>();
  for (const { entry, origin: relayedFrom } of arrivals) {
    if (entry.member) members.push({ ...entry.member, relayedFrom });
    const message = entry.message && { ...entry.message, ch: name, relayedFrom };
    if (message) messages.set(identityOf(message), message);
  }
  // The first call reads the whole log, which must not happen under the lock.
  index();
  withRegistry(store, (registry) => {
    const known = findChannel(registry, name);
    if (!known) refuseTwin(registry, name);
    const channel = known ?? { name, topic: "", created: "", ...arrivals[0]?.entry.channel, participants: [] };
    const merged = members.filter((member) => mergeMember(channel, member, progress));
    if (!known || merged.length > 0) registry.save(channel);
    noteShared(progress, merged);

    const stored = index();
    const fresh = [...messages].flatMap(([identity, message]) => (stored.has(identity) ? [] : message));
    registry.lock.confirm();
    appendMessages(openLog(store, name), fresh);
  });
}

/** Puts live remote members back into a channel that was removed here and made again, or its quorum would skip them. */
function restoreRemoteMembers(store: Store, known: Channel, progress: Progress): void {
  const absent = progress.shared.filter((member) => member.relayedFrom && !findMember(known, member.name));
  const live = absent.filter((member) => member.status !== "left" && !isExpired(member, Date.now()));
  if (live.length === 0) return;
  withRegistry(store, (registry) => {
    const channel = findChannel(registry, known.name);
    if (channel && live.filter((member) => mergeMember(channel, member, progress)).length > 0) registry.save(channel);
  });
}
