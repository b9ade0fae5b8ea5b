/** A line of a view, as pieces of text with their styles. Whatever goes in is made safe, so peers' text can. */
import type { Paint, Style } from "../base/display.ts";
import { visible } from "../base/display.ts";
import { clipped, padded, startWithin, widthOf } from "../base/width.ts";

type Span = [text: string, style?: Style];
export type Line = Span[];

/** No terminal is wider, so no more of a text is ever looked at. */
const LONGEST = 2000;

function plain(text: string): string {
  return visible(text.slice(0, LONGEST)).replaceAll("\t", "    ").replaceAll("\n", " ");
}

/** `text` in exactly `columns`. */
export function cell(text: string, columns: number, style?: Style): Span {
  return [padded(clipped(plain(text), columns), columns), style];
}

export function lengthOf(line: Line): number {
  return line.reduce((sum, [text]) => sum + widthOf(plain(text)), 0);
}

/** `left`, and `right` against the right edge if there is room for both. */
export function spread(left: Line, right: Line, columns: number, filler = " "): Line {
  const gap = columns - lengthOf(left) - lengthOf(right);
  return gap > 0 ? [...left, [filler.repeat(gap), "dim"], ...right] : [...left, [filler.repeat(columns), "dim"]];
}

/** A rule across the screen, with a title in it and a `note` at its end. */
export function rule(title: string, columns: number, note = "", style: Style = "bold"): Line {
  return spread([["─ ", "dim"], [title, style], [" "]], [[note ? ` ${note} ─` : "", "dim"]], columns, "─");
}

/** `text` in rows of at most `columns`, broken at a space where there is one. */
export function wrapped(text: string, columns: number): string[] {
  const rows: string[] = [];
  let rest = plain(text);
  while (widthOf(rest) > columns && columns > 1) {
    const start = startWithin(rest, columns);
    const end = start.lastIndexOf(" ") > start.length / 2 ? start.lastIndexOf(" ") + 1 : Math.max(1, start.length);
    rows.push(rest.slice(0, end));
    rest = rest.slice(end);
  }
  return [...rows, rest];
}

/** What to write for `line`: all that fits in `columns`, and then blanks over whatever was there. */
export function painted(line: Line, columns: number, paint: Paint): string {
  let [written, room] = ["", columns];
  for (const [text, style] of line) {
    const whole = plain(text);
    const part = /^[ ─]*$/.test(whole) ? whole.slice(0, room) : clipped(whole, room);
    written += style && part ? paint(style, part) : part;
    room -= widthOf(part);
    if (part !== whole) break;
  }
  // After a full line the cursor is still on the last character, which erasing would take.
  return room > 0 ? `${written}\x1b[K` : written;
}

/** `lines` whole, for output that is not a screen. */
export function textOf(lines: Line[], paint?: Paint): string {
  const spell = ([text, style]: Span) => (style && paint ? paint(style, plain(text)) : plain(text));
  return lines.map((line) => line.map(spell).join("").trimEnd()).join("\n");
}
