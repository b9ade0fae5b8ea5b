import { describeError } from "../../base/errors.ts";
import type { Receipt } from "../mail/post.ts";
import type { Pool } from "../pool/pool.ts";

export interface WakeReport {
  method: string;
  isAttempted: boolean;
  /** `ok`, `failed (<cause>)` or `skipped (<cause>)`. */
  result: string;
}

/** Tells the recipient of delivered mail to look, if it has said how. Never throws: the mail is there either way. */
export async function nudge(
  pool: Pool,
  { recipient }: Pick<Receipt, "recipient">,
  env: NodeJS.ProcessEnv,
): Promise<WakeReport> {
  if (!recipient) return { method: "none", isAttempted: false, result: "skipped (recipient unregistered)" };
  const method = recipient.wakeMethod;
  if (!recipient.wakeTarget) return { method, isAttempted: false, result: "skipped (no method declared)" };
  try {
    const { poke } = await import("./poke.ts");
    return { method, ...(await poke(pool, recipient, env)) };
  } catch (error) {
    return { method, isAttempted: true, result: `failed (${describeError(error)})` };
  }
}
