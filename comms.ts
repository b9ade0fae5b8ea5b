#!/usr/bin/env -S bun --no-env-file --config=/dev/null
/**
 * comms: group channels for coding agents.
 *
 * A channel is an append-only file of JSON lines, and `channels.json` lists who is in each. Agents join, send and poll;
 * `done` tells them when everyone has finished; people follow along with `watch` and `status`. With its hooks installed,
 * an agent gets its messages in context without polling. The files are those of catalyst-comms. See docs/comms.md.
 */

import { BODY_FILE_FLAG, command, DRY_RUN_FLAG, JSON_FLAG, type Program, TIMEOUT_FLAG } from "./lib/command.ts";
import { painter } from "./lib/comms/colour.ts";
import { withReading } from "./lib/comms/cursor.ts";
import { awaited, digester, statusOf, threadOf } from "./lib/comms/digest.ts";
import { recordEvent } from "./lib/comms/events.ts";
import { collect } from "./lib/comms/gc.ts";
import { findName, heldSeats, joinFromShell, requireName } from "./lib/comms/identity.ts";
import { type Log, openLog, tailOf } from "./lib/comms/log.ts";
import { keepAlive, type Posted, post } from "./lib/comms/membership.ts";
import { type Draft, EVERYONE, MESSAGE_TYPES } from "./lib/comms/message.ts";
import { filterOf, pollFromLine, pollUnread } from "./lib/comms/poll.ts";
import {
  findChannel,
  type Member,
  newChannel,
  readRegistry,
  requireChannel,
  withExpiryShown,
} from "./lib/comms/registry.ts";
import { renderChannel, renderMessage, renderOverview, renderSummary } from "./lib/comms/render.ts";
import { checkChannelName, locateStore, logPath, type Store } from "./lib/comms/store.ts";
import { stream } from "./lib/comms/stream.ts";
import { oneLine, safeJson, visible } from "./lib/display.ts";
import { describeError, eachReporting, Failure, ignoring, TimedOut } from "./lib/errors.ts";
import { changes, type FollowOptions, stopSignal } from "./lib/follow.ts";
import { sandboxHint } from "./lib/hosts/all.ts";
import { readBody } from "./lib/input.ts";
import { installCommands } from "./lib/install/commands.ts";
import { print, printDiagnostic, printJson, warn } from "./lib/output.ts";
import { runProgram } from "./lib/program.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "./lib/relay/flags.ts";
import { describeRelay, readRelayStatus } from "./lib/relay/status.ts";
import { callingHost } from "./lib/session/client.ts";
import { hookCommands } from "./lib/session/commands.ts";
import { didYouMean } from "./lib/suggest.ts";
import { SECOND } from "./lib/time.ts";

const CHANNEL = { help: "The channel's name" } as const;
const BODY = { help: "The text, taken as it is", verbatim: true, orFlag: "body-file" } as const;
const AS = {
  type: "string",
  value: "NAME",
  help: "Who you are; default: $COMMS_AS, or the name that this session joined with",
} as const;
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

const join = command({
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
  async run({ args: { channel }, flags, env }) {
    const store = locateStore(env);
    const name = await requireName(store, channel, flags.as, env);
    const ttl = flags.ttl === undefined ? undefined : Math.ceil(flags.ttl / SECOND);
    await joinFromShell(store, channel, name, { ...flags, ttl }, env);
    print(logPath(store, channel));
  },
});

const send = command({
  name: "send",
  summary: "Post a message and print its id",
  args: { channel: CHANNEL, body: BODY },
  flags: {
    to: { type: "string", value: "NAME", default: EVERYONE, help: "The member that it is for" },
    type: {
      type: "string",
      value: "TYPE",
      choices: MESSAGE_TYPES,
      default: "info",
      help: "What kind of message it is",
    },
    ...MESSAGE_FLAGS,
  },
  exits: { 0: "Stored", 1: "Nothing was stored" },
  example: 'send demo "is the build green?" --as bob --type question',
  async run({ args, flags: { as, to, type, re, parent, orch, repo, "body-file": file }, env }) {
    const store = locateStore(env);
    const from = await requireName(store, args.channel, as, env);
    const body = args.body ?? readBody(file ?? "-");
    const { message } = await publish(store, args.channel, { from, to, type, re, parent, orch, body }, repo);
    try {
      print(message.id);
    } catch (error) {
      // Exit 1 would make the sender post it again.
      warn(`${message.id} is stored, but its id was not printed: ${describeError(error)}`);
    }
  },
});

