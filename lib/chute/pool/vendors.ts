/** The agent clients that chute knows by name. A client's `id` is also where the ids of its agents start. */
export const WRAPPERS = [
  { id: "claude-code", vendor: "anthropic", program: "claude" },
  { id: "codex", vendor: "openai", program: "codex" },
  { id: "gemini-cli", vendor: "google", program: "gemini" },
  { id: "grok", vendor: "xai", program: "grok" },
] as const;

export type Wrapper = (typeof WRAPPERS)[number];

/** The client that `name` stands for, be it an id, a vendor or a program, in any letter case. */
export function wrapperNamed(name: string | undefined): Wrapper | undefined {
  return WRAPPERS.find((wrapper) => Object.values<string>(wrapper).includes(name?.trim().toLowerCase() ?? ""));
}

/** The client that an agent's id shows it to be. */
export function wrapperOfAgent(id: string): Wrapper | undefined {
  return WRAPPERS.find((wrapper) => id === wrapper.id || id.startsWith(`${wrapper.id}-`));
}
