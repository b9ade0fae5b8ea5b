/** Whether new mail would come to an agent's notice while it is idle. */
import { hostNamed } from "../../clients/all.ts";
import { readHeartbeat, whyStale } from "../agents/heartbeat.ts";
import { isOnThisHost, type Registration } from "../agents/registration.ts";
import { isWokenByTyping, RUNNER_METHOD, TMUX_METHOD } from "../agents/routes.ts";
import { liveSessionOf } from "../agents/sessions.ts";
import { hasLiveRunner, hasPaneTypist } from "../agents/writers.ts";
import type { Pool } from "../pool/pool.ts";

export interface Liveness {
  isLive: boolean;
  /** The route that works, or why none does. */
  detail: string;
}

/** Why the wake target of `agent` does not lead to it, or `undefined` if it does. */
export async function whyUnreachable(
  pool: Pool,
  agent: Registration,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const { id, wakeMethod, wakeTarget } = agent;
  if (!isOnThisHost(agent)) return "it is on another host";
  if (wakeMethod === RUNNER_METHOD) {
    return hasLiveRunner(pool, id) ? undefined : (await import("./runner-socket.ts")).callRunner(wakeTarget);
  }
  if (wakeMethod !== TMUX_METHOD)
    return wakeMethod ? `its wake method "${wakeMethod}" is unknown` : "it has no wake target";
  // A sandbox may hide tmux from us but not from the typist.
  if (hasPaneTypist(pool, id) && liveSessionOf(pool, id)) return undefined;
  return (await import("./pane-binding.ts")).findAgentsPane(pool, agent, env).problem;
}

export async function livenessOfAgent(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv): Promise<Liveness> {
  const session = isWokenByTyping(agent) ? undefined : liveSessionOf(pool, agent.id);
  if (session && (hostNamed(session.host).waking || session.typist))
    return { isLive: true, detail: "its session's hooks wake it" };
  const staleness = whyStale(readHeartbeat(pool, agent.id));
  if (!staleness) return { isLive: true, detail: "the poller heartbeat is fresh" };
  const problem = await whyUnreachable(pool, agent, env);
  return {
    isLive: !problem,
    detail: problem ? `${problem}, and ${staleness}` : `its ${agent.wakeMethod} target answers`,
  };
}
