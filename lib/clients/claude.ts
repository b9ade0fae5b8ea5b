/** Claude Code. */

import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { quietly } from "../base/errors.ts";
import { writeAll } from "../base/output.ts";
import { platform } from "../base/platform.ts";
import { textOf, USUAL_EVENTS } from "./event.ts";
import type { Host, OwnReport } from "./host.ts";
import type { ReadSettings, Setup } from "./setup.ts";

/** Set in the hooks of the other clients that run Claude Code's hook files. */
const IMPOSTOR_VARIABLES = ["COPILOT_PROJECT_DIR", "GROK_HOOK_EVENT", "DEVIN_PROJECT_DIR"];

function userFolder(env: NodeJS.ProcessEnv): string {
  return env.CLAUDE_CONFIG_DIR || join(homedir(), ".claude");
}

const REPORTED_PHASES = new Map<unknown, OwnReport["phase"]>([
  ["busy", "busy"],
  ["waiting", "dialog"],
  ["idle", "idle"],
  // It rests while a background command runs.
  ["shell", "idle"],
]);

/** The file outlives a killed client, and the next process with that pid may be another session. */
function ownReport(pid: number, sessionId: string, env: NodeJS.ProcessEnv): OwnReport | undefined {
  const path = join(userFolder(env), "sessions", `${pid}.json`);
  // It is another program's file: absent, hidden by a sandbox or half written, it says nothing.
  return quietly(() => {
    const entry = Object(JSON.parse(readFileSync(path, "utf8")));
    const phase = REPORTED_PHASES.get(entry.status);
    return phase && entry.sessionId === sessionId ? { phase, at: statSync(path).mtimeMs } : undefined;
  });
}

function setup(env: NodeJS.ProcessEnv, read: ReadSettings): Setup {
  const file = join(userFolder(env), "settings.json");
  const state = join(env.CLAUDE_CONFIG_DIR || homedir(), ".claude.json");
  const allowing = (values: string[]) => ({ file, list: ["permissions", "allow"], values });
  return {
    grant: (folder) => ({ file, list: ["sandbox", "filesystem", "allowWrite"], values: [folder] }),
    whyGrantIgnored: (folder) =>
      `${folder}/`.startsWith(join(homedir(), ".claude/"))
        ? `Claude Code's sandbox writes nothing under ~/.claude; move "${folder}" elsewhere`
        : undefined,
    allow: (prefixes) => [allowing(prefixes.map((prefix) => `Bash(${prefix}:*)`))],
    mcpEntry: ({ name, command, args }) => ({
      file: state,
      key: ["mcpServers", name],
      value: { type: "stdio", command, args },
    }),
    allowMcp: (name) => allowing([`mcp__${name}`]),
    files: {
      project: ["settings.json", "settings.local.json"],
      managed: [join(platform.managedFolder("claude-code", "ClaudeCode"), "managed-settings.json")],
    },
    offVariables: ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"],
    offKeys: { disableAllHooks: true, allowManagedHooksOnly: true },
    dialogs(main, valuesOf) {
      const [mode] = valuesOf("permissions.defaultMode");
      const hasShell = valuesOf("permissions.allow").some((list) => [list].flat().includes("Bash"));
      // That mode opens with a warning, until it has been accepted once.
      const isBypassed = mode === "bypassPermissions" && valuesOf("skipDangerousModePermissionPrompt")[0];
      const { projects, hasSeenAutoDefaultNudge } = read(state);
      const isTrusted = Object(projects)[main]?.hasTrustDialogAccepted;
      // It offers its auto mode, once, to a user who has set another.
      const offersAuto = !hasSeenAutoDefaultNudge && (Object(read(file).permissions).defaultMode ?? "auto") !== "auto";
      return {
        folder: !isTrusted && `set projects."${main}".hasTrustDialogAccepted to true in ${state}`,
        mode: offersAuto && "start claude once, and answer its offer of auto mode",
        edits: mode !== "acceptEdits" && !isBypassed && `set permissions.defaultMode to "acceptEdits" in ${file}`,
        commands: !hasShell && !isBypassed && `add "Bash" to permissions.allow in ${file}`,
      };
    },
  };
}

