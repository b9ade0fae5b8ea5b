/** What a pool's files show of the asks that its agents got. Each file is read once, when it is first needed. */
import { eachReporting } from "../../base/errors.ts";
import { listDirectory } from "../../base/files.ts";
import { departureOf } from "../agents/departure.ts";
import { currentNameOf } from "../agents/sessions.ts";
import { transitDir } from "../agents/transit.ts";
import { listShelf, type Shelf } from "../mail/archive.ts";
import { listInbox } from "../mail/inbox.ts";
import { type Envelope, readMessage, titleOf } from "../mail/message.ts";
import { readLedger } from "../mail/owed.ts";
import { awaitsAcknowledgement } from "../mail/reading.ts";
import type { Pool } from "../pool/pool.ts";

export type Unread = Envelope & { title: string };
export type Evidence = ReturnType<typeof gatherEvidence>;

function once<Key, Value>(read: (key: Key) => Value): (key: Key) => Value {
  const known = new Map<Key, [Value]>();
  return (key) => {
    const found = known.get(key) ?? [read(key)];
    known.set(key, found);
    return found[0];
  };
}

/** An agent whose files cannot be read is reported, and does not stop the rest. */
export function gatherEvidence(pool: Pool, report: (problem: string) => void) {
  const tried = <Value>(read: (id: string) => Value) => once((id: string) => eachReporting([id], read, report)[0]);
  const inbox = tried((id) => listInbox(pool, id).unread);
  const unread = once((id: string) =>
    (inbox(id) ?? []).flatMap((entry): Unread | [] => {
      const message = readMessage(entry.path, entry, id)?.value;
      if (!message) return [];
      const { body: _body, text: _text, ...envelope } = message;
      return { ...envelope, title: titleOf(message) };
    }),
  );
  return {
    pool,
    unread,
    name: once((id: string) => currentNameOf(pool, id)),
    departure: tried((id) => departureOf({ pool, id })),
    ledger: tried((id) => new Map(readLedger(pool, id).map((entry) => [entry.original_filename, entry]))),
    /** The names of the files that `id` has not been shown, or `undefined` if its inbox cannot be listed. */
    unshown: tried((id) => {
      const names = inbox(id)?.flatMap(({ path, filename }) => (awaitsAcknowledgement(path) ? [] : filename));
      return names && new Set([...names, ...listDirectory(transitDir(pool, id))]);
    }),
    /** The unread replies in the inbox of `id`, oldest first, by sender and the id that they answer. */
    replies: once((id: string) => {
      const replies = new Map<string, Unread[]>();
      for (const message of unread(id).filter(({ inReplyTo }) => inReplyTo)) {
        const key = `${message.from} ${message.inReplyTo}`;
        replies.set(key, [...(replies.get(key) ?? []), message]);
      }
      return replies;
    }),
    shelved: once((shelf: Shelf) => new Map(listShelf(pool, shelf).map((file) => [file.filename, file.path]))),
  };
}
