import { join, relative } from "node:path";
import { realPath } from "../base/checkout.ts";
import { covers, pathspecCovers } from "../base/glob.ts";
import { ANYTHING, UNKNOWN, type Word } from "../base/shell-syntax.ts";

const MAX_PATHSPEC_LENGTH = 4096;
const MAX_BUNDLE_LENGTH = 64;

export interface Line {
  /** Whether any of these options is given. Short ones may be bundled, as in `-am`. */
  has(...options: string[]): boolean;
  /** The values given to any of these options. */
  valuesOf(...options: string[]): string[];
  /** The words that are not options, before any `--`. */
  operands: Word[];
  afterDashes: Word[];
  /** Both of those, and a stand-in for paths that come from a file. */
  paths: Word[];
}

/** `valued` lists the options whose value is the next word. One that ends in `?` takes only a value that is attached to it. */
export function readArguments(args: Word[], valued: string[]): Line {
  const options = new Map<string, string[]>();
  const note = (name: string, value?: string) => {
    if (!options.has(name)) options.set(name, []);
    if (value !== undefined) options.get(name)?.push(value);
  };
  const operands: Word[] = [];
  let afterDashes: Word[] = [];
  for (let at = 0; at < args.length; at++) {
    const word = args[at] ?? ANYTHING;
    if (word.text === "--") {
      afterDashes = args.slice(at + 1);
      break;
    }
    if (word.text.startsWith("--")) {
      const [name = "", attached] = word.text.split(/=(.*)/s);
      note(name, valued.includes(word.text) || word.text === "--pathspec-from-file" ? args[++at]?.text : attached);
    } else if (/^-./.test(word.text)) {
      // A letter that takes a value ends the bundle, and the value is the rest of it or the next word.
      const letters = [...word.text.slice(1, MAX_BUNDLE_LENGTH)].map((letter) => `-${letter}`);
      const last = letters.findIndex((letter) => valued.includes(letter) || valued.includes(`${letter}?`));
      for (const letter of last < 0 ? letters : letters.slice(0, last)) note(letter);
      const [name, attached] = [letters[last], word.text.slice(last + 2)];
      if (name) note(name, attached || (valued.includes(name) ? args[++at]?.text : undefined));
    } else {
      operands.push(word);
    }
  }
  if (options.has("--pathspec-from-file")) afterDashes = [ANYTHING];
  return {
    has: (...names) => names.some((name) => options.has(name)),
    valuesOf: (...names) => names.flatMap((name) => options.get(name) ?? []),
    operands,
    afterDashes,
    paths: [...operands, ...afterDashes],
  };
}

export function isAtOrBelow(path: string, folder: string): boolean {
  return folder === "" || path === folder || path.startsWith(`${folder}/`);
}

/**
 * A test for the paths, from the top folder `root`, that the pathspecs `paths` take in when typed in `cwd`. None means all.
 * One that only running the line would give takes in nothing, or if the guard `isWary` everything.
 */
export function scopeOf(paths: Word[], cwd: string, root: string, isWary = false): (path: string) => boolean {
  const realCwd = realPath(cwd);
  const pathspecs = paths.map(({ text, isGlob }) => {
    const [prefix = "", magic = ""] = /^:(\([^)]*\)|[/!^]*):?/.exec(text) ?? [];
    const isExcluded = /[!^]|exclude/.test(magic);
    if (text.includes(UNKNOWN) || text.length > MAX_PATHSPEC_LENGTH)
      return { isExcluded, matches: () => isWary !== isExcluded };
    const typed = text.slice(prefix.length);
    const from = /\/|top/.test(magic) ? root : realCwd;
    // Git follows symlinks to reach the checkout, but not inside it.
    const spec = relative(root, typed.startsWith("/") ? realPath(typed) : join(from, typed));
    const followsShellRules = !prefix ? isGlob : magic.includes("glob");
    if (!followsShellRules && !/[*?[]/.test(spec))
      return { isExcluded, matches: (path: string) => isAtOrBelow(path, spec) };
    return {
      isExcluded,
      matches: (path: string) => (followsShellRules ? covers(spec, path) : pathspecCovers(spec, path)),
    };
  });
  const included = pathspecs.filter(({ isExcluded }) => !isExcluded);
  return (path) =>
    (included.length === 0 || included.some(({ matches }) => matches(path))) &&
    !pathspecs.some(({ isExcluded, matches }) => isExcluded && matches(path));
}
