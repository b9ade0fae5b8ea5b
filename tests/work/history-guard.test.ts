import { expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { createWorld } from "../watch-hooks/world.ts";

/** The lines among `lines` that `session` is denied. */
async function denied(session, ...lines) {
  const verdicts = [];
  for (const line of lines) verdicts.push(await session.tryShell(line));
  return lines.filter((_, at) => verdicts[at]);
}

test("a live sibling's commit is not rewritten or dropped, unless another branch has it", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.shell("git commit -q --allow-empty -m Ann");
  const harmful = [
    "git commit --amend -m Mine",
    "git reset --soft HEAD~1",
    "git reset --hard HEAD^",
    "git rebase -i HEAD~1",
    "git checkout -B main HEAD~",
  ];
  const harmless = [
    "git reset --hard",
    "git reset HEAD a.txt",
    "git rebase HEAD~1",
    "git revert HEAD",
    "git commit -m x && git commit --amend",
  ];
  expect(await denied(bob, ...harmful, ...harmless)).toEqual(harmful);
  expect(await denied(ann, ...harmful)).toEqual([]);

  await bob.shell("git commit -q --allow-empty -m Bob");
  expect(await denied(bob, "git commit --amend", "git reset HEAD~", "git reset HEAD~2")).toEqual(["git reset HEAD~2"]);
  await bob.shell("git branch saved && git reset -q HEAD~");
  world.git("repo", "reset", "-q", "HEAD~");
  expect(await denied(bob, "git branch -D saved", "git branch -d saved")).toEqual(["git branch -D saved"]);
  await ann.hook("end");
  expect(await denied(bob, "git branch -D saved")).toEqual([]);
});

test("a sibling's stash entry is not taken, from any worktree", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair({}, { cwd: world.worktree("feature") });
  await ann.edit("a.txt");
  await ann.shell("git stash -q");
  const harmful = [
    "git stash pop",
    "git stash drop stash@{0}",
    "git stash clear",
    "git stash; git pull; git stash pop",
  ];
  expect(await denied(bob, ...harmful, "git stash apply")).toEqual(harmful);
  await bob.edit("b.txt");
  expect(await denied(bob, "git stash && make && git stash pop")).toEqual([]);
  await bob.shell("git stash -q");
  expect(await denied(bob, "git stash pop", "git stash drop 1")).toEqual(["git stash drop 1"]);
  expect(await denied(ann, "git stash pop", "git stash pop stash@{1}")).toEqual(["git stash pop"]);
});

test("a clean worktree in which a session works is not removed, nor a pool with unread mail", async () => {
  using world = createWorld({ files: { ".gitignore": ".agentchute/\n" } });
  const [ann, bob] = await world.pair({ cwd: world.worktree("feature") });
  const removals = ["git worktree remove feature", "rm -rf ../feature", "git worktree move ../feature ../other"];
  expect(await denied(bob, ...removals)).toEqual(removals);
  await ann.hook("end");
  world.write("repo/.agentchute/loop/archive/old.md", "");
  expect(await denied(bob, ...removals, "git clean -fdx")).toEqual([]);
  world.write("repo/.agentchute/loop/inbox/ann/new.md", "");
  expect(
    await denied(bob, "git clean -fdx", "git clean -fd", "git clean -fdx -e .agentchute", "git clean -ndx"),
  ).toEqual(["git clean -fdx"]);
});

test("the end of a merge is denied once a sibling has staged work", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  const lines = ["git merge --continue", "git pull"];
  expect(await denied(bob, ...lines)).toEqual([]);
  await ann.shell("git add a.txt");
  expect(await denied(bob, ...lines)).toEqual(lines.slice(0, 1));
});

