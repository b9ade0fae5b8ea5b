/** What a program shows around its cursor, by a terminal emulator. */
import { Terminal as Emulator } from "@xterm/headless";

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

export function textOfCells(cells: Cell[] = []): string {
  return cells.map(({ text }) => text).join("");
}

/** The control sequences that switch a mode: private modes, and the two extended keyboards. */
const MODE_SEQUENCES = ["?h", "?l", ">u", "<u", ">m"];

/** `onMode` hears of each of those sequences, with its numbers. */
export function createScreen(cols: number, rows: number, onMode?: (code: string, parameters: string) => void) {
  const emulator = new Emulator({ cols, rows, scrollback: 0, allowProposedApi: true, logLevel: "off" });
  for (const code of MODE_SEQUENCES) {
    emulator.parser.registerCsiHandler({ prefix: code[0], final: code.slice(1) }, (numbers) => {
      onMode?.(code, numbers.join(";"));
      return false;
    });
  }

  // The emulator repeats these as often as it is told to, which stray bytes could make take hours.
  for (const final of "LMSTIZb") emulator.parser.registerCsiHandler({ final }, ([count]) => Number(count) > 10_000);
  function rowAt(y: number): Cell[] {
    const line = emulator.buffer.active.getLine(y);
    const cells = Array.from({ length: emulator.cols }, (_, x) => line?.getCell(x));
    const written = cells.slice(0, cells.findLastIndex((cell) => cell?.getChars()) + 1);
    return written.map((cell) => ({
      text: cell?.getWidth() ? cell.getChars() || " " : "",
      isFaint: Boolean(cell?.isDim()),
    }));
  }

  /** Resolves once `output` has been drawn. */
  const write = (output: string | Uint8Array) => new Promise<void>((done) => emulator.write(output, done));
  return {
    write,
    resize: (columns: number, lines: number) => emulator.resize(columns, lines),
    async view(): Promise<View> {
      await write("");
      const { cursorX: x, cursorY: y } = emulator.buffer.active;
      return { rows: Array.from({ length: emulator.rows }, (_, at) => rowAt(at)), cursor: { x, y } };
    },
  };
}
