/** Fits waiting mail into a hook's output. A long message goes in parts, and nothing is deleted before it is written out. */
import { basename, dirname, join } from "node:path";
import type { Offer } from "../agents/part.ts";
import { FENCE_BYTES, fenced, headWithin, visible } from "../base/display.ts";
import { makeDirectory, readDisposableJson, removeFile, replaceJson } from "../base/files.ts";
import { schema } from "../base/schema.ts";
import { CONTEXT_BYTES } from "../clients/event.ts";
import { type Message, readMessage } from "./mailbox.ts";
import { agentOf, type Entry } from "./registry.ts";
import { nameOf } from "./roster.ts";
import type { Settings } from "./settings.ts";

/** Room for the line that says more is waiting. */
const FOOTER_BYTES = 120;

const progressSchema = schema((z) =>
  z.object({
    /** How many characters of each half-delivered message have been shown. */
    shown: z.record(z.string(), z.number()),
    /** Messages that were being written out. If they are still here, that hook died. */
    attempted: z.array(z.string()),
  }),
);

function sourceOf({ from, from_name, from_cwd, ts }: Message, roster: Entry[]): string {
  const when = ts ? ` at ${ts}` : "";
  if (from === "guard") return `notice about a sibling${when}`;
  if (from?.startsWith("watch:")) return `notice about a session that you watch${when}`;
  const name = from_name ?? nameOf(from ?? "unknown", roster);
  return `message from ${name}${when}${from_cwd ? ` in ${from_cwd}` : ""}`;
}

/** As much of the mail at `paths` as fits in `budget` bytes. The caller has shut out the agent's other hooks. */
export function offerMail(
  settings: Settings,
  { self, paths, roster, budget }: { self: Entry; paths: string[]; roster: Entry[]; budget: number },
): Offer | undefined {
  const progressPath = join(settings.state, "deliveries", `${agentOf(self)}.json`);
  const progress = readDisposableJson(progressPath, progressSchema) ?? { shown: {}, attempted: [] };
  const waiting = new Set(paths.map((path) => basename(path)));
  const blocks: string[] = [];
  const finished: string[] = [];
  const attempted: string[] = [];
  const shown = Object.fromEntries(Object.entries(progress.shown).filter(([name]) => waiting.has(name)));
  let room = budget - FOOTER_BYTES;

  for (const path of paths) {
    const message = readMessage(settings, path);
    if (!message) continue;
    const name = basename(path);
    const text = visible(message.text);
    const start = shown[name] ?? 0;
    const part = headWithin(text.slice(start), room - FENCE_BYTES);
    const end = start + part.length;
    // A message is split only when it has much of the output to itself.
    if (room < FENCE_BYTES || (end < text.length && (blocks.length > 0 || budget < CONTEXT_BYTES / 3))) break;

    const notes = [
      progress.attempted.includes(name) && "possibly shown before",
      part.length < text.length && `characters ${start + 1}-${end} of ${text.length}`,
    ].filter(Boolean);
    const block = fenced(`${notes.length > 0 ? `(${notes.join("; ")}) ` : ""}${sourceOf(message, roster)}`, part);
    blocks.push(block);
    attempted.push(name);
    room -= Buffer.byteLength(block) + 2;
    shown[name] = end;
    if (end < text.length) break;
    finished.push(path);
    delete shown[name];
  }
  if (blocks.length === 0) return undefined;

  const pending = progress.attempted.filter((name) => waiting.has(name) && !attempted.includes(name));
  makeDirectory(dirname(progressPath));
  replaceJson(progressPath, { shown: progress.shown, attempted: [...pending, ...attempted] });
  if (finished.length < paths.length) blocks.push("More mail follows with your next tool call or prompt.");
  return {
    context: blocks.join("\n"),
    commit() {
      finished.forEach(removeFile);
      if (Object.keys(shown).length + pending.length > 0) replaceJson(progressPath, { shown, attempted: pending });
      else removeFile(progressPath);
    },
  };
}
