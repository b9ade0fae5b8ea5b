/** Where an agent stands: what it has not read and what it owes. Reading this changes nothing. */

import type { Wake } from "../../agents/part.ts";
import type { Agent } from "../../agents/record.ts";
import { counted } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { memoized } from "../../base/memo.ts";
import { PERSON_VENDOR, type Registration, readUsableRegistration } from "../agents/registration.ts";
import { type Actor, heardOf, mailboxesOf, speakerOf } from "../agents/sessions.ts";
import { hasInbox, type Pool } from "../pool/pool.ts";
import { askAnsweredBy, isClosed } from "./asked.ts";
import { type InboxEntry, listInbox } from "./inbox.ts";
import { type Envelope, type Message, outcomeOf, readMessage } from "./message.ts";
import { type Obligation, stateOfEntry, tryLedger } from "./owed.ts";

export interface MailState {
  id: string;
  registration: Registration | undefined;
  /** It lacks a usable registration or an inbox. */
  needsBoot: boolean;
  unread: InboxEntry[];
  misnamed: string[];
  skipped: string[];
  owed: Obligation[];
  /** The asks that it has said it is working on. */
  working: Obligation[];
  /** Why the ledger cannot be read. What is owed is then unknown, not nothing. */
  ledgerProblem?: string;
}

/** Opens no message, so it costs little however much is unread. */
export function readMailState(pool: Pool, id: string): MailState {
  const registration = readUsableRegistration(pool, id);
  const mail = { id, registration, needsBoot: !registration || !hasInbox(pool, id), ...listInbox(pool, id) };
  const { entries, problem } = tryLedger(pool, id);
  const inState = (state: string) => entries.filter((entry) => stateOfEntry(entry) === state);
  return { ...mail, owed: inState("read"), working: inState("working"), ledgerProblem: problem?.message };
}

/** Reads the `entries` of `id` without consuming them. Those that `check` would quarantine are only counted. */
export function peekMessages(id: string, entries: InboxEntry[]): { messages: Message[]; malformed: number } {
  const files = entries.flatMap((entry) => readMessage(entry.path, entry, id) ?? []);
  const messages = files.flatMap(({ value }) => value ?? []);
  return { messages, malformed: files.length - messages.length };
}

/** @throws {Failure} If the ledger could not be read, for output that has no way to say "unknown". */
export function requireLedger({ ledgerProblem }: MailState): void {
  if (ledgerProblem) throw new Failure(ledgerProblem);
}

/** What stands between an agent and the end of its turn, as sentences that name the way out and hold no peer's text. */
export function blockers({ id, needsBoot, unread, misnamed, owed, ledgerProblem }: MailState): string[] {
  const check = `run "chute check --as ${id}"`;
  return [
    needsBoot && `${id} is not registered: run "chute boot --as ${id} --vendor NAME"`,
    unread.length > 0 && `${counted(unread.length, "unread message")}: ${check}`,
    misnamed.length > 0 && `${counted(misnamed.length, "malformed file")} in the inbox: ${check}`,
    owed.length > 0 &&
      `${counted(owed.length, "reply", "replies")} owed: see "chute pending --as ${id}", then "chute reply" or "chute defer"`,
    ledgerProblem && `The replies owed are unknown. ${ledgerProblem}`,
  ].filter((reason) => typeof reason === "string");
}

// Which unread mail is a reason to wake its reader or to hold its turn.

/** Of a flood, only the newest are opened. */
const MOST_OPENED = 100;

/** Word that a task is under way can wait for its reader's next turn, as can what was sent with `--no-wake`. */
export function isQuiet(message: Envelope): boolean {
  return (message.isQuiet || message.progress === "working") && !message.replyRequired;
}

/** Those of the actor's `unread` that are not quiet. One `isUrgent` if it is a person's, or closes a task after real work. */
export function pressingAmong({ pool, id }: Actor, unread: InboxEntry[]) {
  const isPerson = memoized((from: string) => readUsableRegistration(pool, from)?.vendor === PERSON_VENDOR);
  return unread.flatMap((entry, at) => {
    const message = at < unread.length - MOST_OPENED ? undefined : readMessage(entry.path, entry, id)?.value;
    if (message && isQuiet(message)) return [];
    const ask = message?.hasWorked && outcomeOf(message) === "done" ? askAnsweredBy(pool, message) : undefined;
    const isPersons = !message?.sentBy && isPerson(entry.from);
    return { ...entry, isPersons, isUrgent: isPersons || (ask !== undefined && !isClosed(ask)) };
  });
}

/** The wakes, with this `cue`, for the mail that `agent` has not heard of. */
export function mailWakes(agent: Agent, cue: string): Wake[] {
  const heard = new Set(heardOf(agent));
  return mailboxesOf(agent).flatMap((actor) => {
    const unheard = listInbox(actor.pool, actor.id).unread.filter(({ filename }) => !heard.has(filename));
    const pressing = pressingAmong(actor, unheard).slice(-MOST_OPENED);
    return pressing.map(({ filename, from, isUrgent, isPersons }) => {
      return { cue, reasons: [filename], isUrgent, isPersons, peer: speakerOf({ ...actor, id: from }) };
    });
  });
}
