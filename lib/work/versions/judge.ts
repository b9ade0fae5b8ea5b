/** Guesses what a change has done to the work that was there, and whose the file is now. The guess decides only who is told. */

import { groupBy } from "../../base/group.ts";
import { memoized } from "../../base/memo.ts";
import { git, MAX_PATHSPECS, readObjects } from "../git.ts";
import { type Call, suspectsAmong } from "./calls.ts";
import { contentOf, identityOf, readCopy } from "./copies.ts";
import { addedLines, type Line, linesMissing, sampleOf, type Text, textOfBytes, withoutReworded } from "./lines.ts";
import { checkoutFolder, readVersions, type Version, workFolder } from "./log.ts";
import type { Change } from "./look.ts";
import { type Author, folderForGit, NOBODY, type Present, type Work } from "./present.ts";

/** Files that a tool writes afresh each time. */
const GENERATED = /(\.lockb?|[-.]lock\.(json|ya?ml|hcl)|go\.sum|shrinkwrap\.json|\.lockfile|Package\.resolved|\.snap)$/;
/** What a person's editor or file manager leaves beside their files, and takes away again. */
const LITTER = /(\.sw[a-p]|~|(^|\/)(\.?#[^/]*|\.DS_Store))$/;
/** To drop this many of someone's lines is a loss, however many stay. */
const MANY_LINES = 8;
/** How many files may be read in search of work that has been moved and changed at once. */
const MAX_COMPARISONS = 400;
const MAX_FILTERED = 50;
const NO_TEXT = textOfBytes(undefined);

/** What a change has done to the work that was there. With none of these it has done no harm. */
interface Fate {
  /** Those whose work is destroyed. */
  victims?: Author[];
  isCommitted?: boolean;
  movedTo?: Change;
  /** At most its layout has changed, so it is nobody else's for that. */
  isUnaltered?: boolean;
}

export type Verdict = Change & Fate & { before: Work };

/** The files that the commits in `range` have put in, by their paths, with the new ones under `""` too. A deletion is all zeros. */
function committedIds(folder: string, range: string[], changes: Change[]): Map<string, string[]> {
  // A file that has gone may have been committed under any name.
  const isNarrow = changes.length <= MAX_PATHSPECS && changes.every((change) => change.now.mode !== 0);
  const format = ["--format=", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-show-signature", "--root", "-m"];
  const listing = ["log", "--max-count=30", "--ignore-missing", "--full-history", "--branches", "--remotes", ...format];
  const log = git(folder, [...listing, ...range, "--", ...(isNarrow ? changes.map(({ path }) => path) : [])], {
    okCode: 128,
  });
  const ids = new Map<string, string[]>();
  for (const [, id = "", kind, path = ""] of log.matchAll(/:\d+ \d+ \w+ (\w+) ([ADMT])\0([^\0]*)\0/g)) {
    for (const key of kind === "A" ? [path, ""] : [path]) ids.set(key, [...(ids.get(key) ?? []), id].slice(0, 30));
  }
  return ids;
}

/** What git and the log can say of the `changes` since `formerHead`. Each is asked at most once, and only when needed. */
function gatherEvidence({ place, head }: Present, formerHead: string | undefined, changes: Change[]) {
  const folder = memoized<void, string | undefined>(() => folderForGit(place));
  const ask = <T>(question: (folder: string) => Map<string, T>) =>
    memoized<void, Map<string, T>>(() => (folder() ? question(folder() ?? "") : new Map()));
  const paths = changes.map(({ path }) => path);
  const baseName = (path: string) => `${formerHead ?? head}:${path}`;
  const range = [...(head ? [head] : []), ...(formerHead ? ["--not", formerHead] : [])];
  const bases = ask((at) => readObjects(at, paths.map(baseName)));
  const commits = ask((at) => committedIds(at, range, changes));
  const commitsOf = (path: string) => commits().get(path) ?? [];
  const committed = ask((at) => readObjects(at, ["", ...paths].flatMap(commitsOf)));
  const chains = memoized<void, Map<string, Version[]>>(() =>
    groupBy(readVersions(checkoutFolder(place)), ({ path }) => path),
  );
  let filtered = 0;
  return {
    place,
    isSameHead: formerHead === head,
    commitsOf,
    baseOf: (path: string) => textOfBytes(bases().get(baseName(path))),
    textOfCommit: (id: string) => committed().has(id) && textOfBytes(committed().get(id)),
    /** The id that `bytes` would have in git as `path`, once its clean filter has run. */
    idAs: (path: string, input: Buffer) =>
      filtered++ < MAX_FILTERED
        ? git(folder() ?? "/", ["hash-object", "--stdin", `--path=${path}`], { input, okCode: 128 }).trim()
        : "",
    /** The versions that led to `before`, since the file was last as committed. */
    chainOf({ path, id }: Work): Version[] {
      const all = chains().get(path) ?? [];
      const upTo = all
        .slice(0, all.findLastIndex((version) => version.id === id) + 1)
        .filter(({ kind }) => kind !== "staged");
      return upTo.slice(upTo.findLastIndex(({ kind }) => kind === "committed") + 1).slice(-50);
    },
  };
}

type Evidence = ReturnType<typeof gatherEvidence>;

/** The lines that each author of `before` has in it. A line is the work of whoever first wrote it. */
function linesByAuthor(before: Work, text: Text, base: Text, { place, chainOf }: Evidence): Map<string, Line[]> {
  const agents = [...new Set(before.authors.map(({ agent }) => agent))];
  const isAuthor = (id: string) => agents.includes(id);
  const writers = new Map<string, string>();
  for (const { hash, author, calls } of agents.length > 1 ? chainOf(before).reverse() : []) {
    const agent = [author?.agent ?? NOBODY, ...calls.map((call) => call.agent), ...agents].find(isAuthor) ?? NOBODY;
    for (const [bare] of addedLines(base, textOfBytes(readCopy(workFolder(place), hash)))) writers.set(bare, agent);
  }
  return groupBy(addedLines(base, text), ([bare]) => writers.get(bare) ?? agents.at(-1) ?? NOBODY);
}

/** The authors of a file who may mind what the `suspects` do to it. */
function othersThan(suspects: Call[], { path, authors }: Work): Author[] {
  if (suspects[0]?.kind === "edit") return [];
  // One may drop one's own work, and what appeared during one's own calls. So may a person what is nobody's.
  const isFree = ({ agent, during = [] }: Author) =>
    agent === NOBODY
      ? LITTER.test(path) || suspects.every((call) => during.includes(call.agent))
      : suspects.length > 0 && suspects.every((call) => call.agent === agent);
  return authors.filter((author) => !isFree(author));
}

/** `arrivals` are the new files to which one that has gone may have been moved, unless there are too many to search. */
function fateOf(
  { path, before, now, after, calls }: Verdict,
  evidence: Evidence,
  arrivals: Change[] | undefined,
): Fate {
  const { place, isSameHead, commitsOf } = evidence;
  const suspects = suspectsAmong(calls, path);
  const [others, isGone, isInPlace] = [othersThan(suspects, before), now.mode === 0, after && now.mode !== 0];
  if (others.length === 0 && !(isGone && arrivals?.length)) return {};
  // The work was a deletion, and the file is back.
  if (before.mode === 0) return after || commitsOf(path).some((id) => /^0+$/.test(id)) ? {} : { victims: others };
  const bytes = readCopy(workFolder(place), before.hash);
  if (!bytes) return (isSameHead && !isInPlace) || (after && now.size < before.size / 2) ? { victims: others } : {};

  const textOfChange = (other: Pick<Change, "path" | "now">) =>
    textOfBytes(contentOf(`${place.root}/${other.path}`, other.now));
  const [text, base, left] = [textOfBytes(bytes), evidence.baseOf(path), textOfChange({ path, now })];
  if (!isGone && left.whole === text.whole) return { isUnaltered: true };
  const whole = sampleOf(text.lines);
  const added = sampleOf(addedLines(base, text));
  const removed = sampleOf(addedLines(text, base));
  /** Whether `other` has over the given share of the work. Work that adds no line lasts while it has not been put back. */
  const holds = (other: Text, share: number) =>
    other.whole === text.whole ||
    (other.whole !== base.whole &&
      (added.length > 0
        ? linesMissing(other, added, base).length < added.length * (1 - share)
        : linesMissing(other, whole, NO_TEXT).length < whole.length * (1 - share) &&
          2 * linesMissing(other, removed, text).length >= removed.length));

  const lines = linesByAuthor(before, text, base, evidence);
  function hasLost({ agent }: Author): boolean {
    const all = lines.get(agent) ?? [];
    if (all.length === 0) return added.length === 0 && (!isInPlace || !holds(left, 0.5));
    if (!isInPlace) return true;
    // A person may go on with their own work while tests run.
    const isPersons = agent === NOBODY && suspects.every(({ kind }) => kind);
    if (isPersons && 2 * linesMissing(left, whole, NO_TEXT).length < whole.length) return false;
    const own = sampleOf(all);
    const fresh = addedLines(text, left).filter(([bare]) => !base.whole.includes(bare));
    const dropped = withoutReworded(linesMissing(left, own, base), fresh).length;
    return 2 * dropped >= own.length || (dropped * all.length) / own.length >= MANY_LINES;
  }
  const victims = isInPlace && GENERATED.test(path) ? [] : others.filter(hasLost);
  const isHarmless = isInPlace && victims.length === 0;
  if (isHarmless && isSameHead) return {};

  const ids = [...commitsOf(path), ...(isGone && arrivals ? commitsOf("") : [])];
  // Work is often touched up as it is committed. While the file still holds it, nearly all must have been.
  const isIn = (id: string) =>
    [evidence.textOfCommit(id)].some((other) => other && holds(other, isHarmless ? 0.9 : 0.5));
  const isFiltered = () => ids.length > 0 && victims.length > 0 && ids.includes(evidence.idAs(path, bytes));
  if (ids.some(isIn) || isFiltered()) return { isCommitted: true };
  const movedTo = isGone && arrivals?.find((other) => holds(textOfChange(other), 0.5));
  return movedTo ? { movedTo } : { victims };
}

/** `authors`, and the maker of the change as the last of them. */
function withMaker(authors: Author[], { maker, calls, at }: Change): Author[] {
  const open = calls.map((call) => call.agent);
  // A change in doubt is no sign of a stranger's hand while one of the file's own authors may have made it.
  const { agent, name, subagent } = maker ??
    authors.find(({ agent }) => open.includes(agent)) ?? { agent: NOBODY, name: "" };
  const own = authors.find((author) => author.agent === agent && author.subagent === subagent);
  const during = agent === NOBODY ? (own?.during ?? open).filter((other) => open.includes(other)) : undefined;
  return [...authors.filter((author) => author !== own), { agent, name, subagent, at, during }];
}

/** Settles whose every changed file is now, and remembers whose the work was that has left its file. */
function settleAuthors(present: Present, changes: (Change & Fate)[]): void {
  const origins = new Map(changes.filter(({ movedTo }) => movedTo).map(({ movedTo, before }) => [movedTo, before]));
  const settled = new Map(present.settled.map((work) => [work.path, work]));
  for (const change of changes) {
    const { path, before, after, maker, victims = [], isCommitted, movedTo, isUnaltered } = change;
    const [former, origin, isEdit] = [settled.get(path), origins.get(change), maker?.kind === "edit"];
    const isBack = after?.hash && after.hash === former?.hash && (before || !isEdit);
    const hasLeft = before && (!after || victims.length > 0 || isCommitted);
    if (isBack || hasLeft) settled.delete(path);
    if (hasLeft) settled.set(path, { path, hash: before.hash, authors: before.authors });
    if (hasLeft && present.pauses.length > 0) present.pauses = present.pauses.filter((pause) => pause.path !== path);
    if (!after) continue;
    const left =
      isCommitted || movedTo || before?.mode === 0 ? [] : after.authors.filter((author) => !victims.includes(author));
    after.authors =
      origin?.authors ?? (isBack ? former.authors : isUnaltered && !isEdit ? left : withMaker(left, change));
    after.by_tool ||= origin?.by_tool;
  }
  present.settled = [...settled.values()];
}

/** Gives a verdict on each change of a known file, made since HEAD was at `formerHead`, and settles whose the files are now. */
export function judgeChanges(present: Present, changes: Change[], formerHead: string | undefined): Verdict[] {
  if (changes.length === 0) return [];
  const verdicts = changes.filter((change): change is Verdict => change.before !== undefined);
  const isAltered = ({ before, now }: Verdict) => now.stamp !== before.stamp && !(now.hash && now.hash === before.hash);
  const altered = verdicts.filter(isAltered);
  const arrivals = changes.filter(({ after, now }) => after && now.mode !== 0);
  const twins = new Map(arrivals.map((change) => [change.now.hash ?? identityOf(change.now), change]));
  const isSearchable = altered.filter(({ now }) => now.mode === 0).length * changes.length <= MAX_COMPARISONS;
  const evidence = gatherEvidence(present, formerHead, altered);
  const fresh = arrivals.filter(({ before }) => !before);
  for (const verdict of verdicts) {
    const { before, now, after } = verdict;
    if (!isAltered(verdict)) verdict[after ? "isUnaltered" : "isCommitted"] = true;
    else {
      const movedTo = now.mode === 0 && twins.get(before.hash ?? identityOf(before));
      Object.assign(verdict, movedTo ? { movedTo } : fateOf(verdict, evidence, isSearchable ? fresh : undefined));
    }
  }
  settleAuthors(present, changes);
  return verdicts;
}
