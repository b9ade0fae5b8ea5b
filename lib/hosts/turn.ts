/** Follows a session through its turns, to know when it may be woken and to stop agents waking each other for ever. */
import { MINUTE, SECOND } from "../time.ts";
import { type HookEvent, isSlashPrompt, shellLineOf } from "./event.ts";
import type { Moment } from "./host.ts";
import { type Session, type Sessions, updateSession } from "./session.ts";
import type { HookSpec } from "./settings.ts";

/** The hooks of a program that follows turns and wakes its sessions. */
export const TURN_HOOKS: HookSpec[] = [
  { moment: "start" },
  { moment: "start", waits: true },
  { moment: "prompt" },
  { moment: "prompt", waits: true },
  { moment: "beforeTool", tools: ["delegate"] },
  { moment: "afterTool" },
  { moment: "dialog" },
  { moment: "turnEnd" },
  { moment: "turnEnd", waits: true },
  { moment: "interrupt" },
  { moment: "end" },
];

const MAX_EMPTY_WAKES = 5;
/** Codex's daemon ends a session 60 s after its terminal, and until then would run a cue with nobody there. */
const END_NOTICE_MS = 70 * SECOND;

/** How our cues and the hosts' own wakes begin. Every one of them fires the prompt event, as a person's prompt does. */
const AUTOMATIC_PROMPT = /^\s*(\[agentchute:|\[chute\]|\[comms\]|<task-notification>|<cross-session-message)/;
const MESSAGING_COMMAND =
  /(^|[\s;&|(/'"])(comms|catalyst-comms|chute|agentchute|watch-hooks)(\.ts|\.mjs)?['"]?\s+[a-z]/;

type Phase = Session<unknown>["phase"];

const PHASE_AFTER: Partial<Record<Moment, Phase>> = {
  prompt: "busy",
  afterTool: "busy",
  dialog: "dialog",
  turnEnd: "idle",
  interrupt: "idle",
  end: "ended",
};

/** Whether `event` is a prompt that a person gave, and no cue or refusal. */
export function isPersonsPrompt(session: Session<unknown>, { moment, payload }: HookEvent): boolean {
  const isCueExpected = session.phase === "woken" && !isIdle(session);
  return moment === "prompt" && !isCueExpected && !AUTOMATIC_PROMPT.test(payload.prompt ?? "");
}

function endsWakeStreak(session: Session<unknown>, event: HookEvent): boolean {
  if (isPersonsPrompt(session, event)) return true;
  const isMessaging = event.tool?.name === "SendMessage" || MESSAGING_COMMAND.test(shellLineOf(event) ?? "");
  return event.moment === "afterTool" && !isMessaging;
}

function phaseAfter({ phase, is_parent_idle }: Session<unknown>, event: HookEvent): Phase {
  const { host, moment, payload } = event;
  if (isSlashPrompt(event)) return phase;
  // A subagent may run on in the background while its parent is idle, so its tool call only closes a dialog.
  if (payload.agent_id && moment === "afterTool") {
    if (phase !== "dialog") return phase;
    return is_parent_idle ? "idle" : "busy";
  }
  if (host === "codex" && moment === "interrupt") return "paused";
  return PHASE_AFTER[moment] ?? phase;
}

/** The record after `event`, or the very same object if that changes nothing. */
function afterEvent<Own>(session: Session<Own>, event: HookEvent): Session<Own> {
  const phase = phaseAfter(session, event);
  const wakes = session.wakes > 0 && endsWakeStreak(session, event) ? 0 : session.wakes;
  if (phase === session.phase && wakes === session.wakes) return session;
  const is_parent_idle = (phase === "dialog" && session.phase === "idle") || undefined;
  // A person who prompts has a terminal, whichever has closed.
  const terminal = isPersonsPrompt(session, event) && { terminals: undefined, terminal_closed_at: undefined };
  return { ...session, ...terminal, phase, phase_at: Date.now(), wakes, is_parent_idle };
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

/** Takes back the count of a wake whose cue could not be sent. The session stays `woken`, so the next try waits. */
export function uncountWake<Own>(sessions: Sessions<Own>, key: string): void {
  updateSession(sessions, key, (session) => session && { ...session, wakes: Math.max(0, session.wakes - 1) });
}
