/** OpenCode. A plugin hands the hook its handlers' arguments and its events, as they are. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fromSubcommand } from "../base/processes.ts";
import { textOf, USUAL_EVENTS } from "./event.ts";
import type { Host, Payload } from "./host.ts";
import { PLUGIN_WAKING } from "./plugin.ts";
import type { ReadSettings, Setting, Setup } from "./setup.ts";

const EVENTS: Payload = {
  "session.created": "SessionStart",
  "permission.asked": "PermissionRequest",
  "question.asked": "PermissionRequest",
  "session.idle": "Stop",
  "session.error": "Interrupt",
  "session.deleted": "SessionEnd",
};

function userFolder(env: NodeJS.ProcessEnv): string {
  return join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "opencode");
}

const plugin = (prelude: string) => `${prelude}
export const Crosstalk = async ({ client, directory }) => {
  const variables = { OPENCODE_PID: String(process.pid) };
  // "opencode run" exits when it is idle, too soon for a prompt.
  const isOneShot = process.argv.includes("run");
  const sessions = new Map();
  let current;

  const eventOf = (type, sessionID) => ({ type, properties: { sessionID } });
  const tell = ({ root, turn, said }, payload) => hook({ ...payload, directory, root, turn, said }, variables);
  const remember = async (id, parent) => {
    const session = { id, root: parent ? (await find(parent)).root : id, turn: 0 };
    return sessions.get(id) ?? sessions.set(id, session).get(id);
  };
  async function find(id) {
    if (sessions.has(id)) return sessions.get(id);
    const found = await (async () => client.session.get({ path: { id } }))().catch(() => {});
    return remember(id, found?.data?.parentID);
  }
  // Without the agent of the last prompt, a session in plan mode would start to build.
  const say = ({ id, manner }, text, noReply) =>
    client.session[noReply ? "prompt" : "promptAsync"]({ path: { id }, body: { ...manner, noReply, parts: [{ type: "text", text }] } });
  async function finish(session, noReply) {
    const { refusal } = await tell(session, eventOf("session.idle", session.id));
    try {
      if (refusal) await say(session, refusal, noReply);
    } catch {
      // It rests after all, and can be woken.
      await tell(session, eventOf("session.error", session.id));
    }
  }
  const wait = (session) =>
    isOneShot || keepWaiter(session.id, { ...eventOf("session.error", session.id), directory }, variables, (cue) => say(session, cue));

  async function onEvent(event) {
    const { type, properties = {} } = event;
    const id = properties.sessionID ?? properties.info?.id;
    if (!id || !/^(session\\.(created|idle|error|status|compacted|deleted)|(permission|question)\\.)/.test(type)) return;
    if (type === "session.created") return remember(id, properties.info?.parentID);
    const session = await find(id);
    if (type === "session.compacted" && current === id) current = undefined;
    // Esc, a refused permission and a failed request all end in the same idle event as a finished turn.
    if (type === "session.error" || type === "question.rejected" || properties.reply === "reject") session.isCut = true;
    const { error, status } = properties;
    if (error && error.name !== "MessageAbortedError") {
      const resets_at = resetOf(error.data?.responseHeaders);
      session.failure = { error: error.name + " " + error.data?.statusCode, error_details: error.data?.message, resets_at };
    }
    // It waits out a limit inside its turn. A retry that comes in moments is no stop.
    if (status?.type === "retry" && status.next - Date.now() > 15000) {
      const failure = { error: "retry", error_details: status.message, resets_at: status.next, resumes: true };
      await tell(session, { ...eventOf("session.error", id), failure });
      if (session.root === id) wait(session);
    }
    if (type.endsWith(".asked") || type === "session.deleted") await tell(session, event);
    if (type !== "session.idle") return;
    const isRoot = session.root === id;
    if (isRoot && (session.isCut || isOneShot)) await tell(session, { ...eventOf("session.error", id), failure: session.failure });
    else await finish(session);
    if (isRoot) wait(session);
  }

  return {
    event: ({ event }) => onEvent(event).catch(() => {}),
    async "chat.message"(input, output) {
      const session = await find(input.sessionID);
      if (session.root !== session.id) return;
      const { id: messageID, agent = input.agent, model = input.model } = output.message;
      Object.assign(session, { isCut: false, failure: undefined, said: undefined, manner: { agent, model, variant: input.variant } });
      // No event tells of a session that is resumed or switched to.
      const start = current === session.id ? {} : await tell(session, eventOf("session.created", session.id));
      current = session.id;
      const parts = output.parts.filter(({ type }) => type === "text");
      const text = [start.context, (await tell(session, { input, output: { parts } })).context].filter(Boolean).join("\\n");
      // Parts are sorted by id, which begins with the time.
      const id = (output.parts.at(-1)?.id ?? "prt_ffffffffffff").slice(0, 16) + "zz" + crypto.randomUUID().slice(-12);
      if (text) output.parts.push({ id, sessionID: session.id, messageID, type: "text", text, synthetic: true });
    },
    async "chat.params"({ sessionID, agent }) {
      const session = await find(sessionID);
      if (agent !== "title") Object.assign(session, { isCut: false, failure: undefined, turn: session.turn + 1 });
    },
    async "shell.env"({ sessionID }, { env }) {
      const { id = "", root = "" } = sessionID ? await find(sessionID) : {};
      Object.assign(env, { CROSSTALK_OPENCODE_SESSION: root, CROSSTALK_OPENCODE_THREAD: id });
    },
    async "tool.execute.before"(input, output) {
      if (!GUARDED.includes(input.tool)) return;
      const { refusal } = await tell(await find(input.sessionID), { input, output });
      if (refusal) throw new Error(refusal);
    },
    async "tool.execute.after"(input, output) {
      const [isText, isList] = [typeof output?.output === "string", Array.isArray(output?.content)];
      const payload = { input, output: { metadata: { exit: output?.metadata?.exit } }, is_hollow: !isText && !isList };
      const { context } = await tell(await find(input.sessionID), payload);
      if (context && isText) output.output += "\\n\\n" + context;
      else if (context) output.content.push({ type: "text", text: context });
    },
    async "experimental.text.complete"({ sessionID }, output) {
      const session = await find(sessionID);
      session.said = output?.text;
      if (isOneShot && session.root === sessionID) await finish(session, true);
    },
    async dispose() {
      const served = [...sessions.values()].filter(({ manner }) => manner);
      await Promise.all(served.map((session) => tell(session, eventOf("session.deleted", session.id))));
      for (const { id } of served) stopWaiter(id);
    },
  };
};
`;

/** A handler's arguments do not name it, but their shape does. */
function eventNameOf({ type, input, output }: Payload): unknown {
  if (type) return EVENTS[textOf(type)];
  if (Object(output).parts) return "UserPromptSubmit";
  if (!Object(input).tool) return undefined;
  if (Object(output).args) return "PreToolUse";
  return Object(Object(output).metadata).exit ? "PostToolUseFailure" : "PostToolUse";
}

