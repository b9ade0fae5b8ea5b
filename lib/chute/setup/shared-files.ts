/** The shims and the profile block, which all of a user's pools share. They go only when no pool needs them. */
import { resolve } from "node:path";
import { pathFolders } from "../../executables.ts";
import { isPresent } from "../../files.ts";
import { defaultProfile, planProfile, planRemoveProfile } from "../../install/profile.ts";
import { WRAPPER_IDS, type WrapperId } from "../pool/choices.ts";
import { planUserState, readUserState } from "../pool/setup-state.ts";
import { type Step, stepsOf } from "./scaffold.ts";
import { isShim, planRemoveShim, planShim, shimDir, shimPaths } from "./shims.ts";

export interface ShimChoice {
  "shim-dir"?: string;
  profile?: string;
  "no-profile": boolean;
}

/** The steps after which the pool at `loopDir` has shims for just these `wrappers`, and any advice on PATH. */
export function planSharedFiles(
  loopDir: string,
  { mode, wrappers }: { mode: string; wrappers: WrapperId[] },
  choice: ShimChoice,
  env: NodeJS.ProcessEnv,
): { steps: Step[]; advice?: string } {
  const state = readUserState(env);
  const folder = shimDir(choice["shim-dir"] ?? state?.shim_dir);
  const wanted = shimPaths(folder, wrappers);
  const { [loopDir]: previous = [], ...others } = state?.pools ?? {};
  if (wanted.length + previous.length === 0) return { steps: [] };

  const living = Object.entries(others).filter(([path]) => isPresent(path));
  const pools = Object.fromEntries(wanted.length > 0 ? [...living, [loopDir, wanted]] : living);
  const needed = Object.values(pools).flat();
  const dropped = Object.values(state?.pools ?? {})
    .flat()
    .filter((path) => !needed.includes(path));
  const steps = stepsOf([
    ...wanted.flatMap((path) => planShim(path, false)),
    ...[...new Set(dropped)].flatMap(planRemoveShim),
  ]);

  // agentchute's own shims, and those installed by hand, need the block as well.
  const remaining = shimPaths(folder, WRAPPER_IDS).filter((path) => !dropped.includes(path));
  if (needed.length === 0 && !remaining.some(isShim)) {
    return {
      steps: [
        ...steps,
        ...(state?.profile ? planRemoveProfile(state.profile) : []),
        ...stepsOf(planUserState(env, undefined)),
      ],
    };
  }

  const isOffPath = wanted.length > 0 && !pathFolders(env).includes(folder);
  const chosen = choice.profile ? resolve(choice.profile) : state?.profile || defaultProfile(env);
  const edited = isOffPath && !choice["no-profile"] ? chosen : undefined;
  const profile = edited ?? state?.profile;
  if (edited && state?.profile && state.profile !== edited) steps.push(...planRemoveProfile(state.profile));
  if (edited) steps.push(...planProfile(edited, folder));
  const latest = wanted.length > 0 ? { wake: mode, wrappers } : {};
  const next = { ...latest, shim_dir: folder, profile, path_block: Boolean(profile), shims_installed: true, pools };
  const advice = edited ? "Open a new terminal, so that the shims are on PATH." : `Put ${folder} first on your PATH.`;
  return { steps: [...steps, ...stepsOf(planUserState(env, next))], advice: isOffPath ? advice : undefined };
}
