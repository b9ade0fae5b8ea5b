/** What `setup` last did: one `setup.json` in each pool, and one for the user, whose shims all pools share. */
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod/mini";
import { readDisposableJson } from "../../files.ts";
import { type Change, planEdit } from "../../plan.ts";
import { checkJson, type Parsed, type Schema, schema } from "../../schema.ts";
import { timestamp } from "../../time.ts";
import { WAKE_MODES, type WakeMode } from "./choices.ts";
import type { Pool } from "./pool.ts";

const poolStateSchema = schema(() =>
  z.looseObject({
    wake: z.optional(z.string()),
    wrappers: z.nullish(z.array(z.string())),
    loop_dir: z.optional(z.string()),
    /** Our additions: the folders that were given hooks, and whether it was `setup` that made the pool. */
    projects: z.optional(z.array(z.string())),
    created_pool: z.optional(z.boolean()),
  }),
);

const userStateSchema = schema(() =>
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

function poolStatePath(loopDir: string): string {
  return join(loopDir, "state", "setup.json");
}

function userStatePath(env: NodeJS.ProcessEnv): string {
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

function planState(path: string, shape: Schema<object>, fields: object | undefined): Change[] {
  const edit = (text: string | undefined) => {
    if (!fields) return undefined;
    const isUsable = text !== undefined && checkJson(text, shape).value;
    const current = isUsable ? JSON.parse(text) : {};
    const next = { version: 1, ...current, ...fields };
    const isSame = Object.keys(next).every((key) => JSON.stringify(next[key]) === JSON.stringify(current[key]));
    return isSame ? text : `${JSON.stringify({ ...next, updated_at: timestamp() }, null, 2)}\n`;
  };
  return planEdit(path, edit, 0o600);
}

/** The change that stores `state` beside any unknown fields; `undefined` removes the file. */
export function planPoolState(loopDir: string, state: PoolState | undefined): Change[] {
  return planState(poolStatePath(loopDir), poolStateSchema, state);
}

/** As `planPoolState`, for the user's file. */
export function planUserState(env: NodeJS.ProcessEnv, state: UserState | undefined): Change[] {
  return planState(userStatePath(env), userStateSchema, state);
}
