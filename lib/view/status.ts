import { print, printJson, warn } from "../base/output.ts";
import { timestamp } from "../base/time.ts";
import { type Overview, takeOverview } from "./overview.ts";
import { placeToShow } from "./scope.ts";
import { doingOf, sentence, talliesOf, waitingOn } from "./wording.ts";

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
      machine: row.machine ?? null,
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
  const overview = await takeOverview(placeToShow(all), env);
  if (short) return print(shortLine(overview));
  overview.problems.forEach(warn);
  if (json) return printJson(statusJson(overview));

  const { agentOfCaller, callingHost, findCaller } = await import("../agents/client.ts");
  const { briefReport, fullReport } = await import("./report.ts");
  if (await callingHost(env)) {
    const caller = await findCaller(env);
    return print(briefReport(overview, caller && agentOfCaller(caller)?.id));
  }
  print(fullReport(overview, env));
  if (!hasTraffic) return;
  const { linesOf } = await import("./log.ts");
  const { openTimeline, RECENT_BYTES } = await import("./timeline.ts");
  const latest = openTimeline(() => overview.scope, RECENT_BYTES).read();
  if (latest.length > 0) print(`\nLatest\n${linesOf(latest.slice(-TRAFFIC_LINES), env).join("\n")}`);
}
