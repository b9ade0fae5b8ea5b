/** The poller: it starts an agent, unattended, whenever the agent has work. There is at most one for an agent. */
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { endGroup, problemOf } from "../../base/children.ts";
import { describeError, Failure } from "../../base/errors.ts";
import { appendLog, makeDirectory } from "../../base/files.ts";
import { changes, stopSignal } from "../../base/follow.ts";
import { lockHolder, tryLock } from "../../base/lock.ts";
import { print } from "../../base/output.ts";
import { handOver } from "../../base/ownership.ts";
import { type ProcessTag, pidOf } from "../../base/processes.ts";
import { SECOND, timestamp } from "../../base/time.ts";
import { RESIDENT_METHOD, removeHeartbeat, writeHeartbeat } from "../agents/heartbeat.ts";
import { UNATTENDED_VARIABLE } from "../agents/routes.ts";
import { type Actor, liveSessionOf } from "../agents/sessions.ts";
import { MAX_LAUNCHES, takeLaunch, whyPollerHolds } from "../mail/launches.ts";
import { inboxDir, stateDir } from "../pool/pool.ts";

/** Within the time after which a lock whose holder cannot be seen counts as abandoned. */
const RENEW_MS = 3 * SECOND;
const KILL_GRACE_MS = 3 * SECOND;

export interface PollerOptions {
  command: string;
  repo: string;
  intervalMs: number;
  /** One tick, and the launch that it makes. */
  isOnce: boolean;
  output: "terminal" | "log" | "quiet";
}

function lockPath({ pool, id }: Actor): string {
  return join(stateDir(pool, id), "poller.lock");
}

export function pollerLogPath({ pool, id }: Actor): string {
  return join(stateDir(pool, id), "poller.log");
}

export function runningPoller(actor: Actor): ProcessTag | undefined {
  return lockHolder(lockPath(actor));
}

/** Starts the command in a process group of its own, so that stopping the poller ends all of it. */
function launch(actor: Actor, { command, repo, output }: PollerOptions, env: NodeJS.ProcessEnv): ChildProcess {
  const { pool, id } = actor;
  const log = output === "log" ? openSync(pollerLogPath(actor), "a", 0o600) : undefined;
  if (log !== undefined) handOver(pollerLogPath(actor));
  const identity = {
    [UNATTENDED_VARIABLE]: "1",
    AGENTCHUTE_AGENT_ID: id,
    AGENTCHUTE_CONTROL_REPO: pool.controlRepo,
    AGENTCHUTE_LOOP_DIR: pool.loopDir,
  };
  const child = spawn("/bin/sh", ["-c", command], {
    cwd: repo,
    env: { ...env, ...identity },
    detached: true,
    stdio: ["ignore", log ?? "inherit", log ?? "inherit"],
  });
  if (log !== undefined) closeSync(log);
  return child;
}

/** @throws {Failure} If the agent has a poller already, unless this is a single tick, which then has nothing to do. */
export async function runPoller(actor: Actor, options: PollerOptions, env: NodeJS.ProcessEnv): Promise<void> {
  const { pool, id } = actor;
  const { intervalMs, isOnce, output } = options;
  makeDirectory(stateDir(pool, id));
  const lock = tryLock(lockPath(actor));
  if (!lock && isOnce) return;
  if (!lock) throw new Failure(`Cannot poll for "${id}": process ${pidOf(runningPoller(actor) ?? "0")} already does`);

  const say = (text: string) => {
    if (output === "log") appendLog(pollerLogPath(actor), text);
    if (output === "terminal") print(`${timestamp()} ${text}`);
  };
  const [stop, startedAt] = [stopSignal(), Date.now()];
  let running: ChildProcess | undefined;
  let [beatAt, hasLaunched, wasHeld] = [-Infinity, false, false];
  try {
    for await (const _ of changes([inboxDir(pool, id)], { stop, rescanMs: isOnce ? 250 : RENEW_MS })) {
      lock.confirm();
      if (performance.now() - beatAt >= intervalMs) {
        writeHeartbeat(pool, id, RESIDENT_METHOD, intervalMs, isOnce ? undefined : startedAt);
        beatAt = performance.now();
      }
      // An open session reads its own mail, and a second model under its id would take that from it.
      const mayLaunch = !running && !(isOnce && hasLaunched) && !liveSessionOf(pool, id);
      const number = mayLaunch && takeLaunch(actor, intervalMs);
      const held = mayLaunch && !number ? whyPollerHolds(actor) : undefined;
      if (held && !wasHeld) say(`not starting ${id}: ${held}`);
      wasHeld = held !== undefined;
      if (number) {
        say(`starting ${id}${number > 1 ? ` again for the same work (${number} of ${MAX_LAUNCHES})` : ""}`);
        hasLaunched = true;
        running = launch(actor, options, env);
        void problemOf(running).then((outcome = "exit 0") => {
          running = undefined;
          say(`${id} ended: ${outcome}`);
        });
      }
      if (isOnce && !running) break;
    }
  } catch (error) {
    if (output === "log") say(describeError(error));
    throw error;
  } finally {
    if (running?.pid) await endGroup(running.pid, "SIGTERM", KILL_GRACE_MS);
    if (!isOnce) removeHeartbeat(pool, id);
    lock.release();
  }
}
