/** `tasks`: who has asked whom for what, and how far each has got. */

import { forCaller } from "../../agents/client.ts";
import { withdrawNotice } from "../../agents/notices.ts";
import { didYouMean, oneLine, safeJson, table } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { acquireLock } from "../../base/lock.ts";
import { print, printJson, printReceipt, warn } from "../../base/output.ts";
import { formatAge, timestamp } from "../../base/time.ts";
import { inboxesOf, knownPools, type PoolCaller, senderIn } from "../agents/identity.ts";
import { PERSON_VENDOR, readUsableRegistration } from "../agents/registration.ts";
import { type Actor, speakerOf } from "../agents/sessions.ts";
import { shelveNow } from "../mail/archive.ts";
import { type Ask, saveAsk } from "../mail/asked.ts";
import { isNamedBy } from "../mail/history.ts";
import { ANY, hasQueue, listInbox, queueLockPath } from "../mail/inbox.ts";
import { markCancelled } from "../mail/owed.ts";
import { hasInbox, ledgerPath } from "../pool/pool.ts";
import { abandonmentKey } from "../tasks/standstill.ts";
import { isOpen, listTasks, type Task, taskJson } from "../tasks/task.ts";
import { sendMessage } from "./send.ts";

/** The tasks of the caller's repository, and those elsewhere that it gave or got. */
export function tasksSeenBy(caller: PoolCaller, isAll: boolean): Task[] {
  const { pool: own } = caller;
  const options = { isAll, report: warn };
  const elsewhere = inboxesOf(caller)
    .filter(({ pool }) => pool.loopDir !== own?.loopDir)
    .flatMap(({ pool, id }) => listTasks(pool, options).filter((task) => [task.askerId, task.assigneeId].includes(id)));
  const tasks = [...(own ? listTasks(own, options) : []), ...elsewhere];
  return [...new Map(tasks.map((task) => [task.ask.filename, task])).values()];
}

export function printTasks(caller: PoolCaller, flags: { all: boolean; json: boolean }) {
  const tasks = tasksSeenBy(caller, flags.all);
  if (flags.json) return printJson(tasks.map(taskJson));
  if (tasks.length === 0) return print(flags.all ? "No tasks." : "No open tasks.");
  const age = (time: string) => formatAge(Date.now() - Date.parse(time));
  const rows = tasks.map((task) => [
    task.id,
    task.state,
    age(task.since),
    task.from,
    task.to,
    age(task.askedAt),
    task.state === "queued" && task.ask.after?.length ? `(after ${task.ask.after.join()}) ${task.title}` : task.title,
  ]);
  const text = table([["ID", "STATE", "FOR", "FROM", "TO", "AGE", "TITLE"], ...rows]);
  const stalls = tasks.flatMap(({ id, to, stall }) =>
    stall ? `${id} is stalled: ${oneLine(to)} ${stall.reason}` : [],
  );
  print(forCaller(caller, "tasks", [text, ...stalls].join("\n")));
}

// `cancel`: withdraws a task, so that one that is handed on is not done twice.

export function isPerson({ agent, name, pool }: PoolCaller): boolean {
  return !agent && ((pool && readUsableRegistration(pool, name)?.vendor) ?? PERSON_VENDOR) === PERSON_VENDOR;
}

/** @throws {Failure} Saying that there is nothing to `verb`. */
export function findTask(caller: PoolCaller, reference: string, verb = "cancel"): Task {
  const isIt = ({ ask }: Task) => isNamedBy({ id: ask.message_id, filename: ask.filename }, reference.trim());
  const open = tasksSeenBy(caller, false);
  // `status --all` shows a person the tasks of every repository.
  const anywhere = () => (isPerson(caller) ? knownPools().flatMap((pool) => listTasks(pool)) : []);
  const task = open.find(isIt) ?? tasksSeenBy(caller, true).find(isIt) ?? anywhere().find(isIt);
  if (task) return task;
  const ids = open.map(({ id }) => id);
  throw new Failure(
    `Cannot ${verb} "${oneLine(reference)}": no such task${didYouMean(reference.trim(), ids) || '; see "tasks"'}`,
  );
}

/** The inbox from which `caller` may take `task` from its assignee: the asker's own, or a person's. */
export function cancellerOf(caller: PoolCaller, { pool, id, askerId, from }: Task, verb = "cancel"): Actor {
  const asker = inboxesOf(caller).find((actor) => actor.id === askerId && actor.pool.loopDir === pool.loopDir);
  if (asker) return asker;
  if (isPerson({ ...caller, pool })) return senderIn(pool, caller);
  throw new Failure(`Cannot ${verb} ${id}: ${from} asked for it, and only the asker or a person can ${verb} a task`);
}

/** Replaces the asker's note of `task` by `note`, closes it in the assignee's ledger, and takes it out of that inbox. */
export function withdraw(task: Task, note: Ask): void {
  const { pool, askerId, assigneeId, ask } = task;
  saveAsk(pool, askerId, note);
  withdrawNotice(speakerOf({ pool, id: askerId }) ?? "", abandonmentKey(task));
  const unread = listInbox(pool, assigneeId).unread.find(({ filename }) => filename === ask.filename);
  if (unread) shelveNow(pool, "archive", assigneeId, unread.path);
  if (isPresent(ledgerPath(pool, assigneeId))) markCancelled(pool, assigneeId, { ...ask, from: askerId });
}

/** Tells its assignee that `task` is no longer theirs, and its asker too if that is not the `sender`. */
export async function tellParties(task: Task, sender: Actor, body: string, isQuiet: boolean, env: NodeJS.ProcessEnv) {
  for (const to of new Set([task.assigneeId, task.askerId])) {
    if (to === sender.id || to === ANY || !hasInbox(task.pool, to)) continue;
    const draft = { to, body, ...(to === task.assigneeId && { cancels: task.ask.message_id, isQuiet }) };
    (await sendMessage(sender, draft, env)).warnings.forEach(warn);
  }
}

/** @throws {Failure} If the task is unknown, is done, or is not the caller's to withdraw. */
export async function cancelTask(
  caller: PoolCaller,
  reference: string,
  why: string,
  isJson: boolean,
  env: NodeJS.ProcessEnv,
) {
  const { pool } = findTask(caller, reference);
  using _queue = hasQueue(pool) ? acquireLock(queueLockPath(pool)) : undefined;
  const task = findTask(caller, reference);
  const { id, to, assigneeId } = task;
  if (task.stage === "done") throw new Failure(`Cannot cancel ${id}: ${to} has done it already`);
  const canceller = cancellerOf(caller, task);
  if (!isOpen(task)) return void printReceipt(isJson ? safeJson(taskJson(task), 2) : `${id} was cancelled already.`);
  // The notices go first: after a crash the task is still open, rather than closed with nobody told.
  await tellParties(task, canceller, `Task ${id} is cancelled: ${oneLine(task.title, 80)}\n${why.trim()}`, false, env);
  withdraw(task, { ...task.ask, cancelled_at: timestamp() });
  const cancelled = taskJson({ ...task, state: "cancelled", stall: undefined, since: timestamp() });
  printReceipt(isJson ? safeJson(cancelled, 2) : `Cancelled ${id}${assigneeId === ANY ? "" : `; ${to} is told`}.`);
}
