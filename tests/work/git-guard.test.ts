import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { cpSync, existsSync, rmSync, symlinkSync } from "node:fs";
import { createWorld } from "../watch-hooks/world.ts";
import { HARMFUL, HARMLESS, UNSURE } from "./git-commands.ts";

describe("the table of commands, each checked against what it really does", () => {
  const theirs = ["src/theirs.ts", "my docs/说明 1.md", "src/fresh.ts", "local.env"];
  let [world, session] = [];

  beforeAll(async () => {
    world = createWorld({
      files: { "src/theirs.ts": "", "src/clean.ts": "", "my docs/说明 1.md": "", "lib/mine.ts": "", "top.ts": "" },
    });
    for (const subject of ["Second", "Third"]) world.git("repo", "commit", "-q", "--allow-empty", "-m", subject);
    world.git("repo", "branch", "other");
    world.git("repo", "branch", "tools");
    world.write("repo/tools/notes.txt", "");
    world.repository("other");
    symlinkSync(world.repo, world.path("link"));
    const [sibling, self] = await world.pair();
    for (const path of theirs) await sibling.edit(path);
    await self.edit("lib/mine.ts");
    session = self;
    cpSync(world.repo, world.path("pristine"), { recursive: true });
    cpSync(world.stored("work"), world.path("records"), { recursive: true });
  });
  afterAll(() => world[Symbol.dispose]());

  async function judge(line, env) {
    const siblingsWork = () => world.git("repo", "status", "--porcelain", "--branch", "--ignored", "--", ...theirs);
    rmSync(world.repo, { recursive: true });
    cpSync(world.path("pristine"), world.repo, { recursive: true });
    rmSync(world.stored("work"), { recursive: true });
    cpSync(world.path("records"), world.stored("work"), { recursive: true });
    if (!existsSync(world.path("link"))) symlinkSync(world.repo, world.path("link"));
    const before = siblingsWork();
    const isDenied = Boolean(await session.tryShell(line, env));
    await world.run("bash", ["-c", line], { cwd: "repo" });
    return { isDenied, isHarmful: siblingsWork() !== before, log: world.log() };
  }

  test.each(HARMFUL)("denies %j", async (line) =>
    expect(await judge(line)).toEqual({ isDenied: true, isHarmful: true, log: "" }),
  );
  test.each(UNSURE)("denies %j only under block", async (line) => {
    expect(await judge(line)).toEqual({ isDenied: false, isHarmful: true, log: "" });
    expect(await judge(line, { MW_GUARD: "block" })).toMatchObject({ isDenied: true });
  });
  test.each(HARMLESS)("passes %j", async (line) =>
    expect(await judge(line)).toEqual({ isDenied: false, isHarmful: false, log: "" }),
  );
});

test("the denial names the files and a way out; only the prefix overrides it, and then the sibling is told", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  for (bob.turn = 0; bob.turn < 2; bob.turn++)
    expect(await bob.tryShell("git stash")).toMatch(/at risk: a\.txt[\s\S]*git stash push -- FILE/);
  expect(await bob.tryShell("MW_GUARD=off git stash", { MW_GUARD: "block" })).toContain("No retry or override");
  expect(await bob.tryShell("git stash", { MW_GUARD: "off" })).toBeUndefined();
  expect(world.mailOf(ann.id)).toEqual([]);

  expect(await bob.tryShell("cd . && MW_GUARD=off git stash")).toBeUndefined();
  expect(await ann.news()).toMatch(new RegExp(`${bob.name} went ahead with "git stash".*a\\.txt`));
  expect(await bob.tryShell("git stash", { MW_GUARD: "notify" })).toBeUndefined();
  expect(await bob.news()).toContain(`uncommitted work of session ${ann.name}`);
});

test("a plain commit is denied while it would take a sibling's staged file", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  await bob.edit("b.txt");
  await ann.shell("git add a.txt");
  expect(await bob.tryShell("git add b.txt && git commit -m Mine")).toContain("at risk: a.txt");
  expect(await bob.tryShell("git commit -m Mine b.txt")).toBeUndefined();
});

