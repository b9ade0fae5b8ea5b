/** `state/<id>/pending-replies.json`: the replies that an agent owes, and the last few that it settled. */

import { CorruptFile } from "../../base/errors.ts";
import { readJson, replaceJson } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { timestamp } from "../../base/time.ts";
import { isAgentId, ledgerPath, lockState, type Pool } from "../pool/pool.ts";
import { type Envelope, PROGRESS, type Progress } from "./message.ts";

const SETTLED_KEPT = 100;

const ledgerSchema = schema((z) => {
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
    /** Our additions. `status` keeps to the words that agentchute knows, by which any reply settles an ask. */
    task_state: z.catch(z.optional(z.enum([...PROGRESS, "done", "cancelled"])), undefined),
    task_state_at: unset,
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
  return readJson(ledgerPath(pool, id), ledgerSchema)?.pending ?? [];
}

/** As `readLedger`, for readers that go on without one that is corrupt. */
export function tryLedger(pool: Pool, id: string): { entries: Obligation[]; problem?: CorruptFile } {
  try {
    return { entries: readLedger(pool, id) };
  } catch (problem) {
    if (problem instanceof CorruptFile) return { entries: [], problem };
    throw problem;
  }
}

/** The entries that still await a reply. Throws as `readLedger` does. */
export function owedReplies(pool: Pool, id: string): Obligation[] {
  return readLedger(pool, id).filter(({ status }) => status === "pending");
}

/** The latest entry of `id` for the ask that `original` names. */
export function findEntry(pool: Pool, id: string, original: { id?: string; from: string }): Obligation | undefined {
  return readLedger(pool, id).findLast(({ from, message_id }) => from === original.from && message_id === original.id);
}

export function stateOfEntry({ status, task_state }: Obligation) {
  return task_state ?? ({ pending: "read", replied: "done", deferred: "deferred" } as const)[status];
}

/** When the entry took its state. */
export function timeOfEntry(entry: Obligation): string {
  return entry.task_state_at ?? entry.deferred_at ?? entry.reply_sent_at ?? entry.recorded_at;
}

/** Whether its owner has the ask in hand: it has neither closed it nor put it off. */
export function isInHand(entry: Obligation): boolean {
  return ["read", ...PROGRESS].includes(stateOfEntry(entry));
}

/** What is not among the `earlier` entries counts as newest: times are whole seconds, and the clock may have been set back. */
function withoutOldSettled(entries: Obligation[], earlier: Set<Obligation>): Obligation[] {
  const settledAt = (entry: Obligation) =>
    earlier.has(entry) ? Date.parse(timeOfEntry(entry)) || 0 : Number.MAX_VALUE;
  const settled = entries.filter((entry) => !isInHand(entry)).sort((a, b) => settledAt(a) - settledAt(b));
  const dropped = new Set(settled.slice(0, -SETTLED_KEPT));
  return entries.filter((entry) => !dropped.has(entry));
}

function updateLedger(pool: Pool, id: string, change: (entries: Obligation[]) => Obligation[]): void {
  using lock = lockState(pool, id, "ledger");
  const ledger = readJson(ledgerPath(pool, id), ledgerSchema);
  const earlier = new Set(ledger?.pending);
  const pending = withoutOldSettled(change([...earlier]), earlier);
  replaceJson(ledgerPath(pool, id), { ...ledger, pending }, { lock, durable: true });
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

type AskName = Pick<Obligation, "from" | "message_id">;

function settle(pool: Pool, id: string, ask: AskName, outcome: (entry: Obligation) => Partial<Obligation>): void {
  const isIt = ({ from, message_id }: Obligation) => from === ask.from && message_id === ask.message_id;
  const isOpen = (entry: Obligation) => isIt(entry) && !["done", "cancelled"].includes(stateOfEntry(entry));
  updateLedger(pool, id, (entries) => entries.map((one) => (isOpen(one) ? { ...one, ...outcome(one) } : one)));
}

/** Records that the message `replyId` answered `ask`, which stays open if there is `progress`. */
export function markReplied(pool: Pool, id: string, ask: AskName, replyId: string, progress?: Progress): void {
  settle(pool, id, ask, (entry) => ({
    ...(entry.status === "pending" && { status: "replied", reply_sent_at: timestamp(), reply_message_id: replyId }),
    ...((progress || entry.status !== "pending") && {
      task_state: progress ?? "done",
      task_state_at: progress === stateOfEntry(entry) ? entry.task_state_at : timestamp(),
    }),
  }));
}

/** Records that `ask` is put off, unless it is closed. */
export function markDeferred(pool: Pool, id: string, ask: AskName, reason: string, until: string | undefined): void {
  settle(pool, id, ask, () => ({
    status: "deferred",
    deferred_at: timestamp(),
    deferred_until: until ?? null,
    deferred_reason: reason,
    task_state: undefined,
    task_state_at: undefined,
  }));
}

/** Records that `ask` was withdrawn, unless it is closed. */
export function markCancelled(pool: Pool, id: string, ask: AskName): void {
  settle(pool, id, ask, ({ status }) => ({
    ...(status === "pending" && { status: "deferred", deferred_at: timestamp(), deferred_reason: "cancelled" }),
    task_state: "cancelled",
    task_state_at: timestamp(),
  }));
}

/** Drops the ask in the file called `filename`, which is no longer that of `id`, and may be again. */
export function forgetEntry(pool: Pool, id: string, filename: string): void {
  updateLedger(pool, id, (entries) => entries.filter((entry) => entry.original_filename !== filename));
}
