/**
 * The agent records and each store's snapshot, as one picture of a team. `status.ts` and `top/` only render it.
 *
 * A task that has stalled, say: `mail.ts` finds it and gives an attention item with its remedy, which comes first here.
 */

import { homePath } from "../agents/home.ts";
import { journalPath } from "../agents/journal.ts";
import { personsName } from "../agents/names.ts";
import { type Place, teamOf } from "../agents/place.ts";
import { type Agent, recordsFolder } from "../agents/record.ts";
import { describeStop } from "../agents/stop.ts";
import { listWaits, ringsAmong, type Wait } from "../agents/waits.ts";
import { whyAnyLimited } from "../agents/wake-limit.ts";
import { oneLine } from "../base/display.ts";
import { attempt, eachReporting } from "../base/errors.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { atOneMoment } from "../base/memo.ts";
import { unansweredIn } from "../comms/digest.ts";
import type { Log } from "../comms/log.ts";
import { locateStore } from "../comms/store.ts";
import { readQueue } from "../locks/tickets.ts";
import { mailSnapshot } from "./mail.ts";
import {
  ATTENTION_KINDS,
  type Attention,
  channelsIn,
  emptySnapshot,
  type Facts,
  type Identity,
  type OpenTask,
  type Scope,
  type Snapshot,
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

const NO_FACTS: Facts = { unread: 0, owed: [], awaited: [], edited: [], claims: [], locks: [], queued: [] };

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
  const terminal = agent?.pane
    ? `tmux pane ${oneLine(agent.pane)}`
    : `its terminal, ${oneLine(machine ? `on ${machine}` : `in ${checkout}`)}`;
  const item = (kind: Attention["kind"], text: string, remedy: string) => [
    { kind, agent: name, text: `${name} ${text}`, remedy, since },
  ];
  if (state === "needs-you") {
    const text = isConfirmed ? "waits at a dialog" : "opened a dialog, which may have been answered since";
    return item("dialog", words.asking ? `${text}: ${words.asking}` : text, `Answer it in ${terminal}`);
  }
  if (state === "stopped") {
    const remedy = agent?.stop?.retry_at
      ? "It goes on by itself if it has work"
      : `Mend that and prompt it in ${terminal}`;
    return item("stopped", `is ${agent?.stop ? describeStop(agent.stop) : "stopped"}`, remedy);
  }
  if (!agent || state === "ended") return [];
  // The person of a lone agent is looking at it.
  const isSibling = (other: Row) =>
    other !== row && other.state !== "ended" && teamOf(other.agent ?? agent) === teamOf(agent);
  const [question, limit] = [rows.some(isSibling) && questionIn(words.said), whyAnyLimited(agent)];
  return [
    ...(question ? item("question", `asks: ${question}`, `Answer it in ${terminal}`) : []),
    ...(limit ? item("wake-held", `is not being woken: ${limit}`, `Prompt it in ${terminal}`) : []),
  ];
}

function callsForAttention(log: Log, env: NodeJS.ProcessEnv): Attention[] {
  const send = () => `${invocation(env, "comms")} send ${shellWord(oneLine(log.channel))} 'TEXT'`;
  return unansweredIn(log).map(({ id, from, body, ts }) => ({
    kind: "channel",
    agent: from,
    text: `${from} calls for attention in ${log.channel}: ${oneLine(body)}`,
    remedy: `Answer with: ${send()} --as ${personsName(env)} --re ${shellWord(oneLine(id))}`,
    since: Date.parse(ts) || Date.now(),
  }));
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
    const text = ring
      .map(({ name, what }, at) => `${name} waits for ${(ring[at + 1] ?? first).name} (${what})`)
      .join(", ");
    const since = Math.max(...members.map((row) => row.since));
    return { kind: "deadlock", agent: first.name, text, remedy: `End one wait: ${first.remedy}`, since };
  });
}

function byCheckout(a: Row, b: Row): number {
  const order = ({ machine = "", checkout, state }: Row) => `${machine}\0${checkout}\0${Number(state === "ended")}`;
  return Number(order(a) > order(b)) - Number(order(a) < order(b));
}

