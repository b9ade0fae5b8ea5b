/** Tells an agent on this host that it has mail, by the route that its registration names. */

import { describeError, Failure } from "../../base/errors.ts";
import { ensurePaneTypist, hasLiveRunner, hasPaneTypist } from "../agents/presence.ts";
import { isOnThisHost, type Registration, RUNNER_METHOD, TMUX_METHOD } from "../agents/registration.ts";
import type { Receipt } from "../mail/post.ts";
import type { Pool } from "../pool/pool.ts";

async function pokeRunner(pool: Pool, { id, wakeTarget }: Registration): Promise<void> {
  // Ours watches the inbox, so the delivery was the poke. That also works from a sandbox that forbids sockets.
  if (hasLiveRunner(pool, id)) return;
  const { callRunner, WAKE_REQUEST } = await import("./runner-socket.ts");
  const problem = await callRunner(wakeTarget, WAKE_REQUEST);
  if (problem) throw new Failure(problem);
}

async function pokePane(pool: Pool, recipient: Registration, env: NodeJS.ProcessEnv): Promise<void> {
  if (hasPaneTypist(pool, recipient.id)) return;
  const { problem } = (await import("./pane-binding.ts")).findAgentsPane(pool, recipient, env);
  if (problem) throw new Failure(problem);
  if (!(await ensurePaneTypist(pool, recipient.id, env))) throw new Failure("the typist did not start");
}

/**
 * `ok` means that the cue is queued with whatever types it, not that it has been typed.
 *
 * @throws {Error} If the wake was tried and failed.
 */
export async function poke(
  pool: Pool,
  recipient: Registration,
  env: NodeJS.ProcessEnv,
): Promise<{ isAttempted: boolean; result: string }> {
  if (!isOnThisHost(recipient)) return { isAttempted: false, result: "skipped (recipient is on another host)" };
  if (recipient.wakeMethod === RUNNER_METHOD) await pokeRunner(pool, recipient);
  else if (recipient.wakeMethod === TMUX_METHOD) await pokePane(pool, recipient, env);
  else throw new Failure(`unknown wake method "${recipient.wakeMethod}"`);
  return { isAttempted: true, result: "ok" };
}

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
    return { method, ...(await poke(pool, recipient, env)) };
  } catch (error) {
    return { method, isAttempted: true, result: `failed (${describeError(error)})` };
  }
}
