#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * chute: mail between coding agents. Each agent has an inbox of Markdown files in a pool that the project shares, and an
 * ask binds its reader to reply or defer before it may finish. It shares a pool with agentchute 0.3.5 and 1.6.1.
 *
 * Agents run `send` constantly, so only its code is imported up front. Other handlers load theirs when called.
 */

import { hookCommands } from "./lib/agents/commands.ts";
import { command, DRY_RUN_FLAG, JSON_FLAG, type Program, TIMEOUT_FLAG } from "./lib/base/command.ts";
import { counted, safeJson, table } from "./lib/base/display.ts";
import { describeError, Failure } from "./lib/base/errors.ts";
import { print, printDiagnostic, printJson, warn } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { printReceipt } from "./lib/base/receipt.ts";
import { formatAge } from "./lib/base/time.ts";
import { AGENT_FLAGS, findIdentity, requireActor } from "./lib/chute/agents/identity.ts";
import { idNamed, markSeen, requireRegistration } from "./lib/chute/agents/registration.ts";
import { COMPOSE_EXITS, COMPOSE_FLAGS, checkWaitFlags, compose } from "./lib/chute/compose.ts";
import { hookFlag, isJsonHook, isStrayHook, printHookContext } from "./lib/chute/hook/original-modes.ts";
import { POOL_FLAGS, requirePool } from "./lib/chute/pool/discovery.ts";
import { RELAY_COMMAND } from "./lib/chute/relay/command.ts";
import { ACK_COMMANDS } from "./lib/chute/setup/ack-commands.ts";
import { SETUP_COMMANDS } from "./lib/chute/setup/commands.ts";
import { ENROLMENT_COMMANDS } from "./lib/chute/setup/enrol-commands.ts";
import { WAKE_COMMANDS } from "./lib/chute/wake/commands.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import { PROGRESS_FLAGS, taskCommands } from "./lib/team/commands.ts";

const send = command({
  name: "send",
  summary: "Put a message in another agent's inbox",
  flags: {
    to: {
      type: "list",
      value: "ID",
      required: true,
      help: "The agent that receives it; with several, --json prints an array",
    },
    "reply-to": { type: "string", value: "MESSAGE", help: "The id of the message that this answers" },
    ...COMPOSE_FLAGS,
    from: { type: "string", value: "ID", help: "The same as --as" },
  },
  exits: COMPOSE_EXITS,
  example: "send --to reviewer --task 'review the parser' --ask --body 'It is in src/parse.ts'",
  async run({ flags, env }) {
    const actor = await requireActor({ ...flags, as: flags.from || flags.as }, env);
    const recipients = flags.to.flatMap((list) => list.split(",")).map((name) => idNamed(actor.pool, name.trim()));
    await compose(actor, [...new Set(recipients)], { inReplyTo: flags["reply-to"] }, flags, env);
  },
});

