/** `channels.json`: the channels and their members. Its lock also guards every append to a log. */

import { didYouMean } from "../base/display.ts";
import { CorruptFile, Failure } from "../base/errors.ts";
import { makeDirectory, readJson, replaceJson } from "../base/files.ts";
import { acquireLock, type Lock } from "../base/lock.ts";
import { warn } from "../base/output.ts";
import { check, type Parsed, schema } from "../base/schema.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { appendMessages, composeMessage, type Draft, EVERYONE, type Log, sizeOf } from "./log.ts";
import { checkChannelName, checkName, type Store } from "./store.ts";

const DEFAULT_TTL_SECONDS = 600;
const ACTIVE = { status: "active", leftBy: undefined };

export const memberSchema = schema((z) => {
  const text = z._default(z.string(), "");
  const link = z._default(z.nullable(z.string()), null);
  // A script may have quoted the number.
  const quoted = z.pipe(z.string().check(z.regex(/^\s*\d+\s*$/)), z.transform(Number));
  return z.looseObject({
    name: z.string(),
    joined: text,
    ttl: z._default(z.union([z.number(), quoted]), DEFAULT_TTL_SECONDS),
    lastSeen: text,
    /** Its earlier names, which still reach it. */
    formerly: z.optional(z.array(z.string())),
    capabilities: text,
    parent: link,
    orch: link,
    status: z._default(z.string(), "active"),
  });
});

const channelSchema = schema((z) => {
  const text = z._default(z.string(), "");
  return z.looseObject({
    name: text,
    topic: text,
    created: text,
    participants: z._default(z.array(memberSchema()), []),
  });
});

// zod's own record type would drop a channel named `__proto__`.
const registrySchema = schema((z) => z.custom<object>((data) => !Array.isArray(data) && Object(data) === data));

export type Member = Parsed<typeof memberSchema>;
export type Channel = Parsed<typeof channelSchema>;

/** Entries are checked only when used, so that one bad entry does not stop the other channels. */
export interface Registry {
  path: string;
  entries: Map<string, unknown>;
}

/** @throws {CorruptFile} If the file is not a JSON object. */
export function readRegistry({ registry: path }: Store): Registry {
  return { path, entries: new Map(Object.entries(readJson(path, registrySchema) ?? {})) };
}

/** @throws {CorruptFile} If the channel's entry is not valid. */
export function findChannel({ path, entries }: Registry, name: string): Channel | undefined {
  if (!entries.has(name)) return undefined;
  const { value, problem } = check(entries.get(name), channelSchema);
  if (!value) throw new CorruptFile(path, `in the channel "${name}", ${problem}`);
  return { ...value, name };
}

/** @throws {Failure} If nobody has joined the channel. */
export function requireChannel(registry: Registry, name: string): Channel {
  const channel = findChannel(registry, checkChannelName(name));
  if (channel) return channel;
  const hint = didYouMean(name, registry.entries.keys()) || '; "comms join" creates one';
  throw new Failure(`Cannot find the channel "${name}"${hint}`);
}

/** @throws {Failure} If a new channel called `name` would share its log with another where file names ignore case. */
export function refuseTwin({ entries }: Registry, name: string): void {
  const folded = (text: string) => text.normalize().toLowerCase();
  const twin = !entries.has(name) && [...entries.keys()].find((other) => folded(other) === folded(name));
  const remedy = "join that one, or choose another name";
  if (twin) throw new Failure(`Cannot create the channel "${name}": it differs only in case from "${twin}"; ${remedy}`);
}

/** The channel of `log`, as it is now. */
export function channelOf({ store, channel }: Log): Channel | undefined {
  return findChannel(readRegistry(store), channel);
}

export function namesOf({ name, formerly = [] }: Member): string[] {
  return [name, ...formerly];
}

export function findMember(channel: Channel | undefined, name: string): Member | undefined {
  return channel?.participants.find((member) => member.name === name);
}

/** Milliseconds since the member last showed life; `NaN` if that is not recorded. A clock set back keeps nobody alive. */
export function silenceOf(member: Member, now: number): number {
  return Math.abs(now - Date.parse(member.lastSeen || member.joined));
}

export function isExpired(member: Member, now: number): boolean {
  // `lastSeen` is rounded down to the second, so a second is allowed for.
  return member.status !== "left" && silenceOf(member, now) >= (member.ttl + 1) * SECOND;
}

/** The registry as stored, with `expired: true` on each member whose TTL has run out. */
export function withExpiryShown({ entries }: Registry, now: number): object {
  const marked = [...entries].map(([name, entry]) => {
    const channel = check(entry, channelSchema).value;
    const mark = (member: Member) => (isExpired(member, now) ? { ...member, expired: true } : member);
    return [name, channel ? { ...channel, participants: channel.participants.map(mark) } : entry];
  });
  return Object.fromEntries(marked);
}

export interface LockedRegistry extends Registry {
  lock: Lock;
  /** Writes the entries back, with `changed` in place of their old ones. */
  save(...changed: Channel[]): void;
}

