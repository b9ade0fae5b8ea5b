import { expect, test } from "bun:test";
import { covers, overlap, pathspecCovers } from "../../lib/base/glob.ts";
import { shellCommand } from "../../lib/base/launch.ts";
import { parseLine } from "../../lib/base/shell-runs.ts";
import { patchedPaths } from "../../lib/clients/event.ts";
import { gitCallOf, pathspecTest } from "../../lib/work/git-calls.ts";
import { hazardsOf } from "../../lib/work/guards/git-hazards.ts";
import { seededRandom } from "../support/random.ts";

const ROOT = "/nowhere/repo";
const FACTS = { branch: () => "main", isBranch: () => false, isFile: () => false };
const MEGABYTE = 1024 * 1024;

function findGitCalls(line) {
  return parseLine(line, ROOT).runs.flatMap((run) => gitCallOf(run) ?? []);
}

function judge(line) {
  return findGitCalls(line).flatMap((call) =>
    hazardsOf(call, FACTS).map((hazard) => pathspecTest(hazard.paths, call.cwd, ROOT)("src/a.ts")),
  );
}

test("any words, once quoted, are read back as they were and run nothing", () => {
  const random = seededRandom();
  for (let round = 0; round < 2000; round++) {
    const words = Array.from(
      { length: random.below(5) },
      () => random.text(8) + random.pick(["", "; git stash", "$(git stash)"]),
    );
    const calls = findGitCalls(shellCommand(["git", "log", ...words]));
    expect(calls.map(({ args }) => args.map(({ text }) => text))).toEqual([words]);
  }
});

test("nothing that follows a command's line hides it, and no line crashes the guard", () => {
  const random = seededRandom();
  const pieces = [
    ..."'\"`\\$(){}[]<>|&;#*:!=- \n\0\u00a0",
    "git ",
    "add ",
    "checkout ",
    "stash ",
    "cd ",
    "<<",
    "EOF",
    "$(",
    "${",
    "sh -c ",
    "eval ",
    "-C ",
    "-- ",
    "env ",
    "é",
  ];
  for (let round = 0; round < 5000; round++)
    expect(judge(`git reset --hard\n${random.text(30, pieces)}`)[0]).toBe(true);
});

test.each([
  "(",
  "$(",
  '"$(',
  "`",
  "'",
  "\\",
  "${",
  "<<a ",
  "<<a\n$(",
  "eval ",
  "env ",
  "cd a;",
  "git -C a ",
  "a=",
  "a=$a$a;",
  "$PWD",
  "find -exec ",
  "1",
  " ",
  "{a,b}",
  "*a",
  "[",
  "-a",
  "../",
  "git add .;",
])("a megabyte of %j hides nothing before it", (piece) => {
  const filler = piece.repeat(MEGABYTE / piece.length);
  for (const start of ["", "git add "])
    expect(findGitCalls(`git stash\n${start}${filler}`)[0].subcommand).toBe("stash");
  expect(judge(`git stash\ngit checkout ${filler.slice(0, 4000)}`)[0]).toBe(true);
});

test("a patch gives the files in its headers, whatever its bodies hold", () => {
  const random = seededRandom();
  for (let round = 0; round < 1000; round++) {
    const paths = Array.from(
      { length: 1 + random.below(4) },
      (_, at) => `${at}${random.text(8).replace(/[\r\n]/g, "")}.ts`,
    );
    const body = () => `${random.text(10)}\n*** Add File: decoy`.split("\n").map((line) => `+${line}`);
    const lines = paths.flatMap((path) => [`*** ${random.pick(["Add", "Update", "Delete"])} File: ${path}`, ...body()]);
    expect(patchedPaths(lines.join(random.pick(["\n", "\r\n"])))).toEqual(paths);
  }
  expect(patchedPaths(`${" ".repeat(MEGABYTE)}${"*** ".repeat(MEGABYTE)}${"\n".repeat(MEGABYTE)}`)).toEqual([]);
});

test("globs match as Bun's do, and two overlap exactly when some path is under both", () => {
  const random = seededRandom();
  const names = ["a", "b", "aa", "ab", "ba", "bb", "aab", "aba", "bab", "abb"];
  const paths = names.flatMap((x) => [
    x,
    ...names.flatMap((y) => [`${x}/${y}`, ...names.map((z) => `${x}/${y}/${z}`)]),
  ]);
  const someGlob = () =>
    Array.from({ length: 1 + random.below(2) }, () =>
      random.pick(["a", "b", "ab", "*", "a*", "*b", "?", "{a,bb}", "?a"]),
    ).join("/");
  for (let round = 0; round < 40; round++) {
    const [a, b] = [random.pick(["", "**/"]) + someGlob(), someGlob()];
    const [itself, below] = [new Bun.Glob(a), new Bun.Glob(`${a}/**`)];
    const covered = paths.filter((path) => covers(a, path));
    expect(covered).toEqual(paths.filter((path) => itself.match(path) || below.match(path)));
    if (!a.startsWith("**")) expect([a, b, overlap(a, b)]).toEqual([a, b, covered.some((path) => covers(b, path))]);
  }
});

test.each([
  ["**/*.ts", "**/*.md", false],
  ["**/*.ts", "docs", true],
  ["src/[a-c]*.ts", "src/[d-z]*", false],
  ["[!a-c]x", "[b-d]x", true],
  ["app/[id]/page.tsx", "app/\\[id]", true],
])("%s and %s overlap: %p", (a, b, expected) => {
  expect([overlap(a, b), overlap(b, a)]).toEqual([expected, expected]);
});

test("no glob crashes the matcher or makes it backtrack", () => {
  const random = seededRandom();
  for (let round = 0; round < 3000; round++) {
    const [a, b] = [random.text(12), random.text(12)];
    expect(overlap(a, b)).toBe(overlap(b, a));
  }
  expect(covers(`${"*a".repeat(120)}b`, "a".repeat(255))).toBe(false);
  expect(covers(`${"**/a/".repeat(50)}b`, `${"a/".repeat(500)}a`)).toBe(false);
  expect(pathspecCovers(`${"*a".repeat(500)}b`, "a".repeat(1000))).toBe(false);
});
