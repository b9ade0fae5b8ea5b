/** `setup` and its undoing. A client whose settings do not parse is reported, and does not stop the others. */

import { renameSync } from "node:fs";
import { join } from "node:path";
import { currentFolder, findCheckout, realPath } from "../../base/checkout.ts";
import { CorruptFile, Failure } from "../../base/errors.ts";
import { isPresent, listDirectory } from "../../base/files.ts";
import { print } from "../../base/output.ts";
import { SOLO_HOSTS } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import { type HookPlace, planProgramHooks } from "../../install/hooks.ts";
import { ask, carryOut, newPlan, type Plan, planApart, saysYes } from "../../install/plan.ts";
import { hostsPresent, offerGrants, planGrantsRemoval } from "../../install/program.ts";
import { planGrants } from "../../install/settings.ts";
import { PART_NAME } from "../agents/sessions.ts";
import {
  poolStatePath,
  readPoolState,
  readWakeMode,
  WAKE_MODES,
  type WakeMode,
  wrappersNamed,
} from "../pool/choices.ts";
import { findPool, hasOwnPool, loopDirsIn, pointerPath } from "../pool/discovery.ts";
import { planInit, planUninit } from "./scaffold.ts";
import { planSharedFiles, planState, type ShimChoice } from "./shims.ts";

const PROJECT_SIGNS =
  /^(AGENTCHUTE\.md|\.(git|hg|svn)|package\.json|go\.mod|(Cargo|pyproject)\.toml|pom\.xml|(Gem|Make)file)$/;

interface SetupChoice extends ShimChoice {
  wake?: WakeMode;
  wrappers?: string;
  "control-repo"?: string;
  init: boolean;
  "writable-root": boolean;
  "dry-run": boolean;
  yes: boolean;
}

/** The folder that gets the hooks, and the one that holds its pool. They differ for a worktree or a pointer. */
function locate(choice: SetupChoice): { project: string; controlRepo: string } {
  if (choice["control-repo"])
    return { project: realPath(choice["control-repo"]), controlRepo: realPath(choice["control-repo"]) };
  const checkout = findCheckout(currentFolder());
  const project = checkout?.root ?? currentFolder();
  if (isPresent(pointerPath(project))) return { project, controlRepo: findPool({}, project)?.controlRepo ?? project };
  return { project, controlRepo: hasOwnPool(project) ? project : (checkout?.mainRoot ?? project) };
}

function requireProject(folder: string, choice: SetupChoice): void {
  if (!isPresent(folder)) throw new Failure(`Cannot set up "${folder}": no such folder`);
  if (choice.init || choice["dry-run"] || listDirectory(folder).some((name) => PROJECT_SIGNS.test(name))) return;
  if (!choice.yes && saysYes(`${folder} does not look like a project. Set it up anyway?`)) return;
  throw new Failure(`Cannot set up "${folder}": it does not look like a project; add --init if it is one`);
}

function askWakeMode(): WakeMode {
  const answer = ask(`Wake idle agents by ${WAKE_MODES.join(", ")}? [hooks]`);
  const mode = WAKE_MODES.find((known) => known === (answer === "" ? "hooks" : answer));
  if (mode) return mode;
  throw new Failure(`Cannot set up without a wake mode: answer one of ${WAKE_MODES.join(", ")}, or pass --wake`);
}

/** Plans our hooks at `place`, or their removal. With `isForced`, a file that does not parse is backed up and started afresh. */
export function planChuteHooks(
  plan: Plan,
  place: HookPlace,
  isWanted: boolean,
  env: NodeJS.ProcessEnv,
  isForced = false,
) {
  planApart(plan, () => {
    try {
      planProgramHooks(plan, PART_NAME, place, isWanted, env);
    } catch (error) {
      if (!isForced || !(error instanceof CorruptFile)) throw error;
      const { path } = error;
      let backup = `${path}.bak`;
      for (let number = 2; isPresent(backup); number++) backup = `${path}.bak${number}`;
      const apply = () => {
        renameSync(path, backup);
        const afresh = newPlan();
        planChuteHooks(afresh, place, true, env);
        carryOut(afresh, { yes: true, quiet: true });
      };
      plan.steps.push({ summary: `replace ${path}, keeping it as ${backup}`, apply });
    }
  });
}

