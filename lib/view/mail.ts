/** What the view shows of mail: what is unread, the open tasks, and the agents that only a pool knows. */

import { personsName } from "../agents/names.ts";
import { STATES } from "../agents/state.ts";
import { counted, oneLine } from "../base/display.ts";
import { attempt, eachReporting } from "../base/errors.ts";
import { invocation } from "../base/launch.ts";
import {
  isLively,
  isRemote,
  nameIn,
  nameOfId,
  PERSON_VENDOR,
  type Registration,
  readUsableRegistration,
  relayDir,
} from "../chute/agents/registration.ts";
import { lastAgentOf, mailboxesOf, speakerOf } from "../chute/agents/sessions.ts";
import { readArchived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { plainBody, readMessage } from "../chute/mail/message.ts";
import { readLedger } from "../chute/mail/owed.ts";
import { choiceFromEnv, findPool, listHomePools } from "../chute/pool/discovery.ts";
import { textOf } from "../chute/pool/frontmatter.ts";
import { listedIds, type Pool } from "../chute/pool/pool.ts";
import { listTasks, type Task } from "../chute/tasks/task.ts";
import { readWakeState } from "../chute/wake/hold.ts";
import { SOLO_HOSTS } from "../clients/all.ts";
import { readRelayStatus } from "../relay/state.ts";
import { troublesAmong } from "../team/queue/finished.ts";
import { flagger, newRow, type OpenTask, type Overview, type Row, resumeAdvice } from "./overview.ts";

/** A pool, with who is behind each of its ids. */
interface Survey {
  overview: Overview;
  pool: Pool;
  rows: Map<string, Row>;
  /** The flag by which each person's id is acted under, if it is not the usual one. */
  people: Map<string, string>;
  /** Whether it is the pool of a team that is shown, and not one that an agent has only written to. */
  isOwn: boolean;
  program: string;
}

/** The relay passes on what it knows of an agent's session. Of any other, a registration says only that it is there. */
function strangerOf(pool: Pool, known: Registration): Row {
  const told = (key: string) => textOf(known.extra, key) || undefined;
  return newRow({
    id: `${pool.loopDir} ${known.id}`,
    name: nameIn(known),
    client: told("client") ?? SOLO_HOSTS.find(({ vendor }) => vendor === known.vendor)?.name ?? known.vendor,
    state: STATES.find((state) => state === told("state")) ?? "idle",
    since: Date.parse(told("state_since") ?? "") || (known.lastActive ?? known.lastSeen),
    checkout: told("checkout") ?? known.workingRepos[0] ?? known.controlRepo,
    folder: pool.controlRepo,
    machine: isRemote(known) ? known.host || "remote" : undefined,
    branch: told("branch"),
    doing: told("doing"),
  });
}

function meetOthers({ overview, pool, rows, people }: Survey): void {
  for (const id of listedIds(pool)
    .filter((other) => !rows.has(other))
    .sort()) {
    const known = readUsableRegistration(pool, id, overview.report);
    if (known?.vendor === PERSON_VENDOR) {
      if (!isRemote(known)) people.set(id, id === personsName(overview.env) ? "" : ` --as ${id}`);
    } else if (known && isLively(known) && (isRemote(known) || !speakerOf({ pool, id }))) {
      const row = strangerOf(pool, known);
      overview.rows.push(row);
      rows.set(id, row);
    }
  }
}

/** One item for each sender, with the latest that it wrote. */
function flagPersonsMail({ overview, pool, people, program }: Survey, id: string): void {
  const { unread } = listInbox(pool, id);
  for (const [from, latest] of new Map(unread.map((entry) => [entry.from, entry]))) {
    const [name, message] = [nameOfId(pool, from), readMessage(latest.path, latest, id)?.value];
    const count = unread.filter((entry) => entry.from === from).length;
    const what = count > 1 ? `sent ${id} ${count} messages` : message?.replyRequired ? `asks ${id}` : `wrote to ${id}`;
    const text = `${name} ${what}: ${message ? oneLine(plainBody(message)) : "(unreadable)"}`;
    const flag = flagger(overview, name, Date.parse(message?.sentAt ?? "") || Date.now());
    flag("mail", text, `Read it with: ${program} inbox${people.get(id)}`);
  }
}

function addInbox({ overview, pool, program }: Survey, id: string, row: Row): void {
  const unread = listInbox(pool, id).unread.map(({ filename }) => filename);
  row.unread += unread.length;
  const known = unread.length > 0 && row.state === "idle" && !row.machine && readUsableRegistration(pool, id);
  const held = known && readWakeState(pool, known, unread).held;
  if (!held) return;
  const text = `${row.name} has ${counted(unread.length, "unread message")} and is not being woken: ${held}`;
  flagger(overview, row.name, row.since)("wake-held", text, `Prompt it, or see: ${program} chute status`);
}

function flagTask({ overview, people, program }: Survey, task: Task): void {
  const { id, from, to, state, assigneeId, stall } = task;
  const [as, title] = [people.get(assigneeId), oneLine(task.title)];
  const flag = flagger(overview, as === undefined ? to : from, Date.parse(task.since));
  if (as !== undefined) {
    const remedy = `Answer with: ${program} reply ${id} 'TEXT'${as}`;
    if (state === "read") flag("mail", `${from} waits for an answer from ${to}: ${title}`, remedy);
  } else if (state === "blocked") {
    flag("blocked", `${to} is blocked on a task from ${from}: ${title}`, `Help it with: ${program} send ${to} 'TEXT'`);
  } else if (stall) {
    const remedy = `See it with: ${program} show ${id}; hand it on with: ${program} reassign ${id} NAME`;
    flag("stalled", `${to} ${stall.reason}, with a task from ${from} open: ${title}`, remedy);
  } else if (state === "abandoned") {
    const resume = resumeAdvice(lastAgentOf({ pool: task.pool, id: assigneeId }), overview);
    const remedy = `${resume}"${program} reassign ${id} NAME" hands it on. Or withdraw it with: ${program} cancel ${id}`;
    flag("abandoned", `${to} has gone, with a task from ${from} open: ${title}`, remedy);
  }
}

/** All that `task` asks of a person. Only the inbox and the ledger are looked at, whatever the archive holds. */
function questionOf({ pool, assigneeId: as, ask, title }: Task): OpenTask["question"] {
  const unread = listInbox(pool, as).unread.find(({ filename }) => filename === ask.filename);
  const path =
    unread?.path ?? readLedger(pool, as).find((entry) => entry.original_filename === ask.filename)?.archive_path;
  const [found] = readArchived(as, path ? [path] : []);
  return { text: found ? oneLine(plainBody(found.message), 2000) : title, as };
}

function addTask(survey: Survey, task: Task): void {
  const { overview, rows, people, program, isOwn } = survey;
  const [asker, assignee] = [rows.get(task.askerId), rows.get(task.assigneeId)];
  const brief = { id: task.id, title: task.title, state: task.state, since: Date.parse(task.since) };
  // As everywhere, an ask is owed once it has been read.
  if (task.stage !== "unread" && task.stage !== "deferred") assignee?.owed.push({ ...brief, peer: task.from });
  asker?.awaited.push({
    ...brief,
    peer: task.to,
    question: people.has(task.assigneeId) ? questionOf(task) : undefined,
  });
  // An asker that is still at work may yet get on without its answer, and unread mail will wake the assignee.
  if (asker?.state === "idle" && assignee && !task.departure && ["read", "working", "blocked"].includes(task.stage)) {
    const remedy = `${program} cancel ${task.id}`;
    overview.waits.push({ who: asker.id, name: asker.name, on: [assignee.id], what: `task ${task.id}`, remedy });
  }
  if (isOwn || asker || assignee) flagTask(survey, task);
}

function addPool(survey: Survey): void {
  const { overview, pool, rows, people, isOwn, program } = survey;
  const { report } = overview;
  if (isOwn) meetOthers(survey);
  eachReporting(rows, ([id, row]) => addInbox(survey, id, row), report);
  eachReporting(people.keys(), (id) => flagPersonsMail(survey, id), report);
  const tasks = listTasks(pool, { report });
  for (const task of tasks) addTask(survey, task);
  if (!isOwn) return;
  overview.attention.push(...troublesAmong(pool, tasks, program));
  const relay = readRelayStatus(relayDir(pool));
  if (relay?.state !== "disconnected") return;
  const text = `The relay cannot reach ${relay.server}, and holds ${counted(relay.backlog, "message")}`;
  flagger(overview, null, Date.now())("relay", text, `See: ${program} chute status`);
}

export function addMail(overview: Overview): void {
  const { place, folder, env, report } = overview;
  const [surveys, program] = [new Map<string, Survey>(), invocation(env)];
  function surveyOf(pool: Pool, isOwn: boolean): Survey {
    const survey = surveys.get(pool.loopDir) ?? { overview, pool, rows: new Map(), people: new Map(), isOwn, program };
    surveys.set(pool.loopDir, survey);
    survey.isOwn ||= isOwn;
    return survey;
  }
  for (const row of overview.rows) {
    for (const [at, { pool, id }] of row.agent ? mailboxesOf(row.agent).entries() : []) {
      const { rows } = surveyOf(pool, at === 0);
      if (row.state !== "ended" || !rows.has(id)) rows.set(id, row);
    }
  }
  const near = attempt(report, () => findPool(choiceFromEnv(env), folder));
  for (const pool of [near ?? [], place ? [] : listHomePools()].flat()) surveyOf(pool, true);
  eachReporting(surveys.values(), addPool, report);
}
