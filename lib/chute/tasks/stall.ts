/** Whether anything is moving an open task. Like its state, that is stored nowhere. */

import type { Agent } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { describeStop } from "../../agents/stop.ts";
import { CUE_PATIENCE_MS, whyNotWoken } from "../../agents/turn.ts";
import { listWaits } from "../../agents/waits.ts";
import { formatAge, MINUTE, SECOND } from "../../base/time.ts";
import { hostNamed } from "../../clients/all.ts";
import { readQueue } from "../../locks/tickets.ts";
import { isPolled } from "../agents/presence.ts";
import { PERSON_VENDOR, readUsableRegistration } from "../agents/registration.ts";
import { type Actor, departureOf, liveSessionOf, mailboxesOf } from "../agents/sessions.ts";
import { type Ask, isClosed, listAsks } from "../mail/asked.ts";
import { textOf } from "../pool/frontmatter.ts";

/** A rest shorter than this may only be the gap before a wake. */
const REST_MS = 4 * SECOND;
const SILENCE_MS = 30 * MINUTE;

export interface Stall {
  /** What follows the assignee's name. It quotes nobody. */
  reason: string;
  /** The same for as long as the assignee stands still, so that this is told once. */
  since: number;
  agent?: Agent;
}

const elapsed = (since: number) => Math.abs(Date.now() - since);

function silence(since: number, agent?: Agent): Stall | undefined {
  const reason = `has given no sign for ${formatAge(elapsed(since))}${agent?.phase === "dialog" ? ", since it opened a dialog" : ""}`;
  return elapsed(since) > SILENCE_MS ? { reason, since, agent } : undefined;
}

/** Whether `agent` waits for a lock or for an answer. Of two that have asked each other, the later ask must be answered first. */
function isWaiting(agent: Agent, askerId: string, { sent_at }: Ask): boolean {
  const isAwaited = ({ pool }: Actor, own: Ask) =>
    !isClosed(own) && !(own.to === askerId && own.sent_at <= sent_at) && !departureOf({ pool, id: own.to });
  return (
    mailboxesOf(agent).some((actor) =>
      listAsks(actor.pool, actor.id, false).some(({ ask }) => isAwaited(actor, ask)),
    ) ||
    listWaits().some(({ who }) => who === agent.id) ||
    readQueue().tickets.some(({ owner, state }) => owner.id === agent.id && state === "waiting")
  );
}

/** Of an assignee that no hook of this machine serves, we know only its registration, which the relay may have written. */
function stallOfStranger({ pool, id }: Actor, askedAt: number): Stall | undefined {
  const known = readUsableRegistration(pool, id);
  if (!known || known.vendor === PERSON_VENDOR) return undefined;
  const since = Date.parse(textOf(known.extra, "state_since")) || askedAt;
  if (textOf(known.extra, "state") === "stopped") return { reason: "is stopped", since };
  const stall = silence(Math.max(known.lastSeen, askedAt));
  return stall && !isPolled(pool, id) ? stall : undefined;
}

/** Why nothing is moving `ask`, which is open, neither blocked nor deferred, and whose `assignee` has not gone. */
export function stallOf(assignee: Actor, askerId: string, ask: Ask): Stall | undefined {
  const agent = liveSessionOf(assignee.pool, assignee.id);
  const askedAt = Date.parse(ask.handed_at ?? ask.sent_at);
  if (!agent) return stallOfStranger(assignee, askedAt);
  if (agent.stop) return { reason: `is ${describeStop(agent.stop)}`, since: agent.stop.at, agent };
  const { state, since } = trueStateOf(agent, process.env);
  const patience = agent.phase === "woken" || agent.due_wake ? CUE_PATIENCE_MS : REST_MS;
  if (elapsed(Math.max(since, askedAt)) < patience) return undefined;
  // An agent with no hooks always seems to rest. What runs in the background may never end, so silence still counts.
  const isResting = state === "idle" && !agent.has_background && !hostNamed(agent.host).hasOnlyTools;
  const held = isResting && whyNotWoken(agent);
  const how = agent.phase === "woken" ? "was woken, and has given no sign since" : "rests and waits for nothing";
  const stall = isResting
    ? { reason: `${how}${held ? ` (${held})` : ""}`, since, agent }
    : silence(Math.max(agent.acted_at ?? 0, since), agent);
  return stall && !isWaiting(agent, askerId, ask) ? stall : undefined;
}
