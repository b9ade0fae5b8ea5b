/** Runs git without disturbing anyone: it runs no hook, and a command that only reads takes none of git's locks. */

import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Place } from "../agents/place.ts";
import { branchOf, realPath } from "../base/checkout.ts";
import { Failure, ignoring } from "../base/errors.ts";
import { listDirectory, readText, statAt } from "../base/files.ts";
import { MIB } from "../base/input.ts";
import { childProcess } from "../base/launch.ts";
import { askedUntilChanged } from "../base/memo.ts";
import { MINUTE } from "../base/time.ts";

/** Past this many paths, looking at the whole checkout is as quick. */
export const MAX_PATHSPECS = 100;
/** The index of some 400 files. Up to there, starting git is most of what any command costs. */
const SMALL_INDEX_BYTES = 32 * 1024;
/** No index refresh, no file monitor, no hook of the repository's, and paths that are only paths. */
const UNOBTRUSIVE = ["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"];
/** Variables that would point git at another repository than the one in its folder. */
const REDIRECTING = /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|\w+_PATHSPECS)$/;
/** How many fields come before the path, in each kind of line that `git status` prints. */
const STATUS_FIELDS: Record<string, number> = { "1": 8, u: 10, "?": 1, "!": 1 };

export interface FileState {
  /** `ignored` files are untracked too, but most commands leave them alone. */
  kind: "tracked" | "untracked" | "ignored";
  isStaged: boolean;
  /** The id and mode of what git's index has, where that is neither committed nor in the file. */
  only_staged?: { id: string; mode: number };
}

export interface GitStatus {
  /** The commit at HEAD, once there is one. */
  head?: string;
  /** What differs from it. An ignored folder stands for all that is in it, and ends in a slash. */
  states: Map<string, FileState>;
}

interface GitOptions {
  env?: NodeJS.ProcessEnv;
  okCode?: number;
  input?: string | Buffer;
  /** Open files that git gets as its descriptors from 3 on. */
  inherited?: number[];
}

/** Our environment, less what would point git elsewhere. */
export function gitEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !REDIRECTING.test(name)));
}

let deadline = Infinity;

/**
 * Use with `using`. Meanwhile, a run of git fails rather than go on past `time`, which is by `performance.now()`. A client
 * kills a hook after 15 s, and the guard's answer and all other news would go with it.
 */
export function finishGitBy(time: number): Disposable {
  const former = deadline;
  deadline = Math.min(deadline, time);
  return {
    [Symbol.dispose]() {
      deadline = former;
    },
  };
}

/** How long something may take that would otherwise be given `most` milliseconds. */
export function timeLeft(most: number): number {
  return Math.max(0, Math.floor(Math.min(most, deadline - performance.now())));
}

/** The exit code and output of git in the folder `root`. */
export function runGit(root: string, args: string[], { env = {}, input, inherited = [] }: GitOptions = {}) {
  return childProcess().spawnSync("git", [...UNOBTRUSIVE, ...args], {
    cwd: root,
    env: { ...gitEnvironment(), GIT_LITERAL_PATHSPECS: "1", ...env },
    input,
    stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe", ...inherited],
    maxBuffer: 256 * MIB,
    timeout: timeLeft(MINUTE) || 1,
  });
}

function outputOf(root: string, args: string[], options: GitOptions): Buffer {
  const { status, stdout, stderr, error } = runGit(root, args, options);
  if (status !== null && status <= (options.okCode ?? 0)) return stdout;
  throw new Failure(`Cannot run "git ${args[0]}" in "${root}": ${error?.message ?? `${stderr}`.trim().split("\n")[0]}`);
}

/**
 * The output of git in the folder `root`.
 *
 * @throws {Failure} If it exits with a code above `okCode`.
 */
export function git(root: string, args: string[], options: GitOptions = {}): string {
  return outputOf(root, args, options).toString();
}

/** As `git`, for a command that ends each item with a NUL. */
export function gitList(root: string, args: string[], options: GitOptions = {}): string[] {
  return git(root, args, options).split("\0").filter(Boolean);
}

