/**
 * The agent records and each store's snapshot, as one picture of a team. `status.ts` and `top/` only render it.
 *
 * A task that has stalled, say: `mail.ts` finds it and gives an attention item with its remedy, which comes first here.
 */

import { homePath } from "../agents/home.ts";
import { type Place, teamOf } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { describeStop } from "../agents/stop.ts";
import { listWaits, ringsAmong, type Wait } from "../agents/waits.ts";
import { whyAnyLimited } from "../agents/wake-limit.ts";
import { oneLine } from "../base/display.ts";
import { attempt, describeError } from "../base/errors.ts";
import { atOneMoment } from "../base/memo.ts";
import { readQueue } from "../locks/tickets.ts";
import { channelsSnapshot } from "./channels.ts";
import { leftBehindSnapshot } from "./left-behind.ts";
import { mailSnapshot } from "./mail.ts";
import {
  ATTENTION_KINDS,
  type Attention,
  emptySnapshot,
  type Facts,
  type Identity,
  type OpenTask,
  type Scope,
  scopeOf,
} from "./scope.ts";
import { workSnapshot } from "./work.ts";

export interface Row extends Identity, Facts {
  /** The names of those whose answer or lock it waits for. */
  waitsFor: string[];
  /** Absent where no hook of ours serves it. */
  agent?: Agent;
  /** For the person alone: its last words while it rests, its client's while it is stopped, and what its open dialog asks. */
  words: { said?: string; error?: string; asking?: string };
}

export interface Overview {
  scope: Scope;
  /** By checkout, and within one in order of arrival, with the ended last. */
  rows: Row[];
  attention: Attention[];
  problems: string[];
  paths: string[];
}

function sumOf(all: Partial<Facts>[]): Facts {
  return {
    branch: all.find(({ branch }) => branch)?.branch,
    doing: all.find(({ doing }) => doing)?.doing,
    ahead: all.find(({ ahead }) => ahead)?.ahead,
    isLanding: all.some(({ isLanding }) => isLanding),
    unread: all.reduce((sum, { unread = 0 }) => sum + unread, 0),
    owed: all.flatMap(({ owed = [] }) => owed),
    awaited: all.flatMap(({ awaited = [] }) => awaited),
    edited: all.flatMap(({ edited = [] }) => edited),
    claims: all.flatMap(({ claims = [] }) => claims),
    locks: all.flatMap(({ locks = [] }) => locks),
    queued: all.flatMap(({ queued = [] }) => queued),
  };
}

function wordsOf({ state, agent }: Identity & Pick<Row, "agent">): Row["words"] {
  if (state === "needs-you") return { asking: agent?.phase === "dialog" ? agent.asking : undefined };
  return state === "idle" || state === "stopped" ? { said: agent?.said, error: agent?.stop?.text } : {};
}

