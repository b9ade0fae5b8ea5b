/** An agent's own consumed mail, and `state/<id>/last-batch.json`, which lists what its last `check` took. */
import { join } from "node:path";
import { Failure } from "../../base/errors.ts";
import { makeDirectory, readDisposableJson, replaceJson } from "../../base/files.ts";
import { schema } from "../../base/schema.ts";
import { compareNames, type MessageName, parseName, stampOfId } from "../pool/dialect.ts";
import { isAgentId, type Pool, stateDir } from "../pool/pool.ts";
import { listShelf, shelvedName } from "./archive.ts";
import { inboxOwners, listInbox } from "./inbox.ts";
import { type Message, readMessage, shortIdOf } from "./message.ts";
import { readLedger } from "./owed.ts";
import { peekMessages } from "./state.ts";

const batchSchema = schema((z) => z.array(z.string()));

interface Archived {
  message: Message;
  archivePath: string;
}

function batchPath(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "last-batch.json");
}

export function saveLastBatch(pool: Pool, id: string, archivePaths: string[]): void {
  makeDirectory(stateDir(pool, id));
  replaceJson(batchPath(pool, id), archivePaths);
}

/** The messages for `id` at `archivePaths`, oldest first, read one at a time. Those since pruned are passed over. */
export function* readArchived(id: string, archivePaths: string[]): Generator<Archived> {
  const files = archivePaths.flatMap((archivePath) => {
    const name = parseName(shelvedName(archivePath));
    return name ? { ...name, archivePath } : [];
  });
  for (const file of files.sort(compareNames)) {
    const message = readMessage(file.archivePath, file, id)?.value;
    if (message) yield { message, archivePath: file.archivePath };
  }
}

function lastBatchPaths(pool: Pool, id: string): string[] {
  return readDisposableJson(batchPath(pool, id), batchSchema) ?? [];
}

function archivePaths(pool: Pool, id: string): string[] {
  return listShelf(pool, "archive", id).map(({ path }) => path);
}

function isNamedBy(message: Pick<Message, "id" | "filename">, reference: string): boolean {
  return message.id === reference || message.filename === reference || shortIdOf(message.filename) === reference;
}

/** The ids in the conversation that `start` is part of, following replies both ways through what `id` sent and got. */
function threadIds(pool: Pool, id: string, start: string): Set<string> {
  const links = new Map<string, string[]>();
  const link = (a: string, b: string) => {
    if (!a || !b) return;
    links.set(a, [...(links.get(a) ?? []), b]);
    links.set(b, [...(links.get(b) ?? []), a]);
  };
  for (const { path, to, filename } of listShelf(pool, "archive")) {
    const name = parseName(filename);
    const message = name && (to === id || name.from === id) ? readMessage(path, name, to)?.value : undefined;
    if (message) link(message.id, message.inReplyTo);
    if (message?.filename === start) link(start, message.id);
  }
  const ids = new Set([start]);
  for (const member of ids) for (const next of links.get(member) ?? []) ids.add(next);
  return ids;
}

/** The archived mail of `id` that meets every condition given, oldest first. */
export function* searchHistory(
  pool: Pool,
  id: string,
  { last, thread, grep }: { last: boolean; thread?: string; grep?: string },
): Generator<Archived> {
  const ids = thread === undefined ? undefined : threadIds(pool, id, thread);
  for (const found of readArchived(id, last ? lastBatchPaths(pool, id) : archivePaths(pool, id))) {
    const { id: messageId, from, task, body } = found.message;
    const isMatch = !grep || [from, task, body].some((text) => text.toLowerCase().includes(grep.toLowerCase()));
    if (isMatch && (!ids || ids.has(messageId))) yield found;
  }
}

function* candidates(
  pool: Pool,
  id: string,
  reference: string,
): Generator<Pick<Message, "id" | "from" | "filename">[]> {
  const envelopes = (paths: string[]) =>
    Array.from(readArchived(id, paths), ({ message: { id, from, filename } }) => ({ id, from, filename }));
  const entries = readLedger(pool, id).map((entry) => ({
    ...entry,
    id: entry.message_id,
    filename: entry.original_filename,
  }));
  yield entries.filter(({ status }) => status === "pending");
  yield entries;
  yield envelopes(lastBatchPaths(pool, id));
  const stamp = stampOfId(reference);
  const paths = archivePaths(pool, id);
  const isLikely = (name: string) => (stamp ? parseName(name)?.stamp === stamp : shortIdOf(name) === reference);
  yield envelopes(paths.filter((path) => isLikely(shelvedName(path))));
  yield envelopes(paths);
}

/**
 * The message that `id` has read and that `reference`, an id or a file name, stands for. The cheap places are tried first.
 *
 * @throws {Failure} If there is none, or if several senders used that id and `sender` does not choose.
 */
export function findReceived(pool: Pool, id: string, reference: string, sender?: string): { id: string; from: string } {
  for (const messages of candidates(pool, id, reference)) {
    const [first, ...others] = messages.filter(
      (found) => isNamedBy(found, reference) && (!sender || found.from === sender),
    );
    const rival = others.find(({ from }) => from !== first?.from);
    if (rival)
      throw new Failure(`Cannot tell which "${reference}": ${first?.from} and ${rival.from} both sent one; add --to`);
    if (first) return first;
  }
  const isUnread = peekMessages(id, listInbox(pool, id).unread).messages.some((found) => isNamedBy(found, reference));
  const advice = isUnread ? 'it is still unread; run "chute check" first' : '"chute pending" lists what you owe';
  throw new Failure(`Cannot find "${reference}" in the mail that ${id} has read: ${advice}`);
}

/** The messages in `pool`, read or unread, whose files `isWanted` picks, oldest first. It costs a listing of the archive. */
export function findMessages(pool: Pool, isWanted: (name: MessageName, to: string) => boolean): Message[] {
  const unread = inboxOwners(pool)
    .filter(isAgentId)
    .flatMap((to) => listInbox(pool, to).unread.map((entry) => ({ ...entry, to })));
  return [...unread, ...listShelf(pool, "archive")]
    .flatMap(({ path, to, filename }) => {
      const name = parseName(filename);
      return (name && isWanted(name, to) && readMessage(path, name, to)?.value) || [];
    })
    .sort(compareNames);
}
