import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "./support/sandbox.ts";

/** A folder may import only those of a lower rank. The migration writes the files of all, and only entry scripts import it. */
const RANKS = {
  mcp: 11,
  view: 11,
  team: 10,
  comms: 9,
  chute: 9,
  "watch-hooks": 9,
  work: 8,
  locks: 7,
  install: 6,
  relay: 6,
  agents: 5,
  clients: 4,
  terminal: 4,
  base: 1,
};

const imports = [...new Bun.Glob("lib/**/*.ts").scanSync(ROOT)].flatMap((file) =>
  [...readFileSync(join(ROOT, file), "utf8").matchAll(/(?:from |import\()"(\.[^"]*\.ts)"/g)].map(([, path]) => [
    file,
    join(dirname(file), path),
  ]),
);

test("imports point down, and none of the three programs uses another's code", () => {
  const top = (file) => (file.split("/").length > 2 ? file.split("/")[1] : "");
  const rank = (file) => RANKS[top(file)] ?? 12;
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
