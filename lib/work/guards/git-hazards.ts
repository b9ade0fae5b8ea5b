/** What each git command can do to uncommitted work, and to which files. */

import { ANYTHING, UNKNOWN, type Word } from "../../base/shell-syntax.ts";
import type { FileState } from "../git.ts";
import type { GitCall } from "../git-calls.ts";
import { type GitLine, isAtOrBelow, readArguments } from "../git-calls.ts";

export type Harm = "discard" | "stash" | "delete" | "stage" | "commit" | "switch" | "move";

type Reach = (FileState["kind"] | "staged")[];

export interface Hazard {
  harm: Harm;
  /** The states of file that it touches. */
  reach: Reach;
  /** It touches only these. None means the whole checkout. */
  paths: Word[];
  /** Of those, it leaves alone the ones that this picks. */
  spares?(path: string): boolean;
  /** It acts on the worktree that this names, not on the one in which it runs. */
  worktree?: string;
}

/** What is known of the checkout in which a command runs. */
export interface CheckoutFacts {
  branch(): string | undefined;
  isBranch(name: string): boolean;
  /** Whether a file or folder of this name is in the command's folder, or was until a session deleted it. */
  isFile(name: string): boolean;
  /** What git says that this `clean` would remove. */
  cleaned(line: GitLine): string[] | undefined;
}

interface Rule {
  /** The options whose value is the next word. */
  valued?: string;
  hazards(line: GitLine, facts: CheckoutFacts): Hazard[];
}

const HERE: Word = { text: ".", isGlob: false };
const NOT_IGNORED: Reach = ["tracked", "untracked"];
const EVERY_FILE: Reach = [...NOT_IGNORED, "ignored"];

function when(condition: unknown, harm: Harm, reach: Reach, paths: Word[] = []): Hazard[] {
  return condition ? [{ harm, reach, paths }] : [];
}

function switching({ has, operands: [target] }: GitLine, { branch }: CheckoutFacts, creating: string[]): Hazard[] {
  if (has("-f", "--force", "--discard-changes")) return when(true, "discard", ["tracked"]);
  if (has(...creating, "--orphan", "--detach")) return when(true, "switch", NOT_IGNORED);
  const unsure = target?.text.includes(UNKNOWN) ? [ANYTHING] : [];
  return when(target && target.text !== "HEAD" && target.text !== branch(), "switch", NOT_IGNORED, unsure);
}