/** Runs `work` on the registry as it is under its lock. */
export function withRegistry<T>(store: Store, work: (registry: LockedRegistry) => T, waitMs?: number): T {
  makeDirectory(store.logs);
  using lock = acquireLock(`${store.registry}.lock`, waitMs);
  const { path, entries } = readRegistry(store);
  const save = (...changed: Channel[]) => {
    for (const channel of changed) entries.set(channel.name, channel);
    replaceJson(path, Object.fromEntries(entries), { lock });
  };
  return work({ path, entries, lock, save });
}

// The writes that members make: joining, posting, leaving and showing life.

export type JoinDetails = Partial<Pick<Member, "ttl" | "capabilities" | "parent" | "orch"> & Pick<Channel, "topic">>;

/**
 * Makes `name` an active member, creating the channel if need be. A re-join keeps what `details` leaves out.
 * For a new member, `joinedAt` is the length of the log at that moment.
 */
export function joinChannel(log: Log, name: string, details: JoinDetails): { member: Member; joinedAt?: number } {
  checkName(name);
  return withRegistry(log.store, (registry) => {
    refuseTwin(registry, log.channel);
    const [known, now] = [findChannel(registry, log.channel), timestamp()];
    const channel: Channel = known ?? { name: log.channel, topic: details.topic ?? "", created: now, participants: [] };
    const earlier = findMember(channel, name);
    const member = Object.assign(earlier ?? {}, {
      name,
      joined: earlier?.joined || now,
      ttl: details.ttl ?? earlier?.ttl ?? DEFAULT_TTL_SECONDS,
      lastSeen: now,
      capabilities: details.capabilities ?? earlier?.capabilities ?? "",
      parent: (details.parent ?? earlier?.parent) || null,
      orch: (details.orch ?? earlier?.orch) || null,
      ...ACTIVE,
      relayedFrom: undefined,
    });
    if (!earlier) channel.participants.push(member);
    appendMessages(log, []);
    registry.save(channel);
    return { member, joinedAt: earlier ? undefined : sizeOf(log) };
  });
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

/** Who runs a command in a channel. */
export interface Speaker {
  log: Log;
  name: string;
  /** The agent whose shell this is, if `name` is not its own, as `--as` allows. */
  sentBy: string | undefined;
}

/**
 * Appends a message for each of `to`, or none, records the events, and warns if nobody is there to read one. `change` is for the
 * sender's own record. Replies come after the byte `offset` of the log.
 */
export async function post(
  { log, name, sentBy }: Speaker,
  draft: Omit<Draft, "from">,
  { to = [EVERYONE], repo, change }: { to?: string[]; repo?: string; change?: Partial<Member> } = {},
) {
  for (const recipient of to) if (recipient) checkName(recipient);
  const { recordEvent } = await import("./events.ts");
  const posted = withRegistry(log.store, (registry) => {
    const [channel, now] = [requireChannel(registry, log.channel), timestamp()];
    const compose = (to: string) => composeMessage(log.channel, { ...draft, from: name, sentBy, to });
    const [messages, sender] = [recipientsIn(channel, to).map(compose), findMember(channel, name)];
    const fields = change ?? (sender?.leftBy === "gc" ? ACTIVE : undefined);
    // The append comes last, so that a failure means that nothing was posted.
    if (sender && (sender.lastSeen !== now || fields)) {
      Object.assign(sender, fields, { lastSeen: now });
      registry.save(channel);
    }
    const offset = sizeOf(log);
    registry.lock.confirm();
    appendMessages(log, messages);
    return { messages, offset, members: channel.participants.flatMap(namesOf) };
  });
  for (const message of posted.messages) {
    if (message.to !== EVERYONE && !posted.members.includes(message.to))
      warn(`sent, but "${message.to}" has not joined "${log.channel}"${didYouMean(message.to, posted.members)}`);
    await recordEvent(log.store, message, process.env, repo);
  }
  return posted;
}

/** Whether the member is in the channel, or is out of it only because `gc` took it for dead. */
export function isStillIn(member: Member | undefined): member is Member {
  return member !== undefined && (member.status !== "left" || member.leftBy === "gc");
}

/** Refreshes `lastSeen` once a third of the member's TTL has gone, and returns the channel if `name` is still in it. */
export function keepAlive(log: Log, name: string, waitMs?: number): Channel | undefined {
  const known = channelOf(log);
  const seen = findMember(known, name);
  if (!isStillIn(seen)) return undefined;
  if (seen.status !== "left" && silenceOf(seen, Date.now()) < Math.max(1, seen.ttl / 3) * SECOND) return known;
  const renew = (member: Member) => isStillIn(member) && Object.assign(member, ACTIVE, { lastSeen: timestamp() });
  return updateMember(log, name, renew, waitMs);
}

/** Stores what `change` does to the member `name`, and gives its channel, unless there is no such member or `change` gives `false`. */
export function updateMember(log: Log, name: string, change: (one: Member, all: Channel) => unknown, waitMs?: number) {
  function update(registry: LockedRegistry): Channel | undefined {
    const channel = findChannel(registry, log.channel);
    const member = findMember(channel, name);
    if (!channel || !member || change(member, channel) === false) return undefined;
    registry.save(channel);
    return channel;
  }
  return withRegistry(log.store, update, waitMs);
}
