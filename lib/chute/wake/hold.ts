/** How an agent is woken and why it is not being woken now, as `status` says it. */
import { hostNamed } from "../../hosts/all.ts";
import type { Phase } from "../../hosts/host.ts";
import type { Agent } from "../../session/record.ts";
import { areWakesHeld, whyNotWoken } from "../../session/turn.ts";
import type { Registration } from "../agents/registration.ts";
import { isWokenByTyping } from "../agents/routes.ts";
import { heardOf, liveSessionOf } from "../agents/sessions.ts";
import type { Pool } from "../pool/pool.ts";
import { type CueRecord, readCueRecord } from "./cue-record.ts";

export interface WakeState {
  /** The wake method, or `hooks` for a session's own waiter. Empty if nothing wakes the agent. */
  route: string;
  /** Where its session is in its turn, if hooks report that. */
  phase?: Phase;
  /** Why no cue goes out. */
  held?: string;
  /** When a cue was last typed. */
  typedAt?: number;
}

function whyHeld(session: Agent | undefined, typing: CueRecord | undefined, unread: string[]): string | undefined {
  if (session && areWakesHeld(session)) return whyNotWoken(session);
  if (unread.length === 0) return undefined;
  if (typing || !session) return typing?.held;
  const { waking, title, name } = hostNamed(session.host);
  if (session.phase !== "idle") return waking && whyNotWoken(session);
  if (!waking && !session.typist) return `${title} is woken only by typing; start it with "chute run -- ${name}"`;
  const heard = new Set([...heardOf(session), ...session.woken_for]);
  const isOldNews = unread.every((name) => heard.has(name));
  return isOldNews ? "it was told of this mail and left it unread; prompt the agent to go on" : whyNotWoken(session);
}

export function readWakeState(pool: Pool, agent: Registration, unread: string[]): WakeState {
  const session = liveSessionOf(pool, agent.id);
  const typing = isWokenByTyping(agent) ? readCueRecord(pool, agent.id) : undefined;
  return {
    route: !typing && session && hostNamed(session.host).waking ? "hooks" : agent.wakeMethod,
    // Scripts know these two as part of the turn.
    phase: session?.phase === "held" || session?.phase === "stopping" ? "busy" : session?.phase,
    held: whyHeld(session, typing, unread),
    typedAt: typing?.typed_at || undefined,
  };
}
