/**
 * Consumes mail. Each message is taken, then written out; only when the whole batch is out are its obligations recorded
 * and its files archived. Every step can be repeated, so a reader killed anywhere costs at most a second showing.
 */

import type { CorruptFile } from "../../base/errors.ts";
import { moveFile } from "../../base/files.ts";
import type { Actor } from "../agents/sessions.ts";
import { inboxDir, type Pool } from "../pool/pool.ts";
import { type Quarantined, quarantine, shelfPath } from "./archive.ts";
import { noteAnswer } from "./asked.ts";
import { lastBatchFile } from "./history.ts";
import { clearReading, listInbox, openReading } from "./inbox.ts";
import { type Envelope, envelopeOf, type Message, readMessage } from "./message.ts";
import { markCancelled, recordObligations, tryLedger } from "./owed.ts";
import { isJournalled, journalMail, trafficOfStored } from "./post.ts";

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
  /** Takes only the files with these names, and leaves the rest of the inbox exactly as it is. */
  filenames?: string[];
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

type Held = { message: Envelope; path: string; archivePath: string };

function commit(pool: Pool, id: string, held: Held[]): void {
  const asks = held.filter(({ message }) => message.replyRequired);
  if (asks.length > 0) recordObligations(pool, id, asks);
  for (const { message, archivePath } of held) {
    // The ask may have been on its way to the ledger when it was withdrawn.
    const named = message.cancels
      ? tryLedger(pool, id).entries.filter((one) => one.message_id === message.cancels)
      : [];
    // A person may withdraw another's ask.
    const withdrawn = named.find(({ from }) => from === message.from) ?? named[0];
    if (withdrawn) markCancelled(pool, id, withdrawn);
    noteAnswer(pool, message, archivePath);
  }
  const paths = held.map(({ archivePath }) => archivePath);
  lastBatchFile.write({ pool, id }, paths);
  for (const { path, archivePath } of held) moveFile(path, archivePath);
}

/** Gives the actor's unread mail to `outlet`, oldest first, and holds it. What is released uncommitted is delivered again. */
export function takeBatch({ pool, id }: Actor, outlet: Outlet, { limit = Infinity, filenames, isPeek }: Selection) {
  const [startedAt, inbox] = [Date.now(), listInbox(pool, id)];
  const unread = inbox.unread.filter(({ filename }) => filenames?.includes(filename) ?? true);
  const batch: Batch = { shown: 0, remaining: 0, quarantined: [], skipped: inbox.skipped };
  const setAside = (path: string, reason: string) => {
    if (isPeek) return void batch.skipped.push(path);
    const moved = quarantine(pool, id, path, reason);
    if (moved) batch.quarantined.push(moved);
  };
  for (const path of filenames ? [] : inbox.misnamed) setAside(path, "its name is not a message's");

  const ledgerProblem = unread.length > 0 && !isPeek ? tryLedger(pool, id).problem : undefined;
  const held: Held[] = [];
  let reading: ReturnType<typeof openReading> | undefined;
  for (const [at, entry] of unread.entries()) {
    let path: string | undefined;
    try {
      const { value: message, problem } = readMessage(entry.path, entry, id) ?? {};
      if (problem !== undefined) setAside(entry.path, problem);
      if (!message) continue;

      // An ask that cannot be recorded ends the batch, since taking later mail first would reorder it.
      if (message.replyRequired) batch.ledgerProblem = ledgerProblem;
      const archivePath = isPeek ? entry.path : shelfPath(pool, "archive", id, entry.filename, startedAt);
      const mayGoOn = batch.shown < limit && !batch.ledgerProblem;
      const write = mayGoOn && outlet.prepare({ pool, message, isRedelivered: entry.isRedelivered, archivePath });
      if (!write) {
        batch.remaining = unread.length - at;
        break;
      }
      if (!isPeek) {
        reading ??= openReading(inboxDir(pool, id));
        const isNews = unread.length - at <= MOST_JOURNALLED && !isJournalled(pool, message);
        path = reading.take(entry.path);
        if (!path) continue;
        held.push({ message: envelopeOf(message), path, archivePath });
        if (isNews) journalMail(pool, trafficOfStored(message));
      }
      write();
      batch.shown++;
    } catch (error) {
      // What could not be written out has not been seen, so it is not to be marked as redelivered.
      if (path && !entry.isRedelivered) moveFile(path, entry.path);
      reading?.release();
      throw error;
    }
  }
  return {
    batch,
    /** Where each message that was taken is bound, by its file's name. */
    taken: new Map(held.map(({ message, archivePath }) => [message.filename, archivePath])),
    commit() {
      if (held.length > 0) commit(pool, id, held);
      if (!isPeek) inbox.abandonedReadings.forEach(clearReading);
    },
    release: () => reading?.release(),
  };
}

/** An outlet with room for everything. Without `write`, it is for mail that its reader sees by other means. */
export function plainOutlet(write: (delivery: Delivery) => void = () => {}): Outlet {
  return { prepare: (delivery) => () => write(delivery) };
}

/** Consumes the unread `filenames` through `write`, and gives the names of those that no other reader took first. */
export function receive(actor: Actor, filenames: string[], write?: (delivery: Delivery) => void): string[] {
  if (filenames.length === 0) return [];
  const { batch, taken, commit, release } = takeBatch(actor, plainOutlet(write), { filenames });
  using _held = { [Symbol.dispose]: release };
  commit();
  if (batch.ledgerProblem) throw batch.ledgerProblem;
  return [...taken.keys()];
}
