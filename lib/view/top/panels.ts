/** The parts of the screen that both the main view and the pages show. */

import type { Dated } from "../../agents/journal.ts";
import { namesOfAgent } from "../../agents/names.ts";
import type { Attention } from "../../agents/snapshot.ts";
import { oneLine } from "../../base/display.ts";
import { widthOf } from "../../base/width.ts";
import type { Row } from "../overview.ts";
import { ageOf, clockTime, detailsOf, doingOf, sentence, styleOfAttention, styleOfKind, whereOf } from "../wording.ts";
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
  return loss
    ? "d shows it"
    : { dialog: "Tab selects it, g jumps", blocked: "Tab selects it, m writes" }[kind as string];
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
  return entries.flatMap(({ at, kind, agent, text }) => {
    const lead: Line = [
      [`  ${clockTime(at)} `, "dim"],
      cell(kind, 10, styleOfKind(kind)),
      cell(agent, width, "bold"),
      [" "],
    ];
    return hanging(lead, text, wrapAt);
  });
}

/** What `row` did, and what was said to it. A message's line begins with whom it is for. */
export function trafficOf({ agent, name }: Row, traffic: Dated[]): Dated[] {
  const names = agent ? [name, ...namesOfAgent(agent)] : [name];
  return traffic.filter((entry) => names.includes(entry.agent) || names.includes(entry.text.split(/[ :]/, 2)[1] ?? ""));
}

/** The last `count` messages from or to `row`, laid out to follow its details. */
export function messageLines(row: Row, traffic: Dated[], count: number): Line[] {
  const messages = trafficOf(row, traffic).filter(({ kind }) => kind === "message" || kind === "task");
  return messages
    .slice(-count)
    .map(({ at, agent, text }) => [["  "], cell(`${ageOf(at)} ago`, LABEL_COLUMNS, "dim"), [`${agent} ${text}`]]);
}

export function titleOf(row: Row): Line {
  return [
    [row.name, "bold"],
    [` in ${whereOf(row)}${row.branch ? ` on ${row.branch}` : ""}`, "dim"],
  ];
}

export function detailLines(row: Row, wrapAt?: number): Line[] {
  const doing = doingOf(row);
  const details = detailsOf(row, wrapAt ? 200 : 3, wrapAt ? 50 : 20);
  return [...(doing ? [["doing", doing]] : []), ...details].flatMap(([label = "", text = ""]) =>
    hanging([["  "], cell(label, LABEL_COLUMNS, "dim")], oneLine(text, 2000), wrapAt),
  );
}
