/**
 * How a pool maps to a stream. Mail in a remote agent's stand-in inbox is sent on, and kept in transit until the reader's
 * machine says that it was read. So it can be sent again if that machine missed it, or the agent has moved.
 */

import { join } from "node:path";
import type { Agent } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { branchOf } from "../../base/checkout.ts";
import { oneLine } from "../../base/display.ts";
import { eachReporting, ignoring, type Log } from "../../base/errors.ts";
import { listDirectory, makeDirectory, moveFile, removeFile } from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import { MINUTE, SECOND, timestamp } from "../../base/time.ts";
import type { Link, Mapping } from "../../relay/link.ts";
import {
  isLively,
  isRemote,
  listRegistrations,
  NAME_KEY,
  NO_WAKE,
  nameIn,
  PERSON_VENDOR,
  RELAYED_KEY,
  type Registration,
  readUsableRegistration,
  relayDir,
  transitDir,
  updateRegistration,
} from "../agents/registration.ts";
import { lastAgentOf, mailboxesOf } from "../agents/sessions.ts";
import { listShelf, shelveNow } from "../mail/archive.ts";
import { deliver, type InboxEntry, inboxOwners, isReadingFolder, listInbox } from "../mail/inbox.ts";
import { readMessage } from "../mail/message.ts";
import { tellPeople, trafficOfStored } from "../mail/post.ts";
import { parseName } from "../pool/dialect.ts";
import { checkedId, hasInbox, inboxDir, isAgentId, type Pool, poolFolder, readPlainFile } from "../pool/pool.ts";
import { nudge } from "../wake/poke.ts";
import {
  type AnnouncedAgent,
  addressOf,
  type Entry,
  entrySchema,
  fromWire,
  type Memory,
  memorySchema,
  renamed,
  toWire,
} from "./format.ts";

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
  const [transit, inbox] = [transitDir(pool, to), inboxDir(pool, to)];
  const moved = listDirectory(transit).filter((filename) => moveFile(join(transit, filename), join(inbox, filename)));
  return moved.map((filename) => addressOf({ to, filename }));
}

