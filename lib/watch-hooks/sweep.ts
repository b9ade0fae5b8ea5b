import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { DRAFT_PREFIX, listDirectory } from "../files.ts";
import { HOUR } from "../time.ts";
import { sweepLedgers } from "./guards/ledger.ts";
import { sweepLocks } from "./locks.ts";
import { sweepMail } from "./mailbox.ts";
import { agentOf, idsOf, listEntries, shelfPath, sweepEnded } from "./registry.ts";
import type { Settings } from "./settings.ts";

function removeOld(folder: string, isLitter: (name: string) => boolean): void {
  for (const name of listDirectory(folder).filter(isLitter)) {
    const path = join(folder, name);
    const writtenAt = statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (Date.now() - writtenAt > HOUR) rmSync(path, { force: true, recursive: true });
  }
}

/** Clears away what long-gone sessions and killed hooks left. It runs as a session starts or ends, and at no tool call. */
export function sweep(settings: Settings): void {
  sweepEnded(settings);
  const listedAt = Date.now();
  // In this order, a session that ends meanwhile is on one list or both.
  const [live, ended] = [listEntries(settings), listEntries(settings, "ended")];
  const entries = [...live.entries, ...ended.entries];
  const known = new Set([...entries.flatMap((entry) => [agentOf(entry), ...idsOf(entry)]), ...live.unreadable]);
  sweepMail(settings, known);
  sweepLocks(settings);
  removeOld(shelfPath(settings), (name) => name.startsWith(DRAFT_PREFIX));
  removeOld(join(settings.state, "deliveries"), (name) => !known.has(name.replace(/\.json$/, "")));
  // An entry that `/clear` renames during the listing can be missed, so the latest work is never swept.
  sweepLedgers(settings, known, listedAt - HOUR);
}
