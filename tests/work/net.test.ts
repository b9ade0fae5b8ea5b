import { expect, test } from "bun:test";
import { chmodSync, existsSync, readlinkSync, rmSync, statSync, utimesSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { HOST_NAMES } from "../../lib/clients/all.ts";
import { createTeam } from "../support/team.ts";
import { until } from "../support/until.ts";
import { createWorld } from "../watch-hooks/world.ts";

const linesOf = (label, count = 10) => Array.from({ length: count }, (_, at) => `${label} line ${at};\n`).join("");
const BASE = linesOf("old");
const WORK = `${BASE}${linesOf("ann's")}`;
/** Enough files that the hook after a call no longer asks git. */
const MANY = Object.fromEntries(Array.from({ length: 500 }, (_, at) => [`many/file-${at}.txt`, ""]));

/** Two sessions, of which ann has work in `code.ts`. `run` gives a line to a script, which no guard can read. */
async function scene({ files, env, hosts = [] } = {}) {
  const world = createWorld({ files: { "code.ts": BASE, ...files }, env });
  const [ann, bob] = await world.pair({ host: hosts[0] }, { host: hosts[1] });
  await ann.edit("code.ts", WORK);
  const run = (session, line) => session.shell(`sh ${world.write("job.sh", line)}`);
  return Object.assign(world, { ann, bob, job: run });
}

/** Opens a shell call. The function that it gives closes it, and gives the context that follows. */
async function begin(session, command) {
  await session.tryShell(command);
  return async () => (await session.hook("afterTool", session.shellTool(command))).context;
}

const copiesIn = (world) => world.list("work/copies").map((name) => world.read(world.stored(`work/copies/${name}`)));

test.each(HOST_NAMES)("%s: both hear once of a loss, and restore brings back the bytes and the mode", async (host) => {
  using world = await scene({ hosts: [host, host] });
  const { ann, bob } = world;
  await ann.shell("printf 'a\\0b' > tool && chmod 751 tool && ln -s code.ts link");
  const told = await world.job(bob, "git checkout -q . && git clean -fdq");

  const losses = await world.losses();
  expect(losses.map(({ path }) => path).sort()).toEqual(["code.ts", "link", "tool"]);
  const loss = losses.find(({ path }) => path === "code.ts");
  expect(loss).toEqual({
    id: expect.stringMatching(/^\w{1,8}$/),
    path: "code.ts",
    checkout: world.repo,
    owner: ann.name,
    by: bob.name,
    how: expect.stringMatching(/^sh .*job\.sh$/),
    at: expect.stringMatching(/^\d{4}-.*T.*Z$/),
    size: WORK.length,
  });
  for (const text of [told, await ann.news()])
    expect(text).toMatch(new RegExp(`code\\.ts.*job\\.sh[^]*watch-hooks restore ${loss.id}`));
  expect([await ann.news(), await bob.news()]).toEqual(["", ""]);

  await ann.hook("end");
  expect(await world.person("restore", ".")).toMatchObject({ exitCode: 0 });
  expect([world.read("repo/code.ts"), world.read("repo/tool"), readlinkSync(world.path("repo/link"))]).toEqual([
    WORK,
    "a\0b",
    "code.ts",
  ]);
  expect(statSync(world.path("repo/tool")).mode & 0o777).toBe(0o751);
  for (const name of world.list("work/copies"))
    expect(statSync(world.stored(`work/copies/${name}`)).mode & 0o777).toBe(0o600);
  expect([await world.losses(), world.log().replace(/.*has ended\n/, "")]).toEqual([[], ""]);
});

test("under crosstalk a loss wakes its idle owner, and comes before mail", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.shell("echo draft > notes.md");
  await ann.stop();
  const waiter = ann.wait();
  expect((await bob.shell("echo mine > notes.md")).context).toContain("crosstalk restore");
  expect(await waiter.finished).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("was destroyed") });
  await bob.ok("send", "ann", "Sorry");
  expect(await ann.prompt()).toMatch(/notes\.md \(work of ann\), by bob: echo[\s\S]*Sorry/);
  await ann.shell("crosstalk restore notes.md");
  expect([team.read("repo/notes.md"), await bob.news()]).toEqual(["draft\n", ""]);
  expect(await team.ok("log")).toMatch(/loss[\s\S]*restore/);
});

