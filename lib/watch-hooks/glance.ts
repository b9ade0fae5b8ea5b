/**
 * `roster.json`: who is where, for hooks among many sessions, which would otherwise read every entry at every event. It is
 * a cache. An arrival, a departure or a move ends it at once, and a death when it grows old.
 */
import { join } from "node:path";
import { ageOfFile, listDirectory, makeDirectory, readDisposableJson, removeFile, replaceFile } from "../base/files.ts";
import { schema } from "../base/schema.ts";
import { SECOND } from "../base/time.ts";
import { type Entry, entryFolder } from "./registry.ts";
import { attempt, type Settings } from "./settings.ts";

/** Reading this many entries costs less than keeping the cache. */
const FEW_SESSIONS = 12;
const FRESH_MS = 15 * SECOND;

const glanceSchema = schema((z) => z.object({ listing: z.string(), entries: z.custom<Entry[]>(Array.isArray) }));

function glancePath({ own }: Settings): string {
  return join(own, "roster.json");
}

/** The names of the entries' files, if there are many. */
function listingOf(settings: Settings): string | undefined {
  const names = listDirectory(entryFolder(settings)).filter((name) => name.endsWith(".json"));
  return names.length > FEW_SESSIONS ? names.join() : undefined;
}

/**
 * Who is there, with only their ids, names and places to be relied on. `readAll` gives them in full, and is called only
 * among few sessions or when the cache is out of date.
 */
export function glance(settings: Settings, readAll: () => Entry[]): Entry[] {
  const listing = listingOf(settings);
  if (!listing) return readAll();
  const isFresh = (ageOfFile(glancePath(settings)) ?? Infinity) < FRESH_MS;
  const stored = isFresh ? readDisposableJson(glancePath(settings), glanceSchema) : undefined;
  if (stored?.listing === listing) return stored.entries;

  const roster = readAll();
  const entries = roster.map(({ session_id, agent_id, label, name, repo_key, repository }) => ({
    session_id,
    agent_id,
    label,
    name,
    repo_key,
    repository,
  }));
  attempt(settings, () => {
    makeDirectory(settings.own);
    replaceFile(glancePath(settings), JSON.stringify({ listing, entries }));
  });
  return roster;
}

/** Call it when a session has moved or changed its name. */
export function endGlance(settings: Settings): void {
  removeFile(glancePath(settings));
}
