/** How an agent is woken and why it is not being woken now, as `status` says it. */
import { areWakesHeld, whyNotWoken } from "../../hosts/turn.ts";
import type { Pool } from "../pool.ts";
import type { Registration } from "../registration.ts";
import { liveSessionOf } from "../sessions.ts";
import { readCueRecord } from "./cue-record.ts";
import { isWokenByTyping } from "./routes.ts";

export interface WakeState {
  /** The wake method, or `hooks` for a session's own waiter. Empty if nothing wakes the agent. */
  route: string;
  /** Why no cue goes out. */
  held?: string;
  /** When a cue was last typed. */
  typedAt?: number;
}

export function readWakeState(pool: Pool, agent: Registration, hasMail: boolean): WakeState {
  const session = liveSessionOf(pool, agent.id)?.session;
  const streak = session && areWakesHeld(session) ? whyNotWoken(session) : undefined;
  if (isWokenByTyping(agent)) {
    const { held, typed_at } = readCueRecord(pool, agent.id);
    return { route: agent.wakeMethod, held: streak ?? (hasMail ? held : undefined), typedAt: typed_at || undefined };
  }
  if (!session) return { route: agent.wakeMethod };
  if (session.host !== "gemini")
    return { route: "hooks", held: streak ?? (hasMail ? whyNotWoken(session) : undefined) };
  const isStuck = hasMail && session.phase === "idle";
  return {
    route: "",
    held: isStuck ? 'Gemini CLI is woken only by typing; start it with "chute run -- gemini"' : undefined,
  };
}
