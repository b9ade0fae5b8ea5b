/** Runs git without disturbing anyone. Import it lazily: a hook with nothing at risk starts no process. */
import { spawnSync } from "node:child_process";
import { Failure } from "../../errors.ts";
import { MIB } from "../../input.ts";
import { MINUTE } from "../../time.ts";

const PATHS_PER_CALL = 500;
/** No index refresh, no file monitor, no hook of the repository's, and paths that are only paths. */
const UNOBTRUSIVE = [
  "--no-optional-locks",
  "--literal-pathspecs",
  "-c",
  "core.fsmonitor=false",
  "-c",
  "core.hooksPath=/dev/null",
];
/** Variables that would point git at another repository than the one in its folder. */
const REDIRECTING = /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|\w+_PATHSPECS)$/;

export interface FileState {
  /** `ignored` files are untracked too, but most commands leave them alone. */
  kind: "tracked" | "untracked" | "ignored";
  isStaged: boolean;
}

/**
 * The output of git in the folder `root`.
 *
 * @throws {Failure} If it exits with a code above `okCode`.
 */
export function git(
  root: string,
  args: string[],
  { env = {}, okCode = 0 }: { env?: NodeJS.ProcessEnv; okCode?: number } = {},
): string {
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !REDIRECTING.test(name)));
  const { status, stdout, stderr, error } = spawnSync("git", [...UNOBTRUSIVE, ...args], {
    cwd: root,
    env: { ...inherited, ...env },
    encoding: "utf8",
    stdio: ["ignore", "pipe", "pipe"],
    maxBuffer: 256 * MIB,
    timeout: MINUTE,
  });
  if (status !== null && status <= okCode) return stdout;
  throw new Failure(`Cannot run "git ${args[0]}" in "${root}": ${error?.message ?? stderr.trim().split("\n")[0]}`);
}

/** The state of those among `paths` that differ from HEAD. */
export function uncommitted(root: string, paths: string[]): Map<string, FileState> {
  const states = new Map<string, FileState>();
  const status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored", "--"];
  for (let at = 0; at < paths.length; at += PATHS_PER_CALL) {
    const output = git(root, [...status, ...paths.slice(at, at + PATHS_PER_CALL)]);
    for (const line of output.split("\0").slice(0, -1)) {
      const kind = line.startsWith("??") ? "untracked" : line.startsWith("!!") ? "ignored" : "tracked";
      states.set(line.slice(3), { kind, isStaged: kind === "tracked" && !line.startsWith(" ") });
    }
  }
  return states;
}
