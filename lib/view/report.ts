/** The overview as text: in full for a person, and brief and fenced for an agent. */

import { FRONT_DOOR } from "../agents/home.ts";
import { isOffAt } from "../agents/place.ts";
import { type Paint, painter } from "../base/colour.ts";
import { fenced, headWithin, oneLine } from "../base/display.ts";
import { padded, widthOf } from "../base/width.ts";
import type { Overview, Row } from "./overview.ts";
import {
  ageOf,
  detailsOf,
  doingOf,
  holdingsOf,
  listed,
  STATE_LOOKS,
  sentence,
  styleOfAttention,
  whereOf,
} from "./wording.ts";

const MOST = { attention: 30, tasks: 5, items: 6 };
const BRIEF = { attention: 5, items: 3, bytes: 3500 };

function nobodyIn({ scope }: Overview): string {
  if (scope.place && isOffAt(scope.place.root))
    return `The hooks are off in this repository; "${FRONT_DOOR} on" brings them back.`;
  return scope.place
    ? `No agent is at work in this repository.${scope.elsewhere.length > 0 ? " --all shows the whole machine." : ""}`
    : "No agent is at work on this machine.";
}

function attentionLines({ attention }: Overview, paint: Paint): string[] {
  if (attention.length === 0) return [];
  const width = Math.max(...new Set(attention.map(({ kind }) => kind.length)));
  const lines = attention.slice(0, MOST.attention).flatMap((item) => {
    const kind = paint(styleOfAttention(item), `! ${item.kind.padEnd(width)}`);
    return [
      `  ${kind}  ${oneLine(item.text, 300)} ${paint("dim", `(${ageOf(item.since)})`)}`,
      `${" ".repeat(width + 6)}${oneLine(item.remedy, 500)}`,
    ];
  });
  const rest =
    attention.length > MOST.attention ? [`  and ${attention.length - MOST.attention} more; --json lists all`] : [];
  return [paint("bold", "Needs attention"), ...lines, ...rest, ""];
}

export function fullReport(overview: Overview, env: NodeJS.ProcessEnv): string {
  const [paint, { rows }] = [painter(env), overview];
  const column = (cellOf: (row: Row) => string) => {
    const width = Math.max(0, ...rows.map((row) => widthOf(oneLine(cellOf(row)))));
    return (row: Row) => padded(oneLine(cellOf(row)), width);
  };
  const [name, client] = [column((row) => row.name), column((row) => row.client)];
  const [state, age] = [
    column((row) => `${STATE_LOOKS[row.state].mark} ${row.state}`),
    column((row) => ageOf(row.since)),
  ];
  const lines = rows.flatMap((row, at) => {
    const before = rows[at - 1];
    const heading = `${paint("bold", oneLine(whereOf(row), 500))}${row.branch ? ` on ${paint("magenta", oneLine(row.branch))}` : ""}`;
    const cells = [
      name(row),
      client(row),
      paint(STATE_LOOKS[row.state].style, state(row)),
      age(row),
      oneLine(doingOf(row) ?? ""),
    ];
    return [
      ...(!before ? [heading] : whereOf(before) === whereOf(row) ? [] : ["", heading]),
      `  ${cells.join("  ")}`.trimEnd(),
      ...detailsOf(row, MOST.tasks, MOST.items).map(
        ([label, text]) => `      ${paint("dim", label.padEnd(9))}  ${oneLine(text, 400)}`,
      ),
    ];
  });
  return [...attentionLines(overview, paint), ...(rows.length > 0 ? lines : [nobodyIn(overview)])].join("\n");
}

function briefLine(row: Row, self: Row | undefined): string {
  const where = self && whereOf(self) === whereOf(row) ? "" : `in ${whereOf(row)}`;
  const facts = [
    `${row.name}${row === self ? " (you)" : ""}: ${row.state} ${ageOf(row.since)}`,
    [where, row.branch && `on ${row.branch}`].filter(Boolean).join(" "),
    row.unread > 0 && `${row.unread} unread`,
    row.owed.length > 0 && `owes ${row.owed.length}`,
    ...holdingsOf(row).map(([label, items]) => `${label} ${listed(items, BRIEF.items)}`),
    oneLine(doingOf(row) ?? "", 100),
  ];
  return oneLine(facts.filter(Boolean).join("; "), 400);
}

/** `ownId` is that of the agent that reads it. */
export function briefReport(overview: Overview, ownId: string | undefined): string {
  const { rows, attention } = overview;
  if (rows.length + attention.length === 0) return nobodyIn(overview);
  const self = rows.find(({ id }) => id === ownId);
  const first = attention.slice(0, BRIEF.attention);
  const lines = [
    ...first.map(({ kind, text, remedy }) => `! ${kind}: ${sentence(text, 160)} ${oneLine(remedy, 200)}`),
    ...rows
      .toSorted((a, b) => Number(a.state === "ended") - Number(b.state === "ended"))
      .map((row) => briefLine(row, self)),
  ];
  const fitting = headWithin(`${lines.join("\n")}\n`, BRIEF.bytes)
    .split("\n")
    .slice(0, -1);
  const left = rows.length + attention.length - fitting.length;
  return fenced("the team", fitting.join("\n")) + (left > 0 ? `\n${left} more; --json lists all.` : "");
}
