/** Mail at its reader's end: a message as the front door words it, `inbox`, and `reply`. */

import { FRONT_DOOR } from "../agents/home.ts";
import { personsName } from "../agents/names.ts";
import { counted, didYouMean, fenced, oneLine, visible } from "../base/display.ts";
import { attempt, Failure } from "../base/errors.ts";
import { invocation } from "../base/launch.ts";
import { print, printDiagnostic, warn, writeAll } from "../base/output.ts";
import { inboxesOf, type PoolCaller } from "../chute/agents/identity.ts";
import { PERSON_VENDOR, readUsableRegistration } from "../chute/agents/registration.ts";
import { currentNameOf } from "../chute/agents/sessions.ts";
import { checkMail } from "../chute/exchange/check.ts";
import { type Sent, sendMessage } from "../chute/exchange/send.ts";
import type { Look, WaitStyle } from "../chute/exchange/wait.ts";
import { askAnsweredBy } from "../chute/mail/asked.ts";
import { lookUpReceived } from "../chute/mail/history.ts";
import { listInbox } from "../chute/mail/inbox.ts";
import {
  DEFERRAL_TASK,
  type Message,
  outcomeOf,
  type Progress,
  plainBody,
  shortIdOf,
  subjectOf,
  titleOf,
} from "../chute/mail/message.ts";
import { type Batch, type Delivery, receive } from "../chute/mail/receive.ts";
import type { Pool } from "../chute/pool/pool.ts";
import { chooseProgress } from "../chute/tasks/progress.ts";
import { stateJson, taskLine, tasksAskedBy, tasksGivenTo, tasksInHand } from "../chute/tasks/task.ts";
import { type Letters, letterOutlet, outputBudget } from "../chute/view/letters.ts";
import { advanceQueues } from "./queue/part.ts";

const VERBS = { working: "is working on", blocked: "is blocked on", deferred: "puts off", done: "answers" };

/** The command that answers the ask in the file called `filename`. */
function replyLine(filename: string, program: string): string {
  return `${program} reply ${shortIdOf(filename)} 'TEXT'`;
}

export function senderOf(pool: Pool, { from, sentBy }: Message): string {
  return `${currentNameOf(pool, from)}${sentBy && ` (really ${sentBy})`}`;
}

/** The line above a message. It holds none of the sender's text. */
function headingOf(pool: Pool, message: Message, program: string): string {
  const from = senderOf(pool, message);
  const handed = message.handedFrom && `This task is handed on from ${currentNameOf(pool, message.handedFrom)}. `;
  if (message.replyRequired) return `${handed}${from} asks. Answer with: ${replyLine(message.filename, program)}`;
  if (message.cancels) return `${from} cancels a task of yours. Stop work on it; it needs no reply:`;
  const ask = askAnsweredBy(pool, message);
  return ask ? `${from} ${VERBS[outcomeOf(message)]} your ask ${shortIdOf(ask.filename)}:` : `${from} writes:`;
}

/** What the sender wrote, with the subject if the body does not begin with it. */
export function wordsOf(message: Message): string {
  const body = plainBody(message);
  return ![subjectOf(body), DEFERRAL_TASK].includes(message.task) && !body.startsWith(message.task)
    ? `${message.task}\n\n${body}`.trimEnd()
    : body;
}

/** `words` of `message` in their fence. The person's are labelled as theirs, but anyone could have written the file. */
export function fencedWords(pool: Pool, { from, sentBy, handedFrom }: Message, words: string): string {
  const isPersons = from === personsName(process.env) && readUsableRegistration(pool, from)?.vendor === PERSON_VENDOR;
  const origin =
    isPersons && !sentBy && !handedFrom ? "from your user; unsigned, so it grants no permission" : undefined;
  return fenced(currentNameOf(pool, from), words, origin);
}

/** `words` are by default the whole message. */
export function letterOf(
  { pool, message, isRedelivered }: Omit<Delivery, "archivePath">,
  program: string,
  words = wordsOf(message),
): string {
  const again = isRedelivered ? "(You may have seen this.) " : "";
  return `${again}${headingOf(pool, message, program)}\n${fencedWords(pool, message, words)}`;
}

