/** How a comms store maps to a stream: each machine sends the lines and the member records that were written on it. */
import { eachReporting } from "../../base/errors.ts";
import { MIB } from "../../base/input.ts";
import type { Link, Mapping, Outgoing } from "../../relay/link.ts";
import { fingerprint, type Line, type Log, openLog, readLines } from "../log.ts";
import type { Message } from "../message.ts";
import { type Channel, readRegistry, requireChannel } from "../registry.ts";
import type { Store } from "../store.ts";
import {
  type Entry,
  entrySchema,
  isNews,
  type Memory,
  memorySchema,
  noteShared,
  type Progress,
  progressOf,
} from "./format.ts";
import { indexOf, restoreRemoteMembers, storeArrivals } from "./incoming.ts";

const BATCH = { count: 500, bytes: MIB };

function isLocal(message: Message | undefined): message is Message {
  return message !== undefined && !("relayedFrom" in message);
}

function unsentLines(log: Log, progress: Progress): Generator<Line> {
  return readLines(log, fingerprint(log, progress.sentTo) === progress.fingerprint ? progress.sentTo : 0);
}

function countUnsent(log: Log, progress: Progress): number {
  let count = 0;
  for (const { message } of unsentLines(log, progress)) if (isLocal(message)) count++;
  return count;
}

function newsOf({ name, topic, created, participants }: Channel, log: Log, progress: Progress): Outgoing<Entry> {
  const channel = { name, topic, created };
  const members = participants.filter((member) => isNews(progress, member));
  const entries: Entry[] = members.map((member) => ({ channel, member }));
  let [bytes, sentTo] = [0, 0];
  for (const { message, start, end } of unsentLines(log, progress)) {
    sentTo = end;
    if (!isLocal(message)) continue;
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
  const indexes = new Map<string, () => Set<string>>();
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
      return {
        entries: news.flatMap(({ entries }) => entries),
        markSent() {
          for (const { markSent } of news) markSent();
        },
      };
    },
    backlog: () => eachChannel((_, log, progress) => countUnsent(log, progress)).reduce((sum, count) => sum + count, 0),
    subjectOf: ({ channel }) => channel.name,
    store(channel, arrivals) {
      if (!isWanted(channel)) return;
      const log = openLog(store, channel);
      const index = indexes.get(channel) ?? indexOf(log);
      indexes.set(channel, index);
      storeArrivals(store, log, index, progressOf(memory, channel), arrivals);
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
