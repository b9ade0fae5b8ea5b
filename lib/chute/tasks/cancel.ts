/** `cancel`: withdraws a task, so that one that is handed on is not done twice. */
import { oneLine, safeJson } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { warn } from "../../base/output.ts";
import { printReceipt } from "../../base/receipt.ts";
import { didYouMean } from "../../base/suggest.ts";
import { timestamp } from "../../base/time.ts";
import { postAs } from "../../team/sending.ts";
import { inboxesOf, knownPools, type Member, senderIn } from "../agents/member.ts";
import { PERSON_VENDOR, readUsableRegistration } from "../agents/registration.ts";
import type { Actor } from "../agents/sessions.ts";
import { shelveNow } from "../mail/archive.ts";
import { saveAsk } from "../mail/asked.ts";
import { listInbox } from "../mail/inbox.ts";
import { markCancelled } from "../mail/owed.ts";
import { hasInbox, ledgerPath } from "../pool/pool.ts";
import { listTasks } from "./list.ts";
import { tasksSeenBy } from "./report.ts";
import { isOpen, type Task, taskJson } from "./task.ts";

function isPerson({ agent, name, pool }: Member): boolean {
  return !agent && ((pool && readUsableRegistration(pool, name)?.vendor) ?? PERSON_VENDOR) === PERSON_VENDOR;
}

function findTask(member: Member, reference: string): Task {
  const typed = reference.trim();
  const isIt = ({ id, ask }: Task) => id === typed.toLowerCase() || ask.message_id === typed || ask.filename === typed;
  const open = tasksSeenBy(member, false);
  // `status --all` shows a person the tasks of every repository.
  const anywhere = () => (isPerson(member) ? knownPools().flatMap((pool) => listTasks(pool)) : []);
  const task = open.find(isIt) ?? tasksSeenBy(member, true).find(isIt) ?? anywhere().find(isIt);
  if (task) return task;
  const ids = open.map(({ id }) => id);
  throw new Failure(`Cannot cancel "${oneLine(reference)}": no such task${didYouMean(typed, ids) || '; see "tasks"'}`);
}

/** The inbox from which `member` may cancel `task`: the asker's own, or a person's. */
function cancellerOf(member: Member, { pool, id, askerId, from }: Task): Actor {
  const asker = inboxesOf(member).find((actor) => actor.id === askerId && actor.pool.loopDir === pool.loopDir);
  if (asker) return asker;
  if (isPerson({ ...member, pool })) return senderIn(pool, member);
  throw new Failure(`Cannot cancel ${id}: ${from} asked for it, and only the asker or a person can withdraw a task`);
}

/** Closes `task` in the asker's note and the assignee's ledger, and takes it out of the inbox if it is still unread. */
function withdraw({ pool, askerId, assigneeId, ask }: Task): void {
  saveAsk(pool, askerId, { ...ask, cancelled_at: timestamp() });
  const unread = listInbox(pool, assigneeId).unread.find(({ filename }) => filename === ask.filename);
  if (unread) shelveNow(pool, "archive", assigneeId, unread.path);
  if (isPresent(ledgerPath(pool, assigneeId))) markCancelled(pool, assigneeId, { ...ask, from: askerId });
}

/** @throws {Failure} If the task is unknown, is done, or is not the member's to withdraw. */
export async function cancelTask(
  member: Member,
  reference: string,
  why: string,
  isJson: boolean,
  env: NodeJS.ProcessEnv,
) {
  const task = findTask(member, reference);
  const { id, to, pool, askerId, assigneeId } = task;
  if (task.stage === "done") throw new Failure(`Cannot cancel ${id}: ${to} has done it already`);
  const canceller = cancellerOf(member, task);
  if (isOpen(task)) {
    const body = [`Task ${id} is cancelled: ${oneLine(task.title, 80)}`, why.trim()].filter(Boolean).join("\n");
    const told = [...new Set([assigneeId, askerId])].filter((other) => other !== canceller.id && hasInbox(pool, other));
    // The notices go first: after a crash the task is still open, rather than closed with nobody told.
    for (const other of told) {
      const cancels = other === assigneeId ? task.ask.message_id : undefined;
      (await postAs(canceller, { to: other, body, cancels }, env)).warnings.forEach(warn);
    }
    withdraw(task);
  }
  const text = isOpen(task) ? `Cancelled ${id}; ${to} is told.` : `${id} was cancelled already.`;
  const cancelled = isOpen(task) ? { ...task, state: "cancelled" as const, since: timestamp() } : task;
  printReceipt(isJson ? safeJson(taskJson(cancelled), 2) : text);
}
