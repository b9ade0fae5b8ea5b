/** The agents, one a line, in as many columns as the terminal has room for. */

import { basename } from "node:path";
import { oneLine, type Style } from "../../base/display.ts";
import { widthOf } from "../../base/width.ts";
import { cell, type Line } from "../line.ts";
import type { Row } from "../overview.ts";
import { ageOf, holdingsOf, markedState, STATE_LOOKS } from "../panels.ts";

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
    // Its width is fixed, so that the table stands still as states change.
    { title: "STATE", textOf: markedState, styleOf: ({ state }) => STATE_LOOKS[state].style, least: 11 },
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
  const holdings = holdingsOf(row.doing ? { ...row, edited: [] } : row, 2).map((holding) => holding.join(" "));
  return [[oneLine(row.doing ?? "", 300)], [(row.doing ? ["", ...holdings] : holdings).join("; "), "dim"]];
}

/** The line of titles, then one for each of `shown`. Columns are sized for all `rows`, so that scrolling moves none. */
export function tableOf(rows: Row[], shown: Row[], selected: Row | undefined, isAll: boolean, room: number): Line[] {
  let columns = columnsFor(isAll).map((column) => {
    const widths = rows.map((row) => widthOf(column.textOf(row).slice(0, 200)));
    const widest = Math.max(column.title.length, column.least ?? 0, ...widths);
    return { ...column, width: Math.min(column.most ?? Infinity, widest) };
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
