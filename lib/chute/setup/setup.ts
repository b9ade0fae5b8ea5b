/** `setup` and its undoing. Every file is planned before any is written, so one that does not parse stops them all. */
import { rmdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { findCheckout, realPath } from "../../checkout.ts";
import { Failure, ignoring } from "../../errors.ts";
import { findPrograms } from "../../executables.ts";
import { isPresent } from "../../files.ts";
import { planRemoveRoot } from "../../hosts/codex-roots.ts";
import { CODEX_TRUST_NOTE, hostsPresent, offerWritableRoot } from "../../hosts/install.ts";
import { hooksPath } from "../../hosts/settings.ts";
import { confirm } from "../../input.ts";
import { print } from "../../output.ts";
import { type Change, describeChange, summarizeChange } from "../../plan.ts";
import {
  needsShim,
  WAKE_MODES,
  type WakeMode,
  WRAPPER_HOSTS,
  WRAPPER_IDS,
  type WrapperId,
  wrappersNamed,
} from "../pool/choices.ts";
import { findPool, hasOwnPool, loopDirsIn } from "../pool/discovery.ts";
import { pointerPath } from "../pool/pointer.ts";
import { PROTOCOL_FILE } from "../pool/pool.ts";
import { planPoolState, readPoolState, readWakeMode } from "../pool/setup-state.ts";
import { planInstallHooks, planRemoveHooks } from "./hook-files.ts";
import { hasLinkedWorktrees } from "./projects.ts";
import { carryOut, planInit, planUninit, type Step, stepsOf } from "./scaffold.ts";
import { planSharedFiles, type ShimChoice } from "./shared-files.ts";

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

export interface SetupChoice extends ShimChoice {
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
  const checkout = findCheckout(process.cwd());
  const project = checkout?.root ?? process.cwd();
  if (isPresent(pointerPath(project))) return { project, controlRepo: findPool({}, project)?.controlRepo ?? project };
  return { project, controlRepo: hasOwnPool(project) ? project : (checkout?.mainRoot ?? project) };
}

function requireProject(folder: string, choice: SetupChoice): void {
  if (!isPresent(folder)) throw new Failure(`Cannot set up "${folder}": no such folder`);
  if (choice.init || choice["dry-run"] || PROJECT_SIGNS.some((name) => isPresent(join(folder, name)))) return;
  if (!choice.yes && confirm(`${folder} does not look like a project. Set it up anyway?`)) return;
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

function wrappersPresent(env: NodeJS.ProcessEnv): WrapperId[] {
  const hosts = hostsPresent(env);
  return WRAPPER_IDS.filter((id) => hosts.includes(WRAPPER_HOSTS[id]) || findPrograms(id, env).length > 0);
}

function removeIfEmpty(folder: string): void {
  ignoring(["ENOTEMPTY", "EEXIST", "ENOTDIR"], () => rmdirSync(folder));
}

/** Makes `wrappers` the only clients with our hooks in each of `projects`. */
function planProjectHooks(
  projects: string[],
  wrappers: WrapperId[],
  isDetailed: boolean,
  env: NodeJS.ProcessEnv,
): Step[] {
  const changes = projects
    .filter((project) => isPresent(project))
    .flatMap((project) =>
      WRAPPER_IDS.flatMap((id) => {
        const path = hooksPath(WRAPPER_HOSTS[id], project, env);
        return wrappers.includes(id) ? planInstallHooks(WRAPPER_HOSTS[id], path) : planRemoveHooks(path);
      }),
    );
  const brief = (change: Change) => `${summarizeChange(change)} (chute's hooks only)`;
  return changes.flatMap((change) =>
    stepsOf([change], isDetailed ? describeChange : brief).map((step) => ({
      ...step,
      apply() {
        step.apply();
        if (change.after === undefined) removeIfEmpty(dirname(change.path));
      },
    })),
  );
}

export async function setUp(choice: SetupChoice, env: NodeJS.ProcessEnv): Promise<void> {
  const { project, controlRepo } = locate(choice);
  requireProject(project, choice);
  const { loopDir, steps } = planInit(controlRepo, undefined);
  const previous = readPoolState(loopDir);
  const canAsk = !choice.yes && !choice["dry-run"];
  const mode =
    choice.wake ?? readWakeMode({ loopDir }) ?? (canAsk && process.stdin.isTTY ? await askWakeMode() : "hooks");
  const present = wrappersPresent(env);
  const kept = WRAPPER_IDS.filter((id) => previous?.wrappers?.includes(id));
  const wrappers = choice.wrappers
    ? wrappersNamed(choice.wrappers, present)
    : WRAPPER_IDS.filter((id) => [...present, ...kept].includes(id));
  const projects = [...new Set([...(previous?.projects ?? []), controlRepo, project])];

  const hooks = planProjectHooks(projects, wrappers, choice["dry-run"], env);
  const shared = planSharedFiles(
    loopDir,
    { mode, wrappers: wrappers.filter((id) => needsShim(mode, id)) },
    choice,
    env,
  );
  const hasCodex = wrappers.includes("codex");
  // Codex's sandbox may write the folder that it starts in, so only agents that work elsewhere need more.
  const hasOutsiders = projects.length > 1 || hasLinkedWorktrees(controlRepo);
  const needsRoot = choice["writable-root"] || (hasCodex && hasOutsiders);
  const root = needsRoot ? offerWritableRoot(loopDir, choice["writable-root"], canAsk, env) : [];
  const created_pool = previous?.created_pool ?? !isPresent(loopDir);
  const state = planPoolState(loopDir, {
    wake: mode,
    wrappers,
    control_repo: controlRepo,
    loop_dir: loopDir,
    projects,
    created_pool,
  });

  print(`Clients: ${wrappers.join(", ") || "none"}. Idle agents are woken by: ${mode}.`);
  if (!carryOut([...steps, ...stepsOf(state), ...hooks, ...shared.steps, ...stepsOf(root, describeChange)], choice))
    return;
  if (shared.advice) print(shared.advice);
  if (hasCodex && hooks.length > 0) print(CODEX_TRUST_NOTE);
  print('Start your agents here, then see them with "chute status". "chute doctor" checks the set-up.');
}

/** Takes back what `setUp` did. Mail is never deleted. */
export function uninstall(choice: SetupChoice, env: NodeJS.ProcessEnv): void {
  const { project, controlRepo } = locate(choice);
  const loopDirs = loopDirsIn(controlRepo);
  const projects = new Set([project, ...loopDirs.flatMap((loopDir) => readPoolState(loopDir)?.projects ?? [])]);
  const ofPools = loopDirs.flatMap((loopDir) => [
    ...planSharedFiles(loopDir, { mode: "", wrappers: [] }, choice, env).steps,
    ...stepsOf([...planRemoveRoot(loopDir, env), ...planPoolState(loopDir, undefined)]),
    ...(readPoolState(loopDir)?.created_pool ? planUninit(controlRepo, loopDir) : []),
  ]);
  const isDone = carryOut([...planProjectHooks([...projects], [], choice["dry-run"], env), ...ofPools], choice);
  for (const loopDir of isDone ? loopDirsIn(controlRepo) : []) print(`The pool and its mail remain in ${loopDir}.`);
}
