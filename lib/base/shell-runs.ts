/** Finds the programs that a shell line runs, and the folder of each: behind `cd`, wrappers and `sh -c`. */

import { homedir } from "node:os";
import { basename, resolve } from "node:path";
import { findCheckout } from "./checkout.ts";
import {
  ANYTHING,
  type Budget,
  expand,
  MAX_PATH_LENGTH,
  MAX_PIECES,
  parseShell,
  type ShellStep,
  type SimpleCommand,
  textsOf,
  UNKNOWN,
  type Word,
} from "./shell-syntax.ts";

const MAX_NESTING = 4;
const OVERRIDE = "MW_GUARD=off";
const ASSIGNMENT = /^[A-Za-z_]\w*\+?=/;
const KEYWORDS = new Set(["if", "then", "elif", "else", "while", "until", "do", "!", "{"]);
const SHELLS = new Set(["sh", "bash", "zsh", "dash", "ksh"]);
/** The words after these are text, or a command for some other machine. */
const RUNS_NOTHING_HERE =
  /^(echo|printf|[ef]?grep|rg|ag|man|type|which|ls|cat|for|git|gh|rm|ssh|docker|podman|kubectl|)$/;
export const GIT_VALUE_OPTIONS = ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];

/** Prefixes that change the folder, the variables or the words of what they run, each with its options that take a value. */
const WRAPPERS = new Map(
  Object.entries({
    env: ["-u", "-C"],
    command: [],
    builtin: [],
    exec: ["-a"],
    time: ["-f", "-o"],
    nohup: [],
    nice: ["-n"],
    sudo: ["-u", "-g"],
    timeout: ["-s", "-k"],
    stdbuf: ["-i", "-o", "-e"],
    xargs: ["-n", "-I", "-P", "-L", "-d", "-a"],
  }),
);

export interface Folder {
  cwd: string;
  /** Only running the line would tell the folder. `cwd` is then the last one that was known. */
  isUnknown?: boolean;
}

export interface Run extends Folder, Omit<SimpleCommand, "words"> {
  /** Empty for a command that only sets variables or redirects. */
  program: string;
  args: Word[];
  assignments: string[];
  /** It has the `MW_GUARD=off` prefix. */
  isOverridden: boolean;
}

interface ParsedLine {
  runs: Run[];
  /** The line is past the parser's limits, so it may run more. */
  isCut: boolean;
}

interface Shell {
  folder: Folder;
  previous: Folder;
  isOverridden: boolean;
  nesting: number;
  budget: Budget;
}

/** Where a `cd` to `typed` leads. */
export function folderFrom({ cwd, isUnknown }: Folder, typed: string): Folder {
  if (typed.includes(UNKNOWN) || cwd.length + typed.length > MAX_PATH_LENGTH) return { cwd, isUnknown: true };
  return isUnknown && !typed.startsWith("/") ? { cwd, isUnknown } : { cwd: resolve(cwd, typed), isUnknown: false };
}

function expandWord({ text, isGlob }: Word, { cwd, isUnknown }: Folder): Word {
  const here = (name: string) => (isUnknown ? UNKNOWN : name === "PWD" ? cwd : (findCheckout(cwd)?.root ?? UNKNOWN));
  return { text: expand(text, (name) => (name === "HOME" ? homedir() : here(name))), isGlob };
}