/** Makes `hosts` the only clients with our hooks in each of `projects`. */
function planProjectHooks(plan: Plan, projects: string[], hosts: Host[], env: NodeJS.ProcessEnv): void {
  for (const project of projects.filter((folder) => isPresent(folder)))
    for (const host of SOLO_HOSTS) planChuteHooks(plan, { host, project }, hosts.includes(host), env);
}

export function setUp(choice: SetupChoice, env: NodeJS.ProcessEnv): void {
  const { project, controlRepo } = locate(choice);
  requireProject(project, choice);
  const loopDir = planInit(newPlan(), controlRepo, {});
  const previous = readPoolState(loopDir);
  const canAsk = !choice.yes && !choice["dry-run"];
  const mode = choice.wake ?? readWakeMode({ loopDir }) ?? (canAsk && process.stdin.isTTY ? askWakeMode() : "hooks");
  const present = hostsPresent(env);
  const hosts = choice.wrappers
    ? wrappersNamed(choice.wrappers, present)
    : SOLO_HOSTS.filter((host) => present.includes(host) || previous?.wrappers?.includes(host.longName));
  const projects = [...new Set([...(previous?.projects ?? []), controlRepo, project])];
  // A sandbox may write the folder that it starts in, so only agents that work elsewhere need more.
  const hasOutsiders = projects.length > 1 || hasLinkedWorktrees(controlRepo);
  const isAccepted = choice["writable-root"];
  const granted = offerGrants(isAccepted ? SOLO_HOSTS : hasOutsiders ? hosts : [], [loopDir], isAccepted, canAsk, env);

  const plan = newPlan();
  const wrappers = hosts.map(({ longName }) => longName);
  planInit(plan, controlRepo, { hasHooks: hosts.length > 0 });
  planState(plan, poolStatePath(loopDir), {
    wake: mode,
    wrappers,
    control_repo: controlRepo,
    loop_dir: loopDir,
    projects,
    created_pool: previous?.created_pool ?? !isPresent(loopDir),
  });
  planProjectHooks(plan, projects, hosts, env);
  planSharedFiles(plan, loopDir, mode, hosts, choice, env);
  for (const host of granted) planApart(plan, () => planGrants(plan, host, [loopDir], env));
  plan.advice.push('Start your agents here, then see them with "chute status". "chute doctor" checks the set-up.');
  print(`Clients: ${wrappers.join(", ") || "none"}. Idle agents are woken by: ${mode}.`);
  carryOut(plan, choice);
}

/** Takes back what `setUp` did. Mail is never deleted. */
export function uninstall(choice: SetupChoice, env: NodeJS.ProcessEnv): void {
  const { project, controlRepo } = locate(choice);
  const loopDirs = loopDirsIn(controlRepo);
  const projects = new Set([project, ...loopDirs.flatMap((loopDir) => readPoolState(loopDir)?.projects ?? [])]);
  const plan = newPlan();
  planProjectHooks(plan, [...projects], [], env);
  for (const loopDir of loopDirs) {
    planSharedFiles(plan, loopDir, "tmux", [], choice, env);
    for (const host of SOLO_HOSTS) planGrantsRemoval(plan, host, [loopDir], env);
    planState(plan, poolStatePath(loopDir), undefined);
    if (readPoolState(loopDir)?.created_pool) planUninit(plan, controlRepo, loopDir);
  }
  const isDone = carryOut(plan, choice);
  for (const loopDir of isDone ? loopDirsIn(controlRepo) : []) print(`The pool and its mail remain in ${loopDir}.`);
}

export function hasLinkedWorktrees(folder: string): boolean {
  const commonDir = findCheckout(folder)?.commonDir;
  return commonDir !== undefined && listDirectory(join(commonDir, "worktrees")).length > 0;
}
