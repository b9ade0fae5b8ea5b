import type { Command } from "../base/command.ts";
import { command } from "../base/command.ts";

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
