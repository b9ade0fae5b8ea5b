/**
 * `reassign`: hands a task on under the same id. An id follows from the name of the ask's file, so the successor gets a file
 * of that name, which holds the brief and the thread so far.
 */

import { noteInJournal } from "../agents/journal.ts";
import { headWithin, oneLine, safeJson } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";
import { printReceipt, warn } from "../base/output.ts";
import type { PoolCaller } from "../chute/agents/identity.ts";
import { readUsableRegistration } from "../chute/agents/registration.ts";
import { currentNameOf, departureOf, lastAgentOf } from "../chute/agents/sessions.ts";
import { sendMessage, whyUnread } from "../chute/exchange/send.ts";
import { cancellerOf, findTask, withdraw } from "../chute/exchange/tasks.ts";
import { shelveNow } from "../chute/mail/archive.ts";
import { saveAsk } from "../chute/mail/asked.ts";
import { deliver, listInbox } from "../chute/mail/inbox.ts";
import { formatMessage, plainBody, readMessage } from "../chute/mail/message.ts";
import { forgetEntry } from "../chute/mail/owed.ts";
import { ANY, holdQueue } from "../chute/mail/queued.ts";
import { messageIdOf } from "../chute/pool/dialect.ts";
import { teamOfPool } from "../chute/pool/discovery.ts";
import { hasInbox, inboxDir } from "../chute/pool/pool.ts";
import { isOpen, type Task, taskJson } from "../chute/tasks/task.ts";
import { nudge } from "../chute/wake/poke.ts";
import { findRecipients, type Recipient } from "./addresses.ts";
import { passWorkOn } from "./queue/handover.ts";
import { advanceQueues } from "./queue/part.ts";
import { type Thread, threadOf } from "./thread.ts";

/** Room for a message's header. */
const HEADER_BYTES = 16_384;

function handedBody({ pool, first, replies, asides }: Thread, work: string): string {
  const said = [...replies, ...asides].sort((a, b) => (a.stamp < b.stamp ? -1 : 1));
  const lines = said.map((message) => `${currentNameOf(pool, message.from)} wrote: ${plainBody(message)}`);
  const whole = [plainBody(first), lines.length > 0 && "## So far", ...lines, work].filter(Boolean).join("\n\n");
  return headWithin(whole, MAX_BODY_BYTES - HEADER_BYTES);
}

/** Clears away what `heir` has of an earlier turn at the task, which would close it again. */
function forgetEarlierTurn({ pool, id }: Recipient, filename: string, messageId: string): void {
  forgetEntry(pool, id, filename);
  for (const entry of listInbox(pool, id).unread)
    if (readMessage(entry.path, entry, id)?.value?.cancels === messageId) shelveNow(pool, "archive", id, entry.path);
}

/** Moves `task` from its assignee to `heir`, which may be the queue. One that is still queued stays so, for `heir` now. */
function handOn(task: Task, thread: Thread, heir: Recipient): void {
  const { pool, askerId, assigneeId, ask } = task;
  if (assigneeId === ANY) {
    saveAsk(pool, askerId, { ...ask, queued_for: heir.id });
    return;
  }
  const body = handedBody(thread, passWorkOn(task, assigneeId, heir.id));
  const message_id = messageIdOf(thread.first, heir.id, ask.message_id);
  if (heir.id === ANY) makeDirectory(inboxDir(pool, ANY));
  else forgetEarlierTurn(heir, ask.filename, message_id);
  // The successor gets it first: after a crash two have the task, rather than nobody.
  deliver(
    pool,
    heir.id,
    ask.filename,
    formatMessage(message_id, { ...thread.first, to: heir.id, body, handedFrom: assigneeId }),
  );
  const handed = { to: heir.id, handed_at: new Date().toISOString(), sent_after: departureOf(heir)?.mark ?? "" };
  const queued = heir.id === ANY ? { queued_for: ANY, handed_from: assigneeId } : { queued_for: undefined };
  withdraw(task, { ...ask, ...handed, ...queued, message_id, answer: undefined, left_by: undefined });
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
  const { id, pool, askerId, assigneeId, ask } = task;
  const refuse = (reason: string) => new Failure(`Cannot reassign ${id}: ${reason}`);
  if (!isOpen(task)) throw refuse(`it is ${task.stage}`);
  const sender = cancellerOf(caller, task, "reassign");
  const former = lastAgentOf({ pool, id: assigneeId });
  // A person may be in any folder, and a name means something in the task's repository.
  const [heir, second]: Recipient[] =
    name.trim().toLowerCase() === ANY
      ? [{ pool, id: ANY, name: ANY }]
      : findRecipients(name, { ...caller, pool, place: former ?? caller.place }, env);
  if (!heir || second) throw refuse("name one agent");
  if (heir.id === (assigneeId === ANY ? ask.queued_for : assigneeId) || (former && heir.agent?.id === former.id))
    throw refuse(`${task.to} has it already`);
  if (heir.pool.loopDir !== pool.loopDir)
    throw refuse(`${heir.name} works in another repository; cancel it and ask anew`);
  const thread = threadOf(pool, id);
  if (!thread) throw refuse("its mail is no longer kept here; cancel it and ask anew");

  {
    using _queue = holdQueue(pool);
    if (findTask(caller, id, "reassign").assigneeId !== assigneeId)
      throw refuse("it has just changed hands; look again");
    handOn(task, thread, heir);
  }
  noteInJournal({
    kind: "task",
    agent: caller.name,
    id,
    text: `hands ${heir.name} the task of ${task.to}: ${task.title}`,
    team: teamOfPool(pool),
  });
  await nudge(pool, { recipient: readUsableRegistration(pool, heir.id) }, env);
  whyUnread(heir, heir.name, departureOf(heir)).forEach(warn);

  const news = `Task ${id} is handed from ${task.to} to ${heir.name}, with the work done for it: ${oneLine(task.title, 80)}`;
  for (const to of new Set([assigneeId, askerId])) {
    // An assignee that rests need not be woken only to be told to stop.
    const draft = { to, body: news, ...(to === assigneeId && { cancels: ask.message_id, isQuiet: true }) };
    if (to !== sender.id && to !== ANY && hasInbox(pool, to)) await sendMessage(sender, draft, env);
  }
  await advanceQueues([pool], true, env);
  printReceipt(
    isJson
      ? safeJson(taskJson(findTask(caller, id)), 2)
      : `Handed ${id} to ${heir.name}${assigneeId === ANY ? "" : `; ${task.to} is told`}.`,
  );
}
