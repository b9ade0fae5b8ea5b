import { dirname, relative, resolve } from "node:path";
import { realPath } from "../../base/checkout.ts";
import type { HookEvent } from "../../clients/host.ts";
import { type Place, placeOf } from "../../watch-hooks/roster.ts";

export const MAX_PATH_LENGTH = 4096;

/** Files by their checkout, and their paths from the top of that. */
export interface Targets {
  place: Place;
  paths: string[];
}

/** The files that an edit tool's call changes. One that is in no repository counts only under the session's folder. */
export function targetsOf({ tool, cwd }: HookEvent): Targets[] {
  const places = new Map<string, Place>();
  const targets = new Map<string, Targets>();
  for (const name of tool?.paths ?? []) {
    if (name.length > MAX_PATH_LENGTH || name.includes("\0")) continue;
    const file = realPath(resolve(cwd, name));
    const around = places.get(dirname(file)) ?? placeOf(dirname(file));
    places.set(dirname(file), around);
    const place = around.repository ? around : { repo_key: realPath(cwd) };
    const path = relative(place.repo_key, file);
    if (/^(\.\.|\.git)?(\/|$)/.test(path)) continue;
    if (!targets.has(place.repo_key)) targets.set(place.repo_key, { place, paths: [] });
    targets.get(place.repo_key)?.paths.push(path);
  }
  return [...targets.values()];
}
