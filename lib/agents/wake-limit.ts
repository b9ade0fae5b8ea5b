/**
 * Keeps agents from waking each other for ever. Two that only talk may wake each other five times each; once either has
 * changed a file or a commit, they begin again. Whatever they do, nobody but a person wakes one beyond an hourly ceiling.
 */

import { HOUR } from "../base/time.ts";
import type { Wake } from "./part.ts";
import { type Agent, readAgent } from "./record.ts";

const MAX_EMPTY_WAKES = 5;
const MAX_HOURLY_WAKES = 100;
const KEPT_PEERS = 20;

function markOf({ changed_at = 0 }: Agent, peer: string): string {
  return `${changed_at} ${readAgent(peer)?.changed_at ?? 0}`;
}

function emptyWakesBy(agent: Agent, peer: string | undefined): number {
  const known = peer && agent.exchanges[peer];
  return peer ? (known && known.mark === markOf(agent, peer) ? known.count : 0) : agent.wakes;
}

function thisHour({ hourly }: Agent) {
  return hourly && Math.abs(Date.now() - hourly.since) < HOUR ? hourly : { since: Date.now(), count: 0 };
}

/** Why the limits hold back `wake`. */
export function whyLimited(agent: Agent, { peer, isUrgent, isPersons }: Partial<Wake>): string | undefined {
  if (isPersons) return undefined;
  if (thisHour(agent).count >= MAX_HOURLY_WAKES)
    return `it was woken ${MAX_HOURLY_WAKES} times within an hour; prompt the agent to go on`;
  if (isUrgent || emptyWakesBy(agent, peer) < MAX_EMPTY_WAKES) return undefined;
  const between = peer ? ` with ${readAgent(peer)?.name ?? "another agent"}` : "";
  return `${MAX_EMPTY_WAKES} wakes in a row led only to messages${between}; prompt the agent to go on`;
}

/** Why the limits would hold back mail from someone. */
export function whyAnyLimited(agent: Agent): string | undefined {
  const suspects = Object.entries(agent.exchanges).flatMap(([peer, { count }]) =>
    count < MAX_EMPTY_WAKES ? [] : peer,
  );
  return [undefined, ...suspects].map((peer) => whyLimited(agent, { peer })).find(Boolean);
}

/** The counts of an agent that a person has just prompted or written to. */
export const NO_WAKES = { wakes: 0, exchanges: {}, hourly: undefined };

/** The counts once `wake` has gone out. */
export function countsAfter(agent: Agent, { peer, isUrgent, isPersons }: Wake): Partial<Agent> {
  if (isPersons) return NO_WAKES;
  const { since, count } = thisHour(agent);
  const hourly = { since, count: count + 1 };
  if (isUrgent || !peer) return { hourly, wakes: agent.wakes + (isUrgent ? 0 : 1) };
  const exchange = { count: emptyWakesBy(agent, peer) + 1, mark: markOf(agent, peer) };
  return {
    hourly,
    exchanges: { ...Object.fromEntries(Object.entries(agent.exchanges).slice(-KEPT_PEERS)), [peer]: exchange },
  };
}

/** The record of an agent that has changed a file or a commit. */
export function afterChange(agent: Agent): Agent {
  return { ...agent, changed_at: Date.now(), wakes: 0, exchanges: {} };
}

/** The record of an agent that works on an ask from `peer`, as in a review, which changes nothing. */
export function afterEffort(agent: Agent, peer: string | undefined): Agent {
  const { [peer ?? ""]: _forgotten, ...exchanges } = agent.exchanges;
  return { ...agent, exchanges, wakes: peer ? agent.wakes : 0 };
}
