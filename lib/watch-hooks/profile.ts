/** Everything that is shown of a session, gathered for the roster and for `status`. */

import { branchOf } from "../base/checkout.ts";
import { describeError } from "../base/errors.ts";
import { type Claim, readClaims, workRecordsOf } from "../work/guards/work-records.ts";
import { currentWork } from "../work/versions/look.ts";
import { agentOf, type Entry } from "./registry.ts";
import { nameOf, type Place, placeOf, silenceOf } from "./roster.ts";
import type { Settings } from "./settings.ts";

/** Among more than these, git is run only where its files show that it has been used. */
const FEW_CHECKOUTS = 3;

export interface Profile {
  entry: Entry;
  name: string;
  place: Place;
  /** An idle session has a stale heartbeat and a living process. */
  state: "active" | "idle";
  branch: string | undefined;
  /** Its uncommitted files, the latest first. */
  edited: string[];
  claims: Claim[];
}

/** The profile of `entry` without its edits and claims, which costs no look at the work or at git. */
export function outlineOf(settings: Settings, entry: Entry, roster: Entry[]): Profile {
  const place = entry.client ? entry : { ...placeOf(entry.repo_key), repo_key: entry.repo_key };
  return {
    entry,
    name: nameOf(agentOf(entry), roster),
    place,
    state: silenceOf(entry) > settings.staleMs ? "idle" : "active",
    branch: place.git_dir ? branchOf(place.git_dir) : undefined,
    edited: [],
    claims: [],
  };
}

/** The profiles of `entries`. Git runs at most once for each checkout with edits, and `report` hears of one that cannot be read. */
export async function profilesOf(
  settings: Settings,
  entries: Entry[],
  roster: Entry[],
  report: (problem: string) => void,
): Promise<Profile[]> {
  const profiles = entries.map((entry) => outlineOf(settings, entry, roster));
  const places = new Map(profiles.map(({ place }) => [place.repo_key, place]));
  const claims = new Map<string, Claim[]>();
  for (const [root, place] of places) {
    const residents = profiles.filter((profile) => profile.place.repo_key === root);
    const here = new Map(residents.map((profile) => [agentOf(profile.entry), profile]));
    const work = workRecordsOf(settings, place);
    try {
      const files = currentWork(
        settings,
        place,
        ({ editors }) => editors.some(({ agent }) => here.has(agent)),
        places.size > FEW_CHECKOUTS,
      );
      const edits = files.flatMap(({ path, editors }) => editors.map(({ agent, at }) => ({ agent, at, path })));
      for (const { agent, path } of edits.sort((a, b) => b.at - a.at)) here.get(agent)?.edited.push(path);
      for (const profile of residents) profile.edited = [...new Set(profile.edited)];
      claims.set(work.key, claims.get(work.key) ?? readClaims(work));
      for (const claim of claims.get(work.key) ?? []) here.get(claim.agent)?.claims.push(claim);
    } catch (error) {
      report(describeError(error));
    }
  }
  return profiles;
}
