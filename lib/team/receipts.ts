/** What `send` and `reply` print: each message's id and recipient, then what became of it. */

import { FRONT_DOOR } from "../agents/home.ts";
import type { Agent } from "../agents/record.ts";
import { safeJson } from "../base/display.ts";
import { printReceipt, warn } from "../base/output.ts";
import type { Sent } from "../chute/exchange/send.ts";
import { shortIdOf } from "../chute/mail/message.ts";
import { hostNamed } from "../clients/all.ts";

export function canBeWoken({ host, is_headless, typist }: Agent): boolean {
  return !is_headless && Boolean(hostNamed(host).waking ?? typist);
}

/** How the answer to an ask will reach `asker`, which is absent for a person. */
export function howAnswered(asker: Agent | undefined): string {
  if (!asker) return `the answer will be in "${FRONT_DOOR} inbox"`;
  if (canBeWoken(asker)) return "the answer will wake you, so you may end your turn";
  return "the answer comes as mail and will not wake you; --wait waits for one";
}

export function printReceipts(sent: Sent[], isJson: boolean, outcome?: string): void {
  for (const { warnings } of sent) warnings.forEach(warn);
  const receipts = sent.map(({ filename, name }) => ({ id: shortIdOf(filename), to: name }));
  const lines = receipts.map(({ id, to }, at) =>
    `${id} ${to} - ${outcome ?? `sent. ${sent[at]?.cleared ?? ""}`}`.trim(),
  );
  printReceipt(isJson ? safeJson(receipts, 2) : lines.join("\n"));
}
