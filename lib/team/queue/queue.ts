/**
 * Tasks that wait. A queued task is an ordinary ask whose file lies in `inbox/any/`, and its asker's note says for whom and
 * after what. One rename hands it out, so it is given once and keeps its id.
 *
 * `send any 'Bill it' --after 5c1f09ab` stores the ask. Each look at the queue asks `finished.ts` about 5c1f09ab, and the
 * first to find that finished and an agent free moves the file into that agent's inbox. If the agent ends, it comes back.
 */

import { renameSync } from "node:fs";
import { join } from "node:path";
import { alertPerson } from "../../agents/alerts.ts";
import { FRONT_DOOR, logProblem } from "../../agents/home.ts";
import { noteInJournal } from "../../agents/journal.ts";
import { notify } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import { type Agent, liveAgents } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { isIdle, isInTurn, whyNotWoken } from "../../agents/turn.ts";
import { didYouMean, fenced, oneLine } from "../../base/display.ts";
import { attempt, Failure } from "../../base/errors.ts";
import { isPresent, makeDirectory, readText, removeFile, removeIfEmpty } from "../../base/files.ts";
import { invocation, shellWord } from "../../base/launch.ts";
import { acquireLock, tryLock } from "../../base/lock.ts";
import { warn } from "../../base/output.ts";
import { type PoolCaller, senderIn } from "../../chute/agents/identity.ts";
import { readUsableRegistration } from "../../chute/agents/registration.ts";
import { type Actor, currentNameOf, departureOf, lastAgentOf, mailboxesOf } from "../../chute/agents/sessions.ts";
import { type Sent, sendToEach } from "../../chute/exchange/send.ts";
import { shelveNow } from "../../chute/mail/archive.ts";
import { saveAsk } from "../../chute/mail/asked.ts";
import { ANY, deliver, listInbox, queueLockPath } from "../../chute/mail/inbox.ts";
import { readMessage, shortIdOf, subjectOf } from "../../chute/mail/message.ts";
import { forgetEntry, readLedger } from "../../chute/mail/owed.ts";
import { postAsk, tellPeople } from "../../chute/mail/post.ts";
import { messageIdOf, parseName } from "../../chute/pool/dialect.ts";
import { ensureHomePool, teamOfPool } from "../../chute/pool/discovery.ts";
import { endDormancy, inboxDir, type Pool } from "../../chute/pool/pool.ts";
import { listTasks, type Task } from "../../chute/tasks/task.ts";
import { nudge } from "../../chute/wake/poke.ts";
import { git } from "../../work/git.ts";
import { trunkOf } from "../../work/trunk.ts";
import { canBeWoken } from "../addresses.ts";
import { spawnOf } from "../spawned.ts";
import { findObstacles, troubleOf } from "./finished.ts";
import { passWorkOn } from "./handover.ts";

const queuedPath = ({ pool, ask }: Task) => join(inboxDir(pool, ANY), ask.filename);

/** The ids in the values of `--after`. @throws {Failure} If one is no task of `pool`, or will never be done. */
function checkedIds(pool: Pool, typed: string[]): string[] {
  const ids = [...new Set(typed.flatMap((list) => list.toLowerCase().match(/[^\s,]+/g) ?? ""))];
  const known = ids.length > 0 ? listTasks(pool, { isAll: true }) : [];
  for (const id of ids) {
    const stage = known.find((task) => task.id === id)?.stage;
    if (stage === "cancelled") throw new Failure(`Cannot wait for ${id}: it was cancelled`);
    if (stage) continue;
    const hint = didYouMean(id, new Set(known.map((task) => task.id))) || `; see "${FRONT_DOOR} tasks --all"`;
    throw new Failure(`Cannot wait for "${oneLine(id)}": the recipient's repository has no such task${hint}`);
  }
  return ids;
}

