/** Whether new mail would come to an agent's notice while it is idle. */
import { SECOND } from "../../time.ts";
import { readHeartbeat, whyStale } from "../polling/heartbeat.ts";
import type { Pool } from "../pool.ts";
import { isOnThisHost, type Registration } from "../registration.ts";

export interface Liveness {
  isLive: boolean;
  /** The route that works, or why none does. */
  detail: string;
}

export async function isPaneReachable(pane: string, env: NodeJS.ProcessEnv): Promise<boolean> {
  const { spawnSync } = await import("node:child_process");
  return spawnSync("tmux", ["list-panes", "-t", pane], { env, stdio: "ignore", timeout: SECOND }).status === 0;
}

async function isSocketReachable(path: string): Promise<boolean> {
  const { connect } = await import("node:net");
  const socket = connect(path);
  return new Promise<boolean>((resolve) => {
    socket.on("connect", () => resolve(true)).on("error", () => resolve(false));
    socket.setTimeout(SECOND, () => resolve(false));
  }).finally(() => socket.destroy());
}

/** Whether the wake target of `agent` answers on this host. */
export async function isTargetReachable(agent: Registration, env: NodeJS.ProcessEnv): Promise<boolean> {
  if (!isOnThisHost(agent)) return false;
  if (agent.wakeMethod === "tmux") return isPaneReachable(agent.wakeTarget, env);
  const isRunner = agent.wakeMethod === "agentchute-run" && agent.wakeTarget.startsWith("unix:");
  return isRunner && isSocketReachable(agent.wakeTarget.slice("unix:".length));
}

export async function livenessOfAgent(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv): Promise<Liveness> {
  const staleness = whyStale(readHeartbeat(pool, agent.id));
  if (!staleness) return { isLive: true, detail: "the poller heartbeat is fresh" };
  if (await isTargetReachable(agent, env)) return { isLive: true, detail: `its ${agent.wakeMethod} target answers` };
  return { isLive: false, detail: `no wake target answers, and ${staleness}` };
}
