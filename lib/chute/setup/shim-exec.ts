import { become } from "../../base/children.ts";
import { Failure } from "../../base/errors.ts";
import { selfCommand } from "../../base/launch.ts";
import { warn } from "../../base/output.ts";
import { HOSTS } from "../../clients/all.ts";
import { findRealProgram, opensSession } from "../../install/shims.ts";
import { needsShim } from "../pool/choices.ts";
import { choiceFromEnv, findPool } from "../pool/discovery.ts";
import type { Pool } from "../pool/pool.ts";
import { readWakeMode } from "../pool/setup-state.ts";
import { wrapperNamed } from "../pool/vendors.ts";
import { namesOf } from "./shims.ts";

/** The pool whose runner should hold this session, if any. A broken pool never keeps the client from starting. */
function poolForSession(name: string, args: string[], env: NodeJS.ProcessEnv): Pool | undefined {
  if (!opensSession(args) || env.AGENTCHUTE_SHIM_BYPASS === "1" || env.AGENTCHUTE_RUNNER === "1") return undefined;
  try {
    const pool = findPool(choiceFromEnv(env));
    const mode = pool && readWakeMode(pool);
    const wrapper = HOSTS.find((host) => host === wrapperNamed(name));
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
  return become(
    [...selfCommand(), "run", "--vendor", wrapperNamed(name)?.vendor ?? name, ...place, "--", real, ...args],
    env,
  );
}
