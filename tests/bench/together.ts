/** What one tool call costs an agent that has all three programs' hooks, and uses all three. */
import { createPool } from "../chute/pool.ts";
import { commandOf } from "../support/sandbox.ts";
import { timeInTurn } from "./support/measure.ts";

export default async function ({ table, floor }) {
  using pool = createPool();
  const { sandbox } = pool;
  const cwd = sandbox.repository();
  const hook = (program, event, session = "busy") => ({
    words: [...commandOf(program), "hook"],
    cwd,
    env: { CLAUDE_PID: String(process.pid), CATALYST_COMMS_CHANNEL: "demo", COMMS_AS: session, MW_QUIET: "1" },
    stdin: JSON.stringify({
      session_id: session,
      cwd,
      hook_event_name: event,
      tool_name: "Bash",
      tool_input: { command: "npm test" },
    }),
    check: ({ exitCode, stdout }) => exitCode === 0 && (stdout === "" || event === "SessionStart"),
  });
  const programs = ["comms", "chute", "watch-hooks"];
  const starts = ["sibling", "busy"].flatMap((session) =>
    programs.map((program) => hook(program, "SessionStart", session)),
  );
  timeInTurn(sandbox, starts, 1);

  const hooks = [hook("watch-hooks", "PreToolUse"), ...programs.map((program) => hook(program, "PostToolUse"))];
  const [floorMs, ...times] = timeInTurn(sandbox, [floor, ...hooks], 201);
  const ms = times.reduce((sum, time) => sum + time);
  table.ratio({
    work: "All three programs' hooks for one shell call: one before it and three after, added up",
    ms,
    beside: "4 floors",
    baseMs: 4 * floorMs,
  });
}
