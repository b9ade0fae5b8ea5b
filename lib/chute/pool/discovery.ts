/** Finds the pool that a command works in. */

import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { homePath } from "../../agents/home.ts";
import { type Place, teamOf, whereIs } from "../../agents/place.ts";
import { currentFolder, findCheckout, foldersUpFrom } from "../../base/checkout.ts";
import { CorruptFile, Failure, ignoring } from "../../base/errors.ts";
import {
  createFile,
  isFolder,
  isPresent,
  linkStatAt,
  listDirectory,
  makeDirectory,
  readText,
} from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { DEFAULT_NAMESPACE, POOL_FOLDERS, type Pool, PROTOCOL_FILE, poolAt, poolFolder } from "./pool.ts";
import { protocolText } from "./texts.ts";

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

/** Every `.<namespace>/loop` in `folder`. */
export function loopDirsIn(folder: string): string[] {
  const entries = ignoring(["ENOENT"], () => readdirSync(folder, { withFileTypes: true })) ?? [];
  // Looking inside a plain file throws, which costs more than the rest of the search.
  const hidden = entries.filter((entry) => entry.name.startsWith(".") && !entry.isFile());
  return hidden.map(({ name }) => join(folder, name, "loop")).filter(isFolder);
}

/** Whether a pool lives in `folder`. A loop dir with no `inbox/` is only git's copy of a committed README or example. */
export function hasOwnPool(folder: string, loopDirs = loopDirsIn(folder)): boolean {
  return loopDirs.some((loopDir) => isFolder(join(loopDir, "inbox")));
}

