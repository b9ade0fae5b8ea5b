/** An ask seen as a task. Nothing stores its state, which follows from the mail, the ledgers and the sessions. */

import { oneLine } from "../../base/display.ts";
import { attempt, eachReporting, type Log } from "../../base/errors.ts";
import { createFile, isPresent, listDirectory } from "../../base/files.ts";
import { memoized } from "../../base/memo.ts";
import { timestamp } from "../../base/time.ts";
import { readUsableRegistration, transitDir } from "../agents/registration.ts";
import { type Actor, currentNameOf, type Departure, departureOf } from "../agents/sessions.ts";
import { listShelf, type Shelf } from "../mail/archive.ts";
import { type Ask, isOfThisTurn, listAsks, readAsk } from "../mail/asked.ts";
import { readArchived } from "../mail/history.ts";
import { ANY, awaitsAcknowledgement, type InboxEntry, inboxOwners, listInbox } from "../mail/inbox.ts";
import {
  type Envelope,
  envelopeOf,
  outcomeOf,
  type Progress,
  readMessage,
  shortIdOf,
  titleOf,
} from "../mail/message.ts";
import { type Obligation, readLedger, stateOfEntry, timeOfEntry } from "../mail/owed.ts";
import { parseName, timeOfStamp } from "../pool/dialect.ts";
import { isHomePool } from "../pool/discovery.ts";
import { dormantPath, endDormancy, isAgentId, ledgerPath, listedIds, type Pool } from "../pool/pool.ts";
import { type Stall, stallOf } from "./stall.ts";

/** How far the assignee had got, whether or not it is still there. */
type Stage = "unread" | "read" | Progress | "deferred" | "done" | "cancelled";

export interface Task {
  id: string;
  /** The names of the asker and the assignee. */
  from: string;
  to: string;
  /** A peer's text. */
  title: string;
  state: Stage | "abandoned" | "stalled" | "queued";
  /** When it took that state, and when it was asked. */
  since: string;
  askedAt: string;
  stage: Stage;
  pool: Pool;
  /** Their ids in that pool. */
  askerId: string;
  assigneeId: string;
  ask: Ask;
  /** The assignee could not parse it, and moved it to `malformed/`. */
  isSetAside: boolean;
  departure?: Departure;
  stall?: Stall;
}

export function isOpen({ stage }: Pick<Task, "stage">): boolean {
  return stage !== "done" && stage !== "cancelled";
}

/** A stage, and when it was reached. */
type Sign = { stage: Stage; at: string; isSetAside?: boolean };

function findStage(evidence: Evidence, askerId: string, ask: Ask): Sign {
  const { to, message_id, filename, answer, cancelled_at, sent_at } = ask;
  if (cancelled_at) return { stage: "cancelled", at: cancelled_at };
  const [unshown, entry] = [evidence.unshown(to), evidence.ledger(to)?.get(filename)];
  const isReply = (one: Envelope) => one.inReplyTo === message_id && one.from === to && isOfThisTurn(ask, one);
  // What the answers say, the most recent source first.
  const replies = evidence.unread(askerId).filter(isReply).reverse();
  const signs = replies.map((reply): Sign => ({ stage: outcomeOf(reply), at: reply.sentAt }));
  if (entry && entry.status !== "pending") signs.push({ stage: stateOfEntry(entry), at: timeOfEntry(entry) });
  const noted = answer?.task_state ?? (answer?.kind === "replied" ? "done" : "deferred");
  if (answer) signs.push({ stage: noted, at: answer.sent_at ?? sent_at });

  const answered = signs.find(({ stage }) => stage === "cancelled") ?? signs.find((sign) => !isOpen(sign)) ?? signs[0];
  if (answered) return answered;
  if (!unshown || unshown.has(filename)) return { stage: "unread", at: ask.handed_at ?? sent_at };
  if (entry) return { stage: "read", at: entry.recorded_at };
  const isSetAside = evidence.shelved("malformed").has(filename);
  return { stage: isSetAside ? "unread" : "read", at: sent_at, isSetAside };
}

/** An ask that was sent to an agent that had gone already only waits for it. */
function hasLeftSince({ sent_after, sent_at }: Ask, stage: Stage, { mark, at }: Departure): boolean {
  return sent_after === undefined ? stage !== "unread" || at >= Date.parse(sent_at) : sent_after !== mark;
}

