/** `state/<id>/asked/<stamp>.json`: an agent's note of each ask that it sent, and of the answer once it has read one. */
import { join } from "node:path";
import * as z from "zod/mini";
import { isPresent, listDirectory, makeDirectory, readDisposableJson, removeFile, replaceJson } from "../../files.ts";
import { type Parsed, schema } from "../../schema.ts";
import { type Stamp, stampOfId } from "../pool/dialect.ts";
import { isAgentId, type Pool, stateDir } from "../pool/pool.ts";
import { DEFERRAL_TASK, type Envelope } from "./message.ts";

const askSchema = schema(() =>
  z.looseObject({
    message_id: z.string(),
    to: z.string().check(z.refine(isAgentId)),
    task: z.string(),
    filename: z.string(),
    sent_at: z.string(),
    answer: z.optional(z.looseObject({ kind: z.enum(["replied", "deferred"]), archive_path: z.string() })),
  }),
);
export type Ask = Parsed<typeof askSchema>;

function askedDir(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "asked");
}

/** A sender's stamps are unique, so one file an ask needs no lock and no listing to find. */
function askPath(pool: Pool, id: string, stamp: Stamp | undefined): string {
  return join(askedDir(pool, id), `${stamp}.json`);
}

export function saveAsk(pool: Pool, id: string, ask: Ask): void {
  makeDirectory(askedDir(pool, id));
  replaceJson(askPath(pool, id, stampOfId(ask.message_id)), ask);
}

export function readAsk(pool: Pool, id: string, messageId: string): Ask | undefined {
  const path = askPath(pool, id, stampOfId(messageId));
  const ask = isPresent(path) ? readDisposableJson(path, askSchema) : undefined;
  return ask?.message_id === messageId ? ask : undefined;
}

export function forgetAsk(pool: Pool, id: string, ask: Ask): void {
  removeFile(askPath(pool, id, stampOfId(ask.message_id)));
}

/** The asks of `id`, oldest first. */
export function listAsks(pool: Pool, id: string): Ask[] {
  const names = listDirectory(askedDir(pool, id)).filter((name) => name.endsWith(".json"));
  return names.sort().flatMap((name) => readDisposableJson(join(askedDir(pool, id), name), askSchema) ?? []);
}

export function answerKind({ task }: Envelope): "replied" | "deferred" {
  return task === DEFERRAL_TASK ? "deferred" : "replied";
}

/** Notes that `message` answers an ask of its recipient, if it does: only the agent that was asked can. */
export function noteAnswer(pool: Pool, message: Envelope, archivePath: string): void {
  const ask = message.inReplyTo ? readAsk(pool, message.to, message.inReplyTo) : undefined;
  if (ask?.to !== message.from || (ask.answer?.kind === "replied" && isPresent(ask.answer.archive_path))) return;
  saveAsk(pool, message.to, { ...ask, answer: { kind: answerKind(message), archive_path: archivePath } });
}
