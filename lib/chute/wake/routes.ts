/** Chooses the wake fields that a registering command publishes. */

import { Failure } from "../../base/errors.ts";
import { hostNamed } from "../../clients/all.ts";
import { hasLiveRunner, hasPaneTypist, readHeartbeat, whyStale } from "../agents/presence.ts";
import {
  isOnThisHost,
  isWokenByTyping,
  NO_WAKE,
  type Registration,
  RUNNER_METHOD,
  readUsableRegistration,
  TMUX_METHOD,
  type WakeFields,
} from "../agents/registration.ts";
import { liveSessionOf } from "../agents/sessions.ts";
import type { Pool } from "../pool/pool.ts";

type WakeFlags = { "wake-method"?: string; "wake-target"?: string };

interface WakeChoice {
  /** The tmux pane that this command runs in, if its server answers. */
  pane: string | undefined;
  /** `undefined` keeps what is published. */
  fields: WakeFields | undefined;
}

function statedFields({ "wake-method": method, "wake-target": target }: WakeFlags, pane: string | undefined) {
  if (method === undefined && target === undefined) return undefined;
  const wakeTarget = target ?? ((method === TMUX_METHOD && pane) || "");
  if (!method === !wakeTarget) return { wakeMethod: method ?? "", wakeTarget };
  throw new Failure("Cannot set a wake route: give --wake-method and --wake-target together");
}

/**
 * A live runner keeps its fields. Otherwise the flags win, then what the session's hooks published, then the caller's
 * pane. `dropsLostPane` clears a tmux target when there is no pane.
 */
export async function chooseWake(
  pool: Pool,
  id: string,
  flags: WakeFlags,
  dropsLostPane: boolean,
  env: NodeJS.ProcessEnv,
): Promise<WakeChoice> {
  const target = env.TMUX_PANE;
  const pane = target && (await import("../../terminal/tmux.ts")).inspectPane({ target, env }) ? target : undefined;
  const stated = statedFields(flags, pane);
  const method = readUsableRegistration(pool, id)?.wakeMethod;
  // agentchute's runner takes no lock, but tells its child.
  const isInRunner = method === RUNNER_METHOD && (hasLiveRunner(pool, id) || env.AGENTCHUTE_RUNNER === "1");
  if (isInRunner || (!stated && liveSessionOf(pool, id))) return { pane, fields: undefined };

  const lost = dropsLostPane && method === TMUX_METHOD ? NO_WAKE : undefined;
  const fields = stated ?? (pane ? { wakeMethod: TMUX_METHOD, wakeTarget: pane } : lost);
  if (fields?.wakeMethod === TMUX_METHOD)
    await (await import("./pane-binding.ts")).bindPane(pool, id, fields.wakeTarget, env);
  return { pane, fields };
}

// Whether new mail would come to an agent's notice while it is idle.

interface Liveness {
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
