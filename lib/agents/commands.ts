/** The commands by which clients, and our other programs, call on a program's parts. */
import { type Command, command } from "../base/command.ts";
import { describeError } from "../base/errors.ts";
import { printJson } from "../base/output.ts";
import { HOST_FLAG, hostNamed } from "../clients/all.ts";
import type { AppLoader } from "./hook.ts";

const KEY_ARGUMENT = { session: { help: "The session's key" } } as const;

/** `load` gives the program's app, which its other commands need not pay for. */
export function hookCommands(summary: string, load: AppLoader["load"], isRoutine?: AppLoader["isRoutine"]): Command[] {
  const hook = command({
    name: "hook",
    summary,
    flags: {
      host: HOST_FLAG,
      wait: { type: "boolean", help: "Wait for news and wake the idle session (installed hooks pass this)" },
    },
    exits: { 0: "Always, whatever went wrong", 2: "With --wait: wake the session" },
    example: "hook --host codex < event.json",
    run: async ({ flags, env }) =>
      (await import("./hook.ts")).runHook({ load, isRoutine }, hostNamed(flags.host), flags.wait, env),
  });
  const wait = command({
    name: "wait",
    hidden: true,
    summary: "Wake an idle session when it has news; the hook starts this",
    args: KEY_ARGUMENT,
    example: "wait codex-01a2acc2",
    async run({ args, env }) {
      const [app, agent] = [await load(), (await import("./record.ts")).readAgent(args.session)];
      if (!agent) return;
      const log = (await import("./hook.ts")).loggerOf(app, env, () => agent.cwd);
      await (await import("./waiter.ts")).waitAndWake(app, agent, env, log).catch((error) => log(describeError(error)));
    },
  });
  const look = command({
    name: "look",
    hidden: true,
    summary: "Print what waits for a session; another program's waiter runs this",
    args: KEY_ARGUMENT,
    example: "look codex-01a2acc2",
    async run({ args, env }) {
      const [{ parts }, agent] = [await load(), (await import("./record.ts")).readAgent(args.session)];
      const { lookWith } = await import("./lookouts.ts");
      printJson(agent ? parts.flatMap((part) => lookWith(part, agent, true, env)) : []);
    },
  });
  return [hook, wait, look];
}
