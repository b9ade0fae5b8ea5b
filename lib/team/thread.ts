/** `show`: a task or a message whole, with all that was said about it. It consumes nothing. */

import { forCaller } from "../agents/client.ts";
import { visible } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { print, printJson } from "../base/output.ts";
import { inboxesOf, knownPools, type PoolCaller } from "../chute/agents/identity.ts";
import { currentNameOf } from "../chute/agents/sessions.ts";
import { findTask, isPerson } from "../chute/exchange/tasks.ts";
import { findMessages } from "../chute/mail/history.ts";
import { type Message, outcomeOf, plainBody, shortIdOf, titleOf } from "../chute/mail/message.ts";
import type { Pool } from "../chute/pool/pool.ts";
import { lastWordsOf } from "../chute/tasks/standstill.ts";
import { listTasks, taskJson } from "../chute/tasks/task.ts";
import { fencedWords, senderOf, wordsOf } from "./letters.ts";

export interface Thread {
  pool: Pool;
  /** As it was first sent. */
  first: Message;
  /** Its replies, and theirs in turn, oldest first. */
  replies: Message[];
  /** What else its sender and those who had it have written to each other since. */
  asides: Message[];
}

/** The thread of the message `id`, unless it was pruned. One that was reassigned has a copy for each assignee. */
export function threadOf(pool: Pool, id: string): Thread | undefined {
  const copies = findMessages(pool, ({ filename }) => shortIdOf(filename) === id);
  const first = copies.find(({ handedFrom }) => !handedFrom) ?? copies[0];
  if (!first) return undefined;
  const isBetween = (one: string, other: string) => one === first.from && copies.some(({ to }) => to === other);
  const later = findMessages(
    pool,
    ({ from, stamp }, to) => stamp >= first.stamp && (isBetween(from, to) || isBetween(to, from)),
  );
  const ids = new Set(copies.map((copy) => copy.id));
  const replies = later.filter((message) => ids.has(message.inReplyTo) && ids.add(message.id));
  const asides = later.filter(
    ({ id, inReplyTo, cancels, replyRequired }) => !(ids.has(id) || inReplyTo || cancels || replyRequired),
  );
  return { pool, first, replies, asides };
}

/** A person sees all mail. An agent sees its repository's, and its own elsewhere. */
function findThread(caller: PoolCaller, id: string): Thread | undefined {
  for (const pool of knownPools(caller.pool)) {
    const isOpen = pool.loopDir === caller.pool?.loopDir || (!caller.shell && isPerson(caller));
    const own = inboxesOf(caller).flatMap((actor) => (actor.pool.loopDir === pool.loopDir ? actor.id : []));
    const thread = isOpen || own.length > 0 ? threadOf(pool, id) : undefined;
    if (thread && (isOpen || own.includes(thread.first.from) || own.includes(thread.first.to))) return thread;
  }
  return undefined;
}

/** @throws {Failure} If `reference` names nothing that `caller` may see. */
export function showThread(caller: PoolCaller, reference: string, isJson: boolean) {
  const thread =
    findThread(caller, reference.trim().toLowerCase()) ?? findThread(caller, findTask(caller, reference, "show").id);
  if (!thread) throw new Failure("Cannot show that task: its mail is no longer kept here");
  const { pool, first } = thread;
  const id = shortIdOf(first.filename);
  const task = first.replyRequired ? listTasks(pool, { isAll: true }).find((one) => one.id === id) : undefined;
  const nameOf = (who: string) => currentNameOf(pool, who);
  const head = task
    ? taskJson(task)
    : { id, from: nameOf(first.from), to: nameOf(first.to), title: titleOf(first), state: null, at: first.sentAt };
  const replies = thread.replies.map((reply) => {
    const state = task && reply.to === first.from ? outcomeOf(reply) : null;
    return { from: nameOf(reply.from), body: plainBody(reply), at: reply.sentAt, state };
  });
  if (isJson) return printJson({ ...head, body: plainBody(first), replies });

  const quoted = (message: Message) =>
    caller.shell ? fencedWords(pool, message, wordsOf(message)) : visible(wordsOf(message));
  print(
    `${task ? "Task" : "Message"} ${id} from ${senderOf(pool, first)} to ${head.to}, ${first.sentAt}${task ? `: ${task.state}` : ""}\n${quoted(first)}`,
  );
  for (const [at, reply] of thread.replies.entries()) {
    const state = replies[at]?.state;
    print(`\n${senderOf(pool, reply)}${state ? ` (${state})` : ""}, ${reply.sentAt}:\n${quoted(reply)}`);
  }
  if (!task?.stall) return;
  const words = (!caller.shell || caller.name === task.from) && lastWordsOf(task);
  print(`\nStalled: ${task.to} ${task.stall.reason}.${words ? `\n${forCaller(caller, task.to, words)}` : ""}`);
}