/** The paths that differ between two commits or trees. A rename counts under both its names. */
export function changedPaths(root: string, from: string, to: string): string[] {
  return gitList(root, ["diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to]);
}

export function isSmallCheckout(gitDir: string): boolean {
  return (statAt(join(gitDir, "index"))?.size ?? 0) < SMALL_INDEX_BYTES;
}

/** What differs from HEAD in the checkout at `root`: all of it, or among `paths`. */
export function readStatus(root: string, paths?: string[], seesSubmodules = false): GitStatus {
  const format = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"];
  if (!seesSubmodules) format.push("--ignore-submodules=all");
  const listed = ["--untracked-files=all", "--ignored=matching", "--", ...(paths ?? [])];
  const output = git(root, ["status", ...format, ...listed]);
  const states = new Map<string, FileState>();
  for (const line of output.split("\0")) {
    const count = STATUS_FIELDS[line[0] ?? ""];
    if (!count) continue;
    const fields = line.split(" ");
    const path = fields.slice(count).join(" ");
    const isOnlyStaged = count === 8 && /^[MAT][MDT]$/.test(fields[1] ?? "");
    const only_staged = isOnlyStaged ? { id: fields[7] ?? "", mode: Number.parseInt(fields[4] ?? "", 8) } : undefined;
    if (count > 1) states.set(path, { kind: "tracked", isStaged: line[2] !== ".", only_staged });
    else if (!states.has(path)) states.set(path, { kind: line[0] === "?" ? "untracked" : "ignored", isStaged: false });
  }
  return { head: /^# branch\.oid ([\da-f]+)\0/.exec(output)?.[1], states };
}

/** The files that are neither as committed nor ignored: in all of the checkout at `root`, or among `paths`. */
export function uncommittedIn(root: string, paths?: string[]): string[] {
  const { states } = readStatus(root, paths && paths.length <= MAX_PATHSPECS ? paths : undefined);
  return (paths ?? [...states.keys()]).filter((path) => (states.get(path)?.kind ?? "ignored") !== "ignored");
}

/** The state of `path`, unless it is as committed. */
export function stateIn({ states }: GitStatus, path: string): FileState | undefined {
  let state = states.get(path);
  for (let end = path.lastIndexOf("/"); !state && end > 0; end = path.lastIndexOf("/", end - 1)) {
    state = states.get(path.slice(0, end + 1));
  }
  return state;
}

/** The content of those among the objects that the repository has. A name is an id, or `COMMIT:PATH`. */
export function readObjects(root: string, names: string[]): Map<string, Buffer> {
  const objects = new Map<string, Buffer>();
  const asked = [...new Set(names)].filter((name) => !name.includes("\n"));
  if (asked.length === 0) return objects;
  const output = outputOf(root, ["cat-file", "--batch"], { input: `${asked.join("\n")}\n` });
  let at = 0;
  for (const name of asked) {
    const start = output.indexOf("\n", at) + 1;
    const size = /^[\da-f]+ \w+ (\d+)\n$/.exec(output.toString("latin1", at, start))?.[1];
    if (size) objects.set(name, output.subarray(start, start + Number(size)));
    at = start + (size ? Number(size) + 1 : 0);
  }
  return objects;
}

/** The commit that `name` stands for, if any. */
export function askCommit(root: string, name: string): string | undefined {
  return (
    git(root, ["rev-parse", "--quiet", "--verify", "--end-of-options", `${name}^{commit}`], { okCode: 128 }).trim() ||
    undefined
  );
}

export function askBranch(root: string): string | undefined {
  return git(root, ["symbolic-ref", "--quiet", "HEAD"], { okCode: 1 }).trim().replace("refs/heads/", "") || undefined;
}

// What git's own files say of a repository. Reading them costs far less than starting git.

function readLine(folder: string, name: string): string | undefined {
  return ignoring(["ENOTDIR", "EISDIR", "EACCES"], () => readText(join(folder, name))?.trim());
}

/** The top folder of each worktree that the repository knows of, the main one first. */
export function worktreeRoots(commonDir: string): string[] {
  const linked = listDirectory(join(commonDir, "worktrees"))
    .sort()
    .flatMap((name) => {
      const gitDir = join(commonDir, "worktrees", name);
      const link = readLine(gitDir, "gitdir");
      return link ? [realPath(dirname(resolve(gitDir, link)))] : [];
    });
  return basename(commonDir) === ".git" ? [dirname(commonDir), ...linked] : linked;
}

/** A text that changes whenever `ref` does. It ends in the commit, unless only git can tell, as for a packed ref or a reftable. */
export function markOfRef({ git_dir = "", repository = "" }: Place, ref: string): string {
  const text = readLine(ref === "HEAD" ? git_dir : repository, ref);
  if (text?.startsWith("ref: "))
    return `${text} ${markOfRef({ root: "", git_dir, repository }, text.slice("ref: ".length))}`;
  const stores = [`${repository}/packed-refs`, `${repository}/reftable`, `${git_dir}/reftable`];
  return text ?? stores.map((path) => statAt(path)?.mtimeMs).join();
}

/** The commit at `ref`, such as `HEAD` or `refs/heads/main`. Git is asked only where it must be, and once for each change. */
export function commitAt(place: Place, ref: string): string | undefined {
  const mark = markOfRef(place, ref);
  const ask = () => askCommit(place.git_dir ?? "", ref);
  return /\b[\da-f]{40,}$/.exec(mark)?.[0] ?? askedUntilChanged(`${ref} ${place.git_dir}`, [mark], ask);
}

export function hasReftable({ repository }: Place): boolean {
  return existsSync(`${repository}/reftable`);
}

/** The branch that the checkout is on. */
export function branchAt(place: Place): string | undefined {
  return place.git_dir && (hasReftable(place) ? askBranch(place.git_dir) : branchOf(place.git_dir));
}

/** What git leaves in its folder while an operation waits for conflicts to be resolved. */
const MERGE_MARKS = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];

export function mergeMarkOf({ git_dir }: Place) {
  return MERGE_MARKS.flatMap((name) => (git_dir && statAt(`${git_dir}/${name}`)) || [])[0];
}
