/** Whether the agent behind an id has gone, leaving nobody to read its mail. */

import { type Agent, hasNoTerminalLeft, isGone } from "../../agents/record.ts";
import { SWITCH_CAUSES } from "../../agents/succession.ts";
import { isInTurn } from "../../agents/turn.ts";
import { livenessOf } from "../../base/processes.ts";
import { isPolled } from "./heartbeat.ts";
import { type Registration, readUsableRegistration } from "./registration.ts";
import { type Actor, lastAgentOf } from "./sessions.ts";

export interface Departure {
  /** Differs from one departure to the next. A death has no time, and the clock may have been set back. */
  mark: string;
  /** When the agent was last known to be there. */
  at: number;
}

function hasLeft(agent: Agent, registration: Registration | undefined): boolean {
  const liveness = livenessOf(agent.client);
  // Between the two events of a `/clear`, the session has ended and the agent has not.
  if (agent.phase === "ended") return liveness === "dead" || !SWITCH_CAUSES.includes(agent.end_cause ?? "");
  // A shared client ends the session only a minute after its terminal.
  if (hasNoTerminalLeft(agent) && !isInTurn(agent)) return true;
  // From a sandbox no client can be seen, but its waiter signs a dead one off.
  return isGone(agent) || (liveness === "unseen" && registration?.status === "offline");
}

export function departureOf(actor: Actor): Departure | undefined {
  const [agent, registration] = [lastAgentOf(actor), readUsableRegistration(actor.pool, actor.id)];
  const seenAt = agent ? Math.max(agent.phase_at, agent.seen_at) : (registration?.lastSeen ?? 0);
  // Something without hooks, such as a script, may have taken the id over.
  const isTakenOver = agent?.phase === "ended" && registration?.status === "active" && registration.lastSeen > seenAt;
  const isAway = agent ? hasLeft(agent, registration) && !isTakenOver : registration?.status === "offline";
  if (!isAway || isPolled(actor.pool, actor.id)) return undefined;
  return { mark: agent ? `${agent.id} ${agent.run}` : `offline ${seenAt}`, at: seenAt };
}
