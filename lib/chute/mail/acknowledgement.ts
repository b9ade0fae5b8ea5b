/** What a `check` by agentchute 1.6.1 leaves until the turn ends: mail in `.claimed/`, and `state/<id>/guard.latch`. */

import { checkJson, schema } from "../../base/schema.ts";
import type { Actor } from "../agents/sessions.ts";
import { stateFile } from "../pool/pool.ts";
import { shelveNow } from "./archive.ts";
import { noteAnswer } from "./asked.ts";
import { awaitsAcknowledgement, listInbox } from "./inbox.ts";
import { readMessage } from "./message.ts";

const latchSchema = schema((z) => z.object({ session: z.string() }));

export const latchFile = stateFile("guard.latch", latchSchema);

/** Whose `check` set the latch, if it is set: this session's, or an earlier one's. */
export function latchOwner(actor: Actor, env: NodeJS.ProcessEnv): "own" | "other" | undefined {
  const token = env.AGENTCHUTE_GUARD === "1" ? env.AGENTCHUTE_SERVE_TOKEN : undefined;
  const latch = token ? latchFile.read(actor) : undefined;
  return latch && (latch.session === token ? "own" : "other");
}

/** Archives the mail that awaits acknowledgement. */
export function acknowledge({ pool, id }: Actor): { filename: string; archive_path: string }[] {
  const shown = listInbox(pool, id).unread.filter(({ path }) => awaitsAcknowledgement(path));
  return shown.flatMap((entry) => {
    const message = readMessage(entry.path, entry, id)?.value;
    const path = shelveNow(pool, "archive", id, entry.path);
    if (message && path) noteAnswer(pool, message, path);
    return path ? { filename: entry.filename, archive_path: path } : [];
  });
}

/** What could destroy unacknowledged mail, or switch off the hook that archives it. */
const GUARDED = [
  /\brm\s+-(rf|fr)\b/,
  /\b(curl|wget)\b/,
  /chute(_bin)?[}"']*\s+(ack|check|turn-end|update|setup|clean(?!\s+--owed))\b/i,
  /\.(claude\/settings|codex\/hooks|gemini\/settings)\.json/,
];

const callSchema = schema((z) =>
  z.object({ tool_input: z.object({ command: z.union([z.string(), z.array(z.string())]) }) }),
);

/** Whether the tool call in a hook's `payload` must wait while the latch is set. */
export function isGuardedCall(payload: string): boolean {
  const line = [checkJson(payload, callSchema).value?.tool_input.command ?? []].flat().join(" ");
  return GUARDED.some((pattern) => pattern.test(line));
}
