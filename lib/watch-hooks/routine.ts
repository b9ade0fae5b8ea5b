/** Tells the calls that need no guard and no book-keeping. It runs first at every tool call, and so loads no store. */

import { PROGRAM_NAMES } from "../agents/home.ts";
import { runsOf } from "../base/shell-runs.ts";
import type { ToolCall } from "../clients/host.ts";
import { gitCallsOf } from "../work/git-calls.ts";
import { mayWrite } from "../work/versions/reading.ts";

/** Whether `tool` only reads, and runs none of our programs. */
export function isRoutine(tool: ToolCall): boolean {
  // A subagent has finished when the call that ran it returns.
  if (tool.kind !== "shell") return tool.kind === undefined && !mayWrite(tool) && !("subagent_type" in tool.input);
  // These change no file, and may still take a sibling's work or commits.
  const isGuarded = gitCallsOf(tool).some(
    ({ subcommand, args }) => subcommand === "add" || (subcommand === "branch" && args.length > 1),
  );
  return !mayWrite(tool) && !isGuarded && !runsOf(tool).runs.some(({ program }) => PROGRAM_NAMES.includes(program));
}
