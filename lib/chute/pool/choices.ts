import { Failure } from "../../errors.ts";
import { didYouMean } from "../../suggest.ts";
import { wrapperNamed } from "./vendors.ts";

/** The ways in which `setup` can have idle agents woken. */
export const WAKE_MODES = ["hooks", "tmux", "runner", "both"] as const;
export type WakeMode = (typeof WAKE_MODES)[number];

/** The clients that have hooks, by agentchute's name for each. */
export const WRAPPER_HOSTS = { "claude-code": "claude", codex: "codex", "gemini-cli": "gemini" } as const;
export type WrapperId = keyof typeof WRAPPER_HOSTS;
export const WRAPPER_IDS = Object.keys(WRAPPER_HOSTS) as WrapperId[];

/** Whether `wrapper` must start under the runner. Gemini CLI's hooks have no way to wake it. */
export function needsShim(mode: WakeMode, wrapper: WrapperId): boolean {
  return mode === "hooks" ? wrapper === "gemini-cli" : mode !== "tmux";
}

/** The clients in a comma list of names, where `all` stands for `everyone` and `none` for nobody. */
export function wrappersNamed(list: string, everyone: WrapperId[] = WRAPPER_IDS): WrapperId[] {
  const named = (list.toLowerCase().match(/[^,\s]+/g) ?? []).flatMap((name) => {
    if (name === "all" || name === "none") return name === "all" ? everyone : [];
    const id = WRAPPER_IDS.find((known) => known === wrapperNamed(name)?.id);
    if (id) return id;
    throw new Failure(
      `Cannot use the client "${name}": expected ${WRAPPER_IDS.join(", ")}${didYouMean(name, WRAPPER_IDS)}`,
    );
  });
  return WRAPPER_IDS.filter((id) => named.includes(id));
}

export const SERVICE_KINDS = ["launchd", "systemd-service", "systemd-timer", "script"] as const;
export type ServiceKind = (typeof SERVICE_KINDS)[number];
