/** What chute adds to typing: its own cue for unread mail, which needs no hooks, and the record of it in the pool. */

import type { Agent } from "../../agents/record.ts";
import { type Typing, typeCues } from "../../agents/typist.ts";
import { attempt } from "../../base/errors.ts";
import { stopSignal } from "../../base/follow.ts";
import { MINUTE } from "../../base/time.ts";
import { type PaneAddress, pasteInPane, pressInPane } from "../../terminal/tmux.ts";
import type { CueOptions, Terminal } from "../../terminal/typing.ts";
import { lockWriter, presenceKeeper } from "../agents/presence.ts";
import { isOnThisHost, logWakeProblem, readUsableRegistration, TMUX_METHOD } from "../agents/registration.ts";
import { type Actor, hasClientExited, heardOf, liveSessionOf } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import { pressingAmong } from "../mail/state.ts";
import { inboxDir, type Pool } from "../pool/pool.ts";
import { type CueRecord, readCueRecord, writeCueRecord } from "./hold.ts";
import { findAgentsPane } from "./pane-binding.ts";

const FIRST_REPEAT_MS = MINUTE;

/** New mail is due at once. Mail that the agent has heard of is due again after a wait that doubles each time. */
function whatIsDue(unread: string[], record: CueRecord, session?: Agent): "news" | "repeat" | undefined {
  const known = new Set([...record.cued, ...(session ? heardOf(session) : [])]);
  if (unread.some((name) => !known.has(name))) return "news";
  const quietMs = Math.min(...[record.typed_at, session?.phase_at ?? 0].map((at) => Math.abs(Date.now() - at)));
  return unread.length > 0 && quietMs >= FIRST_REPEAT_MS * 2 ** record.repeats ? "repeat" : undefined;
}

/** `afterLook` hears whether mail is still unread, and gives `false` to end the typing. */
export function mailTyping(
  actor: Actor,
  terminal: Terminal,
  cueing: CueOptions,
  afterLook: (hasUnread: boolean) => boolean,
): Typing {
  const { pool, id } = actor;
  const pressing = () => pressingAmong(actor, listInbox(pool, id).unread);
  let record = readCueRecord(pool, id);
  let [unread, due]: [string[], ReturnType<typeof whatIsDue>] = [[], undefined];
  // Mail from before the start is no reason to interrupt a client that is still starting.
  let mayInterrupt = pressing().length === 0;

  function save(changed: Partial<CueRecord>): void {
    record = { ...record, ...changed };
    writeCueRecord(pool, id, record);
  }

  function takeInterrupt(): boolean {
    const wasAllowed = mayInterrupt;
    mayInterrupt = false;
    return wasAllowed;
  }

  return {
    terminal,
    cueing,
    paths: [inboxDir(pool, id)],
    findAgent: () => liveSessionOf(pool, id),
    ownCue(agent) {
      const mail = pressing();
      unread = mail.map(({ filename }) => filename);
      due = whatIsDue(unread, record, agent);
      const isUrgent = mail.some((entry) => entry.isUrgent && !record.cued.includes(entry.filename));
      return due && { isUrgent, takeInterrupt: due === "news" ? takeInterrupt : undefined };
    },
    whyNot(agent) {
      // What started the client may go on to a shell, whose prompt can look like an agent's.
      const hasEnded =
        !agent && hasClientExited(pool, id, performance.timeOrigin) && typeof terminal.look() !== "string";
      return hasEnded ? "its client has ended" : undefined;
    },
    onEnter: () =>
      save({ cued: unread, typed_at: Date.now(), repeats: due === "repeat" ? record.repeats + 1 : 0, held: undefined }),
    afterLook(held) {
      mayInterrupt ||= !held;
      if (held !== record.held) save({ held });
      return afterLook(unread.length > 0);
    },
    log: (problem) => logWakeProblem(pool, id, problem),
  };
}

// The tmux adapter: one process for each agent does all the typing into its pane, so that senders need not wait.

const PANE_CUEING = {
  cue: "[agentchute:tmux] check inbox",
  policy: "after-idle",
  idleGraceMs: 0,
  busyGraceMs: 0,
} as const;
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
      return { view: pane.view, stillMs: performance.now() - shown.since, untouchedMs: Infinity };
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

  function goOn(hasUnread: boolean): boolean {
    if (
      !attempt(
        () => {},
        () => [lock?.confirm()],
      )
    )
      return false;
    if (hasSession()) keepPresent();
    return !terminal.isLost() && (hasUnread || hasSession());
  }

  try {
    await typeCues(mailTyping({ pool, id }, terminal, PANE_CUEING, goOn), stop);
  } finally {
    lock.release();
  }
  // A sender that saw our lock just before its release has left its mail to us.
  const hasMail = pressingAmong({ pool, id }, listInbox(pool, id).unread).length > 0;
  if (!stop.aborted && !terminal.isLost() && hasMail) await cuePane(pool, id, env);
}
