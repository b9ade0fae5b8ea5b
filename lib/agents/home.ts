/** The folder for what only our programs read. A sandbox can be granted it. */
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { bin, name } from "../../package.json";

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
