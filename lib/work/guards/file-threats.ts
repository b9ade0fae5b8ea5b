/** What a git command or an `rm` would do to siblings' uncommitted files, their merge, their worktrees and their mail. */

import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type Place, whereIs } from "../../agents/place.ts";
import { liveAgents } from "../../agents/record.ts";
import { realPath } from "../../base/checkout.ts";
import { ignoring } from "../../base/errors.ts";
import { listDirectory } from "../../base/files.ts";
import { covers, expandBraces } from "../../base/glob.ts";
import { groupBy } from "../../base/group.ts";
import type { Run } from "../../base/shell-runs.ts";
import { MAX_PATH_LENGTH, UNKNOWN, type Word } from "../../base/shell-syntax.ts";
import { askCommit, branchAt, type FileState, git, mergeMarkOf, worktreeRoots } from "../git.ts";
import { type GitCall, type GitLine, isAtOrBelow, pathspecTest, readArguments } from "../git-calls.ts";
import { type CheckoutFacts, hazardsOf } from "./git-hazards.ts";
import type { Guard, Stake, Threat } from "./guard.ts";

/** Asks git what a `clean` would remove. Only options that are known to select files are passed on. */
function cleanedBy({ has, valuesOf, paths }: GitLine, cwd: string, root: string): string[] | undefined {
  const excluded = valuesOf("-e", "--exclude");
  const typed = paths.flatMap(({ text }) => expandBraces(text) ?? UNKNOWN);
  if (!existsSync(cwd) || [...excluded, ...typed].some((text) => text.includes(UNKNOWN))) return undefined;
  const options = [...["-d", "-x", "-X"].filter((flag) => has(flag)), ...excluded.map((glob) => `--exclude=${glob}`)];
  const env = { LC_ALL: "C", GIT_LITERAL_PATHSPECS: "0" };
  const trial = ["-c", "core.quotePath=false", "clean", "--dry-run", ...options, "--", ...typed];
  const unescaped = (name: string) => name.replace(/\\(.)/g, (_, code: string) => ({ t: "\t", n: "\n" })[code] ?? code);
  const listed = git(cwd, trial, { env, okCode: 128 }).matchAll(/^Would remove (?:"(.+)"|(.+))$/gm);
  return [...listed].map(([, quoted = "", plain]) => relative(root, join(realPath(cwd), plain ?? unescaped(quoted))));
}

/** The unread messages in the mail pools at the top of a checkout, which lie in `.NAME/loop/inbox/AGENT/`. */
function unreadMailIn(root: string): string[] {
  const below = (folder: string) =>
    (ignoring(["ENOTDIR", "EACCES"], () => listDirectory(join(root, folder))) ?? []).map((name) => join(folder, name));
  const pools = below("").filter((name) => name.startsWith(".") && name !== ".git");
  return pools
    .flatMap((name) => below(`${name}/loop/inbox`).flatMap(below))
    .filter((path) => /\/[^./][^/]*\.md$/.test(path));
}

/** The siblings that work in a checkout whose top folder `isTaken`. */
function evicted(guard: Guard, isTaken: (root: string) => boolean): Threat {
  const stakes = liveAgents().flatMap(({ id, root }) =>
    isTaken(root) && guard.sibling(id) ? { holder: guard.sibling(id), what: root } : [],
  );
  return { harm: "evict", stakes };
}

function* threatsToWorktree(
  guard: Guard,
  { has, paths: [action, named] }: GitLine,
  cwd: string,
  here: Place,
): Generator<Threat> {
  if (!named || !here.repository || (action?.text !== "remove" && action?.text !== "move")) return;
  // Git knows a worktree by its path, or by the end of that.
  const isNamed = (root: string) =>
    named.text.includes(UNKNOWN)
      ? guard.isStrict
      : root.endsWith(`/${named.text}`) || root === realPath(resolve(cwd, named.text));
  const places = worktreeRoots(here.repository)
    .filter(isNamed)
    .map((root) => whereIs(root));
  const linked = places.filter(({ git_dir, repository }) => git_dir !== repository);
  const held = action.text === "remove" ? linked.flatMap((place) => guard.heldAt(place, () => true)) : [];
  // Even unforced, git deletes the ignored files.
  yield { harm: "delete", stakes: held.filter(({ work }) => has("-f", "--force") || work.state?.kind === "ignored") };
  yield evicted(guard, (root) => linked.some((place) => place.root === root));
}

