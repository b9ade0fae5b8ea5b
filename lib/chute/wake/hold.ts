/** How an agent is woken and why it is not being woken now, as `status` says it. */
import { areWakesHeld, whyNotWoken } from "../../hosts/turn.ts";
import type { Pool } from "../pool.ts";
import type { Registration } from "../registration.ts";
import { type ChuteSession, liveSessionOf } from "../sessions.ts";
import { type CueRecord, readCueRecord } from "./cue-record.ts";
import { isWokenByTyping } from "./routes.ts";

export interface WakeState {
  /** The wake method, or `hooks` for a session's own waiter. Empty if nothing wakes the agent. */
  route: string;
  /** Where its session is in its turn, if hooks report that. */
  phase?: ChuteSession["phase"];
  /** Why no cue goes out. */
  held?: string;
  /** When a cue was last typed. */
  typedAt?: number;
}

function whyHeld(
  session: ChuteSession | undefined,
  typing: CueRecord | undefined,
  hasMail: boolean,
): string | undefined {
  if (session && areWakesHeld(session)) return whyNotWoken(session);
  if (!hasMail) return undefined;
  if (typing || !session) return typing?.held;
  if (session.host !== "gemini") return whyNotWoken(session);
  return session.phase === "idle"
    ? 'Gemini CLI is woken only by typing; start it with "chute run -- gemini"'
    : undefined;
}

export function readWakeState(pool: Pool, agent: Registration, hasMail: boolean): WakeState {
  const session = liveSessionOf(pool, agent.id)?.session;
  const typing = isWokenByTyping(agent) ? readCueRecord(pool, agent.id) : undefined;
  return {
    route: !typing && session && session.host !== "gemini" ? "hooks" : agent.wakeMethod,
    phase: session?.phase,
    held: whyHeld(session, typing, hasMail),
    typedAt: typing?.typed_at || undefined,
  };
}
