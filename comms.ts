#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * comms: group channels for coding agents.
 *
 * A channel is an append-only file of JSON lines, and `channels.json` lists who is in each. Agents join, send and poll;
 * `done` tells them when everyone has finished; people follow along with `watch` and `status`. With its hooks installed,
 * an agent gets its messages in context without polling. The files are those of catalyst-comms. See docs/comms.md.
 */

import { callingHost } from "./lib/agents/client.ts";
import { hookCommands } from "./lib/agents/commands.ts";
import { isMigrated } from "./lib/agents/home.ts";
import { BODY_FILE_FLAG, command, DRY_RUN_FLAG, JSON_FLAG, type Program, TIMEOUT_FLAG } from "./lib/base/command.ts";
import { didYouMean, oneLine, safeJson, visible } from "./lib/base/display.ts";
import { describeError, eachReporting, Failure, ignoring } from "./lib/base/errors.ts";
import { changes } from "./lib/base/follow.ts";
import { readBody } from "./lib/base/input.ts";
import {
  print,
  printDiagnostic,
  printJson,
  printReceipt,
  requireOutput,
  warn,
  watchAudience,
} from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { SECOND } from "./lib/base/time.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import { withReading } from "./lib/comms/cursor.ts";
import { type awaited, digester, messagesAt, namesOf, statusOf, threadOf } from "./lib/comms/digest.ts";
import { recordEvent } from "./lib/comms/events.ts";
import { collect } from "./lib/comms/gc.ts";
import { type Log, openLog } from "./lib/comms/log.ts";
import { type Draft, EVERYONE, MESSAGE_TYPES } from "./lib/comms/message.ts";
import { countOf, filterOf, pollFromLine, pollUnread, readerOf, stream } from "./lib/comms/poll.ts";
import {
  findChannel,
  type Member,
  newChannel,
  type Posted,
  post,
  readRegistry,
  requireChannel,
  withExpiryShown,
} from "./lib/comms/registry.ts";
import { renderChannel, renderMessage, renderOverview, renderSummary } from "./lib/comms/render.ts";
import { findName, heldSeats, joinFromShell, requireName, trueSender } from "./lib/comms/seats.ts";
import { checkChannelName, locateStore, logPath, type Store } from "./lib/comms/store.ts";
import { activity, awaitQuorum, repliesTo } from "./lib/comms/waiting.ts";
import { installCommands } from "./lib/install/commands.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "./lib/relay/link.ts";
import { describeRelay, readRelayStatus } from "./lib/relay/state.ts";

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
    printReceipt(logPath(store, channel));
  },
});

const send = command({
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
  example: "send demo 'is the build green?' --as bob --type question",
  async run({ args, flags: { as, to, type, re, parent, orch, repo, "body-file": file }, env }) {
    const store = locateStore(env);
    const from = await requireName(store, args.channel, as, env);
    const body = args.body ?? readBody(file ?? "-");
    const { messages } = await publish(store, args.channel, { from, type, re, parent, orch, body }, { to, env, repo });
    printReceipt(messages.map(({ id }) => id).join("\n"));
  },
});

