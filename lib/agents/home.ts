/** The folder for what only our programs read. A sandbox can be granted it. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { bin, name } from "../../package.json";
import { quietly } from "../base/errors.ts";
import { appendLog, createFile, listDirectory } from "../base/files.ts";
import { quickHashOf } from "../base/hash.ts";

/** The program that serves all parts at once, and every program of the product. */
export const FRONT_DOOR = name;
export const PROGRAM_NAMES = Object.keys(bin);

/** Whoever moves a store with one of these may have no other folder that can be written. */
const STORE_VARIABLES = ["MW_STATE", "CATALYST_COMMS_DIR", "CATALYST_DIR"];

let home: string | undefined;

/** Every program applies this one rule, so that with one environment they all find the same records. */
function findHome(env: NodeJS.ProcessEnv): string {
  if (env.CROSSTALK_HOME) return resolve(env.CROSSTALK_HOME);
  const usual = resolve(env.XDG_STATE_HOME || join(homedir(), ".local", "state"), FRONT_DOOR);
  const [moved] = STORE_VARIABLES.flatMap((variable) => env[variable] || []);
  return moved && !existsSync(usual) ? resolve(moved, `.${FRONT_DOOR}`) : usual;
}

export function homePath(...names: string[]): string {
  home ??= findHome(process.env);
  return join(home, ...names);
}

/** The directory of the mkdir lock called `name`. */
export function lockPath(name: string): string {
  return homePath("locks", name);
}

/** Adds a line to the log at `path`, by default our own, if that can be written. */
export function logProblem(
  problem: string,
  path: () => string | undefined = () => homePath(`${FRONT_DOOR}.log`),
): void {
  // If this fails, the store itself is what is broken, and a client must not hear of it.
  const file = quietly(path);
  if (file) quietly(() => appendLog(file, problem));
}

/** The stores that a migration takes over depend on these variables and, for a pool, on the `folder`, so each choice has its own mark. */
function migratedPath(env: NodeJS.ProcessEnv, folder: string): string {
  return homePath("format", `3-${quickHashOf([...STORE_VARIABLES.map((variable) => env[variable]), folder].join())}`);
}

/** Whether the files of earlier releases have been taken over, so that `migrate.ts` need not even be loaded. */
export function isMigrated(env: NodeJS.ProcessEnv, folder = ""): boolean {
  return existsSync(migratedPath(env, folder));
}

export function markMigrated(env: NodeJS.ProcessEnv, folder = ""): void {
  // An unused home stays empty, so that `uninstall` can remove it.
  if (!existsSync(homePath()) || listDirectory(homePath()).length === 0) return;
  createFile(migratedPath(env, folder), "");
}
