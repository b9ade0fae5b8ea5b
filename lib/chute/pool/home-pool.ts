/** The pool that a repository without one of its own gets, outside every working tree. */
import { existsSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { homePath } from "../../agents/home.ts";
import { type Place, teamOf, whereIs } from "../../agents/place.ts";
import { foldersUpFrom } from "../../base/checkout.ts";
import { ageOfFile, createFile, listDirectory, makeDirectory, readText, replaceFile } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { HOUR } from "../../base/time.ts";
import { DEFAULT_NAMESPACE, POOL_FOLDERS, type Pool, PROTOCOL_FILE, poolFolder } from "./pool.ts";
import { protocolText } from "./texts.ts";

function homePoolAt(controlRepo: string): Pool {
  const foundBy = { controlRepo: "having none in this repository", loopDir: "being the only one" };
  return { controlRepo, loopDir: join(controlRepo, `.${DEFAULT_NAMESPACE}`, "loop"), foundBy };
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

/** Whether `pool` is one that prunes itself, and is due. It is due once an hour, for the one caller that is told so. */
export function takePruningTurn(pool: Pool): boolean {
  const path = join(pool.controlRepo, "pruned");
  if (!isHomePool(pool) || (ageOfFile(path) ?? Infinity) < HOUR) return false;
  replaceFile(path, "");
  return true;
}

function teamPath({ controlRepo }: Pool): string {
  return join(controlRepo, "team");
}

/** The team that `pool` serves, as `teamOf` gives it. */
export function teamOfPool(pool: Pool): string {
  return (isHomePool(pool) && readText(teamPath(pool))?.replace(/\n$/, "")) || teamOf(whereIs(pool.controlRepo));
}

/** The pool of the repository that holds `cwd`, or outside git of the nearest folder that has one. */
export function findHomePool(cwd: string): Pool | undefined {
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
  createFile(join(pool.controlRepo, PROTOCOL_FILE), protocolText(relative(pool.controlRepo, pool.loopDir)), {
    durable: true,
  });
  return pool;
}
