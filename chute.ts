#!/usr/bin/env -S bun --no-env-file --config=/dev/null

/**
 * chute: mail between coding agents. Each agent has an inbox of Markdown files in a pool that the project shares, and an
 * ask binds its reader to reply or defer before it may finish. It shares a pool with agentchute 0.3.5 and 1.6.1.
 *
 * Agents run `send` constantly, so only its code is imported up front. Other handlers load theirs when called.
 */

import { delimiter, resolve } from "node:path";
import { hookCommands, shimCommand } from "./lib/agents/commands.ts";
import { isMigrated } from "./lib/agents/home.ts";
import { currentFolder, findCheckout, realPath } from "./lib/base/checkout.ts";
import {
  type Arguments,
  type Command,
  commandTable,
  DRY_RUN_FLAG,
  type Entry,
  type Flags,
  type FlagValues,
  JSON_FLAG,
  PLAN_FLAGS,
  type Program,
  QUIET_FLAG,
  TIMEOUT_FLAG,
} from "./lib/base/command.ts";
import { counted, oneLine, safeJson, table, visible } from "./lib/base/display.ts";
import { attempt, describeError, Failure, quietly } from "./lib/base/errors.ts";
import { replaceFile } from "./lib/base/files.ts";
import { MIB, readUpTo } from "./lib/base/input.ts";
import { pathFolders } from "./lib/base/launch.ts";
import { print, printDiagnostic, printJson, printReceipt, warn, writeAll } from "./lib/base/output.ts";
import { runProgram } from "./lib/base/program.ts";
import { formatAge, SECOND, timestamp } from "./lib/base/time.ts";
import {
  AGENT_FLAGS,
  findIdentity,
  findPoolCaller,
  type IdentityChoice,
  requireActor,
  requireIdentity,
} from "./lib/chute/agents/identity.ts";
import { beat } from "./lib/chute/agents/presence.ts";
import { idNamed, type Registration, requireRegistration, staySeen, wakeLog } from "./lib/chute/agents/registration.ts";
import type { Actor } from "./lib/chute/agents/sessions.ts";
import { COMPOSE_EXITS, COMPOSE_FLAGS, compose } from "./lib/chute/compose.ts";
import type { Verdict } from "./lib/chute/exchange/gate.ts";
import { checkWaitFlags } from "./lib/chute/exchange/send.ts";
import { PROGRESS_FLAGS, taskCommands } from "./lib/chute/exchange/task-commands.ts";
import { SERVICE_KINDS, WAKE_MODES, wrappersNamed } from "./lib/chute/pool/choices.ts";
import {
  CONTROL_REPO_FLAG,
  choiceFromEnv,
  findPool,
  POOL_FLAGS,
  type PoolChoice,
  requirePool,
} from "./lib/chute/pool/discovery.ts";
import { checkedId } from "./lib/chute/pool/pool.ts";
import { sandboxHint } from "./lib/clients/all.ts";
import type { Consent, Plan } from "./lib/install/plan.ts";
import { RELAY_ARGS, RELAY_EXITS, RELAY_FLAGS } from "./lib/relay/link.ts";

const { commands, define } = commandTable();

type AgentCall<F extends Flags, A extends Arguments> = Parameters<Entry<F & typeof AGENT_FLAGS, A>["run"]>[0];

/** Defines a command that takes `AGENT_FLAGS`, and runs as the `actor` that they lead to. */
function defineForAgent<const F extends Flags, const A extends Arguments = Record<never, never>>(
  entry: Omit<Command, "flags" | "args" | "run"> & {
    flags: F;
    args?: A;
    /** Whether a hook is calling. Those in a user's settings fire in every folder, and outside a pool must do and say nothing. */
    isHook?(flags: AgentCall<F, A>["flags"]): boolean;
    run(call: AgentCall<F, A> & { actor: Actor }): ReturnType<Command["run"]>;
  },
): void {
  function run(call: AgentCall<F, A>) {
    const choice = call.flags as IdentityChoice & PoolChoice;
    if (entry.isHook?.(call.flags) && !findPool(choice)) return 0;
    return entry.run({ ...call, actor: requireActor(choice, call.env) });
  }
  define({ ...entry, flags: { ...entry.flags, ...AGENT_FLAGS }, run });
}

// The hook files of agentchute 0.3.5 call `boot`, `pending` and `gate` in these modes.

function hookFlag(client: string, event: string) {
  return { type: "string", value: event, help: `Answer as a ${client} hook, with exit 0` } as const;
}

/** Whether the flags are those of the hooks that ask for plain JSON: they name a vendor, and never an id. */
function isJsonHook({ json, vendor, as }: IdentityChoice & { json: boolean }): boolean {
  return json && Boolean(vendor) && !as;
}

function isPromptHook(flags: { "claude-hook"?: string; "codex-hook"?: string }): boolean {
  return [flags["claude-hook"], flags["codex-hook"]].includes("UserPromptSubmit");
}

function printHookContext(hookEventName: string, additionalContext: string): void {
  print(safeJson({ hookSpecificOutput: { additionalContext, hookEventName } }));
}

