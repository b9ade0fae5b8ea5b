/** Judges from a screen whether a cue may be typed. Only an empty prompt under the cursor is a yes. */
import { type Cell, textOf, type View } from "./screen.ts";

/** `cued`: the prompt holds our cue and nothing else. `working`: it is empty, but a turn is under way. */
export type Verdict = "empty" | "cued" | "working" | "draft" | "dialog" | "unknown";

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

/** Whether the person has typed nothing after the cursor, on its row or the rows below. */
function isClearAfter({ rows, cursor }: View, lines: string[]): boolean {
  const rest: Cell[] = rows[cursor.y]?.slice(cursor.x) ?? [];
  // The cursor's own cell may be drawn in reverse instead of faint.
  const hint = rest.slice(1).filter(({ text }) => bare(text) !== "");
  if (PLAIN_HINT.test(textOf(rest)) || (hint.length > 0 && hint.every(({ isFaint }) => isFaint))) return true;
  const next = lines.slice(cursor.y + 1).find((line) => bare(line) !== "");
  // Between two rules the prompt is the only row. Below another, a mark is one that the person typed.
  return bare(textOf(rest)) === "" && [lines[cursor.y - 1], next].every((line) => !next || RULE.test(line ?? ""));
}

function holdsOnlyCue(upToCursor: string[], cue: string, mark: RegExp): boolean {
  if (bare(upToCursor.at(-1) ?? "") === "") return false;
  return upToCursor.some((line, y) => {
    const start = line.indexOf(cue.slice(0, 8));
    const typed = [line.slice(start), ...upToCursor.slice(y + 1)].join("");
    return start >= 0 && mark.test(line.slice(0, start)) && bare(typed) === bare(cue);
  });
}

export function judgeScreen(view: View, cue: string, mark: RegExp = PROMPT_MARK): Verdict {
  const { x, y } = view.cursor;
  const lines = view.rows.map(textOf);
  const cursorRow = view.rows[y] ?? [];
  const before = textOf(cursorRow.slice(0, x)) + " ".repeat(Math.max(0, x - cursorRow.length));
  const above = lines.slice(Math.max(0, y - NEARBY_ROWS), y);
  const shown = lines.filter((line) => bare(line) !== "");

  // A question right above a bare prompt is a dialog too. Further up, or behind a rule, it is only conversation.
  if ([above.at(-1), lines[y]].some((line) => CHOICE.test(line ?? ""))) return "dialog";
  if (holdsOnlyCue([...above, before], cue, mark) && bare(textOf(cursorRow.slice(x))) === "") return "cued";
  if (mark.test(before) && isClearAfter(view, lines)) {
    return [...above, ...lines.slice(y, y + NEARBY_ROWS)].some((line) => WORKING.test(line)) ? "working" : "empty";
  }
  const startsWithMark = (line: string) => mark.test(/^[\s│┃]*\S+\s?/.exec(line)?.[0] ?? line);
  if (startsWithMark(before)) return "draft";
  if (shown.slice(-DIALOG_ROWS).some((line) => CHOICE.test(line))) return "dialog";
  // The cursor may be on a later line of a draft.
  return x > 0 && above.some(startsWithMark) ? "draft" : "unknown";
}
