/** Who wakes an agent. Its registration decides, so that one message never gets two cues. */
import { join } from "node:path";
import { describeError, withoutRepeats } from "../../base/errors.ts";
import { appendLog } from "../../base/files.ts";
import { type Pool, poolFolder } from "../pool/pool.ts";
import type { Registration } from "./registration.ts";

export const RUNNER_METHOD = "agentchute-run";
export const TMUX_METHOD = "tmux";

/** Set to 1 for a run that a poller starts. */
export const UNATTENDED_VARIABLE = "CHUTE_UNATTENDED";

export type WakeFields = Pick<Registration, "wakeMethod" | "wakeTarget">;
export const NO_WAKE: WakeFields = { wakeMethod: "", wakeTarget: "" };

/** Whether `agent` is woken by typing. If not, its session's waiter wakes it through the host. */
export function isWokenByTyping(agent: WakeFields | undefined): boolean {
  return agent?.wakeMethod === RUNNER_METHOD || agent?.wakeMethod === TMUX_METHOD;
}

/** The flags that make a process of ours act as `id` in `pool`, wherever it starts. */
export function actorFlags(pool: Pool, id: string): string[] {
  return ["--as", id, "--control-repo", pool.controlRepo, "--loop-dir", pool.loopDir];
}

/** Where hooks, waiters and runners report, since none of them may write to the agent's terminal. */
export function wakeLogPath(pool: Pool): string {
  return join(poolFolder(pool, "state"), "wake.log");
}

export function logWakeProblem(pool: Pool, id: string, problem: string): void {
  try {
    appendLog(wakeLogPath(pool), `${id}: ${problem}`);
  } catch {
    // The pool itself is what is broken, and there is nowhere else to say so.
  }
}

/** Gives a function that logs an error unless it repeats the last, for loops that must outlast a failure. */
export function problemLogger(pool: Pool, id: string): (error: unknown) => void {
  const log = withoutRepeats((problem) => logWakeProblem(pool, id, problem));
  return (error) => log(describeError(error));
}
