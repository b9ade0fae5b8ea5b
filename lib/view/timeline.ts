/** The journal and the channels, as one list in order of time. */

import { type Dated, deathOf, journalPath } from "../agents/journal.ts";
import { teamOf } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { oneLine } from "../base/display.ts";
import { attempt, eachReporting } from "../base/errors.ts";
import { listDirectory, readEnd } from "../base/files.ts";
import { checkJson, schema } from "../base/schema.ts";
import { EVERYONE, type Log, type Message, openLog, sizeOf, tailOf } from "../comms/log.ts";
import { seatsOf } from "../comms/seats.ts";
import { isChannelName, locateStore } from "../comms/store.ts";
import { agentsIn, type Overview } from "./overview.ts";

/** Enough of each file for a screen's worth of the latest. */
const RECENT_BYTES = 128 * 1024;

const lineSchema = schema((z) => {
  const [text, maybe] = [z.string(), z.optional(z.string())];
  return z.object({ at: text, kind: text, agent: text, text, id: maybe, team: maybe, key: maybe });
});

function parseLine(line: string): Dated[] {
  const { value } = checkJson(line, lineSchema);
  const at = Date.parse(value?.at ?? "");
  return value && !Number.isNaN(at) ? [{ ...value, at }] : [];
}

/** Makes a reader of the lines that its last call did not see. A full journal is renamed, so no offset would hold. */
function journalReader(maxBytes: number): () => Dated[] {
  let seen = new Set<string>();
  return () => {
    const lines = [`${journalPath()}.1`, journalPath()].flatMap((path) => readEnd(path, maxBytes)?.split("\n") ?? []);
    const fresh = lines.filter((line) => line && !seen.has(line));
    seen = new Set(lines);
    return fresh.flatMap(parseLine);
  };
}

/** A channel spans repositories, so it is left out only where all the agents in it work elsewhere. */
export function channelsIn({ rows, elsewhere, env }: Overview): Log[] {
  const store = locateStore(env);
  const names = listDirectory(store.logs).flatMap((name) => /^(.+)\.jsonl$/.exec(name)?.[1] ?? []);
  const channelsOf = (agents: Agent[]) =>
    agents.flatMap((agent) => seatsOf(store, agent).map(({ channel }) => channel));
  const theirs = channelsOf(names.length > 0 ? elsewhere : []);
  const ours = channelsOf(theirs.length > 0 ? agentsIn(rows) : []);
  const isShown = (name: string) => isChannelName(name) && (ours.includes(name) || !theirs.includes(name));
  return names.filter(isShown).map((name) => openLog(store, name));
}

function happeningOf({ from, to, ch, type, body, ts }: Message): Dated[] {
  const heading = `${to === EVERYONE ? "" : `to ${to} `}in ${ch}${type === "info" ? "" : ` (${type})`}`;
  const [at, text] = [Date.parse(ts), oneLine(`${heading}: ${oneLine(body, 300)}`, 300)];
  return Number.isNaN(at) ? [] : [{ at, kind: "message", agent: from, text, whole: body }];
}

/** Makes a reader of what has happened since its last call; at first, of at most `maxBytes` from the end of each file. */
export function openTimeline(maxBytes = RECENT_BYTES): (overview: Overview) => Dated[] {
  const readJournal = journalReader(maxBytes);
  const tails = new Map<string, ReturnType<typeof tailOf>>();
  const keys = new Set<string>();
  let isFirst = true;

  /** With the deaths that nobody was there to write down. */
  function newInJournal(dead: Agent[]): Dated[] {
    const unwritten = dead.map((agent) => deathOf(agent, isFirst ? undefined : Date.now()));
    isFirst = false;
    const lastActs = new Map<string, number>();
    return [...readJournal(), ...unwritten].flatMap((entry) => {
      if (entry.key && keys.has(entry.key)) return [];
      if (entry.key) keys.add(entry.key);
      const who = `${entry.agent} ${entry.team}`;
      // A last sign of life is only noted once a minute, and nobody acts after their death.
      const at = entry.kind === "departure" ? Math.max(entry.at, lastActs.get(who) ?? 0) : entry.at;
      lastActs.set(who, at);
      return [{ ...entry, at }];
    });
  }
  /** A channel's messages are read where they are, since any script may add one. */
  function newInChannel(log: Log): Dated[] {
    // The piece of a line at the start passes for damage, which nobody is told of.
    const tail = tails.get(log.channel) ?? tailOf(log, { from: Math.max(0, sizeOf(log) - maxBytes) });
    tails.set(log.channel, tail);
    return [...tail()].flatMap(({ message }) => happeningOf(message));
  }
  return (overview) => {
    const { place, dead, report } = overview;
    const inChannels = () => eachReporting(channelsIn(overview), newInChannel, report).flat();
    const entries = [() => newInJournal(dead), inChannels].flatMap((read) => attempt(report, read) ?? []);
    return entries.filter(({ team }) => !place || !team || team === teamOf(place)).sort((a, b) => a.at - b.at);
  };
}
