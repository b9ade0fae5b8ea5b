/** `lost` and `restore`: lists what is kept, and finds the versions that the typed words mean. */

import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { forCaller, whoAmI } from "../../agents/client.ts";
import { homePath } from "../../agents/home.ts";
import { type Place, whereIs } from "../../agents/place.ts";
import { currentFolder, realPath } from "../../base/checkout.ts";
import { counted, oneLine, table } from "../../base/display.ts";
import { eachReporting, Failure, type Log, quietly } from "../../base/errors.ts";
import { whyUnwritable } from "../../base/files.ts";
import { groupBy } from "../../base/group.ts";
import { print, printDiagnostic, printJson, warn } from "../../base/output.ts";
import { formatAge, pastTime, SECOND, timestamp } from "../../base/time.ts";
import { git } from "../git.ts";
import { keepsCopies, workSettingProblems } from "../notes.ts";
import { hasCopy } from "./copies.ts";
import { checkoutFoldersIn, listWorkFolders, newVersion, readVersions, type Version, workFolder } from "./log.ts";
import { blameOf, type Loss, listLosses, ownerOfLoss } from "./losses.ts";
import { catchUp } from "./observe.ts";
import { folderForGit, listPresents, placeOfFolder } from "./present.ts";
import { forgetVersions, pruneIfDue } from "./prune.ts";
import { diffOfKept, type Kept, restoreVersions, writeOut } from "./restore.ts";

type Store = ReturnType<typeof openStore>;

/**
 * Records what has happened since the last hook, here and in the other worktrees, which may have been removed. `works` are
 * the repositories that count: outside git, all. `losses` include those that could not be written down, as `report` hears.
 */
function openStore(env: NodeJS.ProcessEnv, report: Log = () => {}) {
  const here = whereIs(currentFolder());
  const works = here.repository ? [workFolder(here)] : listWorkFolders();
  workSettingProblems(env).forEach(warn);
  const presents = works.flatMap((work) => listPresents(work));
  const unrecorded = presents.flatMap((present) =>
    catchUp(present, env, report).unrecorded.map((loss) => ({ ...loss, place: present.place })),
  );
  quietly(pruneIfDue);
  return {
    root: here.root,
    works,
    losses: new Map([...unrecorded, ...listLosses(works)].map((loss) => [loss.id, loss])),
  };
}

/** Every version in the logs, newest first. */
function listKept({ works, losses }: Store): Kept[] {
  return works.flatMap(checkoutFoldersIn).flatMap((folder) => {
    const place = placeOfFolder(folder);
    const versions = readVersions(folder);
    const restored = new Set(versions.map(({ restores }) => restores));
    const later = new Map<string, Version>();
    return versions.toReversed().flatMap((version) => {
      const next = later.get(version.path);
      if (version.kind !== "staged") later.set(version.path, version);
      const loss = losses.get(version.id);
      return place ? { place, version, next, loss, wasLost: Boolean(loss) || restored.has(version.id) } : [];
    });
  });
}

/** Whether there is something to put back, and git does not have it anyway. */
function isWork({ place, version: { kind, hash, mode } }: Kept): boolean {
  return kind !== "committed" && (mode === 0 || hasCopy(workFolder(place), hash));
}

function rowOfLoss({ place, ...loss }: Loss & { place: Place }) {
  const { id, path, at, size, hash } = loss;
  const note = hasCopy(workFolder(place), hash) ? "" : size === 0 ? " (as deleted)" : " (no copy)";
  return { id, path, checkout: place.root, owner: ownerOfLoss(loss), ...blameOf(loss.calls), at, size, note };
}

function rowOfVersion({ place, version: { id, path, at, size, mode, kind, author }, next }: Kept) {
  const where = kind === "staged" ? "it was only in git's index" : "still in place";
  const fate = next && kind !== "staged" ? blameOf(next.calls) : { by: null, how: where };
  const note = mode === 0 ? " (as deleted)" : "";
  return { id, path, checkout: place.root, owner: author?.name ?? null, ...fate, at, size, note };
}

/** @throws {Failure} If nothing is listed, and that cannot be relied on. */
export function showLosses(env: NodeJS.ProcessEnv, isAll: boolean, isJson: boolean): void {
  const problems = new Set<string>();
  const store = openStore(env, (problem) => problems.add(problem));
  const versions = isAll ? listKept(store).filter((kept) => !kept.loss && isWork(kept)) : [];
  const rows = [
    ...[...store.losses.values()].map(rowOfLoss),
    ...versions.map(rowOfVersion).sort((a, b) => b.at - a.at),
  ];
  const trouble = existsSync(homePath()) && whyUnwritable(homePath());
  if (trouble && rows.length === 0)
    throw new Failure(`Cannot tell whether work is lost, since nothing can be kept. ${trouble}`);
  for (const problem of trouble ? [trouble] : problems) warn(`More may be lost than is listed. ${problem}`);
  const cells = rows.map(({ id, at, checkout, path, note, owner, by, how }) => {
    const file = checkout === store.root ? path : join(checkout, path);
    return [id, formatAge(Date.now() - at), file + note, owner ?? "-", by ?? "-", oneLine(how, 60)];
  });
  const list = table([["ID", "AGE", "FILE", "OWNER", "BY", "HOW"], ...cells]);
  if (isJson) printJson(rows.map(({ note: _, ...row }) => ({ ...row, at: timestamp(row.at) })));
  else if (rows.length > 0)
    print(`${forCaller(whoAmI(undefined, env), "lost work", list)}\n"restore ID" puts one back.`);
  else if (!keepsCopies(env)) print("No copies are made while MW_KEEP is off.");
  else print(isAll ? "Nothing is kept to restore." : 'No work is lost. "lost --all" lists every version that is kept.');
}

