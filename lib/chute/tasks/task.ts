/** An ask seen as a task. Nothing stores its state, which follows from the mail, the ledgers and the sessions. */

import { oneLine } from "../../base/display.ts";
import type { Departure } from "../agents/departure.ts";
import type { Ask } from "../mail/asked.ts";
import { outcomeOf, type Progress, shortIdOf } from "../mail/message.ts";
import { stateOfEntry, timeOfEntry } from "../mail/owed.ts";
import type { Pool } from "../pool/pool.ts";
import type { Evidence } from "./evidence.ts";

/** How far the assignee had got, whether or not it is still there. */
export type Stage = "unread" | "read" | Progress | "deferred" | "done" | "cancelled";

export interface Task {
  id: string;
  /** The names of the asker and the assignee. */
  from: string;
  to: string;
  /** A peer's text. */
  title: string;
  state: Stage | "abandoned";
  /** When it took that state, and when it was asked. */
  since: string;
  askedAt: string;
  stage: Stage;
  pool: Pool;
  /** Their ids in that pool. */
  askerId: string;
  assigneeId: string;
  ask: Ask;
  /** Whether `ask` is the asker's own note, and not pieced together from the assignee's files. */
  isNoted: boolean;
  /** The assignee could not parse it, and moved it to `malformed/`. */
  isSetAside: boolean;
  departure?: Departure;
}

export function isOpen({ stage }: Pick<Task, "stage">): boolean {
  return stage !== "done" && stage !== "cancelled";
}

export function stageOfAnswer({ kind, task_state }: NonNullable<Ask["answer"]>): Stage {
  return task_state ?? (kind === "replied" ? "done" : kind);
}

type Sign = { stage: Stage; at: string };

/** What the answers to `ask` say, the most recent source first. */
function signsOfAnswers(evidence: Evidence, askerId: string, ask: Ask): Sign[] {
  const { to, message_id, filename, answer, cancelled_at, sent_at } = ask;
  const entry = evidence.ledger(to)?.get(filename);
  const unread = evidence.replies(askerId).get(`${to} ${message_id}`) ?? [];
  const signs: (Sign | "" | undefined | false)[] = [
    cancelled_at && { stage: "cancelled", at: cancelled_at },
    ...unread.toReversed().map((reply) => ({ stage: outcomeOf(reply), at: reply.sentAt })),
    entry && entry.status !== "pending" && { stage: stateOfEntry(entry), at: timeOfEntry(entry) },
    answer && { stage: stageOfAnswer(answer), at: answer.sent_at ?? sent_at },
  ];
  return signs.flatMap((sign) => sign || []);
}

function findStage(evidence: Evidence, askerId: string, ask: Ask): Sign & { isSetAside?: boolean } {
  const unshown = evidence.unshown(ask.to);
  const signs = signsOfAnswers(evidence, askerId, ask);
  const answered = signs.find(({ stage }) => stage === "cancelled") ?? signs.find((sign) => !isOpen(sign)) ?? signs[0];
  if (answered) return answered;
  if (!unshown || unshown.has(ask.filename)) return { stage: "unread", at: ask.sent_at };
  const entry = evidence.ledger(ask.to)?.get(ask.filename);
  if (entry) return { stage: "read", at: entry.recorded_at };
  const isSetAside = evidence.shelved("malformed").has(ask.filename);
  return { stage: isSetAside ? "unread" : "read", at: ask.sent_at, isSetAside };
}

/** An ask that was sent to an agent that had gone already only waits for it. */
function hasLeftSince({ sent_after, sent_at }: Ask, stage: Stage, { mark, at }: Departure): boolean {
  return sent_after === undefined ? stage !== "unread" || at >= Date.parse(sent_at) : sent_after !== mark;
}

function secondsOf(time: string | number, otherwise: string): string {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? otherwise : `${date.toISOString().slice(0, 19)}Z`;
}

export function traceTask(evidence: Evidence, askerId: string, ask: Ask, isNoted: boolean): Task {
  // In this order, an assignee that answers and then exits is never seen to exit without its answer.
  const left = evidence.departure(ask.to);
  const { stage, at, isSetAside = false } = findStage(evidence, askerId, ask);
  const departure = left && isOpen({ stage }) && hasLeftSince(ask, stage, left) ? left : undefined;
  const askedAt = secondsOf(ask.sent_at, ask.sent_at);
  return {
    id: shortIdOf(ask.filename),
    from: evidence.name(askerId),
    to: evidence.name(ask.to),
    title: ask.task || ask.title || "",
    state: departure ? "abandoned" : stage,
    since: secondsOf(departure ? Math.max(departure.at, Date.parse(at) || 0) : at, askedAt),
    askedAt,
    stage,
    pool: evidence.pool,
    askerId,
    assigneeId: ask.to,
    ask,
    isNoted,
    isSetAside,
    departure,
  };
}

/** The form of `tasks --json`. */
export function taskJson({ id, from, to, title, state, since, askedAt, ask }: Task) {
  return { id, from, to, title, state, since, asked_at: askedAt, reply_by: ask.reply_by };
}

/** One line on `task`, which holds a peer's text. */
export function taskLine({ id, from, to, stage, title }: Task): string {
  return `${id} ${from} to ${to} (${stage}): ${oneLine(title, 80)}`;
}