test("lighter changes are silent and can be restored, and a formatter takes no share in the file", async () => {
  using world = await scene();
  const { ann, bob } = world;
  await ann.edit("package-lock.json", linesOf("hash"));
  expect(
    await world.job(bob, `tr -d ';\\n' <code.ts | sed 's/ /  /g' >x && mv x code.ts; seq 9 >package-lock.json`),
  ).toBe("");
  expect([await world.losses(), await ann.tryShell("git restore code.ts")]).toEqual([[], undefined]);
  await ann.hook("turnEnd");
  expect(await world.losses("--all")).toHaveLength(4);
  await world.person("restore", "code.ts");
  expect(world.read("repo/code.ts")).toBe(WORK);

  expect(await bob.shell(`sed -i.bak "s/ann's line 3/fixed/" code.ts && rm code.ts.bak && seq 100 200 >>code.ts`)).toBe(
    "",
  );
  expect(await bob.shell("sed -i.bak '/^[0-9]*$/d' code.ts && rm code.ts.bak")).toBe("");
  expect(await ann.news()).toBe("");
  expect(await world.job(bob, "git checkout -q code.ts")).toContain(`work of ${ann.name}`);
});

test("dropping one's own work, a commit and a move are no loss, and a moved file stays protected", async () => {
  using world = await scene();
  const { ann, bob } = world;
  await ann.edit("local.env", "KEY=1\n");
  expect(await ann.shell("echo x > gone.txt")).toBe("");
  expect(await ann.shell("rm gone.txt && mv code.ts moved.ts && mv local.env other.env")).toBe("");
  for (const path of ["moved.ts", "other.env"]) expect(await bob.tryShell(`rm ${path}`)).toContain(`at risk: ${path}`);
  expect(await world.job(bob, "mkdir src && mv moved.ts src")).toBe("");
  expect(await bob.tryEdit("src/moved.ts")).toContain(ann.name);
  expect(await world.job(bob, "git switch -qc side && git add -A && git commit -qm All && git switch -q main")).toBe(
    "",
  );
  expect(await world.losses()).toEqual([]);
});

test("restore keeps later edits, can be undone, and on a conflict changes nothing", async () => {
  using world = await scene();
  await world.job(world.bob, "git checkout -q .");
  const [{ id }] = await world.losses();
  world.write("repo/code.ts", `${BASE}later\n`);
  const refused = await world.person("restore", id);
  expect(refused).toMatchObject({ exitCode: 1, stderr: expect.stringMatching(/--diff.*--to FILE/) });
  expect(world.read("repo/code.ts")).toBe(`${BASE}later\n`);
  expect((await world.person("restore", id, "--diff")).stdout).toMatch(/^-later\n\+ann's line 0/m);
  await world.person("restore", id, "--to", "../copy");
  expect(world.read("copy")).toBe(WORK);
  expect(await world.person("restore", id, "--to", "a.txt")).toMatchObject({ exitCode: 1 });

  world.write("repo/code.ts", `earlier\n${BASE}`);
  const { stdout } = await world.person("restore", "code.ts");
  expect(world.read("repo/code.ts")).toBe(`earlier\n${WORK}`);
  expect(await world.person("restore", id)).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("already") });
  expect(await world.bob.tryShell("git checkout .")).toContain(world.ann.name);
  await world.person("restore", /restore (\w+)$/m.exec(stdout)[1]);
  expect(world.read("repo/code.ts")).toBe(`earlier\n${BASE}`);
  expect(await world.person("restore", "b.txt")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("nothing is kept"),
  });
});

test("a change in doubt is nobody's, and is kept all the same", async () => {
  using world = await scene();
  const { ann, bob } = world;
  const around = async (sessions, command, act) => {
    for (const session of sessions) await session.tryShell(command);
    await act();
    for (const session of sessions) await session.hook("afterTool", session.shellTool(command));
  };
  await around([ann, bob], "./build", () => world.write("repo/overlap.txt", "either\n"));
  await around([ann], "npm test", () => world.write("repo/saved.txt", "a person\n"));
  for (const result of ["red", "green"])
    await around([ann], "make check", () => world.write("repo/report.txt", result));
  expect((await world.status()).flatMap(({ edited }) => edited)).toEqual(["code.ts"]);
  await around([ann, bob], "./build", () => world.git("repo", "checkout", "."));
  expect(await bob.shell("rm overlap.txt saved.txt")).toContain("1 file that no agent made");
  expect((await world.losses()).map(({ path, owner, by }) => [path, owner, by]).sort()).toEqual([
    ["code.ts", ann.name, null],
    ["saved.txt", null, bob.name],
  ]);
  await world.person("restore", "overlap.txt");
  expect(world.read("repo/overlap.txt")).toBe("either\n");
});

