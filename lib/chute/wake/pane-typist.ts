/** The tmux adapter: one process for each agent does all the typing into its pane, so that senders need not wait. */
import { changes, stopSignal } from "../../base/follow.ts";
import { pause, SECOND } from "../../base/time.ts";
import type { Terminal } from "../../terminal/terminal.ts";
import { type PaneAddress, pasteInPane, pressInPane } from "../../terminal/tmux.ts";
import { presenceKeeper } from "../agents/presence.ts";
import { isOnThisHost, readUsableRegistration } from "../agents/registration.ts";
import { problemLogger, TMUX_METHOD } from "../agents/routes.ts";
import { liveSessionOf } from "../agents/sessions.ts";
import { lockWriter } from "../agents/writers.ts";
import { listInbox } from "../mail/inbox.ts";
import type { Pool } from "../pool/pool.ts";
import { findAgentsPane } from "./pane-binding.ts";
import { attendUntilTyped, createTypist } from "./typist.ts";

const PANE_CUEING = {
  cue: "[agentchute:tmux] check inbox",
  policy: "after-idle",
  idleGraceMs: 0,
  busyGraceMs: 0,
} as const;
const RESCAN_MS = 3 * SECOND;

function paneTerminal(
  pool: Pool,
  id: string,
  hasSession: () => boolean,
  env: NodeJS.ProcessEnv,
): Terminal & { isLost(): boolean } {
  let address: PaneAddress | undefined;
  let isLost = false;
  let shown = { capture: "", since: performance.now() };
  return {
    isLost: () => isLost,
    look() {
      const agent = readUsableRegistration(pool, id);
      const isOurs = agent?.wakeMethod === TMUX_METHOD && isOnThisHost(agent);
      const found = isOurs ? findAgentsPane(pool, agent, env) : { problem: "the agent has left tmux" };
      // A session that lives may only be suspended.
      isLost = found.problem !== undefined && !(isOurs && hasSession());
      if (found.problem !== undefined) return found.problem;
      const { pane } = found;
      if (pane.isDiverted) return `pane ${pane.id} is in copy mode or synchronized`;
      address = found.address;
      if (pane.capture !== shown.capture) shown = { capture: pane.capture, since: performance.now() };
      return { view: pane.view(), stillMs: performance.now() - shown.since, untouchedMs: Infinity };
    },
    paste: (text) => address && pasteInPane(address, text),
    press: (key) => address && pressInPane(address, key),
  };
}

/** Cues the pane of `id` for as long as it has unread mail or a session. Does nothing if another process is at it. */
export async function cuePane(pool: Pool, id: string, env: NodeJS.ProcessEnv): Promise<void> {
  const lock = lockWriter(pool, id, "typist");
  if (!lock) return;
  const hasSession = () => liveSessionOf(pool, id) !== undefined;
  const terminal = paneTerminal(pool, id, hasSession, env);
  const stop = stopSignal();
  const keepPresent = presenceKeeper(pool, id);
  const logProblem = problemLogger(pool, id);
  function goOn(): boolean {
    lock?.confirm();
    if (hasSession()) keepPresent();
    return !stop.aborted && !terminal.isLost();
  }

  try {
    const typist = createTypist(pool, id, terminal, PANE_CUEING, env);
    for await (const _ of changes(typist.paths, { stop, rescanMs: RESCAN_MS })) {
      lock.confirm();
      try {
        const hasUnread = await attendUntilTyped(typist, RESCAN_MS, goOn);
        if (!goOn()) return;
        if (!hasUnread && !hasSession()) break;
      } catch (error) {
        // An idle session would get no other typist until the next send.
        if (!hasSession()) throw error;
        logProblem(error);
        pause(SECOND);
      }
    }
  } finally {
    lock.release();
  }
  // A sender that saw our lock just before its release has left its mail to us.
  if (!stop.aborted && listInbox(pool, id).unread.length > 0) await cuePane(pool, id, env);
}
