#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * crosstalk: one install, one name and one command for a team of coding agents.
 *
 * It owns no message format. Its hook serves the parts of comms, chute and watch-hooks in one process, most of its
 * commands are theirs, and called by one of their names it is that program. Hooks start it at every tool call, so
 * each command loads only its own code.
 */

import { hookCommands, shimCommand } from "./lib/agents/commands.ts";
import { isMigrated } from "./lib/agents/home.ts";
import { currentFolder } from "./lib/base/checkout.ts";
import { commandTable, JSON_FLAG, PLAN_FLAGS, type Program, TIMEOUT_FLAG } from "./lib/base/command.ts";
import { oneLine } from "./lib/base/display.ts";
import { Failure, hasCode } from "./lib/base/errors.ts";
import { namesCalledBy, runAs } from "./lib/base/launch.ts";
import { print } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { PROGRESS_FLAGS, taskCommands } from "./lib/chute/exchange/task-commands.ts";
import { ALL_HOSTS, sandboxHint } from "./lib/clients/all.ts";
import { HOSTS_FLAG } from "./lib/install/commands.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "./lib/relay/link.ts";

const PROGRAMS: Record<string, () => Promise<{ program: Program }>> = {
  comms: () => import("./comms.ts"),
  chute: () => import("./chute.ts"),
  "watch-hooks": () => import("./watch-hooks.ts"),
};

/** The commands that are those of watch-hooks, as they stand. */
const BORROWED = ["claim", "release", "conflicts", "summary", "lock", "unlock", "with-lock", "lost", "restore"];

const AS_FLAG = {
  type: "string",
  value: "NAME",
  help: "From a plain shell, act as this agent or as a person of this name",
} as const;
const TEXT_ARGUMENT = {
  help: "The message, in single quotes; - reads it from standard input, as with <<'END'",
  many: true,
  verbatim: true,
} as const;

const findCaller = async ({ as }: { as?: string }, env: NodeJS.ProcessEnv) =>
  (await import("./lib/chute/agents/identity.ts")).findMailCaller(as, env);

const { commands, define } = commandTable();

define({
  name: "send",
  summary: "Send a message; a busy agent gets it at its next call, an idle one is woken",
  args: {
    to: { help: "Names with commas between, all, any for the first free agent, or user" },
    text: TEXT_ARGUMENT,
  },
  flags: {
    ask: { type: "boolean", help: "Require a reply" },
    after: { type: "list", value: "ID,ID", help: "Hold it until these tasks are done and landed" },
    "no-wake": { type: "boolean", help: "Let it wait for their next turn" },
    wait: { type: "boolean", help: "With --ask: wait for the answers, and print them" },
    timeout: TIMEOUT_FLAG,
    json: JSON_FLAG,
    as: AS_FLAG,
  },
  exits: {
    0: "Stored for every recipient, and with --wait answered by each",
    1: "Refused or failed",
    3: "Stored, but --wait ended without an answer: a task is blocked, stalled, abandoned, deferred, cancelled or deadlocked, or the wait failed",
    124: "Stored, but --wait saw no answer in time",
  },
  example: "send reviewer 'Is src/parse.ts ready?' --ask",
  run: async ({ args, flags, env }) => (await import("./lib/team/sending.ts")).sendMail(args, flags, env),
});
define({
  name: "inbox",
  summary: "Read your unread mail, and list the asks that you owe",
  flags: { json: JSON_FLAG, as: AS_FLAG },
  example: "inbox",
  async run({ flags, env }) {
    const caller = await findCaller(flags, env);
    await (await import("./lib/team/letters.ts")).readInbox(caller, flags.json, env);
  },
});
define({
  name: "reply",
  summary: "Answer an ask; with no flag, that closes it",
  args: { id: { help: "The ask's id" }, text: TEXT_ARGUMENT },
  flags: { ...PROGRESS_FLAGS, json: JSON_FLAG, as: AS_FLAG },
  example: "reply 5c1f09ab 'Yes, and its tests pass'",
  async run({ args, flags, env }) {
    const { printReceipts, textFrom } = await import("./lib/team/sending.ts");
    const { replyTo } = await import("./lib/team/letters.ts");
    const caller = await findCaller(flags, env);
    printReceipts([await replyTo(caller, args.id, textFrom(args.text), flags, env)], flags.json);
  },
});
commands.push(...taskCommands({ as: AS_FLAG }, findCaller));

define({
  name: "show",
  summary: "Print a task or message, with its replies",
  args: { id: { help: "Its id" } },
  flags: { json: JSON_FLAG, as: AS_FLAG },
  example: "show 5c1f09ab",
  run: async ({ args, flags, env }) =>
    (await import("./lib/team/thread.ts")).showThread(await findCaller(flags, env), args.id, flags.json),
});
define({
  name: "reassign",
  summary: "Hand a task on, with its thread and files",
  args: { id: { help: "The ask's id" }, name: { help: "Who takes it over, or any" } },
  flags: { json: JSON_FLAG, as: AS_FLAG },
  exits: { 0: "It is handed on", 1: "It is unknown, closed, or another agent's ask" },
  example: "reassign 5c1f09ab codex-2",
  async run({ args, flags, env }) {
    const { reassignTask } = await import("./lib/team/reassigning.ts");
    await reassignTask(await findCaller(flags, env), args.id, args.name, flags.json, env);
  },
});

