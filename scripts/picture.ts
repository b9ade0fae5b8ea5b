/** Draws docs/top.svg from a real run of `crosstalk top` in tmux. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./toolchain.ts";

const [COLUMNS, ROWS] = [112, 26];
const [CELL_WIDTH, LINE_HEIGHT, MARGIN] = [7.83, 18, 16];
const [PAPER, INK, DIM_INK] = ["#161b22", "#d1d7e0", "#8b949e"];
/** The terminal's colours 31 to 36. */
const COLOURS = ["#ff7b72", "#56d364", "#e3b341", "#79c0ff", "#d2a8ff", "#56d4dd"];

interface Pen {
  colour?: string;
  isBold?: boolean;
  isDim?: boolean;
  isInverse?: boolean;
}

function penAfter(pen: Pen, code: number): Pen {
  if (code === 0) return {};
  if (code > 30 && code < 40) return { ...pen, colour: COLOURS[code - 31] };
  return {
    ...pen,
    isBold: pen.isBold || code === 1,
    isDim: pen.isDim || code === 2,
    isInverse: pen.isInverse || code === 7,
  };
}

/** Each word is placed in its own cells, so that the columns line up in any font. */
function drawRun(text: string, column: number, row: number, pen: Pen): string {
  const box = (at: number, length: number) =>
    [MARGIN + (column + at) * CELL_WIDTH, length * CELL_WIDTH].map(Math.round);
  const [[left, width], top] = [box(0, text.length), MARGIN + row * LINE_HEIGHT];
  const bar = pen.isInverse
    ? `<rect x="${left}" y="${top}" width="${width}" height="${LINE_HEIGHT}" fill="${INK}"/>`
    : "";
  const words = [...text.matchAll(/\S+/g)].map(({ 0: word, index }) => {
    const [x, length] = box(index, word.length);
    return `<text x="${x}" y="${top + 13}" textLength="${length}">${word.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
  });
  const fill = pen.isInverse ? PAPER : (pen.colour ?? (pen.isDim ? DIM_INK : INK));
  return words.length > 0
    ? `${bar}<g fill="${fill}"${pen.isBold ? ' font-weight="bold"' : ""}>${words.join("")}</g>`
    : bar;
}

function drawScreen(capture: string): string {
  let pen: Pen = {};
  const rows = capture.split("\n").map((line, row) => {
    let [drawn, column] = ["", 0];
    for (const [at, piece] of line.split("\x1b[").entries()) {
      const end = at === 0 ? 0 : piece.indexOf("m") + 1;
      if (at > 0)
        pen = piece
          .slice(0, end - 1)
          .split(";")
          .map(Number)
          .reduce(penAfter, pen);
      drawn += drawRun(piece.slice(end), column, row, pen);
      column += piece.length - end;
    }
    return drawn;
  });
  const [width, height] = [Math.ceil(COLUMNS * CELL_WIDTH) + 2 * MARGIN, ROWS * LINE_HEIGHT + 2 * MARGIN];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13">
<title>crosstalk top, with five agents at work</title>
<rect width="100%" height="100%" rx="8" fill="${PAPER}"/>
${rows.filter(Boolean).join("\n")}
</svg>
`;
}

// The scene is played with the tests' stand-in agents, which are not type-checked.
const scene: { captureTop(columns: number, rows: number): Promise<string> } = await import(
  join(ROOT, "tests/view/scene.ts")
);
writeFileSync(join(ROOT, "docs/top.svg"), drawScreen(await scene.captureTop(COLUMNS, ROWS)));
