/** `send --ask --wait` of the front door. */

import { headWithin, visible } from "../base/display.ts";
import { describeError, TimedOut, Unanswered } from "../base/errors.ts";
import { invocation } from "../base/launch.ts";
import { print, printJson } from "../base/output.ts";
import type { PoolCaller } from "../chute/agents/identity.ts";
import type { Sent } from "../chute/exchange/send.ts";
import { type Look, lookAt, waitForAnswers } from "../chute/exchange/wait.ts";
import { readArchived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { type Message, outcomeOf, plainBody } from "../chute/mail/message.ts";
import { consumeUnseen } from "../chute/mail/receive.ts";
import { peekMessages } from "../chute/mail/state.ts";
import { abandonmentText, noteTold, stallText } from "../chute/tasks/abandonment.ts";
import { stateJson, type Task } from "../chute/tasks/task.ts";
import { outputBudget } from "../chute/view/letters.ts";
import { letterOf, replyLine, wordsOf } from "./letters.ts";

const FRAME_BYTES = 400;

/** The replies that `look` found, oldest first. They are consumed only once they have been printed. */
function repliesOf({ awaited: { sender }, unread, answer }: Look): Message[] {
  const entries = listInbox(sender.pool, sender.id).unread.filter(({ filename }) =>
    unread.some((reply) => reply.filename === filename),
  );
  const archived = [...readArchived(sender.id, answer?.archivePath ? [answer.archivePath] : [])];
  return [...archived.map(({ message }) => message), ...peekMessages(sender.id, entries).messages];
}

function consume({ awaited }: Look, replies: Message[]): void {
  consumeUnseen(
    awaited.sender,
    replies.map(({ filename }) => filename),
  );
}

/** An answer that does not fit in `room` is cut, and stays unread. */
function printLetters(look: Look, replies: Message[], room: number, program: string): void {
  for (const message of replies) {
    const whole = visible(wordsOf(message));
    const words = Buffer.byteLength(whole) > room ? headWithin(whole, room) : whole;
    print(letterOf({ pool: look.task.pool, message, isRedelivered: false }, program, words));
    if (words === whole) consume(look, [message]);
    else print(`Cut short to fit. Read the whole with: ${program} inbox`);
  }
}

function printOutcomes(looks: Look[]): void {
  const found = looks.map((look) => ({ look, replies: repliesOf(look) }));
  const items = found.map(({ look: { task }, replies }) => {
    const answer = replies.find((reply) => outcomeOf(reply) === task.stage && task.stage !== "working");
    const updates = replies.filter((reply) => reply !== answer).map(plainBody);
    return { id: task.id, to: task.to, ...stateJson(task), answer: answer ? plainBody(answer) : null, updates };
  });
  printJson(items);
  for (const { look, replies } of found) consume(look, replies);
}

function whyUnanswered(task: Task, program: string): string {
  if (task.stall) return stallText(task, program);
  return task.departure ? abandonmentText(task, program) : `Task ${task.id} of ${task.to} is ${task.state}.`;
}

/**
 * Prints the answers to `sent` as they come, or as one JSON value however the wait ends. The wait lasts until every
 * task is closed or deferred, or until one is blocked, stalled or abandoned.
 *
 * @throws {Unanswered} Unless every task is done.
 * @throws {TimedOut}
 */
async function printAnswers(
  caller: PoolCaller,
  sent: Sent[],
  { json, timeout }: { json: boolean; timeout?: number },
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const program = invocation(env);
  const room = Math.max(FRAME_BYTES, (await outputBudget(env)) / sent.length - FRAME_BYTES);

  const unanswered: Task[] = [];
  const printed = new Set<string>();
  let awaited = sent.map(lookAt);
  function settle(looks: Look[]): Look[] {
    awaited = looks.filter((look) => {
      const replies = repliesOf(look);
      // A hook of the asker's may be taking the answer just now.
      const hasAnswer = look.answer && replies.some((reply) => outcomeOf(reply) === look.task.stage);
      const fresh = replies.filter(({ filename }) => !printed.has(filename));
      for (const { filename } of fresh) printed.add(filename);
      if (!json) printLetters(look, fresh, room, program);
      if (!hasAnswer && !["abandoned", "stalled", "cancelled"].includes(look.task.state)) return true;
      if (look.task.state !== "done") unanswered.push(look.task);
      return false;
    });
    return unanswered.some(({ state }) => ["blocked", "stalled", "abandoned"].includes(state)) ? [] : awaited;
  }
  const stillOpen = () => awaited.map(({ task }) => `${task.id} (${task.to}, ${task.state})`).join(", ");
  const remedy = ({ ask }: Task) => `${program} inbox; ${replyLine(ask.filename, program)}`;

  try {
    await waitForAnswers(sent, { timeoutMs: timeout, settle, remedy });
  } catch (error) {
    if (!(error instanceof TimedOut || error instanceof Unanswered)) throw error;
    if (json) printOutcomes(sent.map(lookAt));
    error.message += `\nStill open: ${stillOpen()}. The answers will come as mail`;
    throw error;
  }
  if (json) printOutcomes(sent.map(lookAt));
  if (unanswered.length === 0) return;
  if (caller.agent) await noteTold(caller.agent, unanswered, env);
  const lines = unanswered.map((task) => whyUnanswered(task, program));
  throw new Unanswered([...lines, ...(awaited.length > 0 ? [`Still open: ${stillOpen()}`] : [])].join("\n"));
}

/** As `printAnswers`. No failure is exit 1, which would make the caller send the asks again. */
export async function awaitAnswers(...wait: Parameters<typeof printAnswers>): Promise<void> {
  try {
    await printAnswers(...wait);
  } catch (error) {
    if (error instanceof TimedOut || error instanceof Unanswered) throw error;
    throw new Unanswered(
      `${describeError(error)}\nThe ask is stored, so do not send it again. Answers will come as mail`,
    );
  }
}
