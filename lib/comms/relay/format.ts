/** A comms entry in the stream, and what the relay remembers of each channel. */
import { MAX_BODY_BYTES } from "../../base/input.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { type Member, memberSchema } from "../registry.ts";
import { isChannelName, isName } from "../store.ts";

export const entrySchema = schema((z) => {
  const [text, link] = [z.string(), z.nullable(z.string())];
  const channel = z.object({ name: text.check(z.refine(isChannelName)), topic: text, created: text });
  const body = text.check(z.refine((value) => Buffer.byteLength(value) <= MAX_BODY_BYTES));
  const keys = { id: text, from: text, to: text, ch: text, parent: link, orch: link, ts: text, type: text, re: link };
  const member = memberSchema().check(z.refine(({ name }) => isName(name)));
  return z.object({ channel, message: z.optional(z.looseObject({ ...keys, body })), member: z.optional(member) });
});

const progressSchema = schema((z) =>
  z.object({
    channel: z.string(),
    /** The log is sent up to this byte, if it still has this fingerprint. */
    sentTo: z.number(),
    fingerprint: z.string(),
    /** Each member's record as it was last sent or received. */
    shared: z.array(memberSchema()),
  }),
);

export const memorySchema = schema((z) => z.object({ channels: z._default(z.array(progressSchema()), () => []) }));

export type Entry = Parsed<typeof entrySchema>;
export type Progress = Parsed<typeof progressSchema>;
export type Memory = Parsed<typeof memorySchema>;

export function progressOf(memory: Memory, channel: string): Progress {
  const known = memory.channels.find((progress) => progress.channel === channel);
  const progress = known ?? { channel, sentTo: 0, fingerprint: "", shared: [] };
  if (!known) memory.channels.push(progress);
  return progress;
}

/** Whether other machines have yet to hear of this record. What `gc` did is not theirs to hear. */
export function isNews({ shared }: Progress, member: Member): boolean {
  return (
    member.leftBy !== "gc" && JSON.stringify(shared.find(({ name }) => name === member.name)) !== JSON.stringify(member)
  );
}

export function noteShared(progress: Progress, members: Member[]): void {
  progress.shared = [...new Map([...progress.shared, ...members].map((member) => [member.name, member])).values()];
}