define({
  name: "land",
  summary: "Put a worktree's commits on the trunk, in turn and tested",
  args: { name: { help: "A resting or ended agent, whose worktree to land; default: this worktree", optional: true } },
  flags: {
    test: { type: "string", value: "CMD", help: "The test command; default: git config crosstalk.test" },
    "no-test": { type: "boolean", help: "Land without running tests" },
    timeout: { type: "duration", help: "The tests' time limit; default: git config crosstalk.testTimeout, or 10m" },
    onto: {
      type: "string",
      value: "BRANCH",
      help: "Default: git config crosstalk.trunk, or the main checkout's branch",
    },
    commit: { type: "string", value: "MESSAGE", help: "First commit the uncommitted work" },
    reply: { type: "string", value: "ID", help: "Close this task with the commit" },
    json: JSON_FLAG,
    as: AS_FLAG,
  },
  exits: { 0: "Landed, or nothing to land", 1: "A conflict, failing tests or a refusal; the trunk has not moved" },
  example: "land --reply 5c1f09ab",
  run: async ({ args, flags, env }) => (await import("./lib/team/landing/land.ts")).land(args.name, flags, env),
});

const ALL_FLAG = { type: "boolean", help: "The whole machine, as outside a repository" } as const;

define({
  name: "status",
  summary: "Show what needs you, and who is doing what",
  flags: { all: ALL_FLAG, json: JSON_FLAG, short: { type: "boolean", help: "Print one line, for a status line" } },
  example: "status --all",
  async run({ flags, env }) {
    if (flags.json && flags.short) throw new Failure("Cannot use --short with --json");
    await (await import("./lib/view/status.ts")).showStatus(flags, env);
  },
});

define({
  name: "top",
  summary: "Watch the team live, and message, visit or restore with one key",
  flags: { all: ALL_FLAG },
  example: "top",
  async run({ flags, env }) {
    const isTerminal = process.stdout.isTTY && process.stdin.isTTY && env.TERM !== "dumb";
    // Some clients give their shell commands a terminal, at which nobody would ever press q.
    const isLive = isTerminal && !(await import("./lib/agents/client.ts")).callingHost(env);
    if (isLive) await (await import("./lib/view/top/top.ts")).runTop(flags.all, env);
    else await (await import("./lib/view/status.ts")).showStatus({ ...flags, hasTraffic: true }, env);
  },
});

define({
  name: "log",
  summary: "Show what has happened, oldest first",
  flags: {
    since: { type: "string", value: "TIME", help: "Only from then on: an age such as 2h, a date, or yesterday" },
    grep: { type: "string", value: "TEXT", help: "Only what holds this anywhere in its whole text, in any case" },
    agent: { type: "string", value: "NAME", help: "Only what this agent did" },
    follow: { type: "boolean", help: "Go on printing what happens" },
    all: ALL_FLAG,
    json: { ...JSON_FLAG, help: "Print one JSON object a line" },
  },
  example: "log --since 2h --agent lead",
  run: async ({ flags, env }) =>
    (await import("./lib/view/log.ts")).showLog(flags, env).catch((error) => {
      // A reader such as `head` has seen what it wanted.
      if (!hasCode(error, "EPIPE")) throw error;
    }),
});

define({
  name: "spawn",
  summary: "Start an agent in a new worktree and tmux window, and give it a task",
  args: {
    name: { help: "What to call the agent, its branch and its window" },
    task: { help: "Its task, in single quotes; - reads it from standard input", optional: true },
    args: { help: "For the client; only a person may give them", many: true, optional: true, afterDashes: true },
  },
  flags: {
    client: { type: "string", choices: ALL_HOSTS.map(({ name }) => name), help: "Default: yours, or the only one" },
    model: { type: "string", value: "NAME", help: "The model, as that client spells it" },
    here: { type: "boolean", help: "Share this checkout, and make no worktree" },
    json: JSON_FLAG,
  },
  exits: { 0: "It has joined", 1: "Refused or failed, or it has not joined in 30 s and its window is kept" },
  example: "spawn coupons 'Add coupon codes' --client codex",
  run: async ({ args, flags, env }) => (await import("./lib/team/spawn.ts")).spawnAgent({ ...args, ...flags }, env),
});

define({
  name: "stop",
  summary: "End agents, and remove the worktrees that spawn made if they hold no work",
  args: { names: { help: "The agents; an agent may stop only those that it spawned", many: true } },
  example: "stop coupons vat",
  run: async ({ args, env }) => (await import("./lib/team/stop.ts")).stopAgents(args.names, env),
});

