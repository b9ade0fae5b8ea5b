/** `state/<id>/pending-replies.json`: the replies that an agent owes, and the last few that it settled. */
import * as z from "zod/mini";
import { isPresent, readJson, replaceJson } from "../../files.ts";
import { type Parsed, schema } from "../../schema.ts";
import { timestamp } from "../../time.ts";
import { isAgentId, ledgerPath, type Pool, withStateLock } from "../pool/pool.ts";
import type { Envelope } from "./message.ts";

const SETTLED_KEPT = 100;

const ledgerSchema = schema(() => {
  const [text, unset] = [z.string(), z.nullish(z.string())];
  const entry = z.looseObject({
    message_id: text,
    from: text.check(z.refine(isAgentId)),
    to: text,
    task: text,
    original_filename: text,
    archive_path: text,
    recorded_at: text,
    status: z.enum(["pending", "replied", "deferred"]),
    reply_sent_at: unset,
    reply_message_id: unset,
    deferred_at: unset,
    deferred_until: unset,
    deferred_reason: unset,
  });
  return z.looseObject({ pending: z.nullable(z.array(entry)) });
});

export type Obligation = NonNullable<Parsed<typeof ledgerSchema>["pending"]>[number];

/**
 * Every entry in the ledger of `id`, oldest first.
 *
 * @throws {CorruptFile} If it does not parse.
 */
export function readLedger(pool: Pool, id: string): Obligation[] {
  const path = ledgerPath(pool, id);
  return (isPresent(path) && readJson(path, ledgerSchema)?.pending) || [];
}

/** The entries that still await a reply. Throws as `readLedger` does. */
export function owedReplies(pool: Pool, id: string): Obligation[] {
  return readLedger(pool, id).filter(({ status }) => status === "pending");
}

function withoutOldSettled(entries: Obligation[]): Obligation[] {
  const settledAt = (entry: Obligation) => Date.parse(entry.reply_sent_at ?? entry.deferred_at ?? "") || 0;
  const settled = entries.filter(({ status }) => status !== "pending").sort((a, b) => settledAt(a) - settledAt(b));
  const dropped = new Set(settled.slice(0, -SETTLED_KEPT));
  return entries.filter((entry) => !dropped.has(entry));
}

function updateLedger(pool: Pool, id: string, change: (entries: Obligation[]) => Obligation[]): void {
  withStateLock(pool, id, "ledger", (lock) => {
    const ledger = readJson(ledgerPath(pool, id), ledgerSchema);
    const pending = withoutOldSettled(change(ledger?.pending ?? []));
    replaceJson(ledgerPath(pool, id), { ...ledger, pending }, { lock, durable: true });
  });
}

/** Records, in one write, that `id` owes a reply to each of `asks`. Recording an ask again only updates its path. */
export function recordObligations(pool: Pool, id: string, asks: { message: Envelope; archivePath: string }[]): void {
  updateLedger(pool, id, (entries) => {
    // The file name holds the sender and is unique, which a declared message id need not be.
    const byName = new Map(entries.map((entry) => [entry.original_filename, entry]));
    for (const { message, archivePath } of asks) {
      const known = byName.get(message.filename);
      if (known) known.archive_path = archivePath;
      else entries.push(newObligation(id, message, archivePath));
    }
    return entries;
  });
}

function newObligation(to: string, message: Envelope, archivePath: string): Obligation {
  return {
    message_id: message.id,
    from: message.from,
    to,
    task: message.task.slice(0, 1000),
    original_filename: message.filename,
    archive_path: archivePath,
    recorded_at: timestamp(),
    status: "pending",
    reply_sent_at: null,
    reply_message_id: null,
    deferred_at: null,
    deferred_until: null,
    deferred_reason: null,
  };
}

function settle(pool: Pool, id: string, ask: Obligation, outcome: Partial<Obligation>): void {
  const isOpen = (entry: Obligation) =>
    entry.status === "pending" && entry.from === ask.from && entry.message_id === ask.message_id;
  updateLedger(pool, id, (entries) => entries.map((entry) => (isOpen(entry) ? { ...entry, ...outcome } : entry)));
}

/** Settles `ask` as answered by the message `replyId`, unless it is settled already. */
export function markReplied(pool: Pool, id: string, ask: Obligation, replyId: string): void {
  settle(pool, id, ask, { status: "replied", reply_sent_at: timestamp(), reply_message_id: replyId });
}

/** Settles `ask` as put off, unless it is settled already. */
export function markDeferred(pool: Pool, id: string, ask: Obligation, reason: string, until: string | undefined): void {
  settle(pool, id, ask, {
    status: "deferred",
    deferred_at: timestamp(),
    deferred_until: until ?? null,
    deferred_reason: reason,
  });
}
