/**
 * How a comms store maps to a stream. Each machine sends the lines and the member records that were written on it. What
 * came from elsewhere is marked `relayedFrom`, and is not sent on.
 */
import * as z from "zod/mini";
import { eachReporting } from "../errors.ts";
import { MAX_BODY_BYTES, MIB } from "../input.ts";
import type { Link, Mapping } from "../relay/relay.ts";
import { type Parsed, schema } from "../schema.ts";
import { appendMessages, fingerprint, type Log, openLog, readLines, tailOf } from "./log.ts";
import type { Message } from "./message.ts";
import {
  type Channel,
  findChannel,
  findMember,
  type Member,
  memberSchema,
  readRegistry,
  requireChannel,
  withRegistry,
} from "./registry.ts";
import { isChannelName, isName, type Store } from "./store.ts";

const BATCH = { count: 500, bytes: MIB };
const UNIQUE_ID = /^msg-[0-9a-f-]{36}$/;

const entrySchema = schema(() => {
  const [text, link] = [z.string(), z.nullable(z.string())];
  const channel = z.object({ name: text.check(z.refine(isChannelName)), topic: text, created: text });
  const body = text.check(z.refine((value) => Buffer.byteLength(value) <= MAX_BODY_BYTES));
  const message = z.looseObject({
    id: text,
    from: text,
    to: text,
    ch: text,
    parent: link,
    orch: link,
    ts: text,
    type: text,
    re: link,
    body,
  });
  const member = memberSchema().check(z.refine(({ name }) => isName(name)));
  return z.object({ channel, message: z.optional(message), member: z.optional(member) });
});

const memorySchema = schema(() =>
  z.object({
    /** By channel name, with a prefix so that no name is special to an object. */
    channels: z._default(
      z.record(
        z.string(),
        z.object({ sentTo: z.number(), fingerprint: z.string(), members: z.array(z.tuple([z.string(), z.string()])) }),
      ),
      () => ({}),
    ),
  }),
);

type Entry = Parsed<typeof entrySchema>;
type Memory = Parsed<typeof memorySchema>;

/** Ids written by hand, such as `msg-1`, may be used on several machines. */
function identityOf(message: Message & { relayedFrom?: unknown }): string {
  return UNIQUE_ID.test(message.id)
    ? message.id
    : [message.relayedFrom, message.id, message.from, message.ts, message.body].join("\n");
}

function withoutOrigin({ relayedFrom: _, ...member }: Member): Member {
  return member as Member;
}

