/**
 * Rebases in git's object store alone. `git rebase` works in the checkout, where a conflict or a kill leaves it half done, and
 * undoing that later would also undo whatever its agent has written since.
 */

import { mergeTrees, trialCommit } from "../../work/conflicts.ts";
import { git, gitList } from "../../work/git.ts";

type Rebased = { commit: string; conflicted?: undefined } | { commit?: undefined; conflicted: string[] };

function treeOf(root: string, commit: string): string {
  return git(root, ["rev-parse", `${commit}^{tree}`]).trim();
}

function commitTree(root: string, tree: string, parents: string[], input: string, env: NodeJS.ProcessEnv = {}): string {
  const isSigned = git(root, ["config", "--type=bool", "commit.gpgSign"], { okCode: 1 }).trim() === "true";
  const args = [...(isSigned ? ["-S"] : []), ...parents.flatMap((parent) => ["-p", parent]), tree];
  return git(root, ["commit-tree", ...args], { env, input }).trim();
}

/** Copies onto `onto` each commit of `head` whose change it lacks, but for merges. */
function replay(root: string, head: string, onto: string): Rebased {
  const choice = ["--reverse", "--topo-order", "--no-merges", "--cherry-mark", "--right-only", `${onto}...${head}`];
  const format = ["-z", "--no-show-signature", "--date=raw", "--format=%m%n%H%n%T%n%P%n%an%n%ae%n%ad%n%B"];
  let tip = { commit: onto, tree: treeOf(root, onto) };
  for (const entry of gitList(root, ["log", ...format, ...choice, "--"])) {
    const [mark, id = "", ownTree, parent, name, email, date, ...message] = entry.split("\n");
    // As git does, drop a commit whose change the trunk has, and keep one that never had any.
    const hasChange = () => !parent || ownTree !== treeOf(root, parent);
    if (mark === "=" && hasChange()) continue;
    // With the commit's own parent as their merge base, the merge brings just that commit's change.
    const { tree, conflicted } = mergeTrees(root, [trialCommit(root, tip.tree, parent ? [parent] : []), id]);
    if (conflicted.length > 0) return { conflicted };
    if (tree === tip.tree && hasChange()) continue;
    const author = { GIT_AUTHOR_NAME: name, GIT_AUTHOR_EMAIL: email, GIT_AUTHOR_DATE: `@${date}` };
    tip = { commit: commitTree(root, tree, [tip.commit], message.join("\n"), author), tree };
  }
  return { commit: tip.commit };
}

/** A commit that holds the work of `head` and descends from `onto`, or else the paths that conflict. */
export function rebase(root: string, head: string, onto: string): Rebased {
  const sides = git(root, ["rev-list", "--left-right", "--parents", `${onto}...${head}`, "--"]);
  if (!/^</m.test(sides)) return { commit: head };
  const replayed = replay(root, head, onto);
  if (!/^>\w+ \w+ \w/m.test(sides)) return replayed;
  // What was resolved in a merge is in no other commit. Where a rebase would lose that, the branch is merged instead.
  const { tree, conflicted } = mergeTrees(root, [onto, head]);
  if (conflicted.length > 0) return { conflicted };
  if (replayed.commit && treeOf(root, replayed.commit) === tree) return replayed;
  return { commit: commitTree(root, tree, [onto, head], `Merge ${head.slice(0, 10)}, which has merges of its own\n`) };
}
