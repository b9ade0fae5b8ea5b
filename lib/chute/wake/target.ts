/** Chooses the wake fields that a registering command publishes. */
import { Failure } from "../../errors.ts";
import type { Registration } from "../registration.ts";
import { isPaneReachable } from "./liveness.ts";

export type WakeFields = Pick<Registration, "wakeMethod" | "wakeTarget">;

/** The tmux pane that this command runs in, if its server answers. */
export async function ownPane(env: NodeJS.ProcessEnv): Promise<string | undefined> {
  return env.TMUX_PANE && (await isPaneReachable(env.TMUX_PANE, env)) ? env.TMUX_PANE : undefined;
}

/** The flags win, then the pane, then what is published. `dropsLostPane` clears a tmux target when there is no pane. */
export function chooseWake(
  flags: { "wake-method"?: string; "wake-target"?: string },
  pane: string | undefined,
  current: WakeFields | undefined,
  dropsLostPane: boolean,
): WakeFields {
  const { "wake-method": method, "wake-target": target } = flags;
  if (method !== undefined || target !== undefined) {
    const wakeTarget = target ?? ((method === "tmux" && pane) || "");
    if (!method === !wakeTarget) return { wakeMethod: method ?? "", wakeTarget };
    throw new Failure("Cannot set a wake route: give --wake-method and --wake-target together");
  }
  if (pane) return { wakeMethod: "tmux", wakeTarget: pane };
  const isKept = current && !(dropsLostPane && current.wakeMethod === "tmux");
  return isKept
    ? { wakeMethod: current.wakeMethod, wakeTarget: current.wakeTarget }
    : { wakeMethod: "", wakeTarget: "" };
}
