/**
 * Globs, for claims and git pathspecs. Claims must know whether two globs can match one path, which no matcher answers.
 * Matching is the case in which one of the two is a plain path. Neither backtracks.
 */
import { platform } from "./platform.ts";

const MAX_ALTERNATIVES = 64;
const STAR = "star";

/** The characters that one position accepts, as ranges of code points. */
type Characters = { ranges: [number, number][]; isNegated: boolean };
type Run<Item> = (Item | typeof STAR)[];
/** The names along a path. A star among them is `**`. */
type Pattern = Run<Run<Characters>>;

function exactly(character: string): Characters {
  const code = character.codePointAt(0) ?? 0;
  return { ranges: [[code, code]], isNegated: false };
}

function accepts({ ranges, isNegated }: Characters, code: number): boolean {
  return ranges.some(([low, high]) => low <= code && code <= high) !== isNegated;
}

function charactersMeet(a: Characters, b: Characters): boolean {
  // If any character is in both, then so is one at the edge of a range.
  const edges = [...a.ranges, ...b.ranges].flatMap(([low, high]) => [low, high + 1]);
  return [1, ...edges].some((code) => accepts(a, code) && accepts(b, code));
}

/** Whether some sequence fits both runs. `reached[j]` says that the items so far of `a` can end where `b`'s first `j` do. */
function runsMeet<Item>(a: Run<Item>, b: Run<Item>, itemsMeet: (x: Item, y: Item) => boolean): boolean {
  let reached = [true];
  for (let i = 0; i <= a.length; i++) {
    const next: boolean[] = [];
    for (let j = 0; j < reached.length; j++) {
      if (!reached[j]) continue;
      const [x, y] = [a[i], b[j]];
      if (x === undefined && y === undefined) return true;
      if (x === STAR || y === STAR) {
        // Either the star ends here, or it takes the other side's item.
        if (y !== undefined) reached[j + 1] = true;
        if (x !== undefined) next[j] = true;
      } else if (x !== undefined && y !== undefined && itemsMeet(x, y)) {
        next[j + 1] = true;
      }
    }
    reached = next;
  }
  return false;
}

function parseName(glob: string): Run<Characters> {
  return [...glob.matchAll(/\*+|\[([!^]?)([^\]]{1,64})\]|\\?(.)/gsu)].map(([token, negation, members, character]) => {
    if (token.startsWith("*")) return STAR;
    if (token === "?") return { ranges: [], isNegated: true };
    if (members === undefined) return exactly(character ?? "");
    const ranges = [...members.matchAll(/(.)(?:-(.))?/gsu)].map(([, low = "", high = low]): [number, number] => [
      low.codePointAt(0) ?? 0,
      high.codePointAt(0) ?? 0,
    ]);
    return { ranges, isNegated: negation !== "" };
  });
}

/** `a{b,c}` as `ab` and `ac`, or `undefined` if that makes too many. */
export function expandBraces(glob: string): string[] | undefined {
  const expanded = [glob];
  for (let at = 0; at < expanded.length; ) {
    const text = expanded[at] ?? "";
    const group = /\{([^{},]*,[^{}]*)\}/.exec(text);
    if (!group) {
      at++;
      continue;
    }
    const [braces, choices = ""] = group;
    const [before, after] = [text.slice(0, group.index), text.slice(group.index + braces.length)];
    expanded.splice(at, 1, ...choices.split(",").map((choice) => before + choice + after));
    if (expanded.length > MAX_ALTERNATIVES) return undefined;
  }
  return expanded;
}

function plainPath(path: string): Pattern {
  return platform
    .foldPath(path)
    .split("/")
    .map((name) => [...name].map(exactly));
}

/** A glob stands for what it matches, and for everything under a folder that it names. */
function patternsOf(glob: string): Pattern[] {
  return (expandBraces(platform.foldPath(glob)) ?? ["**"]).flatMap((text) => {
    const names = text.split("/").filter((name) => name !== "" && name !== ".");
    const pattern: Pattern = names.map((name) => (name === "**" ? STAR : parseName(name)));
    // `*.ts` is taken for files. If it could be a folder, it would overlap `**/*.md`.
    const below: Pattern = /\*.*\./.test(names.at(-1) ?? "") ? [] : [STAR];
    // Brackets are also common in real names, as in `app/[id]/page.tsx`.
    const bracketed = names.map((name) => (name === "**" ? STAR : parseName(name.replaceAll("[", "\\["))));
    return (text.includes("[") ? [pattern, bracketed] : [pattern]).map((start): Pattern => [...start, ...below]);
  });
}

function patternsMeet(a: Pattern, b: Pattern): boolean {
  return runsMeet(a, b, (x, y) => runsMeet(x, y, charactersMeet));
}

/** Whether `path` matches `glob`, or lies in a folder that does. */
export function covers(glob: string, path: string): boolean {
  const plain = plainPath(path);
  return patternsOf(glob).some((pattern) => patternsMeet(pattern, plain));
}

/** Whether any path is covered by both globs. */
export function overlap(a: string, b: string): boolean {
  const others = patternsOf(b);
  return patternsOf(a).some((pattern) => others.some((other) => patternsMeet(pattern, other)));
}

/** As `covers`, by git's rule for pathspecs, in which a star also matches a slash. */
export function pathspecCovers(pathspec: string, path: string): boolean {
  if (pathspec === "" || `${path}/`.startsWith(`${pathspec}/`)) return true;
  return /[*?[]/.test(pathspec) && runsMeet(parseName(pathspec), [...path].map(exactly), charactersMeet);
}
