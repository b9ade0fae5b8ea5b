/**
 * The safety net's record. Each look at a checkout appends a line to that checkout's log for every version of an
 * uncommitted file that it has not seen before, and keeps the content. Nothing here depends on a guess: a version can be
 * restored whoever made it and whatever became of it.
 *
 * An agent edits `cart.ts`, and the look after the edit logs version `k3f9a1`. A script then reverts the file, and the next
 * look logs it as committed. `judge.ts` guesses that this was a loss and tells those concerned. Whatever it guesses,
 * `restore k3f9a1` works.
 *
 *     work/<repository>/copies/<sha256>
 *     work/<repository>/checkouts/<checkout>/log.jsonl      this file's
 *     work/<repository>/checkouts/<checkout>/present.json   where the log stands now
 *     work/<repository>/checkouts/<checkout>/losses.json    the versions that someone should miss
 */

import { basename } from "node:path";
import { homePath, lockPath } from "../../agents/home.ts";
import { type Place, teamOf } from "../../agents/place.ts";
import { quietly } from "../../base/errors.ts";
import { appendText, listDirectory, readText, replaceFile } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { acquireLock } from "../../base/lock.ts";
import { DAY } from "../../base/time.ts";

export const KEEP_MS = 7 * DAY;

/** A call that was open when a file changed. `how` holds no argument of a shell command. */
export interface Witness {
  agent: string;
  name: string;
  how: string;
}

export interface Version {
  id: string;
  /** When the file came to be so. */
  at: number;
  /** When a look saw it, if that was much later. */
  seen_at?: number;
  /** From the top of the checkout. */
  path: string;
  /** Of its content. Absent if there is no file, or none that could be read. */
  hash?: string;
  /** Its type and permissions, or 0 if there is no file. */
  mode: number;
  size: number;
  /** The commit from which it differs. */
  base?: string;
  calls: Witness[];
  /** The agent that probably made it. */
  author?: Pick<Witness, "agent" | "name">;
  /** The id of the lost version that a restore put back by this one. */
  restores?: string;
  /** `committed`: the file is as `base` has it again. `staged`: this was in git's index, and not in the file. */
  kind?: "committed" | "staged";
}

export function newVersionId(): string {
  return Math.random().toString(36).slice(2, 10).padEnd(8, "0");
}

/** A version of `file` from just now, as far as `facts` do not say otherwise. */
export function newVersion(
  { path, hash, mode, size }: Pick<Version, "path" | "hash" | "mode" | "size">,
  facts: Partial<Version>,
): Version {
  return { id: facts.id ?? newVersionId(), at: Date.now(), path, hash, mode, size, calls: [], ...facts };
}

export function witnessOf({ agent, name, how }: Witness): Witness {
  return { agent, name, how };
}

/** The folder of all that is kept of the repository at `place`. A submodule's work is its superproject's. */
export function workFolder(place: Place): string {
  return homePath("work", hashOf(teamOf(place).replace(/(?<=\/\.git)\/(worktrees\/[^/]+\/)?modules\/.*/, "")));
}

/** Replaces one of the repository's own lists by what `change` makes of it, while nobody else can. */
export function updateWorkFile<Item>(place: Place, name: string, change: (items: Item[]) => Item[]): void {
  const [work, path] = [workFolder(place), `${workFolder(place)}/${name}`];
  using lock = acquireLock(lockPath(`work-${basename(work)}`));
  replaceFile(path, JSON.stringify(change(readList(path))), { lock });
}

export function listWorkFolders(): string[] {
  return listDirectory(homePath("work")).map((name) => homePath("work", name));
}

export function checkoutFolder(place: Place): string {
  return `${workFolder(place)}/checkouts/${hashOf(place.root)}`;
}

export function checkoutFoldersIn(work: string): string[] {
  return listDirectory(`${work}/checkouts`).map((name) => `${work}/checkouts/${name}`);
}

/** What one of our own files holds. It has no schema, since it is read at every call that may write; a power cut may tear it. */
export function parseOwn<T>(text: string | undefined): T | undefined {
  return text ? (quietly(() => JSON.parse(text)) ?? undefined) : undefined;
}

export function readList<Item>(path: string): Item[] {
  const items = parseOwn<Item[]>(readText(path));
  return Array.isArray(items) ? items : [];
}

function linesOf(versions: Version[]): string {
  // A line that a kill cut short has no end, so each begins by ending the one before.
  return versions.map((version) => `\n${JSON.stringify(version)}`).join("");
}

/** The caller holds the checkout's lock. */
export function appendVersions(folder: string, versions: Version[]): void {
  if (versions.length > 0) appendText(`${folder}/log.jsonl`, linesOf(versions));
}

/** The log of the checkout whose folder this is, oldest first. Its cost grows with history: not for hot paths. */
export function readVersions(folder: string): Version[] {
  const lines = readText(`${folder}/log.jsonl`)?.split("\n") ?? [];
  return lines.flatMap((line) => (line.endsWith("}") && parseOwn<Version>(line)) || []).filter(({ path }) => path);
}

/** Only for forgetting. The caller holds the checkout's lock. */
export function rewriteVersions(folder: string, versions: Version[]): void {
  replaceFile(`${folder}/log.jsonl`, linesOf(versions));
}
