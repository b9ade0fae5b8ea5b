/** Forgets agents that have long gone: their registration, their inbox and their own files. */
import { lstatSync, rmdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { eachReporting, succeeds } from "../../base/errors.ts";
import { listDirectory, removeFile, removeIfEmpty } from "../../base/files.ts";
import { DAY } from "../../base/time.ts";
import { isPolled } from "../agents/heartbeat.ts";
import { PERSON_VENDOR, readRegistration, registeredIds, registrationPath } from "../agents/registration.ts";
import { type Actor, liveSessionOf } from "../agents/sessions.ts";
import { transitDir } from "../agents/transit.ts";
import { hasLiveRunner } from "../agents/writers.ts";
import { shelveNow } from "../mail/archive.ts";
import { listInbox } from "../mail/inbox.ts";
import { isInHand, readLedger } from "../mail/owed.ts";
import { hasInbox, inboxDir, isAgentId, type Pool, poolFolder, stateDir } from "../pool/pool.ts";

/** However short the age that was asked for, an agent that was here today may be back. */
const SHORTEST_ABSENCE_MS = DAY;

export interface Absence {
  /** For an agent with no mail unread, in transit or owed an answer. */
  idleMs: number;
  /** For any other. Its unread mail is archived. */
  busyMs: number;
}

/** The ids that have a real folder in `folder`. */
export function ownersOf(pool: Pool, folder: "inbox" | "state"): string[] {
  const isFolder = (id: string) => lstatSync(join(poolFolder(pool, folder), id)).isDirectory();
  return listDirectory(poolFolder(pool, folder)).filter((id) => isAgentId(id) && isFolder(id));
}

function absenceOf({ pool, id }: Actor): number {
  const agent = readRegistration(pool, id);
  if ((agent?.restartAt ?? 0) > Date.now() || liveSessionOf(pool, id) || isPolled(pool, id) || hasLiveRunner(pool, id))
    return 0;
  // A date in the future counts as now: nothing is deleted on the word of a clock that was set back.
  const seenAt = agent?.lastSeen ?? Math.max(...[inboxDir(pool, id), stateDir(pool, id)].map(timeOfChange));
  return Date.now() - seenAt;
}

function timeOfChange(path: string): number {
  return statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
}

function isDue(actor: Actor, { idleMs, busyMs }: Absence): boolean {
  const { pool, id } = actor;
  const absence = absenceOf(actor);
  if (absence < Math.max(idleMs, SHORTEST_ABSENCE_MS)) return false;
  const { unread, misnamed, skipped } = listInbox(pool, id);
  const waiting = unread.length + misnamed.length + listDirectory(transitDir(pool, id)).length;
  if (skipped.length > 0) return false;
  if (waiting === 0 && !readLedger(pool, id).some(isInHand)) return true;
  return absence >= busyMs && readRegistration(pool, id)?.vendor !== PERSON_VENDOR;
}

/** Says whether it did. The inbox goes first and only if it is empty, so mail that has just come stops the rest. */
function retire({ pool, id }: Actor, mayArchive: boolean): boolean {
  const { unread, misnamed, abandonedReadings } = listInbox(pool, id);
  for (const path of mayArchive ? [...unread.map((entry) => entry.path), ...misnamed] : [])
    shelveNow(pool, "archive", id, path);
  abandonedReadings.forEach(removeIfEmpty);
  if (hasInbox(pool, id) && !succeeds(["ENOTEMPTY", "EEXIST"], () => rmdirSync(inboxDir(pool, id)))) return false;
  removeFile(registrationPath(pool, id));
  rmSync(stateDir(pool, id), { recursive: true, force: true });
  return true;
}

/** Gives the number of agents that were forgotten, or with `isDryRun` would be. */
export function retireAbsent(
  pool: Pool,
  absence: Absence,
  isDryRun: boolean,
  report: (problem: string) => void,
): number {
  const ids = new Set([...registeredIds(pool), ...ownersOf(pool, "inbox"), ...ownersOf(pool, "state")]);
  function attend(id: string): boolean {
    const actor = { pool, id };
    return isDue(actor, absence) && (isDryRun || retire(actor, absenceOf(actor) >= absence.busyMs));
  }
  return eachReporting(ids, attend, report).filter(Boolean).length;
}
