/** What a program offers the hook and the waiter. */

import type { Log } from "../base/errors.ts";
import { programName } from "../base/launch.ts";
import { CONTEXT_BYTES } from "../clients/event.ts";
import type { HookEvent } from "../clients/host.ts";
import type { Agent } from "./record.ts";
import type { Signs } from "./stamp.ts";

/** Who gets the room in an answer first. */
export const URGENCY = { refusal: 7, lostWork: 6, ask: 5, notice: 4, mail: 3, channel: 2, roster: 1 };
/** Any one piece of news that is no longer than this fits an answer. */
export const LONGEST_NEWS_BYTES = CONTEXT_BYTES - 1000;

/** One event of one agent, as every part sees it. */
export interface Visit {
  event: HookEvent;
  env: NodeJS.ProcessEnv;
  /** The record, with this event's changes so far. */
  agent: Agent;
  /** A subagent or a second client acts. It is guarded, but takes none of the agent's news. */
  isSubagent: boolean;
  /** Whether context given now reaches the agent's model. */
  takesContext: boolean;
  /** Whether the part called `name` must look afresh at who the agent is: at a start, or once that has changed. */
  hasArrived(name: string): boolean;
  /** Changes the record. All changes are written together, after the answer. */
  change(edit: (agent: Agent) => Agent): void;
  /**
   * Shuts out the agent's other hooks until this one ends, and brings `agent` up to date. Parallel tool calls fire hooks
   * together, so a part that sees news calls this and then looks again.
   */
  lock(): void;
  /** Runs `release` last, whether or not the answer went out. */
  atEnd(release: () => void): void;
  log: Log;
}

/** One thing that a part has to say. Before a tool, at a slash command and at the end of a turn, saying it refuses that. */
export interface News {
  urgency: number;
  /** For the model. A peer's words in it are fenced. */
  text: string;
  /** The rest of it follows in a later answer. */
  isCut?: boolean;
  forPerson?: string;
  /** Called with all that is `chosen` to be said, to put it out of other readers' reach. Gives `false` if one of them was first. */
  take?(chosen: News[]): boolean;
  /** Consumes it, once the answer is written out. A function that several share runs once. */
  commit?(): unknown;
  /** Where `commit` puts its file, and where that goes to be unread again. Without this, its text is what is given again. */
  wayBack?(): [string, string] | undefined;
}

export interface Wake {
  /** Holds no peer's text, and begins with a program's name in square brackets. */
  cue: string;
  /** Names for the things that wait. Each wakes the agent once. */
  reasons: string[];
  /** Neither counted towards the limit on exchanges, nor held by it. */
  isUrgent?: boolean;
  /** A person wrote, so not even the hourly ceiling holds it. */
  isPersons?: boolean;
  /** The id of the agent that wrote, if it has a record. */
  peer?: string;
}

export interface Lookout {
  /** Files and folders whose times change when there is news. */
  paths: string[];
  /** Runs every few seconds while the session lasts, to keep it looking alive and its affairs moving. */
  keepAlive?(): void;
  /** What waits for the idle agent. */
  wakes?(): Wake[];
  /** Whether the agent has something in hand, so that it is worth waking once a stop is over. */
  hasWork?(): boolean;
  /** Tells the person what has come to a standstill. */
  alert?(): Promise<unknown>;
  /** Runs if the client dies, which fires no hook. */
  onDeath?(): void;
}

export interface Part {
  name: string;
  /** Does the part's book-keeping for an event, and gives its news in the order in which it must be told. */
  attend(visit: Visit): Promise<News[]>;
  /** What to watch while the agent is idle, if anything. It is asked again at every look. */
  lookout?(agent: Agent, env: NodeJS.ProcessEnv): Lookout | undefined;
  /** What would show that it has news for a busy agent. Default: the paths of its lookout. */
  signs?(agent: Agent, env: NodeJS.ProcessEnv): Signs;
  /** Whether someone other than a session of this machine goes by `name` near `agent`: ever, or with `isNow` at present. */
  knowsName?(name: string, agent: Agent, isNow: boolean, env: NodeJS.ProcessEnv): boolean;
}

/** The parts of one or more programs. */
export interface App {
  parts: Part[];
  /** Where its hooks report, since none of them may write to the agent's terminal. Default: our own log. */
  logPath?(env: NodeJS.ProcessEnv, cwd: string): string | undefined;
}

/** Gives the app that serves a session for these programs. */
export type LoadApp = (programs: string[]) => Promise<App>;

/** What begins each thing that we say to a model. */
export function tag(): string {
  return `[${programName()}]`;
}
