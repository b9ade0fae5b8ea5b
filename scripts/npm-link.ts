/**
 * Mends `npm install --global GIT-URL`. To build the clone, npm runs a second install in it, which inherits `--global`
 * and so links the clone into the global folder. The package would be unpacked through that link, and deleted with the clone.
 */
import { lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { name } from "../package.json";
import { ROOT } from "./toolchain.ts";

export function undoGlobalLink(env: NodeJS.ProcessEnv): void {
  // The second install still needs its link. It is the one that npm's fetcher has marked.
  const isOuterInstall = env.npm_config_global === "true" && !env._PACOTE_NO_PREPARE_;
  if (!isOuterInstall || !basename(ROOT).startsWith("git-clone")) return;
  const installed = join(env.npm_config_global_prefix ?? "", "lib", "node_modules", name);
  if (
    !lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink() ||
    realpathSync(installed) !== realpathSync(ROOT)
  )
    return;
  unlinkSync(installed);
  mkdirSync(installed);
}
