/** Tells an agent on this host that it has mail, by the route that its registration names. */
import { Failure } from "../../base/errors.ts";
import { isOnThisHost, type Registration } from "../agents/registration.ts";
import { RUNNER_METHOD, TMUX_METHOD } from "../agents/routes.ts";
import { ensurePaneTypist, hasLiveRunner, hasPaneTypist } from "../agents/writers.ts";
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
