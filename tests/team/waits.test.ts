import { expect, test } from "bun:test";
import { ringsAmong } from "../../lib/agents/waits.ts";
import { listDirectory } from "../../lib/base/files.ts";
import { queued } from "../locks/locks.ts";
import { seededRandom } from "../support/random.ts";
import { createTeam } from "../support/team.ts";

const waiting = (team, count) =>
  team.until(() => listDirectory(`${team.own}/waits`).filter((name) => name.endsWith(".json")).length === count);

test("a ring is found exactly when some wait could never end", () => {
  const random = seededRandom();
  const names = [..."abcde"];
  for (let round = 0; round < 500; round++) {
    const waits = names
      .slice(1)
      .map((who) => ({ who, on: [random.pick(names), random.pick(names)], needs_one: random.pick([true, false]) }));
    const free = new Set(["a"]);
    for (const _ of names) {
      for (const { who, on, needs_one } of waits)
        if (on[needs_one ? "some" : "every"]((other) => free.has(other))) free.add(who);
    }
    const rings = ringsAmong(waits);
    expect(rings.length > 0).toBe(free.size < names.length);
    for (const ring of rings)
      for (const [at, { on }] of ring.entries()) expect(on).toContain(ring[(at + 1) % ring.length].who);
  }
});

test("of two agents that each wait for the other's lock or claim, the later is told what to give up", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await Promise.all([ann.ok("claim", "src"), bob.ok("lock", "db")]);
  const first = ann.run("lock", "db", "--wait");
  await waiting(team, 1);
  const second = await bob.run("claim", "src/a.ts", "--wait");
  expect(second.exitCode).toBe(3);
  expect(second.stderr).toMatch(/bob waits for ann waits for bob.*crosstalk unlock db/);
  await bob.ok("unlock", "db");
  expect((await first).exitCode).toBe(0);
  await waiting(team, 0);
});

test("commands that take two locks in opposite orders do not hang", async () => {
  using team = createTeam();
  const nest = (outer, inner) =>
    team.person(
      "with-lock",
      outer,
      "--",
      "sh",
      "-c",
      `touch ${outer}; until [ -e ${inner} ]; do sleep 0.05; done; crosstalk with-lock ${inner} -- true`,
    );
  const results = await Promise.all([nest("x", "y"), nest("y", "x")]);
  expect(results.map(({ exitCode }) => exitCode).sort()).toEqual([0, 3]);
});

test("a command in the background is not waiting just because its agent is", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await bob.ok("lock", "port");
  const background = ann.run(
    "with-lock",
    "db",
    "--",
    "sh",
    "-c",
    "touch ../in; while [ -e ../in ]; do sleep 0.05; done",
  );
  await team.until(() => listDirectory(team.dir).includes("in"));
  const first = ann.run("lock", "port", "--wait");
  await queued(team, 1);
  expect((await bob.run("lock", "db", "--timeout", "2s")).exitCode).toBe(124);
  await Promise.all([bob.ok("unlock", "port"), team.sh("rm in")]);
  expect(await Promise.all([first, background])).toMatchObject([{ exitCode: 0 }, { exitCode: 0 }]);
});

test("a ring of an ask, a channel's question and a lock ends at the one that closed it", async () => {
  using team = createTeam();
  const [ann, bob, cat] = await team.gather("ann", "bob", "cat");
  await Promise.all([ann.ok("lock", "db"), bob.ok("comms", "join", "build"), cat.ok("comms", "join", "build")]);
  const locking = cat.run("lock", "db", "--wait");
  await waiting(team, 1);
  const question = bob.run("comms", "ask", "build", "Which port?", "--to", "cat");
  await waiting(team, 2);
  const asking = await ann.run("send", "bob", "Ready?", "--ask", "--wait");
  expect(asking.exitCode).toBe(3);
  expect(asking.stderr).toMatch(/ann waits for bob waits for cat waits for ann.*crosstalk unlock db/);
  await ann.ok("unlock", "db");
  expect((await locking).exitCode).toBe(0);
  await cat.ok("comms", "send", "build", "3000", "--re", /question (msg-\S+)/.exec(await cat.news())[1]);
  expect(await question).toMatchObject({ exitCode: 0, stdout: "3000\n" });
});

test("a wait for a lock whose holder is waiting for an answer names the ask", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.ok("lock", "db");
  const asking = ann.run("send", "bob", "Ready?", "--ask", "--wait");
  await waiting(team, 1);
  const { exitCode, stderr } = await bob.run("with-lock", "db", "--", "true");
  expect(exitCode).toBe(3);
  await bob.ok("reply", /reply (\w+)/.exec(stderr)[1], "Yes");
  expect(await asking).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Yes") });
});

test("a ring through an agent that was only refused is named, and ends a wait", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await Promise.all([ann.ok("lock", "db"), bob.ok("lock", "port")]);
  expect((await ann.run("lock", "port")).stderr).not.toContain("deadlock");
  const stderr = expect.stringMatching(/bob waits for ann waits for bob.*crosstalk unlock port/);
  expect(await bob.run("lock", "db")).toMatchObject({ exitCode: 1, stderr });
  expect(await bob.run("lock", "db", "--wait")).toMatchObject({ exitCode: 3, stderr });
});
