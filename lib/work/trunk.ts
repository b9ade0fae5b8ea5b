/** The trunk: the local branch on which the team's work lands. */

import { existsSync } from "node:fs";
import type { Place } from "../agents/place.ts";
import { branchOf } from "../base/checkout.ts";
import { statAt } from "../base/files.ts";
import { askedUntilChanged } from "../base/memo.ts";
import { askBranch, commitAt, git } from "./git.ts";

/** The lock under which work lands. Its holder's `why` is the worktree. */
export const LAND_LOCK = "land";

/** The value of `crosstalk.NAME` in git's config, which a clone does not bring with it. */
export function settingOf({ repository }: Place, name: string): string | undefined {
  return (repository && git(repository, ["config", "--get", `crosstalk.${name}`], { okCode: 1 }).trim()) || undefined;
}

/** The trunk's name: `crosstalk.trunk`, else the branch of the main checkout. None outside git, or if that is detached. */
export function trunkOf(place: Place): string | undefined {
  const { repository } = place;
  return repository && (settingOf(place, "trunk") ?? branchOf(repository) ?? askBranch(repository));
}

/**
 * The commits of the worktree at `place` that the trunk lacks, newest first. With no trunk, that is all of them.
 *
 * @throws {Failure} If git cannot tell, as when the worktree is gone.
 */
export function unlandedCommits(place: Place, trunk = trunkOf(place)): string[] {
  if (!place.repository) return [];
  const landed = trunk ? [`^refs/heads/${trunk}`] : [];
  const listed = git(place.root, ["rev-list", "--ignore-missing", "HEAD", ...landed, "--"]);
  return listed.split("\n").filter(Boolean);
}

/** The commit that the trunk is at. */
export function trunkTipOf({ repository }: Place): string | undefined {
  if (!repository) return undefined;
  const times = ["config", "HEAD"].map((name) => statAt(`${repository}/${name}`)?.mtimeMs);
  const trunk = times[0] && askedUntilChanged(`trunk ${repository}`, times, () => trunkOf({ root: "", repository }));
  return trunk ? commitAt({ root: "", git_dir: repository, repository }, `refs/heads/${trunk}`) : undefined;
}

/** How many commits the trunk lacks of each of `places`, which share a repository. One run of git serves all. */
export function countUnlanded(places: Place[]): number[] {
  const [trunk, repository = ""] = [places[0] && trunkTipOf(places[0]), places[0]?.repository];
  const heads = places.map(
    (place) => (trunk && place.git_dir && existsSync(place.git_dir) && commitAt(place, "HEAD")) || trunk || "",
  );
  const input = [...new Set(heads.filter((head) => head !== trunk)), `^${trunk}\n`].join("\n");
  if (!trunk || input.startsWith("^")) return heads.map(() => 0);
  const graph = askedUntilChanged(`unlanded ${repository}`, [input], () => {
    const lines = git(repository, ["rev-list", "--parents", "--ignore-missing", "--stdin"], { input }).split("\n");
    return new Map(lines.map((line) => line.split(" ")).map(([id = "", ...parents]) => [id, parents]));
  });
  return heads.map((head) => {
    const reached = new Set(head !== trunk && head && graph.has(head) ? [head] : []);
    for (const id of reached) for (const next of graph.get(id) ?? []) if (graph.has(next)) reached.add(next);
    return reached.size;
  });
}
