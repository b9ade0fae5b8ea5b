import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "./support/sandbox.ts";

/** A folder may import only those of a lower rank. */
const RANKS = {
  crosstalk: 6,
  comms: 5,
  chute: 5,
  "watch-hooks": 5,
  install: 4,
  session: 3,
  hosts: 2,
  relay: 1,
  terminal: 1,
};

const imports = [...new Bun.Glob("lib/**/*.ts").scanSync(ROOT)].flatMap((file) =>
  [...readFileSync(join(ROOT, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]*\.ts)"/g)].map(([, path]) => [
    file,
    join(dirname(file), path),
  ]),
);

test("imports point down, and none of the three programs uses another's code", () => {
  const top = (file) => (file.split("/").length > 2 ? file.split("/")[1] : "");
  const rank = (file) => (file.startsWith("lib/") ? (RANKS[top(file)] ?? 0) : 7);
  expect(imports.length).toBeGreaterThan(500);
  expect(imports.filter(([from, to]) => top(from) !== top(to) && rank(from) <= rank(to))).toEqual([]);
});

test("no two folders side by side depend on each other", () => {
  const edges = new Set(imports.map((pair) => pair.map(dirname).join(" ")));
  const beside = [...edges]
    .map((edge) => edge.split(" "))
    .filter(([from, to]) => from !== to && dirname(from) === dirname(to));
  const reached = (start) => {
    const found = new Set(beside.flatMap(([from, to]) => (from === start ? to : [])));
    for (const folder of found) for (const [from, to] of beside) if (from === folder) found.add(to);
    return found;
  };
  expect([...new Set(beside.map(([from]) => from))].filter((folder) => reached(folder).has(folder))).toEqual([]);
});
