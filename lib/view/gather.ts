/** Fills in an overview from every store, and works out what follows from the whole: who waits for whom, and what is most urgent. */

import { personsName } from "../agents/names.ts";
import { type Place, teamOf } from "../agents/place.ts";
import { describeStop } from "../agents/stop.ts";
import { listWaits, ringsAmong } from "../agents/waits.ts";
import { whyAnyLimited } from "../agents/wake-limit.ts";
import { oneLine } from "../base/display.ts";
import { attempt, eachReporting, type Log } from "../base/errors.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { atOneMoment } from "../base/memo.ts";
import { unansweredIn } from "../comms/digest.ts";
import type { Log as Channel } from "../comms/log.ts";
import { readQueue } from "../locks/tickets.ts";
import { addMail } from "./mail.ts";
import { ATTENTION_KINDS, flagger, type OpenTask, type Overview, openOverview, type Row } from "./overview.ts";
import { channelsIn } from "./timeline.ts";
import { addWork } from "./work.ts";

function wordsOf({ state, agent }: Row): Row["words"] {
  if (state === "needs-you") return { asking: agent?.phase === "dialog" ? agent.asking : undefined };
  return state === "idle" || state === "stopped" ? { said: agent?.said, error: agent?.stop?.text } : {};
}

/** The sentence that asks something, if `said` has one. */
function questionIn(said = ""): string | undefined {
  return said.split(/(?<=[.?!]) /).findLast((sentence) => /\?["'*_)]*$/.test(sentence));
}

function flagState(overview: Overview, row: Row): void {
  const { name, state, since, isConfirmed, agent, checkout, machine, words } = row;
  const flag = flagger(overview, name, since);
  const terminal = () =>
    oneLine(agent?.pane ? `tmux pane ${agent.pane}` : `its terminal, ${machine ? `on ${machine}` : `in ${checkout}`}`);
  if (state === "needs-you") {
    const text = isConfirmed ? "waits at a dialog" : "opened a dialog, which may have been answered since";
    flag("dialog", `${name} ${text}${words.asking ? `: ${words.asking}` : ""}`, `Answer it in ${terminal()}`);
  } else if (state === "stopped") {
    const stop = agent?.stop;
    const remedy = stop?.retry_at ? "It goes on by itself if it has work" : `Mend that and prompt it in ${terminal()}`;
    flag("stopped", `${name} is ${stop ? describeStop(stop) : "stopped"}`, remedy);
  } else if (agent && state !== "ended") {
    // The person of a lone agent is looking at it.
    const isSibling = (other: Row) =>
      other !== row && other.state !== "ended" && teamOf(other.agent ?? agent) === teamOf(agent);
    const [question, limit] = [overview.rows.some(isSibling) && questionIn(words.said), whyAnyLimited(agent)];
    if (question) flag("question", `${name} asks: ${question}`, `Answer it in ${terminal()}`);
    const isFlagged = overview.attention.some((item) => item.kind === "wake-held" && item.agent === name);
    if (limit && !isFlagged) flag("wake-held", `${name} is not being woken: ${limit}`, `Prompt it in ${terminal()}`);
  }
}

function addChannels(overview: Overview): void {
  const { env, report } = overview;
  const callsIn = (log: Channel) => unansweredIn(log).map((message) => ({ ...message, ch: log.channel }));
  for (const { ch, id, from, body, ts } of eachReporting(channelsIn(overview), callsIn, report).flat()) {
    const flag = flagger(overview, from, Date.parse(ts) || Date.now());
    const words = `${shellWord(oneLine(ch))} 'TEXT' --as ${personsName(env)} --re ${shellWord(oneLine(id))}`;
    const remedy = `Answer with: ${invocation(env, "comms")} send ${words}`;
    flag("channel", `${from} calls for attention in ${ch}: ${oneLine(body)}`, remedy);
  }
}

function addWaits(overview: Overview): void {
  const { rows, elsewhere, waits, report } = overview;
  waits.unshift(...(attempt(report, listWaits) ?? []));
  const names = new Map([...rows, ...elsewhere].map(({ id, name }) => [id, name]));
  // The holders of a lock come from its queue, by name. A command's own wait knows them only by their tickets.
  const tickets = new Set(waits.length > 0 ? attempt(report, readQueue)?.tickets.map(({ id }) => id) : []);
  const nameOf = (id: string) => names.get(id) ?? (tickets.has(id) ? [] : id.replace(/^\/.* /, ""));
  for (const row of rows.filter(({ state }) => state !== "ended")) {
    const holders = waits.flatMap(({ who, on }) => (who === row.id ? on.flatMap(nameOf) : []));
    row.waitsFor = [...new Set([...row.awaited.map(({ peer }) => peer), ...holders])];
  }
  // One wait may be known twice, as a command and as a place in a queue, and a knot holds many rings.
  const named = new Set<string>();
  for (const ring of ringsAmong(waits)) {
    const [first] = ring;
    const members = rows.filter(({ id }) => ring.some(({ who }) => who === id));
    if (!first || members.length === 0 || ring.some(({ who }) => named.has(who))) continue;
    for (const { who } of ring) named.add(who);
    const steps = ring.map(({ name, what }, at) => `${name} waits for ${(ring[at + 1] ?? first).name} (${what})`);
    const flag = flagger(overview, first.name, Math.max(...members.map(({ since }) => since)));
    flag("deadlock", steps.join(", "), `End one wait: ${first.remedy}`);
  }
}

/** Within a checkout, rows stay in order of arrival, with the ended last. */
function byCheckout(a: Row, b: Row): number {
  const order = ({ machine = "", checkout, state }: Row) => `${machine}\0${checkout}\0${Number(state === "ended")}`;
  return Number(order(a) > order(b)) - Number(order(a) < order(b));
}

/** What there is to see at `place`, or on the whole machine. One program's broken store does not hide the others'. */
export function takeOverview(place: Place | undefined, env: NodeJS.ProcessEnv, report: Log, isForAgent = false) {
  return atOneMoment(async () => {
    const overview = openOverview(place, env, report);
    for (const add of [addWork, addMail, addChannels, addWaits]) await attempt(report, async () => add(overview));
    for (const row of overview.rows.sort(byCheckout)) {
      if (!isForAgent) row.words = wordsOf(row);
      // With no summary, the task that it has taken up says what it is doing.
      row.doing ??= row.owed.find(({ state }) => state === "working")?.title || undefined;
      flagState(overview, row);
    }
    overview.attention.sort(
      (a, b) => ATTENTION_KINDS.indexOf(a.kind) - ATTENTION_KINDS.indexOf(b.kind) || a.since - b.since,
    );
    return overview;
  });
}

/** As `takeOverview`, for an agent that works at `own`. Of other repositories it sees who is there, and none of their texts. */
export async function takeOverviewFor(own: Place, place: Place | undefined, env: NodeJS.ProcessEnv, report: Log) {
  if (place && teamOf(place) === teamOf(own)) return takeOverview(place, env, report, true);
  const overview = await takeOverview(place, env, () => {}, true);
  const near = place ? undefined : await takeOverview(own, env, report, true);
  const untitled = (tasks: OpenTask[]) => tasks.map((task) => ({ ...task, title: "", question: undefined }));
  const muted = (row: Row) => ({ ...row, doing: undefined, owed: untitled(row.owed), awaited: untitled(row.awaited) });
  const rows = overview.rows.map((row) => near?.rows.find(({ id }) => id === row.id) ?? muted(row));
  return { ...overview, rows, attention: near?.attention ?? [] };
}
