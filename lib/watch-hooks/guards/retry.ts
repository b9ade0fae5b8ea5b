/**
 * Tells a retry from a call that was in the same batch as the denied one. No payload says which model response a call
 * came from, so the transcript has to. It is read only when a paused edit comes again.
 */
import { statSync } from "node:fs";
import { join } from "node:path";
import type { HookEvent } from "../../hosts/event.ts";
import { MINUTE, SECOND, pause as sleep } from "../../time.ts";
import { readTail, type TranscriptLine } from "../transcript.ts";
import type { Pause } from "./work-records.ts";

/** Hosts write the transcript a moment after they start the hook. */
const FLUSH_MS = SECOND;
/** With no transcript to go by, calls closer than this to the denial are taken for its batch. */
const BATCH_MS = 2 * SECOND;
/** Whatever the transcript seems to say, no agent is held up for longer. */
const LONGEST_BATCH_MS = 2 * MINUTE;

type Position = Pick<Pause, "at" | "subagent" | "turn" | "call" | "transcript_bytes">;

function transcriptOf({ host, payload: { transcript_path: path, agent_id } }: HookEvent): string {
  const isApart = host === "claude" && agent_id && path;
  return isApart ? join(path.replace(/\.jsonl$/, ""), "subagents", `agent-${agent_id}.jsonl`) : (path ?? "");
}

/** Where the conversation stands at `event`. */
export function positionOf(event: HookEvent): Position {
  const { agent_id, prompt_id, turn_id, tool_use_id } = event.payload;
  return {
    at: Date.now(),
    subagent: agent_id ?? "",
    turn: String(prompt_id ?? turn_id ?? ""),
    call: String(tool_use_id ?? ""),
    transcript_bytes: statSync(transcriptOf(event), { throwIfNoEntry: false })?.size ?? 0,
  };
}

function responseHolding(lines: TranscriptLine[], call: string): string | undefined {
  return lines.find(({ message }) => Array.isArray(message?.content) && message.content.some(({ id }) => id === call))
    ?.message?.id;
}

/** Whether the model has answered since the denial, or `undefined` while the transcript does not show it. */
function hasAnswered(event: HookEvent, denial: Position, call: string): boolean | undefined {
  // Claude Code runs each call as it streams in, so results lie among the calls of one response.
  const lines = readTail(transcriptOf(event), event.host === "claude" ? 0 : denial.transcript_bytes);
  if (!lines) return undefined;
  if (event.host === "claude") {
    const response = responseHolding(lines, call);
    return response === undefined ? undefined : response !== responseHolding(lines, denial.call);
  }
  // Gemini CLI writes a batch's results as one user line, as it sends them.
  if (event.host === "gemini") return lines.some(({ type }) => type === "user");
  const items = lines.map(({ payload }) => payload?.type ?? "");
  const resultAt = items.findIndex((type) => type.endsWith("_call_output"));
  return resultAt >= 0 && items.slice(resultAt).some((type) => type.endsWith("_call"));
}

/** Whether the model wrote the call in `event` after it had read the reason for `denial`. */
export function isRetry(event: HookEvent, denial: Position): boolean {
  const now = positionOf(event);
  if (now.call !== "" && now.call === denial.call) return false;
  if (now.turn !== denial.turn || now.at - denial.at > LONGEST_BATCH_MS) return true;
  let verdict = hasAnswered(event, denial, now.call);
  while (verdict === undefined && now.transcript_bytes > 0 && Date.now() - now.at < FLUSH_MS) {
    sleep(25);
    verdict = hasAnswered(event, denial, now.call);
  }
  return verdict ?? now.at - denial.at > BATCH_MS;
}