define({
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
    const actor = requireActor({ ...flags, as: flags.from || flags.as }, env);
    const recipients = flags.to.flatMap((list) => list.split(",")).map((name) => idNamed(actor.pool, name.trim()));
    await compose(actor, [...new Set(recipients)], { inReplyTo: flags["reply-to"] }, flags, env);
  },
});

defineForAgent({
  name: "check",
  summary: "Read your mail, oldest first, and archive it",
  flags: {
    limit: { type: "integer", help: "Read at most this many messages" },
    "no-archive": { type: "boolean", help: "Show mail and leave it unread" },
    wait: { type: "boolean", help: "If there is no mail, wait for some" },
    timeout: TIMEOUT_FLAG,
    all: { type: "boolean", help: "Print more than an agent's shell tool would show, as into a file or a pipe" },
    json: JSON_FLAG,
  },
  exits: { 0: "Done, with or without mail", 1: "Failed; no mail is lost", 124: "--wait saw no mail in time" },
  example: "check",
  async run({ flags, actor, env }) {
    checkWaitFlags(flags);
    const { checkMail, waitForMail } = await import("./lib/chute/exchange/check.ts");
    const { chuteLetters, letterOutlet, outputBudget } = await import("./lib/chute/view/letters.ts");
    const isPeek = flags["no-archive"];
    const budget = flags.all ? Infinity : outputBudget(env);
    const outlet = letterOutlet(chuteLetters(!isPeek), flags.json, budget);
    const selection = { isPeek, limit: (flags.limit ?? 0) > 0 ? flags.limit : undefined };
    const batch = flags.wait
      ? await waitForMail(actor, outlet, selection, flags.timeout, env)
      : await checkMail([actor], outlet, selection, env);

    const note = flags.json ? printDiagnostic : print;
    // A second look without archiving would only show the same messages.
    const advice = isPeek ? 'run "chute check" without --no-archive' : 'run "chute check" again';
    if (batch?.remaining) note(`${counted(batch.remaining, "more message")} to read: ${advice}.`);
    else if (batch?.shown === 0 && !flags.json) print("No unread mail.");
    // Every reader stands in for a watchdog.
    const { pokeIdlePeers } = await import("./lib/chute/wake/watchdog.ts");
    if (!isPeek) await pokeIdlePeers(actor, env).catch((error) => warn(`No peer was poked. ${describeError(error)}`));
  },
});

defineForAgent({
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
  async run({ flags, args, actor, env }) {
    const { findReceived } = await import("./lib/chute/mail/history.ts");
    if (new Set(flags.to).size > 1)
      throw new Failure('Cannot reply to several agents; use "chute send" for the others');
    const original = findReceived(actor.pool, actor.id, args.message, flags.to[0]);
    const progress = (await import("./lib/chute/tasks/progress.ts")).chooseProgress(actor, original, flags);
    await compose(actor, [original.from], { inReplyTo: original.id, progress }, flags, env);
  },
});

defineForAgent({
  name: "defer",
  summary: "Put off a reply that you owe, and tell the asker why",
  args: { message: { help: "The ask's id or file name", orFlag: "message" } },
  flags: {
    message: { type: "string", value: "MESSAGE", help: "The same as the argument" },
    reason: { type: "string", required: true, help: "Why the answer must wait" },
    until: { type: "string", value: "WHEN", help: "When to expect it: a duration, or an RFC 3339 time" },
  },
  example: "defer 2030-01-31T09:00:00.000001Z --reason 'waiting for CI' --until 2h",
  async run({ flags, args, actor, env }) {
    const { deferReply } = await import("./lib/chute/exchange/send.ts");
    const ask = await deferReply(actor, args.message ?? flags.message ?? "", flags, env);
    printReceipt(`Deferred the reply to ${ask.from}`);
  },
});

defineForAgent({
  name: "pending",
  summary: "List your unread mail and the replies that you owe, changing nothing",
  flags: {
    "fail-if-any": { type: "boolean", help: "Exit 2 if anything waits" },
    "show-body": { type: "boolean", help: "Include each message's text" },
    "stale-after": { type: "duration", help: "Mark mail older than this" },
    json: JSON_FLAG,
    "claude-hook": hookFlag("Claude Code", "UserPromptSubmit"),
    "codex-hook": hookFlag("Codex", "UserPromptSubmit"),
  },
  exits: { 0: "Listed", 1: "Failed", 2: "With --fail-if-any: unread mail, a reply owed, or no registration" },
  example: "pending --json",
  isHook: (flags) => isPromptHook(flags) || isJsonHook(flags),
  async run({ flags, actor: { pool, id } }) {
    const isHook = isPromptHook(flags);
    const { readMailState, requireLedger } = await import("./lib/chute/mail/state.ts");
    const { briefingJson, briefingText } = await import("./lib/chute/view/briefing.ts");
    const mail = readMailState(pool, id);
    const options = { showsBodies: flags["show-body"] && !isHook, staleAfterMs: flags["stale-after"] };
    const text = () => briefingText(mail, options) || "No unread mail, and no reply owed.";
    if (isHook) return printHookContext("UserPromptSubmit", text());

    requireLedger(mail);
    if (flags.json) printJson(briefingJson(mail, options));
    else print(text());
    return flags["fail-if-any"] && (mail.needsBoot || mail.unread.length + mail.owed.length > 0) ? 2 : 0;
  },
});

