/** What the guards know of one repository, under `repositories/<key>/`, and its claims. */
import { cpSync, existsSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { ignoring, isRefusal } from "../../base/errors.ts";
import { listDirectory, makeDirectory, readJson, removeFile, replaceJson } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { type Lock, withLock } from "../../base/lock.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import type { Place } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { lockPath } from "../../watch-hooks/state-locks.ts";

const claimsSchema = schema((z) =>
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

export function pathIn({ settings, key }: WorkRecords, ...names: string[]): string {
  return join(settings.own, "repositories", key, ...names);
}

export function locked<T>({ settings, key }: WorkRecords, action: (lock: Lock) => T): T {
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

/** Every repository of which something is on record. */
export function listWorkRecords(settings: Settings): WorkRecords[] {
  const keys = listDirectory(join(settings.own, "repositories")).filter((name) => /^[\da-f]+$/.test(name));
  return keys.map((key) => ({ settings, key }));
}
