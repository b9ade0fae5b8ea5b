/** The front door's commands for mail. They take no path, so that a client can allow them by prefix. */
import type { Command } from "../../command.ts";
import { command, JSON_FLAG, TIMEOUT_FLAG } from "../../command.ts";
import { Failure } from "../../errors.ts";
import type { LoadParts } from "./addresses.ts";

export const AS_FLAG = {
  type: "string",
  value: "NAME",
  help: "Act as this agent, or as a person of this name",
} as const;
const TEXT_ARGUMENT = { help: "The message; - reads it from standard input", many: true, verbatim: true } as const;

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
    exits: { 0: "Stored for every recipient", 1: "Refused or failed", 124: "Stored, but --wait saw no answer in time" },
    example: "send reviewer 'Is src/parse.ts ready?' --ask",
    async run({ args, flags, env }) {
      if (flags.wait && !flags.ask) throw new Failure("Cannot use --wait without --ask");
      if (flags.timeout !== undefined && !flags.wait) throw new Failure("Cannot use --timeout without --wait");
      const [{ findMember }, { findRecipients }, { printReceipts, sendToAll, textFrom }] = await Promise.all([
        import("./member.ts"),
        import("./addresses.ts"),
        import("./sending.ts"),
      ]);
      const [member, text] = [await findMember(flags.as, env), textFrom(args.text)];
      const posted = await sendToAll(member, await findRecipients(args.to, member, load, env), text, flags.ask, env);
      printReceipts(posted, flags.json);
      const { waitForAnswer } = flags.wait ? await import("../exchange/check.ts") : {};
      const { letterOutlet } = flags.wait ? await import("../view/letters.ts") : {};
      for (const ask of posted)
        if (letterOutlet) await waitForAnswer?.(ask.sender, ask, letterOutlet({}), flags.timeout);
    },
  });
  const inbox = command({
    name: "inbox",
    summary: "Read the mail that no hook has delivered, and list the asks that you owe",
    flags: { json: JSON_FLAG, as: AS_FLAG },
    example: "inbox",
    async run({ flags, env }) {
      const member = await (await import("./member.ts")).findMember(flags.as, env);
      await (await import("./reading.ts")).readInbox(member, flags.json, env);
    },
  });
  const reply = command({
    name: "reply",
    summary: "Answer an ask",
    args: { id: { help: "The ask's id" }, text: TEXT_ARGUMENT },
    flags: { json: JSON_FLAG, as: AS_FLAG },
    example: "reply 5c1f09ab 'Yes, and its tests pass'",
    async run({ args, flags, env }) {
      const { printReceipts, replyTo, textFrom } = await import("./sending.ts");
      const member = await (await import("./member.ts")).findMember(flags.as, env);
      printReceipts([await replyTo(member, args.id, textFrom(args.text), env)], flags.json);
    },
  });
  return [send, inbox, reply];
}
