/**
 * What each event of a session means for its agent's mail: it is enrolled in its pool, told what has come, and kept from
 * ending a turn while it owes a reply.
 *
 * A worker has read an ask and tries to stop, say. The gate finds the ask in its ledger and refuses the stop, with the
 * command that answers it. After three refusals it lets go, and tells the person instead.
 */

import { existsSync } from "node:fs";
import { FRONT_DOOR } from "../../agents/home.ts";
import { markTold, wasTold } from "../../agents/notices.ts";
import { type Lookout, type News, type Part, tag, URGENCY, type Visit } from "../../agents/part.ts";
import { type Agent, isLeaving, recordPath } from "../../agents/record.ts";
import { type Signs, stampFolder } from "../../agents/stamp.ts";
import { ourCommandsIn } from "../../agents/tool-calls.ts";
import { isInTurn, isPersonsPrompt } from "../../agents/turn.ts";
import { isWithin } from "../../base/checkout.ts";
import { counted, fenced } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { ageOfFile, isWritable, takeChore } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { invocation, programName } from "../../base/launch.ts";
import { livenessOf, pidOf } from "../../base/processes.ts";
import { HOUR, MINUTE, SECOND } from "../../base/time.ts";
import { ensurePaneTypist, markOffline, presenceKeeper } from "../agents/presence.ts";
import {
  idNamed,
  isLively,
  isWokenByTyping,
  markSeen,
  PERSON_VENDOR,
  readUsableRegistration,
  registrationPath,
  TMUX_METHOD,
} from "../agents/registration.ts";
import {
  type Actor,
  actorOf,
  currentNameOf,
  lastAgentOf,
  liveSessionOf,
  mailboxesOf,
  mailNotesOf,
  noteMail,
  PART_NAME,
  speaksFor,
} from "../agents/sessions.ts";
import { shelveClosedAsks } from "../mail/asked.ts";
import { shortIdOf } from "../mail/message.ts";
import type { Obligation } from "../mail/owed.ts";
import { mailWakes, pressingAmong, readMailState } from "../mail/state.ts";
import { choiceFromEnv, findPool, isHomePool } from "../pool/discovery.ts";
import { hasInbox, inboxDir, type Pool } from "../pool/pool.ts";
import { awaitsEffort, noteEffort } from "../tasks/progress.ts";
import {
  alertOfStandstills,
  noteTold,
  openAsksOf,
  standstillWake,
  stateText,
  untoldStandstills,
} from "../tasks/standstill.ts";
import { listTasks, markDormantIfDone, type Task, taskLine, tasksInHand } from "../tasks/task.ts";
import { admitToPool, publish, startFolderOf } from "./admission.ts";

/** Some clients would let a hook refuse the end of a turn for ever. */
const MAX_REFUSALS = 3;
const MOST_LISTED = 10;

/** Where an agent's mail is, and how it reaches the model: announced, or whole. */
export interface MailStyle {
  poolFor(agent: Agent, env: NodeJS.ProcessEnv): Pool | undefined;
  /** Whether an inbox is called after its agent, which goes on reading those of its earlier names. */
  followsName: boolean;
  /** The mail to give as context or, at the end of a turn, as the reason to go on. */
  news(visit: Visit, actor: Actor): Promise<News[]>;
  /** Whether that holds the messages themselves, so that the agent need read only what was too long for it. */
  isWhole: boolean;
  /** What wakes an idle agent. */
  cue: string;
  /** The program that has the mail commands, and its words for reading mail and for closing the task `id`. */
  program: string;
  readWord: string;
  replyWords(id: string): string;
}

/** The agent's own mailbox, enrolled if it has just arrived. Outside a pool it has none. */
async function findMailbox(visit: Visit, style: MailStyle): Promise<Actor | undefined> {
  const { agent, env } = visit;
  const notes = mailNotesOf(agent);
  if (notes && !visit.hasArrived(PART_NAME) && existsSync(notes.loop_dir)) return actorOf(notes);
  const pool = style.poolFor(agent, env);
  if (pool) noteMail(visit, await admitToPool(pool, agent, style.followsName, env));
  return pool && mailboxesOf(visit.agent)[0];
}

