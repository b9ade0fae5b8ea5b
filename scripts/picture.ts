export interface TerminalLine {
  kind: "heading" | "command" | "output";
  text: string;
}

const COLUMNS = 112;
const [CELL_WIDTH, LINE_HEIGHT, MARGIN] = [7.9, 18, 16];
const COLOURS = { heading: "#79c0ff", command: "#ffffff", output: "#a5b1bd" };

function wrapped(line: TerminalLine): TerminalLine[] {
  const pieces = line.text.match(new RegExp(`.{1,${COLUMNS}}(?: |$)|.{${COLUMNS}}`, "gu")) ?? [""];
  return pieces.map((text) => ({ ...line, text }));
}

/** `lines` as an SVG picture of a terminal. */
export function drawTerminal(lines: TerminalLine[]): string {
  const rows = lines.flatMap(wrapped).map(({ kind, text }, row) => {
    const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    return `<text x="${MARGIN}" y="${MARGIN + 13 + row * LINE_HEIGHT}" fill="${COLOURS[kind]}" xml:space="preserve">${escaped}</text>`;
  });
  const [width, height] = [Math.ceil(COLUMNS * CELL_WIDTH) + 2 * MARGIN, rows.length * LINE_HEIGHT + 2 * MARGIN];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13">
<title>Part of a run of the crosstalk demo</title>
<rect width="100%" height="100%" rx="8" fill="#161b22"/>
${rows.join("\n")}
</svg>
`;
}
