/** One tmux pane: opening it, what runs in it, what it shows, and typing into it. Every call has a time limit. */

import { spawnSync } from "node:child_process";
import { SECOND } from "../base/time.ts";
import type { View } from "./screen.ts";

const CALL_LIMIT_MS = 2 * SECOND;
/** A new server first reads the user's configuration, with its plugins. */
const OPEN_LIMIT_MS = 20 * SECOND;
/** What tmux is asked about a pane, in the order of its answer: first texts, then numbers. */
const FIELDS = `pane_id pane_current_command socket_path
  pid start_time pane_pid pane_dead pane_in_mode pane_synchronized pane_height cursor_x cursor_y`.split(/\s+/);
const FORMAT = FIELDS.map((name) => `#{${name}}`).join("\n");
/** Wider than any pane, so that a captured row never wraps. */
const CAPTURE_COLUMNS = 10_000;

export interface PaneAddress {
  /** The server's socket. Without one, `env` picks the server. */
  socket?: string;
  target: string;
  env: NodeJS.ProcessEnv;
}

export interface Pane {
  id: string;
  socket: string;
  serverPid: number;
  serverStartedAt: number;
  /** The process that tmux started in it, and the name of the one in the foreground. */
  pid: number;
  command: string;
  isDead: boolean;
  /** In copy mode, or with its input going to every pane of the window. */
  isDiverted: boolean;
  capture: string;
  view(): Promise<View>;
}

function tmux({ socket, env }: Omit<PaneAddress, "target">, args: string[], input?: string, timeout = CALL_LIMIT_MS) {
  const options = { env, input, encoding: "utf8", timeout, killSignal: "SIGKILL" } as const;
  const { status, stdout } = spawnSync("tmux", ["-u", ...(socket ? ["-S", socket] : []), ...args], options);
  return status === 0 ? stdout : undefined;
}

/** The pane at `address`, or `undefined` if tmux does not show one there. That does not prove that it is gone. */
export function inspectPane(address: PaneAddress): Pane | undefined {
  // tmux ends a command at a word that ends in a semicolon.
  if (address.target.endsWith(";")) return undefined;
  const target = ["-t", address.target];
  // For a bad target `display` falls back on another pane, but `capture-pane` fails.
  const lines = tmux(address, ["display", "-p", ...target, FORMAT, ";", "capture-pane", "-pe", ...target])?.split("\n");
  const [id, command = "", socket = "", ...rest] = lines ?? [];
  if (!id) return undefined;
  const [serverPid = 0, started = 0, pid = 0, dead, inMode, synchronized, height = 1, x = 0, y = 0] = rest.map(Number);
  const capture = lines?.slice(FIELDS.length, FIELDS.length + height).join("\r\n") ?? "";
  async function view(): Promise<View> {
    const screen = (await import("./screen.ts")).createScreen(CAPTURE_COLUMNS, height);
    await screen.write(capture);
    return { rows: (await screen.view()).rows, cursor: { x, y } };
  }
  const state = { isDead: Boolean(dead), isDiverted: Boolean(inMode || synchronized), capture, view };
  return { id, socket, serverPid, serverStartedAt: started * SECOND, pid, command, ...state };
}

/** Pastes `text`, marked as a paste if the program has asked for that. */
export function pasteInPane(address: PaneAddress, text: string): void {
  const buffer = ["-b", `chute-${process.pid}`];
  tmux(address, ["load-buffer", ...buffer, "-", ";", "paste-buffer", "-dp", ...buffer, "-t", address.target], text);
}

export function pressInPane(address: PaneAddress, key: string): void {
  tmux(address, ["send-keys", "-t", address.target, key]);
}

/**
 * Runs the shell script at `path` in a new window called `name`, which takes no focus. Outside tmux the window is in the
 * detached `session`. The script gets only the variables that tmux sets, and its pane stays readable if it fails.
 */
export function openWindow(name: string, session: string, path: string, env: NodeJS.ProcessEnv) {
  const line = `tmux set -p remain-on-exit failed; exec env -i TERM="$TERM" TMUX="$TMUX" TMUX_PANE="$TMUX_PANE" /bin/sh "$0"`;
  const format = "#{pane_id}\n#{pane_pid}\n#{socket_path}\n#{pid}";
  const open = (...place: string[]) =>
    tmux({ env }, [...place, "-dP", "-F", format, "-n", name, "/bin/sh", "-c", line, path], undefined, OPEN_LIMIT_MS);
  const beside = env.TMUX && open("new-window");
  const opened =
    beside || (open("new-window", "-t", `=${session}:`) ?? open("new-session", "-s", session, "-x", "160", "-y", "50"));
  const [id, pid, socket = "", serverPid] = opened?.split("\n") ?? [];
  return id ? { id, pid: Number(pid), socket, server: `${socket},${serverPid},`, isDetached: !beside } : undefined;
}

/** The last lines that the pane has shown, as plain text. */
export function lastLinesOf(address: PaneAddress, count: number): string {
  const lines = tmux(address, ["capture-pane", "-pJ", "-S", `-${count}`, "-t", address.target])?.match(/.*\S/g);
  return lines?.slice(-count).join("\n") ?? "";
}

/** Closes the pane, if it is still the one that was opened for `pid`: a new server gives out the same ids again. */
export function closePane(address: PaneAddress, pid: number): void {
  if (inspectPane(address)?.pid === pid) tmux(address, ["kill-pane", "-t", address.target]);
}
