import { expect, test } from "bun:test";
import { existsSync, statSync } from "node:fs";
import { livenessOf, processTag } from "../../lib/base/processes.ts";
import { createTeam } from "../support/team.ts";

function createLandingTeam(testCommand = "true") {
  const team = createTeam();
  if (testCommand) team.git("repo", "config", "crosstalk.test", testCommand);
  return Object.assign(team, {
    tip: (folder = "repo", ref = "HEAD") => team.git(folder, "rev-parse", ref).trim(),
    commit(folder, files, message = `Change ${Object.keys(files)}`) {
      for (const [path, text] of Object.entries(files)) team.write(`${folder}/${path}`, text);
      team.git(folder, "add", "--force", ...Object.keys(files));
      team.git(folder, "commit", "-qm", message);
    },
    async land(cwd, ...words) {
      const { exitCode, stdout, stderr } = await team.run("crosstalk", ["land", "--json", ...words], { cwd });
      return { exitCode, stderr, ...JSON.parse(stdout) };
    },
    worker: (name, host = "claude") => team.join({ name, host, cwd: team.worktree(name) }),
  });
}

test("land rebases, tests that very commit in the worktree, and moves the trunk with its checkout", async () => {
  using team = createLandingTeam("test -f new.txt -a -f other.txt && git rev-parse HEAD > ../tested");
  team.worktree("w");
  team.git("w", "checkout", "-q", "--detach");
  team.commit("w", { "new.txt": "new\n" }, "Add new\n\nWith a body.");
  team.git(
    "w",
    "commit",
    "-q",
    "--amend",
    "--no-edit",
    "--author=Ann <ann@example.invalid>",
    "--date=2020-01-02T03:04+05",
  );
  team.commit("w", { "b.txt": "same on both sides\n" });
  team.commit("repo", { "other.txt": "other\n", "b.txt": "same on both sides\n" });
  team.write("repo/a.txt", "the person's, and not in the way\n");
  const [base, described] = [team.tip(), team.git("w", "log", "-1", "--format=%an %ad %B", "HEAD^")];

  const { exitCode, result, commit, files } = await team.land("w");
  expect([exitCode, result, files]).toEqual([0, "landed", []]);
  expect([team.tip(), team.tip("w"), team.read("tested").trim()]).toEqual([commit, commit, commit]);
  expect(team.tip("repo", "HEAD^")).toBe(base);
  expect(team.git("repo", "log", "-1", "--format=%an %ad %B")).toBe(described);
  expect(team.git("repo", "status", "--short")).toBe(" M a.txt\n");
  expect(team.git("w", "status", "--short")).toBe("");
  expect(await team.land("w")).toMatchObject({ exitCode: 0, result: "nothing", commit });
  expect(await team.ok("log")).toContain(`Landed on main as ${commit.slice(0, 10)}`);
});

test("the trunk and the tests come from flags or git's config, and bad input moves nothing", async () => {
  using team = createLandingTeam("");
  team.commit(team.worktree("w"), { "new.txt": "new\n" });
  const start = team.tip();
  for (const [words, reason] of [
    [[], "git config crosstalk.test"],
    [["--test", " "], "crosstalk.test"],
    [["--test", "true", "--no-test"], "contradict"],
    [["--no-test", "--onto", "nowhere"], "no local branch"],
    [["--no-test", "--onto", "main^0"], "no local branch"],
    [["--no-test", "--reply", "12345678"], "no task of"],
    [["--no-test", "nobody"], "nobody"],
  ]) {
    const refusal = { exitCode: 1, result: "refused", stderr: expect.stringContaining(reason) };
    expect(await team.land("w", ...words)).toMatchObject(refusal);
  }
  expect(await team.land(".", "--no-test")).toMatchObject({ result: "refused" });
  team.write("repo/a.txt", "changed\n");
  expect((await team.land("repo", "--no-test", "--commit", "Sneak")).stderr).toContain("untested");

  team.git("repo", "branch", "next");
  team.git("repo", "config", "crosstalk.trunk", "next");
  expect(await team.land("w", "--no-test")).toMatchObject({ result: "landed", commit: team.tip("w") });
  expect([team.tip("repo", "next"), team.tip()]).toEqual([team.tip("w"), start]);
});