export function* threatsToFiles(guard: Guard, call: GitCall, line: GitLine, here: Place): Generator<Threat> {
  const [{ subcommand, cwd }, { root }] = [call, here];
  if (subcommand === "worktree") return yield* threatsToWorktree(guard, line, cwd, here);
  // Whatever is staged while another agent's merge waits on its conflicts becomes part of that merge, or ends it.
  const isStaging = /^(add|stage|commit|rm|mv|stash|merge|rebase|cherry-pick|revert)$/.test(subcommand);
  const merge = isStaging && mergeMarkOf(here) ? guard.presentAt(here).merge : undefined;
  const holder = merge?.agent && guard.sibling(merge.agent);
  const what = "the merge, rebase or cherry-pick that it has under way in this checkout";
  if (holder) yield { harm: "merge", stakes: [{ holder, what }] };

  const facts: CheckoutFacts = {
    branch: () => branchAt(here),
    isBranch: (name) => askCommit(root, `refs/heads/${name}`) !== undefined,
    isFile: (name) =>
      existsSync(resolve(cwd, name)) ||
      guard.heldAt(here, (path) => join(root, path) === join(realPath(cwd), name)).length > 0,
  };
  for (const { harm, reach, paths } of hazardsOf(call, facts)) {
    // Only where git has failed is a file's state unknown.
    const isReached = (state?: FileState) =>
      !state || reach.includes(state.kind) || (state.isStaged && reach.includes("staged"));
    const stakes = guard
      .heldAt(here, pathspecTest(paths, cwd, root, guard.isStrict))
      .filter(({ work }) => isReached(work.state));
    // Git takes no list of files for the commit that ends a merge, so that needs other advice.
    if (subcommand !== "clean") yield { harm: harm === "commit" && merge ? "commitMerge" : harm, stakes };
    else {
      const mail = unreadMailIn(root).map((path) => ({ what: path }));
      const cleaned = stakes.length + mail.length > 0 ? cleanedBy(line, cwd, root) : [];
      const isCleaned = (stake: Stake) => cleaned?.some((gone) => isAtOrBelow(stake.what, gone));
      yield { harm, stakes: stakes.filter((stake) => isCleaned(stake) ?? true) };
      yield { harm: "mail", stakes: mail.filter(isCleaned) };
    }
  }
}

/** `run` is an `rm` or an `unlink`. */
export function* threatsOfRemoval(guard: Guard, { args, cwd, isUnknown }: Run): Generator<Threat> {
  const { has, paths } = readArguments(args, []);
  const isRecursive = has("-r", "-R", "--recursive");
  const words = has("--help") ? [] : paths.filter(({ text }) => text !== "" && !/(^|\/)\.\.?\/?$/.test(text));
  const isKnown = ({ text }: Word) =>
    !text.includes(UNKNOWN) && text.length <= MAX_PATH_LENGTH && (!isUnknown || text.startsWith("/"));
  const takesAny = guard.isStrict && !words.every(isKnown);
  // A symlink itself is removed, not what it leads to.
  const targets = words
    .filter(isKnown)
    .map(({ text, isGlob }) => ({ file: join(realPath(dirname(resolve(cwd, text))), basename(text)), isGlob }));
  const folders = new Set([...targets.map(({ file }) => dirname(file)), ...(takesAny ? [cwd] : [])]);
  const places = [...folders].map((folder) => whereIs(folder)).map((place) => (place.repository ? place : guard.agent));
  for (const [root, [place]] of groupBy(places, (one) => one.root)) {
    const tests = targets.map(({ file, isGlob }) => removalTest(relative(root, file), isGlob, isRecursive));
    const held = guard.heldAt(place, (path) => takesAny || tests.some((takes) => takes(path)));
    yield { harm: "delete", stakes: held.filter(({ work }) => work.mode !== 0) };
  }
  const isTaken = (root: string) =>
    targets.some(({ file, isGlob }) => (isGlob ? covers(file, root.slice(1)) : isAtOrBelow(root, file)));
  if (isRecursive) yield evicted(guard, isTaken);
}

/** A test for the paths that go when `spec` is removed. Both start at the top of a checkout. */
function removalTest(spec: string, isGlob: boolean, isRecursive: boolean): (path: string) => boolean {
  return (path) => {
    const [wanted, names] = [spec.split("/"), path.split("/")];
    if (!isRecursive && names.length !== wanted.length) return false;
    // The shell's wildcards pass over hidden files.
    const isHidden = wanted.some((name, at) => /^[*?[]/.test(name) && names[at]?.startsWith("."));
    return isGlob ? !isHidden && covers(spec, path) : isAtOrBelow(path, spec);
  };
}
