/** GitHub Copilot CLI. Command hooks serve it, and an extension wakes it. */

import { homedir } from "node:os";
import { basename, join } from "node:path";
import { isWithin } from "../base/checkout.ts";
import { textOf, USUAL_EVENTS } from "./event.ts";
import type { Host, Payload } from "./host.ts";
import { PLUGIN_WAKING } from "./plugin.ts";
import type { ReadSettings, Setup } from "./setup.ts";

/** Its own names for the tools, as the camelCase payloads have them. */
const TOOL_NAMES: Payload = { bash: "Bash", create: "Write", edit: "Edit", apply_patch: "Edit" };

function userFolder(env: NodeJS.ProcessEnv): string {
  return env.COPILOT_HOME || join(homedir(), ".copilot");
}

/** No hook reports the launch, Esc, a turn that fails or the last words, so the extension does. */
const extension = (prelude: string) => `${prelude}
import { joinSession } from "@github/copilot-sdk/extension";

const session = await joinSession({});
const payload = (hook_event_name) => ({ hook_event_name, session_id: session.sessionId, cwd: process.cwd() });
const wait = () => keepWaiter(session.sessionId, payload("Interrupt"), {}, (prompt) => session.send({ prompt }));

let [failure, said] = [];
session.on("assistant.message", ({ data }) => (said = data?.content || said));
session.on("session.error", ({ data = {} }) => (failure = { error: data.errorType + " " + data.statusCode, error_details: data.message }));
session.on("session.idle", async ({ data }) => {
  const [cause, last_assistant_message] = [failure, said];
  [failure, said] = [];
  if (data?.aborted || cause) await hook({ ...payload("Interrupt"), ...(!data?.aborted && cause) });
  // The next turn may have begun already, so the words come by an event that says nothing of the turn.
  else await hook({ ...payload("SubagentStop"), last_assistant_message, is_own_answer: true });
  wait();
});
process.on("SIGTERM", () => process.exit()).on("exit", () => stopWaiter(session.sessionId));
// The true start follows with the first prompt, so this one is of the kind that is not an arrival.
await hook({ ...payload("SessionStart"), source: "compact", is_hollow: true });
wait();
`;

function translate(payload: Payload): Payload | undefined {
  const { toolName, toolArgs, parent_agent_id: parent } = payload;
  const name = payload.hook_event_name ?? (toolArgs && (payload.toolResult ? "PostToolUse" : "PreToolUse"));
  // PermissionRequest fires even when nobody is asked.
  if (
    payload.hookName ||
    (name === "Notification" && !/^(permission_prompt|elicitation_dialog)$/.test(textOf(payload.notification_type)))
  )
    return undefined;
  // A subagent has a session of its own, whose prompt and stop are not its parent's.
  if (parent && name === "UserPromptSubmit") return undefined;
  // A dialog names its command only in words.
  const asked = name === "Notification" ? /^Run command: (.*)/s.exec(textOf(payload.message))?.[1] : undefined;
  const given = payload.tool_input ?? toolArgs ?? asked;
  const input = typeof given === "string" ? { command: given } : Object(given);
  return {
    ...payload,
    hook_event_name: parent && name === "Stop" ? "SubagentStop" : name,
    session_id: parent || (payload.session_id ?? payload.sessionId),
    agent_id: parent ? (payload.agent_id ?? payload.session_id) : undefined,
    // /clear gives the same reason as an exit, which shows soon enough by the process.
    reason: payload.reason === "user_exit" ? "clear" : payload.reason,
    tool_name: payload.tool_name ?? TOOL_NAMES[textOf(toolName)] ?? toolName ?? (asked && "Bash"),
    tool_input: { ...input, file_path: input.path ?? input.file_path, command: input.command ?? input.input },
  };
}

