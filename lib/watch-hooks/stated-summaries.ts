/** Summaries that a sandboxed shell could not write to the state folder. Each waits in our own for its session's next hook. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { listDirectory, makeDirectory, readText, removeFile, replaceFile } from "../base/files.ts";
import type { Entry } from "./registry.ts";
import type { Settings } from "./settings.ts";

export function statedPath({ own }: Settings, id = ""): string {
  return join(own, "summaries", id);
}

export function leaveStated(settings: Settings, id: string, summary: string): void {
  makeDirectory(statedPath(settings));
  replaceFile(statedPath(settings, id), summary);
}

/** Hands the waiting summary of session `id` to `store`, if there is one. */
export function takeStated(settings: Settings, id: string, store: (summary: string) => void): void {
  const summary = existsSync(statedPath(settings, id)) && readText(statedPath(settings, id));
  if (!summary) return;
  store(summary);
  removeFile(statedPath(settings, id));
}

/** `entries` with the summaries that wait. */
export function withStated(settings: Settings, entries: Entry[]): Entry[] {
  const waiting = existsSync(statedPath(settings)) ? listDirectory(statedPath(settings)) : [];
  return entries.map((entry) =>
    waiting.includes(entry.session_id)
      ? { ...entry, summary: readText(statedPath(settings, entry.session_id)) ?? entry.summary }
      : entry,
  );
}
