/** The trunk: the local branch on which the team's work lands. */

import type { Place } from "../agents/place.ts";
import { branchOf } from "../base/checkout.ts";
import { askBranch, git } from "./git.ts";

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
