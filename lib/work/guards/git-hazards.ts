/** What each git command can do to uncommitted work, and to which files. */

import { ANYTHING, UNKNOWN, type Word } from "../../base/shell-syntax.ts";
import type { FileState } from "../git.ts";
import { type GitCall, type GitLine, readArguments } from "../git-calls.ts";

/** The states of file that a command touches. */
type Reach = (FileState["kind"] | "staged")[];

interface Hazard {
  harm: "discard" | "stash" | "autostash" | "delete" | "stage" | "commit" | "switch" | "move";
  reach: Reach;
  /** It touches only these. None means the whole checkout. */
  paths: Word[];
}

/** What is known of the checkout in which a command runs. */
export interface CheckoutFacts {
  branch(): string | undefined;
  isBranch(name: string): boolean;
  /** Whether a file or folder of this name is in the command's folder, or was until a session deleted it. */
  isFile(name: string): boolean;
}

type Rule = (line: GitLine, facts: CheckoutFacts) => Hazard[];

/** For each subcommand, the options whose value is the next word. */
const VALUED = new Map(
  Object.entries({
    commit:
      "-m -F -C -c -t -u? -S? --message --file --author --date --template --fixup --squash --trailer --cleanup --reuse-message --reedit-message",
    checkout: "-b -B --orphan",
    switch: "-c -C --create --force-create --orphan",
    restore: "-s --source",
    stash: "-m --message",
    clean: "-e --exclude",
    rebase: "-X -s -x --onto --exec",
    merge: "-m -X -s",
    pull: "-X -s",
  }),
);

const HERE: Word = { text: ".", isGlob: false };
const NOT_IGNORED: Reach = ["tracked", "untracked"];
const EVERY_FILE: Reach = [...NOT_IGNORED, "ignored"];

function when(condition: unknown, harm: Hazard["harm"], reach: Reach, paths: Word[] = []): Hazard[] {
  return condition ? [{ harm, reach, paths }] : [];
}

function switching({ has, operands: [target] }: GitLine, { branch }: CheckoutFacts, creating: string[]): Hazard[] {
  if (has("-f", "--force", "--discard-changes")) return when(true, "discard", ["tracked"]);
  if (has(...creating, "--orphan", "--detach")) return when(true, "switch", NOT_IGNORED);
  const unsure = target?.text.includes(UNKNOWN) ? [ANYTHING] : [];
  return when(target && target.text !== "HEAD" && target.text !== branch(), "switch", NOT_IGNORED, unsure);
}

function checkout(line: GitLine, facts: CheckoutFacts): Hazard[] {
  const { operands, afterDashes, has } = line;
  const first = operands[0]?.text ?? UNKNOWN;
  // `git checkout docs` means the branch, if there is one, even beside a folder of that name.
  const isPath = () =>
    /^:|[*?[]/.test(first) || (!first.includes(UNKNOWN) && facts.isFile(first) && !facts.isBranch(first));
  const paths = afterDashes.length > 0 ? afterDashes : operands.slice(isPath() ? 0 : 1);
  return paths.length > 0 || has("-p", "--patch")
    ? when(true, "discard", ["tracked"], paths)
    : switching(line, facts, ["-b", "-B"]);
}

function add({ has, paths }: GitLine): Hazard[] {
  if (has("-n", "-N", "--intent-to-add")) return [];
  if (has("-u", "--update", "-p", "--patch")) return when(true, "stage", ["tracked"], paths);
  return when(paths.length > 0 || has("-A", "--all"), "stage", has("-f", "--force") ? EVERY_FILE : NOT_IGNORED, paths);
}

function stash({ has, operands, afterDashes }: GitLine): Hazard[] {
  const action = operands[0]?.text ?? "push";
  if (action === "branch") return when(true, "switch", NOT_IGNORED);
  const reach: Reach = has("-a", "--all") ? EVERY_FILE : has("-u", "--include-untracked") ? NOT_IGNORED : ["tracked"];
  // The words after `save` are a message.
  const paths = action === "save" ? [] : [...operands.slice(1), ...afterDashes];
  return when(action === "push" || action === "save", "stash", has("-S", "--staged") ? ["staged"] : reach, paths);
}

/** Left to themselves, these refuse to overwrite uncommitted work. `aborted` is what giving up discards. */
function integrating(aborted: Reach): Rule {
  return ({ has }) => [
    ...when(has("--autostash"), "autostash", ["tracked"]),
    ...when(has("--abort", "--skip"), "discard", aborted),
    ...when(has("--continue"), "commit", ["staged"]),
  ];
}

const RULES: Record<string, Rule> = {
  add,
  stage: add,
  checkout,
  stash,
  commit({ has, paths }) {
    if (has("--short", "--porcelain")) return [];
    const takesIndex = has("-i", "--include") || (paths.length === 0 && !has("-o", "--only"));
    return [
      ...when(has("-a", "--all") || paths.length > 0, "commit", ["tracked"], paths),
      ...when(takesIndex, "commit", ["staged"]),
    ];
  },
  switch: (line, facts) => switching(line, facts, ["-c", "-C", "-d", "--create", "--force-create"]),
  restore({ has, paths }) {
    const onlyUnstages = has("-S", "--staged") && !has("-W", "--worktree");
    return when(!onlyUnstages && (paths.length > 0 || has("-p", "--patch")), "discard", ["tracked"], paths);
  },
  reset: ({ has }) => when(has("--hard", "--merge"), "discard", [has("--hard") ? "tracked" : "staged"]),
  clean({ has, paths }) {
    const reach: Reach = has("-X") ? ["ignored"] : has("-x") ? ["untracked", "ignored"] : ["untracked"];
    return when(has("-f", "--force") && !has("-n"), "delete", reach, paths.length > 0 ? paths : [HERE]);
  },
  rm: ({ has, paths }) =>
    when(has("-f", "--force") && !has("-n", "--cached") && paths.length > 0, "delete", ["tracked"], paths),
  mv: ({ has, paths }) =>
    when(paths.length > 1 && !has("-n"), "move", NOT_IGNORED, has("-f", "--force") ? paths : paths.slice(0, -1)),
  rebase: integrating(["tracked"]),
  ...Object.fromEntries(
    ["merge", "pull", "am", "revert", "cherry-pick"].map((name) => [name, integrating(["staged"])]),
  ),
};

/** The arguments of `call`, unless they make it do nothing. */
export function gitLineOf({ subcommand, args }: GitCall): GitLine | undefined {
  const line = readArguments(args, VALUED.get(subcommand)?.split(" ") ?? []);
  return line.has("-h", "--help", "--dry-run") ? undefined : line;
}

/** What `call` would do to uncommitted work. */
export function hazardsOf(call: GitCall, facts: CheckoutFacts): Hazard[] {
  const line = Object.hasOwn(RULES, call.subcommand) && gitLineOf(call);
  return (line && RULES[call.subcommand]?.(line, facts)) || [];
}
