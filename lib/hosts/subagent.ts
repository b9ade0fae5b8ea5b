import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listDirectory, makeDirectory, removeFile } from "../files.ts";
import type { HookEvent } from "./event.ts";

/**
 * Whether `event` comes from a subagent, whose context its parent never sees. Call it once for every event.
 *
 * Gemini CLI does not mark such events, so each open `delegate` call is kept as a file under `directory`. That takes a
 * `beforeTool` hook on `delegate` tools.
 */
export function isFromSubagent(event: HookEvent, directory: string): boolean {
  if (event.host !== "gemini") return Boolean(event.payload.agent_id);
  const calls = join(directory, `${event.sessionId}.delegated`);
  const open = listDirectory(calls);

  if (!event.tool) {
    // A cancelled call has no closing event, but none outlasts the turn.
    if (event.moment !== "dialog") rmSync(calls, { recursive: true, force: true });
    return false;
  }
  if (event.tool.kind !== "delegate") return open.length > 0;
  if (event.moment === "beforeTool") {
    makeDirectory(calls);
    writeFileSync(join(calls, String(process.pid)), "");
  } else if (open[0]) {
    removeFile(join(calls, open[0]));
  }
  return false;
}
