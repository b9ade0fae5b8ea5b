/** Runs another program in this one's place, and ends process groups. */
import { type ChildProcess, spawn } from "node:child_process";
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { isatty } from "node:tty";
import { describeError, Failure, hasCode, succeeds } from "./errors.ts";

export const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** An exit status as a shell reports it. */
export function exitCodeOf(code: number | null, signal: NodeJS.Signals | null): number {
  return signal ? 128 + constants.signals[signal] : (code ?? 1);
}

/** Resolves once `child` has ended, with how it did in words, or `undefined` for a success. */
export function problemOf(child: ChildProcess): Promise<string | undefined> {
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(describeError(error)));
    child.on("exit", (code, signal) => resolve(code === 0 ? undefined : (signal ?? `exit ${code}`)));
  });
}

/** A program that could not be started. The exit code is that of a shell. */
class NotStarted extends Failure {
  override readonly exitCode: number;
  constructor(program: string, cause: unknown) {
    const isMissing = hasCode(cause, "ENOENT");
    super(`Cannot start "${program}": ${isMissing ? "no such program" : describeError(cause)}`);
    this.exitCode = isMissing ? 127 : 126;
  }
}

interface Attachments {
  /** Open files that the child gets as its descriptors from 3 on. */
  inherited?: number[];
  onStart?(pid: number): void;
}

/** Runs `words` on our own input and output, passing signals on, and gives its exit status. */
export function runAttached(
  [program = "", ...args]: string[],
  env: NodeJS.ProcessEnv,
  { inherited = [], onStart }: Attachments = {},
): Promise<number> {
  let child: ChildProcess | undefined;
  const hasKeyboard = [0, 1, 2].some((descriptor) => isatty(descriptor));
  // Before the child starts, or a signal could end this process and leave that one running.
  for (const signal of [...STOP_SIGNALS, "SIGUSR1", "SIGUSR2"] as const) {
    // The terminal sends these to the child as well, and a second Ctrl-C quits most clients.
    const isDelivered = hasKeyboard && (signal === "SIGINT" || signal === "SIGQUIT");
    process.on(signal, () => isDelivered || child?.kill(signal));
  }
  return new Promise<number>((resolve, reject) => {
    child = spawn(program, args, { env, stdio: ["inherit", "inherit", "inherit", ...inherited] });
    child.on("error", reject).on("exit", (code, signal) => resolve(exitCodeOf(code, signal)));
    if (child.pid) onStart?.(child.pid);
  }).catch((error) => Promise.reject(new NotStarted(program, error)));
}

/** Becomes `words`, or where the runtime cannot, runs them as `runAttached` does. */
export function become(words: string[], env: NodeJS.ProcessEnv): Promise<number> {
  process.execve?.(words[0] ?? "", words, env);
  return runAttached(words, env);
}

/** Signals the process group that `leader` began, and says whether anything is in it. */
export function signalGroup(leader: number, signal: NodeJS.Signals | 0): boolean {
  return succeeds(["ESRCH", "EPERM"], () => process.kill(-leader, signal));
}

/** Waits for `condition`, which no file shows, and says whether it came true within `limitMs`. */
export async function comesTrue(condition: () => boolean, limitMs: number): Promise<boolean> {
  for (const end = performance.now() + limitMs; !condition(); await sleep(10))
    if (performance.now() > end) return false;
  return true;
}

/** Sends the group `signal`, and SIGKILL to whatever is left of it after `graceMs`. */
export async function endGroup(leader: number, signal: NodeJS.Signals, graceMs: number): Promise<void> {
  signalGroup(leader, signal);
  await comesTrue(() => !signalGroup(leader, 0), graceMs);
  signalGroup(leader, "SIGKILL");
}