async function stayRegistered(actor: Actor, { agent, env }: Visit): Promise<void> {
  const { pool, id } = actor;
  if ((ageOfFile(registrationPath(pool, id)) ?? Infinity) < MINUTE && hasInbox(pool, id)) return;
  const registered = readUsableRegistration(pool, id);
  if (registered && hasInbox(pool, id)) markSeen(pool, registered);
  else await publish(actor, agent, env);
}

async function tidy({ pool, id }: Actor, { log }: Visit): Promise<void> {
  shelveClosedAsks(pool, id);
  const isDue = isHomePool(pool) && takeChore(`${pool.controlRepo}/pruned`, HOUR);
  if (isDue) (await import("../upkeep/prune.ts")).pruneHomePools(pool, log);
}

function signOff(agent: Agent): void {
  for (const actor of mailboxesOf(agent).filter((mailbox) => speaksFor(agent, mailbox))) {
    markOffline(actor.pool, actor.id);
    markDormantIfDone(actor);
  }
}

/** At a start, the tasks in hand, which a new context has not heard of. At the end of a turn, each in `working`, once. */
function taskNews({ agent, event, env }: Visit, { program, replyWords }: MailStyle): News[] {
  if (event.moment !== "start" && event.moment !== "turnEnd") return [];
  const tasks = mailboxesOf(agent).flatMap(tasksInHand);
  const reply = (id: string) => `${invocation(env, program)} ${replyWords(id)}`;
  if (event.moment === "start" && tasks.length > 0) {
    const list = fenced("tasks", tasks.slice(0, MOST_LISTED).map(taskLine).join("\n"));
    const show = `${invocation(env, program)} ${program === FRONT_DOOR ? `show ${tasks.length > 1 ? "ID" : tasks[0]?.id}` : "log"}`;
    const text = `${tag()} You have ${counted(tasks.length, "open task")}. Read the whole brief with: ${show}\nClose each with: ${reply("ID")}\n${list}`;
    return [{ urgency: URGENCY.ask, text }];
  }
  const due = tasks
    .filter(({ id, stage }) => stage === "working" && !wasTold(agent.id, `working ${id}`))
    .slice(0, MOST_LISTED);
  if (due.length === 0) return [];
  const lines = due.map(({ id, from }) => `${from} takes you to be working on ${id}. If it is done: ${reply(id)}`);
  const text = `${tag()} ${lines.join("\n")}\nAdd --blocked if you need something first. You are reminded only once.`;
  return [{ urgency: URGENCY.ask, text, commit: () => due.map(({ id }) => markTold(agent.id, `working ${id}`)) }];
}

function standstillNews(visit: Visit, { program }: MailStyle): News[] {
  const { agent, env, event } = visit;
  if (event.moment === "start" || untoldStandstills(agent).length === 0) return [];
  visit.lock();
  return untoldStandstills(agent).map((task) => ({
    urgency: URGENCY.ask,
    text: `${tag()} ${stateText(task, invocation(env, program))}`,
    commit: () => noteTold([task], env),
  }));
}

/** What the agent must do in one of its mailboxes before its turn may end, and the unread files that it hears of by that. */
function dutiesIn(actor: Actor, { agent, env }: Visit, style: MailStyle): { lines: string[]; told: string[] } {
  const { unread, misnamed, owed, ledgerProblem } = readMailState(actor.pool, actor.id);
  // No ask can be read until it can be recorded.
  if (ledgerProblem) return { lines: [`The replies owed are unknown. ${ledgerProblem}`], told: [] };
  const announced = mailNotesOf(agent)?.told ?? [];
  const due = unread.filter(({ filename }) => !style.isWhole || announced.includes(filename));
  const told = pressingAmong(actor, due).map(({ filename }) => filename);
  const count = told.length + misnamed.length;
  const run = (words: string) => `${invocation(env, style.program)} ${words}`;
  const answer = ({ from, original_filename }: Obligation) =>
    `Answer ${currentNameOf(actor.pool, from)}: ${run(style.replyWords(shortIdOf(original_filename)))}`;
  const hint = "To keep a task open, add --working, or --blocked if you need something first";
  const lines = [
    ...(count > 0 ? [`${counted(count, "unread message")}: run "${run(style.readWord)}"`] : []),
    ...owed.slice(0, MOST_LISTED).map(answer),
    ...(owed.length > 0 ? [`${counted(owed.length, "reply", "replies")} owed. ${hint}`] : []),
  ];
  return { lines, told };
}

