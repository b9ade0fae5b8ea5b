#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * comms: group channels for coding agents.
 *
 * A channel is an append-only file of JSON lines, and `channels.json` lists who is in each. Agents join, send and poll;
 * `done` tells them when everyone has finished; people follow along with `watch` and `status`. With its hooks installed,
 * an agent gets its messages in context without polling. The files are those of catalyst-comms. See docs/comms.md.
 */

import { hookCommands } from "./lib/agents/commands.ts";
import { isMigrated } from "./lib/agents/home.ts";
import {
  BODY_FILE_FLAG,
  commandTable,
  DRY_RUN_FLAG,
  JSON_FLAG,
  type Program,
  TIMEOUT_FLAG,
} from "./lib/base/command.ts";
import { Failure } from "./lib/base/errors.ts";
import { readBody } from "./lib/base/input.ts";
import { memoized } from "./lib/base/memo.ts";
import { printJson, printReceipt, warn } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { SECOND } from "./lib/base/time.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import { EVERYONE, type Log, MESSAGE_TYPES, openLog } from "./lib/comms/log.ts";
import { post, readRegistry, requireChannel, type Speaker, withExpiryShown } from "./lib/comms/registry.ts";
import { findSpeaker, joinFromShell } from "./lib/comms/seats.ts";
import { checkChannelName, locateStore } from "./lib/comms/store.ts";
import { installCommands } from "./lib/install/commands.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "./lib/relay/link.ts";

const CHANNEL = { help: "The channel's name" } as const;
const BODY = { help: "The text, taken as it is", verbatim: true, orFlag: "body-file" } as const;
const AS = {
  type: "string",
  value: "NAME",
  help: "Who you are; default: $COMMS_AS, or the name that this session joined with",
} as const;
const TYPE = { value: "TYPE", choices: MESSAGE_TYPES } as const;
const LINEAGE = {
  parent: { type: "string", value: "NAME", help: "The agent that started you" },
  orch: { type: "string", value: "ID", help: "The orchestrator run that you belong to" },
} as const;
const MESSAGE_FLAGS = {
  as: AS,
  re: { type: "string", value: "ID", help: "The message that this replies to" },
  "body-file": BODY_FILE_FLAG,
  ...LINEAGE,
  repo: { type: "string", value: "NAME", env: "REPO", help: "The repository, for the event log" },
} as const;

const loadStatus = () => import("./lib/comms/status.ts");
const loadWaiting = () => import("./lib/comms/waiting.ts");

const { commands, define } = commandTable();

define({
  name: "join",
  summary: "Enter a channel, creating it if need be, and print its log's path",
  args: { channel: { ...CHANNEL, env: "CATALYST_COMMS_CHANNEL" } },
  flags: {
    as: AS,
    ttl: { type: "duration", help: "How long you may be silent before you show as expired; default 10m" },
    capabilities: { type: "string", help: "What you own or can do" },
    topic: { type: "string", help: "What a new channel is for" },
    parent: LINEAGE.parent,
    orch: { ...LINEAGE.orch, env: "COMMS_ORCH" },
  },
  example: "join demo --as alice --ttl 5m",
  run({ args: { channel }, flags, env }) {
    const speaker = requireSpeaker(channel, flags.as, env);
    const ttl = flags.ttl === undefined ? undefined : Math.ceil(flags.ttl / SECOND);
    joinFromShell(speaker, { ...flags, ttl }, env);
    printReceipt(speaker.log.path);
  },
});

define({
  name: "send",
  summary: "Post a message and print its id",
  args: { channel: CHANNEL, body: BODY },
  flags: {
    to: {
      type: "list",
      value: "NAME",
      default: EVERYONE,
      help: "The member that it is for; each gets a message of its own",
    },
    type: { ...TYPE, type: "string", default: "info", help: "What kind of message it is" },
    ...MESSAGE_FLAGS,
  },
  exits: { 0: "Stored", 1: "Nothing was stored" },
  example: "send demo 'is the build green?' --as bob --type question",
  async run({ args, flags: { as, to, type, re, parent, orch, repo, "body-file": file }, env }) {
    const speaker = requireSpeaker(args.channel, as, env);
    const body = args.body ?? readBody(file ?? "-");
    const { messages } = await post(speaker, { type, re, parent, orch, body }, { to, repo });
    printReceipt(messages.map(({ id }) => id).join("\n"));
  },
});