function rowsOf(scope: Scope, mail: Snapshot, work: Snapshot, waits: Wait[], isForAgent: boolean): Row[] {
  const identities = [...scope.shown.values(), ...work.strangers, ...mail.strangers];
  const names = new Map([...identities, ...scope.elsewhere].map(({ id, name }) => [id, name]));
  // The holders of a lock come from its queue, by name. A command's own wait knows them only by their tickets.
  const tickets = new Set(attempt(() => {}, readQueue)?.tickets.map(({ id }) => id));
  const nameOf = (id: string) => names.get(id) ?? (tickets.has(id) ? [] : id.replace(/^\/.* /, ""));
  return identities.map((identity) => {
    const [ofMail, ofWork] = [mail.facts.get(identity.id), work.facts.get(identity.id)];
    const facts = { ...NO_FACTS, ...ofMail, ...ofWork };
    const holders = waits.flatMap(({ who, on }) => (who === identity.id ? on.flatMap(nameOf) : []));
    return Object.assign(facts, identity, {
      unread: (ofMail?.unread ?? 0) + (ofWork?.unread ?? 0),
      // With no summary, the task that it has taken up says what it is doing.
      doing: facts.doing ?? (facts.owed.find(({ state }) => state === "working")?.title || undefined),
      words: isForAgent ? {} : wordsOf(identity),
      waitsFor: identity.state === "ended" ? [] : [...new Set([...facts.awaited.map(({ peer }) => peer), ...holders])],
    });
  });
}

/** What there is to see at `place`, or on the whole machine. One program's broken store does not hide the others'. */
export function takeOverview(place: Place | undefined, env: NodeJS.ProcessEnv, isForAgent = false): Promise<Overview> {
  return atOneMoment(async () => {
    const problems = new Set<string>();
    const scope = scopeOf(place, env, (problem) => problems.add(problem));
    const { report } = scope;
    const work = (await attempt(report, () => workSnapshot(scope))) ?? emptySnapshot([]);
    const mail = attempt(report, () => mailSnapshot(scope)) ?? emptySnapshot([]);
    const calls = attempt(report, () => eachReporting(channelsIn(scope), (log) => callsForAttention(log, env), report));
    const waits = [...(attempt(report, listWaits) ?? []), ...work.waits, ...mail.waits];
    const rows = rowsOf(scope, mail, work, waits, isForAgent).sort(byCheckout);

    const own = rows.flatMap((row) => attentionOf(row, rows));
    const isNew = ({ kind, agent }: Attention) => !own.some((item) => item.kind === kind && item.agent === agent);
    const others = [work.attention, mail.attention, ...(calls ?? []), deadlocksAmong(waits, rows)].flat().filter(isNew);
    const rank = ({ kind }: Attention) => ATTENTION_KINDS.indexOf(kind);
    const attention = [...own, ...others].sort((a, b) => rank(a) - rank(b) || a.since - b.since);
    const paths = [
      recordsFolder(),
      journalPath(),
      homePath("waits"),
      locateStore(env).logs,
      ...work.paths,
      ...mail.paths,
    ];
    return { scope, rows, attention, problems: [...problems], paths };
  });
}

/** As `takeOverview`, for an agent that works at `own`. Of other repositories it sees who is there, and none of their texts. */
export async function takeOverviewFor(own: Place, place: Place | undefined, env: NodeJS.ProcessEnv): Promise<Overview> {
  const overview = await takeOverview(place, env, true);
  if (place && teamOf(place) === teamOf(own)) return overview;
  const near = place ? undefined : await takeOverview(own, env, true);
  const untitled = (tasks: OpenTask[]) => tasks.map((task) => ({ ...task, title: "", question: undefined }));
  const muted = (row: Row) => ({ ...row, doing: undefined, owed: untitled(row.owed), awaited: untitled(row.awaited) });
  const rows = overview.rows.map((row) => near?.rows.find(({ id }) => id === row.id) ?? muted(row));
  return { ...overview, rows, attention: near?.attention ?? [], problems: near?.problems ?? [] };
}
