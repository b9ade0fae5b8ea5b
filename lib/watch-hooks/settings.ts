import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { homePath } from "../agents/home.ts";
import { describeError, ignoring } from "../base/errors.ts";
import { appendLog } from "../base/files.ts";
import { DAY, MINUTE, parseDuration } from "../base/time.ts";
import { DEFAULT_HOST } from "../clients/all.ts";

export const PART_NAME = "watch-hooks";

const GUARD_MODES = ["pause", "block", "notify", "off"] as const;
const KEEP_MODES = ["shared", "always", "off"] as const;

/** The `MW_*` variables. */
export interface Settings {
  /** The state folder, which multi-agent-watch shares. */
  state: string;
  /** The folder for what only we read, which a sandbox can be granted. It is the state folder if that was moved. */
  own: string;
  staleMs: number;
  inboxTtlMs: number;
  /** How long to wait for a lock. Default: as long as any command does. */
  lockWaitMs?: number;
  isQuiet: boolean;
  guard: (typeof GUARD_MODES)[number];
  keep: (typeof KEEP_MODES)[number];
  summary: { program: string; model: string; timeoutMs: number; refreshes: boolean; hosts: string[] };
  /** Values that made no sense. A hook must go on, so each gave way to its default. */
  problems: string[];
}

export function readSettings(env: NodeJS.ProcessEnv): Settings {
  const problems: string[] = [];
  const parsed = <T>(name: string, expected: string, parse: (text: string) => T | undefined): T | undefined => {
    const text = env[name]?.trim().toLowerCase();
    const value = text ? parse(text) : undefined;
    if (text && value === undefined) problems.push(`Cannot use ${name}="${env[name]}": expected ${expected}`);
    return value;
  };
  const duration = (name: string) => parsed(name, "a number of seconds", parseDuration);
  const isOn = (name: string) => ["1", "true", "yes", "on"].includes(env[name]?.trim().toLowerCase() ?? "");
  const guard = parsed("MW_GUARD", GUARD_MODES.join(", "), (text) => GUARD_MODES.find((mode) => mode === text));

  return {
    state: env.MW_STATE ? resolve(env.MW_STATE) : join(homedir(), ".claude", "state", "multi-agent-watch"),
    own: env.MW_STATE ? resolve(env.MW_STATE) : homePath(PART_NAME),
    staleMs: duration("MW_STALE_SEC") ?? 10 * MINUTE,
    inboxTtlMs: duration("MW_INBOX_TTL") ?? DAY,
    isQuiet: isOn("MW_QUIET"),
    guard: guard ?? "pause",
    keep: parsed("MW_KEEP", KEEP_MODES.join(", "), (text) => KEEP_MODES.find((mode) => mode === text)) ?? "shared",
    summary: {
      program: env.MW_CLAUDE_BIN || DEFAULT_HOST.name,
      model: env.MW_SUMMARY_MODEL || "haiku",
      timeoutMs: duration("MW_SUMMARY_TIMEOUT") ?? 2 * MINUTE,
      refreshes: isOn("MW_SUMMARY_REFRESH"),
      hosts: (env.MW_SUMMARY_HOSTS || DEFAULT_HOST.name).split(",").map((host) => host.trim().toLowerCase()),
    },
    problems,
  };
}

export function logPath({ state }: Settings): string {
  return join(state, "multi-agent-watch.log");
}

/** Adds a line to the log, if it can be written. */
export function log(settings: Settings, text: string): void {
  ignoring(["ENOSPC", "EDQUOT", "EROFS", "EACCES", "EIO"], () => appendLog(logPath(settings), text));
}

/** Runs one of a hook's independent steps. If it fails, the log says why and the other steps still run. */
export function attempt<T>(settings: Settings, step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    log(settings, describeError(error));
    return undefined;
  }
}
