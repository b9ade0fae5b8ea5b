import { expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { age, inSandbox, locksOf, queued, whyNoSandbox } from "./locks.ts";

test("a refused agent learns the holder and its place, and is woken when the lock is its own", async () => {
  using team = createTeam();
  const [ann, bob, cat] = await team.gather("ann", "bob", { name: "cat", cwd: team.worktree("side") });
  expect(await ann.ok("lock", "db", "--why", "Migrating")).toContain("crosstalk unlock db");
  const [second, third] = [await bob.run("lock", " DB "), await cat.run("lock", "db")];
  expect(second).toMatchObject({ exitCode: 1, stdout: "" });
  expect(second.stderr).toMatch(
    /ann holds it; you are number 1 .*\n--- peer text.*\nann, for \d+s: Migrating\n--- end/,
  );
  expect(third.stderr).toContain("number 2");
  expect((await bob.run("lock", "db")).stderr).toContain("number 1");

  expect([await ann.news(), await ann.news()]).toEqual([
    expect.stringContaining("Another is waiting for the lock db"),
    "",
  ]);
  expect((await team.ok("watch-hooks", "status")).match(/locks: db/g)).toHaveLength(1);

  await bob.stop();
  const waiter = bob.wait();
  expect(await ann.ok("unlock", "db")).toBe("Released the lock db. It goes to bob.");
  expect(await waiter.finished).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("lock db is yours") });
  expect(bob.record().wakes).toBe(0);
  expect(await bob.prompt("[crosstalk] The lock db is yours now.")).toContain("crosstalk unlock db");
  expect(await bob.news()).toBe("");
  age(team, 5 * 60_000);
  expect(await locksOf(team)).toEqual({ db: "bob < cat" });
  expect(await cat.ok("unlock", "db")).toContain("left the queue");
  await bob.ok("unlock", "db");
  expect(readdirSync(`${team.own}/queue`)).toEqual([]);
  expect(team.read(`${team.own}/journal.jsonl`)).toMatch(
    /took the lock db: Migrating.*queued for.*released the lock db/s,
  );
});

test("an agent that does not answer, or only goes back to rest, loses its turn and hears of that", async () => {
  using team = createTeam();
  const [ann, bob, cat] = await team.gather("ann", "bob", "cat");
  await team.ok("lock", "db");
  for (const agent of [ann, bob, cat]) await agent.run("lock", "db");
  await team.ok("unlock", "db");
  age(team, 61_000);
  expect(await bob.prompt()).toContain("the lock db is yours");
  await bob.stop();
  age(team, 61_000);
  expect(await cat.run("lock", "db")).toMatchObject({ exitCode: 0 });
  const told = await ann.news();
  expect(told).toContain("no longer hold the lock db");
  expect(told).not.toContain("is yours");
});

test("activity renews a lease, silence ends it, and a clock that is set back does neither", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.ok("lock", "db", "--for", "10m");
  age(team, 9 * 60_000);
  await ann.news();
  age(team, 9 * 60_000);
  expect((await bob.run("lock", "db")).exitCode).toBe(1);
  age(team, -24 * 3600_000);
  expect((await bob.run("lock", "db")).exitCode).toBe(1);
  age(team, 11 * 60_000);
  expect(await bob.news()).toContain("the lock db is yours");
  expect(await ann.news()).toContain("its 10m ran out");
});

test("a lock outlasts /clear, and goes to the next when its holder ends or dies", async () => {
  using team = createTeam();
  const [ann, bob, cat] = await team.gather("ann", "bob", "cat");
  for (const agent of [ann, bob, cat]) await agent.run("lock", "db");
  await ann.end("clear");
  ann.id = crypto.randomUUID();
  expect(await ann.start("clear")).toContain("crosstalk unlock db");
  expect(await locksOf(team)).toEqual({ db: "ann < bob cat" });
  await ann.end();
  expect(await locksOf(team)).toEqual({ db: "bob < cat" });
  await cat.stop();
  const waiter = cat.wait();
  await bob.kill();
  expect((await waiter.finished).exitCode).toBe(2);
  expect(await locksOf(team)).toEqual({ db: "cat <" });
});

