/** `setup` and its undoing. A client whose settings do not parse is reported, and does not stop the others. */

import { renameSync } from "node:fs";
import { join } from "node:path";
import { currentFolder, findCheckout, isWithin, realPath } from "../../base/checkout.ts";
import { CorruptFile, Failure } from "../../base/errors.ts";
import { isPresent, listDirectory } from "../../base/files.ts";
import { findPrograms } from "../../base/launch.ts";
import { print } from "../../base/output.ts";
import { HOSTS, isHookOf } from "../../clients/all.ts";
import type { Host } from "../../clients/host.ts";
import { type HookPlace, hostsPresent, planProgramHooks, planProgramHooksRemoval } from "../../install/hooks.ts";
import { carryOut, newPlan, type Plan, planApart, saysYes } from "../../install/plan.ts";
import { planGrants, planGrantsRemoval, wantsGrants } from "../../install/settings.ts";
import { PART_NAME } from "../agents/sessions.ts";
import { needsShim, readPoolState, readWakeMode, WAKE_MODES, type WakeMode, wrappersNamed } from "../pool/choices.ts";
import { findPool, hasOwnPool, loopDirsIn, pointerPath } from "../pool/discovery.ts";
import { PROTOCOL_FILE } from "../pool/pool.ts";
import { planInit, planUninit } from "./scaffold.ts";
import { planPoolState, planSharedFiles, type ShimChoice } from "./shims.ts";

const PROJECT_SIGNS = [
  PROTOCOL_FILE,
  ".git",
  ".hg",
  ".svn",
  "package.json",
  "go.mod",
  "Cargo.toml",
  "pyproject.toml",
  "Gemfile",
  "pom.xml",
  "Makefile",
];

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
  if (choice.init || choice["dry-run"] || PROJECT_SIGNS.some((name) => isPresent(join(folder, name)))) return;
  if (!choice.yes && saysYes(`${folder} does not look like a project. Set it up anyway?`)) return;
  throw new Failure(`Cannot set up "${folder}": it does not look like a project; add --init if it is one`);
}

async function askWakeMode(): Promise<WakeMode> {
  const { createInterface } = await import("node:readline");
  const reader = createInterface({ input: process.stdin, terminal: false });
  process.stderr.write(`Wake idle agents by ${WAKE_MODES.join(", ")}? [hooks] `);
  // Unlike `question`, the iterator also settles at the end of input.
  const line = await reader[Symbol.asyncIterator]().next();
  reader.close();
  if (line.done) throw new Failure("Cannot set up without a wake mode: answer the question, or pass --wake");
  const answer = line.value.trim().toLowerCase();
  const mode = WAKE_MODES.find((known) => known === (answer || "hooks"));
  if (mode) return mode;
  throw new Failure(`Cannot wake agents by "${answer}": expected one of ${WAKE_MODES.join(", ")}`);
}

function wrappersPresent(env: NodeJS.ProcessEnv): Host[] {
  const present = hostsPresent(env);
  return HOSTS.filter((host) => present.includes(host) || findPrograms(host.longName, env).length > 0);
}

/** Makes `hosts` the only clients with our hooks in each of `projects`. */
function planProjectHooks(plan: Plan, projects: string[], hosts: Host[], env: NodeJS.ProcessEnv): void {
  for (const project of projects.filter((folder) => isPresent(folder))) {
    for (const host of HOSTS) {
      planApart(plan, () =>
        hosts.includes(host)
          ? planInstallHooks(plan, { host, project }, env)
          : planProgramHooksRemoval(plan, PART_NAME, { host, project }, env),
      );
    }
  }
}

export async function setUp(choice: SetupChoice, env: NodeJS.ProcessEnv): Promise<void> {
  const { project, controlRepo } = locate(choice);
  requireProject(project, choice);
  const loopDir = planInit(newPlan(), controlRepo, {});
  const previous = readPoolState(loopDir);
  const canAsk = !choice.yes && !choice["dry-run"];
  const mode =
    choice.wake ?? readWakeMode({ loopDir }) ?? (canAsk && process.stdin.isTTY ? await askWakeMode() : "hooks");
  const present = wrappersPresent(env);
  const hosts = choice.wrappers
    ? wrappersNamed(choice.wrappers, present)
    : HOSTS.filter((host) => present.includes(host) || previous?.wrappers?.includes(host.longName));
  const projects = [...new Set([...(previous?.projects ?? []), controlRepo, project])];
  // A sandbox may write the folder that it starts in, so only agents that work elsewhere need more.
  const hasOutsiders = projects.length > 1 || hasLinkedWorktrees(controlRepo);
  const consent = { isAccepted: choice["writable-root"], canAsk };
  const candidates = consent.isAccepted ? HOSTS : hasOutsiders ? hosts : [];
  const granted = candidates.filter((host) => wantsGrants(host, [loopDir], consent, env));

  const plan = newPlan();
  const wrappers = hosts.map(({ longName }) => longName);
  planInit(plan, controlRepo, { hasHooks: hosts.length > 0 });
  planPoolState(plan, loopDir, {
    wake: mode,
    wrappers,
    control_repo: controlRepo,
    loop_dir: loopDir,
    projects,
    created_pool: previous?.created_pool ?? !isPresent(loopDir),
  });
  planProjectHooks(plan, projects, hosts, env);
  planSharedFiles(plan, loopDir, { mode, hosts: hosts.filter((host) => needsShim(mode, host)) }, choice, env);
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
    planSharedFiles(plan, loopDir, { mode: "", hosts: [] }, choice, env);
    for (const host of HOSTS.filter(({ sandbox }) => sandbox?.isOnByDefault)) {
      planApart(plan, () => planGrantsRemoval(plan, host, [loopDir], env));
    }
    planPoolState(plan, loopDir, undefined);
    if (readPoolState(loopDir)?.created_pool) planUninit(plan, controlRepo, loopDir);
  }
  const isDone = carryOut(plan, choice);
  for (const loopDir of isDone ? loopDirsIn(controlRepo) : []) print(`The pool and its mail remain in ${loopDir}.`);
}

// The folders in which a pool's agents start. Each has its own client settings, and its own Codex sandbox.

/** The project that `cwd` is in, given that it leads to the pool of `controlRepo`. */
export function projectAt(cwd: string, controlRepo: string): string {
  const root = findCheckout(cwd)?.root;
  if (!root) return isWithin(cwd, controlRepo) ? controlRepo : cwd;
  return isWithin(controlRepo, root) ? controlRepo : root;
}

export function hasLinkedWorktrees(folder: string): boolean {
  const commonDir = findCheckout(folder)?.commonDir;
  return commonDir !== undefined && listDirectory(join(commonDir, "worktrees")).length > 0;
}

// chute's entries in a client's settings, and those that agentchute left there.

const ORIGINAL_HOOK =
  /^\$\{AGENTCHUTE_BIN:-agentchute\} (self-check|poller ensure|boot|pending|gate|guard|turn-end) --[\w -]+$/;

export function isOwnHook(line: string): boolean {
  return isHookOf(PART_NAME, line);
}

export function isOriginalHook(line: string): boolean {
  return ORIGINAL_HOOK.test(line);
}

/** Puts our hooks in `place`, instead of any older ones and of agentchute's. Says whether that changes the file. */
export function planInstallHooks(plan: Plan, place: HookPlace, env: NodeJS.ProcessEnv): boolean {
  return planProgramHooks(plan, PART_NAME, place, env, isOriginalHook);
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
