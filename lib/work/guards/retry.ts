/**
 * Tells a retry from a call that was in the same batch as the denied one. No payload says which model response a call
 * came from, so the transcript has to. It is read only when a paused edit comes again.
 */
import { statSync } from "node:fs";
import { MINUTE, SECOND, pause as sleep } from "../../base/time.ts";
import type { HookEvent } from "../../clients/host.ts";
import type { Pause } from "./inventory.ts";

/** Hosts write the transcript a moment after they start the hook. */
const FLUSH_MS = SECOND;
/** With no transcript to go by, calls closer than this to the denial are taken for its batch. */
const BATCH_MS = 2 * SECOND;
/** Whatever the transcript seems to say, no agent is held up for longer. */
const LONGEST_BATCH_MS = 2 * MINUTE;

type Denial = Pick<Pause, "at" | "subagent" | "turn" | "call" | "transcript_bytes">;

/** Where the conversation stands at `event`. */
export function positionOf({ subagent, turn, tool, transcript }: HookEvent): Denial {
  const transcript_bytes = statSync(transcript, { throwIfNoEntry: false })?.size ?? 0;
  return { at: Date.now(), subagent, turn, call: tool?.id ?? "", transcript_bytes };
}

/** Whether the model wrote the call in `event` after it had read the reason for `denial`. */
export async function isRetry(event: HookEvent, denial: Denial): Promise<boolean> {
  const now = positionOf(event);
  if (now.call !== "" && now.call === denial.call) return false;
  if (now.turn !== denial.turn || Math.abs(now.at - denial.at) > LONGEST_BATCH_MS) return true;
  let verdict = await event.host.hasAnswered?.(event, denial);
  while (
    verdict === undefined &&
    event.host.hasAnswered &&
    now.transcript_bytes > 0 &&
    Date.now() - now.at < FLUSH_MS
  ) {
    sleep(25);
    verdict = await event.host.hasAnswered?.(event, denial);
  }
  return verdict ?? Math.abs(now.at - denial.at) > BATCH_MS;
}