test("a lock covers one repository or with --global all, and --slots admits that many", async () => {
  using team = createTeam();
  team.repository("other");
  const [ann, far] = await team.gather("ann", { name: "far", cwd: "other" });
  await Promise.all([ann.ok("lock", "db"), far.ok("lock", "db"), ann.ok("lock", "gpu", "--global")]);
  expect((await far.run("lock", "gpu", "--global")).stderr).toContain("crosstalk unlock gpu --global");
  expect(await ann.ok("unlock", "gpu")).toContain("goes to far");

  const take = async (name, ...flags) => (await team.person("lock", "build", "--as", name, ...flags)).exitCode;
  expect([await take("al", "--slots", "2"), await take("bo"), await take("cy", "--slots", "3")]).toEqual([0, 0, 1]);
  expect((await locksOf(team)).build).toBe("al bo <");
});

test("a person holds locks and claims and breaks an agent's, which an agent cannot", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await Promise.all([ann.ok("lock", "db"), ann.ok("claim", "src"), team.ok("claim", "a.txt", "--why", "By hand")]);
  expect((await bob.edit("a.txt")).refusal).toMatch(/pat: a person.*By hand/s);
  expect((await bob.run("claim", "*.txt")).stderr).toContain("pat holds");
  for (const words of [
    ["unlock", "db"],
    ["unlock", "db", "--force"],
    ["release", "src"],
    ["release", "src", "--force"],
  ])
    expect((await bob.run(...words)).exitCode).toBe(1);
  expect((await team.person("unlock", "db", "--as", "sam")).stderr).toContain("--force");

  await ann.stop();
  const waiter = ann.wait();
  expect(await team.ok("unlock", "db")).toBe("Broke the lock db, which ann held.");
  expect((await waiter.finished).exitCode).toBe(2);
  expect(await team.ok("release", "src/auth")).toBe("Broke the claim of ann on src.");
  expect(await ann.prompt()).toMatch(/pat broke the lock db.*\n.*pat broke your claim on src/);
  expect(await team.ok("release")).toBe("Released a.txt.");

  await team.ok("lock", "db", "--as", "Bob");
  expect(await bob.ok("unlock", "db")).toBe("Released the lock db.");
  const stranger = await team.run("crosstalk", ["unlock", "db"], { cwd: "repo", env: { GEMINI_CLI: "1" } });
  expect(stranger).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("--as") });
});

test("waits for a lock or a claim are served in order, and one that times out leaves the queue", async () => {
  using team = createTeam();
  const [ann, bob, cat] = await team.gather("ann", "bob", "cat");
  await Promise.all([ann.ok("lock", "db"), ann.ok("claim", "src")]);
  const late = await Promise.all(
    [
      ["lock", "db"],
      ["claim", "src/a"],
    ].map((words) => cat.run(...words, "--wait", "--timeout", "0")),
  );
  expect(late).toMatchObject(
    Array(2).fill({ exitCode: 124, stderr: expect.stringMatching(/left the queue: .*ann holds/) }),
  );
  expect(await team.ok("log", "--agent", "cat")).toMatch(/queued for the lock db\n.*left the queue for the lock db$/);

  const waits = [bob.run("lock", "db", "--wait"), bob.run("claim", "src/a", "docs", "--wait")];
  await queued(team, 2);
  expect((await cat.run("claim", "docs")).stderr).toContain("bob is ahead of you");
  await ann.ok("claim", "src/a/b");
  await Promise.all([ann.ok("unlock", "db"), ann.ok("release")]);
  expect(await Promise.all(waits)).toMatchObject([
    { exitCode: 0 },
    { exitCode: 0, stdout: "Claimed src/a, docs for 30m.\n" },
  ]);
  expect(await locksOf(team)).toEqual({ db: "bob <" });
  expect(readdirSync(`${team.own}/lifelines`)).toEqual([]);
});

