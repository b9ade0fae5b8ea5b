/** Gemini CLI. */
import { homedir } from "node:os";
import { join } from "node:path";
import { isWithin } from "../base/checkout.ts";
import { scriptOf } from "../base/processes.ts";
import type { Host, Payload } from "./host.ts";
import { stoppageOf } from "./stoppage.ts";

function userFolder(env: NodeJS.ProcessEnv): string {
  return join(env.GEMINI_CLI_HOME || homedir(), ".gemini");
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
  allow: (prefixes, env) => [
    {
      file: join(userFolder(env), "policies", "crosstalk.toml"),
      content: `[[rule]]
toolName = "run_shell_command"
commandPrefix = ${JSON.stringify(prefixes)}
decision = "allow"
priority = 100
`,
    },
  ],
  mcpEntry: ({ name, command, args }, env) => ({
    file: join(userFolder(env), "settings.json"),
    key: ["mcpServers", name],
    value: { command, args },
  }),
  allowMcp: (name, env) => ({
    file: join(userFolder(env), "policies", "crosstalk-mcp.toml"),
    content: `[[rule]]
mcpName = ${JSON.stringify(name)}
toolName = "*"
decision = "allow"
priority = 100
`,
  }),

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
    trustFlag(main, env, read) {
      const rules = read(env.GEMINI_CLI_TRUSTED_FOLDERS_PATH || join(userFolder(env), "trustedFolders.json"));
      const covers = (path: string) => isWithin(main, rules[path] === "TRUST_PARENT" ? join(path, "..") : path);
      const [longest = ""] = Object.keys(rules)
        .filter(covers)
        .sort((a, b) => b.length - a.length);
      return /^TRUST_/.test(String(rules[longest])) ? "--skip-trust" : undefined;
    },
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
