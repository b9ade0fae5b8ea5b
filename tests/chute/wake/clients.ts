/** Plays a client's side of `chute hook`: its payloads, its variables and a process that stands for it. */

import { shellCommand } from "../../../lib/base/launch.ts";
import { hostNamed } from "../../../lib/clients/all.ts";

/** A Claude Code session, or with `host: "codex"` a Codex one whose process cannot be seen. */
export function playSession(
  pool,
  {
    host = "claude",
    cwd = pool.repo,
    env = {},
    id = crypto.randomUUID(),
    client = pool.sandbox.start("sleep", ["600"]),
  } = {},
) {
  const hookEnv = { ...(host === "claude" && { CLAUDE_PID: String(client.pid), CLAUDE_CODE_SESSION_ID: id }), ...env };
  const shellEnv = { ...(host === "codex" && { CODEX_SESSION_ID: id }), ...hookEnv };
  const options = (moment, fields = {}) => ({
    cwd,
    env: hookEnv,
    stdin: JSON.stringify({ session_id: id, cwd, hook_event_name: hostNamed(host).events[moment][0], ...fields }),
  });

  return {
    id,
    client,
    options,
    /** Fires the hook, and gives its `context`, `refusal` and `notice`, or `undefined` if it is silent. */
    async fire(moment, fields = {}) {
      const { exitCode, stdout, stderr } = await pool.sandbox.run(
        "chute",
        ["hook", "--host", host],
        options(moment, fields),
      );
      if (exitCode !== 0 || stderr) throw new Error(`The hook exited ${exitCode}: ${stderr}`);
      if (!stdout) return undefined;
      const { hookSpecificOutput, reason, systemMessage } = JSON.parse(stdout);
      return { context: hookSpecificOutput?.additionalContext, refusal: reason, notice: systemMessage };
    },
    wait: (moment = "turnEnd") => pool.sandbox.start("chute", ["hook", "--wait"], options(moment)),
    /** Runs chute as the agent's shell tool would. */
    chute: (args, more = {}) => pool.sandbox.run("chute", args, { cwd, env: { ...shellEnv, ...more } }),
  };
}

/** A shell line for a process that starts a Claude Code session and then becomes `command`. */
export function playClient(pool, command) {
  const payload = JSON.stringify({ session_id: crypto.randomUUID(), cwd: pool.repo, hook_event_name: "SessionStart" });
  const hook = `CLAUDE_PID=$$ chute hook < ${pool.sandbox.write("start.json", payload)} >/dev/null`;
  return shellCommand(["sh", pool.sandbox.write("client.sh", `${hook}\nexec ${command}\n`)]);
}

export const shellCall = (command, tool_response = "") => ({
  tool_name: "Bash",
  tool_input: { command },
  tool_response,
});
