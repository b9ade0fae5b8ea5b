/** The commands by which a client calls on a program's parts. Every program has them. */

import { type Command, command } from "../base/command.ts";
import { programName } from "../base/launch.ts";
import { HOST_FLAG, hostNamed } from "../clients/all.ts";
import { PROGRAM_NAMES } from "./home.ts";
import type { LoadApp } from "./part.ts";

export function hookCommands(load: LoadApp): Command[] {
  const hook = command({
    name: "hook",
    summary: "Serve one event of a client, given as JSON on standard input",
    flags: {
      host: HOST_FLAG,
      parts: {
        type: "list",
        value: "PROGRAM",
        choices: PROGRAM_NAMES,
        help: "The programs to serve for; default: this one",
      },
      wait: { type: "boolean", help: "Wait for news and wake the idle session (installed hooks pass this)" },
    },
    exits: { 0: "Always, whatever went wrong", 2: "With --wait: wake the session" },
    example: "hook --host codex < event.json",
    async run({ flags: { host, parts, wait }, env }) {
      const programs = parts.length > 0 ? parts : [programName()];
      return (await import("./hook.ts")).runHook({ host: hostNamed(host), programs, isWaiter: wait, load }, env);
    },
  });
  const wait = command({
    name: "wait",
    hidden: true,
    summary: "Wake an idle agent when it has news; the hook starts this",
    args: { agent: { help: "The agent's id" } },
    example: "wait 01a2acc2",
    run: async ({ args, env }) => (await import("./waiter.ts")).runWaiter(args.agent, load, env),
  });
  return [hook, wait];
}

type Starter = (name: string, folder: string, args: string[], env: NodeJS.ProcessEnv) => Promise<number>;

/** The command that a program's shims run. `load` gives what starts the real client. */
export function shimCommand(load: () => Promise<Starter>): Command {
  return command({
    name: "shims exec",
    summary: "Start the real client on behalf of its shim",
    hidden: true,
    args: { words: { help: "The client's arguments", many: true, optional: true } },
    flags: {
      name: { type: "string", required: true, help: "The shim's name" },
      "shim-dir": { type: "string", value: "DIR", required: true, help: "The folder that holds the shim" },
    },
    example: "shims exec --name gemini --shim-dir ~/bin -- --version",
    run: async ({ flags, args, env }) => (await load())(flags.name, flags["shim-dir"], args.words, env),
  });
}
