/** What the modules share that we put inside a client. Each hands events to the hook, and holds no rule of its own. */
import { safeJson } from "../base/display.ts";
import { writeAll } from "../base/output.ts";
import type { Waking } from "./host.ts";

/** The waiter prints each cue as a line of JSON, for `keepWaiter` to read. */
export const PLUGIN_WAKING: Waking = {
  startedBy: "plugin",
  open: async () => ({ send: async (cue) => void writeAll(1, `${safeJson(cue)}\n`) }),
};

/** The start of such a module, given the shell lines of the hook and of the waiter, and the tools to ask about. */
export function preludeOf(program: string, hookLine: string, waitLine: string, guarded: string[]): string {
  return `// Written by "${program} install", which overwrites it. "${program} uninstall" removes it.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const NAME = ${JSON.stringify(program)};
const HOOK = ${JSON.stringify(hookLine)};
const WAIT = ${JSON.stringify(waitLine)};
const GUARDED = ${JSON.stringify(guarded)};

/** Runs a line on a payload, out of reach of the terminal's signals. Resolves when it ends, however it does. */
function run(line, payload, variables, onValue, onStart) {
  return new Promise((done) => {
    const input = JSON.stringify(payload);
    const env = { ...process.env, ...variables };
    const child = spawn("/bin/sh", ["-c", line], { env, detached: true, stdio: ["pipe", "pipe", "ignore"] });
    child.on("error", done).on("close", done);
    child.stdin.on("error", () => {}).end(input);
    createInterface({ input: child.stdout }).on("line", async (text) => {
      try {
        await onValue(JSON.parse(text));
      } catch {}
    });
    onStart(child, done);
  }).catch(() => {});
}

/** The hook's answer to an event. A hook that fails or hangs says nothing, since a throw here would deny a tool. */
async function hook(payload, variables) {
  let [answer, timer] = [{}];
  const limit = (child, done) => (timer = setTimeout(() => done(child.kill("SIGKILL")), 15000));
  await run(HOOK, payload, variables, (value) => (answer = Object(value)), limit);
  clearTimeout(timer);
  const { additionalContext: context, permissionDecisionReason: denial } = answer.hookSpecificOutput ?? {};
  return { context, refusal: denial ?? answer.reason, notice: answer.systemMessage };
}

/** When the headers of a refused request say to try again, or NaN. */
const resetOf = (headers) => Date.now() + 1000 * headers?.["retry-after"];

const waiters = new Map();

/** Starts the waiter of a session, unless it runs. It does not keep the client from exiting. */
function keepWaiter(id, payload, variables, wake) {
  if (waiters.has(id)) return;
  const note = (child) => {
    waiters.set(id, child);
    child.on("close", () => waiters.get(id) === child && waiters.delete(id)).unref();
    child.stdout.unref?.();
  };
  void run(WAIT, payload, variables, wake, note);
}

function stopWaiter(id) {
  waiters.get(id)?.kill();
  waiters.delete(id);
}
`;
}
