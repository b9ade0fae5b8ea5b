/** Qwen Code. */

import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { shellWord } from "../base/launch.ts";
import { scriptOf } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import { textOf, USUAL_EVENTS } from "./event.ts";
import type { HookEvent, Host, Moment } from "./host.ts";
import { isTrustedBy, type ReadSettings, type Setup } from "./setup.ts";

/** It announces its prompt after Esc too, when there is no Stop. */
const NOTIFICATIONS = new Map<unknown, Moment>([
  ["idle_prompt", "interrupt"],
  ["permission_prompt", "dialog"],
]);

function userFolder(env: NodeJS.ProcessEnv): string {
  return env.QWEN_HOME || join(homedir(), ".qwen");
}

function setup(env: NodeJS.ProcessEnv, read: ReadSettings): Setup {
  const file = join(userFolder(env), "settings.json");
  const trustFile = join(userFolder(env), "trustedFolders.json");
  const allowing = (values: string[]) => ({ file, list: ["permissions", "allow"], values });
  return {
    allow: (prefixes) => [allowing(prefixes.map((prefix) => `Bash(${prefix} *)`))],
    mcpEntry: ({ name, command, args }) => ({ file, key: ["mcpServers", name], value: { command, args } }),
    allowMcp: (name) => allowing([`mcp__${name}`]),
    whyNoWake() {
      const { crossSessionMessaging: isOn, crossSessionInbound: policy } = Object(read(file).agents);
      if (isOn !== false && !["hold", "refuse"].includes(policy)) return undefined;
      const key = isOn === false ? "crossSessionMessaging" : "crossSessionInbound";
      return { problem: "it takes no message from another process", fix: `remove agents.${key} from ${file}` };
    },
    offVariables: ["QWEN_CODE_SIMPLE", "QWEN_CODE_SAFE_MODE"],
    offKeys: { disableAllHooks: true },
    dialogs(main, valuesOf) {
      // It has no flag that trusts a worktree, so the folder that holds those must be trusted.
      const asks = valuesOf("security.folderTrust.enabled")[0] === true && !isTrustedBy(read(trustFile), dirname(main));
      const mode = textOf(valuesOf("tools.approvalMode")[0]);
      const approval = mode !== "yolo" && `set tools.approvalMode to "yolo" in ${file}`;
      return {
        folder: asks && `set "${main}" to "TRUST_PARENT" in ${trustFile}`,
        edits: mode !== "auto-edit" && approval,
        commands: approval,
      };
    },
  };
}

function refine(event: HookEvent): HookEvent | undefined {
  const { payload } = event;
  // The prompt event also fires after every round of tools.
  if (event.moment === "prompt" && !event.prompt && !("submitted_prompt" in payload)) return undefined;
  const moment =
    payload.hook_event_name === "Notification" ? NOTIFICATIONS.get(payload.notification_type) : event.moment;
  return moment && { ...event, moment };
}

/** Posts `cue` to the session's socket. No prompt hook follows, so what waits comes with the next tool call or stop. */
async function post(toSessionId: string, cue: string, env: NodeJS.ProcessEnv): Promise<string | undefined> {
  const { connect } = await import("node:net");
  const content = cue.includes("crosstalk inbox") ? cue : `${cue} If nothing is shown, run: crosstalk inbox`;
  const frames = [
    { msgV: 1, type: "auth", token: env.QWEN_CODE_MESSAGING_TOKEN },
    { msgV: 1, type: "user", msgId: crypto.randomUUID(), toSessionId, message: { role: "user", content } },
  ];
  return new Promise((done) => {
    const socket = connect({ path: textOf(env.QWEN_CODE_MESSAGING_SOCKET) });
    socket.setTimeout(5 * SECOND, () => socket.destroy(new Error("it does not answer")));
    socket.on("error", ({ message }) => done(`Cannot wake Qwen Code through its socket: ${message}`));
    socket.end(frames.map((frame) => `${JSON.stringify(frame)}\n`).join(""), () => setImmediate(done, undefined));
  });
}

export const qwen: Host = {
  name: "qwen",
  title: "Qwen Code",
  vendor: "alibaba",
  longName: "qwen-code",

  userFolder,
  projectFolder: ".qwen",
  hooksFile: "settings.json",
  setup,

  events: { ...USUAL_EVENTS, interrupt: ["Notification", "StopFailure"] },
  tools: {
    edit: ["write_file", "edit", "notebook_edit"],
    shell: ["run_shell_command", "monitor", "exit_worktree"],
    delegate: [],
    message: ["send_message"],
  },
  shellLines: {
    exit_worktree: ({ action, name }) =>
      action === "remove" ? `git worktree remove --force ${shellWord(`.qwen/worktrees/${textOf(name)}`)}` : "",
  },
  translate: (payload) => ({
    ...payload,
    tool_input: { dir_path: Object(payload.tool_input).directory, ...Object(payload.tool_input) },
  }),
  refine,
  shellOutputBytes: 20_000,

  isProcess: (args) => /(^|\/)qwen(\.[cm]?js)?$|\/qwen-code\/[^/]+$/.test(scriptOf(args)),
  isShared: (args) => args.includes("--acp"),
  // A bare argument makes it headless too. Only a session that stays opens the socket.
  isHeadless: (args, env) => !env.QWEN_CODE_MESSAGING_SOCKET || args.includes("-p") || args.includes("--prompt"),
  shellVariable: "QWEN_CODE_SESSION_ID",
  holdsSessionId: true,
  projectVariable: "QWEN_PROJECT_DIR",

  switchesSession: "start",
  automaticPrompt: /^\s*<(cross_session_message|task-notification)/,
  waking: {
    startedBy: "hook",
    open: async ({ session_id }, env) => ({ send: (cue) => post(session_id, cue, env) }),
  },
  starting: {
    begin: (prompt) => ["-i", prompt],
    resume: (id) => ["--resume", id],
    sessionVariables:
      /^QWEN_(PROJECT_DIR|CODE$|CODE_(SESSION|PROMPT|AGENT|MESSAGING|PROJECT|LAUNCHER|MANAGED|MODEL|STARTUP|PRIVATE|NO_RELAUNCH|CLI$))/,
  },
};