function named(path: string, by: string): Found {
  const refuse = (reason: string) => new Failure(`Cannot use "${path}" as the control repo (from ${by}): ${reason}`);
  const stats = linkStatAt(path);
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

/** A linked worktree has the committed AGENTCHUTE.md but not the inboxes, which git ignores. */
function searchMainCheckout(cwd: string): Found | undefined {
  const { root, mainRoot } = findCheckout(cwd) ?? {};
  if (!root || !mainRoot || mainRoot === root) return undefined;
  const main = searchUpFrom(cwd.startsWith(root) ? mainRoot + cwd.slice(root.length) : mainRoot);
  return main && { path: main.path, by: "this worktree's main checkout" };
}

function chosenPoolIn(repo: Found, chosen: string): Pool {
  const path = resolve(repo.path, chosen);
  const isLoop = basename(path) === "loop" && basename(dirname(path)).startsWith(".");
  if (isLoop && isFolder(path)) return poolAt(repo.path, path, repo.by, "--loop-dir or its variable");
  throw new Failure(`Cannot use "${path}" as the loop dir: ${isLoop ? "no such folder" : "expected .NAME/loop"}`);
}

function onlyPoolIn(repo: Found, [path, other] = loopDirsIn(repo.path)): Pool | undefined {
  if (other) throw new Failure(`Cannot choose between the pools "${path}" and "${other}"; name one with --loop-dir`);
  return path ? poolAt(repo.path, path, repo.by, "being the only one") : undefined;
}

/** The pool that `choice` names or that `cwd` belongs to, or `undefined` outside any. */
export function findPool(choice: PoolChoice, cwd: string = currentFolder()): Pool | undefined {
  return findProjectPool(choice, cwd) ?? (choice["control-repo"] ? undefined : findHomePool(cwd));
}

/** As `findPool`, leaving out the pool that a repository gets for having none. */
export function findProjectPool(choice: PoolChoice, cwd: string): Pool | undefined {
  const { "control-repo": stated, "loop-dir": chosen } = choice;
  const nearest = stated ? named(resolve(cwd, stated), "--control-repo or its variable") : searchUpFrom(cwd);
  if (nearest && chosen) return chosenPoolIn(nearest, chosen);
  const loopDirs = nearest ? loopDirsIn(nearest.path) : [];
  const main = stated || (nearest && hasOwnPool(nearest.path, loopDirs)) ? undefined : searchMainCheckout(cwd);
  if (main && loopDirsIn(main.path).length > 0) return chosen ? chosenPoolIn(main, chosen) : onlyPoolIn(main);
  return nearest && onlyPoolIn(nearest, loopDirs);
}

/** As `findPool`, for commands that cannot work without one. */
export function requirePool(choice: PoolChoice): Pool {
  const pool = findPool(choice);
  if (pool) return pool;
  const start = resolve(currentFolder(), choice["control-repo"] ?? "");
  throw new Failure(`Cannot find a pool from "${start}": run "chute setup" or "chute init" in the project first`);
}

// The pointer file, by which a folder elsewhere joins a control repo's pool.

export function pointerPath(folder: string): string {
  return join(folder, ".agentchute-control-repo");
}

/**
 * The absolute path that the pointer at `path` names, or `undefined` if there is no such file.
 *
 * @throws {CorruptFile} Unless it holds exactly one path.
 */
export function readPointer(path: string): string | undefined {
  const lines = readText(path)?.split(/[\r\n]/);
  if (!lines) return undefined;
  const [target, ...others] = lines.map((line) => line.trim()).filter((line) => line && !line.startsWith("#"));
  if (target?.includes("\0")) throw new CorruptFile(path, "it is not UTF-8 text");
  if (!target || others.length > 0) throw new CorruptFile(path, "it must hold exactly one path");
  return resolve(dirname(path), target);
}

/** A pointer from `folder` to `controlRepo`: relative, so that the two can move together, unless they share only `/`. */
export function formatPointer(folder: string, controlRepo: string): string {
  const isNear = folder.split(sep)[1] === controlRepo.split(sep)[1];
  const path = isNear ? relative(folder, controlRepo) : controlRepo;
  return `${/^[#\s]/.test(path) ? "./" : ""}${path}\n`;
}

// The pool that a repository without one of its own gets, outside every working tree.

function homePoolAt(controlRepo: string): Pool {
  return poolAt(controlRepo, join(controlRepo, `.${DEFAULT_NAMESPACE}`, "loop"), "having none in this repository");
}

function homePoolOf(team: string): Pool {
  const label = basename(team.replace(/\/\.(git|bare)$/, ""))
    .replace(/[^\w-]/g, "_")
    .slice(0, 40);
  return homePoolAt(homePath("pools", `${label}-${hashOf(team)}`));
}

function exists({ controlRepo }: Pool): boolean {
  return existsSync(join(controlRepo, PROTOCOL_FILE));
}

export function isHomePool({ controlRepo }: Pool): boolean {
  return dirname(controlRepo) === homePath("pools");
}

const teamPath = ({ controlRepo }: Pool) => join(controlRepo, "team");

/** The team that `pool` serves, as `teamOf` gives it. */
export function teamOfPool(pool: Pool): string {
  return (isHomePool(pool) && readText(teamPath(pool))?.replace(/\n$/, "")) || teamOf(whereIs(pool.controlRepo));
}

/** The pool of the repository that holds `cwd`, or outside git of the nearest folder that has one. */
function findHomePool(cwd: string): Pool | undefined {
  const { root, repository } = whereIs(cwd);
  return (repository ? [repository] : foldersUpFrom(root)).map(homePoolOf).find(exists);
}

export function listHomePools(): Pool[] {
  return listDirectory(homePath("pools"))
    .map((name) => homePoolAt(homePath("pools", name)))
    .filter(exists);
}

/** The pool of the team at `place`, created if need be. */
export function ensureHomePool(place: Place): Pool {
  const pool = homePoolOf(teamOf(place));
  if (exists(pool)) return pool;
  for (const name of POOL_FOLDERS) makeDirectory(poolFolder(pool, name));
  createFile(teamPath(pool), `${teamOf(place)}\n`);
  const text = protocolText(relative(pool.controlRepo, pool.loopDir));
  createFile(join(pool.controlRepo, PROTOCOL_FILE), text, { durable: true });
  return pool;
}

/** Lists a project's own pool among those of this machine, so that a person's mail there is found from anywhere. */
export function noteProjectPool({ controlRepo, loopDir }: Pick<Pool, "controlRepo" | "loopDir">): void {
  const path = homePath("project-pools", hashOf(loopDir));
  if (dirname(controlRepo) === homePath("pools") || existsSync(path)) return;
  createFile(path, `${controlRepo}\0${loopDir}`);
}

export function listProjectPools(): Pool[] {
  return listDirectory(homePath("project-pools")).flatMap((name) => {
    const [controlRepo, loopDir] = readText(homePath("project-pools", name))?.split("\0") ?? [];
    return controlRepo && loopDir ? poolAt(controlRepo, loopDir, "a session") : [];
  });
}
