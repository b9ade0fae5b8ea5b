/** chute's entries in a client's settings, and those that agentchute 0.3.5 left there. */
import { renameSync } from "node:fs";
import { CorruptFile } from "../../errors.ts";
import { isPresent, readText } from "../../files.ts";
import type { HostName } from "../../hosts/host.ts";
import { guardedLine, hookGroups, isHookOf, planHooks } from "../../hosts/settings.ts";
import { TURN_HOOKS } from "../../hosts/turn.ts";
import { selfCommand } from "../../launch.ts";
import type { Change } from "../../plan.ts";
import { type Step, stepsOf } from "./scaffold.ts";

const ORIGINAL_HOOK =
  /^\$\{AGENTCHUTE_BIN:-agentchute\} (self-check|poller ensure|boot|pending|gate) --vendor [\w -]+$/;

export function isOwnHook(line: string): boolean {
  return isHookOf("chute", line);
}

export function isOriginalHook(line: string): boolean {
  return ORIGINAL_HOOK.test(line);
}

/** Puts our hooks in the settings file at `path`, in place of any older ones and of agentchute's. */
export function planInstallHooks(host: HostName, path: string): Change[] {
  const wanted = hookGroups(host, TURN_HOOKS, guardedLine("chute", selfCommand()));
  return planHooks(path, wanted, (line) => isOwnHook(line) || isOriginalHook(line));
}

export function planRemoveHooks(path: string): Change[] {
  // A file that we are not in is no concern of ours, even if it is broken.
  return readText(path)?.includes("chute") ? planHooks(path, {}, isOwnHook) : [];
}

/** As `planInstallHooks`, but a file that does not parse is moved to a new backup and started afresh. */
export function planForceHooks(host: HostName, path: string): Step[] {
  try {
    return stepsOf(planInstallHooks(host, path));
  } catch (error) {
    if (!(error instanceof CorruptFile)) throw error;
    let backup = `${path}.bak`;
    for (let number = 2; isPresent(backup); number++) backup = `${path}.bak${number}`;
    const apply = () => {
      renameSync(path, backup);
      for (const step of planForceHooks(host, path)) step.apply();
    };
    return [{ summary: `replace ${path}, keeping it as ${backup}`, apply }];
  }
}
