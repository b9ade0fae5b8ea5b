/** Follows a session through its turns, to know when it may be woken and to stop agents waking each other for ever. */
import { MINUTE, SECOND } from "../time.ts";
import { type HookEvent, shellLineOf } from "./event.ts";
import type { Moment } from "./host.ts";
import { type Session, type Sessions, updateSession } from "./session.ts";

export const MAX_EMPTY_WAKES = 5;
/** Codex's daemon ends a session 60 s after its terminal, and until then would run a cue with nobody there. */
const END_NOTICE_MS = 70 * SECOND;

/** How our cues and the hosts' own wakes begin. Every one of them fires the prompt event, as a person's prompt does. */
const AUTOMATIC_PROMPT = /^\s*(\[agentchute:|\[chute\]|\[comms\]|<task-notification>|<cross-session-message)/;
const MESSAGING_COMMAND =
  /(^|[\s;&|(/'"])(comms|catalyst-comms|chute|agentchute|watch-hooks)(\.ts|\.mjs)?['"]?\s+[a-z]/;

const PHASE_AFTER: Partial<Record<Moment, Session<unknown>["phase"]>> = {
  prompt: "busy",
  afterTool: "busy",
  dialog: "dialog",
  turnEnd: "idle",
  interrupt: "idle",
  end: "ended",
};

/** Whether `event` is a prompt that a person gave, and no cue or refusal. */
export function isPersonsPrompt({ phase }: Session<unknown>, { moment, payload }: HookEvent): boolean {
  return moment === "prompt" && phase !== "woken" && !AUTOMATIC_PROMPT.test(payload.prompt ?? "");
}

function endsWakeStreak(session: Session<unknown>, event: HookEvent): boolean {
  if (isPersonsPrompt(session, event)) return true;
  const isMessaging = event.tool?.name === "SendMessage" || MESSAGING_COMMAND.test(shellLineOf(event) ?? "");
  return event.moment === "afterTool" && !isMessaging;
}

function afterEvent<Own>(session: Session<Own>, event: HookEvent): Session<Own> {
  // A subagent may run on in the background while its parent is idle.
  const isBackground = event.payload.agent_id && event.moment === "afterTool" && session.phase !== "dialog";
  const isPaused = event.host === "codex" && event.moment === "interrupt";
  const phase = isPaused ? "paused" : (!isBackground && PHASE_AFTER[event.moment]) || session.phase;
  const wakes = session.wakes > 0 && endsWakeStreak(session, event) ? 0 : session.wakes;
  return phase === session.phase && wakes === session.wakes
    ? session
    : { ...session, phase, phase_at: Date.now(), wakes };
}

/** Records what `event` says of the turn, writing only if that is news. Skip it for a turn's end that you refuse. */
export function trackTurn<Own>(sessions: Sessions<Own>, key: string, session: Session<Own>, event: HookEvent): void {
  if (afterEvent(session, event) !== session)
    updateSession(sessions, key, (latest) => latest && afterEvent(latest, event));
}

/** Whether wakes are held until a person prompts the agent. */
export function areWakesHeld({ wakes }: Session<unknown>): boolean {
  return wakes >= MAX_EMPTY_WAKES;
}

/** Whether the agent rests at its prompt. A cue that began no turn within a minute was lost. */
export function isIdle({ phase, phase_at }: Session<unknown>): boolean {
  return phase === "idle" || (phase === "woken" && Date.now() - phase_at > MINUTE);
}

/** Why the session's waiter would not wake it now, in words for `status`. */
export function whyNotWoken(session: Session<unknown>): string | undefined {
  if (areWakesHeld(session)) return `${MAX_EMPTY_WAKES} wakes in a row led only to messages; prompt the agent to go on`;
  if (Date.now() - (session.terminal_closed_at ?? 0) < END_NOTICE_MS) return "its terminal may have closed";
  if (session.phase === "paused") return "Codex takes no queued prompt after Esc; prompt the agent to go on";
  return session.phase === "dialog" ? "a dialog is open" : undefined;
}

/** Counts a wake. Call it just before the cue goes out, so that the prompt it causes is not taken for a person's. */
export function noteWake<Own>(sessions: Sessions<Own>, key: string): void {
  updateSession(
    sessions,
    key,
    (session) => session && { ...session, phase: "woken", phase_at: Date.now(), wakes: session.wakes + 1 },
  );
}
