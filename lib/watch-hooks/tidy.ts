import { join } from "node:path";
import { removeOld, removeOldDrafts } from "../base/files.ts";
import { HOUR } from "../base/time.ts";
import { forgetOldWork } from "../work/guards/upkeep.ts";
import { pruneIfDue } from "../work/versions/prune.ts";
import { deleteOldMail } from "./mailbox.ts";
import { agentOf, entryFolder, forgetEnded, idsOf, listEntries } from "./registry.ts";
import type { Settings } from "./settings.ts";
import { clearStateLocks } from "./state-locks.ts";
import { statedPath } from "./stated-summaries.ts";

/** Clears away what long-gone sessions and killed hooks left. It runs as a session starts or ends, and at no tool call. */
export function tidy(settings: Settings): void {
  forgetEnded(settings);
  const listedAt = Date.now();
  // In this order, a session that ends meanwhile is on one list or both.
  const [live, ended] = [listEntries(settings), listEntries(settings, "ended")];
  const entries = [...live.entries, ...ended.entries];
  const known = new Set([...entries.flatMap((entry) => [agentOf(entry), ...idsOf(entry)]), ...live.unreadable]);
  deleteOldMail(settings, known);
  clearStateLocks(settings);
  removeOldDrafts(entryFolder(settings));
  removeOld(join(settings.state, "deliveries"), HOUR, (name) => !known.has(name.replace(/\.json$/, "")));
  removeOld(statedPath(settings), HOUR, () => true);
  // An entry that `/clear` renames during the listing can be missed, so the latest work is never swept.
  forgetOldWork(settings, known, listedAt - HOUR);
  pruneIfDue(settings);
}
