/**
 * Moves a branch together with the checkout that has it: the files first, then the ref, if that is still where it was.
 * `crosstalk-move.json` in the git folder names the move that is under way, so that the next `land` can undo half of one.
 */

import { dirname, join } from "node:path";
import type { Place } from "../../agents/place.ts";
import { foldersUpFrom } from "../../base/checkout.ts";
import { Failure } from "../../base/errors.ts";
import { ageOfFile, linkStatAt, readDisposableJson, removeFile, removeIfEmpty, replaceJson } from "../../base/files.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { MINUTE, pause, SECOND } from "../../base/time.ts";
import { askCommit, changedPaths, git, readStatus, runGit } from "../../work/git.ts";
import { isRemovedCheckout } from "../../work/versions/present.ts";

const MOST_TRIES = 20;

const moveSchema = schema((z) => {
  const text = z.string();
  const checkout = z.optional(z.object({ root: text, git_dir: text }));
  return z.object({ repository: text, checkout, ref: text, from: text, to: text });
});

type Move = Parsed<typeof moveSchema>;

const notePath = (repository: string) => join(repository, "crosstalk-move.json");
const withFolders = (path: string) => foldersUpFrom(path).slice(0, -1);

/** The uncommitted files at `place` that changing `paths` would overwrite. Git itself would not spare the ignored ones. */
export function filesInTheWay({ root }: Place, paths: string[]): string[] {
  const [changed, touched] = [new Set(paths), new Set(paths.flatMap(withFolders))];
  const dirty = [...readStatus(root).states.keys()];
  return dirty.flatMap((entry) => {
    const path = entry.replace(/\/$/, "");
    if (withFolders(path).some((above) => changed.has(above))) return entry;
    if (path === entry) return touched.has(path) ? path : [];
    return paths.filter((inner) => inner.startsWith(entry) && linkStatAt(join(root, inner)));
  });
}

/** Puts back the files that `move` had got to. One that someone has written since is left as it is. */
function restoreFiles(root: string, scratchIndex: string, { from, to }: Move): void {
  const paths = changedPaths(root, from, to);
  const listed = (some: string[]) => some.map((path) => `${path}\0`).join("");
  const written = paths.filter((path) => linkStatAt(join(root, path))?.isDirectory() === false);
  const env = { GIT_INDEX_FILE: scratchIndex };
  for (const path of [scratchIndex, `${scratchIndex}.lock`]) removeFile(path);
  git(root, ["update-index", "--add", "-z", "--stdin"], { env, input: listed(written) });
  const tree = git(root, ["write-tree"], { env }).trim();
  removeFile(scratchIndex);

  const unlike = [from, to].map((commit) => new Set(changedPaths(root, commit, tree)));
  const isNew = (path: string) => unlike.every((set) => set.has(path)) && linkStatAt(join(root, path))?.size !== 0;
  const edited = new Set(written.filter(isNew));
  for (const path of written.filter((file) => !edited.has(file))) {
    removeFile(join(root, path));
    for (const folder of withFolders(dirname(path))) removeIfEmpty(join(root, folder));
  }
  if (paths.length === 0) return;
  git(root, ["reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"], { input: listed(paths) });
  git(root, ["checkout-index", "--quiet", "--index", "-z", "--stdin"], { input: listed(paths), okCode: 1 });
}

function undo(move: Move): void {
  const { repository, checkout, from } = move;
  if (checkout && !isRemovedCheckout(checkout) && askCommit(checkout.root, "HEAD") === from) {
    restoreFiles(checkout.root, join(repository, "crosstalk-move.index"), move);
  }
  removeFile(notePath(repository));
}

/** Clears up after a `land` that was killed. Call it while holding the lock. */
export function tidyUp(repository: string): void {
  const move = readDisposableJson(notePath(repository), moveSchema);
  if (!move) return;
  const begunAt = linkStatAt(notePath(repository))?.mtimeMs ?? 0;
  const own = ["index", "HEAD"].map((name) => join(move.checkout?.git_dir ?? repository, name));
  for (const lock of [...own, join(repository, move.ref)].map((path) => `${path}.lock`)) {
    // A git that lives is soon done with its lock, and one that was taken at another time is not ours.
    while ((ageOfFile(lock) ?? Infinity) < SECOND) pause(50);
    const takenAt = linkStatAt(lock)?.mtimeMs ?? 0;
    if (takenAt >= begunAt && takenAt < begunAt + 10 * MINUTE) removeFile(lock);
  }
  undo(move);
}

/** Notes `move` until the result is called. With no change of commit, the note serves to clear git's locks. */
export function noteMove(move: Move): () => void {
  replaceJson(notePath(move.repository), move);
  return () => removeFile(notePath(move.repository));
}

/**
 * Makes `move`, or gives `false` and changes nothing if its ref has moved meanwhile. Git gets the open files `inherited`.
 * Its log of the ref names the `author` whose work this lands.
 *
 * @throws {Failure} If git refuses.
 */
export function makeMove(move: Move, inherited: number[], author?: string): boolean {
  const { repository, checkout, ref, from, to } = move;
  const root = checkout?.root ?? repository;
  if (askCommit(root, ref) !== from) return false;
  const done = noteMove(move);
  for (let tries = 1; checkout; tries++) {
    const { status, stderr } = runGit(root, ["read-tree", "-m", "-u", from, to], { inherited });
    if (status === 0) break;
    if (tries === MOST_TRIES) {
      // Git checks every file before it writes one, so only a failure to write has left anything to undo.
      if (/index\.lock|would be|not uptodate/.test(`${stderr}`)) done();
      else undo(move);
      throw new Failure(`Cannot update the files in "${root}": ${`${stderr}`.trim().split("\n")[0]}`);
    }
    // An editor may be holding the index, or a file may only have been touched.
    if (tries > 1) pause(100);
    runGit(root, ["update-index", "-q", "--refresh"], { inherited });
  }
  const reason = `crosstalk land${author ? `: ${author}` : ""}`;
  const { status, stderr } = runGit(root, ["update-ref", "-m", reason, ref, to, from], { inherited });
  if (status === 0) done();
  else undo(move);
  if (status === 0 || askCommit(root, ref) !== from) return status === 0;
  throw new Failure(`Cannot move ${ref}: ${`${stderr}`.trim().split("\n")[0]}`);
}
