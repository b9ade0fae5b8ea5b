/** `state/<id>/cue.json`: what has been typed into an agent's terminal, and why a cue is being held back. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { readDisposableJson, replaceJson } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { type Pool, stateDir } from "../pool/pool.ts";

const recordSchema = schema((z) =>
  z.object({
    /** The files that were unread when the last cue was typed, at `typed_at`. */
    cued: z.array(z.string()),
    typed_at: z.number(),
    /** Cues in a row that were for nothing new. */
    repeats: z.number(),
    held: z.optional(z.string()),
  }),
);
export type CueRecord = Parsed<typeof recordSchema>;

export const NO_CUES: CueRecord = { cued: [], typed_at: 0, repeats: 0 };

function recordPath(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "cue.json");
}

export function readCueRecord(pool: Pool, id: string): CueRecord {
  const path = recordPath(pool, id);
  return (existsSync(path) && readDisposableJson(path, recordSchema)) || NO_CUES;
}

/** Only the agent's one typist writes this. */
export function writeCueRecord(pool: Pool, id: string, record: CueRecord): void {
  replaceJson(recordPath(pool, id), record);
}
