/** How an agent is woken and why it is not being woken now, as `status` says it. */

import type { Agent } from "../../agents/record.ts";
import { isIdle, whyNotWoken } from "../../agents/turn.ts";
import { whyAnyLimited } from "../../agents/wake-limit.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { SECOND } from "../../base/time.ts";
import { hostNamed } from "../../clients/all.ts";
import { isWokenByTyping, type Registration } from "../agents/registration.ts";
import { heardOf, liveSessionOf } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { whyPollerHolds } from "../mail/launches.ts";
import { pressingAmong } from "../mail/state.ts";
import { type Pool, stateFile } from "../pool/pool.ts";

export type WakeState = ReturnType<typeof readWakeState>;

/** How long a client that reports nothing gets to act on a typed cue. */
const CUE_PATIENCE_MS = 30 * SECOND;
const IGNORED = "it was told of this mail and left it unread; prompt the agent to go on";

function hasIgnoredCue(session: Agent | undefined, typing: CueRecord | undefined, unread: string[]): boolean {
  const cued = new Set([...(typing?.cued ?? []), ...(session ? [...heardOf(session), ...session.woken_for] : [])]);
  if (!unread.some((name) => cued.has(name))) return false;
  if (session) return isIdle(session) || (session.phase === "woken" && (typing?.repeats ?? 0) > 0);
  return typing !== undefined && (typing.repeats > 0 || Math.abs(Date.now() - typing.typed_at) > CUE_PATIENCE_MS);
}

function whyHeld(session: Agent | undefined, typing: CueRecord | undefined, unread: string[]): string | undefined {
  if (session && whyAnyLimited(session)) return whyNotWoken(session);
  if (unread.length === 0) return undefined;
  if (typing || !session) return typing?.held;
  const { waking, title, name } = hostNamed(session.host);
  if (session.phase !== "idle") return waking && whyNotWoken(session);
  if (!waking && !session.typist) return `${title} is woken only by typing; start it with "chute run -- ${name}"`;
  return whyNotWoken(session);
}

/** `unread` are the names of the files in the agent's inbox. */
export function readWakeState(pool: Pool, agent: Registration, unread: string[]) {
  const actor = { pool, id: agent.id };
  const session = liveSessionOf(pool, agent.id);
  const typing = isWokenByTyping(agent) ? (cueFile.read(actor) ?? NO_CUES) : undefined;
  const waiting = unread.length > 0 ? pressingAmong(actor, listInbox(pool, agent.id).unread) : [];
  const names = waiting.map(({ filename }) => filename);
  const isUnresponsive = agent.status === "active" && hasIgnoredCue(session, typing, names);
  const otherwise = isUnresponsive ? IGNORED : names.length > 0 && !session ? whyPollerHolds(actor) : undefined;
  return {
    /** The wake method, or `hooks` for a session's own waiter. Empty if nothing wakes the agent. */
    route: !typing && session && hostNamed(session.host).waking ? "hooks" : agent.wakeMethod,
    /** Where its session is in its turn, if hooks report that. Scripts know a held finish as part of the turn. */
    phase: session?.phase === "held" ? "busy" : session?.phase,
    /** Why no cue goes out. */
    held: whyHeld(session, typing, names) ?? otherwise,
    /** It has had its cue for the mail that waits, and has not read it. */
    isUnresponsive,
    typedAt: typing?.typed_at || undefined,
  };
}

// `state/<id>/cue.json`: what has been typed into an agent's terminal, and why a cue is being held back.

const recordSchema = schema((z) =>
  z.object({
    /** The files that were unread when the last cue was typed, at `typed_at`. */
    cued: z.array(z.string()),
    typed_at: z.number(),
    /** Cues in a row that were for nothing new. */
    repeats: z.number(),
    held: z.optional(z.string()),
  }),
);
export type CueRecord = Parsed<typeof recordSchema>;

export const NO_CUES: CueRecord = { cued: [], typed_at: 0, repeats: 0 };

/** Only the agent's one typist writes it. */
export const cueFile = stateFile("cue.json", recordSchema);
