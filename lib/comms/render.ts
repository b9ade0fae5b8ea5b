/** Channels and messages as a person reads them. Everything that a peer wrote is made visible first. */

import { counted, oneLine, type Paint, type Style, table, visible } from "../base/display.ts";
import { formatAge, SECOND } from "../base/time.ts";
import { type ChannelStatus, type Digest, type MemberState, stateOf, unansweredIn } from "./digest.ts";
import { EVERYONE, type Message, senderOf } from "./message.ts";
import type { Channel } from "./registry.ts";

const NAME_COLOURS: Style[] = ["cyan", "green", "yellow", "magenta", "blue", "red"];

function paintName(name: string, paint: Paint): string {
  const hash = Buffer.from(name).reduce((sum, byte) => (sum * 31 + byte) % 65521, 0);
  return paint(NAME_COLOURS[hash % NAME_COLOURS.length] ?? "cyan", oneLine(name));
}

function ago(time: string | null, now: number): string {
  const age = now - Date.parse(time ?? "");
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

function tally(states: MemberState[]): string {
  const counts = (["active", "done", "expired", "left"] as const).map((state) => {
    const count = states.filter((other) => other === state).length;
    return count > 0 ? `${count} ${state}` : "";
  });
  return counts.filter(Boolean).join(", ") || "none";
}

/** The line that `watch` prints now and then. */
export function renderSummary(channel: Channel, digest: Digest, paint: Paint, now: number): string {
  const members = channel.participants.map((member) => {
    const state = stateOf(member, digest, now);
    return oneLine(member.name) + (state === "active" ? "" : ` (${state})`);
  });
  const totals = `${counted(members.length, "participant")}: ${members.join(", ")} · ${counted(digest.count, "message")}`;
  const alarm = unansweredIn(digest) > 0 ? ` ${paint("alarm", `${unansweredIn(digest)} unanswered attention`)}` : "";
  return paint("dim", `── ${oneLine(channel.name)} · ${totals}`) + alarm;
}

function renderAlarms(statuses: ChannelStatus[], paint: Paint, now: number): string[] {
  const total = statuses.reduce((sum, { unansweredCount }) => sum + unansweredCount, 0);
  const rows = statuses.flatMap(({ name, unanswered }) =>
    unanswered.map(({ from, ts, body, id }) => [name, from, ago(ts, now), id, body]),
  );
  const held = statuses.flatMap(({ name: channel, participants }) =>
    participants.flatMap(({ name, wakesHeld }) =>
      wakesHeld ? oneLine(`Wakes are held for ${name} in ${channel}: ${wakesHeld}`, 400) : [],
    ),
  );
  return [
    total > 0
      ? `${paint("alarm", `!! ATTENTION: ${total} unanswered`)} (reply with --re ID)\n${table(rows, "  ")}`
      : "",
    held.join("\n"),
  ].filter(Boolean);
}

export function renderOverview(statuses: ChannelStatus[], paint: Paint, now: number): string {
  if (statuses.length === 0) return 'No channels yet; "comms join" creates one.';
  const rows = statuses.map(({ name, participants, messages, lastActivity, topic }) => [
    name,
    tally(participants.map(({ state }) => state)),
    String(messages),
    ago(lastActivity, now),
    topic,
  ]);
  const header = ["CHANNEL", "PARTICIPANTS", "MESSAGES", "LAST MESSAGE", "TOPIC"];
  return [...renderAlarms(statuses, paint, now), table([header, ...rows])].join("\n\n");
}

export function renderChannel(status: ChannelStatus, paint: Paint, now: number): string {
  const rows = status.participants.map(({ name, state, lastSeen, ttl, parent, capabilities }) => [
    name,
    state,
    ago(lastSeen, now),
    formatAge(ttl * SECOND),
    parent ?? "-",
    capabilities,
  ]);
  const title = [paint("bold", oneLine(status.name)), oneLine(status.topic), counted(status.messages, "message")];
  return [
    ...renderAlarms([status], paint, now),
    title.filter(Boolean).join(" · "),
    table([["NAME", "STATE", "SEEN", "TTL", "PARENT", "CAPABILITIES"], ...rows]),
    status.recent.map((message) => renderMessage(message, paint)).join("\n"),
  ]
    .filter(Boolean)
    .join("\n\n");
}
