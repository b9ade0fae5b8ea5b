/** The siblings' uncommitted files that a git command or an `rm` would discard, move or tidy up. */
import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { realPath } from "../../base/checkout.ts";
import { covers, expandBraces } from "../../base/glob.ts";
import type { Run } from "../../base/shell-runs.ts";
import { UNKNOWN } from "../../base/shell-syntax.ts";
import { type Place, placeOf } from "../../watch-hooks/roster.ts";
import { askBranch, askCommit, git } from "../git.ts";
import { isAtOrBelow, type Line, readArguments, scopeOf } from "../git-arguments.ts";
import type { GitCall } from "../git-calls.ts";
import { worktreeRoots } from "../git-files.ts";
import type { GuardedCall } from "./call.ts";
import { type Facts, type Harm, type Hazard, hazardsOf, lineOf, reaches } from "./git-hazards.ts";
import { readInventory, type Work } from "./inventory.ts";
import { MAX_PATH_LENGTH } from "./targets.ts";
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
  narrow: {
    verb: "leave out the folder of",
    instead: "take a checkout of your own: git worktree add ../NAME -b BRANCH",
  },
  move: { verb: "move", instead: "move those files once they are committed" },
};

function harmOf(harm: Harm): Pick<Threat, "harm" | "instead"> {
  return { harm: `${HARMS[harm].verb} % uncommitted work`, instead: HARMS[harm].instead };
}

/** Asks git what a `clean` would remove. Only options that are known to select files are passed on. */
export function cleanedBy({ has, valuesOf, paths }: Line, cwd: string, root: string): string[] | undefined {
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

function factsAt({ settings }: GuardedCall, here: Place, cwd: string): Facts {
  const root = here.repo_key;
  const isEdited = (file: string) => readInventory(settings, here).files.some(({ path }) => join(root, path) === file);
  const cleaned = new Map<Line, string[] | undefined>();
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
export function worktreesNamed(guarded: GuardedCall, name: string, here: Place, cwd: string): Place[] {
  const isNamed = (root: string) =>
    name.includes(UNKNOWN) ? guarded.isWary : root.endsWith(`/${name}`) || root === realPath(resolve(cwd, name));
  const places = (here.repository ? worktreeRoots(here.repository) : []).filter(isNamed).map(placeOf);
  return places.filter(({ git_dir, repository }) => git_dir !== repository);
}

/** The siblings' files at `place` that `isNamed` picks and `isReached` confirms. Git is asked only if the first picks any. */
function stakesAt(
  guarded: GuardedCall,
  place: Place,
  isNamed: (path: string) => boolean,
  isReached: (work: Work) => boolean,
) {
  const holdersOf = ({ editors }: Work) => editors.flatMap((editor) => guarded.holderOf(editor) ?? []);
  return guarded
    .workAt(place, (work) => holdersOf(work).length > 0 && isNamed(work.path))
    .filter(isReached)
    .flatMap((work) => holdersOf(work).map((holder) => ({ holder, what: work.path })));
}

function stakesOf(guarded: GuardedCall, hazard: Hazard, place: Place, cwd: string): Threat["stakes"] {
  const isNamed = scopeOf(hazard.paths, cwd, place.repo_key, guarded.isWary);
  return stakesAt(
    guarded,
    place,
    isNamed,
    ({ path, state }) => state !== undefined && reaches(hazard, state) && !hazard.spares?.(path),
  );
}

export function threatToFiles(guarded: GuardedCall, call: GitCall, here: Place): Threat | undefined {
  if (!lineOf(call) || (call.subcommand !== "worktree" && !guarded.mayHoldWork(here))) return undefined;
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
    };
  }
  return undefined;
}

/** The absolute paths and globs that `run` deletes, if it is an `rm`. One that is not known is `UNKNOWN`. */
export function removedBy({ program, args, cwd, isAstray }: Run) {
  const line = readArguments(program === "rm" || program === "unlink" ? args : [], []);
  const isRecursive = line.has("-r", "-R", "--recursive");
  return (line.has("--help") ? [] : line.paths.filter(({ text }) => text !== "" && !/(^|\/)\.\.?\/?$/.test(text))).map(
    ({ text, isGlob }) => {
      const isUnsure = text.includes(UNKNOWN) || text.length > MAX_PATH_LENGTH || (isAstray && !text.startsWith("/"));
      const file = resolve(cwd, isUnsure ? "" : text);
      // A symlink itself is removed, not what it leads to.
      return { file: isUnsure ? UNKNOWN : join(realPath(dirname(file)), basename(file)), isGlob, isRecursive };
    },
  );
}

export function threatOfRemoval(guarded: GuardedCall, run: Run): Threat | undefined {
  const targets = removedBy(run);
  const folders = new Set(targets.map(({ file }) => (file === UNKNOWN ? run.cwd : dirname(file))));
  const inCheckout = (place: Place) => (place.repository ? place : guarded.self());
  const places = new Map(
    [...folders].map((folder) => inCheckout(placeOf(folder))).map((place) => [place.repo_key, place]),
  );
  const stakes = [...places.values()].flatMap((place) => {
    const takes = ({ file, isGlob, isRecursive }: (typeof targets)[number], path: string) => {
      if (file === UNKNOWN) return guarded.isWary;
      const spec = relative(place.repo_key, file);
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
      ({ seen }) => seen?.mode !== 0,
    );
  });
  return stakes.length > 0
    ? { command: run.program, isOverridden: run.isOverridden, stakes, ...harmOf("delete") }
    : undefined;
}
