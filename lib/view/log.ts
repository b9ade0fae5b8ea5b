/** `log`: the timeline, printed. */

import { existsSync } from "node:fs";
import { callingHost, whoAmI } from "../agents/client.ts";
import { type Dated, journalPath } from "../agents/journal.ts";
import { namesOfAgent } from "../agents/names.ts";
import { teamOf } from "../agents/place.ts";
import { didYouMean, fenced, oneLine, painter, safeJson } from "../base/display.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { MIB } from "../base/input.ts";
import { memoized } from "../base/memo.ts";
import { print, printDiagnostic, warn } from "../base/output.ts";
import { pastTime, SECOND, timestamp } from "../base/time.ts";
import { knownPools } from "../chute/agents/identity.ts";
import { findMessages } from "../chute/mail/history.ts";
import { shortIdOf } from "../chute/mail/message.ts";
import { choiceFromEnv, findPool } from "../chute/pool/discovery.ts";
import { locateStore } from "../comms/store.ts";
import { textOf } from "./line.ts";
import { agentsIn, type Overview, openOverview, placeToShow } from "./overview.ts";
import { trafficLines } from "./panels.ts";
import { openTimeline } from "./timeline.ts";

/** More than the journal keeps in a file, so that only a channel is ever cut. */
const MAX_BYTES = 2 * MIB;
const MOST_FOR_AGENTS = 30;

interface Choice {
  since?: string;
  grep?: string;
  agent?: string;
  follow: boolean;
  all: boolean;
  json: boolean;
}

/** Those of `entries` that hold `wanted`. The journal has only the start of a message, so the rest is read from the mail. */
function matching(entries: Dated[], wanted: string, { env, folder }: Overview): Dated[] {
  const holds = (...texts: (string | undefined)[]) =>
    texts.some((text) => text?.toLowerCase().includes(wanted.toLowerCase()));
  const keys = new Set(entries.map(({ key }) => key));
  const keyOf = (filename: string, to: string) => `${shortIdOf(filename)} ${to}`;
  const pools = entries.length > 0 ? knownPools(findPool(choiceFromEnv(env), folder)) : [];
  const mail = pools.flatMap((pool) => findMessages(pool, ({ filename }, to) => keys.has(keyOf(filename, to))));
  const found = new Set(mail.flatMap(({ task, body, filename, to }) => (holds(task, body) ? keyOf(filename, to) : [])));
  return entries.filter(({ id, text, whole, key = "" }) => holds(id, text, whole) || found.has(key));
}

export async function showLog(choice: Choice, env: NodeJS.ProcessEnv): Promise<void> {
  const [place, report] = [placeToShow(choice.all), memoized(warn)];
  const caller = callingHost(env) && whoAmI(undefined, env);
  const [readTimeline, name] = [openTimeline(MAX_BYTES), choice.agent?.trim().toLowerCase()];

  /** Prints what has happened since the call before, and gives why there was nothing, if so. */
  function showNews(from: number): string | undefined {
    const overview = openOverview(place, env, report);
    // Channels span the machine. All else of another repository is not for an agent's eyes.
    const all = readTimeline(overview).filter(({ team }) => !caller || !team || team === teamOf(caller.place));
    const aliases = agentsIn(overview.rows).map(namesOfAgent);
    const names = name && (aliases.findLast((known) => known.includes(name)) ?? [name]);
    const within = all.filter(({ at, agent }) => at >= from && (!names || names.includes(agent.toLowerCase())));
    const chosen = choice.grep ? matching(within, choice.grep, overview) : within;
    if (chosen.length > 0)
      return void print(choice.json ? chosen.map(jsonOf).join("\n") : reportOf(chosen, !!caller, env));
    const known = new Set(all.map(({ agent }) => agent));
    const hint = (name && !known.has(name) && didYouMean(name, known)) || ".";
    return `Nothing is on record${name ? ` of "${oneLine(name)}"` : ""}${choice.grep ? " with that text" : ""}${choice.since === undefined ? "" : " in that time"}${hint}`;
  }

  const nothing = showNews(choice.since === undefined ? -Infinity : pastTime(choice.since, "--since"));
  if (nothing && !choice.json && !choice.follow) printDiagnostic(nothing);
  if (!choice.follow) return;
  // A death changes no file, so the timer is what finds it.
  const paths = () => [journalPath(), locateStore(env).logs].filter((path) => existsSync(path));
  for await (const _ of changes(paths, { stop: stopSignal(), rescanMs: SECOND })) showNews(-Infinity);
}

function jsonOf({ at, kind, agent, text, id }: Dated): string {
  return safeJson({ at: timestamp(at), kind, agent, text, id });
}

function reportOf(entries: Dated[], isForAgent: boolean, env: NodeJS.ProcessEnv): string {
  if (!isForAgent) return textOf(trafficLines(entries), painter(env));
  const text = fenced("the log", textOf(trafficLines(entries.slice(-MOST_FOR_AGENTS))));
  if (entries.length <= MOST_FOR_AGENTS) return text;
  return `The last ${MOST_FOR_AGENTS} of ${entries.length}; --json lists all.\n${text}`;
}