const poll = command({
  name: "poll",
  summary: "Print a channel's messages as JSON lines",
  args: { channel: CHANNEL },
  flags: {
    new: { type: "boolean", help: "Only what others sent to you or to all, and you have not read" },
    as: AS,
    since: { type: "integer", min: 0, help: "Skip this many lines of the log" },
    "filter-to": { type: "string", value: "NAME", help: "Only messages to this name or to all" },
    from: { type: "string", value: "NAME", help: "Only messages from this name" },
    type: { type: "list", value: "TYPE", choices: MESSAGE_TYPES, help: "Only messages of this type" },
    grep: { type: "string", value: "REGEX", help: "Only messages whose body matches, in any letter case" },
    limit: { type: "integer", min: 0, help: "Stop after this many messages" },
    wait: { type: "boolean", help: "If nothing matches yet, wait for the first that does" },
    follow: { type: "boolean", help: "Keep printing messages as they arrive" },
    timeout: TIMEOUT_FLAG,
  },
  exits: { 0: "Done, with or without messages", 1: "Failed", 124: "The wait timed out" },
  example: "poll demo --as alice --new --wait --timeout 2m",
  async run({ args: { channel }, flags, env }) {
    const store = locateStore(env);
    const log = registeredLog(store, channel);
    if (flags.new && flags.since !== undefined)
      throw new Failure("Cannot use --since with --new, which keeps its own place");
    const name = await (flags.new ? requireName : findName)(store, channel, flags.as, env);
    const filter = filterOf({ to: flags["filter-to"], types: flags.type, from: flags.from, grep: flags.grep });
    // A host cuts long output, and what it cut would count as read.
    const host = flags.new && !flags.follow ? await callingHost(env) : undefined;
    const onFull = () => printDiagnostic("More messages are waiting: run this again.");
    const matches =
      flags.new && name
        ? pollUnread(store, log, name, filter, host?.shellOutputBytes ?? Infinity, onFull)
        : pollFromLine(log, flags.since ?? 0, filter);

    let remaining = flags.limit ?? Infinity;
    if (!flags.wait && !flags.follow) {
      return ignoring(["EPIPE"], () => {
        for (const lines of matches(remaining)) print(lines.join("\n"));
      });
    }
    await stream(flags.timeout, async (write, follow) => {
      let hasWritten = false;
      for await (const _ of activity(store, channel, name, follow)) {
        for (const lines of matches(remaining)) {
          await write(lines);
          hasWritten = true;
          remaining -= lines.length;
        }
        if (remaining === 0 || (!flags.follow && hasWritten)) return;
      }
    });
  },
});

const ask = command({
  name: "ask",
  summary: "Post a question, wait for the reply and print it",
  args: { channel: CHANNEL, body: BODY },
  flags: {
    to: { type: "string", value: "NAME", required: true, help: "The member to ask, or all" },
    ...MESSAGE_FLAGS,
    timeout: TIMEOUT_FLAG,
    json: JSON_FLAG,
  },
  exits: { 0: "Answered", 1: "Failed or interrupted", 124: "No reply came in time; the question stays posted" },
  example: 'ask demo "may I rename readState?" --as bob --to alice --timeout 5m',
  async run({ args, flags: { as, to, re, parent, orch, repo, "body-file": file, timeout, json }, env }) {
    const store = locateStore(env);
    const from = await requireName(store, args.channel, as, env);
    const draft = { from, to, type: "question", re, parent, orch, body: args.body ?? readBody(file ?? "-") };
    const { message: question, offset } = await publish(store, args.channel, draft, repo);
    const log = reportingLog(store, args.channel);
    const tail = tailOf(log, { from: offset });
    const unanswered = `${question.id} is posted, but has no reply yet`;
    try {
      for await (const _ of activity(store, args.channel, from, { timeoutMs: timeout })) {
        for (const line of tail()) {
          if (line.message.re !== question.id || line.message.from === from) continue;
          print(json ? safeJson(line.message) : visible(line.message.body));
          return withReading(store, log, from, (reading) => reading.commit([line]));
        }
      }
    } catch (error) {
      throw error instanceof TimedOut ? new TimedOut(`${error.message}: ${unanswered}`) : error;
    }
    throw new Failure(`Stopped waiting: ${unanswered}`);
  },
});

