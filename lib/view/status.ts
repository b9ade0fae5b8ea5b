/** `status`: the overview as JSON, as one line, in full for a person, or brief and fenced for an agent. */

import { callingHost, whoAmI } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { isOffAt } from "../agents/place.ts";
import { counted, fencedList, oneLine, painter } from "../base/display.ts";
import { memoized } from "../base/memo.ts";
import { print, printJson, warn } from "../base/output.ts";
import { timestamp } from "../base/time.ts";
import { widthOf } from "../base/width.ts";
import { takeOverview, takeOverviewFor } from "./gather.ts";
import { cell, type Line, textOf } from "./line.ts";
import { type Overview, placeToShow, type Row } from "./overview.ts";
import {
  ageOf,
  attentionLines,
  detailsOf,
  holdingsOf,
  markedState,
  STATE_LOOKS,
  sentence,
  talliesOf,
  trafficLines,
  waitingOn,
  whereOf,
} from "./panels.ts";
import { openTimeline } from "./timeline.ts";

const MOST = { attention: 30, tasks: 5, items: 6, traffic: 10 };
const BRIEF = { attention: 5, items: 3 };

function statusJson({ rows, attention }: Overview) {
  return {
    agents: rows.map((row) => ({
      name: row.name,
      client: row.client,
      state: row.state,
      since: timestamp(row.since),
      checkout: row.checkout,
      branch: row.branch ?? null,
      doing: row.doing ?? null,
      unread: row.unread,
      owes: row.owed.length,
      waiting_on: waitingOn(row),
      edited: row.edited,
      claims: row.claims,
      locks: row.locks,
      ahead: row.ahead ?? 0,
      landing: row.isLanding ?? false,
      machine: row.machine ?? null,
      session_id: row.agent?.session_id ?? null,
      cause: (row.state === "stopped" && row.agent?.stop?.cause) || null,
      resets_at: row.state === "stopped" && row.agent?.stop?.resets_at ? timestamp(row.agent.stop.resets_at) : null,
      said: row.words.said ?? null,
      asking: row.words.asking ?? null,
    })),
    attention: attention.map(({ kind, agent, text, remedy, since }) => ({
      kind,
      agent,
      text: `${sentence(text, 500)} ${remedy}`,
      remedy,
      since: timestamp(since),
    })),
  };
}

/** tmux reads `#` in a status line as a format, so this names only agents whose names we have checked. */
function shortLine(overview: Overview): string {
  const waiting = overview.rows.filter(({ state, name }) => state === "needs-you" && /^[\w-]{1,24}$/.test(name));
  const names = waiting.length > 0 && waiting.length < 3 ? ` (${waiting.map(({ name }) => name).join(", ")})` : "";
  const line = talliesOf(overview).map(([text], at) => (at === 0 ? text + names : text));
  return `${overview.attention.length > 0 ? "! " : ""}${line.join(" · ") || "no agents"}`;
}

export async function showStatus(
  { all, json, short, hasTraffic }: { all: boolean; json?: boolean; short?: boolean; hasTraffic?: boolean },
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const caller = callingHost(env) && whoAmI(undefined, env);
  const place = placeToShow(all);
  const report = short ? () => {} : memoized(warn);
  const overview = await (caller
    ? takeOverviewFor(caller.place, place, env, report)
    : takeOverview(place, env, report));
  if (short) return print(shortLine(overview));
  if (json) return printJson(statusJson(overview));
  if (caller) return print(briefReport(overview, caller.agent?.id));
  const latest = hasTraffic ? openTimeline()(overview).slice(-MOST.traffic) : [];
  const traffic: Line[] = latest.length > 0 ? [[], [["Latest", "bold"]], ...trafficLines(latest)] : [];
  print(textOf([...attentionReport(overview), ...agentsReport(overview), ...traffic], painter(env)));
}

function nobodyIn({ place, elsewhere }: Overview): string {
  if (place && isOffAt(place.root)) return `The hooks are off in this repository; "${FRONT_DOOR} on" brings them back.`;
  return place
    ? `No agent is at work in this repository.${elsewhere.length > 0 ? " --all shows the whole machine." : ""}`
    : "No agent is at work on this machine.";
}

function attentionReport({ attention }: Overview): Line[] {
  if (attention.length === 0) return [];
  const lines = attention.slice(0, MOST.attention).flatMap((item) => attentionLines(item, Infinity));
  if (attention.length > MOST.attention)
    lines.push([[`and ${attention.length - MOST.attention} more; --json lists all`]]);
  return [[["Needs attention", "bold"]], ...lines, []];
}

function agentsReport(overview: Overview): Line[] {
  const { rows } = overview;
  if (rows.length === 0) return [[[nobodyIn(overview)]]];
  const widest = (texts: string[]) => Math.max(...texts.map((text) => widthOf(oneLine(text)))) + 2;
  const names = widest(rows.map(({ name }) => name));
  const clients = widest(rows.map(({ client }) => client));
  return rows.flatMap((row, at): Line[] => {
    const before = rows[at - 1];
    const heading: Line = [
      [whereOf(row), "bold"],
      [row.branch ? ` on ${row.branch}` : "", "magenta"],
    ];
    const state = cell(markedState(row), 13, STATE_LOOKS[row.state].style);
    return [
      ...(!before ? [heading] : whereOf(before) === whereOf(row) ? [] : [[], heading]),
      [
        ["  "],
        cell(row.name, names),
        cell(row.client, clients),
        state,
        cell(ageOf(row.since), 5),
        [oneLine(row.doing ?? "")],
      ],
      ...detailsOf(row, MOST.tasks, MOST.items).map(
        ([label, text]): Line => [cell(`      ${label}`, 17, "dim"), [oneLine(text, 600)]],
      ),
    ];
  });
}

function briefLine(row: Row, self: Row | undefined): string {
  const where = self && whereOf(self) === whereOf(row) ? "" : `in ${whereOf(row)}`;
  const facts = [
    `${row.name}${row === self ? " (you)" : ""}: ${row.state} ${ageOf(row.since)}`,
    [where, row.branch && `on ${row.branch}`].filter(Boolean).join(" "),
    row.unread > 0 && `${row.unread} unread`,
    row.owed.length > 0 && `owes ${counted(row.owed.length, "answer")}`,
    ...holdingsOf(row, BRIEF.items).map((holding) => holding.join(" ")),
    oneLine(row.doing ?? "", 100),
  ];
  return oneLine(facts.filter(Boolean).join("; "), 400);
}

/** `ownId` is that of the agent that reads it. */
function briefReport(overview: Overview, ownId: string | undefined): string {
  const { rows, attention } = overview;
  if (rows.length + attention.length === 0) return nobodyIn(overview);
  const self = rows.find(({ id }) => id === ownId);
  const first = attention.slice(0, BRIEF.attention);
  const urgent = first.map(({ kind, text, remedy }) => `! ${kind}: ${sentence(text, 160)} ${oneLine(remedy, 200)}`);
  if (attention.length > first.length) urgent.push(`! and ${attention.length - first.length} more; --json lists all`);
  const liveFirst = rows.toSorted((a, b) => Number(a.state === "ended") - Number(b.state === "ended"));
  return fencedList("the team", [...urgent, ...liveFirst.map((row) => briefLine(row, self))]);
}
