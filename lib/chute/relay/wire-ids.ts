/**
 * Every machine has a `claude-1`, and may have a `lead`. So on the stream, the ids of people and of the front door's
 * agents end in their machine's tag, and no two of them share an inbox.
 */

import { homePath } from "../../agents/home.ts";
import { createFile, isPresent, makeDirectory, readText } from "../../base/files.ts";
import type { Mapping } from "../../relay/link.ts";
import { PERSON_VENDOR, readUsableRegistration } from "../agents/registration.ts";
import { lastAgentOf } from "../agents/sessions.ts";
import { isRemote } from "../agents/transit.ts";
import type { Pool } from "../pool/pool.ts";
import { hasInbox, ID_PATTERN, isAgentId } from "../pool/pool.ts";
import type { Entry } from "./format.ts";

/** An id within a file name or a message id, and one that is a whole header value. */
const ID_IN_TEXT = new RegExp(
  `(?<=(?:^|[_\\s"])(?:to|from)-)(?:${ID_PATTERN})(?=_(?:from-|msg-|seq-|r[0-9a-f]{32}|\\d{8}T))|(?<=^(?:from|to): )${ID_PATTERN}$`,
  "gm",
);
const HEADER = /^---\n[\s\S]*?\n---\n/;

function machineTag(): string {
  const path = homePath("machine");
  if (!isPresent(path)) makeDirectory(homePath());
  if (!isPresent(path)) createFile(path, `${crypto.randomUUID().slice(0, 4)}\n`, { durable: true });
  return readText(path)?.match(/[0-9a-f]{4}/)?.[0] ?? "0000";
}

function renamed(entry: Entry, rename: (id: string) => string): Entry {
  if (entry.kind === "agent") return { ...entry, agent: { ...entry.agent, id: rename(entry.agent.id) } };
  const within = (text: string) => text.replace(ID_IN_TEXT, rename);
  const address = { to: rename(entry.to), filename: within(entry.filename) };
  return entry.kind === "read"
    ? { ...entry, ...address }
    : { ...entry, ...address, text: entry.text.replace(HEADER, within) };
}

/** `mapping`, with the tag added to what leaves `pool` and taken off what arrives. */
export function withWireIds(pool: Pool, mapping: Mapping<Entry>): Mapping<Entry> {
  let tag: string | undefined;
  const suffix = () => (tag ??= `-${machineTag()}`);
  function toWire(id: string): string {
    const known = isAgentId(id) ? readUsableRegistration(pool, id) : undefined;
    const isTagged =
      known && !isRemote(known) && (known.vendor === PERSON_VENDOR || lastAgentOf({ pool, id })?.given_name);
    return isTagged && isAgentId(id + suffix()) ? id + suffix() : id;
  }
  function fromWire(id: string): string {
    const own = id.replace(/-[0-9a-f]{4}$/, "");
    return own !== id && isAgentId(own) && hasInbox(pool, own) && id === own + suffix() ? own : id;
  }
  return {
    ...mapping,
    outgoing() {
      const { entries, markSent } = mapping.outgoing();
      return { entries: entries.map((entry) => renamed(entry, toWire)), markSent };
    },
    store: (subject, arrivals) =>
      mapping.store(
        fromWire(subject),
        arrivals.map(({ origin, entry }) => ({ origin, entry: renamed(entry, fromWire) })),
      ),
  };
}
