/** The writes that members make: joining, posting, leaving and showing life. */
import { SECOND, timestamp } from "../base/time.ts";
import { appendMessages, openLog, sizeOf } from "./log.ts";
import { composeMessage, type Draft, type Message } from "./message.ts";
import {
  type Channel,
  DEFAULT_TTL_SECONDS,
  findChannel,
  findMember,
  type Member,
  newChannel,
  readRegistry,
  refuseTwin,
  requireChannel,
  silenceOf,
  withRegistry,
} from "./registry.ts";
import { checkName, type Store } from "./store.ts";

export interface JoinDetails {
  ttl?: number;
  capabilities?: string;
  parent?: string;
  orch?: string;
  topic?: string;
}

/**
 * Makes `name` an active member, creating the channel if need be. A re-join keeps what `details` leaves out.
 * For a new member, `joinedAt` is the length of the log at that moment.
 */
export function joinChannel(
  store: Store,
  channelName: string,
  name: string,
  details: JoinDetails,
): { member: Member; joinedAt?: number } {
  const log = openLog(store, channelName);
  checkName(name);
  return withRegistry(store, (registry) => {
    refuseTwin(registry, channelName);
    const channel = findChannel(registry, channelName) ?? newChannel(channelName, details.topic);
    const earlier = findMember(channel, name);
    const now = timestamp();
    const member: Member = {
      ...earlier,
      name,
      joined: earlier?.joined || now,
      ttl: details.ttl ?? earlier?.ttl ?? DEFAULT_TTL_SECONDS,
      lastSeen: now,
      capabilities: details.capabilities ?? earlier?.capabilities ?? "",
      parent: (details.parent ?? earlier?.parent) || null,
      orch: (details.orch ?? earlier?.orch) || null,
      status: "active",
      leftBy: undefined,
      relayedFrom: undefined,
    };
    if (earlier) Object.assign(earlier, member);
    else channel.participants.push(member);
    appendMessages(log, []);
    registry.save(channel);
    return { member, joinedAt: earlier ? undefined : sizeOf(log) };
  });
}

export interface Posted {
  /** One for each recipient. */
  messages: Message[];
  channel: Channel;
  /** Replies come after this byte of the log. */
  offset: number;
}

/** `b,c` is two recipients if both are members and no member has that name. */
function recipientsIn(channel: Channel, typed: string[]): string[] {
  const split = (name: string) => {
    const parts = name.split(",").map((part) => part.trim());
    return !findMember(channel, name) && parts.length > 1 && parts.every((part) => findMember(channel, part))
      ? parts
      : [name];
  };
  return [...new Set(typed.flatMap(split))];
}

/** Appends a message for each of `recipients`, or none, and applies `change` to the sender's record if the sender is a member. */
export function post(
  store: Store,
  channelName: string,
  draft: Draft,
  recipients: string[],
  change: Partial<Member> = {},
): Posted {
  const log = openLog(store, channelName);
  for (const name of [draft.from, ...recipients]) if (name) checkName(name);
  return withRegistry(store, (registry) => {
    const channel = requireChannel(registry, channelName);
    const messages = recipientsIn(channel, recipients).map((to) => composeMessage(channelName, { ...draft, to }));
    const now = timestamp();
    const sender = findMember(channel, draft.from);
    const revival = sender?.leftBy === "gc" ? { status: "active", leftBy: undefined } : {};
    const fields = { ...revival, ...change };
    // The append comes last, so that a failure means that nothing was posted.
    if (sender && (sender.lastSeen !== now || Object.keys(fields).length > 0)) {
      Object.assign(sender, fields, { lastSeen: now });
      registry.save(channel);
    }
    const offset = sizeOf(log);
    registry.lock.confirm();
    appendMessages(log, messages);
    return { messages, channel, offset };
  });
}

/** Whether the member is in the channel, or is out of it only because `gc` took it for dead. */
export function isStillIn(member: Member | undefined): member is Member {
  return member !== undefined && (member.status !== "left" || member.leftBy === "gc");
}

/** Refreshes `lastSeen` once a third of the member's TTL has gone, and returns the channel if `name` is still in it. */
export function keepAlive(store: Store, channelName: string, name: string, waitMs?: number): Channel | undefined {
  const known = findChannel(readRegistry(store), channelName);
  const seen = findMember(known, name);
  if (!isStillIn(seen)) return undefined;
  if (seen.status !== "left" && silenceOf(seen, Date.now()) < Math.max(1, seen.ttl / 3) * SECOND) return known;

  return withRegistry(
    store,
    (registry) => {
      const channel = findChannel(registry, channelName);
      const member = findMember(channel, name);
      if (!channel || !isStillIn(member)) return undefined;
      Object.assign(member, { lastSeen: timestamp(), status: "active", leftBy: undefined });
      registry.save(channel);
      return channel;
    },
    waitMs,
  );
}
