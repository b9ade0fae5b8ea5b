/** Knows the commands that change no file in a checkout. Any other is taken to write. */

import { PROGRAM_NAMES } from "../../agents/home.ts";
import { type Run, runsOf } from "../../base/shell-runs.ts";
import type { ToolCall } from "../../clients/host.ts";
import { gitCallOf } from "../git-calls.ts";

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
  if (PROGRAM_NAMES.includes(program)) return !texts.includes("--") && !texts.includes("with-lock");
  if (program === "uniq") return texts.filter((text) => !text.startsWith("-")).length < 2;
  if (program === "gh") return /^(view|list|diff|checks|status)$/.test(texts[1] ?? "");
  if (program !== "git")
    return texts.every((text) => WRITING_WORD.get(program)?.test(text) === false) && WRITING_WORD.has(program);
  const call = gitCallOf({ program, args, cwd: "/", assignments: [], outputs, isOverridden: false });
  return (
    !call ||
    (GIT_READING.test(`${call.subcommand} ${call.args[0]?.text}`) && !texts.some((text) => text.startsWith("--output")))
  );
}

/** Whether `tool` is no edit tool, and may change files all the same. */
export function mayWrite(tool: ToolCall | undefined): boolean {
  if (tool?.kind !== "shell") return /^mcp_(?!_?crosstalk)/.test(tool?.name ?? "");
  const { runs, isCut } = runsOf(tool);
  return isCut || !runs.every(onlyReads);
}
