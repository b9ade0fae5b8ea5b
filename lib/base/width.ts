/** How many columns of a terminal some text takes. The text must hold no control code. */

/** Latin letters and the marks that we draw with, each of one column. Only other text pays for a real measure. */
const NARROW = /^[\x20-\x7e\xae-\u02ff›…→↑↓─│●○▲]*$/;

export function widthOf(text: string): number {
  if (NARROW.test(text)) return text.length;
  // The compiler drops the branch for Node, and with it 8 MB of Unicode tables.
  return process.versions.bun
    ? Bun.stringWidth(text)
    : (require("string-width") as typeof import("string-width")).default(text);
}

export function padded(text: string, columns: number): string {
  return text + " ".repeat(Math.max(0, columns - widthOf(text)));
}

/** The most of `count` characters that fit in `columns`, where `take` gives so many of them. */
function longestWithin(count: number, take: (count: number) => string, columns: number): string {
  let [fits, tooMany] = [0, count + 1];
  while (tooMany - fits > 1) {
    const middle = (fits + tooMany) >> 1;
    if (widthOf(take(middle)) <= columns) fits = middle;
    else tooMany = middle;
  }
  return take(fits);
}

/** The longest start of `text` that fits in `columns`. Accents and joined emoji add no width, so they stay whole. */
export function startWithin(text: string, columns: number): string {
  if (NARROW.test(text)) return text.slice(0, Math.max(0, columns));
  const characters = [...text];
  return longestWithin(characters.length, (count) => characters.slice(0, count).join(""), columns);
}

/** The longest end of `text` that fits in `columns`. */
export function endWithin(text: string, columns: number): string {
  const characters = [...text];
  return longestWithin(characters.length, (count) => characters.slice(characters.length - count).join(""), columns);
}

/** `text`, or as much of it as fits in `columns` with an ellipsis. */
export function clipped(text: string, columns: number): string {
  if (columns < 1) return "";
  return widthOf(text) <= columns ? text : `${startWithin(text, columns - 1)}…`;
}
