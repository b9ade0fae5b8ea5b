/** The words, colours and lines that `status`, `top` and `log` have in common. */

import { homedir } from "node:os";
import type { Dated } from "../agents/journal.ts";
import type { State } from "../agents/state.ts";
import { counted, few, oneLine, type Style } from "../base/display.ts";
import { formatAge } from "../base/time.ts";
import { padded, widthOf } from "../base/width.ts";
import { cell, type Line, lengthOf, wrapped } from "./line.ts";
import { ATTENTION_KINDS, type Attention, type OpenTask, type Overview, type Row } from "./overview.ts";

/** Each state has a shape as well as a colour. */
export const STATE_LOOKS: Record<State, { mark: string; style: Style }> = {
  "needs-you": { mark: "▲", style: "yellow" },
  stopped: { mark: "■", style: "red" },
  working: { mark: "●", style: "green" },
  idle: { mark: "○", style: "cyan" },
  ended: { mark: "×", style: "dim" },
};

const KIND_STYLES = new Map<string, Style>([
  ["arrival", "green"],
  ["restore", "green"],
  ["message", "cyan"],
  ["task", "magenta"],
  ["claim", "blue"],
  ["lock", "blue"],
  ["denial", "yellow"],
  ["loss", "red"],
  ["stop", "red"],
]);

function styleOfAttention(kind: Attention["kind"]): Style {
  return ["lost-work", "deadlock", "stopped"].includes(kind) ? "red" : "yellow";
}

export function markedState({ state }: Row): string {
  return `${STATE_LOOKS[state].mark} ${state}`;
}

export function ageOf(since: number): string {
  return formatAge(Date.now() - since);
}

export function shortPath(path: string): string {
  return `${path}/`.startsWith(`${homedir()}/`) ? `~${path.slice(homedir().length)}` : path;
}

export function whereOf({ machine, checkout }: Row): string {
  return machine ? `${machine}:${checkout}` : shortPath(checkout);
}

/** The local time of day, with the date unless that is today's. */
export function clockTime(at: number): string {
  const [time, date] = [new Date(at).toTimeString().slice(0, 8), new Date(at).toDateString()];
  return date === new Date().toDateString() ? time : `${date.slice(4, 10)} ${time}`;
}

/** `text` on one line, ended so that another sentence can follow. */
export function sentence(text: string, maxLength: number): string {
  return oneLine(text, maxLength).replace(/[^.?!…]$/u, "$&.");
}

export function waitingOn({ waitsFor, queued }: Row): string[] {
  return [...waitsFor, ...queued.map((lock) => `lock ${lock}`)];
}

/** Its oldest ask that the person has yet to answer. */
export function askOfPerson({ awaited }: Row) {
  return awaited.flatMap(({ id, question }) => (question ? { id, ...question } : []))[0];
}

type Detail = [label: string, text: string];

/** What `row` holds and waits for, with at most `most` items of each kind. */
export function holdingsOf(row: Row, most: number): Detail[] {
  const all: [string, string[]][] = [
    ["waits for", waitingOn(row)],
    [row.isLanding ? "landing" : "unlanded", row.ahead || row.isLanding ? [counted(row.ahead ?? 0, "commit")] : []],
    ["locks", row.locks],
    ["claims", row.claims],
    ["edited", row.edited],
  ];
  return all.filter(([, items]) => items.length > 0).map(([label, items]) => [label, few(items, most)]);
}

/** All else that there is to say of `row`, a line each. */
export function detailsOf(row: Row, mostTasks: number, mostItems: number): Detail[] {
  const describe = ({ id, peer, title, state, since }: OpenTask) =>
    `${peer}: ${title} (${id}, ${state} ${ageOf(since)})`;
  const tasks = (label: string, all: OpenTask[]) =>
    all
      .slice(0, mostTasks + 1)
      .map((task, at): Detail => [label, at < mostTasks ? describe(task) : `${all.length - at} more`]);
  // Those whom it has asked have a line each.
  const waitsFor = row.waitsFor.filter((name) => !row.awaited.some(({ peer }) => peer === name));
  const details: Detail[] = [
    ...Object.entries({ ...row.words, unread: row.unread > 0 ? counted(row.unread, "message") : "" }),
    ...tasks("owes", row.owed),
    ...tasks("asked", row.awaited),
    ...holdingsOf({ ...row, waitsFor }, mostItems),
  ];
  return details.filter(([, text]) => text);
}

/** The team in a few counts, such as `1 needs you` and `3 working`. They quote nobody. */
export function talliesOf({ rows, attention }: Overview): [text: string, style: Style][] {
  const count = (state: State) => rows.filter((row) => row.state === state).length;
  const tally = (kind: Attention["kind"]) => `${attention.filter((item) => item.kind === kind).length} ${kind}`;
  const tallies: [string, Style][] = [
    [counted(count("needs-you"), "needs you", "need you"), "yellow"],
    ...ATTENTION_KINDS.filter((kind) => kind !== "dialog").map((kind): [string, Style] => [
      tally(kind),
      styleOfAttention(kind),
    ]),
    [`${count("working")} working`, "green"],
    [`${count("idle")} idle`, "cyan"],
  ];
  return tallies.filter(([text]) => !text.startsWith("0 "));
}

/** `text` after `lead`: on one line, or on as many as it takes in `wrapAt` columns. */
export function hanging(lead: Line, text: string, wrapAt: number | undefined): Line[] {
  if (!wrapAt) return [[...lead, [text]]];
  const indent: Line = [[" ".repeat(lengthOf(lead))]];
  return wrapped(text, Math.max(10, wrapAt - lengthOf(lead))).map((row, at) => [...(at === 0 ? lead : indent), [row]]);
}

/** `item` on one line or, with `wrapAt`, whole and with its remedy below. */
export function attentionLines({ kind, since, text, remedy }: Attention, wrapAt?: number): Line[] {
  const lead: Line = [cell(`! ${kind}`, 12, styleOfAttention(kind)), [`${ageOf(since).padStart(3)}  `, "dim"]];
  if (!wrapAt) return [[...lead, [sentence(text, 500)], [` ${remedy}`, "dim"]]];
  return [...hanging(lead, sentence(text, 500), wrapAt), ...hanging([cell("", lengthOf(lead))], remedy, wrapAt)];
}

export function trafficLines(entries: Dated[], wrapAt?: number): Line[] {
  const width = Math.min(24, Math.max(0, ...[...new Set(entries.map(({ agent }) => oneLine(agent)))].map(widthOf)));
  return entries.flatMap(({ at, kind, agent, id, text }) => {
    const name = `${padded(oneLine(agent), width)}  `;
    const lead: Line = [[`${clockTime(at)}  `, "dim"], cell(kind, 10, KIND_STYLES.get(kind) ?? "dim"), [name, "bold"]];
    return hanging(lead, kind === "task" && id && !text.includes(id) ? `${id} ${text}` : text, wrapAt);
  });
}
