/** As much of a terminal as it takes to know what a program shows around its cursor. */
import { scanOutput, type Token } from "./escapes.ts";

export interface Cell {
  /** Empty in the second half of a wide character. */
  text: string;
  /** Clients write hints in faint type, and what the person typed in normal type. */
  isFaint: boolean;
}

export interface View {
  /** A row ends at its last written cell. */
  rows: Cell[][];
  cursor: { x: number; y: number };
}

export interface Screen extends View {
  write(output: string): void;
  resize(columns: number, lines: number): void;
}

const BLANK: Cell = { text: " ", isFaint: false };
const clamp = (value: number, low: number, high: number) => Math.max(low, Math.min(value, high));

export function textOf(cells: Cell[] = []): string {
  return cells.map(({ text }) => text).join("");
}

function isFaintAfter(parameters: string, wasFaint: boolean): boolean {
  // The numbers of a colour are no attributes.
  const attributes = `;${parameters}`
    .replace(/;[345]8;(5;\d*|2(;\d*){3})/g, ";39")
    .split(";")
    .slice(1)
    .map(Number);
  const last = attributes.findLast((attribute) => attribute === 0 || attribute === 2 || attribute === 22);
  return last === undefined ? wasFaint : last === 2;
}

/** `onSequence` hears of every control sequence, including those that draw nothing. */
export function createScreen(
  width: number,
  height: number,
  onSequence?: (code: string, parameters: string) => void,
): Screen {
  const rows: Cell[][] = Array.from({ length: height }, () => []);
  const cursor = { x: 0, y: 0 };
  let [top, bottom] = [0, height - 1];
  let saved = { ...cursor };
  let mainRows: Cell[][] = [];
  let isFaint = false;
  let unfinished = "";

  function moveTo(x: number, y: number): void {
    cursor.x = clamp(x, 0, width - 1);
    cursor.y = clamp(y, 0, height - 1);
  }

  /** The cursor's row, written at least as far as the cursor. */
  function row(): Cell[] {
    const cells = rows[cursor.y] ?? [];
    while (cells.length < cursor.x) cells.push(BLANK);
    return cells;
  }

  /** Moves the rows from `first` to the bottom margin up by `count`, or down if that is negative. */
  function scroll(first: number, count: number): void {
    for (let left = Math.min(Math.abs(count), first <= bottom ? height : 0); left > 0; left--) {
      rows.splice(count > 0 ? first : bottom, 1);
      rows.splice(count > 0 ? bottom : first, 0, []);
    }
  }

  function clearRows(from: number, to: number): void {
    for (let y = from; y < to; y++) rows[y] = [];
  }

  function eraseInRow(part: number): void {
    if (part === 0) row().length = cursor.x;
    else row().fill(BLANK, 0, part === 1 ? cursor.x + 1 : width);
  }

  function lineFeed(): void {
    if (cursor.y === bottom) scroll(top, 1);
    else cursor.y = Math.min(cursor.y + 1, height - 1);
  }

  function put(text: string): void {
    const cells = text < "\u0300" ? 1 : (globalThis.Bun?.stringWidth(text) ?? 1);
    if (cells === 0) return;
    if (cursor.x + cells > width) {
      cursor.x = 0;
      lineFeed();
    }
    row()[cursor.x++] = { text, isFaint };
    if (cells > 1) row()[cursor.x++] = { text: "", isFaint };
  }

  function switchScreen(isAlternate: boolean): void {
    if (isAlternate) [mainRows, saved] = [[...rows], { ...cursor }];
    else moveTo(saved.x, saved.y);
    for (let y = 0; y < height; y++) rows[y] = (!isAlternate && mainRows[y]) || [];
  }

  const controls: Record<string, () => void> = {
    "\r": () => moveTo(0, cursor.y),
    "\n": lineFeed,
    "\b": () => moveTo(cursor.x - 1, cursor.y),
    "\t": () => moveTo(cursor.x - (cursor.x % 8) + 8, cursor.y),
    D: lineFeed,
    M: () => (cursor.y === top ? scroll(top, -1) : moveTo(cursor.x, cursor.y - 1)),
    7: () => Object.assign(saved, cursor),
    8: () => moveTo(saved.x, saved.y),
    c: () => screen.write("\x1b[r\x1b[m\x1b[2J"),
  };

  /** Each gets its first number with the default of 1, and then all its numbers as given. */
  const sequences: Record<string, (count: number, numbers: number[]) => void> = {
    A: (count) => moveTo(cursor.x, cursor.y - count),
    B: (count) => moveTo(cursor.x, cursor.y + count),
    C: (count) => moveTo(cursor.x + count, cursor.y),
    D: (count) => moveTo(cursor.x - count, cursor.y),
    E: (count) => moveTo(0, cursor.y + count),
    F: (count) => moveTo(0, cursor.y - count),
    G: (column) => moveTo(column - 1, cursor.y),
    H: (line, [, column]) => moveTo((column || 1) - 1, line - 1),
    f: (line, numbers) => sequences.H?.(line, numbers),
    d: (line) => moveTo(cursor.x, line - 1),
    J(_, [part = 0]) {
      if (part > 2) return;
      eraseInRow(part);
      clearRows(part === 0 ? cursor.y + 1 : 0, part === 1 ? cursor.y : height);
    },
    K: (_, [part = 0]) => eraseInRow(part),
    L: (count) => scroll(cursor.y, -count),
    M: (count) => scroll(cursor.y, count),
    S: (count) => scroll(top, count),
    T: (count) => scroll(top, -count),
    P: (count) => row().splice(cursor.x, count),
    X: (count) => row().fill(BLANK, cursor.x, cursor.x + count),
    "@"(count) {
      row().splice(cursor.x, 0, ...Array(Math.min(count, width)).fill(BLANK));
      row().splice(width);
    },
    r(first, [, last]) {
      bottom = clamp((last || height) - 1, 0, height - 1);
      top = clamp(first - 1, 0, bottom);
      moveTo(0, 0);
    },
    s: () => controls[7]?.(),
    u: () => controls[8]?.(),
    "?h": (_, modes) => modes.includes(1049) && switchScreen(true),
    "?l": (_, modes) => modes.includes(1049) && switchScreen(false),
  };

  function apply(token: Token): void {
    if (token.kind === "text") for (const character of token.text) put(character);
    else if (token.kind !== "sequence") controls[token.code]?.();
    else if (token.code === "m") isFaint = isFaintAfter(token.parameters, isFaint);
    else {
      const numbers = token.parameters.split(";").map((text) => Number(text) || 0);
      sequences[token.code]?.(numbers[0] || 1, numbers);
      onSequence?.(token.code, token.parameters);
    }
  }

  const screen: Screen = {
    rows,
    cursor,
    write(output) {
      unfinished = scanOutput(unfinished + output, apply);
    },
    resize(columns, lines) {
      // A terminal that shrinks keeps the cursor's row in sight.
      rows.splice(0, Math.max(0, cursor.y + 1 - lines));
      while (rows.length < lines) rows.push([]);
      rows.length = lines;
      for (const cells of [...rows, ...mainRows]) cells.splice(columns);
      [width, height, top, bottom] = [columns, lines, 0, lines - 1];
      moveTo(cursor.x, cursor.y);
    },
  };
  return screen;
}
