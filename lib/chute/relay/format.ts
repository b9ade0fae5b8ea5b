/** A chute entry in the stream, and what the relay remembers of a pool. */
import { MAX_BODY_BYTES, MIB } from "../../base/input.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { parseName } from "../pool/dialect.ts";
import { isAgentId } from "../pool/pool.ts";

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
    /** Our agents as they were last announced. */
    announced: z._default(z.array(agentSchema()), () => []),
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