const GATE_EXITS = { 0: "Clear", 1: "Failed", 2: "Blocked, with the reasons on stderr" };
const loadGate = () => import("./lib/chute/exchange/gate.ts");

/** Gives the gate's `verdict` in the form that `flags` ask for, and returns the exit code. */
async function reportGate(verdict: Verdict, flags: { json: boolean; "codex-hook"?: string; "gemini-hook"?: string }) {
  const reason = (await loadGate()).refusalOf(verdict);
  if (flags["codex-hook"] === "Stop") return reason ? print(safeJson({ decision: "block", reason })) : 0;
  if (flags["gemini-hook"] === "AfterAgent") return print(safeJson({ decision: reason ? "deny" : "allow", reason }));
  if (flags.json) printJson(verdict);
  else verdict.warnings?.forEach(warn);
  if (reason) printDiagnostic(reason);
  else if (!flags.json) print(`Clear to ${verdict.phase}.`);
  return reason ? 2 : 0;
}

defineForAgent({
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
  },
  exits: GATE_EXITS,
  example: "gate --before finish",
  isHook: (flags) => flags["codex-hook"] === "Stop" || flags["gemini-hook"] === "AfterAgent" || isJsonHook(flags),
  async run({ flags, actor, env }) {
    const acceptsStale = flags["require-confirm"] && flags["ack-stale-reg"];
    return reportGate(await (await loadGate()).judge(actor, flags.before, acceptsStale, env), flags);
  },
});

