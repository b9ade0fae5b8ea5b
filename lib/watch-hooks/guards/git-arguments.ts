/** Reads the arguments of a git command as git does: its options, and the files that its pathspecs take in. */
import { lstatSync } from "node:fs";
import { join, relative } from "node:path";
import { realPath } from "../../checkout.ts";
import { ignoring } from "../../errors.ts";
import { covers, pathspecCovers } from "./glob.ts";
import { ANYTHING, UNKNOWN, type Word } from "./shell-syntax.ts";

const MAX_PATHSPEC_LENGTH = 4096;

export interface Line {
  /** Whether any of these options is given. Short ones may be bundled, as in `-am`. */
  has(...options: string[]): boolean;
  /** The words that are not options, before any `--`. */
  operands: Word[];
  afterDashes: Word[];
  /** Both of those, and a stand-in for paths that come from a file. */
  paths: Word[];
}

/** `valued` lists the options whose value is the next word. */
export function readArguments(args: Word[], valued: string[]): Line {
  const options = new Set<string>();
  const operands: Word[] = [];
  let afterDashes: Word[] = [];
  for (let at = 0; at < args.length; at++) {
    const word = args[at] ?? ANYTHING;
    if (word.text === "--") {
      afterDashes = args.slice(at + 1);
      break;
    }
    if (word.text.startsWith("--")) {
      options.add(word.text.replace(/=.*/s, ""));
      if (valued.includes(word.text) || word.text === "--pathspec-from-file") at++;
    } else if (/^-./.test(word.text)) {
      // A letter that takes a value ends the bundle, and the value is the rest of it or the next word.
      const letters = [...word.text.slice(1)].map((letter) => `-${letter}`);
      const last = letters.findIndex((letter) => valued.includes(letter));
      for (const letter of last < 0 ? letters : letters.slice(0, last + 1)) options.add(letter);
      if (last === letters.length - 1) at++;
    } else {
      operands.push(word);
    }
  }
  if (options.has("--pathspec-from-file")) afterDashes = [ANYTHING];
  return {
    has: (...names) => names.some((name) => options.has(name)),
    operands,
    afterDashes,
    paths: [...operands, ...afterDashes],
  };
}

/** A test for the paths, from the top folder `root`, that the pathspecs `paths` take in when typed in `cwd`. None means all. */
export function scopeOf(paths: Word[], cwd: string, root: string): (path: string) => boolean {
  const realCwd = realPath(cwd);
  const pathspecs = paths.map(({ text, isGlob }) => {
    const [prefix = "", magic = ""] = /^:(\([^)]*\)|[/!^]*):?/.exec(text) ?? [];
    const isExcluded = /[!^]|exclude/.test(magic);
    if (text.includes(UNKNOWN) || text.length > MAX_PATHSPEC_LENGTH) return { isExcluded, matches: () => !isExcluded };
    const typed = text.slice(prefix.length);
    const from = /\/|top/.test(magic) ? root : realCwd;
    // Git follows symlinks to reach the checkout, but not inside it.
    const spec = relative(root, typed.startsWith("/") ? realPath(typed) : join(from, typed));
    const followsShellRules = !prefix ? isGlob : magic.includes("glob");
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

/** The files that `paths` name, from the top folder `root`, if each is the plain relative path of one that exists. */
export function plainFilesOf(paths: Word[], cwd: string, root: string): string[] | undefined {
  const realCwd = realPath(cwd);
  const isFile = (text: string) =>
    ignoring(["ENOENT", "ENOTDIR", "ENAMETOOLONG", "EACCES", "ELOOP"], () => lstatSync(join(realCwd, text)).isFile());
  const arePlain =
    paths.length > 0 &&
    paths.every(({ text }) => !/^[:/]|[*?[{\\]/.test(text) && !text.includes(UNKNOWN) && isFile(text));
  return arePlain ? [...new Set(paths.map(({ text }) => relative(root, join(realCwd, text))))] : undefined;
}
