/**
 * What a scripted model can do, in terms that suit every host. Each step answers one request. A step may also be a
 * function, possibly async, from the request to a step. Relative paths start at the session's folder.
 */
import { until } from "../../support/until.ts";

/** Answers in words, which ends the turn. */
export const say = (text) => ({ text });

/** Answers with an API error that no client retries, which also ends the turn. */
export const fail = (message) => ({ error: { type: "invalid_request_error", message } });

export const shell = (command) => ({ calls: [{ kind: "shell", command }] });

export const write = (path, content) => ({ calls: [{ kind: "write", path, content }] });

/** Replaces `before` by `after`. Give whole lines, since Codex patches by line. */
export const edit = (path, before, after) => ({ calls: [{ kind: "edit", path, before, after }] });

/** Claude Code refuses to change a file that it has not read. */
export const read = (path) => ({ calls: [{ kind: "read", path }] });

/** Calls one of the host's own tools by name. */
export const tool = (name, input) => ({ calls: [{ kind: "tool", name, input }] });

/** Makes the calls of several steps in one answer. */
export const batch = (...steps) => ({ calls: steps.flatMap(({ calls }) => calls) });

/** Starts a subagent that follows `steps`. In Codex the parent runs on meanwhile; `hold` it if it should not. */
export const subagent = (...steps) => ({ calls: [{ kind: "subagent", steps }] });

/** Keeps the agent in the middle of its turn until `condition` holds, and then answers with `step`. */
export const hold = (condition, step) => async (request) => {
  await until(() => condition(request), undefined, 120_000);
  return step;
};
