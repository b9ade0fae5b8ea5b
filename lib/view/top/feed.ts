/**
 * Keeps an overview up to date at little cost. Folders are watched, and what no watch can tell, or would tell too
 * often, is felt for on a short timer: a death, a record's change beyond its heartbeat, a folder that appears.
 */
import { existsSync } from "node:fs";
import { alertOfDialog } from "../../agents/alerts.ts";
import { type Dated, journalPath } from "../../agents/journal.ts";
import type { Place } from "../../agents/place.ts";
import { type Overview, takeOverview } from "../overview.ts";
import { openTimeline, RECENT_BYTES } from "../timeline.ts";
import { essenceOf, foldersOf, hasChangedState, openWatch, recordsFeeler, stampOf } from "./senses.ts";

const TICK_MS = 700;
const KEPT_ENTRIES = 500;

export interface Reading {
  overview: Overview;
  traffic: Dated[];
}

/** Calls `onReading` at once and after every change, and `onTick` in between, until `stop` aborts. */
export async function follow(
  place: Place | undefined,
  { onReading, onTick }: { onReading(reading: Reading): void; onTick(): void },
  stop: AbortSignal,
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const haveRecordsChanged = recordsFeeler();
  haveRecordsChanged();
  let journalStamp = stampOf(journalPath());
  let overview = await takeOverview(place, env);
  const timeline = openTimeline(() => overview.scope, RECENT_BYTES);
  let [folders, traffic, takenAt] = [foldersOf(overview), [] as Dated[], Date.now()];
  let isDue = false;
  let resume = () => {};

  using watch = openWatch(() => {
    isDue = true;
    resume();
  });
  stop.addEventListener("abort", () => resume());
  const isStale = () => {
    const journalBefore = journalStamp;
    journalStamp = stampOf(journalPath());
    return (
      haveRecordsChanged() ||
      journalStamp !== journalBefore ||
      overview.deadlines.some((deadline) => deadline > takenAt && deadline <= Date.now()) ||
      folders.missing.some((path) => existsSync(path)) ||
      hasChangedState(overview)
    );
  };

  for (let isNew = true; !stop.aborted; ) {
    if (isNew) {
      traffic = [...traffic, ...timeline.read()].slice(-KEPT_ENTRIES);
      if (!stop.aborted) onReading({ overview, traffic });
    } else {
      onTick();
    }
    for (const { agent, state } of overview.rows) if (agent && state === "needs-you") await alertOfDialog(agent, env);
    watch.keepTo(folders.present);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, stop.aborted ? 0 : TICK_MS);
      resume = () => {
        clearTimeout(timer);
        resolve();
      };
    });
    isNew = !stop.aborted && (isStale() || isDue);
    if (!isNew) continue;
    const before = essenceOf(overview);
    [isDue, takenAt] = [false, Date.now()];
    overview = await takeOverview(place, env);
    // A command writes several files in turn, not all of them watched, so a change is followed by one more reading.
    isDue ||= essenceOf(overview) !== before;
    folders = foldersOf(overview);
  }
}
