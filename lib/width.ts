/** How many columns of a terminal some text takes. The text must hold no control code. */

/** Latin letters and the marks that we draw with, each of one column. Only other text pays for loading the library. */
const NARROW = /^[\x20-\x7e\xae-\u02ff›…→↑↓─│●○▲]*$/;

let measure: ((text: string) => number) | undefined;

export function widthOf(text: string): number {
  if (NARROW.test(text)) return text.length;
  measure ??= (require("string-width") as typeof import("string-width")).default;
  return measure(text);
}

export function padded(text: string, columns: number): string {
  return text + " ".repeat(Math.max(0, columns - widthOf(text)));
}

/** The characters of `text` as a reader would count them. */
export function graphemesOf(text: string): string[] {
  return NARROW.test(text) ? [...text] : Array.from(new Intl.Segmenter().segment(text), ({ segment }) => segment);
}

/** The longest start of `text` that fits in `columns`. */
export function startWithin(text: string, columns: number): string {
  if (NARROW.test(text)) return text.slice(0, Math.max(0, columns));
  let [start, used] = ["", 0];
  for (const grapheme of graphemesOf(text)) {
    used += widthOf(grapheme);
    if (used > columns) break;
    start += grapheme;
  }
  return start;
}

/** `text`, or as much of it as fits in `columns` with an ellipsis. */
export function clipped(text: string, columns: number): string {
  if (columns < 1) return "";
  return widthOf(text) <= columns ? text : `${startWithin(text, columns - 1)}…`;
}
