/** The commands that put crosstalk into the clients, check it, and take it out. */

import { command, JSON_FLAG, PLAN_FLAGS } from "../../base/command.ts";
import { ALL_HOSTS } from "../../clients/all.ts";
import { HOSTS_FLAG } from "../../install/commands.ts";

const ALL_HOSTS_FLAG = { ...HOSTS_FLAG, choices: ALL_HOSTS.map(({ name }) => name) };

const install = command({
  name: "install",
  summary: "Wire every agent client on this machine, for you, once",
  flags: {
    host: ALL_HOSTS_FLAG,
    allow: { type: "boolean", help: "Let agents run the harmless commands, such as send, without a prompt" },
    mcp: { type: "boolean", help: "Also register the MCP server, which works from inside any sandbox" },
    ...PLAN_FLAGS,
  },
  example: "install --allow",
  run: async ({ flags, env }) => (await import("./install.ts")).install(flags, env),
});

const uninstall = command({
  name: "uninstall",
  summary: "Take back everything that install changed; mail and kept work stay",
  flags: { host: ALL_HOSTS_FLAG, ...PLAN_FLAGS },
  example: "uninstall",
  run: async ({ flags, env }) => (await import("./install.ts")).uninstall(flags, env),
});

const doctor = command({
  name: "doctor",
  summary: "Check the install, and name the fix for whatever is wrong",
  flags: { json: JSON_FLAG },
  exits: { 0: "No blocker", 2: "At least one blocker" },
  example: "doctor",
  run: async ({ flags, env }) => (await import("./doctor.ts")).runDoctor(flags.json, env),
});

export const SETUP_COMMANDS = [install, uninstall, doctor];
