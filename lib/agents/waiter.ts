/** The one waiter of a session. It wakes the idle agent through its client's own route, with no typing. */
import { describeError, Failure, withoutRepeats } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { changes, stopSignal } from "../base/follow.ts";
import { selfCommand, startDetached } from "../base/launch.ts";
import { lockHolder, tryLock } from "../base/lock.ts";
import { pidOf } from "../base/processes.ts";
import { pause, SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import type { Waker } from "../clients/host.ts";
import { alertOfDialog, showPendingAlerts } from "./alerts.ts";
import { noteDeath } from "./deaths.ts";
import { homePath } from "./home.ts";
import { openLookouts } from "./lookouts.ts";
import type { App, Wake } from "./part.ts";
import { type Agent, isOver, keyOf, readAgent, updateAgent } from "./record.ts";
import { afterWake, isIdle, whyNotWoken } from "./turn.ts";

function lockPath(agent: Agent): string {
  // A resumed session has a new client, and must not wait for the old client's waiter to notice.
  return homePath("locks", `${keyOf(agent)}.${pidOf(agent.client) || 0}.waiter`);
}

export function hasWaiter(agent: Agent): boolean {
  return lockHolder(lockPath(agent)) !== undefined;
}

/** A one-shot run would not exit until its waiter did. */
function needsWaiter(app: App, agent: Agent, env: NodeJS.ProcessEnv): boolean {
  return !agent.is_headless && !isOver(agent) && app.parts.some((part) => part.lookout(agent, env));
}

/** Starts the waiter of `agent` in the background, unless it has one or needs none. */
export async function ensureWaiter(app: App, agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  if (agent.client && needsWaiter(app, agent, env) && !hasWaiter(agent)) {
    await startDetached([...selfCommand(), "wait", keyOf(agent)], env);
  }
}

/** Sends `wake` unless a hook has spoken since `agent` was read. Says whether it went out. */
async function send(agent: Agent, wake: Wake, waker: Waker): Promise<boolean> {
  const isUnchanged = (latest: Agent) => latest.phase_at === agent.phase_at && latest.phase === agent.phase;
  let isTaken = false;
  updateAgent(keyOf(agent), (latest) => {
    isTaken = isUnchanged(latest);
    return isTaken ? afterWake(latest, wake) : latest;
  });
  const problem = isTaken && (await waker.send(wake.cue));
  if (!problem) return isTaken;
  // The agent stays `woken`, so the next try waits.
  updateAgent(keyOf(agent), (latest) => ({ ...latest, wakes: agent.wakes, woken_for: agent.woken_for }));
  throw new Failure(problem);
}

/**
 * Wakes `first` whenever it is idle and has news. Ends with its session, and at once if it has a waiter already or
 * needs none. Gives the exit code that its client must see.
 */
export async function waitAndWake(
  app: App,
  first: Agent,
  env: NodeJS.ProcessEnv,
  logAll: (problem: string) => void,
): Promise<number> {
  const { waking } = hostNamed(first.host);
  makeDirectory(homePath("locks"));
  const lock = waking && needsWaiter(app, first, env) && tryLock(lockPath(first));
  if (!lock) return 0;

  const [key, log] = [keyOf(first), withoutRepeats(logAll)];
  const lookouts = openLookouts(app.parts, env, log);
  let agent = first;
  try {
    const waker = await waking.open(first, env);
    for await (const _ of changes(() => lookouts.paths(agent), { stop: stopSignal(), rescanMs: 3 * SECOND })) {
      lock.confirm();
      const latest = readAgent(key);
      if (!latest || latest.client !== first.client) break;
      agent = latest;
      try {
        const wake = lookouts.look(agent, isIdle(agent) && !whyNotWoken(agent, true));
        if (isOver(agent)) {
          noteDeath(agent, Date.now());
          break;
        }
        const missed = await waker.catchUp?.(agent);
        // A hook that has spoken meanwhile knows better.
        if (missed) updateAgent(key, (now) => (now.phase_at === latest.phase_at ? { ...now, ...missed } : now));
        const isSent = !missed && wake && !whyNotWoken(agent, wake.isUrgent) && (await send(agent, wake, waker));
        if (isSent && waking.exitCode) return waking.exitCode;
        await alertOfDialog(agent, env);
        await showPendingAlerts(env);
      } catch (error) {
        // Nothing would start another waiter for an idle session, so a busy lock or a full disk must not end this one.
        log(describeError(error));
        pause(SECOND);
      }
    }
    return 0;
  } finally {
    lock.release();
  }
}
