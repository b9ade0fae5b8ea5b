/** Makes the worktree of a spawned agent, and takes it away again if nothing would be lost. */

import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { type Place, teamOf, whereIs } from "../agents/place.ts";
import { liveAgents } from "../agents/record.ts";
import { currentFolder, findCheckout, isWithin } from "../base/checkout.ts";
import { few } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { linkStatAt } from "../base/files.ts";
import { askCommit, git, readStatus, stateIn } from "../work/git.ts";
import { trunkOf, unlandedCommits } from "../work/trunk.ts";
import { readPresent } from "../work/versions/present.ts";
import type { Spawned } from "./spawned.ts";

type Worktree = NonNullable<Spawned["worktree"]>;

function hashOfFile(path: string): string | undefined {
  const stats = linkStatAt(path);
  const content = stats?.isSymbolicLink() ? readlinkSync(path) : stats?.isFile() ? readFileSync(path) : undefined;
  return content === undefined ? undefined : createHash("sha1").update(content).digest("hex");
}

/** Copies the files of `source` that git ignores and that its `.worktreeinclude` names, in the syntax of `.gitignore`. */
function copyIncluded(source: string, { root, copied }: Worktree): void {
  if (!existsSync(join(source, ".worktreeinclude"))) return;
  const input = git(source, ["ls-files", "-z", "--others", "--ignored", "--exclude-from=.worktreeinclude"]);
  const env = { GIT_LITERAL_PATHSPECS: "0" };
  for (const path of git(source, ["check-ignore", "-z", "--stdin"], { input, env, okCode: 1 }).split("\0")) {
    const hash = path && !existsSync(join(root, path)) && hashOfFile(join(source, path));
    if (!hash) continue;
    cpSync(join(source, path), join(root, path), { verbatimSymlinks: true });
    copied[path] = hash;
  }
}

export function removeWorktree(place: Place, { root, branch }: Worktree, isForced = false): void {
  const okCode = isForced || !existsSync(root) ? 128 : 0;
  git(teamOf(place), ["worktree", "remove", ...(isForced ? ["--force"] : []), root], { okCode });
  git(teamOf(place), ["branch", "--quiet", "-D", branch], { okCode: 1 });
}

/** Makes `../REPO.NAME` on a new branch from the trunk, or else nothing. */
export function makeWorktree(place: Place, name: string): Worktree {
  const refuse = (reason: string) => new Failure(`Cannot make a worktree for ${name}: ${reason}`);
  if (!place.repository) throw refuse("this is no git repository; --here shares this folder");
  const [main, trunk] = [findCheckout(place.root)?.mainRoot ?? place.root, trunkOf(place)];
  const worktree = { root: `${main}.${name}`, branch: name, copied: {} };
  const start = trunk && askCommit(main, `refs/heads/${trunk}`);
  if (!start) throw refuse(`the trunk${trunk ? `, ${trunk}, has no commit` : " is unknown; set crosstalk.trunk"}`);
  if (existsSync(worktree.root))
    throw refuse(`"${worktree.root}" exists; resume or stop ${name}, or choose another name`);
  if (askCommit(main, `refs/heads/${name}`)) throw refuse("a branch has that name; choose another");
  try {
    git(main, ["worktree", "add", "--quiet", "-b", name, worktree.root, start]);
    copyIncluded(main, worktree);
  } catch (error) {
    removeWorktree(place, worktree, true);
    throw error;
  }
  return worktree;
}

/** What the checkout holds that git has no copy of. Ignored folders are a tool's, but for what was edited in them. */
function whyUnsaved({ root, copied }: Worktree): string | undefined {
  const status = readStatus(root);
  const uncommitted = [...status.states].flatMap(([path, { kind }]) => (kind === "ignored" ? [] : path));
  if (uncommitted.length > 0) return `it has uncommitted files: ${few(uncommitted)}`;
  const written = readPresent(whereIs(root)).files.flatMap(({ path }) => (stateIn(status, path) ? path : []));
  const ignored = new Set([...status.states.keys(), ...Object.keys(copied), ...written]);
  const edited = [...ignored].filter((path) => (hashOfFile(join(root, path)) ?? copied[path]) !== copied[path]);
  return edited.length > 0 ? `it has ignored files that were edited: ${few(edited)}` : undefined;
}

/** Why `worktree` and its branch must stay, if they must. */
export function whyKept(place: Place, worktree: Worktree): string | undefined {
  const { root, branch } = worktree;
  const others = liveAgents().filter(({ cwd }) => isWithin(cwd, root));
  if (others.length > 0) return `${few(others.map(({ name }) => name))} is at work in it`;
  if (isWithin(currentFolder(), root)) return "your shell is in it";
  const [trunk, isThere] = [trunkOf(place), existsSync(root)];
  // The agent may have left its branch for another, or for none.
  const onBranch = ["rev-list", "--ignore-missing", `refs/heads/${branch}`, `^refs/heads/${trunk}`, "--"];
  const isAhead = git(teamOf(place), onBranch) !== "" || (isThere && unlandedCommits({ ...place, root }).length > 0);
  return (isThere && whyUnsaved(worktree)) || (isAhead ? "it has unlanded commits, which the trunk lacks" : undefined);
}