defineForAgent({
  name: "sent",
  summary: "Show each of your asks as unread, read, replied, deferred or cancelled",
  flags: { open: { type: "boolean", help: "Leave out those that were replied to" }, json: JSON_FLAG },
  example: "sent --open",
  async run({ flags, actor }) {
    const { sentJson, tasksAskedBy } = await import("./lib/chute/tasks/task.ts");
    const asks = tasksAskedBy(actor, { isAll: true, report: warn })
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

commands.push(...taskCommands(AGENT_FLAGS, findPoolCaller));

defineForAgent({
  name: "log",
  summary: "Show mail that you have already read",
  flags: {
    last: { type: "boolean", help: "Only what your last check took" },
    thread: { type: "string", value: "MESSAGE", help: "Only the conversation that this message is part of" },
    grep: { type: "string", help: "Only mail with this in its sender, task or body, in any letter case" },
    json: JSON_FLAG,
  },
  example: "log --last",
  async run({ flags, actor: { pool, id } }) {
    const { searchHistory } = await import("./lib/chute/mail/history.ts");
    const { chuteLetters, letterOutlet } = await import("./lib/chute/view/letters.ts");
    const outlet = letterOutlet(chuteLetters(false), flags.json);
    let count = 0;
    for (const found of searchHistory(pool, id, flags)) {
      outlet.prepare({ ...found, pool, isRedelivered: false })?.();
      count++;
    }
    outlet.close();
    if (count === 0 && !flags.json) print("No such mail in the archive.");
  },
});

define({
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
    const id = findIdentity(pool, flags, env);
    if (id) staySeen(pool, id);
    const { followStatus, statusJson, statusText } = await import("./lib/chute/view/status.ts");
    if (flags.follow) await followStatus(pool, flags.json);
    else if (flags.json) printJson(statusJson(pool));
    else print(statusText(pool));
  },
});

define({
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
    const rest = `the notes of ${counted(pruned.asks, "answered ask")}, and ${counted(pruned.agents, "long-gone agent")}`;
    print(`${flags["dry-run"] ? "Would delete" : "Deleted"} ${files}, ${rest}`);
  },
});

/** Carries out the plan that `fill` makes. */
async function applyPlan(choice: Consent, fill: (plan: Plan) => void): Promise<void> {
  const { carryOut, newPlan } = await import("./lib/install/plan.ts");
  const plan = newPlan();
  fill(plan);
  carryOut(plan, choice);
}

const ENROL_FLAGS = {
  host: { type: "string", value: "NAME", help: "The machine that the agent runs on; default: this one" },
  "wake-method": { type: "string", value: "NAME", help: "How senders wake the agent: tmux or agentchute-run" },
  "wake-target": { type: "string", help: "The tmux pane, or unix:PATH of the runner's socket" },
  bio: { type: "string", help: "What the agent is for, in a line or two for its peers" },
} as const;

const loadAdmission = () => import("./lib/chute/hook/admission.ts");

function describeAgent({ id, vendor, wakeMethod, wakeTarget }: Registration): string {
  return visible(`Registered as ${id} (${vendor})${wakeMethod && `, woken by ${wakeMethod} at ${wakeTarget}`}`);
}

define({
  name: "init",
  summary: "Create a pool in this project, with no hooks",
  flags: {
    namespace: { type: "string", value: "NAME", help: "Keep the pool in .NAME/loop; default: agentchute" },
    ...PLAN_FLAGS,
  },
  example: "init --yes",
  async run({ flags }) {
    const { planInit } = await import("./lib/chute/setup/scaffold.ts");
    const root = findCheckout(currentFolder())?.root ?? currentFolder();
    await applyPlan(flags, (plan) => planInit(plan, root, flags));
  },
});

define({
  name: "prepare-pool",
  summary: "Point other folders at this pool",
  flags: {
    target: { type: "list", value: "DIR", required: true, help: "A folder whose agents are to join" },
    "replace-pointer": { type: "boolean", help: "Replace a pointer to another pool" },
    "update-gitignore": { type: "boolean", help: "Add the pool's ignore rules to a target in git" },
    "control-repo": CONTROL_REPO_FLAG,
    ...PLAN_FLAGS,
  },
  example: "prepare-pool --target ../frontend --yes",
  async run({ flags, env }) {
    const { planTarget } = await import("./lib/chute/setup/scaffold.ts");
    const pool = requirePool({ ...choiceFromEnv(env), ...flags });
    await applyPlan(flags, (plan) => {
      for (const target of new Set(flags.target.map(realPath))) planTarget(plan, pool, target, flags);
    });
  },
});

defineForAgent({
  name: "register",
  summary: "Publish an agent's registration and create its inbox",
  flags: {
    ...ENROL_FLAGS,
    "working-repo": { type: "list", value: "DIR", help: "A repository that the agent works in" },
    announce: { type: "boolean", help: "Introduce the agent to every peer" },
  },
  example: "register --as reviewer --vendor openai --bio 'Reviews diffs'",
  async run({ flags, actor, env }) {
    const { agent } = await (await loadAdmission()).enrolCaller(actor, flags, env);
    print(describeAgent(agent));
    if (!flags.announce) return;
    const { announce } = await import("./lib/chute/exchange/send.ts");
    const { told, problems } = await announce(actor.pool, agent, env);
    problems.forEach(warn);
    print(`Announced to ${counted(told, "peer")}`);
  },
});

defineForAgent({
  name: "boot",
  summary: "Register at the start of a session, and list what waits",
  flags: {
    ...ENROL_FLAGS,
    quiet: QUIET_FLAG,
    json: JSON_FLAG,
    "context-only": { type: "boolean", help: "Answer as a hook in plain text, with exit 0" },
    "codex-hook": hookFlag("Codex", "SessionStart"),
  },
  exits: { 0: "Nothing waits", 1: "Failed", 2: "There is unread mail, or a reply is owed" },
  example: "boot --as reviewer --vendor openai",
  isHook: (flags) => flags["codex-hook"] === "SessionStart" || flags["context-only"],
  async run({ flags, actor, env }) {
    const isCodexHook = flags["codex-hook"] === "SessionStart";
    const isHook = isCodexHook || flags["context-only"];
    const { agent } = await (await loadAdmission()).enrolCaller(actor, flags, env);
    const { readMailState, requireLedger } = await import("./lib/chute/mail/state.ts");
    const { bootJson, briefingText } = await import("./lib/chute/view/briefing.ts");
    const mail = readMailState(actor.pool, actor.id);
    const isBlocked = mail.unread.length + mail.owed.length > 0;
    const text = () => `${describeAgent(agent)}\n${briefingText(mail) || "No unread mail, and no reply owed."}`;

    if (!isHook) requireLedger(mail);
    if (isCodexHook) printHookContext("SessionStart", text());
    else if (flags.json && !isHook) printJson(bootJson(agent, mail, isBlocked));
    else if (isHook || isBlocked || !flags.quiet) print(text());
    return isBlocked && !isHook ? 2 : 0;
  },
});

defineForAgent({
  name: "self-check",
  summary: "Refresh an agent's registration without looking at its mail",
  flags: { ...ENROL_FLAGS, quiet: QUIET_FLAG, json: JSON_FLAG },
  example: "self-check --as reviewer --quiet",
  isHook: (flags) => flags.quiet,
  async run({ flags, actor, env }) {
    const { agent, pane } = await (await loadAdmission()).enrolCaller(actor, flags, env, true);
    if (!flags.json) return flags.quiet ? undefined : print(describeAgent(agent));
    printJson({
      agent: agent.id,
      vendor: agent.vendor,
      host: agent.host || undefined,
      wake_method: agent.wakeMethod,
      wake_target: agent.wakeTarget,
      last_seen: timestamp(agent.lastSeen),
      tmux_pane: env.TMUX_PANE || undefined,
      tmux_pane_reachable: pane !== undefined,
      // agentchute counts here the peers that it deleted after a failed probe. We delete none.
      peer_wake_stale_count: 0,
    });
  },
});

define({
  name: "identity",
  aliases: ["default-id"],
  summary: "Print the id that other commands would act as",
  flags: { ...AGENT_FLAGS, wrapper: { type: "string", value: "NAME", help: "The same as --vendor" } },
  example: "identity --vendor anthropic",
  run({ flags, env }) {
    const choice = { as: flags.as, vendor: flags.vendor ?? flags.wrapper };
    print(visible(requireIdentity(findPool(flags), choice, env)));
  },
});

const loadAcknowledgement = () => import("./lib/chute/mail/acknowledgement.ts");

defineForAgent({
  name: "ack",
  summary: "Archive the mail that agentchute 1.6.1 has shown you, then say whether you may finish",
  flags: { quiet: { type: "boolean", help: "Print nothing, and exit 0" }, json: JSON_FLAG },
  exits: GATE_EXITS,
  example: "ack",
  isHook: (flags) => flags.quiet,
  async run({ flags, actor, env }) {
    const { acknowledge, latchOwner } = await loadAcknowledgement();
    const { judge, refusalOf } = await loadGate();
    if (latchOwner(actor, env) === "own")
      throw new Failure('Cannot ack in a guarded session: its "turn-end" hook does');
    const acked = acknowledge(actor);
    if (flags.quiet) return 0;
    const verdict = await judge(actor, "finish", false, env);
    const { blocked, reasons } = verdict;
    if (flags.json)
      printJson({ agent: actor.id, count: acked.length, acked, gate_clear: !blocked, block_reasons: reasons });
    else print(`Acknowledged ${counted(acked.length, "message")}.`);
    if (blocked) printDiagnostic(refusalOf(verdict) ?? "");
    return blocked ? 2 : 0;
  },
});

defineForAgent({
  name: "turn-end",
  summary: "Refresh the registration, acknowledge mail, and apply the finish gate, as one hook",
  flags: { ...ENROL_FLAGS, json: JSON_FLAG, "codex-hook": hookFlag("Codex", "Stop") },
  exits: GATE_EXITS,
  example: "turn-end --json",
  isHook: (flags) => flags["codex-hook"] === "Stop" || (flags.json && !flags.as),
  async run({ flags, actor, env }) {
    const { acknowledge, latchFile, latchOwner } = await loadAcknowledgement();
    const gate = await loadGate();
    await attempt(warn, async () => (await loadAdmission()).enrolCaller(actor, flags, env, true));
    // What another session was shown must be shown again.
    const latch = latchOwner(actor, env);
    const archived = latch === "other" ? [] : acknowledge(actor);
    if (latch === "own") latchFile.remove(actor);
    const verdict = await gate.judge(actor, "finish", false, env, gate.USUAL_REPLY_MS);
    return reportGate({ ...verdict, ...(archived.length > 0 && { archived }) }, flags);
  },
});

define({
  name: "guard",
  summary: "Deny a tool call that could lose mail that agentchute 1.6.1 has shown and not yet archived",
  flags: {
    "pre-tool-use": { type: "boolean", help: "Required: the event on standard input comes before a tool call" },
    "codex-hook": hookFlag("Codex", "PreToolUse"),
    "gemini-hook": hookFlag("Gemini CLI", "BeforeTool"),
    ...AGENT_FLAGS,
  },
  example: "guard --pre-tool-use",
  async run({ flags, env }) {
    if (!flags["pre-tool-use"]) throw new Failure("Missing --pre-tool-use");
    // Only a session under "agentchute serve" can be guarded, and no failure here may stop a tool.
    const actor = env.AGENTCHUTE_SERVE_TOKEN && quietly(() => requireActor(flags, env));
    if (!actor) return;
    const { isGuardedCall, latchOwner } = await loadAcknowledgement();
    if (latchOwner(actor, env) !== "own" || !isGuardedCall(readUpTo(0, 64 * MIB)?.toString() ?? "")) return;
    const reason = "That command must wait for the end of this turn, which archives the mail that you were shown";
    const denial = { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: reason };
    print(safeJson(flags["gemini-hook"] ? { decision: "block", reason } : { hookSpecificOutput: denial }));
  },
});

commands.push(...hookCommands(async () => (await import("./lib/chute/hook/announcements.ts")).CHUTE));

function patternOf(text: string): RegExp {
  try {
    return new RegExp(`^(?:${text})$`);
  } catch (error) {
    throw new Failure(`Cannot use "${text}" for --ready: ${describeError(error)}`);
  }
}

define({
  name: "run",
  summary: "Start a client on a terminal of ours, and type a cue at its empty prompt when it has mail",
  args: { wrapper: { many: true, help: "The client and its arguments, after --" } },
  flags: {
    ...AGENT_FLAGS,
    as: { type: "string", value: "ID", env: "AGENTCHUTE_AGENT_ID", help: "Its id; default: <client>-<folder>" },
    interval: { type: "duration", default: "5", min: 5 * SECOND, help: "How often the runner records a poll" },
    "interrupt-policy": {
      type: "string",
      choices: ["after-idle", "after-grace", "always"],
      default: "after-idle",
      help: "Whether new mail may stop a working client with Ctrl-C",
    },
    "idle-grace": { type: "duration", default: "2s", min: 1, help: "The quiet that must come before a cue" },
    "busy-grace": { type: "duration", default: "30s", min: 1, help: "How long to wait for a working client" },
    prompt: { type: "string", default: "[agentchute:run] check inbox", help: "The cue" },
    ready: {
      type: "string",
      value: "REGEX",
      help: "What stands before the cursor at an unusual client's empty prompt",
    },
  },
  exits: { 0: "Or whatever the client exits with; 128 plus the signal if one ended it", 1: "It could not be started" },
  example: "run -- gemini",
  async run({ flags, args, env }) {
    const cueing = {
      cue: oneLine(flags.prompt, 4000),
      promptMark: flags.ready === undefined ? undefined : patternOf(flags.ready),
      policy: flags["interrupt-policy"],
      idleGraceMs: flags["idle-grace"],
      busyGraceMs: flags["busy-grace"],
    };
    if (!cueing.cue) throw new Failure("Cannot use an empty --prompt");
    const { runWrapper } = await import("./lib/chute/wake/runner.ts");
    return runWrapper(requirePool(flags), { ...flags, words: args.wrapper, cueing }, env);
  },
});

define({
  name: "watchdog",
  summary: "Keep poking peers that have gone quiet with mail unread",
  flags: {
    as: { type: "string", value: "ID", env: "AGENTCHUTE_AGENT_ID", required: true, help: "Its own registered id" },
    interval: { type: "duration", default: "60", min: SECOND, help: "The time between sweeps" },
    "stale-threshold": { type: "duration", default: "300", help: "How long a peer must have gone unseen" },
    "message-age-threshold": { type: "duration", default: "90", help: "How long its oldest message must have waited" },
    once: { type: "boolean", help: "Sweep once and exit" },
    ...POOL_FLAGS,
  },
  example: "watchdog --as watchdog",
  async run({ flags, env }) {
    const actor = requireActor(flags, env);
    const { changes, stopSignal } = await import("./lib/base/follow.ts");
    const { pokeIdlePeers } = await import("./lib/chute/wake/watchdog.ts");
    for await (const _ of changes([], { stop: stopSignal(), rescanMs: flags.interval })) {
      staySeen(actor.pool, actor.id);
      await pokeIdlePeers(actor, env, flags);
      if (flags.once) return;
    }
  },
});

/** A command that chute starts in the background for itself. Nobody sees its output, so a failure goes to the log. */
function defineHelper(name: string, summary: string, work: (actor: Actor, env: NodeJS.ProcessEnv) => Promise<void>) {
  const run = ({ actor, env }: { actor: Actor; env: NodeJS.ProcessEnv }) =>
    attempt(wakeLog(actor), () => work(actor, env));
  defineForAgent({ name, summary, hidden: true, flags: {}, example: `${name} --as reviewer`, run });
}

defineHelper("cue-pane", "Type cues into an agent's tmux pane", async (actor, env) =>
  (await import("./lib/chute/wake/typist.ts")).cuePane(actor, env),
);
defineHelper("run-ended", "Mark an agent offline after its runner was killed", async (actor) =>
  (await import("./lib/chute/wake/runner.ts")).signOffKilledRunner(actor),
);

define({
  name: "relay",
  summary: "Share this pool with other machines through a Redis or Valkey server",
  args: RELAY_ARGS,
  flags: {
    pool: { type: "string", value: "NAME", required: true, help: "What all the machines call this pool" },
    ...RELAY_FLAGS,
    ...POOL_FLAGS,
  },
  exits: RELAY_EXITS,
  example: "relay redis://127.0.0.1:6379 --pool shop",
  async run({ args, flags, env }) {
    const { runRelay } = await import("./lib/relay/relay.ts");
    const { chuteLink } = await import("./lib/chute/relay/mapping.ts");
    await runRelay(chuteLink(requirePool(flags), flags.pool, env), { ...args, ...flags });
  },
});

const WRAPPER_FLAG = {
  type: "string",
  value: "LIST",
  default: "all",
  help: "claude-code, codex, gemini-cli, or a comma list",
} as const;
const SHIM_DIR_FLAG = { type: "string", value: "DIR", help: "Where shims go; default: ~/.agentchute/bin" } as const;
const HOOK_FLAGS = {
  wrapper: WRAPPER_FLAG,
  scope: { type: "string", choices: ["repo", "user"], default: "repo", help: "The control repo's settings, or yours" },
  "dry-run": DRY_RUN_FLAG,
  ...POOL_FLAGS,
} as const;

define({
  name: "setup",
  summary: "Create the pool, and hook this project's agent clients into it",
  flags: {
    wake: { type: "string", choices: WAKE_MODES, help: "How idle agents are woken; default: as before, or hooks" },
    wrappers: {
      type: "string",
      value: "LIST",
      help: "claude-code, codex, gemini-cli, all or none; default: those found",
    },
    uninstall: { type: "boolean", help: "Take back what setup did; mail stays" },
    "writable-root": { type: "boolean", help: "Let Codex's sandbox write the pool from a worktree, without asking" },
    "shim-dir": SHIM_DIR_FLAG,
    profile: {
      type: "string",
      value: "PATH",
      env: "AGENTCHUTE_PROFILE",
      help: "The shell profile that puts shims on PATH",
    },
    "no-profile": { type: "boolean", help: "Leave the shell profile alone" },
    init: { type: "boolean", help: "Go on in a folder that does not look like a project" },
    "control-repo": { ...CONTROL_REPO_FLAG, help: "Where to set up; default: the top of this repository" },
    ...PLAN_FLAGS,
  },
  example: "setup --yes",
  async run({ flags, env }) {
    const { setUp, uninstall } = await import("./lib/chute/setup/setup.ts");
    await (flags.uninstall ? uninstall : setUp)(flags, env);
  },
});

const INTERVAL_FLAG = {
  type: "duration",
  default: "30s",
  min: 5 * SECOND,
  help: "The time between two polls",
} as const;

const LAUNCH_FLAGS = {
  interval: INTERVAL_FLAG,
  repo: { type: "string", value: "DIR", help: "Where the agent is started; default: the current folder" },
  command: { type: "string", help: "The shell command that starts it; default: its vendor's client, run headless" },
} as const;
const POLLER_FLAGS = { ...LAUNCH_FLAGS, quiet: QUIET_FLAG } as const;
const loadPoller = () => import("./lib/chute/polling/poller.ts");

define({
  name: "doctor",
  summary: "Check the pool, the hooks and an agent, and name the fix for each fault",
  flags: {
    as: { type: "string", value: "ID", env: "AGENTCHUTE_AGENT_ID", help: "The agent to check as well" },
    json: JSON_FLAG,
    "generate-service": {
      type: "string",
      value: "KIND",
      choices: SERVICE_KINDS,
      help: "Print a scheduler's file instead",
    },
    out: { type: "string", value: "PATH", help: "Write the scheduler's file here" },
    vendor: { type: "string", value: "NAME", help: "Whose client the scheduler starts" },
    ...LAUNCH_FLAGS,
    ...POOL_FLAGS,
  },
  exits: { 0: "No blocker, though there may be warnings", 1: "Failed", 2: "There is a blocker" },
  example: "doctor --as reviewer",
  async run({ flags, env }) {
    const id = flags.as ? checkedId(flags.as) : undefined;
    const kind = flags["generate-service"];
    if (!kind) return (await import("./lib/chute/setup/doctor.ts")).diagnose(flags, id, env);
    if (!id) throw new Failure("Missing --as: a service polls for one agent");
    const { launchCommand, launchFolder } = await loadPoller();
    const { serviceText } = await import("./lib/chute/setup/service.ts");
    const repo = launchFolder(flags.repo);
    const pool = findPool(flags) ?? findPool({}, repo);
    const [seconds, searchPath] = [Math.ceil(flags.interval / SECOND), pathFolders(env).join(delimiter)];
    const text = serviceText(kind, { id, pool, repo, command: launchCommand(pool, id, flags), seconds, searchPath });
    if (flags.out) replaceFile(resolve(flags.out), text, { mode: kind === "script" ? 0o700 : 0o600 });
    else writeAll(1, text);
    return 0;
  },
});

async function changeHooks(
  flags: FlagValues<typeof HOOK_FLAGS> & { force?: boolean },
  isWanted: boolean,
  env: NodeJS.ProcessEnv,
) {
  const { planChuteHooks } = await import("./lib/chute/setup/setup.ts");
  const project = flags.scope === "repo" ? requirePool(flags).controlRepo : undefined;
  await applyPlan({ ...flags, yes: true }, (plan) => {
    for (const host of wrappersNamed(flags.wrapper))
      planChuteHooks(plan, { host, project }, isWanted, env, flags.force);
  });
}

define({
  name: "hooks install",
  summary: "Merge chute's hooks into the clients' settings",
  flags: { ...HOOK_FLAGS, force: { type: "boolean", help: "Back up and replace a settings file that does not parse" } },
  example: "hooks install --wrapper codex --scope user",
  run: ({ flags, env }) => changeHooks(flags, true, env),
});

define({
  name: "hooks uninstall",
  summary: "Take chute's hooks out of the clients' settings",
  flags: HOOK_FLAGS,
  example: "hooks uninstall --scope user",
  run: ({ flags, env }) => changeHooks(flags, false, env),
});

/** Writes the shims, or without `install` removes them. */
async function changeShims(flags: { dir?: string; wrapper: string; quiet: boolean }, install?: { force: boolean }) {
  const { planChuteShim, shimDir, shimPaths } = await import("./lib/chute/setup/shims.ts");
  const { planRemoveShim } = await import("./lib/install/shims.ts");
  const folder = shimDir(flags.dir);
  await applyPlan({ ...flags, yes: true }, (plan) => {
    for (const path of shimPaths(folder, wrappersNamed(flags.wrapper))) {
      if (install) planChuteShim(plan, path, install.force);
      else planRemoveShim(plan, path);
    }
    if (install) plan.advice.push(`The shims work once ${folder} is first on PATH.`);
  });
}

define({
  name: "shims install",
  summary: "Write scripts that start each client under the runner when inside a pool",
  flags: {
    dir: SHIM_DIR_FLAG,
    wrapper: WRAPPER_FLAG,
    force: { type: "boolean", help: "Overwrite a script that is not a shim" },
    quiet: QUIET_FLAG,
  },
  example: "shims install --wrapper gemini",
  run: ({ flags }) => changeShims(flags, { force: flags.force }),
});

define({
  name: "shims uninstall",
  summary: "Remove the shims, agentchute's included",
  flags: { dir: SHIM_DIR_FLAG, wrapper: WRAPPER_FLAG, quiet: QUIET_FLAG },
  example: "shims uninstall",
  run: ({ flags }) => changeShims(flags),
});

commands.push(shimCommand(async () => (await import("./lib/chute/setup/shims.ts")).execShim));

defineForAgent({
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
  },
  example: "watch --as dana --notify",
  async run({ flags, actor, env }) {
    if (!flags.notify && !flags.print && !flags.exec)
      throw new Failure("Missing an action: --notify, --print or --exec");
    requireRegistration(actor.pool, actor.id);
    await (await import("./lib/chute/polling/watch.ts")).watchInbox(actor, flags, env);
  },
});

