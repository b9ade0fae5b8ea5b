/** What the guards and the net remember of an agent in its record. */

import type { Visit } from "../agents/part.ts";
import type { Place } from "../agents/place.ts";
import { type Agent, withNotes } from "../agents/record.ts";
import type { Call } from "./versions/calls.ts";
import { readPresent } from "./versions/present.ts";

export const WORK_PART = "work";
const MAX_ITEMS = 60;

interface Notes {
  /** The checkouts in which it may have a call open. */
  places: Place[];
  /** Its subagents that have written something, and are not known to have finished. */
  subagents: string[];
  /** The branch and commit that it last knew of, and what `markOfRef` gave then. */
  head?: {
    git_dir: string;
    text?: string;
    mark?: string;
    /** It has made a tool call since its start, and so may have read a file. */
    has_acted?: boolean;
    /** A git command of its own is under way. */
    is_moving?: boolean;
  };
}

export function workNotesOf({ notes }: Agent): Notes {
  return { places: [], subagents: [], ...Object(notes[WORK_PART]) };
}

/** Replaces one of the notes by what `edit` makes of it. The record is not written for nothing. */
export function editNote<Name extends keyof Notes>(
  visit: Visit,
  name: Name,
  edit: (note: Notes[Name]) => Notes[Name],
): void {
  const note = workNotesOf(visit.agent)[name];
  if (JSON.stringify(edit(note)) !== JSON.stringify(note))
    visit.change((agent) => withNotes(agent, WORK_PART, { [name]: edit(workNotesOf(agent)[name]) }));
}

/** `items` with `item` among them. */
export function including<Item>(items: Item[], item: Item): Item[] {
  return items.some((other) => JSON.stringify(other) === JSON.stringify(item))
    ? items
    : [...items, item].slice(-MAX_ITEMS);
}

/** The calls that `isOver` picks, by checkout. A checkout other than its own is forgotten if the agent has no other call open there. */
export function takeOpenCalls(visit: Visit, isOver: (call: Call) => boolean): { place: Place; calls: Call[] }[] {
  const { agent } = visit;
  return workNotesOf(agent).places.flatMap((place) => {
    const open = readPresent(place).calls.filter((call) => call.agent === agent.id && !call.ended_at);
    if (place.root !== agent.root && open.every(isOver))
      editNote(visit, "places", (places) => places.filter(({ root }) => root !== place.root));
    return open.some(isOver) ? { place, calls: open.filter(isOver) } : [];
  });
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
