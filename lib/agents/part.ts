/** What a program offers the hook driver and the waiter. */
import type { Answer, HookEvent, Moment, ToolKind } from "../clients/host.ts";
import type { Signs } from "./calm.ts";
import { FRONT_DOOR } from "./home.ts";
import type { Agent } from "./record.ts";

/** A moment that a part needs a hook for, beyond `SESSION_HOOKS`. */
export interface HookNeed {
  moment: Moment;
  /** Only for these tools. Default: all. */
  tools?: ToolKind[];
}

/** The hooks by which the session layer follows an agent. */
export const SESSION_HOOKS: HookNeed[] = [
  { moment: "start" },
  { moment: "prompt" },
  { moment: "beforeTool", tools: ["delegate"] },
  { moment: "afterTool" },
  { moment: "dialog" },
  { moment: "turnEnd" },
  { moment: "interrupt" },
  { moment: "end" },
];

/** When a client starts the waiter itself. The one from the prompt outlasts Esc, after which no hook can start one. */
export const WAITER_MOMENTS: Moment[] = ["start", "prompt", "turnEnd"];

/** Who gets the room in an answer first. */
export const URGENCY = { refusal: 6, lostWork: 5, ask: 4, mail: 3, channel: 2, roster: 1 };

/** One event of one agent, as every part sees it. */
export interface Visit {
  event: HookEvent;
  env: NodeJS.ProcessEnv;
  /** The record, with this event's changes so far. */
  agent: Agent;
  /** A subagent or a second client acts. It is guarded, but takes none of the agent's news. */
  isAside: boolean;
  /** Whether context given now reaches the agent's model. */
  takesContext: boolean;
  /** Whether the part called `name` must look afresh at who the agent is: at a start, or once that has changed. */
  hasArrived(name: string): boolean;
  /** Changes the record. All changes are written together, after the answer. */
  change(edit: (agent: Agent) => Agent): void;
  /** Shuts out the agent's other hooks until this one ends, and brings `agent` up to date. Only for use in an offer. */
  lock(): void;
  log(problem: string): void;
}

export interface Offer extends Answer {
  /** Consumes what was offered. Called once the answer is written out. */
  commit?(): void | Promise<void>;
  /** Called last, whether or not the answer went out. */
  release?(): void;
}

/** Something that a part may have to say or refuse. */
export interface News {
  urgency: number;
  /** As much of it as fits in `room` bytes. Consumes nothing. */
  offer(room: number): Offer | undefined | Promise<Offer | undefined>;
}

export interface Wake {
  /** Holds no peer's text, and begins with a program's name in square brackets. */
  cue: string;
  /** Names for the things that wait. Each wakes the agent once. */
  reasons: string[];
  /** Neither counted towards the limit on wakes in a row, nor held by it. */
  isUrgent?: boolean;
}

export interface Lookout {
  /** Files and folders whose times change when there is news. */
  paths: string[];
  /** Runs every few seconds while the session lasts, to keep it looking alive. */
  keepAlive?(): void;
  /** What waits for the idle agent. */
  wakes(): Wake[];
  /** Runs if the client dies, which fires no hook. */
  onDeath?(): void;
}

/** A session as a release from before the shared record knew it. */
export interface ReleasedSession {
  agent: Agent;
  /** Deletes the old record, once nothing can need it. */
  forget?(): void;
}

export interface Part {
  /** The name of its program. */
  name: string;
  hooks: HookNeed[];
  /** Whether it may refuse the end of a turn. */
  isGate?: boolean;
  /** Does the part's book-keeping for an event, and says what news there may be. */
  attend(visit: Visit): Promise<News[]>;
  /** What to watch while the agent is idle, if anything. It is asked again at every look. */
  lookout(agent: Agent, env: NodeJS.ProcessEnv): Lookout | undefined;
  /** What would show that it has news for a busy agent. Default: the paths of its lookout. */
  signs?(agent: Agent, env: NodeJS.ProcessEnv): Signs;
  released(event: HookEvent, env: NodeJS.ProcessEnv): ReleasedSession[];
  /** Whether someone other than a session of this machine goes by `name` near `agent`: ever, or with `isNow` at present. */
  knowsName?(name: string, agent: Agent, isNow: boolean, env: NodeJS.ProcessEnv): boolean;
  /** The other names by which the part's commands reach `agent`. */
  addressesOf?(agent: Agent, env: NodeJS.ProcessEnv): string[];

  /** The folders that its shell commands write, which a sandbox must allow. */
  folders?(env: NodeJS.ProcessEnv): string[];
  slashCommands?: { name: string; description: string; hint: string }[];
  /** The plugins that do its job, and should be switched off. */
  replacesPlugins?: string[];
}

/** A program with hooks. */
export interface App {
  name: string;
  parts: Part[];
  /** Whether its hooks should do nothing in a session with this environment. */
  ignores?(env: NodeJS.ProcessEnv): boolean;
  /** Where its hooks report, since none of them may write to the agent's terminal. */
  logPath(env: NodeJS.ProcessEnv, cwd: string): string | undefined;
}

/** The program that speaks to `agent`: the front door if that serves it, or else the part's `own`. */
export function speakerFor(agent: { name?: string }, own: string): string {
  return agent.name ? FRONT_DOOR : own;
}
