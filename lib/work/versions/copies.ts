/** The kept content, as `kept/copies/<sha256>`, and in `kept/usage` about how many bytes that takes. */
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { ignoring } from "../../base/errors.ts";
import { isPresent, makeDirectory, readText, replaceFile } from "../../base/files.ts";
import { MIB } from "../../base/input.ts";
import { withLock } from "../../base/lock.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { lockPath } from "../../watch-hooks/state-locks.ts";

export const MAX_COPY_BYTES = 5 * MIB;
/** The store's limit is 500 MiB, of which the rest is left to the records. */
export const MAX_USAGE_BYTES = 480 * MIB;
const BLOCK_BYTES = 4096;

export function keptPath({ own }: Settings, ...names: string[]): string {
  return join(own, "kept", ...names);
}

export function copyPath({ own }: Settings, hash = ""): string {
  return `${own}/kept/copies/${hash}`;
}

export function hashOfContent(bytes: Uint8Array): string {
  // Loading node:crypto costs half as much as a whole hook.
  if (typeof Bun !== "undefined") return Bun.SHA256.hash(bytes, "hex");
  const { createHash }: typeof import("node:crypto") = require("node:crypto");
  return createHash("sha256").update(bytes).digest("hex");
}

export function hasCopy(settings: Settings, hash: string | undefined): hash is string {
  return Boolean(hash) && isPresent(copyPath(settings, hash));
}

/** The content with this `hash`, unless no copy is kept or it is damaged. */
export function readCopy(settings: Settings, hash: string | undefined): Buffer | undefined {
  const bytes = hash ? ignoring(["ENOENT"], () => readFileSync(copyPath(settings, hash))) : undefined;
  return bytes && hashOfContent(bytes) === hash ? bytes : undefined;
}

export function writeCopy(settings: Settings, hash: string, bytes: Uint8Array): void {
  makeDirectory(copyPath(settings));
  replaceFile(copyPath(settings, hash), bytes);
}

/** Changes whenever copies may have been deleted. */
export function markOfCopies(settings: Settings): string {
  const [folder, pruned] = [copyPath(settings), keptPath(settings, "pruned")].map((path) =>
    statSync(path, { throwIfNoEntry: false }),
  );
  return `${folder?.ino} ${folder?.birthtimeMs} ${pruned?.ctimeMs}`;
}

/** What a file of `size` bytes takes on the disk. */
export function footprintOf(size: number): number {
  return Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES;
}

export function readUsage(settings: Settings): number {
  return Number(readText(keptPath(settings, "usage"))) || 0;
}

/** `change` also gets the time by the clock that dates the copies, which need not be ours. */
export function updateUsage(settings: Settings, change: (bytes: number, now: number) => number): void {
  makeDirectory(keptPath(settings));
  const folder = lockPath(settings.own, "kept");
  withLock(folder, (lock) => {
    const bytes = change(readUsage(settings), statSync(folder).mtimeMs);
    replaceFile(keptPath(settings, "usage"), `${bytes}\n`, { lock });
  });
}
