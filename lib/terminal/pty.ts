/** Runs a program on a pseudo-terminal that stands in for ours, and lets a typist see its screen. */

import { spawn, spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { endGroup, exitCodeOf, STOP_SIGNALS, signalGroup } from "../base/children.ts";
import { ignoring } from "../base/errors.ts";
import { writeAll } from "../base/output.ts";
import { SECOND } from "../base/time.ts";
import { createScreen } from "./screen.ts";
import type { Terminal } from "./typing.ts";

const KILL_AFTER_MS = 2 * SECOND;
/** A grandchild may keep the terminal open, so after the child's exit this much silence also counts as the end. */
const DRAIN_MS = 100;
/** Ctrl-Z, as a byte and in the two extended keyboard protocols. */
const SUSPEND_KEYS = ["\x1a", "\x1b[122;5u", "\x1b[27;5;122~"];

/**
 * Outlives a runner that gets SIGKILL. Its pipe brings the sequence that resets the display, and closes when the runner
 * dies. A shell that has already set the terminal up for itself is left alone.
 */
const GUARD_SCRIPT = `
group=$1 before=$2 raw=$3; shift 3
exec 3>&1
while IFS= read -r line; do reset=$line; done
kill -s HUP -- "-$group"
printf %s "$reset"
[ "$(stty -g <&3)" != "$raw" ] || stty "$before" <&3
sleep 1; kill -s KILL -- "-$group"
exec "$@" >/dev/null 3>&-`;

function stty(...settings: string[]): string {
  return spawnSync("stty", settings, { stdio: [0, "pipe", "ignore"], encoding: "utf8" }).stdout?.trim() ?? "";
}

function terminalSize(): [columns: number, rows: number] {
  return [process.stdout.columns || 80, process.stdout.rows || 24];
}

/**
 * Runs `words` to their end, while `attend` types at them. Gives their exit code, or 128 plus the signal that ended them or
 * us. By then their output is shown and our terminal is as it was. `afterKill` is run if this process is killed outright.
 */
export async function runOnPty(
  words: string[],
  env: NodeJS.ProcessEnv,
  afterKill: string[],
  attend: (terminal: Terminal, ended: AbortSignal, pid: number) => Promise<unknown>,
): Promise<number> {
  const [cols, rows] = terminalSize();
  const modes = trackDisplayModes();
  const screen = createScreen(cols, rows, modes.note);

  let printedAt = Date.now();
  let touchedAt = 0;
  let isClosed = false;
  let stoppedBy: NodeJS.Signals | null = null;
  let guardsReset = "";
  const show = (data: string | Uint8Array) => ignoring(["EIO", "EPIPE"], () => writeAll(1, data));

  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      stoppedBy ??= signal;
      void endGroup(child.pid, signal, KILL_AFTER_MS);
    });
  }
  const child = Bun.spawn(words, {
    env,
    terminal: {
      cols,
      rows,
      name: env.TERM,
      data(_, bytes) {
        void screen.write(bytes.slice()).then(tellGuard);
        printedAt = Date.now();
        show(bytes);
      },
      exit() {
        isClosed = true;
      },
    },
  });
  function tellGuard(): void {
    if (modes.undoing() === guardsReset) return;
    guardsReset = modes.undoing();
    guardsPipe?.write(`${guardsReset}\n`);
  }
  function send(data: string | Uint8Array): void {
    if (!child.terminal?.closed) child.terminal?.write(data);
  }

  // Node's raw mode would still turn the child's LF into CRLF.
  const before = stty("-g");
  stty("raw", "-echo", "-iexten");
  const guard = spawn("sh", ["-c", GUARD_SCRIPT, "guard", String(child.pid), before, stty("-g"), ...afterKill], {
    detached: true,
    stdio: ["pipe", 1, "ignore"],
  });
  const guardsPipe = guard.stdin?.on("error", () => {});

  process.stdin.on("error", () => {});
  process.stdin.on("data", (keys: Buffer) => {
    touchedAt = Date.now();
    send(keys);
    // No shell stands behind the child to resume it, and a client that has suspended itself waits to be.
    if (SUSPEND_KEYS.some((key) => keys.includes(key))) setTimeout(signalGroup, SECOND / 2, child.pid, "SIGCONT");
  });
  process.stdout.on("resize", () => {
    screen.resize(...terminalSize());
    if (!child.terminal?.closed) child.terminal?.resize(...terminalSize());
  });

  const terminal: Terminal = {
    look: () => ({ view: screen.view, stillMs: Date.now() - printedAt, untouchedMs: Date.now() - touchedAt }),
    paste: (text) => send(modes.takesPaste() ? `\x1b[200~${text}\x1b[201~` : text),
    press: (key) => send(key === "Enter" ? "\r" : "\x03"),
  };
  const ending = new AbortController();
  void attend(terminal, ending.signal, child.pid);
  const exitCode = await child.exited;
  ending.abort();
  process.stdin.pause();
  const exitedAt = Date.now();
  const isDraining = () => !isClosed && Date.now() - Math.max(printedAt, exitedAt) < DRAIN_MS;
  // After an ordinary exit, what the child left running under nohup stays, as it would in a shell.
  if (stoppedBy) await endGroup(child.pid, "SIGHUP", KILL_AFTER_MS);
  else signalGroup(child.pid, "SIGHUP");
  // A slow reader of our own output may have kept us from the last of the child's.
  do await sleep(5);
  while (isDraining() && Date.now() < exitedAt + 2 * KILL_AFTER_MS);
  child.terminal?.close();
  await screen.write("");
  show(modes.undoing());
  stty(before);
  guard.kill("SIGKILL");
  return exitCodeOf(exitCode, stoppedBy);
}

// Follows the modes that a program switches on its terminal, to undo those that it leaves behind.

const BRACKETED_PASTE = "2004";
/** Line wrapping and the visible cursor. Every other private mode starts off. */
const ON_BY_DEFAULT = ["7", "25"];

export function trackDisplayModes() {
  const undo = new Map<string, string>();
  const set = (mode: string, isChanged: boolean, sequence: string) =>
    isChanged ? undo.set(mode, `\x1b[${sequence}`) : undo.delete(mode);
  let keyboardDepth = 0;

  return {
    note(code: string, parameters: string): void {
      if (code === "?h" || code === "?l") {
        for (const mode of parameters.split(";").filter((number) => /^\d{1,4}$/.test(number))) {
          const usual = ON_BY_DEFAULT.includes(mode) ? "h" : "l";
          set(mode, code !== `?${usual}`, `?${mode}${usual}`);
        }
      } else if (code === ">u" || code === "<u") {
        keyboardDepth = Math.max(0, keyboardDepth + (code === ">u" ? 1 : -(Number(parameters) || 1)));
        set("keyboard", keyboardDepth > 0, `<${keyboardDepth}u`);
      } else if (code === ">m") {
        set("modified keys", /^4;[1-9]/.test(parameters), ">4m");
      }
    },
    /** Whether the program wants pasted text marked as such. */
    takesPaste: () => undo.has(BRACKETED_PASTE),
    /** What puts the terminal back. Last in, first out: the alternate screen has a keyboard mode of its own. */
    undoing: () => (undo.size > 0 ? `${[...undo.values()].reverse().join("")}\x1b[m` : ""),
  };
}
