/** `state/<id>/poller-backoff.json`: keeps a launch that leaves the work undone from being repeated at every tick. */
import { join } from "node:path";
import * as z from "zod/mini";
import { readDisposableJson, replaceJson } from "../../files.ts";
import { schema } from "../../schema.ts";
import type { Standing } from "../mail/standing.ts";
import { type Pool, stateDir } from "../pool/pool.ts";

export const MAX_LAUNCHES = 5;

const backoffSchema = schema(() => z.looseObject({ work: z.string(), launches: z.number(), not_before: z.number() }));

export function backoffPath(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "poller-backoff.json");
}

/** Sums up the work, or is empty if there is none. An ask is the same work before and after it is read. */
function fingerprint({ unread, owed, misnamed }: Standing): string {
  const names = [...unread.map(({ filename }) => filename), ...owed.map((ask) => ask.original_filename), ...misnamed];
  return names.length > 0 ? `${names.length} ${names.sort()[0]} ${names.at(-1)}` : "";
}

/**
 * Counts a launch for the work in `standing` and gives its number, or gives `undefined` if none is due. The same work waits
 * twice as long each time, and gets `MAX_LAUNCHES` in all. Call it only while holding the poller's lock.
 */
export function takeLaunch(pool: Pool, standing: Standing, intervalMs: number): number | undefined {
  const [path, work] = [backoffPath(pool, standing.id), fingerprint(standing)];
  const last = work ? readDisposableJson(path, backoffSchema) : undefined;
  const earlier = last?.work === work ? last : { launches: 0, not_before: 0 };
  if (!work || earlier.launches >= MAX_LAUNCHES || Date.now() < earlier.not_before) return undefined;
  const launches = earlier.launches + 1;
  replaceJson(path, { work, launches, not_before: Date.now() + intervalMs * 2 ** launches });
  return launches;
}