const check = command({
  name: "check",
  summary: "Read your mail, oldest first, and archive it",
  flags: {
    limit: { type: "integer", help: "Read at most this many messages" },
    "no-archive": { type: "boolean", help: "Show mail and leave it unread" },
    wait: { type: "boolean", help: "If there is no mail, wait for some" },
    timeout: TIMEOUT_FLAG,
    all: { type: "boolean", help: "Print more than an agent's shell tool would show, as into a file or a pipe" },
    json: JSON_FLAG,
    ...AGENT_FLAGS,
  },
  exits: { 0: "Done, with or without mail", 1: "Failed; no mail is lost", 124: "--wait saw no mail in time" },
  example: "check",
  async run({ flags, env }) {
    checkWaitFlags(flags);
    const actor = await requireActor(flags, env);
    const { checkMail, waitForMail } = await import("./lib/chute/exchange/check.ts");
    const { letterOutlet, outputBudget } = await import("./lib/chute/view/letters.ts");
    const isPeek = flags["no-archive"];
    const budget = flags.all ? Infinity : await outputBudget(env);
    const outlet = letterOutlet({ isJson: flags.json, budget, offersReply: !isPeek });
    const selection = { isPeek, limit: (flags.limit ?? 0) > 0 ? flags.limit : undefined };
    const batch = flags.wait
      ? await waitForMail(actor, outlet, selection, flags.timeout, env)
      : await checkMail(actor, outlet, selection, env);

    const note = flags.json ? printDiagnostic : print;
    // A second look without archiving would only show the same messages.
    const advice = isPeek ? 'run "chute check" without --no-archive' : 'run "chute check" again';
    if (batch?.remaining) note(`${counted(batch.remaining, "more message")} to read: ${advice}.`);
    else if (batch?.shown === 0 && !flags.json) print("No unread mail.");
    // Every reader stands in for a watchdog.
    const { pokeIdlePeers } = await import("./lib/chute/wake/watchdog.ts");
    if (!isPeek)
      await pokeIdlePeers(actor, env).catch((error) => warn(`Idle peers were not poked. ${describeError(error)}`));
  },
});

const reply = command({
  name: "reply",
  summary: "Answer a message that you have read, settling any reply that you owe",
  args: { message: { help: "Its id or its file name" } },
  flags: {
    ...COMPOSE_FLAGS,
    ...PROGRESS_FLAGS,
    to: { type: "list", value: "ID", help: "Its sender, if two used the same id" },
  },
  exits: COMPOSE_EXITS,
  example: "reply 2030-01-31T09:00:00.000001Z --status signoff --body 'Looks right'",
  async run({ flags, args, env }) {
    const actor = await requireActor(flags, env);
    const { findReceived } = await import("./lib/chute/mail/history.ts");
    if (new Set(flags.to).size > 1)
      throw new Failure('Cannot reply to several agents; use "chute send" for the others');
    const original = findReceived(actor.pool, actor.id, args.message, flags.to[0]);
    const progress = (await import("./lib/chute/tasks/progress.ts")).chooseProgress(actor, original, flags);
    await compose(actor, [original.from], { inReplyTo: original.id, progress }, flags, env);
  },
});

const defer = command({
  name: "defer",
  summary: "Put off a reply that you owe, and tell the asker why",
  args: { message: { help: "The ask's id or file name", orFlag: "message" } },
  flags: {
    message: { type: "string", value: "MESSAGE", help: "The same as the argument" },
    reason: { type: "string", required: true, help: "Why the answer must wait" },
    until: { type: "string", value: "WHEN", help: "When to expect it: a duration, or an RFC 3339 time" },
    ...AGENT_FLAGS,
  },
  example: "defer 2030-01-31T09:00:00.000001Z --reason 'waiting for CI' --until 2h",
  async run({ flags, args, env }) {
    const { deferReply } = await import("./lib/chute/exchange/defer.ts");
    const ask = await deferReply(await requireActor(flags, env), args.message ?? flags.message ?? "", flags, env);
    printReceipt(`Deferred the reply to ${ask.from}`);
  },
});

const pending = command({
  name: "pending",
  summary: "List your unread mail and the replies that you owe, changing nothing",
  flags: {
    "fail-if-any": { type: "boolean", help: "Exit 2 if anything waits" },
    "show-body": { type: "boolean", help: "Include each message's text" },
    "stale-after": { type: "duration", help: "Mark mail older than this" },
    json: JSON_FLAG,
    "claude-hook": hookFlag("Claude Code", "UserPromptSubmit"),
    "codex-hook": hookFlag("Codex", "UserPromptSubmit"),
    ...AGENT_FLAGS,
  },
  exits: { 0: "Listed", 1: "Failed", 2: "With --fail-if-any: unread mail, a reply owed, or no registration" },
  example: "pending --json",
  async run({ flags, env }) {
    const isHook = [flags["claude-hook"], flags["codex-hook"]].includes("UserPromptSubmit");
    if (isStrayHook(isHook || isJsonHook(flags), flags)) return 0;
    const { pool, id } = await requireActor(flags, env);
    const { readStanding, requireLedger } = await import("./lib/chute/mail/standing.ts");
    const { briefingJson, briefingText } = await import("./lib/chute/view/briefing.ts");
    const standing = readStanding(pool, id);
    const options = { showsBodies: flags["show-body"] && !isHook, staleAfterMs: flags["stale-after"] };
    const text = () => briefingText(standing, options) || "No unread mail, and no reply owed.";
    if (isHook) return printHookContext("UserPromptSubmit", text());

    requireLedger(standing);
    if (flags.json) printJson(briefingJson(standing, options));
    else print(text());
    return flags["fail-if-any"] && (standing.needsBoot || standing.unread.length + standing.owed.length > 0) ? 2 : 0;
  },
});

