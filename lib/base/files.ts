import {
  accessSync,
  appendFileSync,
  closeSync,
  constants,
  fstatSync,
  fsyncSync,
  lchownSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  unlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { oneLine } from "./display.ts";
import { CorruptFile, describeError, hasCode, ignoring, quietly, succeeds, WRITE_REFUSALS } from "./errors.ts";
import { MIB } from "./input.ts";
import { checkJson, type Schema } from "./schema.ts";
import { HOUR, timestamp } from "./time.ts";

/** How drafts are named. One that is old was left by a killed process, and can be deleted. */
export const DRAFT_PREFIX = ".tmp_";

interface WriteOptions {
  /** Permissions of the new file. Default: 0600. */
  mode?: number;
  /** Whether the write must survive a power cut. Its folder must then exist already: any other write makes that. */
  durable?: boolean;
  /** The time that the file gets. Default: now. */
  modifiedAt?: number;
  /** The lock that guards the file, confirmed just before the write takes effect. */
  lock?: { confirm(): void };
}

/** Creates `path` and any missing parents, private to the user. */
export function makeDirectory(path: string): void {
  handOverFolders(mkdirSync(path, { recursive: true, mode: 0o700 }), path);
}

/** Runs `write`, and if the folder of `path` is missing, once more with that made. Most writes then cost no mkdir. */
export function withFolder<T>(path: string, write: () => T): T {
  const done = ignoring(["ENOENT"], () => ({ result: write() }));
  if (done) return done.result;
  makeDirectory(dirname(path));
  return write();
}

/** The names in `directory`, in no set order; none if it is missing. */
export function listDirectory(directory: string): string[] {
  return ignoring(["ENOENT"], () => readdirSync(directory)) ?? [];
}

/** The paths of the JSON files in `directory`, in no set order. */
export function listJson(directory: string): string[] {
  const names = isPresent(directory) ? listDirectory(directory) : [];
  return names.flatMap((name) => (/^[^.].*\.json$/s.test(name) ? `${directory}/${name}` : []));
}

/** The text of `path` without a BOM, or `undefined` if it is missing. Asking first spares a hook the cost of an exception. */
export function readText(path: string): string | undefined {
  if (!isPresent(path)) return undefined;
  return ignoring(["ENOENT"], () => readFileSync(path, "utf8").replace(/^\ufeff/, ""));
}

/**
 * The JSON in `path`, or `undefined` if the file is missing.
 *
 * @throws {CorruptFile} If it does not have the `shape`.
 */
export function readJson<T>(path: string, shape: Schema<T>): T | undefined {
  const text = readText(path);
  if (text === undefined) return undefined;
  const { value, problem } = checkJson(text, shape);
  if (problem !== undefined) throw new CorruptFile(path, problem);
  return value;
}

/** As `readJson`, for state that can be rebuilt: a corrupt file counts as missing. */
export function readDisposableJson<T>(path: string, shape: Schema<T>): T | undefined {
  const text = readText(path);
  return text === undefined ? undefined : checkJson(text, shape).value;
}

/** Deletes the file at `path`, if it is there. */
export function removeFile(path: string): void {
  ignoring(["ENOENT"], () => unlinkSync(path));
}

/** Makes the creation, renaming and removal of names in `directory` survive a power cut. */
export function syncDirectory(directory: string): void {
  using folder = openFile(directory);
  fsyncSync(folder.fd);
}

/** For `using`. */
export function openFile(path: string, flags: string | number = "r") {
  const fd = openSync(path, flags, 0o600);
  return { fd, [Symbol.dispose]: () => closeSync(fd) };
}

export function readAt(fd: number, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(fd, bytes, 0, length, position));
}

function publish(path: string, text: string | Uint8Array, options: WriteOptions, commit: typeof linkSync): void {
  const draft = join(dirname(path), `${DRAFT_PREFIX}${process.pid}-${Math.random().toString(36).slice(2)}`);
  let isMoved = false;
  try {
    // Flush first, or a power cut could leave the name pointing at an empty file.
    const write = () =>
      writeFileSync(draft, text, { flag: "wx", mode: options.mode ?? 0o600, flush: options.durable ?? false });
    if (options.durable) write();
    else withFolder(draft, write);
    if (options.modifiedAt) utimesSync(draft, new Date(), new Date(options.modifiedAt));
    handOver(draft);
    options.lock?.confirm();
    commit(draft, path);
    isMoved = commit === renameSync;
  } finally {
    // A draft that stays behind is only litter: it must not turn a stored file into a reported failure.
    if (!isMoved) ignoring(["ENOENT", "EIO", "ENOSPC", "EROFS", "EACCES"], () => unlinkSync(draft));
  }
  if (options.durable) syncDirectory(dirname(path));
}

/** Puts `text` at `path`. A reader sees the old content or the new, never a mixture. */
export function replaceFile(path: string, text: string | Uint8Array, options: WriteOptions = {}): void {
  publish(path, text, options, renameSync);
}

/** As `replaceFile`, for `value` as indented JSON. */
export function replaceJson(path: string, value: unknown, options: WriteOptions = {}): void {
  replaceFile(path, `${JSON.stringify(value, null, 2)}\n`, options);
}

