/** Follows an agent through its turns, to know when it may be woken. */

import { oneLine } from "../base/display.ts";
import { describeRuns, withoutCredentials } from "../base/secrets.ts";
import { runsOf } from "../base/shell-runs.ts";
import { MINUTE, SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { textOf } from "../clients/event.ts";
import type { HookEvent, Phase } from "../clients/host.ts";
import type { Wake } from "./part.ts";
import type { Agent } from "./record.ts";
import { afterStoppage, afterTry, describeStop } from "./stop.ts";
import { isOurProgram, mayWrite } from "./tool-calls.ts";
import { afterChange, countsAfter, NO_WAKES, whyAnyLimited } from "./wake-limit.ts";

/** A shared client ends a session 60 s after its terminal, and until then would run a cue with nobody there. */
const END_NOTICE_MS = 70 * SECOND;
/** How long a cue gets to begin its turn. */
export const CUE_PATIENCE_MS = MINUTE;
const LATE_EVENT_MS = 2 * SECOND;
const CUE_LENGTH = 200;
/** Of its last words, and of what its dialog asks. Neither may hold a secret. */
const KEPT_CHARACTERS = 500;

/** Whether `event` is a prompt that a person gave. Cues, refusals and the client's own wakes fire that event too. */
export function isPersonsPrompt({ cue }: Agent, { host, moment, prompt }: HookEvent): boolean {
  const isCue = isOurProgram(/^\s*\[([\w-]+)[\]:]/.exec(prompt)?.[1]) || (cue && prompt.trimStart().startsWith(cue));
  return moment === "prompt" && !isCue && !host.automaticPrompt?.test(prompt);
}

/** What the hook made of an event. */
interface TurnOutcome {
  isSubagent: boolean;
  refusal: string | undefined;
  /** What the hook gave the model. */
  given: NonNullable<Agent["given"]>;
}

function phaseAfter({ phase, phase_at, is_parent_idle }: Agent, event: HookEvent, outcome: TurnOutcome): Phase {
  const { host, moment } = event;
  if (moment === "dialog") return "dialog";
  // A subagent may run on in the background while its parent is idle, so its tool call only closes a dialog.
  if (outcome.isSubagent)
    return moment === "afterTool" && phase === "dialog" ? (is_parent_idle ? "idle" : "busy") : phase;
  if (moment === "end") return "ended";
  // A client may announce its prompt, from the turn before, only after the next cue has gone out.
  if (moment === "interrupt" && phase === "woken" && !event.stoppage && Date.now() - phase_at < LATE_EVENT_MS)
    return phase;
  if (moment === "interrupt") return host.whyPaused ? "paused" : "idle";
  if (moment === "afterTool" || (moment === "prompt" && !event.dropsContext)) return "busy";
  if (moment !== "turnEnd") return phase;
  return outcome.refusal ? "held" : "idle";
}

/** The end of the answer, since that is where a question or a conclusion stands. */
function lastWordsIn({ payload }: HookEvent): string | undefined {
  const end = withoutCredentials(textOf(payload.last_assistant_message).slice(-8000));
  const characters = [...oneLine(end, 50_000)];
  return `${characters.length > KEPT_CHARACTERS ? "…" : ""}${characters.slice(-KEPT_CHARACTERS).join("")}` || undefined;
}

function askedIn({ tool, payload }: HookEvent): string | undefined {
  const questions = [Object(payload.tool_input).questions].flat().flatMap((one) => textOf(one?.question) || []);
  const object = tool?.kind === "shell" ? describeRuns(runsOf(tool).runs) : tool?.paths.join(", ");
  const use = tool && (object ? `${tool.name}: ${object}` : tool.name);
  const asked = oneLine(questions.join(" ") || (use ?? textOf(payload.title)), 2000);
  return oneLine(withoutCredentials(asked), KEPT_CHARACTERS) || undefined;
}

/** The record with what an event of the agent's own says of its model: that it has answered, has yet to, or cannot. */
function afterModel(agent: Agent, event: HookEvent, { refusal, given }: TurnOutcome): Agent {
  const { moment, payload, stoppage } = event;
  if (stoppage) return afterStoppage(agent, stoppage);
  if (moment === "prompt") return { ...agent, given };
  if (payload.is_own_answer) return { ...agent, said: lastWordsIn(event) };
  if (!["start", "beforeTool", "afterTool", "dialog", "turnEnd"].includes(moment)) return agent;
  const answered = { ...agent, stop: undefined, given: undefined };
  if (moment !== "turnEnd") return answered;
  const background = [payload.background_tasks, payload.session_crons, payload.crons].flatMap((list) => list ?? []);
  const has_background = background.length > 0 || undefined;
  return { ...answered, said: lastWordsIn(event), has_background, given: refusal ? given : undefined };
}

/** The safety net sees what a command has really changed. With no net, one that may have written is taken to have. */
function hasChanged({ runs_seen }: Agent, { moment, tool }: HookEvent): boolean {
  if (moment !== "afterTool" || tool?.hasFailed) return false;
  return tool?.kind === "edit" || (!("work" in runs_seen) && mayWrite(tool));
}

/** The record with what `event` says of the turn. */
export function afterEvent(before: Agent, event: HookEvent, outcome: TurnOutcome): Agent {
  const { moment, tool } = event;
  const changed = hasChanged(before, event) ? afterChange(before) : before;
  const agent = outcome.isSubagent ? changed : afterModel(changed, event, outcome);
  const phase = phaseAfter(agent, event, outcome);
  const isPerson = isPersonsPrompt(agent, event);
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
    ...(moment === "dialog" && { phase_at: Date.now(), asking: askedIn(event) }),
    // A person who prompts has a terminal, whichever has closed.
    ...(isPerson && { has_prompted: true, terminals: undefined, terminal_closed_at: undefined }),
    ...(isPerson && { ...NO_WAKES, said: undefined, stop: agent.stop && { ...agent.stop, tries: 0 } }),
    ...(moment === "turnEnd" && outcome.refusal && { cue: outcome.refusal.slice(0, CUE_LENGTH) }),
    // A cancelled call has no closing event, but none outlasts the turn.
    delegations: tool || moment === "dialog" ? Math.max(0, agent.delegations + opened) : 0,
  };
}

