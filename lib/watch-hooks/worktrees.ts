/** What git's own files say of a repository. Reading them costs far less than starting git. */
import { basename, dirname, join, resolve } from "node:path";
import { realPath } from "../checkout.ts";
import { ignoring } from "../errors.ts";
import { listDirectory, readText } from "../files.ts";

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

/** The branch that is checked out, or `undefined` if HEAD is detached or is not kept in a file. */
export function readBranch(gitDir: string): string | undefined {
  const branch = /^ref: refs\/heads\/(.+)/.exec(readLine(gitDir, "HEAD") ?? "")?.[1];
  return branch === ".invalid" ? undefined : branch;
}

/** The commit at `ref`, such as `refs/heads/main`. */
export function readRef(commonDir: string, ref: string): string | undefined {
  const loose = readLine(commonDir, ref);
  if (loose) return loose;
  const packed = `${readLine(commonDir, "packed-refs")}\n`;
  const end = packed.indexOf(` ${ref}\n`);
  return end < 0 ? undefined : packed.slice(packed.lastIndexOf("\n", end) + 1, end);
}

/** Where HEAD stands, such as `main at 1a2b3c4d5e`. */
export function readHead(gitDir: string, commonDir: string): string | undefined {
  const head = readLine(gitDir, "HEAD");
  if (!head?.startsWith("ref: ")) return head && `a detached HEAD at ${head.slice(0, 10)}`;
  const ref = head.slice("ref: ".length);
  return `${ref.replace("refs/heads/", "")} at ${readRef(commonDir, ref)?.slice(0, 10) ?? "no commit"}`;
}
