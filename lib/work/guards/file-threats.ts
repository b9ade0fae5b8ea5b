/** The siblings' uncommitted files that a git command or an `rm` would discard, move or tidy up. */

import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { type Place, whereIs } from "../../agents/place.ts";
import { liveAgents } from "../../agents/record.ts";
import { realPath } from "../../base/checkout.ts";
import { ignoring } from "../../base/errors.ts";
import { listDirectory } from "../../base/files.ts";
import { covers, expandBraces } from "../../base/glob.ts";
import { shellWord } from "../../base/launch.ts";
import type { Run } from "../../base/shell-runs.ts";
import { UNKNOWN } from "../../base/shell-syntax.ts";
import { askBranch, askCommit, git, mergeMarkOf, worktreeRoots } from "../git.ts";
import { type GitCall, type GitLine, isAtOrBelow, pathspecTest, readArguments } from "../git-calls.ts";
import { MAX_PATH_LENGTH } from "../versions/calls.ts";
import type { Work } from "../versions/present.ts";
import type { GuardedCall } from "./call.ts";
import { type CheckoutFacts, gitLineOf, type Harm, type Hazard, hazardsOf, reaches } from "./git-hazards.ts";
import type { Threat } from "./threat.ts";

const HARMS: Record<Harm, { verb: string; instead: string }> = {
  discard: { verb: "discard", instead: "restore only your own files, by name: git restore -- FILE..." },
  stash: { verb: "stash away", instead: "stash only your own files, by name: git stash push -- FILE..." },
  delete: { verb: "delete", instead: "remove only your own files, by name" },
  stage: { verb: "stage", instead: "stage only your own files, by name: git add -- FILE..." },
  commit: { verb: "commit", instead: "commit only your own files, by name: git commit -m MESSAGE -- FILE..." },
  switch: {
    verb: "switch the branch under",
    instead: "take a checkout of your own: git worktree add ../NAME -b BRANCH",
  },

  move: { verb: "move", instead: "move those files once they are committed" },
};

function harmOf(harm: Harm): Pick<Threat, "harm" | "instead"> {
  return { harm: `${HARMS[harm].verb} % uncommitted work`, instead: HARMS[harm].instead };
}

/** Asks git what a `clean` would remove. Only options that are known to select files are passed on. */
function cleanedBy({ has, valuesOf, paths }: GitLine, cwd: string, root: string): string[] | undefined {
  const [excluded, typed] = [valuesOf("-e", "--exclude"), paths.flatMap(({ text }) => expandBraces(text) ?? UNKNOWN)];
  if (!existsSync(cwd) || [...excluded, ...typed].some((text) => text.includes(UNKNOWN))) return undefined;
  const options = [
    ...["-d", "-x", "-X"].filter((option) => has(option)),
    ...excluded.map((glob) => `--exclude=${glob}`),
  ];
  const env = { LC_ALL: "C", GIT_LITERAL_PATHSPECS: "0" };
  const output = git(cwd, ["-c", "core.quotePath=false", "clean", "--dry-run", ...options, "--", ...typed], {
    env,
    okCode: 128,
  });
  const unquoted = (name: string) =>
    name.startsWith('"')
      ? name.slice(1, -1).replace(/\\(.)/g, (_, code) => ({ t: "\t", n: "\n" })[code as string] ?? code)
      : name;
  return [...output.matchAll(/^Would remove (.+)$/gm)].map(([, name = ""]) =>
    relative(root, join(realPath(cwd), unquoted(name))),
  );
}

function factsAt(guarded: GuardedCall, here: Place, cwd: string): CheckoutFacts {
  const root = here.root;
  const isEdited = (file: string) => guarded.workAt(here, ({ path }) => join(root, path) === file).length > 0;
  const cleaned = new Map<GitLine, string[] | undefined>();
  return {
    branch: () => askBranch(root),
    isBranch: (name) => askCommit(root, `refs/heads/${name}`) !== undefined,
    isFile: (name) => existsSync(resolve(cwd, name)) || isEdited(join(realPath(cwd), name)),
    cleaned(line) {
      if (!cleaned.has(line)) cleaned.set(line, cleanedBy(line, cwd, root));
      return cleaned.get(line);
    },
  };
}