define({
  name: "resume",
  summary: "Reopen ended sessions, each in its own folder and a tmux window",
  args: { names: { help: "The agents", many: true, optional: true } },
  flags: { all: { type: "boolean", help: "Those that were live when the team last ran" } },
  example: "resume --all",
  run: async ({ args, flags, env }) => (await import("./lib/team/resume.ts")).resumeAgents(args.names, flags.all, env),
});

define({
  name: "guide",
  summary: "Print how to lead a team of agents, and how to work in one",
  example: "guide",
  run: async () => print((await import("./lib/team/guide.ts")).GUIDE),
});

const ALL_HOSTS_FLAG = { ...HOSTS_FLAG, choices: ALL_HOSTS.map(({ name }) => name) };

define({
  name: "install",
  summary: "Wire every agent client on this machine, for you, once",
  flags: {
    host: ALL_HOSTS_FLAG,
    allow: { type: "boolean", help: "Let agents run the harmless commands, such as send, without a prompt" },
    mcp: { type: "boolean", help: "Also register the MCP server, which works from inside any sandbox" },
    ...PLAN_FLAGS,
  },
  example: "install --allow",
  run: async ({ flags, env }) => (await import("./lib/team/install.ts")).install(flags, env),
});

define({
  name: "uninstall",
  summary: "Take back everything that install changed; mail and kept work stay",
  flags: { host: ALL_HOSTS_FLAG, ...PLAN_FLAGS },
  example: "uninstall",
  run: async ({ flags, env }) => (await import("./lib/team/install.ts")).uninstall(flags, env),
});

define({
  name: "doctor",
  summary: "Check the install, and name the fix for whatever is wrong",
  flags: { json: JSON_FLAG },
  exits: { 0: "No blocker", 2: "At least one blocker" },
  example: "doctor",
  run: async ({ flags, env }) => (await import("./lib/team/doctor.ts")).runDoctor(flags.json, env),
});

define({
  name: "name",
  summary: "Print your name, or choose one",
  args: { name: { help: "The new name; the old one still works", optional: true } },
  flags: { as: AS_FLAG },
  exits: { 0: "Done", 1: "A live agent has that name, or it is none" },
  example: "name lead",
  run: async ({ args, flags, env }) => (await import("./lib/team/naming.ts")).showName(args.name, flags.as, env),
});

for (const isOff of [true, false]) {
  define({
    name: isOff ? "off" : "on",
    summary: isOff
      ? "Silence the hooks in this repository; CROSSTALK=off does so for one session"
      : "Bring the hooks back in this repository",
    example: isOff ? "off" : "on",
    async run() {
      const place = (await import("./lib/agents/place.ts")).setOff(currentFolder(), isOff);
      print(`The hooks are ${isOff ? "off" : "on"} in ${oneLine(place, 1000)}.`);
    },
  });
}

define({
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

define({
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

commands.push(shimCommand(async () => (await import("./lib/team/runner.ts")).execShim));
commands.push(...hookCommands(async (programs) => (await import("./lib/team/app.ts")).loadApp(programs)));

const own: Program = {
  name: "crosstalk",
  summary: "parallel coding agents see, message and avoid each other",
  commands,
  groups: {
    "See the team": "status top log guide",
    "Mail and tasks": "send inbox reply tasks show reassign cancel",
    "Start agents, and land their work": "spawn stop resume land conflicts name summary",
    "Take turns": "with-lock lock unlock claim release",
    "Get work back": "lost restore",
    "Set up": "install doctor uninstall off on",
  },
  prepare: async (env) => isMigrated(env) || (await import("./lib/migrate.ts")).migrate(env),
  refusalHint: sandboxHint("crosstalk install"),
};

async function withBorrowed(): Promise<Program> {
  const { program } = await import("./watch-hooks.ts");
  const borrowed = program.commands.filter((entry) => BORROWED.includes(entry.name));
  return { ...own, commands: [...commands, ...borrowed] };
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

/** Through the front door, a person needs no `--as` for a channel either. */
async function nameThePerson(commandName: string, env: NodeJS.ProcessEnv): Promise<void> {
  const { callingHost } = await import("./lib/agents/client.ts");
  const { personsName } = await import("./lib/agents/names.ts");
  if (!["hook", "wait"].includes(commandName) && !callingHost(env)) env.COMMS_AS ||= personsName(env);
}

async function main(words: string[]): Promise<never> {
  const called = calledAs();
  const role = [called, words[0]].find((word = "") => Object.hasOwn(PROGRAMS, word)) ?? "";
  const load = PROGRAMS[role];
  if (load) {
    runAs(role, [role]);
    if (role === "comms" && role !== called) await nameThePerson(words[1] ?? "", process.env);
    return runProgram((await load()).program, words.slice(role === called ? 0 : 1));
  }
  const isOwn = own.commands.some((entry) => entry.name.split(" ")[0] === words[0]);
  return runProgram(isOwn ? own : await (BORROWED.includes(words[0] ?? "") ? withBorrowed() : wholeProgram()), words);
}

if (import.meta.main) await main(process.argv.slice(2));
