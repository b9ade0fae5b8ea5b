/** The agent that the MCP server enrols where no hook serves its client. The server plays that agent's hooks. */

import { FRONT_DOOR } from "../agents/home.ts";
import { isOffAt, isOffByVariable } from "../agents/place.ts";
import { type Agent, agentOfSession, HEARTBEAT_MS } from "../agents/record.ts";
import { lookOut, lookoutsOf } from "../agents/waiter.ts";
import { counted } from "../base/display.ts";
import { attempt, Failure } from "../base/errors.ts";
import { memoized } from "../base/memo.ts";
import { printDiagnostic } from "../base/output.ts";
import { mailboxesOf } from "../chute/agents/sessions.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { mcp } from "../clients/all.ts";
import { CROSSTALK } from "../team/app.ts";
import { type Handover, runSelf } from "./child.ts";
import { type Identity, identityOf } from "./identity.ts";

export function openOwnAgent(cwd: string, inherited: NodeJS.ProcessEnv) {
  const session_id = crypto.randomUUID();
  // The terminal of whoever started the client is not one to type into.
  const { TMUX, TMUX_PANE, CROSSTALK_TYPIST, AGENTCHUTE_AGENT_ID, ...rest } = inherited;
  const env = { ...rest, [mcp.pidVariable ?? ""]: String(process.pid) };
  const log = memoized(printDiagnostic);

  const read = () => agentOfSession(mcp.name, session_id);
  const isLive = () => (read()?.phase ?? "ended") !== "ended";

  async function fire(hook_event_name: string, fields: object = {}, handover?: Handover): Promise<string> {
    const payload = JSON.stringify({ hook_event_name, session_id, cwd, ...fields });
    const { stdout } = await runSelf(["hook", "--host", mcp.name], payload, cwd, env, handover);
    return JSON.parse(stdout || "{}").hookSpecificOutput?.additionalContext ?? "";
  }

  /** Keeps the agent looking alive, and says whether anything would wake it. */
  function look(): boolean {
    const wakeOf = (agent: Agent) => lookOut(lookoutsOf(CROSSTALK.parts, agent, env, log), agent, true, log);
    const agent = attempt(log, read);
    return Boolean(agent && agent.phase !== "ended" && attempt(log, () => wakeOf(agent)));
  }
  setInterval(look, HEARTBEAT_MS / 2).unref();

  return {
    /** Enrols the agent, unless it is. @throws {Failure} If that cannot be done. */
    async identify(): Promise<Identity> {
      if (!isLive()) await fire("SessionStart", { source: "startup", is_hollow: true });
      const agent = read();
      if (agent && isLive() && !isOffAt(cwd)) return identityOf(agent, env);
      const cause = isOffByVariable(env)
        ? "CROSSTALK is off for this client; unset it"
        : isOffAt(cwd)
          ? `it is off in this repository; run "${FRONT_DOOR} on"`
          : `run "${FRONT_DOOR} doctor" to see why`;
      throw new Failure(`Cannot join the team: ${cause}`);
    },
    /** What to add to a result: that mail waits or, with the `handover` of `inbox`, the news that a hook would have brought. */
    async postscript(handover?: Handover): Promise<string[]> {
      const news = handover ? await fire("PostToolUse", {}, handover) : "";
      const agent = read();
      const unread = agent ? mailboxesOf(agent).flatMap(({ pool, id }) => listInbox(pool, id).unread).length : 0;
      const waiting =
        unread > 0 ? `You have mail: ${counted(unread, "unread message")}.` : !handover && look() && "You have news.";
      return [news, waiting ? `[${FRONT_DOOR}] ${waiting} Call the inbox tool.` : ""];
    },
    /** Nothing tells when its turn ends, so it rests again after each hook. */
    rest: () => fire("Interrupt"),
    async end() {
      if (isLive()) await fire("SessionEnd", { reason: "exit" });
    },
  };
}