/** `git checkout docs` means the branch, if there is one, even beside a folder of that name. */
function isPath({ text }: Word, { isBranch, isFile }: CheckoutFacts): boolean {
  if (/^:|[*?[]/.test(text)) return true;
  return !text.includes(UNKNOWN) && isFile(text) && !isBranch(text);
}

/** The paths that a `checkout` restores. */
function checkedOutPaths({ operands, afterDashes }: GitLine, facts: CheckoutFacts): Word[] {
  if (afterDashes.length > 0) return afterDashes;
  const [first, ...rest] = operands;
  return first && isPath(first, facts) ? operands : rest;
}

const add: Rule = {
  hazards({ has, paths }) {
    if (has("-n", "-N", "--intent-to-add")) return [];
    if (has("-u", "--update", "-p", "--patch")) return when(true, "stage", ["tracked"], paths);
    const reach = has("-f", "--force") ? EVERY_FILE : NOT_IGNORED;
    return when(paths.length > 0 || has("-A", "--all"), "stage", reach, paths);
  },
};

function stashReach({ has }: GitLine): Reach {
  if (has("-S", "--staged")) return ["staged"];
  if (has("-a", "--all")) return EVERY_FILE;
  return has("-u", "--include-untracked") ? NOT_IGNORED : ["tracked"];
}

/** Left to themselves, these refuse to overwrite uncommitted work. */
const integrating: Rule = {
  valued: "-m -X -s",
  hazards: ({ has }) => [
    ...when(has("--autostash"), "stash", ["tracked"]),
    ...when(has("--abort", "--skip"), "discard", ["staged"]),
    ...when(has("--continue"), "commit", ["staged"]),
  ],
};

const RULES: Record<string, Rule> = {
  add,
  stage: add,
  commit: {
    valued:
      "-m -F -C -c -t -u? -S? --message --file --author --date --template --fixup --squash --trailer --cleanup --reuse-message --reedit-message",
    hazards({ has, paths }) {
      if (has("--short", "--porcelain")) return [];
      const takesIndex = has("-i", "--include") || (paths.length === 0 && !has("-o", "--only"));
      return [
        ...when(has("-a", "--all") || paths.length > 0, "commit", ["tracked"], paths),
        ...when(takesIndex, "commit", ["staged"]),
      ];
    },
  },
  checkout: {
    valued: "-b -B --orphan",
    hazards(line, facts) {
      const paths = checkedOutPaths(line, facts);
      const restores = paths.length > 0 || line.has("-p", "--patch");
      return restores ? when(true, "discard", ["tracked"], paths) : switching(line, facts, ["-b", "-B"]);
    },
  },
  switch: {
    valued: "-c -C --create --force-create --orphan",
    hazards: (line, facts) => switching(line, facts, ["-c", "-C", "-d", "--create", "--force-create"]),
  },
  restore: {
    valued: "-s --source",
    hazards({ has, paths }) {
      const onlyUnstages = has("-S", "--staged") && !has("-W", "--worktree");
      return when(!onlyUnstages && (paths.length > 0 || has("-p", "--patch")), "discard", ["tracked"], paths);
    },
  },
  reset: {
    hazards: ({ has }) => [
      ...when(has("--hard"), "discard", ["tracked"]),
      ...when(has("--merge"), "discard", ["staged"]),
    ],
  },
  stash: {
    valued: "-m --message",
    hazards(line) {
      const action = line.operands[0]?.text ?? "push";
      if (action === "branch") return when(true, "switch", NOT_IGNORED);
      // The words after `save` are a message.
      const paths = action === "save" ? [] : [...line.operands.slice(1), ...line.afterDashes];
      return when(action === "push" || action === "save", "stash", stashReach(line), paths);
    },
  },
  clean: {
    valued: "-e --exclude",
    hazards(line, { cleaned }) {
      const { has, paths } = line;
      const reach: Reach = [];
      if (!has("-X")) reach.push("untracked");
      if (has("-x", "-X")) reach.push("ignored");
      const spares = (path: string) => cleaned(line)?.every((gone) => !isAtOrBelow(path, gone)) ?? false;
      return has("-f", "--force") && !has("-n")
        ? [{ harm: "delete", reach, paths: paths.length > 0 ? paths : [HERE], spares }]
        : [];
    },
  },
  rm: {
    hazards: ({ has, paths }) =>
      when(has("-f", "--force") && !has("-n", "--cached") && paths.length > 0, "delete", ["tracked"], paths),
  },
  mv: {
    hazards({ has, paths }) {
      const touched = has("-f", "--force") ? paths : paths.slice(0, -1);
      return when(paths.length > 1 && !has("-n"), "move", NOT_IGNORED, touched);
    },
  },
  rebase: {
    valued: "-X -s -x --onto --exec",
    hazards: ({ has }) => [
      ...when(has("--autostash"), "stash", ["tracked"]),
      ...when(has("--abort", "--skip"), "discard", ["tracked"]),
      ...when(has("--continue"), "commit", ["staged"]),
    ],
  },
  merge: integrating,
  pull: integrating,
  am: integrating,
  revert: integrating,
  "cherry-pick": integrating,
  worktree: {
    hazards({ has, operands: [action, worktree] }) {
      if (action?.text !== "remove" || !worktree) return [];
      // Even unforced, git deletes the ignored files.
      const reach: Reach = has("-f", "--force") ? EVERY_FILE : ["ignored"];
      return [{ harm: "delete", reach, paths: [], worktree: worktree.text }];
    },
  },
};

function ruleOf({ subcommand }: GitCall): Rule | undefined {
  return Object.hasOwn(RULES, subcommand) ? RULES[subcommand] : undefined;
}

/** The arguments of `call`, unless they make it do nothing. */
export function gitLineOf(call: GitCall): GitLine | undefined {
  const line = readArguments(call.args, ruleOf(call)?.valued?.split(" ") ?? []);
  return line.has("-h", "--help", "--dry-run") ? undefined : line;
}

/** What `call` would do to uncommitted work. */
export function hazardsOf(call: GitCall, facts: CheckoutFacts): Hazard[] {
  const line = gitLineOf(call);
  return (line && ruleOf(call)?.hazards(line, facts)) ?? [];
}

/** Whether `hazard` touches a file in this state. */
export function reaches({ reach }: Hazard, { kind, isStaged }: FileState): boolean {
  return reach.includes(kind) || (isStaged && reach.includes("staged"));
}
