/** Keeps an idle agent looking alive to its peers, and marks it offline once it has gone. */

import { join } from "node:path";
import { makeDirectory, readDisposableJson, removeFile, replaceJson } from "../../base/files.ts";
import { selfCommand, startDetached } from "../../base/launch.ts";
import { type Lock, lockHolder, tryLock } from "../../base/lock.ts";
import { thisMachine } from "../../base/platform.ts";
import { livenessOf, processTag } from "../../base/processes.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { formatAge, MINUTE, SECOND, timestamp } from "../../base/time.ts";
import { type Pool, stateDir } from "../pool/pool.ts";
import { actorFlags, enrol, markSeen, readUsableRegistration, updateRegistration } from "./registration.ts";

const BEAT_MS = 30 * SECOND;

/** Gives a function to call every few seconds. It writes twice a minute. */
export function presenceKeeper(pool: Pool, id: string): () => void {
  const since = Date.now();
  let known = readUsableRegistration(pool, id);
  let beatAt = 0;
  return () => {
    if (Math.abs(Date.now() - beatAt) < BEAT_MS) return;
    beatAt = Date.now();
    const agent = readUsableRegistration(pool, id);
    const last = known;
    // agentchute deletes registrations that it takes for dead.
    if (agent) markSeen(pool, agent);
    else if (last) enrol(pool, id, { ...last, wake: () => last });
    known = agent ?? last;
    // Without a wake target, only a heartbeat tells agentchute that the id is in use. A poller's is left alone.
    const heartbeat = readHeartbeat(pool, id);
    const isOurs = heartbeat?.method === WAITER_METHOD || whyStale(heartbeat) !== undefined;
    if (!known?.wakeTarget && isOurs) writeHeartbeat(pool, id, WAITER_METHOD, BEAT_MS, since);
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
type Heartbeat = Parsed<typeof heartbeatSchema>;

function heartbeatPath(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "poller.json");
}

export function readHeartbeat(pool: Pool, id: string): Heartbeat | undefined {
  return readDisposableJson(heartbeatPath(pool, id), heartbeatSchema);
}

/** With `residentSince`, this process's start, the heartbeat counts only while this process lives. */
export function writeHeartbeat(
  pool: Pool,
  id: string,
  method: string,
  intervalMs: number,
  residentSince?: number,
): void {
  makeDirectory(stateDir(pool, id));
  replaceJson(heartbeatPath(pool, id), {
    agent_id: id,
    method,
    host: thisMachine().name,
    pid: process.pid,
    interval_seconds: Math.ceil(intervalMs / SECOND),
    last_seen: timestamp(),
    started_at: residentSince === undefined ? "0001-01-01T00:00:00Z" : timestamp(residentSince),
    process: residentSince === undefined ? "" : processTag(),
  });
}

export function removeHeartbeat(pool: Pool, id: string): void {
  removeFile(heartbeatPath(pool, id));
}

/** How long `heartbeat` stays fresh. */
export function freshnessMs(heartbeat: Heartbeat): number {
  return Math.max(2 * MINUTE, 3 * heartbeat.interval_seconds * SECOND);
}

/** The tag of the process whose death ends `heartbeat`, if there is one. */
export function writerOf({ process: tag, method, host, pid }: Heartbeat): string | undefined {
  // agentchute's own poller leaves only its pid.
  return tag ?? (method === RESIDENT_METHOD && host === thisMachine().name && pid ? processTag(pid) : undefined);
}

/** Why `heartbeat` is no sign of life, or `undefined` if it is fresh. */
export function whyStale(heartbeat: Heartbeat | undefined): string | undefined {
  if (!heartbeat) return "there is no poller heartbeat";
  const age = Date.now() - Date.parse(heartbeat.last_seen);
  if (!(age >= -CLOCK_SKEW_MS)) return "the poller heartbeat is not dated in the past";
  if (age > freshnessMs(heartbeat)) return `the poller heartbeat is ${formatAge(age)} old`;
  const writer = writerOf(heartbeat);
  return writer && livenessOf(writer) === "dead" ? `the poller (process ${heartbeat.pid}) has ended` : undefined;
}

/** Whether something will start `id` for its mail. */
export function isPolled(pool: Pool, id: string): boolean {
  const heartbeat = readHeartbeat(pool, id);
  if (!heartbeat || heartbeat.method === WAITER_METHOD) return false;
  // A step of the clock spoils the date of a heartbeat until the next one.
  return livenessOf(heartbeat.process ?? "") === "alive" || !whyStale(heartbeat);
}

// The locks that give an agent's terminal one writer: its runner, or the typist of its tmux pane.

type Writer = "runner" | "typist";

const writerLock = (pool: Pool, id: string, writer: Writer) => join(stateDir(pool, id), `${writer}.lock`);

/** Makes this process the `writer` of `id`, unless it has one. */
export function lockWriter(pool: Pool, id: string, writer: Writer): Lock | undefined {
  makeDirectory(stateDir(pool, id));
  return tryLock(writerLock(pool, id, writer));
}

/** Whether a runner of ours serves `id`. It goes by pid and start time, so a killed one does not count. */
export function hasLiveRunner(pool: Pool, id: string): boolean {
  return lockHolder(writerLock(pool, id, "runner")) !== undefined;
}

export function hasPaneTypist(pool: Pool, id: string): boolean {
  return lockHolder(writerLock(pool, id, "typist")) !== undefined;
}

/** Starts the pane's typist in the background unless it runs. Says whether there is one. */
export async function ensurePaneTypist(pool: Pool, id: string, env: NodeJS.ProcessEnv): Promise<boolean> {
  return hasPaneTypist(pool, id) || startDetached([...selfCommand("chute"), "cue-pane", ...actorFlags(pool, id)], env);
}
