/** A chute entry in the stream, and what the relay remembers of a pool. */

import { dirname } from "node:path";
import { homePath } from "../../agents/home.ts";
import { createFile, isPresent, makeDirectory, readText } from "../../base/files.ts";
import { MAX_BODY_BYTES, MIB } from "../../base/input.ts";
import { memoized } from "../../base/memo.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { isRemote, PERSON_VENDOR, readUsableRegistration } from "../agents/registration.ts";
import { lastAgentOf } from "../agents/sessions.ts";
import { parseName } from "../pool/dialect.ts";
import { hasInbox, ID_PATTERN, isAgentId, type Pool } from "../pool/pool.ts";

/** A registration without its wake fields, which must never come from another machine. */
const agentSchema = schema((z) => {
  const line = z.string().check(z.regex(/^\P{Cc}{0,4096}$/u));
  const filled = line.check(z.regex(/\S/));
  return z.object({
    id: z.string().check(z.refine(isAgentId)),
    /** What it is called at home, if the front door serves it. */
    name: z.optional(z.string().check(z.refine(isAgentId))),
    /** What `status` shows of it, by the key under which its stand-in holds each. */
    facts: z.optional(z.partialRecord(z.enum(["client", "state", "state_since", "checkout", "branch"]), line)),
    version: line,
    vendor: filled,
    controlRepo: filled,
    host: line,
    status: z.enum(["active", "exhausted", "offline"]),
    bio: z.string().check(z.maxLength(MIB)),
    lastSeen: z.number().check(z.gte(0), z.lt(Date.UTC(9999, 0))),
  });
});

export const entrySchema = schema((z) => {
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

export const memorySchema = schema((z) =>
  z.object({
    /** The addresses of mail from other machines whose reading has not been reported. */
    unreported: z._default(z.array(z.string()), () => []),
    /** Other machines' agents whose ids are also in use elsewhere. */
    rivals: z._default(z.array(agentSchema()), () => []),
  }),
);

export type AnnouncedAgent = Parsed<typeof agentSchema>;
export type Entry = Parsed<typeof entrySchema>;
export type Memory = Parsed<typeof memorySchema>;

/** A message's identity across machines. */
export function addressOf({ to, filename }: { to: string; filename: string }): string {
  return `${to}/${filename}`;
}

// Every machine has a `claude-1`, and may have a `lead`. So on the stream, the ids of people and of agents that
// our hooks serve end in their machine's tag, and no two of them share an inbox.

/** An id within a file name or a message id, and one that is a whole header value. */
const ID_IN_TEXT = new RegExp(
  `(?<=(?:^|[_\\s"])(?:to|from)-)(?:${ID_PATTERN})(?=_(?:from-|msg-|seq-|r[0-9a-f]{32}|\\d{8}T))|(?<=^(?:from|to): )${ID_PATTERN}$`,
  "gm",
);
const HEADER = /^---\n[\s\S]*?\n---\n/;

/** What the ids of this machine end in. */
const machineSuffix = memoized((path: string) => {
  makeDirectory(dirname(path));
  if (!isPresent(path)) createFile(path, `${crypto.randomUUID().slice(0, 4)}\n`, { durable: true });
  return `-${readText(path)?.match(/[0-9a-f]{4}/)?.[0] ?? "0000"}`;
});

export function toWire(pool: Pool, id: string): string {
  const known = isAgentId(id) ? readUsableRegistration(pool, id) : undefined;
  const hasName = known?.vendor === PERSON_VENDOR || (known && lastAgentOf({ pool, id }));
  const tagged = hasName && !isRemote(known) && id + machineSuffix(homePath("machine"));
  return tagged && isAgentId(tagged) ? tagged : id;
}

export function fromWire(pool: Pool, id: string): string {
  const own = id.replace(/-[0-9a-f]{4}$/, "");
  const isOurs = own !== id && isAgentId(own) && hasInbox(pool, own);
  return isOurs && id === own + machineSuffix(homePath("machine")) ? own : id;
}

/** `entry` with each id in it renamed. */
export function renamed(entry: Entry, rename: (id: string) => string): Entry {
  if (entry.kind === "agent") return { ...entry, agent: { ...entry.agent, id: rename(entry.agent.id) } };
  const within = (text: string) => text.replace(ID_IN_TEXT, rename);
  const address = { to: rename(entry.to), filename: within(entry.filename) };
  return entry.kind === "read"
    ? { ...entry, ...address }
    : { ...entry, ...address, text: entry.text.replace(HEADER, within) };
}
