import { isPresent, makeDirectory, readDisposableJson, removeFile, replaceFile } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import type { Place } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { locked, pathIn, type WorkRecords, workRecordsOf } from "./work-records.ts";

const MAX_DEEDS = 2000;

const deedsSchema = schema((z) =>
  z.array(
    z.object({
      /** A commit's id, or a conflict as `conflictKey` spells it. */
      what: z.string(),
      agent: z.string(),
      at: z.number(),
      /** A later trial merge found no conflict. */
      is_over: z.optional(z.boolean()),
    }),
  ),
);
export type Deed = Parsed<typeof deedsSchema>[number];

export function conflictKey(path: string, agents: string[]): string {
  return JSON.stringify([path, ...agents.toSorted()]);
}

export function readDeeds(work: WorkRecords): Deed[] {
  const path = pathIn(work, "deeds.json");
  return (isPresent(path) && readDisposableJson(path, deedsSchema)) || [];
}

export function updateDeeds(work: WorkRecords, change: (deeds: Deed[]) => Deed[]): void {
  locked(work, (lock) => {
    const deeds = change(readDeeds(work)).slice(-MAX_DEEDS);
    if (deeds.length === 0) return removeFile(pathIn(work, "deeds.json"));
    makeDirectory(pathIn(work));
    replaceFile(pathIn(work, "deeds.json"), `${JSON.stringify(deeds)}\n`, { lock });
  });
}

/** The conflicts that agents have been told of, and that no later trial merge has found to be gone. */
export function listKnownConflicts(settings: Settings, place: Place): { path: string; agents: string[]; at: number }[] {
  return readDeeds(workRecordsOf(settings, place)).flatMap(({ what, at, is_over }) => {
    const [path, ...agents]: string[] = what.startsWith("[") && !is_over ? JSON.parse(what) : [];
    return path ? [{ path, agents, at }] : [];
  });
}
