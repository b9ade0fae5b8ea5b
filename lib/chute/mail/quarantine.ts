/** Sets aside a file that is no message, and tells its sender. */
import { basename } from "node:path";
import { oneLine } from "../../base/display.ts";
import { guessSender } from "../pool/dialect.ts";
import { readPlainFile } from "../pool/plain-file.ts";
import { isAgentId, type Pool, PROTOCOL_FILE } from "../pool/pool.ts";
import { shelveNow } from "./archive.ts";
import { inboxOwners } from "./inbox.ts";
import type { Draft } from "./message.ts";

const CORRECTION_TASK = "protocol correction";

export interface Quarantined {
  path: string;
  reason: string;
  /** What to send to whoever wrote the file, if anyone should be told. */
  correction?: Draft;
}

/** Moves the file at `source` out of the inbox of `id`. Gives `undefined` if another reader was first. */
export function quarantine(pool: Pool, id: string, source: string, reason: string): Quarantined | undefined {
  const path = shelveNow(pool, "malformed", id, source);
  if (!path) return undefined;
  const head = readPlainFile(path)?.value?.slice(0, 4096) ?? "";
  const sender = guessSender(basename(source)) ?? /^from:[ \t"']*([\w-]+)/im.exec(head)?.[1]?.toLowerCase() ?? "";
  // Two agents that cannot read each other would otherwise trade corrections for ever.
  const isCorrection = head.includes(CORRECTION_TASK) || /^malformed item: /m.test(head);
  const isPeer = sender !== id && isAgentId(sender) && inboxOwners(pool).includes(sender);
  if (isCorrection || !isPeer) return { path, reason };

  const body = [
    `malformed item: ${oneLine(path, 1000)}`,
    `reason: ${reason}`,
    `action: it was not read; send it again with "chute send", or in the form that ${PROTOCOL_FILE} gives`,
  ].join("\n");
  return { path, reason, correction: { from: id, to: sender, task: CORRECTION_TASK, status: "findings", body } };
}
