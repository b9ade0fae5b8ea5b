/** `stamps/<name>.checked`: the small files that a hook or a command last found valid, so that zod sees only what has changed. */

import { existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { makeDirectory, replaceFile } from "../base/files.ts";
import { launcherWords } from "../base/launch.ts";
import { rememberChecksIn } from "../base/schema.ts";
import { homePath } from "./home.ts";
import { stampFolder } from "./stamp.ts";

const MOST_KEPT = 24;

/** Another build may have other schemas. */
function buildStamp(): string {
  return String(statSync(launcherWords().at(-1) ?? "").ctimeMs);
}

function load(path: string, stamp: string): [string, string][] {
  try {
    const [built, entries] = JSON.parse(readFileSync(path, "utf8"));
    return built === stamp ? [...new Map<string, string>(entries)] : [];
  } catch {
    return [];
  }
}

/** Runs `work` with the cache called `name`. Trouble with that costs only time. */
export async function withCheckCache<T>(name: string, work: () => Promise<T>): Promise<T> {
  const [path, stamp] = [join(stampFolder(), `${name}.checked`), buildStamp()];
  const before = new Map(load(path, stamp));
  const known = new Map(before);
  rememberChecksIn(known);
  const result = await work().finally(() => rememberChecksIn(undefined));
  const kept = [...known].slice(-MOST_KEPT);
  try {
    // Where no session is on record, nothing of ours is to be created.
    if (kept.some(([key]) => !before.has(key)) && existsSync(homePath("agents"))) {
      makeDirectory(stampFolder());
      replaceFile(path, JSON.stringify([stamp, kept]));
    }
  } catch {
    // A sandbox or a full disk.
  }
  return result;
}