test("two subagents that run at once are guarded from each other, and a parent from neither", async () => {
  using world = createWorld();
  const ann = await world.join({ env: { MW_GUARD: "block" } });
  world.write("repo/a.txt", "first\n");
  await ann.hook("afterTool", { ...ann.editTool("a.txt"), agent_id: "s1" });
  expect(await ann.tryEdit("a.txt", { agent_id: "s2" })).toContain("subagent s1");
  expect((await ann.hook("beforeTool", { ...ann.shellTool("git stash"), agent_id: "s2" })).denial).toContain(
    "at risk: a.txt",
  );
  expect([await ann.tryEdit("a.txt", { agent_id: "s1" }), await ann.tryEdit("a.txt")]).toEqual([undefined, undefined]);
  await ann.hook("subagentEnd", { agent_id: "s1" });
  expect(await ann.tryEdit("a.txt", { agent_id: "s2" })).toBeUndefined();
});

test("a line past the parser's limits is said to be unchecked, and under block is denied", async () => {
  using world = createWorld();
  const [, bob] = await world.pair();
  for (const line of [
    "echo a;".repeat(1_500_000),
    `${"(".repeat(40)}git stash${")".repeat(40)}`,
    "git add b.txt;".repeat(201),
  ]) {
    expect((await bob.hook("beforeTool", bob.shellTool(line))).answer.systemMessage).toContain("not checked");
    expect(await bob.news()).toContain("not checked");
    expect(await bob.tryShell(line, { MW_GUARD: "block" })).toContain("not checked");
  }
});

test("a move of HEAD is seen among many packed refs", async () => {
  using world = createWorld();
  const head = world.git("repo", "rev-parse", "HEAD").trim();
  const creations = Array.from({ length: 4000 }, (_, at) => `${head} refs/${at % 2 ? "heads/b" : "tags/t"}${at}\n`);
  world.write("repo/.git/packed-refs", creations.join(""));
  const [ann] = await world.pair();
  world.git("repo", "pack-refs", "--all");
  expect(await ann.news()).toBe("");
  world.git("repo", "switch", "-q", "b2001");
  expect(await ann.news()).toContain(`to b2001 at ${head.slice(0, 10)}`);
});

test("among many sessions a hook reads no other entry, and still hears who comes and goes", async () => {
  using world = createWorld();
  const ids = Array.from({ length: 20 }, () => world.original());
  const ann = await world.join();
  await ann.news();
  world.write(`${world.state}/sessions/${ids[0]}.json`, "unreadable, if it were read");
  expect(await ann.news()).toBe("");
  const bob = await world.join();
  expect(await ann.news()).toMatch(new RegExp(`joined[^]*${bob.name}[^]*Left this repository: ${ids[0].slice(0, 8)}`));
});

test("summary works where only our own folder can be written", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await bob.run("watch", ann.id);
  const asMortal = process.getuid() === 0 ? "setpriv --bounding-set=-all --inh-caps=-all" : "";
  chmodSync(`${world.state}/locks`, 0o500);
  const { exitCode } = await world.sh(`${asMortal} watch-hooks summary 'In a sandbox'`, {
    cwd: "repo",
    env: { CLAUDE_CODE_SESSION_ID: ann.id },
  });
  chmodSync(`${world.state}/locks`, 0o700);
  expect(ann.entry().summary).toBeUndefined();
  expect([exitCode, (await world.status()).flatMap(({ summary }) => summary ?? [])]).toEqual([0, ["In a sandbox"]]);
  await ann.news();
  expect([ann.entry().summary, await bob.news()]).toEqual(["In a sandbox", expect.stringContaining("In a sandbox")]);
});

const HAS_REFTABLE = /^git version (2\.(4[5-9]|[5-9]\d)|[3-9])/.test(
  Bun.spawnSync(["git", "version"]).stdout.toString(),
);

test.skipIf(!HAS_REFTABLE)(
  "branches, commits, the stash and HEAD are followed in a reftable repository (needs git 2.45)",
  async () => {
    using world = createWorld({ env: { GIT_DEFAULT_REF_FORMAT: "reftable" } });
    const [ann, bob] = await world.pair();
    await ann.edit("a.txt");
    await ann.shell("git commit -q --allow-empty -m Ann && git stash -q && git stash apply");
    expect(await bob.news()).toMatch(/moved HEAD.*\n.*\nfrom main at \w+ to main at \w+/);
    const harmful = ["git commit --amend", "git stash drop", "git checkout -b topic"];
    expect(await denied(bob, ...harmful, "git checkout main")).toEqual(harmful);
  },
);