defineForAgent({
  name: "self-poll",
  summary: "Say whether an agent has work, without starting it",
  flags: {
    json: JSON_FLAG,
    "prompt-text": { type: "boolean", help: "Print only a prompt with the next steps" },
    heartbeat: { type: "boolean", help: "Record that this agent is polled for" },
    "heartbeat-interval": INTERVAL_FLAG,
    "heartbeat-method": { type: "string", default: "self-poll", help: "A label for what does the polling" },
  },
  exits: { 0: "No work", 1: "Failed", 2: "There is work" },
  example: "self-poll --as reviewer --json",
  async run({ flags, actor }) {
    if (flags.json && flags["prompt-text"]) throw new Failure("Cannot use both --json and --prompt-text");
    const { readMailState, requireLedger } = await import("./lib/chute/mail/state.ts");
    const mail = readMailState(actor.pool, actor.id);
    requireLedger(mail);
    if (flags.heartbeat) beat(actor, flags["heartbeat-method"], flags["heartbeat-interval"]);
    const work = (await loadPoller()).workJson(mail);
    if (flags.json) printJson(work);
    else print(work.recommended_prompt);
    return work.should_wake ? 2 : 0;
  },
});

defineForAgent({
  name: "poller run",
  summary: "Start an agent, unattended, whenever it has mail or owes a reply",
  flags: {
    once: { type: "boolean", help: "Poll once, wait for any launch to end, and exit" },
    log: { type: "boolean", help: "Write to the agent's poller.log instead of the terminal" },
    ...POLLER_FLAGS,
  },
  example: "poller run --as reviewer --vendor openai",
  run: async ({ flags, actor, env }) => (await loadPoller()).runPoller(actor, flags, env),
});

