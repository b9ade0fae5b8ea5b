/** Everything that is shown of a session, gathered for the roster and for `status`. */
import { describeError } from "../errors.ts";
import { stillOpen, unsettledEdits } from "./guards/edits.ts";
import { type Claim, listOpenRecords, readClaims, workRecordsOf } from "./guards/work-records.ts";
import { agentOf, type Entry } from "./registry.ts";
import { nameOf, type Place, placeOf, silenceOf } from "./roster.ts";
import type { Settings } from "./settings.ts";
import { readBranch } from "./worktrees.ts";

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
    branch: place.git_dir ? readBranch(place.git_dir) : undefined,
    edited: [],
    claims: [],
  };
}

/** The profiles of `entries`. Git runs once for each checkout with edits, and `report` hears of one that cannot be read. */
export async function profilesOf(
  settings: Settings,
  entries: Entry[],
  roster: Entry[],
  report: (problem: string) => void,
): Promise<Profile[]> {
  const profiles = entries.map((entry) => outlineOf(settings, entry, roster));
  for (const [root, place] of new Map(profiles.map(({ place }) => [place.repo_key, place]))) {
    const residents = profiles.filter((profile) => profile.place.repo_key === root);
    const here = new Map(residents.map((profile) => [agentOf(profile.entry), profile]));
    const work = workRecordsOf(settings, place);
    try {
      const edits = unsettledEdits(listOpenRecords(work), root).filter(({ agent }) => here.has(agent));
      const latestFirst = (await stillOpen(place, edits)).sort((a, b) => b.at - a.at);
      for (const { agent, path } of latestFirst) here.get(agent)?.edited.push(path);
      for (const claim of readClaims(work)) here.get(claim.agent)?.claims.push(claim);
    } catch (error) {
      report(describeError(error));
    }
  }
  return profiles;
}
