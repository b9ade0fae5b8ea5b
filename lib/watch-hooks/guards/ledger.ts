/**
 * What the guards know of one repository, under `repositories/<key>/`: its claims, and a record for each edited file,
 * so that checking an edit reads one small file however many there are. An empty file in `open/` marks each record that
 * has an unsettled edit, so that checking a git command reads none of the others.
 */
import { rmdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { ignoring } from "../../errors.ts";
import { listDirectory, makeDirectory, readDisposableJson, readJson, removeFile, replaceJson } from "../../files.ts";
import { type Lock, withLock } from "../../lock.ts";
import { type Parsed, schema } from "../../schema.ts";
import { lockPath } from "../locks.ts";
import type { Place } from "../roster.ts";
import type { Settings } from "../settings.ts";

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

export interface Ledger {
  settings: Settings;
  key: string;
}

/** 64-bit FNV-1a. Loading node:crypto would cost half as much again as the whole hook. */
function keyOf(text: string): string {
  const step = (hash: bigint, byte: number) => BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return Buffer.from(text).reduce(step, 0xcbf29ce484222325n).toString(16);
}

export function ledgerOf(settings: Settings, place: Place): Ledger {
  return { settings, key: keyOf(place.repository ?? place.repo_key) };
}

function pathIn({ settings, key }: Ledger, ...names: string[]): string {
  return join(settings.state, "repositories", key, ...names);
}

function locked<T>({ settings, key }: Ledger, work: (lock: Lock) => T): T {
  return withLock(lockPath(settings, `repository-${key}`), work, settings.lockWaitMs);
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

export function readRecord(ledger: Ledger, path: string): FileRecord {
  const file = pathIn(ledger, "files", `${keyOf(path)}.json`);
  // Most files have no record, and their edits need not pay for the schema.
  const record = statSync(file, { throwIfNoEntry: false }) && readDisposableJson(file, recordSchema);
  return record ?? { path, edits: [], pauses: [], conflicts: [] };
}

function recordsListedIn(ledger: Ledger, folder: "files" | "open"): FileRecord[] {
  return listDirectory(pathIn(ledger, folder))
    .filter((name) => name.endsWith(".json"))
    .flatMap((name) => readDisposableJson(pathIn(ledger, "files", name), recordSchema) ?? []);
}

export function listRecords(ledger: Ledger): FileRecord[] {
  return recordsListedIn(ledger, "files");
}

/** Every record with an unsettled edit. After a crash there may be a few others among them. */
export function listOpenRecords(ledger: Ledger): FileRecord[] {
  return recordsListedIn(ledger, "open");
}

export function updateRecord(
  ledger: Ledger,
  path: string,
  change: (record: FileRecord) => Partial<FileRecord>,
): FileRecord {
  const name = `${keyOf(path)}.json`;
  return locked(ledger, (lock) => {
    const before = readRecord(ledger, path);
    const record = { ...before, ...change(before) };
    const isOpen = record.edits.some(({ is_settled }) => !is_settled);
    // The mark comes first and goes last, so that no crash hides an edit.
    if (isOpen) {
      makeDirectory(pathIn(ledger, "open"));
      writeFileSync(pathIn(ledger, "open", name), "", { mode: 0o600 });
    }
    store(pathIn(ledger, "files", name), record, record.edits.length + record.pauses.length === 0, lock);
    if (!isOpen) removeFile(pathIn(ledger, "open", name));
    return record;
  });
}

/**
 * The claims whose time has not run out. Their sessions may be gone.
 *
 * @throws {CorruptFile} If the file does not parse.
 */
export function readClaims(ledger: Ledger): Claim[] {
  return (readJson(pathIn(ledger, "claims.json"), claimsSchema) ?? []).filter(({ until }) => until > Date.now());
}

export function updateClaims(ledger: Ledger, change: (claims: Claim[]) => Claim[]): void {
  locked(ledger, (lock) => {
    const claims = change(readClaims(ledger));
    store(pathIn(ledger, "claims.json"), claims, claims.length === 0, lock);
  });
}

function removeEmptyFolders(ledger: Ledger): void {
  if (listDirectory(pathIn(ledger, "files")).length > 0) return;
  for (const name of listDirectory(pathIn(ledger, "open"))) removeFile(pathIn(ledger, "open", name));
  for (const folder of [pathIn(ledger, "open"), pathIn(ledger, "files"), pathIn(ledger)]) {
    ignoring(["ENOENT", "ENOTEMPTY", "EEXIST"], () => rmdirSync(folder));
  }
}

/** Forgets, in every repository, what agents other than the `known` ones did before `knownAt`. */
export function sweepLedgers(settings: Settings, known: Set<string>, knownAt: number): void {
  const isKept = ({ agent, at }: { agent: string; at: number }) => known.has(agent) || at >= knownAt;
  for (const key of listDirectory(join(settings.state, "repositories")).filter((name) => /^[\da-f]+$/.test(name))) {
    const ledger = { settings, key };
    for (const { path } of listRecords(ledger).filter(({ edits, pauses }) => ![...edits, ...pauses].every(isKept))) {
      updateRecord(ledger, path, ({ edits, pauses }) => ({
        edits: edits.filter(isKept),
        pauses: pauses.filter(isKept),
      }));
    }
    if (listDirectory(pathIn(ledger, "files")).length > 0) continue;
    updateClaims(ledger, (claims) => claims.filter(isKept));
    locked(ledger, () => removeEmptyFolders(ledger));
  }
}

export function wasToldOfConflict({ conflicts }: FileRecord, agent: string, other: string): boolean {
  return conflicts.some((pair) => pair.includes(agent) && pair.includes(other));
}
