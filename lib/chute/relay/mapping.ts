/**
 * How a pool maps to a stream. Each machine announces its own agents, and keeps a stand-in registration and inbox for each
 * remote one. Mail in such an inbox is sent on, and the reader's machine sends word back once it has been read.
 */
import { join } from "node:path";
import * as z from "zod/mini";
import { eachReporting, ignoring } from "../../errors.ts";
import { listDirectory, makeDirectory, removeFile } from "../../files.ts";
import { MAX_BODY_BYTES, MIB } from "../../input.ts";
import type { Link, Mapping } from "../../relay/relay.ts";
import { type Parsed, schema } from "../../schema.ts";
import { SECOND } from "../../time.ts";
import { listShelf, shelve, shelveNow } from "../archive.ts";
import { isClaimEntry } from "../claim.ts";
import { parseName } from "../dialect.ts";
import { deliver, hasInbox, inboxOwners, listInbox } from "../inbox.ts";
import { readPlainFile } from "../plain-file.ts";
import { checkedId, inboxDir, isAgentId, type Pool, poolFolder } from "../pool.ts";
import { nudge } from "../post.ts";
import {
  listRegistrations,
  type Registration,
  readUsableRegistration,
  STALE_MS,
  updateRegistration,
} from "../registration.ts";
import { isRemote, RELAYED_KEY, relayDir, transitDir } from "./transit.ts";

const BATCH = { count: 200, bytes: MIB };
/** An agent of which only `last_seen` changes is announced no more often than this. */
const HEARTBEAT_MS = 30 * SECOND;

const agentSchema = schema(() => {
  const line = z.string().check(z.regex(/^\P{Cc}{0,4096}$/u));
  const filled = line.check(z.regex(/\S/));
  return z.object({
    id: z.string().check(z.refine(isAgentId)),
    version: line,
    vendor: filled,
    controlRepo: filled,
    host: line,
    status: z.enum(["active", "exhausted", "offline"]),
    bio: z.string().check(z.maxLength(MIB)),
    lastSeen: z.number().check(z.gte(0), z.lt(Date.UTC(9999, 0))),
  });
});

const entrySchema = schema(() => {
  const address = {
    to: z.string().check(z.refine(isAgentId)),
    filename: z.string().check(z.refine((name) => parseName(name))),
  };
  const text = z.string().check(z.refine((value) => Buffer.byteLength(value) <= MAX_BODY_BYTES));
  return z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("agent"), agent: agentSchema() }),
    z.object({ kind: z.literal("mail"), ...address, text }),
    z.object({ kind: z.literal("read"), ...address }),
  ]);
});

const memorySchema = schema(() =>
  z.object({
    /** Our agents as they were last announced. */
    announced: z._default(z.array(agentSchema()), () => []),
    /** Mail from other machines whose reading has not been reported, as `<id>/<file name>`. */
    unreported: z._default(z.array(z.string()), () => []),
    /** Other machines' agents whose ids are also in use here. */
    rivals: z._default(z.array(agentSchema()), () => []),
  }),
);

type Agent = Parsed<typeof agentSchema>;
type Entry = Parsed<typeof entrySchema>;
type Memory = Parsed<typeof memorySchema>;

function isAlive({ status, lastSeen }: Agent): boolean {
  return status === "active" && Date.now() - lastSeen < STALE_MS;
}

function publicPart({ id, version, vendor, controlRepo, host, status, bio, lastSeen }: Registration): Agent {
  return { id, version, vendor, controlRepo, host, status, bio, lastSeen };
}

function isWorthAnnouncing(agent: Agent, before: Agent | undefined): boolean {
  const timeless = (record: Agent) => JSON.stringify({ ...record, lastSeen: 0 });
  return !before || timeless(agent) !== timeless(before) || Math.abs(agent.lastSeen - before.lastSeen) >= HEARTBEAT_MS;
}

/** All mail that has reached this pool. It moves from inbox to claim to archive, and is looked for in that order. */
function mailEverHeld(pool: Pool): Set<string> {
  const inInboxes = inboxOwners(pool)
    .filter(isAgentId)
    .flatMap((id) => {
      const list = (folder: string) =>
        ignoring(["ENOTDIR"], () => listDirectory(join(inboxDir(pool, id), folder))) ?? [];
      return [...list("."), ...list(".").filter(isClaimEntry).flatMap(list)].map((filename) => `${id}/${filename}`);
    });
  const shelved = [...listShelf(pool, "archive"), ...listShelf(pool, "malformed")];
  return new Set([...inInboxes, ...shelved.map(({ to, filename }) => `${to}/${filename}`)]);
}

