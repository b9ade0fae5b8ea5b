/** Keeps a run under `sudo` from leaving files that lock their user out. */
import { lchownSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { ignoring } from "./errors.ts";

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
