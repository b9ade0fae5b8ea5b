/** `stamps/<name>.checked`: the small files that a hook or a command last found valid, so that zod sees only what has changed. */

import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { quietly } from "../base/errors.ts";
import { replaceFile } from "../base/files.ts";
import { launcherWords } from "../base/launch.ts";
import { rememberChecksIn } from "../base/schema.ts";
import { homePath } from "./home.ts";
import { stampFolder } from "./stamp.ts";

const MOST_KEPT = 24;

function load(path: string, stamp: number): [string, string][] {
  const [built, entries] = JSON.parse(readFileSync(path, "utf8"));
  return built === stamp ? [...new Map<string, string>(entries)] : [];
}

/** Runs `work` with the cache called `name`. Trouble with that costs only time. */
export async function withCheckCache<T>(name: string, work: () => Promise<T>): Promise<T> {
  const path = join(stampFolder(), `${name}.checked`);
  // Another build may have other schemas.
  const stamp = statSync(launcherWords().at(-1) ?? "").ctimeMs;
  const before = new Map(quietly(() => load(path, stamp)));
  const known = new Map(before);
  rememberChecksIn(known);
  const result = await work().finally(() => rememberChecksIn(undefined));
  const kept = [...known].slice(-MOST_KEPT);
  // Where no session is on record, nothing of ours is to be created.
  const isDue = kept.some(([key]) => !before.has(key)) && existsSync(homePath("agents"));
  if (isDue) quietly(() => replaceFile(path, JSON.stringify([stamp, kept])));
  return result;
}
