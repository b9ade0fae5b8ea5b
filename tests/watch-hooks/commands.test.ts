import { expect, test } from "bun:test";
import { createWorld } from "./world.ts";

test("what is stored exits 0, though its report cannot be printed", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  for (const line of [
    `send ${bob.name} hi`,
    "claim src",
    "release",
    "lock db",
    "unlock db",
    "summary busy",
    `watch ${bob.name}`,
  ]) {
    const result = await world.sh(`watch-hooks ${line} --as ${ann.name} 1</dev/null`, { cwd: "repo" });
    expect(result, line).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("stored") });
  }
  expect(world.mailOf(bob.id)).toHaveLength(1);
});

test("unquoted text may hold words that look like flags", async () => {
  using world = createWorld();
  const ann = await world.join();
  await world.person("send", ann.name, "do", "not", "use", "--force", "or", "-h");
  expect(world.mailOf(ann.id)).toMatchObject([{ text: "do not use --force or -h" }]);
});

test("commands work in a folder that has been deleted", async () => {
  using world = createWorld();
  const ann = await world.join();
  const { exitCode, stdout, stderr } = await world.sh(
    `mkdir gone && cd gone && rmdir ../gone && watch-hooks status && watch-hooks send ${ann.name} hi && watch-hooks lock db --as ${ann.name}`,
    { cwd: "repo" },
  );
  expect(exitCode, stderr).toBe(0);
  expect(stdout).toMatch(new RegExp(`${ann.name}.*Sent to.*You hold`, "s"));
  expect((await world.person("lock", "db")).exitCode).toBe(1);
  const adrift = await world.sh("mkdir gone && cd gone && rmdir ../gone && watch-hooks lock db");
  expect(adrift).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("deleted") });
});

test("all watches every sibling, and --unwatch is --stop", async () => {
  using world = createWorld();
  const [[ann, bob], cat] = [await world.pair(), await world.join()];
  const slash = async (command_args) =>
    (await ann.hook("slashCommand", { command_name: "mw-watch", command_args })).denial;
  const watchers = () => [bob, cat].map((session) => session.entry().watchers.length);
  await slash("all");
  expect(watchers()).toEqual([1, 1]);
  await slash(`--unwatch ${bob.name}`);
  expect(watchers()).toEqual([0, 1]);
  await ann.run("watch", "ALL");
  await ann.run("watch", "--stop", bob.name, "--unwatch", cat.name);
  expect(watchers()).toEqual([0, 0]);
});

test("conflicts --branches also tries unmerged branches that have no worktree", async () => {
  using world = createWorld();
  for (const name of ["left", "merged"]) {
    world.write(`${world.worktree(name)}/a.txt`, `${name}\n`);
    world.git(name, "commit", "-qam", name);
    world.git("repo", "worktree", "remove", world.path(name));
  }
  world.git("repo", "merge", "-q", "merged");
  expect((await world.person("conflicts")).exitCode).toBe(0);
  const { exitCode, stdout } = await world.person("conflicts", "--branches", "--json");
  expect([exitCode, JSON.parse(stdout).conflicts]).toMatchObject([
    1,
    [
      {
        path: "a.txt",
        worktrees: [
          { root: world.repo, branch: "main" },
          { root: null, branch: "left" },
        ],
      },
    ],
  ]);
  expect((await world.person("conflicts", "--branches")).stdout).toContain("(main) and the branch left");
});

test("status shows what a person has claimed and locked, with no session running", async () => {
  using world = createWorld({ env: { USER: "pat" } });
  await world.person("claim", "docs");
  await world.person("lock", "db");
  expect((await world.person("status")).stdout).toMatch(/pat: a person\n {2}claims: docs .*\n {2}locks: db/);
  expect(JSON.parse((await world.person("status", "--json")).stdout)).toMatchObject({
    sessions: [],
    people: [{ name: "pat", claims: [{ glob: "docs" }], locks: ["db"] }],
  });
});
