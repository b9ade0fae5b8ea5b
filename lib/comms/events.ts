/** Catalyst's monthly event log, which its dashboards read. */

import { homedir, hostname } from "node:os";
import { join } from "node:path";
import { version } from "../../package.json";
import { ignoring, quietly } from "../base/errors.ts";
import { appendText, listDirectory, openFile, readDisposableJson } from "../base/files.ts";
import { schema } from "../base/schema.ts";
import { timestamp } from "../base/time.ts";
import type { Message } from "./log.ts";
import { splitLines } from "./log.ts";
import type { Store } from "./store.ts";

const SERVICE = "catalyst.comms";
const KEPT_WHOLE = ["attention", "directive", "pause", "abort"];
const EXCERPT_LENGTH = 120;

const configSchema = schema((z) => z.object({ catalyst: z.object({ host: z.object({ name: z.string() }) }) }));

/** This machine's name as Catalyst has it. */
function hostName(env: NodeJS.ProcessEnv): string {
  const path = join(homedir(), ".config", "catalyst", "config.json");
  const configured = quietly(() => readDisposableJson(path, configSchema)?.catalyst.host.name);
  return env.CATALYST_HOST_NAME || configured || hostname().replace(/\..*/, "");
}

async function hexDigest(text: string, digits: number): Promise<string> {
  const digest = await crypto.subtle.digest("SHA-256", Buffer.from(text));
  return Buffer.from(digest).toString("hex").slice(0, digits);
}

async function eventOf(message: Message, repository: string | undefined, host: string) {
  const { id, from, to, ch, orch, ts, type, body } = message;
  const isAttention = type === "attention";
  const start = [...body.slice(0, 2 * EXCERPT_LENGTH)].slice(0, EXCERPT_LENGTH).join("");
  return {
    ts,
    id: crypto.randomUUID(),
    observedTs: ts,
    severityText: isAttention ? "WARN" : "INFO",
    severityNumber: isAttention ? 13 : 9,
    traceId: orch && (await hexDigest(orch, 32)),
    spanId: await hexDigest(from, 16),
    resource: {
      "service.name": SERVICE,
      "service.namespace": "catalyst",
      "service.version": version,
      "host.name": host,
      "host.id": await hexDigest(host, 16),
      "catalyst.orchestration": orch ?? undefined,
    },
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
    body: { payload: { channel: ch, type, msgId: id, to, body: KEPT_WHOLE.includes(type) ? body : start } },
  };
}

/** Records that `message` was posted. Never fails. */
export async function recordEvent(store: Store, message: Message, env: NodeJS.ProcessEnv, repo = env.REPO) {
  const path = join(store.events, `${message.ts.slice(0, 7)}.jsonl`);
  // The message is stored, and a failure here would make its sender post it again.
  await quietly(async () => appendText(path, `${JSON.stringify(await eventOf(message, repo, hostName(env)))}\n`));
}

/** Whether another of Catalyst's services has an event in the file at `path`. */
function isShared(path: string): boolean {
  using file = openFile(path);
  for (const line of splitLines(file.fd, 0, Infinity)) {
    const text = line.text() ?? "";
    const service = /"service\.name":\s*"([^"]*)"/.exec(text)?.[1];
    if (service ? service !== SERVICE : /"event(\.name)?":\s*"(?!comms\.)/.test(text)) return true;
  }
  return false;
}

/** The files of the months that ended before `cutoff`, apart from those that are not ours alone to delete. */
export function oldEventFiles(store: Store, cutoff: number): string[] {
  const names = ignoring(["ENOTDIR", "EACCES"], () => listDirectory(store.events)) ?? [];
  const month = timestamp(Math.max(0, cutoff)).slice(0, 7);
  const old = names.filter((name) => /^\d{4}-\d\d\.jsonl$/.test(name) && name.slice(0, 7) < month);
  const paths = old.sort().map((name) => join(store.events, name));
  return paths.filter((path) => ignoring(["ENOENT", "EACCES", "EISDIR"], () => !isShared(path)));
}