/** It has no `allow`: it keeps permissions only for one folder at a time. */
function setup(env: NodeJS.ProcessEnv, read: ReadSettings): Setup {
  const inHome = (name: string) => join(userFolder(env), name);
  const file = inHome("settings.json");
  return {
    ownFiles: (hooks, prelude) => ({
      "hooks/crosstalk.json": `${JSON.stringify({ version: 1, hooks }, null, 2)}\n`,
      "extensions/crosstalk/extension.mjs": extension(prelude),
    }),
    mcpEntry: ({ name, command, args }) => ({
      file: inHome("mcp-config.json"),
      key: ["mcpServers", name],
      value: { type: "local", command, args, tools: ["*"] },
    }),
    whyNoWake() {
      if (Object(read(file).enabledFeatureFlags).EXTENSIONS ?? read(file).experimental) return undefined;
      return {
        problem: "it loads no extensions",
        fix: `set enabledFeatureFlags.EXTENSIONS to true in ${file}`,
        // Its `experimental` setting would do too, but turns on much else.
        setting: { file, key: ["enabledFeatureFlags", "EXTENSIONS"], value: true },
        note: "turn on GitHub Copilot CLI's extensions, by which mail wakes it; any others that you have will load too",
      };
    },
    files: {
      user: [],
      project: ["../.claude", "copilot"].flatMap((at) => [`${at}/settings.json`, `${at}/settings.local.json`]),
    },
    offKeys: { disableAllHooks: true },
    dialogs(main) {
      const trusted = [read(inHome("config.json")).trustedFolders ?? []].flat().map(String);
      const isFree = read(file).defaultPermissionMode === "allow-all" || env.COPILOT_ALLOW_ALL === "true";
      const approval = !isFree && `set defaultPermissionMode to "allow-all" in ${file}`;
      const trust = `add "${main}" to trustedFolders in ${inHome("config.json")}`;
      return { folder: !trusted.some((path) => isWithin(main, path)) && trust, edits: approval, commands: approval };
    },
  };
}

export const copilot: Host = {
  name: "copilot",
  title: "GitHub Copilot CLI",
  vendor: "github",
  longName: "copilot-cli",

  userFolder,
  projectFolder: ".github",
  hooksFile: "hooks/crosstalk.json",
  setup,
  deniesOnFailure: true,

  // Only its extension sends Interrupt, and a subagent's end is a Stop.
  events: { ...USUAL_EVENTS, dialog: ["Notification"] },
  unsentEvents: ["Interrupt", "SubagentStop"],
  tools: { edit: ["Write", "Edit"], shell: ["Bash"], delegate: [], message: [] },
  translate,
  // The extension's start comes at launch, and leaves the session at rest.
  refine: (event) => (event.dropsContext ? { ...event, host: { ...event.host, startsAtPrompt: false } } : event),
  shapeAnswer: ({ moment }, { context, refusal }) =>
    refusal && moment === "beforeTool"
      ? { permissionDecision: "deny", permissionDecisionReason: refusal }
      : refusal
        ? undefined
        : { additionalContext: context },
  shellOutputBytes: 15_000,

  // An extension is the same program, started on another script.
  isProcess: ([program = "", ...args]) =>
    /^copilot(-|$)/.test(basename(program)) && !args.some((word) => word.endsWith("extension_bootstrap.mjs")),
  isShared: (args) => args.some((word) => /^--(acp|server|headless)$/.test(word)),
  isHeadless: (args) => args.some((word) => /^(-p|--prompt)(=|$)/.test(word)),
  shellVariable: "COPILOT_AGENT_SESSION_ID",
  holdsSessionId: true,
  hidesSubagentIds: true,
  projectVariable: "COPILOT_PROJECT_DIR",

  startsAtPrompt: true,
  switchesSession: "start",
  waking: PLUGIN_WAKING,
  starting: {
    begin: (prompt) => ["-i", prompt],
    resume: (id, prompt) => [`--resume=${id}`, "-i", prompt],
    sessionVariables: /^COPILOT_(AGENT_SESSION|PROJECT_DIR|CLI$|CLI_(RESOLVED|BINARY))/,
  },
};
