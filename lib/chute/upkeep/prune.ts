/** Finds what is old and no longer needed. Unread mail, and the mail behind a reply still owed, never is. */
import { lstatSync, rmdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { eachReporting, ignoring } from "../../errors.ts";
import { DRAFT_PREFIX, listDirectory, removeFile } from "../../files.ts";
import { HOUR } from "../../time.ts";
import { listShelf, type Shelf, type ShelvedFile } from "../mail/archive.ts";
import { forgetAsk } from "../mail/asked.ts";
import { owedReplies } from "../mail/owed.ts";
import { clearReading, isAbandonedReading, isReadingFolder } from "../mail/reading.ts";
import { isAgentId, type Pool, poolFolder } from "../pool/pool.ts";
import { tasksAskedBy } from "../tasks/list.ts";

export interface Pruned {
  archived: number;
  malformed: number;
  temporary: number;
  asks: number;
}

function ownersOf(pool: Pool, folder: "inbox" | "state"): string[] {
  const isFolder = (id: string) => lstatSync(join(poolFolder(pool, folder), id)).isDirectory();
  return listDirectory(poolFolder(pool, folder)).filter((id) => isAgentId(id) && isFolder(id));
}

/** The drafts that killed writers left. A young one may belong to a write in progress. */
export function leftoverDrafts(pool: Pool, olderThanMs = HOUR): string[] {
  const folders = [
    poolFolder(pool, "agents"),
    ...ownersOf(pool, "inbox").map((id) => join(poolFolder(pool, "inbox"), id)),
    ...ownersOf(pool, "state").flatMap((id) =>
      [id, `${id}/asked`].map((name) => join(poolFolder(pool, "state"), name)),
    ),
  ];
  const drafts = folders.flatMap((folder) =>
    listDirectory(folder).flatMap((name) => (name.startsWith(DRAFT_PREFIX) ? join(folder, name) : [])),
  );
  return drafts.filter((path) => {
    const stats = lstatSync(path, { throwIfNoEntry: false });
    return stats?.isFile() && Date.now() - stats.mtimeMs > Math.max(olderThanMs, HOUR);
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
  const owedNames = (id: string) => new Set(owedReplies(pool, id).map((ask) => ask.original_filename));
  const readers = new Set(files.map(({ to }) => to));
  const owed = new Map(eachReporting(readers, (id) => [id, owedNames(id)] as const, report));
  return files.filter(({ to, filename }) => owed.get(to)?.has(filename) === false);
}

/**
 * Deletes what has been of no use for `olderThanMs`, or with `isDryRun` only counts it. An agent whose files are damaged
 * is reported, and does not stop the rest.
 */
export function prune(pool: Pool, olderThanMs: number, isDryRun: boolean, report: (problem: string) => void): Pruned {
  const cutoff = Date.now() - olderThanMs;
  const oldOn = (shelf: Shelf) => listShelf(pool, shelf).filter(({ shelvedAt }) => shelvedAt <= cutoff);
  // A check records an ask before archiving it, so ledgers that are read after the listing know every ask in it.
  const archived = withoutOwed(pool, oldOn("archive"), report);
  const malformed = oldOn("malformed");
  const drafts = leftoverDrafts(pool, olderThanMs);
  const oldAnsweredAsks = (id: string) =>
    tasksAskedBy({ pool, id }, { isAll: true, report })
      .filter(
        ({ stage, ask }) => ["done", "cancelled", "deferred"].includes(stage) && Date.parse(ask.sent_at) <= cutoff,
      )
      .map(({ ask }) => ({ id, ask }));
  const asks = eachReporting(ownersOf(pool, "state"), oldAnsweredAsks, report).flat();
  if (!isDryRun) {
    for (const { path, filename } of [...archived, ...malformed]) {
      removeFile(path);
      if (path.endsWith(`/${filename}`)) ignoring(["ENOTEMPTY", "ENOENT"], () => rmdirSync(dirname(path)));
    }
    drafts.forEach(removeFile);
    for (const { id, ask } of asks) forgetAsk(pool, id, ask.message_id);
    clearDeadReadings(pool);
  }
  return { archived: archived.length, malformed: malformed.length, temporary: drafts.length, asks: asks.length };
}