const gate = command({
  name: "gate",
  summary: "Refuse to go on while mail is unread or a reply is owed",
  flags: {
    before: {
      type: "string",
      value: "PHASE",
      choices: ["consensus", "commit", "release", "finish", "continue"],
      required: true,
      help: "What the agent is about to do",
    },
    "require-confirm": { type: "boolean", help: "With --ack-stale-reg: let a stale registration pass" },
    "ack-stale-reg": { type: "boolean", help: "With --require-confirm: let a stale registration pass" },
    json: JSON_FLAG,
    "codex-hook": hookFlag("Codex", "Stop"),
    "gemini-hook": hookFlag("Gemini CLI", "AfterAgent"),
    ...AGENT_FLAGS,
  },
  exits: { 0: "Clear", 1: "Failed", 2: "Blocked, with the reasons on stderr" },
  example: "gate --before finish",
  async run({ flags, env }) {
    const [isCodex, isGemini] = [flags["codex-hook"] === "Stop", flags["gemini-hook"] === "AfterAgent"];
    if (isStrayHook(isCodex || isGemini || isJsonHook(flags), flags)) return 0;
    const { judge, refusalOf } = await import("./lib/chute/exchange/gate.ts");
    const acceptsStale = flags["require-confirm"] && flags["ack-stale-reg"];
    const verdict = await judge(await requireActor(flags, env), flags.before, acceptsStale, env);
    const reason = refusalOf(verdict);

    if (isCodex) return reason ? print(safeJson({ decision: "block", reason })) : 0;
    if (isGemini) return print(safeJson({ decision: reason ? "deny" : "allow", reason }));
    if (flags.json) printJson(verdict);
    else verdict.warnings?.forEach(warn);
    if (reason) printDiagnostic(reason);
    else if (!flags.json) print(`Clear to ${flags.before}.`);
    return reason ? 2 : 0;
  },
});

const sent = command({
  name: "sent",
  summary: "Show each of your asks as unread, read, replied, deferred or cancelled",
  flags: { open: { type: "boolean", help: "Leave out those that were replied to" }, json: JSON_FLAG, ...AGENT_FLAGS },
  example: "sent --open",
  async run({ flags, env }) {
    const { pool, id } = await requireActor(flags, env);
    const { sentJson, tasksAskedBy } = await import("./lib/chute/tasks/list.ts");
    const asks = tasksAskedBy({ pool, id }, { isAll: true, report: warn })
      .map(sentJson)
      .filter(({ state }) => !flags.open || (state !== "replied" && state !== "cancelled"));
    for (const { to, message_id } of asks.filter(({ set_aside }) => set_aside)) {
      warn(`${to} could not parse ${message_id} and set it aside; send it again`);
    }
    if (flags.json) return printJson(asks);
    const rows = asks.map((ask) => [
      ask.state,
      ask.to,
      formatAge(Date.now() - Date.parse(ask.sent_at)),
      ask.task || ask.title || "",
      ask.message_id,
    ]);
    print(rows.length > 0 ? table([["STATE", "TO", "AGE", "TASK", "MESSAGE"], ...rows]) : "No asks.");
  },
});

