/** What `status`, `watch` and `thread` show of a channel. Everything that a peer wrote is made visible first. */

import { whyNotWoken } from "../agents/turn.ts";
import { counted, oneLine, type Paint, type Style, table, visible } from "../base/display.ts";
import { eachReporting, Failure } from "../base/errors.ts";
import { memoized } from "../base/memo.ts";
import { print, printJson, warn } from "../base/output.ts";
import { formatAge, SECOND } from "../base/time.ts";
import { describeRelay, readRelayStatus } from "../relay/state.ts";
import { digestOf, messagesAt, stateOf, unansweredIn } from "./digest.ts";
import { EVERYONE, type Log, type Message, openLog, readMessages, senderOf, tailOf } from "./log.ts";
import { activity, printFreely, readerOf, stream } from "./poll.ts";
import { type Channel, channelOf, type Member, readRegistry, requireChannel } from "./registry.ts";
import { type TakenSeat, takenSeats } from "./seats.ts";
import type { Store } from "./store.ts";

const NAME_COLOURS: Style[] = ["cyan", "green", "yellow", "magenta", "blue", "red"];

type ChannelStatus = ReturnType<typeof statusOf>;

/** What `status --json` prints. `seats` are those of the live agents, for whom wakes may be held. */
export function statusOf({ name, topic, created, participants }: Channel, log: Log, seats: TakenSeat[], now: number) {
  const digest = digestOf(log);
  const recent = messagesAt(log, digest.recent);
  const describe = (member: Member) => {
    const seat = seats.find((taken) => taken.channel === name && taken.name === member.name);
    return { ...member, state: stateOf(member, digest, now), wakesHeld: (seat && whyNotWoken(seat.agent)) || null };
  };
  return {
    name,
    topic,
    created,
    participants: participants.map(describe),
    messages: digest.count,
    lastActivity: recent.at(-1)?.ts || null,
    unansweredCount: digest.unanswered.size,
    unanswered: unansweredIn(log, digest),
    recent,
  };
}

/** Prints the conversation that the message `id` is part of, from its root, in log order. */
export function showThread(log: Log, id: string, asJson: boolean) {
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
  if (thread.length === 0) throw new Failure(`Cannot find the message "${id}" in "${log.channel}"`);
  if (asJson) return printJson(thread);
  const { paint, report } = readerOf(log);
  print(report(thread.map((message) => renderMessage(message, paint, true)).join("\n")));
}

function paintName(name: string, paint: Paint): string {
  const hash = Buffer.from(name).reduce((sum, byte) => (sum * 31 + byte) % 65521, 0);
  return paint(NAME_COLOURS[hash % NAME_COLOURS.length] ?? "cyan", oneLine(name));
}

function ago(time: string | null): string {
  const age = Date.now() - Date.parse(time ?? "");
  return Number.isNaN(age) ? "-" : `${formatAge(age)} ago`;
}

/** A message on one line or, with `isWhole`, with its later lines indented so that none can pass for another message. */
function renderMessage(message: Message, paint: Paint, isWhole = false): string {
  const sent = new Date(message.ts);
  const time = Number.isNaN(sent.getTime()) ? "--:--:--" : sent.toTimeString().slice(0, 8);
  const isAttention = message.type === "attention";
  const type = isAttention ? paint("alarm", "!! ATTENTION") : paint("dim", `[${oneLine(message.type, 20)}]`);
  const to = message.to === EVERYONE ? "" : ` → ${paintName(message.to, paint)}`;
  const body = isWhole ? visible(message.body).trimEnd().replaceAll("\n", "\n    | ") : oneLine(message.body, 2000);
  const id = paint("dim", oneLine(message.id));
  return `${paint("dim", time)} ${paintName(senderOf(message), paint)}${to} ${type} ${isAttention ? paint("bold", body) : body}  ${id}`;
}

function tally({ participants }: ChannelStatus): string {
  const countOf = (state: string) => `${participants.filter((member) => member.state === state).length} ${state}`;
  const counts = ["active", "done", "expired", "left"].map(countOf).filter((count) => !count.startsWith("0 "));
  return counts.join(", ") || "none";
}

