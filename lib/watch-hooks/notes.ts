/** What watch-hooks remembers of an agent in the shared record. */
import type { Visit } from "../agents/part.ts";
import { type Agent, withNotes } from "../agents/record.ts";
import type { Place } from "./roster.ts";
import { PART_NAME } from "./settings.ts";

const MAX_ITEMS = 30;

interface Notes {
  /** The checkouts in which it has had calls observed. */
  places: Place[];
  /** Its subagents that have written something, and are not known to have finished. */
  subagents: string[];
  /** The newest commit and stash entry from before each call that may make one. */
  tips: { key: string; root: string; head?: string; stash?: string }[];
}

function notesOfAgent({ notes }: Agent): Notes {
  return { places: [], subagents: [], tips: [], ...Object(notes[PART_NAME]) };
}

export function notesFor({ agent }: Visit): Notes {
  return notesOfAgent(agent);
}

/** Keeps, of one of the lists, the items that `isKept` picks. */
export function keepNotes<List extends keyof Notes>(
  visit: Visit,
  list: List,
  isKept: (item: Notes[List][number]) => boolean,
): void {
  if (notesFor(visit)[list].every(isKept)) return;
  visit.change((agent) => withNotes(agent, PART_NAME, { [list]: notesOfAgent(agent)[list].filter(isKept) }));
}

/** Adds `item` to one of the lists, unless it is there. */
export function remember<List extends keyof Notes>(visit: Visit, list: List, item: Notes[List][number]): void {
  const isOther = (other: unknown) => JSON.stringify(other) !== JSON.stringify(item);
  if (!notesFor(visit)[list].every(isOther)) return;
  const added = (items: unknown[]) => [...items.filter(isOther), item].slice(-MAX_ITEMS);
  visit.change((agent) => withNotes(agent, PART_NAME, { [list]: added(notesOfAgent(agent)[list]) }));
}
