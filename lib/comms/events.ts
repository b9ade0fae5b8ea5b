/** Catalyst's monthly event log, which its dashboards read. */
import { appendFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { makeDirectory } from "../files.ts";
import type { Message } from "./message.ts";
import type { Store } from "./store.ts";

const KEPT_WHOLE = ["attention", "directive", "pause", "abort"];
const EXCERPT_LENGTH = 120;

async function hexDigest(text: string, digits: number): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", Buffer.from(text));
  return Buffer.from(digest).toString("hex").slice(0, digits);
}

async function eventOf({ id, from, to, ch, orch, ts, type, body }: Message, repository: string | undefined) {
  const isAttention = type === "attention";
  const excerpt = KEPT_WHOLE.includes(type)
    ? body
    : [...body.slice(0, 2 * EXCERPT_LENGTH)].slice(0, EXCERPT_LENGTH).join("");
  return {
    ts,
    id: crypto.randomUUID(),
    observedTs: ts,
    severityText: isAttention ? "WARN" : "INFO",
    severityNumber: isAttention ? 13 : 9,
    traceId: orch && (await hexDigest(orch, 32)),
    spanId: await hexDigest(from, 16),
    resource: { "service.name": "catalyst.comms", "service.namespace": "catalyst", "host.name": hostname() },
    attributes: {
      "event.name": "comms.message.posted",
      "event.stream_class": "coordination",
      "event.entity": "comms",
      "event.action": isAttention ? "attention" : "posted",
      "event.label": from,
      "event.value": isAttention ? "attention" : undefined,
      "catalyst.orchestrator.id": orch ?? undefined,
      "catalyst.worker.ticket": from,
      "vcs.repository.name": repository || undefined,
    },
    body: { payload: { channel: ch, type, msgId: id, to, body: excerpt } },
  };
}

/** Records that `message` was posted. Never fails. */
export async function recordEvent(store: Store, message: Message, repository?: string): Promise<void> {
  const line = `${JSON.stringify(await eventOf(message, repository))}\n`;
  try {
    makeDirectory(store.events);
    appendFileSync(join(store.events, `${message.ts.slice(0, 7)}.jsonl`), line, { mode: 0o600 });
  } catch {
    // The message is stored, and a failure here would make its sender post it again.
  }
}
