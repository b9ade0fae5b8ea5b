/**
 * What the guards and the safety net do at each moment of a session. Before a call that may write, a look keeps what the
 * call could destroy, and the guards may deny it. After it, another look keeps what it wrote.
 *
 * `git stash` beside a sibling's edit, say: `versions/observe.ts` looks and opens the call, `guards/shell-guard.ts` finds the
 * sibling's file at stake, and the call is denied. Run by a script it passes, and the look after it finds the loss.
 */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { lockPath, logProblem } from "../agents/home.ts";
import { notify } from "../agents/notices.ts";
import { type News, type Part, URGENCY, type Visit } from "../agents/part.ts";
import { type Place, whereIs } from "../agents/place.ts";
import { type Agent, readAgent, updateAgent } from "../agents/record.ts";
import { isRoutine, mayWrite } from "../agents/tool-calls.ts";
import { afterChange } from "../agents/wake-limit.ts";
import { fenced, few } from "../base/display.ts";
import { attempt } from "../base/errors.ts";
import { hashOf } from "../base/hash.ts";
import { selfCommand, startDetached } from "../base/launch.ts";
import { acquireLock, tryLock } from "../base/lock.ts";
import { runsOf } from "../base/shell-runs.ts";
import { MINUTE, pause } from "../base/time.ts";
import type { Answer, ToolCall } from "../clients/host.ts";
import { noteCommits, noteTips, trackHead } from "./commit-log.ts";
import { isSmallCheckout } from "./git.ts";
import { gitCallsOf, movesHead } from "./git-calls.ts";
import { guardMode, keepNotes, keepsCopies, remember, WORK_PART, workNotesOf, workSettingProblems } from "./notes.ts";
import type { Call } from "./versions/calls.ts";
import { stampOfFile } from "./versions/copies.ts";
import { checkoutFoldersIn, workFolder } from "./versions/log.ts";
import type { Observation } from "./versions/observe.ts";
import { type Present, readPresent, removedCheckouts } from "./versions/present.ts";

const GUARDED = ["git", "gh", "rm", "unlink"];

const loadNet = () => import("./versions/observe.ts");

/** Looks at the checkout in a process of its own, off the client's way. With `paths`, it only trial-merges those. */
function lookInBackground({ agent, env }: Visit, { root }: Place, paths: string[] = []): Promise<boolean> {
  return startDetached([...selfCommand("watch-hooks"), "look", "--", agent.id, root, ...paths], env);
}

/** Tells the person of losses and the agent of what cannot be kept, and gives the agent's changes that are yet to be trial-merged. */
async function followUp(
  agent: Agent,
  found: Observation,
  env: NodeJS.ProcessEnv,
  mustBeQuick: boolean,
): Promise<string[]> {
  const { present, losses, made, unkept } = found;
  const [first, ...rest] = losses.filter(({ is_quiet }) => !is_quiet);
  if (first) {
    const text = `${(await import("./versions/losses.ts")).describeLoss(first)}${rest.length > 0 ? `, and ${rest.length} more` : ""}. See "lost".`;
    await (await import("../agents/alerts.ts")).alertPerson(`loss ${first.id}`, "Work was lost", text, env, {
      kind: "lost-work",
    });
  }
  if (unkept.length > 0 && keepsCopies(env)) {
    const limits = "the limits are 5 MiB a file, 5,000 untracked files a folder and 500 MiB a repository";
    notify(agent.id, {
      key: `unkept ${present.place.root} ${few(unkept)}`,
      text: `No copy is kept of these, so their loss cannot be undone (${limits}):\n${fenced("files", few(unkept))}`,
    });
  }
  const paths = made.flatMap((change) => (change.agent === agent.id ? change.path : []));
  if (paths.length === 0 || guardMode(env) === "off" || checkoutFoldersIn(workFolder(present.place)).length < 2)
    return [];
  return (await import("./early-warning.ts")).warnOfConflicts({ place: present.place, paths }, agent, mustBeQuick);
}

/** Runs one look and follows it up. Whatever it leaves undone goes on in the background. */
function lookFor(
  visit: Visit,
  place: Place,
  work: () => Observation,
  isPartial = false,
): Promise<Observation | undefined> {
  return attempt(visit.log, async () => {
    const found = work();
    if (found.made.some(({ agent }) => agent === visit.agent.id)) visit.change(afterChange);
    const paths = await followUp(visit.agent, found, visit.env, true);
    if (paths.length > 0) await lookInBackground(visit, place, paths);
    if (found.isUnfinished || (isPartial && (await import("./versions/look.ts")).isBehind(found.present)))
      await lookInBackground(visit, place);
    return found;
  });
}

