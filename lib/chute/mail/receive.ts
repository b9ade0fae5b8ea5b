/**
 * Consumes mail. Each message is taken, then written out; only when the whole batch is out are its obligations recorded
 * and its files archived. Every step can be repeated, so a reader killed anywhere costs at most a second showing.
 */

import { CorruptFile } from "../../base/errors.ts";
import { inboxDir, type Pool } from "../pool/pool.ts";
import { type Quarantined, quarantine, shelfPath, shelve } from "./archive.ts";
import { noteAnswer } from "./asked.ts";
import { saveLastBatch } from "./history.ts";
import { clearReading, type InboxEntry, listInbox, openReading, type Reading } from "./inbox.ts";
import { type Envelope, type Message, readMessage } from "./message.ts";
import { entryCancelledBy, markCancelled, readLedger, recordObligations } from "./owed.ts";
import { isJournalled, journalMail, type Traffic, trafficOfStored } from "./post.ts";

export interface Delivery {
  pool: Pool;
  message: Message;
  isRedelivered: boolean;
  /** Where the whole message can be read afterwards. */
  archivePath: string;
}

/** Where messages are written out. Its functions return only once their text is written, and throw otherwise. */
export interface Outlet {
  /** The function that writes `delivery`, or `undefined` if there is no room for it. */
  prepare(delivery: Delivery): (() => void) | undefined;
  close?(batch: Batch): void;
}

export interface Selection {
  /** The most messages to take. Default: all. */
  limit?: number;
  /** Takes only these, and leaves the rest of the inbox exactly as it is. */
  only?: { from: string; inReplyTo: string };
  /** Takes only the files with these names. */
  filenames?: Set<string>;
  /** Shows mail, and moves and records nothing. */
  isPeek?: boolean;
}

export interface Batch {
  shown: number;
  /** Unread messages that did not fit. */
  remaining: number;
  quarantined: Quarantined[];
  /** Paths that were left in the inbox although they cannot be read as mail. */
  skipped: string[];
  /** The ledger is corrupt, so the batch ended before the first ask. */
  ledgerProblem?: CorruptFile;
}

/** Of a flood from other programs, only the newest reach the journal. */
const MOST_JOURNALLED = 50;

type Held = { message: Envelope; path: string; archivePath: string; unjournalled?: Traffic };

function ledgerProblemOf(pool: Pool, id: string): CorruptFile | undefined {
  try {
    return void readLedger(pool, id);
  } catch (error) {
    if (error instanceof CorruptFile) return error;
    throw error;
  }
}

/** Takes `entry` and writes it out. Gives its taken path, or `undefined` if another reader has it. */
function takeAndShow(reading: Reading, entry: InboxEntry, write: () => void): string | undefined {
  const path = reading.take(entry.path);
  try {
    if (path) write();
    return path;
  } catch (error) {
    if (path && !entry.isRedelivered) shelve(path, entry.path);
    throw error;
  }
}

function commit(pool: Pool, id: string, held: Held[]): void {
  const asks = held.filter(({ message }) => message.replyRequired);
  if (asks.length > 0) recordObligations(pool, id, asks);
  for (const { message } of held) {
    // The ask may have been on its way to the ledger when it was withdrawn.
    const withdrawn = message.cancels && !ledgerProblemOf(pool, id) && entryCancelledBy(pool, message);
    if (withdrawn) markCancelled(pool, id, withdrawn);
  }
  for (const { message, archivePath } of held) noteAnswer(pool, message, archivePath);
  saveLastBatch(
    pool,
    id,
    held.map(({ archivePath }) => archivePath),
  );
  for (const { path, archivePath } of held) shelve(path, archivePath);
  for (const { unjournalled } of held) if (unjournalled) journalMail(pool, unjournalled);
}

/** Mail that has been given to an outlet. What is released uncommitted will be delivered again. */
export interface OpenBatch {
  batch: Batch;
  commit(): void;
  release(): void;
}

/** Gives the unread mail of `id` to `outlet`, oldest first, and holds it. */
export function takeBatch(pool: Pool, id: string, outlet: Outlet, selection: Selection): OpenBatch {
  const { limit = Infinity, only, filenames, isPeek } = selection;
  const startedAt = Date.now();
  const inbox = listInbox(pool, id);
  const unread = inbox.unread.filter(
    ({ from, filename }) => (!only || from === only.from) && (filenames?.has(filename) ?? true),
  );
  const batch: Batch = { shown: 0, remaining: 0, quarantined: [], skipped: inbox.skipped };
  const setAside = (path: string, reason: string) => {
    if (isPeek || only) return void batch.skipped.push(path);
    const moved = quarantine(pool, id, path, reason);
    if (moved) batch.quarantined.push(moved);
  };
  for (const path of inbox.misnamed) setAside(path, "its name is not a message's");

  const ledgerProblem = unread.length > 0 && !isPeek ? ledgerProblemOf(pool, id) : undefined;
  const held: Held[] = [];
  let reading: Reading | undefined;
  try {
    for (const [at, entry] of unread.entries()) {
      const { value: message, problem } = readMessage(entry.path, entry, id) ?? {};
      if (problem !== undefined) setAside(entry.path, problem);
      if (!message || (only && message.inReplyTo !== only.inReplyTo)) continue;

      // An ask that cannot be recorded ends the batch, since taking later mail first would reorder it.
      if (message.replyRequired) batch.ledgerProblem = ledgerProblem;
      const archivePath = isPeek ? entry.path : shelfPath(pool, "archive", id, entry.filename, startedAt);
      const mayGoOn = batch.shown < limit && !batch.ledgerProblem;
      const write = mayGoOn && outlet.prepare({ pool, message, isRedelivered: entry.isRedelivered, archivePath });
      if (!write) {
        batch.remaining = unread.length - at;
        break;
      }
      if (isPeek) write();
      else {
        reading ??= openReading(inboxDir(pool, id));
        const path = takeAndShow(reading, entry, write);
        if (!path) continue;
        const { body: _body, text: _text, ...envelope } = message;
        const isNews = unread.length - at <= MOST_JOURNALLED && !isJournalled(pool, message);
        held.push({
          message: envelope,
          path,
          archivePath,
          unjournalled: isNews ? trafficOfStored(message) : undefined,
        });
      }
      batch.shown++;
    }
  } catch (error) {
    reading?.release();
    throw error;
  }
  return {
    batch,
    commit() {
      if (held.length > 0) commit(pool, id, held);
      if (!isPeek) inbox.abandonedReadings.forEach(clearReading);
    },
    release: () => reading?.release(),
  };
}

/** Writes the unread mail of `id` to `outlet`, oldest first, and consumes what was written. */
export function receive(pool: Pool, id: string, outlet: Outlet, selection: Selection): Batch {
  const { batch, commit, release } = takeBatch(pool, id, outlet, selection);
  try {
    outlet.close?.(batch);
    commit();
    return batch;
  } finally {
    release();
  }
}

/** Consumes the unread `filenames`, which their reader has seen by other means. */
export function consumeUnseen({ pool, id }: { pool: Pool; id: string }, filenames: string[]): void {
  if (filenames.length > 0) receive(pool, id, { prepare: () => () => {} }, { filenames: new Set(filenames) });
}
