/** Writes what other machines sent. It is marked `relayedFrom`, so that it is not sent on. */
import type { Arrival } from "../../relay/link.ts";
import { appendMessages, type Log, tailOf } from "../log.ts";
import type { Message } from "../message.ts";
import {
  type Channel,
  findChannel,
  findMember,
  isExpired,
  type Member,
  refuseTwin,
  withRegistry,
} from "../registry.ts";
import type { Store } from "../store.ts";
import { type Entry, isNews, noteShared, type Progress } from "./format.ts";

const UNIQUE_ID = /^msg-[0-9a-f-]{36}$/;

/** An id written by hand, such as `msg-1`, may be used on several machines. */
function identityOf({ id, from, ts, body }: Message): string {
  return UNIQUE_ID.test(id) ? id : [id, from, ts, body].join("\n");
}

/** Makes a function that gives the identities of the messages in `log`. Each call reads only what was added. */
export function indexOf(log: Log): () => Set<string> {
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

export function storeArrivals(
  store: Store,
  log: Log,
  index: () => Set<string>,
  progress: Progress,
  arrivals: Arrival<Entry>[],
): void {
  const members = arrivals.flatMap(({ entry: { member }, origin }) =>
    member ? { ...member, relayedFrom: origin } : [],
  );
  const messages = arrivals.flatMap(({ entry: { message }, origin }) =>
    message ? { ...message, ch: log.channel, relayedFrom: origin } : [],
  );
  // The first call reads the whole log, which must not happen under the lock.
  index();
  withRegistry(store, (registry) => {
    const known = findChannel(registry, log.channel);
    if (!known) refuseTwin(registry, log.channel);
    const channel = known ?? {
      name: log.channel,
      topic: "",
      created: "",
      ...arrivals[0]?.entry.channel,
      participants: [],
    };
    const merged = members.filter((member) => mergeMember(channel, member, progress));
    if (!known || merged.length > 0) registry.save(channel);
    noteShared(progress, merged);

    const stored = index();
    const distinct = new Map(messages.map((message) => [identityOf(message), message]));
    registry.lock.confirm();
    appendMessages(
      log,
      [...distinct].flatMap(([identity, message]) => (stored.has(identity) ? [] : message)),
    );
  });
}

/** Puts live remote members back into a channel that was removed here and made again, or its quorum would skip them. */
export function restoreRemoteMembers(store: Store, known: Channel, progress: Progress): void {
  const absent = progress.shared.filter((member) => member.relayedFrom && !findMember(known, member.name));
  const live = absent.filter((member) => member.status !== "left" && !isExpired(member, Date.now()));
  if (live.length === 0) return;
  withRegistry(store, (registry) => {
    const channel = findChannel(registry, known.name);
    if (channel && live.filter((member) => mergeMember(channel, member, progress)).length > 0) registry.save(channel);
  });
}
