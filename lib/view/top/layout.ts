/** The whole screen: a header, the team or a page, and a last line of keys or questions. */

import { basename } from "node:path";
import { namesOfAgent } from "../../agents/names.ts";
import { topFolderOf } from "../../agents/place.ts";
import { oneLine, type Style, visible } from "../../base/display.ts";
import { endWithin, widthOf } from "../../base/width.ts";
import { cell, type Line, lengthOf, rule, spread, wrapped } from "../line.ts";
import type { Attention, Row } from "../overview.ts";
import {
  ageOf,
  askOfPerson,
  attentionLines,
  clockTime,
  detailsOf,
  hanging,
  holdingsOf,
  markedState,
  STATE_LOOKS,
  shortPath,
  talliesOf,
  trafficLines,
  whereOf,
} from "../panels.ts";
import type { Size } from "./console.ts";
import { HELP, lossesIn, type Model, type Page, selectedIn } from "./keys.ts";

function header({ overview }: Model, columns: number): Line {
  const { place } = overview;
  const where = place ? shortPath(topFolderOf(place)) : "this machine";
  const tallies = talliesOf(overview).flatMap((tally): Line => [tally, ["  "]]);
  const right: Line = [...tallies, [clockTime(Date.now()).slice(0, 5), "dim"]];
  const fits = (label: string) => widthOf(label) + lengthOf(right) + 12 < columns;
  const label = [where, basename(where)].find(fits);
  return label ? spread([["crosstalk ", "bold"], [label]], right, columns) : [["crosstalk  ", "bold"], ...tallies];
}

/** Each of `offers` is a key, a space, and what that does. */
function hints(...offers: string[]): Line {
  const split = (offer: string, at = offer.indexOf(" ")): Line => [
    [offer.slice(0, at), "bold"],
    [`${offer.slice(at)}  `, "dim"],
  ];
  return offers.flatMap((offer) => split(offer));
}

function lastLine(model: Model, columns: number): Line {
  const [{ prompt, page }, selected] = [model, selectedIn(model)];
  if (prompt?.text !== undefined) {
    const typed = endWithin(visible(prompt.text.slice(-1000)).replace(/\s/g, " "), columns - widthOf(prompt.lead) - 1);
    return spread([[prompt.lead, "bold"], [typed], ["_", "inverse"]], hints("Enter sends", "Esc cancels"), columns);
  }
  if (prompt) return [[prompt.lead, "bold"], ["y/n"]];
  const write = selected && askOfPerson(selected) ? "m answer" : "m message";
  const look = lossesIn(model).length > 0 ? "d diff" : "l log";
  const offers = page
    ? [...(page.kind === "diff" ? ["r restore", "d next loss"] : []), "↑↓ scroll", "Esc back"]
    : ["↑↓ select", "Enter details", write, "g jump", look];
  const all = hints(...offers, "? keys", "q quit");
  return lengthOf(all) - 2 <= columns ? all : hints("? keys", "q quit");
}

function footer(model: Model, columns: number): Line[] {
  const { text = "", isFailure } = model.notice ?? { text: model.problem, isFailure: true };
  const rows = text ? wrapped(text, columns).slice(0, 3) : [];
  return [...rows.map((row): Line => [[row, isFailure ? "red" : "green"]]), lastLine(model, columns)];
}

function titleOf(row: Row): string {
  return `${row.name} in ${whereOf(row)}${row.branch ? ` on ${row.branch}` : ""}`;
}

/** What the person may have to answer is always wrapped at `columns`, and all else only if `isWhole`. */
function detailLines(row: Row, columns: number, isWhole = false): Line[] {
  const first = Object.entries({ "asks you": askOfPerson(row)?.text, doing: row.doing });
  return [...first, ...detailsOf(row, isWhole ? 200 : 3, isWhole ? 50 : 20)].flatMap(([label, text]) => {
    const wrapAt = isWhole || label === "asks you" || label in row.words ? columns : undefined;
    return text ? hanging([cell(`  ${label}`, 13, "dim")], oneLine(text, 2000), wrapAt) : [];
  });
}

function filled(lines: Line[], height: number): Line[] {
  return Array.from({ length: Math.max(0, height) }, (_, row) => lines[row] ?? []);
}

function attentionPanel({ overview: { attention } }: Model, { columns, rows }: Size): Line[] {
  const most = Math.max(1, Math.floor(rows / 5));
  if (attention.length === 0) return [];
  const note = attention.length > most ? `${attention.length - most} more; ! lists all` : "";
  const lines = attention.slice(0, most).flatMap((item) => attentionLines(item));
  return [rule("Needs attention", columns, note, "yellow"), ...lines];
}

