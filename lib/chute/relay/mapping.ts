/**
 * How a pool maps to a stream. Mail in a remote agent's stand-in inbox is sent on, and kept in transit until the reader's
 * machine says that it was read. So it can be sent again if that machine missed it, or the agent has moved.
 */

import { join } from "node:path";
import { eachReporting, ignoring } from "../../base/errors.ts";
import { listDirectory, makeDirectory, removeFile } from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import { MINUTE } from "../../base/time.ts";
import type { Link, Mapping } from "../../relay/link.ts";
import { isRemote, readUsableRegistration, relayDir, transitDir } from "../agents/registration.ts";
import { listShelf, shelve, shelveNow } from "../mail/archive.ts";
import { deliver, type InboxEntry, inboxOwners, isReadingFolder, listInbox } from "../mail/inbox.ts";
import { readMessage } from "../mail/message.ts";
import { tellPeople, trafficOfStored } from "../mail/post.ts";
import { parseName } from "../pool/dialect.ts";
import { checkedId, hasInbox, inboxDir, isAgentId, type Pool, poolFolder, readPlainFile } from "../pool/pool.ts";
import { nudge } from "../wake/poke.ts";
import { agentsToAnnounce, describeClashes, remoteIds, storeAgent } from "./agents.ts";
import { addressOf, type Entry, entrySchema, type Memory, memorySchema, withWireIds } from "./format.ts";

const BATCH = { count: 200, bytes: MIB };
/** While an agent lives and has not read its mail, that mail is sent again this often. */
const RESEND_MS = 10 * MINUTE;

type Mail = Entry & { kind: "mail" };
type Waiting = InboxEntry & { to: string };

/** All mail that has reached this pool. It moves from inbox to claim to archive, and is looked for in that order. */
function mailEverHeld(pool: Pool): Set<string> {
  const inInbox = (to: string) => {
    const list = (folder: string) => ignoring(["ENOTDIR"], () => listDirectory(join(inboxDir(pool, to), folder))) ?? [];
    return [...list("."), ...list(".").filter(isReadingFolder).flatMap(list)].map((filename) => ({ to, filename }));
  };
  const unread = inboxOwners(pool).filter(isAgentId).flatMap(inInbox);
  return new Set([...unread, ...listShelf(pool, "archive"), ...listShelf(pool, "malformed")].map(addressOf));
}

/** Whether mail for `id` is read on this machine. */
function isOurs(pool: Pool, id: string): boolean {
  const agent = readUsableRegistration(pool, id);
  return agent ? !isRemote(agent) : hasInbox(pool, id);
}

/** Moves the mail in transit to `to` back into its inbox here, and gives the addresses. */
function recall(pool: Pool, to: string): string[] {
  const isMoved = (filename: string) =>
    shelve(join(transitDir(pool, to), filename), join(inboxDir(pool, to), filename));
  return listDirectory(transitDir(pool, to)).flatMap((filename) =>
    isMoved(filename) ? addressOf({ to, filename }) : [],
  );
}

function readBatch(pool: Pool, waiting: Waiting[], report: (problem: string) => void): { mail: Mail; path: string }[] {
  const batch: { mail: Mail; path: string }[] = [];
  let bytes = 0;
  for (const { to, filename, path } of waiting.slice(0, BATCH.count)) {
    const { value: text, problem } = readPlainFile(path) ?? {};
    if (problem) report(`set aside ${shelveNow(pool, "malformed", to, path)}: ${problem}`);
    if (text !== undefined) batch.push({ mail: { kind: "mail", to, filename, text }, path });
    bytes += text?.length ?? 0;
    if (bytes >= BATCH.bytes) break;
  }
  return batch;
}

