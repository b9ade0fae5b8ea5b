/** One look at a checkout: finds what has changed since the last, copies it, and appends it to the log. It judges nothing. */

import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { foldersUpFrom } from "../../base/checkout.ts";
import { MINUTE, SECOND } from "../../base/time.ts";
import { type GitStatus, MAX_PATHSPECS, readObjects, readStatus, stateIn } from "../git.ts";
import { aimsAt, type Call, makerAmong } from "./calls.ts";
import {
  contentOf,
  hasCopy,
  hashOfContent,
  isSameFile,
  type Keeper,
  MAX_COPY_BYTES,
  stampOfFile,
  statOf,
} from "./copies.ts";
import { newVersionId, type Version, workFolder } from "./log.ts";
import { type Author, isRemovedCheckout, NOBODY, type Present, type Stat, type Work } from "./present.ts";

/** A file's time comes from a coarser clock than ours. */
const CLOCK_SLACK_MS = 12;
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
  /** The calls that were open when it changed. */
  calls: Call[];
}

export interface Findings {
  changes: Change[];
  /** The commit at the look before. */
  formerHead: string | undefined;
  /** What git said, if it was asked. */
  status?: GitStatus;
  /** The files and folders of which no copy can be kept. */
  unkept: string[];
  /** Time ran out before every file was copied. */
  isUnfinished: boolean;
}

export function hasChanged(root: string, { path, stamp }: Pick<Work, "path" | "stamp">): boolean {
  return stampOfFile(`${root}/${path}`).stamp !== stamp;
}

