import * as z from "zod/mini";
import { Failure } from "../errors.ts";
import { checkJson, type Parsed, schema } from "../schema.ts";
import { HOSTS, type HostName, type Moment, type ToolKind } from "./host.ts";

/** Session ids become file names, so nothing else is taken for one. */
export const SESSION_ID = /^\w[\w.-]{0,127}$/;

const payloadSchema = schema(() => {
  const text = z.nullish(z.string());
  return z.looseObject({
    session_id: z.string(),
    hook_event_name: z.string(),
    cwd: text,
    transcript_path: text,
    agent_id: text,
    source: text,
    reason: text,
    prompt: text,
    tool_name: text,
  });
});

/** A hook's input in terms that are the same for every host. */
export interface HookEvent {
  host: HostName;
  moment: Moment;
  sessionId: string;
  cwd: string;
  /** Set for tool events. Its `kind` is absent for tools that we have no interest in. */
  tool?: { name: string; kind: ToolKind | undefined; input: Record<string, unknown> };
  /** The payload as the host sent it. */
  payload: Parsed<typeof payloadSchema>;
}

function keyHolding<Key extends string>(lists: Record<Key, string[]>, name: string): Key | undefined {
  return (Object.keys(lists) as Key[]).find((key) => lists[key].includes(name));
}

/**
 * The event in a hook's standard input, or `undefined` if it is of a kind that we do not act on.
 *
 * @throws {Failure} If `text` is no hook payload.
 */
export function parseEvent(host: HostName, text: string, fallbackCwd: string): HookEvent | undefined {
  const { value: payload, problem } = checkJson(text, payloadSchema);
  if (!payload) throw new Failure(`Cannot use the hook payload: ${problem}`);
  if (!SESSION_ID.test(payload.session_id))
    throw new Failure("Cannot use the hook payload: its session id is not a name");
  const moment = keyHolding(HOSTS[host].events, payload.hook_event_name);
  if (!moment) return undefined;

  const { tool_name: name, tool_input: input } = payload;
  const tool = name ? { name, kind: keyHolding(HOSTS[host].tools, name), input: { ...Object(input) } } : undefined;
  return { host, moment, sessionId: payload.session_id, cwd: payload.cwd || fallbackCwd, tool, payload };
}

/** The command line, if `event` is about a shell command. */
export function shellLineOf({ tool }: HookEvent): string | undefined {
  return tool?.kind === "shell" && typeof tool.input.command === "string" ? tool.input.command : undefined;
}

/**
 * Whether `event` is a prompt that may begin no turn. Claude Code fires the prompt event even for a slash command that
 * a hook has answered, and then drops its context and reports no end.
 */
export function isSlashPrompt({ host, moment, payload }: HookEvent): boolean {
  return host === "claude" && moment === "prompt" && /^\/[\w:.-]+(\s|$)/.test(payload.prompt ?? "");
}