function openMapping(pool: Pool, env: NodeJS.ProcessEnv, memory: Memory): Mapping<Entry> {
  const held = mailEverHeld(pool);
  const resentAt = new Map<string, number>();
  const problems = new Set<string>();
  const report = (problem: string) => void problems.add(problem);
  const unreadOf = (ids: string[]): Waiting[] =>
    eachReporting(ids, (to) => listInbox(pool, to).unread.map((entry) => ({ ...entry, to })), report).flat();

  function receipts(): (Entry & { kind: "read" })[] {
    const addresses = memory.unreported.map((address) => address.split("/"));
    const ids = [...new Set(addresses.map(([to = ""]) => to))].filter((id) => isOurs(pool, id));
    const unread = new Set(unreadOf(ids).map(addressOf));
    const all = addresses.map(([to = "", filename = ""]) => ({ kind: "read" as const, to, filename }));
    return all.filter((receipt) => ids.includes(receipt.to) && !unread.has(addressOf(receipt)));
  }

  /** Says whether `mail` was new. A repeat still earns a receipt, since its sender is waiting for one. */
  async function receive(mail: Mail): Promise<boolean> {
    const isNew = !held.has(addressOf(mail));
    if (isNew && !hasInbox(pool, mail.to)) makeDirectory(inboxDir(pool, mail.to));
    const path = isNew && deliver(pool, mail.to, mail.filename, mail.text);
    held.add(addressOf(mail));
    memory.unreported.push(addressOf(mail));
    const name = parseName(mail.filename);
    const message = path && name && readMessage(path, name, mail.to)?.value;
    if (message) await tellPeople(pool, trafficOfStored(message), env);
    return isNew;
  }

  return {
    paths: () => [
      poolFolder(pool, "agents"),
      ...inboxOwners(pool)
        .sort()
        .map((id) => join(poolFolder(pool, "inbox"), id)),
    ],

    outgoing() {
      const agents = agentsToAnnounce(pool, memory, env);
      // An agent that has moved here gets what this machine had sent after it.
      for (const address of agents.flatMap(({ id }) => recall(pool, id))) held.add(address);
      const [batch, read] = [readBatch(pool, unreadOf(remoteIds(pool)), report), receipts()];
      return {
        entries: [
          ...agents.map((agent) => ({ kind: "agent" as const, agent })),
          ...batch.map(({ mail }) => mail),
          ...read,
        ],
        markSent() {
          for (const { mail, path } of batch) {
            shelve(path, join(transitDir(pool, mail.to), mail.filename));
            held.delete(addressOf(mail));
          }
          const reported = new Set(read.map(addressOf));
          memory.unreported = [...new Set(memory.unreported)].filter((address) => !reported.has(address));
          memory.announced = [...new Map([...memory.announced, ...agents].map((agent) => [agent.id, agent])).values()];
        },
      };
    },

    backlog: () => unreadOf(remoteIds(pool)).length,
    subjectOf: (entry) => (entry.kind === "agent" ? entry.agent.id : entry.to),

    async store(id, arrivals) {
      let [hasMail, shouldResend] = [false, false];
      for (const { entry, origin } of arrivals) {
        if (entry.kind === "read") removeFile(join(transitDir(pool, id), entry.filename));
        if (entry.kind === "mail" && isOurs(pool, id) && (await receive(entry))) hasMail = true;
        if (entry.kind !== "agent") continue;
        const hasMoved = storeAgent(pool, memory, entry.agent, origin);
        shouldResend ||= hasMoved || Math.abs(Date.now() - (resentAt.get(id) ?? 0)) > RESEND_MS;
      }
      if (shouldResend) {
        recall(pool, id);
        resentAt.set(id, Date.now());
      }
      if (hasMail) await nudge(pool, { recipient: readUsableRegistration(pool, id) }, env);
    },

    repeat(withMessages) {
      memory.announced = [];
      for (const id of withMessages ? remoteIds(pool) : []) recall(pool, id);
    },

    warnings: () => [...describeClashes(pool, memory), ...[...problems].slice(-5)],
  };
}

/** The link between `pool` and the shared pool called `name`. */
export function chuteLink(pool: Pool, name: string, env: NodeJS.ProcessEnv): Link<Entry, Memory> {
  return {
    key: `crosstalk:chute:${checkedId(name, "a pool's name")}`,
    directory: relayDir(pool),
    scope: "",
    entry: entrySchema,
    memory: memorySchema,
    open: (memory) => withWireIds(pool, openMapping(pool, env, memory)),
  };
}