/** Puts `text` at `path`, whole, unless that name is taken. Says whether it did. */
export function createFile(path: string, text: string | Uint8Array, options: WriteOptions = {}): boolean {
  // A link fails on a taken name, where a rename would replace the file.
  return succeeds(["EEXIST"], () => publish(path, text, options, linkSync));
}

/** Says whether it moved the file: another process may have been first. */
export function moveFile(path: string, destination: string): boolean {
  return succeeds(["ENOENT"], () => withFolder(destination, () => renameSync(path, destination)));
}

export function appendText(path: string, text: string): void {
  withFolder(path, () => appendFileSync(path, text, { mode: 0o600 }));
  handOver(path);
}

/** Adds `line` to a log. Past 1 MiB the log moves to `<path>.1`, so it never grows without bound. */
export function appendBounded(path: string, line: string): void {
  if ((statAt(path)?.size ?? 0) > MIB) moveFile(path, `${path}.1`);
  appendText(path, `${line}\n`);
}

/** Adds a dated line to a diagnostic log. */
export function appendLog(path: string, text: string): void {
  appendBounded(path, `${timestamp()} ${oneLine(text, 1000)}`);
}

export function statAt(path: string) {
  return statSync(path, { throwIfNoEntry: false });
}

/** As `statAt`, of a symlink itself. */
export function linkStatAt(path: string) {
  return ignoring(["ENOTDIR"], () => lstatSync(path, { throwIfNoEntry: false }));
}

/** Whether something is at `path`. Unlike `existsSync` it throws on a failing disk, which must not pass for absence. */
export function isPresent(path: string): boolean {
  return statAt(path) !== undefined;
}

export function isFolder(path: string): boolean {
  return ignoring(["ENOTDIR", "EACCES"], () => statAt(path)?.isDirectory()) ?? false;
}

export function isWritable(path: string): boolean {
  return succeeds(WRITE_REFUSALS, () => accessSync(path, constants.W_OK));
}

/** Removes `folder` if it is empty. One that stays is only litter, so no failure counts. */
export function removeIfEmpty(folder: string): void {
  quietly(() => rmdirSync(folder));
}

/** Milliseconds since `path` was written, or `undefined` if it is missing. A clock set back makes nothing look young. */
export function ageOfFile(path: string): number | undefined {
  const stats = statAt(path);
  return stats && Math.abs(Date.now() - stats.mtimeMs);
}

/** Deletes what has lain in `folder` for over `ageMs`, of the names that `isLitter` picks out. */
export function removeOld(folder: string, ageMs: number, isLitter = (_name: string) => true): void {
  for (const path of listDirectory(folder).flatMap((name) => (isLitter(name) ? join(folder, name) : []))) {
    if ((ageOfFile(path) ?? 0) > ageMs) rmSync(path, { force: true, recursive: true });
  }
}

/** Deletes what killed writers left in `folder`. Ages go by the folder's own time, since our clock may be hours from the disk's. */
export function removeOldDrafts(folder: string): void {
  const drafts = listDirectory(folder).filter((name) => name.startsWith(DRAFT_PREFIX));
  for (const path of drafts.map((name) => join(folder, name))) {
    const [draft, parent] = [path, folder].map(linkStatAt);
    if (draft && parent && Math.abs(parent.mtimeMs - draft.mtimeMs) > HOUR)
      rmSync(path, { force: true, recursive: true });
  }
}

/** The last `maxBytes` of the file at `path`, from byte `from` at the earliest, or nothing if it cannot be read. */
export function readEnd(path: string, maxBytes: number, from = 0): string | undefined {
  return ignoring(["ENOENT", "ENOTDIR", "EACCES", "EISDIR"], () => {
    using file = openFile(path);
    const { size } = fstatSync(file.fd);
    const start = Math.min(size, Math.max(from, size - maxBytes));
    return new TextDecoder().decode(readAt(file.fd, start, size - start));
  });
}

/** Whether the chore that the file at `path` stands for is due. Once in `everyMs` it is, for the caller that is told so. */
export function takeChore(path: string, everyMs: number): boolean {
  if ((ageOfFile(path) ?? Infinity) < everyMs) return false;
  replaceFile(path, "");
  return true;
}

/** Why nothing more can be written in `folder`, if the disk is full or failing. */
export function whyUnwritable(folder: string): string | undefined {
  const probe = join(folder, `${DRAFT_PREFIX}${process.pid}-probe`);
  try {
    writeFileSync(probe, " ".repeat(8192));
    return undefined;
  } catch (error) {
    const isDisks = hasCode(error, "ENOSPC", "EDQUOT", "EFBIG", "EROFS", "EIO");
    return isDisks ? describeError(error).replace(probe, folder) : undefined;
  } finally {
    ignoring(["EROFS", "EIO", "EACCES", "EPERM"], () => removeFile(probe));
  }
}

// Keeps a run under `sudo` from leaving files that lock their user out.

/** If root has just made `path` in a user's folder, gives it to that user. */
export function handOver(path: string): void {
  if (process.geteuid?.() !== 0) return;
  ignoring(["ENOENT", "EPERM", "EINVAL"], () => {
    const { uid, gid } = statSync(dirname(path));
    if (uid !== 0) lchownSync(path, uid, gid);
  });
}

/** As `handOver`, for each folder from `first` down to `last`. */
export function handOverFolders(first: string | undefined, last: string): void {
  if (first === undefined) return;
  if (last.length > first.length) handOverFolders(first, dirname(last));
  handOver(last);
}
