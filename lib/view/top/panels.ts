/** The parts of the screen that both the main view and the pages show. */

import { basename } from "node:path";
import type { Dated } from "../../agents/journal.ts";
import { namesOfAgent } from "../../agents/names.ts";
import { oneLine, type Style } from "../../base/display.ts";
import { widthOf } from "../../base/width.ts";
import type { Row } from "../overview.ts";
import type { Attention } from "../scope.ts";
import {
  ageOf,
  askOfPerson,
  clockTime,
  detailsOf,
  doingOf,
  holdingsOf,
  listed,
  STATE_LOOKS,
  sentence,
  styleOfAttention,
  styleOfKind,
  textOfEntry,
  whereOf,
} from "../wording.ts";
import { cell, type Line, lengthOf, wrapped } from "./line.ts";

const LABEL_COLUMNS = 11;

/** `text` after `lead`: on one line, or on as many as it takes in `wrapAt` columns. */
function hanging(lead: Line, text: string, wrapAt: number | undefined): Line[] {
  const indent = lengthOf(lead);
  const rows = wrapAt ? wrapped(text, Math.max(10, wrapAt - indent)) : [text];
  return rows.map((row, at): Line => [...(at === 0 ? lead : ([[" ".repeat(indent)]] as Line)), [row]]);
}

/** What a key does for `item`, where one does. */
function keyFor({ kind, loss }: Attention): string | undefined {
  if (loss) return "d shows it";
  return kind === "dialog"
    ? "Tab selects it, g jumps"
    : /^(blocked|question)$/.test(kind)
      ? "Tab selects it, m writes"
      : undefined;
}

export function attentionLines(item: Attention, wrapAt?: number): Line[] {
  const lead: Line = [
    cell(`! ${item.kind}`, 12, styleOfAttention(item)),
    [`${ageOf(item.since).padStart(3)}  `, "dim"],
  ];
  const text = sentence(item.text, 500);
  if (!wrapAt) return [[...lead, [text], [` ${keyFor(item) ?? item.remedy}`, "dim"]]];
  return [...hanging(lead, text, wrapAt), ...hanging([[" ".repeat(lengthOf(lead))]], item.remedy, wrapAt), []];
}

export function trafficLines(entries: Dated[], wrapAt?: number): Line[] {
  const width = Math.min(16, Math.max(0, ...entries.map(({ agent }) => widthOf(oneLine(agent)))));
  return entries.flatMap((entry) => {
    const { at, kind, agent } = entry;
    const lead: Line = [
      [`  ${clockTime(at)} `, "dim"],
      cell(kind, 10, styleOfKind(kind)),
      cell(agent, width, "bold"),
      [" "],
    ];
    return hanging(lead, textOfEntry(entry), wrapAt);
  });
}

/** What `row` did, and what was said to it. A message's line begins with whom it is for. */
export function trafficOf({ agent, name }: Row, traffic: Dated[]): Dated[] {
  const names = agent ? [name, ...namesOfAgent(agent)] : [name];
  return traffic.filter((entry) => names.includes(entry.agent) || names.includes(entry.text.split(/[ :]/, 2)[1] ?? ""));
}

export function titleOf(row: Row): Line {
  return [
    [row.name, "bold"],
    [` in ${whereOf(row)}${row.branch ? ` on ${row.branch}` : ""}`, "dim"],
  ];
}

/** What the person may have to answer is always wrapped at `columns`, and all else only if `isWhole`. */
export function detailLines(row: Row, columns: number, isWhole = false): Line[] {
  const first = [
    ["asks you", askOfPerson(row)?.text],
    ["doing", doingOf(row)],
  ].filter(([, text]) => text);
  return [...first, ...detailsOf(row, isWhole ? 200 : 3, isWhole ? 50 : 20)].flatMap(([label = "", text = ""]) => {
    const wrapAt = isWhole || label === "asks you" || label in row.words ? columns : undefined;
    return hanging([["  "], cell(label, LABEL_COLUMNS, "dim")], oneLine(text, 2000), wrapAt);
  });
}