/** Refuses the turn's end with the mail that has just come, and with what the agent can and must do first. */
async function gate(actor: Actor, visit: Visit, style: MailStyle): Promise<News[]> {
  const duties = mailboxesOf(visit.agent).map((mailbox) => dutiesIn(mailbox, visit, style));
  const lines = duties.flatMap((one) => one.lines);
  const refusals = mailNotesOf(visit.agent)?.refusals ?? 0;
  const problem = lines.length > 0 && (await whyCannotCheck(actor, visit));
  const isLettingGo = refusals >= MAX_REFUSALS;
  // Mail that comes after that is left to the waiter, and so to its limit on wakes.
  const mail = style.isWhole && !isLettingGo ? await style.news(visit, actor) : [];
  if (lines.length + mail.length === 0) return [];
  const text =
    lines.length > 0 && !problem && !isLettingGo ? [`${tag()} Before you finish:`, ...lines].join("\n- ") : "";
  const name = style.followsName ? visit.agent.name : actor.id;
  const notice = `${programName()}: ${name} stops with mail unread or unanswered${problem ? `. ${problem}` : ""}`;
  const isRefused = text !== "" || mail.some((item) => item.text);
  const heard = style.isWhole ? {} : { told: duties.flatMap(({ told }) => told) };
  const commit = () => isRefused && noteMail(visit, { refusals: refusals + 1, ...heard });
  const forPerson = lines.length > 0 && !text ? notice : undefined;
  return [...mail, { urgency: URGENCY.refusal, text, forPerson, commit }];
}

async function attend(visit: Visit, style: MailStyle): Promise<News[]> {
  const { agent, event, env } = visit;
  const { moment } = event;
  if (isLeaving(event)) signOff(agent);
  attempt(visit.log, () => noteEffort(visit));
  if (moment === "end" || (moment === "beforeTool" && !visit.hasArrived(PART_NAME))) return [];
  const actor = await findMailbox(visit, style);
  if (!actor) return [];
  await stayRegistered(actor, visit);
  noteWriteAccess(visit);
  // A turn that has been let go, however that came about, leaves the next one all its refusals.
  if (!isInTurn(agent) || moment === "interrupt" || isPersonsPrompt(agent, event)) noteMail(visit, { refusals: 0 });
  const isBetweenTurns = moment === "start" || moment === "turnEnd";
  if (isBetweenTurns) await attempt(visit.log, () => tidy(actor, visit));
  if (isBetweenTurns && readUsableRegistration(actor.pool, actor.id)?.wakeMethod === TMUX_METHOD) {
    await ensurePaneTypist(actor.pool, actor.id, env);
    visit.change((latest) => ({ ...latest, typist: latest.typist ?? TMUX_METHOD }));
  }
  if (!visit.takesContext && (moment !== "turnEnd" || visit.isSubagent)) return [];
  const tasks = attempt(visit.log, () => [...taskNews(visit, style), ...standstillNews(visit, style)]) ?? [];
  return [...tasks, ...(await (visit.takesContext ? style.news(visit, actor) : gate(actor, visit, style)))];
}

/** The tasks that the waiter of `agent` looks over. Waiters take turns at the whole pool, since not every asker has one. */
function tasksToWatch(agent: Agent, pool: Pool): Task[] {
  const isTurn = agent.stop || takeChore(`${stampFolder()}/stalls-${hashOf(pool.loopDir)}`, 2 * SECOND);
  return [...openAsksOf(agent), ...(isTurn ? listTasks(pool) : [])];
}

const keepers = new Map<string, () => void>();

