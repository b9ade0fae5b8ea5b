/** What `status`, `watch` and `thread` show of a channel. Everything that a peer wrote is made visible first. */

import { whyNotWoken } from "../agents/turn.ts";
import { counted, oneLine, type Paint, type Style, table, visible } from "../base/display.ts";
import { formatAge, SECOND } from "../base/time.ts";
import { digestOf, messagesAt, stateOf, unansweredIn } from "./digest.ts";
import { EVERYONE, type Log, type Message, readMessages, senderOf } from "./log.ts";
import type { Channel, Member } from "./registry.ts";
import type { TakenSeat } from "./seats.ts";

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

function paintName(name: string, paint: Paint): string {
  const hash = Buffer.from(name).reduce((sum, byte) => (sum * 31 + byte) % 65521, 0);
  return paint(NAME_COLOURS[hash % NAME_COLOURS.length] ?? "cyan", oneLine(name));
}

function ago(time: string | null): string {
  const age = Date.now() - Date.parse(time ?? "");
  return Number.isNaN(age) ? "-" : `${formatAge(age)} ago`;
}

/** A message on one line or, with `isWhole`, with its later lines indented so that none can pass for another message. */
export function renderMessage(message: Message, paint: Paint, isWhole = false): string {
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
export function renderSummary({ name, participants, messages, unansweredCount }: ChannelStatus, paint: Paint): string {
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

export function renderOverview(statuses: ChannelStatus[], paint: Paint): string {
  const rows = statuses.map((one) => [one.name, tally(one), String(one.messages), ago(one.lastActivity), one.topic]);
  const header = ["CHANNEL", "PARTICIPANTS", "MESSAGES", "LAST MESSAGE", "TOPIC"];
  return [...statuses.flatMap((status) => alarmsIn(status, paint)), table([header, ...rows])].join("\n\n");
}

export function renderChannel(status: ChannelStatus, paint: Paint): string {
  const { name, topic, participants, messages, recent } = status;
  const rows = participants.map(({ name, state, lastSeen, ttl, parent, capabilities }) => {
    return [name, state, ago(lastSeen), formatAge(ttl * SECOND), parent ?? "-", capabilities];
  });
  const title = [paint("bold", oneLine(name)), oneLine(topic), counted(messages, "message")].filter(Boolean);
  const members = table([["NAME", "STATE", "SEEN", "TTL", "PARENT", "CAPABILITIES"], ...rows]);
  const latest = recent.map((message) => renderMessage(message, paint)).join("\n");
  return [...alarmsIn(status, paint), title.join(" · "), members, latest].join("\n\n").trimEnd();
}