test("removing a sibling's worktree by force, an autostash, and Gemini CLI's folder argument are seen", async () => {
  using world = createWorld();
  const [ann, gem] = await world.pair({ cwd: world.worktree("feature") }, { host: "gemini" });
  await ann.edit("a.txt");
  expect(await gem.tryShell("git stash")).toBeUndefined();
  expect(await gem.tryShell("git worktree remove --force ../feature")).toBeDefined();
  expect(await gem.tryShell("git -C ../feature pull --rebase --autostash")).toBeDefined();
  const { answer } = await gem.hook("beforeTool", {
    tool_name: "run_shell_command",
    tool_input: { command: "git stash", dir_path: "../feature" },
  });
  expect(answer.decision).toBe("deny");
});

test("a worktree is found by any name that git takes, and its ignored files count without force", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair({ cwd: world.worktree("feature") });
  await ann.edit("local.env");
  for (const target of ["-f feature", "../feature"])
    expect(await bob.tryShell(`git worktree remove ${target}`)).toContain("at risk: local.env");
  expect(await bob.tryShell('git worktree remove -f "$tree"', { MW_GUARD: "block" })).toContain("at risk: local.env");
  expect(world.log()).toBe("");
});

test("an autostash is seen, and so is gh pr checkout", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  expect(await bob.tryShell("gh pr checkout 12")).toContain("switch the branch");
  expect(await bob.tryShell("git pull --rebase")).toBeUndefined();
  expect(await bob.tryShell("git pull --rebase --autostash")).toContain("--no-autostash");
  for (const line of ["git pull", "git pull --rebase --no-autostash", "git rebase --continue", "gh pr view 12"])
    expect(await bob.tryShell(line)).toBeUndefined();
});

test("work that a sibling stashes and brings back is guarded again", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  await bob.shell("MW_GUARD=off git stash");
  await bob.shell("git stash pop");
  expect(await bob.tryShell("git reset --hard")).toContain("at risk: a.txt");
});

test("work that is stashed and brought back from another checkout is guarded again", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair({ cwd: world.worktree("feature") }, { env: { MW_GUARD: "block" } });
  await ann.edit("../repo/a.txt");
  await ann.shell("git -C ../repo stash");
  expect(await bob.tryEdit("a.txt")).toBeUndefined();
  await ann.shell("git -C ../repo stash pop");
  expect(await bob.tryEdit("a.txt")).toBeDefined();
});

test("a commit through an alias is the session's own move of HEAD", async () => {
  using world = createWorld();
  const [ann] = await world.pair();
  world.git("repo", "config", "alias.ci", "commit");
  expect(await ann.shell("git ci -q --allow-empty -m Mine")).toBe("");
});

test("a session is told once when HEAD moves by someone else's act, and never of its own", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  await bob.news();
  const newcomer = await world.join();
  await ann.news();
  expect(await ann.shell("git commit -qam Mine")).toBe("");
  expect(await bob.news()).toMatch(/claude-1 moved HEAD.*\n.*\nfrom main at \w+ to main at \w+, by commit: Mine/);
  expect(await newcomer.news()).toBe("");
  expect(await bob.news()).toBe("");

  world.git("repo", "pack-refs", "--all");
  expect(await ann.news()).toBe("");
  world.git("repo", "switch", "-qc", "topic");
  expect(await ann.shell("git commit -q --allow-empty -m More")).toContain("to topic at");
});

test("the hooks of calls that only read start no process", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  await ann.run("claim", "docs");
  const events = [
    ["prompt"],
    ...["ls", "git status", "sed -n 1p a.txt | wc -l >/dev/null 2>&1"].map((line) => [
      "beforeTool",
      bob.shellTool(line),
    ]),
    ["afterTool", bob.shellTool("git diff; git branch; git stash list")],
  ];
  world.script("git", `touch ${world.path("ran")}`);
  for (const event of events) expect((await bob.hook(...event)).stdout).toBe("");
  expect(existsSync(world.path("ran"))).toBe(false);
  await bob.tryShell("git stash");
  expect(existsSync(world.path("ran"))).toBe(true);
});
