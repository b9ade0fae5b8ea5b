/**
 * `spawned/<team>/<name>.json`: what `spawn` started and made. It lies outside the folder that sandboxed agents can write,
 * since `resume` repeats its arguments and `stop` removes its worktree.
 */

import { join } from "node:path";
import { type Place, teamAt, teamOf } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { Failure } from "../base/errors.ts";
import { listJson, readDisposableJson } from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { livenessOf } from "../base/processes.ts";
import { type Parsed, schema } from "../base/schema.ts";
import { settingOf } from "../work/trunk.ts";
import { dataPath } from "./installed.ts";

const MAX_AGENTS = 8;

const spawnedSchema = schema((z) => {
  const text = z.string();
  return z.looseObject({
    name: text,
    /** The ids of the agent that ran `spawn`, of the one that joined, and of its task. */
    by: z.optional(text),
    agent: z.optional(text),
    task: z.optional(text),
    args: z.array(text),
    /** Set if one was made. `copied` has a hash of each ignored file that it was given. */
    worktree: z.optional(z.object({ root: text, branch: text, copied: z.record(text, text) })),
    /** Its latest pane. `server` is how `TMUX` begins there, and `process` is the one that the pane runs. */
    pane: z.object({ id: text, socket: text, server: text, process: text }),
  });
});
export type Spawned = Parsed<typeof spawnedSchema>;

export function spawnedPath(place: Place, file: string, env: NodeJS.ProcessEnv): string {
  return join(dataPath("spawned", env), hashOf(teamOf(place)), file);
}

export function listSpawned(place: Place, env: NodeJS.ProcessEnv): Spawned[] {
  return listJson(spawnedPath(place, "", env)).flatMap((path) => readDisposableJson(path, spawnedSchema) ?? []);
}

export function isInPane(agent: Agent, { id, server }: Spawned["pane"]): boolean {
  return agent.pane === id && (agent.tmux?.startsWith(server) ?? false);
}

/** One that joined after `spawn` had stopped waiting is known only by its pane. */
export function isAgentOf(spawned: Spawned, agent: Agent): boolean {
  return spawned.agent === agent.id || isInPane(agent, spawned.pane);
}

/** Set if `spawn` started `agent`. */
export function spawnOf(agent: Agent, env: NodeJS.ProcessEnv): Spawned | undefined {
  return listSpawned(agent, env).find((spawned) => isAgentOf(spawned, agent));
}

/** Those that are live, or still starting. */
export function liveSpawned(place: Place, env: NodeJS.ProcessEnv): Spawned[] {
  const team = teamAt(place);
  const isLive = (spawned: Spawned) =>
    livenessOf(spawned.pane.process) === "alive" || team.some((agent) => isAgentOf(spawned, agent));
  return listSpawned(place, env).filter(isLive);
}

/** @throws {Failure} If one more spawned agent would be over the repository's limit. */
export function requireRoom(place: Place, name: string, env: NodeJS.ProcessEnv): void {
  const limit = settingOf(place, "maxAgents") ?? `${MAX_AGENTS}`;
  if (!/^\d+$/.test(limit)) throw new Failure(`Cannot use "${limit}" for crosstalk.maxAgents: expected a whole number`);
  if (liveSpawned(place, env).length < Number(limit)) return;
  const remedy = "stop one, or have the person raise crosstalk.maxAgents in git's config";
  throw new Failure(`Cannot start ${name}: the limit of ${limit} spawned agents is reached; ${remedy}`);
}
