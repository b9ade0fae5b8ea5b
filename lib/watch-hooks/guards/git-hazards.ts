/** What each git command can do to uncommitted work, and to which files. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { FileState } from "./git.ts";
import { type Line, readArguments } from "./git-arguments.ts";
import type { GitCall } from "./git-calls.ts";
import { UNKNOWN, type Word } from "./shell-syntax.ts";

export type Harm = "discard" | "stash" | "delete" | "stage" | "commit" | "switch" | "move";

export interface Hazard {
  harm: Harm;
  /** The states of file that it touches. */
  reach: (FileState["kind"] | "staged")[];
  /** It touches only these. None means the whole checkout. */
  paths: Word[];
  /** It acts on the checkout in this folder, not on the one in which it runs. */
  folder?: string;
}

interface Facts {
  branch: string | undefined;
  isPath(word: Word): boolean;
}

interface Rule {
  /** The options whose value is the next word. */
  valued?: string;
  hazards(line: Line, facts: Facts): Hazard[];
}

const HERE: Word = { text: ".", isGlob: false };

function when(condition: unknown, harm: Harm, reach: Hazard["reach"], paths: Word[] = []): Hazard[] {
  return condition ? [{ harm, reach, paths }] : [];
}

function switching({ has, operands: [target] }: Line, { branch }: Facts, creating: string[]): Hazard[] {
  if (has("-f", "--force", "--discard-changes")) return when(true, "discard", ["tracked"]);
  const leaves =
    has(...creating, "--orphan", "--detach") || (target && target.text !== branch && target.text !== "HEAD");
  return when(leaves, "switch", ["tracked", "untracked"]);
}

const add: Rule = {
  hazards: ({ has, paths }) =>
    when(
      (paths.length > 0 || has("-A", "--all", "-u", "--update", "-p", "--patch")) &&
        !has("-n", "-N", "--intent-to-add"),
      "stage",
      has("-u", "--update", "-p", "--patch")
        ? ["tracked"]
        : has("-f", "--force")
          ? ["tracked", "untracked", "ignored"]
          : ["tracked", "untracked"],
      paths,
    ),
};

/** Left to themselves, these refuse to overwrite uncommitted work. */
const integrating: Rule = {
  valued: "-m -X -s",
  hazards: ({ has }) => [
    ...when(has("--autostash"), "stash", ["tracked"]),
    ...when(has("--abort", "--skip"), "discard", ["staged"]),
  ],
};