// The agents, one a line, in as many columns as the terminal has room for.

const LEAST_FOR_DOING = 18;

interface Column {
  title: string;
  textOf(row: Row): string;
  styleOf?(row: Row): Style | undefined;
  least?: number;
  most?: number;
  /** Of the columns that may go for want of room, the lowest goes first. */
  worth?: number;
}

function counter(title: string, worth: number, countOf: (row: Row) => number, style?: Style): Column {
  const textOf = (row: Row) => String(countOf(row) || "").padStart(title.length);
  return { title, textOf, styleOf: () => style, worth };
}

function columnsFor(isAll: boolean): Column[] {
  const checkoutOf = ({ machine, checkout }: Row) => `${machine ? `${machine}:` : ""}${basename(checkout)}`;
  return [
    { title: "AGENT", textOf: ({ name }) => name, styleOf: () => "bold", most: 20 },
    { title: "CLIENT", textOf: ({ client }) => client, most: 10, worth: 3 },
    {
      title: "STATE",
      textOf: ({ state }) => `${STATE_LOOKS[state].mark} ${state}`,
      styleOf: ({ state }) => STATE_LOOKS[state].style,
      // Fixed, so that the table stands still as states change.
      least: 11,
    },
    { title: "FOR", textOf: ({ since }) => ageOf(since).padStart(3), worth: 7 },
    { title: "CHECKOUT", textOf: checkoutOf, most: 18, worth: isAll ? 6 : 1 },
    { title: "BRANCH", textOf: ({ branch = "" }) => branch, styleOf: () => "magenta", most: 16, worth: 5 },
    counter("MAIL", 4, ({ unread }) => unread, "yellow"),
    counter("OWES", 4, ({ owed }) => owed.length, "yellow"),
    counter("EDITS", 2, ({ edited }) => edited.length),
  ];
}

/** What it is doing, then what it waits for and holds. Its files stand in for a summary that it has not given. */
function lastCell(row: Row): Line {
  const holdings = holdingsOf(row).map(([label, items]) => `${label} ${listed(items, 2)}`);
  const doing = doingOf(row);
  if (!doing) return [[holdings.join("; "), "dim"]];
  return [
    [oneLine(doing, 300)],
    [holdings.flatMap((text) => (text.startsWith("edited") ? [] : `; ${text}`)).join(""), "dim"],
  ];
}

/** The line of titles, then one for each of `shown`. Columns are sized for all `rows`, so that scrolling moves none. */
export function tableOf(rows: Row[], shown: Row[], selected: Row | undefined, isAll: boolean, room: number): Line[] {
  let columns = columnsFor(isAll).map((column) => {
    const widths = rows.map((row) => widthOf(column.textOf(row).slice(0, 200)));
    return {
      ...column,
      width: Math.min(column.most ?? Infinity, Math.max(column.title.length, column.least ?? 0, ...widths)),
    };
  });
  const gap = room >= 100 ? 2 : 1;
  const used = () => columns.reduce((sum, { width }) => sum + width + gap, 2);
  for (let worth = 1; worth <= 7 && used() + LEAST_FOR_DOING > room; worth++) {
    columns = columns.filter((column) => column.worth !== worth);
  }
  const spaced = (cells: Line): Line => cells.map(([text, style]) => [text + " ".repeat(gap), style]);
  const titles = spaced(columns.map(({ title, width }) => cell(title, width, "dim")));
  const lines = shown.map((row): Line => {
    const cells = spaced(columns.map(({ textOf, styleOf, width }) => cell(textOf(row), width, styleOf?.(row))));
    const line: Line = [[row === selected ? "› " : "  "], ...cells, ...lastCell(row)];
    if (row === selected) return [cell(line.map(([text]) => text).join(""), room, "inverse")];
    return row.state === "ended" ? line.map(([text]) => [text, "dim"]) : line;
  });
  return [[["  "], ...titles, ["DOING", "dim"]], ...lines];
}
