/** The hook protocol that most clients share: a payload on standard input, and one JSON answer. */

import { resolve } from "node:path";
import { currentFolder } from "../base/checkout.ts";
import { describeError, Failure } from "../base/errors.ts";
import { DAY, MINUTE, parseDuration } from "../base/time.ts";
import type { Answer, HookEvent, Host, Payload, Stoppage, ToolCall } from "./host.ts";

/** Session ids become file names, so nothing else is taken for one. */
export const SESSION_ID = /^\w[\w.-]{0,127}$/;

/** How much hook output reaches the model uncut in every client, with a margin. */
export const CONTEXT_BYTES = 9000;

/** The names that most clients give their events. */
export const USUAL_EVENTS: Host["events"] = {
  start: ["SessionStart"],
  prompt: ["UserPromptSubmit"],
  slashCommand: [],
  beforeTool: ["PreToolUse"],
  afterTool: ["PostToolUse", "PostToolUseFailure"],
  dialog: ["PermissionRequest"],
  subagentEnd: ["SubagentStop"],
  turnEnd: ["Stop"],
  interrupt: ["Interrupt"],
  end: ["SessionEnd"],
};

export function textOf(value: unknown): string {
  return typeof value === "string" ? value : "";
}

function keyHolding<Key extends string>(lists: Record<Key, string[]>, name: string): Key | undefined {
  return (Object.keys(lists) as Key[]).find((key) => lists[key].includes(name));
}

function toolOf(host: Host, payload: Payload, cwd: string): ToolCall | undefined {
  const name = textOf(payload.tool_name);
  if (!name) return undefined;
  const input: Record<string, unknown> = { ...Object(payload.tool_input) };
  const kind = keyHolding(host.tools, name);
  const [command, file] = [textOf(input.command), textOf(input.file_path ?? input.notebook_path)];
  return {
    name,
    kind,
    id: textOf(payload.tool_use_id),
    input,
    line: kind === "shell" ? (host.shellLines?.[name]?.(input) ?? command) : undefined,
    cwd: resolve(cwd, textOf(input.dir_path)),
    paths: kind === "edit" ? (file ? [file] : patchedPaths(command)) : [],
    hasFailed: payload.hook_event_name === "PostToolUseFailure" || Boolean(Object(payload.tool_response).error),
  };
}

/** Reads the fields of `StopFailure`, which our plugins send too. They add `resets_at` and `resumes`. */
function stoppageIn({
  error,
  error_details,
  last_assistant_message,
  resets_at,
  resumes,
}: Payload): Stoppage | undefined {
  if (!textOf(error)) return undefined;
  const found = stoppageOf(textOf(error), textOf(error_details || last_assistant_message), Number(resets_at));
  return resumes ? { ...found, mender: "client" } : found;
}

function parsePayload(text: string): Payload {
  try {
    return Object(JSON.parse(text));
  } catch (error) {
    throw new Failure(`Cannot use the hook payload: it is not valid JSON (${describeError(error)})`);
  }
}

/** The event in a hook's standard input, or `undefined` if it is another client's or of a kind that we do not act on. */
export function parseEvent(host: Host, text: string, env: NodeJS.ProcessEnv): HookEvent | undefined {
  const sent = parsePayload(text);
  const payload = host.translate ? host.translate(sent) : sent;
  if (!payload || host.isImpostor?.(payload, env)) return undefined;
  const [sessionId, name] = [textOf(payload.session_id), textOf(payload.hook_event_name)];
  if (!SESSION_ID.test(sessionId)) throw new Failure("Cannot use the hook payload: its session id is not a name");
  if (!name) throw new Failure("Cannot use the hook payload: it names no event");
  const moment = keyHolding(host.events, name);
  if (!moment) return undefined;

  const cwd = textOf(payload.cwd) || currentFolder();
  const event: HookEvent = {
    host,
    moment,
    sessionId,
    cwd,
    cause: textOf(moment === "end" ? payload.reason : payload.source),
    subagent: textOf(payload.agent_id),
    turn: textOf(payload.prompt_id ?? payload.turn_id),
    prompt: textOf(payload.prompt),
    // Installed plugins send this key.
    dropsContext: payload.is_hollow === true,
    transcript: textOf(payload.transcript_path),
    tool: toolOf(host, payload, cwd),
    stoppage: moment === "interrupt" ? stoppageIn(payload) : undefined,
    payload,
  };
  return host.refine ? host.refine(event) : event;
}

