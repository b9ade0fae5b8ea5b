/** Pokes peers that have sat on their mail, going by registrations and file names alone. */

import { join } from "node:path";
import { describeError, Failure } from "../../base/errors.ts";
import { appendLog, statAt } from "../../base/files.ts";
import { schema } from "../../base/schema.ts";
import { formatAge, HOUR, MINUTE, SECOND, timestamp } from "../../base/time.ts";
import { isOnThisHost, isRemote, listRegistrations, type Registration, unseenMs } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { type InboxEntry, listInbox } from "../mail/inbox.ts";
import { timeOfStamp } from "../pool/dialect.ts";
import { lockState, type Pool, stateFile } from "../pool/pool.ts";
import { whyUnreachable } from "./poke.ts";

/** How long a peer must have gone unseen, and its oldest message unread. */
const DEFAULT_THRESHOLDS = { "stale-threshold": 5 * MINUTE, "message-age-threshold": 90 * SECOND };
type Thresholds = typeof DEFAULT_THRESHOLDS;

const pokesSchema = schema((z) => z.object({ oldest: z.string(), count: z.number(), at: z.number() }));
const pokesFile = stateFile("pokes.json", pokesSchema);

function ageOf({ stamp, path }: InboxEntry): number {
  const sentAt = stamp ? Date.parse(timeOfStamp(stamp)) : statAt(path)?.mtimeMs;
  return Math.abs(Date.now() - (sentAt ?? Date.now()));
}

function whyLeftAlone(peer: Registration, oldest: InboxEntry, thresholds: Thresholds): string | undefined {
  const { "stale-threshold": staleMs, "message-age-threshold": messageAgeMs } = thresholds;
  const { id, status, restartAt } = peer;
  if (restartAt && restartAt > Date.now()) return `deferring ${id}: it restarts at ${timestamp(restartAt)}`;
  if (!restartAt && status === "exhausted") return `deferring ${id}: it is exhausted`;
  if (!restartAt && status === "offline") return `skipping ${id}: it is offline`;
  if (unseenMs(peer) < staleMs) return `skipping ${id}: it was seen ${formatAge(unseenMs(peer))} ago`;
  if (ageOf(oldest) < messageAgeMs) return `skipping ${id}: its mail is ${formatAge(ageOf(oldest))} old`;
  return peer.wakeTarget ? undefined : `skipping ${id}: it has no wake target`;
}

/** Takes the turn to poke `id`, which all sweepers share. For one stuck message, the wait doubles from a minute to an hour. */
function takeTurn(pool: Pool, id: string, oldest: string): boolean {
  using lock = lockState(pool, id, "pokes");
  const last = pokesFile.read({ pool, id });
  const count = last?.oldest === oldest ? last.count : 0;
  if (last && count > 0 && Math.abs(Date.now() - last.at) < Math.min(HOUR, MINUTE * 2 ** (count - 1))) return false;
  pokesFile.write({ pool, id }, { oldest, count: count + 1, at: Date.now() }, lock);
  return true;
}

async function attendTo(pool: Pool, peer: Registration, thresholds: Thresholds, env: NodeJS.ProcessEnv) {
  const [oldest] = listInbox(pool, peer.id).unread;
  if (!oldest) return undefined;
  const reason = whyLeftAlone(peer, oldest, thresholds);
  if (reason) return reason;
  if (!takeTurn(pool, peer.id, oldest.filename)) return `skipping ${peer.id}: it was poked a short while ago`;
  const problem = await whyUnreachable(pool, peer, env, true);
  if (problem) throw new Failure(problem);
  return `poked ${peer.id}`;
}

/** Looks once at each of the actor's peers on this host, and notes in `watchdog.log` what it did about those with mail. */
export async function pokeIdlePeers({ pool, id }: Actor, env: NodeJS.ProcessEnv, thresholds = DEFAULT_THRESHOLDS) {
  for (const peer of listRegistrations(pool).filter((one) => one.id !== id && isOnThisHost(one) && !isRemote(one))) {
    const failed = (error: unknown) => `poke ${peer.id} failed: ${describeError(error)}`;
    const line = await attendTo(pool, peer, thresholds, env).catch(failed);
    if (line) appendLog(join(pool.loopDir, "watchdog.log"), line);
  }
}
