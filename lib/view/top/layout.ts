/** The whole screen: a header, the team or a page, and a last line of keys or questions. */

import { basename } from "node:path";
import { visible } from "../../base/display.ts";
import { endWithin, widthOf } from "../../base/width.ts";
import { askOfPerson, clockTime, shortPath, talliesOf } from "../wording.ts";
import type { Size } from "./console.ts";
import { BINDINGS } from "./keys.ts";
import { cell, type Line, lengthOf, rule, spread, wrapped } from "./line.ts";
import { lossesIn, type Model, type Page, selectedIn } from "./model.ts";
import { attentionLines, detailLines, tableOf, titleOf, trafficLines, trafficOf } from "./panels.ts";

function header({ overview }: Model, columns: number): Line {
  const { place } = overview.scope;
  const where = place ? shortPath(place.repository ?? place.root).replace(/\/\.(git|bare)$/, "") : "this machine";
  const tallies = talliesOf(overview).flatMap((tally): Line => [tally, ["  "]]);
  const right: Line = [...tallies, [clockTime(Date.now()).slice(0, 5), "dim"]];
  const fits = (label: string) => widthOf(label) + lengthOf(right) + 12 < columns;
  const label = [where, basename(where)].find(fits);
  return label ? spread([["crosstalk ", "bold"], [label]], right, columns) : [["crosstalk  ", "bold"], ...tallies];
}

function hints(...pairs: [key: string, word: string][]): Line {
  return pairs.flatMap(
    ([key, word]): Line => [
      [key, "bold"],
      [` ${word}  `, "dim"],
    ],
  );
}

function footer(model: Model, columns: number): Line[] {
  const { question, notice, page, overview } = model;
  const told = notice ?? (overview.problems[0] ? { text: overview.problems[0], isFailure: true } : undefined);
  const notices = (told ? wrapped(told.text, columns).slice(0, 3) : []).map(
    (text): Line => [[text, told?.isFailure ? "red" : "green"]],
  );
  if (question?.kind === "restore") return [...notices, [[`Restore ${question.loss.path}? `, "bold"], ["y/n"]]];
  if (question) {
    const lead: Line = [
      [`${question.answers ? "Answer to" : question.isTask ? "Task for" : "Message to"} ${question.to.name}: `, "bold"],
    ];
    const typed: Line = [
      [endWithin(visible(question.text.slice(-1000)).replace(/\s/g, " "), columns - lengthOf(lead) - 1)],
      ["_", "inverse"],
    ];
    return [...notices, spread([...lead, ...typed], hints(["Enter", "sends"], ["Esc", "cancels"]), columns)];
  }
  const selected = selectedIn(model);
  const always = hints(["?", "keys"], ["q", "quit"]);
  const offers = page
    ? hints(...(page.kind === "diff" ? DIFF_HINTS : []), ["↑↓", "scroll"], ["Esc", "back"])
    : hints(
        ["↑↓", "select"],
        ["Enter", "details"],
        ["m", selected && askOfPerson(selected) ? "answer" : "message"],
        ["g", "jump"],
        lossesIn(model).length > 0 ? ["d", "diff"] : ["l", "log"],
      );
  return [...notices, lengthOf([...offers, ...always]) - 2 <= columns ? [...offers, ...always] : always];
}
const DIFF_HINTS: [string, string][] = [
  ["r", "restore"],
  ["d", "next loss"],
];

function filled(lines: Line[], height: number): Line[] {
  return Array.from({ length: Math.max(0, height) }, (_, row) => lines[row] ?? []);
}

function attentionPanel({ overview: { attention } }: Model, { columns, rows }: Size): Line[] {
  const most = Math.max(1, Math.floor(rows / 5));
  if (attention.length === 0) return [];
  const note = attention.length > most ? `${attention.length - most} more; ! lists all` : "";
  return [
    rule([["Needs attention", "yellow"]], columns, note),
    ...attention.slice(0, most).flatMap((item) => attentionLines(item)),
  ];
}

function agentsPanel(model: Model, columns: number, height: number): Line[] {
  const [{ rows, scope }, selected] = [model.overview, selectedIn(model)];
  if (!selected) {
    const advice = scope.place ? "Start one, or press a for the whole machine." : "Start one, and it appears here.";
    return [rule([["Agents"]], columns), [[`  No agent is at work. ${advice}`, "dim"]]];
  }
  const at = rows.indexOf(selected);
  model.room = Math.max(1, height - 2);
  model.offset = Math.max(0, at - model.room + 1, Math.min(model.offset, at, rows.length - model.room));
  const shown = rows.slice(model.offset, model.offset + model.room);
  const note = shown.length < rows.length ? `${model.offset + 1}-${model.offset + shown.length} of ${rows.length}` : "";
  return [rule([["Agents"]], columns, note), ...tableOf(rows, shown, selected, !scope.place, columns)].slice(
    -Math.max(1, height),
  );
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
  const traffic = room > 0 ? [rule([["Traffic"]], columns), ...trafficLines(model.traffic.slice(-room))] : [];
  return [...attention, ...agents, ...details, ...traffic];
}

function contentOf(model: Model, page: Page, columns: number): [title: Line, lines: Line[]] {
  const [{ attention }, selected] = [model.overview, selectedIn(model)];
  if (page.kind === "diff")
    return [
      [
        [`Lost work in ${page.loss.path}`, "bold"],
        [` (${page.loss.id})`, "dim"],
      ],
      page.lines,
    ];
  if (page.kind === "log") return [[["Log", "bold"]], trafficLines(model.traffic, columns)];
  if (page.kind === "attention")
    return [[["Needs attention", "bold"]], attention.flatMap((item) => attentionLines(item, columns))];
  if (page.kind === "agent" && selected) {
    const own = attention
      .filter(({ agent }) => agent === selected.name)
      .flatMap((item) => attentionLines(item, columns));
    const traffic = trafficLines(trafficOf(selected, model.traffic).slice(-50).reverse(), columns);
    return [
      titleOf(selected),
      [...own, ...detailLines(selected, columns, true), [], rule([["Its traffic, latest first"]], columns), ...traffic],
    ];
  }
  const keys = BINDINGS.flatMap(({ label, help = "" }): Line[] =>
    label ? [[["  "], cell(label, 12, "bold"), [help]]] : [],
  );
  return [[["Keys", "bold"]], keys];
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
