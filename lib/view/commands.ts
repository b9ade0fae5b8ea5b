/** The commands that show the team. Every hook loads this table, so each command brings its own code. */
import { command, JSON_FLAG } from "../base/command.ts";
import { Failure, hasCode } from "../base/errors.ts";

const ALL_FLAG = { type: "boolean", help: "The whole machine, as outside a repository" } as const;

const status = command({
  name: "status",
  summary: "Show what needs you, then what each agent is doing",
  flags: { all: ALL_FLAG, json: JSON_FLAG, short: { type: "boolean", help: "Print one line, for a status line" } },
  example: "status --all",
  async run({ flags, env }) {
    if (flags.json && flags.short) throw new Failure("Cannot use --short with --json");
    await (await import("./status.ts")).showStatus(flags, env);
  },
});

const top = command({
  name: "top",
  summary: "Watch the team live, and message, visit or restore with one key",
  flags: { all: ALL_FLAG },
  example: "top",
  async run({ flags, env }) {
    const isTerminal = process.stdout.isTTY && process.stdin.isTTY && env.TERM !== "dumb";
    // Some clients give their shell commands a terminal, at which nobody would ever press q.
    const isLive = isTerminal && !(await (await import("../agents/client.ts")).callingHost(env));
    if (isLive) await (await import("./top/top.ts")).runTop(flags.all, env);
    else await (await import("./status.ts")).showStatus({ ...flags, hasTraffic: true }, env);
  },
});

const log = command({
  name: "log",
  summary: "Show what has happened, oldest first",
  flags: {
    since: { type: "duration", help: "Only this far back, such as 2h" },
    agent: { type: "string", value: "NAME", help: "Only what this agent did" },
    follow: { type: "boolean", help: "Go on printing what happens" },
    all: ALL_FLAG,
    json: { ...JSON_FLAG, help: "Print one JSON object a line" },
  },
  example: "log --since 2h --agent lead",
  run: async ({ flags, env }) =>
    (await import("./log.ts")).showLog(flags, env).catch((error) => {
      // A reader such as `head` has seen what it wanted.
      if (!hasCode(error, "EPIPE")) throw error;
    }),
});

export const VIEW_COMMANDS = [status, top, log];
