/** Gemini CLI. */

import { homedir } from "node:os";
import { join } from "node:path";
import { listDirectory } from "../base/files.ts";
import { platform } from "../base/platform.ts";
import { scriptOf } from "../base/processes.ts";
import { stoppageOf } from "./event.ts";
import type { Host, Payload } from "./host.ts";
import { isTrustedBy, type ReadSettings, type Setup } from "./setup.ts";

function userFolder(env: NodeJS.ProcessEnv): string {
  return join(env.GEMINI_CLI_HOME || homedir(), ".gemini");
}

function trustFile(env: NodeJS.ProcessEnv): string {
  return env.GEMINI_CLI_TRUSTED_FOLDERS_PATH || join(userFolder(env), "trustedFolders.json");
}

/** Whether a policy file allows every command. */
function freesShell({ rule: rules }: Payload): boolean {
  const isBroad = (rule: Payload) => !rule.commandPrefix && !rule.commandRegex && !rule.argsPattern;
  const allows = (rule: Payload) => rule.decision === "allow" && rule.allowCommandSubstitution === true;
  return [rules]
    .flat()
    .map(Object)
    .some((rule) => /run_shell_command|^\*$/.test(rule.toolName) && isBroad(rule) && allows(rule));
}

function setup(env: NodeJS.ProcessEnv, read: ReadSettings, isOurs: (line: string) => boolean): Setup {
  const [file, policies] = [join(userFolder(env), "settings.json"), join(userFolder(env), "policies")];
  const policy = (name: string, match: string) => ({
    file: join(policies, `${name}.toml`),
    content: `[[rule]]\n${match}\ndecision = "allow"\npriority = 100\n`,
  });
  const trusts = (folder: string) =>
    Object(read(file).security).folderTrust?.enabled === false || isTrustedBy(read(trustFile(env)), folder);
  const trust = (folder: string) => `set "${folder}" to "TRUST_FOLDER" in ${trustFile(env)}`;
  return {
    allow: (prefixes) => [
      policy("crosstalk", `toolName = "run_shell_command"\ncommandPrefix = ${JSON.stringify(prefixes)}`),
    ],
    mcpEntry: ({ name, command, args }) => ({ file, key: ["mcpServers", name], value: { command, args } }),
    allowMcp: (name) => policy("crosstalk-mcp", `mcpName = ${JSON.stringify(name)}\ntoolName = "*"`),
    files: { managed: [join(platform.managedFolder("gemini-cli", "GeminiCli"), "settings.json")] },
    offVariables: ["GEMINI_RESTRICTED_MODE"],
    offKeys: { "hooksConfig.enabled": false, "hooksConfig.disabled": isOurs },
    whyNoHooksIn: (folder) =>
      (env.GEMINI_CLI_TRUST_WORKSPACE ? env.GEMINI_CLI_TRUST_WORKSPACE === "true" : trusts(folder))
        ? undefined
        : { problem: `Gemini CLI does not trust ${folder}, and runs no hooks there`, fix: trust(folder) },
    dialogs: (main, valuesOf) => ({
      folder: !trusts(main) && trust(main),
      edits:
        valuesOf("general.defaultApprovalMode")[0] !== "auto_edit" &&
        `set general.defaultApprovalMode to "auto_edit" in ${file}`,
      commands:
        !listDirectory(policies).some((name) => name.endsWith(".toml") && freesShell(read(join(policies, name)))) &&
        `add to a .toml file in ${policies} a [[rule]] with toolName = "run_shell_command", decision = "allow", priority = 100 and allowCommandSubstitution = true`,
    }),
  };
}

/** All that it reports of a turn that an API error has ended. A model that ends one in silence gives the same. */
const NO_ANSWER = "[no response text]";

function translate(payload: Payload): Payload {
  const { prompt_response: answer, details } = payload;
  if (!details) return { ...payload, last_assistant_message: answer === NO_ANSWER ? undefined : answer };
  const { command, filePath, questions } = Object(details);
  const tool_name = command ? "run_shell_command" : filePath && "write_file";
  return { ...payload, tool_name, tool_input: { command, file_path: filePath, questions } };
}

export const gemini: Host = {
  name: "gemini",
  title: "Gemini CLI",
  vendor: "google",
  longName: "gemini-cli",

  userFolder,
  projectFolder: ".gemini",
  hooksFile: "settings.json",
  timeoutScale: 1000,
  namesHooks: true,
  setup,

  events: {
    start: ["SessionStart"],
    prompt: ["BeforeAgent"],
    slashCommand: [],
    beforeTool: ["BeforeTool"],
    afterTool: ["AfterTool"],
    dialog: ["Notification"],
    subagentEnd: [],
    turnEnd: ["AfterAgent"],
    interrupt: [],
    end: ["SessionEnd"],
  },
  tools: { edit: ["write_file", "replace"], shell: ["run_shell_command"], delegate: ["invoke_agent"], message: [] },
  translate,
  refine: (event) =>
    event.payload.prompt_response === NO_ANSWER
      ? { ...event, stoppage: stoppageOf("", "The model gave no answer") }
      : event,
  limitDialog: /Usage limit reached/,
  shapeAnswer: ({ moment }, { refusal }) =>
    refusal && moment === "beforeTool" ? { decision: "deny", reason: refusal } : undefined,
  shellOutputBytes: 25_000,

  isProcess: (args) => /(^|\/)gemini(\.[cm]?js)?$|\/gemini-cli\//.test(scriptOf(args)),
  isHeadless: (args) => args.includes("-p") || args.includes("--prompt"),
  shellVariable: "GEMINI_CLI",
  holdsSessionId: false,

  switchesSession: "silently",
  starting: {
    begin: (prompt) => ["-i", prompt],
    // A prompt given here would go out without the history.
    resume: (id) => ["--resume", id],
    trustFlag: (main, env, read) => (isTrustedBy(read(trustFile(env)), main) ? "--skip-trust" : undefined),
    sessionVariables: /^GEMINI_(CLI(_IN_SHELL|_NO_RELAUNCH|_TRUST_WORKSPACE)?|SESSION_ID|PROJECT_DIR)$/,
  },
  oneShot: "gemini -p",
  allowOnce: (prefixes) => prefixes.flatMap((prefix) => ["--allowed-tools", `run_shell_command(${prefix})`]),
  // It writes a batch's results as one user line, as it sends them.
  hasAnswered: async ({ transcript }, denial) =>
    (await import("./transcript.ts"))
      .readTail(transcript, denial.transcript_bytes)
      ?.some(({ type }) => type === "user"),
};
