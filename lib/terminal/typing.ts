/** Types a cue at a program's empty prompt, and never over a draft, a dialog or its work. */
import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../base/time.ts";
import { judgeScreen, type Verdict } from "./prompt.ts";
import type { Glance, Terminal } from "./terminal.ts";

/** Gemini CLI takes an Enter that comes sooner for part of the paste. */
const PASTE_PAUSE_MS = 300;

const ENTER_TRIES = 3;

/** Gemini CLI fires no hook on Esc. A working client animates, so a screen this still outranks the hooks. */
const STILL_MEANS_IDLE_MS = 5 * SECOND;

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

export interface Attempt {
  /** What the program's hooks say that it is doing, if it has any. */
  reported: "working" | "dialog" | "resting" | undefined;
  /** How long the cue has been due. */
  waitedMs: number;
  /** Called when the policy would stop the program with Ctrl-C. Says whether that may be done. */
  takeInterrupt?(): boolean;
  /** Called just before the cue is submitted. */
  onEnter(): void;
}

/** What the screen shows, corrected by what the hooks know. */
function judge(glance: Glance, cueing: CueOptions, reported: Attempt["reported"]): Verdict {
  const verdict = judgeScreen(glance.view, cueing.cue, cueing.promptMark);
  if (reported === "dialog" && verdict === "unknown") return "dialog";
  const looksReady = verdict === "empty" || verdict === "cued";
  if (!looksReady || glance.stillMs >= STILL_MEANS_IDLE_MS) return verdict;
  return reported === "dialog" || reported === "working" ? reported : verdict;
}

/** Looks again before every Enter, since a dialog may open or a person start typing in the pause. */
async function submit(
  terminal: Terminal,
  cueing: CueOptions,
  isPasted: boolean,
  onEnter: () => void,
): Promise<boolean> {
  const verdictNow = (): Verdict => {
    const glance = terminal.look();
    return typeof glance === "string" ? "unknown" : judgeScreen(glance.view, cueing.cue, cueing.promptMark);
  };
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
export async function typeCue(terminal: Terminal, cueing: CueOptions, attempt: Attempt): Promise<string | undefined> {
  const { reported, waitedMs } = attempt;
  const glance = terminal.look();
  if (typeof glance === "string") return glance;
  const verdict = judge(glance, cueing, reported);
  const isPrinting = glance.stillMs < cueing.idleGraceMs;
  const isPatient = waitedMs < (cueing.policy === "always" ? 0 : cueing.busyGraceMs);

  // Ctrl-C would clear a draft, answer a dialog, and quit a client that is at its prompt.
  const isWorking = verdict === "working" || (verdict === "unknown" && isPrinting);
  if (isWorking && cueing.policy !== "after-idle" && !isPatient && attempt.takeInterrupt?.()) {
    terminal.press("C-c");
    await sleep(PASTE_PAUSE_MS);
  }
  if (OBSTACLES[verdict]) return OBSTACLES[verdict];
  if (glance.untouchedMs < cueing.idleGraceMs) return "a person is at the keyboard";
  // Without hooks, output is the only sign of work. Some programs never fall silent, so that wait has an end.
  if (!reported && isPrinting && isPatient) return OBSTACLES.working;
  const isTyped = await submit(terminal, cueing, verdict === "cued", attempt.onEnter);
  return isTyped ? undefined : "the screen changed while the cue was typed";
}
