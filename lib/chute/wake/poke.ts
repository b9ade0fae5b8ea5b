/** Whether an idle agent would notice mail, and telling it of some by the route that its registration names. */

import { describeError } from "../../base/errors.ts";
import { hostNamed } from "../../clients/all.ts";
import { ensurePaneTypist, holderOf, judgeHeartbeat } from "../agents/presence.ts";
import {
  isOnThisHost,
  isWokenByTyping,
  type Registration,
  RUNNER_METHOD,
  TMUX_METHOD,
} from "../agents/registration.ts";
import { liveSessionOf } from "../agents/sessions.ts";
import type { Pool } from "../pool/pool.ts";

/**
 * Why the wake target of `agent` does not lead to it, or `undefined` if it does. With `isPoke` it is also told to look, which
 * means that the cue is queued with whatever types it, not that it has been typed.
 */
export async function whyUnreachable(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv, isPoke = false) {
  const { id, wakeMethod, wakeTarget } = agent;
  if (!isOnThisHost(agent)) return "it is on another host";
  if (wakeMethod === RUNNER_METHOD) {
    // Ours watches the inbox, so the delivery was the poke. That also works from a sandbox that forbids sockets.
    if (holderOf({ pool, id }, "runner")) return undefined;
    return (await import("./runner-socket.ts")).callRunner(wakeTarget, isPoke);
  }
  if (wakeMethod !== TMUX_METHOD) return wakeMethod ? `unknown wake method "${wakeMethod}"` : "it has no wake target";
  // A sandbox may hide tmux from us but not from the typist.
  if (holderOf({ pool, id }, "typist") && (isPoke || liveSessionOf(pool, id))) return undefined;
  const pane = (await import("./pane-binding.ts")).findAgentsPane(pool, agent, env);
  if (typeof pane === "string") return pane;
  return !isPoke || (await ensurePaneTypist(pool, id, env)) ? undefined : "the typist did not start";
}

export type WakeReport = Awaited<ReturnType<typeof nudge>>;

/**
 * Tells the recipient of delivered mail to look, if it has said how. The `result` is `ok`, `failed (<cause>)` or
 * `skipped (<cause>)`. Never throws: the mail is there either way.
 */
export async function nudge(pool: Pool, { recipient }: { recipient?: Registration }, env: NodeJS.ProcessEnv) {
  const method = recipient?.wakeMethod ?? "none";
  const skipped = (cause: string) => ({ method, isAttempted: false, result: `skipped (${cause})` });
  if (!recipient?.wakeTarget) return skipped(recipient ? "no method declared" : "recipient unregistered");
  if (!isOnThisHost(recipient)) return skipped("recipient is on another host");
  const problem = await whyUnreachable(pool, recipient, env, true).catch(describeError);
  return { method, isAttempted: true, result: problem ? `failed (${problem})` : "ok" };
}

/** Whether new mail would come to the notice of the idle `agent`. The `detail` is the route that works, or why none does. */
export async function livenessOfAgent(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv) {
  const live = (detail: string) => ({ isLive: true, detail });
  const session = isWokenByTyping(agent) ? undefined : liveSessionOf(pool, agent.id);
  if (session && (hostNamed(session.host).waking || session.typist)) return live("its session's hooks wake it");
  const staleness = judgeHeartbeat({ pool, id: agent.id }).problem;
  if (!staleness) return live("the poller heartbeat is fresh");
  const problem = await whyUnreachable(pool, agent, env);
  if (problem) return { isLive: false, detail: `${problem}, and ${staleness}` };
  return live(`its ${agent.wakeMethod} target answers`);
}
