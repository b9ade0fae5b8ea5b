/** One look at a checkout: finds what has changed since the last, copies it, and appends it to the log. It judges nothing. */

import { existsSync } from "node:fs";
import { foldersUpFrom } from "../../base/checkout.ts";
import { groupBy } from "../../base/group.ts";
import { MINUTE, SECOND } from "../../base/time.ts";
import { type GitStatus, MAX_PATHSPECS, readObjects, readStatus, stateIn, timeLeft } from "../git.ts";
import { aimsAt, type Call, makerAmong } from "./calls.ts";
import {
  contentOf,
  hasChanged,
  hasCopy,
  hashOfContent,
  identityOf,
  MAX_COPY_BYTES,
  stampOfFile,
  statOf,
} from "./copies.ts";
import { newVersion, newVersionId, type Version, witnessOf, workFolder } from "./log.ts";
import { CLOCK_SLACK_MS, callsOpenAt, isRemovedCheckout, type Present, type Stat, type Work } from "./present.ts";
import type { Keeper } from "./prune.ts";

/** A folder with more untracked files than this is one that should have been ignored. */
const CROWDED_FOLDER = 5000;
const MAX_FILES = 20_000;
/** After this long the rest waits for the next look, since a client may be waiting for this one. */
const BUDGET_MS = 3 * SECOND;

export interface Question {
  /** Look only at these files. Default: at every known one. */
  paths?: string[];
  /** Ask git, and so find new files. It is asked in any case about a known file that may have been harmed. */
  asksGit?: boolean;
  /** The calls that have ended just now. */
  ending?: Call[];
}

/** A file that is not as the last look left it. */
export interface Change {
  path: string;
  before?: Work;
  now: Stat & { hash?: string };
  /** Absent if it is no uncommitted work any more: it is as committed, or was untracked and has gone. */
  after?: Work;
  at: number;
  /** The calls that were open when it changed, and the one whose work it is. */
  calls: Call[];
  maker?: Call;
}

export interface Findings {
  changes: Change[];
  /** What the caller is to append to the log. */
  versions: Version[];
  /** What git said, if it was asked. */
  status?: GitStatus;
  /** The files and folders of which no copy can be kept. */
  unkept: string[];
  /** Time ran out before every file was copied. */
  isUnfinished: boolean;
}

/** When `path` last changed, by our clock. One that was deleted, or moved with its folder, shows that only in a folder's time. */
export function timeOfChange({ place, skew = 0, looked_at }: Present, path: string, exists = true): number {
  const times: number[] = [];
  for (const at of foldersUpFrom(`/${path}`)) {
    const stats = statOf(place.root + at);
    if (stats && (at !== "/" || times.length === 0)) times.push(stats.ctimeMs - skew);
    if (stats && (!exists || looked_at === 0 || stats.ctimeMs - skew >= looked_at - CLOCK_SLACK_MS)) break;
  }
  return times.length > 0 ? Math.min(Date.now(), Math.max(...times)) : Date.now();
}

/** What git says. Outside git, or once the checkout is removed, the known files count for as long as they are there. */
function askGit({ place, head }: Present, known: Map<string, Work>, paths: string[] | undefined): GitStatus {
  if (place.git_dir && existsSync(place.git_dir) && !isRemovedCheckout(place)) return readStatus(place.root, paths);
  const there = [...known.keys(), ...(paths ?? [])].filter((path) => stampOfFile(`${place.root}/${path}`).mode !== 0);
  return { head, states: new Map(there.map((path) => [path, { kind: "untracked", isStaged: false }])) };
}

