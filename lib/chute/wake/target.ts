/** Chooses the wake fields that a registering command publishes. */
import { Failure } from "../../base/errors.ts";
import { readUsableRegistration } from "../agents/registration.ts";
import { NO_WAKE, RUNNER_METHOD, TMUX_METHOD, type WakeFields } from "../agents/routes.ts";
import { liveSessionOf } from "../agents/sessions.ts";
import { hasLiveRunner } from "../agents/writers.ts";
import type { Pool } from "../pool/pool.ts";

type WakeFlags = { "wake-method"?: string; "wake-target"?: string };

export interface WakeChoice {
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
