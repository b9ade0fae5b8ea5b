import { callingHost, whoAmI } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { isOffAt } from "../agents/place.ts";
import { fenced, headWithin, oneLine, type Paint, painter } from "../base/display.ts";
import { print, printJson, warn } from "../base/output.ts";
import { timestamp } from "../base/time.ts";
import { padded, widthOf } from "../base/width.ts";
import { type Overview, type Row, takeOverview, takeOverviewFor } from "./overview.ts";
import { placeToShow } from "./scope.ts";
import {
  ageOf,
  detailsOf,
  doingOf,
  holdingsOf,
  listed,
  STATE_LOOKS,
  sentence,
  styleOfAttention,
  talliesOf,
  waitingOn,
  whereOf,
} from "./wording.ts";

const TRAFFIC_LINES = 10;

export function statusJson({ rows, attention }: Overview) {
  return {
    agents: rows.map((row) => ({
      name: row.name,
      client: row.client,
      state: row.state,
      since: timestamp(row.since),
      checkout: row.checkout,
      branch: row.branch ?? null,
      doing: doingOf(row) ?? null,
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
  const caller = (await callingHost(env)) && (await whoAmI(undefined, env));
  const overview = await (caller
    ? takeOverviewFor(caller.place, placeToShow(all), env)
    : takeOverview(placeToShow(all), env));
  if (short) return print(shortLine(overview));
  overview.problems.forEach(warn);
  if (json) return printJson(statusJson(overview));

  if (caller) return print(briefReport(overview, caller.agent?.id));
  print(fullReport(overview, env));
  if (!hasTraffic) return;
  const { linesOf } = await import("./log.ts");
  const { openTimeline, RECENT_BYTES } = await import("./timeline.ts");
  const latest = openTimeline(() => overview.scope, RECENT_BYTES).read();
  if (latest.length > 0) print(`\nLatest\n${linesOf(latest.slice(-TRAFFIC_LINES), env).join("\n")}`);
}

// The overview as text: in full for a person, and brief and fenced for an agent.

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

function fullReport(overview: Overview, env: NodeJS.ProcessEnv): string {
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
        ([label, text]) => `      ${paint("dim", label.padEnd(9))}  ${oneLine(text, 600)}`,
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
function briefReport(overview: Overview, ownId: string | undefined): string {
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
