/** Decides what a change has done to the work of others: destroyed it, or only touched, moved or committed it. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { type FileState, git, readObjects } from "../guards/git.ts";
import type { Editor, Version, Work } from "../guards/ledger.ts";
import type { Place } from "../roster.ts";
import { attempt, type Settings } from "../settings.ts";
import type { Blame } from "./blame.ts";
import { readCopy } from "./copies.ts";
import { addedLines, linesIn, sampleOf, type Text, textOf } from "./likeness.ts";
import { contentOf, isSameFile } from "./versions.ts";

/** Files that a tool writes afresh each time. */
const LOCKFILE = /(\.lockb?|[-.]lock\.(json|ya?ml|hcl)|^go\.sum|shrinkwrap\.json|\.lockfile|^Package\.resolved)$/;
/** How many files may be read in search of work that has been moved and changed at once. */
const MAX_COMPARISONS = 400;
const NO_TEXT = textOf(undefined);

/** A file that is not as the ledger has it. */
export interface Change {
  path: string;
  /** What the ledger has, if anything. */
  before?: Work;
  now: Version;
  /** Absent if the file is as committed, or is an untracked one that has gone. */
  state?: FileState;
  /** Whether it is uncommitted work now, as far as is known. */
  isOpen: boolean;
  blame: Blame;
}

export interface Verdict {
  /** Those whose work is destroyed. */
  victims: Editor[];
  isCommitted?: boolean;
  movedTo?: Change;
  /** Only its layout has changed, so it is nobody else's for that. */
  isReformatted?: boolean;
}

export interface Scene {
  settings: Settings;
  place: Place;
  /** The commit at the last look, and now. */
  heads: [string | undefined, string | undefined];
  changes: Change[];
}

/** The files that commits made since the last look have put in, by their paths, with the new ones under `""` too. A deletion is all zeros. */
function committedIds(folder: string, [before, now]: Scene["heads"]): Map<string, string[]> {
  const range = ["--branches", ...(now ? [now] : []), ...(before ? ["--not", before] : [])];
  const format = ["--format=", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-show-signature", "--root", "-m"];
  const ids = new Map<string, string[]>();
  const log = git(folder, ["log", "--max-count=30", "--ignore-missing", ...format, ...range, "--"]);
  for (const [, id = "", kind, path = ""] of log.matchAll(/:\d+ \d+ \w+ (\w+) ([ADMT])\0([^\0]*)\0/g)) {
    for (const key of kind === "A" ? [path, ""] : [path]) {
      if ((ids.get(key)?.length ?? 0) < 30) ids.set(key, [...(ids.get(key) ?? []), id]);
    }
  }
  return ids;
}

function once<T>(make: () => T): () => T {
  let made: [T] | undefined;
  return () => {
    made ??= [make()];
    return made[0];
  };
}

/** Gives the verdict on one of the `contested` changes for the editors in question. Git is asked once for all of them. */
export function judgeOf({ settings, place, heads, changes }: Scene, contested: Change[]) {
  const folder = [place.git_dir && existsSync(place.git_dir) && place.repo_key, place.repository].find(
    (path) => path && existsSync(path),
  );
  const ask = <T>(question: (folder: string) => Map<string, T>) =>
    once(() => (folder && attempt(settings, () => question(folder))) || new Map<string, T>());
  const baseOf = ({ before, state }: Change) => (before?.state ?? state)?.base;
  const bases = ask((at) =>
    readObjects(
      at,
      contested.flatMap((change) => baseOf(change) ?? []),
    ),
  );
  const commits = ask((at) => committedIds(at, heads));
  const committed = ask((at) =>
    readObjects(
      at,
      ["", ...contested.map(({ path }) => path)].flatMap((path) => commits().get(path) ?? []),
    ),
  );
  const textNow = ({ path, now }: Change) => textOf(contentOf(join(place.repo_key, path), now));
  const arrivals = changes.filter(({ now }) => now.mode !== 0);
  const isSearchable = arrivals.length * contested.length <= MAX_COMPARISONS;

  /** A test of whether a text has over the given share of what `editor` wrote in `before`. */
  function tracesOf({ spans = [] }: Editor, before: Text, base: Text): (text: Text, share: number) => boolean {
    const textAt = (hash: string, fallback: Text) => {
      const bytes = readCopy(settings, hash);
      return bytes ? textOf(bytes) : fallback;
    };
    const written =
      spans.length > 0
        ? spans.flatMap(([from, to]) => addedLines(textAt(from, base), textAt(to, before)))
        : addedLines(base, before);
    const own = linesIn(before, sampleOf(written), base);
    // Work that adds no line, such as a deletion, lasts while most of the file does and has not been put back.
    const [lines, origin] = own.length > 0 ? [own, base] : [sampleOf(before.lines), NO_TEXT];
    return (text, share) =>
      text.whole === before.whole ||
      (text.whole !== base.whole && linesIn(text, lines, origin).length > lines.length * share);
  }

  return (change: Change, editors: Editor[]): Verdict => {
    const { path, now, state } = change;
    const seen = change.before?.seen ?? now;
    const [isGone, isClean, isSameHead] = [now.mode === 0, state === undefined, heads[0] === heads[1]];
    if (seen.mode === 0)
      return {
        victims:
          isClean &&
          !commits()
            .get(path)
            ?.some((id) => /^0+$/.test(id))
            ? editors
            : [],
      };
    const twin = isGone
      ? arrivals.find((other) => (seen.hash && other.now.hash === seen.hash) || isSameFile(seen, other.now))
      : undefined;
    if (twin) return { victims: [], movedTo: twin };
    const bytes = readCopy(settings, seen.hash);
    if (!bytes)
      return { victims: (isSameHead && (isGone || isClean)) || (!isClean && now.size < seen.size / 2) ? editors : [] };

    const [before, base, after] = [textOf(bytes), textOf(bases().get(baseOf(change) ?? "")), textNow(change)];
    const traces = editors.map((editor) => ({ editor, isIn: tracesOf(editor, before, base) }));
    const isAllIn = (text: Text, share: number) => traces.every(({ isIn }) => isIn(text, share));
    const isLight = !isGone && !isClean && (LOCKFILE.test(basename(path)) || isAllIn(after, 0.5));
    if (!isLight || !isSameHead) {
      const ids = [...(commits().get(path) ?? []), ...((isGone && isSearchable && commits().get("")) || [])];
      if (ids.some((id) => committed().has(id) && isAllIn(textOf(committed().get(id)), 0.9)))
        return { victims: [], isCommitted: true };
    }
    if (isLight) return { victims: [], isReformatted: after.whole === before.whole };
    const movedTo =
      isGone && isSearchable ? arrivals.find((other) => !other.before && isAllIn(textNow(other), 0.5)) : undefined;
    if (movedTo) return { victims: [], movedTo };
    return { victims: traces.flatMap(({ editor, isIn }) => (isGone || isClean || !isIn(after, 0.5) ? editor : [])) };
  };
}