/** What the hidden `look` command does. One waits its turn for each checkout and set of files, and the rest end at once. */
export async function lookAtLeisure(id: string, root: string, paths: string[], env: NodeJS.ProcessEnv): Promise<void> {
  const [agent, place] = [readAgent(id), whereIs(root)];
  const queued = agent && place.root === root && tryLock(lockPath(`look-queue-${hashOf([root, ...paths].join())}`));
  if (!queued) return;
  const lock = attempt(logProblem, () => acquireLock(lockPath(`look-${hashOf(root)}`), 5 * MINUTE));
  queued.release();
  await attempt(logProblem, async () => {
    if (paths.length > 0) await (await import("./early-warning.ts")).warnOfConflicts({ place, paths }, agent, false);
    for (let isDue = paths.length === 0; isDue; ) {
      const found = (await loadNet()).observe(place, { asksGit: true }, env);
      if (found.made.some((change) => change.agent === id)) updateAgent(id, afterChange);
      await followUp(agent, found, env, false);
      isDue = found.isUnfinished;
      // A hook may be waiting for the checkout's lock.
      if (isDue) pause(50);
    }
  });
  lock?.release();
}

/** Any git command that writes may, since it may be an alias. */
function mayMoveHead(tool: ToolCall | undefined): boolean {
  return gitCallsOf(tool).some(movesHead) || (mayWrite(tool) && gitCallsOf(tool).length > 0);
}

async function guard(visit: Visit, looked: Present[], mailer: string): Promise<Answer | undefined> {
  const { tool } = visit.event;
  const { runs, isCut } = runsOf(tool);
  const isGuarded = tool?.kind === "edit" || isCut || runs.some(({ program }) => GUARDED.includes(program));
  if (!isGuarded || guardMode(visit.env) === "off") return undefined;
  const guarded = (await import("./guards/call.ts")).guardedCallOf(visit, looked, mailer);
  if (tool?.kind !== "edit") return (await import("./guards/shell-guard.ts")).guardShell(guarded);
  return { refusal: await (await import("./guards/edit-guard.ts")).guardEdit(guarded) };
}

/** Keeps what the call could destroy, and gives the guards' answer to it. */
async function beforeTool(visit: Visit, mailer: string): Promise<News[]> {
  const { agent, event, env, log } = visit;
  const [net, { keyOfCall, placesOf, targetsOf }] = await Promise.all([loadNet(), import("./versions/calls.ts")]);
  const isShell = mayWrite(event.tool);
  // So that this call is not blamed for it.
  for (const place of isShell ? removedCheckouts(workFolder(agent)) : [])
    await lookFor(visit, place, () => net.observe(place, { asksGit: true }, env));
  const reached = isShell ? placesOf(event, agent).map((place) => ({ place, paths: undefined })) : targetsOf(event);
  const looked: Present[] = [];
  for (const { place, paths } of reached) {
    const found = await lookFor(visit, place, () => net.openCall(visit, place, paths));
    if (found) looked.push(found.present);
    if (found) remember(visit, "places", found.present.place);
  }
  const answer = await attempt(log, () => guard(visit, looked, mailer));
  if (answer?.refusal) for (const { place } of looked) attempt(log, () => net.cancelCall(visit, place));
  else {
    attempt(log, () => noteTips(visit, keyOfCall(event)));
    if (mayMoveHead(event.tool)) attempt(log, () => trackHead(visit, true));
  }
  return answer?.refusal || answer?.notice
    ? [{ urgency: URGENCY.refusal, text: answer.refusal ?? "", notice: answer.notice }]
    : [];
}

/** Those of the agent's checkouts in which it has a call open that `isOver` picks. The others are forgotten, but for its own. */
function placesWithOpen(visit: Visit, isOver: (call: Call) => boolean): Place[] {
  const { agent } = visit;
  const all = workNotesOf(agent).places.map((place) => ({
    place,
    open: readPresent(place).calls.filter((call) => call.agent === agent.id && !call.ended_at),
  }));
  const spent = all.flatMap(({ place, open }) => (place.root !== agent.root && open.every(isOver) ? place.root : []));
  keepNotes(visit, "places", ({ root }) => !spent.includes(root));
  return all.flatMap(({ place, open }) => (open.some(isOver) ? place : []));
}

