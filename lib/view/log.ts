/** `log`: the timeline, printed. */

import { existsSync } from "node:fs";
import { callingHost, whoAmI } from "../agents/client.ts";
import type { Dated } from "../agents/journal.ts";
import { namesOfAgent } from "../agents/names.ts";
import { teamOf } from "../agents/place.ts";
import { didYouMean, fenced, oneLine, painter, safeJson } from "../base/display.ts";
import { Failure, withoutRepeats } from "../base/errors.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { MIB } from "../base/input.ts";
import { print, printDiagnostic, warn } from "../base/output.ts";
import { parseDuration, parseInstant, SECOND, timestamp } from "../base/time.ts";
import { padded, widthOf } from "../base/width.ts";
import { knownPools } from "../chute/agents/identity.ts";
import { findMessages } from "../chute/mail/history.ts";
import { shortIdOf } from "../chute/mail/message.ts";
import { choiceFromEnv, findPool } from "../chute/pool/discovery.ts";
import { placeToShow, type Scope, scopeOf } from "./scope.ts";
import { openTimeline } from "./timeline.ts";
import { clockTime, styleOfKind, textOfEntry } from "./wording.ts";

/** More than the journal keeps in a file, so that only a channel is ever cut. */
const MAX_BYTES = 2 * MIB;
const MOST_FOR_AGENTS = 30;
const NAME_COLUMNS = { least: 8, most: 24 };

interface Choice {
  since?: string;
  grep?: string;
  agent?: string;
  follow: boolean;
  all: boolean;
  json: boolean;
}

export function linesOf(entries: Dated[], env: NodeJS.ProcessEnv): string[] {
  const paint = painter(env);
  const names = [...new Set(entries.map(({ agent }) => agent))].map((name) => widthOf(oneLine(name)));
  const width = Math.min(NAME_COLUMNS.most, Math.max(NAME_COLUMNS.least, ...names));
  return entries.map((entry) => {
    const { at, kind, agent } = entry;
    const label = paint(styleOfKind(kind), padded(oneLine(kind, 20), "departure".length));
    return `${paint("dim", clockTime(at))}  ${label}  ${padded(oneLine(agent), width)}  ${oneLine(textOfEntry(entry), 320)}`;
  });
}

/** `name`, with every other that its agent has gone by. */
function aliasesOf(name: string, { shown }: Scope): string[] {
  const known = [...shown.values()].map(({ agent }) => namesOfAgent(agent));
  return known.findLast((names) => names.includes(name)) ?? [name];
}

/** A date without a zone is local, and a day begins at its midnight. @throws {Failure} If `text` is no time. */
function timeOf(text: string): number {
  const daysAgo = ["today", "yesterday"].indexOf(text.trim().toLowerCase());
  if (daysAgo >= 0) return new Date().setHours(-24 * daysAgo, 0, 0, 0);
  const [, date, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?))?$/.exec(text.trim()) ?? [];
  const found = parseInstant(`${date}T${time}Z`)
    ? Date.parse(`${date}T${time}`)
    : (parseInstant(text) ?? Date.now() - (parseDuration(text) ?? Number.NaN));
  if (!Number.isNaN(found)) return found;
  throw new Failure(
    `Cannot use "${oneLine(text)}" for --since: expected an age such as 2h, a date such as 2040-01-31, or yesterday`,
  );
}

/** Those of `entries` that hold `wanted`. The journal has only the start of a message, so the rest is read from the mail. */
function matching(entries: Dated[], wanted: string, { env, folder }: Scope): Dated[] {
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
  const [place, report, isForAgent] = [placeToShow(choice.all), withoutRepeats(warn), await callingHost(env)];
  // Channels span the machine. All else of another repository is not for an agent's eyes.
  const ownTeam = isForAgent && teamOf((await whoAmI(undefined, env)).place);
  let scope = scopeOf(place, env, report);
  const timeline = openTimeline(() => scope, MAX_BYTES);
  const [name, from] = [
    choice.agent?.trim().toLowerCase(),
    choice.since === undefined ? -Infinity : timeOf(choice.since),
  ];

  function show(entries: Dated[], earliest: number): number {
    const names = name ? aliasesOf(name, scope) : undefined;
    const within = entries.filter(({ at, agent }) => at >= earliest && (names?.includes(agent.toLowerCase()) ?? true));
    const chosen = choice.grep ? matching(within, choice.grep, scope) : within;
    if (chosen.length === 0) return 0;
    if (choice.json) {
      print(
        chosen
          .map(({ at, kind, agent, text, id }) => safeJson({ at: timestamp(at), kind, agent, text, id }))
          .join("\n"),
      );
    } else if (isForAgent) {
      if (chosen.length > MOST_FOR_AGENTS) print(`The last ${MOST_FOR_AGENTS} of ${chosen.length}; --json lists all.`);
      print(fenced("the log", linesOf(chosen.slice(-MOST_FOR_AGENTS), { NO_COLOR: "1" }).join("\n")));
    } else {
      print(linesOf(chosen, env).join("\n"));
    }
    return chosen.length;
  }

  const read = () => timeline.read().filter(({ team }) => !ownTeam || !team || team === ownTeam);
  const past = read();
  if (show(past, from) === 0 && !choice.json && !choice.follow) {
    const known = new Set(past.map(({ agent }) => agent));
    const hint = (name && !known.has(name) && didYouMean(name, known)) || ".";
    printDiagnostic(
      `Nothing is on record${name ? ` of "${oneLine(name)}"` : ""}${choice.grep ? " with that text" : ""}${choice.since === undefined ? "" : " in that time"}${hint}`,
    );
  }
  if (!choice.follow) return;
  // A death changes no file, so the timer is what finds it.
  const paths = () => timeline.paths().filter((path) => existsSync(path));
  for await (const _ of changes(paths, { stop: stopSignal(), rescanMs: SECOND })) {
    scope = scopeOf(place, env, report);
    show(read(), -Infinity);
  }
}
