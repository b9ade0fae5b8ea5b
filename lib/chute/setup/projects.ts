/** The folders in which a pool's agents start. Each has its own client settings, and its own Codex sandbox. */
import { join } from "node:path";
import { findCheckout, isWithin } from "../../base/checkout.ts";
import { listDirectory } from "../../base/files.ts";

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
