/** Keeps an idle agent looking alive to its peers, and marks it offline once it has gone. */
import { SECOND } from "../../base/time.ts";
import type { Pool } from "../pool/pool.ts";
import { enrol } from "./enrol.ts";
import { readHeartbeat, WAITER_METHOD, whyStale, writeHeartbeat } from "./heartbeat.ts";
import { markSeen, readUsableRegistration, updateRegistration } from "./registration.ts";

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