export function traceTask(evidence: Evidence, askerId: string, ask: Ask): Task {
  // In this order, an assignee that answers and then exits is never seen to exit without its answer.
  const left = evidence.departure(ask.to);
  const { stage, at, isSetAside = false } = findStage(evidence, askerId, ask);
  // A task for any agent goes back to the queue when its assignee ends.
  const isQueued = isOpen({ stage }) && (ask.to === ANY || (left !== undefined && ask.queued_for === ANY));
  const departure = left && !isQueued && isOpen({ stage }) && hasLeftSince(ask, stage, left) ? left : undefined;
  const isDue = !left && !isQueued && ["unread", "read", "working"].includes(stage);
  const stall = isDue ? evidence.stall(askerId, ask) : undefined;
  const askedAt = Date.parse(ask.sent_at) || 0;
  const since = Math.max(departure?.at ?? stall?.since ?? 0, Date.parse(at) || askedAt);
  return {
    id: shortIdOf(ask.filename),
    from: evidence.name(askerId),
    to: evidence.name(isQueued || ask.to === ANY ? (ask.queued_for ?? ANY) : ask.to),
    title: ask.task || ask.title || "",
    state: isQueued ? "queued" : departure ? "abandoned" : stall ? "stalled" : stage,
    since: timestamp(since),
    askedAt: timestamp(askedAt),
    stage,
    pool: evidence.pool,
    askerId,
    assigneeId: ask.to,
    ask,
    isSetAside,
    departure,
    stall,
  };
}

/** The `state` of `task` in JSON, where a stall is a field of its own, and that field. */
export function stateJson({ state, stage, stall, to }: Task) {
  return { state: stall ? stage : state, stalled: stall ? `${to} ${stall.reason}` : null };
}

/** The form of `tasks --json`. */
export function taskJson(task: Task) {
  const { id, from, to, title, since, askedAt, ask } = task;
  return {
    id,
    from,
    to: to === ANY ? null : to,
    title,
    ...stateJson(task),
    since,
    asked_at: askedAt,
    reply_by: ask.reply_by,
    after: ask.after ?? [],
  };
}

/** One line on `task`, which holds a peer's text. */
export function taskLine({ id, from, to, stage, title }: Task): string {
  return `${id} ${from} to ${to} (${stage}): ${oneLine(title, 80)}`;
}

// What a pool's files show of the asks that its agents got. Each file is read once, when it is first needed.

type Evidence = ReturnType<typeof gatherEvidence>;

/** An agent whose files cannot be read is reported, and does not stop the rest. */
export function gatherEvidence(pool: Pool, report: Log = () => {}) {
  const tried = <Value>(read: (id: string) => Value) => memoized((id: string) => eachReporting([id], read, report)[0]);
  const inbox = tried((id) => listInbox(pool, id).unread);
  function open(id: string, entry: InboxEntry) {
    const message = readMessage(entry.path, entry, id)?.value;
    return message ? { ...envelopeOf(message), title: titleOf(message) } : [];
  }
  return {
    pool,
    unread: memoized((id: string) => (inbox(id) ?? []).flatMap((entry) => open(id, entry))),
    name: memoized((id: string) => currentNameOf(pool, id)),
    departure: tried((id) => departureOf({ pool, id })),
    stall: (askerId: string, ask: Ask) => attempt(report, () => stallOf({ pool, id: ask.to }, askerId, ask)),
    ledger: tried((id) => new Map(readLedger(pool, id).map((entry) => [entry.original_filename, entry]))),
    /** The names of the files that `id` has not been shown, or `undefined` if its inbox cannot be listed. */
    unshown: tried((id) => {
      const names = inbox(id)?.flatMap(({ path, filename }) => (awaitsAcknowledgement(path) ? [] : filename));
      return names && new Set([...names, ...listDirectory(transitDir(pool, id))]);
    }),
    shelved: memoized((shelf: Shelf) => new Set(listShelf(pool, shelf).map(({ filename }) => filename))),
  };
}

// Finds a pool's tasks. The open ones cost nothing for the history, and finding them changes nothing.

/** With `isAll`, the closed ones too. `report` hears of each agent whose files cannot be read. */
type ListOptions = { isAll?: boolean; report?: Log };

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
    isUnconfirmed && !wasDelivered(evidence, ask) ? [] : traceTask(evidence, id, ask),
  );
}

