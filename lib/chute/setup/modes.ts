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
