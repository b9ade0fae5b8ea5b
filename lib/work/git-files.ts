/** What git's own files say of a repository. Reading them costs far less than starting git. */
import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { realPath } from "../base/checkout.ts";
import { ignoring } from "../base/errors.ts";
import { listDirectory, readText } from "../base/files.ts";

const CHUNK_BYTES = 64 * 1024;
const LINE_BYTES = 2048;

function readLine(folder: string, name: string): string | undefined {
  return ignoring(["ENOTDIR", "EISDIR", "EACCES"], () => readText(join(folder, name))?.trim());
}

/** The top folder of each worktree that the repository knows of, the main one first. */
export function worktreeRoots(commonDir: string): string[] {
  const linked = listDirectory(join(commonDir, "worktrees"))
    .sort()
    .flatMap((name) => {
      const gitDir = join(commonDir, "worktrees", name);
      const link = readLine(gitDir, "gitdir");
      return link ? [realPath(dirname(resolve(gitDir, link)))] : [];
    });
  return basename(commonDir) === ".git" ? [dirname(commonDir), ...linked] : linked;
}

/** Finds `ref` in `packed-refs`, which may hold a million lines. */
function findPacked(fd: number, ref: string): string | undefined {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  const readAt = (at: number, length = CHUNK_BYTES) =>
    buffer.toString("latin1", 0, readSync(fd, buffer, 0, length, at));
  const name = Buffer.from(ref).toString("latin1");
  let [low, high] = [0, fstatSync(fd).size];
  const isSorted = /^#.* sorted /.test(readAt(0, LINE_BYTES));
  while (isSorted && high - low > CHUNK_BYTES / 2) {
    const middle = Math.floor((low + high) / 2);
    const found = /\n[\da-f]+ (.*)\n/.exec(readAt(middle, LINE_BYTES))?.[1];
    if (found === undefined) break;
    if (found < name) low = middle;
    else high = middle + LINE_BYTES;
  }
  for (let at = low; at < high; at += CHUNK_BYTES - LINE_BYTES) {
    const text = readAt(at);
    const end = text.indexOf(` ${name}\n`);
    const start = text.lastIndexOf("\n", end) + 1;
    if (end >= 0 && (start > 0 || at === 0)) return text.slice(start, end);
  }
  return undefined;
}

/** The commit at `ref`, such as `refs/heads/main`. */
export function readRef(commonDir: string, ref: string): string | undefined {
  const loose = readLine(commonDir, ref);
  const fd = loose ? undefined : ignoring(["ENOENT", "EACCES"], () => openSync(join(commonDir, "packed-refs"), "r"));
  if (fd === undefined) return loose;
  try {
    return findPacked(fd, ref);
  } finally {
    closeSync(fd);
  }
}

/** In a repository whose refs only git can read, a text that changes whenever one of them does. */
export function readReftableMark(gitDir: string, commonDir: string): string | undefined {
  if (!existsSync(join(commonDir, "reftable"))) return undefined;
  return [gitDir, commonDir].map((folder) => readLine(folder, "reftable/tables.list")?.slice(-40)).join(" ");
}

export function describeHead(branch: string | undefined, commit: string | undefined): string {
  return `${branch ?? "a detached HEAD"} at ${commit?.slice(0, 10) ?? "no commit"}`;
}

/** Where HEAD stands, such as `main at 1a2b3c4d5e`, unless only git can tell. */
export function readHead(gitDir: string, commonDir: string): string | undefined {
  const head = readLine(gitDir, "HEAD");
  if (!head?.startsWith("ref: ")) return head && describeHead(undefined, head);
  const ref = head.slice("ref: ".length);
  return ref.endsWith("/.invalid") ? undefined : describeHead(ref.replace("refs/heads/", ""), readRef(commonDir, ref));
}
