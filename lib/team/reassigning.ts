/**
 * `reassign`: hands a task on under the same id. An id follows from the name of the ask's file, so the successor gets a file
 * of that name, which holds the brief and the thread so far.
 */

import { noteInJournal } from "../agents/journal.ts";
import { teamOf } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { few, headWithin, oneLine, safeJson } from "../base/display.ts";
import { attempt, Failure } from "../base/errors.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";
import { printReceipt, warn } from "../base/output.ts";
import type { PoolCaller } from "../chute/agents/identity.ts";
import { readUsableRegistration } from "../chute/agents/registration.ts";
import { currentNameOf, departureOf, lastAgentOf } from "../chute/agents/sessions.ts";
import { sendMessage, whyUnread } from "../chute/exchange/send.ts";
import { cancellerOf, findTask, withdraw } from "../chute/exchange/tasks.ts";
import { shelveNow } from "../chute/mail/archive.ts";
import { deliver, listInbox } from "../chute/mail/inbox.ts";
import { formatMessage, plainBody, readMessage } from "../chute/mail/message.ts";
import { forgetEntry } from "../chute/mail/owed.ts";
import { messageIdOf } from "../chute/pool/dialect.ts";
import { teamOfPool } from "../chute/pool/discovery.ts";
import { hasInbox } from "../chute/pool/pool.ts";
import { isOpen, type Task, taskJson, tasksGivenTo } from "../chute/tasks/task.ts";
import { nudge } from "../chute/wake/poke.ts";
import { changeQueue } from "../locks/queue.ts";
import { type Author, readPresent, updatePresent } from "../work/versions/present.ts";
import { findRecipients, type Recipient } from "./addresses.ts";
import { type Thread, threadOf } from "./thread.ts";

/** Room for a message's header. */
const HEADER_BYTES = 16_384;

/** Gives `heir` the claims that `former` has made `since`, and in one checkout its uncommitted files. Says where the work is. */
function passWork(former: Agent, heir: Agent, since: number): string {
  changeQueue(({ tickets }) => {
    const claims = tickets.filter(({ owner, globs, state }) => owner.id === former.id && globs && state === "held");
    for (const claim of claims.filter((one) => one.since >= since && one.team === teamOf(heir)))
      claim.owner = { ...claim.owner, id: heir.id, name: heir.name };
  });
  const isFormers = ({ agent, at }: Author) => agent === former.id && at >= since;
  const paths = readPresent(former).files.flatMap(({ path, authors }) => (authors.some(isFormers) ? path : []));
  if (former.root !== heir.root)
    return `${former.name} worked in ${former.root}${paths.length > 0 ? `, where this is uncommitted: ${few(paths, 50)}` : ""}`;
  if (paths.length === 0) return "";
  updatePresent(former, ({ files }) => {
    for (const author of files.flatMap(({ authors }) => authors.filter(isFormers)))
      Object.assign(author, { agent: heir.id, name: heir.name, subagent: undefined });
  });
  return `The uncommitted work of ${former.name} is yours now: ${few(paths, 50)}`;
}

function passWorkOn({ pool, assigneeId, ask }: Task, { agent: heir }: Recipient): string {
  const former = lastAgentOf({ pool, id: assigneeId });
  // What it did before this task may be for another that it keeps.
  const since = tasksGivenTo({ pool, id: assigneeId }).length > 1 ? Date.parse(ask.sent_at) : 0;
  return (former && heir && attempt(warn, () => passWork(former, heir, since))) || "";
}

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
  const [heir, second] = findRecipients(name, { ...caller, pool, place: former ?? caller.place }, env);
  if (!heir || second) throw refuse("name one agent");
  if (heir.id === assigneeId || (former && heir.agent?.id === former.id)) throw refuse(`${task.to} has it already`);
  if (heir.pool.loopDir !== pool.loopDir)
    throw refuse(`${heir.name} works in another repository; cancel it and ask anew`);
  const thread = threadOf(pool, id);
  if (!thread) throw refuse("its mail is no longer kept here; cancel it and ask anew");

  const body = handedBody(thread, passWorkOn(task, heir));
  const message_id = messageIdOf(thread.first, heir.id, ask.message_id);
  forgetEarlierTurn(heir, ask.filename, message_id);
  // The successor gets it first: after a crash two have the task, rather than nobody.
  deliver(
    pool,
    heir.id,
    ask.filename,
    formatMessage(message_id, { ...thread.first, to: heir.id, body, handedFrom: assigneeId }),
  );
  const handed = { to: heir.id, handed_at: new Date().toISOString(), sent_after: departureOf(heir)?.mark ?? "" };
  withdraw(task, { ...ask, ...handed, message_id, answer: undefined });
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
    if (to !== sender.id && hasInbox(pool, to)) await sendMessage(sender, draft, env);
  }
  printReceipt(
    isJson ? safeJson(taskJson(findTask(caller, id)), 2) : `Handed ${id} to ${heir.name}; ${task.to} is told.`,
  );
}
