/**
 * An agent's note of each ask that it sent, in `state/<id>/`. It is `asked/<stamp>.sending` until the ask is delivered,
 * then `asked/<stamp>.json`, and `answered/<stamp>.json` once closed, so that open asks are found without the history.
 */
import { renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import {
  isPresent,
  listDirectory,
  makeDirectory,
  readDisposableJson,
  removeFile,
  replaceJson,
} from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { stampOfId } from "../pool/dialect.ts";
import { askedDir, isAgentId, type Pool, stateDir } from "../pool/pool.ts";
import { type Envelope, outcomeOf, PROGRESS } from "./message.ts";

const askSchema = schema((z) => {
  const [text, unset] = [z.string(), z.optional(z.string())];
  return z.looseObject({
    message_id: text,
    to: text.check(z.refine(isAgentId)),
    task: text,
    /** The start of the body, if there is no `task`. */
    title: unset,
    filename: text,
    sent_at: text,
    reply_by: unset,
    /** The mark of the recipient's departure if it had gone already, and otherwise empty. */
    sent_after: unset,
    cancelled_at: unset,
    /** For an ask that was queued: the inbox that it is for, and the tasks that it waits for. */
    queued_for: z.optional(text.check(z.refine(isAgentId))),
    after: z.optional(z.array(text)),
    /** Who had it before it was reassigned to the queue, and who before it fell back there by that agent's end. */
    handed_from: unset,
    left_by: unset,
    /** When it was delivered from the queue, or last reassigned. */
    handed_at: unset,
    /** The last answer that the asker has read. */
    answer: z.optional(
      z.looseObject({
        kind: z.enum(["replied", "deferred"]),
        archive_path: text,
        task_state: z.optional(z.enum(PROGRESS)),
        sent_at: unset,
      }),
    ),
  });
});
export type Ask = Parsed<typeof askSchema>;

const answeredDir = (pool: Pool, id: string) => join(stateDir(pool, id), "answered");

/** A sender's stamps are unique, so one file an ask needs no lock and no listing to find. The latest stage comes first. */
function pathsOf(pool: Pool, id: string, messageId: string) {
  const stamp = stampOfId(messageId) ?? hashOf(messageId);
  return {
    closed: join(answeredDir(pool, id), `${stamp}.json`),
    open: join(askedDir(pool, id), `${stamp}.json`),
    sending: join(askedDir(pool, id), `${stamp}.sending`),
  };
}

export function isClosed({ answer, cancelled_at }: Ask): boolean {
  return cancelled_at !== undefined || (answer?.kind === "replied" && !answer.task_state);
}

function write(path: string, ask: Ask): void {
  makeDirectory(dirname(path));
  replaceJson(path, ask, { durable: ask.queued_for !== undefined });
}

/** Notes `ask` ahead of its delivery, so that no kill can leave it delivered and unknown to its sender. */
export function beginAsk(pool: Pool, id: string, ask: Ask): void {
  write(pathsOf(pool, id, ask.message_id).sending, ask);
}

export function confirmAsk(pool: Pool, id: string, messageId: string): void {
  const { sending, open } = pathsOf(pool, id, messageId);
  ignoring(["ENOENT"], () => renameSync(sending, open));
}

export function saveAsk(pool: Pool, id: string, ask: Ask): void {
  const { closed, open, sending } = pathsOf(pool, id, ask.message_id);
  write(isClosed(ask) ? closed : open, ask);
  (isClosed(ask) ? [open, sending] : [sending]).forEach(removeFile);
}

/** The note of the ask that was sent as `messageId`. It may have another id by now, if it has changed hands. */
export function readAskSentAs(pool: Pool, id: string, messageId: string): Ask | undefined {
  const path = Object.values(pathsOf(pool, id, messageId)).find(isPresent);
  return path ? readDisposableJson(path, askSchema) : undefined;
}

export function readAsk(pool: Pool, id: string, messageId: string): Ask | undefined {
  const ask = readAskSentAs(pool, id, messageId);
  return ask?.message_id === messageId ? ask : undefined;
}

export function forgetAsk(pool: Pool, id: string, messageId: string): void {
  Object.values(pathsOf(pool, id, messageId)).forEach(removeFile);
}

/**
 * The asks of `id`, oldest first: those that it has not seen closed, or with `isAll` every one. The sender of one that
 * `isUnconfirmed` may have died before delivering it.
 */
export function listAsks(pool: Pool, id: string, isAll: boolean): { ask: Ask; isUnconfirmed: boolean }[] {
  const paths = (isAll ? [askedDir(pool, id), answeredDir(pool, id)] : [askedDir(pool, id)])
    .filter(isPresent)
    .flatMap((folder) =>
      listDirectory(folder).flatMap((name) => (/\.(json|sending)$/.test(name) ? join(folder, name) : [])),
    );
  const noted = paths.flatMap((path) => {
    const found = readDisposableJson(path, askSchema);
    // A kill between two stages leaves both files.
    const ask = found && !isClosed(found) ? (readAsk(pool, id, found.message_id) ?? found) : found;
    return ask ? { ask, isUnconfirmed: path.endsWith(".sending") && !ask.answer && !ask.cancelled_at } : [];
  });
  const byName = new Map(noted.map((one) => [one.ask.filename, one]));
  return [...byName.values()].sort((a, b) => (a.ask.sent_at < b.ask.sent_at ? -1 : 1));
}

/** Puts away the closed asks that a kill, or an earlier release, left among the open ones. */
export function shelveClosedAsks(pool: Pool, id: string): void {
  for (const { ask } of listAsks(pool, id, false)) if (isClosed(ask)) saveAsk(pool, id, ask);
}

/** The ask of its recipient that `message` answers, if any: only the agent that was asked can. */
export function askAnsweredBy(pool: Pool, message: Envelope): Ask | undefined {
  const ask = message.inReplyTo ? readAsk(pool, message.to, message.inReplyTo) : undefined;
  return ask?.to === message.from ? ask : undefined;
}

/** What an assignee said before the task was taken from it no longer counts once it has it back. */
export function isOfThisTurn({ handed_at }: Ask, reply: Envelope): boolean {
  return !handed_at || Date.parse(reply.sentAt) >= Date.parse(handed_at);
}

export function noteAnswer(pool: Pool, message: Envelope, archivePath: string): void {
  const [ask, outcome] = [askAnsweredBy(pool, message), outcomeOf(message)];
  if (!ask || !isOfThisTurn(ask, message)) return;
  // A reader that was killed may have noted a path that the message never reached.
  if (isClosed(ask) && (outcome !== "done" || isPresent(ask.answer?.archive_path ?? ""))) return;
  const kind = outcome === "deferred" ? outcome : "replied";
  const rest = { archive_path: archivePath, task_state: message.progress || undefined, sent_at: message.sentAt };
  saveAsk(pool, message.to, { ...ask, answer: { kind, ...rest } });
}
