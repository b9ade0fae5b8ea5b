/** What differs between the agent clients that run our hooks, and the host-neutral names that programs use instead. */
export const HOST_NAMES = ["claude", "codex", "gemini"] as const;
export type HostName = (typeof HOST_NAMES)[number];

export const HOST_FLAG = {
  type: "string",
  choices: HOST_NAMES,
  default: "claude",
  help: "The client that runs the hook",
} as const;

export const WAIT_FLAG = {
  type: "boolean",
  help: "Wait for news and wake the idle session (installed hooks pass this)",
} as const;

export type Moment =
  "start" | "prompt" | "slashCommand" | "beforeTool" | "afterTool" | "dialog" | "turnEnd" | "interrupt" | "end";

/** `delegate` is listed only where a subagent's events cannot be told from its parent's. */
export type ToolKind = "edit" | "shell" | "delegate";

interface Host {
  title: string;
  /** The folder of its settings, under the home folder or a project. */
  folder: string;
  hooksFile: string;
  events: Record<Moment, string[]>;
  tools: Record<ToolKind, string[]>;
  /** A hook's `timeout` is this many to the second. */
  timeoutScale: number;
  /** How much of a shell command's output reaches the model uncut, with a margin. */
  shellOutputBytes: number;
}

/** How much hook output reaches the model uncut in every host, with a margin. */
export const CONTEXT_BYTES = 9000;

export const HOSTS: Record<HostName, Host> = {
  claude: {
    title: "Claude Code",
    folder: ".claude",
    hooksFile: "settings.json",
    events: {
      start: ["SessionStart"],
      prompt: ["UserPromptSubmit"],
      slashCommand: ["UserPromptExpansion"],
      beforeTool: ["PreToolUse"],
      afterTool: ["PostToolUse", "PostToolUseFailure"],
      dialog: ["PermissionRequest"],
      turnEnd: ["Stop"],
      // A turn that an API error ends has no Stop either.
      interrupt: ["Interrupt", "StopFailure"],
      end: ["SessionEnd"],
    },
    tools: { edit: ["Write", "Edit", "NotebookEdit"], shell: ["Bash"], delegate: [] },
    timeoutScale: 1,
    shellOutputBytes: 25_000,
  },
  codex: {
    title: "Codex",
    folder: ".codex",
    hooksFile: "hooks.json",
    events: {
      start: ["SessionStart"],
      prompt: ["UserPromptSubmit"],
      slashCommand: [],
      beforeTool: ["PreToolUse"],
      afterTool: ["PostToolUse"],
      dialog: ["PermissionRequest"],
      turnEnd: ["Stop"],
      interrupt: ["Interrupt"],
      end: ["SessionEnd"],
    },
    tools: { edit: ["apply_patch"], shell: ["Bash"], delegate: [] },
    timeoutScale: 1,
    shellOutputBytes: 9000,
  },
  gemini: {
    title: "Gemini CLI",
    folder: ".gemini",
    hooksFile: "settings.json",
    events: {
      start: ["SessionStart"],
      prompt: ["BeforeAgent"],
      slashCommand: [],
      beforeTool: ["BeforeTool"],
      afterTool: ["AfterTool"],
      dialog: ["Notification"],
      turnEnd: ["AfterAgent"],
      interrupt: [],
      end: ["SessionEnd"],
    },
    tools: { edit: ["write_file", "replace"], shell: ["run_shell_command"], delegate: ["invoke_agent"] },
    timeoutScale: 1000,
    shellOutputBytes: 25_000,
  },
};
