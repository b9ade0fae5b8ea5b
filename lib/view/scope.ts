/** Which part of the machine a view covers, and what each store tells it of that. */

import { existsSync } from "node:fs";
import { type Place, teamAt, teamOf, whereIs } from "../agents/place.ts";
import { type Agent, listAgents } from "../agents/record.ts";
import { type State, trueStateOf } from "../agents/state.ts";
import type { Wait } from "../agents/waits.ts";
import { currentFolder } from "../base/checkout.ts";
import { listDirectory } from "../base/files.ts";
import { invocation } from "../base/launch.ts";
import { HOUR } from "../base/time.ts";
import { type Log, openLog } from "../comms/log.ts";
import { seatsOf } from "../comms/seats.ts";
import { isChannelName, locateStore } from "../comms/store.ts";

const ENDED_SHOWN_MS = HOUR;

/** The repository that we are in, or `undefined` for the whole machine. */
export function placeToShow(isAll: boolean): Place | undefined {
  const place = isAll ? undefined : whereIs(currentFolder());
  return place?.repository ? place : undefined;
}

export function scopeOf(place: Place | undefined, env: NodeJS.ProcessEnv, report: Scope["report"]): Scope {
  const agents = listAgents();
  const isHere = (agent: Place) => !place || teamOf(agent) === teamOf(place);
  const here = agents.filter(isHere).map((agent) => {
    const { id, host: client, root, cwd } = agent;
    return { id, name: agent.name, client, checkout: root || cwd, agent, ...trueStateOf(agent, env) };
  });
  const isShown = (one: (typeof here)[number], at: number) => {
    if (one.state !== "ended") return true;
    // A name that has passed to another session is shown once.
    const later = here.filter(({ state }, otherAt) => state !== "ended" || otherAt > at);
    const isReplaced = later.some(({ name, agent }) => name === one.name && teamOf(agent) === teamOf(one.agent));
    return !isReplaced && Math.abs(Date.now() - one.since) < ENDED_SHOWN_MS;
  };
  const shown = new Map(here.filter(isShown).map((one) => [one.id, one]));
  const folder = !place || teamOf(whereIs(currentFolder())) === teamOf(place) ? currentFolder() : place.root;
  return { env, place, folder, shown, elsewhere: agents.filter((agent) => !isHere(agent)), report };
}

/** A channel spans repositories, so it is left out only where all the agents in it work elsewhere. */
export function channelsIn({ shown, elsewhere, env }: Scope): Log[] {
  const store = locateStore(env);
  const names = listDirectory(store.logs).flatMap((name) => /^(.+)\.jsonl$/.exec(name)?.[1] ?? []);
  const channelsOf = (agents: Agent[]) =>
    agents.flatMap((agent) => seatsOf(store, agent).map(({ channel }) => channel));
  const theirs = channelsOf(names.length > 0 ? elsewhere : []);
  const ours = channelsOf(theirs.length > 0 ? [...shown.values()].map(({ agent }) => agent) : []);
  const isShown = (name: string) => isChannelName(name) && (ours.includes(name) || !theirs.includes(name));
  return names.filter(isShown).map((name) => openLog(store, name));
}

/** The sentence with the command that brings `agent` back, if one can. Only a given name works from any folder. */
export function resumeAdvice(agent: Agent | undefined, { place, env }: Scope): string {
  if (!agent || !existsSync(agent.root)) return "";
  const isClear = place && !teamAt(place).some(({ name }) => name === agent.name);
  return `"${invocation(env)} resume ${isClear ? agent.name : agent.given_name}" brings it back. `;
}

// What a program tells the view of a team. Taking a snapshot consumes nothing, and no hook loads one.

/** In the order in which a person should look at them. */
export const ATTENTION_KINDS = [
  "dialog",
  "lost-work",
  "stopped",
  "stalled",
  "blocked",
  "deadlock",
  "abandoned",
  "unlanded",
  "mail",
  "question",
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
  /** For an ask to a person: its whole text, and the name under which they answer it. */
  question?: { text: string; as: string };
}

/** What the stores know of one agent. */
export interface Facts {
  branch?: string;
  doing?: string;
  /** Its commits that the trunk lacks, and whether they are being landed. */
  ahead?: number;
  isLanding?: boolean;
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
  /** Where its pool is looked for. */
  folder: string;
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
}

export function emptySnapshot(paths: string[]): Snapshot {
  return { facts: new Map(), strangers: [], attention: [], waits: [], paths };
}
