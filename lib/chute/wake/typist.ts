/**
 * Types the cue into an agent's terminal while its inbox calls for one and its screen allows it. The runner and the tmux
 * adapter differ only in the `Terminal` that they supply.
 */
import { setTimeout as sleep } from "node:timers/promises";
import { areWakesHeld, isIdle, noteWake, whyNotWoken } from "../../hosts/turn.ts";
import { judgeScreen, type Verdict } from "../../terminal/prompt.ts";
import type { Glance, Terminal } from "../../terminal/terminal.ts";
import { MINUTE, SECOND } from "../../time.ts";
import { type ChuteSession, hasClientExited, heardOf, liveSessionOf, sessionsOf } from "../agents/sessions.ts";
import { listInbox } from "../mail/inbox.ts";
import type { Pool } from "../pool/pool.ts";
import { type CueRecord, readCueRecord, writeCueRecord } from "./cue-record.ts";

/** Gemini CLI takes an Enter that comes sooner for part of the paste. */
const PASTE_PAUSE_MS = 300;
const ENTER_TRIES = 3;
/** Gemini CLI fires no hook on Esc. A working client animates, so a screen this still outranks the hooks. */
const STILL_MEANS_IDLE_MS = 5 * SECOND;
const FIRST_REPEAT_MS = MINUTE;

export interface CueOptions {
  cue: string;
  /** What stands before the cursor at an empty prompt, if not one of the usual marks. */
  promptMark?: RegExp;
  policy: "after-idle" | "after-grace" | "always";
  idleGraceMs: number;
  busyGraceMs: number;
}

const OBSTACLES: Partial<Record<Verdict, string>> = {
  working: "the agent is working",
  draft: "there is a draft at the prompt",
  dialog: "a dialog is open",
  unknown: "no empty prompt is on the screen",
};

/** New mail is due at once. Mail that the agent has heard of is due again after a wait that doubles each time. */
function whatIsDue(unread: string[], record: CueRecord, session?: ChuteSession): "news" | "repeat" | undefined {
  const known = new Set([...record.cued, ...(session ? heardOf(session) : [])]);
  if (unread.some((name) => !known.has(name))) return "news";
  const quietMs = Date.now() - Math.max(record.typed_at, session?.phase_at ?? 0);
  return unread.length > 0 && quietMs >= FIRST_REPEAT_MS * 2 ** record.repeats ? "repeat" : undefined;
}

/** What the screen shows, corrected by what the hooks know. */
function judge(glance: Glance, cueing: CueOptions, session?: ChuteSession): Verdict {
  const verdict = judgeScreen(glance.view, cueing.cue, cueing.promptMark);
  if (session?.phase === "dialog" && verdict === "unknown") return "dialog";
  const looksReady = verdict === "empty" || verdict === "cued";
  if (!looksReady || glance.stillMs >= STILL_MEANS_IDLE_MS) return verdict;
  if (session?.phase === "dialog") return "dialog";
  return session?.phase === "busy" ? "working" : verdict;
}

export interface Typist {
  /**
   * Types the cue if one is due and may be typed. `held`: call again soon. `cued`: unread mail has had its cue.
   * `clear`: nothing is unread.
   */
  attend(): Promise<"held" | "cued" | "clear">;
}

export function createTypist(pool: Pool, id: string, terminal: Terminal, cueing: CueOptions): Typist {
  const patienceMs = cueing.policy === "always" ? 0 : cueing.busyGraceMs;
  const unreadNames = () => listInbox(pool, id).unread.map(({ filename }) => filename);
  let record = readCueRecord(pool, id);
  let dueSince: number | undefined;
  // Mail from before the start is no reason to interrupt a client that is still starting.
  let mayInterrupt = unreadNames().length === 0;

  function save(changed: Partial<CueRecord>): void {
    record = { ...record, ...changed };
    writeCueRecord(pool, id, record);
  }

  function forgetWait(): void {
    dueSince = undefined;
    mayInterrupt = true;
  }

  function verdictNow(): Verdict {
    const glance = terminal.look();
    return typeof glance === "string" ? "unknown" : judgeScreen(glance.view, cueing.cue, cueing.promptMark);
  }

  /** Looks again before every Enter, since a dialog may open or a person start typing in the pause. */
  async function submit(isPasted: boolean, onEnter: () => void): Promise<boolean> {
    if (!isPasted) terminal.paste(cueing.cue);
    await sleep(PASTE_PAUSE_MS);
    if (!["cued", "empty"].includes(verdictNow())) return false;
    onEnter();
    for (let tries = 0; tries < ENTER_TRIES; tries++) {
      terminal.press("Enter");
      await sleep(SECOND);
      if (verdictNow() !== "cued") break;
    }
    return true;
  }

  /** Gives the reason to wait, or `undefined` once the cue is typed. */
  async function tryCue(isNews: boolean, waitedMs: number, onEnter: () => void, session?: ChuteSession) {
    if (session && areWakesHeld(session)) return whyNotWoken(session);
    if (session?.phase === "woken" && !isIdle(session)) return "the last cue has not begun its turn";
    const glance = terminal.look();
    if (typeof glance === "string") return glance;
    // What started the client may go on to a shell, whose prompt can look like an agent's.
    if (!session && hasClientExited(pool, id, performance.timeOrigin)) return "its client has ended";
    const verdict = judge(glance, cueing, session);
    const isPrinting = glance.stillMs < cueing.idleGraceMs;

    // Ctrl-C would clear a draft, answer a dialog, and quit a client that is at its prompt.
    const isWorking = verdict === "working" || (verdict === "unknown" && isPrinting);
    if (isWorking && isNews && mayInterrupt && cueing.policy !== "after-idle" && waitedMs >= patienceMs) {
      mayInterrupt = false;
      terminal.press("C-c");
      await sleep(PASTE_PAUSE_MS);
    }
    if (OBSTACLES[verdict]) return OBSTACLES[verdict];
    if (glance.untouchedMs < cueing.idleGraceMs) return "a person is at the keyboard";
    // Without hooks, output is the only sign of work. Some programs never fall silent, so that wait has an end.
    if (!session && isPrinting && waitedMs < patienceMs) return OBSTACLES.working;
    return (await submit(verdict === "cued", onEnter)) ? undefined : "the screen changed while the cue was typed";
  }

  return {
    async attend() {
      const unread = unreadNames();
      const live = unread.length > 0 ? liveSessionOf(pool, id) : undefined;
      const due = whatIsDue(unread, record, live?.session);
      if (!due) {
        forgetWait();
        if (record.held) save({ held: undefined });
        return unread.length > 0 ? "cued" : "clear";
      }
      dueSince ??= Date.now();
      const onEnter = () => {
        if (live) noteWake(sessionsOf(pool), live.key);
        save({ cued: unread, typed_at: Date.now(), repeats: due === "news" ? 0 : record.repeats + 1, held: undefined });
        forgetWait();
      };
      const held = await tryCue(due === "news", Date.now() - dueSince, onEnter, live?.session);
      if (held !== record.held) save({ held });
      return held ? "held" : "cued";
    },
  };
}

/** Attends until no cue is held back, looking less often the longer one is. Says whether mail is still unread. */
export async function attendUntilTyped(typist: Typist, slowestMs: number, goOn: () => boolean): Promise<boolean> {
  for (const start = Date.now(); ; ) {
    const outcome = await typist.attend();
    if (outcome !== "held" || !goOn()) return outcome !== "clear";
    await sleep(Math.min(slowestMs, 100 + (Date.now() - start) / 10));
  }
}
