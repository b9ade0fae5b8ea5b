/** `send` and `reply` of the front door. */

import { withCheckCache } from "../agents/check-cache.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { didYouMean, oneLine } from "../base/display.ts";
import { attempt, eachReporting, Failure } from "../base/errors.ts";
import { readBody } from "../base/input.ts";
import { invocation } from "../base/launch.ts";
import { warn, writeAll } from "../base/output.ts";
import { findMailCaller, inboxesOf, type PoolCaller, senderIn } from "../chute/agents/identity.ts";
import type { Actor } from "../chute/agents/sessions.ts";
import { checkWaitFlags, type Sent, sendMessage, sendToEach } from "../chute/exchange/send.ts";
import { findReceived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { type Progress, shortIdOf, subjectOf, titleOf } from "../chute/mail/message.ts";
import { ANY } from "../chute/mail/queued.ts";
import { type Delivery, receive } from "../chute/mail/receive.ts";
import { ensureHomePool } from "../chute/pool/discovery.ts";
import { chooseProgress } from "../chute/tasks/progress.ts";
import { tasksAskedBy, tasksGivenTo } from "../chute/tasks/task.ts";
import { findRecipients, type Recipient } from "./addresses.ts";
import { letterOf, wordsOf } from "./letters.ts";
import { advanceQueues } from "./queue/part.ts";
import { howAnswered, printReceipts } from "./receipts.ts";

/** The text that `words` give, or for `-` standard input. */
export function textFrom(words: string[]): string {
  const text = words.join(" ") === "-" ? readBody("-") : words.join(" ");
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  return text;
}

/** Holds the ask for each of those `named`, or with none queues it for the first free agent. */
async function queueAsks(caller: PoolCaller, named: Actor[], body: string, after: string[], env: NodeJS.ProcessEnv) {
  const { checkedIds, enqueue } = await import("./queue/queue.ts");
  const recipients = named.length > 0 ? named : [{ pool: caller.pool ?? ensureHomePool(caller.place), id: ANY }];
  const asks = recipients.map(({ pool, id }) => ({ pool, id, ids: checkedIds(pool, after) }));
  const sent = await sendToEach(asks, async ({ pool, id, ids }) => enqueue(senderIn(pool, caller), id, body, ids));
  const pools = asks.map(({ pool }) => pool);
  await attempt(warn, () => advanceQueues(pools, true, env));
  return sent;
}

/** Stores the text for all whom `to` names, or for none if any is unknown. With `wait`, goes on to print their answers. */
export async function sendMail(
  { to: typed, text }: { to: string; text: string[] },
  flags: {
    as?: string;
    ask: boolean;
    after: string[];
    wait: boolean;
    timeout?: number;
    json: boolean;
    "no-wake": boolean;
  },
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
    const [caller, body] = [await findMailCaller(flags.as, env), textFrom(text)];
    const recipients = to === ANY ? [] : findRecipients(typed, caller, env);
    const isSelf = ({ agent, name }: Recipient) => (agent ? agent.id === caller.agent?.id : name === caller.name);
    if (flags.wait && recipients.some(isSelf)) throw new Failure("Cannot wait for an answer from yourself");
    if (isQueued) return { caller, sent: await queueAsks(caller, recipients, body, flags.after, env) };
    const draft = { body, replyRequired: flags.ask, task: flags.ask ? subjectOf(body) : undefined };
    const send = ({ pool, id }: Recipient) => sendMessage(senderIn(pool, caller), { ...draft, isQuiet, to: id }, env);
    return { caller, sent: await sendToEach(recipients, send) };
  });
  const when = flags.after.length > 0 ? " once the earlier tasks are finished" : "";
  const done = isQueued ? `queued, for delivery${to === ANY ? " to the first free agent" : ""}${when}` : "asked";
  const next = flags.wait ? "waiting for the answer" : howAnswered(caller.agent);
  if (flags.wait && flags.json) for (const { warnings } of sent) warnings.forEach(warn);
  else printReceipts(sent, flags.json, isAsk ? `${done}; ${next}` : "sent; no answer is due");
  if (flags.wait) await (await import("./answers.ts")).awaitAnswers(caller, sent, flags, env);
}

/** Consumes a message that is about to be answered. Unless `tasks` showed all of it, it is written to stderr first. */
function readFirst({ pool, id }: Actor, filename: string, env: NodeJS.ProcessEnv): void {
  const prepare = (delivery: Delivery) => () => {
    if (wordsOf(delivery.message) === titleOf(delivery.message)) return;
    writeAll(2, `You had not read this yet. ${letterOf(delivery, invocation(env))}\n`);
  };
  receive(pool, id, { prepare }, { filenames: new Set([filename]) });
}

/** Answers the message that `caller` was sent as `reference`. One that is still unread counts as read from now. */
export async function replyTo(
  caller: PoolCaller,
  reference: string,
  body: string,
  flags: Record<Progress, boolean>,
  env: NodeJS.ProcessEnv,
): Promise<Sent> {
  const id = reference.trim().toLowerCase();
  const inboxes = inboxesOf(caller);
  for (const actor of inboxes) {
    const unread = listInbox(actor.pool, actor.id).unread.find(({ filename }) => shortIdOf(filename) === id);
    if (unread) readFirst(actor, unread.filename, env);
    const find = (known: string) => findReceived(actor.pool, actor.id, known);
    const [original] = eachReporting(new Set([id, reference]), find, () => {});
    if (!original) continue;
    const progress = chooseProgress(actor, original, flags);
    const sent = await sendMessage(actor, { to: original.from, body, inReplyTo: original.id, progress }, env);
    await attempt(warn, () => advanceQueues([actor.pool], true, env));
    return sent;
  }
  const own = inboxes.flatMap((actor) => tasksAskedBy(actor)).find((task) => task.id === id);
  if (own)
    throw new Failure(`Cannot answer ${id}: it is your own ask. Write with: ${FRONT_DOOR} send ${own.to} 'TEXT'`);
  const owed = inboxes.flatMap((actor) => tasksGivenTo(actor).map((task) => task.id));
  const hint = didYouMean(id, owed) || `; "${FRONT_DOOR} inbox" lists the asks that you owe`;
  throw new Failure(`Cannot find "${oneLine(reference)}" in the mail of ${caller.name}${hint}`);
}
