/** Tells an asker that an assignee has gone or stands still. The asker's own waiter and hooks see to it, since neither fires a hook. */

import { existsSync } from "node:fs";
import { FRONT_DOOR, logProblem } from "../../agents/home.ts";
import { noteInJournal } from "../../agents/journal.ts";
import { markTold, notify, wasTold, withdrawNotice } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { fenced } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { programName } from "../../base/launch.ts";
import { lastAgentOf, mailboxesOf } from "../agents/sessions.ts";
import { teamOfPool } from "../pool/discovery.ts";
import { askedDir } from "../pool/pool.ts";
import { type Task, taskLine, tasksAskedBy } from "./task.ts";

/** The open asks of `agent`. With none, it costs one listing. */
export function openAsksOf(agent: Agent): Task[] {
  return mailboxesOf(agent).flatMap((actor) => (isPresent(askedDir(actor.pool, actor.id)) ? tasksAskedBy(actor) : []));
}

/** Only the front door can hand a task on. */
export function handingOn(id: string, program: string): string {
  const isFrontDoor = programName() === FRONT_DOOR && !program.endsWith("chute");
  return `${isFrontDoor ? `To hand it on: ${program} reassign ${id} NAME. ` : ""}To withdraw it: ${program} cancel ${id}`;
}

/** It holds no peer's text. */
export function abandonmentText({ id, to, pool, assigneeId }: Task, program: string): string {
  const root = program.endsWith(FRONT_DOOR) && lastAgentOf({ pool, id: assigneeId })?.root;
  const resume = root && existsSync(root) ? `To go on: ${program} resume ${to}. ` : "";
  return `Task ${id} is abandoned: ${to} has ended without closing it. ${resume}${handingOn(id, program)}`;
}

export function abandonmentKey({ id }: Task): string {
  return `abandoned ${id}`;
}

function journalAbandonment({ id, from, to, title, pool, departure }: Task): void {
  const [text, key] = [`abandoned ${id} of ${from}: ${title}`, `abandoned ${id} ${departure?.mark}`];
  noteInJournal({ kind: "task", agent: to, id, text, team: teamOfPool(pool), key });
}

/** Keeps the hooks from repeating what `agent` has been told of these asks of its own. */
export async function noteTold(agent: Agent, tasks: Task[], env: NodeJS.ProcessEnv): Promise<void> {
  for (const task of tasks.filter(({ departure, stall }) => departure || stall)) {
    const { id, from, to, stall, pool } = task;
    if (stall)
      noteInJournal({
        kind: "task",
        agent: to,
        id,
        text: `stalled a task of ${from}: it ${stall.reason}`,
        team: teamOfPool(pool),
      });
    else journalAbandonment(task);
    attempt(logProblem, () => markTold(agent.id, stall ? stallKey(task) : abandonmentKey(task)));
  }
  await alertOfStalls(tasks, env);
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

// A stall may be over at any moment, so it is not left as a notice: it is told only while it lasts.

export function stallKey({ id, stall }: Task): string {
  return `stalled ${id} ${stall?.since}`;
}

/** The stalled asks of `agent` that it has yet to hear of. */
export function untoldStalls(agent: Agent): Task[] {
  return openAsksOf(agent).filter((task) => task.stall && !wasTold(agent.id, stallKey(task)));
}

/** What the assignee last said or was told by its client. It is for the asker and the person alone. */
export function lastWordsOf({ stall }: Task): string {
  const { said, stop } = stall?.agent ?? {};
  return [said && `Its last words: ${said}`, stop && `Its client says: ${stop.text}`].filter(Boolean).join("\n");
}

export function stallText(task: Task, program: string): string {
  const { id, to, stall } = task;
  const advice = stall?.agent?.stop ? "Mail to it waits." : "You can write to it.";
  const words = fenced(to, `${taskLine(task)}\n${lastWordsOf(task)}`.trimEnd());
  return `Task ${id} is stalled: ${to} ${stall?.reason}. It stays open, and its answer will come as mail. ${advice} ${handingOn(id, program)}\n${words}`;
}

/** Tells the person, once for each cause, of those `tasks` that are stalled or abandoned. */
export async function alertOfStalls(tasks: Task[], env: NodeJS.ProcessEnv): Promise<void> {
  for (const task of tasks.filter(({ stall, departure }) => stall || departure)) {
    const { id, to, stall, state } = task;
    const { alertPerson, standstillKey } = await import("../../agents/alerts.ts");
    const key = stall ? standstillKey(stall.agent?.id ?? to, stall.since) : `abandoned ${task.departure?.mark}`;
    const text = stall ? `${to} ${stall.reason}. ${lastWordsOf(task)}` : `${to} has ended without closing it.`;
    await alertPerson(key, `Task ${id} is ${state}`, text, env, { agent: to });
  }
}