/** Of the new `untracked` files, those that there is `room` for, and the crowded folders that are left out. */
function withoutCrowds(untracked: string[], room: number): { followed: string[]; unkept: string[] } {
  const crowded: string[] = [];
  let left = untracked;
  const deepest = left.reduce((most, path) => Math.max(most, path.split("/").length - 1), 0);
  // Deepest first, so that the rest of a folder is not left out for the crowd within it.
  for (let depth = deepest; depth > 0 && left.length > CROWDED_FOLDER; depth--) {
    const top = new RegExp(`^([^/]*/){${depth}}`);
    const groups = groupBy(left, (path) => top.exec(path)?.[0]);
    crowded.push(...[...groups].flatMap(([folder, paths]) => (folder && paths.length > CROWDED_FOLDER ? folder : [])));
    left = left.filter((path) => !crowded.some((folder) => path.startsWith(folder)));
  }
  const rest = left.length > room ? [`${left.length - room} more new files`] : [];
  return { followed: left.slice(0, room), unkept: [...crowded, ...rest] };
}

/** The files that git lists and no look has seen, as far as they are to be followed, and what is left out. */
function findNew({ place: { root }, files }: Present, known: Map<string, Work>, { states }: GitStatus) {
  const fresh = groupBy(
    [...states.keys()].filter((path) => !path.endsWith("/") && !known.has(path)),
    (path) => states.get(path)?.kind,
  );
  // Git lists no ignored file as work, so one that has been moved is known only by being the same file.
  const isGone = ({ by_tool, path, state }: Work) => by_tool && state?.kind !== "tracked" && !statOf(`${root}/${path}`);
  const gone = new Set(fresh.has("ignored") ? files.filter(isGone).map(identityOf) : []);
  const moved =
    fresh.get("ignored")?.filter((path) => gone.size > 0 && gone.has(identityOf(stampOfFile(`${root}/${path}`)))) ?? [];
  const { followed, unkept } = withoutCrowds(fresh.get("untracked") ?? [], Math.max(0, MAX_FILES - known.size));
  return { paths: [...moved, ...(fresh.get("tracked") ?? []), ...followed], moved, unkept };
}

function versionOfChange({ path, now, after, at, calls, maker }: Change, base: string | undefined): Version {
  const seen_at = Date.now() - at > MINUTE ? Date.now() : undefined;
  const author = maker && { agent: maker.agent, name: maker.name };
  const fate = after ? { id: after.id } : { kind: "committed" as const };
  return newVersion({ path, ...now }, { at, seen_at, base, calls: calls.map(witnessOf), author, ...fate });
}

/** Keeps the versions that only git's index has of the `staged` files. */
function keepStaged({ place, head }: Present, staged: Work[], keeper: Keeper): Version[] {
  const entries = staged.flatMap(({ path, state }) => (state?.only_staged ? { path, ...state.only_staged } : []));
  const ids = entries.map(({ id }) => id);
  const objects = readObjects(place.root, ids);
  return entries.flatMap(({ path, id, mode }) => {
    const bytes = objects.get(id);
    const hash = bytes && bytes.length <= MAX_COPY_BYTES && hashOfContent(bytes);
    // Mostly it is a version that the file itself has had.
    if (!hash || hasCopy(workFolder(place), hash) || !keeper.put(hash, bytes)) return [];
    return newVersion({ path, hash, mode, size: bytes.length }, { base: head, kind: "staged" });
  });
}