test("with-lock gives the command its input and arguments, exits as it did, and always lets go", async () => {
  using team = createTeam();
  const run = (words, stdin) => team.run("watch-hooks", ["with-lock", "db", "--", ...words], { cwd: "repo", stdin });
  const results = await Promise.all([
    run(["sh", "-c", 'cat; echo "$1"; exit 7', "sh", "--help"], "in\n"),
    run(["sh", "-c", "kill -9 $$"]),
    run(["no-such-program"]),
    run(["./a.txt"]),
    run(["watch-hooks", "with-lock", "db", "--", "echo", "nested"]),
  ]);
  expect(results.map(({ exitCode }) => exitCode)).toEqual([7, 137, 127, 126, 0]);
  expect(results.map(({ stdout }) => stdout).join("")).toBe("in\n--help\nnested\n");
  await team.ok("lock", "db");
  expect(await run(["true"])).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await locksOf(team)).toEqual({ db: "pat <" });
});

const UNTIL_TOLD = [
  "sh",
  "-c",
  "trap 'exit 9' TERM; echo started; while [ -d ../bin ] && [ ! -e ../go ]; do sleep 0.05; done; echo > ../ended",
];

test("with-lock passes signals on, and one that comes in the queue gives up its place", async () => {
  using team = createTeam();
  const start = () => team.start("crosstalk", ["with-lock", "db", "--", ...UNTIL_TOLD], { cwd: "repo" });
  const first = start();
  await first.printed("started");
  expect((await team.person("unlock", "db")).stderr).toContain("a running command of pat");
  const second = start();
  await team.until(() => second.stderr().includes("number 1"));
  second.kill("SIGINT");
  expect(await second.finished).toMatchObject({ exitCode: 130, stdout: "" });
  await team.ok("unlock", "db", "--force");
  await team.until(() => first.stderr().includes("was broken"));
  first.kill();
  expect((await first.finished).exitCode).toBe(9);
  expect(await locksOf(team)).toEqual({});
});

test("a command keeps the lock when only with-lock is killed", async () => {
  using team = createTeam();
  const first = team.start("crosstalk", ["with-lock", "db", "--", ...UNTIL_TOLD], { cwd: "repo" });
  await first.printed("started");
  first.kill("SIGKILL");
  const next = team.person("with-lock", "db", "--", "test", "-e", "../ended");
  await queued(team, 1);
  team.write("go", "");
  expect((await next).exitCode).toBe(0);
});

test.skipIf(whyNoSandbox)("locks work from sandboxes that hide processes and can write only our folder", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  const sandboxed = (agent, ...words) =>
    team.start("sh", inSandbox(team, words), { cwd: "repo", env: agent.shellEnv() });
  const first = sandboxed(ann, "with-lock", "db", "--", ...UNTIL_TOLD);
  await first.printed("started");
  const second = sandboxed(bob, "lock", "db", "--wait");
  await queued(team, 1);
  expect(await locksOf(team)).toEqual({ db: "ann < bob" });
  first.kill("SIGKILL");
  expect((await second.finished).exitCode).toBe(0);
  expect(existsSync(team.path("ended"))).toBe(false);

  const third = sandboxed(ann, "lock", "db", "--wait");
  await queued(team, 1);
  ann.wait();
  await bob.kill();
  expect((await third.finished).exitCode).toBe(0);
  expect((await sandboxed(ann, "claim", "src", "--wait").finished).exitCode).toBe(0);
  expect((await sandboxed(ann, "unlock", "db").finished).exitCode).toBe(0);
});

test("a bad name or a damaged queue is named, and stops no hook", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  const refusals = await Promise.all(
    [[" "], ["a\nb"], ["x".repeat(129)], ["db", "--slots", "0"]].map((words) => ann.run("lock", ...words)),
  );
  expect(refusals).toMatchObject(Array(4).fill({ exitCode: 1, stderr: expect.stringContaining("Cannot use") }));
  expect(await ann.ok("lock", "../it's $HOME")).toContain("unlock '../it'\\''s $home'");
  const path = team.write(`${team.own}/queue/tickets.json`, `{"${ann.id}"`);
  expect(await bob.run("lock", "db")).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(path) });
  await bob.ok("watch-hooks", "send", "ann", "Still there?");
  expect(await ann.news()).toContain("Still there?");
});
