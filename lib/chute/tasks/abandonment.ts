/** Tells an asker that an assignee has gone. The asker's own waiter and hooks see to it, since a death fires no hook. */

import { noteInJournal } from "../../agents/journal.ts";
import { markTold, notify, withdrawNotice } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { fenced } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { mailboxesOf } from "../agents/sessions.ts";
import { teamOfPool } from "../pool/discovery.ts";
import { askedDir } from "../pool/pool.ts";
import { type Task, taskLine, tasksAskedBy } from "./task.ts";

/** The open asks of `agent`. With none, it costs one listing. */
export function openAsksOf(agent: Agent): Task[] {
  return mailboxesOf(agent).flatMap((actor) => (isPresent(askedDir(actor.pool, actor.id)) ? tasksAskedBy(actor) : []));
}

/** It holds no peer's text. */
export function abandonmentText({ id, to }: Task, program: string): string {
  return `Task ${id} is abandoned: ${to} has ended without closing it. Before you hand it on, run: ${program} cancel ${id}`;
}

export function abandonmentKey({ id }: Task): string {
  return `abandoned ${id}`;
}

function journalAbandonment({ id, from, to, title, pool, departure }: Task): void {
  const [text, key] = [`abandoned ${id} of ${from}: ${title}`, `abandoned ${id} ${departure?.mark}`];
  noteInJournal({ kind: "task", agent: to, text, team: teamOfPool(pool), key });
}

/** Keeps the hooks from repeating what a command has told `agent`. */
export function noteToldAbandoned(agent: Agent, tasks: Task[]): void {
  for (const task of tasks.filter(({ departure }) => departure)) {
    journalAbandonment(task);
    attempt(
      () => {},
      () => markTold(agent.id, abandonmentKey(task)),
    );
  }
}

/** Leaves `agent` a notice of each of its asks that has been abandoned, or has been taken up again since. */
export function noticeAbandonments(agent: Agent, program: () => string): void {
  for (const task of openAsksOf(agent)) {
    const [{ id, to }, key] = [task, abandonmentKey(task)];
    if (task.departure) {
      const text = `${abandonmentText(task, program())}\n${fenced("abandoned tasks", taskLine(task))}`;
      const cue = `${to} has ended, and task ${id} is abandoned. See: ${program()} tasks`;
      if (notify(agent.id, { key, text, cue, holdsTurn: true, urgency: URGENCY.ask })) journalAbandonment(task);
    } else if (withdrawNotice(agent.id, key)) {
      notify(agent.id, { text: `${to} is back, and has task ${id} again.` });
    }
  }
}
