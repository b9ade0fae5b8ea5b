/** What a pool with a relay holds beside its usual files: stand-ins for remote agents, and mail on its way to them. */
import { join } from "node:path";
import { type Pool, poolFolder, stateDir } from "../pool/pool.ts";
import type { Registration } from "./registration.ts";

/** The registration key that marks a stand-in. Its value is the id of the relay on the agent's own machine. */
export const RELAYED_KEY = "relayed_from";

export function isRemote(agent: Registration | undefined): boolean {
  return agent?.extra.has(RELAYED_KEY) ?? false;
}

/** The relay's own folder. No agent id starts with a dot. */
export function relayDir(pool: Pool): string {
  return join(poolFolder(pool, "state"), ".relay");
}

/** Mail for the remote agent `id` that the server has, kept until word comes that it was read. */
export function transitDir(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "in-transit");
}
