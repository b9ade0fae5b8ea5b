/** Commands that would take away the worktree in which a session works, or the pool that holds its mail. */
import { join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import { listDirectory } from "../../base/files.ts";
import { covers } from "../../base/glob.ts";
import { shellWord } from "../../base/shell.ts";
import type { Run } from "../../base/shell-runs.ts";
import type { Place } from "../../watch-hooks/roster.ts";
import { isAtOrBelow } from "../git-arguments.ts";
import type { GitCall } from "../git-calls.ts";
import type { GuardedCall } from "./call.ts";
import { cleanedBy, removedBy, worktreesNamed } from "./file-threats.ts";
import { lineOf } from "./git-hazards.ts";
import type { Threat } from "./threat.ts";

function evicting(
  guarded: GuardedCall,
  command: string,
  isOverridden: boolean,
  isTaken: (root: string) => boolean,
): Threat | undefined {
  const stakes = guarded.siblingsAt(isTaken).map((holder) => ({ holder, what: holder.repo_key }));
  const instead = "wait until that session has ended or moved on";
  return stakes.length > 0 ? { command, isOverridden, harm: "take away % working folder", instead, stakes } : undefined;
}

export function threatToWorktree(guarded: GuardedCall, call: GitCall, here: Place): Threat | undefined {
  const [action, name] = (call.subcommand === "worktree" && lineOf(call)?.paths) || [];
  if (!name || (action?.text !== "remove" && action?.text !== "move")) return undefined;
  const roots = worktreesNamed(guarded, name.text, here, call.cwd).map(({ repo_key }) => repo_key);
  return evicting(guarded, "git worktree", call.isOverridden, (root) => roots.includes(root));
}

export function threatOfRemovingWorktree(guarded: GuardedCall, run: Run): Threat | undefined {
  const folders = removedBy(run).filter(({ isRecursive }) => isRecursive);
  const isTaken = (root: string) =>
    folders.some(({ file, isGlob }) => (isGlob ? covers(file, root.slice(1)) : isAtOrBelow(root, file)));
  return folders.length > 0 ? evicting(guarded, run.program, run.isOverridden, isTaken) : undefined;
}

/** The unread messages in the mail pools at the top of a checkout, which lie in `.NAME/loop/inbox/AGENT/`. */
export function unreadMailIn(root: string): string[] {
  const below = (folder: string) =>
    (ignoring(["ENOTDIR", "EACCES"], () => listDirectory(join(root, folder))) ?? []).map((name) => join(folder, name));
  const inboxes = below("").flatMap((name) =>
    name.startsWith(".") && name !== ".git" ? below(`${name}/loop/inbox`) : [],
  );
  return inboxes.flatMap(below).filter((path) => /\/[^./][^/]*\.md$/.test(path));
}

export function threatToMail(call: GitCall, { repo_key }: Place): Threat | undefined {
  const line = call.subcommand === "clean" ? lineOf(call) : undefined;
  const mail = line?.has("-f", "--force") && !line.has("-n") ? unreadMailIn(repo_key) : [];
  const cleaned = (line && mail.length > 0 && cleanedBy(line, call.cwd, repo_key)) || [];
  const stakes = mail.filter((path) => cleaned.some((gone) => isAtOrBelow(path, gone))).map((what) => ({ what }));
  const instead = `name the folders to clean, or spare the pool with -e ${shellWord(stakes[0]?.what.split("/")[0] ?? "")}`;
  return stakes.length > 0
    ? { command: "git clean", isOverridden: call.isOverridden, harm: "delete agents' unread mail", instead, stakes }
    : undefined;
}
