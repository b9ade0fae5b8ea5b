/**
 * The one picture of a team: a row for each agent, and what needs a person's attention. It starts from the agent records,
 * `gather.ts` has each store add what it knows, and `status.ts` and `top/` only render it. Taking one consumes nothing.
 *
 * A task that has stalled, say: `mail.ts` finds it, adds it to the rows of both agents and flags it with its remedy.
 */

import { existsSync } from "node:fs";
import { type Place, teamAt, teamOf, whereIs } from "../agents/place.ts";
import { type Agent, listAgents } from "../agents/record.ts";
import { type State, trueStateOf } from "../agents/state.ts";
import type { Wait } from "../agents/waits.ts";
import { currentFolder } from "../base/checkout.ts";
import { invocation } from "../base/launch.ts";
import { HOUR } from "../base/time.ts";

const ENDED_SHOWN_MS = HOUR;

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

export interface Row {
  /** The `id` of its record or, with none, any word by which waits know it. */
  id: string;
  name: string;
  client: string;
  state: State;
  since: number;
  /** See `TrueState`. */
  isConfirmed?: boolean;
  checkout: string;
  /** Absent where no hook of ours serves it. */
  agent?: Agent;
  /** Set for an agent on another machine. */
  machine?: string;
  /** Where a command must run to reach it by name, if not in its checkout. */
  folder?: string;
  branch?: string;
  doing?: string;
  /** For the person alone: its last words while it rests, its client's while it is stopped, and what its open dialog asks. */
  words: { said?: string; error?: string; asking?: string };
  /** Its commits that the trunk lacks, and whether they are being landed. */
  ahead?: number;
  isLanding?: boolean;
  unread: number;
  owed: OpenTask[];
  awaited: OpenTask[];
  edited: string[];
  claims: string[];
  locks: string[];
  /** The locks in whose queues it stands, and the names of those whose answer or lock it waits for. */
  queued: string[];
  waitsFor: string[];
}

export interface Overview {
  env: NodeJS.ProcessEnv;
  /** In the repository that is shown. Absent for the whole machine. */
  place: Place | undefined;
  /** Where its pool is looked for. */
  folder: string;
  /** Those that have lately ended included. */
  rows: Row[];
  /** The agents of other repositories, and those here that died with no hook to say so, however long ago. */
  elsewhere: Agent[];
  dead: Agent[];
  attention: Attention[];
  /** What agents cannot go on without, whether or not a command of theirs is blocked. */
  waits: Wait[];
  /** Hears of what cannot be read, which must not hide the rest. */
  report(problem: string): void;
}

/** The repository that we are in, or `undefined` for the whole machine. */
export function placeToShow(isAll: boolean): Place | undefined {
  const place = isAll ? undefined : whereIs(currentFolder());
  return place?.repository ? place : undefined;
}

/** The row of one who, so far, holds and owes nothing. */
export function newRow(who: Pick<Row, "id" | "name" | "client" | "state" | "since" | "checkout"> & Partial<Row>): Row {
  const lists = { owed: [], awaited: [], edited: [], claims: [], locks: [], queued: [], waitsFor: [] };
  return Object.assign(lists, { words: {}, unread: 0 }, who);
}

/** What the agent records alone tell of `place`. */
export function openOverview(place: Place | undefined, env: NodeJS.ProcessEnv, report: Overview["report"]): Overview {
  const agents = listAgents();
  const isHere = (agent: Place) => !place || teamOf(agent) === teamOf(place);
  const here = agents.filter(isHere).map((agent) => {
    const { id, name, host: client, root, cwd } = agent;
    return { id, name, client, checkout: root || cwd, agent, ...trueStateOf(agent, env) };
  });
  const isShown = (one: (typeof here)[number], at: number) => {
    if (one.state !== "ended") return true;
    // A name that has passed to another session is shown once.
    const later = here.filter(({ state }, otherAt) => state !== "ended" || otherAt > at);
    const isReplaced = later.some(({ name, agent }) => name === one.name && teamOf(agent) === teamOf(one.agent));
    return !isReplaced && Math.abs(Date.now() - one.since) < ENDED_SHOWN_MS;
  };
  const folder = !place || isHere(whereIs(currentFolder())) ? currentFolder() : place.root;
  const rows = here.filter(isShown).map(newRow);
  const elsewhere = agents.filter((agent) => !isHere(agent));
  const dead = here.flatMap(({ state, agent }) => (state === "ended" && agent.phase !== "ended" ? agent : []));
  return { env, place, folder, rows, elsewhere, dead, attention: [], waits: [], report };
}

export function agentsIn(rows: Row[]): Agent[] {
  return rows.flatMap(({ agent }) => agent ?? []);
}

/** Gives a function that calls for attention to something that has been so with `agent` for a while. */
export function flagger({ attention }: Overview, agent: string | null, since: number) {
  return (kind: Attention["kind"], text: string, remedy: string) =>
    void attention.push({ kind, agent, text, remedy, since });
}

/** The sentence with the command that brings `agent` back, if one can. Only a given name works from any folder. */
export function resumeAdvice(agent: Agent | undefined, { place, env }: Overview): string {
  if (!agent || !existsSync(agent.root)) return "";
  const isClear = place && !teamAt(place).some(({ name }) => name === agent.name);
  return `"${invocation(env)} resume ${isClear ? agent.name : agent.given_name}" brings it back. `;
}
