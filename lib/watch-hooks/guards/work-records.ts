/**
 * What the guards know of one repository, under `repositories/<key>/`: its claims, and a record for each edited file,
 * so that checking an edit reads one small file however many there are. An empty file in `open/` marks each record that
 * has an unsettled edit, so that checking a git command reads none of the others.
 */
import { cpSync, existsSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { ignoring, isRefusal } from "../../errors.ts";
import {
  listDirectory,
  makeDirectory,
  readDisposableJson,
  readJson,
  removeFile,
  removeIfEmpty,
  replaceJson,
} from "../../files.ts";
import { hashOf } from "../../hash.ts";
import { type Lock, withLock } from "../../lock.ts";
import { type Parsed, schema } from "../../schema.ts";
import { personOf } from "../person.ts";
import type { Place } from "../roster.ts";
import type { Settings } from "../settings.ts";
import { lockPath } from "../state-locks.ts";

const recordSchema = schema(() => {
  const [text, number, flag] = [z.string(), z.number(), z.boolean()];
  const act = { agent: text, root: text, at: number };
  return z.looseObject({
    /** From the top of the repository. */
    path: text,
    /** A settled edit was committed or restored. It can no longer be lost, but may still conflict with another worktree. */
    edits: z.array(z.looseObject({ ...act, is_settled: flag, is_stashed: z.optional(flag) })),
    /** Each time that the edit guard stopped `agent` for the sake of `holder`. */
    pauses: z.array(
      z.looseObject({
        ...act,
        holder: text,
        is_passed: flag,
        subagent: text,
        turn: text,
        call: text,
        transcript_bytes: number,
      }),
    ),
    /** The pairs of agents that were told of a conflict in this file. */
    conflicts: z.array(z.array(text)),
  });
});
export type FileRecord = Parsed<typeof recordSchema>;
export type Edit = FileRecord["edits"][number];
export type Pause = FileRecord["pauses"][number];

const claimsSchema = schema(() =>
  z.array(z.looseObject({ agent: z.string(), glob: z.string(), why: z.string(), at: z.number(), until: z.number() })),
);
export type Claim = Parsed<typeof claimsSchema>[number];

export interface WorkRecords {
  settings: Settings;
  key: string;
}

export function workRecordsOf(settings: Settings, place: Place): WorkRecords {
  return { settings, key: hashOf(place.repository ?? place.repo_key) };
}

function pathIn({ settings, key }: WorkRecords, ...names: string[]): string {
  return join(settings.own, "repositories", key, ...names);
}

function locked<T>({ settings, key }: WorkRecords, action: (lock: Lock) => T): T {
  return withLock(lockPath(settings.own, `repository-${key}`), action, settings.lockWaitMs);
}

function store(path: string, value: unknown, isEmpty: boolean, lock: Lock): void {
  if (isEmpty) {
    lock.confirm();
    removeFile(path);
    return;
  }
  makeDirectory(dirname(path));
  replaceJson(path, value, { lock });
}

export function readRecord(work: WorkRecords, path: string): FileRecord {
  const file = pathIn(work, "files", `${hashOf(path)}.json`);
  // Most files have no record, and their edits need not pay for the schema.
  const record = statSync(file, { throwIfNoEntry: false }) && readDisposableJson(file, recordSchema);
  return record ?? { path, edits: [], pauses: [], conflicts: [] };
}

function recordsListedIn(work: WorkRecords, folder: "files" | "open"): FileRecord[] {
  return listDirectory(pathIn(work, folder))
    .filter((name) => name.endsWith(".json"))
    .flatMap((name) => readDisposableJson(pathIn(work, "files", name), recordSchema) ?? []);
}

export function listRecords(work: WorkRecords): FileRecord[] {
  return recordsListedIn(work, "files");
}

/** Every record with an unsettled edit. After a crash there may be a few others among them. */
export function listOpenRecords(work: WorkRecords): FileRecord[] {
  return recordsListedIn(work, "open");
}

export function updateRecord(
  work: WorkRecords,
  path: string,
  change: (record: FileRecord) => Partial<FileRecord>,
): FileRecord {
  const name = `${hashOf(path)}.json`;
  return locked(work, (lock) => {
    const before = readRecord(work, path);
    const record = { ...before, ...change(before) };
    const isOpen = record.edits.some(({ is_settled }) => !is_settled);
    // The mark comes first and goes last, so that no crash hides an edit.
    if (isOpen) {
      makeDirectory(pathIn(work, "open"));
      writeFileSync(pathIn(work, "open", name), "", { mode: 0o600 });
    }
    store(pathIn(work, "files", name), record, record.edits.length + record.pauses.length === 0, lock);
    if (!isOpen) removeFile(pathIn(work, "open", name));
    return record;
  });
}

/** Where claims were kept before. A sandbox that was granted only the state folder still writes them there. */
function releasedClaimsPath({ settings, key }: WorkRecords): string {
  return join(settings.state, "repositories", key, "claims.json");
}

/**
 * The claims whose time has not run out. Their sessions may be gone.
 *
 * @throws {CorruptFile} If the file does not parse.
 */
export function readClaims(work: WorkRecords): Claim[] {
  const path = [releasedClaimsPath(work), pathIn(work, "claims.json")].find((file) => existsSync(file));
  // A clock that is set back at most doubles a claim's length.
  const isRunning = ({ at, until }: Claim) => until > Date.now() && at - Date.now() < until - at;
  return ((path && readJson(path, claimsSchema)) || []).filter(isRunning);
}

export function claimsFolder(work: WorkRecords): string {
  return pathIn(work);
}

export function updateClaims(work: WorkRecords, change: (claims: Claim[]) => Claim[]): void {
  const [path, released] = [pathIn(work, "claims.json"), releasedClaimsPath(work)];
  const update = (folder: string, file: string) =>
    locked({ ...work, settings: { ...work.settings, own: folder } }, (lock) => {
      const claims = change(readClaims(work));
      store(file, claims, claims.length === 0 && file === path, lock);
      if (file !== released) ignoring(["EACCES", "EPERM", "EROFS"], () => removeFile(released));
    });
  try {
    update(work.settings.own, path);
  } catch (error) {
    if (!isRefusal(error) || path === released) throw error;
    update(work.settings.state, released);
  }
}

/** Moves the records that were kept in the state folder into our own. */
export function moveReleasedWork(settings: Settings): void {
  const released = join(settings.state, "repositories");
  for (const key of settings.own === settings.state ? [] : listDirectory(released)) {
    const work = { settings, key };
    if (existsSync(releasedClaimsPath(work))) updateClaims(work, (claims) => claims);
    locked(work, () => {
      ignoring(["ENOENT"], () => cpSync(join(released, key), pathIn(work), { recursive: true, force: false }));
      rmSync(join(released, key), { recursive: true, force: true });
    });
  }
}

function removeEmptyFolders(work: WorkRecords): void {
  if (listDirectory(pathIn(work, "files")).length > 0) return;
  for (const name of listDirectory(pathIn(work, "open"))) removeFile(pathIn(work, "open", name));
  [pathIn(work, "open"), pathIn(work, "files"), pathIn(work)].forEach(removeIfEmpty);
}

/** Forgets, in every repository, what agents other than the `known` ones did before `knownAt`. */
export function forgetOldWork(settings: Settings, known: Set<string>, knownAt: number): void {
  const isKept = ({ agent, at }: { agent: string; at: number }) => known.has(agent) || at >= knownAt;
  for (const key of listDirectory(join(settings.own, "repositories")).filter((name) => /^[\da-f]+$/.test(name))) {
    const work = { settings, key };
    for (const { path } of listRecords(work).filter(({ edits, pauses }) => ![...edits, ...pauses].every(isKept))) {
      updateRecord(work, path, ({ edits, pauses }) => ({
        edits: edits.filter(isKept),
        pauses: pauses.filter(isKept),
      }));
    }
    if (listDirectory(pathIn(work, "files")).length > 0) continue;
    updateClaims(work, (claims) => claims.filter((claim) => personOf(claim.agent) || isKept(claim)));
    locked(work, () => removeEmptyFolders(work));
  }
}

export function wasToldOfConflict({ conflicts }: FileRecord, agent: string, other: string): boolean {
  return conflicts.some((pair) => pair.includes(agent) && pair.includes(other));
}