const poll = command({
  name: "poll",
  summary: "Print a channel's messages as JSON lines",
  args: { channel: CHANNEL },
  flags: {
    new: { type: "boolean", help: "Only what others sent to you or to all, and you have not read" },
    as: AS,
    since: { type: "string", value: "N", help: "Skip this many lines of the log" },
    "filter-to": { type: "list", value: "NAME", help: "Only messages to this name or to all" },
    from: { type: "list", value: "NAME", help: "Only messages from this name" },
    type: { type: "list", value: "TYPE", choices: MESSAGE_TYPES, help: "Only messages of this type" },
    grep: { type: "string", value: "REGEX", help: "Only messages whose body matches, in any letter case" },
    limit: { type: "string", value: "N", help: "Stop after this many messages" },
    wait: { type: "boolean", help: "If nothing matches yet, wait for the first that does" },
    follow: { type: "boolean", help: "Keep printing messages as they arrive" },
    timeout: TIMEOUT_FLAG,
  },
  exits: { 0: "Done, with or without messages", 1: "Failed", 124: "The wait timed out" },
  example: "poll demo --as alice --new --wait --timeout 2m",
  async run({ args: { channel }, flags, env }) {
    const store = locateStore(env);
    const log = registeredLog(store, channel);
    const [since, limit] = [countOf("since", flags.since), countOf("limit", flags.limit)];
    if (flags.new && since !== undefined) throw new Failure("Cannot use --since with --new, which keeps its own place");
    const name = await (flags.new ? requireName : findName)(store, channel, flags.as, env);
    const filter = filterOf({ to: flags["filter-to"], types: flags.type, from: flags.from, grep: flags.grep });
    // A host cuts long output, and what it cut would count as read.
    const host = flags.new && !flags.follow ? await callingHost(env) : undefined;
    const onFull = () => printDiagnostic("More messages are waiting: run this again.");
    const matches =
      flags.new && name
        ? pollUnread(store, log, name, filter, host?.shellOutputBytes ?? Infinity, onFull)
        : pollFromLine(log, since ?? 0, filter);

    const reader = await readerOf(channel, env);

    let remaining = limit ?? Infinity;
    if (!flags.wait && !flags.follow) {
      if (flags.new) requireOutput();
      return ignoring(["EPIPE"], () => {
        for (const lines of matches(remaining)) {
          reader.announce();
          print(lines.join("\n"));
        }
      });
    }
    const confirm = flags.new ? watchAudience() : () => {};
    await stream(flags.timeout, async (write, follow) => {
      let hasWritten = false;
      for await (const _ of activity(store, channel, name, follow)) {
        // The parent's death ends a poll, and is no failure.
        if (eachReporting([0], confirm, warn).length === 0) return;
        for (const lines of matches(remaining)) {
          reader.announce();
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
  async run({ args, flags: { as, to, re, parent, orch, repo, "body-file": file, timeout, json }, env }) {
    const [store, confirm, reader] = [locateStore(env), watchAudience(), await readerOf(args.channel, env)];
    const from = await requireName(store, args.channel, as, env);
    const draft = { from, type: "question", re, parent, orch, body: args.body ?? readBody(file ?? "-") };
    const posted = await publish(store, args.channel, draft, { to, env, repo });
    const log = reportingLog(store, args.channel);
    for await (const line of repliesTo({ store, log, name: from, timeoutMs: timeout }, posted, confirm)) {
      const label = posted.messages.length > 1 ? `${oneLine(line.message.from)}: ` : "";
      reader.announce();
      if (!printReceipt(json ? safeJson(line.message) : label + visible(line.message.body))) continue;
      try {
        withReading(store, log, from, (reading) => reading.commit([line]));
      } catch (error) {
        warn(`the reply may be shown again: ${describeError(error)}`);
      }
    }
  },
});

const thread = command({
  name: "thread",
  summary: "Show the conversation that a message is part of",
  args: { channel: CHANNEL, id: { help: "Any message in it" } },
  flags: { json: JSON_FLAG },
  example: "thread demo msg-3a21ae91-39ba-4819-8fd4-63d10345d197",
  async run({ args, flags, env }) {
    const messages = threadOf(registeredLog(locateStore(env), args.channel), args.id);
    if (messages.length === 0) throw new Failure(`Cannot find the message "${args.id}" in "${args.channel}"`);
    const { paint, report } = await readerOf(args.channel, env);
    if (flags.json) printJson(messages);
    else print(report(messages.map((message) => renderMessage(message, paint, true)).join("\n")));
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
  exits: {
    0: "Everyone is done or has left",
    1: "Still waiting on someone, or failed",
    3: "You were given more work, or another is waiting for you",
    124: "The wait timed out",
  },
  example: "done demo --as alice --wait --timeout 10m",
  async run({ args: { channel }, flags, env }) {
    const store = locateStore(env);
    const from = await requireName(store, channel, flags.as, env);
    await publish(store, channel, { from, type: "done", body: "done" }, { env });
    const waiter = { store, log: reportingLog(store, channel), name: from, timeoutMs: flags.timeout };

    let missing: ReturnType<typeof awaited> | undefined;
    try {
      for await (const latest of awaitQuorum(waiter, flags.wait, flags["ignore-expired"])) missing = latest;
    } finally {
      if (missing) reportQuorum(missing);
    }
    return missing?.length === 0 ? 0 : 1;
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
    await publish(store, channel, { from, body: "left" }, { env, change: { status: "left", leftBy: undefined } });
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
    const { paint, report } = await readerOf(channel, env);
    const log = registeredLog(store, channel);
    const digest = digester(log);
    let summaryAt = interval > 0 ? 0 : Infinity;

    await stream(timeout, async (write, follow) => {
      const lines = messagesAt(log, digest().recent).map((message) => renderMessage(message, paint));
      for await (const _ of changes([store.logs], { ...follow, rescanMs: Math.min(interval || Infinity, SECOND) })) {
        const totals = digest((message) => lines.push(renderMessage(message, paint)));
        if (performance.now() >= summaryAt) {
          const entry = findChannel(readRegistry(store), channel) ?? newChannel(channel);
          lines.push(renderSummary(entry, totals, paint, Date.now()));
          summaryAt = performance.now() + interval;
        }
        if (lines.length > 0) await write([report(lines.splice(0).join("\n"))]);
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
  async run({ args, flags, env }) {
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
    const { paint, report } = await readerOf(args.channel, env);
    const text = detail ? renderChannel(detail, paint, now) : renderOverview(all, paint, now);
    print(all.length > 0 ? report(text) : text);
    if (relay) print(`\n${describeRelay(relay)}`);
  },
});

const gc = command({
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
  run({ flags: { "older-than": olderThanMs, "dry-run": isDryRun }, env }) {
    const { removed, expired, months } = collect(locateStore(env), {
      olderThanMs,
      isDryRun,
      startedAt: performance.timeOrigin,
      report: warn,
    });
    const members = expired.map(({ channel, name }) => `${channel}/${name}`).join(" ");
    const [remove, mark] = isDryRun ? ["would remove", "would mark"] : ["removed", "marked"];
    const lines = [
      removed.length > 0 ? `${remove}: ${removed.join(" ")}` : "no channels removed",
      members && `${mark} as left: ${members}`,
      months.length > 0 && `${remove} the events of ${months.join(" ")}`,
    ];
    printReceipt(visible(lines.filter(Boolean).join("\n")));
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
      import("./lib/comms/relay.ts"),
    ]);
    await runRelay(commsLink(locateStore(env), flags.channel.map(checkChannelName)), { ...args, ...flags });
  },
});

/** Posts `draft`, records the event, and warns if nobody is there to read it. */
async function publish(
  store: Store,
  channel: string,
  draft: Draft,
  {
    to = [EVERYONE],
    env,
    repo,
    change,
  }: { to?: string[]; env: NodeJS.ProcessEnv; repo?: string; change?: Partial<Member> },
): Promise<Posted> {
  const sentBy = await trueSender(store, channel, draft.from, env);
  const posted = post(store, channel, { ...draft, sentBy }, to, change);
  const members = posted.channel.participants.flatMap(namesOf);
  for (const message of posted.messages) {
    if (message.to !== EVERYONE && !members.includes(message.to))
      warn(`sent, but "${message.to}" has not joined "${channel}"${didYouMean(message.to, members)}`);
    await recordEvent(store, message, env, repo);
  }
  return posted;
}

function reportQuorum(missing: ReturnType<typeof awaited>): void {
  const names = (members: typeof missing) => members.map(({ name }) => oneLine(name)).join(" ");
  const expired = missing.filter(({ isExpired }) => isExpired);
  printReceipt(missing.length > 0 ? `waiting on: ${names(missing)}` : "quorum reached: everyone is done");
  if (expired.length > 0) warn(`expired: ${names(expired)}; --ignore-expired goes on without them`);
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

export const program: Program = {
  name: "comms",
  summary: "group channels for coding agents, in append-only files",
  commands: [
    ...[join, send, poll, ask, thread, done, leave, channels, watch, status, gc, relay],
    ...hookCommands(async () => (await import("./lib/comms/part.ts")).COMMS),
    ...installCommands({ program: "comms", folders: (env) => [locateStore(env).root] }),
  ],
  prepare: async (env) => isMigrated(env) || (await import("./lib/migrate.ts")).migrate(env),
  refusalHint: sandboxHint("comms install --host codex --writable-root"),
};

if (import.meta.main) await runProgram(program);
