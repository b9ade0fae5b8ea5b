/** What `setup` last did: one `setup.json` in each pool, and one for the user, whose shims all pools share. */
import { homedir } from "node:os";
import { join } from "node:path";
import { readDisposableJson } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { WAKE_MODES, type WakeMode } from "./choices.ts";
import type { Pool } from "./pool.ts";

const poolStateSchema = schema((z) =>
  z.looseObject({
    wake: z.optional(z.string()),
    wrappers: z.nullish(z.array(z.string())),
    loop_dir: z.optional(z.string()),
    /** Our additions: the folders that were given hooks, and whether it was `setup` that made the pool. */
    projects: z.optional(z.array(z.string())),
    created_pool: z.optional(z.boolean()),
  }),
);

const userStateSchema = schema((z) =>
  z.looseObject({
    wrappers: z.nullish(z.array(z.string())),
    shim_dir: z.optional(z.string()),
    profile: z.optional(z.string()),
    shims_installed: z.optional(z.boolean()),
    /** Our addition: the paths of the shims that each pool needs, by its loop dir. */
    pools: z.optional(z.record(z.string(), z.array(z.string()))),
  }),
);

export type PoolState = Parsed<typeof poolStateSchema>;
export type UserState = Parsed<typeof userStateSchema>;

export function poolStatePath(loopDir: string): string {
  return join(loopDir, "state", "setup.json");
}

export function userStatePath(env: NodeJS.ProcessEnv): string {
  return join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "agentchute", "setup.json");
}

export function readPoolState(loopDir: string): PoolState | undefined {
  const state = readDisposableJson(poolStatePath(loopDir), poolStateSchema);
  // In a copied project, the folders on record are the original's, and not ours to change.
  return state && state.loop_dir !== loopDir ? { ...state, projects: [] } : state;
}

export function readUserState(env: NodeJS.ProcessEnv): UserState | undefined {
  return readDisposableJson(userStatePath(env), userStateSchema);
}

/** How the pool's agents are to be woken, or `undefined` if `setup` has not run there. */
export function readWakeMode({ loopDir }: Pick<Pool, "loopDir">): WakeMode | undefined {
  const wake = readPoolState(loopDir)?.wake;
  return WAKE_MODES.find((mode) => mode === wake);
}
