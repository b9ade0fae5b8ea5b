import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { seededRandom } from "../support/random.ts";
import { createWorld } from "../watch-hooks/world.ts";

const LINES = Array.from({ length: 20 }, (_, at) => `line ${at + 1}`);
const textOf = (lines) => `${lines.join("\n")}\n`;

test("both sessions are told once, with the lines, and only when the changes really conflict", async () => {
  using world = createWorld({ files: { "my file.txt": textOf(LINES) } });
  const [ann, bob] = await world.pair({}, { cwd: world.worktree("feature"), host: "codex" });
  await ann.edit("my file.txt", textOf(LINES.with(14, "ann")));
  await ann.shell("git commit -qam Ann");
  expect(await bob.edit("my file.txt", textOf(["new", "newer", ...LINES]))).toBe("");

  const warning = await bob.edit("my file.txt", textOf(["new", "newer", ...LINES.with(14, "bob")]));
  expect(warning).toMatch(
    new RegExp(`${ann.name} will not merge[^]*feature, line 17\\n +\\| bob\\n +main, line 15\\n +\\| ann`),
  );
  expect(await ann.news()).toContain(`${bob.name} will not merge`);
  expect(await ann.edit("my file.txt", textOf(LINES.with(14, "ann again")))).toBe("");
  expect(await bob.news()).toBe("");
});

test("conflicts lists every kind, exits 1, and changes nothing in the repository", async () => {
  using world = createWorld({ files: { "gone.txt": "x\n", "image.bin": "\0a" } });
  world.worktree("feature");
  rmSync(world.worktree("deleted"), { recursive: true });
  expect(await world.person("conflicts")).toMatchObject({ exitCode: 0 });
  for (const side of ["repo", "feature"])
    for (const path of ["a.txt", "both new.txt", "image.bin"])
      world.write(`${side}/${path}`, `${path === "image.bin" ? "\0" : ""}${side}\n`);
  world.write("feature/gone.txt", "changed\n");
  world.git("repo", "rm", "-q", "gone.txt");
  const snapshot = async () => (await world.sh("find repo feature tmp -type f -exec cksum {} + | sort")).stdout;
  const before = await snapshot();

  const { exitCode, stdout } = await world.person("conflicts", "--json");
  const { conflicts } = JSON.parse(stdout);
  expect(exitCode).toBe(1);
  expect(conflicts.map(({ path }) => path)).toEqual(["a.txt", "both new.txt", "gone.txt", "image.bin"]);
  expect(conflicts[0].worktrees[1]).toEqual({
    root: world.path("feature"),
    branch: "feature",
    lines: [{ first: 1, count: 1, text: ["feature"] }],
  });
  expect((await world.person("conflicts")).stdout).toContain("one side deleted");
  expect(await snapshot()).toBe(before);
  expect(await world.run("watch-hooks", ["conflicts"])).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("not in a git repository"),
  });
});

test("verdicts on random edits are those of a real git merge", async () => {
  const random = seededRandom();
  const paths = Array.from({ length: 120 }, (_, at) => `f${at}.txt`);
  const someLine = () => random.pick(["", "}", "return;", `line ${random.below(30)}`]);
  const bases = Object.fromEntries(paths.map((path) => [path, Array.from({ length: 14 }, someLine)]));
  using world = createWorld({ files: Object.fromEntries(paths.map((path) => [path, textOf(bases[path])])) });
  const sessions = await world.pair({ host: "codex" }, { host: "codex", cwd: world.worktree("feature") });
  const hooked = paths.slice(0, 16);

  for (const session of sessions) {
    for (const path of paths) {
      const lines = [...bases[path]];
      for (let count = 1 + random.below(2); count > 0; count--)
        lines.splice(random.below(14), random.below(3), ...Array.from({ length: random.below(3) }, someLine));
      world.write(`${session.cwd}/${path}`, textOf(lines));
    }
    world.git(session.cwd, "commit", "-qm", "Some of it", ...paths.filter(() => random.below(3) === 0));
    const command = hooked.map((path) => `*** Update File: ${path}`).join("\n");
    await session.hook("afterTool", { tool_name: "apply_patch", tool_input: { command } });
  }
  const { conflicts } = JSON.parse((await world.person("conflicts", "--json")).stdout);
  const warned = (await sessions[0].news()).match(/^f\d+\.txt/gm);
  for (const { path, worktrees } of conflicts) {
    for (const { root, lines } of worktrees) {
      for (const { first, count, text } of lines)
        expect(
          world
            .read(`${root}/${path}`)
            .split("\n")
            .slice(first - 1, first - 1 + count),
        ).toEqual(text);
    }
  }

  for (const { cwd } of sessions) world.git(cwd, "commit", "-qam", "The rest");
  await world.sh("git merge feature", { cwd: "repo" });
  const real = world.git("repo", "diff", "--name-only", "--diff-filter=U").trim().split("\n");
  expect(conflicts.map(({ path }) => path).sort()).toEqual(real.sort());
  expect(warned.sort()).toEqual(real.filter((path) => hooked.includes(path)));
  expect(real.length).toBeWithin(20, 100);
});
