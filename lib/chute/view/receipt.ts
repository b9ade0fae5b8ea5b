import { oneLine } from "../../base/display.ts";
import type { Sent } from "../exchange/send.ts";

/** The output of `send --json`. */
export function receiptJson(sent: Sent) {
  return {
    filename: sent.filename,
    path: sent.path,
    from: sent.from,
    to: sent.to,
    message_id: sent.id,
    wake_method: sent.wake.method,
    wake_attempted: sent.wake.isAttempted,
    wake_result: sent.wake.result,
    reply_to_cleared: sent.cleared,
  };
}

export function receiptText({ id, to, wake, cleared }: Sent): string {
  const lines = [`Sent to ${to} as ${id}`, wake.isAttempted && `Wake: ${oneLine(wake.result)}`, cleared];
  return lines.filter(Boolean).join("\n");
}
