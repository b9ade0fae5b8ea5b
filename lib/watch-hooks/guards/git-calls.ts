/** Finds the runs of git in a shell line, and the folder of each: behind `cd`, `git -C`, variables, wrappers and `sh -c`. */
import { basename, resolve } from "node:path";
import { ANYTHING, parseShell, type Step, UNKNOWN, type Word } from "./shell-syntax.ts";
import { ASSIGNMENT, expandWord, noteVariables, type Scope } from "./shell-variables.ts";

const MAX_NESTING = 4;
const MAX_FOLDER_LENGTH = 4096;
const OVERRIDE = "MW_GUARD=off";
const KEYWORDS = new Set(["if", "then", "elif", "else", "while", "until", "do", "!", "{"]);
const SHELLS = new Set(["sh", "bash", "zsh", "dash", "ksh"]);
/** Programs that run the rest of their line, each with its options that take a value. */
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
const GIT_VALUE_OPTIONS = ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];

export interface GitCall {
  subcommand: string;
  args: Word[];
  cwd: string;
  /** The values of its `-c` options, such as `rebase.autoStash=true`. */
  config: string[];
  /** It has the `MW_GUARD=off` prefix. */
  isOverridden: boolean;
}

export interface Surroundings {
  cwd: string;
  home: string;
  /** Where a `cd` is taken to lead when only running the line would tell. */
  top(): string;
}

type Shell = Surroundings & Scope & { previous: string; isOverridden: boolean; nesting: number };

function folderFrom(shell: Shell, cwd: string, typed: string): string {
  if (typed.includes(UNKNOWN) || cwd.length + typed.length > MAX_FOLDER_LENGTH) return shell.top();
  return resolve(cwd, typed);
}

/** The command that `words` come down to, and the assignments and folder that it gets. */
function unwrap(words: Word[], shell: Shell) {
  const assignments: string[] = [];
  let { cwd } = shell;
  let wrapper: string | undefined;
  let getsMoreWords = false;
  let at = 0;
  for (; at < words.length; at++) {
    const text = words[at]?.text ?? "";
    if (ASSIGNMENT.test(text)) assignments.push(text);
    else if (WRAPPERS.has(basename(text))) wrapper = basename(text);
    else if (wrapper === "command" && /^-[vV]$/.test(text)) return undefined;
    else if (wrapper && WRAPPERS.get(wrapper)?.some((option) => option === text)) {
      at++;
      if (text === "-C") cwd = folderFrom(shell, cwd, words[at]?.text ?? "");
    } else if (!KEYWORDS.has(text) && !(wrapper && /^[-\d]/.test(text))) break;
    getsMoreWords ||= wrapper === "xargs";
  }
  const args = [...words.slice(at + 1), ...(getsMoreWords ? [ANYTHING] : [])];
  return { program: basename(words[at]?.text ?? ""), args, assignments, cwd };
}

function gitCall(args: Word[], start: string, shell: Shell): GitCall[] {
  const { isOverridden } = shell;
  const config: string[] = [];
  let cwd = start;
  for (let at = 0; at < args.length; at++) {
    const text = args[at]?.text ?? "";
    if (!text.startsWith("-")) return [{ subcommand: text, args: args.slice(at + 1), cwd, config, isOverridden }];
    if (["--help", "-h", "--version"].includes(text)) break;
    const [option, inline] = text.split(/=(.*)/s);
    const value = inline ?? (GIT_VALUE_OPTIONS.includes(text) ? args[++at]?.text : undefined) ?? "";
    if (option === "-C" || option === "--work-tree") cwd = folderFrom(shell, cwd, value);
    if (option === "-c") config.push(value);
  }
  return [];
}

function changeFolder(shell: Shell, program: string, args: string[]): void {
  const typed = program === "popd" ? "-" : (args.find((text) => !/^-./.test(text)) ?? shell.home);
  const destination = typed === "-" ? shell.previous : folderFrom(shell, shell.cwd, typed);
  shell.previous = shell.cwd;
  shell.cwd = destination;
}

/** The shell text that `program` runs, if it is `eval` or a shell. */
function scriptOf(program: string, args: string[], input: string | undefined): string | undefined {
  if (program === "eval") return args.join(" ");
  if (!SHELLS.has(program)) return undefined;
  const flagAt = args.findIndex((text) => /^-[a-z]{0,8}c[a-z]{0,8}$/.test(text));
  return flagAt < 0 ? input : args[flagAt + 1];
}

/** The command that `find` runs on what it finds. */
function commandOfFind(args: Word[]): Word[] {
  const start = args.findIndex(({ text }) => text === "-exec" || text === "-execdir");
  return start < 0 ? [] : args.slice(start + 1).map((word) => (word.text.includes("{}") ? ANYTHING : word));
}

function callsInCommand(typed: Word[], input: string | undefined, shell: Shell): GitCall[] {
  const words = typed.map((word) => expandWord(word, shell));
  const command = unwrap(words, shell);
  if (!command) return [];
  const { program, args, assignments, cwd } = command;
  const isOverridden = shell.isOverridden || assignments.includes(OVERRIDE);
  const inner = { ...shell, cwd, isOverridden, nesting: shell.nesting + 1 };
  const texts = args.map(({ text }) => text);

  if (program === "git") {
    const workTree = assignments.findLast((text) => text.startsWith("GIT_WORK_TREE="))?.replace(ASSIGNMENT, "");
    return gitCall(args, folderFrom(shell, cwd, workTree ?? ""), inner);
  }
  if (program === "gh" && texts[0] === "pr" && texts[1] === "checkout") {
    return [{ subcommand: "switch", args: [ANYTHING], cwd, config: [], isOverridden }];
  }
  if (["cd", "pushd", "popd"].includes(program)) changeFolder(shell, program, texts);
  noteVariables(shell, program, assignments, texts);

  if (shell.nesting >= MAX_NESTING) return [];
  if (program === "find") return callsInCommand(commandOfFind(args), undefined, inner);
  const script = scriptOf(program, texts, input);
  return script ? callsIn(parseShell(script), inner) : [];
}

function callsIn(steps: Step[], shell: Shell): GitCall[] {
  return steps.flatMap((step) =>
    "subshell" in step ? callsIn(step.subshell, { ...shell }) : callsInCommand(step.words, step.input, shell),
  );
}

/** The git commands that `line` would run. An override at the very start of the line covers them all. */
export function findGitCalls(line: string, around: Surroundings): GitCall[] {
  const isOverridden = line.trimStart().startsWith(`${OVERRIDE} `);
  return callsIn(parseShell(line), { ...around, variables: new Map(), previous: around.cwd, isOverridden, nesting: 0 });
}
