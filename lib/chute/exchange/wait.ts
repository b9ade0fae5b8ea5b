/** Waits for the answers to asks that were just sent, and ends early if those asked are waiting for the asker. */

import { openWait, type Wait } from "../../agents/waits.ts";
import { isPresent } from "../../base/files.ts";
import { changes } from "../../base/follow.ts";
import { watchAudience } from "../../base/output.ts";
import { SECOND } from "../../base/time.ts";
import { staySeen } from "../agents/registration.ts";
import { type Actor, liveSessionOf } from "../agents/sessions.ts";
import { listAsks, readAsk } from "../mail/asked.ts";
import { outcomeOf } from "../mail/message.ts";
import { timeOfStamp } from "../pool/dialect.ts";
import { inboxDir } from "../pool/pool.ts";
import { gatherEvidence, stageOfAnswer, type Task, traceTask, type Unread } from "../tasks/task.ts";
import type { Sent } from "./send.ts";

/** How one awaited ask stands. */
export interface Look {
  awaited: Sent;
  task: Task;
  /** The replies to it that are in the asker's inbox, oldest first. */
  unread: Unread[];
  /** The reply that closed, blocked or deferred it: still unread, or where another reader has archived it. */
  answer?: { unread: Unread; archivePath?: undefined } | { unread?: undefined; archivePath: string };
}

export function lookAt(awaited: Sent): Look {
  const { sender, id, to, filename, stamp } = awaited;
  const evidence = gatherEvidence(sender.pool, () => {});
  // An ask that was reassigned keeps only the name of its file.
  const noted =
    readAsk(sender.pool, sender.id, id) ??
    listAsks(sender.pool, sender.id, true).find(({ ask }) => ask.filename === filename)?.ask;
  const ask = noted ?? { message_id: id, to, task: "", filename, sent_at: timeOfStamp(stamp) };
  const task = traceTask(evidence, sender.id, ask, noted !== undefined);
  const unread = evidence.replies(sender.id).get(`${ask.to} ${ask.message_id}`) ?? [];
  if (task.stage === "working") return { awaited, task, unread };
  const waiting = unread.find((reply) => outcomeOf(reply) === task.stage);
  const archivePath = ask.answer && stageOfAnswer(ask.answer) === task.stage ? ask.answer.archive_path : "";
  const archived = archivePath && isPresent(archivePath) ? { archivePath } : undefined;
  return { awaited, task, unread, answer: waiting ? { unread: waiting } : archived };
}

function whoIs({ pool, id }: Actor): string {
  return liveSessionOf(pool, id)?.id ?? `${pool.loopDir} ${id}`;
}

interface WaitOptions {
  timeoutMs: number | undefined;
  /** Deals with the asks that are still awaited, and gives those to go on waiting for. */
  settle(looks: Look[]): Look[];
  /** What the assignee of `task` must run to answer it. */
  remedy(task: Task): string;
}

function waitOf(first: Look, looks: Look[], remedy: (task: Task) => string): Wait {
  const tasks = looks.map(({ task }) => task);
  return {
    who: whoIs(first.awaited.sender),
    name: first.task.from,
    on: tasks.map(({ pool, assigneeId }) => whoIs({ pool, id: assigneeId })),
    what: tasks.length > 1 ? "an answer" : `the answer to ${first.task.id}`,
    remedy: tasks.map((task) => (tasks.length > 1 ? `for ${task.to}, ${remedy(task)}` : remedy(task))).join("; "),
  };
}

/**
 * Returns once `settle` leaves nothing to wait for.
 *
 * @throws {TimedOut}
 * @throws {Unanswered} In a deadlock.
 */
export async function waitForAnswers(asks: Sent[], options: WaitOptions): Promise<void> {
  const confirmAudience = watchAudience();
  using wait = openWait();
  const paths = [wait.folder, ...new Set(asks.map(({ sender }) => inboxDir(sender.pool, sender.id)))];
  let awaited = asks;
  for await (const _ of changes(paths, { timeoutMs: options.timeoutMs, rescanMs: SECOND })) {
    confirmAudience();
    const looks = options.settle(awaited.map(lookAt));
    const [first] = looks;
    if (!first) return;
    awaited = looks.map((look) => look.awaited);
    staySeen(first.awaited.sender.pool, first.awaited.sender.id);
    wait.check(waitOf(first, looks, options.remedy));
  }
}
