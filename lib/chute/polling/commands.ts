/** The commands for agents that nothing wakes: they look for mail at intervals. */
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { command, JSON_FLAG, QUIET_FLAG } from "../../base/command.ts";
import { visible } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { print, printJson } from "../../base/output.ts";
import { SECOND } from "../../base/time.ts";
import { AGENT_FLAGS, requireActor } from "../agents/identity.ts";
import { requireRegistration } from "../agents/registration.ts";
import { isStrayHook } from "../hook/original-modes.ts";

const INTERVAL_FLAG = {
  type: "duration",
  default: "30s",
  min: 5 * SECOND,
  help: "The time between two polls",
} as const;

export const LAUNCH_FLAGS = {
  interval: INTERVAL_FLAG,
  repo: { type: "string", value: "DIR", help: "Where the agent is started; default: the current folder" },
  command: { type: "string", help: "The shell command that starts it; default: its vendor's client, run headless" },
} as const;
const POLLER_FLAGS = { ...LAUNCH_FLAGS, quiet: QUIET_FLAG, ...AGENT_FLAGS } as const;

export function launchFolder(repo = "."): string {
  if (statSync(repo, { throwIfNoEntry: false })?.isDirectory()) return resolve(repo);
  throw new Failure(`Cannot use "${repo}" for --repo: no such folder`);
}

const selfPoll = command({
  name: "self-poll",
  summary: "Say whether an agent has work, without starting it",
  flags: {
    json: JSON_FLAG,
    "prompt-text": { type: "boolean", help: "Print only a prompt with the next steps" },
    heartbeat: { type: "boolean", help: "Record that this agent is polled for" },
    "heartbeat-interval": INTERVAL_FLAG,
    "heartbeat-method": { type: "string", default: "self-poll", help: "A label for what does the polling" },
    ...AGENT_FLAGS,
  },
  exits: { 0: "No work", 1: "Failed", 2: "There is work" },
  example: "self-poll --as reviewer --json",
  async run({ flags, env }) {
    if (flags.json && flags["prompt-text"]) throw new Failure("Cannot use both --json and --prompt-text");
    const { pool, id } = await requireActor(flags, env);
    const { readStanding, requireLedger } = await import("../mail/standing.ts");
    const { writeHeartbeat } = await import("../agents/heartbeat.ts");
    const { workJson } = await import("./work.ts");
    const standing = readStanding(pool, id);
    requireLedger(standing);
    if (flags.heartbeat) writeHeartbeat(pool, id, flags["heartbeat-method"], flags["heartbeat-interval"]);
    const work = workJson(standing);
    if (flags.json) printJson(work);
    else print(work.recommended_prompt);
    return work.should_wake ? 2 : 0;
  },
});

const pollerRun = command({
  name: "poller run",
  summary: "Start an agent, unattended, whenever it has mail or owes a reply",
  flags: {
    once: { type: "boolean", help: "Poll once, wait for any launch to end, and exit" },
    log: { type: "boolean", help: "Write to the agent's poller.log instead of the terminal" },
    ...POLLER_FLAGS,
  },
  example: "poller run --as reviewer --vendor openai",
  async run({ flags, env }) {
    const actor = await requireActor(flags, env);
    const { launchCommand } = await import("./launch-command.ts");
    const { runPoller } = await import("./poller.ts");
    const launch = { command: launchCommand(actor.pool, actor.id, flags), repo: launchFolder(flags.repo) };
    const output = flags.log ? "log" : flags.quiet ? "quiet" : "terminal";
    await runPoller(actor, { ...launch, intervalMs: flags.interval, isOnce: flags.once, output }, env);
  },
});

const pollerEnsure = command({
  name: "poller ensure",
  summary: "Run a poller in the background, if you allow it and nothing else wakes the agent",
  flags: {
    launch: { type: "boolean", env: "CHUTE_POLLER_LAUNCH", help: "Allow unattended launches; --command does too" },
    ...POLLER_FLAGS,
  },
  example: "poller ensure --as reviewer --launch",
  async run({ flags, env }) {
    const say = (text: string) => (flags.quiet ? undefined : print(text));
    if (!flags.launch && !flags.command)
      return say("No poller was started. To allow unattended launches, add --launch.");
    if (isStrayHook(flags.quiet, flags)) return;
    const actor = await requireActor(flags, env);
    const { launchCommand } = await import("./launch-command.ts");
    const { ensurePoller } = await import("./control.ts");
    const launch = { command: launchCommand(actor.pool, actor.id, flags), repo: launchFolder(flags.repo) };
    say(await ensurePoller(actor, { ...launch, intervalMs: flags.interval }, env));
  },
});

const pollerStatus = command({
  name: "poller status",
  summary: "Say whether an agent is being polled for",
  flags: { json: JSON_FLAG, ...POLLER_FLAGS },
  exits: { 0: "The heartbeat is fresh", 1: "Failed", 2: "It is stale or missing" },
  example: "poller status --as reviewer",
  async run({ flags, env }) {
    const control = await import("./control.ts");
    const status = control.pollerStatus(await requireActor(flags, env));
    const text = status.error ?? `polled by ${status.method} every ${status.interval_seconds}s, last ${status.age} ago`;
    if (flags.json) printJson(status);
    else if (!flags.quiet) print(visible(`${status.agent}: ${text}${status.held ? `\nheld: ${status.held}` : ""}`));
    return status.fresh ? 0 : 2;
  },
});

const pollerStop = command({
  name: "poller stop",
  summary: "End an agent's poller, and any run that it started",
  flags: { quiet: QUIET_FLAG, ...AGENT_FLAGS },
  example: "poller stop --as reviewer",
  async run({ flags, env }) {
    const actor = await requireActor(flags, env);
    const { stopPoller } = await import("./control.ts");
    const wasRunning = await stopPoller(actor);
    if (!flags.quiet) print(wasRunning ? `Stopped the poller of ${actor.id}` : `${actor.id} has no poller`);
  },
});

const watch = command({
  name: "watch",
  summary: "Notify, print or run a command for each new message, consuming none",
  flags: {
    notify: { type: "boolean", help: "Show a desktop notification" },
    print: { type: "boolean", help: "Print a line" },
    exec: {
      type: "string",
      value: "COMMAND",
      help: "Run this, with AGENTCHUTE_MSG_ID, AGENTCHUTE_FROM and AGENTCHUTE_TASK set",
    },
    interval: { type: "duration", default: "10s", min: SECOND, help: "The longest time between two looks" },
    ...AGENT_FLAGS,
  },
  example: "watch --as dana --notify",
  async run({ flags, env }) {
    if (!flags.notify && !flags.print && !flags.exec)
      throw new Failure("Missing an action: --notify, --print or --exec");
    const actor = await requireActor(flags, env);
    requireRegistration(actor.pool, actor.id);
    const { watchInbox } = await import("./watch.ts");
    await watchInbox(actor, flags, flags.interval, env);
  },
});

export const POLLING_COMMANDS = [watch, selfPoll, pollerRun, pollerEnsure, pollerStatus, pollerStop];
