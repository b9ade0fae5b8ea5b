import { expect, test } from "bun:test";
import { existsSync, mkdirSync, symlinkSync, utimesSync } from "node:fs";
import { until } from "../support/until.ts";
import { createWorld } from "./world.ts";

test("a lone session registers in the original's format and says nothing", async () => {
  using world = createWorld({ env: { USER: "dev" } });
  mkdirSync(world.path("repo/src"));
  const ann = await world.join({ cwd: "repo/src" });

  expect(ann.greeting).toMatchObject({ stdout: "", stderr: "" });
  const time = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/);
  expect(ann.entry()).toMatchObject({
    session_id: ann.id,
    cwd: ann.cwd,
    repo_key: world.repo,
    pid: process.pid,
    user: "dev",
    source: "startup",
    started_at: time,
    last_heartbeat: time,
  });
  expect(await ann.news()).toBe("");
});

test("a second session gets the banner, the notification, the system message and the context", async () => {
  using world = createWorld({ env: { MW_QUIET: "0" } });
  world.script("notify-send", `echo "$@" > ${world.path("notified")}; while [ -d ${world.dir} ]; do sleep 0.1; done`);
  const ann = await world.join();
  await ann.run("summary", "Fixing the parser");
  const { greeting, name } = await world.join();

  expect(greeting.stderr).toContain(ann.name);
  expect(greeting.answer.systemMessage).toContain(`1 other session in this checkout (${ann.name})`);
  expect(greeting.context).toContain("doing: Fixing the parser");
  expect(greeting.context).toContain(`You are session ${name}`);
  await until(() => existsSync(world.path("notified")) && world.read("notified").includes(world.repo));
});

test("joins and leaves are told once, and the commands only with the first", async () => {
  using world = createWorld();
  const ann = await world.join();
  const bob = await world.join({ host: "gemini" });
  expect(await ann.news()).toMatch(
    new RegExp(`${bob.name} \\(${bob.prefix}\\): Gemini CLI.*branch main[^]*watch-hooks send`),
  );
  expect(await ann.news()).toBe("");

  const cat = await world.join({ host: "codex" });
  for (let repeat = 0; repeat < 3; repeat++) await bob.hook("end");
  const news = await ann.news();
  expect(news).toContain(`${cat.label}: Codex`);
  expect(news).toContain(`Left this repository: ${bob.name}`);
  expect(news).not.toContain("watch-hooks send");
  expect(ann.entry().known_others_csv).toBe(cat.id);
});

test("sessions that start together all come to know each other", async () => {
  using world = createWorld();
  const sessions = await Promise.all(Array.from({ length: 6 }, () => world.join()));
  for (const one of sessions) {
    for (const other of sessions.filter(({ id }) => id > one.id)) {
      expect(one.greeting.context.includes(other.name) || other.greeting.context.includes(one.name)).toBe(true);
    }
  }
});

test("another worktree is a sibling without the alarm, and another repository is none", async () => {
  using world = createWorld();
  const original = world.original({ cwd: world.worktree("old") });
  const ann = await world.join({ cwd: world.worktree("feature") });
  const stranger = await world.join({ cwd: world.repository("other") });
  const { greeting } = await world.join();

  expect(greeting.context).toMatch(
    new RegExp(`${ann.name} \\(${ann.prefix}\\): .*in another checkout.*branch feature`),
  );
  expect(greeting.context).toMatch(new RegExp(`${original.slice(0, 8)}: .*in another checkout.*branch old`));
  expect(greeting.context).not.toContain(stranger.name);
  expect(greeting.stderr).toBe("");
});

test("a folder outside git is one place by any of its names", async () => {
  using world = createWorld();
  mkdirSync(world.path("plain"));
  symlinkSync(world.path("plain"), world.path("link"));
  const ann = await world.join({ cwd: "plain" });
  expect((await world.join({ cwd: "link" })).greeting.context).toContain(ann.name);
});

test("a dead session goes at once, a resting one stays as idle, and the rest go by MW_STALE_SEC", async () => {
  using world = createWorld({ env: { MW_STALE_SEC: "100" } });
  const client = world.start("sleep", ["600"]);
  const [dead, resting, unknown, self] = [
    await world.join({ pid: client.pid }),
    await world.join(),
    await world.join({ pid: 0 }),
    await world.join(),
  ];
  const [fresh] = [world.original({ age: 50 }), world.original({ age: 150 })];
  client.kill("SIGKILL");
  await client.finished;
  resting.age(100_000);
  unknown.age(150);

  expect(await self.news()).toContain(dead.name);
  expect(world.list("sessions")).toEqual([resting.id, self.id, fresh].map((id) => `${id}.json`).sort());
  expect((await world.status()).find(({ name }) => name === resting.name).state).toBe("idle");
  expect(await self.run("send", resting.name, "Wake up")).toMatchObject({ exitCode: 0 });
  expect(await resting.news()).toContain("Wake up");
  expect(Date.now() / 1000 - resting.entry().last_heartbeat_epoch).toBeLessThan(100);
});

test("an entry that does not parse is reported, stops nothing, and goes once its file is stale", async () => {
  using world = createWorld();
  const path = world.write(`${world.state}/sessions/broken.json`, '{"session_id":');
  const ann = await world.join();
  expect((await world.person("status")).stderr).toContain("broken");
  utimesSync(path, 1, 1);
  await ann.news();
  expect(world.list("sessions")).toEqual([`${ann.id}.json`]);
});