define({
  name: "poll",
  summary: "Print a channel's messages as JSON lines",
  args: { channel: CHANNEL },
  flags: {
    new: { type: "boolean", help: "Only what others sent to you or to all, and you have not read" },
    as: AS,
    since: { type: "integer", min: 0, help: "Skip this many lines of the log" },
    "filter-to": { type: "list", value: "NAME", help: "Only messages to this name or to all" },
    from: { type: "list", value: "NAME", help: "Only messages from this name" },
    type: { ...TYPE, type: "list", help: "Only messages of this type" },
    grep: { type: "string", value: "REGEX", help: "Only messages whose body matches, in any letter case" },
    limit: { type: "integer", min: 0, help: "Stop after this many messages" },
    wait: { type: "boolean", help: "If nothing matches yet, wait for the first that does" },
    follow: { type: "boolean", help: "Keep printing messages as they arrive" },
    timeout: TIMEOUT_FLAG,
  },
  exits: { 0: "Done, with or without messages", 1: "Failed", 124: "The wait timed out" },
  example: "poll demo --as alice --new --wait --timeout 2m",
  async run({ args: { channel }, flags, env }) {
    const log = registeredLog(channel, env);
    const speaker = await (flags.new ? requireSpeaker(channel, flags.as, env) : findSpeaker(log, flags.as, env));
    await (await import("./lib/comms/poll.ts")).poll(log, speaker, flags);
  },
});

define({
  name: "ask",
  summary: "Post a question, wait for the reply and print it",
  args: { channel: CHANNEL, body: BODY },
  flags: {
    to: { type: "list", value: "NAME", required: true, help: "The member to ask, or all; each one named must reply" },
    ...MESSAGE_FLAGS,
    timeout: TIMEOUT_FLAG,
    json: JSON_FLAG,
  },
  exits: {
    0: "Answered",
    1: "Failed or interrupted",
    3: "The one asked is waiting for you; the question stays posted",
    124: "No reply came in time; the question stays posted",
  },
  example: "ask demo 'may I rename readState?' --as bob --to alice --timeout 5m",
  async run({ args, flags: { as, re, parent, orch, "body-file": file, ...flags }, env }) {
    const speaker = requireSpeaker(args.channel, as, env);
    await (await loadWaiting()).ask(speaker, { re, parent, orch, body: args.body ?? readBody(file ?? "-") }, flags);
  },
});

define({
  name: "thread",
  summary: "Show the conversation that a message is part of",
  args: { channel: CHANNEL, id: { help: "Any message in it" } },
  flags: { json: JSON_FLAG },
  example: "thread demo msg-3a21ae91-39ba-4819-8fd4-63d10345d197",
  run: async ({ args, flags, env }) =>
    (await loadStatus()).showThread(registeredLog(args.channel, env), args.id, flags.json),
});

define({
  name: "done",
  summary: "Post that your part is finished, and see whether everyone's is",
  args: { channel: CHANNEL },
  flags: {
    as: AS,
    wait: { type: "boolean", help: "Wait until everyone is done" },
    "ignore-expired": { type: "boolean", help: "Do not wait for members whose TTL has run out" },
    timeout: TIMEOUT_FLAG,
  },
  exits: {
    0: "Everyone is done or has left",
    1: "Still waiting on someone, or failed",
    3: "You were given more work, or another is waiting for you",
    124: "The wait timed out",
  },
  example: "done demo --as alice --wait --timeout 10m",
  async run({ args: { channel }, flags, env }) {
    return (await (await loadWaiting()).finish(requireSpeaker(channel, flags.as, env), flags)) ? 0 : 1;
  },
});

