/** Follows an agent's calls: when to look at which checkout, and what to do with what each look finds. */

import { relative } from "node:path";
import { notify } from "../../agents/notices.ts";
import type { Visit } from "../../agents/part.ts";
import type { Place } from "../../agents/place.ts";
import { type Agent, liveAgent } from "../../agents/record.ts";
import { fenced, few } from "../../base/display.ts";
import { attempt, type Log } from "../../base/errors.ts";
import { memoized } from "../../base/memo.ts";
import { runsOf } from "../../base/shell-runs.ts";
import { MINUTE } from "../../base/time.ts";
import { mergeMarkOf } from "../git.ts";
import { isAtOrBelow } from "../git-calls.ts";
import { keepsCopies } from "../notes.ts";
import {
  type Call,
  callOf,
  cleansIgnored,
  keyOfCall,
  makerAmong,
  namedBy,
  soleCallerOf,
  suspectsAmong,
} from "./calls.ts";
import { type Keeper, MAX_USAGE_BYTES, openKeeper, statOf } from "./copies.ts";
import { adoptDestroyed, dropHeld, holdIgnored } from "./ignored.ts";
import { judgeChanges, type Verdict } from "./judge.ts";
import { appendVersions, workFolder } from "./log.ts";
import { callsOpenAt, type Findings, isBehind, isOutOfDate, look, type Question } from "./look.ts";
import { type Loss, lossesOf, recordLosses } from "./losses.ts";
import { type Author, type Present, readPresent, updatePresent } from "./present.ts";
import { pruneCopies } from "./prune.ts";

/** A call that was refused or cancelled has no closing event, and must not put all later changes in doubt. */
const LONGEST_CALL_MS = 30 * MINUTE;
const MAX_CALLS = 100;
const MAX_ENDED_CALLS = 20;
/** What a look leaves for its caller to do, once the checkout is unlocked. */
export interface Observation extends Pick<Findings, "unkept" | "isUnfinished"> {
  present: Present;
  losses: Loss[];
  /** The files that calls have changed, with the agent of each. */
  made: { path: string; agent: string }[];
}

export function openKeeperAt(place: Place): Keeper {
  return openKeeper(workFolder(place), (spared) =>
    pruneCopies(workFolder(place), { bytes: MAX_USAGE_BYTES * 0.8, spared }),
  );
}

function noteMerge(present: Present): void {
  const mark = mergeMarkOf(present.place);
  const stamp = mark && `${mark.ino} ${mark.birthtimeMs}`;
  if (stamp === present.merge?.stamp) return;
  const calls = mark ? callsOpenAt(present.calls, mark.ctimeMs - (present.skew ?? 0)) : [];
  present.merge = stamp
    ? { stamp, agent: soleCallerOf(calls.filter(({ commits, kind }) => commits || !kind))?.agent }
    : undefined;
}

/** Tells both agents when one's call has committed the other's file, however the commit was made. */
function tellOfTaken(present: Present, { formerHead }: Findings, verdicts: Verdict[]): void {
  const taken = new Map<string, { taker: Call; owner: Author; paths: string[] }>();
  for (const { before, change, isCommitted } of formerHead === present.head ? [] : verdicts) {
    const shells = change.calls.filter(({ kind }) => kind !== "edit");
    const committing = shells.filter(({ commits }) => commits);
    const taker = isCommitted && soleCallerOf(committing.length > 0 ? committing : suspectsAmong(shells, change.path));
    for (const owner of taker ? before.authors.filter(({ agent }) => agent !== taker.agent) : []) {
      const key = `${taker ? taker.agent : ""} ${owner.agent}`;
      if (taker && liveAgent(owner.agent))
        taken.set(key, { taker, owner, paths: [...(taken.get(key)?.paths ?? []), change.path] });
    }
  }
  for (const { taker, owner, paths } of taken.values()) {
    const [commit, files] = [present.head?.slice(0, 10), fenced("files", few(paths, 10))];
    const key = `commit ${present.head} ${owner.agent}`;
    notify(owner.agent, {
      key,
      text: `${taker.name} committed your uncommitted work, in ${commit}:\n${files}\nCheck that it was ready.`,
    });
    notify(taker.agent, {
      key,
      subagent: taker.subagent,
      text: `Your commit ${commit} took uncommitted work of ${owner.name}, who has been told:\n${files}`,
    });
  }
}

/** Drops the calls that cannot be open any more, and all but the latest of those that a look has dealt with. */
function tidyCalls(present: Present, folder: string): void {
  const isStale = (call: Call) =>
    !call.ended_at && (Math.abs(Date.now() - call.started_at) > LONGEST_CALL_MS || !liveAgent(call.agent));
  const done = present.calls.filter(
    ({ ended_at = Infinity, kind }) => ended_at <= present.looked_at || (kind === "edit" && ended_at < Infinity),
  );
  const dropped = [
    ...present.calls.filter(isStale),
    ...done.filter(({ kind }) => kind === "edit"),
    ...done.filter(({ kind }) => kind !== "edit").slice(0, -MAX_ENDED_CALLS),
  ];
  for (const call of done) call.aims = [];
  for (const call of dropped) dropHeld(folder, call);
  present.calls = present.calls.filter((call) => !dropped.includes(call)).slice(-MAX_CALLS);
}

