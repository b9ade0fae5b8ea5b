/** Finds what is old and no longer needed. Unread mail, and the mail behind a reply still owed, never is. */

import { lstatSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { eachReporting, type Log, succeeds } from "../../base/errors.ts";
import {
  DRAFT_PREFIX,
  isPresent,
  linkStatAt,
  listDirectory,
  removeFile,
  removeIfEmpty,
  statAt,
} from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import { DAY, HOUR, SECOND } from "../../base/time.ts";
import { holderOf, isPolled } from "../agents/presence.ts";
import {
  PERSON_VENDOR,
  type Registration,
  readRegistration,
  registeredIds,
  registrationPath,
  transitDir,
} from "../agents/registration.ts";
import { type Actor, liveSessionOf } from "../agents/sessions.ts";
import { listShelf, type Shelf, type ShelvedFile, shelveNow } from "../mail/archive.ts";
import { type Ask, forgetAsk, listAsks, shelveClosedAsks } from "../mail/asked.ts";
import { clearReading, isAbandonedReading, isReadingFolder, listInbox } from "../mail/inbox.ts";
import { isInHand, readLedger } from "../mail/owed.ts";
import { listHomePools } from "../pool/discovery.ts";
import {
  dormantPath,
  endDormancy,
  hasInbox,
  inboxDir,
  isAgentId,
  listedIds,
  POOL_FOLDERS,
  type Pool,
  poolFolder,
  stateDir,
} from "../pool/pool.ts";
import { isOpen, markDormantIfDone, tasksAskedBy } from "../tasks/task.ts";

/** The drafts that killed writers left. A young one may belong to a write in progress. */
export function leftoverDrafts(pool: Pool, olderThanMs = HOUR): string[] {
  const own = ownersOf(pool, "state").flatMap((id) =>
    ["", "asked", "answered"].map((name) => join(stateDir(pool, id), name)),
  );
  const folders = [poolFolder(pool, "agents"), ...ownersOf(pool, "inbox").map((id) => inboxDir(pool, id)), ...own];
  const drafts = folders.flatMap((folder) =>
    listDirectory(folder).flatMap((name) => (name.startsWith(DRAFT_PREFIX) ? join(folder, name) : [])),
  );
  return drafts.filter((path) => {
    const stats = linkStatAt(path);
    return stats?.isFile() && Math.abs(Date.now() - stats.mtimeMs) > Math.max(olderThanMs, HOUR);
  });
}

function clearDeadReadings(pool: Pool): void {
  for (const inbox of ownersOf(pool, "inbox").map((id) => inboxDir(pool, id))) {
    const names = listDirectory(inbox).map((name) => name.replace(/\.lock$/, ""));
    for (const path of names.filter(isReadingFolder).map((name) => join(inbox, name)))
      if (isAbandonedReading(path)) clearReading(path);
  }
}

/** The archived `files` that no reply still owed needs. An agent whose ledger cannot be read may need any of its own. */
function withoutOwed(pool: Pool, files: ShelvedFile[], report: Log): ShelvedFile[] {
  const owedBy = (id: string) => readLedger(pool, id).flatMap((ask) => (isInHand(ask) ? ask.original_filename : []));
  const readers = new Set(files.map(({ to }) => to));
  const owed = new Map(eachReporting(readers, (id) => [id, new Set(owedBy(id))] as const, report));
  return files.filter(({ to, filename }) => owed.get(to)?.has(filename) === false);
}

interface Retention {
  olderThanMs: number;
  /** How long an agent is kept for the mail that it has left unread or unanswered. Default: for ever. */
  absenceMs?: number;
  /** Past either of these, the oldest files on a shelf go early. */
  cap?: { files: number; bytes: number };
}

function expiredOn(pool: Pool, shelf: Shelf, { olderThanMs, cap }: Retention): ShelvedFile[] {
  const cutoff = Date.now() - olderThanMs;
  const newestFirst = listShelf(pool, shelf).sort((a, b) => b.shelvedAt - a.shelvedAt);
  let bytes = 0;
  return newestFirst.filter(({ shelvedAt, path }, at) => {
    if (shelvedAt <= cutoff || !cap) return shelvedAt <= cutoff;
    if (at < cap.files) bytes += linkStatAt(path)?.size ?? 0;
    return at >= cap.files || bytes > cap.bytes;
  });
}

/** The notes of `id` that nothing can come of: settled, never delivered, or for an agent that has been forgotten. */
function spentAsks(pool: Pool, id: string, { olderThanMs, cap }: Retention, report: Log): Ask[] {
  const tasks = tasksAskedBy({ pool, id }, { isAll: true, report });
  const ageOf = ({ sent_at }: Ask) => Date.now() - Date.parse(sent_at);
  const settled = tasks.filter(
    (task) => !isOpen(task) || task.stage === "deferred" || !isPresent(inboxDir(pool, task.assigneeId)),
  );
  const delivered = new Set(tasks.map(({ ask }) => ask.filename));
  const undelivered = listAsks(pool, id, false).filter(({ ask }) => !delivered.has(ask.filename) && ageOf(ask) > HOUR);
  const old = settled.filter(
    ({ ask }, at) => ageOf(ask) >= olderThanMs || at < settled.length - (cap?.files ?? Infinity),
  );
  return [...old, ...undelivered].map(({ ask }) => ask);
}

/**
 * Deletes what `retention` does not keep, or with `isDryRun` only counts it. An agent whose files are damaged is
 * reported, and does not stop the rest.
 */
export function prune(pool: Pool, retention: Retention, isDryRun: boolean, report: Log) {
  // A check records an ask before archiving it, so ledgers that are read after the listing know every ask in it.
  const archived = withoutOwed(pool, expiredOn(pool, "archive", retention), report);
  const malformed = expiredOn(pool, "malformed", retention);
  const drafts = leftoverDrafts(pool, retention.olderThanMs);
  function pruneAsks(id: string): number {
    const asks = spentAsks(pool, id, retention, report);
    for (const { message_id } of isDryRun ? [] : asks) forgetAsk(pool, id, message_id);
    if (!isDryRun) shelveClosedAsks(pool, id);
    return asks.length;
  }
  const total = (ids: Iterable<string>, count: (id: string) => number) =>
    eachReporting(ids, count, report).reduce((sum, one) => sum + one, 0);
  const asks = total(ownersOf(pool, "state"), pruneAsks);
  if (!isDryRun) {
    for (const { path, filename } of [...archived, ...malformed]) {
      removeFile(path);
      if (path.endsWith(`/${filename}`)) removeIfEmpty(dirname(path));
    }
    drafts.forEach(removeFile);
    clearDeadReadings(pool);
  }
  const ids = new Set([...registeredIds(pool), ...ownersOf(pool, "inbox"), ...ownersOf(pool, "state")]);
  const agents = total(ids, (id) => Number(retireIfDue({ pool, id }, retention, isDryRun)));
  return { archived: archived.length, malformed: malformed.length, temporary: drafts.length, asks, agents };
}

// Forgets agents that have long gone: their registration, their inbox and their own files.

/** However short the age that was asked for, an agent that was here today may be back. */
const SHORTEST_ABSENCE_MS = DAY;

/** The ids that have a real folder in `folder`. */
function ownersOf(pool: Pool, folder: "inbox" | "state"): string[] {
  const isFolder = (id: string) => lstatSync(join(poolFolder(pool, folder), id)).isDirectory();
  return listDirectory(poolFolder(pool, folder)).filter((id) => isAgentId(id) && isFolder(id));
}

function absenceOf({ pool, id }: Actor, agent: Registration | undefined): number {
  const isExpected = (agent?.restartAt ?? 0) > Date.now() || isPolled(pool, id);
  if (isExpected || liveSessionOf(pool, id) || holderOf({ pool, id }, "runner")) return 0;
  // A date in the future counts as now: nothing is deleted on the word of a clock that was set back.
  return Date.now() - (agent?.lastSeen ?? Math.max(...[inboxDir(pool, id), stateDir(pool, id)].map(timeOfChange)));
}

const timeOfChange = (path: string) => statAt(path)?.mtimeMs ?? 0;

/** Says whether it forgot the agent, or with `isDryRun` would. One that has left mail is kept for `absenceMs`, and a person for ever. */
function retireIfDue(actor: Actor, { olderThanMs, absenceMs = Infinity }: Retention, isDryRun: boolean): boolean {
  const { pool, id } = actor;
  const agent = readRegistration(pool, id);
  const absence = absenceOf(actor, agent);
  if (absence < Math.max(olderThanMs, SHORTEST_ABSENCE_MS)) return false;
  const { unread, misnamed, skipped, abandonedReadings } = listInbox(pool, id);
  const left = [...unread.map(({ path }) => path), ...misnamed];
  const isBusy = left.length + listDirectory(transitDir(pool, id)).length > 0 || readLedger(pool, id).some(isInHand);
  if (skipped.length > 0 || (isBusy && (absence < absenceMs || agent?.vendor === PERSON_VENDOR))) return false;
  if (isDryRun) return true;

  for (const path of left) shelveNow(pool, "archive", id, path);
  abandonedReadings.forEach(removeIfEmpty);
  // The inbox goes first and only if it is empty, so mail that has just come stops the rest.
  if (hasInbox(pool, id) && !succeeds(["ENOTEMPTY", "EEXIST"], () => rmdirSync(inboxDir(pool, id)))) return false;
  removeFile(registrationPath(pool, id));
  rmSync(stateDir(pool, id), { recursive: true, force: true });
  return true;
}

// Keeps the pools in our own folder within bounds. Nobody will run `gc` there, so hooks do.

const RETENTION: Retention = { olderThanMs: 30 * DAY, absenceMs: 90 * DAY, cap: { files: 20_000, bytes: 256 * MIB } };
/** An agent is waiting for the hook. The pools that are left get their turn another time. */
const BUDGET_MS = SECOND;

function removeIfDeserted(pool: Pool): void {
  const isUnused = POOL_FOLDERS.every((name) => listDirectory(poolFolder(pool, name)).length === 0);
  if (!isUnused || Date.now() - timeOfChange(poolFolder(pool, "agents")) < RETENTION.olderThanMs) return;
  // This fails if an agent has just arrived.
  const isEmpty = succeeds(["ENOTEMPTY", "EEXIST", "ENOENT"], () => rmdirSync(poolFolder(pool, "inbox")));
  if (isEmpty) rmSync(pool.controlRepo, { recursive: true, force: true });
}

/** Prunes `own` and then, as time allows, the others. */
export function pruneHomePools(own: Pool, report: Log): void {
  const deadline = performance.now() + BUDGET_MS;
  const others = listHomePools().filter(({ loopDir }) => loopDir !== own.loopDir);
  const first = Math.floor(Math.random() * others.length);
  function attend(pool: Pool): void {
    if (performance.now() > deadline) return;
    prune(pool, RETENTION, false, report);
    for (const id of listedIds(pool)) markDormantIfDone({ pool, id });
    for (const id of listDirectory(dormantPath(pool)))
      if (!isPresent(join(poolFolder(pool, "inbox"), id))) endDormancy(pool, id);
    removeIfDeserted(pool);
  }
  eachReporting([own, ...others.slice(first), ...others.slice(0, first)], attend, report);
}
