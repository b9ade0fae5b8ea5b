/**
 * Types a cue at a program's empty prompt, and never over a draft, a dialog or its work.
 *
 * To wake Gemini CLI, `pty.ts` feeds its output to `screen.ts`. Once that shows an empty prompt the cue is pasted, and once it
 * shows the cue, Enter is pressed. `tmux.ts` offers the same for a pane.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { SECOND } from "../base/time.ts";
import { type Cell, textOfCells, type View } from "./screen.ts";

/** Gemini CLI takes an Enter that comes sooner for part of the paste. */
const PASTE_PAUSE_MS = 300;

const ECHO_LIMIT_MS = 10 * SECOND;
const ENTER_TRIES = 3;

/** Gemini CLI fires no hook on Esc. A working client animates, so a screen this still outranks the hooks. */
export const STILL_MEANS_IDLE_MS = 5 * SECOND;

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
async function judge(sight: Sight, cueing: CueOptions, reported: Attempt["reported"]): Promise<Verdict> {
  const verdict = judgeScreen(await sight.view(), cueing.cue, cueing.promptMark);
  if (reported === "dialog" && verdict === "unknown") return "dialog";
  const looksReady = verdict === "empty" || verdict === "cued";
  if (!looksReady || sight.stillMs >= STILL_MEANS_IDLE_MS) return verdict;
  return reported === "dialog" || reported === "working" ? reported : verdict;
}

/** Looks again before every Enter, since a dialog may open or a person start typing in the pause. */
async function submit(terminal: Terminal, cueing: CueOptions, isPasted: boolean, onEnter: () => void) {
  const verdictNow = async (): Promise<Verdict> => {
    const sight = terminal.look();
    return typeof sight === "string" ? "unknown" : judgeScreen(await sight.view(), cueing.cue, cueing.promptMark);
  };
  if (!isPasted) terminal.paste(cueing.cue);
  // A client that is still starting reads the paste late, and would get the Enter with it.
  for (const end = performance.now() + ECHO_LIMIT_MS; (await verdictNow()) === "empty" && performance.now() < end; ) {
    await sleep(50);
  }
  await sleep(PASTE_PAUSE_MS);
  if (!["cued", "empty"].includes(await verdictNow())) return false;
  onEnter();
  for (let tries = 0; tries < ENTER_TRIES; tries++) {
    terminal.press("Enter");
    await sleep(SECOND);
    if ((await verdictNow()) !== "cued") break;
  }
  return true;
}

/** Gives the reason to wait, or `undefined` once the cue is typed. */
export async function typeCue(terminal: Terminal, cueing: CueOptions, attempt: Attempt): Promise<string | undefined> {
  const { reported, waitedMs } = attempt;
  const sight = terminal.look();
  if (typeof sight === "string") return sight;
  const verdict = await judge(sight, cueing, reported);
  const isPrinting = sight.stillMs < cueing.idleGraceMs;
  const isPatient = waitedMs < (cueing.policy === "always" ? 0 : cueing.busyGraceMs);

  // Ctrl-C would clear a draft, answer a dialog, and quit a client that is at its prompt.
  const isWorking = verdict === "working" || (verdict === "unknown" && isPrinting);
  if (isWorking && cueing.policy !== "after-idle" && !isPatient && attempt.takeInterrupt?.()) {
    terminal.press("C-c");
    await sleep(PASTE_PAUSE_MS);
  }
  if (OBSTACLES[verdict]) return OBSTACLES[verdict];
  if (sight.untouchedMs < cueing.idleGraceMs) return "a person is at the keyboard";
  // Without hooks, output is the only sign of work. Some programs never fall silent, so that wait has an end.
  if (!reported && isPrinting && isPatient) return OBSTACLES.working;
  const isTyped = await submit(terminal, cueing, verdict === "cued", attempt.onEnter);
  return isTyped ? undefined : "the screen changed while the cue was typed";
}

interface Sight {
  view(): Promise<View>;
  /** Time since the screen last changed, and since the person last pressed a key. */
  stillMs: number;
  untouchedMs: number;
}

export interface Terminal {
  /** What it shows, or why nothing may be typed into it now. */
  look(): Sight | string;
  paste(text: string): void;
  press(key: "Enter" | "C-c"): void;
}

// Judges from a screen whether a cue may be typed. Only an empty prompt under the cursor is a yes.

