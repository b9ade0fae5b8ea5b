/** What `lost` and `restore` do with the words that they are given. */
import { basename, dirname, join, resolve } from "node:path";
import { agentOfCaller, findCaller } from "../../agents/client.ts";
import { currentFolder, realPath } from "../../base/checkout.ts";
import { counted, fenced, oneLine, table } from "../../base/display.ts";
import { eachReporting, Failure } from "../../base/errors.ts";
import { print, printDiagnostic, printJson, warn } from "../../base/output.ts";
import { formatAge } from "../../base/time.ts";
import { nameOf, placeOf, readRoster } from "../../watch-hooks/roster.ts";
import { attempt, readSettings, type Settings } from "../../watch-hooks/settings.ts";
import { allInventories, listInventories } from "../guards/inventory.ts";
import { workRecordsOf } from "../guards/work-records.ts";
import { catchUp } from "./look.ts";
import { hasExpired, type Loss, listLosses, listRestorable, lossJson } from "./losses.ts";
import { forget, pruneIfDue } from "./prune.ts";
import { diffOf, RESTORE, restore, writeOut } from "./restore.ts";

interface Scope {
  settings: Settings;
  /** The top of the checkout, and its repository. Outside git every repository counts. */
  root: string;
  team: string | undefined;
}

function scopeOf(env: NodeJS.ProcessEnv): Scope {
  const [settings, place] = [readSettings(env), placeOf(currentFolder())];
  settings.problems.forEach(warn);
  // A sandbox may let this command read the store and not write it.
  attempt(settings, () => catchUp(settings, place));
  attempt(settings, () => pruneIfDue(settings));
  return { settings, root: place.repo_key, team: place.repository ?? undefined };
}

/** Tests for the files that `typed` may mean: from here, or else as `lost` prints it. The last name may be a symlink's. */
function readingsOf({ root }: Scope, typed: string): ((checkout: string, path: string) => boolean)[] {
  const isAt = (file: string) => (checkout: string, path: string) => `${join(checkout, path)}/`.startsWith(`${file}/`);
  const here = resolve(typed);
  return [isAt(join(realPath(dirname(here)), basename(here))), isAt(resolve(root, typed))];
}

function findById(all: Loss[], typed: string): Loss[] {
  return all.filter(({ id }) => id === typed.trim().toLowerCase());
}

function notFound(action: string, typed: string): Failure {
  return new Failure(`Cannot ${action} "${oneLine(typed)}": nothing is kept under that id or path; see "lost --all"`);
}

/** The one loss with the id `typed`, or the latest of each file at that path. With none, a file's latest lighter change. */
function choose(scope: Scope, typed: string): Loss[] {
  const [open, changes] = [listLosses(scope.settings), listLosses(scope.settings, undefined, "changes")];
  const lighter = changes.filter(({ how }) => !how.startsWith(`${RESTORE} `));
  const candidates = (typed === "" ? [] : readingsOf(scope, typed)).flatMap((isNamed) => [
    open.filter(({ checkout, path }) => isNamed(checkout, path)),
    lighter.filter(({ checkout, path }) => isNamed(checkout, path) && !isNamed(checkout, dirname(path))),
  ]);
  const found = [findById([...open, ...changes], typed), ...candidates].find((losses) => losses.length > 0);
  if (!found) throw notFound("restore", typed);
  return [...new Map(found.toReversed().map((loss) => [join(loss.checkout, loss.path), loss])).values()];
}

export async function showLosses(env: NodeJS.ProcessEnv, isAll: boolean, isJson: boolean): Promise<void> {
  const { settings, root, team } = scopeOf(env);
  const losses = (isAll ? listRestorable : listLosses)(settings, team).filter((loss) => !hasExpired(settings, loss));
  if (isJson) return printJson(losses.map(lossJson));
  if (losses.length === 0)
    return print(isAll ? "Nothing is kept to restore." : 'No work is lost. "lost --all" also lists lighter changes.');
  const rows = losses.map(({ id, at, checkout, path, owner, by, how, content, mode }) => [
    id,
    formatAge(Date.now() - at),
    `${checkout === root ? path : join(checkout, path)}${mode === 0 ? " (as deleted)" : content ? "" : " (no copy)"}`,
    owner ?? "-",
    by ?? "-",
    oneLine(how, 60),
  ]);
  const list = table([["ID", "AGE", "FILE", "OWNER", "BY", "HOW"], ...rows]);
  print(`${(await findCaller(env)) ? fenced("lost work", list) : list}\n"restore ID" puts one back.`);
}

export function forgetCopies(env: NodeJS.ProcessEnv, words: string[]): void {
  const scope = scopeOf(env);
  const { settings, team } = scope;
  const all = listRestorable(settings);
  const inventories = team
    ? listInventories(workRecordsOf(settings, { repo_key: scope.root, repository: team }))
    : allInventories(settings);
  const tests = words.flatMap((typed) =>
    typed === "" || findById(all, typed).length > 0 ? [] : readingsOf(scope, typed),
  );
  const isNamed = (checkout: string, path: string) =>
    words.length === 0 ? inventories.some(({ root }) => root === checkout) : tests.some((test) => test(checkout, path));
  const isKnown = (typed: string) =>
    findById(all, typed).length > 0 ||
    (typed !== "" &&
      readingsOf(scope, typed).some(
        (test) =>
          all.some(({ checkout, path }) => test(checkout, path)) ||
          inventories.some(({ root, files, settled }) => [...files, ...settled].some(({ path }) => test(root, path))),
      ));
  const unknown = words.find((typed) => !isKnown(typed));
  if (unknown !== undefined) throw notFound("forget", unknown);
  const chosen = words.length === 0 ? listRestorable(settings, team) : words.flatMap((typed) => findById(all, typed));
  const count = forget(settings, [...chosen, ...all.filter(({ checkout, path }) => isNamed(checkout, path))], isNamed);
  print(`Deleted ${counted(count, "copy", "copies")}.`);
}

/** Gives the exit code: 1 if anything could not be restored, though the rest is. */
export async function restoreAll(
  env: NodeJS.ProcessEnv,
  words: string[],
  { to, diff }: { to?: string; diff: boolean },
): Promise<number> {
  const scope = scopeOf(env);
  const { settings } = scope;
  const losses = words.flatMap((typed) => choose(scope, typed));
  if (to !== undefined && (diff || losses.length > 1))
    throw new Failure("Cannot use --to with --diff, or with more than one file");
  const caller = await findCaller(env);
  const agent = caller && agentOfCaller(caller);
  const by = agent ? (agent.name ?? nameOf(agent.id, readRoster(settings))) : null;
  const done = eachReporting(
    losses,
    (loss) => {
      if (diff) return print(caller ? fenced("lost work", diffOf(settings, loss)) : diffOf(settings, loss));
      if (to === undefined) return print(restore(settings, loss, by));
      writeOut(settings, loss, to);
      printDiagnostic(`Wrote the copy of ${oneLine(loss.path)} to ${oneLine(to)}.`);
    },
    (problem) => printDiagnostic(`error: ${problem}`),
  );
  return done.length === losses.length ? 0 : 1;
}
