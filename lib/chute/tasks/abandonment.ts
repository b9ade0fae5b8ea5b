/** Tells an asker that an assignee has gone. The asker's own waiter and hooks see to it, since a death fires no hook. */

import { noteInJournal } from "../../agents/journal.ts";
import { speakerFor, type Wake } from "../../agents/part.ts";
import { type Agent, keyOf, updateAgent, withNotes } from "../../agents/record.ts";
import { eachReporting } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { mailboxesOf, mailNotesOf, PART_NAME } from "../agents/sessions.ts";
import { teamOfPool } from "../pool/home-pool.ts";
import { askedDir } from "../pool/pool.ts";
import { tasksAskedBy } from "./list.ts";
import type { Task } from "./task.ts";

/** The open asks of `agent`. With none, it costs one listing. */
export function openAsksOf(agent: Agent): Task[] {
  return mailboxesOf(agent).flatMap((actor) => (isPresent(askedDir(actor.pool, actor.id)) ? tasksAskedBy(actor) : []));
}

/** Names one abandonment of `task`, which may be taken up and abandoned again. */
export function abandonmentKey({ id, departure }: Task): string {
  return `${id} ${departure?.mark}`;
}

/** Those of `tasks` that are abandoned, and of which `agent` has not been told. */
export function newlyAbandoned(agent: Agent, tasks: Task[]): Task[] {
  const told = new Set(mailNotesOf(agent)?.abandoned);
  return tasks.filter((task) => task.departure && !told.has(abandonmentKey(task)));
}

/** It holds no peer's text. */
export function abandonmentText({ id, to }: Task, program: string): string {
  return `Task ${id} is abandoned: ${to} has ended without closing it. Before you hand it on, run: ${program} cancel ${id}`;
}

export function journalAbandonment({ id, from, to, title, pool }: Task): void {
  noteInJournal({ kind: "task", agent: to, text: `abandoned ${id} of ${from}: ${title}`, team: teamOfPool(pool) });
}

/** Keeps the hooks from repeating what a command has told `agent`. */
export function noteToldAbandoned(agent: Agent, tasks: Task[]): void {
  const fresh = newlyAbandoned(agent, tasks);
  const add = (latest: Agent) =>
    withNotes(latest, PART_NAME, {
      abandoned: [...(mailNotesOf(latest)?.abandoned ?? []), ...fresh.map(abandonmentKey)],
    });
  fresh.forEach(journalAbandonment);
  eachReporting(
    fresh.slice(0, 1),
    () => updateAgent(keyOf(agent), add),
    () => {},
  );
}

export function abandonmentWakes(agent: Agent): Wake[] {
  const tasks = newlyAbandoned(agent, openAsksOf(agent));
  const [first] = tasks;
  const program = speakerFor(agent, PART_NAME);
  const cue = first && `[${program}] ${first.to} has ended, and task ${first.id} is abandoned. See: ${program} tasks`;
  return cue ? [{ cue, reasons: tasks.map(abandonmentKey), isUrgent: true }] : [];
}
