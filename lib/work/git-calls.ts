/** The runs of git among a shell line's, and the folder of each. */

import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { realPath } from "../base/checkout.ts";
import { covers, pathspecCovers } from "../base/glob.ts";
import { memoized } from "../base/memo.ts";
import { type Folder, folderFrom, GIT_VALUE_OPTIONS, type Run, runsOf } from "../base/shell-runs.ts";
import { ANYTHING, MAX_PATH_LENGTH, textsOf, UNKNOWN, type Word } from "../base/shell-syntax.ts";
import type { ToolCall } from "../clients/host.ts";

const WORK_TREE = "GIT_WORK_TREE=";

export interface GitCall extends Folder {
  subcommand: string;
  args: Word[];
  /** It has the `MW_GUARD=off` prefix. */
  isOverridden: boolean;
}

export function gitCallOf({ program, args, assignments, cwd, isUnknown, isOverridden }: Run): GitCall | undefined {
  const workTree = assignments.findLast((text) => text.startsWith(WORK_TREE))?.slice(WORK_TREE.length);
  let folder = folderFrom({ cwd, isUnknown }, workTree ?? "");
  if (program === "gh" && args[0]?.text === "pr" && args[1]?.text === "checkout") {
    return { subcommand: "switch", args: [{ text: "--detach", isGlob: false }], ...folder, isOverridden };
  }
  for (let at = 0; program === "git" && at < args.length; at++) {
    const text = args[at]?.text ?? "";
    if (!text.startsWith("-")) return { subcommand: text, args: args.slice(at + 1), ...folder, isOverridden };
    if (["--help", "-h", "--version"].includes(text)) break;
    const [option, inline] = text.split(/=(.*)/s);
    const value = inline ?? (GIT_VALUE_OPTIONS.includes(text) ? args[++at]?.text : undefined) ?? "";
    if (option === "-C" || option === "--work-tree") folder = folderFrom(folder, value);
  }
  return undefined;
}

/** The git commands in the shell line of `tool`. */
export const gitCallsOf = memoized((tool: ToolCall | undefined): GitCall[] => {
  const calls = runsOf(tool).runs.flatMap((run) => gitCallOf(run) ?? []);
  // After `git init` and its like, a folder that is not there yet is a new checkout, not part of the one around it.
  const madeAt = calls.findIndex(({ subcommand, args }) =>
    /^(init |clone |worktree add$)/.test(`${subcommand} ${args[0]?.text}`),
  );
  return calls.filter((call, at) => madeAt < 0 || at <= madeAt || existsSync(call.cwd));
});

/** Whether `tool` runs a git command whose subcommand and first words match `pattern`. */
export function runsGit(tool: ToolCall | undefined, pattern: RegExp): boolean {
  return gitCallsOf(tool).some(({ subcommand, args }) =>
    pattern.test([subcommand, ...textsOf(args.slice(0, 20))].join(" ")),
  );
}

const MAKING_COMMITS = /^(commit|merge|pull|rebase|am|revert|cherry-pick)$/;

/** Whether `call` may make a commit or a stash entry. */
export function makesCommits({ subcommand }: GitCall): boolean {
  return MAKING_COMMITS.test(subcommand) || subcommand === "stash";
}

export function movesHead({ subcommand, args }: GitCall): boolean {
  const isSwitch = /^(checkout|switch|reset|bisect|branch|update-ref|symbolic-ref)$/.test(subcommand);
  return MAKING_COMMITS.test(subcommand) || isSwitch || (subcommand === "stash" && args[0]?.text === "branch");
}

const MAX_BUNDLE_LENGTH = 64;

export interface GitLine {
  /** Whether any of these options is given. Short ones may be bundled, as in `-am`. */
  has(...options: string[]): boolean;
  /** The values given to any of these options. */
  valuesOf(...options: string[]): string[];
  /** The words that are not options, before any `--`. */
  operands: Word[];
  afterDashes: Word[];
  /** Both of those, and a stand-in for paths that come from a file. */
  paths: Word[];
}

/** `valued` lists the options whose value is the next word. One that ends in `?` takes only a value that is attached to it. */
export function readArguments(args: Word[], valued: string[]): GitLine {
  const options = new Map<string, string[]>();
  const note = (name: string, value?: string) => {
    if (!options.has(name)) options.set(name, []);
    if (value !== undefined) options.get(name)?.push(value);
  };
  const operands: Word[] = [];
  let afterDashes: Word[] = [];
  for (let at = 0; at < args.length; at++) {
    const word = args[at] ?? ANYTHING;
    if (word.text === "--") {
      afterDashes = args.slice(at + 1);
      break;
    }
    if (word.text.startsWith("--")) {
      const [name = "", attached] = word.text.split(/=(.*)/s);
      note(name, valued.includes(word.text) || word.text === "--pathspec-from-file" ? args[++at]?.text : attached);
    } else if (/^-./.test(word.text)) {
      // A letter that takes a value ends the bundle, and the value is the rest of it or the next word.
      const letters = [...word.text.slice(1, MAX_BUNDLE_LENGTH)].map((letter) => `-${letter}`);
      const last = letters.findIndex((letter) => valued.includes(letter) || valued.includes(`${letter}?`));
      for (const letter of last < 0 ? letters : letters.slice(0, last)) note(letter);
      const [name, attached] = [letters[last], word.text.slice(last + 2)];
      if (name) note(name, attached || (valued.includes(name) ? args[++at]?.text : undefined));
    } else {
      operands.push(word);
    }
  }
  if (options.has("--pathspec-from-file")) afterDashes = [ANYTHING];
  return {
    has: (...names) => names.some((name) => options.has(name)),
    valuesOf: (...names) => names.flatMap((name) => options.get(name) ?? []),
    operands,
    afterDashes,
    paths: [...operands, ...afterDashes],
  };
}

export function isAtOrBelow(path: string, folder: string): boolean {
  return folder === "" || path === folder || path.startsWith(`${folder}/`);
}

/**
 * A test for the paths, from the top folder `root`, that the pathspecs `paths` take in when typed in `cwd`. None means all.
 * One that only running the line would give takes in nothing, or if the guard `isStrict` everything.
 */
export function pathspecTest(paths: Word[], cwd: string, root: string, isStrict = false): (path: string) => boolean {
  const realCwd = realPath(cwd);
  const pathspecs = paths.map(({ text, isGlob }) => {
    const [prefix = "", magic = ""] = /^:(\([^)]*\)|[/!^]*):?/.exec(text) ?? [];
    const isExcluded = /[!^]|exclude/.test(magic);
    if (text.includes(UNKNOWN) || text.length > MAX_PATH_LENGTH)
      return { isExcluded, matches: () => isStrict !== isExcluded };
    const typed = text.slice(prefix.length);
    const from = /\/|top/.test(magic) ? root : realCwd;
    // Git follows symlinks to reach the checkout, but not inside it.
    const spec = relative(root, typed.startsWith("/") ? realPath(typed) : join(from, typed));
    const followsShellRules = !prefix ? isGlob : magic.includes("glob");
    if (!followsShellRules && !/[*?[]/.test(spec))
      return { isExcluded, matches: (path: string) => isAtOrBelow(path, spec) };
    return {
      isExcluded,
      matches: (path: string) => (followsShellRules ? covers(spec, path) : pathspecCovers(spec, path)),
    };
  });
  const included = pathspecs.filter(({ isExcluded }) => !isExcluded);
  return (path) =>
    (included.length === 0 || included.some(({ matches }) => matches(path))) &&
    !pathspecs.some(({ isExcluded, matches }) => isExcluded && matches(path));
}
