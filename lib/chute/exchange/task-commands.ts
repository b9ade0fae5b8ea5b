/** The commands and flags for tasks, which chute and the front door both have. */

import type { Flags, FlagValues } from "../../base/command.ts";
import { type Command, command, JSON_FLAG } from "../../base/command.ts";
import type { PoolCaller } from "../agents/identity.ts";

export const PROGRESS_FLAGS = {
  working: { type: "boolean", help: "Keep the task open, without waking the asker" },
  blocked: { type: "boolean", help: "Keep it open, and wake the asker: you need something" },
} as const;

/** `tasks` and `cancel`, for whomever `findCaller` makes of a program's own `identityFlags`. */
export function taskCommands<const F extends Flags>(
  identityFlags: F,
  findCaller: (flags: FlagValues<F>, env: NodeJS.ProcessEnv) => PoolCaller | Promise<PoolCaller>,
): Command[] {
  // The compiler cannot see through a spread of a type parameter.
  const inherited = identityFlags as object;
  const callerOf = findCaller as (flags: object, env: object) => Promise<PoolCaller>;
  const tasks = command({
    name: "tasks",
    summary: "List this repository's open asks, with their states",
    flags: { all: { type: "boolean", help: "Also those that are done or cancelled" }, json: JSON_FLAG, ...inherited },
    example: "tasks --all",
    run: async ({ flags, env }) => (await import("./tasks.ts")).printTasks(await callerOf(flags, env), flags),
  });
  const cancel = command({
    name: "cancel",
    summary: "Withdraw an ask, and tell whoever has it",
    args: { id: { help: "The ask's id" }, reason: { help: "Why", many: true, optional: true } },
    flags: { json: JSON_FLAG, ...inherited },
    exits: { 0: "It is cancelled", 1: "It is unknown, done, or another agent's ask" },
    example: "cancel 5c1f09ab 'codex-2 has it now'",
    async run({ args, flags, env }) {
      const { cancelTask } = await import("./tasks.ts");
      await cancelTask(await callerOf(flags, env), args.id, args.reason.join(" "), flags.json, env);
    },
  });
  return [tasks, cancel];
}
