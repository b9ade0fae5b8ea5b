/**
 * `send --ask --wait`: prints the answers to asks that were just sent, as they come. The wait lasts until each task is
 * closed or deferred. It ends early if nothing will come of one, or if those asked are waiting for the asker.
 */

import { openWait, type Wait } from "../../agents/waits.ts";
import { describeError, TimedOut, Unanswered } from "../../base/errors.ts";
import { changes } from "../../base/follow.ts";
import { printJson, watchAudience, writeAll } from "../../base/output.ts";
import { SECOND, timestamp } from "../../base/time.ts";
import { staySeen } from "../agents/registration.ts";
import { liveSessionOf } from "../agents/sessions.ts";
import { type Ask, readAskSentAs } from "../mail/asked.ts";
import { readArchived } from "../mail/history.ts";
import { listInbox } from "../mail/inbox.ts";
import { type Message, outcomeOf, shortIdOf } from "../mail/message.ts";
import { type Delivery, receive } from "../mail/receive.ts";
import { peekMessages } from "../mail/state.ts";
import { inboxDir } from "../pool/pool.ts";
import { noteTold, stateText } from "../tasks/standstill.ts";
import { gatherEvidence, type Task, traceTask } from "../tasks/task.ts";
import { type Letters, letterText, outputBudget } from "../view/letters.ts";
import type { Sent } from "./send.ts";

/** Room for what surrounds an answer's text. */
const FRAME_BYTES = 600;

/** How one awaited ask stands. */
export interface Look {
  sent: Sent;
  task: Task;
  /** The reply that closed, blocked or deferred it. It counts as redelivered if another reader has archived it. */
  answer?: Delivery;
  /** The other replies that are still unread, oldest first. */
  updates: Message[];
}

/** What differs between the two command lines. */
export interface WaitStyle {
  /** As its caller types it. */
  program: string;
  letters: Letters;
  /** Whether word of progress is printed and consumed too. */
  takesUpdates: boolean;
  /** The states that count as an answer, and those that end the whole wait without one. */
  answered: Task["state"][];
  hopeless: Task["state"][];
  /** What `--json` prints, if anything, however the wait ends. */
  json(looks: Look[]): unknown;
  /** What the assignee of `task` must run to answer it. */
  remedy(task: Task): string;
}

function lookAt(sent: Sent, { takesUpdates }: WaitStyle): Look {
  const { pool, id } = sent.sender;
  const unnoted = { message_id: sent.id, to: sent.to, task: "", filename: sent.filename, sent_at: timestamp() };
  const ask: Ask = readAskSentAs(pool, id, sent.id) ?? unnoted;
  const task = traceTask(gatherEvidence(pool), id, ask);
  const isAnswer = (reply: Message) => task.stage !== "working" && outcomeOf(reply) === task.stage;
  const entries = listInbox(pool, id).unread.filter(({ from }) => from === ask.to);
  const unread = peekMessages(id, entries).messages.filter(({ inReplyTo }) => inReplyTo === ask.message_id);
  const archived = [...readArchived(id, ask.answer ? [ask.answer.archive_path] : [])];
  const answer = [
    ...unread.map((message) => ({ pool, message, isRedelivered: false, archivePath: "" })),
    ...archived.map((found) => ({ ...found, pool, isRedelivered: true })),
  ].find(({ message }) => isAnswer(message));
  return { sent, task, answer, updates: unread.filter((reply) => takesUpdates && reply !== answer?.message) };
}

/** Consumes the replies that `look` found through `write`. Says whether that got the answer, which a hook may be taking just now. */
function takeReplies({ sent, answer, updates }: Look, write: (delivery: Delivery) => void): boolean {
  const names = [...updates, ...(answer ? [answer.message] : [])].map(({ filename }) => filename);
  const taken = receive(sent.sender, names, write);
  if (answer?.isRedelivered) write(answer);
  return answer !== undefined && (answer.isRedelivered || taken.includes(answer.message.filename));
}

function waitOf(first: Task, tasks: Task[], { remedy }: WaitStyle): Wait {
  const whoIs = ({ pool }: Task, id: string) => liveSessionOf(pool, id)?.id ?? `${pool.loopDir} ${id}`;
  return {
    who: whoIs(first, first.askerId),
    name: first.from,
    on: tasks.map((task) => whoIs(task, task.assigneeId)),
    what: tasks.length > 1 ? "an answer" : `the answer to ${first.id}`,
    remedy: tasks.map((task) => (tasks.length > 1 ? `for ${task.to}, ${remedy(task)}` : remedy(task))).join("; "),
  };
}

/** Waits on the `open` asks, and takes out of that list each that `isAnswered` or that will get no answer. */
async function follow(open: Set<Sent>, style: WaitStyle, isAnswered: (look: Look) => boolean, timeoutMs?: number) {
  const confirmAudience = watchAudience();
  const failed: Task[] = [];
  using wait = openWait();
  const paths = [wait.folder, ...new Set([...open].map(({ sender }) => inboxDir(sender.pool, sender.id)))];
  for await (const _ of changes(paths, { timeoutMs, rescanMs: SECOND })) {
    confirmAudience();
    const awaited = [...open].flatMap((sent) => {
      const look = lookAt(sent, style);
      const { state } = look.task;
      const isSilent = state === "cancelled" || (state !== "blocked" && style.hopeless.includes(state));
      if (!isAnswered(look) && !isSilent) return look.task;
      open.delete(sent);
      if (!style.answered.includes(state)) failed.push(look.task);
      return [];
    });
    const [first] = awaited;
    if (!first || failed.some(({ state }) => style.hopeless.includes(state))) break;
    staySeen(first.pool, first.askerId);
    wait.check(waitOf(first, awaited, style));
  }
  return failed;
}

/**
 * No failure here is exit 1, which would make the caller send the asks again.
 *
 * @throws {TimedOut}
 * @throws {Unanswered} Unless every ask is answered.
 */
export async function awaitAnswers(
  asks: Sent[],
  style: WaitStyle,
  { json, timeout }: { json: boolean; timeout?: number },
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const open = new Set(asks);
  const room = Math.max(FRAME_BYTES, outputBudget(env) / asks.length - FRAME_BYTES);
  const write = (delivery: Delivery) => writeAll(1, letterText(style.letters, delivery, room));
  const isAnswered = (look: Look) => (json ? look.answer !== undefined : takeReplies(look, write));
  function printLooks(): void {
    const looks = asks.map((sent) => lookAt(sent, style));
    const value = style.json(looks);
    if (value) printJson(value);
    for (const look of looks) takeReplies(look, () => {});
  }
  const stillOpen = () =>
    [...open].map(({ filename, name }) => `\nStill open: ${shortIdOf(filename)} (${name})`).join("");

  let failed: Task[];
  try {
    failed = await follow(open, style, isAnswered, timeout).catch((error) => {
      if (json && (error instanceof TimedOut || error instanceof Unanswered)) printLooks();
      throw error;
    });
    if (json) printLooks();
    await noteTold(failed, env);
  } catch (error) {
    const text = `${describeError(error)}${stillOpen()}\nThe ask is stored, so do not send it again. Answers will come as mail`;
    throw error instanceof TimedOut ? new TimedOut(text) : new Unanswered(text);
  }
  if (failed.length > 0)
    throw new Unanswered(failed.map((task) => stateText(task, style.program)).join("\n") + stillOpen());
}
