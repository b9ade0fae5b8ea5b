/** When to look at which checkout: as a call opens, as it closes, at the edges of a turn, and in the background. */

import { lockPath, logProblem } from "../agents/home.ts";
import { notify } from "../agents/notices.ts";
import type { Visit } from "../agents/part.ts";
import { type Place, whereIs } from "../agents/place.ts";
import { readAgent, updateAgent } from "../agents/record.ts";
import { mayWrite } from "../agents/tool-calls.ts";
import { afterChange } from "../agents/wake-limit.ts";
import { fenced, few } from "../base/display.ts";
import { attempt } from "../base/errors.ts";
import { hashOf } from "../base/hash.ts";
import { selfCommand, startDetached } from "../base/launch.ts";
import { acquireLock, tryLock } from "../base/lock.ts";
import { MINUTE, SECOND } from "../base/time.ts";
import { noteCommits, tipsBefore } from "./commit-log.ts";
import { isSmallCheckout, timeLeft } from "./git.ts";
import { gitCallsOf } from "./git-calls.ts";
import { editNote, guardMode, including, keepsCopies, takeOpenCalls } from "./notes.ts";
import { type Call, callOf, keyOfCall, placesOf, targetsOf } from "./versions/calls.ts";
import { statOf } from "./versions/copies.ts";
import { dropHeld, holdIgnored } from "./versions/ignored.ts";
import { checkoutFoldersIn, workFolder } from "./versions/log.ts";
import type { Question } from "./versions/look.ts";
import { describeLoss } from "./versions/losses.ts";
import { type Observation, recordLook } from "./versions/observe.ts";
import { type Author, isBehind, type Present, removedCheckouts, updatePresent } from "./versions/present.ts";

type Looker = Pick<Visit, "agent" | "env" | "log" | "change">;

/** Looks at the checkout in a process of its own, off the client's way. With `paths`, it only trial-merges those. */
export function lookInBackground({ agent, env }: Looker, { root }: Place, paths: string[] = []): Promise<boolean> {
  return startDetached([...selfCommand("watch-hooks"), "look", "--", agent.id, root, ...paths], env);
}

/** Tells the person of losses and the agent of what cannot be kept, and trial-merges what the agent has changed. */
async function followUp(looker: Looker, { present: { place }, losses, changes, unkept }: Observation): Promise<void> {
  const { agent, env } = looker;
  const [first, ...rest] = losses.filter(({ is_quiet }) => !is_quiet);
  if (first) {
    const { alertPerson } = await import("../agents/alerts.ts");
    const text = `${describeLoss(first)}${rest.length > 0 ? `, and ${rest.length} more` : ""}. See "lost".`;
    await alertPerson(`loss ${first.id}`, "Work was lost", text, env, { kind: "lost-work" });
  }
  if (unkept.length > 0 && keepsCopies(env)) {
    const limits = "the limits are 5 MiB a file, 5,000 untracked files a folder and 500 MiB a repository";
    const text = `No copy is kept of these, so their loss cannot be undone (${limits}):\n${fenced("files", few(unkept))}`;
    notify(agent.id, { key: `unkept ${place.root} ${few(unkept)}`, text });
  }
  const paths = changes.filter(({ maker }) => maker?.agent === agent.id).map(({ path }) => path);
  if (paths.length === 0) return;
  looker.change(afterChange);
  if (guardMode(env) === "off" || checkoutFoldersIn(workFolder(place)).length < 2) return;
  const left = await (await import("./early-warning.ts")).warnOfConflicts({ place, paths }, agent, true);
  if (left.length > 0) await lookInBackground(looker, place, left);
}

/** Runs one look, by default at the whole checkout, and follows it up. What it has no time for goes on in the background. */
export async function lookFor(
  looker: Looker,
  place: Place,
  work = (present: Present) => recordLook(present, { asksGit: true }, looker.env),
): Promise<Present | undefined> {
  const found = attempt(looker.log, () => updatePresent(place, work));
  if (found) await attempt(looker.log, () => followUp(looker, found));
  if (found ? found.isUnfinished : timeLeft(SECOND) === 0) await lookInBackground(looker, place);
  return found?.present;
}