test.each([
  ["echo x > scratch.txt", "rm scratch.txt"],
  ["mkdir tmp && cp a.txt tmp", "rm -r tmp"],
  ["true", "git stash"],
  ["true", "git reset --hard"],
  ["true", "git restore ."],
  ["true", "rm *.ts"],
])("beside a sibling's test run, after %j, %j drops only the agent's own work", async (making, dropping) => {
  using world = await scene();
  const endTests = await begin(world.bob, "npm test");
  await world.ann.shell(making);
  expect([await world.ann.shell(dropping), await endTests(), await world.losses()]).toEqual(["", "", []]);
});

test.each(["./watch code.ts", "git checkout code.ts"])(
  "a loss is reported while its owner's %j has long been open",
  async (command) => {
    using world = await scene();
    await begin(world.ann, command);
    const record = world.ofCheckout("present.json");
    world.write(
      record,
      world.read(record).replace(/(?<="started_at":)\d+/, (at) => at - 10_000),
    );
    expect(await world.job(world.bob, "git checkout -q .")).toContain("code.ts");
    expect(await world.losses()).toMatchObject([{ owner: world.ann.name, by: null }]);
  },
);

test("old work that is lost while the store is being pruned keeps its copy", async () => {
  using world = await scene();
  await world.job(world.bob, "touch c.txt");
  for (const name of world.list("work/copies")) utimesSync(world.stored(`work/copies/${name}`), 0, 0);
  rmSync(`${world.own}/work-pruned`, { force: true });
  // The pruner stalls on this pipe, having listed the losses.
  const pipe = world.stored("work/checkouts/~/losses.json");
  await world.sh(`mkdir -p ${dirname(pipe)} && mkfifo ${pipe}`);
  const pruning = world.session({ cwd: world.dir }).hook("start");
  const writer = await open(pipe, "w");
  rmSync(pipe);
  await world.job(world.bob, "rm code.ts");
  await writer.close();
  await pruning;
  expect(await world.person("restore", "code.ts")).toMatchObject({ exitCode: 0 });
  expect(world.read("repo/code.ts")).toBe(WORK);
});

test.each(['{"root":"/', '{"files":5}', "null"])(
  "work is kept again when the note of the last look has become %s",
  async (text) => {
    using world = await scene();
    world.write(world.ofCheckout("present.json"), text);
    await world.job(world.bob, "git checkout -q .");
    expect(await world.person("restore", "code.ts")).toMatchObject({ exitCode: 0 });
    expect(world.read("repo/code.ts")).toBe(WORK);
  },
);

test("what appears while two calls overlap may be dropped by either, and can be restored", async () => {
  using world = await scene({ files: { "a/keep": "", "b/keep": "" } });
  const { ann, bob } = world;
  for (const round of ["first", "second"]) {
    const ends = [await begin(ann, `echo ${round} > a/index.ts`), await begin(bob, `echo ${round} > ./b/index.ts`)];
    for (const folder of ["a", "b"]) world.write(`repo/${folder}/index.ts`, `${round}\n`);
    for (const end of ends) expect(await end()).toBe("");
  }
  expect(await bob.shell("rm b/index.ts")).toBe("");
  expect(await bob.shell("rm a/index.ts")).toBe("");
  await world.person("restore", "a/index.ts");
  expect(world.read("repo/a/index.ts")).toBe("second\n");
});

test.each(["node code.ts", "git commit -m 'Fix code.ts'"])("%j names no file that it writes", async (command) => {
  using world = await scene();
  const end = await begin(world.bob, `${command} && npm test`);
  world.write("repo/code.ts", `${WORK}saved by a person\n`);
  await end();
  expect(await world.ann.tryEdit("code.ts")).toBeUndefined();
});

test("a person who goes on working during a test run loses nothing, unless the file is wiped", async () => {
  using world = await scene();
  world.write("repo/a.txt", "one\ntwo\nthree\nfirst try\n");
  world.write("repo/.a.txt.swp", "the editor's\n");
  let end = await begin(world.bob, "npm test");
  world.write("repo/a.txt", "one\ntwo\nthree\nanother way\n");
  rmSync(world.path("repo/.a.txt.swp"));
  expect([await end(), await world.losses()]).toEqual(["", []]);
  end = await begin(world.bob, "npm test");
  world.write("repo/a.txt", "wiped\n");
  expect(await end()).toContain("1 file that no agent made");
});

