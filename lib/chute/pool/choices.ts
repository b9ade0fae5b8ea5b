import { Failure } from "../../base/errors.ts";
import { didYouMean } from "../../base/suggest.ts";
import { HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import { wrapperNamed } from "./vendors.ts";

/** The ways in which `setup` can have idle agents woken. */
export const WAKE_MODES = ["hooks", "tmux", "runner", "both"] as const;
export type WakeMode = (typeof WAKE_MODES)[number];

/** Whether `host` must start under the runner: by the user's choice, or because only typing can wake it. */
export function needsShim(mode: WakeMode, host: Host): boolean {
  return mode === "hooks" ? !host.waking : mode !== "tmux";
}

/** The clients in a comma list of names, where `all` stands for `everyone` and `none` for nobody. */
export function wrappersNamed(list: string, everyone: Host[] = HOSTS): Host[] {
  const known = HOSTS.map(({ longName }) => longName);
  const named = (list.toLowerCase().match(/[^,\s]+/g) ?? []).flatMap((name) => {
    if (name === "all" || name === "none") return name === "all" ? everyone : [];
    const host = HOSTS.find((candidate) => candidate === wrapperNamed(name));
    if (host) return host;
    throw new Failure(`Cannot use the client "${name}": expected ${known.join(", ")}${didYouMean(name, known)}`);
  });
  return HOSTS.filter((host) => named.includes(host));
}

export const SERVICE_KINDS = ["launchd", "systemd-service", "systemd-timer", "script"] as const;
export type ServiceKind = (typeof SERVICE_KINDS)[number];
