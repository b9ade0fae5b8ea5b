/**
 * `present.json`: a checkout as the last look left it, so that no hook reads the log. Without it, the next look logs every
 * uncommitted file afresh. It is one file, so that a commit of thousands of files is one write.
 */

import { existsSync, statSync, symlinkSync } from "node:fs";
import { lockPath } from "../../agents/home.ts";
import type { Place } from "../../agents/place.ts";
import { ignoring } from "../../base/errors.ts";
import { handOver, readText, removeFile, replaceFile, replaceJson } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { acquireLock } from "../../base/lock.ts";
import { SECOND } from "../../base/time.ts";
import { type FileState, timeLeft } from "../git.ts";
import type { Call } from "./calls.ts";
import { hasChanged, statOf } from "./copies.ts";
import { checkoutFolder, checkoutFoldersIn, parseOwn, type Version } from "./log.ts";

/** Its holder may be running git, and a call that gave up would go unobserved. */
const LOCK_WAIT_MS = 6 * SECOND;
const MAX_LAG_MS = 2 * SECOND;
const MAX_SETTLED = 2000;
/** The `agent` of work that no agent is known to have made. */
export const NOBODY = "";
/** A file's time comes from a coarser clock than ours. */
export const CLOCK_SLACK_MS = 12;

export interface Author {
  agent: string;
  /** Its name at the time, which outlasts its record. */
  name: string;
  subagent?: string;
  at: number;
  /** For nobody's work: the agents whose calls were open whenever it changed. */
  during?: string[];
}

/** A file on the disk. The stamp changes whenever the file does. */
export interface Stat {
  stamp: string;
  mode: number;
  size: number;
}

/** An uncommitted file. */
export interface Work extends Stat, Pick<Version, "id" | "path" | "hash"> {
  authors: Author[];
  /** What git last said of it. */
  state?: FileState;
  /** An edit tool wrote it, so it counts even if git ignores it. */
  by_tool?: boolean;
  /** Its copy was deleted on request, or could not be made yet. */
  no_copy?: "forgotten" | "failed";
}

/** A time that the edit guard stopped `agent` for the sake of `holder`. */
export interface Pause {
  path: string;
  agent: string;
  holder: string;
  at: number;
  is_passed: boolean;
  subagent: string;
  turn: string;
  call: string;
  transcript_bytes: number;
}

export interface Present {
  place: Place;
  /** When git last listed the whole checkout, and the commit that it was at. */
  looked_at: number;
  head?: string;
  /** How far the times of files are ahead of our clock, where the two disagree. */
  skew?: number;
  files: Work[];
  /** Work that was committed, stashed or lost. It may come back, and may conflict with another worktree. */
  settled: Pick<Work, "path" | "hash" | "authors">[];
  /** The calls that are open, and the last few that have ended. */
  calls: Call[];
  pauses: Pause[];
  /** The merge or the like that is under way, and the agent that began it. */
  merge?: { stamp: string; agent?: string };
  /** Whether a loss waits for a call to end before it is told. */
  has_untold?: boolean;
}

/** An empty one if there is none, or if its text is not one that `isWanted`. */
function presentIn(folder: string, place: Place, isWanted = (_text: string) => true): Present {
  const text = readText(`${folder}/present.json`) ?? "";
  const empty = { place, looked_at: 0, files: [], settled: [], calls: [], pauses: [] };
  const present: Present = { ...empty, ...(text && isWanted(text) && parseOwn<Present>(text)) };
  return [present.files, present.settled, present.calls, present.pauses].every(Array.isArray) ? present : empty;
}

export function readPresent({ root, git_dir, repository }: Place): Present {
  const place = { root, git_dir, repository };
  return { ...presentIn(checkoutFolder(place), place), place };
}

/** The checkout whose folder this is, which outlasts both its `present.json` and the checkout itself. */
export function placeOfFolder(folder: string): Place | undefined {
  return parseOwn<Place>(ignoring(["ENOTDIR"], () => readText(`${folder}/place.json`)));
}

/** The checkouts of a repository. With `isWanted`, only those whose text it picks are parsed. */
export function listPresents(work: string, isWanted?: (text: string) => boolean): Present[] {
  return checkoutFoldersIn(work)
    .map((folder) => presentIn(folder, { root: "" }, isWanted))
    .filter(({ place }) => place.root);
}

/** The checkouts of a repository that have been removed since they were last looked at. It costs one call for each. */
export function removedCheckouts(work: string): Place[] {
  const isRemoved = (folder: string) => !existsSync(`${folder}/link`) && statOf(`${folder}/link`);
  return checkoutFoldersIn(work)
    .filter(isRemoved)
    .flatMap((folder) => placeOfFolder(folder) ?? []);
}

export function isRemovedCheckout({ root, git_dir }: Place): boolean {
  return !existsSync(git_dir ? `${root}/.git` : root);
}

/** Where git can be asked about the checkout's commits, even once that has been removed. */
export function folderForGit(place: Place): string | undefined {
  return [isRemovedCheckout(place) ? place.repository : place.git_dir && place.root].find(
    (folder) => folder && existsSync(folder),
  );
}

/** Whether a shell call has ended whose changes git has not been asked about. */
export function isBehind({ calls, looked_at }: Present): boolean {
  return calls.some(({ kind, ended_at = 0 }) => kind !== "edit" && ended_at > looked_at);
}

/** Whether the checkout has moved on from its last look, as far as can be told without git. */
export function isOutOfDate(present: Present): boolean {
  const { place, files, looked_at, skew = 0 } = present;
  const indexedAt = (place.git_dir && statOf(`${place.git_dir}/index`)?.ctimeMs) || 0;
  const mayHaveSettled =
    files.length > 0 && (indexedAt - skew >= looked_at - CLOCK_SLACK_MS || files.some(({ state }) => !state));
  return isBehind(present) || mayHaveSettled || files.some((work) => hasChanged(place.root, work));
}

export function callsOpenAt({ calls }: Present, time: number): Call[] {
  return calls.filter(({ started_at, ended_at = Infinity }) => time >= started_at - CLOCK_SLACK_MS && time <= ended_at);
}

/** The calls that were open when the file with these `stats` last changed. */
export function callsOpenWhen(present: Present, stats: { ctimeMs: number } | undefined): Call[] {
  return stats ? callsOpenAt(present, stats.ctimeMs - (present.skew ?? 0)) : [];
}

/** Lets `change` edit the present of the checkout at `place`, and its log, while nobody else can. */
export function updatePresent<T>(place: Place, change: (present: Present, folder: string) => T): T {
  const [folder, lockFolder] = [checkoutFolder(place), lockPath(`checkout-${hashOf(place.root)}`)];
  using lock = acquireLock(lockFolder, timeLeft(LOCK_WAIT_MS));
  const skew = statSync(lockFolder).mtimeMs - Date.now();
  const present = { ...readPresent(place), skew: Math.abs(skew) > MAX_LAG_MS ? skew : undefined };
  const [link, isRemoved] = [`${folder}/link`, isRemovedCheckout(place)];
  if (!statOf(link)) {
    replaceJson(`${folder}/place.json`, present.place);
    if (!isRemoved) symlinkSync(place.git_dir ? `${place.root}/.git` : place.root, link);
    handOver(link);
  }
  const result = change(present, folder);
  present.settled = present.settled.slice(-MAX_SETTLED);
  replaceFile(`${folder}/present.json`, JSON.stringify(present), { lock });
  if (isRemoved) removeFile(link);
  return result;
}