/** The asks that `id` got, but for the files that are `known`. A script or another machine leaves no note of its own. */
function givenTo(evidence: Evidence, id: string, isAll: boolean, known: Set<string>): Task[] {
  function trace(from: string, found: Ask): Task {
    const noted = readAsk(evidence.pool, from, found.message_id);
    return traceTask(evidence, from, noted?.filename === found.filename ? noted : found);
  }
  const ledger = evidence.ledger(id) ?? new Map<string, Obligation>();
  const read = [...ledger]
    .filter(([filename, entry]) => !known.has(filename) && (isAll || isOpen({ stage: stateOfEntry(entry) })))
    .map(([filename, { from, message_id, task, archive_path, recorded_at }]) => {
      const [archived] = task ? [] : readArchived(id, [archive_path]);
      const sent_at = timeOfStamp(parseName(filename)?.stamp ?? "") || recorded_at;
      return trace(from, { message_id, to: id, task, title: archived && titleOf(archived.message), filename, sent_at });
    });
  const unread = evidence
    .unread(id)
    .filter(({ replyRequired, filename }) => replyRequired && !known.has(filename) && !ledger.has(filename))
    .map(({ from, id: message_id, title: task, filename, sentAt: sent_at }) =>
      trace(from, { message_id, to: id, task, filename, sent_at }),
    );
  return [...read, ...unread];
}

function sorted(tasks: Task[], isAll: boolean): Task[] {
  const order = ({ ask }: Task) => Date.parse(ask.sent_at) || 0;
  return tasks.filter((task) => isAll || isOpen(task)).sort((a, b) => order(a) - order(b));
}

/** The tasks in `pool`, oldest first. Open ones include the deferred and the abandoned. */
export function listTasks(pool: Pool, { isAll = false, report = () => {} }: ListOptions = {}): Task[] {
  const evidence = gatherEvidence(pool, report);
  const ids = isAll ? inboxOwners(pool).filter(isAgentId) : listedIds(pool);
  const noted = eachReporting(ids, (id) => notedBy(evidence, id, isAll), report).flat();
  const known = new Set(noted.map(({ ask }) => ask.filename));
  const others = eachReporting(ids, (id) => givenTo(evidence, id, isAll, known), report).flat();
  return sorted([...noted, ...others], isAll);
}

/** The asks that `actor` sent through chute, oldest first. No mail but its own is opened. */
export function tasksAskedBy({ pool, id }: Actor, { isAll = false, report }: ListOptions = {}): Task[] {
  return sorted(notedBy(gatherEvidence(pool, report), id, isAll), isAll);
}

/** The asks that `actor` was sent, oldest first. */
export function tasksGivenTo({ pool, id }: Actor, { isAll = false, report }: ListOptions = {}): Task[] {
  return sorted(givenTo(gatherEvidence(pool, report), id, isAll, new Set()), isAll);
}

/** The output of `sent --json`, in whose terms any reply makes an ask `replied`. */
export function sentJson({ ask, stage, state, stall, isSetAside }: Task) {
  const isReplied = stage === "working" || stage === "blocked" || stage === "done";
  const { sent_after: _mark, ...note } = ask;
  const task_state = stall ? stage : state;
  return { ...note, state: isReplied ? "replied" : stage, task_state, set_aside: isSetAside || undefined };
}

/** The asks that `actor` has read, and has neither closed nor put off. */
export function tasksInHand(actor: Actor): Task[] {
  const isHeld = ({ stage }: Task) => stage !== "unread" && stage !== "deferred";
  return isPresent(ledgerPath(actor.pool, actor.id)) ? tasksGivenTo(actor).filter(isHeld) : [];
}

/** Lets listings skip `actor`, if it is offline with no open task. Only in a pool of our own, where no stranger writes. */
export function markDormantIfDone(actor: Actor): void {
  const { pool, id } = actor;
  if (!isHomePool(pool) || readUsableRegistration(pool, id)?.status !== "offline") return;
  // The mark comes first, so that mail which arrives meanwhile takes it away.
  createFile(dormantPath(pool, id), "");
  if (tasksAskedBy(actor).length + tasksGivenTo(actor).length > 0) endDormancy(pool, id);
}