function lookout(agent: Agent, env: NodeJS.ProcessEnv, style: MailStyle): Lookout | undefined {
  const mailboxes = mailboxesOf(agent);
  const [own] = mailboxes;
  if (!own) return undefined;
  const inbox = inboxDir(own.pool, own.id);
  const isTyped = () => isWokenByTyping(readUsableRegistration(own.pool, own.id));
  return {
    paths: mailboxes.map(({ pool, id }) => inboxDir(pool, id)),
    keepAlive() {
      if (!keepers.has(inbox)) keepers.set(inbox, presenceKeeper(own.pool, own.id));
      keepers.get(inbox)?.();
    },
    // A typist of chute's finds the mail by itself.
    wakes: () => [...untoldStandstills(agent).map(standstillWake), ...(isTyped() ? [] : mailWakes(agent, style.cue))],
    hasWork: () =>
      mailboxes.flatMap(tasksInHand).some(({ stage }) => stage !== "blocked") || mailWakes(agent, style.cue).length > 0,
    alert: () => alertOfStandstills(tasksToWatch(agent, own.pool), env),
    onDeath: () => signOff(agent),
  };
}

function knowsName(name: string, agent: Agent, isNow: boolean, env: NodeJS.ProcessEnv): boolean {
  const pool = findPool(choiceFromEnv(env), startFolderOf(agent, env));
  const known = pool && readUsableRegistration(pool, idNamed(pool, name));
  if (!pool || !known || !isNow) return known !== undefined;
  // The records say what our own agents are called, but not which ids they have.
  if (lastAgentOf({ pool, id: known.id }))
    return known.id === name && (liveSessionOf(pool, name) ?? agent).id !== agent.id;
  return known.vendor === PERSON_VENDOR || isLively(known);
}

/** What shows new mail, and the stop, end or return of anyone whom `agent` has asked. */
function mailSigns(agent: Agent): Signs {
  const assignees = openAsksOf(agent).map(({ pool, assigneeId }) => ({ pool, id: assigneeId }));
  const sessions = assignees.flatMap(({ pool, id }) => liveSessionOf(pool, id) ?? []);
  return {
    paths: [
      ...mailboxesOf(agent).map(({ pool, id }) => inboxDir(pool, id)),
      ...assignees.map(({ pool, id }) => registrationPath(pool, id)),
      ...sessions.map(({ id }) => recordPath(id)),
    ],
    pids: sessions
      .map(({ client }) => client)
      .filter((client) => livenessOf(client) === "alive")
      .map(pidOf),
    isUrgent: awaitsEffort(agent),
  };
}

export function mailPart(style: MailStyle): Part {
  return {
    name: PART_NAME,
    attend: (visit) => attend(visit, style),
    lookout: (agent, env) => lookout(agent, env, style),
    signs: mailSigns,
    knowsName,
  };
}

// Whether an agent's own commands can write the pool. Hooks run outside any sandbox, so they cannot simply try.

/** Learns from the outcome of one of our commands whether the sandbox lets the agent write the pool. */
function noteWriteAccess(visit: Visit): void {
  const { host, moment, tool, payload } = visit.event;
  if (!host.sandbox?.isOnByDefault || moment !== "afterTool") return;
  const writes = ["check", "send", "reply", "defer", "inbox"];
  if (!ourCommandsIn(tool).some(([name = ""]) => writes.includes(name))) return;
  const output = String(payload.tool_response);
  const isRefused = /^error: .*\n.*'s sandbox needs/m.test(output);
  if (isRefused || !/^error: /m.test(output)) noteMail(visit, { can_write: !isRefused });
}

/** Why reading mail would fail in the agent's shell, with the remedy. What has been seen outranks the settings. */
export async function whyCannotCheck({ pool, id }: Actor, { agent, event, env }: Visit): Promise<string | undefined> {
  if (!isWritable(inboxDir(pool, id))) {
    return `"${inboxDir(pool, id)}" cannot be written; check its owner and mode`;
  }
  const { host } = event;
  const canWrite = mailNotesOf(agent)?.can_write;
  if (!host.sandbox?.isOnByDefault || canWrite) return undefined;
  const isOpen = [agent.cwd, "/tmp", env.TMPDIR || "/tmp"].some((folder) => isWithin(pool.loopDir, folder));
  const isGranted = async () =>
    (await import("../../install/settings.ts")).readGrant(host, pool.loopDir, env).isGranted;
  if (canWrite === undefined && (isOpen || (await isGranted()))) return undefined;
  const remedy = isHomePool(pool) ? `${FRONT_DOOR} install` : "chute setup --writable-root";
  return `${host.title}'s sandbox cannot write "${pool.loopDir}"; run "${remedy}" and restart ${host.title}`;
}
