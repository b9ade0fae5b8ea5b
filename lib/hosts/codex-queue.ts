/** Starts a turn in an idle Codex session with `codex queue`. */
import { existsSync, readlinkSync } from "node:fs";
import { isAbsolute } from "node:path";
import { ignoring } from "../errors.ts";
import { listDirectory } from "../files.ts";
import { lineage, livenessOf, type ProcessTag, pidOf, processTag } from "../processes.ts";
import { SECOND } from "../time.ts";
import type { Session } from "./session.ts";

export interface CodexQueue {
  /** Whether a terminal that may be the session's has closed since the last call. */
  hasLostTerminal(session: Session<unknown>): Promise<boolean>;
  /** Gives the problem, if the cue was not queued. */
  send(cue: string): string | undefined;
}

async function argumentsOf(pid: number): Promise<string[]> {
  return (await lineage(pid).next()).value?.args ?? [];
}

/** The Codex terminals among which is that of a session in `cwd`; the daemon does not say which. Needs /proc. */
async function possibleTerminals(cwd: string): Promise<ProcessTag[]> {
  const link = (pid: number, name: string) =>
    ignoring(["ENOENT", "EACCES", "EPERM", "ESRCH"], () => readlinkSync(`/proc/${pid}/${name}`)) ?? "";
  const terminals: number[] = [];
  for (const pid of listDirectory("/proc").map(Number)) {
    if (!(pid > 0 && /\/codex( \(deleted\))?$/.test(link(pid, "exe")) && link(pid, "fd/0").includes("/pts/"))) continue;
    if (!(await argumentsOf(pid)).includes("exec")) terminals.push(pid);
  }
  const nearby = terminals.filter((pid) => link(pid, "cwd") === cwd);
  return (nearby.length > 0 ? nearby : terminals).map((pid) => processTag(pid));
}

export async function codexQueue(first: Session<unknown>, env: NodeJS.ProcessEnv): Promise<CodexQueue> {
  const { spawnSync } = await import("node:child_process");
  const [running = "", ...rest] = await argumentsOf(pidOf(first.client));
  // An editor runs an app server of its own, and has no terminal.
  const isManaged = rest.includes("--managed-daemon") && process.platform === "linux";
  let terminals: ProcessTag[] = [];
  let listedAt = 0;

  return {
    async hasLostTerminal({ phase, phase_at, cwd }) {
      if (!isManaged) return false;
      const living = terminals.filter((tag) => livenessOf(tag) !== "dead");
      const [hasLost, isFirstLook] = [living.length < terminals.length, listedAt === 0];
      terminals = living;
      if (phase === "idle" && phase_at !== listedAt) [terminals, listedAt] = [await possibleTerminals(cwd), phase_at];
      // It may have closed before this waiter began.
      return hasLost || (isFirstLook && listedAt > 0 && terminals.length === 0);
    },
    send(cue) {
      // The session's own binary is of the right version, and need not be on PATH.
      const program = isAbsolute(running) && running.endsWith("/codex") && existsSync(running) ? running : "codex";
      const args = ["queue", "--thread", first.session_id, "--message", cue];
      const { status, stderr, error } = spawnSync(program, args, { env, encoding: "utf8", timeout: 20 * SECOND });
      return status === 0 ? undefined : `Cannot wake Codex through "codex queue": ${error?.message ?? stderr}`;
    },
  };
}
