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
import { FRONT_DOOR } from "../../agents/home.ts";
import { noteInJournal } from "../../agents/journal.ts";
import { notify } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import { type Agent, liveAgents } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { isIdle, isInTurn, whyNotWoken } from "../../agents/turn.ts";
import { didYouMean, fenced, oneLine } from "../../base/display.ts";
import { eachReporting, Failure } from "../../base/errors.ts";
import { isPresent, makeDirectory, readText, removeFile, removeIfEmpty, replaceFile } from "../../base/files.ts";
import { MAX_BODY_BYTES } from "../../base/input.ts";
import { invocation, shellWord } from "../../base/launch.ts";
import { acquireLock, tryLock } from "../../base/lock.ts";
import { readUsableRegistration } from "../../chute/agents/registration.ts";
import { type Actor, currentNameOf, departureOf, lastAgentOf, mailboxesOf } from "../../chute/agents/sessions.ts";
import type { Sent } from "../../chute/exchange/send.ts";
import { beginAsk, confirmAsk, saveAsk } from "../../chute/mail/asked.ts";
import { deliver, listInbox } from "../../chute/mail/inbox.ts";
import { formatMessage, shortIdOf, subjectOf } from "../../chute/mail/message.ts";
import { forgetEntry, readLedger } from "../../chute/mail/owed.ts";
import { nextStamp, tellPeople } from "../../chute/mail/post.ts";
import { ANY, holdQueue, queueLockPath } from "../../chute/mail/queued.ts";
import { messageIdOf, newName, parseName, timeOfStamp } from "../../chute/pool/dialect.ts";
import { teamOfPool } from "../../chute/pool/discovery.ts";
import { endDormancy, inboxDir, type Pool } from "../../chute/pool/pool.ts";
import { listTasks, type Task } from "../../chute/tasks/task.ts";
import { nudge } from "../../chute/wake/poke.ts";
import { git } from "../../work/git.ts";
import { trunkOf } from "../../work/trunk.ts";
import { canBeWoken } from "../receipts.ts";
import { spawnOf } from "../spawned.ts";
import { findObstacles, troubleOf } from "./finished.ts";
import { passWorkOn } from "./handover.ts";

/** What we add to an ask as it is handed out, and take off again if it comes back. */
const ADVICE = /\n\n\[crosstalk\] Your checkout lacks .*\n$/;
const ADVICE_BYTES = 1024;

const queuedPath = ({ pool, ask }: Task) => join(inboxDir(pool, ANY), ask.filename);

/** The ids in the values of `--after`. @throws {Failure} If one is no task of `pool`, or will never be done. */
export function checkedIds(pool: Pool, typed: string[]): string[] {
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
export function enqueue(sender: Actor, to: string, body: string, after: string[]): Sent {
  const { pool, id: from } = sender;
  const recipient = readUsableRegistration(pool, to);
  // With no recipient it is in the first dialect, whose message ids do not depend on who gets it.
  const name = newName(recipient?.version, from, nextStamp(pool, from, ANY));
  const [id, task] = [messageIdOf(name, to), subjectOf(body)];
  const text = formatMessage(id, { from, to, body, task, replyRequired: true });
  if (Buffer.byteLength(text) + ADVICE_BYTES > MAX_BODY_BYTES) {
    throw new Failure("Cannot queue the task: with its header it is over the 4 MiB limit; send a file's path");
  }
  using _held = holdQueue(pool);
  makeDirectory(inboxDir(pool, ANY));
  endDormancy(pool, from);
  const times = { sent_at: timeOfStamp(name.stamp), sent_after: "" };
  beginAsk(pool, from, { message_id: id, to: ANY, task, filename: name.filename, ...times, queued_for: to, after });
  const path = deliver(pool, ANY, name.filename, text) ?? "";
  confirmAsk(pool, from, id);
  const line = `queues ${shortIdOf(name.filename)} for ${currentNameOf(pool, to)}: ${task}`;
  noteInJournal({ kind: "task", agent: currentNameOf(pool, from), text: line, team: teamOfPool(pool) });
  const wake = { method: "none", isAttempted: false, result: "queued" };
  return { ...name, id, path, to, recipient, sender, name: currentNameOf(pool, to), wake, warnings: [] };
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
    deliver(pool, ANY, ask.filename, text.replace(ADVICE, "\n"));
  }
  if (unread) removeFile(unread.path);
  if (read) forgetEntry(pool, assigneeId, ask.filename);
  saveAsk(pool, askerId, { ...ask, to: ANY, answer: undefined, left_by: read ? assigneeId : ask.left_by });
}

/** How `agent` gets the work that `task` waited for, if it lacks that. */
function adviceFor({ ask: { after = [] } }: Task, agent: Agent | undefined): string | undefined {
  const trunk = agent && after.length > 0 && trunkOf(agent);
  const lacks = trunk && git(agent.root, ["rev-list", "-1", `HEAD..refs/heads/${trunk}`, "--"], { okCode: 128 });
  if (!trunk || !lacks) return undefined;
  return `[crosstalk] Your checkout lacks commits that this task builds on. First run: git rebase ${shellWord(trunk)}`;
}