const RULES: Record<string, Rule> = {
  add,
  stage: add,
  commit: {
    valued:
      "-m -F -C -c -t --message --file --author --date --template --fixup --squash --trailer --cleanup --reuse-message --reedit-message",
    hazards: ({ has, paths }) =>
      has("--short", "--porcelain")
        ? []
        : [
            ...when(has("-a", "--all") || paths.length > 0, "commit", ["tracked"], paths),
            ...when(has("-i", "--include") || (paths.length === 0 && !has("-o", "--only")), "commit", ["staged"]),
          ],
  },
  checkout: {
    valued: "-b -B --orphan",
    hazards(line, facts) {
      const [first, ...rest] = line.paths;
      const startsWithPath = first && (line.operands.length === 0 || facts.isPath(first));
      const paths = line.afterDashes.length > 0 ? line.afterDashes : startsWithPath ? line.paths : rest;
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
    // Unstaging alone leaves every file as it is.
    hazards: ({ has, paths }) =>
      when(
        (paths.length > 0 || has("-p", "--patch")) && (has("-W", "--worktree") || !has("-S", "--staged")),
        "discard",
        ["tracked"],
        paths,
      ),
  },
  reset: {
    hazards: ({ has }) => [
      ...when(has("--hard"), "discard", ["tracked"]),
      ...when(has("--merge"), "discard", ["staged"]),
    ],
  },
  stash: {
    valued: "-m --message",
    hazards({ has, operands, paths }) {
      const action = operands[0]?.text ?? "push";
      if (action === "branch") return when(true, "switch", ["tracked", "untracked"]);
      const extra: Hazard["reach"] = has("-a", "--all")
        ? ["untracked", "ignored"]
        : has("-u", "--include-untracked")
          ? ["untracked"]
          : [];
      const limits = action === "save" ? [] : paths.slice(operands.length > 0 ? 1 : 0);
      return when(
        action === "push" || action === "save",
        "stash",
        has("-S", "--staged") ? ["staged"] : ["tracked", ...extra],
        limits,
      );
    },
  },
  clean: {
    valued: "-e --exclude",
    hazards: ({ has, paths }) =>
      when(
        !has("-n"),
        "delete",
        has("-X") ? ["ignored"] : has("-x") ? ["untracked", "ignored"] : ["untracked"],
        paths.length > 0 ? paths : [HERE],
      ),
  },
  rm: {
    hazards: ({ has, paths }) =>
      when(has("-f", "--force") && !has("-n", "--cached") && paths.length > 0, "delete", ["tracked"], paths),
  },
  mv: {
    hazards: ({ has, paths }) =>
      when(
        paths.length > 1 && !has("-n"),
        "move",
        ["tracked", "untracked"],
        has("-f", "--force") ? paths : paths.slice(0, -1),
      ),
  },
  rebase: {
    valued: "-X -s -x --onto --exec",
    hazards: ({ has }) => [
      ...when(has("--autostash"), "stash", ["tracked"]),
      ...when(has("--abort", "--skip"), "discard", ["tracked"]),
    ],
  },
  merge: integrating,
  pull: integrating,
  am: integrating,
  revert: integrating,
  "cherry-pick": integrating,
  "read-tree": { hazards: ({ has }) => when(has("--reset") && has("-u"), "discard", ["tracked"]) },
  "checkout-index": {
    hazards: ({ has, paths }) => when(has("-f", "--force") && !has("--prefix"), "discard", ["tracked"], paths),
  },
  worktree: {
    hazards: ({ has, operands: [action, folder] }) =>
      action?.text === "remove" && folder && has("-f", "--force")
        ? [{ harm: "delete", reach: ["tracked", "untracked", "ignored"], paths: [], folder: folder.text }]
        : [],
  },
};

const MOVING_HEAD =
  "commit checkout switch reset merge pull rebase am revert cherry-pick bisect branch update-ref symbolic-ref".split(
    " ",
  );

export function movesHead({ subcommand }: GitCall): boolean {
  return MOVING_HEAD.includes(subcommand);
}

/** Whether `call` may commit or restore files. */
export function changesCheckout({ subcommand, args }: GitCall): boolean {
  return Object.hasOwn(RULES, subcommand) && RULES[subcommand] !== add && !/^(list|show)$/.test(args[0]?.text ?? "");
}

/** Whether `call` may make committed or stashed work uncommitted again. */
export function mayBringBackWork({ subcommand, args }: GitCall): boolean {
  return subcommand === "reset" || (subcommand === "stash" && /^(pop|apply)$/.test(args[0]?.text ?? ""));
}

/** What `call` would do to uncommitted work in a checkout that is on `branch` and has the `edited` files. */
export function hazardsOf(call: GitCall, branch: string | undefined, isEdited: (file: string) => boolean): Hazard[] {
  const rule = Object.hasOwn(RULES, call.subcommand) ? RULES[call.subcommand] : undefined;
  const line = readArguments(call.args, rule?.valued?.split(" ") ?? []);
  if (!rule || line.has("-h", "--help", "--dry-run")) return [];
  const isPath = ({ text }: Word) =>
    /^:|[*?[]/.test(text) ||
    (!text.includes(UNKNOWN) && (existsSync(resolve(call.cwd, text)) || isEdited(resolve(call.cwd, text))));
  return rule.hazards(line, { branch, isPath });
}

/** Whether `hazard` touches a file in this state. */
export function reaches({ reach }: Hazard, { kind, isStaged }: FileState): boolean {
  return reach.includes(kind) || (isStaged && reach.includes("staged"));
}
