/** The words and colours that `status`, `top` and `log` have in common. */
import { homedir } from "node:os";
import type { Dated } from "../agents/journal.ts";
import type { State } from "../agents/state.ts";
import type { Style } from "../base/display.ts";
import { counted, oneLine } from "../base/display.ts";
import { formatAge } from "../base/time.ts";
import type { Overview, Row } from "./overview.ts";
import type { Attention, OpenTask } from "./scope.ts";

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

export function styleOfKind(kind: string): Style {
  return KIND_STYLES.get(kind) ?? "dim";
}

export function textOfEntry({ kind, id, text }: Dated): string {
  return kind === "task" && id && !text.includes(id) ? `${id} ${text}` : text;
}

export function styleOfAttention({ kind }: Attention): Style {
  return ["lost-work", "deadlock", "stopped"].includes(kind) ? "red" : "yellow";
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

/** The first `most` of `items`, and how many more there are. */
export function listed(items: string[], most: number): string {
  return items.slice(0, most).join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");
}

/** What it said that it is doing, or else the task that it has taken up. */
export function doingOf({ doing, owed }: Row): string | undefined {
  return doing ?? (owed.find(({ state }) => state === "working")?.title || undefined);
}

export function waitingOn({ waitsFor, queued }: Row): string[] {
  return [...waitsFor, ...queued.map((lock) => `lock ${lock}`)];
}

/** Its oldest ask that the person has yet to answer. */
export function askOfPerson({ awaited }: Row) {
  return awaited.flatMap(({ id, question }) => (question ? { id, ...question } : []))[0];
}

/** What `row` holds and waits for, each as a label and a list. Empty lists are left out. */
export function holdingsOf(row: Row): [label: string, items: string[]][] {
  const all: [string, string[]][] = [
    ["waits for", waitingOn(row)],
    [row.isLanding ? "landing" : "unlanded", row.ahead || row.isLanding ? [counted(row.ahead ?? 0, "commit")] : []],
    ["locks", row.locks],
    ["claims", row.claims],
    ["edited", row.edited],
  ];
  return all.filter(([, items]) => items.length > 0);
}

/** All else that there is to say of `row`, a line each. */
export function detailsOf(row: Row, mostTasks: number, mostItems: number): [label: string, text: string][] {
  const tasks = (label: string, all: OpenTask[]): [string, string][] => [
    ...all
      .slice(0, mostTasks)
      .map(({ id, peer, title, state, since }): [string, string] => [
        label,
        `${peer}: ${title} (${id}, ${state} ${ageOf(since)})`,
      ]),
    ...(all.length > mostTasks ? [[label, `${all.length - mostTasks} more`] as [string, string]] : []),
  ];
  // Those whom it has asked have a line each.
  const waitsFor = row.waitsFor.filter((name) => !row.awaited.some(({ peer }) => peer === name));
  return [
    ...Object.entries(row.words).flatMap(([label, text]): [string, string][] => (text ? [[label, text]] : [])),
    ...(row.unread > 0 ? [["unread", counted(row.unread, "message")] as [string, string]] : []),
    ...tasks("owes", row.owed),
    ...tasks("asked", row.awaited),
    ...holdingsOf({ ...row, waitsFor }).map(([label, items]): [string, string] => [label, listed(items, mostItems)]),
  ];
}

/** The team in a few counts, such as `1 needs you` and `3 working`. They quote nobody. */
export function talliesOf({ rows, attention }: Overview): [text: string, style: Style][] {
  const count = (state: State) => rows.filter((row) => row.state === state).length;
  const kinds = [...new Set(attention.map(({ kind }) => kind))].filter((kind) => kind !== "dialog");
  const tallies: [string, Style][] = [
    [counted(count("needs-you"), "needs you", "need you"), "yellow"],
    ...kinds.map((kind): [string, Style] => {
      const items = attention.filter((item) => item.kind === kind);
      return [`${items.length} ${kind}`, items[0] ? styleOfAttention(items[0]) : "yellow"];
    }),
    [`${count("working")} working`, "green"],
    [`${count("idle")} idle`, "cyan"],
  ];
  return tallies.filter(([text]) => !text.startsWith("0 "));
}