test.each([
  ["touched up", `sed -i.bak "s/ann's line [12]/better/" code.ts && rm code.ts.bak && git commit -qam Work`],
  [
    "pushed from a branch that is then deleted",
    "git init -q --bare ../origin && git remote add origin ../origin && git switch -qc side && git commit -qam Work && " +
      "git push -q origin side && git switch -q main && git branch -D side",
  ],
  [
    "followed by many other commits",
    "git commit -qam Work && for n in $(seq 35); do echo $n >b.txt; git commit -qam $n; done; touch -c code.ts && " +
      "git switch -qc side && echo more >>code.ts && git commit -qam More",
  ],
])("a person's commit of an agent's work is no loss when it is %s", async (_, line) => {
  using world = await scene();
  await world.bob.shell("touch other");
  expect(await world.sh(line, { cwd: "repo" })).toMatchObject({ exitCode: 0 });
  expect(await world.losses()).toEqual([]);
});

test.each([
  ["an addition", `${linesOf("old", 100)}ann's\n`],
  ["a deletion", linesOf("old", 98)],
])("%s that is left out of a commit of its file is a loss", async (_, work) => {
  using world = await scene({ files: { "long.ts": linesOf("old", 100) } });
  await world.ann.edit("long.ts", work);
  await world.sh("git checkout long.ts && echo other >>long.ts && git commit -m Other long.ts", { cwd: "repo" });
  expect(await world.losses()).toMatchObject([{ path: "long.ts", owner: world.ann.name }]);
});

test("an agent whose work a person discards is not woken, and is told to ask first", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.edit("a.txt");
  await ann.stop();
  team.git("repo", "checkout", ".");
  await bob.shell("touch other");
  const waiter = ann.wait();
  await bob.ok("send", "ann", "Hello");
  expect((await waiter.finished).stderr).not.toContain("destroyed");
  expect(await ann.prompt()).toMatch(/a\.txt[\s\S]*ask before you put it back: crosstalk restore/);
});

test("an agent whose lighter change a restore takes back is told, and can still get it", async () => {
  using world = await scene();
  const { ann, bob } = world;
  await bob.shell("seq 50 >> code.ts");
  expect((await ann.run("restore", "code.ts")).stdout).toContain(`took back a change by ${bob.name}`);
  const [, id] = /restored code\.ts.*restore (\w+) --diff/.exec(await bob.news());
  expect((await bob.run("restore", id, "--diff")).stdout).toContain("+50");
});

test.each([
  ["true > code.ts", "git checkout code.ts"],
  ["true > code.ts", "echo other > code.ts"],
  ["rm code.ts", "git checkout code.ts"],
  ["rm code.ts", "echo other > code.ts"],
])("a file that is seen between %j and %j of one call is lost once, and restored", async (first, second) => {
  using world = await scene();
  const ends = [await begin(world.ann, "./build"), await begin(world.bob, "./reset")];
  for (const [at, line] of [first, second].entries()) {
    await world.sh(line, { cwd: "repo" });
    await ends[at]();
  }
  expect(await world.losses()).toMatchObject([{ size: WORK.length }]);
  await world.person("restore", "code.ts");
  expect(world.read("repo/code.ts")).toBe(WORK);
});

test("lost finds the work of a worktree that was removed behind its agents' backs", async () => {
  using world = createWorld();
  const cwd = world.worktree("feature");
  const [ann] = await world.pair({ cwd }, { cwd });
  await ann.edit("new.txt", "ann\n");
  world.git("repo", "worktree", "remove", "--force", cwd);
  const [{ id }] = await world.losses();
  await world.person("restore", id, "--to", "saved.txt");
  expect(world.read("repo/saved.txt")).toBe("ann\n");
});

test("a call owns what was made while it was open only once it has ended", async () => {
  using world = await scene();
  const { ann, bob } = world;
  await ann.tryShell("./generate");
  world.write("repo/made.txt", "ann\n");
  await bob.shell("touch a.txt");
  await ann.hook("afterTool", ann.shellTool("./generate"));
  expect(await bob.tryShell("rm made.txt")).toContain(ann.name);
});

test("an edit tool's write over a person's work is silent and kept, and a person's revert of an agent's is a loss", async () => {
  using world = await scene();
  world.write("repo/a.txt", "one\ntwo\nthree\nby hand\n");
  await world.bob.tryEdit("a.txt");
  expect(await world.bob.edit("a.txt", "one\ntwo\nthree\nbob\n")).toBe("");
  await world.person("restore", "a.txt");
  expect(world.read("repo/a.txt")).toContain("by hand");
  world.git("repo", "checkout", "code.ts");
  expect((await world.ann.hook("prompt")).context).toContain("code.ts");
  expect(await world.losses()).toMatchObject([{ owner: world.ann.name, by: null }]);
});

