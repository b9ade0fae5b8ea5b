/** Commands that would rewrite or drop a live sibling's commit, or take its entry off the stash. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Place } from "../../agents/place.ts";
import { UNKNOWN } from "../../base/shell-syntax.ts";
import { readCommitLog } from "../commit-log.ts";
import { askBranch, askCommit, git, readStatus } from "../git.ts";
import type { GitLine } from "../git-calls.ts";
import { type GitCall, movesHead } from "../git-calls.ts";
import type { GuardedCall } from "./call.ts";
import { gitLineOf } from "./git-hazards.ts";
import type { Threat } from "./threat.ts";

const CHANGES_HISTORY = /^(commit|reset|rebase|branch|checkout|switch|update-ref|stash)$/;

/** A branch that would no longer have its commits, other than those that `keeps` leads to. Absent, it is HEAD's. */
interface Rewrite {
  branch?: string;
  keeps: string[];
}

function rewritesOfRebase({ has, operands, valuesOf }: GitLine, root: string): Rewrite[] {
  if (has("--continue", "--abort", "--skip", "--quit", "--edit-todo", "--show-current-patch")) return [];
  const [upstream = "@{upstream}", branch] = has("--root") ? [] : operands.map(({ text }) => text);
  const isForced =
    has("-i", "--interactive", "-f", "--force-rebase", "--no-ff", "--root", "-x", "--exec") ||
    valuesOf("--onto").length > 0;
  const range = `${branch ?? "HEAD"}..${upstream}`;
  const isUpToDate = () =>
    !range.includes(UNKNOWN) && git(root, ["rev-list", "-1", "--end-of-options", range], { okCode: 128 }) === "";
  return isForced || !isUpToDate() ? [{ branch, keeps: has("--root") ? [] : [upstream] }] : [];
}

function rewritesOf({ subcommand, cwd }: GitCall, line: GitLine, root: string): Rewrite[] {
  const { has, valuesOf, afterDashes } = line;
  const words = line.operands.map(({ text }) => text);
  const [first, second = "HEAD"] = words;
  if (subcommand === "commit") return has("--amend") ? [{ keeps: ["HEAD^@"] }] : [];
  if (subcommand === "rebase") return rewritesOfRebase(line, root);
  if (subcommand === "reset") {
    const isPath =
      words.length > 1 ||
      afterDashes.length > 0 ||
      has("-p", "--patch") ||
      (first && !first.includes(UNKNOWN) && existsSync(resolve(cwd, first)) && !askCommit(root, first));
    return first && !isPath ? [{ keeps: [first] }] : [];
  }
  if (subcommand === "update-ref") {
    const branch = /^refs\/heads\/(.*)/.exec(first ?? "")?.[1];
    return branch || first === "HEAD" ? [{ branch, keeps: has("-d") ? [] : [second] }] : [];
  }
  if (subcommand !== "branch")
    return valuesOf("-B", "-C", "--force-create").map((branch) => ({ branch, keeps: [first ?? "HEAD"] }));
  const isForced = has("-f", "--force");
  if (has("-D") || (has("-d", "--delete") && isForced)) return words.map((branch) => ({ branch, keeps: [] }));
  return isForced && first && !has("-m", "-c") ? [{ branch: first, keeps: [second] }] : [];
}

/** The commits that no branch would have any more. */
function droppedBy({ branch, keeps }: Rewrite, root: string): string[] {
  if ([branch ?? "", ...keeps].some((text) => text.includes(UNKNOWN) || text.startsWith("-"))) return [];
  const name = branch ?? askBranch(root);
  const others = [...(name ? [`--exclude=${name}`] : []), "--branches"];
  const listing = [
    "rev-list",
    "--max-count=1000",
    branch ? `refs/heads/${branch}` : "HEAD",
    "--not",
    ...keeps,
    ...others,
    "--",
  ];
  return git(root, listing, { okCode: 128 }).split("\n");
}

function isPush(call: GitCall): boolean {
  return call.subcommand === "stash" && /^(push|save)$/.test(gitLineOf(call)?.operands[0]?.text ?? "push");
}

/** The stash entries that `line` takes. After a push earlier on the line that is the new one, if there is anything to push. */
function takenFromStash({ operands }: GitLine, root: string, earlier: GitCall[], isAllGit: boolean): string[] {
  const [action = "", ...rest] = operands.map(({ text }) => text);
  if (action === "clear") return git(root, ["stash", "list", "--format=%H"]).split("\n");
  const named = rest[action === "branch" ? 1 : 0] ?? "0";
  if (!/^(pop|drop|branch)$/.test(action) || named.includes(UNKNOWN)) return [];
  const push = earlier.findLast(isPush);
  const takesAny = push && gitLineOf(push)?.has("-u", "--include-untracked", "-a", "--all");
  const hasWork = () =>
    [...readStatus(root, undefined).states.values()].some(
      ({ kind }) => kind === "tracked" || (takesAny && kind !== "ignored"),
    );
  if (push && (!isAllGit || hasWork())) return [];
  return [askCommit(root, /^\d+$/.test(named) ? `stash@{${named}}` : named) ?? ""];
}

/** `earlier` are the git commands before `call` on its line. `isAllGit` says that nothing else runs ahead of them. */
export function threatToHistory(
  guarded: GuardedCall,
  call: GitCall,
  here: Place,
  earlier: GitCall[],
  isAllGit: boolean,
): Threat | undefined {
  const line = CHANGES_HISTORY.test(call.subcommand) ? gitLineOf(call) : undefined;
  const theirs = (line ? readCommitLog(here) : []).filter(({ agent }) => guarded.sibling(agent));
  if (!line || theirs.length === 0) return undefined;

  const root = here.root;
  const isStash = call.subcommand === "stash";
  // Once the line has moved HEAD, only running it would tell which commits are meant.
  const rewrites = isStash
    ? []
    : rewritesOf(call, line, root).filter(({ branch }) => branch || guarded.isStrict || !earlier.some(movesHead));
  const taken = isStash
    ? takenFromStash(line, root, earlier, isAllGit)
    : rewrites.flatMap((rewrite) => droppedBy(rewrite, root));
  const stakes = theirs
    .filter(({ id }) => taken.includes(id))
    .map(({ id, agent }) => ({
      holder: guarded.sibling(agent),
      what: `${isStash ? "stash entry" : "commit"} ${id.slice(0, 10)}`,
    }));
  const wording = isStash
    ? {
        harm: "take % stash entry",
        instead: "find your own entry in git stash list, and name it: all worktrees share one stash",
      }
    : { harm: "rewrite or drop % commit", instead: "add a new commit on top, or undo one with git revert" };
  return stakes.length > 0
    ? { command: `git ${call.subcommand}`, isOverridden: call.isOverridden, stakes, ...wording }
    : undefined;
}
