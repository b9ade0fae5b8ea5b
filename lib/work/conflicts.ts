/**
 * Asks git what merging two worktrees would do, uncommitted content included. Each is committed to a scratch object
 * store through a copy of its index, so no one's index, files, refs or stash change.
 */

import { copyFileSync, mkdirSync, mkdtempSync, rmSync, statSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { isAbsolute, join } from "node:path";
import { branchOf, findCheckout } from "../base/checkout.ts";
import { oneLine } from "../base/display.ts";
import { Failure, ignoring } from "../base/errors.ts";
import { removeFile, removeOld } from "../base/files.ts";
import { livenessOf, processTag } from "../base/processes.ts";
import { MINUTE } from "../base/time.ts";
import { git, worktreeRoots } from "./git.ts";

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
const IDENTITY = {
  GIT_AUTHOR_NAME: "trial",
  GIT_AUTHOR_EMAIL: "trial",
  GIT_COMMITTER_NAME: "trial",
  GIT_COMMITTER_EMAIL: "trial",
};

/** Stages everything in the worktree at `root`, or those of `paths` that git does not ignore. */
function stage(root: string, paths: string[] | undefined, env: NodeJS.ProcessEnv): void {
  const list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"];
  const files =
    paths &&
    git(root, [...list, ...paths], { env })
      .split("\0")
      .slice(0, -1);
  if (files?.length === 0) return;
  git(root, ["add", "--all", "--ignore-errors", "--", ...(files ?? [])], { env, okCode: 1 });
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
  const original = join(findCheckout(root)?.gitDir ?? root, "index");
  const stats = statSync(original, { throwIfNoEntry: false });
  removeFile(index);
  if (stats) {
    // The index's own time tells git which entries are too recent to trust.
    copyFileSync(original, index);
    utimesSync(index, stats.atime, stats.mtime);
  }
  stage(root, paths, env);
  const tree = git(root, ["write-tree"], { env }).trim();
  return git(root, ["commit-tree", "--no-gpg-sign", "-p", head, "-m", "trial", tree], { env }).trim();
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
  for (const line of merged.split(/\r?\n/)) {
    if (line.startsWith(`<<<<<<< ${commits[0]}`)) {
      texts = [[], []];
      into = texts[0];
    } else if (line === "=======" && into === texts[0]) {
      into = texts[1];
    } else if (line.startsWith(`>>>>>>> ${commits[1]}`)) {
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

function mergePair(
  folder: string,
  roots: [string, string],
  commits: string[],
  paths: string[] | undefined,
  env: NodeJS.ProcessEnv,
): Conflict[] {
  const run = (args: string[], okCode = 0) => git(folder, args, { env, okCode });
  const merge = ["merge-tree", "--write-tree", "--allow-unrelated-histories", "--name-only", "--no-messages", "-z"];
  const [tree, ...conflicted] = run([...merge, ...commits], 129)
    .split("\0")
    .filter(Boolean);
  if (!tree || !/^[\da-f]+$/.test(tree))
    throw new Failure(`Cannot trial-merge in "${folder}": "git merge-tree" failed; it needs git 2.38 or later`);
  return conflicted
    .filter((path) => paths?.includes(path) ?? true)
    .map((path) => {
      // A side that deleted the file has nothing to show.
      const [merged = "", ...files] = [tree, ...commits].map((id) => run(["cat-file", "blob", `${id}:${path}`], 128));
      const lines = files.map((text) => text.split(/\r?\n/));
      return { path, roots, hunks: hunksIn(merged, commits, lines) };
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
      ...IDENTITY,
      GIT_OBJECT_DIRECTORY: join(scratch, "objects"),
      GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(join(commonDir, "objects")),
      GIT_CONFIG_PARAMETERS: "'core.splitIndex=false' 'core.safecrlf=false' 'merge.conflictStyle=merge'",
    };
    const commitAt = (side: string) =>
      isAbsolute(side)
        ? snapshot(side, paths, join(scratch, "index"), env)
        : git(commonDir, ["rev-parse", side]).trim();
    const commitOf = new Map([...new Set(pairs.flat())].map((side) => [side, commitAt(side)]));
    return pairs.flatMap((pair) => {
      const commits = pair.flatMap((side) => commitOf.get(side) ?? []);
      const folder = pair.find((side) => isAbsolute(side)) ?? commonDir;
      return commits.length === 2 ? mergePair(folder, pair, commits, paths, env) : [];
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
