/**
 * Asks git what merging two worktrees would do, uncommitted content included. Each is committed to a scratch object
 * store through a copy of its index, so no one's index, files, refs or stash change.
 */

import { copyFileSync, mkdirSync, mkdtempSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { isAbsolute, join } from "node:path";
import { branchOf, findCheckout } from "../base/checkout.ts";
import { oneLine } from "../base/display.ts";
import { Failure, ignoring } from "../base/errors.ts";
import { readText, removeFile, removeOld } from "../base/files.ts";
import { memoized } from "../base/memo.ts";
import { livenessOf, processTag } from "../base/processes.ts";
import { MINUTE } from "../base/time.ts";
import { askCommit, git, gitList, readObjects, worktreeRoots } from "./git.ts";
import { trunkOf } from "./trunk.ts";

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
const IDENTITY = {
  GIT_AUTHOR_NAME: "trial",
  GIT_AUTHOR_EMAIL: "trial",
  GIT_COMMITTER_NAME: "trial",
  GIT_COMMITTER_EMAIL: "trial",
};

/** Stages everything in the worktree at `root`, or those of `paths` that git does not ignore. */
function stage(root: string, paths: string[] | undefined, env: NodeJS.ProcessEnv): void {
  const list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"];
  const files = paths && gitList(root, [...list, ...paths], { env });
  if (files?.length === 0) return;
  git(root, ["add", "--all", "--ignore-errors", "--", ...(files ?? [])], { env, okCode: 1 });
}

/** A commit that only a trial merge will see. */
export function trialCommit(root: string, tree: string, parents: string[], env: NodeJS.ProcessEnv = {}): string {
  const args = ["commit-tree", "--no-gpg-sign", ...parents.flatMap((parent) => ["-p", parent]), "-m", "trial", tree];
  return git(root, args, { env: { ...IDENTITY, ...env } }).trim();
}

/** The tree that merging two commits gives, and the paths that conflict in it. No checkout is touched. */
export function mergeTrees(root: string, commits: string[], env: NodeJS.ProcessEnv = {}) {
  const merge = ["merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z"];
  const [tree, ...conflicted] = gitList(root, [...merge, ...commits], { env, okCode: 129 });
  if (tree && /^[\da-f]+$/.test(tree)) return { tree, conflicted };
  throw new Failure(`Cannot trial-merge in "${root}": "git merge-tree" failed; it needs git 2.38 or later`);
}

/** A commit of all that is in the worktree at `root`, or of its index and `paths`. None before its first commit. */
function snapshot(
  root: string,
  paths: string[] | undefined,
  index: string,
  scratchEnv: NodeJS.ProcessEnv,
): string | undefined {
  const head = git(root, ["rev-parse", "--quiet", "--verify", "HEAD"], { okCode: 1 }).trim();
  if (!head) return undefined;
  const env = { ...scratchEnv, GIT_INDEX_FILE: index };
  const gitDir = findCheckout(root)?.gitDir ?? root;
  const original = join(gitDir, "index");
  const stats = statSync(original, { throwIfNoEntry: false });
  removeFile(index);
  if (stats) {
    // The index's own time tells git which entries are too recent to trust.
    copyFileSync(original, index);
    utimesSync(index, stats.atime, stats.mtime);
  }
  // A file that waits to be resolved holds both sides, and counts as HEAD has it. Once none does, the merge counts as made.
  const unmerged = gitList(root, ["diff-files", "-z", "--name-only", "--diff-filter=U"], { env });
  const merged = (unmerged.length === 0 && readText(join(gitDir, "MERGE_HEAD"))?.match(/[\da-f]+/g)) || [];
  stage(root, paths, env);
  if (unmerged.length > 0) git(root, ["reset", "--quiet", head, "--", ...unmerged], { env });
  return trialCommit(root, git(root, ["write-tree"], { env }).trim(), [head, ...merged], env);
}

/** The line in `file` at which `text` starts, the nearest to `guess`: the other side's clean changes shift the merged text. */
function locate(file: string[], before: string[], text: string[], guess: number): number {
  const sought = text.length > 0 ? text : before.slice(-1);
  const starts = [...file.keys()].filter(
    (at) => sought.length > 0 && sought.every((line, offset) => file[at + offset] === line),
  );
  const places = starts.map((at) => at + 1 + sought.length - text.length);
  return places.sort((a, b) => Math.abs(a - guess) - Math.abs(b - guess))[0] ?? guess;
}

function hunksIn(merged: string, commits: string[], files: string[][]): Conflict["hunks"] {
  const hunks: Conflict["hunks"] = [];
  const common: string[] = [];
  const taken = [0, 0];
  let texts: [string[], string[]] = [[], []];
  let into = common;
  let divider = "";
  for (const line of merged.split(/\r?\n/)) {
    if (/^<{7,} /.test(line) && line.includes(`< ${commits[0]}`)) {
      divider = "=".repeat(line.indexOf(" "));
      texts = [[], []];
      into = texts[0];
    } else if (line === divider && into === texts[0]) {
      into = texts[1];
    } else if (line.startsWith(`${">".repeat(divider.length)} ${commits[1]}`)) {
      const side = (at: 0 | 1): Side => {
        const guess = common.length + (taken[at] ?? 0) + 1;
        taken[at] = (taken[at] ?? 0) + texts[at].length;
        return { first: locate(files[at] ?? [], common, texts[at], guess), text: texts[at] };
      };
      hunks.push([side(0), side(1)]);
      into = common;
    } else {
      into.push(line);
    }
  }
  return hunks;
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

function mergePair(
  folder: string,
  roots: [string, string],
  commits: string[],
  { paths, trunk, env }: { paths: string[] | undefined; trunk(): string | undefined; env: NodeJS.ProcessEnv },
): Conflict[] {
  const { tree, conflicted } = mergeTrees(folder, commits, env);
  const wanted = conflicted.filter((path) => paths?.includes(path) ?? true);
  const landed = wanted.length > 0 && trunk();
  return (landed ? unresolved(folder, wanted, commits, landed, env) : wanted).map((path) => {
    // A side that deleted the file has nothing to show.
    const show = (id: string) => git(folder, ["cat-file", "blob", `${id}:${path}`], { env, okCode: 128 });
    const lines = commits.map((id) => show(id).split(/\r?\n/));
    return { path, roots, hunks: hunksIn(show(tree), commits, lines) };
  });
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

/** The conflicts that merging each of the `pairs` would meet: in any file, or in `paths`. A side is a worktree or a ref. */
export function trialMerge(commonDir: string, pairs: [string, string][], paths?: string[]): Conflict[] {
  return inScratchFolder((scratch) => {
    mkdirSync(join(scratch, "objects"));
    const env = {
      GIT_OBJECT_DIRECTORY: join(scratch, "objects"),
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(commonDir, "objects")),
      GIT_CONFIG_PARAMETERS: "'core.splitIndex=false' 'core.safecrlf=false' 'merge.conflictStyle=merge'",
    };
    writeFileSync(join(scratch, "attributes"), `* conflict-marker-size=${MARKER_SIZE}\n`);
    const attributes = `'core.attributesFile=${join(scratch, "attributes").replaceAll("'", "'\\''")}'`;
    const mergeEnv = { ...env, GIT_CONFIG_PARAMETERS: `${env.GIT_CONFIG_PARAMETERS} ${attributes}` };
    const trunkAt = memoized((repository: string) => {
      const name = trunkOf({ root: repository, repository });
      return name && askCommit(repository, HEADS + name);
    });
    const merging = { paths, trunk: () => trunkAt(commonDir), env: mergeEnv };
    const commitAt = (side: string) =>
      isAbsolute(side)
        ? snapshot(side, paths, join(scratch, "index"), env)
        : git(commonDir, ["rev-parse", side]).trim();
    const commitOf = new Map([...new Set(pairs.flat())].map((side) => [side, commitAt(side)]));
    return pairs.flatMap((pair) => {
      const commits = pair.flatMap((side) => commitOf.get(side) ?? []);
      const folder = pair.find((side) => isAbsolute(side)) ?? commonDir;
      return commits.length === 2 ? mergePair(folder, pair, commits, merging) : [];
    });
  });
}

/** Merge conflicts between the worktrees of a repository, found before anyone merges. */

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
