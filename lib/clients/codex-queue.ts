/** Starts a turn in an idle Codex session with `codex queue`, and finds out what no hook of Codex reports. */
import { spawnSync } from "node:child_process";
import { closeSync, existsSync, fstatSync, openSync, readlinkSync, readSync } from "node:fs";
import { isAbsolute } from "node:path";
import { ignoring } from "../base/errors.ts";
import { listDirectory } from "../base/files.ts";
import { argumentsOf, livenessOf, type ProcessTag, pidOf, processTag } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import type { Waker, Whereabouts } from "./host.ts";

const TRANSCRIPT_TAIL_BYTES = 65_536;

/** The Codex terminals among which is that of a session in `cwd`; the daemon does not say which. Needs /proc. */
async function possibleTerminals(cwd: string): Promise<ProcessTag[]> {
  const link = (pid: number, name: string) =>
    ignoring(["ENOENT", "EACCES", "EPERM", "ESRCH"], () => readlinkSync(`/proc/${pid}/${name}`)) ?? "";
  const all: ProcessTag[] = [];
  const nearby: ProcessTag[] = [];
  for (const pid of listDirectory("/proc").map(Number)) {
    const isCodex = pid > 0 && /\/codex( \(deleted\))?$/.test(link(pid, "exe"));
    if (!isCodex || !link(pid, "fd/0").includes("/pts/")) continue;
    const args = await argumentsOf(pid);
    if (args.includes("exec")) continue;
    all.push(processTag(pid));
    if (link(pid, "cwd") === cwd || args.some((word) => /^(-C|--cd)/.test(word))) nearby.push(processTag(pid));
  }
  return nearby.length > 0 ? nearby : all;
}

function lastLineOf(path: string): string {
  const file = openSync(path, "r");
  try {
    const tail = Buffer.alloc(TRANSCRIPT_TAIL_BYTES);
    const length = readSync(file, tail, 0, tail.length, Math.max(0, fstatSync(file).size - tail.length));
    return tail.toString("utf8", 0, length).trimEnd().split("\n").at(-1) ?? "";
  } finally {
    closeSync(file);
  }
}

/** A turn that an API error ends fires no hook. Only the transcript shows that it is over. */
function hasEndedUnreported({ phase, phase_at, transcript }: Whereabouts): boolean {
  if (!["busy", "dialog", "held"].includes(phase) || !transcript) return false;
  const line = ignoring(["ENOENT"], () => lastLineOf(transcript)) ?? "";
  const endedAt = /"timestamp":"([^"]+)".*"type":"task_complete"/.exec(line)?.[1];
  return Date.parse(endedAt ?? "") >= phase_at;
}

export async function openQueue(first: Whereabouts, env: NodeJS.ProcessEnv): Promise<Waker> {
  const [running = "", ...rest] = await argumentsOf(pidOf(first.client));
  // An editor runs an app server of its own, and has no terminal.
  const isManaged = rest.includes("--managed-daemon") && process.platform === "linux";
  /** The rest, by its `phase_at`, in which the terminals were last listed. */
  let listedFor = 0;

  async function newsOfTerminals({ phase, phase_at, cwd, terminals }: Whereabouts) {
    const living = terminals?.filter((tag) => livenessOf(tag) !== "dead");
    if (living?.length !== terminals?.length) return { terminals: living, terminal_closed_at: Date.now() };
    if (phase !== "idle" || phase_at === listedFor) return undefined;
    const isFirstLook = listedFor === 0;
    listedFor = phase_at;
    const found = await possibleTerminals(cwd);
    // It may have closed before this waiter could see it.
    if (found.length === 0) return isFirstLook ? { terminal_closed_at: Date.now() } : undefined;
    return found.join() === terminals?.join() ? undefined : { terminals: found };
  }

  return {
    async catchUp(session) {
      const rest = hasEndedUnreported(session) ? ({ phase: "idle", phase_at: Date.now() } as const) : undefined;
      return rest ?? (isManaged ? await newsOfTerminals(session) : undefined);
    },
    async send(cue) {
      // The session's own binary is of the right version, and need not be on PATH.
      const program = isAbsolute(running) && running.endsWith("/codex") && existsSync(running) ? running : "codex";
      const args = ["queue", "--thread", first.session_id, "--message", cue];
      const { status, stderr, error } = spawnSync(program, args, { env, encoding: "utf8", timeout: 20 * SECOND });
      return status === 0 ? undefined : `Cannot wake Codex through "codex queue": ${error?.message ?? stderr}`;
    },
  };
}

/** The shared daemon would give this terminal's variables to every later session, and an earlier one's to this. */
export function outsideDaemon(words: string[], env: NodeJS.ProcessEnv): string[] {
  const [program = "", ...args] = words;
  if (args.some((word) => /^--(no-daemon|remote)\b/.test(word))) return words;
  const { stdout } = spawnSync(program, ["--help"], { env, encoding: "utf8", timeout: 10 * SECOND });
  return stdout?.includes("--no-daemon") ? [program, "--no-daemon", ...args] : words;
}