/** Stores an ask for the inbox `to`, or for any, to be delivered once the tasks `after` are finished. */
async function enqueue(sender: Actor, to: string, body: string, after: string[]): Promise<Sent> {
  const [{ pool, id: from }, task] = [sender, subjectOf(body)];
  using _held = acquireLock(queueLockPath(pool));
  makeDirectory(inboxDir(pool, ANY));
  // With no recipient it is in the first dialect, whose message ids do not depend on who gets it.
  const note = { to: ANY, sent_after: "", queued_for: to, after };
  const receipt = postAsk(pool, { from, to, body, task, replyRequired: true }, note);
  const name = currentNameOf(pool, to);
  const text = `queues ${shortIdOf(receipt.filename)} for ${name}: ${task}`;
  noteInJournal({ kind: "task", agent: currentNameOf(pool, from), text, team: teamOfPool(pool) });
  return { ...receipt, sender, name, warnings: [] };
}

/** Holds the ask for each of those `named`, or with none queues it for the first free agent. */
export async function queueAsks(
  caller: PoolCaller,
  named: Actor[],
  body: string,
  after: string[],
  env: NodeJS.ProcessEnv,
) {
  const recipients = named.length > 0 ? named : [{ pool: caller.pool ?? ensureHomePool(caller.place), id: ANY }];
  const asks = recipients.map(({ pool, id }) => ({ pool, id, ids: checkedIds(pool, after) }));
  const sent = await sendToEach(asks, ({ pool, id, ids }) => enqueue(senderIn(pool, caller), id, body, ids));
  for (const { pool } of asks) await attempt(warn, () => advanceQueue(pool, true, env));
  return sent;
}

/** Puts `task` back in the queue. The note comes last, so whatever a kill leaves, the next look does the rest. */
function takeBack(task: Task): void {
  const { pool, askerId, assigneeId, ask } = task;
  const unread = listInbox(pool, assigneeId).unread.find(({ filename }) => filename === ask.filename);
  const read = readLedger(pool, assigneeId).find((entry) => entry.original_filename === ask.filename);
  if (!isPresent(queuedPath(task))) {
    const text = readText(unread?.path ?? read?.archive_path ?? "");
    // A last hook of the agent's may have it in hand.
    if (!text) return;
    deliver(pool, ANY, ask.filename, text);
  }
  if (unread) removeFile(unread.path);
  if (read) forgetEntry(pool, assigneeId, ask.filename);
  saveAsk(pool, askerId, { ...ask, to: ANY, answer: undefined, left_by: read ? assigneeId : ask.left_by });
}

/** Tells `agent`, which is about to get `task`, where the work so far is and how to get what the task waited for. */
function brief(agent: Agent, task: Task, to: string): void {
  const { id, ask } = task;
  const former = ask.left_by ?? ask.handed_from;
  const work = former && passWorkOn(task, former, to);
  if (work) notify(agent.id, { text: fenced(`task ${id}`, work) });
  const trunk = ask.after?.length && trunkOf(agent);
  if (!trunk || !git(agent.root, ["rev-list", "-1", `HEAD..refs/heads/${trunk}`, "--"], { okCode: 128 })) return;
  const text = `Your checkout lacks commits that task ${id} builds on. First run: git rebase ${shellWord(trunk)}`;
  notify(agent.id, { text, urgency: URGENCY.ask, holdsTurn: true });
}

function handOut(task: Task, to: string): void {
  const { pool, askerId, ask } = task;
  // In the later dialect, a message's id names its recipient.
  const name = parseName(ask.filename);
  const message_id = name ? messageIdOf(name, to, ask.message_id) : ask.message_id;
  if (ask.handed_from) {
    // What is left of an earlier turn at the task would close it again.
    forgetEntry(pool, to, ask.filename);
    for (const entry of listInbox(pool, to).unread)
      if (readMessage(entry.path, entry, to)?.value?.cancels === message_id) shelveNow(pool, "archive", to, entry.path);
  }
  const agent = lastAgentOf({ pool, id: to });
  if (agent) attempt(logProblem, () => brief(agent, task, to));
  saveAsk(pool, askerId, { ...ask, to, message_id, handed_at: new Date().toISOString() });
  endDormancy(pool, to);
  makeDirectory(inboxDir(pool, to));
  renameSync(queuedPath(task), join(inboxDir(pool, to), ask.filename));
}