const thread = command({
  name: "thread",
  summary: "Show the conversation that a message is part of",
  args: { channel: CHANNEL, id: { help: "Any message in it" } },
  flags: { json: JSON_FLAG },
  example: "thread demo msg-3a21ae91-39ba-4819-8fd4-63d10345d197",
  run({ args, flags, env }) {
    const messages = threadOf(registeredLog(locateStore(env), args.channel), args.id);
    if (messages.length === 0) throw new Failure(`Cannot find the message "${args.id}" in "${args.channel}"`);
    if (flags.json) return printJson(messages);
    const paint = painter(env);
    for (const message of messages) print(renderMessage(message, paint, true));
  },
});

const done = command({
  name: "done",
  summary: "Post that your part is finished, and see whether everyone's is",
  args: { channel: CHANNEL },
  flags: {
    as: AS,
    wait: { type: "boolean", help: "Wait until everyone is done" },
    "ignore-expired": { type: "boolean", help: "Do not wait for members whose TTL has run out" },
    timeout: TIMEOUT_FLAG,
  },
  exits: { 0: "Everyone is done or has left", 1: "Still waiting on someone, or failed", 124: "The wait timed out" },
  example: "done demo --as alice --wait --timeout 10m",
  async run({ args: { channel }, flags, env }) {
    const store = locateStore(env);
    const from = await requireName(store, channel, flags.as, env);
    await publish(store, channel, { from, type: "done", body: "done" }, env.REPO);
    const digest = digester(reportingLog(store, channel));
    const findMissing = () =>
      awaited(requireChannel(readRegistry(store), channel), digest(), Date.now()).filter(
        ({ isExpired }) => !(isExpired && flags["ignore-expired"]),
      );

    let missing = findMissing();
    try {
      for await (const _ of flags.wait && missing.length > 0
        ? activity(store, channel, from, { timeoutMs: flags.timeout })
        : []) {
        missing = findMissing();
        if (missing.length === 0) break;
      }
    } finally {
      const names = (members: typeof missing) => members.map(({ name }) => oneLine(name)).join(" ");
      const expired = missing.filter(({ isExpired }) => isExpired);
      print(missing.length > 0 ? `waiting on: ${names(missing)}` : "quorum reached: everyone is done");
      if (expired.length > 0) warn(`expired: ${names(expired)}; --ignore-expired goes on without them`);
    }
    return missing.length > 0 ? 1 : 0;
  },
});

const leave = command({
  name: "leave",
  summary: "Step out of a channel, so that nobody waits for you",
  args: { channel: CHANNEL },
  flags: { as: AS },
  example: "leave demo --as bob",
  async run({ args: { channel }, flags, env }) {
    const store = locateStore(env);
    const from = await requireName(store, channel, flags.as, env);
    await publish(store, channel, { from, body: "left" }, env.REPO, { status: "left", leftBy: undefined });
  },
});

const channels = command({
  name: "channels",
  summary: "Print the registry of channels and members as JSON",
  flags: { json: { type: "boolean", help: "Accepted for symmetry: the output is always JSON" } },
  example: "channels | jq keys",
  run: ({ env }) => printJson(withExpiryShown(readRegistry(locateStore(env)), Date.now())),
});

const watch = command({
  name: "watch",
  summary: "Show the last few messages, then follow the channel",
  args: { channel: CHANNEL },
  flags: {
    "summary-interval": { type: "duration", default: "30s", help: "Time between summary lines; 0 for none" },
    timeout: TIMEOUT_FLAG,
  },
  example: "watch demo",
  async run({ args: { channel }, flags: { "summary-interval": interval, timeout }, env }) {
    const store = locateStore(env);
    const paint = painter(env);
    const digest = digester(registeredLog(store, channel));
    let summaryAt = interval > 0 ? 0 : Infinity;

    await stream(timeout, async (write, follow) => {
      const lines = digest().recent.map((message) => renderMessage(message, paint));
      for await (const _ of changes([store.logs], { ...follow, rescanMs: Math.min(interval || Infinity, SECOND) })) {
        const totals = digest((message) => lines.push(renderMessage(message, paint)));
        if (performance.now() >= summaryAt) {
          const entry = findChannel(readRegistry(store), channel) ?? newChannel(channel);
          lines.push(renderSummary(entry, totals, paint, Date.now()));
          summaryAt = performance.now() + interval;
        }
        if (lines.length > 0) await write(lines.splice(0));
      }
    });
  },
});