/** The command that `words` come down to, and the assignments and folder that it gets. */
function unwrap(words: Word[], start: Folder) {
  const assignments: string[] = [];
  let folder = start;
  let wrapper: string | undefined;
  let getsMoreWords = false;
  let at = 0;
  for (; at < words.length; at++) {
    const text = words[at]?.text ?? "";
    if (ASSIGNMENT.test(text)) assignments.push(text);
    else if (WRAPPERS.has(basename(text))) wrapper = basename(text);
    else if (wrapper === "command" && /^-[vV]$/.test(text)) return { program: "type", args: [], assignments, folder };
    else if (wrapper && WRAPPERS.get(wrapper)?.some((option) => option === text)) {
      at++;
      if (text === "-C") folder = folderFrom(folder, words[at]?.text ?? "");
    } else if (!KEYWORDS.has(text) && !(wrapper && /^[-\d]/.test(text))) break;
    getsMoreWords ||= wrapper === "xargs";
  }
  const args = [...words.slice(at + 1), ...(getsMoreWords ? [ANYTHING] : [])];
  // A script of the project's own may have any name.
  const typed = words[at]?.text ?? "";
  return { program: /^[^/]+\//.test(typed) ? typed : basename(typed), args, assignments, folder };
}

function changeFolder(shell: Shell, program: string, args: string[]): void {
  const typed = program === "popd" ? "-" : (args.find((text) => !/^-./.test(text)) ?? homedir());
  [shell.previous, shell.folder] = [shell.folder, typed === "-" ? shell.previous : folderFrom(shell.folder, typed)];
}

/** The shell text that `program` runs, if it is `eval` or a shell. */
function scriptOf(program: string, args: string[], input: string | undefined): string | undefined {
  if (program === "eval") return args.join(" ");
  if (!SHELLS.has(program)) return undefined;
  const flagAt = args.findIndex((text) => /^-[a-z]{0,8}c[a-z]{0,8}$/.test(text));
  if (flagAt >= 0) return args[flagAt + 1];
  return args.includes("-s") || args.every((text) => text.startsWith("-")) ? input : undefined;
}

/** The arguments of git from its subcommand on. */
export function gitWordsOf(args: Word[]): Word[] {
  let at = 0;
  while (args[at]?.text.startsWith("-")) at += GIT_VALUE_OPTIONS.includes(args[at]?.text ?? "") ? 2 : 1;
  return args.slice(at);
}

/**
 * The command that `program` goes on to run. No list could hold every prefix, so behind any program git or a shell
 * counts as run, and so does whatever follows `--`.
 */
function innerCommandOf(program: string, args: Word[]): Word[] {
  if (RUNS_NOTHING_HERE.test(program)) return [];
  if (program === "find") {
    const start = args.findIndex(({ text }) => text === "-exec" || text === "-execdir");
    return start < 0 ? [] : args.slice(start + 1).map((word) => (word.text.includes("{}") ? ANYTHING : word));
  }
  const isRun = ({ text }: Word, at: number) =>
    /^(\/.*\/)?git$/.test(text) ||
    SHELLS.has(text) ||
    (args[at - 1]?.text === "--" && /^(\w+=|rm$|gh$|env$)/.test(text));
  const start = args.findIndex(isRun);
  return start < 0 ? [] : args.slice(start);
}

function runsOfCommand({ words, outputs: typed, input }: SimpleCommand, shell: Shell): Run[] {
  const expanded = (list: Word[]) => list.map((word) => expandWord(word, shell.folder));
  const { program, args, assignments, folder } = unwrap(expanded(words), shell.folder);
  const isOverridden = shell.isOverridden || assignments.includes(OVERRIDE);
  const run = { program, args, assignments, outputs: expanded(typed), input, isOverridden, ...folder };
  const texts = textsOf(args);
  if (["cd", "pushd", "popd"].includes(program)) changeFolder(shell, program, texts);

  const script = scriptOf(program, texts, input);
  const found = script ? [] : innerCommandOf(program, args);
  if (!script && found.length === 0) return [run];
  shell.budget.isCut ||= shell.nesting >= MAX_NESTING;
  if (shell.nesting >= MAX_NESTING) return [run];
  const inner = { ...shell, folder, isOverridden, nesting: shell.nesting + 1 };
  if (!script) return [run, ...runsOfCommand({ words: found, outputs: [] }, inner)];
  return [{ ...run, program: "", args: [] }, ...runsOfSteps(parseShell(script, shell.budget), inner)];
}

function runsOfSteps(steps: ShellStep[], shell: Shell): Run[] {
  return steps.flatMap((step) =>
    "subshell" in step ? runsOfSteps(step.subshell, { ...shell }) : runsOfCommand(step, shell),
  );
}

/** What `line` would run, starting in `cwd`. An override at the very start of the line covers it all. */
export function parseLine(line: string, cwd: string): ParsedLine {
  const [budget, isOverridden]: [Budget, boolean] = [
    { pieces: MAX_PIECES },
    line.trimStart().startsWith(`${OVERRIDE} `),
  ];
  const shell = { folder: { cwd }, previous: { cwd }, isOverridden, nesting: 0, budget };
  const runs = runsOfSteps(parseShell(line, budget), shell);
  return { runs, isCut: Boolean(budget.isCut) };
}

type ShellCall = { line: string | undefined; cwd: string };

const parsed = new WeakMap<ShellCall, ParsedLine>();

/** What the shell line of `tool` would run. It is parsed once, however many ask. */
export function runsOf(tool: ShellCall | undefined): ParsedLine {
  if (!tool?.line) return { runs: [], isCut: false };
  const line = parsed.get(tool) ?? parseLine(tool.line, tool.cwd);
  parsed.set(tool, line);
  return line;
}