/** What the client of `event` must be sent for `answer`. */
export function shapeAnswer(event: HookEvent, answer: Answer): object {
  const own = event.host.shapeAnswer?.(event, answer);
  if (own) return own;
  const { context, notice, refusal } = answer;
  const hookEventName = event.payload.hook_event_name;
  if (!refusal) {
    const hookSpecificOutput = context ? { hookEventName, additionalContext: context } : undefined;
    return { systemMessage: notice, hookSpecificOutput };
  }
  if (event.moment !== "beforeTool") return { decision: "block", reason: refusal };
  return { hookSpecificOutput: { hookEventName, permissionDecision: "deny", permissionDecisionReason: refusal } };
}

const FILE_HEADER = /^\*\*\* (?:(?:Add|Update|Delete) File|Move to): /;

/** The files that a patch in Codex's `apply_patch` format adds, changes, moves or deletes, as it spells them. */
export function patchedPaths(patch: string): string[] {
  const paths = new Set<string>();
  let isInUpdate = false;
  for (const line of patch.split("\n")) {
    // Within an update, a line that starts with a space is the file's own text. Elsewhere Codex ignores indentation.
    const text: string = isInUpdate ? line : line.trimStart();
    const header: string | undefined = FILE_HEADER.exec(text)?.[0];
    if (!header) continue;
    isInUpdate = header.includes("Update") || header.includes("Move");
    paths.add(text.slice(header.length).trim());
  }
  return [...paths].filter(Boolean);
}

// The error with which a turn ended. Clients pass on their providers' words, so one reading serves all.

/** The first that matches decides. Any other error, such as an overloaded server's, may pass by itself. */
const KINDS: [RegExp, Stoppage["cause"], Stoppage["mender"]][] = [
  [/context.?(window|length|overflow|limit)|prompt is too long|token count.*exceeds/i, "context", "person"],
  [/billing_error|insufficient_quota|credit balance|budget_exceeded|authenticat|unauthorized/i, "error", "person"],
  [/(rate|usage).?limit|quota|\b429\b|hit your .*limit/i, "rate-limit", "wake"],
  [/invalid.?(request|api.key)|bad.?request|loop_detected|\b40[0-4]\b/i, "error", "person"],
];

const DELAY = /\b(?:again|retry|resets?) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?)+)/i;
const CLOCK = /\b(?:resets|again)(?: at)? (?:([a-z]{3} \d+)\w*,? (?:\d{4},? |at )?)?(\d\d?)(?::(\d\d))? ?([ap])m\b/i;

/** The time in `try again in 2 hours`, `resets 3pm` or `try again at Jan 2nd, 2027 3:05 PM`. Clients give local times. */
export function resetTimeIn(text: string, now = Date.now()): number | undefined {
  const parts = DELAY.exec(text)?.[1]?.match(/[\d.]+ ?(ms|[dhms])/gi);
  if (parts) return now + (parseDuration(parts.join("")) ?? 0);
  const [, day, hour, minute = 0, half = ""] = CLOCK.exec(text) ?? [];
  const time = new Date(day ? `${day} ${new Date(now).getFullYear()}` : now);
  time.setHours((Number(hour) % 12) + (half.toLowerCase() === "p" ? 12 : 0), Number(minute), 0, 0);
  // A time that has only just passed was rounded down.
  if (now - time.getTime() < 10 * MINUTE) return time.getTime();
  return (day ? time.setFullYear(time.getFullYear() + 1) : time.getTime() + DAY) || undefined;
}

/** `code` is whatever names the error, and `resetsAt` the time that the client gave outside its `text`. */
export function stoppageOf(code: string, whole: string, resetsAt?: number): Stoppage {
  const text = whole.slice(0, 2000);
  const [, cause = "error", mender = "wake"] = KINDS.find(([pattern]) => pattern.test(`${code} ${text}`)) ?? [];
  return { cause, mender, text: text || code, resetsAt: resetsAt || resetTimeIn(text) };
}
