/** The journal's line for an agent that has gone with no hook to say so. */
import { type Dated, noteInJournal } from "./journal.ts";
import { labelOf } from "./names.ts";
import { teamOf } from "./place.ts";
import type { Agent } from "./record.ts";

/** Unless it was seen to happen, a death is dated at the agent's last sign of life. */
export function deathOf(agent: Agent, at = Math.max(agent.seen_at, agent.phase_at)): Dated {
  const key = `death ${agent.id} ${agent.client}`;
  return { at, kind: "departure", agent: labelOf(agent), text: "died or was killed", team: teamOf(agent), key };
}

/** Call it for an agent that is gone, before its record is moved or reused. One that ended properly is left out. */
export function noteDeath(agent: Agent, at?: number): void {
  if (agent.phase !== "ended") noteInJournal(deathOf(agent, at));
}
