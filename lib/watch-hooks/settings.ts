/** The `MW_*` variables, and the state folder that multi-agent-watch shares. */

import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { DAY, MINUTE, parseDuration } from "../base/time.ts";
import { DEFAULT_HOST } from "../clients/all.ts";

export const PART_NAME = "watch-hooks";

function stateFolder(env: NodeJS.ProcessEnv): string {
  return env.MW_STATE ? resolve(env.MW_STATE) : join(homedir(), ".claude", "state", "multi-agent-watch");
}

export function statePath(...names: string[]): string {
  return join(stateFolder(process.env), ...names);
}

/** A hook must go on, so a value that makes no sense gives way to its default. */
export function readSettings(env: NodeJS.ProcessEnv) {
  return {
    state: stateFolder(env),
    inboxTtlMs: parseDuration(env.MW_INBOX_TTL ?? "") ?? DAY,
    summariser: env.MW_CLAUDE_BIN || DEFAULT_HOST.name,
    model: env.MW_SUMMARY_MODEL || "haiku",
    timeoutMs: parseDuration(env.MW_SUMMARY_TIMEOUT ?? "") ?? 2 * MINUTE,
    refreshes: /^(1|true|yes|on)$/i.test(env.MW_SUMMARY_REFRESH?.trim() ?? ""),
    hosts: (env.MW_SUMMARY_HOSTS || DEFAULT_HOST.name).split(",").map((host) => host.trim().toLowerCase()),
  };
}

export function settingProblems(env: NodeJS.ProcessEnv): string[] {
  return ["MW_STALE_SEC", "MW_INBOX_TTL", "MW_SUMMARY_TIMEOUT"]
    .filter((name) => env[name]?.trim() && parseDuration(env[name]) === undefined)
    .map((name) => `Cannot use ${name}="${env[name]}": expected a number of seconds`);
}

export function logPath(): string {
  return statePath("multi-agent-watch.log");
}