test("unknown fields, watchers and the summary survive racing heartbeats", async () => {
  using world = createWorld({ env: { MW_STALE_SEC: "0.001" } });
  const ann = await world.join();
  const watchers = await Promise.all(Array.from({ length: 4 }, () => world.join()));
  ann.editEntry({ custom: { kept: true } });
  await Promise.all([
    ...watchers.flatMap((one) => [one.run("watch", ann.name), ann.hook("turnEnd")]),
    ann.run("summary", "Busy"),
  ]);
  expect(ann.entry()).toMatchObject({ custom: { kept: true }, summary: "Busy" });
  expect(ann.entry().watchers.toSorted()).toEqual(watchers.map(({ id }) => id).toSorted());
});

test("sessions whose ids start alike are shown with prefixes that tell them apart", async () => {
  using world = createWorld();
  const ids = [
    "01a2acc2-9459-7c72-8b4d-72fa880c466d",
    "01a2acc2-b001-7c72-8b4d-72fa880c466d",
    "01a2acc2-b001-7d00-8b4d-72fa880c466d",
  ];
  for (const id of ids) await world.join({ id, host: "codex" });
  const names = (await world.person("status")).stdout.match(/(?<=codex-\d \()[^)]+/g);
  expect(names).toEqual(["01a2acc2-9459", "01a2acc2-b001-7c", "01a2acc2-b001-7d"]);
  await world.person("send", names[1], "Only you");
  expect(ids.map((id) => world.mailOf(id).length)).toEqual([0, 1, 0]);
});

test("/clear and resume carry over the name, mail, edits, claims and subscriptions, in silence", async () => {
  using world = createWorld();
  const client = world.start("sleep", ["600"]);
  const [ann, bob] = await world.pair({ pid: client.pid });
  await ann.edit("a.txt");
  await ann.run("claim", "docs");
  await ann.run("watch", bob.name);
  await bob.run("watch", ann.name);
  await bob.run("send", ann.name, "Before the clear");
  await ann.hook("end", { reason: "clear" });
  const cleared = await world.join({ pid: client.pid, source: "clear" });

  expect(cleared.greeting.context).toContain(`You are session ${ann.name}`);
  expect(await bob.news()).toBe("");
  expect(bob.entry().watchers).toEqual([cleared.id]);
  expect(await cleared.news()).toContain("Before the clear");

  await bob.run("send", ann.name, "Before the exit");
  await cleared.hook("end");
  expect(await bob.news()).toContain(`Session ${cleared.label} has ended`);
  const resumed = await world.join({ id: cleared.id, source: "resume" });
  expect(await resumed.news()).toContain("Before the exit");
  expect(await world.status()).toContainEqual(
    expect.objectContaining({ name: ann.name, edited: ["a.txt"], claims: [expect.objectContaining({ glob: "docs" })] }),
  );
});

test("resuming a cleared conversation beside its successor leaves each with a name and mail of its own", async () => {
  using world = createWorld();
  const client = world.start("sleep", ["600"]);
  const ann = await world.join({ pid: client.pid });
  await ann.hook("end", { reason: "clear" });
  const successor = await world.join({ pid: client.pid, source: "clear" });
  const resumed = await world.join({ id: ann.id, source: "resume" });

  expect((await world.status()).map(({ name }) => name).sort()).toEqual([ann.name, resumed.name].sort());
  await world.person("send", resumed.name, "For the resumed one");
  expect(await successor.news()).not.toContain("For the resumed one");
  expect(await resumed.news()).toContain("For the resumed one");
});

test("status groups by checkout, flags collisions and keeps control codes off the terminal", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  world.original({ cwd: world.worktree("feature"), summary: "\x1b[2Jwiping" });
  await bob.run("watch", ann.name);
  await bob.run("send", ann.name, "Hello");
  const { stdout } = await ann.run("status");

  expect(stdout.match(/COLLISION/g)).toHaveLength(1);
  expect(stdout).toContain(`${ann.label} (you)`);
  expect(stdout).toContain("1 watcher, 1 pending message");
  expect(stdout).toContain(`(worktree of ${world.repo})`);
  expect(stdout).toContain("doing: \\x1b[2Jwiping");
});

test("status --follow prints again when a session comes", async () => {
  using world = createWorld();
  const follower = world.start("watch-hooks", ["status", "--follow", "--json"]);
  await follower.printed('{"sessions":[]}');
  await follower.printed((await world.join()).id);
});

test.each(
  [
    ["empty", ""],
    ["truncated", '{"session_id":"a","hook_ev'],
    ["no session id", '{"hook_event_name":"SessionStart"}'],
    ["a path for an id", '{"session_id":"../../x","hook_event_name":"SessionStart"}'],
    ["huge", `{"session_id":"a","hook_event_name":"SessionStart","x":"${"x".repeat(65 * 1024 * 1024)}"}`],
  ].map(([name, stdin]) => ({ name, stdin })),
)("a payload that is $name is logged, and the hook exits 0 in silence", async ({ stdin }) => {
  using world = createWorld();
  expect(await world.run("watch-hooks", ["hook"], { stdin })).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
  expect(world.log()).toContain("Cannot use the hook payload");
  expect(world.list("sessions")).toEqual([]);
});

test("a state folder that cannot be written does not trouble the host", async () => {
  using world = createWorld();
  const ann = world.session({ env: { MW_STATE: world.path("repo/a.txt/state") } });
  for (const moment of ["start", "prompt", "beforeTool", "afterTool", "turnEnd", "end"]) {
    expect(await ann.hook(moment, ann.editTool("a.txt"))).toMatchObject({ stdout: "", stderr: "" });
  }
});

test("a setting that makes no sense is named, and its default applies", async () => {
  using world = createWorld({ env: { MW_STALE_SEC: "soon", MW_GUARD: "maybe" } });
  world.original({ age: 300 });
  const { stdout, stderr } = await world.person("status");
  expect(stdout).toContain("Claude Code on desk");
  expect(stderr).toMatch(/MW_STALE_SEC="soon"[\s\S]*MW_GUARD="maybe"/);
});