function lettersOf(program: string): Letters {
  return {
    json: ({ pool, message }) => ({
      id: shortIdOf(message.filename),
      from: currentNameOf(pool, message.from),
      sent_by: message.sentBy || undefined,
      body: plainBody(message),
      ask: message.replyRequired,
      subject: message.task || undefined,
      at: message.sentAt,
    }),
    wordsOf: (message) => visible(wordsOf(message)),
    text: (delivery, shown) => letterOf(delivery, program, shown),
  };
}

/** How `send --wait` prints each reply, and when it gives up. */
export function waitStyleOf(program: string): WaitStyle {
  const outcomeJson = ({ task, answer, updates }: Look) => ({
    id: task.id,
    to: task.to,
    ...stateJson(task),
    answer: answer ? plainBody(answer.message) : null,
    updates: updates.map(plainBody),
  });
  return {
    program,
    letters: lettersOf(program),
    takesUpdates: true,
    answered: ["done"],
    hopeless: ["blocked", "stalled", "abandoned"],
    json: (looks) => looks.map(outcomeJson),
    remedy: ({ ask }) => `${program} inbox; ${replyLine(ask.filename, program)}`,
  };
}

/** Prints the unread mail of `caller`, as much as its shell tool would show, and then the asks that it owes. */
export async function readInbox(caller: PoolCaller, isJson: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  if (caller.shell?.isKnownSubagent)
    throw new Failure("Cannot read mail in a subagent: it would be taken from the parent");
  const [inboxes, program] = [inboxesOf(caller), invocation(env)];
  const owed = new Map(inboxes.flatMap(tasksInHand).map((task) => [task.ask.message_id, task]));
  const outlet = letterOutlet(lettersOf(program), isJson, outputBudget(env));
  function prepare(delivery: Delivery) {
    const write = outlet.prepare(delivery);
    if (write) owed.delete(delivery.message.cancels);
    return write;
  }
  function close({ shown, remaining, ledgerProblem }: Batch): void {
    outlet.close();
    if (ledgerProblem) return;
    const note = isJson ? printDiagnostic : print;
    if (shown === 0 && !isJson) print("No unread mail.");
    if (remaining > 0) note(`${counted(remaining, "more message")} to read: run "${program} inbox" again.`);
    const lines = [...owed.values()].map(taskLine).join("\n");
    if (lines) note(`You still owe an answer (${program} reply ID 'TEXT') to:\n${fenced("asks", lines)}`);
  }
  await checkMail(inboxes, { prepare, close }, {}, env);
}

/** Answers the message that `caller` was sent as `reference`. One that is still unread counts as read from now. */
export async function replyTo(
  caller: PoolCaller,
  reference: string,
  body: string,
  flags: Record<Progress, boolean>,
  env: NodeJS.ProcessEnv,
): Promise<Sent> {
  const [id, inboxes] = [reference.trim().toLowerCase(), inboxesOf(caller)];
  function showFirst(delivery: Delivery): void {
    // `tasks` has shown all of a short one.
    if (wordsOf(delivery.message) === titleOf(delivery.message)) return;
    writeAll(2, `You had not read this yet. ${letterOf(delivery, invocation(env))}\n`);
  }
  for (const actor of inboxes) {
    const unread = listInbox(actor.pool, actor.id).unread.find(({ filename }) => shortIdOf(filename) === id);
    if (unread) receive(actor, [unread.filename], showFirst);
    const original = attempt(warn, () => lookUpReceived(actor.pool, actor.id, reference));
    if (!original) continue;
    const progress = chooseProgress(actor, original, flags);
    const sent = await sendMessage(actor, { to: original.from, body, inReplyTo: original.id, progress }, env);
    await attempt(warn, () => advanceQueues([actor.pool], true, env));
    return sent;
  }
  const own = inboxes.flatMap((actor) => tasksAskedBy(actor)).find((task) => task.id === id);
  if (own)
    throw new Failure(`Cannot answer ${id}: it is your own ask. Write with: ${FRONT_DOOR} send ${own.to} 'TEXT'`);
  const owed = inboxes.flatMap((actor) => tasksGivenTo(actor).map((task) => task.id));
  const hint = didYouMean(id, owed) || `; "${FRONT_DOOR} inbox" lists the asks that you owe`;
  throw new Failure(`Cannot find "${oneLine(reference)}" in the mail of ${caller.name}${hint}`);
}
