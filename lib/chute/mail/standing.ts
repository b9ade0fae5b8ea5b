/** Where an agent stands: what it has not read and what it owes. Reading this changes nothing. */

import type { Agent } from "../../agents/record.ts";
import { CorruptFile, Failure } from "../../base/errors.ts";
import { type Registration, readUsableRegistration } from "../agents/registration.ts";
import { type Actor, heardOf, mailboxesOf } from "../agents/sessions.ts";
import type { Pool } from "../pool/pool.ts";
import { hasInbox } from "../pool/pool.ts";
import { type InboxEntry, listInbox } from "./inbox.ts";
import { type Message, readMessage } from "./message.ts";
import { type Obligation, readLedger, stateOfEntry } from "./owed.ts";

export interface Standing {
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
export function readStanding(pool: Pool, id: string): Standing {
  const registration = readUsableRegistration(pool, id);
  const standing = { id, registration, needsBoot: !registration || !hasInbox(pool, id), ...listInbox(pool, id) };
  try {
    const ledger = readLedger(pool, id);
    const inState = (state: string) => ledger.filter((entry) => stateOfEntry(entry) === state);
    return { ...standing, owed: inState("read"), working: inState("working") };
  } catch (error) {
    if (!(error instanceof CorruptFile)) throw error;
    return { ...standing, owed: [], working: [], ledgerProblem: error.message };
  }
}

/** Reads the `entries` of `id` without consuming them. Those that `check` would quarantine are only counted. */
export function peekMessages(id: string, entries: InboxEntry[]): { messages: Message[]; malformed: number } {
  const files = entries.flatMap((entry) => readMessage(entry.path, entry, id) ?? []);
  const messages = files.flatMap(({ value }) => value ?? []);
  return { messages, malformed: files.length - messages.length };
}

/** @throws {Failure} If the ledger could not be read, for output that has no way to say "unknown". */
export function requireLedger({ ledgerProblem }: Standing): void {
  if (ledgerProblem) throw new Failure(ledgerProblem);
}

/** The unread mail of `agent` that its model has not heard of, for each of its mailboxes. */
export function unheardOf(agent: Agent): { actor: Actor; unread: InboxEntry[] }[] {
  const heard = new Set(heardOf(agent));
  return mailboxesOf(agent).map((actor) => ({
    actor,
    unread: listInbox(actor.pool, actor.id).unread.filter(({ filename }) => !heard.has(filename)),
  }));
}