test("a conflict names the files and leaves the worktree untouched; once it is merged by hand, that lands", async () => {
  using team = createLandingTeam();
  team.commit(team.worktree("w"), { "a.txt": "mine\n" });
  team.commit("repo", { "a.txt": "theirs\n" });
  const state = () => [team.tip(), team.tip("w"), statSync(team.path("w/a.txt")).mtimeMs, team.git("w", "status")];
  const before = state();
  expect(await team.land("w")).toMatchObject({ exitCode: 1, result: "conflict", files: ["a.txt"] });
  expect(state()).toEqual(before);

  await team.sh("git merge main", { cwd: "w" });
  expect((await team.land("w")).stderr).toContain("under way");
  team.commit("w", { "a.txt": "both\n" });
  team.commit("repo", { "b.txt": "moved on\n" });
  expect(await team.land("w")).toMatchObject({ result: "landed" });
  expect([team.read("repo/a.txt"), team.read("repo/b.txt")]).toEqual(["both\n", "moved on\n"]);
});

test("failing tests give their last 2 KB and the whole log, and a watch mode is ended with its children", async () => {
  using team = createLandingTeam("seq 5000; echo broken >&2; exit 3");
  team.commit(team.worktree("w"), { "new.txt": "new\n" });
  const start = team.tip();
  const { result, stderr, log } = await team.land("w");
  expect(result).toBe("tests-failed");
  expect(stderr).toMatch(/exit 3[\s\S]*\n5000\nbroken/);
  expect(stderr.length).toBeWithin(2048, 2400);
  expect(team.read(log)).toStartWith("1\n2\n");

  const watch = "trap 'exit 0' TERM; (trap '' TERM; exec sleep 600) & echo $! > ../pid; wait";
  expect(await team.land("w", "--test", watch, "--timeout", "1s")).toMatchObject({ result: "tests-failed" });
  await team.until(() => livenessOf(processTag(Number(team.read("pid")))) === "dead");
  expect(team.tip()).toBe(start);
});

test("what moves during the tests is never landed untested", async () => {
  using team = createLandingTeam();
  team.commit(team.worktree("w"), { "new.txt": "new\n" });
  const start = team.tip();
  expect((await team.land("w", "--test", "git commit -q --allow-empty -m Later")).stderr).toContain("branch moved");
  expect(await team.land("w", "--test", "echo mended > a.txt")).toMatchObject({ result: "refused", files: ["a.txt"] });
  expect(team.tip()).toBe(start);

  team.git("w", "checkout", "a.txt");
  const once = "test -f ../runs || git -C ../repo commit -q --allow-empty -m Meanwhile; git rev-parse HEAD >> ../runs";
  const { commit } = await team.land("w", "--test", once);
  expect(team.read("runs").trim().split("\n")).toEqual([expect.any(String), commit]);
  expect(team.git("repo", "log", "--format=%s")).toBe("Later\nChange new.txt\nMeanwhile\nStart\n");
});

test("uncommitted files, in the worktree or in the trunk's way, are named with their owner", async () => {
  using team = createLandingTeam();
  const [lead, ann] = [await team.join("lead"), await team.worker("ann")];
  team.commit("ann", { "a.txt": "ann\n", "local.env": "ann\n" });
  await ann.edit("forgotten.txt");
  team.write("ann/ignored.env", "fine\n");
  expect((await ann.run("land")).stderr).toContain("uncommitted files: forgotten.txt (ann).");

  await lead.edit("a.txt", "lead\n");
  team.write("repo/local.env", "secret\n");
  const refused = await ann.run("land", "--commit", "Add the rest");
  expect(refused.stderr).toContain("a.txt (lead), local.env (no agent's)");
  expect([team.read("repo/a.txt"), team.read("repo/local.env")]).toEqual(["lead\n", "secret\n"]);

  await team.sh("git checkout a.txt; rm local.env; touch -t 200001010000 a.txt", { cwd: "repo" });
  team.commit("repo", { "b.txt": "moved on\n" });
  expect(await ann.shell("crosstalk land")).toMatchObject({ exitCode: 0, context: "" });
  expect(team.git("repo", "status", "--short")).toBe("");
});

