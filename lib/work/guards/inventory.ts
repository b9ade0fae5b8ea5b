/**
 * The inventory of one checkout, as `repositories/<key>/checkouts/<hash>.json`: its uncommitted files, who made each, and
 * the calls that may be changing them. It is one file, so that a commit of thousands of them is one write.
 */
import { statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { isPresent, listDirectory, makeDirectory, readText, removeFile, replaceFile } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { withLock } from "../../base/lock.ts";
import { SECOND } from "../../base/time.ts";
import type { Place } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { lockPath } from "../../watch-hooks/state-locks.ts";
import type { FileState } from "../git.ts";
import { listWorkRecords, pathIn, type WorkRecords, workRecordsOf } from "./work-records.ts";

/** Its holder may be running git, and a call that gave up would go unobserved. */
const LOCK_WAIT_MS = 6 * SECOND;
const MAX_LAG_MS = 2 * SECOND;
const MAX_SETTLED = 2000;

/** The `agent` of work that no agent is known to have made. */
export const NOBODY = "";

export interface Editor {
  agent: string;
  /** Its one name, which must outlast its entry. */
  name?: string;
  subagent?: string;
  at: number;
  /** Its changes, each from one hash to another. An empty one is the committed file. */
  spans?: [string, string][];
  /** For nobody's work: the start of the open call that made it, if that call turns out to be short. */
  awaits?: number;
  /** For nobody's work: the hash of the one command that was running whenever it changed. */
  during?: string;
  /** For nobody's work: the one agent whose calls probably made all of it, and which may drop it. */
  likely?: string;
  /** Where HEAD stood, for an edit that was made while the checkout was not watched. */
  head?: string;
}

/** A file as it was at one look. */
export interface Version {
  /** Changes whenever the file does. */
  stamp: string;
  /** Its type and permissions, or 0 if there is no file. */
  mode: number;
  size: number;
  hash?: string;
  /** Set where no copy is to be kept, or where it has been said that none could be. */
  no_copy?: "forgotten" | "told";
}

export interface Work {
  /** From the top of the checkout. */
  path: string;
  editors: Editor[];
  seen?: Version;
  /** What git last said of it. */
  state?: FileState;
  /** An edit tool wrote it, so it counts even if git ignores it. */
  by_tool?: boolean;
  /** The id of the loss in which it went. */
  loss?: string;
}

export interface Call extends Pick<Editor, "agent" | "name" | "subagent"> {
  key: string;
  /** The command line, or the tool's name. */
  how: string;
  /** The files of an edit tool's call, which changes no others. */
  paths?: string[];
  /** The text in which a command line names what it writes. */
  named?: string;
  /** The folders and globs, from the top of the checkout, whose files it is meant to delete or revert. */
  clears?: string[];
  /** `instant`: it runs only commands that take no time. `idle`: it is not expected to change files here. */
  pace?: "instant" | "idle";
  started_at: number;
  ended_at?: number;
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

export interface Inventory {
  root: string;
  /** Whether every call that may write is observed, and whether copies are kept. */
  is_watched?: boolean;
  keeps?: boolean;
  /** When git last listed the whole checkout, and the commit that it was at. */
  looked_at: number;
  head?: string;
  /** How far the times of files are ahead of our clock, where the two disagree. */
  skew?: number;
  /** What `markOfCopies` gave when each file was last seen to have its copy. */
  copies_mark?: string;
  /** The `order` of its latest loss. */
  order?: number;
  files: Work[];
  /** Work that was committed, stashed or lost. It may come back, and may conflict with another worktree. */
  settled: Work[];
  /** The calls that are open, and those that have ended since git last looked. */
  calls: Call[];
  pauses: Pause[];
}

export function inventoryPath(work: WorkRecords, root: string): string {
  return pathIn(work, "checkouts", `${hashOf(root)}.json`);
}

function listsOf({ files, settled, calls, pauses }: Inventory): unknown[][] {
  return [files, settled, calls, pauses];
}

/** It has no schema: only this module writes it, always whole, and it changes at every call that may write. */
function parse(text: string | undefined, root: string): Inventory {
  const empty = { root, looked_at: 0, files: [], settled: [], calls: [], pauses: [] };
  try {
    const inventory = { ...empty, ...JSON.parse(text ?? "{}") };
    return listsOf(inventory).every(Array.isArray) ? inventory : empty;
  } catch (error) {
    // A power cut may leave it torn.
    if (error instanceof SyntaxError) return empty;
    throw error;
  }
}

/** What `hasCall` parsed, for the update that usually follows. It may be megabytes. */
let spare: { text: string; inventory: Inventory } | undefined;

function textAt(path: string): string | undefined {
  return isPresent(path) ? readText(path) : undefined;
}

function readFile(path: string, root = ""): Inventory {
  const [text, earlier] = [textAt(path), spare];
  spare = undefined;
  return earlier && earlier.text === text ? earlier.inventory : parse(text, root);
}

export function hasCall(settings: Settings, place: Place, isWanted: (call: Call) => boolean): boolean {
  const text = textAt(inventoryPath(workRecordsOf(settings, place), place.repo_key));
  spare = text ? { text, inventory: parse(text, place.repo_key) } : undefined;
  return spare?.inventory.calls.some(isWanted) ?? false;
}

function readAt(work: WorkRecords, root: string): Inventory {
  return readFile(inventoryPath(work, root), root);
}

export function readInventory(settings: Settings, place: Place): Inventory {
  return readAt(workRecordsOf(settings, place), place.repo_key);
}

/** The inventories of a repository's checkouts, but for the one at `leftOut`. */
export function listInventories(work: WorkRecords, leftOut = ""): Inventory[] {
  const unwanted = basename(inventoryPath(work, leftOut));
  const names = listDirectory(pathIn(work, "checkouts")).filter((name) => name.endsWith(".json") && name !== unwanted);
  return names.map((name) => readFile(pathIn(work, "checkouts", name))).filter(({ root }) => root);
}

/** The inventories of every repository. */
export function allInventories(settings: Settings): Inventory[] {
  return listWorkRecords(settings).flatMap((work) => listInventories(work));
}

/** Lets `change` edit the inventory of the checkout `root` in place, while nobody else can, and stores it. */
export function updateInventoryAt<T>(work: WorkRecords, root: string, change: (inventory: Inventory) => T): T {
  const path = inventoryPath(work, root);
  const lockFolder = lockPath(work.settings.own, `checkout-${hashOf(root)}`);
  return withLock(
    lockFolder,
    (lock) => {
      const skew = statSync(lockFolder).mtimeMs - Date.now();
      const inventory = { ...readAt(work, root), skew: Math.abs(skew) > MAX_LAG_MS ? skew : undefined };
      const result = change(inventory);
      inventory.settled = inventory.settled.slice(-MAX_SETTLED);
      if (inventory.is_watched || listsOf(inventory).some((list) => list.length > 0)) {
        makeDirectory(dirname(path));
        replaceFile(path, `${JSON.stringify(inventory)}\n`, { lock });
      } else removeFile(path);
      return result;
    },
    LOCK_WAIT_MS,
  );
}

export function updateInventory<T>(settings: Settings, place: Place, change: (inventory: Inventory) => T): T {
  return updateInventoryAt(workRecordsOf(settings, place), place.repo_key, change);
}

/** A time for a new loss that is later than all before it in this checkout, even if the clock has been set back. */
export function nextOrder(inventory: Inventory): number {
  inventory.order = Math.max(Date.now(), (inventory.order ?? 0) + 1);
  return inventory.order;
}

/** Whether a call has ended whose changes git has not been asked about. */
export function isBehind({ calls }: Inventory): boolean {
  return calls.some(({ ended_at }) => ended_at !== undefined);
}

/** `works` with only the editors that `isKept` holds of, less those that then have none. */
export function withEditors(works: Work[], isKept: (editor: Editor) => boolean): Work[] {
  return works
    .map((work) => ({ ...work, editors: work.editors.filter(isKept) }))
    .filter(({ editors }) => editors.length > 0);
}