function translate(payload: Payload): Payload | undefined {
  if (!payload.type && !payload.input) return payload;
  const [input, output, properties] = [payload.input, payload.output, payload.properties].map(Object);
  const [name, id] = [eventNameOf(payload), input.sessionID ?? properties.sessionID ?? properties.info?.id];
  const root = payload.root ?? properties.info?.parentID ?? id;
  const isSubagent = root !== id;
  if (!name || (isSubagent && /^(Session|Interrupt|UserPrompt)/.test(textOf(name)))) return undefined;
  const { permission, metadata, questions } = properties;
  const args = Object(
    output.args ?? input.args ?? { command: metadata?.command, filePath: metadata?.filepath, questions },
  );
  return {
    ...Object(payload.failure),
    last_assistant_message: payload.failure ? undefined : payload.said,
    hook_event_name: isSubagent && name === "Stop" ? "SubagentStop" : name,
    session_id: root,
    agent_id: isSubagent ? id : undefined,
    cwd: payload.directory ?? properties.info?.directory ?? payload.cwd,
    source: "startup",
    is_hollow: payload.is_hollow,
    turn_id: String(payload.turn ?? ""),
    prompt: [output.parts]
      .flat()
      .map((part) => textOf(part?.text))
      .join("\n"),
    tool_name: input.tool ?? permission,
    tool_use_id: input.callID,
    tool_input: { ...args, file_path: args.filePath, dir_path: args.workdir, command: args.command ?? args.patchText },
  };
}

