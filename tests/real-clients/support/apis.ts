/** The model APIs, each as its client speaks it: how to read a request, name a tool call and stream an answer. */
import { resolve } from "node:path";

const newId = (prefix) => `${prefix}_${crypto.randomUUID().replaceAll("-", "")}`;
const events = (list) => list.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");

const claude = {
  isSideRequest: ({ body }) => !body.tools?.length,
  turnsOf: (body) => body.messages,
  isFromModel: (turn) => turn.role === "assistant",
  tools: {
    shell: ({ command }) => ["Bash", { command }],
    read: ({ path }, cwd) => ["Read", { file_path: resolve(cwd, path) }],
    write: ({ path, content }, cwd) => ["Write", { file_path: resolve(cwd, path), content }],
    edit: ({ path, before, after }, cwd) => [
      "Edit",
      { file_path: resolve(cwd, path), old_string: before, new_string: after },
    ],
    subagent: ({ task }) => [
      "Agent",
      { description: "A task", prompt: task, subagent_type: "general-purpose", run_in_background: false },
    ],
  },
  stream({ text, calls }, { body }) {
    const blocks = calls?.map(([name, input]) => [
      { type: "tool_use", id: newId("toolu"), name, input: {} },
      { type: "input_json_delta", partial_json: JSON.stringify(input) },
    ]) ?? [
      [
        { type: "text", text: "" },
        { type: "text_delta", text },
      ],
    ];
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = { id: newId("msg"), type: "message", role: "assistant", model: body.model, content: [], usage };
    return events([
      { type: "message_start", message },
      ...blocks.flatMap(([content_block, delta], index) => [
        { type: "content_block_start", index, content_block },
        { type: "content_block_delta", index, delta },
        { type: "content_block_stop", index },
      ]),
      { type: "message_delta", delta: { stop_reason: calls ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ]);
  },
};

const prefixed = (mark, text) => text.replace(/\n$/, "").replace(/^/gm, mark);
const patch = (...lines) => ["apply_patch", ["*** Begin Patch", ...lines, "*** End Patch"].join("\n")];

function codexItem([name, input]) {
  const call_id = newId("call");
  if (name.endsWith("_agent")) {
    return { type: "function_call", call_id, namespace: "collaboration", name, arguments: JSON.stringify(input) };
  }
  return {
    type: "custom_tool_call",
    call_id,
    name: "exec",
    input: `text(await tools.${name}(${JSON.stringify(input)}))`,
  };
}

const codex = {
  isSideRequest: ({ headers }) => Boolean(headers["x-codex-turn-metadata"]?.includes('"thread_title"')),
  turnsOf: (body) => body.input,
  isFromModel: (turn) => turn.role === "assistant" || Boolean(turn.type?.endsWith("_call")),
  tools: {
    shell: ({ command }) => ["exec_command", { cmd: command, login: false }],
    read: ({ path }) => ["exec_command", { cmd: `cat '${path}'`, login: false }],
    write: ({ path, content }) => patch(`*** Add File: ${path}`, prefixed("+", content)),
    edit: ({ path, before, after }) =>
      patch(`*** Update File: ${path}`, "@@", prefixed("-", before), prefixed("+", after)),
    subagent: ({ task }) => ["spawn_agent", { task_name: newId("task"), message: task }],
  },
  stream({ text, calls }) {
    const items = calls?.map(codexItem) ?? [
      { type: "message", role: "assistant", content: [{ type: "output_text", text }] },
    ];
    return events([
      ...items.map((item) => ({ type: "response.output_item.done", item })),
      { type: "response.completed", response: { id: newId("resp") } },
    ]);
  },
};

const gemini = {
  isSideRequest: ({ path }) => !path.includes(":streamGenerateContent"),
  turnsOf: (body) => body.contents,
  isFromModel: (turn) => turn.role === "model",
  tools: {
    shell: ({ command }) => ["run_shell_command", { command }],
    read: ({ path }) => ["read_file", { file_path: path }],
    write: ({ path, content }) => ["write_file", { file_path: path, content }],
    edit: ({ path, before, after }) => [
      "replace",
      { file_path: path, instruction: "Edit", old_string: before, new_string: after },
    ],
    subagent: ({ task }) => ["invoke_agent", { agent_name: "generalist", prompt: task }],
  },
  stream({ text, calls }, request) {
    // A subagent ends by calling a tool, not by speaking.
    const made = calls ?? (request.isSubagent ? [["complete_task", { result: { response: text } }]] : undefined);
    const parts = made?.map(([name, args]) => ({ functionCall: { name, args } })) ?? [{ text }];
    const chunk = JSON.stringify({ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] });
    return gemini.isSideRequest(request) ? chunk : `data: ${chunk}\n\n`;
  },
};

/** OpenAI's chat completions, with a client's own `tools`. */
const chat = (tools) => ({
  isSideRequest: ({ body }) => !body.tools?.length,
  turnsOf: (body) => body.messages,
  isFromModel: (turn) => turn.role === "assistant",
  tools,
  stream({ text, calls }, { body }) {
    const tool_calls = calls?.map(([name, input], index) => ({
      index,
      id: newId("call"),
      type: "function",
      function: { name, arguments: JSON.stringify(input) },
    }));
    const head = { id: newId("chat"), object: "chat.completion.chunk", created: 1, model: body.model };
    const [message, finish_reason] = [{ role: "assistant", content: text, tool_calls }, calls ? "tool_calls" : "stop"];
    const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
    if (!body.stream) return JSON.stringify({ ...head, choices: [{ index: 0, message, finish_reason }], usage });
    const chunks = [
      { ...head, choices: [{ index: 0, delta: message }] },
      { ...head, choices: [{ index: 0, delta: {}, finish_reason }], usage },
    ];
    return [...chunks.map((chunk) => JSON.stringify(chunk)), "[DONE]"].map((data) => `data: ${data}\n\n`).join("");
  },
});

const copilot = chat({
  shell: ({ command }) => ["bash", { command, description: "A command" }],
  read: ({ path }, cwd) => ["view", { path: resolve(cwd, path) }],
  write: ({ path, content }, cwd) => ["create", { path: resolve(cwd, path), file_text: content }],
  edit: ({ path, before, after }, cwd) => ["edit", { path: resolve(cwd, path), old_str: before, new_str: after }],
  subagent: ({ task }) => [
    "task",
    { name: "helper", description: "A task", prompt: task, agent_type: "general-purpose", mode: "sync" },
  ],
});

const opencode = chat({
  shell: ({ command }) => ["bash", { command, description: "A command" }],
  read: ({ path }) => ["read", { filePath: path }],
  write: ({ path, content }) => ["write", { filePath: path, content }],
  edit: ({ path, before, after }) => ["edit", { filePath: path, oldString: before, newString: after }],
  subagent: ({ task }) => ["task", { description: "A task", prompt: task, subagent_type: "general" }],
});

const pi = chat({
  shell: ({ command }) => ["bash", { command }],
  read: ({ path }) => ["read", { path }],
  write: ({ path, content }) => ["write", { path, content }],
  edit: ({ path, before, after }) => ["edit", { path, edits: [{ oldText: before, newText: after }] }],
});

const qwen = chat({
  shell: ({ command }) => ["run_shell_command", { command }],
  read: ({ path }, cwd) => ["read_file", { file_path: resolve(cwd, path) }],
  write: ({ path, content }, cwd) => ["write_file", { file_path: resolve(cwd, path), content }],
  edit: ({ path, before, after }, cwd) => [
    "edit",
    { file_path: resolve(cwd, path), old_string: before, new_string: after },
  ],
  subagent: ({ task }) => [
    "agent",
    { description: "A task", prompt: task, subagent_type: "general-purpose", run_in_background: false },
  ],
});

export const APIS = { claude, codex, gemini, copilot, opencode, pi, qwen };

const LIMITS = {
  codex: { type: "usage_limit_reached", plan_type: "plus" },
  gemini: {
    code: 429,
    status: "RESOURCE_EXHAUSTED",
    details: [
      {
        "@type": "type.googleapis.com/google.rpc.QuotaFailure",
        violations: [{ quotaId: "GenerateRequestsPerDayPerProjectPerModel" }],
      },
    ],
  },
};

/** The step by which the provider of `host` refuses a request for the next `seconds`. */
export const rateLimit = (host, seconds) => ({
  status: 429,
  headers: { "retry-after": String(seconds) },
  error: {
    type: "rate_limit_error",
    message: "Rate limit exceeded",
    resets_at: Math.round(Date.now() / 1000) + seconds,
    ...LIMITS[host],
  },
});