function handOut(task: Task, to: string): void {
  const { pool, askerId, ask } = task;
  const advice = eachReporting(
    [lastAgentOf({ pool, id: to })],
    (agent) => adviceFor(task, agent),
    () => {},
  )[0];
  const text = (readText(queuedPath(task)) ?? "").replace(ADVICE, "\n").replace(/^to: .*$/m, `to: ${to}`);
  replaceFile(queuedPath(task), advice ? `${text.trimEnd()}\n\n${advice}\n` : text, { durable: true });
  // In the later dialect, a message's id names its recipient.
  const name = parseName(ask.filename);
  const message_id = name ? messageIdOf(name, to, ask.message_id) : ask.message_id;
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

/** Applies the rules once, and gives what remains to be done outside the lock. */
function settle(pool: Pool, env: NodeJS.ProcessEnv): (() => Promise<unknown>)[] {
  const later: (() => Promise<unknown>)[] = [];
  function tellAsker({ askerId }: Task, key: string, text: string): void {
    const asker = lastAgentOf({ pool, id: askerId });
    const cue = "A queued task of yours needs a look. More follows as context.";
    if (asker) notify(asker.id, { key, text, cue, holdsTurn: true, urgency: URGENCY.ask });
    else later.push(() => alertPerson(key, "A queued task needs you", text, env));
  }

  const hasLeft = ({ assigneeId: id }: Task) => departureOf({ pool, id }) !== undefined;
  const isOut = (task: Task) => task.assigneeId !== ANY && task.ask.queued_for !== undefined;
  const isDueBack = (task: Task) => isPresent(queuedPath(task)) || (task.ask.queued_for === ANY && hasLeft(task));
  let open = listTasks(pool);
  const due = open.filter((task) => isOut(task) && isDueBack(task)).map(({ id }) => id);
  // Read again, so that an agent that answers and then exits is never seen to exit without its answer.
  for (const task of due.length > 0 ? listTasks(pool).filter(({ id }) => due.includes(id)) : []) {
    if (hasLeft(task) && task.ask.queued_for === ANY) {
      const { id, ask } = task;
      const [to, key] = [currentNameOf(pool, ask.to), `requeued ${id} ${ask.handed_at}`];
      tellAsker(task, key, `${to} has ended without closing task ${id}, which is back in the queue.`);
      const former = lastAgentOf({ pool, id: ask.to })?.id ?? "";
      notify(former, {
        key,
        text: `Task ${id} went back to the queue when you ended. Leave it, unless you get it anew.`,
      });
      noteInJournal({
        kind: "task",
        agent: to,
        text: `left ${id}, which is queued again`,
        team: teamOfPool(pool),
        key,
      });
    }
    takeBack(task);
  }
  if (due.length > 0) open = listTasks(pool);

  const [obstaclesTo, free] = [findObstacles(pool, open), freeAgents(pool, open, env)];
  for (const task of open.filter((one) => one.assigneeId === ANY && isPresent(queuedPath(one)))) {
    const { askerId: from, ask } = task;
    const [obstacles, wanted] = [obstaclesTo(task), ask.queued_for ?? ANY];
    const suits = ({ agent, ids }: (typeof free)[number]) =>
      !ids.includes(from) &&
      !ids.includes(ask.handed_from ?? "") &&
      obstacles.every(({ unlandedIn }) => unlandedIn?.root === agent.root);
    const to = wanted === ANY ? free.find(suits)?.id : obstacles.length === 0 && wanted;
    for (const obstacle of to ? [] : obstacles) {
      const trouble = troubleOf(task, obstacle, invocation(env));
      // An agent that is still in its turn may be about to land.
      if (!trouble || (obstacle.unlandedIn && isInTurn(obstacle.unlandedIn) && !hasLeft(obstacle.earlier))) continue;
      tellAsker(task, `${trouble.kind} ${trouble.text} ${trouble.since}`, `${trouble.text}. ${trouble.remedy}`);
    }
    if (!to) continue;
    const former = ask.left_by ?? ask.handed_from;
    const work = former && passWorkOn(task, former, to);
    if (work) notify(lastAgentOf({ pool, id: to })?.id ?? "", { text: fenced(`task ${task.id}`, work) });
    handOut(task, to);
    const taker = free.findIndex(({ ids }) => ids.includes(to));
    if (taker >= 0) free.splice(taker, 1);
    const { filename } = ask;
    later.push(() => tellPeople(pool, { from, to, filename, replyRequired: true, words: task.title }, env));
    later.push(() => nudge(pool, { recipient: readUsableRegistration(pool, to) }, env));
  }
  if (!open.some(({ ask }) => ask.queued_for === ANY)) removeIfEmpty(inboxDir(pool, ANY));
  return later;
}

export async function advanceQueue(pool: Pool, mayWait: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  const lock = (mayWait ? acquireLock : tryLock)(queueLockPath(pool));
  let later: ReturnType<typeof settle> = [];
  try {
    if (lock) later = settle(pool, env);
  } finally {
    lock?.release();
  }
  for (const step of later) await step();
}
