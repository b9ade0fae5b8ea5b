/** The shims and the profile block, which all of a user's pools share. They go only when no pool needs them. */
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathFolders } from "../../base/executables.ts";
import { createFile, isPresent } from "../../base/files.ts";
import { timestamp } from "../../base/time.ts";
import { HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import type { Plan } from "../../install/plan.ts";
import { defaultProfile, planProfile, planRemoveProfile } from "../../install/profile.ts";
import { isShim, planRemoveShim } from "../../install/shims.ts";
import { readUserState } from "../pool/setup-state.ts";
import { planChuteShim, shimDir, shimPaths } from "./shims.ts";
import { planUserState } from "./state-edits.ts";

export interface ShimChoice {
  "shim-dir"?: string;
  profile?: string;
  "no-profile": boolean;
}

const PROFILE_OWNER = "agentchute";

/** Puts the shims first on PATH, after copying the profile to a backup that is never overwritten. */
function planBackedUpProfile(plan: Plan, profile: string, folder: string): void {
  if (!planProfile(plan, profile, { owner: PROFILE_OWNER, folder }) || !isPresent(profile)) return;
  const backup = `${profile}.agentchute-backup-${timestamp().replace(/[-:]/g, "")}`;
  const apply = () => createFile(backup, readFileSync(profile), { durable: true });
  plan.steps.unshift({ summary: `copy ${profile} to ${backup}`, apply });
}

/** Gives the pool at `loopDir` shims for just these `hosts`. */
export function planSharedFiles(
  plan: Plan,
  loopDir: string,
  { mode, hosts }: { mode: string; hosts: Host[] },
  choice: ShimChoice,
  env: NodeJS.ProcessEnv,
): void {
  const state = readUserState(env);
  const folder = shimDir(choice["shim-dir"] ?? state?.shim_dir);
  const wanted = shimPaths(folder, hosts);
  const { [loopDir]: previous = [], ...others } = state?.pools ?? {};
  if (wanted.length + previous.length === 0) return;

  const living = Object.entries(others).filter(([path]) => isPresent(path));
  const pools = Object.fromEntries(wanted.length > 0 ? [...living, [loopDir, wanted]] : living);
  const needed = Object.values(pools).flat();
  const dropped = Object.values(state?.pools ?? {})
    .flat()
    .filter((path) => !needed.includes(path));
  for (const path of wanted) planChuteShim(plan, path, false);
  for (const path of dropped) planRemoveShim(plan, path);

  // agentchute's own shims, and those installed by hand, need the block as well.
  const remaining = shimPaths(folder, HOSTS).filter((path) => !dropped.includes(path));
  if (needed.length === 0 && !remaining.some(isShim)) {
    if (state?.profile) planRemoveProfile(plan, state.profile, PROFILE_OWNER);
    planUserState(plan, env, undefined);
    return;
  }

  const isOffPath = wanted.length > 0 && !pathFolders(env).includes(folder);
  const chosen = choice.profile ? resolve(choice.profile) : state?.profile || defaultProfile(env);
  const edited = isOffPath && !choice["no-profile"] ? chosen : undefined;
  const profile = edited ?? state?.profile;
  if (edited && state?.profile && state.profile !== edited) planRemoveProfile(plan, state.profile, PROFILE_OWNER);
  if (edited) planBackedUpProfile(plan, edited, folder);
  const latest = wanted.length > 0 ? { wake: mode, wrappers: hosts.map(({ longName }) => longName) } : {};
  const next = { ...latest, shim_dir: folder, profile, path_block: Boolean(profile), shims_installed: true, pools };
  const advice = edited ? "Open a new terminal, so that the shims are on PATH." : `Put ${folder} first on your PATH.`;
  planUserState(plan, env, next);
  if (isOffPath) plan.advice.push(advice);
}
