/** Finds what is old and no longer needed. Unread mail, and the mail behind a reply still owed, never is. */
import { lstatSync } from "node:fs";
import { dirname, join } from "node:path";
import { eachReporting } from "../../base/errors.ts";
import { DRAFT_PREFIX, isPresent, listDirectory, removeFile, removeIfEmpty } from "../../base/files.ts";
import { HOUR } from "../../base/time.ts";
import { listShelf, type Shelf, type ShelvedFile } from "../mail/archive.ts";
import type { Ask } from "../mail/asked.ts";
import { forgetAsk, listAsks, shelveClosedAsks } from "../mail/asked.ts";
import { isInHand, readLedger } from "../mail/owed.ts";
import { clearReading, isAbandonedReading, isReadingFolder } from "../mail/reading.ts";
import { inboxDir, type Pool, poolFolder } from "../pool/pool.ts";
import { tasksAskedBy } from "../tasks/list.ts";
import { isOpen } from "../tasks/task.ts";
import { ownersOf, retireAbsent } from "./retire.ts";

export interface Pruned {
  archived: number;
  malformed: number;
  temporary: number;
  asks: number;
  agents: number;
}

/** The drafts that killed writers left. A young one may belong to a write in progress. */
export function leftoverDrafts(pool: Pool, olderThanMs = HOUR): string[] {
  const folders = [
    poolFolder(pool, "agents"),
    ...ownersOf(pool, "inbox").map((id) => join(poolFolder(pool, "inbox"), id)),
    ...ownersOf(pool, "state").flatMap((id) =>
      [id, `${id}/asked`, `${id}/answered`].map((name) => join(poolFolder(pool, "state"), name)),
    ),
  ];
  const drafts = folders.flatMap((folder) =>
    listDirectory(folder).flatMap((name) => (name.startsWith(DRAFT_PREFIX) ? join(folder, name) : [])),
  );
  return drafts.filter((path) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats?.isFile() && Math.abs(Date.now() - stats.mtimeMs) > Math.max(olderThanMs, HOUR);
  });
}

function clearDeadReadings(pool: Pool): void {
  for (const id of ownersOf(pool, "inbox")) {
    const inbox = join(poolFolder(pool, "inbox"), id);
    const readings = listDirectory(inbox)
      .map((name) => name.replace(/\.lock$/, ""))
      .filter(isReadingFolder);
    for (const name of readings) if (isAbandonedReading(join(inbox, name))) clearReading(join(inbox, name));
  }
}

/** The archived `files` that no reply still owed needs. An agent whose ledger cannot be read may need any of its own. */
function withoutOwed(pool: Pool, files: ShelvedFile[], report: (problem: string) => void): ShelvedFile[] {
  const owedNames = (id: string) =>
    new Set(
      readLedger(pool, id)
        .filter(isInHand)
        .map((ask) => ask.original_filename),
    );
  const readers = new Set(files.map(({ to }) => to));
  const owed = new Map(eachReporting(readers, (id) => [id, owedNames(id)] as const, report));
  return files.filter(({ to, filename }) => owed.get(to)?.has(filename) === false);
}

export interface Retention {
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
    if (at < cap.files) bytes += lstatSync(path, { throwIfNoEntry: false })?.size ?? 0;
    return at >= cap.files || bytes > cap.bytes;
  });
}

/** The notes of `id` that nothing can come of: settled, never delivered, or for an agent that has been forgotten. */
function spentAsks(pool: Pool, id: string, { olderThanMs, cap }: Retention, report: (problem: string) => void): Ask[] {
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
export function prune(pool: Pool, retention: Retention, isDryRun: boolean, report: (problem: string) => void): Pruned {
  const { olderThanMs, absenceMs = Infinity } = retention;
  // A check records an ask before archiving it, so ledgers that are read after the listing know every ask in it.
  const archived = withoutOwed(pool, expiredOn(pool, "archive", retention), report);
  const malformed = expiredOn(pool, "malformed", retention);
  const drafts = leftoverDrafts(pool, olderThanMs);
  function pruneAsks(id: string): number {
    const asks = spentAsks(pool, id, retention, report);
    for (const { message_id } of isDryRun ? [] : asks) forgetAsk(pool, id, message_id);
    if (!isDryRun) shelveClosedAsks(pool, id);
    return asks.length;
  }
  const asks = eachReporting(ownersOf(pool, "state"), pruneAsks, report).reduce((sum, count) => sum + count, 0);
  if (!isDryRun) {
    for (const { path, filename } of [...archived, ...malformed]) {
      removeFile(path);
      if (path.endsWith(`/${filename}`)) removeIfEmpty(dirname(path));
    }
    drafts.forEach(removeFile);
    clearDeadReadings(pool);
  }
  const agents = retireAbsent(pool, { idleMs: olderThanMs, busyMs: absenceMs }, isDryRun, report);
  return { archived: archived.length, malformed: malformed.length, temporary: drafts.length, asks, agents };
}
