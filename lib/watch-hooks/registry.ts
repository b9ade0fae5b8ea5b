/** The entries in `sessions/`, which multi-agent-watch shares with us, and those kept in `ended/` for a resume. */
import { renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../base/errors.ts";
import { ageOfFile, listDirectory, makeDirectory, readDisposableJson, removeFile, replaceJson } from "../base/files.ts";
import { type Lock, withLock } from "../base/lock.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { SESSION_ID } from "../clients/event.ts";
import { log, type Settings } from "./settings.ts";
import { lockPath } from "./state-locks.ts";

const entrySchema = schema((z) => {
  const text = z.nullish(z.string());
  const id = z.string().check(z.regex(SESSION_ID));
  const flag = z.optional(z.boolean());
  return z.looseObject({
    session_id: id,
    repo_key: z.string(),
    last_heartbeat_epoch: z.number(),
    cwd: text,
    host: text,
    transcript_path: text,
    started_at: text,
    known_others_csv: text,
    summary: text,
    watchers: z.nullish(z.array(z.string())),

    // The rest are ours alone.
    /** The id under which the agent first registered. Its edits and claims hang on this. */
    agent_id: z.optional(id),
    /** The id whose start is its name, where another session has come back under `agent_id`. */
    label: z.optional(id),
    /** Its one name, while the front door serves it, and the others that still reach it. */
    name: z.optional(z.string()),
    other_names: z.optional(z.array(z.string())),
    /** It has a shared record, as those from before there was one do not. */
    is_recorded: flag,
    /** Ids from before a `/clear`, under which mail may still lie. */
    former_ids: z.optional(z.array(id)),
    client: text,
    client_process: text,
    client_is_shared: flag,
    git_dir: text,
    /** The git folder that all worktrees share. */
    repository: text,
    /** The branch and commit that the agent last knew of. */
    head: text,
    /** What `readReftableMark` gave when git was last asked for that. */
    head_mark: text,
    /** A git command of the agent's own is under way. */
    moves_head: flag,
    knows_commands: flag,
    summary_attempts: z.optional(z.number()),
  });
});
export type Entry = Parsed<typeof entrySchema>;

type EntryFolder = "sessions" | "ended";

export function entryFolder({ state }: Settings, folder: EntryFolder = "sessions"): string {
  return join(state, folder);
}

function entryPath({ state }: Settings, id: string, folder: EntryFolder = "sessions"): string {
  return `${state}/${folder}/${id}.json`;
}

function listIds(settings: Settings, folder: EntryFolder): string[] {
  return listDirectory(entryFolder(settings, folder))
    .filter((name) => name.endsWith(".json"))
    .map((name) => name.slice(0, -".json".length))
    .filter((id) => SESSION_ID.test(id));
}

export function agentOf(entry: Entry): string {
  return entry.agent_id ?? entry.session_id;
}

/** Every id under which the agent may have mail, oldest first. */
export function idsOf(entry: Entry): string[] {
  return [...(entry.former_ids ?? []), entry.session_id];
}

/** The entry of session `id`, unless it is missing or does not parse. */
export function readEntry(settings: Settings, id: string, folder: EntryFolder = "sessions"): Entry | undefined {
  const entry = ignoring(["EISDIR", "EACCES"], () => readDisposableJson(entryPath(settings, id, folder), entrySchema));
  if (!entry || entry.session_id === id) return entry;
  // `renameEntry` changes only the file's name, so that no crash can leave an agent with two entries or none.
  return { ...entry, session_id: id, agent_id: agentOf(entry), former_ids: idsOf(entry) };
}

/** The entries on a folder, and the ids of the files there that do not parse. */
export function listEntries(
  settings: Settings,
  folder: EntryFolder = "sessions",
): { entries: Entry[]; unreadable: string[] } {
  const entries: Entry[] = [];
  const unreadable: string[] = [];
  for (const id of listIds(settings, folder)) {
    const entry = readEntry(settings, id, folder);
    if (entry) entries.push(entry);
    else unreadable.push(id);
  }
  return { entries, unreadable };
}

/** Runs `work` on the latest entry of session `id`, while nobody else can change it. */
export function withEntry<T>(settings: Settings, id: string, work: (entry: Entry | undefined, lock: Lock) => T): T {
  return withLock(
    lockPath(settings.state, `session-${id}`),
    (lock) => work(readEntry(settings, id), lock),
    settings.lockWaitMs,
  );
}

export function writeEntry(settings: Settings, entry: Entry, lock: Lock): void {
  makeDirectory(entryFolder(settings));
  replaceJson(entryPath(settings, entry.session_id), entry, { lock });
}

/** Sets the fields that `change` gives, and returns the new entry. A session that has gone stays gone. */
export function updateEntry(
  settings: Settings,
  id: string,
  change: (entry: Entry) => Partial<Entry>,
): Entry | undefined {
  return withEntry(settings, id, (entry, lock) => {
    const changed = entry && { ...entry, ...change(entry) };
    if (changed) writeEntry(settings, changed, lock);
    return changed;
  });
}

/** Hands the entry of session `from` to session `to`, whose lock the caller holds. */
export function renameEntry(settings: Settings, from: string, to: string): void {
  withEntry(settings, from, (entry) => entry && renameSync(entryPath(settings, from), entryPath(settings, to)));
}

/** Takes an entry off the roster. Its file's time then says when the session ended. */
export function retireEntry(settings: Settings, id: string, lock: Lock): void {
  makeDirectory(entryFolder(settings, "ended"));
  utimesSync(entryPath(settings, id), new Date(), new Date());
  lock.confirm();
  renameSync(entryPath(settings, id), entryPath(settings, id, "ended"));
}

/** Removes a file that does not parse, once it is too old to be a write in progress. */
export function purgeUnreadable(settings: Settings, id: string): void {
  const isStale = () => (ageOfFile(entryPath(settings, id)) ?? 0) > settings.staleMs;
  if (!isStale()) return;
  withEntry(settings, id, (entry) => !entry && isStale() && removeFile(entryPath(settings, id)));
  log(settings, `removed the entry of ${id}, which did not parse`);
}

/** Forgets the sessions that ended longer ago than mail is kept. */
export function forgetEnded(settings: Settings): void {
  const paths = listIds(settings, "ended").map((id) => entryPath(settings, id, "ended"));
  for (const path of paths) if ((ageOfFile(path) ?? 0) > settings.inboxTtlMs) removeFile(path);
}
