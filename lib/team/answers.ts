/** `send --ask --wait` of the front door. */

import { FRONT_DOOR } from "../agents/home.ts";
import { headWithin, visible } from "../base/display.ts";
import { describeError, TimedOut, Unanswered } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { print, printJson, warn } from "../base/output.ts";
import type { Member } from "../chute/agents/member.ts";
import { readArchived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import { type Message, outcomeOf, plainBody } from "../chute/mail/message.ts";
import { consumeUnseen } from "../chute/mail/receive.ts";
import { peekMessages } from "../chute/mail/standing.ts";
import { abandonmentText, noteToldAbandoned } from "../chute/tasks/abandonment.ts";
import type { Task } from "../chute/tasks/task.ts";
import { type Look, lookAt, waitForAnswers } from "../chute/tasks/wait.ts";
import { outputBudget } from "../chute/view/letters.ts";
import { letterOf, replyLine, wordsOf } from "./letter.ts";
import { type Posted, printReceipts } from "./sending.ts";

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
    print(letterOf(look.task.pool, { message, isRedelivered: false }, program, words));
    if (words === whole) consume(look, [message]);
    else print(`Cut short to fit. Read the whole with: ${program} inbox`);
  }
}

function printOutcomes(looks: Look[]): void {
  const found = looks.map((look) => ({ look, replies: repliesOf(look) }));
  const items = found.map(({ look: { task }, replies }) => {
    const answer = replies.find((reply) => outcomeOf(reply) === task.stage && task.stage !== "working");
    const updates = replies.filter((reply) => reply !== answer).map(plainBody);
    return { id: task.id, to: task.to, state: task.state, answer: answer ? plainBody(answer) : null, updates };
  });
  printJson(items);
  for (const { look, replies } of found) consume(look, replies);
}

function whyUnanswered(task: Task, program: string): string {
  return task.departure ? abandonmentText(task, program) : `Task ${task.id} of ${task.to} is ${task.state}.`;
}

/**
 * Prints the answers to `posted` as they come, or as one JSON value however the wait ends. The wait lasts until every
 * task is closed or deferred, or until one is blocked or abandoned.
 *
 * @throws {Unanswered} Unless every task is done.
 * @throws {TimedOut}
 */
async function printAnswers(
  member: Member,
  posted: Posted[],
  { json, timeout }: { json: boolean; timeout?: number },
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const program = invocation(FRONT_DOOR, env);
  const room = Math.max(FRAME_BYTES, (await outputBudget(env)) / posted.length - FRAME_BYTES);
  if (json) for (const { warnings } of posted) warnings.forEach(warn);
  else printReceipts(posted, false);

  const unanswered: Task[] = [];
  const printed = new Set<string>();
  let awaited = posted.map(lookAt);
  function settle(looks: Look<Posted>[]): Look<Posted>[] {
    awaited = looks.filter((look) => {
      const replies = repliesOf(look);
      // A hook of the asker's may be taking the answer just now.
      const hasAnswer = look.answer && replies.some((reply) => outcomeOf(reply) === look.task.stage);
      const fresh = replies.filter(({ filename }) => !printed.has(filename));
      for (const { filename } of fresh) printed.add(filename);
      if (!json) printLetters(look, fresh, room, program);
      if (!hasAnswer && !look.task.departure && look.task.stage !== "cancelled") return true;
      if (look.task.state !== "done") unanswered.push(look.task);
      return false;
    });
    return unanswered.some(({ state }) => state === "blocked" || state === "abandoned") ? [] : awaited;
  }
  const stillOpen = () => awaited.map(({ task }) => `${task.id} (${task.to}, ${task.state})`).join(", ");
  const remedy = ({ ask }: Task) => `${program} inbox; ${replyLine(ask.filename, program)}`;

  try {
    await waitForAnswers(posted, { timeoutMs: timeout, settle, remedy });
  } catch (error) {
    if (!(error instanceof TimedOut || error instanceof Unanswered)) throw error;
    if (json) printOutcomes(posted.map(lookAt));
    error.message += `\nStill open: ${stillOpen()}. The answers will come as mail`;
    throw error;
  }
  if (json) printOutcomes(posted.map(lookAt));
  if (unanswered.length === 0) return;
  if (member.agent) noteToldAbandoned(member.agent, unanswered);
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
