/** Guesses what a change has done to the work that was there, and whose the file is now. The guess decides only who is told. */

import { existsSync } from "node:fs";
import { memoized } from "../../base/memo.ts";
import { git, MAX_PATHSPECS, readObjects } from "../git.ts";
import { type Call, makerAmong, suspectsAmong } from "./calls.ts";
import { contentOf, isSameFile, readCopy } from "./copies.ts";
import { addedLines, linesMissing, sampleOf, type Text, textOfBytes, withoutReworded } from "./lines.ts";
import { byPath, checkoutFolder, readVersions, type Version, workFolder } from "./log.ts";
import { type Change, type Findings, withMaker } from "./look.ts";
import { type Author, isRemovedCheckout, NOBODY, type Present, type Work } from "./present.ts";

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

export interface Verdict {
  change: Change;
  before: Work;
  suspects: Call[];
  /** Those whose work is destroyed. */
  victims: Author[];
  isCommitted?: boolean;
  movedTo?: Change;
  /** Only its layout has changed, so it is nobody else's for that. */
  isReformatted?: boolean;
}

/** The files that commits made since the last look have put in, by their paths, with the new ones under `""` too. A deletion is all zeros. */
function committedIds(folder: string, [before, now]: (string | undefined)[], changes: Change[]): Map<string, string[]> {
  // A file that has gone may have been committed under any name.
  const isNarrow = changes.length <= MAX_PATHSPECS && changes.every((change) => change.now.mode !== 0);
  const range = ["--branches", "--remotes", ...(now ? [now] : []), ...(before ? ["--not", before] : [])];
  const format = ["--format=", "--raw", "-z", "--no-renames", "--no-abbrev", "--no-show-signature", "--root", "-m"];
  const paths = isNarrow ? changes.map(({ path }) => path) : [];
  const log = git(
    folder,
    ["log", "--max-count=30", "--ignore-missing", "--full-history", ...format, ...range, "--", ...paths],
    { okCode: 128 },
  );
  const ids = new Map<string, string[]>();
  for (const [, id = "", kind, path = ""] of log.matchAll(/:\d+ \d+ \w+ (\w+) ([ADMT])\0([^\0]*)\0/g)) {
    for (const key of kind === "A" ? [path, ""] : [path])
      if ((ids.get(key)?.length ?? 0) < 30) ids.set(key, [...(ids.get(key) ?? []), id]);
  }
  return ids;
}

/** What git and the log can say of the `changes`. Each is asked at most once, and only when needed. */
function gatherEvidence({ place, head }: Present, { formerHead }: Findings, changes: Change[]) {
  const folder = isRemovedCheckout(place) || !place.git_dir ? place.repository : place.root;
  const ask = <T>(question: (folder: string) => Map<string, T>) =>
    memoized<void, Map<string, T>>(() => (folder && existsSync(folder) ? question(folder) : new Map()));
  const baseName = (path: string) => `${formerHead ?? head}:${path}`;
  const bases = ask((at) =>
    readObjects(
      at,
      changes.map(({ path }) => baseName(path)),
    ),
  );
  const commits = ask((at) => committedIds(at, [formerHead, head], changes));
  const committed = ask((at) =>
    readObjects(
      at,
      ["", ...changes.map(({ path }) => path)].flatMap((path) => commits().get(path) ?? []),
    ),
  );
  const chains = memoized<void, Map<string, Version[]>>(() => byPath(readVersions(checkoutFolder(place))));
  let filtered = 0;
  return {
    baseOf: (path: string) => textOfBytes(bases().get(baseName(path))),
    commitsOf: (path: string) => commits().get(path) ?? [],
    textOfCommit: (id: string) => committed().has(id) && textOfBytes(committed().get(id)),
    /** The id that `bytes` would have in git as `path`, once its clean filter has run. */
    idAs: (path: string, bytes: Buffer) =>
      folder && filtered++ < MAX_FILTERED
        ? git(folder, ["hash-object", "--stdin", `--path=${path}`], { input: bytes, okCode: 128 }).trim()
        : "",
    /** The versions that led to `before`, since the file was last as committed. */
    chainOf({ path, id }: Work): Version[] {
      const all =
        chains()
          .get(path)
          ?.filter(({ kind }) => kind !== "staged") ?? [];
      const upTo = all.slice(0, all.findLastIndex((version) => version.id === id) + 1);
      return upTo.slice(upTo.findLastIndex(({ kind }) => kind === "committed") + 1).slice(-50);
    },
  };
}

