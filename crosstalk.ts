#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * crosstalk: one install, one name and one command for a team of coding agents.
 *
 * It owns no message format. Its hook serves the parts of comms, chute and watch-hooks in one process, most of its
 * commands are theirs, and called by one of their names it is that program. Hooks start it at every tool call, so
 * each command loads only its own code.
 */

import { hookCommands } from "./lib/agents/commands.ts";
import { shimCommand } from "./lib/agents/shim-command.ts";
import { currentFolder } from "./lib/base/checkout.ts";
import type { Program } from "./lib/base/command.ts";
import { command } from "./lib/base/command.ts";
import { oneLine } from "./lib/base/display.ts";
import { namesCalledBy } from "./lib/base/executables.ts";
import { actAs } from "./lib/base/launch.ts";
import { print } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import type { ToolCall } from "./lib/clients/host.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "./lib/relay/flags.ts";
import { AS_FLAG, mailCommands } from "./lib/team/commands.ts";
import { SETUP_COMMANDS } from "./lib/team/setup/commands.ts";
import { VIEW_COMMANDS } from "./lib/view/commands.ts";

const PROGRAMS: Record<string, () => Promise<{ program: Program }>> = {
  comms: () => import("./comms.ts"),
  chute: () => import("./chute.ts"),
  "watch-hooks": () => import("./watch-hooks.ts"),
};

/** The commands that are those of watch-hooks, as they stand. */
const BORROWED = ["claim", "release", "conflicts", "summary", "lock", "unlock", "with-lock", "lost", "restore"];

const loadApp = async () => (await import("./lib/team/app.ts")).CROSSTALK;

const isRoutine = async (call: ToolCall) => (await import("./lib/watch-hooks/routine.ts")).isRoutine(call);

const name = command({
  name: "name",
  summary: "Print your name, or choose one",
  args: { name: { help: "The new name; mail to the old one still arrives", optional: true } },
  flags: { as: AS_FLAG },
  exits: { 0: "Done", 1: "A live agent has that name, or it is none" },
  example: "name lead",
  run: async ({ args, flags, env }) => (await import("./lib/team/naming.ts")).showName(args.name, flags.as, env),
});

const switches = [true, false].map((isOff) =>
  command({
    name: isOff ? "off" : "on",
    summary: isOff
      ? "Silence the hooks in this repository; CROSSTALK=off does so for one session"
      : "Bring the hooks back in this repository",
    example: isOff ? "off" : "on",
    async run() {
      const place = (await import("./lib/agents/place.ts")).setOff(currentFolder(), isOff);
      print(`The hooks are ${isOff ? "off" : "on"} in ${oneLine(place, 1000)}.`);
    },
  }),
);

const relay = command({
  name: "relay",
  summary: "Share channels and this repository's mail with other machines, through a Redis or Valkey server",
  args: RELAY_ARGS,
  flags: {
    pool: {
      type: "string",
      value: "NAME",
      help: "What all the machines call this repository; default: its folder's name",
    },
    channel: { type: "list", value: "NAME", help: "Share only this channel; default: all" },
    ...RELAY_FLAGS,
  },
  exits: RELAY_EXITS,
  example: "relay redis://127.0.0.1:6379",
  run: async ({ args, flags, env }) => (await import("./lib/team/relay.ts")).relayAll({ ...args, ...flags }, env),
});

const mcp = command({
  name: "mcp",
  summary: "Serve the team's commands as MCP tools on standard input and output",
  flags: {
    cwd: { type: "string", value: "DIR", help: "The repository to join, for a client that starts us elsewhere" },
  },
  example: "mcp --cwd ~/src/shop",
  async run({ flags, env }) {
    const { serveMcp } = await import("./lib/mcp/server.ts");
    await serveMcp((await withBorrowed()).commands, flags.cwd ?? currentFolder(), env);
  },
});

const shimsExec = shimCommand(async () => (await import("./lib/team/runner.ts")).execShim);

const own: Program = {
  name: "crosstalk",
  summary: "parallel coding agents see, message and avoid each other",
  commands: [
    ...mailCommands(async () => (await loadApp()).parts),
    ...VIEW_COMMANDS,
    name,
    ...SETUP_COMMANDS,
    ...switches,
    relay,
    mcp,
    shimsExec,
    ...hookCommands("Serve one event of a client, given as JSON on standard input", loadApp, isRoutine),
  ],
  refusalHint: sandboxHint("crosstalk install"),
};

async function withBorrowed(): Promise<Program> {
  const { program } = await import("./watch-hooks.ts");
  const borrowed = program.commands.filter((entry) => BORROWED.includes(entry.name));
  return { ...own, commands: own.commands.toSpliced(own.commands.indexOf(name), 0, ...borrowed) };
}

/** The whole table, which takes loading all three programs. */
export async function wholeProgram(): Promise<Program> {
  const programs = await Promise.all(Object.values(PROGRAMS).map(async (load) => (await load()).program));
  return { ...(await withBorrowed()), programs };
}

/** The program that this is called as, under its own name or one that ends in it, as those of the originals do. */
function calledAs(): string | undefined {
  for (const called of namesCalledBy(process.env)) {
    const name = [own.name, ...Object.keys(PROGRAMS)].find((known) => called.endsWith(known));
    if (name) return name;
  }
  return undefined;
}

async function main(words: string[]): Promise<never> {
  const called = calledAs();
  const role = [called, words[0]].find((word = "") => Object.hasOwn(PROGRAMS, word)) ?? "";
  const load = PROGRAMS[role];
  if (load) {
    actAs(role, role !== called);
    return runProgram((await load()).program, words.slice(role === called ? 0 : 1));
  }
  const isOwn = own.commands.some((entry) => entry.name.split(" ")[0] === words[0]);
  return runProgram(isOwn ? own : await (BORROWED.includes(words[0] ?? "") ? withBorrowed() : wholeProgram()), words);
}

if (import.meta.main) await main(process.argv.slice(2));
