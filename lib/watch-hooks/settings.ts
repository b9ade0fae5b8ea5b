import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { logProblem } from "../agents/home.ts";
import { DAY, MINUTE, parseDuration } from "../base/time.ts";
import { DEFAULT_HOST } from "../clients/all.ts";

export const PART_NAME = "watch-hooks";

/** The `MW_*` variables. */
export interface Settings {
  /** The state folder, which multi-agent-watch shares. */
  state: string;

  inboxTtlMs: number;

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
  duration("MW_STALE_SEC");

  return {
    state: env.MW_STATE ? resolve(env.MW_STATE) : join(homedir(), ".claude", "state", "multi-agent-watch"),

    inboxTtlMs: duration("MW_INBOX_TTL") ?? DAY,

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
export function logInState(settings: Settings, text: string): void {
  logProblem(text, () => logPath(settings));
}
