/** What an agent is really doing: what its hooks last said, corrected by its process and by its client's own word. */

import { pidOf } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import type { OwnReport } from "../clients/host.ts";
import { type Agent, isGone } from "./record.ts";
import { isInTurn } from "./turn.ts";

/** How long a client may take to report what its hook has already told us. */
const REPORT_DELAY_MS = 5 * SECOND;
/** A file's time comes from a coarse clock, which lags by up to this. */
const FILE_CLOCK_LAG_MS = 4;

export const STATES = ["needs-you", "stopped", "working", "idle", "ended"] as const;
export type State = (typeof STATES)[number];

const REPORTED: Record<OwnReport["phase"], State> = { dialog: "needs-you", busy: "working", idle: "idle" };

export interface TrueState {
  state: State;
  since: number;
  /** Whether the client itself says so. No hook fires when a dialog is answered, so without that `needs-you` is a guess. */
  isConfirmed: boolean;
}

function stateByHooks(agent: Agent): State {
  if (agent.phase === "dialog") return "needs-you";
  return isInTurn(agent) ? "working" : "idle";
}

export function trueStateOf(agent: Agent, env: NodeJS.ProcessEnv): TrueState {
  const found = stateOfTurn(agent, env);
  return agent.stop && found.state === "idle" ? { state: "stopped", since: agent.stop.at, isConfirmed: true } : found;
}

function stateOfTurn(agent: Agent, env: NodeJS.ProcessEnv): TrueState {
  const { phase, phase_at, seen_at } = agent;
  if (isGone(agent)) {
    return { state: "ended", since: phase === "ended" ? phase_at : Math.max(phase_at, seen_at), isConfirmed: true };
  }
  const byHooks = { state: stateByHooks(agent), since: phase_at, isConfirmed: false };
  const report = agent.client && hostNamed(agent.host).ownReport?.(pidOf(agent.client), agent.session_id, env);
  if (!report) return byHooks;
  const state = REPORTED[report.phase];
  if (state === byHooks.state) return { ...byHooks, isConfirmed: true };
  // Hooks are wrong about a dialog that another hook answered, or that a subagent's tool call seemed to close.
  const isAboutDialog = state === "needs-you" || byHooks.state === "needs-you";
  const isBelieved =
    report.at + FILE_CLOCK_LAG_MS >= phase_at || (isAboutDialog && Math.abs(Date.now() - phase_at) > REPORT_DELAY_MS);
  return isBelieved ? { state, since: Math.max(report.at, phase_at), isConfirmed: true } : byHooks;
}