function openMapping(pool: Pool, env: NodeJS.ProcessEnv, memory: Memory): Mapping<Entry> {
  const held = mailEverHeld(pool);
  const problems = new Set<string>();
  const unreadOf = (ids: string[]) =>
    eachReporting(
      ids,
      (to) => listInbox(pool, to).unread.map((entry) => ({ ...entry, to })),
      (problem) => problems.add(problem),
    ).flat();
  const remoteIds = () =>
    listRegistrations(pool)
      .filter(isRemote)
      .map(({ id }) => id);
  const isOurs = (id: string) => hasInbox(pool, id) && !isRemote(readUsableRegistration(pool, id));

  function mailToSend(): (Entry & { kind: "mail"; path: string })[] {
    const batch: ReturnType<typeof mailToSend> = [];
    let bytes = 0;
    for (const { to, filename, path } of unreadOf(remoteIds())) {
      const { value: text, problem } = readPlainFile(path) ?? {};
      if (problem) problems.add(`set aside ${shelveNow(pool, "malformed", to, path)}: ${problem}`);
      if (text === undefined) continue;
      bytes += text.length;
      if (batch.push({ kind: "mail", to, filename, text, path }) >= BATCH.count || bytes >= BATCH.bytes) break;
    }
    return batch;
  }

  function readToReport(): (Entry & { kind: "read" })[] {
    const ids = [...new Set(memory.unreported.map((address) => address.split("/")[0] ?? ""))].filter(isOurs);
    const waiting = new Set(unreadOf(ids).map(({ to, filename }) => `${to}/${filename}`));
    return memory.unreported.flatMap((address) => {
      const [to = "", filename = ""] = address.split("/");
      return ids.includes(to) && !waiting.has(address) ? { kind: "read" as const, to, filename } : [];
    });
  }

  function storeAgent(agent: Agent, origin: string): void {
    updateRegistration(pool, agent.id, (current) => {
      const isSameMachine = current?.extra.get(RELAYED_KEY) === origin;
      memory.rivals = memory.rivals.filter(
        (rival) => isAlive(rival) && !(rival.id === agent.id && rival.host === agent.host),
      );
      // An id moves to another machine only when it has gone quiet on the one that had it.
      if (current && !isSameMachine && (isAlive(current) || current.lastSeen >= agent.lastSeen)) {
        if (isAlive(agent)) memory.rivals.push(agent);
        return undefined;
      }
      makeDirectory(inboxDir(pool, agent.id));
      return { ...agent, workingRepos: [], wakeMethod: "", wakeTarget: "", extra: new Map([[RELAYED_KEY, origin]]) };
    });
  }

  return {
    paths: () => [
      poolFolder(pool, "agents"),
      ...inboxOwners(pool)
        .sort()
        .map((id) => join(poolFolder(pool, "inbox"), id)),
    ],

    outgoing() {
      const ours = listRegistrations(pool)
        .filter((agent) => !isRemote(agent))
        .map(publicPart);
      const agents = ours.filter((agent) =>
        isWorthAnnouncing(
          agent,
          memory.announced.find(({ id }) => id === agent.id),
        ),
      );
      const [mail, read] = [mailToSend(), readToReport()];
      return {
        entries: [
          ...agents.map((agent) => ({ kind: "agent" as const, agent })),
          ...mail.map(({ path: _, ...entry }) => entry),
          ...read,
        ],
        markSent() {
          for (const { to, filename, path } of mail) {
            shelve(path, join(transitDir(pool, to), filename));
            held.delete(`${to}/${filename}`);
          }
          const reported = new Set(read.map(({ to, filename }) => `${to}/${filename}`));
          memory.unreported = memory.unreported.filter((address) => !reported.has(address));
          memory.announced = [
            ...memory.announced.filter(({ id }) => !agents.some((agent) => agent.id === id)),
            ...agents,
          ];
        },
      };
    },

    backlog: () => unreadOf(remoteIds()).length,

    async store(entries) {
      const toWake = new Set<string>();
      for (const entry of entries) {
        if (entry.kind === "agent") storeAgent(entry.agent, entry.origin);
        else if (entry.kind === "read") removeFile(join(transitDir(pool, entry.to), entry.filename));
        else if (isOurs(entry.to)) {
          const address = `${entry.to}/${entry.filename}`;
          if (!held.has(address) && deliver(pool, entry.to, entry.filename, entry.text)) toWake.add(entry.to);
          held.add(address);
          memory.unreported.push(address);
        }
      }
      for (const id of toWake) await nudge(pool, { recipient: readUsableRegistration(pool, id) }, env);
    },

    repeat(withMessages) {
      memory.announced = [];
      for (const id of withMessages ? remoteIds() : []) {
        for (const name of listDirectory(transitDir(pool, id)))
          shelve(join(transitDir(pool, id), name), join(inboxDir(pool, id), name));
      }
    },

    warnings() {
      const clashes = memory.rivals.filter(isAlive).flatMap(({ id, host }) => {
        const holder = readUsableRegistration(pool, id);
        const place = isRemote(holder) ? holder?.host : "this machine";
        return holder && isAlive(holder)
          ? `"${id}" is alive on both ${place} and ${host}; give one of them another id`
          : [];
      });
      return [...clashes, ...[...problems].slice(-5)];
    },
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
