/** What a user chooses in `chute setup`: the clients, how they are woken, and the files that record that. */

import { homedir } from "node:os";
import { join } from "node:path";
import { didYouMean } from "../../base/display.ts";
import { Failure } from "../../base/errors.ts";
import { readDisposableJson } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { SOLO_HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import type { Pool } from "./pool.ts";

/** The ways in which `setup` can have idle agents woken. */
export const WAKE_MODES = ["hooks", "tmux", "runner", "both"] as const;
export type WakeMode = (typeof WAKE_MODES)[number];

/** Whether `host` must start under the runner: by the user's choice, or because only typing can wake it. */
export function needsShim(mode: WakeMode, host: Host): boolean {
  return mode === "hooks" ? !host.waking : mode !== "tmux";
}

/** The clients in a comma list of names, where `all` stands for `everyone` and `none` for nobody. */
export function wrappersNamed(list: string, everyone: Host[] = SOLO_HOSTS): Host[] {
  const known = SOLO_HOSTS.map(({ longName }) => longName);
  const named = (list.toLowerCase().match(/[^,\s]+/g) ?? []).flatMap((name) => {
    if (name === "all" || name === "none") return name === "all" ? everyone : [];
    const host = SOLO_HOSTS.find((candidate) => candidate === wrapperNamed(name));
    if (host) return host;
    throw new Failure(`Cannot use the client "${name}": expected ${known.join(", ")}${didYouMean(name, known)}`);
  });
  return SOLO_HOSTS.filter((host) => named.includes(host));
}

export const SERVICE_KINDS = ["launchd", "systemd-service", "systemd-timer", "script"] as const;
export type ServiceKind = (typeof SERVICE_KINDS)[number];

// The agent clients that chute knows by name. A client's `longName` is also where the ids of its agents start.

export type Wrapper = Pick<Host, "name" | "longName" | "vendor"> & Partial<Host>;

/** agentchute also knows a client that has no hooks for us. */
const WRAPPERS: Wrapper[] = [...SOLO_HOSTS, { name: "grok", longName: "grok", vendor: "xai" }];

/** The client that `text` stands for, be it a name or a vendor, in any letter case. */
export function wrapperNamed(text: string | undefined): Wrapper | undefined {
  const wanted = text?.trim().toLowerCase() ?? "";
  return WRAPPERS.find(({ name, longName, vendor }) => [name, longName, vendor].includes(wanted));
}

/** The client that an agent's id shows it to be. */
export function wrapperOfAgent(id: string): Wrapper | undefined {
  return WRAPPERS.find(({ longName }) => id === longName || id.startsWith(`${longName}-`));
}

// What `setup` last did: one `setup.json` in each pool, and one for the user, whose shims all pools share.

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