/** The line that `watch` prints now and then. */
function renderSummary({ name, participants, messages, unansweredCount }: ChannelStatus, paint: Paint): string {
  const members = participants.map(({ name, state }) => oneLine(name) + (state === "active" ? "" : ` (${state})`));
  const totals = `${counted(members.length, "participant")}: ${members.join(", ")} · ${counted(messages, "message")}`;
  const alarm = unansweredCount > 0 ? ` ${paint("alarm", `${unansweredCount} unanswered attention`)}` : "";
  return paint("dim", `── ${oneLine(name)} · ${totals}`) + alarm;
}

/** Of a channel, what needs attention. */
function alarmsIn({ name: channel, participants, unanswered, unansweredCount }: ChannelStatus, paint: Paint): string[] {
  const rows = unanswered.map(({ from, ts, body, id }) => [channel, from, ago(ts), id, body]);
  const title = `${paint("alarm", `!! ATTENTION: ${unansweredCount} unanswered`)} (reply with --re ID)`;
  const held = participants.flatMap(({ name, wakesHeld }) =>
    wakesHeld ? oneLine(`Wakes are held for ${name} in ${channel}: ${wakesHeld}`, 400) : [],
  );
  return [...(unansweredCount > 0 ? [`${title}\n${table(rows, "  ")}`] : []), ...held];
}

function renderOverview(statuses: ChannelStatus[], paint: Paint): string {
  const rows = statuses.map((one) => [one.name, tally(one), String(one.messages), ago(one.lastActivity), one.topic]);
  const header = ["CHANNEL", "PARTICIPANTS", "MESSAGES", "LAST MESSAGE", "TOPIC"];
  return [...statuses.flatMap((status) => alarmsIn(status, paint)), table([header, ...rows])].join("\n\n");
}

function renderChannel(status: ChannelStatus, paint: Paint): string {
  const { name, topic, participants, messages, recent } = status;
  const rows = participants.map(({ name, state, lastSeen, ttl, parent, capabilities }) => {
    return [name, state, ago(lastSeen), formatAge(ttl * SECOND), parent ?? "-", capabilities];
  });
  const title = [paint("bold", oneLine(name)), oneLine(topic), counted(messages, "message")].filter(Boolean);
  const members = table([["NAME", "STATE", "SEEN", "TTL", "PARENT", "CAPABILITIES"], ...rows]);
  const latest = recent.map((message) => renderMessage(message, paint)).join("\n");
  return [...alarmsIn(status, paint), title.join(" · "), members, latest].join("\n\n").trimEnd();
}

export function showStatus(store: Store, channel: string | undefined, asJson: boolean) {
  const [registry, seats, relay] = [readRegistry(store), takenSeats(store), readRelayStatus(store.relay)];
  const inspect = (name: string) =>
    statusOf(requireChannel(registry, name), openLog(store, name, memoized(warn)), seats, Date.now());
  const detail = channel === undefined ? undefined : inspect(channel);
  const all = detail ? [detail] : eachReporting(registry.entries.keys(), inspect, warn);
  if (asJson) return printJson(detail ? { ...detail, relay } : all.map((status) => ({ ...status, relay })));
  const { paint, report } = readerOf(detail && openLog(store, detail.name));
  if (all.length === 0) print('No channels yet; "comms join" creates one.');
  else print(report(detail ? renderChannel(detail, paint) : renderOverview(all, paint)));
  if (relay) print(`\n${describeRelay(relay)}`);
}

/** Prints the last few messages and then each new one, with a summary every `intervalMs` unless that is 0. */
export async function watch(log: Log, intervalMs: number, timeoutMs: number | undefined): Promise<void> {
  const [{ paint, report }, { recent, end }] = [readerOf(log), digestOf(log)];
  const tail = tailOf(log, { from: recent[0] ?? end });
  let summaryAt = intervalMs > 0 ? 0 : Infinity;
  await stream(timeoutMs, async (follow) => {
    for await (const _ of activity(log, undefined, { ...follow, rescanMs: Math.min(intervalMs || Infinity, SECOND) })) {
      const lines = [...tail()].map(({ message }) => renderMessage(message, paint));
      const entry = performance.now() >= summaryAt && channelOf(log);
      if (entry) lines.push(renderSummary(statusOf(entry, log, [], Date.now()), paint));
      if (entry) summaryAt = performance.now() + intervalMs;
      if (lines.length > 0) await printFreely(report(lines.join("\n")));
    }
  });
}
