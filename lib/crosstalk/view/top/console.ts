/** The person's terminal while `top` has it: the alternate screen, raw keys, and only the changed lines redrawn. */
import { emitKeypressEvents, type Interface, type Key } from "node:readline";
import { painter } from "../../../colour.ts";
import { ignoring } from "../../../errors.ts";
import { writeAll } from "../../../output.ts";
import { type Line, painted } from "./line.ts";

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

/** `name` is a character, or a word such as `up`, `escape` or `ctrl-c`. `text` is what it types, if anything. */
export interface Press {
  name: string;
  text: string;
}

export interface Listeners {
  onPress(press: Press): void;
  /** The screen must be drawn anew. */
  onUpset(): void;
  onClosed(): void;
}

function pressOf({ name = "", sequence = "", ctrl, meta }: Key, isPasted: boolean): Press {
  // What is pasted is only ever text, or it could press the keys that restore a file.
  if (isPasted) return { name: "", text: sequence.replace(/\r/g, "\n").replace(/^[^\P{Cc}\n\t].*/su, "") };
  if (/^\P{Cc}+$/u.test(sequence)) return { name: sequence, text: sequence };
  return { name: ctrl ? `ctrl-${name}` : meta && name !== "escape" ? `meta-${name}` : name, text: "" };
}

/** Use with `using`. The terminal is given back however the process ends, short of SIGKILL. */
export function openConsole({ onPress, onUpset, onClosed }: Listeners, env: NodeJS.ProcessEnv) {
  const { stdin, stdout } = process;
  const paint = painter(env);
  let shown: string[] = [];
  let isTaken = false;
  let isPasting = false;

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

  emitKeypressEvents(stdin, { escapeCodeTimeout: ESCAPE_WAIT_MS } as unknown as Interface);
  stdin.on("keypress", (_: string, key: Key) => {
    if (key.name === "paste-start" || key.name === "paste-end") isPasting = key.name === "paste-start";
    else if (key.ctrl && key.name === "z" && !isPasting) suspend();
    else if (key.ctrl && key.name === "l") upset();
    else onPress(pressOf(key, isPasting));
  });
  stdin.on("end", onClosed).on("error", onClosed);
  stdout.on("resize", upset);
  process.on("SIGQUIT", onClosed).on("exit", () => setTaken(false));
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
