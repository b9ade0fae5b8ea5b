/** What kind of thing a tool call does: only reads, only messages, or may write. A command that is not known may write. */

import { gitWordsOf, type Run, runsOf } from "../base/shell-runs.ts";
import type { ToolCall } from "../clients/host.ts";
import { PROGRAM_NAMES } from "./home.ts";

const PLAIN = new Set(
  (
    "ls cat head tail wc grep egrep fgrep rg ag pwd echo printf true false : test [ [[ which type file stat du df date " +
    "whoami id uname hostname sleep wait cd pushd popd diff cmp comm cut tr nl tac rev fold paste column seq basename " +
    "dirname realpath readlink jq ps pgrep printenv less more od hexdump strings cksum md5sum sha1sum sha256sum shasum " +
    "export unset set read exit for done fi esac } break continue"
  ).split(" "),
);
/** Programs that only read, unless one of their words matches this. */
const WRITING_WORD = new Map(
  Object.entries({
    find: /^-(delete|fprint|fls|ok)/,
    fd: /^(-[a-zA-Z]*[xX]|--exec)/,
    sed: /^-[a-zA-Z]*[if]|^--(in-place|file)|(^|[\W\dgpI])[wWe]( |$)/,
    awk: /^-[if]|[>|]|system/,
    sort: /^-[a-zA-Z]*o|^--output/,
    tree: /^-[a-zA-Z]*o/,
  }),
);
const GIT_READING = new RegExp(
  "^(status|diff|log|show|blame|grep|fetch|push|remote|tag|config|describe|reflog|shortlog|help|version|branch|add|" +
    "rev-parse|rev-list|ls-files|ls-tree|ls-remote|cat-file|merge-base|show-ref|for-each-ref|check-ignore|diff-tree|" +
    "stash (list|show)|worktree list|submodule status)( |$)",
);

export function onlyReads({ program, args, outputs }: Pick<Run, "program" | "args" | "outputs">): boolean {
  if (outputs.length > 0) return false;
  const texts = args.map(({ text }) => text);
  if (program === "" || PLAIN.has(program)) return true;
  // `restore` accounts for its own change.
  if (PROGRAM_NAMES.includes(program))
    return !texts.includes("--") && !texts.includes("with-lock") && texts[0] !== "land";
  if (program === "uniq") return texts.filter((text) => !text.startsWith("-")).length < 2;
  if (program === "gh") return /^(view|list|diff|checks|status)$/.test(texts[1] ?? "");
  if (program !== "git")
    return texts.every((text) => WRITING_WORD.get(program)?.test(text) === false) && WRITING_WORD.has(program);
  const [subcommand, first] = gitWordsOf(args).map(({ text }) => text);
  return (
    !subcommand || (GIT_READING.test(`${subcommand} ${first}`) && !texts.some((text) => text.startsWith("--output")))
  );
}

/** Whether `tool` is no edit tool, and may change files all the same. */
export function mayWrite(tool: ToolCall | undefined): boolean {
  if (tool?.kind !== "shell") return /^mcp_(?!_?crosstalk)/.test(tool?.name ?? "");
  const { runs, isCut } = runsOf(tool);
  return isCut || !runs.every(onlyReads);
}

/** Whether `word` runs one of our programs, or an original whose name ends in that of ours. */
export function isOurProgram(word = ""): boolean {
  return PROGRAM_NAMES.some((name) => word.replace(/\.(ts|mjs)$/, "").endsWith(name));
}

/** The arguments of `run`, if it is one of our programs. */
function ourWordsOf({ program, args }: Run): string[] | undefined {
  const words = [program, ...args.map(({ text }) => text)];
  const at = words.findIndex((word) => !/^(-|(.*\/)?(node|bun)$)/.test(word));
  return isOurProgram(words[at]) ? words.slice(at + 1) : undefined;
}

/** The arguments of each of our programs that `tool` runs. */
export function ourCommandsIn(tool: ToolCall | undefined): string[][] {
  return runsOf(tool)
    .runs.map(ourWordsOf)
    .filter((words) => words !== undefined);
}

export function isOnlyMessaging(tool: ToolCall): boolean {
  const { runs } = runsOf(tool);
  const isOurs = (run: Run) => ourWordsOf(run)?.includes("--") === false;
  const isPlumbing = ({ program }: Run) => /^(cd|echo|printf|sleep|true|jq|head|tail|)$/.test(program);
  return tool.kind === "message" || (runs.some(isOurs) && runs.every((run) => isOurs(run) || isPlumbing(run)));
}

/** Whether `tool` needs no guard and no book-keeping: it only reads, and runs none of our programs. */
export function isRoutine(tool: ToolCall): boolean {
  // A subagent has finished when the call that ran it returns.
  if (tool.kind !== "shell") return tool.kind === undefined && !mayWrite(tool) && !("subagent_type" in tool.input);
  // These change no file, and may still take a sibling's work or commits.
  const isGuarded = ({ program, args }: Run) => {
    const [subcommand, ...rest] = program === "git" ? gitWordsOf(args) : [];
    return subcommand?.text === "add" || (subcommand?.text === "branch" && rest.length > 1);
  };
  return !mayWrite(tool) && !runsOf(tool).runs.some((run) => isGuarded(run) || PROGRAM_NAMES.includes(run.program));
}
