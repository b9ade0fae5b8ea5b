/** Merge conflicts between the worktrees of a repository, found before anyone merges. */
import { branchOf, findCheckout } from "../base/checkout.ts";
import { oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { git } from "./git.ts";
import { worktreeRoots } from "./git-files.ts";
import { type Conflict, type Side, trialMerge } from "./trial-merge.ts";

const SHOWN = { hunks: 5, lines: 3 };

/** Every two are merged, so the cost grows with the square. */
const MAX_BRANCHES = 30;
const HEADS = "refs/heads/";

/** A side of a conflict is a worktree's top folder, or the ref of a branch that has no worktree. */
function isBranch(side: string): boolean {
  return side.startsWith(HEADS);
}

function branchAt(root: string): string | undefined {
  if (isBranch(root)) return root.slice(HEADS.length);
  const checkout = findCheckout(root);
  return checkout && branchOf(checkout.gitDir);
}

export function isWorktree(root: string, commonDir: string): boolean {
  const checkout = findCheckout(root);
  return checkout?.root === root && checkout.commonDir === commonDir;
}

function spanOf({ first, text }: Side): string {
  if (text.length === 0) return `deleted before line ${first}`;
  return text.length === 1 ? `line ${first}` : `lines ${first}-${first + text.length - 1}`;
}

function describeSide(side: Side, label: string): string {
  const quoted = side.text.slice(0, SHOWN.lines).map((line) => `    | ${oneLine(line, 100)}`);
  return [`  ${label}, ${spanOf(side)}`, ...quoted].join("\n");
}

export function describeConflict({ path, roots, hunks }: Conflict): string {
  const labels = roots.map((root) => oneLine(branchAt(root) ?? root));
  const worktrees = roots.map((root, at) =>
    isBranch(root) ? `the branch ${labels[at]}` : `${oneLine(root)} (${labels[at]})`,
  );
  const heading = `${oneLine(path)} conflicts between ${worktrees.join(" and ")}`;
  const sides = hunks
    .slice(0, SHOWN.hunks)
    .flatMap((hunk) => hunk.map((side, at) => describeSide(side, labels[at] ?? "")));
  const rest = hunks.length > SHOWN.hunks ? [`  and in ${hunks.length - SHOWN.hunks} more places`] : [];
  return [
    heading,
    ...(hunks.length > 0 ? sides : ["  as a whole: it is binary, or one side deleted or renamed it"]),
    ...rest,
  ].join("\n");
}

export function conflictJson({ path, roots, hunks }: Conflict): object {
  return {
    path,
    worktrees: roots.map((root, at) => ({
      root: isBranch(root) ? null : root,
      branch: branchAt(root) ?? null,
      lines: hunks.flatMap((hunk) => hunk[at] ?? []).map(({ first, text }) => ({ first, count: text.length, text })),
    })),
  };
}

/** The local branches that none of the worktrees at `roots` has merged, the latest first. */
function unmergedBranches(roots: string[], report: (problem: string) => void): string[] {
  const heads = roots.map((root) => git(root, ["rev-parse", "--quiet", "--verify", "HEAD"], { okCode: 1 }).trim());
  const unmerged = heads.filter(Boolean).map((head) => `--no-merged=${head}`);
  const listing = ["for-each-ref", "--sort=-committerdate", "--format=%(refname)", ...unmerged, HEADS];
  const refs = git(roots[0] ?? "", listing)
    .split("\n")
    .filter(Boolean);
  if (refs.length > MAX_BRANCHES)
    report(`of ${refs.length} unmerged branches, only the latest ${MAX_BRANCHES} are tried`);
  return refs.slice(0, MAX_BRANCHES);
}

/** Every conflict between any two worktrees of the repository that holds `cwd`, or `withBranches` its unmerged branches. */
export function findConflicts(cwd: string, withBranches = false, report = (_: string) => {}): Conflict[] {
  const checkout = findCheckout(cwd);
  if (!checkout) throw new Failure(`Cannot look for conflicts: "${cwd}" is not in a git repository`);
  const roots = [...new Set([checkout.root, ...worktreeRoots(checkout.commonDir)])].filter((root) =>
    isWorktree(root, checkout.commonDir),
  );
  const sides = [...roots, ...(withBranches ? unmergedBranches(roots, report) : [])];
  const pairs = sides.flatMap((side, at) => sides.slice(at + 1).map((other): [string, string] => [side, other]));
  return trialMerge(checkout.commonDir, pairs);
}