/** It asks for no command unless told to, and of its rules the last that matches wins. */
function allow(prefixes: string[], file: string, permission: unknown): Setting[] {
  const levels: [string[], unknown][] = [
    [["permission"], permission],
    [["permission", "bash"], Object(permission).bash],
  ];
  if (levels.some(([, rule]) => rule === "deny" || rule === "allow")) return [];
  return [
    // One word for all commands leaves no place for a rule about some.
    ...levels.flatMap(([key, rule]) => (rule === "ask" ? { file, key, value: { "*": rule }, replace: rule } : [])),
    ...prefixes.map((prefix) => ({ file, key: ["permission", "bash", `${prefix} *`], value: "allow" })),
  ];
}

function setup(env: NodeJS.ProcessEnv, read: ReadSettings): Setup {
  const names = ["opencode.json", "opencode.jsonc"];
  const file = join(userFolder(env), names.find((name) => existsSync(join(userFolder(env), name))) ?? "opencode.json");
  return {
    ownFiles: (_, prelude) => ({ "plugins/crosstalk.js": plugin(prelude) }),
    allow: (prefixes) => allow(prefixes, file, read(file).permission),
    mcpEntry: ({ name, command, args }) => ({
      file,
      key: ["mcp", name],
      value: { type: "local", command: [command, ...args] },
    }),
    files: { user: names, project: [...names.map((name) => `../${name}`), ...names] },
    offVariables: ["OPENCODE_PURE"],
    dialogs(_, valuesOf) {
      const approvalOf = (tool: string) => {
        const rules = [`.${tool}.*`, `.${tool}`, ".*", ""].flatMap((level) => valuesOf(`permission${level}`));
        return rules.find(textOf) === "ask" && `set permission.${tool} to "allow" in ${file}`;
      };
      return { edits: approvalOf("edit"), commands: approvalOf("bash") };
    },
  };
}

export const opencode: Host = {
  name: "opencode",
  title: "OpenCode",
  vendor: "opencode",
  longName: "opencode",

  userFolder,
  projectFolder: ".opencode",
  hooksFile: "plugins/crosstalk.js",
  setup,

  events: USUAL_EVENTS,
  tools: { edit: ["write", "edit", "multiedit", "apply_patch"], shell: ["bash"], delegate: [], message: [] },
  translate,
  shellOutputBytes: 25_000,

  pidVariable: "OPENCODE_PID",
  isProcess: ([program = ""]) => /(^|\/)\.?opencode(\.exe)?$/.test(program),
  isShared: (args) => ["serve", "web", "acp"].includes(args[1] ?? ""),
  isHeadless: (args) =>
    fromSubcommand(args, /^-[ms]$|^--(log-level|model|agent|session|prompt|port|hostname)$/)[0] === "run",
  shellVariable: "OPENCODE",
  holdsSessionId: false,
  sessionVariable: "CROSSTALK_OPENCODE_SESSION",
  isSubagentShell: (env) =>
    (env.CROSSTALK_OPENCODE_THREAD ?? env.CROSSTALK_OPENCODE_SESSION) !== env.CROSSTALK_OPENCODE_SESSION,

  startsAtPrompt: true,
  switchesSession: "start",
  waking: PLUGIN_WAKING,
  starting: {
    begin: (prompt) => ["--prompt", prompt],
    // With a session, it ignores --prompt.
    resume: (id) => ["--session", id],
    promptMark: /^\s*┃\s+$/,
    sessionVariables: /^(OPENCODE(_PID)?|AGENT)$/,
  },
};