/** The linked worktrees that `name` may mean. Git knows one by its path, or by the end of that. */
function worktreesNamed(guarded: GuardedCall, name: string, here: Place, cwd: string): Place[] {
  const isNamed = (root: string) =>
    name.includes(UNKNOWN) ? guarded.isStrict : root.endsWith(`/${name}`) || root === realPath(resolve(cwd, name));
  const places = (here.repository ? worktreeRoots(here.repository) : []).filter(isNamed).map((root) => whereIs(root));
  return places.filter(({ git_dir, repository }) => git_dir !== repository);
}

/** The siblings' files at `place` that `isNamed` picks and `isReached` confirms. Git is asked only if the first picks any. */
function stakesAt(
  guarded: GuardedCall,
  place: Place,
  isNamed: (path: string) => boolean,
  isReached: (work: Work) => boolean,
) {
  const holdersOf = ({ authors }: Work) => authors.flatMap((editor) => guarded.holderOf(editor) ?? []);
  return guarded
    .workAt(place, (work) => holdersOf(work).length > 0 && isNamed(work.path))
    .filter(isReached)
    .flatMap((work) => holdersOf(work).map((holder) => ({ holder, what: work.path })));
}

function stakesOf(guarded: GuardedCall, hazard: Hazard, place: Place, cwd: string): Threat["stakes"] {
  const isNamed = pathspecTest(hazard.paths, cwd, place.root, guarded.isStrict);
  return stakesAt(
    guarded,
    place,
    isNamed,
    ({ path, state }) => state !== undefined && reaches(hazard, state) && !hazard.spares?.(path),
  );
}

export function threatToFiles(guarded: GuardedCall, call: GitCall, here: Place): Threat | undefined {
  if (!gitLineOf(call) || (call.subcommand !== "worktree" && !guarded.mayHoldWork(here))) return undefined;
  for (const hazard of hazardsOf(call, factsAt(guarded, here, call.cwd))) {
    const places = hazard.worktree === undefined ? [here] : worktreesNamed(guarded, hazard.worktree, here, call.cwd);
    const stakes = places.flatMap((place) => stakesOf(guarded, hazard, place, call.cwd));
    if (stakes.length === 0) continue;
    const isAutostash = hazard.harm === "stash" && call.subcommand !== "stash";
    return {
      command: `git ${call.subcommand}`,
      isOverridden: call.isOverridden,
      stakes,
      ...harmOf(hazard.harm),
      ...(isAutostash && { instead: "pass --no-autostash, and git will refuse to touch that work" }),
      // Git takes no list of files for the commit that ends a merge.
      ...(hazard.harm === "commit" &&
        guarded.presentAt(here).merge && {
          instead: "unstage those files, then try again: git restore --staged -- FILE...",
        }),
    };
  }
  return undefined;
}

/** Whatever is staged while another agent's merge waits on its conflicts becomes part of that merge, or ends it. */
export function threatToMerge(guarded: GuardedCall, call: GitCall, here: Place): Threat | undefined {
  const isStaging =
    /^(add|stage|commit|rm|mv|stash|merge|rebase|cherry-pick|revert)$/.test(call.subcommand) && gitLineOf(call);
  const agent = isStaging && mergeMarkOf(here) && guarded.presentAt(here).merge?.agent;
  const holder = agent && guarded.sibling(agent);
  if (!holder) return undefined;
  return {
    command: `git ${call.subcommand}`,
    isOverridden: call.isOverridden,
    harm: "change % unfinished merge",
    instead: "go on editing, and stage and commit once that merge is committed",
    stakes: [{ holder, what: "the merge, rebase or cherry-pick that it has under way in this checkout" }],
  };
}

/** The absolute paths and globs that `run` deletes, if it is an `rm`. One that is not known is `UNKNOWN`. */
function removedBy({ program, args, cwd, isUnknown }: Run) {
  const line = readArguments(program === "rm" || program === "unlink" ? args : [], []);
  const isRecursive = line.has("-r", "-R", "--recursive");
  return (line.has("--help") ? [] : line.paths.filter(({ text }) => text !== "" && !/(^|\/)\.\.?\/?$/.test(text))).map(
    ({ text, isGlob }) => {
      const isUnsure = text.includes(UNKNOWN) || text.length > MAX_PATH_LENGTH || (isUnknown && !text.startsWith("/"));
      const file = resolve(cwd, isUnsure ? "" : text);
      // A symlink itself is removed, not what it leads to.
      return { file: isUnsure ? UNKNOWN : join(realPath(dirname(file)), basename(file)), isGlob, isRecursive };
    },
  );
}