define({
  name: "poller ensure",
  summary: "Run a poller in the background, if you allow it and nothing else wakes the agent",
  flags: {
    launch: { type: "boolean", env: "CHUTE_POLLER_LAUNCH", help: "Allow unattended launches; --command does too" },
    ...POLLER_FLAGS,
    ...AGENT_FLAGS,
  },
  example: "poller ensure --as reviewer --launch",
  async run({ flags, env }) {
    const say = (text: string) => (flags.quiet ? undefined : print(text));
    if (!flags.launch && !flags.command)
      return say("No poller was started. To allow unattended launches, add --launch.");
    // agentchute's hooks run this in every folder.
    if (flags.quiet && !findPool(flags)) return;
    say(await (await loadPoller()).ensurePoller(requireActor(flags, env), flags, env));
  },
});

defineForAgent({
  name: "poller status",
  summary: "Say whether an agent is being polled for",
  flags: { json: JSON_FLAG, ...POLLER_FLAGS },
  exits: { 0: "The heartbeat is fresh", 1: "Failed", 2: "It is stale or missing" },
  example: "poller status --as reviewer",
  async run({ flags, actor }) {
    const { json, text } = (await loadPoller()).pollerStatus(actor);
    if (flags.json) printJson(json);
    else if (!flags.quiet) print(visible(text));
    return json.fresh ? 0 : 2;
  },
});

defineForAgent({
  name: "poller stop",
  summary: "End an agent's poller, and any run that it started",
  flags: { quiet: QUIET_FLAG },
  example: "poller stop --as reviewer",
  async run({ flags, actor }) {
    const wasRunning = await (await loadPoller()).stopPoller(actor);
    if (!flags.quiet) print(wasRunning ? `Stopped the poller of ${actor.id}` : `${actor.id} has no poller`);
  },
});

export const program: Program = {
  name: "chute",
  summary: "one inbox for each coding agent, as plain files",
  commands,
  prepare: async (env) => isMigrated(env, currentFolder()) || (await import("./lib/migrate.ts")).migrateWithPool(env),
  refusalHint: sandboxHint("chute setup --writable-root"),
};

if (import.meta.main) await runProgram(program);