/** The sentence that asks something, if `said` has one. */
function questionIn(said = ""): string | undefined {
  return said.split(/(?<=[.?!]) /).findLast((sentence) => /\?["'*_)]*$/.test(sentence));
}

function attentionOf(row: Row, rows: Row[]): Attention[] {
  const { name, state, since, isConfirmed, agent, checkout, machine, words } = row;
  if (state === "ended") return [];
  const about = { agent: name, since };
  const terminal = agent?.pane
    ? `tmux pane ${oneLine(agent.pane)}`
    : `its terminal, ${oneLine(machine ? `on ${machine}` : `in ${checkout}`)}`;
  if (state === "needs-you") {
    const text = `${name} ${isConfirmed ? "waits at a dialog" : "opened a dialog, which may have been answered since"}`;
    return [
      {
        ...about,
        kind: "dialog",
        text: words.asking ? `${text}: ${words.asking}` : text,
        remedy: `Answer it in ${terminal}`,
      },
    ];
  }
  if (state === "stopped") {
    const remedy = agent?.stop?.retry_at
      ? "It goes on by itself if it has work"
      : `Mend that and prompt it in ${terminal}`;
    return [
      { ...about, kind: "stopped", text: `${name} is ${agent?.stop ? describeStop(agent.stop) : "stopped"}`, remedy },
    ];
  }
  if (!agent) return [];
  // The person of a lone agent is looking at it.
  const isSibling = (other: Row) =>
    other !== row && other.state !== "ended" && teamOf(other.agent ?? agent) === teamOf(agent);
  const [question, limit] = [rows.some(isSibling) && questionIn(words.said), whyAnyLimited(agent)];
  const items: (Attention | false)[] = [
    !!question && { ...about, kind: "question", text: `${name} asks: ${question}`, remedy: `Answer it in ${terminal}` },
    !!limit && {
      ...about,
      kind: "wake-held",
      text: `${name} is not being woken: ${limit}`,
      remedy: `Prompt it in ${terminal}`,
    },
  ];
  return items.flatMap((item) => item || []);
}

function deadlocksAmong(waits: Wait[], rows: Row[]): Attention[] {
  // One wait may be known twice, as a command and as a place in a queue, and a knot holds many rings.
  const named = new Set<string>();
  return ringsAmong(waits).flatMap((ring) => {
    if (ring.some(({ who }) => named.has(who))) return [];
    for (const { who } of ring) named.add(who);
    const members = rows.filter(({ id }) => ring.some(({ who }) => who === id));
    const [first] = ring;
    if (!first || members.length === 0) return [];
    const steps = ring.map(({ name, what }, at) => `${name} waits for ${(ring[at + 1] ?? first).name} (${what})`);
    const since = Math.max(...members.map((row) => row.since));
    return {
      kind: "deadlock",
      agent: first.name,
      text: steps.join(", "),
      remedy: `End one wait: ${first.remedy}`,
      since,
    };
  });
}

function byCheckout(a: Row, b: Row): number {
  const order = ({ machine = "", checkout, state }: Row) => `${machine}\0${checkout}\0${Number(state === "ended")}`;
  return Number(order(a) > order(b)) - Number(order(a) < order(b));
}

/** What there is to see at `place`, or on the whole machine. One program's broken store does not hide the others'. */
export function takeOverview(place: Place | undefined, env: NodeJS.ProcessEnv, isForAgent = false): Promise<Overview> {
  return atOneMoment(() => gatherOverview(place, env, isForAgent));
}

async function gatherOverview(
  place: Place | undefined,
  env: NodeJS.ProcessEnv,
  isForAgent: boolean,
): Promise<Overview> {
  const problems = new Set<string>();
  const scope = scopeOf(place, env, (problem) => problems.add(problem));
  const failed = (error: unknown) => {
    scope.report(describeError(error));
    return emptySnapshot([]);
  };
  const blocking = () => ({ ...emptySnapshot([homePath("waits")]), waits: listWaits() });
  const snapshots = await Promise.all(
    [blocking, workSnapshot, mailSnapshot, channelsSnapshot, leftBehindSnapshot].map((take) =>
      Promise.resolve(scope).then(take).catch(failed),
    ),
  );

  const identities = [...scope.shown.values(), ...snapshots.flatMap(({ strangers }) => strangers)];
  const known = [...identities, ...scope.elsewhere];
  const names = new Map(known.map(({ id, name }) => [id, name]));
  const waits = snapshots.flatMap((snapshot) => snapshot.waits);
  // The holders of a lock come from its queue, by name. A command's own wait knows them only by their tickets.
  const tickets = new Set(attempt(() => {}, readQueue)?.tickets.map(({ id }) => id));
  const nameOf = (id: string) => names.get(id) ?? (tickets.has(id) ? [] : id.replace(/^\/.* /, ""));
  const rows = identities.map((identity): Row => {
    const facts = sumOf(snapshots.flatMap((snapshot) => snapshot.facts.get(identity.id) ?? []));
    const holders = waits.flatMap(({ who, on }) => (who === identity.id ? on.flatMap(nameOf) : []));

    return {
      ...identity,
      ...facts,
      words: isForAgent ? {} : wordsOf(identity),
      waitsFor: identity.state === "ended" ? [] : [...new Set([...facts.awaited.map(({ peer }) => peer), ...holders])],
    };
  });

  const own = rows.flatMap((row) => attentionOf(row, rows));
  const isSaid = ({ kind, agent }: Attention) => own.some((item) => item.kind === kind && item.agent === agent);
  const others = snapshots.flatMap(({ attention }) => attention).filter((item) => !isSaid(item));
  const rank = ({ kind }: Attention) => ATTENTION_KINDS.indexOf(kind);
  return {
    scope,
    rows: rows.sort(byCheckout),
    attention: [...own, ...deadlocksAmong(waits, rows), ...others].sort(
      (a, b) => rank(a) - rank(b) || a.since - b.since,
    ),
    problems: [...problems],
    paths: snapshots.flatMap(({ paths }) => paths),
  };
}

/** As `takeOverview`, for an agent that works at `own`. Of other repositories it sees who is there, and none of their texts. */
export async function takeOverviewFor(own: Place, place: Place | undefined, env: NodeJS.ProcessEnv): Promise<Overview> {
  const overview = await takeOverview(place, env, true);
  if (place && teamOf(place) === teamOf(own)) return overview;
  const near = place ? undefined : await takeOverview(own, env, true);
  const untitled = (tasks: OpenTask[]) => tasks.map((task) => ({ ...task, title: "", question: undefined }));
  const rows = overview.rows.map(
    (row) =>
      near?.rows.find(({ id }) => id === row.id) ?? {
        ...row,
        doing: undefined,
        owed: untitled(row.owed),
        awaited: untitled(row.awaited),
      },
  );
  return { ...overview, rows, attention: near?.attention ?? [], problems: near?.problems ?? [] };
}
