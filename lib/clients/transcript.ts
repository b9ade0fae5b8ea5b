/** Reads the hosts' transcripts, and only ever their end. */

import { oneLine } from "../base/display.ts";
import { readEnd } from "../base/files.ts";
import { MIB } from "../base/input.ts";
import { checkJson, type Parsed, schema } from "../base/schema.ts";
import { withoutCredentials } from "../base/secrets.ts";

const TAIL_BYTES = 8 * MIB;
const DIGEST = { lines: 400, texts: 40, characters: 300 };

/** The fields that we use, from all three hosts' lines. */
const lineSchema = schema((z) => {
  const text = z.optional(z.string());
  const content = z.optional(z.union([z.string(), z.array(z.object({ type: text, id: text, text }))]));
  return z.object({
    type: z.string(),
    id: text,
    isMeta: z.optional(z.boolean()),
    content,
    message: z.optional(z.object({ id: text, content })),
    payload: z.optional(z.object({ type: text, item: z.optional(z.object({ type: text, content })) })),
  });
});
type TranscriptLine = Parsed<typeof lineSchema>;

/** The last `count` lines of the transcript that start at byte `from` or later, or `undefined` if it cannot be read. */
export function readTail(path: string, from = 0, count = DIGEST.lines): TranscriptLine[] | undefined {
  const lines = readEnd(path, TAIL_BYTES, from)?.trimEnd().split("\n").slice(-count);
  return lines?.flatMap((line) => checkJson(line, lineSchema).value ?? []);
}

const SPEAKERS = new Map([
  ["user", "user"],
  ["UserMessage", "user"],
  ["assistant", "assistant"],
  ["AgentMessage", "assistant"],
  ["gemini", "assistant"],
]);

/** What the user and the agent last said to each other, a line for each text. Tool calls and hook output are left out. */
export function digestOf(path: string): string {
  // Gemini CLI writes a message again each time it grows.
  const texts = new Map<string | number, string>();
  for (const [at, line] of (readTail(path) ?? []).entries()) {
    const speaker = SPEAKERS.get(line.payload?.item?.type ?? line.type);
    const content = line.message?.content ?? line.payload?.item?.content ?? line.content ?? "";
    const whole = typeof content === "string" ? content : content.map(({ text }) => text ?? "").join(" ");
    const text = oneLine(withoutCredentials(whole.slice(0, DIGEST.characters * 8)), DIGEST.characters);
    if (speaker && text && !line.isMeta && !text.startsWith("<session_context>"))
      texts.set(line.id ?? at, `${speaker}: ${text}`);
  }
  return [...texts.values()].slice(-DIGEST.texts).join("\n");
}
