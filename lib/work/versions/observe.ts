/** A look from end to end: it is recorded first, and judged afterwards. */

import type { Place } from "../../agents/place.ts";
import { type Agent, liveAgent } from "../../agents/record.ts";
import { attempt, type Log, quietly } from "../../base/errors.ts";
import { MINUTE, SECOND } from "../../base/time.ts";
import { finishGitBy, mergeMarkOf } from "../git.ts";
import { keepsCopies } from "../notes.ts";
import { type Call, soleCallerOf } from "./calls.ts";
import { adoptDestroyed, dropHeld } from "./ignored.ts";
import { judgeChanges } from "./judge.ts";
import { appendVersions, checkoutFolder } from "./log.ts";
import { type Findings, look, type Question } from "./look.ts";
import { type Loss, lossesOf, recordLosses, tellOfTaken } from "./losses.ts";
import { callsOpenWhen, isOutOfDate, type Present, readPresent, updatePresent } from "./present.ts";
import { openKeeperAt } from "./prune.ts";

/** A call that was refused or cancelled has no closing event, and must not put all later changes in doubt. */
const LONGEST_CALL_MS = 30 * MINUTE;
const MAX_CALLS = 100;
const MAX_ENDED_CALLS = 20;
/** A roster is no reason to keep a hook waiting for longer. */
const ROSTER_MS = 4 * SECOND;

/** A look's findings, with the losses that it has told. */
export type Observation = Findings & { present: Present; losses: Loss[] };

function noteMerge(present: Present): void {
  const mark = mergeMarkOf(present.place);
  const stamp = mark && `${mark.ino} ${mark.birthtimeMs}`;
  if (stamp === present.merge?.stamp) return;
  const caller = soleCallerOf(callsOpenWhen(present, mark).filter(({ commits, kind }) => commits || !kind));
  present.merge = stamp ? { stamp, agent: caller?.agent } : undefined;
}

/** Drops the calls that are `over`, but for the shell calls that git has yet to be asked about, and the latest of the others. */
function tidyCalls(present: Present, over: Call[]): void {
  const ended = over.filter(({ kind, ended_at }) => kind !== "edit" && ended_at);
  const done = ended.filter(({ ended_at = 0 }) => ended_at <= present.looked_at);
  const dropped = [...over.filter((call) => !ended.includes(call)), ...done.slice(0, -MAX_ENDED_CALLS)];
  for (const call of done) Object.assign(call, { aims: [], tips: undefined });
  for (const call of over) dropHeld(present, call);
  present.calls = present.calls.filter((call) => !dropped.includes(call)).slice(-MAX_CALLS);
}

/** Looks at a checkout whose lock the caller holds. */
export function recordLook(present: Present, question: Question, env: NodeJS.ProcessEnv): Observation {
  const [folder, formerHead] = [checkoutFolder(present.place), present.head];
  const keeper = keepsCopies(env) ? openKeeperAt(present.place) : undefined;
  // A dead agent's call is over, and what it destroyed must be kept all the same.
  const over = present.calls.filter(
    ({ agent, started_at, ended_at }) =>
      ended_at || Math.abs(Date.now() - started_at) > LONGEST_CALL_MS || !liveAgent(agent),
  );
  const destroyed = keeper ? over.flatMap((call) => adoptDestroyed(present, call, keeper)) : [];
  const asksGit = question.asksGit || (destroyed.length > 0 && !question.paths);
  const findings = look(present, { ...question, asksGit }, keeper);
  appendVersions(folder, [...destroyed, ...findings.versions]);
  keeper?.close();

  const verdicts = judgeChanges(present, findings.changes, formerHead);
  const losses = recordLosses(present, folder, keeper ? lossesOf(verdicts) : [], findings.changes);
  if (present.head && present.head !== formerHead) tellOfTaken(present.head, verdicts);
  if (findings.status) noteMerge(present);
  tidyCalls(present, over);
  return { ...findings, present, losses };
}

/** The checkout as it is now, and what a look would find lost. It writes nothing. */
export function peek(place: Place): { present: Present; unrecorded: Loss[] } {
  const present = readPresent(place);
  const formerHead = present.head;
  const { changes } = look(present, { asksGit: true }, undefined);
  return { present, unrecorded: lossesOf(judgeChanges(present, changes, formerHead)) };
}

/** As `peek`, with the look recorded if it is needed. Where that cannot be, as in a sandbox, `report` hears why. */
export function catchUp(present: Present, env: NodeJS.ProcessEnv, report: Log): ReturnType<typeof peek> {
  const record = (latest: Present) => recordLook(latest, { asksGit: true }, env).present;
  const recorded = isOutOfDate(present) ? attempt(report, () => updatePresent(present.place, record)) : present;
  return recorded ? { present: recorded, unrecorded: [] } : peek(present.place);
}

/** Gives a function that lists an agent's uncommitted files, the latest first. Git runs at most once for each checkout. */
export function editedFiles(env: NodeJS.ProcessEnv): (agent: Agent) => string[] {
  const presents = new Map<string, Present>();
  const deadline = performance.now() + ROSTER_MS;
  return (agent) => {
    using _limit = finishGitBy(deadline);
    const caughtUp = () => quietly(() => catchUp(readPresent(agent), env, () => {}).present);
    const present = presents.get(agent.root) ?? caughtUp() ?? readPresent(agent);
    presents.set(agent.root, present);
    const edits = present.files.flatMap(({ path, authors }) =>
      authors.flatMap(({ agent: id, at }) => (id === agent.id ? { path, at } : [])),
    );
    return [...new Set(edits.sort((a, b) => b.at - a.at).map(({ path }) => path))];
  };
}