export function isInTurn({ phase }: Agent): boolean {
  return phase === "busy" || phase === "held" || phase === "dialog";
}

/** Whether the agent rests at its prompt. */
export function isIdle({ phase, phase_at }: Agent): boolean {
  return phase === "idle" || (phase === "woken" && Math.abs(Date.now() - phase_at) > CUE_PATIENCE_MS);
}

/** Why the agent's waiter would not wake it now, in words for `status`. */
export function whyNotWoken(agent: Agent): string | undefined {
  return agent.stop ? `it is ${describeStop(agent.stop)}` : (whyAnyLimited(agent) ?? whyUnreachable(agent));
}

/** Why no cue at all would reach the agent. */
export function whyUnreachable(agent: Agent): string | undefined {
  if (Math.abs(Date.now() - (agent.terminal_closed_at ?? 0)) < END_NOTICE_MS) return "its terminal may have closed";
  if (agent.phase === "paused") return hostNamed(agent.host).whyPaused;
  return agent.phase === "dialog" ? "a dialog is open" : undefined;
}

/** The record as `wake` goes out. */
export function afterWake(agent: Agent, wake: Wake): Agent {
  const { cue, reasons } = wake;
  return {
    ...agent,
    phase: "woken",
    phase_at: Date.now(),
    ...countsAfter(agent, wake),
    stop: agent.stop && afterTry(agent.stop),
    cue: cue.slice(0, CUE_LENGTH),
    woken_for: reasons,
    due_wake: undefined,
  };
}

/** What a typist should expect on the agent's screen. */
export function activityOf(agent: Agent): "working" | "dialog" | "resting" {
  if (agent.phase === "dialog") return "dialog";
  return isInTurn(agent) ? "working" : "resting";
}
