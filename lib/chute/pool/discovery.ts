/** Finds the pool that a command works in. */
import { lstatSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { currentFolder, findCheckout, foldersUpFrom } from "../../base/checkout.ts";
import { Failure, ignoring } from "../../base/errors.ts";
import { isPresent } from "../../base/files.ts";
import { findHomePool } from "./home-pool.ts";
import { pointerPath, readPointer } from "./pointer.ts";
import { type Pool, PROTOCOL_FILE } from "./pool.ts";

export const CONTROL_REPO_FLAG = {
  type: "string",
  value: "DIR",
  env: "AGENTCHUTE_CONTROL_REPO",
  help: "The folder that holds AGENTCHUTE.md; default: found from the current folder",
} as const;

export const POOL_FLAGS = {
  "control-repo": CONTROL_REPO_FLAG,
  "loop-dir": {
    type: "string",
    value: "DIR",
    env: "AGENTCHUTE_LOOP_DIR",
    help: "The pool's .NAME/loop folder, if the control repo has several",
  },
} as const;

/** The values of `POOL_FLAGS`. */
export interface PoolChoice {
  "control-repo"?: string;
  "loop-dir"?: string;
}

type Found = { path: string; by: string };

/** The pool that the environment names, for code that has no command line. */
export function choiceFromEnv(env: NodeJS.ProcessEnv): PoolChoice {
  return { "control-repo": env.AGENTCHUTE_CONTROL_REPO, "loop-dir": env.AGENTCHUTE_LOOP_DIR };
}

/** A sandbox may hide the folders above the project. */
function isVisible(path: string): boolean {
  return ignoring(["ENOTDIR", "EACCES", "EPERM"], () => isPresent(path)) ?? false;
}

function isFolder(path: string): boolean {
  return ignoring(["ENOTDIR", "EACCES"], () => statSync(path, { throwIfNoEntry: false })?.isDirectory()) ?? false;
}

/** Every `.<namespace>/loop` in `folder`. */
export function loopDirsIn(folder: string): string[] {
  const entries = ignoring(["ENOENT"], () => readdirSync(folder, { withFileTypes: true })) ?? [];
  // Looking inside a plain file throws, which costs more than the rest of the search.
  const hidden = entries.filter((entry) => entry.name.startsWith(".") && !entry.isFile());
  return hidden.map(({ name }) => join(folder, name, "loop")).filter(isFolder);
}

/** Whether a pool lives in `folder`. A loop dir with no `inbox/` is only git's copy of a committed README or example. */
export function hasOwnPool(folder: string): boolean {
  return loopDirsIn(folder).some((loopDir) => isFolder(join(loopDir, "inbox")));
}

function named(path: string, by: string): Found {
  const refuse = (reason: string) => new Failure(`Cannot use "${path}" as the control repo (from ${by}): ${reason}`);
  const stats = ignoring(["ENOTDIR"], () => lstatSync(path, { throwIfNoEntry: false }));
  if (stats?.isSymbolicLink()) throw refuse("it is a symlink; name the folder itself");
  if (!stats?.isDirectory()) throw refuse("no such folder");
  if (!isPresent(join(path, PROTOCOL_FILE))) throw refuse(`it has no ${PROTOCOL_FILE}; run "chute init" there`);
  return { path, by };
}

function searchUpFrom(start: string): Found | undefined {
  const folders = foldersUpFrom(start);
  const pointer = folders.map(pointerPath).find(isVisible);
  const target = pointer && readPointer(pointer);
  if (target) return named(target, pointer);
  const path = folders.find((folder) => isVisible(join(folder, PROTOCOL_FILE)));
  return path ? { path, by: "the current folder" } : undefined;
}

function findControlRepo(cwd: string, hasLoopChoice: boolean): Found | undefined {
  const nearest = searchUpFrom(cwd);
  if (nearest && (hasLoopChoice || hasOwnPool(nearest.path))) return nearest;
  // A linked worktree has the committed AGENTCHUTE.md but not the inboxes, which git ignores.
  const { root, mainRoot } = findCheckout(cwd) ?? {};
  if (!root || !mainRoot || mainRoot === root) return nearest;
  const main = searchUpFrom(cwd.startsWith(root) ? mainRoot + cwd.slice(root.length) : mainRoot);
  const isInMain = main && loopDirsIn(main.path).length > 0;
  return isInMain ? { path: main.path, by: "this worktree's main checkout" } : nearest;
}

function findLoopDir(controlRepo: string, chosen: string | undefined): Found | undefined {
  if (chosen) {
    const path = resolve(controlRepo, chosen);
    const isLoop = basename(path) === "loop" && basename(dirname(path)).startsWith(".");
    if (isLoop && isFolder(path)) return { path, by: "--loop-dir or its variable" };
    throw new Failure(`Cannot use "${path}" as the loop dir: ${isLoop ? "no such folder" : "expected .NAME/loop"}`);
  }
  const [path, ...others] = loopDirsIn(controlRepo);
  if (others.length === 0) return path ? { path, by: "being the only one" } : undefined;
  throw new Failure(`Cannot choose between the pools "${path}" and "${others[0]}"; name one with --loop-dir`);
}

/**
 * The pool that `choice` names or that `cwd` belongs to, or `undefined` outside any.
 *
 * @throws {Failure} If a flag, variable or pointer names something unusable, or there are two pools to choose from.
 */
export function findPool(choice: PoolChoice, cwd: string = currentFolder()): Pool | undefined {
  return findProjectPool(choice, cwd) ?? (choice["control-repo"] ? undefined : findHomePool(cwd));
}

/** As `findPool`, leaving out the pool that a repository gets for having none. */
export function findProjectPool(choice: PoolChoice, cwd: string): Pool | undefined {
  const repo = choice["control-repo"]
    ? named(resolve(cwd, choice["control-repo"]), "--control-repo or its variable")
    : findControlRepo(cwd, Boolean(choice["loop-dir"]));
  const loop = repo && findLoopDir(repo.path, choice["loop-dir"]);
  return loop && { controlRepo: repo.path, loopDir: loop.path, foundBy: { controlRepo: repo.by, loopDir: loop.by } };
}

/** As `findPool`, for commands that cannot work without one. */
export function requirePool(choice: PoolChoice, cwd: string = currentFolder()): Pool {
  const pool = findPool(choice, cwd);
  if (pool) return pool;
  const start = resolve(cwd, choice["control-repo"] ?? "");
  throw new Failure(`Cannot find a pool from "${start}": run "chute setup" or "chute init" in the project first`);
}
