/** What the view shows of mail: what is unread, the open tasks, and the agents that only a pool knows. */

import { existsSync } from "node:fs";
import { personsName } from "../agents/names.ts";
import { STATES } from "../agents/state.ts";
import { counted, oneLine } from "../base/display.ts";
import { attempt, eachReporting } from "../base/errors.ts";
import { invocation } from "../base/launch.ts";
import {
  isRemote,
  nameIn,
  nameOfId,
  PERSON_VENDOR,
  type Registration,
  readUsableRegistration,
  registeredIds,
  relayDir,
  STALE_MS,
} from "../chute/agents/registration.ts";
import { lastAgentOf, mailboxesOf, speakerOf } from "../chute/agents/sessions.ts";
import { readArchived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { plainBody, readMessage } from "../chute/mail/message.ts";
import { readLedger } from "../chute/mail/owed.ts";
import { choiceFromEnv, findPool, listHomePools } from "../chute/pool/discovery.ts";
import { textOf } from "../chute/pool/frontmatter.ts";
import { inboxDir, type Pool, poolFolder, withoutDormant } from "../chute/pool/pool.ts";
import { listTasks, type Task } from "../chute/tasks/task.ts";
import { readWakeState } from "../chute/wake/hold.ts";
import { HOSTS } from "../clients/all.ts";
import { readRelayStatus } from "../relay/state.ts";
import { troublesAmong } from "../team/queue/finished.ts";
import {
  type Attention,
  emptySnapshot,
  type Facts,
  type Identity,
  type OpenTask,
  resumeAdvice,
  type Scope,
  type Snapshot,
} from "./scope.ts";

/** A pool, with who is behind each of its ids. */
interface Survey {
  pool: Pool;
  agents: Map<string, Identity>;
  people: Set<string>;
  /** Whether it is the pool of a team that is shown, and not one that an agent has only written to. */
  isOwn: boolean;
  scope: Scope;
  snapshot: Snapshot;
  program: string;
}

function add({ facts }: Snapshot, id: string, change: (known: Partial<Facts>) => Partial<Facts>): void {
  const known = facts.get(id) ?? {};
  facts.set(id, { ...known, ...change(known) });
}

/** The relay passes on what it knows of an agent's session. Of any other, a registration says only that it is there. */
function addStranger({ pool, agents, snapshot }: Survey, known: Registration): void {
  const told = (key: string) => textOf(known.extra, key) || undefined;
  const identity: Identity = {
    id: `${pool.loopDir} ${known.id}`,
    name: nameIn(known),
    client: told("client") ?? HOSTS.find(({ vendor }) => vendor === known.vendor)?.name ?? known.vendor,
    state: STATES.find((state) => state === told("state")) ?? "idle",
    since: Date.parse(told("state_since") ?? "") || (known.lastActive ?? known.lastSeen),
    checkout: told("checkout") ?? known.workingRepos[0] ?? known.controlRepo,
    folder: pool.controlRepo,
    machine: isRemote(known) ? known.host || "remote" : undefined,
  };
  snapshot.strangers.push(identity);
  agents.set(known.id, identity);
  add(snapshot, identity.id, () => ({ branch: told("branch"), doing: told("doing") }));
}

function meetOthers(survey: Survey): void {
  const { pool, agents, people, scope } = survey;
  for (const id of withoutDormant(pool, registeredIds(pool)).filter((registered) => !agents.has(registered))) {
    const known = readUsableRegistration(pool, id, scope.report);
    const isThere = known?.status === "active" && Math.abs(Date.now() - known.lastSeen) < STALE_MS;
    if (known?.vendor === PERSON_VENDOR) {
      if (!isRemote(known)) people.add(id);
    } else if (isThere && (isRemote(known) || !speakerOf({ pool, id }))) {
      addStranger(survey, known);
    }
  }
}

function asPerson(id: string, { scope }: Survey): string {
  return id === personsName(scope.env) ? "" : ` --as ${id}`;
}

/** One item for each sender, with the latest that it wrote. */
function mailForPerson(survey: Survey, id: string): Attention[] {
  const { pool, program } = survey;
  const { unread } = listInbox(pool, id);
  return [...new Map(unread.map((entry) => [entry.from, entry]))].map(([from, latest]) => {
    const [agent, message] = [nameOfId(pool, from), readMessage(latest.path, latest, id)?.value];
    const count = unread.filter((entry) => entry.from === from).length;
    const what = count > 1 ? `sent ${id} ${count} messages` : message?.replyRequired ? `asks ${id}` : `wrote to ${id}`;
    const text = `${agent} ${what}: ${message ? oneLine(plainBody(message)) : "(unreadable)"}`;
    const remedy = `Read it with: ${program} inbox${asPerson(id, survey)}`;
    return { kind: "mail", agent, text, remedy, since: Date.parse(message?.sentAt ?? "") || Date.now() };
  });
}

function addInbox({ pool, snapshot, program }: Survey, id: string, identity: Identity): void {
  const unread = listInbox(pool, id).unread.map(({ filename }) => filename);
  add(snapshot, identity.id, (known) => ({ unread: (known.unread ?? 0) + unread.length }));
  const { name: agent, since, state, machine } = identity;
  const known = unread.length > 0 && state === "idle" && !machine && readUsableRegistration(pool, id);
  const held = known && readWakeState(pool, known, unread).held;
  if (!held) return;
  const text = `${agent} has ${counted(unread.length, "unread message")} and is not being woken: ${held}`;
  snapshot.attention.push({
    kind: "wake-held",
    agent,
    text,
    remedy: `Prompt it, or see: ${program} chute status`,
    since,
  });
}

function attentionOf(survey: Survey, task: Task): Attention[] {
  const { id, from, to, title, state, assigneeId, stall } = task;
  const { program, people } = survey;
  const item = (kind: Attention["kind"], agent: string, text: string, remedy: string) => [
    { kind, agent, text: `${text}: ${oneLine(title)}`, remedy, since: Date.parse(task.since) },
  ];
  if (people.has(assigneeId)) {
    const remedy = `Answer with: ${program} reply ${id} 'TEXT'${asPerson(assigneeId, survey)}`;
    return state === "read" ? item("mail", from, `${from} waits for an answer from ${to}`, remedy) : [];
  }
  if (state === "blocked") {
    return item("blocked", to, `${to} is blocked on a task from ${from}`, `Help it with: ${program} send ${to} 'TEXT'`);
  }
  if (stall) {
    const remedy = `See it with: ${program} show ${id}; hand it on with: ${program} reassign ${id} NAME`;
    return item("stalled", to, `${to} ${stall.reason}, with a task from ${from} open`, remedy);
  }
  const resume = resumeAdvice(lastAgentOf({ pool: task.pool, id: assigneeId }), survey.scope);
  const remedy = `${resume}Reassign the task, or withdraw it with: ${program} cancel ${id}`;
  return state === "abandoned" ? item("abandoned", to, `${to} has gone, with a task from ${from} open`, remedy) : [];
}

/** All that `task` asks, if it is for a person. Only the inbox and the ledger are looked at, whatever the archive holds. */
function questionOf({ people }: Survey, { pool, assigneeId: as, ask, title }: Task): OpenTask["question"] {
  if (!people.has(as)) return undefined;
  const unread = listInbox(pool, as).unread.find(({ filename }) => filename === ask.filename);
  const path =
    unread?.path ?? readLedger(pool, as).find((entry) => entry.original_filename === ask.filename)?.archive_path;
  const [found] = readArchived(as, path ? [path] : []);
  return { text: found ? oneLine(plainBody(found.message), 2000) : title, as };
}

function addTask(survey: Survey, task: Task): void {
  const { snapshot, agents, program, isOwn } = survey;
  const [asker, assignee] = [agents.get(task.askerId), agents.get(task.assigneeId)];
  const brief = { id: task.id, title: task.title, state: task.state, since: Date.parse(task.since) };
  // As everywhere, an ask is owed once it has been read.
  if (assignee && task.stage !== "unread" && task.stage !== "deferred") {
    add(snapshot, assignee.id, ({ owed = [] }) => ({ owed: [...owed, { ...brief, peer: task.from }] }));
  }
  const asked = { ...brief, peer: task.to, question: questionOf(survey, task) };
  if (asker) add(snapshot, asker.id, ({ awaited = [] }) => ({ awaited: [...awaited, asked] }));
  // An asker that is still at work may yet get on without its answer, and unread mail will wake the assignee.
  if (asker?.state === "idle" && assignee && !task.departure && ["read", "working", "blocked"].includes(task.stage)) {
    const remedy = `${program} cancel ${task.id}`;
    snapshot.waits.push({ who: asker.id, name: asker.name, on: [assignee.id], what: `task ${task.id}`, remedy });
  }
  if (isOwn || asker || assignee) snapshot.attention.push(...attentionOf(survey, task));
}

function relayTrouble({ pool, program }: Survey): Attention[] {
  const status = readRelayStatus(relayDir(pool));
  if (status?.state !== "disconnected") return [];
  const text = `The relay cannot reach ${status.server}, and holds ${counted(status.backlog, "message")}`;
  return [{ kind: "relay", agent: null, text, remedy: `See: ${program} chute status`, since: Date.now() }];
}

function surveyPool(survey: Survey): void {
  const { pool, agents, people, scope, snapshot, isOwn } = survey;
  if (isOwn) meetOthers(survey);
  eachReporting(agents, ([id, identity]) => addInbox(survey, id, identity), scope.report);
  snapshot.attention.push(...eachReporting(people, (id) => mailForPerson(survey, id), scope.report).flat());
  const tasks = listTasks(pool, { report: scope.report });
  for (const task of tasks) addTask(survey, task);
  if (isOwn) snapshot.attention.push(...troublesAmong(pool, tasks, survey.program));
  snapshot.paths.push(poolFolder(pool, "inbox"), ...[...agents.keys(), ...people].map((id) => inboxDir(pool, id)));
  // Our own agents' heartbeats are written there too, so it is watched only if others' news can appear in it.
  if (existsSync(relayDir(pool)) || snapshot.strangers.length > 0) snapshot.paths.push(poolFolder(pool, "agents"));
  if (isOwn) snapshot.attention.push(...relayTrouble(survey));
}

export function mailSnapshot(scope: Scope): Snapshot {
  const { shown, place, folder, env, report } = scope;
  const shared = { scope, snapshot: emptySnapshot([]), program: invocation(env) };
  const surveys = new Map<string, Survey>();
  function surveyOf(pool: Pool, isOwn: boolean): Survey {
    const survey = surveys.get(pool.loopDir) ?? { ...shared, pool, agents: new Map(), people: new Set(), isOwn };
    surveys.set(pool.loopDir, survey);
    survey.isOwn ||= isOwn;
    return survey;
  }
  for (const identity of shown.values()) {
    for (const [at, { pool, id }] of mailboxesOf(identity.agent).entries()) {
      const { agents } = surveyOf(pool, at === 0);
      if (identity.state !== "ended" || !agents.has(id)) agents.set(id, identity);
    }
  }
  const near = attempt(report, () => findPool(choiceFromEnv(env), folder));
  for (const pool of [near ?? [], place ? [] : listHomePools()].flat()) surveyOf(pool, true);
  eachReporting(surveys.values(), surveyPool, report);
  return shared.snapshot;
}
