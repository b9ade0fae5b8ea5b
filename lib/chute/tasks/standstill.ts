/**
 * Tells an asker that an assignee has gone or stands still. The asker's own waiter and hooks see to it, since neither fires
 * a hook. Either may be over at any moment, so it is not left as a notice: it is told only while it lasts.
 */

import { existsSync } from "node:fs";
import { FRONT_DOOR, logProblem } from "../../agents/home.ts";
import { noteInJournal } from "../../agents/journal.ts";
import { markTold, notify, wasTold, withdrawNotice } from "../../agents/notices.ts";
import { tag, type Wake } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { fenced } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { programName } from "../../base/launch.ts";
import { lastAgentOf, mailboxesOf, speakerOf } from "../agents/sessions.ts";
import { teamOfPool } from "../pool/discovery.ts";
import { askedDir } from "../pool/pool.ts";
import { type Task, taskLine, tasksAskedBy } from "./task.ts";

/** The open asks of `agent`. With none, it costs one listing. */
export function openAsksOf(agent: Agent): Task[] {
  return mailboxesOf(agent).flatMap((actor) => (isPresent(askedDir(actor.pool, actor.id)) ? tasksAskedBy(actor) : []));
}

const standsStill = ({ stall, departure }: Task) => Boolean(stall || departure);
export const abandonmentKey = ({ id }: Task) => `abandoned ${id}`;
const keyOf = (task: Task) => (task.stall ? `stalled ${task.id} ${task.stall.since}` : abandonmentKey(task));

/** The asks of `agent` that are stalled or abandoned, and that it has yet to hear of. Of an assignee's return it gets a notice. */
export function untoldStandstills(agent: Agent): Task[] {
  const tasks = openAsksOf(agent);
  for (const task of tasks.filter((one) => !one.departure && withdrawNotice(agent.id, abandonmentKey(one)))) {
    notify(agent.id, { text: `${task.to} is back, and has task ${task.id} again.` });
  }
  return tasks.filter((task) => standsStill(task) && !wasTold(agent.id, keyOf(task)));
}

export function standstillWake(task: Task): Wake {
  const cue = `${tag()} Task ${task.id} of ${task.to} is ${task.state}.`;
  return { cue, reasons: [`${keyOf(task)}${task.departure?.mark ?? ""}`], isUrgent: true };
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

/** What the assignee last said or was told by its client. It is for the asker and the person alone. */
export function lastWordsOf({ stall }: Task): string {
  const { said, stop } = stall?.agent ?? {};
  return [said && `Its last words: ${said}`, stop && `Its client says: ${stop.text}`].filter(Boolean).join("\n");
}

/** Why `task` has no answer, for its asker. */
export function stateText(task: Task, program: string): string {
  const { id, to, stall } = task;
  if (!standsStill(task)) return `Task ${id} of ${to} is ${task.state}.`;
  const words = fenced(to, `${taskLine(task)}\n${lastWordsOf(task)}`.trimEnd());
  if (!stall) return `${abandonmentText(task, program)}\n${words}`;
  const advice = stall.agent?.stop
    ? "If that lasts, which may be for hours, you are not told again."
    : "You can write to it.";
  return `Task ${id} is stalled: ${to} ${stall.reason}. It stays open, and its answer will come as mail. ${advice} ${handingOn(id, program)}\n${words}`;
}

/** Keeps the hooks from repeating what the askers of these `tasks` have been told, and tells the journal and the person. */
export async function noteTold(tasks: Task[], env: NodeJS.ProcessEnv): Promise<void> {
  for (const task of tasks.filter(standsStill)) {
    const { id, from, to, title, stall, pool } = task;
    const text = stall ? `stalled a task of ${from}: it ${stall.reason}` : `abandoned ${id} of ${from}: ${title}`;
    const key = `${keyOf(task)} ${task.departure?.mark}`;
    noteInJournal({ kind: "task", agent: to, id, text, team: teamOfPool(pool), key });
    const asker = speakerOf({ pool, id: task.askerId });
    if (asker) attempt(logProblem, () => markTold(asker, keyOf(task)));
  }
  await alertOfStandstills(tasks, env);
}

/** Tells the person, once for each cause, of those `tasks` that are stalled or abandoned. */
export async function alertOfStandstills(tasks: Task[], env: NodeJS.ProcessEnv): Promise<void> {
  for (const task of tasks.filter(standsStill)) {
    const { id, to, stall, state } = task;
    const { alertPerson, standstillKey } = await import("../../agents/alerts.ts");
    const key = stall ? standstillKey(stall.agent?.id ?? to, stall.since) : `abandoned ${task.departure?.mark}`;
    const text = stall ? `${to} ${stall.reason}. ${lastWordsOf(task)}` : `${to} has ended without closing it.`;
    await alertPerson(key, `Task ${id} is ${state}`, text, env, { agent: to });
  }
}