export const claude: Host = {
  name: "claude",
  title: "Claude Code",
  vendor: "anthropic",
  longName: "claude-code",

  userFolder,
  projectFolder: ".claude",
  hooksFile: "settings.json",
  setup,
  sandbox: { isOnByDefault: false },

  events: {
    ...USUAL_EVENTS,
    slashCommand: ["UserPromptExpansion"],
    // A turn that an API error ends has no Stop either.
    interrupt: ["Interrupt", "StopFailure"],
  },
  tools: {
    edit: ["Write", "Edit", "NotebookEdit"],
    shell: ["Bash", "Monitor", "ExitWorktree"],
    delegate: [],
    message: ["SendMessage"],
  },
  shellLines: {
    ExitWorktree: ({ action }) =>
      action === "remove" ? 'git worktree remove --force "$(git rev-parse --show-toplevel)"' : "",
  },
  readingTools: ["Read", "Grep", "Glob"],
  // A Claude Code that one of them started inherits its variables, but has this session's id in its own.
  isImpostor: (payload, env) =>
    !(payload.session_id && payload.session_id === env.CLAUDE_CODE_SESSION_ID) &&
    ("cursor_version" in payload || IMPOSTOR_VARIABLES.some((name) => env[name])),
  // Only a subscription's limit names its reset, and the client waits that out.
  translate: (payload) =>
    payload.error === "rate_limit"
      ? { ...payload, resumes: / resets /.test(textOf(payload.last_assistant_message)) }
      : payload,
  refine: (event) => ({
    ...event,
    // The prompt event fires even for a slash command that a hook has answered.
    dropsContext: event.moment === "prompt" && /^\/[\w:.-]+(\s|$)/.test(event.prompt),
    transcript:
      event.subagent && event.transcript
        ? join(event.transcript.replace(/\.jsonl$/, ""), "subagents", `agent-${event.subagent}.jsonl`)
        : event.transcript,
  }),
  shellOutputBytes: 25_000,

  pidVariable: "CLAUDE_PID",
  // A `--bg` session is unattended too, but stays. A `-p` run that it starts inherits its job's variable.
  isHeadless: (args, env) =>
    env.CLAUDE_CODE_SESSION_ATTENDED === "0" &&
    (!env.CLAUDE_JOB_DIR || args.some((word) => word === "-p" || word === "--print")),
  hasBorrowedEnvironment: (env) => Boolean(env.CLAUDE_JOB_DIR),
  ownName: (args, payload) =>
    /(?:^|\0)(?:-n\0|--name[=\0])([^\0]+)/.exec(args.join("\0"))?.[1] ?? (textOf(payload.session_title) || undefined),
  shellVariable: "CLAUDE_CODE_SESSION_ID",
  holdsSessionId: true,
  projectVariable: "CLAUDE_PROJECT_DIR",
  ownReport,

  switchesSession: "cause",
  automaticPrompt: /^\s*(<task-notification>|<cross-session-message|Your claude\.ai usage limit has reset)/,
  waking: {
    startedBy: "client",
    // Without `rewakeMessage`, the cue follows "Stop hook blocking error from command" on the same line.
    hookKeys: { timeout: 7 * 24 * 3600, asyncRewake: true, rewakeMessage: "News from your team:\n" },
    exitCode: 2,
    open: async () => ({ send: async (cue) => void writeAll(2, `${cue}\n`) }),
  },
  starting: {
    begin: (prompt) => ["--", prompt],
    resume: (id) => ["--resume", id],
    sessionVariables:
      /^CLAUDE(CODE$|_(PID|EFFORT|JOB_|PROJECT_|ENV_FILE)|_CODE_(SESSION|CHILD|MESSAGING|ENTRYPOINT|EXECPATH|STARTER|PERSONS|SSE_))/,
  },
  oneShot: "claude -p",
  allowOnce: (prefixes) => ["--allowedTools", prefixes.map((prefix) => `Bash(${prefix}:*)`).join(",")],
  // It runs each call as it streams in, so results lie among the calls of one response.
  async hasAnswered({ transcript, tool }, denial) {
    const lines = (await import("./transcript.ts")).readTail(transcript);
    const responseHolding = (call: string | undefined) =>
      lines?.find(({ message }) => Array.isArray(message?.content) && message.content.some(({ id }) => id === call))
        ?.message?.id;
    const response = responseHolding(tool?.id);
    return response === undefined ? undefined : response !== responseHolding(denial.call);
  },
};
