/** A model server on loopback that follows one script for each session, and records what it is sent. */
import { until } from "../../support/until.ts";
import { APIS } from "./apis.ts";
import { say } from "./steps.ts";

/** Every string in `value`, one to a line, so that tests can search text that is not JSON-escaped. */
function textOf(value) {
  return typeof value === "object" && value ? Object.values(value).map(textOf).join("\n") : String(value ?? "");
}

function createScript(host, cwd, url, steps) {
  const script = {
    host,
    cwd,
    url,
    steps: [...steps],
    /** The step to take whenever `steps` is empty. */
    otherwise: say("Done."),
    /**
     * The main agent's requests, each `{at, body, text, news}`: `at` is on the clock of `performance.now`, `text` is the
     * whole conversation, and `news` is what came since the model last answered.
     */
    requests: [],
    subagentRequests: [],
    /** Requests outside the conversation, such as for a title or a one-shot summary. */
    sideRequests: [],
    prompts: [],
    subagents: new Map(),
    /** The conversation as of the latest request. */
    text: () => script.requests.at(-1)?.text ?? "",
    /** Waits for a request, number `from` or later, whose news includes the text or matches the pattern `wanted`. */
    received: (wanted, from = 0) =>
      until(
        () => script.requests.slice(from).find(({ news }) => (wanted.test ? wanted.test(news) : news.includes(wanted))),
        () =>
          `"${wanted}" in:\n${script.requests.map(({ news }) => news.slice(-1500)).join("\n=====\n")}\n${script.screen?.() ?? ""}`,
        60_000,
      ),
  };
  return script;
}

/** Codex sessions share one configuration and so one URL. A new one is known by the prompt that its test gave it. */
function codexScript(scripts, request) {
  const { session_id } = JSON.parse(request.headers["x-codex-turn-metadata"] ?? "{}");
  const candidates = scripts.filter(({ host }) => host === "codex").reverse();
  const script =
    candidates.find(({ prompts }) => prompts.some((prompt) => request.news.includes(prompt))) ??
    candidates.find(({ sessionId }) => sessionId === session_id) ??
    candidates.find(({ sessionId }) => !sessionId) ??
    candidates[0];
  if (!APIS.codex.isSideRequest(request)) Object.assign(script, { sessionId: session_id, prompts: [] });
  return script;
}

function hostCall(script, call) {
  if (call.kind === "tool") return [call.name, call.input];
  const task = `Carry out task ${crypto.randomUUID()}`;
  if (call.kind === "subagent") script.subagents.set(task, [...call.steps]);
  return APIS[script.host].tools[call.kind]({ ...call, task }, script.cwd);
}

async function answer(script, request, heard) {
  if (APIS[script.host].isSideRequest(request)) {
    script.sideRequests.push(request);
    return say("A side answer.");
  }
  // A parent has its subagent's task only in its own words; the subagent is told it.
  const [, subagentSteps] = [...script.subagents].find(([task]) => heard.includes(task)) ?? [];
  request.isSubagent = subagentSteps !== undefined;
  (subagentSteps ? script.subagentRequests : script.requests).push(request);
  let step = subagentSteps ? (subagentSteps.shift() ?? say("Done.")) : (script.steps.shift() ?? script.otherwise);
  while (typeof step === "function") step = await step(request);
  return { ...step, calls: step.calls?.map((call) => hostCall(script, call)) };
}

export function startModel() {
  const scripts = [];
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    idleTimeout: 0,
    async fetch(incoming) {
      const [at, path] = [performance.now(), new URL(incoming.url).pathname];
      if (!/(\/messages|\/responses|\/completions|enerateContent)$/.test(path))
        return new Response(null, { status: 404 });
      const addressed = scripts[path.split("/")[1]];
      const api = APIS[addressed?.host ?? "codex"];
      const body = await incoming.json();
      const turns = api.turnsOf(body);
      const news = textOf(turns.slice(turns.findLastIndex(api.isFromModel) + 1));
      const request = { at, path, headers: incoming.headers.toJSON(), body, text: textOf(turns), news };

      const heard = textOf(turns.filter((turn) => !api.isFromModel(turn)));
      const step = await answer(addressed ?? codexScript(scripts, request), request, heard);
      const { error, status = 400, headers } = step;
      if (error) return Response.json({ type: "error", error }, { status, headers });
      const reply = api.stream(step, request);
      return new Response(reply, {
        headers: { "content-type": reply.startsWith("{") ? "application/json" : "text/event-stream" },
      });
    },
  });
  return {
    url: server.url.origin,
    addScript(host, cwd, steps) {
      scripts.push(createScript(host, cwd, `${server.url.origin}/${scripts.length}`, steps));
      return scripts.at(-1);
    },
    stop: () => server.stop(true),
  };
}
