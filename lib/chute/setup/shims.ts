/** Where chute's shims are, and the script of each. They start a client under `chute run` inside a pool. */

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { become } from "../../base/children.ts";
import { Failure } from "../../base/errors.ts";
import { createFile, isPresent } from "../../base/files.ts";
import { pathFolders, selfCommand } from "../../base/launch.ts";
import { warn } from "../../base/output.ts";
import { checkJson, schema } from "../../base/schema.ts";
import { timestamp } from "../../base/time.ts";
import { SOLO_HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import { type Plan, planEdit } from "../../install/plan.ts";
import {
  defaultProfile,
  findRealProgram,
  isShim,
  opensSession,
  planProfile,
  planRemoveShim,
  planShim,
} from "../../install/shims.ts";
import {
  needsShim,
  type PoolState,
  readUserState,
  readWakeMode,
  type UserState,
  userStatePath,
  type WakeMode,
  wrapperNamed,
} from "../pool/choices.ts";
import { choiceFromEnv, findPool } from "../pool/discovery.ts";
import type { Pool } from "../pool/pool.ts";

export function shimDir(chosen: string | undefined): string {
  const folder = resolve(chosen ?? join(homedir(), ".agentchute", "bin"));
  if (/[:\n]/.test(folder)) throw new Failure(`Cannot put "${folder}" on PATH: it holds a colon or a line break`);
  return folder;
}

function namesOf(name: string): string[] {
  const wrapper = wrapperNamed(name);
  return [...new Set(wrapper ? [wrapper.name, wrapper.longName] : [name])];
}

export function shimPaths(folder: string, hosts: Host[]): string[] {
  return hosts.flatMap(({ name }) => namesOf(name)).map((name) => join(folder, name));
}

export function planChuteShim(plan: Plan, path: string, isForced: boolean): void {
  const writer = { name: "chute", remover: "chute shims uninstall", overrideVariable: "AGENTCHUTE_BIN" };
  planShim(plan, path, writer, isForced);
}

/** The pool whose runner should hold this session, if any. A broken pool never keeps the client from starting. */
function poolForSession(name: string, args: string[], env: NodeJS.ProcessEnv): Pool | undefined {
  if (!opensSession(args) || env.AGENTCHUTE_SHIM_BYPASS === "1" || env.AGENTCHUTE_RUNNER === "1") return undefined;
  try {
    const pool = findPool(choiceFromEnv(env));
    const mode = pool && readWakeMode(pool);
    const wrapper = SOLO_HOSTS.find((host) => host === wrapperNamed(name));
    // Shims are shared, so this one may be here for another pool's sake.
    return mode && wrapper && !needsShim(mode, wrapper) ? undefined : pool;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return void warn(`${name} is starting outside any pool. ${error.message}`);
  }
}

export function execShim(name: string, folder: string, args: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const real = findRealProgram([name, ...namesOf(name)], folder, env);
  const pool = poolForSession(name, args, env);
  if (pool && !process.versions.bun) warn(`${name} will not be woken for mail: the runner needs Bun or chute's binary`);
  if (!pool || !process.versions.bun) return become([real, ...args], env);
  const place = ["--control-repo", pool.controlRepo, "--loop-dir", pool.loopDir];
  const vendor = wrapperNamed(name)?.vendor ?? name;
  return become([...selfCommand(), "run", "--vendor", vendor, ...place, "--", real, ...args], env);
}

// The shims and the profile block, which all of a user's pools share. They go only when no pool needs them.

export interface ShimChoice {
  "shim-dir"?: string;
  profile?: string;
  "no-profile": boolean;
}

const PROFILE_OWNER = "agentchute";

/** Puts the shims first on PATH, after copying the profile to a backup that is never overwritten. */
function planBackedUpProfile(plan: Plan, profile: string, folder: string): void {
  if (!planProfile(plan, profile, PROFILE_OWNER, folder) || !isPresent(profile)) return;
  const backup = `${profile}.agentchute-backup-${timestamp().replace(/[-:]/g, "")}`;
  const apply = () => createFile(backup, readFileSync(profile), { durable: true });
  plan.steps.unshift({ summary: `copy ${profile} to ${backup}`, apply });
}

/** Gives the pool at `loopDir` shims for just those of `hosts` that need one in this `mode`. */
export function planSharedFiles(
  plan: Plan,
  loopDir: string,
  mode: WakeMode,
  hosts: Host[],
  choice: ShimChoice,
  env: NodeJS.ProcessEnv,
) {
  const state = readUserState(env) ?? {};
  const folder = shimDir(choice["shim-dir"] ?? state.shim_dir);
  const shimmed = hosts.filter((host) => needsShim(mode, host));
  const wanted = shimPaths(folder, shimmed);
  if (wanted.length === 0 && !state.pools?.[loopDir]) return;

  const isNeeded = ([path, shims]: [string, string[]]) => shims.length > 0 && (path === loopDir || isPresent(path));
  const pools = Object.fromEntries(Object.entries({ ...state.pools, [loopDir]: wanted }).filter(isNeeded));
  const [had, needed] = [Object.values(state.pools ?? {}).flat(), Object.values(pools).flat()];
  for (const path of wanted) planChuteShim(plan, path, false);
  for (const path of had) if (!needed.includes(path)) planRemoveShim(plan, path);
  // agentchute's own shims, and those installed by hand, need the block as well.
  const isInUse =
    needed.length > 0 || shimPaths(folder, SOLO_HOSTS).some((path) => !had.includes(path) && isShim(path));

  const isOffPath = wanted.length > 0 && !pathFolders(env).includes(folder);
  const chosen = choice.profile ? resolve(choice.profile) : state.profile || defaultProfile(env);
  const edited = isOffPath && !choice["no-profile"] ? chosen : undefined;
  const profile = isInUse ? (edited ?? state.profile) : undefined;
  if (state.profile && state.profile !== profile) planProfile(plan, state.profile, PROFILE_OWNER);
  if (edited) planBackedUpProfile(plan, edited, folder);
  if (isOffPath)
    plan.advice.push(edited ? "Open a new terminal, to have the shims on PATH." : `Put ${folder} first on your PATH.`);
  const latest = wanted.length > 0 && { wake: mode, wrappers: shimmed.map(({ longName }) => longName) };
  const next = { ...latest, shim_dir: folder, profile, path_block: Boolean(profile), shims_installed: true, pools };
  planState(plan, userStatePath(env), isInUse ? next : undefined);
}

const anyObject = schema((z) => z.looseObject({}));

/** Plans a `setup.json` with `fields` beside any unknown ones, or with `undefined`, its removal. */
export function planState(plan: Plan, path: string, fields: PoolState | UserState | undefined): void {
  const edit = (text: string | undefined) => {
    const current = checkJson(text ?? "", anyObject).value ?? {};
    const next: Record<string, unknown> = { version: 1, ...current, ...fields };
    const isSame = Object.keys(next).every((key) => JSON.stringify(next[key]) === JSON.stringify(current[key]));
    return fields && (isSame ? text : `${JSON.stringify({ ...next, updated_at: timestamp() }, null, 2)}\n`);
  };
  planEdit(plan, path, edit, { mode: 0o600 });
}
