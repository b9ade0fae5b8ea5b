/** Watchers are listed on the entry of the session that they watch, and hear of it through their inboxes. */
import { post } from "./mailbox.ts";
import { agentOf, type Entry, idsOf, updateEntry } from "./registry.ts";
import { nameOf } from "./roster.ts";
import type { Settings } from "./settings.ts";

export function isWatching(watcher: Entry, watched: Entry): boolean {
  return idsOf(watcher).some((id) => watched.watchers?.includes(id));
}

/** Starts or stops a subscription, and says whether the watched session was still there. */
export function setWatching(settings: Settings, watcher: Entry, watched: Entry, isOn: boolean): boolean {
  const changed = updateEntry(settings, watched.session_id, ({ watchers }) => {
    const others = (watchers ?? []).filter((id) => !idsOf(watcher).includes(id));
    return { watchers: isOn ? [...others, watcher.session_id] : others };
  });
  return changed !== undefined;
}

/** Tells those in `roster` who watch `watched`. `news` completes a sentence that starts with its name. */
export function tellWatchers(settings: Settings, watched: Entry, roster: Entry[], news: string): void {
  const sender = { from: `watch:${watched.session_id.slice(0, 8)}`, from_cwd: watched.cwd ?? "" };
  const text = `Session ${nameOf(agentOf(watched), roster)} ${news}`;
  const watchers = roster.filter((entry) => entry.session_id !== watched.session_id && isWatching(entry, watched));
  for (const watcher of watchers) post(settings, watcher.session_id, sender, text);
}