function agentsPanel(model: Model, columns: number, height: number): Line[] {
  const [{ rows, place }, selected] = [model.overview, selectedIn(model)];
  if (!selected) {
    const advice = place ? "Start one, or press a for the whole machine." : "Start one, and it appears here.";
    return [rule("Agents", columns), [[`  No agent is at work. ${advice}`, "dim"]]];
  }
  const at = rows.indexOf(selected);
  model.room = Math.max(1, height - 2);
  model.offset = Math.max(0, at - model.room + 1, Math.min(model.offset, at, rows.length - model.room));
  const shown = rows.slice(model.offset, model.offset + model.room);
  const note = shown.length < rows.length ? `${model.offset + 1}-${model.offset + shown.length} of ${rows.length}` : "";
  const lines = [rule("Agents", columns, note), ...tableOf(rows, shown, selected, !place, columns)];
  return lines.slice(-Math.max(1, height));
}

/** The agents get the room that they need, short of a few lines each for the selected one and the traffic. */
function teamView(model: Model, size: Size): Line[] {
  const { columns } = size;
  const attention = attentionPanel(model, size);
  const left = size.rows - attention.length;
  const selected = selectedIn(model);
  const facts = selected ? detailLines(selected, columns) : [];
  // A question takes the room that it needs, from the traffic first and then from the agents.
  const needed =
    selected && (askOfPerson(selected) || selected.words.said || selected.words.asking) ? facts.length + 1 : 0;
  const kept = Math.max(Math.min(needed, left - 3), left >= 15 ? Math.max(9, Math.floor(left / 3)) : left >= 8 ? 3 : 0);
  const agents = agentsPanel(model, columns, Math.min(model.overview.rows.length + 2, left - kept));
  const below = left - agents.length;

  // Otherwise its height does not depend on who is selected, so that the traffic stands still.
  const height = Math.max(Math.min(needed, below), below >= 8 ? Math.min(7, Math.ceil(below / 2)) : 0) - 1;
  const note = facts.length > height ? "Enter shows all" : "";
  const details = selected && height > 0 ? [rule(titleOf(selected), columns, note), ...filled(facts, height)] : [];

  const room = below - details.length - 1;
  const traffic = room > 0 ? [rule("Traffic", columns), ...trafficLines(model.traffic.slice(-room))] : [];
  return [...attention, ...agents, ...details, ...traffic];
}

function contentOf(model: Model, page: Page, columns: number): [title: string, lines: Line[]] {
  const [{ overview, traffic }, row] = [model, selectedIn(model)];
  const inFull = (items: Attention[]) => items.flatMap((item) => [...attentionLines(item, columns), []]);
  if (page.kind === "diff") return [`Lost work in ${page.loss.path} (${page.loss.id})`, page.lines];
  if (page.kind === "log") return ["Log", trafficLines(traffic, columns)];
  if (page.kind === "attention") return ["Needs attention", inFull(overview.attention)];
  if (page.kind === "help" || !row) return ["Keys", HELP.split("\n").map((text) => [[text]])];

  const names = row.agent ? [row.name, ...namesOfAgent(row.agent)] : [row.name];
  // A message's line begins with whom it is for.
  const its = traffic.filter(
    ({ agent, text }) => names.includes(agent) || names.includes(text.split(/[ :]/, 2)[1] ?? ""),
  );
  const facts = [
    ...inFull(overview.attention.filter(({ agent }) => agent === row.name)),
    ...detailLines(row, columns, true),
  ];
  const latest = trafficLines(its.slice(-50).reverse(), columns);
  return [titleOf(row), [...facts, [], rule("Its traffic, latest first", columns), ...latest]];
}

function pageView(model: Model, page: Page, { columns, rows }: Size): Line[] {
  const [title, lines] = contentOf(model, page, columns);
  model.room = Math.max(1, rows - 1);
  const last = Math.max(0, lines.length - model.room);
  const first = Math.min(page.scroll, last);
  [page.scroll, page.isAtEnd] = [first, first === last];
  const shown = lines.slice(first, first + model.room);
  return [rule(title, columns, last > 0 ? `${first + 1}-${first + shown.length} of ${lines.length}` : ""), ...shown];
}

export function screenOf(model: Model, { columns, rows }: Size): Line[] {
  const last = footer(model, columns).slice(-Math.max(1, rows - 1));
  // A notice covers the end of the traffic, and moves nothing.
  const body = { columns, rows: rows - 2 };
  const lines = model.page ? pageView(model, model.page, body) : teamView(model, body);
  return [header(model, columns), ...filled(lines, rows - 1 - last.length), ...last];
}

// The table of agents, one a line, in as many columns as the terminal has room for.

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
function tableOf(rows: Row[], shown: Row[], selected: Row | undefined, isAll: boolean, room: number): Line[] {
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