/** Brings `present` up to date, but for the authors of what has changed. With no `keeper` it copies nothing. */
export function look(
  present: Present,
  { paths, asksGit, ending = [] }: Question,
  keeper: Keeper | undefined,
): Findings {
  const { root } = present.place;
  const startedAt = Date.now();
  const known = new Map(present.files.map((work) => [work.path, work]));
  const isOthers = ({ authors }: Work) => authors.some(({ agent }) => !ending.some((call) => call.agent === agent));
  const mayBeHarmed = (work: Work) => hasChanged(root, work) && (isOthers(work) || !statOf(`${root}/${work.path}`));
  const isWhole = paths ? asksGit && paths.length > MAX_PATHSPECS : asksGit || present.files.some(mayBeHarmed);
  const status = isWhole || asksGit ? askGit(present, known, isWhole ? undefined : paths) : undefined;
  const { paths: fresh = [], moved = [], unkept = [] } = status ? findNew(present, known, status) : {};
  if (status) present.head = status.head;

  const changes: Change[] = [];
  const staged: Work[] = [];
  const deadline = performance.now() + timeLeft(BUDGET_MS);
  const unlooked = present.calls.filter(({ ended_at = Infinity }) => ended_at > present.looked_at);
  const current = present.calls.filter((call) => !call.ended_at || ending.includes(call));
  let isUnfinished = false;

  function keep(path: string, stat: Stat): Pick<Work, "hash" | "no_copy"> {
    const bytes = contentOf(`${root}/${path}`, stat);
    const hash = bytes && hashOfContent(bytes);
    const isKept = !keeper || stat.mode === 0 || (hash && keeper.put(hash, bytes));
    if (!isKept) unkept.push(path);
    return { hash, no_copy: (keeper && isKept) || !hash ? undefined : "failed" };
  }

  /** The calls that may have made a change that no edge of a call brought to light. A deleted file's folder may have been touched since. */
  function callsAround(path: string, at: number, isDeleted: boolean): Call[] {
    const aimed = isDeleted ? unlooked.filter((call) => aimsAt(call, path)) : [];
    return aimed.length > 0 ? aimed : callsOpenAt(present, at);
  }

  for (const path of new Set([...(isWhole || !paths ? known.keys() : []), ...(paths ?? []), ...fresh])) {
    const [before, now] = [known.get(path), stampOfFile(`${root}/${path}`)];
    const isSame = before?.stamp === now.stamp;
    const isWritten = ending.some((call) => call.kind === "edit" && aimsAt(call, path));
    const state = status ? stateIn(status, path) : before?.state;
    const by_tool = before?.by_tool || isWritten || moved.includes(path) || undefined;
    const isListed = state?.kind === "ignored" ? by_tool : state || (!status && (before || isWritten));
    // One that git does not track may have gone since git was asked. Its absence is no work.
    const counts = isListed && (now.mode !== 0 || !state || state.kind === "tracked");
    if (!before && !counts) continue;
    if (before && isSame && counts && !isWritten) {
      if (state?.only_staged?.id !== before.state?.only_staged?.id) staged.push(before);
      before.state = state;
      if (keeper && before.no_copy === "failed" && performance.now() < deadline) Object.assign(before, keep(path, now));
      continue;
    }
    const at = isSame ? Date.now() : timeOfChange(present, path, now.mode !== 0);
    // A file that was saved while git was looking would pass for one that was reverted.
    if (!counts && !isSame && now.mode !== 0 && at > startedAt) continue;
    isUnfinished ||= !before && performance.now() > deadline;
    if (!before && isUnfinished) continue;

    // A known file is looked at as each call begins and ends, so only for another does the time tell the call.
    const open = (before && !isSame) || isWritten ? current : isSame ? unlooked : callsAround(path, at, now.mode === 0);
    const calls = open.filter((call) => call.kind !== "edit" || aimsAt(call, path));
    // What took the place of work is kept even if it is committed, since a restore merges from it.
    const { hash, no_copy } = isSame ? before : keep(path, now);
    const id = before && hash && hash === before.hash && now.mode === before.mode ? before.id : newVersionId();
    const after = counts
      ? { id, path, ...now, hash, no_copy, authors: before?.authors ?? [], state, by_tool }
      : undefined;
    changes.push({ path, before, now: { ...now, hash }, after, at, calls, maker: after && makerAmong(calls, path) });
    if (after) staged.push(after);
    if (after) known.set(path, after);
    else known.delete(path);
  }
  present.files = [...known.values()];
  if (isWhole && !isUnfinished) present.looked_at = startedAt;
  const logged = changes
    .filter(({ before, after }) => before?.id !== after?.id)
    .map((change) => versionOfChange(change, present.head));
  return {
    changes,
    versions: [...(keeper ? keepStaged(present, staged, keeper) : []), ...logged],
    status,
    unkept,
    isUnfinished,
  };
}
