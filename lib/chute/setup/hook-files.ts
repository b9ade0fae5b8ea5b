/** chute's entries in a client's settings, and those that agentchute left there. */
import { renameSync } from "node:fs";
import { CorruptFile } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { isHookOf } from "../../clients/hook-files.ts";
import { type HookPlace, planAppHooks } from "../../install/hooks.ts";
import { carryOut, newPlan, type Plan } from "../../install/plan.ts";
import { CHUTE } from "../hook/part.ts";

const ORIGINAL_HOOK =
  /^\$\{AGENTCHUTE_BIN:-agentchute\} (self-check|poller ensure|boot|pending|gate|guard|turn-end) --[\w -]+$/;

export function isOwnHook(line: string): boolean {
  return isHookOf(CHUTE.name, line);
}

export function isOriginalHook(line: string): boolean {
  return ORIGINAL_HOOK.test(line);
}

/** Puts our hooks in `place`, instead of any older ones and of agentchute's. Says whether that changes the file. */
export function planInstallHooks(plan: Plan, place: HookPlace, env: NodeJS.ProcessEnv): boolean {
  return planAppHooks(plan, CHUTE, place, env, isOriginalHook);
}

/** As `planInstallHooks`, but a file that does not parse is moved to a new backup and started afresh. */
export function planForceHooks(plan: Plan, place: HookPlace, env: NodeJS.ProcessEnv): void {
  try {
    planInstallHooks(plan, place, env);
  } catch (error) {
    if (!(error instanceof CorruptFile)) throw error;
    const { path } = error;
    let backup = `${path}.bak`;
    for (let number = 2; isPresent(backup); number++) backup = `${path}.bak${number}`;
    const apply = () => {
      renameSync(path, backup);
      const afresh = newPlan();
      planInstallHooks(afresh, place, env);
      carryOut(afresh, { yes: true, quiet: true });
    };
    plan.steps.push({ summary: `replace ${path}, keeping it as ${backup}`, apply });
  }
}
