/** Which checkout an agent works in. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Checkout, findCheckout, isWithin, realPath } from "../base/checkout.ts";
import { quietly } from "../base/errors.ts";
import { readText, removeFile, replaceFile } from "../base/files.ts";
import { hashOf } from "../base/hash.ts";
import { homePath } from "./home.ts";
import { type Agent, isGone, listAgents } from "./record.ts";

export type Place = Pick<Agent, "root" | "git_dir" | "repository">;

/** Where the checkout at `root` has its submodules. */
export function submoduleFolders(root: string): string[] {
  const listed = quietly(() => readText(join(root, ".gitmodules"))) ?? "";
  return [...listed.matchAll(/^\s*path\s*=\s*"?(.*?)"?\s*$/gm)].map(([, folder = ""]) => join(root, folder));
}

function isSubmoduleOf(checkout: Checkout, { root, repository }: Place): boolean {
  if (!repository || checkout.commonDir === repository || !isWithin(checkout.root, root)) return false;
  return submoduleFolders(root).some((folder) => isWithin(checkout.root, folder));
}

/** The place of an agent in `cwd`. One that steps from its `former` place into a submodule has not left it. */
export function whereIs(cwd: string, former?: Place): Place {
  const checkout = findCheckout(cwd);
  const hasStayed = former?.root && (checkout ? isSubmoduleOf(checkout, former) : isWithin(cwd, former.root));
  if (hasStayed) return { root: former.root, git_dir: former.git_dir, repository: former.repository };
  return { root: checkout?.root ?? realPath(cwd), git_dir: checkout?.gitDir, repository: checkout?.commonDir };
}

/** What all the agents of one team have in common: their repository, or outside git their folder. */
export function teamOf({ root, repository }: Place): string {
  return repository ?? root;
}

/** The team at `place` as a person knows it: by its top folder, and not by git's. */
export function topFolderOf(place: Place): string {
  return teamOf(place).replace(/\/\.(git|bare)$/, "");
}

/** The file whose presence silences the hooks at `place`. */
function offSwitchPath(place: Place): string {
  return homePath("off", hashOf(teamOf(place)));
}

export function isOffAt(cwd: string): boolean {
  return existsSync(homePath("off")) && existsSync(offSwitchPath(whereIs(cwd)));
}

export function isOffByVariable(env: NodeJS.ProcessEnv): boolean {
  return /^(off|0|false|no)$/i.test(env.CROSSTALK?.trim() ?? "");
}

/** Silences the hooks in the repository that holds `cwd`, or brings them back. Gives that place's top folder. */
export function setOff(cwd: string, isOff: boolean): string {
  const place = whereIs(cwd);
  if (isOff) replaceFile(offSwitchPath(place), `${teamOf(place)}\n`);
  else removeFile(offSwitchPath(place));
  return topFolderOf(place);
}

/** The live agents of the repository at `place`, oldest first. */
export function teamAt(place: Place): Agent[] {
  return listAgents().filter((agent) => teamOf(agent) === teamOf(place) && !isGone(agent));
}