function openMapping(store: Store, isWanted: (channel: string) => boolean, memory: Memory): Mapping<Entry> {
  const indexes = new Map<string, () => Set<string>>();
  let problems: string[] = [];

  /** How far a log is sent, and each member's record as it was last sent or received. */
  function progressOf(name: string) {
    memory.channels[`#${name}`] ??= { sentTo: 0, fingerprint: "", members: [] };
    const progress = memory.channels[`#${name}`] as Memory["channels"][string];
    const shared = (member: string) => progress.members.find(([other]) => other === member)?.[1];
    return {
      progress,
      isNews: (member: Member) => shared(member.name) !== JSON.stringify(withoutOrigin(member)),
      noteShared(member: Member) {
        progress.members = [
          ...progress.members.filter(([other]) => other !== member.name),
          [member.name, JSON.stringify(withoutOrigin(member))],
        ];
      },
    };
  }

  function channels(): Channel[] {
    const registry = readRegistry(store);
    problems = [];
    return eachReporting(
      [...registry.entries.keys()].filter(isWanted),
      (name) => requireChannel(registry, name),
      (problem) => problems.push(problem),
    );
  }

  function unsentLines(log: Log) {
    const { sentTo, fingerprint: mark } = progressOf(log.channel).progress;
    return readLines(log, fingerprint(log, sentTo) === mark ? sentTo : 0);
  }

  function isLocal(message: Message | undefined): message is Message {
    return message !== undefined && !("relayedFrom" in message);
  }

  /** The identities of the messages in a log. Only what was added since the last call is read. */
  function storedIn(log: Log): Set<string> {
    if (!indexes.has(log.channel)) {
      const identities = new Set<string>();
      const tail = tailOf(log, { onRestart: () => identities.clear() });
      indexes.set(log.channel, () => {
        for (const { message } of tail()) identities.add(identityOf(message));
        return identities;
      });
    }
    return indexes.get(log.channel)?.() ?? new Set();
  }

  function newsOf({ name, topic, created, participants }: Channel): ReturnType<Mapping<Entry>["outgoing"]> {
    const [log, channel] = [openLog(store, name), { name, topic, created }];
    const { progress, isNews, noteShared } = progressOf(name);
    const members = participants.filter(isNews);
    const entries: Entry[] = members.map((member) => ({ channel, member: withoutOrigin(member) }));
    let [bytes, sentTo] = [0, 0];
    for (const { message, start, end } of unsentLines(log)) {
      sentTo = end;
      if (!isLocal(message)) continue;
      bytes += end - start;
      if (entries.push({ channel, message: { ...message } }) >= BATCH.count || bytes >= BATCH.bytes) break;
    }
    const reached = sentTo > 0 && { sentTo, fingerprint: fingerprint(log, sentTo) };
    return {
      entries,
      markSent() {
        members.forEach(noteShared);
        Object.assign(progress, reached);
      },
    };
  }

  /** The later record wins. Within one second, one that this machine has yet to send does. */
  function mergeMember(channel: Channel, incoming: Member, origin: string): boolean {
    const current = findMember(channel, incoming.name);
    const lead = current ? Date.parse(current.lastSeen) - Date.parse(incoming.lastSeen) : -1;
    if (current && (lead > 0 || (lead === 0 && !current.relayedFrom && progressOf(channel.name).isNews(current))))
      return false;
    const merged = { ...incoming, relayedFrom: origin };
    channel.participants = current
      ? channel.participants.map((member) => (member === current ? merged : member))
      : [...channel.participants, merged];
    return true;
  }

  function storeInChannel(entries: (Entry & { origin: string })[], first: Entry["channel"]): void {
    const log = openLog(store, first.name);
    // The first call reads the whole log, which must not happen under the lock.
    storedIn(log);
    withRegistry(store, (registry) => {
      const known = findChannel(registry, first.name);
      const channel = known ?? { ...first, participants: [] };
      const merged = entries.flatMap(({ member, origin }) =>
        member && mergeMember(channel, member, origin) ? [member] : [],
      );
      if (!known || merged.length > 0) registry.save(channel);
      merged.forEach(progressOf(first.name).noteShared);

      const stored = storedIn(log);
      const arrived = entries.flatMap(({ message, origin }) =>
        message ? { ...message, ch: first.name, relayedFrom: origin } : [],
      );
      const fresh = new Map(arrived.map((message) => [identityOf(message), message]));
      registry.lock.confirm();
      appendMessages(
        log,
        [...fresh].flatMap(([identity, message]) => (stored.has(identity) ? [] : message)),
      );
    });
  }

  return {
    paths: () => [store.root, store.logs],
    outgoing() {
      const news = channels().map(newsOf);
      return {
        entries: news.flatMap(({ entries }) => entries),
        markSent() {
          for (const { markSent } of news) markSent();
        },
      };
    },
    backlog() {
      let count = 0;
      for (const { name } of channels())
        for (const { message } of unsentLines(openLog(store, name))) count += Number(isLocal(message));
      return count;
    },
    store(entries) {
      const wanted = entries.filter(({ channel }) => isWanted(channel.name));
      for (const group of Map.groupBy(wanted, ({ channel }) => channel.name).values()) {
        if (group[0]) storeInChannel(group, group[0].channel);
      }
    },
    repeat(withMessages) {
      for (const channel of channels()) {
        const { progress } = progressOf(channel.name);
        progress.members = progress.members.filter(([name]) => findMember(channel, name)?.relayedFrom);
        if (withMessages) Object.assign(progress, { sentTo: 0, fingerprint: "" });
      }
    },
    warnings: () => problems,
  };
}

/** The link for `names`, or for every channel if there are none. */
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