test("in a large checkout a writing call runs git once, and its edits count all the same", async () => {
  using world = await scene({ files: MANY });
  const { ann, bob } = world;
  world.script("git", `echo >>${world.path("runs")}; exec ${Bun.which("git")} "$@"`);
  await world.job(ann, "echo new > fresh.txt; rm b.txt");
  expect(world.read("runs")).toBe("\n");
  world.write("repo/a.txt", "a person, later\n");
  expect((await world.status()).flatMap(({ edited }) => edited).sort()).toEqual(["b.txt", "code.ts", "fresh.txt"]);
  expect(await bob.tryEdit("fresh.txt")).toContain(ann.name);
  await world.job(bob, "git checkout -q . && rm fresh.txt");
  await world.person("restore", ".");
  expect([world.read("repo/fresh.txt"), world.read("repo/a.txt"), existsSync(world.path("repo/b.txt"))]).toEqual([
    "new\n",
    "a person, later\n",
    false,
  ]);
});

test("in a large checkout a deletion is its agent's, though the folder is touched before git is asked", async () => {
  using world = await scene({ files: MANY });
  await world.bob.shell("rm many/file-1.txt");
  await world.ann.edit("many/new.txt");
  expect(await world.bob.shell("git restore many/file-1.txt")).toBe("");
});

test("MW_KEEP=off keeps nothing, and an ignored file is followed only if an edit tool wrote it", async () => {
  using off = await scene({ env: { MW_KEEP: "off" } });
  expect(await off.job(off.bob, "git checkout -q .")).toBe("");
  expect([await off.losses("--all"), off.list("work/copies")]).toEqual([[], []]);

  using world = await scene({ files: { ".gitignore": "*.env\nout/\n" } });
  await world.ann.shell("echo shell > shell.env");
  await world.ann.edit("out/deep/tool.txt", "tool\n");
  await world.ann
    .shell("head -c 5300000 /dev/zero > big")
    .then((said) => expect(said).toMatch(/No copy is kept.*\n.*\nbig/));
  expect(await world.ann.shell("echo more >> big")).toBe("");
  expect(copiesIn(world).sort()).toEqual([WORK, "tool\n"]);
  expect(await world.job(world.bob, "git clean -fdxq")).toMatch(/big.*no copy[\s\S]*out\/deep\/tool\.txt/);
  expect(await world.person("restore", "big")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("5 MiB") });
});

test("lost --forget deletes every version of a secret, which is not copied again", async () => {
  using world = await scene();
  const { ann, bob } = world;
  const secrets = () => copiesIn(world).filter((text) => text.includes("KEY"));
  for (const value of [1, 2]) await ann.edit("a.env", `KEY=${value}\n`);
  await ann.edit("b.env", "KEY=3\n");
  await world.job(bob, "rm b.env");
  expect(secrets()).toHaveLength(3);
  expect(await world.person("lost", "--forget", "a.env")).toMatchObject({ exitCode: 0 });
  await bob.shell("touch other");
  expect(secrets()).toEqual(["KEY=3\n"]);
  await world.person("lost", "--forget", (await world.losses())[0].id);
  expect([secrets(), await world.losses()]).toEqual([[], []]);
  for (const words of [["--forget"], ["--forget", "nothing"]])
    expect(await world.person("lost", ...words)).toMatchObject({ exitCode: 1 });
  await world.person("lost", "--forget", "--all");
  expect(world.list("work/copies")).toEqual([]);
});

test("a loss and its copy go after seven days, and work that is still uncommitted stays", async () => {
  using world = await scene();
  await world.ann.edit("a.txt", "stays\n");
  await world.job(world.bob, "git checkout -q code.ts");
  const old = new Date(Date.now() - 8 * 24 * 3600 * 1000);
  for (const path of ["log.jsonl", "losses.json"].map(world.ofCheckout))
    world.write(path, world.read(path).replace(/(?<="at":)\d+/g, old.getTime()));
  for (const name of world.list("work/copies")) utimesSync(world.stored(`work/copies/${name}`), old, old);
  rmSync(`${world.own}/work-pruned`, { force: true });
  expect([await world.losses(), copiesIn(world)]).toEqual([[], ["stays\n"]]);
});

