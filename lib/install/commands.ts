/** The `install` and `uninstall` commands of a program that has hooks. */

import { type Command, command, DRY_RUN_FLAG } from "../base/command.ts";
import { HOST_NAMES } from "../clients/all.ts";
import type { Wiring } from "./program.ts";

export const HOSTS_FLAG = {
  type: "list",
  choices: HOST_NAMES,
  help: "The clients to change; default: those on this machine",
} as const;

const TARGET_FLAGS = {
  host: HOSTS_FLAG,
  scope: { type: "string", choices: ["user", "project"], default: "user", help: "Whose settings to change" },
  "dry-run": DRY_RUN_FLAG,
} as const;

export function installCommands(wiring: Wiring): Command[] {
  const install = command({
    name: "install",
    summary: "Add our hooks to the settings of the agent clients",
    flags: {
      ...TARGET_FLAGS,
      "writable-root": { type: "boolean", help: "Add the store to Codex's writable roots without asking" },
    },
    example: "install --host claude,codex --dry-run",
    run: async ({ flags, env }) => (await import("./program.ts")).installProgram(wiring, flags, env),
  });
  const uninstall = command({
    name: "uninstall",
    summary: "Take our entries out of the clients' settings; stored messages stay",
    flags: TARGET_FLAGS,
    example: "uninstall --scope project",
    run: async ({ flags, env }) => (await import("./program.ts")).uninstallProgram(wiring, flags, env),
  });
  return [install, uninstall];
}
