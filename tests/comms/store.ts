import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createSandbox } from "../support/sandbox.ts";

export function parseLines(text) {
  return text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

/** A sandbox whose comms store has the channel `demo`, joined by `members`. */
export async function createStore({ members = ["alice", "bob"], sandbox = createSandbox() } = {}) {
  const root = join(sandbox.home, "catalyst/comms");
  const registryPath = join(root, "channels.json");
  const log = join(root, "channels/demo.jsonl");
  const comms = (...args) => sandbox.run("comms", args);
  const registry = () => sandbox.readJson(registryPath);
  const editRegistry = (edit) => {
    const content = registry();
    edit(content);
    writeFileSync(registryPath, JSON.stringify(content));
  };
  for (const name of members) await comms("join", "demo", "--as", name);

  return Object.assign(sandbox, {
    root,
    registryPath,
    log,
    comms,
    registry,
    editRegistry,
    members: () => registry().demo.participants,
    editMember: (name, fields) =>
      editRegistry(({ demo }) =>
        Object.assign(
          demo.participants.find((member) => member.name === name),
          fields,
        ),
      ),
    logText: () => sandbox.read(log),
    append: (text) => appendFileSync(log, text),
    /** Sends and returns the id. */
    send: async (from, body, ...flags) => (await comms("send", "demo", body, "--as", from, ...flags)).stdout.trim(),
    /** The bodies that `poll` prints with `flags`. */
    bodies: async (...flags) => parseLines((await comms("poll", "demo", ...flags)).stdout).map(({ body }) => body),

    /** A stand-in for a host session: it runs shell commands and fires hooks. Its client is this test process. */
    session({ id = crypto.randomUUID(), host = "claude", env: more = {} } = {}) {
      const own =
        host === "claude" ? { CLAUDE_CODE_SESSION_ID: id, CLAUDE_PID: String(process.pid) } : { CODEX_SESSION_ID: id };
      const env = { ...own, ...more };
      const hookOptions = (event, fields = {}) => {
        const tool = event === "PostToolUse" ? { tool_name: "Read", tool_input: {} } : {};
        return {
          env,
          stdin: JSON.stringify({ session_id: id, cwd: sandbox.dir, hook_event_name: event, ...tool, ...fields }),
        };
      };
      const hook = (event, fields) => sandbox.run("comms", ["hook", "--host", host], hookOptions(event, fields));
      return {
        id,
        hook,
        hookOptions,
        comms: (...args) => sandbox.run("comms", args, { env }),
        startWaiter: () => sandbox.start("comms", ["hook", "--wait"], hookOptions("Stop")),
        /** Fires a hook and returns the context that it gives the model. */
        async context(event, fields) {
          const { stdout } = await hook(event, fields);
          return stdout && JSON.parse(stdout).hookSpecificOutput.additionalContext;
        },
      };
    },
  });
}
