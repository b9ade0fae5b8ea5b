/**
 * Keeps an overview up to date at little cost. Folders are watched, and what no watch can tell, or would tell too
 * often, is felt for on a short timer: a death, a record's change beyond its heartbeat, a folder that appears.
 */
import { existsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ignoring } from "../../../errors.ts";
import { changes } from "../../../follow.ts";
import { hostNamed } from "../../../hosts/all.ts";
import { livenessOf, pidOf } from "../../../processes.ts";
import { alertOfDialog } from "../../../session/alerts.ts";
import { type Dated, journalPath } from "../../../session/journal.ts";
import type { Place } from "../../../session/place.ts";
import { hasNoTerminalLeft, listKeys, readAgent, recordPath, recordsFolder } from "../../../session/record.ts";
import { trueStateOf } from "../../../session/state.ts";
import { SECOND } from "../../../time.ts";
import { type Overview, takeOverview } from "../overview.ts";
import { openTimeline, RECENT_BYTES } from "../timeline.ts";

const TICK_MS = 600;
const RESCAN_MS = 30 * SECOND;
/** The rest after a reading, in which a burst of changes gathers into one. */
const REST_MS = 250;
const KEPT_ENTRIES = 500;

export interface Reading {
  overview: Overview;
  traffic: Dated[];
}

function stampOf(path: string): string {
  const stats = ignoring(["ENOTDIR", "EACCES"], () => statSync(path, { throwIfNoEntry: false }));
  return `${stats?.ino} ${stats?.mtimeMs} ${stats?.size}`;
}

/** Makes a function that says whether a session record has changed since its last call, in more than its heartbeat. */
function recordsFeeler(): () => boolean {
  let [folderStamp, known] = ["", new Map<string, { stamp: string; essence: string }>()];
  return () => {
    const [before, folderBefore] = [known, folderStamp];
    folderStamp = stampOf(recordsFolder());
    if (folderStamp === folderBefore) return false;
    known = new Map(
      listKeys().map((key) => {
        const [stamp, last] = [stampOf(recordPath(key)), before.get(key)];
        return [
          key,
          last?.stamp === stamp ? last : { stamp, essence: JSON.stringify({ ...readAgent(key), seen_at: 0 }) },
        ];
      }),
    );
    return known.size !== before.size || [...known].some(([key, { essence }]) => before.get(key)?.essence !== essence);
  };
}

function hasChangedState({ rows, scope }: Overview): boolean {
  return rows.some(({ agent, state }) => {
    if (!agent || state === "ended") return false;
    if (state === "needs-you") return trueStateOf(agent, scope.env).state !== state;
    // On Linux this link is there until the process dies, and looking for it costs a fraction of a proof.
    const seemsAlive = existsSync(`/proc/${pidOf(agent.client)}/root`);
    return (!seemsAlive && livenessOf(agent.client) === "dead") || hasNoTerminalLeft(agent);
  });
}

/** The folders to watch for `overview`, and those that are not there yet and whose coming no watch would tell. */
function foldersOf({ paths, rows, scope }: Overview): { present: string[]; missing: string[] } {
  const hosts = [...new Set(rows.flatMap(({ agent }) => agent?.host ?? []))];
  const all = new Set([...paths, ...hosts.flatMap((host) => hostNamed(host).ownReportFolder?.(scope.env) ?? [])]);
  const present = new Set([...all].filter((path) => existsSync(path)));
  return { present: [...present], missing: [...all].filter((path) => !present.has(path) && !all.has(dirname(path))) };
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
  /** A command writes several files in turn, so one more reading follows the last change that a watch tells. */
  let readingsDue = 0;
  let resume = () => {};

  const watching = async () => {
    for await (const _ of changes(() => folders.present, { stop, rescanMs: RESCAN_MS })) {
      readingsDue = 2;
      resume();
      await sleep(REST_MS);
    }
    resume();
  };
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

  const watched = watching();
  for (let isNew = true; !stop.aborted; ) {
    if (isNew) {
      traffic = [...traffic, ...timeline.read()].slice(-KEPT_ENTRIES);
      if (!stop.aborted) onReading({ overview, traffic });
    } else {
      onTick();
    }
    for (const { agent, state } of overview.rows) if (agent && state === "needs-you") await alertOfDialog(agent, env);
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, TICK_MS);
      resume = () => {
        clearTimeout(timer);
        resolve();
      };
    });
    isNew = !stop.aborted && (isStale() || readingsDue > 0);
    if (!isNew) continue;
    [readingsDue, takenAt] = [Math.max(0, readingsDue - 1), Date.now()];
    overview = await takeOverview(place, env);
    folders = foldersOf(overview);
  }
  await watched;
}
