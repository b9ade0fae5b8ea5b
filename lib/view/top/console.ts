/** The person's terminal while `top` has it: the alternate screen, raw keys, and only the changed lines redrawn. */
import { painter } from "../../base/display.ts";
import { ignoring } from "../../base/errors.ts";
import { writeAll } from "../../base/output.ts";
import { type Line, painted } from "../line.ts";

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

interface Listeners {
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

// Turns what a terminal sends into key presses. node:readline would do this too, but adds 22 MB to the binary.

/** `name` is a character, or a word such as `up`, `escape` or `ctrl-c`. `text` is what it types, if anything. */
export interface Press {
  name: string;
  text: string;
}

const ESC = "\x1b";
const [PASTE_START, PASTE_END] = [`${ESC}[200~`, `${ESC}[201~`];
const TOKEN = new RegExp(`${ESC}(?:\\[[0-?]*[ -/]*[@-~]|O[A-Z])|.`, "gsu");
const UNFINISHED = new RegExp(`${ESC}(?:\\[[0-?]*|O)?$`);

/** A sequence is listed without its first two characters. */
const SPELLINGS = {
  up: ["A"],
  down: ["B"],
  home: ["H", "1~", "7~"],
  end: ["F", "4~", "8~"],
  pageup: ["5~"],
  pagedown: ["6~"],
  enter: ["\r", "\n"],
  tab: ["\t"],
  backspace: ["\x7f", "\b"],
  escape: [ESC],
};

function pressOf(token: string): Press {
  if (/^\P{Cc}$/u.test(token)) return { name: token, text: token };
  const spelling = token.slice(2) || token;
  const [name] = Object.entries(SPELLINGS).find(([, known]) => known.includes(spelling)) ?? [];
  const control = token.length === 1 ? `ctrl-${String.fromCharCode(token.charCodeAt(0) + 96)}` : "unknown";
  return { name: name ?? control, text: "" };
}

/**
 * Makes a function from each piece of input to its presses. It keeps back a sequence that is unfinished, until it is
 * called with no input, which says that no more has come.
 */
export function pressDecoder(): (input: string) => Press[] {
  let [kept, isPasting] = ["", false];
  return (input) => {
    const text = kept + input;
    kept = ((input || isPasting) && UNFINISHED.exec(text)?.[0]) || "";
    const tokens = text.slice(0, text.length - kept.length).match(TOKEN) ?? [];
    return tokens.flatMap((token) => {
      const isMark = token === PASTE_START || token === PASTE_END;
      if (isMark) isPasting = token === PASTE_START;
      if (!isMark && !isPasting) return pressOf(token);
      // What is pasted is only ever text, or it could press the keys that restore a file.
      return /^[\P{Cc}\r\n\t]$/u.test(token) ? { name: "", text: token.replace("\r", "\n") } : [];
    });
  };
}