define({
  name: "leave",
  summary: "Step out of a channel, so that nobody waits for you",
  args: { channel: CHANNEL },
  flags: { as: AS },
  example: "leave demo --as bob",
  async run({ args: { channel }, flags, env }) {
    const speaker = requireSpeaker(channel, flags.as, env);
    await post(speaker, { body: "left" }, { change: { status: "left", leftBy: undefined } });
  },
});

define({
  name: "channels",
  summary: "Print the registry of channels and members as JSON",
  flags: { json: { type: "boolean", help: "Accepted for symmetry: the output is always JSON" } },
  example: "channels | jq keys",
  run: ({ env }) => printJson(withExpiryShown(readRegistry(locateStore(env)), Date.now())),
});

define({
  name: "watch",
  summary: "Show the last few messages, then follow the channel",
  args: { channel: CHANNEL },
  flags: {
    "summary-interval": { type: "duration", default: "30s", help: "Time between summary lines; 0 for none" },
    timeout: TIMEOUT_FLAG,
  },
  example: "watch demo",
  run: async ({ args, flags, env }) =>
    (await loadStatus()).watch(registeredLog(args.channel, env), flags["summary-interval"], flags.timeout),
});

define({
  name: "status",
  summary: "Show what needs attention, then every channel or one in detail",
  args: { channel: { ...CHANNEL, optional: true } },
  flags: { json: JSON_FLAG },
  example: "status demo",
  run: async ({ args, flags, env }) => (await loadStatus()).showStatus(locateStore(env), args.channel, flags.json),
});

define({
  name: "gc",
  summary: "Remove quiet channels and old events, and mark expired members as left",
  flags: {
    "older-than": {
      type: "duration",
      unit: "d",
      default: "30d",
      help: "How long a channel must have been quiet; a bare number is days, and 0 removes all",
    },
    "dry-run": DRY_RUN_FLAG,
  },
  example: "gc --older-than 7d --dry-run",
  async run({ flags, env }) {
    printReceipt((await import("./lib/comms/gc.ts")).collect(locateStore(env), flags["older-than"], flags["dry-run"]));
  },
});

define({
  name: "relay",
  summary: "Share channels with other machines through a Redis or Valkey server",
  args: RELAY_ARGS,
  flags: { channel: { type: "list", value: "NAME", help: "Share only this channel; default: all" }, ...RELAY_FLAGS },
  exits: RELAY_EXITS,
  example: "relay redis://127.0.0.1:6379 --channel demo",
  async run({ args, flags, env }) {
    const { runRelay } = await import("./lib/relay/relay.ts");
    const { commsLink } = await import("./lib/comms/relay.ts");
    await runRelay(commsLink(locateStore(env), flags.channel.map(checkChannelName)), { ...args, ...flags });
  },
});

commands.push(...hookCommands(async () => (await import("./lib/comms/part.ts")).COMMS));
commands.push(...installCommands({ program: "comms", folders: (env) => [locateStore(env).root] }));

/** The channel's log, warning once of each damaged line however often it is met. */
function logOf(channel: string, env: NodeJS.ProcessEnv): Log {
  return openLog(locateStore(env), channel, memoized(warn));
}

function registeredLog(channel: string, env: NodeJS.ProcessEnv): Log {
  requireChannel(readRegistry(locateStore(env)), channel);
  return logOf(channel, env);
}

function requireSpeaker(channel: string, as: string | undefined, env: NodeJS.ProcessEnv): Speaker {
  const speaker = findSpeaker(logOf(channel, env), as, env);
  if (!speaker) throw new Failure("Missing --as (or COMMS_AS): the name to act under");
  return speaker;
}

export const program: Program = {
  name: "comms",
  summary: "group channels for coding agents, in append-only files",
  commands,
  prepare: async (env) => isMigrated(env) || (await import("./lib/migrate.ts")).migrate(env),
  refusalHint: sandboxHint("comms install --host codex --writable-root"),
};

if (import.meta.main) await runProgram(program);
