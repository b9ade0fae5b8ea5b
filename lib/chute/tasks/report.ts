/** `tasks`: who has asked whom for what, and how far each has got. */

import { callingHost } from "../../agents/client.ts";
import { fenced, table } from "../../base/display.ts";
import { print, printJson, warn } from "../../base/output.ts";
import { formatAge } from "../../base/time.ts";
import { inboxesOf, type Member } from "../agents/member.ts";
import { listTasks } from "./list.ts";
import { type Task, taskJson } from "./task.ts";

/** The tasks of the member's repository, and those elsewhere that it gave or got. */
export function tasksSeenBy(member: Member, isAll: boolean): Task[] {
  const { pool: own } = member;
  const options = { isAll, report: warn };
  const elsewhere = inboxesOf(member)
    .filter(({ pool }) => pool.loopDir !== own?.loopDir)
    .flatMap(({ pool, id }) => listTasks(pool, options).filter((task) => [task.askerId, task.assigneeId].includes(id)));
  const tasks = [...(own ? listTasks(own, options) : []), ...elsewhere];
  return [...new Map(tasks.map((task) => [task.ask.filename, task])).values()];
}

export async function printTasks(member: Member, flags: { all: boolean; json: boolean }, env: NodeJS.ProcessEnv) {
  const tasks = tasksSeenBy(member, flags.all);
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
    task.title,
  ]);
  const text = table([["ID", "STATE", "FOR", "FROM", "TO", "AGE", "TITLE"], ...rows]);
  print((await callingHost(env)) ? fenced("tasks", text) : text);
}
