/** The edge of every hook: it reads the host's payload, answers in the host's shape, and never fails. */
import { describeError, Failure } from "../errors.ts";
import { appendLog } from "../files.ts";
import { MIB, readUpTo } from "../input.ts";
import { print } from "../output.ts";
import { SECOND } from "../time.ts";
import { type HookEvent, isSlashPrompt, parseEvent } from "./event.ts";
import type { HostName } from "./host.ts";

const MAX_PAYLOAD_BYTES = 64 * MIB;

/** A hook gives up on a lock sooner than a command does: the agent is waiting, and the next hook can do the work. */
export const HOOK_LOCK_WAIT_MS = SECOND;

/** There is no way to say "allow": in Claude Code that would skip the user's permission check. */
export interface Answer {
  /** For the model, at `start`, `prompt` and `afterTool`. At most `CONTEXT_BYTES`. */
  context?: string;
  /** For the person. */
  notice?: string;
  /** Stops the tool call, the turn's end or the slash command, with this reason. */
  refusal?: string;
}

/** Whether context given at `event` reaches the model in time, in every host. */
export function takesContext(event: HookEvent): boolean {
  return ["start", "prompt", "afterTool"].includes(event.moment) && !isSlashPrompt(event);
}

function shapeAnswer({ host, moment, payload }: HookEvent, { context, notice, refusal }: Answer): object {
  const hookEventName = payload.hook_event_name;
  if (!refusal) {
    const hookSpecificOutput = context ? { hookEventName, additionalContext: context } : undefined;
    return { systemMessage: notice, hookSpecificOutput };
  }
  if (moment !== "beforeTool") return { decision: "block", reason: refusal };
  if (host === "gemini") return { decision: "deny", reason: refusal };
  return { hookSpecificOutput: { hookEventName, permissionDecision: "deny", permissionDecisionReason: refusal } };
}

/** Writes the hook's one answer, or nothing if it is empty. Mark news as told only after this returns. */
export function answerHost(event: HookEvent, answer: Answer): void {
  if (answer.context || answer.notice || answer.refusal) print(JSON.stringify(shapeAnswer(event, answer)));
}

/**
 * Gives the event on standard input to `handle`, and returns the exit code: 0, unless `handle` returns another.
 * Any failure becomes a line in the log at `logPath`, if there is one and it can be written.
 */
export async function runHook(
  host: HostName,
  logPath: () => string | undefined,
  handle: (event: HookEvent) => Promise<unknown>,
): Promise<number> {
  try {
    const bytes = readUpTo(0, MAX_PAYLOAD_BYTES);
    if (!bytes) throw new Failure("Cannot use the hook payload: it is over the 64 MiB limit");
    const event = parseEvent(host, new TextDecoder().decode(bytes), process.cwd());
    const outcome = event && (await handle(event));
    return typeof outcome === "number" ? outcome : 0;
  } catch (error) {
    try {
      const path = logPath();
      if (path) appendLog(path, `hook (${host}): ${describeError(error)}`);
    } catch {
      // The store itself is what is broken, and the host must not hear of it.
    }
    return 0;
  }
}