/** Looks at a checkout whose lock the caller holds: records first, and judges afterwards. */
function recordLook(present: Present, folder: string, question: Question, env: NodeJS.ProcessEnv) {
  const keeper = keepsCopies(env) ? openKeeperAt(present.place) : undefined;
  // A dead agent's call is over, and what it destroyed must be kept all the same.
  const over = present.calls.filter((call) => call.held && (call.ended_at || !liveAgent(call.agent)));
  const destroyed = keeper ? over.flatMap((call) => adoptDestroyed(present, folder, call, keeper)) : [];
  const findings = look(
    present,
    { ...question, asksGit: question.asksGit || (destroyed.length > 0 && !question.paths) },
    keeper,
  );
  appendVersions(folder, [...destroyed, ...findings.versions]);
  keeper?.close();
  for (const call of over) dropHeld(folder, call);

  const verdicts = judgeChanges(present, findings);
  const losses = recordLosses(present, folder, keeper ? lossesOf(verdicts) : [], findings.changes);
  tellOfTaken(present, findings, verdicts);
  if (findings.status) noteMerge(present);
  tidyCalls(present, folder);
  const made = findings.changes.flatMap(({ path, calls, after }) => {
    const agent = after && makerAmong(calls, path)?.agent;
    return agent ? { path, agent } : [];
  });
  return { ...findings, present, losses, made };
}

export function observe(place: Place, question: Question, env: NodeJS.ProcessEnv): Observation {
  return updatePresent(place, (present, folder) => recordLook(present, folder, question, env));
}

/** The checkout as it is now, and what a look would find lost. It writes nothing. */
export function peek(place: Place, paths?: string[]): { present: Present; losses: Loss[] } {
  const present = readPresent(place);
  const findings = look(present, { asksGit: true, paths: isBehind(present) ? undefined : paths }, undefined);
  return { present, losses: lossesOf(judgeChanges(present, findings)) };
}

/** The checkout as it is now. Where the look cannot be recorded, as in a sandbox, `report` hears why. */
export function catchUp(
  present: Present,
  env: NodeJS.ProcessEnv,
  report: Log = () => {},
): { present: Present; unrecorded: Loss[] } {
  if (!isOutOfDate(present)) return { present, unrecorded: [] };
  const recorded = attempt(report, () => observe(present.place, { asksGit: true }, env));
  if (recorded) return { present: recorded.present, unrecorded: [] };
  const seen = peek(present.place);
  return { present: seen.present, unrecorded: seen.losses };
}

const isOpenCallOf = (agent: Agent, isIt: (call: Call) => boolean) => (call: Call) =>
  call.agent === agent.id && !call.ended_at && isIt(call);

/** Keeps what the call in `event` could destroy at `place`, and opens the call. `paths` are an edit tool's. */
export function openCall({ agent, event, env }: Visit, place: Place, paths: string[] | undefined): Observation {
  const call = callOf(event, agent, place, paths);
  return updatePresent(place, (present, folder) => {
    const known = new Map(paths && present.files.map((work) => [work.path, work]));
    // Of a file that is new, or that is the agent's own already, git has nothing to tell.
    const isOwn = (path: string) =>
      known.get(path)?.authors.every((author) => author.agent === agent.id && author.subagent === call.subagent) ??
      !statOf(`${place.root}/${path}`);
    const found = recordLook(present, folder, { paths, asksGit: !paths?.every(isOwn) }, env);
    const named = paths ?? [
      ...namedBy(event.tool).map((path) => (isAtOrBelow(place.root, path) ? "" : relative(place.root, path))),
      ...(cleansIgnored(event.tool) ? [""] : []),
    ];
    const removesAll = cleansIgnored(event.tool) || runsOf(event.tool).runs.some(({ program }) => program === "rm");
    if (found.status && keepsCopies(env))
      holdIgnored(
        present,
        folder,
        call,
        found.status,
        named.filter((path) => (path ? !path.startsWith("..") : removesAll)),
      );
    present.calls = [
      ...present.calls.filter((other) => !isOpenCallOf(agent, ({ key }) => key === call.key)(other)),
      { ...call, started_at: Date.now() },
    ];
    return found;
  });
}

/** Takes back the call in `event`, which changed nothing. */
export function cancelCall({ agent, event }: Visit, place: Place): void {
  updatePresent(place, (present, folder) => {
    const own = present.calls.filter(isOpenCallOf(agent, ({ key }) => key === keyOfCall(event)));
    for (const call of own) dropHeld(folder, call);
    present.calls = present.calls.filter((call) => !own.includes(call));
  });
}

/** Ends the agent's calls at `place` that `isOver` picks, and looks. `unseen` stands for a call whose start no hook saw there. */
export function endCalls(
  { agent, env }: Visit,
  place: Place,
  isOver: (call: Call) => boolean,
  question: Question,
  unseen?: Call,
): Observation {
  return updatePresent(place, (present, folder) => {
    const ending = present.calls.filter(isOpenCallOf(agent, isOver));
    if (ending.length === 0 && unseen) {
      ending.push(unseen);
      present.calls.push(unseen);
    }
    // The call had ended when this hook was started.
    for (const call of ending) call.ended_at = Math.max(performance.timeOrigin, call.started_at, present.looked_at + 1);
    return recordLook(present, folder, { ...question, ending }, env);
  });
}

/** Gives a function that lists an agent's uncommitted files, the latest first. Git runs at most once for each checkout. */
export function editedFiles(env: NodeJS.ProcessEnv): (agent: Agent) => string[] {
  const presents = new Map<string, Present>();
  return memoized((agent: Agent) => {
    const present = presents.get(agent.root) ?? catchUp(readPresent(agent), env).present;
    presents.set(agent.root, present);
    const edits = present.files.flatMap(({ path, authors }) =>
      authors.flatMap(({ agent: id, at }) => (id === agent.id ? { path, at } : [])),
    );
    return [...new Set(edits.sort((a, b) => b.at - a.at).map(({ path }) => path))];
  });
}
