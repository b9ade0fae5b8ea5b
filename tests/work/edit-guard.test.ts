import { expect, test } from "bun:test";
import { appendFileSync, symlinkSync } from "node:fs";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { age } from "../locks/locks.ts";
import { createWorld } from "../watch-hooks/world.ts";

const claudeCall = (response, id) => ({
  type: "assistant",
  message: { id: response, content: [{ type: "tool_use", id }] },
});
const codexItem = (type) => ({ type: "response_item", payload: { type } });

/** What each host has added to its transcript by the first call, by another in its batch, and by the retry. */
const TRANSCRIPT_STEPS = {
  claude: [
    [claudeCall("m1", "c0")],
    [{ type: "user" }, claudeCall("m1", "c1")],
    [{ type: "user" }, claudeCall("m2", "c2")],
  ],
  codex: [
    [codexItem("function_call")],
    [codexItem("function_call"), codexItem("function_call_output")],
    [codexItem("function_call")],
  ],
  gemini: [[{ type: "user" }], [{ type: "gemini" }], [{ type: "user" }]],
};

test.each(HOST_NAMES)(
  "%s: the first edit and its batch are denied, the retry passes, and the sibling is told once",
  async (host) => {
    using world = createWorld();
    const [ann, bob] = await world.pair({}, { host });
    await ann.run("summary", "Renaming things");
    await ann.edit("a.txt");
    const denials = [];
    for (const [at, lines] of TRANSCRIPT_STEPS[host].entries()) {
      appendFileSync(bob.transcript, lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
      denials.push(await bob.tryEdit("a.txt", { tool_use_id: `c${at}` }));
    }

    expect(denials.map(Boolean)).toEqual([true, true, false]);
    expect(denials[0]).toMatch(
      new RegExp(`${ann.name} [^]*doing: Renaming things[^]*edited a.txt \\d+s ago[^]*send ${ann.name}`),
    );
    expect(await bob.tryEdit("a.txt")).toBeUndefined();
    expect((await ann.news()).match(/\S+ is editing a.txt/g)).toEqual([`${bob.name} is editing a.txt`]);
    expect(world.log()).toBe("");
  },
);

test("a commit ends the pause, and the next uncommitted edit pauses again", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  expect(await bob.tryEdit("a.txt")).toBeDefined();
  bob.turn++;
  expect(await bob.tryEdit("a.txt")).toBeUndefined();

  await ann.shell("git commit -qam Work");
  await ann.edit("a.txt", "again\n");
  expect(await bob.tryEdit("a.txt")).toBeDefined();
});

test("a file stops counting once it is committed or restored, or its session is gone", async () => {
  using world = createWorld();
  const client = world.start("sleep", ["600"]);
  const [ann, bob] = await world.pair({ pid: client.pid });
  for (const path of ["a.txt", "b.txt", "new.txt", "secret.env"]) await ann.edit(path);
  world.git("repo", "commit", "-qm", "Work", "a.txt");
  world.git("repo", "restore", "b.txt");

  expect((await world.status()).flatMap(({ edited }) => edited)).toEqual(["secret.env", "new.txt"]);
  expect((await world.join()).greeting.context).toContain("uncommitted: secret.env, new.txt");
  const verdicts = [];
  for (const path of ["a.txt", "b.txt", "README.md", "new.txt", "secret.env"])
    verdicts.push(Boolean(await bob.tryEdit(path)));
  expect(verdicts).toEqual([false, false, false, true, true]);

  client.kill("SIGKILL");
  await client.finished;
  expect(await bob.tryEdit("new.txt", {}, { MW_GUARD: "block" })).toBeUndefined();
  expect(await bob.tryShell("git clean -fd", { MW_GUARD: "block" })).toBeUndefined();
});

test("work that its session stashes or commits, and then brings back, is guarded again", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair({}, { env: { MW_GUARD: "block" } });
  await ann.edit("a.txt");
  const verdicts = [];
  for (const command of ["git stash", "git stash pop", "git commit -am Work", "git reset --soft HEAD~"]) {
    await ann.shell(command);
    verdicts.push(Boolean(await bob.tryEdit("a.txt")));
  }
  expect(verdicts).toEqual([false, true, false, true]);
});

test("one's own edits, a failed edit, and the same path in another worktree stop nobody", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  const cat = await world.join({ cwd: world.worktree("feature") });
  await ann.edit("a.txt");
  await bob.hook("afterTool", { ...bob.editTool("a.txt"), hook_event_name: "PostToolUseFailure" });
  expect(await ann.tryEdit("a.txt")).toBeUndefined();
  expect(await cat.tryEdit("a.txt")).toBeUndefined();
  expect(await cat.tryEdit(world.path("repo/a.txt"))).toBeDefined();
});