type Evidence = ReturnType<typeof gatherEvidence>;

/** The lines that each author of `before` has in it. A line is the work of whoever first wrote it. */
function linesByAuthor(
  work: string,
  before: Work,
  text: Text,
  base: Text,
  evidence: Evidence,
): Map<string, Text["lines"]> {
  let left = addedLines(base, text);
  const agents = [...new Set(before.authors.map(({ agent }) => agent))];
  const lines = new Map<string, Text["lines"]>();
  for (const { hash, author } of agents.length > 1 ? evidence.chainOf(before) : []) {
    const had = new Set(addedLines(base, textOfBytes(readCopy(work, hash))).map(([bare]) => bare));
    const agent = [author?.agent ?? NOBODY, ...agents].find((id) => agents.includes(id)) ?? NOBODY;
    lines.set(agent, [...(lines.get(agent) ?? []), ...left.filter(([bare]) => had.has(bare))]);
    left = left.filter(([bare]) => !had.has(bare));
  }
  const last = agents.at(-1) ?? NOBODY;
  return lines.set(last, [...(lines.get(last) ?? []), ...left]);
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

function judgeChange(
  present: Present,
  { changes, formerHead }: Findings,
  verdict: Verdict,
  evidence: Evidence,
  isSearchable: boolean,
): Partial<Verdict> {
  const { change, before, suspects } = verdict;
  const { path, now } = change;
  const [work, others] = [workFolder(present.place), othersThan(suspects, before)];
  const [isGone, isClean, isSameHead] = [now.mode === 0, !change.after, formerHead === present.head];
  if (before.mode === 0) {
    const isBack = isClean && !isGone && others.length > 0;
    return { victims: isBack && !evidence.commitsOf(path).some((id) => /^0+$/.test(id)) ? others : [] };
  }
  const arrivals = isGone ? changes.filter((other) => other.after && other.now.mode !== 0) : [];
  const twin =
    isSearchable &&
    arrivals.find((other) => (before.hash && other.now.hash === before.hash) || isSameFile(before, other.now));
  if (twin) return { movedTo: twin };
  if (others.length === 0 && !(isGone && arrivals.length > 0 && isSearchable)) return {};
  const bytes = readCopy(work, before.hash);
  if (!bytes)
    return { victims: (isSameHead && (isGone || isClean)) || (!isClean && now.size < before.size / 2) ? others : [] };

  const textOfChange = (other: Change) => textOfBytes(contentOf(`${present.place.root}/${other.path}`, other.now));
  const [text, base, after] = [textOfBytes(bytes), evidence.baseOf(path), textOfChange(change)];
  if (!isGone && after.whole === text.whole) return { isReformatted: true };
  const [added, removed] = [sampleOf(addedLines(base, text)), sampleOf(addedLines(text, base))];
  /** Whether `other` has over the given share of the work. Work that adds no line lasts while it has not been put back. */
  const holds = (other: Text, share: number) =>
    other.whole === text.whole ||
    (other.whole !== base.whole &&
      (added.length > 0
        ? linesMissing(other, added, base).length < added.length * (1 - share)
        : linesMissing(other, sampleOf(text.lines), NO_TEXT).length < sampleOf(text.lines).length * (1 - share) &&
          2 * linesMissing(other, removed, text).length >= removed.length));

  const isInPlace = !isGone && !isClean;
  const lines = linesByAuthor(work, before, text, base, evidence);
  function hasLost({ agent }: Author): boolean {
    const all = lines.get(agent) ?? [];
    const own = sampleOf(all);
    if (own.length === 0) return added.length === 0 && (!isInPlace || !holds(after, 0.5));
    const dropped = withoutReworded(
      linesMissing(after, own, base),
      addedLines(text, after).filter(([bare]) => !base.whole.includes(bare)),
    );
    // A person may go on with their own work while tests run.
    const isPersons =
      agent === NOBODY &&
      suspects.every(({ kind }) => kind) &&
      2 * linesMissing(after, sampleOf(text.lines), NO_TEXT).length < sampleOf(text.lines).length;
    return (
      !isInPlace ||
      (!isPersons && (2 * dropped.length >= own.length || (dropped.length * all.length) / own.length >= MANY_LINES))
    );
  }
  const victims = isInPlace && GENERATED.test(path) ? [] : others.filter(hasLost);
  if (victims.length === 0 && isInPlace && isSameHead) return {};

  const ids = [...evidence.commitsOf(path), ...(isGone && isSearchable ? evidence.commitsOf("") : [])];
  // Work is often touched up as it is committed. While the file still holds it, nearly all must have been.
  const isIn = (other: Text | false) => other && holds(other, victims.length > 0 || !isInPlace ? 0.5 : 0.9);
  if (
    ids.some((id) => isIn(evidence.textOfCommit(id))) ||
    (ids.length > 0 && victims.length > 0 && ids.includes(evidence.idAs(path, bytes)))
  )
    return { isCommitted: true };
  const movedTo = isSearchable && arrivals.find((other) => !other.before && holds(textOfChange(other), 0.5));
  return movedTo ? { movedTo } : { victims };
}

/** Gives a verdict on each change of a known file, and settles whose every changed file is now. */
export function judgeChanges(present: Present, findings: Findings): Verdict[] {
  const { changes } = findings;
  const verdicts = changes.flatMap((change): Verdict | [] =>
    change.before
      ? { change, before: change.before, suspects: suspectsAmong(change.calls, change.path), victims: [] }
      : [],
  );
  const isAltered = ({ before, change: { now } }: Verdict) =>
    now.stamp !== before.stamp && !(now.hash && now.hash === before.hash);
  const altered = verdicts.filter(isAltered);
  const evidence = gatherEvidence(
    present,
    findings,
    altered.map(({ change }) => change),
  );
  const gone = altered.filter(({ change }) => change.now.mode === 0);
  const arrivals = new Map(changes.filter(({ after }) => after?.hash).map((change) => [change.now.hash, change]));
  for (const verdict of altered) {
    const twin = verdict.change.now.mode === 0 && arrivals.get(verdict.before.hash);
    const isSearchable = gone.length * changes.length <= MAX_COMPARISONS;
    Object.assign(verdict, twin ? { movedTo: twin } : judgeChange(present, findings, verdict, evidence, isSearchable));
  }
  for (const verdict of verdicts) if (!isAltered(verdict) && !verdict.change.after) verdict.isCommitted = true;

  const verdictOn = new Map(verdicts.map((verdict) => [verdict.change, verdict]));
  const origins = new Map(verdicts.flatMap(({ movedTo, before }) => (movedTo ? [[movedTo, before] as const] : [])));
  const settled = new Map(changes.length > 0 ? present.settled.map((work) => [work.path, work]) : []);
  for (const change of changes) {
    const { path, before, after, calls } = change;
    const [verdict, former, origin] = [verdictOn.get(change), settled.get(path), origins.get(change)];
    const isEdit = makerAmong(calls, path)?.kind === "edit";
    const isBack = after?.hash && after.hash === former?.hash && (before || !isEdit);
    if (isBack) settled.delete(path);
    if (verdict && (!after || verdict.victims.length > 0 || verdict.isCommitted)) {
      settled.delete(path);
      settled.set(path, { path, hash: verdict.before.hash, authors: verdict.before.authors });
      if (present.pauses.length > 0) present.pauses = present.pauses.filter((pause) => pause.path !== path);
    }
    if (!after) continue;
    const isNew = !verdict || verdict.isCommitted || verdict.movedTo || verdict.before.mode === 0;
    const left = isNew ? [] : after.authors.filter((author) => !verdict.victims.includes(author));
    const isNoWork = verdict && !isEdit && (verdict.isReformatted || !isAltered(verdict));
    after.authors = origin?.authors ?? (isBack ? former.authors : isNoWork ? left : withMaker(left, change));
    after.by_tool ||= origin?.by_tool;
  }
  if (changes.length > 0) present.settled = [...settled.values()];
  return verdicts;
}
