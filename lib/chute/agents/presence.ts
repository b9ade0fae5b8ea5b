/** Keeps an idle agent looking alive to its peers, and marks it offline once it has gone. */

import { join } from "node:path";
import { selfCommand, startDetached } from "../../base/launch.ts";
import { type Lock, lockHolder, tryLock } from "../../base/lock.ts";
import { thisMachine } from "../../base/platform.ts";
import { livenessOf, type ProcessTag, processTag } from "../../base/processes.ts";
import { schema } from "../../base/schema.ts";
import { formatAge, MINUTE, SECOND, timestamp } from "../../base/time.ts";
import { type Pool, stateDir, stateFile } from "../pool/pool.ts";
import { actorFlags, enrol, markSeen, readUsableRegistration, updateRegistration } from "./registration.ts";
import type { Actor } from "./sessions.ts";

const BEAT_MS = 30 * SECOND;

/** Gives a function to call every few seconds. It writes twice a minute. */
export function presenceKeeper(pool: Pool, id: string): () => void {
  let known = readUsableRegistration(pool, id);
  let beatAt = 0;
  return () => {
    if (Math.abs(Date.now() - beatAt) < BEAT_MS) return;
    beatAt = Date.now();
    const agent = readUsableRegistration(pool, id);
    known = agent ?? known;
    if (agent) markSeen(pool, agent);
    // agentchute deletes registrations that it takes for dead.
    else if (known) enrol(pool, id, { ...known, wake: { wakeMethod: known.wakeMethod, wakeTarget: known.wakeTarget } });
    // Without a wake target, only a heartbeat tells agentchute that the id is in use. A poller's is left alone.
    const { method, problem } = judgeHeartbeat({ pool, id });
    if (!known?.wakeTarget && (problem || method === WAITER_METHOD)) beat({ pool, id }, WAITER_METHOD, BEAT_MS, true);
  };
}

export function markOffline(pool: Pool, id: string): void {
  updateRegistration(pool, id, (agent) => agent && { ...agent, status: "offline" as const });
}

// `state/<id>/poller.json`: the sign that something looks in an agent's inbox at intervals.

/** The method of a poller that stays running, so that its death ends the heartbeat at once. */
export const RESIDENT_METHOD = "poller-run";
/** The method by which a session's waiter shows that its id is in use. */
const WAITER_METHOD = "chute-waiter";
const CLOCK_SKEW_MS = 2 * SECOND;
/** How agentchute writes a time that is not set. */
export const NEVER = "0001-01-01T00:00:00Z";

const heartbeatSchema = schema((z) =>
  z.looseObject({
    agent_id: z.string(),
    method: z.string(),
    host: z.optional(z.string()),
    pid: z.optional(z.number()),
    interval_seconds: z.number(),
    last_seen: z.string(),
    /** Our addition: the tag of the process that must live for the heartbeat to count, or empty. */
    process: z.optional(z.string()),
  }),
);
export const heartbeatFile = stateFile("poller.json", heartbeatSchema);

/** With `isResident`, the heartbeat counts only while this process lives. */
export function beat(actor: Actor, method: string, intervalMs: number, isResident = false): void {
  heartbeatFile.write(actor, {
    agent_id: actor.id,
    method,
    host: thisMachine().name,
    pid: process.pid,
    interval_seconds: Math.ceil(intervalMs / SECOND),
    last_seen: timestamp(),
    started_at: isResident ? timestamp(performance.timeOrigin) : NEVER,
    process: isResident ? processTag() : "",
  });
}

/** The `heartbeat` of `actor`, with the `problem` if it is no sign of life. The `writer` is the process whose death ends it. */
export function judgeHeartbeat(actor: Actor) {
  const heartbeat = heartbeatFile.read(actor);
  if (!heartbeat) return { problem: "there is no poller heartbeat" };
  const { method, host, pid, interval_seconds, last_seen } = heartbeat;
  const ageMs = Date.now() - Date.parse(last_seen);
  const limitMs = Math.max(2 * MINUTE, 3 * interval_seconds * SECOND);
  // agentchute's own poller leaves only its pid.
  const isOriginals = method === RESIDENT_METHOD && host === thisMachine().name;
  const writer = heartbeat.process ?? (isOriginals && pid ? processTag(pid) : "");
  const problem =
    (!(ageMs >= -CLOCK_SKEW_MS) && "the poller heartbeat is not dated in the past") ||
    (ageMs > limitMs && `the poller heartbeat is ${formatAge(ageMs)} old`) ||
    (livenessOf(writer) === "dead" ? `the poller (process ${pid}) has ended` : undefined);
  return { heartbeat, method, ageMs, limitMs, writer, problem };
}

/** Whether something will start `id` for its mail. */
export function isPolled(pool: Pool, id: string): boolean {
  const { heartbeat, problem } = judgeHeartbeat({ pool, id });
  if (!heartbeat || heartbeat.method === WAITER_METHOD) return false;
  // A step of the clock spoils the date of a heartbeat until the next one.
  return !problem || livenessOf(heartbeat.process ?? "") === "alive";
}

// The processes that stay running for an agent. A lock makes each the only one of its kind, and shows that it lives.

type Role = "runner" | "typist" | "poller";

const roleLock = ({ pool, id }: Actor, role: Role) => join(stateDir(pool, id), `${role}.lock`);

/** Gives this process the `role` for `actor`, unless another has it. */
export function takeRole(actor: Actor, role: Role): Lock | undefined {
  return tryLock(roleLock(actor, role));
}

/** The process of ours that has the `role`. It goes by pid and start time, so a killed one does not count. */
export function holderOf(actor: Actor, role: Role): ProcessTag | undefined {
  return lockHolder(roleLock(actor, role));
}

/** Starts the typist of the agent's tmux pane in the background unless it runs. Says whether there is one. */
export async function ensurePaneTypist(pool: Pool, id: string, env: NodeJS.ProcessEnv): Promise<boolean> {
  if (holderOf({ pool, id }, "typist")) return true;
  return startDetached([...selfCommand("chute"), "cue-pane", ...actorFlags(pool, id)], env);
}