test("a file is one file through symlinks, spaces, other scripts, notebooks and patches", async () => {
  using world = createWorld({ files: { "my docs/说明 é.md": "text\n", "[id]/*.ipynb": "{}\n" } });
  symlinkSync(world.repo, world.path("link"));
  symlinkSync("my docs", world.path("repo/docs"));
  const [ann, bob] = await world.pair(
    { cwd: "link" },
    { host: "codex", cwd: "repo/my docs", env: { MW_GUARD: "block" } },
  );
  await ann.edit("docs/说明 é.md");
  await ann.hook("afterTool", {
    tool_name: "NotebookEdit",
    tool_input: { notebook_path: world.write("link/[id]/*.ipynb", "[]\n") },
  });

  const patch = (...lines) =>
    bob.tryEdit("", { tool_input: { command: ["*** Begin Patch", ...lines, "*** End Patch"].join("\r\n") } });
  expect(await bob.tryEdit("说明 é.md")).toContain("my docs/说明 é.md");
  expect(await patch("*** Add File: x", "+x", "*** Delete File: ../[id]/*.ipynb")).toContain("[id]/*.ipynb");
  expect(await patch("*** Update File: ../a.txt", "*** Move to: 说明 é.md")).toBeDefined();
  expect(
    await patch("*** Update File: ../a.txt", "@@", " *** Delete File: 说明 é.md", "+*** Add File: 说明 é.md"),
  ).toBeUndefined();
});

test("a session that no hook has registered is guarded against too", async () => {
  using world = createWorld();
  await (await world.join()).edit("a.txt");
  expect(await world.session().tryEdit("a.txt")).toBeDefined();
  expect(await world.session().tryShell("git restore a.txt")).toBeDefined();
});

test("a reason that only a subagent read does not let its parent through", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  await bob.tryEdit("a.txt", { agent_id: "a1" });
  bob.turn++;
  expect(await bob.tryEdit("a.txt")).toBeDefined();
});

test("MW_GUARD: block lets no retry pass, notify warns both sides once, and off is silent", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  await ann.edit("a.txt");
  for (bob.turn = 0; bob.turn < 2; bob.turn++)
    expect(await bob.tryEdit("a.txt", {}, { MW_GUARD: "block" })).toContain("No retry");
  expect(await bob.tryEdit("a.txt", {}, { MW_GUARD: "off" })).toBeUndefined();
  expect(await ann.news()).toBe("");

  for (let repeat = 0; repeat < 2; repeat++)
    expect(await bob.tryEdit("a.txt", {}, { MW_GUARD: "Notify" })).toBeUndefined();
  expect((await ann.news()).match(/is editing/g)).toHaveLength(1);
  expect(await bob.news()).toContain(`Session ${ann.name} also works on`);
});

test("a claim pauses edits in every worktree, until it is released, runs out or loses its session", async () => {
  using world = createWorld({ files: { "src/auth/login.ts": "" } });
  const [ann, bob] = await world.pair(
    { cwd: "repo/src" },
    { cwd: world.worktree("feature"), env: { MW_GUARD: "block" } },
  );
  expect((await ann.run("claim", "auth", "../*.md", "--why", "New login")).stdout).toBe(
    "Claimed src/auth, *.md for 30m.\n",
  );
  expect(await bob.tryEdit("src/auth/new/file.ts")).toMatch(/claimed src\/auth for another \d+m \(New login\)/);
  expect(await bob.tryEdit("src/author.ts")).toBeUndefined();
  expect(await ann.tryEdit("auth/login.ts")).toBeUndefined();

  expect(await bob.run("release", "src/auth")).toMatchObject({ exitCode: 1 });
  await ann.run("release", "auth");
  expect(await bob.tryEdit("src/auth/login.ts")).toBeUndefined();
  expect(await bob.tryEdit("README.md")).toBeDefined();

  age(world, 24 * 3600 * 1000);
  expect(await bob.tryEdit("README.md")).toBeUndefined();

  await ann.run("claim", "..");
  await ann.hook("end");
  expect(await bob.tryEdit("README.md")).toBeUndefined();
  expect(await bob.run("claim", "src")).toMatchObject({ exitCode: 0 });
});

test("of racing claims that overlap exactly one wins, and the losers learn who", async () => {
  using world = createWorld();
  const globs = ["src/**", "src/auth/*.ts", "**/login.*", "src/auth", "{src,lib}/auth/log?n.ts", "src/*/[k-m]ogin.ts"];
  const sessions = await Promise.all(globs.map(() => world.join()));
  const results = await Promise.all(sessions.map((session, at) => session.run("claim", globs[at])));
  const winners = sessions.filter((_, at) => results[at].exitCode === 0);
  expect(winners).toHaveLength(1);
  for (const { stderr } of results.filter(({ exitCode }) => exitCode))
    expect(stderr).toContain(`${winners[0].name} holds`);
});

test("a claim that cannot be made says why", async () => {
  using world = createWorld();
  const ann = await world.join();
  for (const [glob, reason] of [
    ["../elsewhere", "outside"],
    ["", "empty"],
    ["x".repeat(300), "256"],
    ["{a,b}".repeat(20), "alternatives"],
  ]) {
    expect(await ann.run("claim", glob)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(reason) });
  }
  expect((await world.person("claim", "src", "--as", "no body")).stderr).toContain("expected a name");
});