test("a call that reaches into another worktree is observed there, and a popped stash ends the loss", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair({ cwd: world.worktree("feature") });
  await ann.edit("a.txt", "ann\n");
  expect(await bob.shell('dir=../feature; git -C "$dir" stash -q')).toContain(`in ${ann.cwd}: a.txt`);
  await bob.shell("git -C ../feature stash pop");
  expect([await world.losses(), await bob.tryShell("rm ../feature/a.txt")]).toEqual([
    [],
    expect.stringContaining(ann.name),
  ]);
});

test("a subagent hears of what its own call destroyed", async () => {
  using world = await scene();
  const call = { ...world.bob.shellTool("./job"), agent_id: "s1", tool_use_id: "c1" };
  await world.bob.hook("beforeTool", call);
  world.git("repo", "checkout", ".");
  expect((await world.bob.hook("afterTool", call)).context).toContain("code.ts");
});

test("the net takes no lock of git's and changes nothing of the repository's", async () => {
  using world = await scene();
  const state = async () => (await world.sh("find repo/.git -type f -exec cksum {} + | sort")).stdout;
  world.write("repo/.git/index.lock", "");
  const before = await state();
  await world.job(world.bob, "echo gone > code.ts");
  await world.person("restore", "code.ts");
  expect([await state(), world.read("repo/code.ts"), world.log()]).toEqual([before, WORK, ""]);
});

test("where no pause can be recorded an edit passes, and git is still guarded", async () => {
  using world = await scene();
  rmSync(`${world.own}/locks`, { recursive: true });
  world.write(`${world.own}/locks`, "in the way of every write");
  expect(await world.bob.tryEdit("code.ts")).toBeUndefined();
  expect(await world.bob.tryShell("git stash")).toContain("at risk: code.ts");
});

/** Makes `git status` take as long as the shell line `wait` does. */
function slowDownStatus(world, wait) {
  world.script("git", `case "$*" in *" status "*) ${wait};; esac; exec ${Bun.which("git")} "$@"`);
}

test("where git hangs, the guard stops waiting and answers from the last look", async () => {
  using world = await scene();
  const hanging = world.write("hanging", "");
  slowDownStatus(world, `while [ -e ${hanging} ]; do sleep 0.1; done`);
  world.write("repo/late.txt", "a person's\n");
  expect(await world.bob.tryShell("git stash")).toContain("at risk: code.ts");
  rmSync(hanging);
  await until(() => world.read(world.ofCheckout("log.jsonl")).includes("late.txt"));
});

test("a new file is copied though git takes seconds to list it", async () => {
  using world = await scene();
  slowDownStatus(world, "sleep 3.1");
  world.write("repo/late.txt", "a person's\n");
  await world.bob.tryShell("./job");
  expect(copiesIn(world)).toContain("a person's\n");
});

test("an edit is its maker's though a sibling's command ends before it does", async () => {
  using world = await scene();
  const { ann, bob } = world;
  const end = await begin(bob, "echo x > other.txt");
  await ann.hook("beforeTool", ann.editTool("new.ts"));
  world.write("repo/new.ts", WORK);
  await end();
  await ann.hook("afterTool", ann.editTool("new.ts"));

  await world.job(bob, "rm new.ts");
  expect(await world.losses()).toMatchObject([{ path: "new.ts", owner: ann.name, by: bob.name }]);
});

test("a new file that is deleted just after git has listed it is restored, not its absence", async () => {
  using world = await scene();
  await world.ann.edit("new.ts", WORK);
  const end = await begin(world.bob, "sh wipe.sh");
  const [git, file] = [Bun.which("git"), world.path("repo/new.ts")];
  const wrapper = world.write("late/git", `#!/bin/sh\n${git} "$@"\ncase "$*" in *status*) rm -f ${file} ;; esac\n`);
  chmodSync(wrapper, 0o755);
  // So that there is a reason to ask git.
  world.write("repo/code.ts", `${WORK}more;\n`);
  await world.run("watch-hooks", ["lost"], { cwd: "repo", env: { PATH: `${dirname(wrapper)}:${world.env.PATH}` } });
  await end();

  expect(existsSync(file)).toBe(false);
  expect(JSON.parse((await world.person("lost", "--all", "--json")).stdout)).not.toContainEqual(
    expect.objectContaining({ path: "new.ts", size: 0 }),
  );
  await world.person("restore", "new.ts");
  expect(world.read("repo/new.ts")).toBe(WORK);
});
