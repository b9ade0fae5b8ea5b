/** What the guards and the net remember of an agent in its record. */

import type { Visit } from "../agents/part.ts";
import type { Place } from "../agents/place.ts";
import { type Agent, withNotes } from "../agents/record.ts";

export const WORK_PART = "work";
const MAX_ITEMS = 60;

interface Lists {
  /** The checkouts in which it may have a call open. */
  places: Place[];
  /** Its subagents that have written something, and are not known to have finished. */
  subagents: string[];
  /** The newest commit and stash entry from before each call that may make one. */
  tips: { key: string; root: string; head?: string; stash?: string }[];
}

/** The branch and commit that it last knew of. `mark` is what `readReftableMark` gave then. */
export interface KnownHead {
  git_dir: string;
  text?: string;
  mark?: string;
  /** It has made a tool call since its start, and so may have read a file. */
  has_acted?: boolean;
  /** A git command of its own is under way. */
  is_moving?: boolean;
}

export function workNotesOf({ notes }: Agent): Lists & { head?: KnownHead } {
  return { places: [], subagents: [], tips: [], ...Object(notes[WORK_PART]) };
}

/** Keeps, of one of the lists, the items that `isKept` picks. */
export function keepNotes<List extends keyof Lists>(
  visit: Visit,
  list: List,
  isKept: (item: Lists[List][number]) => boolean,
): void {
  if (workNotesOf(visit.agent)[list].every(isKept)) return;
  visit.change((agent) => withNotes(agent, WORK_PART, { [list]: workNotesOf(agent)[list].filter(isKept) }));
}

/** Adds `item` to one of the lists, unless it is there. */
export function remember<List extends keyof Lists>(visit: Visit, list: List, item: Lists[List][number]): void {
  const isOther = (other: unknown) => JSON.stringify(other) !== JSON.stringify(item);
  if (!workNotesOf(visit.agent)[list].every(isOther)) return;
  const added = (items: unknown[]) => [...items.filter(isOther), item].slice(-MAX_ITEMS);
  visit.change((agent) => withNotes(agent, WORK_PART, { [list]: added(workNotesOf(agent)[list]) }));
}

// `MW_GUARD` and `MW_KEEP`. A value that makes no sense gives way to the default, since a hook must go on.

const CHOICES = { MW_GUARD: ["pause", "block", "notify", "off"], MW_KEEP: ["always", "shared", "off"] } as const;

function chosen<Name extends keyof typeof CHOICES>(name: Name, env: NodeJS.ProcessEnv) {
  const text = env[name]?.trim().toLowerCase() || CHOICES[name][0];
  return CHOICES[name].find((choice) => choice === text) as (typeof CHOICES)[Name][number] | undefined;
}

export function guardMode(env: NodeJS.ProcessEnv) {
  return chosen("MW_GUARD", env) ?? "pause";
}

export function keepsCopies(env: NodeJS.ProcessEnv): boolean {
  return chosen("MW_KEEP", env) !== "off";
}

export function workSettingProblems(env: NodeJS.ProcessEnv): string[] {
  return (["MW_GUARD", "MW_KEEP"] as const).flatMap((name) =>
    chosen(name, env) ? [] : `Cannot use ${name}="${env[name]}": expected ${CHOICES[name].join(", ")}`,
  );
}
