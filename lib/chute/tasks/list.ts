/** Finds a pool's tasks. The open ones cost nothing for the history, and finding them changes nothing. */
import { eachReporting } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import type { Actor } from "../agents/sessions.ts";
import { type Ask, listAsks, readAsk } from "../mail/asked.ts";
import { readArchived } from "../mail/history.ts";
import { inboxOwners } from "../mail/inbox.ts";
import { titleOf } from "../mail/message.ts";
import { type Obligation, stateOfEntry } from "../mail/owed.ts";
import { parseName, timeOfStamp } from "../pool/dialect.ts";
import { isAgentId, ledgerPath, type Pool } from "../pool/pool.ts";
import { type Evidence, gatherEvidence } from "./evidence.ts";
import { isOpen, type Task, traceTask } from "./task.ts";

export interface ListOptions {
  /** The closed ones too. */
  isAll?: boolean;
  /** Hears of each agent whose files cannot be read. */
  report?(problem: string): void;
}

function wasDelivered(evidence: Evidence, { to, filename }: Ask): boolean {
  return (
    evidence.unread(to).some((message) => message.filename === filename) ||
    evidence.unshown(to)?.has(filename) ||
    evidence.ledger(to)?.has(filename) ||
    evidence.shelved("malformed").has(filename) ||
    evidence.shelved("archive").has(filename)
  );
}

function notedBy(evidence: Evidence, id: string, isAll: boolean): Task[] {
  return listAsks(evidence.pool, id, isAll).flatMap(({ ask, isUnconfirmed }) =>
    isUnconfirmed && !wasDelivered(evidence, ask) ? [] : traceTask(evidence, id, ask, true),
  );
}

function askOfEntry(to: string, entry: Obligation): Ask {
  const { message_id, task, original_filename: filename } = entry;
  const [archived] = task ? [] : readArchived(to, [entry.archive_path]);
  const stamp = parseName(filename)?.stamp;
  const sent_at = stamp ? timeOfStamp(stamp) : entry.recorded_at;
  return { message_id, to, task, title: archived && titleOf(archived.message), filename, sent_at };
}

/** The asks that `id` got, but for the files that are `known`. A script or another machine leaves no note of its own. */
function givenTo(evidence: Evidence, id: string, isAll: boolean, known: Set<string>): Task[] {
  const ledger = evidence.ledger(id) ?? new Map<string, Obligation>();
  const read = [...ledger.values()]
    .filter((entry) => !known.has(entry.original_filename) && (isAll || isOpen({ stage: stateOfEntry(entry) })))
    .map((entry) => ({ from: entry.from, ask: askOfEntry(id, entry) }));
  const unread = evidence
    .unread(id)
    .filter(({ replyRequired, filename }) => replyRequired && !known.has(filename) && !ledger.has(filename))
    .map(({ from, id: message_id, title, filename, sentAt }) => ({
      from,
      ask: { message_id, to: id, task: title, filename, sent_at: sentAt },
    }));
  return [...read, ...unread].map(({ from, ask }) => {
    const noted = readAsk(evidence.pool, from, ask.message_id);
    const isNoted = noted?.filename === ask.filename;
    return traceTask(evidence, from, isNoted ? noted : ask, isNoted);
  });
}

function sorted(tasks: Task[], isAll: boolean): Task[] {
  const order = ({ ask }: Task) => Date.parse(ask.sent_at) || 0;
  return tasks.filter((task) => isAll || isOpen(task)).sort((a, b) => order(a) - order(b));
}

/** The tasks in `pool`, oldest first. Open ones include the deferred and the abandoned. */
export function listTasks(pool: Pool, { isAll = false, report = () => {} }: ListOptions = {}): Task[] {
  const evidence = gatherEvidence(pool, report);
  const ids = inboxOwners(pool).filter(isAgentId);
  const noted = eachReporting(ids, (id) => notedBy(evidence, id, isAll), report).flat();
  const known = new Set(noted.map(({ ask }) => ask.filename));
  const others = eachReporting(ids, (id) => givenTo(evidence, id, isAll, known), report).flat();
  return sorted([...noted, ...others], isAll);
}

/** The asks that `actor` sent through chute, oldest first. No mail but its own is opened. */
export function tasksAskedBy({ pool, id }: Actor, { isAll = false, report = () => {} }: ListOptions = {}): Task[] {
  return sorted(notedBy(gatherEvidence(pool, report), id, isAll), isAll);
}

/** The asks that `actor` was sent, oldest first. */
export function tasksGivenTo({ pool, id }: Actor, { isAll = false, report = () => {} }: ListOptions = {}): Task[] {
  return sorted(givenTo(gatherEvidence(pool, report), id, isAll, new Set()), isAll);
}

/** The output of `sent --json`, in whose terms any reply makes an ask `replied`. */
export function sentJson({ ask, stage, state, isSetAside }: Task) {
  const isReplied = stage === "working" || stage === "blocked" || stage === "done";
  const { sent_after: _mark, ...note } = ask;
  return { ...note, state: isReplied ? "replied" : stage, task_state: state, set_aside: isSetAside || undefined };
}

/** The asks that `actor` has read, and has neither closed nor put off. */
export function tasksInHand(actor: Actor): Task[] {
  const isHeld = ({ stage }: Task) => stage !== "unread" && stage !== "deferred";
  return isPresent(ledgerPath(actor.pool, actor.id)) ? tasksGivenTo(actor).filter(isHeld) : [];
}