export function threatOfRemoval(guarded: GuardedCall, run: Run): Threat | undefined {
  const targets = removedBy(run);
  const folders = new Set(targets.map(({ file }) => (file === UNKNOWN ? run.cwd : dirname(file))));
  const inCheckout = (place: Place) => (place.repository ? place : guarded.agent);
  const places = new Map([...folders].map((folder) => inCheckout(whereIs(folder))).map((place) => [place.root, place]));
  const stakes = [...places.values()].flatMap((place) => {
    const takes = ({ file, isGlob, isRecursive }: (typeof targets)[number], path: string) => {
      if (file === UNKNOWN) return guarded.isStrict;
      const spec = relative(place.root, file);
      const [wanted, names] = [spec.split("/"), path.split("/")];
      if (!isRecursive && names.length !== wanted.length) return false;
      // The shell's wildcards pass over hidden files.
      const isHidden = wanted.some((name, at) => /^[*?[]/.test(name) && names[at]?.startsWith("."));
      return isGlob ? !isHidden && covers(spec, path) : isAtOrBelow(path, spec);
    };
    return stakesAt(
      guarded,
      place,
      (path) => targets.some((target) => takes(target, path)),
      ({ mode }) => mode !== 0,
    );
  });
  return stakes.length > 0
    ? { command: run.program, isOverridden: run.isOverridden, stakes, ...harmOf("delete") }
    : undefined;
}

// Commands that would take away the worktree in which a session works, or the pool that holds its mail.

function evicting(
  guarded: GuardedCall,
  command: string,
  isOverridden: boolean,
  isTaken: (root: string) => boolean,
): Threat | undefined {
  const stakes = liveAgents()
    .filter(({ root }) => isTaken(root))
    .flatMap(({ id, root }) => {
      const holder = guarded.sibling(id);
      return holder ? { holder, what: root } : [];
    });
  const instead = "wait until that session has ended or moved on";
  return stakes.length > 0 ? { command, isOverridden, harm: "take away % working folder", instead, stakes } : undefined;
}

export function threatToWorktree(guarded: GuardedCall, call: GitCall, here: Place): Threat | undefined {
  const [action, name] = (call.subcommand === "worktree" && gitLineOf(call)?.paths) || [];
  if (!name || (action?.text !== "remove" && action?.text !== "move")) return undefined;
  const roots = worktreesNamed(guarded, name.text, here, call.cwd).map(({ root }) => root);
  return evicting(guarded, "git worktree", call.isOverridden, (root) => roots.includes(root));
}

export function threatOfRemovingWorktree(guarded: GuardedCall, run: Run): Threat | undefined {
  const folders = removedBy(run).filter(({ isRecursive }) => isRecursive);
  const isTaken = (root: string) =>
    folders.some(({ file, isGlob }) => (isGlob ? covers(file, root.slice(1)) : isAtOrBelow(root, file)));
  return folders.length > 0 ? evicting(guarded, run.program, run.isOverridden, isTaken) : undefined;
}

/** The unread messages in the mail pools at the top of a checkout, which lie in `.NAME/loop/inbox/AGENT/`. */
function unreadMailIn(root: string): string[] {
  const below = (folder: string) =>
    (ignoring(["ENOTDIR", "EACCES"], () => listDirectory(join(root, folder))) ?? []).map((name) => join(folder, name));
  const inboxes = below("").flatMap((name) =>
    name.startsWith(".") && name !== ".git" ? below(`${name}/loop/inbox`) : [],
  );
  return inboxes.flatMap(below).filter((path) => /\/[^./][^/]*\.md$/.test(path));
}

export function threatToMail(call: GitCall, { root }: Place): Threat | undefined {
  const line = call.subcommand === "clean" ? gitLineOf(call) : undefined;
  const mail = line?.has("-f", "--force") && !line.has("-n") ? unreadMailIn(root) : [];
  const cleaned = (line && mail.length > 0 && cleanedBy(line, call.cwd, root)) || [];
  const stakes = mail.filter((path) => cleaned.some((gone) => isAtOrBelow(path, gone))).map((what) => ({ what }));
  const instead = `name the folders to clean, or spare the pool with -e ${shellWord(stakes[0]?.what.split("/")[0] ?? "")}`;
  return stakes.length > 0
    ? { command: "git clean", isOverridden: call.isOverridden, harm: "delete agents' unread mail", instead, stakes }
    : undefined;
}
