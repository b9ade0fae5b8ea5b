/** How an agent is woken and why it is not being woken now, as `status` says it. */
import { areWakesHeld, whyNotWoken } from "../../hosts/turn.ts";
import type { Registration } from "../agents/registration.ts";
import { isWokenByTyping } from "../agents/routes.ts";
import { type ChuteSession, heardOf, liveSessionOf } from "../agents/sessions.ts";
import type { Pool } from "../pool/pool.ts";
import { type CueRecord, readCueRecord } from "./cue-record.ts";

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
  unread: string[],
): string | undefined {
  if (session && areWakesHeld(session)) return whyNotWoken(session);
  if (unread.length === 0) return undefined;
  if (typing || !session) return typing?.held;
  if (session.phase !== "idle") return session.host === "gemini" ? undefined : whyNotWoken(session);
  if (session.host === "gemini") return 'Gemini CLI is woken only by typing; start it with "chute run -- gemini"';
  const heard = new Set(heardOf(session));
  const isOldNews = unread.every((name) => heard.has(name));
  return isOldNews ? "it was told of this mail and left it unread; prompt the agent to go on" : whyNotWoken(session);
}

export function readWakeState(pool: Pool, agent: Registration, unread: string[]): WakeState {
  const session = liveSessionOf(pool, agent.id)?.session;
  const typing = isWokenByTyping(agent) ? readCueRecord(pool, agent.id) : undefined;
  return {
    route: !typing && session && session.host !== "gemini" ? "hooks" : agent.wakeMethod,
    phase: session?.phase,
    held: whyHeld(session, typing, unread),
    typedAt: typing?.typed_at || undefined,
  };
}