const log = command({
  name: "log",
  summary: "Show mail that you have already read",
  flags: {
    last: { type: "boolean", help: "Only what your last check took" },
    thread: { type: "string", value: "MESSAGE", help: "Only the conversation that this message is part of" },
    grep: { type: "string", help: "Only mail with this in its sender, task or body, in any letter case" },
    json: JSON_FLAG,
    ...AGENT_FLAGS,
  },
  example: "log --last",
  async run({ flags, env }) {
    const { pool, id } = await requireActor(flags, env);
    const { searchHistory } = await import("./lib/chute/mail/history.ts");
    const { letterOutlet } = await import("./lib/chute/view/letters.ts");
    const outlet = letterOutlet({ isJson: flags.json, offersReply: false });
    let count = 0;
    for (const found of searchHistory(pool, id, flags)) {
      outlet.prepare({ ...found, isRedelivered: false })?.();
      count++;
    }
    outlet.close();
    if (count === 0 && !flags.json) print("No such mail in the archive.");
  },
});

const status = command({
  name: "status",
  summary: "Show every agent in the pool, with its unread mail and the replies that it owes",
  flags: {
    follow: { type: "boolean", help: "Keep showing changes; with --json, one line for each" },
    json: JSON_FLAG,
    ...AGENT_FLAGS,
  },
  example: "status --follow",
  async run({ flags, env }) {
    const pool = requirePool(flags);
    const id = await findIdentity(pool, flags, env);
    if (id) markSeen(pool, requireRegistration(pool, id));
    const { followStatus, statusJson, statusText } = await import("./lib/chute/view/status.ts");
    if (flags.follow) await followStatus(pool, flags.json);
    else if (flags.json) printJson(statusJson(pool));
    else print(statusText(pool));
  },
});

const gc = command({
  name: "gc",
  summary: "Delete old archived, malformed and temporary files, and long-gone agents; never unread mail",
  flags: {
    "older-than": {
      type: "duration",
      unit: "d",
      default: "30d",
      help: "How long ago mail must have been read, and an agent seen",
    },
    "dry-run": DRY_RUN_FLAG,
    json: JSON_FLAG,
    ...POOL_FLAGS,
  },
  example: "gc --older-than 7d",
  async run({ flags }) {
    const { prune } = await import("./lib/chute/upkeep/prune.ts");
    const pruned = prune(requirePool(flags), { olderThanMs: flags["older-than"] }, flags["dry-run"], warn);
    if (flags.json) return printJson({ ...pruned, agents: pruned.agents || undefined });
    const files = `${pruned.archived} archived, ${pruned.malformed} malformed and ${pruned.temporary} temporary files`;
    print(
      `${flags["dry-run"] ? "Would delete" : "Deleted"} ${files}, the notes of ${counted(pruned.asks, "answered ask")}, and ${counted(pruned.agents, "long-gone agent")}`,
    );
  },
});

export const program: Program = {
  name: "chute",
  summary: "one inbox for each coding agent, as plain files",
  commands: [
    send,
    check,
    reply,
    defer,
    pending,
    gate,
    sent,
    ...taskCommands(AGENT_FLAGS, async (flags, env) =>
      (await import("./lib/chute/agents/member.ts")).findPoolMember(flags, env),
    ),
    log,
    status,
    gc,
    ...ENROLMENT_COMMANDS,
    ...ACK_COMMANDS,
    ...hookCommands(
      "Serve a client's hook event from stdin: enrol the session, announce mail, and guard the end of a turn",
      async () => (await import("./lib/chute/hook/part.ts")).CHUTE,
    ),
    ...WAKE_COMMANDS,
    RELAY_COMMAND,
    ...SETUP_COMMANDS,
  ],
  refusalHint: sandboxHint("chute setup --writable-root"),
};

if (import.meta.main) await runProgram(program);
