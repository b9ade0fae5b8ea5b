import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { ignoring } from "./errors.ts";
import { readText, statAt } from "./files.ts";

export interface Checkout {
  /** The real path of the working tree's top folder. */
  root: string;
  /** Where this working tree's HEAD and index are. */
  gitDir: string;
  /** The git folder that all worktrees of the repository share, and so the repository's identity. */
  commonDir: string;
  /** The top folder of the main working tree, unless the repository is bare or a submodule. */
  mainRoot: string | undefined;
}

/** The working folder, or where it was before it was deleted, as a worktree often is. */
export function currentFolder(): string {
  return ignoring(["ENOENT"], () => process.cwd()) ?? (process.env.PWD?.startsWith("/") ? process.env.PWD : "/");
}

/** `start` and each folder above it, nearest first. */
export function foldersUpFrom(start: string): string[] {
  const parent = dirname(start);
  return parent === start ? [start] : [start, ...foldersUpFrom(parent)];
}

/** `path` with symlinks resolved, and spelled in the case that it has on the disk, as far as it exists. */
export function realPath(path: string): string {
  const absolute = resolve(path);
  const real = ignoring(["ENOENT", "ENOTDIR", "EACCES", "ELOOP", "ENAMETOOLONG"], () => realpathSync.native(absolute));
  return real ?? join(realPath(dirname(absolute)), basename(absolute));
}

function gitDirAt(root: string): string | undefined {
  const entry = join(root, ".git");
  const stats = ignoring(["ENOTDIR", "EACCES", "ENAMETOOLONG"], () => statAt(entry));
  if (!stats) return undefined;
  const linked = stats.isFile() ? /^gitdir: (.+)$/m.exec(readText(entry) ?? "")?.[1] : undefined;
  const gitDir = linked ? realPath(resolve(root, linked.trim())) : entry;
  return existsSync(join(gitDir, "HEAD")) ? gitDir : undefined;
}

/** The git working tree that holds `path`, found from the files alone because starting git costs more than a hook. */
export function findCheckout(path: string): Checkout | undefined {
  for (const root of foldersUpFrom(realPath(path))) {
    const gitDir = gitDirAt(root);
    if (!gitDir) continue;
    const common = readText(join(gitDir, "commondir"))?.trim();
    const commonDir = common ? realPath(resolve(gitDir, common)) : gitDir;
    return { root, gitDir, commonDir, mainRoot: basename(commonDir) === ".git" ? dirname(commonDir) : undefined };
  }
  return undefined;
}

export function isWithin(path: string, folder: string): boolean {
  return `${realPath(path)}/`.startsWith(`${realPath(folder)}/`);
}

/** The branch that the checkout with this git folder is on, where its files tell. */
export function branchOf(gitDir: string): string | undefined {
  const branch = /^ref: refs\/heads\/(.+)/.exec(readText(join(gitDir, "HEAD")) ?? "")?.[1];
  // A reftable repository keeps this placeholder there.
  return branch === ".invalid" ? undefined : branch;
}
