/** The runs of git among a shell line's, and the folder of each. */
import { existsSync } from "node:fs";
import { type Folder, folderFrom, type Run, runsOf } from "../base/shell-runs.ts";
import type { Word } from "../base/shell-syntax.ts";
import type { ToolCall } from "../clients/host.ts";

const GIT_VALUE_OPTIONS = ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"];
const WORK_TREE = "GIT_WORK_TREE=";

export interface GitCall extends Folder {
  subcommand: string;
  args: Word[];
  /** The values of its `-c` options, such as `rebase.autoStash=true`. */
  config: string[];
  /** It has the `MW_GUARD=off` prefix. */
  isOverridden: boolean;
}

export function gitCallOf({ program, args, assignments, cwd, isAstray, isOverridden }: Run): GitCall | undefined {
  const config: string[] = [];
  const workTree = assignments.findLast((text) => text.startsWith(WORK_TREE))?.slice(WORK_TREE.length);
  let folder = folderFrom({ cwd, isAstray }, workTree ?? "");
  if (program === "gh" && args[0]?.text === "pr" && args[1]?.text === "checkout") {
    return { subcommand: "switch", args: [{ text: "--detach", isGlob: false }], ...folder, config, isOverridden };
  }
  for (let at = 0; program === "git" && at < args.length; at++) {
    const text = args[at]?.text ?? "";
    if (!text.startsWith("-")) return { subcommand: text, args: args.slice(at + 1), ...folder, config, isOverridden };
    if (["--help", "-h", "--version"].includes(text)) break;
    const [option, inline] = text.split(/=(.*)/s);
    const value = inline ?? (GIT_VALUE_OPTIONS.includes(text) ? args[++at]?.text : undefined) ?? "";
    if (option === "-C" || option === "--work-tree") folder = folderFrom(folder, value);
    if (option === "-c") config.push(value);
  }
  return undefined;
}

/** Whether `call` may make a checkout where there was none. */
function makesCheckout({ subcommand, args }: GitCall): boolean {
  return subcommand === "init" || subcommand === "clone" || (subcommand === "worktree" && args[0]?.text === "add");
}

/** The git commands in the shell line of `tool`. */
export function gitCallsOf(tool: ToolCall | undefined): GitCall[] {
  const calls = runsOf(tool).runs.flatMap((run) => gitCallOf(run) ?? []);
  // After `git init` and its like, a folder that is not there yet is a new checkout, not part of the one around it.
  const madeAt = calls.findIndex(makesCheckout);
  return calls.filter((call, at) => madeAt < 0 || at <= madeAt || existsSync(call.cwd));
}
