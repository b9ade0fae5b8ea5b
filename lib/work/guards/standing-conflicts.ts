/** Which of the conflicts that agents were told of still stand, at a cost that a live view can bear. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import type { Profile } from "../../watch-hooks/profile.ts";
import { agentOf } from "../../watch-hooks/registry.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { listKnownConflicts } from "./deeds.ts";

const MOST_LISTED = 10;

export interface StandingConflict {
  path: string;
  pair: [Profile, Profile];
  at: number;
}

/** The last trial merge of each file and pair, which holds for as long as neither the file nor an index changes. */
const trials = new Map<string, { stamp: string; conflicts: boolean }>();

async function stillStands({ path, pair }: StandingConflict): Promise<boolean> {
  // Each edit has its own trial merge, so only a commit or a revert can have ended it unseen.
  if (pair.every(({ edited }) => edited.includes(path))) return true;
  const [one, other] = [pair[0].place, pair[1].place];
  const files = [one, other].flatMap(({ repo_key, git_dir }) => [join(repo_key, path), join(git_dir ?? "", "index")]);
  const stamp = files.map((file) => ignoring(["ENOENT", "ENOTDIR"], () => statSync(file).mtimeMs)).join();
  const key = files.join("\0");
  if (trials.get(key)?.stamp !== stamp) {
    const { trialMerge } = await import("../trial-merge.ts");
    const found = trialMerge(one.repository ?? "", [[one.repo_key, other.repo_key]], [path]);
    trials.set(key, { stamp, conflicts: found.length > 0 });
  }
  return trials.get(key)?.conflicts ?? false;
}

/** The latest conflicts between any two of `profiles`. */
export async function standingConflicts(settings: Settings, profiles: Profile[]): Promise<StandingConflict[]> {
  const byAgent = new Map(profiles.map((profile) => [agentOf(profile.entry), profile]));
  const places = new Map(profiles.flatMap(({ place }) => (place.repository ? [[place.repository, place]] : [])));
  const known = [...places.values()].flatMap((place) => listKnownConflicts(settings, place));
  const live = known.flatMap(({ path, agents, at }): StandingConflict[] => {
    const [one, other] = agents.map((agent) => byAgent.get(agent));
    return one && other && one.place.repo_key !== other.place.repo_key ? [{ path, pair: [one, other], at }] : [];
  });
  const latest = live.sort((a, b) => b.at - a.at).slice(0, MOST_LISTED);
  const verdicts = await Promise.all(latest.map(stillStands));
  return latest.filter((_, at) => verdicts[at]);
}
