/** A message as the front door words it. */

import { personsName } from "../agents/names.ts";
import { counted, fenced, visible } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { invocation } from "../base/launch.ts";
import { print, printDiagnostic } from "../base/output.ts";
import { inboxesOf, type PoolCaller } from "../chute/agents/identity.ts";
import { PERSON_VENDOR, readUsableRegistration } from "../chute/agents/registration.ts";
import { currentNameOf } from "../chute/agents/sessions.ts";
import { checkMail } from "../chute/exchange/check.ts";
import { askAnsweredBy } from "../chute/mail/asked.ts";
import { DEFERRAL_TASK, type Message, outcomeOf, plainBody, shortIdOf, subjectOf } from "../chute/mail/message.ts";
import type { Batch, Delivery } from "../chute/mail/receive.ts";
import type { Pool } from "../chute/pool/pool.ts";
import { taskLine, tasksInHand } from "../chute/tasks/task.ts";
import { type Letters, letterOutlet, outputBudget } from "../chute/view/letters.ts";

const VERBS = { working: "is working on", blocked: "is blocked on", deferred: "puts off", done: "answers" };

/** The command that answers the ask in the file called `filename`. */
export function replyLine(filename: string, program: string): string {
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

// `inbox` of the front door.

function itemOf({ pool, message }: Delivery) {
  const { filename, from, replyRequired: ask, sentAt: at } = message;
  return {
    id: shortIdOf(filename),
    from: currentNameOf(pool, from),
    sent_by: message.sentBy || undefined,
    body: plainBody(message),
    ask,
    subject: message.task || undefined,
    at,
  };
}

/** Prints the unread mail of `caller`, as much as its shell tool would show, and then the asks that it owes. */
export async function readInbox(caller: PoolCaller, isJson: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  if (caller.shell?.isKnownSubagent)
    throw new Failure("Cannot read mail in a subagent: it would be taken from the parent");
  const [inboxes, program] = [inboxesOf(caller), invocation(env)];
  const owed = new Map(inboxes.flatMap(tasksInHand).map((task) => [task.ask.message_id, task]));
  const letters: Letters = {
    json: itemOf,
    wordsOf: (message) => visible(wordsOf(message)),
    text: (delivery, shown) => letterOf(delivery, program, shown),
  };
  const outlet = letterOutlet(letters, isJson, await outputBudget(env));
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