/** Whether a shell call has ended whose changes git has not been asked about. */
export function isBehind({ calls, looked_at }: Present): boolean {
  return calls.some(({ kind, ended_at = 0 }) => kind !== "edit" && ended_at > looked_at);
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

export function callsOpenAt(calls: Call[], time: number): Call[] {
  return calls.filter(({ started_at, ended_at = Infinity }) => time >= started_at - CLOCK_SLACK_MS && time <= ended_at);
}

/** What git says. Outside git, or once the checkout is removed, the known files count for as long as they are there. */
function askGit({ place, head }: Present, known: Map<string, Work>, paths: string[] | undefined): GitStatus {
  if (place.git_dir && existsSync(place.git_dir) && !isRemovedCheckout(place)) return readStatus(place.root, paths);
  const there = [...known.keys(), ...(paths ?? [])].filter((path) => stampOfFile(`${place.root}/${path}`).mode !== 0);
  return { head, states: new Map(there.map((path) => [path, { kind: "untracked", isStaged: false }])) };
}

/** The new files to follow, tracked ones first, and the crowded folders that are left out. */
function withoutCrowds(fresh: string[], { states }: GitStatus, room: number): { paths: string[]; crowded: string[] } {
  const isTracked = (path: string) => states.get(path)?.kind === "tracked";
  const counts = new Map<string, number>();
  const parentsOf = (path: string) => foldersUpFrom(dirname(`/${path}`)).slice(0, -1);
  const add = (folder: string, count: number) => counts.set(folder, (counts.get(folder) ?? 0) + count);
  for (const path of fresh.length > CROWDED_FOLDER ? fresh : [])
    if (!isTracked(path)) for (const folder of parentsOf(path)) add(folder, 1);
  const crowded: string[] = [];
  // Deepest first, so that the rest of a folder is not left out for the crowd within it.
  for (const folder of [...counts.keys()].sort((a, b) => b.length - a.length)) {
    const count = counts.get(folder) ?? 0;
    if (count <= CROWDED_FOLDER) continue;
    crowded.push(`${folder.slice(1)}/`);
    for (const above of parentsOf(folder.slice(1))) add(above, -count);
  }
  const untracked = fresh.filter((path) => !isTracked(path) && !crowded.some((folder) => path.startsWith(folder)));
  const paths = [...fresh.filter(isTracked), ...untracked.slice(0, room)];
  return {
    paths,
    crowded: untracked.length > room ? [...crowded, `${untracked.length - room} more new files`] : crowded,
  };
}

/** `authors`, and the maker of `change` as the last of them. */
export function withMaker(authors: Author[], { path, calls, at }: Change): Author[] {
  const maker = makerAmong(calls, path);
  // A change in doubt is no sign of a stranger's hand while one of the file's own authors may have made it.
  const { agent, name, subagent } = maker ??
    authors.find(({ agent }) => calls.some((call) => call.agent === agent)) ?? { agent: NOBODY, name: "" };
  const own = authors.find((author) => author.agent === agent && author.subagent === subagent);
  const open = calls.map((call) => call.agent);
  const during = agent === NOBODY ? (own?.during ?? open).filter((other) => open.includes(other)) : undefined;
  return [...authors.filter((author) => author !== own), { agent, name, subagent, at, during }];
}

function versionOfChange({ path, now, after, at, calls }: Change, base: string | undefined): Version {
  const maker = makerAmong(calls, path);
  return {
    id: after?.id ?? newVersionId(),
    at,
    seen_at: Date.now() - at > MINUTE ? Date.now() : undefined,
    path,
    hash: now.hash,
    mode: now.mode,
    size: now.size,
    base,
    calls: calls.map(({ agent, name, how }) => ({ agent, name, how })),
    author: maker && { agent: maker.agent, name: maker.name },
    kind: after ? undefined : "committed",
  };
}

/** The versions that only git's index has, and that the last look did not see there. */
function keepStaged(present: Present, staged: Work[], keeper: Keeper): Version[] {
  const objects = readObjects(
    present.place.root,
    staged.flatMap(({ state }) => state?.only_staged?.id ?? []),
  );
  return staged.flatMap(({ path, state }) => {
    const bytes = objects.get(state?.only_staged?.id ?? "");
    const hash = bytes && bytes.length <= MAX_COPY_BYTES && hashOfContent(bytes);
    // Mostly it is a version that the file itself has had.
    if (!hash || hasCopy(workFolder(present.place), hash) || !keeper.put(hash, bytes)) return [];
    const mode = state?.only_staged?.mode ?? 0;
    return {
      id: newVersionId(),
      at: Date.now(),
      path,
      hash,
      mode,
      size: bytes.length,
      base: present.head,
      calls: [],
      kind: "staged",
    };
  });
}

/** The paths that a look must examine, with git's word on them if that is needed. */
function chooseScope(present: Present, known: Map<string, Work>, { paths, asksGit, ending = [] }: Question) {
  const { root } = present.place;
  const isOthers = ({ authors }: Work) => authors.some(({ agent }) => !ending.some((call) => call.agent === agent));
  const mayBeHarmed = (work: Work) => hasChanged(root, work) && (isOthers(work) || !statOf(`${root}/${work.path}`));
  const isWhole = paths ? Boolean(asksGit) && paths.length > MAX_PATHSPECS : asksGit || present.files.some(mayBeHarmed);
  if (!isWhole && !asksGit) return { scope: paths ?? [...known.keys()], isWhole, crowded: [] };

  const status = askGit(present, known, isWhole ? undefined : paths);
  const unknown = [...status.states].filter(([path]) => !path.endsWith("/") && !known.has(path));
  // Git lists no ignored file as work, so one that has been moved is known only by being the same file.
  const gone = present.files
    .filter(({ by_tool, path, state }) => by_tool && state?.kind !== "tracked" && !statOf(`${root}/${path}`))
    .slice(0, 20);
  const isMoved = (path: string) => gone.some((work) => isSameFile(work, stampOfFile(`${root}/${path}`)));
  const moved = unknown.flatMap(([path, { kind }]) => (kind === "ignored" && isMoved(path) ? path : []));
  const fresh = unknown.flatMap(([path, { kind }]) => (kind === "ignored" ? [] : path));
  const { paths: followed, crowded } = withoutCrowds(fresh, status, Math.max(0, MAX_FILES - known.size));
  return {
    scope: [...(isWhole ? known.keys() : []), ...(paths ?? []), ...moved, ...followed],
    status,
    isWhole,
    crowded,
    moved,
  };
}

/**
 * Brings `present` up to date, but for the authors of what has changed. With no `keeper` it copies nothing. The caller
 * appends the `versions` that it gives to the log.
 */
export function look(
  present: Present,
  question: Question,
  keeper: Keeper | undefined,
): Findings & { versions: Version[] } {
  const { root } = present.place;
  const { ending = [] } = question;
  const [startedAt, deadline, formerHead] = [Date.now(), performance.now() + BUDGET_MS, present.head];
  const known = new Map(present.files.map((work) => [work.path, work]));
  const { scope, status, isWhole, crowded, moved } = chooseScope(present, known, question);
  const found = { changes: [] as Change[], formerHead, status, unkept: [...crowded], isUnfinished: false };
  const staged: Work[] = [];
  const unlooked = present.calls.filter(({ ended_at = Infinity }) => ended_at > present.looked_at);
  if (status) present.head = status.head;

  function keep(path: string, stat: Stat): Pick<Work, "hash" | "no_copy"> {
    const bytes = contentOf(`${root}/${path}`, stat);
    const hash = bytes && hashOfContent(bytes);
    const isKept = !keeper || stat.mode === 0 || (hash && keeper.put(hash, bytes));
    if (!isKept) found.unkept.push(path);
    return { hash, no_copy: (keeper && isKept) || !hash ? undefined : "failed" };
  }

  for (const path of new Set(scope)) {
    const [before, now] = [known.get(path), stampOfFile(`${root}/${path}`)];
    const isSame = before?.stamp === now.stamp;
    const isWritten = ending.some((call) => call.kind === "edit" && aimsAt(call, path));
    const state = status ? stateIn(status, path) : before?.state;
    const by_tool = before?.by_tool || isWritten || moved?.includes(path) || undefined;
    const counts = state?.kind === "ignored" ? by_tool && now.mode !== 0 : state || (!status && (before || isWritten));
    if (!before && !counts) continue;
    if (before && isSame && counts && !isWritten) {
      if (state?.only_staged && state.only_staged.id !== before.state?.only_staged?.id) staged.push(before);
      before.state = state;
      if (keeper && before.no_copy === "failed" && performance.now() < deadline) Object.assign(before, keep(path, now));
      continue;
    }
    const at = isSame ? Date.now() : timeOfChange(present, path, now.mode !== 0);
    // A file that was saved while git was looking would pass for one that was reverted.
    if (!counts && !isSame && now.mode !== 0 && at > startedAt) continue;
    found.isUnfinished ||= !before && performance.now() > deadline;
    if (!before && found.isUnfinished) continue;

    // A known file is looked at as each call begins and ends, so only for another does the time tell the call.
    const isAtEdge = before && !isSame;
    const timed = isSame ? unlooked : callsOpenAt(present.calls, at);
    // The folder of a deleted file may have been touched again since.
    const aimed = now.mode === 0 ? unlooked.filter((call) => aimsAt(call, path)) : [];
    const open =
      isAtEdge || isWritten
        ? present.calls.filter((call) => !call.ended_at || ending.includes(call))
        : aimed.length > 0
          ? aimed
          : timed;
    const calls = open.filter((call) => call.kind !== "edit" || aimsAt(call, path));
    // What took the place of work is kept even if it is committed, since a restore merges from it.
    const kept = isSame ? { hash: before.hash, no_copy: before.no_copy } : keep(path, now);
    const isAltered = !before || !kept.hash || kept.hash !== before.hash || now.mode !== before.mode;
    const id = isAltered ? newVersionId() : before.id;
    const after = counts ? { id, path, ...now, ...kept, authors: before?.authors ?? [], state, by_tool } : undefined;
    if (after?.state?.only_staged) staged.push(after);
    found.changes.push({ path, before, now: { ...now, hash: kept.hash }, after, at, calls });
    if (after) known.set(path, after);
    else known.delete(path);
  }
  present.files = [...known.values()];
  if (isWhole && !found.isUnfinished) present.looked_at = startedAt;
  const logged = found.changes.filter(({ before, after }) => before?.id !== after?.id);
  const versions = logged.map((change) => versionOfChange(change, present.head));
  return { ...found, versions: [...(keeper ? keepStaged(present, staged, keeper) : []), ...versions] };
}

/** Whether the checkout has moved on from its last look, as far as can be told without git. */
export function isOutOfDate(present: Present): boolean {
  const { place, files, looked_at, skew = 0 } = present;
  const indexedAt = (place.git_dir && statOf(`${place.git_dir}/index`)?.ctimeMs) || 0;
  const mayHaveSettled =
    files.length > 0 && (indexedAt - skew >= looked_at - CLOCK_SLACK_MS || files.some(({ state }) => !state));
  return isBehind(present) || mayHaveSettled || files.some((work) => hasChanged(place.root, work));
}
