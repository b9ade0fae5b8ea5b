/** Follows an agent through its turns, to know when it may be woken and to stop agents waking each other for ever. */

import { MINUTE, SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import type { HookEvent, Phase } from "../clients/host.ts";
import type { Wake } from "./part.ts";
import type { Agent } from "./record.ts";
import { isOnlyMessaging, isOurProgram } from "./tool-calls.ts";

const MAX_EMPTY_WAKES = 5;
/** A shared client ends a session 60 s after its terminal, and until then would run a cue with nobody there. */
const END_NOTICE_MS = 70 * SECOND;
/** How long a cue gets to begin its turn. */
const CUE_PATIENCE_MS = MINUTE;
const CUE_LENGTH = 200;

/** Whether `event` is a prompt that a person gave. Cues, refusals and the client's own wakes fire that event too. */
export function isPersonsPrompt({ cue }: Agent, { host, moment, prompt }: HookEvent): boolean {
  const isCue = isOurProgram(/^\s*\[([\w-]+)[\]:]/.exec(prompt)?.[1]) || (cue && prompt.trimStart().startsWith(cue));
  return moment === "prompt" && !isCue && !host.automaticPrompt?.test(prompt);
}

/** What the hook made of an event. */
interface TurnOutcome {
  isSubagent: boolean;
  refusal: string | undefined;
}

function phaseAfter({ phase, is_parent_idle }: Agent, event: HookEvent, outcome: TurnOutcome): Phase {
  const { host, moment } = event;
  if (moment === "dialog") return "dialog";
  // A subagent may run on in the background while its parent is idle, so its tool call only closes a dialog.
  if (outcome.isSubagent)
    return moment === "afterTool" && phase === "dialog" ? (is_parent_idle ? "idle" : "busy") : phase;
  if (moment === "end") return "ended";
  if (moment === "interrupt") return host.whyPaused ? "paused" : "idle";
  if (moment === "afterTool" || (moment === "prompt" && !event.dropsContext)) return "busy";
  if (moment !== "turnEnd") return phase;
  return outcome.refusal ? "held" : "idle";
}

/** The record with what `event` says of the turn. */
export function afterEvent(agent: Agent, event: HookEvent, outcome: TurnOutcome): Agent {
  const { moment, tool } = event;
  const phase = phaseAfter(agent, event, outcome);
  const isPerson = isPersonsPrompt(agent, event);
  const hasWorked = moment === "afterTool" && agent.wakes > 0 && !(tool && isOnlyMessaging(tool));
  const opened = tool?.kind === "delegate" ? (moment === "beforeTool" ? 1 : -1) : 0;
  return {
    ...agent,
    ...(phase !== agent.phase && {
      phase,
      phase_at: Date.now(),
      is_parent_idle: (phase === "dialog" && agent.phase === "idle") || undefined,
      end_cause: phase === "ended" ? event.cause : undefined,
    }),
    // A dialog that was denied has no closing event, so the next one follows it directly.
    ...(moment === "dialog" && { phase_at: Date.now() }),
    // A person who prompts has a terminal, whichever has closed.
    ...(isPerson && { has_prompted: true, terminals: undefined, terminal_closed_at: undefined }),
    ...(moment === "turnEnd" && outcome.refusal && { cue: outcome.refusal.slice(0, CUE_LENGTH) }),
    wakes: isPerson || hasWorked ? 0 : agent.wakes,
    // A cancelled call has no closing event, but none outlasts the turn.
    delegations: tool || moment === "dialog" ? Math.max(0, agent.delegations + opened) : 0,
  };
}

/** Whether wakes are held until a person prompts the agent. */
export function areWakesHeld({ wakes }: Agent): boolean {
  return wakes >= MAX_EMPTY_WAKES;
}

export function isInTurn({ phase }: Agent): boolean {
  return phase === "busy" || phase === "held" || phase === "dialog";
}

/** Whether the agent rests at its prompt. */
export function isIdle({ phase, phase_at }: Agent): boolean {
  return phase === "idle" || (phase === "woken" && Math.abs(Date.now() - phase_at) > CUE_PATIENCE_MS);
}

/** Why the agent's waiter would not wake it now, in words for `status`. The limit does not hold what `isUrgent`. */
export function whyNotWoken(agent: Agent, isUrgent = false): string | undefined {
  if (areWakesHeld(agent) && !isUrgent) {
    return `${MAX_EMPTY_WAKES} wakes in a row led only to messages; prompt the agent to go on`;
  }
  if (Math.abs(Date.now() - (agent.terminal_closed_at ?? 0)) < END_NOTICE_MS) return "its terminal may have closed";
  if (agent.phase === "paused") return hostNamed(agent.host).whyPaused;
  return agent.phase === "dialog" ? "a dialog is open" : undefined;
}

/** The record as `wake` goes out. */
export function afterWake(agent: Agent, { cue, reasons, isUrgent }: Wake): Agent {
  const wakes = agent.wakes + (isUrgent ? 0 : 1);
  return {
    ...agent,
    phase: "woken",
    phase_at: Date.now(),
    wakes,
    cue: cue.slice(0, CUE_LENGTH),
    woken_for: reasons,
    due_wake: undefined,
  };
}

/** Why no cue should be typed for `agent` now, whatever its screen shows. */
export function whyNotTyped(agent: Agent, isUrgent = false): string | undefined {
  if (areWakesHeld(agent) && !isUrgent) return whyNotWoken(agent);
  return agent.phase === "woken" && !isIdle(agent) ? "the last cue has not begun its turn" : undefined;
}

/** What a typist should expect on the agent's screen. */
export function activityOf(agent: Agent): "working" | "dialog" | "resting" {
  if (agent.phase === "dialog") return "dialog";
  return isInTurn(agent) ? "working" : "resting";
}