function readBatch(pool: Pool, waiting: Waiting[], report: Log): { mail: Mail; path: string }[] {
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
  const announced = new Map<string, AnnouncedAgent>();
  const resentAt = new Map<string, number>();
  const problems = new Set<string>();
  const report = (problem: string) => void problems.add(problem);
  const unreadOf = (ids: string[]): Waiting[] =>
    eachReporting(ids, (to) => listInbox(pool, to).unread.map((entry) => ({ ...entry, to })), report).flat();

  function receipts() {
    const all = memory.unreported.map((address) => address.split("/"));
    const ids = [...new Set(all.map(([to = ""]) => to))].filter((id) => isOurs(pool, id));
    const unread = new Set(unreadOf(ids).map(addressOf));
    const read = all.map(([to = "", filename = ""]) => ({ kind: "read" as const, to, filename }));
    return read.filter((receipt) => ids.includes(receipt.to) && !unread.has(addressOf(receipt)));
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
    paths: () => [poolFolder(pool, "agents"), ...inboxOwners(pool).map((id) => join(poolFolder(pool, "inbox"), id))],

    outgoing() {
      const agents = ownAgents(pool, env).filter((agent) => hasChanged(agent, announced.get(agent.id)));
      // An agent that has moved here gets what this machine had sent after it.
      for (const address of agents.flatMap(({ id }) => recall(pool, id))) held.add(address);
      const [batch, read] = [readBatch(pool, unreadOf(remoteIds(pool)), report), receipts()];
      const announcements = agents.map((agent) => ({ kind: "agent" as const, agent }));
      const entries = [...announcements, ...batch.map(({ mail }) => mail), ...read];
      return {
        entries: entries.map((entry) => renamed(entry, (id) => toWire(pool, id))),
        markSent() {
          for (const { mail, path } of batch) {
            moveFile(path, join(transitDir(pool, mail.to), mail.filename));
            held.delete(addressOf(mail));
          }
          const reported = new Set(read.map(addressOf));
          memory.unreported = [...new Set(memory.unreported)].filter((address) => !reported.has(address));
          for (const agent of agents) announced.set(agent.id, agent);
        },
      };
    },

    backlog: () => unreadOf(remoteIds(pool)).length,
    subjectOf: (entry) => (entry.kind === "agent" ? entry.agent.id : entry.to),

    async store(subject, arrivals) {
      const id = fromWire(pool, subject);
      let [hasMail, shouldResend] = [false, false];
      for (const { entry: sent, origin } of arrivals) {
        const entry = renamed(sent, (named) => fromWire(pool, named));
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
      announced.clear();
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
    open: (memory) => openMapping(pool, env, memory),
  };
}

// Which agents this machine announces, and the stand-ins that it keeps for those of other machines.

/** An agent of which only `last_seen` changes is announced no more often than this. */
const HEARTBEAT_MS = 30 * SECOND;

function remoteIds(pool: Pool): string[] {
  return listRegistrations(pool).flatMap((agent) => (isRemote(agent) ? agent.id : []));
}

function factsOf(agent: Agent, env: NodeJS.ProcessEnv): AnnouncedAgent["facts"] {
  const { state, since } = trueStateOf(agent, env);
  const checkout = oneLine(agent.root, 1000);
  const branch = oneLine((agent.git_dir && branchOf(agent.git_dir)) || "");
  return { client: agent.host, state, state_since: timestamp(since), checkout, branch };
}

/** This machine's agents, as others are to see them. */
function ownAgents(pool: Pool, env: NodeJS.ProcessEnv): AnnouncedAgent[] {
  const ours = listRegistrations(pool).filter((agent) => !isRemote(agent));
  return ours.map(({ id, version, vendor, controlRepo, host, status, bio, lastSeen }) => {
    const session = lastAgentOf({ pool, id });
    const name = vendor === PERSON_VENDOR ? id : session?.name;
    const agent = { id, name, version, vendor, controlRepo, host, status, bio, lastSeen };
    // The inbox of an earlier name still takes mail, but is no second agent.
    if (session && mailboxesOf(session)[0]?.id !== id) return { ...agent, status: "offline" };
    return { ...agent, facts: session && factsOf(session, env) };
  });
}

function hasChanged(agent: AnnouncedAgent, before: AnnouncedAgent | undefined): boolean {
  if (!before || Math.abs(agent.lastSeen - before.lastSeen) >= HEARTBEAT_MS) return true;
  return JSON.stringify({ ...agent, lastSeen: before.lastSeen }) !== JSON.stringify(before);
}

/** Whether `name` reaches someone in `pool` other than `id`, who then goes by its id here. */
function isNameInUse(pool: Pool, name: string, id: string): boolean {
  const isRival = (other: Registration) =>
    isRemote(other) ? isLively(other) && nameIn(other) === name : [other.id, nameIn(other)].includes(name);
  return listRegistrations(pool).some((other) => other.id !== id && isRival(other));
}

/** Writes the stand-in for `agent`, unless its id is in use elsewhere. Says whether the id has changed machine. */
function storeAgent(pool: Pool, memory: Memory, agent: AnnouncedAgent, origin: string): boolean {
  let hasMoved = false;
  const isSame = ({ id, host }: AnnouncedAgent) => id === agent.id && host === agent.host;
  memory.rivals = memory.rivals.filter((rival) => isLively(rival) && !isSame(rival));
  updateRegistration(pool, agent.id, (current) => {
    const isSameMachine = current?.extra.get(RELAYED_KEY) === origin;
    // An id moves only when it has gone quiet on the machine that had it.
    if (current && !isSameMachine && (isLively(current) || current.lastSeen >= agent.lastSeen)) {
      if (isLively(agent)) memory.rivals.push(agent);
      return undefined;
    }
    hasMoved = !isSameMachine;
    makeDirectory(inboxDir(pool, agent.id));
    const extra = new Map([[RELAYED_KEY, origin], ...Object.entries(agent.facts ?? {}).filter(([, value]) => value)]);
    if (agent.name && isLively(agent) && !isNameInUse(pool, agent.name, agent.id)) extra.set(NAME_KEY, agent.name);
    return { ...agent, ...NO_WAKE, workingRepos: [], extra };
  });
  return hasMoved;
}

/** A sentence for each id that is alive on two machines. */
function describeClashes(pool: Pool, { rivals }: Memory): string[] {
  return rivals.filter(isLively).flatMap(({ id, host }) => {
    const holder = readUsableRegistration(pool, id);
    if (!holder || !isLively(holder)) return [];
    const place = isRemote(holder) ? holder.host : "this machine";
    return `"${id}" is alive on both ${place} and ${host}; give one of them another id`;
  });
}
