/** An agent's own consumed mail, and `state/<id>/last-batch.json`, which lists what its last `check` took. */

import { Failure } from "../../base/errors.ts";
import { groupBy } from "../../base/group.ts";
import { schema } from "../../base/schema.ts";
import { compareNames, type MessageName, parseName, stampOfId } from "../pool/dialect.ts";
import { isAgentId, type Pool, stateFile } from "../pool/pool.ts";
import { listShelf, shelvedName } from "./archive.ts";
import { inboxOwners, listInbox } from "./inbox.ts";
import { envelopeOf, type Message, readMessage, shortIdOf } from "./message.ts";
import { isInHand, readLedger } from "./owed.ts";
import { peekMessages } from "./state.ts";

const batchSchema = schema((z) => z.array(z.string()));

type Archived = { message: Message; archivePath: string };

export const lastBatchFile = stateFile("last-batch.json", batchSchema);
const archivePaths = (pool: Pool, id: string) => listShelf(pool, "archive", id).map(({ path }) => path);

/** The messages for `id` at `archivePaths`, oldest first, read one at a time. Those since pruned are passed over. */
export function* readArchived(id: string, paths: string[]): Generator<Archived> {
  const files = paths.flatMap((archivePath) => {
    const name = parseName(shelvedName(archivePath));
    return name ? { ...name, archivePath } : [];
  });
  for (const file of files.sort(compareNames)) {
    const message = readMessage(file.archivePath, file, id)?.value;
    if (message) yield { message, archivePath: file.archivePath };
  }
}

/** The ids in the conversation that `start` is part of, following replies both ways through what `id` sent and got. */
function threadIds(pool: Pool, id: string, start: string): Set<string> {
  const links: [string, string][] = [];
  const link = (a: string, b: string) => a && b && links.push([a, b], [b, a]);
  for (const { path, to, filename } of listShelf(pool, "archive")) {
    const name = parseName(filename);
    const message = name && (to === id || name.from === id) ? readMessage(path, name, to)?.value : undefined;
    if (message) link(message.id, message.inReplyTo);
    if (message?.filename === start) link(start, message.id);
  }
  const ids = new Set([start]);
  const linksFrom = groupBy(links, ([from]) => from);
  for (const member of ids) for (const [, next] of linksFrom.get(member) ?? []) ids.add(next);
  return ids;
}

/** The archived mail of `id` that meets every condition given, oldest first. */
export function* searchHistory(
  pool: Pool,
  id: string,
  { last, thread, grep }: { last: boolean; thread?: string; grep?: string },
): Generator<Archived> {
  const ids = thread === undefined ? undefined : threadIds(pool, id, thread);
  for (const found of readArchived(id, last ? (lastBatchFile.read({ pool, id }) ?? []) : archivePaths(pool, id))) {
    const { id: messageId, from, task, body } = found.message;
    const isMatch = !grep || [from, task, body].some((text) => text.toLowerCase().includes(grep.toLowerCase()));
    if (isMatch && (!ids || ids.has(messageId))) yield found;
  }
}

type Received = Pick<Message, "id" | "from" | "filename">;

/** The mail that `id` has read, the cheap places first. */
function* placesOfReceived(pool: Pool, id: string, isLikely: (filename: string) => boolean): Generator<Received[]> {
  const inArchive = (paths: string[]) => Array.from(readArchived(id, paths), ({ message }) => envelopeOf(message));
  const entries = readLedger(pool, id).map((one) => ({ ...one, id: one.message_id, filename: one.original_filename }));
  yield entries.filter(isInHand);
  yield entries;
  yield inArchive(lastBatchFile.read({ pool, id }) ?? []);
  const paths = archivePaths(pool, id);
  yield inArchive(paths.filter((path) => isLikely(shelvedName(path))));
  yield inArchive(paths);
}

/** Whether `reference` is the id, the short id or the file name of `message`. */
export function isNamedBy({ id, filename }: Omit<Received, "from">, reference: string): boolean {
  return id === reference || filename === reference || shortIdOf(filename) === reference.trim().toLowerCase();
}

/** The message that `id` has read and that `reference` stands for, if any. */
export function lookUpReceived(pool: Pool, id: string, reference: string, sender?: string): Received | undefined {
  const stamp = stampOfId(reference);
  const isLikely = (name: string) => (stamp ? parseName(name)?.stamp === stamp : shortIdOf(name) === reference);
  for (const messages of placesOfReceived(pool, id, isLikely)) {
    const [first, ...others] = messages.filter((one) => isNamedBy(one, reference) && (!sender || one.from === sender));
    if (!first) continue;
    const rival = others.find(({ from }) => from !== first.from);
    if (!rival) return first;
    const remedy = `name ${first.filename} or ${rival.filename}, or add --to to a reply`;
    throw new Failure(`Cannot tell which "${reference}": ${first.from} and ${rival.from} both sent one; ${remedy}`);
  }
  return undefined;
}

/** As `lookUpReceived`, for chute's commands. @throws {Failure} If there is none. */
export function findReceived(pool: Pool, id: string, reference: string, sender?: string): Received {
  const found = lookUpReceived(pool, id, reference, sender);
  if (found) return found;
  const isUnread = peekMessages(id, listInbox(pool, id).unread).messages.some((one) => isNamedBy(one, reference));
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
