/**
 * Asks git what merging two worktrees would do, uncommitted content included. Each is committed to a scratch object
 * store through a copy of its index, so no one's index, files, refs or stash change.
 */

import { copyFileSync, mkdirSync, mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { whereIs } from "../agents/place.ts";
import { type Checkout, findCheckout } from "../base/checkout.ts";
import { oneLine } from "../base/display.ts";
import { Failure, ignoring, type Log } from "../base/errors.ts";
import { readText, removeFile, removeOld, statAt } from "../base/files.ts";
import { memoized } from "../base/memo.ts";
import { livenessOf, processTag } from "../base/processes.ts";
import { MINUTE } from "../base/time.ts";
import { askCommit, branchAt, git, gitList, readObjects, worktreeRoots } from "./git.ts";
import { trunkTipOf } from "./trunk.ts";

/** The lines that one worktree has in a conflict. `first` counts from 1, and `text` is empty where it deleted them. */
interface Side {
  first: number;
  text: string[];
}

interface Conflict {
  path: string;
  roots: [string, string];
  /** None if the conflict is over the file as a whole: it is binary, or one side deleted or renamed it. */
  hunks: [Side, Side][];
}

const SCRATCH = /^watch-hooks-trial-(\d+)-/;
const SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP"];
/** Longer than any marker that a file has of its own, from a merge or as a heading's underline. */
const MARKER_SIZE = 41;
const HEADS = "refs/heads/";
const SHOWN = { hunks: 5, lines: 3 };
/** Every two are merged, so the cost grows with the square. */
const MAX_BRANCHES = 30;

/** A commit that only a trial merge will see. */
export function trialCommit(root: string, tree: string, parents: string[], env: NodeJS.ProcessEnv = {}): string {
  const args = ["commit-tree", "--no-gpg-sign", ...parents.flatMap((parent) => ["-p", parent]), "-m", "trial", tree];
  const names = ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"];
  return git(root, args, {
    env: { ...Object.fromEntries(names.map((name) => [`GIT_${name}`, "trial"])), ...env },
  }).trim();
}

/** The tree that merging two commits gives, and the paths that conflict in it. No checkout is touched. */
export function mergeTrees(root: string, commits: string[], env: NodeJS.ProcessEnv = {}) {
  const merge = ["merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z"];
  const [tree, ...conflicted] = gitList(root, [...merge, ...commits], { env, okCode: 129 });
  if (tree && /^[\da-f]+$/.test(tree)) return { tree, conflicted };
  throw new Failure(`Cannot trial-merge in "${root}": "git merge-tree" failed; it needs git 2.38 or later`);
}

type TrialEnv = NodeJS.ProcessEnv & { GIT_INDEX_FILE: string };

/** A commit of all that is in a worktree, or of its index and `paths`. None before its first commit. */
function snapshot({ root, gitDir }: Checkout, paths: string[] | undefined, env: TrialEnv): string | undefined {
  const [head, index] = [askCommit(root, "HEAD"), env.GIT_INDEX_FILE];
  if (!head) return undefined;
  const original = join(gitDir, "index");
  const stats = statAt(original);
  removeFile(index);
  if (stats) {
    // The index's own time tells git which entries are too recent to trust.
    copyFileSync(original, index);
    utimesSync(index, stats.atime, stats.mtime);
  }
  // A file that waits to be resolved holds both sides, and counts as HEAD has it. Once none does, the merge counts as made.
  const unmerged = gitList(root, ["diff-files", "-z", "--name-only", "--diff-filter=U"], { env });
  const merged = (unmerged.length === 0 && readText(join(gitDir, "MERGE_HEAD"))?.match(/[\da-f]+/g)) || [];
  // Git refuses to add a path that it ignores, or that is not there.
  const files =
    paths && gitList(root, ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", ...paths], { env });
  if (files?.length !== 0) git(root, ["add", "--all", "--ignore-errors", "--", ...(files ?? [])], { env, okCode: 1 });
  if (unmerged.length > 0) git(root, ["reset", "--quiet", head, "--", ...unmerged], { env });
  return trialCommit(root, git(root, ["write-tree"], { env }).trim(), [head, ...merged], env);
}

/** The line in `file` at which `text` starts, the nearest to the end of `before`: the other side's clean changes shift that. */
function locate(file: string[], before: string[], text: string[]): number {
  const [sought, guess] = [text.length > 0 ? text : before.slice(-1), before.length + 1];
  const isAt = (at: number) => sought.length > 0 && sought.every((line, offset) => file[at + offset] === line);
  const places = [...file.keys()].filter(isAt).map((at) => at + 1 + sought.length - text.length);
  return places.sort((a, b) => Math.abs(a - guess) - Math.abs(b - guess))[0] ?? guess;
}

/** The conflicts in the `merged` text of the two `commits`, whose own lines are `files`. */
function hunksIn(merged: string, [one, other]: string[], files: string[][]): Conflict["hunks"] {
  const size = new RegExp(`^<{7,}(?= ${one})`, "m").exec(merged)?.[0].length ?? MARKER_SIZE;
  const hunk = new RegExp(
    `^<{${size}} ${one}.*\\r?\\n([^]*?)^={${size}}\\r?\\n([^]*?)^>{${size}} ${other}.*\\r?\\n`,
    "m",
  );
  // By turns: what both have, what the one has, what the other has.
  const parts = merged.split(hunk).map((part) => part.split(/\r?\n/).slice(0, -1));
  function sideOf(at: number, side: number): Side {
    const [text = [], before] = [parts[at + side], parts.slice(0, at).filter((_, n) => n % 3 !== 2 - side)];
    return { first: locate(files[side] ?? [], before.flat(), text), text };
  }
  return [...parts.keys()].filter((at) => at % 3 === 1).map((at) => [sideOf(at, 0), sideOf(at, 1)]);
}

/** Those of `conflicted` that the trunk has not resolved: they conflict even when the two `commits` meet by way of it. */
function unresolved(folder: string, conflicted: string[], commits: string[], trunk: string, env: NodeJS.ProcessEnv) {
  const [one = "", other = ""] = commits;
  const first = mergeTrees(folder, [one, trunk], env);
  const second = mergeTrees(folder, [trialCommit(folder, first.tree, [one, trunk], env), other], env);
  const left = [...first.conflicted, ...second.conflicted];
  // If the trunk has renamed a file, it conflicts under another name.
  const isRenamed = (path: string) => left.length > 0 && readObjects(folder, [`${trunk}:${path}`]).size === 0;
  return conflicted.filter((path) => left.includes(path) || isRenamed(path));
}

/** Runs `work` in a folder of its own. A signal to stop waits until that is deleted, and what a kill left is swept. */
function inScratchFolder<T>(work: (folder: string) => T): T {
  const isLeftOver = (name: string) =>
    livenessOf(processTag(Number(SCRATCH.exec(name)?.[1] ?? process.pid))) === "dead";
  ignoring(["EACCES", "EPERM"], () => removeOld(tmpdir(), MINUTE, (name) => SCRATCH.test(name) && isLeftOver(name)));
  const hold = () => {};
  for (const signal of SIGNALS) process.on(signal, hold);
  const folder = mkdtempSync(join(tmpdir(), `watch-hooks-trial-${process.pid}-`));
  try {
    return work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
    for (const signal of SIGNALS) process.off(signal, hold);
  }
}

/** The worktree whose top folder is `root`, if that is still one of this repository's. */
function worktreeAt(root: string, commonDir: string): Checkout | undefined {
  return [findCheckout(root)].find((checkout) => checkout?.root === root && checkout.commonDir === commonDir);
}

/** A side of a conflict is a worktree's top folder, or the ref of a branch. */
function isBranch(side: string): boolean {
  return side.startsWith(HEADS);
}

/** The conflicts that merging each of the `pairs` of sides would meet: in any file, or in `paths`. */
export function trialMerge(commonDir: string, pairs: [string, string][], paths?: string[]): Conflict[] {
  return inScratchFolder((scratch) => {
    mkdirSync(join(scratch, "objects"));
    writeFileSync(join(scratch, "attributes"), `* conflict-marker-size=${MARKER_SIZE}\n`);
    const settings = "'core.splitIndex=false' 'core.safecrlf=false' 'merge.conflictStyle=merge'";
    const attributes = `'core.attributesFile=${join(scratch, "attributes").replaceAll("'", "'\\''")}'`;
    const env = {
      GIT_OBJECT_DIRECTORY: join(scratch, "objects"),
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(commonDir, "objects")),
      GIT_CONFIG_PARAMETERS: `${settings} ${attributes}`,
    };
    // Files are staged by the person's own attributes, which may name a filter.
    const staging = { ...env, GIT_CONFIG_PARAMETERS: settings, GIT_INDEX_FILE: join(scratch, "index") };
    const commitOf = memoized((side: string) => {
      if (isBranch(side)) return askCommit(commonDir, side);
      const checkout = worktreeAt(side, commonDir);
      return checkout && snapshot(checkout, paths, staging);
    });
    return pairs.flatMap((roots) => {
      const commits = roots.flatMap((side) => commitOf(side) ?? []);
      const folder = roots.find((side) => !isBranch(side)) ?? commonDir;
      if (commits.length < 2) return [];
      const { tree, conflicted } = mergeTrees(folder, commits, env);
      const wanted = conflicted.filter((path) => paths?.includes(path) ?? true);
      const trunk = wanted.length > 0 && trunkTipOf({ root: folder, repository: commonDir });
      return (trunk ? unresolved(folder, wanted, commits, trunk, env) : wanted).map((path) => {
        // A side that deleted the file has nothing to show.
        const show = (id: string) => git(folder, ["cat-file", "blob", `${id}:${path}`], { env, okCode: 128 });
        const lines = commits.map((id) => show(id).split(/\r?\n/));
        return { path, roots, hunks: hunksIn(show(tree), commits, lines) };
      });
    });
  });
}

function branchOfSide(side: string): string | undefined {
  return isBranch(side) ? side.slice(HEADS.length) : branchAt(whereIs(side));
}

function describeSide({ first, text }: Side, label = ""): string {
  const span =
    [`deleted before line ${first}`, `line ${first}`][text.length] ?? `lines ${first}-${first + text.length - 1}`;
  return [`  ${label}, ${span}`, ...text.slice(0, SHOWN.lines).map((line) => `    | ${oneLine(line, 100)}`)].join("\n");
}

export function describeConflict({ path, roots, hunks }: Conflict): string {
  const labels = roots.map((root) => oneLine(branchOfSide(root) ?? root));
  const places = roots.map((root, at) =>
    isBranch(root) ? `the branch ${labels[at]}` : `${oneLine(root)} (${labels[at]})`,
  );
  const lines = hunks.slice(0, SHOWN.hunks).flatMap((hunk) => hunk.map((side, at) => describeSide(side, labels[at])));
  if (hunks.length === 0) lines.push("  as a whole: it is binary, or one side deleted or renamed it");
  if (hunks.length > SHOWN.hunks) lines.push(`  and in ${hunks.length - SHOWN.hunks} more places`);
  return [`${oneLine(path)} conflicts between ${places.join(" and ")}`, ...lines].join("\n");
}

export function conflictJson({ path, roots, hunks }: Conflict): object {
  return {
    path,
    worktrees: roots.map((root, at) => ({
      root: isBranch(root) ? null : root,
      branch: branchOfSide(root) ?? null,
      lines: hunks.flatMap((hunk) => hunk[at] ?? []).map(({ first, text }) => ({ first, count: text.length, text })),
    })),
  };
}

/** The local branches that none of the worktrees at `roots` has merged, the latest first. */
function unmergedBranches(roots: string[], report: Log): string[] {
  const unmerged = roots.flatMap((root) => askCommit(root, "HEAD") ?? []).map((head) => `--no-merged=${head}`);
  const listing = ["for-each-ref", "--sort=-committerdate", "--format=%(refname)", ...unmerged, HEADS];
  const refs = git(roots[0] ?? "", listing).match(/.+/g) ?? [];
  if (refs.length > MAX_BRANCHES)
    report(`of ${refs.length} unmerged branches, only the latest ${MAX_BRANCHES} are tried`);
  return refs.slice(0, MAX_BRANCHES);
}

/** Every conflict between any two worktrees of the repository that holds `cwd`, or `withBranches` its unmerged branches. */
export function findConflicts(cwd: string, withBranches = false, report = (_: string) => {}): Conflict[] {
  const checkout = findCheckout(cwd);
  if (!checkout) throw new Failure(`Cannot look for conflicts: "${cwd}" is not in a git repository`);
  const { root, commonDir } = checkout;
  const roots = [...new Set([root, ...worktreeRoots(commonDir)])].filter((other) => worktreeAt(other, commonDir));
  const sides = [...roots, ...(withBranches ? unmergedBranches(roots, report) : [])];
  const pairs = sides.flatMap((side, at) => sides.slice(at + 1).map((other): [string, string] => [side, other]));
  return trialMerge(commonDir, pairs);
}