/** The agents of `pool` that may be given a task, each with its inbox. */
function freeAgents(pool: Pool, open: Task[], env: NodeJS.ProcessEnv) {
  return liveAgents().flatMap((agent) => {
    const [own, ...others] = mailboxesOf(agent);
    if (own?.pool.loopDir !== pool.loopDir || (agent.has_prompted && !spawnOf(agent, env))) return [];
    const ids = [own, ...others].map(({ id }) => id);
    const rests = isIdle(agent) && trueStateOf(agent, env).state === "idle" && canBeWoken(agent) && !whyNotWoken(agent);
    const owes = open.some(({ assigneeId, stage }) => ids.includes(assigneeId) && stage !== "deferred");
    return rests && !owes && !departureOf(own) ? { agent, id: own.id, ids } : [];
  });
}

function tellAsker({ pool, askerId }: Task, key: string, text: string, env: NodeJS.ProcessEnv) {
  const asker = lastAgentOf({ pool, id: askerId });
  if (!asker) return alertPerson(key, "A queued task needs you", text, env);
  const cue = "A queued task of yours needs a look. More follows as context.";
  return notify(asker.id, { key, text, cue, holdsTurn: true, urgency: URGENCY.ask });
}

async function tellOfReturn(task: Task, env: NodeJS.ProcessEnv): Promise<void> {
  const { id, ask, pool } = task;
  const [agent, key] = [currentNameOf(pool, ask.to), `requeued ${id} ${ask.handed_at}`];
  await tellAsker(task, key, `${agent} has ended without closing task ${id}, which is back in the queue.`, env);
  const text = `Task ${id} went back to the queue when you ended. Leave it, unless you get it anew.`;
  notify(lastAgentOf({ pool, id: ask.to })?.id ?? "", { key, text });
  noteInJournal({ kind: "task", agent, text: `left ${id}, which is queued again`, team: teamOfPool(pool), key });
}

/** Applies the rules once. Unless it `mayWait`, it leaves that to another who is at it. */
export async function advanceQueue(pool: Pool, mayWait: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  using lock = (mayWait ? acquireLock : tryLock)(queueLockPath(pool));
  if (!lock) return;
  const isOut = ({ assigneeId, ask }: Task) => assigneeId !== ANY && ask.queued_for !== undefined;
  const isDueBack = (task: Task) => isOut(task) && (task.state === "queued" || isPresent(queuedPath(task)));
  let open = listTasks(pool);
  const due = open.filter(isDueBack).map(({ id }) => id);
  // Read again, so that an agent that answers and then exits is never seen to exit without its answer.
  for (const task of due.length > 0 ? listTasks(pool).filter(({ id }) => due.includes(id)) : []) {
    if (task.state === "queued") await tellOfReturn(task, env);
    lock.confirm();
    takeBack(task);
  }
  if (due.length > 0) open = listTasks(pool);

  let free = freeAgents(pool, open, env);
  const obstaclesTo = findObstacles(pool, open);
  for (const task of open.filter((one) => one.assigneeId === ANY && isPresent(queuedPath(one)))) {
    const { askerId: from, ask } = task;
    const [obstacles, wanted] = [obstaclesTo(task), ask.queued_for ?? ANY];
    const suits = ({ agent, ids }: (typeof free)[number]) =>
      !ids.includes(from) &&
      !ids.includes(ask.handed_from ?? "") &&
      obstacles.every(({ unlandedIn }) => unlandedIn?.root === agent.root);
    const to = wanted === ANY ? free.find(suits)?.id : obstacles.length === 0 && wanted;
    for (const obstacle of to ? [] : obstacles) {
      const [trouble, holder] = [troubleOf(task, obstacle, invocation(env)), obstacle.unlandedIn];
      // An agent that is still in its turn may be about to land.
      if (!trouble || (holder && isInTurn(holder) && !departureOf({ pool, id: obstacle.earlier.assigneeId }))) continue;
      const { kind, text, since, remedy } = trouble;
      await tellAsker(task, `${kind} ${text} ${since}`, `${text}. ${remedy}`, env);
    }
    if (!to) continue;
    lock.confirm();
    handOut(task, to);
    free = free.filter(({ ids }) => !ids.includes(to));
    await tellPeople(pool, { from, to, filename: ask.filename, replyRequired: true, body: task.title }, env);
    await nudge(pool, { recipient: readUsableRegistration(pool, to) }, env);
  }
  if (!open.some(({ ask }) => ask.queued_for === ANY)) removeIfEmpty(inboxDir(pool, ANY));
}
