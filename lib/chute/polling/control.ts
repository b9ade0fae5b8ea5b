/** Starts, describes and stops an agent's background poller. */
import { Failure, ignoring, TimedOut } from "../../base/errors.ts";
import { removeFile } from "../../base/files.ts";
import { changes } from "../../base/follow.ts";
import { selfCommand, startDetached } from "../../base/launch.ts";
import { lineage, livenessOf, type ProcessTag, pidOf } from "../../base/processes.ts";
import { MINUTE, SECOND } from "../../base/time.ts";
import {
  freshnessMs,
  RESIDENT_METHOD,
  readHeartbeat,
  removeHeartbeat,
  whyStale,
  writerOf,
} from "../agents/heartbeat.ts";
import { readUsableRegistration } from "../agents/registration.ts";
import { actorFlags } from "../agents/routes.ts";
import type { Actor } from "../agents/sessions.ts";
import { backoffPath, whyPollerHolds } from "../mail/launches.ts";
import { stateDir } from "../pool/pool.ts";
import { livenessOfAgent } from "../wake/liveness.ts";
import { type PollerOptions, pollerLogPath, runningPoller } from "./poller.ts";

const PATIENCE_MS = 10 * SECOND;

async function comesTrue({ pool, id }: Actor, condition: () => boolean): Promise<boolean> {
  try {
    for await (const _ of changes([stateDir(pool, id)], { timeoutMs: PATIENCE_MS, rescanMs: 50 }))
      if (condition()) break;
    return true;
  } catch (error) {
    if (error instanceof TimedOut) return false;
    throw error;
  }
}

/** Starts a poller unless the agent would notice mail without one. Says what it did. */
export async function ensurePoller(
  actor: Actor,
  { command, repo, intervalMs }: Pick<PollerOptions, "command" | "repo" | "intervalMs">,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  const { pool, id } = actor;
  const isPolling = () => !whyStale(readHeartbeat(pool, id));
  const agent = readUsableRegistration(pool, id);
  if (isPolling()) return `${id} is already polled for`;
  const liveness = agent && (await livenessOfAgent(pool, agent, env));
  if (liveness?.isLive) return `${id} needs no poller: ${liveness.detail}`;

  const launch = ["--repo", repo, "--interval", `${intervalMs}ms`, "--command", command];
  const words = ["poller", "run", "--log", ...actorFlags(pool, id), ...launch];
  if ((await startDetached([...selfCommand(), ...words], env)) && (await comesTrue(actor, isPolling))) {
    return `Started a poller for ${id}; "chute poller stop --as ${id}" ends it`;
  }
  throw new Failure(`Cannot start a poller for "${id}": no heartbeat came; see "${pollerLogPath(actor)}"`);
}

function goDuration(milliseconds: number): string {
  const seconds = `${Math.max(0, Math.floor((milliseconds % MINUTE) / SECOND))}s`;
  return milliseconds >= MINUTE ? `${Math.floor(milliseconds / MINUTE)}m${seconds}` : seconds;
}

/** The output of `poller status --json`. */
export function pollerStatus({ pool, id }: Actor) {
  const heartbeat = readHeartbeat(pool, id);
  const problem = whyStale(heartbeat);
  if (!heartbeat) return { agent: id, fresh: false, error: problem };
  const { method, host, pid, interval_seconds, last_seen } = heartbeat;
  const [age, threshold] = [Date.now() - Date.parse(last_seen) || 0, freshnessMs(heartbeat)].map(goDuration);
  return {
    agent: id,
    fresh: !problem,
    error: problem,
    method,
    host,
    pid,
    interval_seconds,
    last_seen,
    age,
    threshold,
    held: whyPollerHolds({ pool, id }),
  };
}

/** agentchute's poller holds no lock and leaves only a pid, which some other program may have by now. */
async function originalPoller({ pool, id }: Actor): Promise<ProcessTag | undefined> {
  const heartbeat = readHeartbeat(pool, id);
  const tag = heartbeat?.method === RESIDENT_METHOD ? writerOf(heartbeat) : undefined;
  if (!tag || livenessOf(tag) !== "alive") return undefined;
  for await (const { args } of lineage(pidOf(tag))) return args.join(" ").includes(" poller run") ? tag : undefined;
  return undefined;
}

/** Ends the poller and whatever it launched. Says whether there was one. */
export async function stopPoller(actor: Actor): Promise<boolean> {
  const poller = runningPoller(actor) ?? (await originalPoller(actor));
  if (poller) {
    const refuse = (reason: string) => new Failure(`Cannot stop the poller of "${actor.id}" (${poller}): ${reason}`);
    if (livenessOf(poller) === "unseen") throw refuse("it runs on another host, or outside this sandbox");
    ignoring(["ESRCH"], () => process.kill(pidOf(poller), "SIGTERM"));
    if (!(await comesTrue(actor, () => livenessOf(poller) === "dead"))) throw refuse("it did not end on SIGTERM");
    removeHeartbeat(actor.pool, actor.id);
  }
  removeFile(backoffPath(actor));
  return poller !== undefined;
}
