/** What a program tells the view of a team. Taking a snapshot consumes nothing, and no hook loads one. */
import type { Dated } from "./journal.ts";
import type { Place } from "./place.ts";
import type { Agent } from "./record.ts";
import type { State } from "./state.ts";
import type { Wait } from "./waits.ts";

/** In the order in which a person should look at them. */
export const ATTENTION_KINDS = [
  "dialog",
  "lost-work",
  "blocked",
  "deadlock",
  "abandoned",
  "mail",
  "wake-held",
  "conflict",
  "channel",
  "relay",
] as const;

export interface Attention {
  kind: (typeof ATTENTION_KINDS)[number];
  /** The name of whom it is about. */
  agent: string | null;
  text: string;
  /** What to do about it. It quotes no peer. */
  remedy: string;
  since: number;
  /** For lost work: what `restore` takes, and where. */
  loss?: { id: string; path: string; checkout: string };
}

/** An open task, from one agent's side. `peer` is the name of the other. */
export interface OpenTask {
  id: string;
  peer: string;
  title: string;
  state: string;
  since: number;
}

/** What the programs know of one agent. The counts and lists of several add up. */
export interface Facts {
  /** What a program calls an agent that the front door has not named. */
  alias?: string;
  branch?: string;
  doing?: string;
  unread: number;
  owed: OpenTask[];
  awaited: OpenTask[];
  edited: string[];
  claims: string[];
  locks: string[];
  /** The locks in whose queues it stands. */
  queued: string[];
}

export interface Identity {
  /** The `id` of its record or, with none, any word by which waits know it. */
  id: string;
  name: string;
  client: string;
  state: State;
  since: number;
  /** See `TrueState`. */
  isConfirmed?: boolean;
  checkout: string;
  /** Set for an agent on another machine. */
  machine?: string;
  /** Where a command must run to reach it by name, if not in its checkout. */
  folder?: string;
}

export interface Scope {
  env: NodeJS.ProcessEnv;
  /** In the repository that is shown. Absent for the whole machine. */
  place: Place | undefined;
  /** The agents that are shown, by id, those that have lately ended included. */
  shown: Map<string, Identity & { agent: Agent }>;
  /** The agents of other repositories. */
  elsewhere: Agent[];
  /** Hears of what cannot be read, which must not hide the rest. */
  report(problem: string): void;
}

export interface Snapshot {
  /** By `Identity.id`. */
  facts: Map<string, Partial<Facts>>;
  /** The agents that only this program knows: those of an original program, and of other machines. */
  strangers: Identity[];
  attention: Attention[];
  /** What agents cannot go on without, though no command of theirs is blocked. */
  waits: Wait[];
  /** The folders in which a change may change the snapshot. They need not exist. */
  paths: string[];
  /** When it will change though no file does, as when a claim runs out. */
  deadlines: number[];
}

export function emptySnapshot(paths: string[]): Snapshot {
  return { facts: new Map(), strangers: [], attention: [], waits: [], paths, deadlines: [] };
}

/** One source of the timeline. */
export interface History {
  paths(): string[];
  /** What has happened since the call before; at the first, as much as is kept. */
  read(): Dated[];
}
