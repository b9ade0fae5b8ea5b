/** The front door's commands for mail. They take no path, so that a client can allow them by prefix. */

import type { Flags, FlagValues } from "../base/arguments.ts";
import type { Command } from "../base/command.ts";
import { command, JSON_FLAG, TIMEOUT_FLAG } from "../base/command.ts";
import { Failure } from "../base/errors.ts";
import type { Member } from "../chute/agents/member.ts";
import type { LoadParts, Recipient } from "./addresses.ts";

export const AS_FLAG = {
  type: "string",
  value: "NAME",
  help: "Act as this agent, or as a person of this name",
} as const;
const TEXT_ARGUMENT = {
  help: "The message, in single quotes; - reads it from standard input, as with <<'END'",
  many: true,
  verbatim: true,
} as const;

export const PROGRESS_FLAGS = {
  working: { type: "boolean", help: "Keep the task open, without waking the asker" },
  blocked: { type: "boolean", help: "Keep the task open, and wake the asker: you need something first" },
} as const;

/** `tasks` and `cancel`, for whomever `findCaller` makes of a program's own `identityFlags`. */
export function taskCommands<const F extends Flags>(
  identityFlags: F,
  findCaller: (flags: FlagValues<F>, env: NodeJS.ProcessEnv) => Promise<Member>,
): Command[] {
  // The compiler cannot see through a spread of a type parameter.
  const [inherited, callerOf] = [
    identityFlags as object,
    findCaller as (flags: object, env: object) => Promise<Member>,
  ];
  const tasks = command({
    name: "tasks",
    summary: "List this repository's open asks, with their states",
    flags: { all: { type: "boolean", help: "Also those that are done or cancelled" }, json: JSON_FLAG, ...inherited },
    example: "tasks --all",
    run: async ({ flags, env }) =>
      (await import("../chute/tasks/report.ts")).printTasks(await callerOf(flags, env), flags, env),
  });
  const cancel = command({
    name: "cancel",
    summary: "Withdraw an ask, and tell whoever has it",
    args: { id: { help: "The ask's id" }, reason: { help: "Why", many: true, optional: true } },
    flags: { json: JSON_FLAG, ...inherited },
    exits: { 0: "It is cancelled", 1: "It is unknown, done, or another agent's ask" },
    example: "cancel 5c1f09ab 'codex-2 has it now'",
    async run({ args, flags, env }) {
      const { cancelTask } = await import("../chute/tasks/cancel.ts");
      await cancelTask(await callerOf(flags, env), args.id, args.reason.join(" "), flags.json, env);
    },
  });
  return [tasks, cancel];
}

/** `load` gives the parts that may know an agent under other addresses. */
export function mailCommands(load: LoadParts): Command[] {
  const send = command({
    name: "send",
    summary: "Send a message; it reaches a busy agent at its next tool call, and wakes an idle one",
    args: {
      to: { help: "A name, several with commas between, or all for this repository's other agents" },
      text: TEXT_ARGUMENT,
    },
    flags: {
      ask: { type: "boolean", help: "Require a reply" },
      wait: { type: "boolean", help: "With --ask: wait for the answers, and print them" },
      timeout: TIMEOUT_FLAG,
      json: JSON_FLAG,
      as: AS_FLAG,
    },
    exits: {
      0: "Stored for every recipient, and with --wait answered by each",
      1: "Refused or failed",
      3: "Stored, but --wait ended without an answer: a task is blocked, abandoned, deferred, cancelled or deadlocked, or the wait failed",
      124: "Stored, but --wait saw no answer in time",
    },
    example: "send reviewer 'Is src/parse.ts ready?' --ask",
    async run({ args, flags, env }) {
      if (flags.wait && !flags.ask) throw new Failure("Cannot use --wait without --ask");
      if (flags.timeout !== undefined && !flags.wait) throw new Failure("Cannot use --timeout without --wait");
      if (flags.wait) (await import("../base/audience.ts")).requireOutput();
      const [{ findMember }, { findRecipients }, { printReceipts, sendToAll, textFrom }] = await Promise.all([
        import("../chute/agents/member.ts"),
        import("./addresses.ts"),
        import("./sending.ts"),
      ]);
      const { member, posted } = await (await import("../agents/check-cache.ts")).withCheckCache("send", async () => {
        const [member, text] = [await findMember(flags.as, env), textFrom(args.text)];
        const recipients = await findRecipients(args.to, member, load, env);
        const isSelf = ({ agent, name }: Recipient) => (agent ? agent.id === member.agent?.id : name === member.name);
        if (flags.wait && recipients.some(isSelf)) throw new Failure("Cannot wait for an answer from yourself");
        return { member, posted: await sendToAll(member, recipients, text, flags.ask, env) };
      });
      if (!flags.wait) return printReceipts(posted, flags.json);
      await (await import("./answers.ts")).awaitAnswers(member, posted, flags, env);
    },
  });
  const inbox = command({
    name: "inbox",
    summary: "Read the mail that no hook has delivered, and list the asks that you owe",
    flags: { json: JSON_FLAG, as: AS_FLAG },
    example: "inbox",
    async run({ flags, env }) {
      const member = await (await import("../chute/agents/member.ts")).findMember(flags.as, env);
      await (await import("./reading.ts")).readInbox(member, flags.json, env);
    },
  });
  const reply = command({
    name: "reply",
    summary: "Answer an ask; with no flag, that closes it",
    args: { id: { help: "The ask's id" }, text: TEXT_ARGUMENT },
    flags: { ...PROGRESS_FLAGS, json: JSON_FLAG, as: AS_FLAG },
    example: "reply 5c1f09ab 'Yes, and its tests pass'",
    async run({ args, flags, env }) {
      const { printReceipts, replyTo, textFrom } = await import("./sending.ts");
      const member = await (await import("../chute/agents/member.ts")).findMember(flags.as, env);
      printReceipts([await replyTo(member, args.id, textFrom(args.text), flags, env)], flags.json);
    },
  });
  const tracking = taskCommands({ as: AS_FLAG }, async ({ as }, env) =>
    (await import("../chute/agents/member.ts")).findMember(as, env),
  );
  return [send, inbox, reply, ...tracking];
}
