/** What chute adds to typing: its own cue for unread mail, which needs no hooks, and the record of it in the pool. */

import type { Agent } from "../../agents/record.ts";
import { keepTyping, typeIfDue } from "../../agents/typist.ts";
import { attempt } from "../../base/errors.ts";
import { stopSignal } from "../../base/follow.ts";
import { livenessOf } from "../../base/processes.ts";
import { MINUTE } from "../../base/time.ts";
import { type PaneAddress, pasteInPane, pressInPane } from "../../terminal/tmux.ts";
import type { CueOptions, Terminal } from "../../terminal/typing.ts";
import { presenceKeeper, takeRole } from "../agents/presence.ts";
import { isOnThisHost, readUsableRegistration, TMUX_METHOD, wakeLog } from "../agents/registration.ts";
import { type Actor, heardOf, lastAgentOf, liveSessionOf } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { pressingAmong } from "../mail/state.ts";
import { inboxDir } from "../pool/pool.ts";
import { type CueRecord, cueFile, NO_CUES } from "./hold.ts";
import { findAgentsPane } from "./pane-binding.ts";

const FIRST_REPEAT_MS = MINUTE;

/** New mail is due at once. Mail that the agent has heard of is due again after a wait that doubles each time. */
function whatIsDue(unread: string[], record: CueRecord, session?: Agent): "news" | "repeat" | undefined {
  const known = new Set([...record.cued, ...(session ? heardOf(session) : [])]);
  if (unread.some((name) => !known.has(name))) return "news";
  const quietMs = Math.min(...[record.typed_at, session?.phase_at ?? 0].map((at) => Math.abs(Date.now() - at)));
  return unread.length > 0 && quietMs >= FIRST_REPEAT_MS * 2 ** record.repeats ? "repeat" : undefined;
}

/** What started the client may go on to a shell, whose prompt can look like an agent's. */
function hasClientExited(actor: Actor): boolean {
  const agent = lastAgentOf(actor);
  if (!agent || agent.is_headless || agent.phase_at < performance.timeOrigin) return false;
  return livenessOf(agent.client) === "dead";
}

const pressingMail = (actor: Actor) => pressingAmong(actor, listInbox(actor.pool, actor.id).unread);

/** Cues `actor` at `terminal` until `stop`, or until `goOn`, which is asked after each look, says no. */
export function typeForMail(
  actor: Actor,
  terminal: Terminal,
  cueing: CueOptions,
  stop: AbortSignal,
  goOn: (record: CueRecord, hasUnread: boolean) => boolean,
): Promise<void> {
  const { pool, id } = actor;
  let record = cueFile.read(actor) ?? NO_CUES;
  // Mail from before the start is no reason to interrupt a client that is still starting.
  let mayInterrupt = pressingMail(actor).length === 0;

  function save(changed: Partial<CueRecord>): void {
    record = { ...record, ...changed };
    cueFile.write(actor, record);
  }

  return keepTyping([inboxDir(pool, id)], stop, wakeLog(actor), async (waitedMs) => {
    const [agent, mail] = [liveSessionOf(pool, id), pressingMail(actor)];
    const cued = mail.map(({ filename }) => filename);
    const due = whatIsDue(cued, record, agent);
    const own = {
      isDue: due !== undefined,
      isUrgent: due !== undefined && mail.some((entry) => entry.isUrgent && !record.cued.includes(entry.filename)),
      takeInterrupt() {
        const isAllowed = due === "news" && mayInterrupt;
        if (isAllowed) mayInterrupt = false;
        return isAllowed;
      },
      onEnter: () =>
        save({ cued, typed_at: Date.now(), repeats: due === "repeat" ? record.repeats + 1 : 0, held: undefined }),
    };
    const hasEnded = due && !agent && hasClientExited(actor) && typeof terminal.look() !== "string";
    const held = hasEnded ? "its client has ended" : await typeIfDue(terminal, cueing, agent, waitedMs, own);
    mayInterrupt ||= !held;
    if (held !== record.held) save({ held });
    return goOn(record, mail.length > 0) && held;
  });
}

// One process for each agent does all the typing into its tmux pane, so that senders need not wait.

const PANE_CUEING = {
  cue: "[agentchute:tmux] check inbox",
  policy: "after-idle",
  idleGraceMs: 0,
  busyGraceMs: 0,
} as const;

/** Cues the pane of `actor` for as long as it has unread mail or a session. Does nothing if another process is at it. */
export async function cuePane(actor: Actor, env: NodeJS.ProcessEnv): Promise<void> {
  const { pool, id } = actor;
  const lock = takeRole(actor, "typist");
  if (!lock) return;
  const [stop, keepPresent] = [stopSignal(), presenceKeeper(pool, id)];
  let address: PaneAddress | undefined;
  let isLost = false;
  let shown = { capture: "", since: performance.now() };

  const terminal: Terminal = {
    look() {
      const agent = readUsableRegistration(pool, id);
      const isOurs = agent?.wakeMethod === TMUX_METHOD && isOnThisHost(agent);
      const pane = isOurs ? findAgentsPane(pool, agent, env) : "the agent has left tmux";
      // A session that lives may only be suspended.
      isLost = typeof pane === "string" && !(isOurs && liveSessionOf(pool, id));
      if (typeof pane === "string") return pane;
      if (pane.isDiverted) return `pane ${pane.id} is in copy mode or synchronized`;
      address = { socket: pane.socket, target: pane.id, env };
      if (pane.capture !== shown.capture) shown = { capture: pane.capture, since: performance.now() };
      return { view: pane.view, stillMs: performance.now() - shown.since, untouchedMs: Infinity };
    },
    paste: (text) => address && pasteInPane(address, text),
    press: (key) => address && pressInPane(address, key),
  };

  try {
    await typeForMail(actor, terminal, PANE_CUEING, stop, (_, hasUnread) => {
      const isHeld = attempt(wakeLog(actor), () => [lock.confirm()]) !== undefined;
      const hasSession = isHeld && liveSessionOf(pool, id) !== undefined;
      if (hasSession) keepPresent();
      return isHeld && !isLost && (hasUnread || hasSession);
    });
  } finally {
    lock.release();
  }
  // A sender that saw our lock just before its release has left its mail to us.
  if (!stop.aborted && !isLost && pressingMail(actor).length > 0) await cuePane(actor, env);
}
