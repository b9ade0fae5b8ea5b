/** Pi. An extension hands the hook each event as `{event, ctx}`. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { foldersUpFrom } from "../base/checkout.ts";
import { scriptOf } from "../base/processes.ts";
import { textOf, USUAL_EVENTS } from "./event.ts";
import type { Host, Payload } from "./host.ts";
import { PLUGIN_WAKING } from "./plugin.ts";
import type { ReadSettings, Setup } from "./setup.ts";

function userFolder(env: NodeJS.ProcessEnv): string {
  return env.PI_CODING_AGENT_DIR?.replace(/^~(?=\/|$)/, homedir) || join(homedir(), ".pi", "agent");
}

const extension = (prelude: string) => `${prelude}
// The rest of an event can hold the whole conversation.
const FIELDS = "type reason prompt message toolName toolCallId parentToolCallId input isError outcome aborted title".split(" ");

export default function (pi) {
  let [turn, last, resets_at] = [0];
  const note = (content) => ({ customType: NAME, content, display: true });
  // Its process title hides its arguments.
  const variablesOf = ({ mode }) => ({ CROSSTALK_PI_MODE: mode, CROSSTALK_PI_PID: String(process.pid) });
  const payloadOf = (event, ctx) => ({
    event: Object.fromEntries(FIELDS.map((field) => [field, event[field]])),
    ctx: { sessionId: ctx.sessionManager.getSessionId(), cwd: ctx.cwd, isIdle: ctx.isIdle?.(), turn },
    last: event.type === "agent_before_settle" ? last : undefined,
  });
  /** Tells the hook of each event of a type that is \`wanted\`, and returns what \`act\` makes of the answer. */
  const on = (type, act = () => {}, wanted = () => true) =>
    pi.on(type, async (event, ctx) => {
      const answer = wanted(event) ? await hook(payloadOf({ ...event, type }, ctx), variablesOf(ctx)) : {};
      if (answer.notice && ctx.hasUI) ctx.ui?.notify(answer.notice, "warning");
      return act(answer, event, ctx);
    });
  function wait(ctx) {
    const payload = payloadOf({ type: "agent_settled", aborted: true }, ctx);
    const wake = (cue) => pi.sendMessage(note(cue), { triggerTurn: true });
    if (!/^(print|json)$/.test(ctx.mode)) keepWaiter(payload.ctx.sessionId, payload, variablesOf(ctx), wake);
  }
  function begin({ context }, _, ctx) {
    if (context) pi.sendMessage(note(context), { triggerTurn: false });
    wait(ctx);
  }

  pi.on("turn_start", () => void turn++);
  pi.on("after_provider_response", ({ headers }) => void (resets_at = resetOf(headers)));
  pi.on("message_end", ({ message: { role, content, errorMessage } }) => {
    if (role === "assistant") last = { said: content.flatMap?.(({ text }) => text ?? []).join(" "), errorMessage, resets_at };
  });
  on("session_start", begin);
  on("session_compact", begin);
  on("before_agent_start", ({ context }) => (context ? { message: note(context) } : undefined));
  on("tool_call", ({ refusal }) => (refusal ? { block: true, reason: refusal } : undefined), ({ toolName }) => GUARDED.includes(toolName));
  // A queued message would be dropped by Esc. The result is kept.
  on("tool_result", ({ context }, { content, structuredContent }) =>
    context ? { content: [...content, { type: "text", text: context }], structuredContent } : undefined);
  on("ui_prompt_start");
  on("ui_prompt_end");
  on("agent_before_settle", ({ refusal }, { entries = [] }) =>
    refusal ? { continue: true, entries: [...entries, { type: "custom_message", ...note(refusal) }] } : undefined);
  on("agent_settled", (_, __, ctx) => wait(ctx), ({ aborted }) => aborted);
  on("session_shutdown", (_, __, ctx) => stopWaiter(ctx.sessionManager.getSessionId()));
}
`;

/** The usual name of an event, if we act on it. */
function eventNameOf({ type, reason, isError, outcome, aborted }: Payload, isIdle: unknown): unknown {
  const names: Payload = {
    session_start: "SessionStart",
    session_compact: "SessionStart",
    before_agent_start: "UserPromptSubmit",
    tool_call: "PreToolUse",
    tool_result: isError ? "PostToolUseFailure" : "PostToolUse",
    ui_prompt_start: "PermissionRequest",
    ui_prompt_end: isIdle ? "Interrupt" : "PostToolUse",
    agent_before_settle: (outcome ?? "completed") === "completed" ? "Stop" : "Interrupt",
    agent_settled: aborted && "Interrupt",
    session_shutdown: reason !== "reload" && "SessionEnd",
  };
  return names[textOf(type)];
}

function translate(payload: Payload): Payload | undefined {
  if (!payload.event) return payload;
  const [event, ctx, last] = [payload.event, payload.ctx, payload.last].map(Object);
  const name = eventNameOf(event, ctx.isIdle);
  if (!name) return undefined;
  // A reload only loads the extension again.
  const [isReload, cause] = [event.reason === "reload", event.reason === "new" ? "clear" : event.reason];
  const hasFailed = event.type === "agent_before_settle" && event.outcome === "error";
  const failure = { error: "error", error_details: last.errorMessage, resets_at: last.resets_at };
  // Its tools drop an @ before a path, and expand a ~.
  const file_path = textOf(event.input?.path)
    .replace(/^@/, "")
    .replace(/^~(?=\/)/, homedir);
  return {
    ...(hasFailed ? failure : { last_assistant_message: last.said }),
    hook_event_name: name,
    session_id: ctx.sessionId,
    cwd: ctx.cwd,
    source: isReload || event.type === "session_compact" ? "compact" : cause,
    reason: cause === "fork" ? "resume" : cause,
    // The result of a call that a script made goes to the script.
    is_hollow: isReload || event.type === "ui_prompt_end" || Boolean(event.parentToolCallId),
    turn_id: String(ctx.turn ?? ""),
    prompt: event.prompt ?? Object(event.message).content,
    title: event.title,
    tool_name: event.toolName,
    tool_use_id: event.toolCallId,
    tool_input: { ...event.input, file_path },
  };
}

/** The nearest folder for which a decision is saved decides. */
function trusts(folder: string, env: NodeJS.ProcessEnv, read: ReadSettings): boolean {
  const saved = read(join(userFolder(env), "trust.json"));
  return foldersUpFrom(folder).flatMap((above) => saved[above] ?? [])[0] === true;
}

/** It has no `allow`, since it asks for no approval. */
function setup(env: NodeJS.ProcessEnv, read: ReadSettings): Setup {
  const inHome = (name: string) => join(userFolder(env), name);
  return {
    ownFiles: (_, prelude) => ({ "extensions/crosstalk.js": extension(prelude) }),
    mcpEntry: ({ name, command, args }) => ({
      file: inHome("mcp.json"),
      key: ["mcpServers", name],
      value: { command, args, exposure: "direct" },
    }),
    files: { project: [] },
    offKeys: { extensions: (pattern) => /^[-!].*crosstalk/.test(pattern) },
    dialogs(main, valuesOf) {
      // It asks only where a project has something for it to load.
      const hasResources = [".pi", ".agents/skills"].some((name) => existsSync(join(main, name)));
      const asks = hasResources && (valuesOf("defaultProjectTrust")[0] ?? "ask") === "ask" && !trusts(main, env, read);
      return { folder: asks && `set "${main}" to true in ${inHome("trust.json")}` };
    },
  };
}

export const pi: Host = {
  name: "pi",
  title: "Pi",
  vendor: "earendil",
  longName: "pi",

  userFolder,
  projectFolder: ".pi",
  hooksFile: "extensions/crosstalk.js",
  setup,

  events: USUAL_EVENTS,
  tools: { edit: ["write", "edit"], shell: ["bash"], delegate: [], message: [] },
  translate,
  shellOutputBytes: 25_000,

  pidVariable: "CROSSTALK_PI_PID",
  isProcess: (args) => /(^|\/)pi(-rpc)?$|\/pi-coding-agent\/dist\//.test(scriptOf(args)),
  isHeadless: (_, env) => /^(print|json)$/.test(env.CROSSTALK_PI_MODE ?? ""),
  shellVariable: "PI_SESSION_ID",
  holdsSessionId: true,

  switchesSession: "cause",
  waking: PLUGIN_WAKING,
  starting: {
    begin: (prompt) => ["--", prompt],
    resume: (id) => ["--session", id],
    trustFlag: (main, env, read) => (trusts(main, env, read) ? "--approve" : undefined),
    sessionVariables: /^PI_(SESSION_|(CODING_AGENT|PROVIDER|MODEL|REASONING_LEVEL)$)/,
  },
};