/** Tests for the files that `typed` may mean: from here, or else as `lost` prints it. The last name may be a symlink's. */
function readingsOf({ root }: Store, typed: string): ((checkout: string, path: string) => boolean)[] {
  const isAt = (file: string) => (checkout: string, path: string) => `${checkout}/${path}/`.startsWith(`${file}/`);
  const here = resolve(typed);
  return typed === "" ? [] : [isAt(join(realPath(dirname(here)), basename(here))), isAt(resolve(root, typed))];
}

function notFound(action: string, typed: string, at?: number): Failure {
  const when = at === undefined ? "" : ` from ${timestamp(at)}`;
  return new Failure(
    `Cannot ${action} "${oneLine(typed)}": nothing is kept under that id or path${when}; see "lost --all"`,
  );
}

/** The first of `all` for each file. */
function firstOfEach(all: Kept[]): Kept[] {
  return [...new Map(all.toReversed().map((kept) => [`${kept.place.root}/${kept.version.path}`, kept])).values()];
}

/** What each of the files had at the time `at`. Before its first version, that is what was committed. */
function versionsAt(named: Kept[], at: number): Kept[] {
  const inFiles = named.filter(({ version }) => version.kind !== "staged");
  const before = firstOfEach(inFiles.toReversed()).flatMap(({ place, version: { id, path, base } }): Kept | [] => {
    const folder = folderForGit(place);
    const mode = base && folder && Number.parseInt(git(folder, ["ls-tree", base, "--", path], { okCode: 128 }), 8);
    return mode ? { place, version: newVersion({ path, mode, size: 0 }, { id, base, kind: "committed" }) } : [];
  });
  const earlier = inFiles.filter(({ version }) => version.at <= at);
  return firstOfEach([...earlier, ...before]).map(({ place, version, next }) => ({ place, version, next }));
}

/** The version with the id `typed`, or the latest loss of each file at that path. With none, a file's last version before this one. */
function choose(store: Store, all: Kept[], typed: string, at: number | undefined): Kept[] {
  const byId = at === undefined ? all.filter(({ version }) => version.id === typed.trim().toLowerCase()) : [];
  const candidates = readingsOf(store, typed).flatMap((isNamed) => {
    const named = all.filter(({ place, version }) => isNamed(place.root, version.path));
    if (at !== undefined) return [versionsAt(named, at)];
    const isFile = ({ place, version }: Kept) => !isNamed(place.root, dirname(version.path));
    const isReplaced = (kept: Kept) => kept.next?.calls[0]?.how !== "restore" && (kept.next || kept.version.kind);
    return [named.filter(({ loss }) => loss), named.filter((kept) => isFile(kept) && isReplaced(kept) && isWork(kept))];
  });
  const found = [byId, ...candidates].find((some) => some.length > 0);
  if (found) return firstOfEach(found);
  throw notFound("restore", typed, at);
}

export function forgetCopies(env: NodeJS.ProcessEnv, words: string[]): void {
  const store = openStore(env);
  const tests = words.map((typed) => {
    const readings = readingsOf(store, typed);
    const test = (root: string, { id, path }: Version) =>
      id === typed.trim().toLowerCase() || readings.some((isNamed) => isNamed(root, path));
    if (listKept(store).some(({ place, version }) => test(place.root, version))) return test;
    throw notFound("forget", typed);
  });
  const isNamed = (root: string, version: Version) => words.length === 0 || tests.some((test) => test(root, version));
  const count = store.works.reduce((sum, work) => sum + forgetVersions(work, isNamed), 0);
  print(`Deleted ${counted(count, "copy", "copies")}.`);
}

/** Gives the exit code: 1 if anything could not be restored, though the rest is. */
export function restoreAll(
  env: NodeJS.ProcessEnv,
  words: string[],
  { to, diff, at }: { to?: string; diff: boolean; at?: string },
): number {
  if (/^[\d. ]+$/.test(at ?? "")) throw new Failure(`Cannot use "${at}" for --at: expected a unit, as in 10m`);
  // A time in whole seconds, as `lost --json` gives them, takes in all of that second.
  const time = at === undefined ? undefined : pastTime(at, "--at") + (/:\d\d:\d\d(?!\.)/.test(at) ? SECOND - 1 : 0);
  const [store, caller] = [openStore(env), whoAmI(undefined, env)];
  const all = listKept(store);
  const chosen = firstOfEach(words.flatMap((typed) => choose(store, all, typed, time)));
  if (to !== undefined && (diff || chosen.length > 1))
    throw new Failure("Cannot use --to with --diff, or with more than one file");
  let exitCode = 0;
  function report(problem: string): void {
    printDiagnostic(`error: ${problem}`);
    exitCode = 1;
  }
  if (diff) eachReporting(chosen, (kept) => print(forCaller(caller, "lost work", diffOfKept(kept))), report);
  else if (to !== undefined && chosen[0]) {
    writeOut(chosen[0], to);
    printDiagnostic(`Wrote the copy of ${oneLine(chosen[0].version.path)} to ${oneLine(to)}.`);
  } else {
    for (const here of groupBy(chosen, ({ place }) => place.root).values()) {
      const lines = restoreVersions(here[0].place, here, caller, report);
      if (lines.length > 0) print(lines.join("\n"));
    }
  }
  return exitCode;
}
