/** The person's terminal while `top` has it: the alternate screen, raw keys, and only the changed lines redrawn. */
import { painter } from "../../base/colour.ts";
import { ignoring } from "../../base/errors.ts";
import { writeAll } from "../../base/output.ts";
import { type Line, painted } from "./line.ts";
import { type Press, pressDecoder } from "./presses.ts";

/** The alternate screen, no cursor, no wrapping, and pastes marked as such. */
const TAKE = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h\x1b[2J";
const GIVE_BACK = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[m\x1b[?1049l";
const [BEGIN_FRAME, END_FRAME] = ["\x1b[?2026h", "\x1b[?2026l"];
const ESCAPE_WAIT_MS = 50;
const TERMINAL_GONE = ["EIO", "EPIPE", "EBADF", "ENXIO", "ENOTTY"];

export interface Size {
  columns: number;
  rows: number;
}

export interface Listeners {
  onPress(press: Press): void;
  /** The screen must be drawn anew. */
  onUpset(): void;
  onClosed(): void;
}

/** Use with `using`. The terminal is given back however the process ends, short of SIGKILL. */
export function openConsole({ onPress, onUpset, onClosed }: Listeners, env: NodeJS.ProcessEnv) {
  const { stdin, stdout } = process;
  const [paint, decode] = [painter(env), pressDecoder()];
  let shown: string[] = [];
  let isTaken = false;
  let escapeTimer: NodeJS.Timeout | undefined;

  function setTaken(shouldTake: boolean): void {
    if (shouldTake === isTaken) return;
    [isTaken, shown] = [shouldTake, []];
    ignoring(TERMINAL_GONE, () => {
      stdin.setRawMode(shouldTake);
      writeAll(1, shouldTake ? TAKE : GIVE_BACK);
    });
  }
  function upset(): void {
    shown = [];
    onUpset();
  }
  function suspend(): void {
    setTaken(false);
    // A wrapper such as npx must stop with us, or the shell would go on waiting for it.
    process.kill(0, "SIGTSTP");
    setTaken(true);
    upset();
  }
  function take(input: string): void {
    clearTimeout(escapeTimer);
    // Only a pause tells the Esc key from the start of a sequence.
    if (input) escapeTimer = setTimeout(take, ESCAPE_WAIT_MS, "");
    for (const press of decode(input)) {
      if (press.name === "ctrl-z") suspend();
      else if (press.name === "ctrl-l") upset();
      else onPress(press);
    }
  }

  stdin.setEncoding("utf8").on("data", take);
  stdin.on("end", onClosed).on("error", onClosed);
  stdout.on("resize", upset);
  // Not chained: the compiler trims less of the runtime once it loses sight of `process`.
  process.on("SIGQUIT", onClosed);
  process.on("exit", () => setTaken(false));
  setTaken(true);

  return {
    draw(render: (size: Size) => Line[]): void {
      if (!isTaken) return;
      const size = { columns: stdout.columns || 80, rows: stdout.rows || 24 };
      const lines = render(size);
      const next = Array.from({ length: size.rows }, (_, row) => painted(lines[row] ?? [], size.columns, paint));
      const changed = next.map((text, row) => (text === shown[row] ? "" : `\x1b[${row + 1};1H${text}`)).join("");
      shown = next;
      if (changed) ignoring(TERMINAL_GONE, () => writeAll(1, BEGIN_FRAME + changed + END_FRAME));
    },
    [Symbol.dispose]: () => setTaken(false),
  };
}
