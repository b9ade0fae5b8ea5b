/** What hooks say of tasks, beside the mail that carries them. */

import type { Signs } from "../../agents/calm.ts";
import { type News, type Offer, speakerFor, URGENCY, type Visit } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { isInTurn } from "../../agents/turn.ts";
import { counted, fenced } from "../../base/display.ts";
import { invocation } from "../../base/executables.ts";
import { livenessOf, pidOf } from "../../base/processes.ts";
import { registrationPath } from "../agents/registration.ts";
import { liveSessionOf, mailboxesOf, mailNotesOf, noteMail, PART_NAME } from "../agents/sessions.ts";
import { inboxDir } from "../pool/pool.ts";
import {
  abandonmentKey,
  abandonmentText,
  journalAbandonment,
  newlyAbandoned,
  openAsksOf,
} from "../tasks/abandonment.ts";
import { awaitsEffort } from "../tasks/effort.ts";
import { tasksInHand } from "../tasks/list.ts";
import { type Task, taskLine } from "../tasks/task.ts";

const MOST_LISTED = 10;

interface Wording {
  tag: string;
  program: string;
  /** The command that closes the task with this `id`. */
  reply(id: string): string;
}

function wordingFor({ agent, env }: Visit): Wording {
  const speaker = speakerFor(agent, PART_NAME);
  const program = invocation(speaker, env);
  const reply = (id: string) => `${program} reply ${id} ${speaker === PART_NAME ? "--body " : ""}'TEXT'`;
  return { tag: `[${speaker}]`, program, reply };
}

function offerOf(visit: Visit, text: string, room: number, commit?: () => void): Offer | undefined {
  if (!text || Buffer.byteLength(text) > room) return undefined;
  return { [visit.takesContext ? "context" : "refusal"]: text, commit };
}

/** The agent's asks that were abandoned since it was last told, and those that have been taken up again. */
function changesAmong(visit: Visit, tasks: Task[]) {
  const toldIds = new Set(mailNotesOf(visit.agent)?.abandoned.map((key) => key.split(" ")[0]));
  // A return is no reason to hold a turn.
  const resumed = visit.takesContext ? tasks.filter(({ id, departure }) => !departure && toldIds.has(id)) : [];
  return {
    abandoned: newlyAbandoned(visit.agent, tasks).slice(0, MOST_LISTED),
    resumed: resumed.slice(0, MOST_LISTED),
  };
}

function offerChanges(visit: Visit, tasks: Task[], room: number): Offer | undefined {
  // The hooks of parallel tool calls run at once, and only one of them may tell it.
  visit.lock();
  const { abandoned, resumed } = changesAmong(visit, tasks);
  const { tag, program } = wordingFor(visit);
  const lines = [
    ...abandoned.map((task) => `${tag} ${abandonmentText(task, program)}`),
    ...(abandoned.length > 0 ? [fenced("abandoned tasks", abandoned.map(taskLine).join("\n"))] : []),
    ...resumed.map(({ id, to }) => `${tag} ${to} is back, and has task ${id} again.`),
  ];
  return offerOf(visit, lines.join("\n"), room, () => {
    const keptIds = tasks.filter((task) => !resumed.includes(task) && !abandoned.includes(task)).map(({ id }) => id);
    const kept = mailNotesOf(visit.agent)?.abandoned.filter((key) => keptIds.includes(key.split(" ")[0] ?? "")) ?? [];
    noteMail(visit, { abandoned: [...kept, ...abandoned.map(abandonmentKey)] });
    abandoned.forEach(journalAbandonment);
  });
}

/** A session that starts may have lost its context, or may have taken over a role. */
function offerRecap(visit: Visit, room: number): Offer | undefined {
  const tasks = mailboxesOf(visit.agent).flatMap(tasksInHand);
  if (tasks.length === 0) return undefined;
  const { tag, reply } = wordingFor(visit);
  const headline = `${tag} You have ${counted(tasks.length, "open task")}. Close each with: ${reply("ID")}`;
  return offerOf(visit, `${headline}\n${fenced("tasks", tasks.slice(0, MOST_LISTED).map(taskLine).join("\n"))}`, room);
}

/** Holds the end of a turn once for each task in `working`. */
function offerReminder(visit: Visit, room: number): Offer | undefined {
  const { reminded = [] } = mailNotesOf(visit.agent) ?? {};
  const inHand = mailboxesOf(visit.agent).flatMap(tasksInHand);
  const due = inHand.filter(({ id, stage }) => stage === "working" && !reminded.includes(id)).slice(0, MOST_LISTED);
  if (due.length === 0) return undefined;
  const { tag, reply } = wordingFor(visit);
  const lines = due.map(({ id, from }) => `${from} takes you to be working on ${id}. If it is done: ${reply(id)}`);
  const text = `${tag} ${lines.join("\n")}\nAdd --blocked if you need something first. You are reminded only once.`;
  const told = inHand.filter((task) => due.includes(task) || reminded.includes(task.id)).map(({ id }) => id);
  return offerOf(visit, text, room, () => noteMail(visit, { reminded: told }));
}

export function taskNews(visit: Visit): News[] {
  const { agent, event } = visit;
  const news: News[] = [];
  // A session may be closed before its first turn, so what is said only once waits for that.
  const asks = event.moment === "start" && !isInTurn(agent) ? [] : openAsksOf(agent);
  const { abandoned, resumed } = changesAmong(visit, asks);
  if (abandoned.length + resumed.length > 0) {
    news.push({ urgency: URGENCY.ask, offer: (room) => offerChanges(visit, asks, room) });
  }
  if (event.moment === "start") news.push({ urgency: URGENCY.ask, offer: (room) => offerRecap(visit, room) });
  if (event.moment === "turnEnd") news.push({ urgency: URGENCY.ask, offer: (room) => offerReminder(visit, room) });
  return news;
}

/** What shows new mail, and the end or return of anyone whom `agent` has asked. */
export function mailSigns(agent: Agent): Signs {
  const assignees = openAsksOf(agent).map(({ pool, assigneeId }) => ({ pool, id: assigneeId }));
  const clients = assignees.map(({ pool, id }) => liveSessionOf(pool, id)?.client ?? "");
  return {
    paths: [
      ...mailboxesOf(agent).map(({ pool, id }) => inboxDir(pool, id)),
      ...assignees.map(({ pool, id }) => registrationPath(pool, id)),
    ],
    pids: clients.filter((client) => livenessOf(client) === "alive").map(pidOf),
    isUrgent: awaitsEffort(agent),
  };
}
