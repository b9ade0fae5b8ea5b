/** Decides what a change has done to the work of others: destroyed it, or only touched, moved or committed it. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import type { Place } from "../../watch-hooks/roster.ts";
import { attempt, type Settings } from "../../watch-hooks/settings.ts";
import { type FileState, git, MAX_PATHSPECS, readObjects } from "../git.ts";
import type { Editor, Version, Work } from "../guards/inventory.ts";
import type { Blame } from "./blame.ts";
import { readCopy } from "./copies.ts";
import { addedLines, linesIn, sampleOf, type Text, textOf } from "./likeness.ts";
import { contentOf, isSameFile } from "./versions.ts";

/** Files that a tool writes afresh each time. */
const LOCKFILE = /(\.lockb?|[-.]lock\.(json|ya?ml|hcl)|^go\.sum|shrinkwrap\.json|\.lockfile|^Package\.resolved)$/;
/** How many files may be read in search of work that has been moved and changed at once. */
const MAX_COMPARISONS = 400;
const NO_TEXT = textOf(undefined);

/** A file that is not as the inventory has it. */
export interface Change {
  path: string;
  /** What the inventory has, if anything. */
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
  /** It is still uncommitted and has most of its lines, whoever wrote them. */
  isMostlyIntact?: boolean;
}

interface Circumstances {
  settings: Settings;
  place: Place;
  /** The commit at the last look, and now. */
  heads: [string | undefined, string | undefined];
  changes: Change[];
}

/** The files that commits made since the last look have put in, by their paths, with the new ones under `""` too. A deletion is all zeros. */
function committedIds(
  folder: string,
  [before, now]: Circumstances["heads"],
  contested: Change[],
): Map<string, string[]> {
  // A file that has gone may have been committed under any name.
  const isNarrow = contested.length <= MAX_PATHSPECS && contested.every((change) => change.now.mode !== 0);
  const paths = isNarrow ? contested.map(({ path }) => path) : [];
  const range = ["--branches", "--remotes", ...(now ? [now] : []), ...(before ? ["--not", before] : [])];
  const format = ["--format=", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-show-signature", "--root", "-m"];
  const ids = new Map<string, string[]>();
  const log = git(folder, [
    "log",
    "--max-count=30",
    "--ignore-missing",
    "--full-history",
    ...format,
    ...range,
    "--",
    ...paths,
  ]);
  for (const [, id = "", kind, path = ""] of log.matchAll(/:\d+ \d+ \w+ (\w+) ([ADMT])\0([^\0]*)\0/g)) {
    for (const key of kind === "A" ? [path, ""] : [path]) {
      if ((ids.get(key)?.length ?? 0) < 30) ids.set(key, [...(ids.get(key) ?? []), id]);
    }
  }
  return ids;
}

function hasShare(text: Text, lines: string[], base: Text, share: number): boolean {
  return linesIn(text, lines, base).length > lines.length * share;
}

function once<T>(make: () => T): () => T {
  let made: [T] | undefined;
  return () => {
    made ??= [make()];
    return made[0];
  };
}

/** Gives the verdict on one of the `contested` changes for the editors in question. Git is asked once for all of them. */
export function judgeOf({ settings, place, heads, changes }: Circumstances, contested: Change[]) {
  const folder = [place.git_dir && existsSync(place.git_dir) && place.repo_key, place.repository].find(
    (path) => path && existsSync(path),
  );
  const ask = <T>(question: (folder: string) => Map<string, T>) =>
    once(() => (folder && attempt(settings, () => question(folder))) || new Map<string, T>());
  // Git has not been asked about a file that an edit tool has only just written.
  const baseOf = ({ path, before, state }: Change) =>
    before?.state ? before.state.base : heads[0] ? `${heads[0]}:${path}` : state?.base;
  const bases = ask((at) =>
    readObjects(
      at,
      contested.flatMap((change) => baseOf(change) ?? []),
    ),
  );
  const commits = ask((at) => committedIds(at, heads, contested));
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
    const removed = sampleOf(addedLines(before, base));
    // Work that adds no line, such as a deletion, lasts while most of the file does and it has not been put back.
    const lasts = (text: Text, share: number) =>
      own.length > 0
        ? hasShare(text, own, base, share)
        : hasShare(text, sampleOf(before.lines), NO_TEXT, share) && !hasShare(text, removed, before, 0.5);
    return (text, share) => text.whole === before.whole || (text.whole !== base.whole && lasts(text, share));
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
      // Work is often touched up as it is committed. While the file still holds it, nearly all must have been.
      if (ids.some((id) => committed().has(id) && isAllIn(textOf(committed().get(id)), isLight ? 0.9 : 0.5)))
        return { victims: [], isCommitted: true };
    }
    if (isLight) return { victims: [], isReformatted: after.whole === before.whole };
    const movedTo =
      isGone && isSearchable ? arrivals.find((other) => !other.before && isAllIn(textNow(other), 0.5)) : undefined;
    if (movedTo) return { victims: [], movedTo };
    return {
      victims: traces.flatMap(({ editor, isIn }) => (isGone || isClean || !isIn(after, 0.5) ? editor : [])),
      isMostlyIntact: !isGone && !isClean && hasShare(after, sampleOf(before.lines), NO_TEXT, 0.5),
    };
  };
}
