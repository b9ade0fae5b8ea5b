/**
 * `reassign`: hands a task on under the same id, by putting it in the queue for its successor. An id follows from the name
 * of the ask's file, so the queue gets a file of that name, which holds the brief and the thread so far.
 */

import { noteInJournal } from "../agents/journal.ts";
import { headWithin, oneLine, safeJson } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";
import { acquireLock } from "../base/lock.ts";
import { printReceipt, warn } from "../base/output.ts";
import type { PoolCaller } from "../chute/agents/identity.ts";
import { type Actor, currentNameOf, departureOf, lastAgentOf } from "../chute/agents/sessions.ts";
import { whyUnread } from "../chute/exchange/send.ts";
import { cancellerOf, findTask, tellParties, withdraw } from "../chute/exchange/tasks.ts";
import { saveAsk } from "../chute/mail/asked.ts";
import { ANY, deliver, queueLockPath } from "../chute/mail/inbox.ts";
import { formatMessage, plainBody } from "../chute/mail/message.ts";
import { compareNames, messageIdOf } from "../chute/pool/dialect.ts";
import { teamOfPool } from "../chute/pool/discovery.ts";
import { inboxDir } from "../chute/pool/pool.ts";
import { isOpen, type Task, taskJson } from "../chute/tasks/task.ts";
import { findRecipients, type Recipient } from "./addresses.ts";
import { advanceQueues } from "./queue/part.ts";
import { type Thread, threadOf } from "./thread.ts";

/** Room for a message's header. */
const HEADER_BYTES = 16_384;

function handedBody({ pool, first, replies, asides }: Thread): string {
  const said = [...replies, ...asides].sort(compareNames);
  const lines = said.map((message) => `${currentNameOf(pool, message.from)} wrote: ${plainBody(message)}`);
  const whole = [plainBody(first), lines.length > 0 && "## So far", ...lines].filter(Boolean).join("\n\n");
  return headWithin(whole, MAX_BODY_BYTES - HEADER_BYTES);
}

/** Takes `task` from its assignee, if it has one, and queues it for `heir`, which may be any agent. */
function queueFor(heir: Actor, task: Task, thread: Thread): void {
  const { pool, askerId, assigneeId, ask } = task;
  const sent_after = departureOf(heir)?.mark ?? "";
  // With this noted, the next look at the queue finishes whatever a kill leaves half done.
  saveAsk(pool, askerId, { ...ask, queued_for: heir.id, ...(assigneeId === ANY && { sent_after }) });
  if (assigneeId === ANY) return;
  const draft = { ...thread.first, to: heir.id, body: handedBody(thread), handedFrom: assigneeId };
  makeDirectory(inboxDir(pool, ANY));
  deliver(pool, ANY, ask.filename, formatMessage(messageIdOf(thread.first, heir.id, ask.message_id), draft));
  const handed = { handed_from: assigneeId, handed_at: new Date().toISOString(), sent_after };
  withdraw(task, { ...ask, ...handed, to: ANY, queued_for: heir.id, answer: undefined, left_by: undefined });
}

/** @throws {Failure} If the task is unknown, closed or not the caller's, or `name` is nobody else in its repository. */
export async function reassignTask(
  caller: PoolCaller,
  reference: string,
  name: string,
  isJson: boolean,
  env: NodeJS.ProcessEnv,
) {
  const task = findTask(caller, reference, "reassign");
  const { id, pool, assigneeId, ask } = task;
  const refuse = (reason: string) => new Failure(`Cannot reassign ${id}: ${reason}`);
  if (!isOpen(task)) throw refuse(`it is ${task.stage}`);
  const sender = cancellerOf(caller, task, "reassign");
  const former = lastAgentOf({ pool, id: assigneeId });
  // A person may be in any folder, and a name means something in the task's repository.
  const [heir, second]: Recipient[] =
    name.trim().toLowerCase() === ANY
      ? [{ pool, id: ANY, name: ANY }]
      : await findRecipients(name, { ...caller, pool, place: former ?? caller.place }, env);
  if (!heir || second) throw refuse("name one agent");
  if (heir.id === (assigneeId === ANY ? ask.queued_for : assigneeId) || (former && heir.agent?.id === former.id))
    throw refuse(`${task.to} has it already`);
  if (heir.pool.loopDir !== pool.loopDir)
    throw refuse(`${heir.name} works in another repository; cancel it and ask anew`);
  const thread = threadOf(pool, id);
  if (!thread) throw refuse("its mail is no longer kept here; cancel it and ask anew");

  {
    using _queue = acquireLock(queueLockPath(pool));
    if (findTask(caller, id, "reassign").assigneeId !== assigneeId)
      throw refuse("it has just changed hands; look again");
    queueFor(heir, task, thread);
  }
  const text = `hands ${heir.name} the task of ${task.to}: ${task.title}`;
  noteInJournal({ kind: "task", agent: caller.name, id, text, team: teamOfPool(pool) });
  (await whyUnread(heir, heir.name, departureOf(heir))).forEach(warn);
  const news = `Task ${id} is handed from ${task.to} to ${heir.name}, with the work done for it: ${oneLine(task.title, 80)}`;
  // An assignee that rests need not be woken only to be told to stop.
  await tellParties(task, sender, news, true, env);
  await advanceQueues([pool], true, env);
  const receipt = `Handed ${id} to ${heir.name}${assigneeId === ANY ? "" : `; ${task.to} will hear that it is no longer theirs`}.`;
  printReceipt(isJson ? safeJson(taskJson(findTask(caller, id)), 2) : receipt);
}
