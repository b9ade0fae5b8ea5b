/** The one waiter of a session. It decides when the idle agent is woken, and does so by its client's route or its typist. */

import { attempt, describeError, Failure, type Log } from "../base/errors.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { hashOf } from "../base/hash.ts";
import { selfCommand, startDetached } from "../base/launch.ts";
import { lockHolder, tryLock } from "../base/lock.ts";
import { memoized } from "../base/memo.ts";
import { pidOf } from "../base/processes.ts";
import { pause, SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import type { Waker } from "../clients/host.ts";
import { alertOfDialog, alertOfStop, showPendingAlerts } from "./alerts.ts";
import { programsOf } from "./election.ts";
import { noteMissed } from "./failed-turn.ts";
import { lockPath, logProblem } from "./home.ts";
import { noteDeath } from "./journal.ts";
import { NOTICES_PART } from "./notices.ts";
import { type LoadApp, type Lookout, type Part, tag, type Wake } from "./part.ts";
import { isOffAt } from "./place.ts";
import { type Agent, HEARTBEAT_MS, isOver, readAgent, recordsFolder, updateAgent } from "./record.ts";
import { afterWake, isIdle, whyUnreachable } from "./turn.ts";
import { whyLimited } from "./wake-limit.ts";

function waiterLock({ id, session_id, client }: Agent): string {
  // A resumed or cleared session must not wait for the waiter of the one before to notice.
  return lockPath(`waiter-${hashOf(`${id} ${session_id}`)}-${pidOf(client) || 0}`);
}

/** A one-shot run would not exit until its waiter did. */
function needsWaiter(agent: Agent): boolean {
  return !agent.is_headless && !isOver(agent);
}

/** Starts the waiter of `agent` in the background, unless it has one or needs none. */
export async function ensureWaiter(agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  if (agent.client && needsWaiter(agent) && !lockHolder(waiterLock(agent))) {
    await startDetached([...selfCommand(), "wait", agent.id], env);
  }
}

export function lookoutsOf(parts: Part[], agent: Agent, env: NodeJS.ProcessEnv, log: Log): Lookout[] {
  return [...parts, NOTICES_PART].flatMap((part) => attempt(log, () => part.lookout?.(agent, env)) ?? []);
}

/** The one wake for all that `agent` has not been woken for, and that neither a limit nor a stop holds back. */
function chooseWake(agent: Agent, lookouts: Lookout[], log: Log): Wake | undefined {
  const { stop, woken_for } = agent;
  if (stop?.retry_at && Date.now() < stop.retry_at) return undefined;
  const wakes = lookouts.flatMap((lookout) => attempt(log, () => lookout.wakes?.()) ?? []);
  const reasons = wakes.flatMap((wake) => wake.reasons);
  if (stop?.retry_at) {
    const cue = `${tag()} An error ended your last turn. Go on with your work.`;
    if (reasons.length > 0 || lookouts.some(({ hasWork }) => hasWork?.())) return { cue, reasons, isUrgent: true };
    // With nothing to try it on, it is taken to be well.
    if (isIdle(agent))
      updateAgent(agent.id, (now) => (now.phase_at === agent.phase_at ? { ...now, stop: undefined } : now));
    return undefined;
  }
  // A person who writes to an agent that waits for one has presumably mended it.
  const fresh = wakes.filter(
    (wake) =>
      wake.reasons.some((reason) => !woken_for.includes(reason)) && (stop ? wake.isPersons : !whyLimited(agent, wake)),
  );
  const first = fresh.find(({ isPersons }) => isPersons) ?? fresh.find(({ isUrgent }) => isUrgent) ?? fresh[0];
  return first && { ...first, reasons };
}

/** Keeps `agent` looking alive. If it `mayWake`, gives the one wake for all that it has not been woken for. */
export function lookOut(lookouts: Lookout[], agent: Agent, mayWake: boolean, log: Log): Wake | undefined {
  const hasEnded = isOver(agent);
  if (!hasEnded && Math.abs(Date.now() - agent.seen_at) > HEARTBEAT_MS) {
    updateAgent(agent.id, (latest) => ({ ...latest, seen_at: Date.now() }));
  }
  for (const { keepAlive, onDeath } of agent.phase === "ended" ? [] : lookouts)
    attempt(log, () => (hasEnded ? onDeath : keepAlive)?.());
  return mayWake && !isOffAt(agent.cwd) ? chooseWake(agent, lookouts, log) : undefined;
}

/** Leaves `wake` for the agent's typist, or takes back one that is no longer due. */
function leaveForTypist(agent: Agent, wake: Wake | undefined): void {
  if (JSON.stringify(wake) === JSON.stringify(agent.due_wake)) return;
  updateAgent(agent.id, (latest) => (latest.phase_at === agent.phase_at ? { ...latest, due_wake: wake } : latest));
}

/** Sends `wake` unless a hook has spoken since `agent` was read. Says whether it went out. */
async function send(agent: Agent, wake: Wake, waker: Waker): Promise<boolean> {
  const isUnchanged = (latest: Agent) => latest.phase_at === agent.phase_at && latest.phase === agent.phase;
  let isTaken = false;
  updateAgent(agent.id, (latest) => {
    isTaken = isUnchanged(latest);
    return isTaken ? afterWake(latest, wake) : latest;
  });
  const problem = isTaken && (await waker.send(wake.cue));
  if (!problem) return isTaken;
  const { wakes, exchanges, hourly, woken_for } = agent;
  // The agent stays `woken`, so the next try waits.
  updateAgent(agent.id, (latest) => ({ ...latest, wakes, exchanges, hourly, woken_for }));
  throw new Failure(problem);
}

/**
 * Wakes `first` whenever it is idle and has news. Ends with its session, and at once if it has a waiter already or
 * needs none. Gives the exit code that its client must see.
 */
export async function waitAndWake(parts: Part[], first: Agent, env: NodeJS.ProcessEnv, logAll: Log): Promise<number> {
  const { waking } = hostNamed(first.host);
  using lock = needsWaiter(first) ? tryLock(waiterLock(first)) : undefined;
  if (!lock) return 0;
  const log = memoized(logAll);
  let lookouts = lookoutsOf(parts, first, env, log);
  const waker = await waking?.open(first, env);
  const paths = () => [recordsFolder(), ...lookouts.flatMap(({ paths }) => paths)];
  for await (const _ of changes(paths, { stop: stopSignal(), rescanMs: 3 * SECOND })) {
    lock.confirm();
    const agent = readAgent(first.id);
    if (agent?.client !== first.client || agent.session_id !== first.session_id) break;
    lookouts = lookoutsOf(parts, agent, env, log);
    try {
      // No hook follows Esc in a client that is typed into, so its screen has the last word on whether it rests.
      const wake = lookOut(lookouts, agent, !waker || (isIdle(agent) && !whyUnreachable(agent)), log);
      if (isOver(agent)) {
        noteDeath(agent, Date.now());
        break;
      }
      const missed = await waker?.catchUp?.(agent);
      if (missed) noteMissed(agent, missed);
      // Before the wake, which may be this process's end.
      for (const { alert } of lookouts) await attempt(log, async () => alert?.());
      await alertOfStop(agent, env);
      if (!waker) leaveForTypist(agent, wake);
      const isSent = waker && !missed && wake && (await send(agent, wake, waker));
      if (isSent && waking?.exitCode) return waking.exitCode;
      await alertOfDialog(agent, env);
      await showPendingAlerts(env);
    } catch (error) {
      // Nothing would start another waiter for an idle session, so a busy lock or a full disk must not end this one.
      log(describeError(error));
      pause(SECOND);
    }
  }
  return 0;
}

/** Waits for the agent `id` with the parts that its hooks stand for. */
export async function runWaiter(id: string, load: LoadApp, env: NodeJS.ProcessEnv): Promise<void> {
  const agent = readAgent(id);
  if (!agent) return;
  const { parts, logPath } = await load(programsOf(agent.hooks));
  const log = (problem: string) => logProblem(problem, logPath && (() => logPath(env, agent.cwd)));
  await attempt(log, () => waitAndWake(parts, agent, env, log));
}
