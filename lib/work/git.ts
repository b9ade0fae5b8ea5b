/** Runs git without disturbing anyone: it takes none of git's locks, and writes nothing in the repository. */
import { statSync } from "node:fs";
import { join } from "node:path";
import { Failure } from "../base/errors.ts";
import { MIB } from "../base/input.ts";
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
  /** The id of its content in HEAD. */
  base?: string;
}

export interface Status {
  /** The commit at HEAD, once there is one. */
  head?: string;
  /** What differs from it. An ignored folder stands for all that is in it, and ends in a slash. */
  states: Map<string, FileState>;
}

interface GitOptions {
  env?: NodeJS.ProcessEnv;
  okCode?: number;
  input?: string;
}

/** The exit code and output of git in the folder `root`. */
export function runGit(root: string, args: string[], { env = {}, input }: GitOptions = {}) {
  // Loaded here, since most hooks start no process and would pay for the module all the same.
  const { spawnSync }: typeof import("node:child_process") = require("node:child_process");
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !REDIRECTING.test(name)));
  return spawnSync("git", [...UNOBTRUSIVE, ...args], {
    cwd: root,
    env: { ...inherited, GIT_LITERAL_PATHSPECS: "1", ...env },
    input,
    stdio: [input === undefined ? "ignore" : "pipe", "pipe", "pipe"],
    maxBuffer: 256 * MIB,
    timeout: MINUTE,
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

export function isSmallCheckout(gitDir: string): boolean {
  return (statSync(join(gitDir, "index"), { throwIfNoEntry: false })?.size ?? 0) < SMALL_INDEX_BYTES;
}

/** What differs from HEAD in the checkout at `root`: all of it, or among `paths`. */
export function readStatus(root: string, paths: string[] | undefined, hasIgnored: boolean): Status {
  const format = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=all"];
  const listed = ["--untracked-files=all", `--ignored=${hasIgnored ? "matching" : "no"}`, "--", ...(paths ?? [])];
  const output = git(root, ["status", ...format, ...listed]);
  const states = new Map<string, FileState>();
  for (const line of output.split("\0")) {
    const count = STATUS_FIELDS[line[0] ?? ""];
    if (!count) continue;
    const fields = line.split(" ");
    const path = fields.slice(count).join(" ");
    const base = count === 8 && /[^0]/.test(fields[6] ?? "") ? fields[6] : undefined;
    if (count > 1) states.set(path, { kind: "tracked", isStaged: line[2] !== ".", base });
    else if (!states.has(path)) states.set(path, { kind: line[0] === "?" ? "untracked" : "ignored", isStaged: false });
  }
  return { head: /^# branch\.oid ([\da-f]+)\0/.exec(output)?.[1], states };
}

/** The state of `path`, unless it is as committed. */
export function stateIn({ states }: Status, path: string): FileState | undefined {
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
