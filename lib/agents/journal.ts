/** `journal.jsonl`: what has happened on this machine, for people to read. Nothing depends on it. */

import { oneLine } from "../base/display.ts";
import { quietly } from "../base/errors.ts";
import { appendBounded } from "../base/files.ts";
import { homePath } from "./home.ts";
import { teamOf } from "./place.ts";
import type { Agent } from "./record.ts";
import { lastSignOf } from "./record.ts";

export interface Happening {
  /** Such as `arrival`, `message`, `task`, `claim`, `lock`, `denial`, `loss` or `restore`. */
  kind: string;
  /** The name of whoever did it. */
  agent: string;
  text: string;
  /** What `show` takes: the id of the task that it is about, or else of the message. */
  id?: string;
  /** Where, as `teamOf` gives it. Absent for what concerns the whole machine. */
  team?: string;
  /** For what several processes may notice: of the lines with one key, only the first is shown. */
  key?: string;
}

/** `whole` is all that was said, where the source has more than `text`. */
export type Dated = Happening & { at: number; whole?: string };

export function journalPath(): string {
  return homePath("journal.jsonl");
}

/** Never fails: what it tells of has happened either way. */
export function noteInJournal({ text, at = Date.now(), ...rest }: Happening & { at?: number }): void {
  // A sandbox or a full disk costs only a line of history.
  quietly(() =>
    appendBounded(journalPath(), JSON.stringify({ at: new Date(at).toISOString(), ...rest, text: oneLine(text, 300) })),
  );
}

/** The line for an agent that has gone with no hook to say so. Unless that was seen, it is dated at its last sign of life. */
export function deathOf(agent: Agent, at = lastSignOf(agent)): Dated {
  const key = `death ${agent.id} ${agent.client}`;
  return { at, kind: "departure", agent: agent.name, text: "died or was killed", team: teamOf(agent), key };
}

/** Call it for an agent that is gone, before its record is moved or reused. One that ended properly is left out. */
export function noteDeath(agent: Agent, at?: number): void {
  if (agent.phase !== "ended") noteInJournal(deathOf(agent, at));
}
