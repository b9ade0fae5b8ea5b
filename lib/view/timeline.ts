/** The journal and the channels, as one list in order of time. */

import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { type Dated, deathOf, journalPath } from "../agents/journal.ts";
import { teamOf } from "../agents/place.ts";
import { isGone, listAgents } from "../agents/record.ts";
import { describeError, ignoring } from "../base/errors.ts";
import { checkJson, schema } from "../base/schema.ts";
import { channelsHistory } from "./channels.ts";
import type { History, Scope } from "./scope.ts";

/** Enough of each source for a screen's worth of the latest. */
export const RECENT_BYTES = 128 * 1024;

/** `scopeNow` is asked at every reading, but must keep to one place. */
export function openTimeline(scopeNow: () => Scope, maxBytes: number): History {
  const sources = [journalHistory(maxBytes), channelsHistory(scopeNow, maxBytes)];
  return {
    paths: () => sources.flatMap((source) => source.paths()),
    read() {
      const { place, report } = scopeNow();
      const entries = sources.flatMap((source) => {
        try {
          return source.read();
        } catch (error) {
          report(describeError(error));
          return [];
        }
      });
      return entries.filter(({ team }) => !place || !team || team === teamOf(place)).sort((a, b) => a.at - b.at);
    },
  };
}

// Reads the journal, and adds the deaths that nobody was there to write down.

const NEWLINE = 10;

const lineSchema = schema((z) => {
  const text = z.string();
  return z.object({
    at: text,
    kind: text,
    agent: text,
    text,
    id: z.optional(text),
    team: z.optional(text),
    key: z.optional(text),
  });
});

function parseLine(line: string): Dated[] {
  const { value } = checkJson(line, lineSchema);
  const at = Date.parse(value?.at ?? "");
  return value && !Number.isNaN(at) ? [{ ...value, at }] : [];
}

/** Makes a reader of the whole lines added since its last call. It goes by inode, since a full journal is renamed. */
function journalReader(maxBytes: number): () => Dated[] {
  let offsets = new Map<number, number>();
  return () => {
    const reached = new Map<number, number>();
    const lines = [`${journalPath()}.1`, journalPath()].flatMap((path) => {
      const fd = ignoring(["ENOENT", "ENOTDIR"], () => openSync(path, "r"));
      if (fd === undefined) return [];
      try {
        const { ino, size } = fstatSync(fd);
        const known = reached.get(ino) ?? offsets.get(ino) ?? 0;
        const start = Math.max(known <= size ? known : 0, size - maxBytes);
        const buffer = Buffer.allocUnsafe(size - start);
        const bytes = buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, start));
        const end = bytes.lastIndexOf(NEWLINE) + 1;
        reached.set(ino, start + end);
        return bytes.toString("utf8", 0, end).split("\n").filter(Boolean);
      } finally {
        closeSync(fd);
      }
    });
    offsets = reached;
    return lines.flatMap(parseLine);
  };
}

/** The journal, from at most `maxBytes` before the end of each of its files. */
function journalHistory(maxBytes: number): History {
  const readJournal = journalReader(maxBytes);
  const keys = new Set<string>();
  let isFirst = true;
  return {
    paths: () => [journalPath()],
    read() {
      const dead = listAgents().filter((agent) => agent.phase !== "ended" && isGone(agent));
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
    },
  };
}