test("land NAME commits, lands and answers for a resting agent, wakes it with a failure, and warns only rivals", async () => {
  using team = createLandingTeam("test ! -f bad.txt");
  const lead = await team.join("lead");
  const [ann, bob, cat] = [await team.worker("ann"), await team.worker("bob"), await team.worker("cat")];
  const id = (await lead.ok("send", "ann", "Change a", "--ask")).slice(0, 8);
  await ann.news();
  await ann.edit("a.txt", "ann\n");
  await ann.edit("bad.txt");
  team.write("bob/a.txt", "bob\n");
  team.commit("cat", { "b.txt": "cat\n" });
  await Promise.all([bob.news(), cat.news()]);
  expect((await lead.run("land", "ann")).stderr).toContain("ann is at work");

  await ann.ok("reply", id, "Cannot commit", "--blocked");
  await ann.stop();
  const waiter = ann.wait();
  expect(await lead.run("land", "ann", "--commit", "Change a", "--reply", id)).toMatchObject({ exitCode: 1 });
  expect(await waiter.finished).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("not be landed") });
  expect(await ann.prompt()).toMatch(/lead could not land your work[\s\S]*the tests failed/);

  team.git("ann", "rm", "-q", "bad.txt");
  await ann.end();
  expect(await lead.ok("land", "ann", "--commit", "Mend", "--reply", id)).toContain(`${id} is closed`);
  expect(await lead.news()).toContain(`Landed on main as ${team.tip().slice(0, 10)}`);
  expect(JSON.parse(await team.ok("tasks", "--json"))).toEqual([]);
  expect(await bob.news()).toMatch(/conflicts with what ann has just landed[\s\S]*a\.txt/);
  expect(await cat.news()).not.toContain("conflict");
});

test("an agent in the trunk's checkout hears in one line whose work has landed", async () => {
  using team = createLandingTeam();
  const [lead, ann] = [await team.join("lead"), await team.worker("ann")];
  await lead.news();
  team.commit("ann", { "new.txt": "new\n" });
  await ann.ok("land");
  expect(await lead.news()).toBe(
    `[crosstalk] The work of ann has landed in your checkout, which is now at ${team.tip().slice(0, 10)}.`,
  );
});

test("status shows unlanded commits and who is landing, and a killed land ends its tests and frees the turn", async () => {
  using team = createLandingTeam();
  await Promise.all([team.worker("ann"), team.worker("bob")]);
  for (const name of ["one", "two"]) team.commit("ann", { [name]: "new\n" });
  team.commit("bob", { three: "new\n" });
  const rows = async () =>
    JSON.parse(await team.ok("status", "--json")).agents.map(({ name, ahead, landing }) =>
      [name, ahead, landing].join(),
    );
  expect(await rows()).toEqual(["ann,2,false", "bob,1,false"]);

  const slow = team.start("crosstalk", ["land", "--test", "echo $$ > ../new; mv ../new ../pid; sleep 600"], {
    cwd: "ann",
  });
  await team.until(() => existsSync(team.path("pid")));
  const next = team.start("crosstalk", ["land"], { cwd: "bob" });
  await team.until(() => next.stderr().includes("Waiting for the lock land"));
  expect(await team.ok("status")).toMatch(/landing +2 commits[\s\S]*unlanded +1 commit/);

  slow.kill("SIGKILL");
  expect((await next.finished).exitCode).toBe(0);
  await team.until(() => livenessOf(processTag(Number(team.read("pid")))) === "dead");
  expect(await rows()).toEqual(["ann,2,false", "bob,0,false"]);
});

test("the next land undoes half a move of the trunk's files, and spares what was written since", async () => {
  using team = createLandingTeam();
  team.commit(team.worktree("w"), { "a.txt": "w\n", "b.txt": "w\n", "sub/new.txt": "w\n" });
  team.commit(team.worktree("v"), { "v.txt": "v\n" });
  const start = team.tip();
  const dying = `case "$*" in *update-ref*) : > "${team.repo}/.git/refs/heads/main.lock"; kill -9 $PPID; exit 1;; esac`;
  team.script("git", `${dying}\nexec ${Bun.which("git")} "$@"`);
  expect((await team.run("crosstalk", ["land"], { cwd: "w" })).signal).toBe("SIGKILL");
  team.script("git", `exec ${Bun.which("git")} "$@"`);
  expect([team.tip(), team.read("repo/a.txt")]).toEqual([start, "w\n"]);

  team.write("repo/b.txt", "the person's\n");
  expect(await team.land("v")).toMatchObject({ result: "landed" });
  expect(team.git("repo", "status", "--short")).toBe(" M b.txt\n");
  expect(team.read("repo/b.txt")).toBe("the person's\n");
});

test("an agent that ended long ago is landed by the name that it chose", async () => {
  using team = createLandingTeam();
  const worker = await team.worker("vat");
  team.commit("vat", { "vat.txt": "20%\n" });
  await worker.kill();
  const record = { ...worker.record(), seen_at: 1e12, phase_at: 1e12 };
  team.write(`${team.own}/agents/recent/${worker.id}.json`, JSON.stringify(record));
  await team.join({ cwd: "home" });
  expect(existsSync(`${team.own}/agents/ended/${worker.id}.json`)).toBe(true);
  expect(await team.land("repo", "vat")).toMatchObject({ result: "landed", commit: team.tip("vat") });
});