/** What the hidden `look` command does. One waits its turn for each checkout and set of files, and the rest end at once. */
export async function lookAtLeisure(id: string, root: string, paths: string[], env: NodeJS.ProcessEnv): Promise<void> {
  const [agent, place] = [readAgent(id), whereIs(root)];
  const queued = agent && place.root === root && tryLock(lockPath(`look-queue-${hashOf([root, ...paths].join())}`));
  if (!queued) return;
  using _lock = attempt(logProblem, () => acquireLock(lockPath(`look-${hashOf(root)}`), 5 * MINUTE));
  queued.release();
  const merge = async () => (await import("./early-warning.ts")).warnOfConflicts({ place, paths }, agent, false);
  if (paths.length > 0) await attempt(logProblem, merge);
  else await lookFor({ agent, env, log: logProblem, change: (edit) => updateAgent(id, edit) }, place);
}

/** Picks the open call in `event`. */
function isThisCall({ agent, event }: Visit): (call: Call) => boolean {
  const key = keyOfCall(event);
  return (call) => call.agent === agent.id && call.key === key && !call.ended_at;
}

/** Takes back the call in `event`, which changed nothing. */
export function cancelCall(visit: Visit, place: Place): void {
  updatePresent(place, (present) => {
    const own = present.calls.filter(isThisCall(visit));
    for (const call of own) dropHeld(present, call);
    present.calls = present.calls.filter((call) => !own.includes(call));
  });
}

/** Keeps what the call in `event` could destroy, and opens it. Gives the checkouts that it reaches, as they are now. */
export async function openCall(visit: Visit): Promise<Present[]> {
  const { agent, event, env } = visit;
  const isShell = mayWrite(event.tool);
  const isIt = isThisCall(visit);
  const looked: Present[] = [];
  // So that this call is not blamed for it.
  for (const place of isShell ? removedCheckouts(workFolder(agent)) : []) await lookFor(visit, place);
  const reached = isShell ? placesOf(event, agent).map((place) => ({ place, paths: undefined })) : targetsOf(event);
  for (const { place, paths } of reached) {
    const call = callOf(event, agent, place, paths);
    const opened = await lookFor(visit, place, (present) => {
      const known = new Map(paths && present.files.map((work) => [work.path, work]));
      const isCallers = ({ agent: id, subagent }: Author) => id === agent.id && subagent === call.subagent;
      // Of a file that is new, or that is the agent's own already, git has nothing to tell.
      const isOwn = (path: string) => known.get(path)?.authors.every(isCallers) ?? !statOf(`${place.root}/${path}`);
      const found = recordLook(present, { paths, asksGit: !paths?.every(isOwn) }, env);
      if (found.status && keepsCopies(env)) holdIgnored(present, call, found.status, event.tool, paths);
      const tips = tipsBefore(event.tool, place);
      present.calls = [...present.calls.filter((other) => !isIt(other)), { ...call, tips, started_at: Date.now() }];
      return found;
    });
    if (!opened) continue;
    looked.push(opened);
    editNote(visit, "places", (places) => including(places, opened.place));
  }
  return looked;
}

/** Ends the calls at `place` that `isOver` picks, and looks. `unseen` stands for a call whose start no hook saw there. */
export function endCalls(
  visit: Visit,
  place: Place,
  isOver: (call: Call) => boolean,
  question: Question,
  unseen?: Call,
) {
  return lookFor(visit, place, (present) => {
    if (unseen && !present.calls.some(isOver)) present.calls.push(unseen);
    const ending = present.calls.filter(isOver);
    // The call had ended when this hook was started.
    for (const call of ending) call.ended_at = Math.max(performance.timeOrigin, call.started_at, present.looked_at + 1);
    return recordLook(present, { ...question, ending }, visit.env);
  });
}

/** Closes the call in `event`, and keeps what it wrote. */
export async function closeCall(visit: Visit): Promise<void> {
  const { agent, event, log } = visit;
  const isIt = isThisCall(visit);
  for (const { place, paths } of targetsOf(event)) {
    if (event.tool?.hasFailed) cancelCall(visit, place);
    else await endCalls(visit, place, isIt, { paths }, callOf(event, agent, place, paths));
  }
  if (!mayWrite(event.tool)) return;
  for (const { place, calls } of takeOpenCalls(visit, isIt)) {
    for (const call of calls) attempt(log, () => noteCommits(place, call));
    // In a large checkout, the files that the call has newly changed are found off the client's way.
    const asksGit = !place.git_dir || isSmallCheckout(place.git_dir) || gitCallsOf(event.tool).length > 0;
    const present = await endCalls(visit, place, isIt, { asksGit });
    if (present && isBehind(present)) await lookInBackground(visit, place);
  }
  for (const place of removedCheckouts(workFolder(agent)))
    await endCalls(visit, place, isIt, { asksGit: true }, { ...callOf(event, agent, place), kind: undefined });
}
