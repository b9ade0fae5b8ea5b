/** Commands that would rewrite or drop a live sibling's commit, or take its entry off the stash. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Place } from "../../agents/place.ts";
import { runsOf } from "../../base/shell-runs.ts";
import { textsOf, UNKNOWN } from "../../base/shell-syntax.ts";
import { readCommitLog } from "../commit-log.ts";
import { askCommit, branchAt, git, readStatus } from "../git.ts";
import { type GitCall, type GitLine, movesHead } from "../git-calls.ts";
import { gitLineOf } from "./git-hazards.ts";
import type { Guard, Threat } from "./guard.ts";

const CHANGES_HISTORY = /^(commit|reset|rebase|branch|checkout|switch|update-ref|stash)$/;

/** A branch that would no longer have its commits, other than those that `keeps` leads to. Absent, it is HEAD's. */
interface Rewrite {
  branch?: string;
  keeps: string[];
}

function rewritesOfRebase({ has, operands }: GitLine, root: string): Rewrite[] {
  if (has("--continue", "--abort", "--skip", "--quit", "--edit-todo", "--show-current-patch")) return [];
  const [upstream = "@{upstream}", branch] = has("--root") ? [] : textsOf(operands);
  const isForced = has("-i", "--interactive", "-f", "--force-rebase", "--no-ff", "--root", "-x", "--exec", "--onto");
  const range = `${branch ?? "HEAD"}..${upstream}`;
  const isUpToDate = () =>
    !range.includes(UNKNOWN) && git(root, ["rev-list", "-1", "--end-of-options", range], { okCode: 128 }) === "";
  return isForced || !isUpToDate() ? [{ branch, keeps: has("--root") ? [] : [upstream] }] : [];
}

function rewritesOf({ subcommand, cwd }: GitCall, line: GitLine, root: string): Rewrite[] {
  const { has, valuesOf, afterDashes } = line;
  const words = textsOf(line.operands);
  const [first, second = "HEAD"] = words;
  if (subcommand === "commit") return has("--amend") ? [{ keeps: ["HEAD^@"] }] : [];
  if (subcommand === "rebase") return rewritesOfRebase(line, root);
  if (subcommand === "reset") {
    if (!first || words.length > 1 || afterDashes.length > 0 || has("-p", "--patch")) return [];
    const isPath = !first.includes(UNKNOWN) && existsSync(resolve(cwd, first)) && !askCommit(root, first);
    return isPath ? [] : [{ keeps: [first] }];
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
function droppedBy({ branch, keeps }: Rewrite, here: Place): string[] {
  if ([branch ?? "", ...keeps].some((text) => text.includes(UNKNOWN) || text.startsWith("-"))) return [];
  const [tip, name] = [branch ? `refs/heads/${branch}` : "HEAD", branch ?? branchAt(here)];
  const kept = [...keeps, ...(name ? [`--exclude=${name}`] : []), "--branches"];
  return git(here.root, ["rev-list", "--max-count=1000", tip, "--not", ...kept, "--"], { okCode: 128 }).split("\n");
}

/** Whether one of the `earlier` commands on the line adds an entry to the stash. It does not if there is nothing to push. */
function pushesFirst({ event }: Guard, earlier: GitCall[], root: string): boolean {
  const lines = earlier.flatMap((call) => (call.subcommand === "stash" && gitLineOf(call)) || []);
  const push = lines.findLast(({ operands }) => /^(push|save)$/.test(operands[0]?.text ?? "push"));
  if (!push) return false;
  // Whatever runs ahead of git may make something to push.
  if (runsOf(event.tool).runs.find(({ program }) => program !== "cd" && program !== "")?.program !== "git") return true;
  const kinds = push.has("-u", "--include-untracked", "-a", "--all") ? ["tracked", "untracked"] : ["tracked"];
  return [...readStatus(root).states.values()].some(({ kind }) => kinds.includes(kind));
}

function takenFromStash(guard: Guard, { operands }: GitLine, earlier: GitCall[], root: string): string[] {
  const [action = "", ...rest] = textsOf(operands);
  if (action === "clear") return git(root, ["stash", "list", "--format=%H"]).split("\n");
  const named = rest[action === "branch" ? 1 : 0] ?? "0";
  if (!/^(pop|drop|branch)$/.test(action) || named.includes(UNKNOWN) || pushesFirst(guard, earlier, root)) return [];
  return [askCommit(root, /^\d+$/.test(named) ? `stash@{${named}}` : named) ?? ""];
}

/** `earlier` are the git commands before `call` on its line. */
export function* threatsToHistory(
  guard: Guard,
  call: GitCall,
  line: GitLine,
  here: Place,
  earlier: GitCall[],
): Generator<Threat> {
  const theirs = CHANGES_HISTORY.test(call.subcommand)
    ? readCommitLog(here).filter(({ agent }) => guard.sibling(agent))
    : [];
  if (theirs.length === 0) return;
  const stakesAmong = (ids: string[], noun: string) =>
    theirs
      .filter(({ id }) => ids.includes(id))
      .map(({ id, agent }) => ({ holder: guard.sibling(agent), what: `${noun} ${id.slice(0, 10)}` }));
  if (call.subcommand === "stash")
    return yield {
      harm: "unstash",
      stakes: stakesAmong(takenFromStash(guard, line, earlier, here.root), "stash entry"),
    };
  // Once the line has moved HEAD, only running it would tell which commits are meant.
  const isClear = ({ branch }: Rewrite) => branch || guard.isStrict || !earlier.some(movesHead);
  const dropped = rewritesOf(call, line, here.root).flatMap((rewrite) =>
    isClear(rewrite) ? droppedBy(rewrite, here) : [],
  );
  yield { harm: "rewrite", stakes: stakesAmong(dropped, "commit") };
}