const status = command({
  name: "status",
  summary: "Show what needs attention, then every channel or one in detail",
  args: { channel: { ...CHANNEL, optional: true } },
  flags: { json: JSON_FLAG },
  example: "status demo",
  run({ args, flags, env }) {
    const store = locateStore(env);
    const [registry, held, now] = [readRegistry(store), heldSeats(), Date.now()];
    const inspect = (channel: string) => {
      const heldHere = held.filter((seat) => seat.channel === channel);
      return statusOf(requireChannel(registry, channel), reportingLog(store, channel), heldHere, now);
    };
    const detail = args.channel === undefined ? undefined : inspect(args.channel);
    const all = detail ? [detail] : eachReporting(registry.entries.keys(), inspect, warn);
    const relay = readRelayStatus(store.relay);
    if (flags.json) return printJson(detail ? { ...detail, relay } : all.map((channel) => ({ ...channel, relay })));
    print(detail ? renderChannel(detail, painter(env), now) : renderOverview(all, painter(env), now));
    if (relay) print(`\n${describeRelay(relay)}`);
  },
});

const gc = command({
  name: "gc",
  summary: "Remove quiet channels, and mark expired members as left",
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
  run({ flags: { "older-than": olderThanMs, "dry-run": isDryRun }, env }) {
    const { removed, expired } = collect(locateStore(env), {
      olderThanMs,
      isDryRun,
      startedAt: performance.timeOrigin,
      report: warn,
    });
    const members = expired.map(({ channel, name }) => `${channel}/${name}`).join(" ");
    if (removed.length === 0) print("no channels removed");
    else print(visible(`${isDryRun ? "would remove" : "removed"}: ${removed.join(" ")}`));
    if (members) print(visible(`${isDryRun ? "would mark" : "marked"} as left: ${members}`));
  },
});

const relay = command({
  name: "relay",
  summary: "Share channels with other machines through a Redis or Valkey server",
  args: RELAY_ARGS,
  flags: { channel: { type: "list", value: "NAME", help: "Share only this channel; default: all" }, ...RELAY_FLAGS },
  exits: RELAY_EXITS,
  example: "relay redis://127.0.0.1:6379 --channel demo",
  async run({ args, flags, env }) {
    const [{ runRelay }, { commsLink }] = await Promise.all([
      import("./lib/relay/relay.ts"),
      import("./lib/comms/relay/mapping.ts"),
    ]);
    await runRelay(commsLink(locateStore(env), flags.channel.map(checkChannelName)), { ...args, ...flags });
  },
});

const loadApp = async () => (await import("./lib/comms/part.ts")).COMMS;

/** Posts `draft`, records the event, and warns if nobody is there to read it. */
async function publish(
  store: Store,
  channel: string,
  draft: Draft,
  repository?: string,
  change?: Partial<Member>,
): Promise<Posted> {
  const posted = post(store, channel, draft, change);
  const { to } = posted.message;
  if (
    to !== EVERYONE &&
    !posted.channel.participants.some(({ name, formerly }) => name === to || formerly?.includes(to))
  ) {
    warn(
      `sent, but "${to}" has not joined "${channel}"${didYouMean(
        to,
        posted.channel.participants.map(({ name }) => name),
      )}`,
    );
  }
  await recordEvent(store, posted.message, repository);
  return posted;
}

/** The channel's log, warning once of each damaged line however often it is met. */
function reportingLog(store: Store, channel: string): Log {
  const reported = new Set<string>();
  return openLog(store, channel, (damage) => {
    if (!reported.has(damage)) warn(damage);
    reported.add(damage);
  });
}

function registeredLog(store: Store, channel: string): Log {
  requireChannel(readRegistry(store), channel);
  return reportingLog(store, channel);
}

/** Yields whenever the channel may have changed, by default until a signal or the parent's death. Waiting keeps `name` alive. */
async function* activity(
  store: Store,
  channel: string,
  name: string | undefined,
  options: FollowOptions,
): AsyncGenerator<void> {
  const stop = options.stop ?? stopSignal({ withParent: true });
  for await (const _ of changes([store.logs, store.root], { ...options, stop })) {
    yield;
    if (name) keepAlive(store, channel, name);
  }
}

export const program: Program = {
  name: "comms",
  summary: "group channels for coding agents, in append-only files",
  commands: [
    ...[join, send, poll, ask, thread, done, leave, channels, watch, status, gc, relay],
    ...hookCommands("Give a session its messages; the host runs this, with the event on stdin", loadApp),
    ...installCommands(loadApp),
  ],
  refusalHint: sandboxHint("comms install --host codex --writable-root"),
};

if (import.meta.main) await runProgram(program);