/** `cued`: the prompt holds our cue and nothing else. `working`: it is empty, but a turn is under way. */
type Verdict = "empty" | "cued" | "working" | "draft" | "dialog" | "unknown";

/** What stands before the cursor at an empty prompt: `❯ `, `› `, ` > `, `│ > `, ` * `, `aider> ` and the like. */
const PROMPT_MARK = /^[\s│┃]*(?:[❯›»*]|[\w.-]{0,24}>{1,3})\s?$/;

const CHOICE = /^[\s│┃]*[❯›●>]\s*\d+\.\s|[[(]y(es)?\/n(o)?[\])]|\benter to confirm\b/i;
const WORKING = /\besc to (interrupt|cancel)\b/i;
/** Gemini CLI's hint is grey, not faint. */
const PLAIN_HINT = /^\s*Type your message\b/;
const RULE = /^\s*[╭╰┌└]?[─━▀▄]{8}/;
const FRAME = /[\s│┃]/g;
/** How far from the prompt a client shows that it is working, and how many rows a cue may wrap over. */
const NEARBY_ROWS = 6;
const DIALOG_ROWS = 12;

const bare = (text: string) => text.replace(FRAME, "");

/** Whether the person has typed nothing in the `rest` of the cursor's row `y`, or in the rows below. */
function isClearAfter(rest: Cell[], lines: string[], y: number): boolean {
  // The cursor's own cell may be drawn in reverse instead of faint.
  const hint = rest.slice(1).filter(({ text }) => bare(text) !== "");
  if (PLAIN_HINT.test(textOfCells(rest)) || (hint.length > 0 && hint.every(({ isFaint }) => isFaint))) return true;
  const next = lines.slice(y + 1).find((line) => bare(line) !== "");
  // Between two rules the prompt is the only row. Below another, a mark is one that the person typed.
  return bare(textOfCells(rest)) === "" && [lines[y - 1], next].every((line) => !next || RULE.test(line ?? ""));
}

function holdsOnlyCue(upToCursor: string[], cue: string, mark: RegExp): boolean {
  if (bare(upToCursor.at(-1) ?? "") === "") return false;
  return upToCursor.some((line, y) => {
    const start = line.indexOf(cue.slice(0, 8));
    const typed = [line.slice(start), ...upToCursor.slice(y + 1)].join("");
    return start >= 0 && mark.test(line.slice(0, start)) && bare(typed) === bare(cue);
  });
}

export function judgeScreen({ rows, cursor }: View, cue: string, mark: RegExp = PROMPT_MARK): Verdict {
  const lines = rows.map(textOfCells);
  const startsWithMark = (line: string) => mark.test(/^[\s│┃]*\S+\s?/.exec(line)?.[0] ?? line);
  // After a resize, Gemini CLI may keep its cursor in the blank row above its prompt.
  const isRowAbove =
    cursor.x > 0 &&
    bare(lines[cursor.y] ?? "") === "" &&
    /^ [>*] /.test(lines[cursor.y + 1] ?? "") &&
    !lines.slice(Math.max(0, cursor.y - 2), cursor.y).some(startsWithMark);
  const [x, y] = [cursor.x, cursor.y + Number(isRowAbove)];
  const cursorRow = rows[y] ?? [];
  const before = textOfCells(cursorRow.slice(0, x)) + " ".repeat(Math.max(0, x - cursorRow.length));
  const above = lines.slice(Math.max(0, y - NEARBY_ROWS), y);
  const shown = lines.filter((line) => bare(line) !== "");

  // A question right above a bare prompt is a dialog too. Further up, or behind a rule, it is only conversation.
  if ([above.at(-1), lines[y]].some((line) => CHOICE.test(line ?? ""))) return "dialog";
  if (holdsOnlyCue([...above, before], cue, mark) && bare(textOfCells(cursorRow.slice(x))) === "") return "cued";
  if (mark.test(before) && isClearAfter(cursorRow.slice(x), lines, y)) {
    return [...above, ...lines.slice(y, y + NEARBY_ROWS)].some((line) => WORKING.test(line)) ? "working" : "empty";
  }
  if (startsWithMark(before)) return "draft";
  if (shown.slice(-DIALOG_ROWS).some((line) => CHOICE.test(line))) return "dialog";
  // The cursor may be on a later line of a draft.
  return x > 0 && above.some(startsWithMark) ? "draft" : "unknown";
}