/** Closes the call in `event`, and keeps what it wrote. */
async function afterTool(visit: Visit): Promise<void> {
  const { agent, event } = visit;
  const [net, { callOf, keyOfCall, targetsOf }] = await Promise.all([loadNet(), import("./versions/calls.ts")]);
  const isIt = ({ key }: Call) => key === keyOfCall(event);
  for (const { place, paths } of targetsOf(event)) {
    if (event.tool?.hasFailed) net.cancelCall(visit, place);
    else
      await lookFor(visit, place, () =>
        net.endCalls(visit, place, isIt, { paths }, callOf(event, agent, place, paths)),
      );
  }
  if (!mayWrite(event.tool)) return;
  for (const place of placesWithOpen(visit, isIt)) {
    // In a large checkout, the files that the call has newly changed are found off the client's way.
    const asksGit = !place.git_dir || isSmallCheckout(place.git_dir) || gitCallsOf(event.tool).length > 0;
    await lookFor(visit, place, () => net.endCalls(visit, place, isIt, { asksGit }), true);
  }
  for (const place of removedCheckouts(workFolder(agent))) {
    await lookFor(visit, place, () =>
      net.endCalls(visit, place, isIt, { asksGit: true }, { ...callOf(event, agent, place), kind: undefined }),
    );
  }
  attempt(visit.log, () => noteCommits(visit, keyOfCall(event)));
}

/** At the edges of a turn: no call outlasts it, and a person may have been at work. */
async function betweenCalls(visit: Visit): Promise<void> {
  const { agent, event, env } = visit;
  const { moment, subagent } = event;
  const isOver = (call: Call) => moment === "end" || (call.subagent ?? "") === subagent;
  const open = placesWithOpen(visit, isOver);
  for (const place of open) {
    const { endCalls } = await loadNet();
    await lookFor(visit, place, () => endCalls(visit, place, isOver, { asksGit: true }));
  }
  if (moment === "subagentEnd" || open.some(({ root }) => root === agent.root)) return;
  const isLast = (moment === "turnEnd" || moment === "end") && agent.git_dir;
  // Its worktree may be removed as soon as it has ended.
  if (isLast && moment !== "end" && !isSmallCheckout(isLast)) return void (await lookInBackground(visit, agent));
  if (
    !isLast &&
    !readPresent(agent).files.some(({ path, stamp }) => stampOfFile(`${agent.root}/${path}`).stamp !== stamp)
  )
    return;
  const { observe } = await loadNet();
  await lookFor(visit, agent, () => observe(agent, { asksGit: true }, env));
}

/** Follows which of the agent's subagents are at work. One that Esc ends gets no event, so none outlasts a prompt. */
function noteSubagents(visit: Visit): void {
  const { moment, subagent, payload, tool } = visit.event;
  const { agentId, status } = Object(payload.tool_response);
  if (moment === "afterTool" && subagent && (tool?.kind === "edit" || mayWrite(tool)))
    remember(visit, "subagents", subagent);
  else if (moment === "subagentEnd") keepNotes(visit, "subagents", (id) => id !== subagent);
  else if (moment === "afterTool") keepNotes(visit, "subagents", (id) => id !== agentId || status === "async_launched");
  else if (!subagent && moment !== "dialog" && moment !== "turnEnd") keepNotes(visit, "subagents", () => false);
}

async function attend(visit: Visit, mailer: string): Promise<News[]> {
  const { event, env, log } = visit;
  const { moment, tool } = event;
  const isWork = tool && !isRoutine(tool);
  if (moment === "beforeTool") return isWork ? beforeTool(visit, mailer) : [];
  if (moment === "slashCommand" || moment === "dialog") return [];
  if (moment !== "afterTool") await attempt(log, () => betweenCalls(visit));
  else if (tool?.kind === "edit" || mayWrite(tool)) await attempt(log, () => afterTool(visit));
  noteSubagents(visit);
  // A command that the person refused has no closing event, but none outlasts the turn.
  const isOwnMoveOver = moment === "afterTool" ? mayMoveHead(tool) : moment !== "subagentEnd";
  const before = workNotesOf(visit.agent).head;
  if (moment !== "end") attempt(log, () => trackHead(visit, isOwnMoveOver ? false : undefined));
  if (before?.is_moving && before.text !== workNotesOf(visit.agent).head?.text) visit.change(afterChange);
  if (moment === "start") {
    workSettingProblems(env).forEach(log);
    await attempt(log, async () => (await import("./versions/prune.ts")).pruneIfDue());
  }
  return [];
}

/** `mailer` is the program whose `send` a denial points to. */
export function workPart(mailer: string): Part {
  return {
    name: WORK_PART,
    attend: (visit) => attend(visit, mailer),
    signs: ({ git_dir }) => ({
      paths: ["HEAD", "logs/HEAD", "reftable"]
        .flatMap((name) => (git_dir ? join(git_dir, name) : []))
        .filter(existsSync),
    }),
  };
}
