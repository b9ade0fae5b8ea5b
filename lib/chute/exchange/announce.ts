import { describeError } from "../../base/errors.ts";
import { type Registration, registeredIds } from "../agents/registration.ts";
import { post } from "../mail/post.ts";
import type { Pool } from "../pool/pool.ts";
import { nudge } from "../wake/nudge.ts";

/** Introduces `agent` to every peer. One that cannot be reached does not stop the rest. */
export async function announce(pool: Pool, agent: Registration, env: NodeJS.ProcessEnv) {
  const body = `${agent.id} (${agent.vendor}) has joined the pool.\n\n${agent.bio}`;
  const peers = registeredIds(pool).filter((id) => id !== agent.id);
  const problems: string[] = [];
  for (const to of peers) {
    try {
      await nudge(pool, post(pool, { from: agent.id, to, task: "enrolled", status: "info", body }), env);
    } catch (error) {
      problems.push(describeError(error));
    }
  }
  return { told: peers.length - problems.length, problems };
}
