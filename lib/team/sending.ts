/** `send` of the front door, and the receipt that it and `reply` print. */

import { withCheckCache } from "../agents/check-cache.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import type { Agent } from "../agents/record.ts";
import { safeJson } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { readBody } from "../base/input.ts";
import { invocation } from "../base/launch.ts";
import { printReceipt, warn } from "../base/output.ts";
import { findMailCaller, senderIn } from "../chute/agents/identity.ts";
import { checkWaitFlags, type Sent, sendMessage, sendToEach } from "../chute/exchange/send.ts";
import { ANY } from "../chute/mail/inbox.ts";
import { shortIdOf, subjectOf } from "../chute/mail/message.ts";
import { canBeWoken, findRecipients, type Recipient } from "./addresses.ts";

/** The text that `words` give, or for `-` standard input. */
export function textFrom(words: string[]): string {
  const text = words.join(" ") === "-" ? readBody("-") : words.join(" ");
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  return text;
}

/** How the answer to an ask will reach `asker`, which is absent for a person. */
function howAnswered(asker: Agent | undefined): string {
  if (!asker) return `the answer will be in "${FRONT_DOOR} inbox"`;
  if (canBeWoken(asker)) return "the answer will wake you, so you may end your turn";
  return "the answer comes as mail and will not wake you; --wait waits for one";
}

/** Each message's id and recipient, then what became of it. */
export function printReceipts(sent: Sent[], isJson: boolean, outcome?: string): void {
  for (const { warnings } of sent) warnings.forEach(warn);
  const receipts = sent.map(({ filename, name }) => ({ id: shortIdOf(filename), to: name }));
  const lines = receipts.map(({ id, to }, at) =>
    `${id} ${to} - ${outcome ?? `sent. ${sent[at]?.cleared ?? ""}`}`.trim(),
  );
  printReceipt(isJson ? safeJson(receipts, 2) : lines.join("\n"));
}

type SendFlags = { ask: boolean; after: string[]; wait: boolean; timeout?: number; json: boolean; "no-wake": boolean };

/** Stores the text for all whom `to` names, or for none if any is unknown. With `wait`, goes on to print their answers. */
export async function sendMail(
  { to: typed, text }: { to: string; text: string[] },
  flags: SendFlags & { as?: string },
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const to = typed.trim().toLowerCase();
  const [isAsk, isQueued] = [flags.ask || to === ANY, flags.after.length > 0 || to === ANY];
  if (to !== ANY && to.split(/[\s,]+/).includes(ANY))
    throw new Failure(`Cannot send to "${ANY}" and to others at once`);
  if (isQueued && !isAsk) throw new Failure("Cannot use --after without --ask");
  checkWaitFlags({ ...flags, ask: isAsk });
  const isQuiet = flags["no-wake"];
  if (isQuiet && isAsk) throw new Failure("Cannot use --no-wake with an ask: nothing would start the task");
  const { caller, sent } = await withCheckCache("send", async () => {
    const [caller, body] = [findMailCaller(flags.as, env), textFrom(text)];
    const recipients = to === ANY ? [] : await findRecipients(typed, caller, env);
    const isSelf = ({ agent, name }: Recipient) => (agent ? agent.id === caller.agent?.id : name === caller.name);
    if (flags.wait && recipients.some(isSelf)) throw new Failure("Cannot wait for an answer from yourself");
    if (isQueued) {
      const { queueAsks } = await import("./queue/queue.ts");
      return { caller, sent: await queueAsks(caller, recipients, body, flags.after, env) };
    }
    const draft = { body, replyRequired: flags.ask, task: flags.ask ? subjectOf(body) : undefined };
    const send = ({ pool, id }: Recipient) => sendMessage(senderIn(pool, caller), { ...draft, isQuiet, to: id }, env);
    return { caller, sent: await sendToEach(recipients, send) };
  });
  const when = flags.after.length > 0 ? " once the earlier tasks are finished" : "";
  const done = isQueued ? `queued, for delivery${to === ANY ? " to the first free agent" : ""}${when}` : "asked";
  const next = flags.wait ? "waiting for the answer" : howAnswered(caller.agent);
  if (flags.wait && flags.json) for (const { warnings } of sent) warnings.forEach(warn);
  else printReceipts(sent, flags.json, isAsk ? `${done}; ${next}` : "sent; it needs no reply");
  if (!flags.wait) return;
  const style = (await import("./letters.ts")).waitStyleOf(invocation(env));
  await (await import("../chute/exchange/wait.ts")).awaitAnswers(sent, style, flags, env);
}
