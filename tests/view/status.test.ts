import { expect, test } from "bun:test";
import { utimesSync } from "node:fs";
import { hostname } from "node:os";
import { SERVER, startServer } from "../relay/server.ts";
import { createTeam } from "../support/team.ts";
import { changeRecord, logOf, reportAs, statusOf, watchDesktop } from "./support.ts";

const idIn = (receipt) => receipt.split(" ")[0];

test("status gives each agent's work, for the repository or the machine, and consumes nothing", async () => {
  using team = createTeam();
  const side = team.worktree("side");
  team.repository("other");
  const lead = await team.join("lead");
  const [worker] = await Promise.all([
    team.join({ name: "worker", host: "codex", cwd: side }),
    team.join({ name: "far", cwd: "other" }),
  ]);
  await Promise.all([
    worker.edit("a.txt"),
    worker.ok("claim", "b.txt"),
    worker.ok("lock", "db"),
    worker.ok("summary", "漢字 \x9b2J"),
  ]);
  await lead.ok("send", "worker", "Fix the parser", "--ask");
  await worker.news();
  await lead.stop();
  await team.ok("send", "worker", "One more thing");

  const status = await statusOf(team);
  expect(status.agents.map(({ name }) => name)).toEqual(["lead", "worker"]);
  expect(status.attention).toEqual([]);
  expect(status.of("lead")).toMatchObject({
    state: "idle",
    branch: "main",
    doing: null,
    waiting_on: ["worker"],
    edited: [],
  });
  expect(status.of("worker")).toMatchObject({
    client: "codex",
    state: "working",
    checkout: side,
    branch: "side",
    unread: 1,
    owes: 1,
  });
  expect(status.of("worker")).toMatchObject({ edited: ["a.txt"], claims: ["b.txt"], locks: ["db"] });
  expect(status.of("worker").since).toMatch(/^\d{4}-.*:\d\dZ$/);

  const [text, short, piped, forAgent, all, outside] = await Promise.all([
    team.ok("status"),
    team.ok("status", "--short"),
    team.ok("top"),
    lead.ok("status"),
    statusOf(team, "--all"),
    team.run("crosstalk", ["status", "--json"]),
  ]);
  expect(text).toMatch(
    /side on side\n +worker +codex +● working .*漢字 \\x9b2J\n.*1 message\n.*owes +lead: Fix the parser/,
  );
  expect(short).toBe("1 working · 1 idle");
  expect(piped).toMatch(/worker[\s\S]*Latest[\s\S]*One more thing/);
  expect(piped).not.toContain("\x1b");
  expect(forAgent).toMatch(/^--- peer text.*\nlead \(you\): idle.*\nworker: working.*\n--- end of peer text \w+ ---$/);
  for (const { agents } of [all, JSON.parse(outside.stdout)]) expect(agents).toHaveLength(3);
  expect(await worker.news()).toContain("One more thing");

  team.git(side, "commit", "-qam", "By the person");
  expect((await statusOf(team)).of("worker")).toMatchObject({ edited: [], unread: 0 });
});

test("a dialog lasts until the client says that it was answered, and a killed client has ended", async () => {
  using team = createTeam();
  const agent = await team.join("lead");
  const stateNow = async () => (await statusOf(team)).of("lead").state;
  utimesSync(reportAs(team, agent, "busy"), 1, 1);
  await agent.hook("dialog", { tool_name: "Bash" });
  expect(await statusOf(team)).toMatchObject({ agents: [{ state: "needs-you" }], kinds: ["dialog lead"] });
  // Another hook has allowed the call, so the client never says that it waits.
  changeRecord(team, agent, { phase_at: Date.now() - 10_000 });
  expect(await stateNow()).toBe("working");
  reportAs(team, agent, "waiting");
  expect(await team.ok("status", "--short")).toBe("! 1 needs you (lead)");
  reportAs(team, agent, "busy");
  expect(await statusOf(team)).toMatchObject({ agents: [{ state: "working" }], attention: [] });
  await agent.kill();
  expect(await stateNow()).toBe("ended");
});

test("attention is in order of urgency, and each item has its remedy", async () => {
  using team = createTeam();
  const [lead, stuck, dying] = await Promise.all(["lead", "stuck", "dying"].map((name) => team.join(name)));
  await team.sh("comms join ops --as bot && comms send ops 'Disk is full' --type attention --as bot");
  const [blocked] = await Promise.all(["stuck", "dying"].map((to) => lead.ok("send", to, `Job for ${to}`, "--ask")));
  await stuck.ok("reply", idIn(blocked), "No key", "--blocked");
  await dying.kill();
  await Promise.all([lead.ok("lock", "x"), stuck.ok("lock", "y"), lead.ok("send", "pat", "Look \u{e0041}here")]);
  await Promise.all([lead.run("lock", "y"), stuck.run("lock", "x")]);
  await lead.hook("dialog", { tool_name: "Bash" });
  changeRecord(team, stuck, { wakes: 5 });

  const { attention, of } = await statusOf(team);
  expect(attention.map(({ kind }) => kind)).toEqual([
    "dialog",
    "blocked",
    "deadlock",
    "abandoned",
    "mail",
    "wake-held",
    "channel",
  ]);
  expect(of("stuck").waiting_on).toEqual(["lead", "lock x"]);
  const itemOf = (wanted) => attention.find(({ kind }) => kind === wanted);
  expect(itemOf("mail").text).toContain("Look \\u{e0041}here");

  const remedies = ["deadlock", "abandoned", "mail", "channel"].map(
    (kind) => /crosstalk (?!resume|reassign).*/.exec(itemOf(kind).remedy)[0],
  );
  expect(await team.sh(remedies.join(" && "), { cwd: "repo" })).toMatchObject({ exitCode: 0 });
  expect((await statusOf(team)).kinds).toEqual(["dialog lead", "blocked stuck", "wake-held stuck"]);
});

test("the remedy for an abandoned task works from any folder, and tells the asker", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const id = idIn(await lead.ok("send", "worker", "Fix it", "--ask"));
  await worker.ok("send", "lead", "Which?", "--ask");
  await worker.kill();
  const { attention, of } = await statusOf(team, "--all");
  expect(of("worker").waiting_on).toEqual([]);
  expect(await team.sh(/crosstalk (?!resume|reassign).*/.exec(attention[0].remedy)[0])).toMatchObject({ exitCode: 0 });
  expect(await lead.news()).toContain(`Task ${id} is cancelled`);
});

test("a conflict stands through a commit, until one side gives way", async () => {
  using team = createTeam();
  const side = team.worktree("side");
  const [left, right] = await Promise.all([team.join("left"), team.join({ name: "right", cwd: side })]);
  await left.edit("a.txt", "left\n");
  await right.edit("a.txt", "right\n");
  const texts = async () => (await statusOf(team)).attention.map(({ kind, text }) => `${kind}: ${text}`);
  const standing = [expect.stringMatching(/^conflict: .*(left and right|right and left) to a.txt/)];
  await team.until(async () => (await texts()).length > 0);
  expect(await texts()).toEqual(standing);
  team.git(side, "commit", "-qam", "Right");
  expect(await texts()).toEqual(standing);
  team.git("repo", "checkout", "a.txt");
  expect(await texts()).not.toContainEqual(standing[0]);
});

test("a damaged store is named, and hides nothing else", async () => {
  using team = createTeam();
  const agent = await team.join("lead");
  await agent.ok("lock", "db");
  team.write(`${team.own}/queue/tickets.json`, "{");
  team.write(`${team.own}/agents/recent/torn.json`, "{");
  const { exitCode, stdout, stderr } = await team.person("status");
  expect({ exitCode, stdout, stderr }).toEqual({
    exitCode: 0,
    stdout: expect.stringContaining("lead"),
    stderr: expect.stringContaining("tickets.json"),
  });
});

test("log is one timeline, with the death that fired no hook", async () => {
  using team = createTeam();
  const [lead, worker] = [await team.join("lead"), await team.join("worker")];
  team.write(
    `${team.own}/journal.jsonl.1`,
    '{"at":"2020-01-01T00:00:00Z","kind":"message","agent":"old","text":"\\u009b"}\n{"at":\n',
  );
  await worker.ok("claim", "a.txt");
  await lead.edit("a.txt");
  await lead.ok("send", "worker", "Hello\nthere");
  await worker.ok("lock", "db");
  const follower = team.start("crosstalk", ["log", "--follow"], { cwd: "repo" });
  await follower.printed("Hello there");
  await lead.sh("crosstalk comms join build && crosstalk comms send build 'In a channel'");
  await worker.kill();
  await follower.printed("In a channel");
  await follower.printed("died");

  const whole = await team.ok("log", "--json");
  expect(whole).not.toContain("\x9b");
  const times = whole.split("\n").map((line) => JSON.parse(line).at);
  expect(times).toEqual(times.toSorted());
  const kindsOf = async (name) => (await logOf(team, "--since", "1h", "--agent", name)).map(({ kind }) => kind);
  expect(await kindsOf("old")).toEqual([]);
  expect((await kindsOf("Lead")).toSorted()).toEqual(["arrival", "denial", "message", "message"]);
  expect(await kindsOf("worker")).toEqual(["arrival", "claim", "lock", "departure"]);

  await team.agent({ id: worker.id }).start("resume");
  expect((await kindsOf("worker")).filter((kind) => /arrival|departure/.test(kind))).toEqual([
    "arrival",
    "departure",
    "arrival",
  ]);
  expect(await lead.ok("log")).toMatch(/^--- peer text/);
});

test("log has a script's mail once it is read, and a deferral, each once", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const name = "20200101T000000000000Z_from-cron_r0123456789abcdef0123456789abcdef.md";
  team.write(`${worker.record().notes.chute.loop_dir}/inbox/worker/${name}`, "---\nfrom: cron\n---\n\nBackup done\n");
  const id = idIn(await lead.ok("send", "worker", "Fix it", "--ask"));
  await worker.news();
  await worker.ok("chute", "defer", id, "--reason", "After lunch");
  expect(await lead.news()).toMatch(/puts off your ask.*\n---.*\nworker has put off/);
  expect((await logOf(team)).filter(({ kind }) => kind !== "arrival")).toMatchObject([
    { at: "2020-01-01T00:00:00Z", kind: "message", agent: "cron", text: "to worker: Backup done" },
    { kind: "task", agent: "lead", text: "asks worker: Fix it" },
    { kind: "task", agent: "worker", text: "answers lead: (deferred) After lunch" },
  ]);
});

test.skipIf(!SERVER)(
  "relayed mail is logged once, and notifies the person (needs a Redis or Valkey server)",
  async () => {
    using here = createTeam({ env: { MW_QUIET: "" } });
    using there = createTeam({ env: { USER: "sam" } });
    const [shown, far, server] = [watchDesktop(here), await there.join("far"), await startServer(here)];
    await here.ok("send", "pat", "A note");
    for (const team of [here, there]) await team.ok("relay", server.url, "--once");
    await far.ok("send", "pat", "May I deploy?", "--ask");
    for (const team of [there, here]) await team.ok("relay", server.url, "--once");

    await here.until(() => shown().length > 0);
    expect(shown()).toEqual(["far wrote to you: May I deploy?"]);
    const logged = [{ kind: "task", text: "asks pat: May I deploy?" }];
    expect(await logOf(here, "--agent", "far")).toMatchObject(logged);
    await here.ok("inbox");
    expect(await logOf(here, "--agent", "far")).toMatchObject(logged);
  },
);

test("the person is notified once of a dialog that the client confirms, and of mail that a sandbox could not announce", async () => {
  using team = createTeam({ env: { MW_QUIET: "" } });
  const shown = watchDesktop(team);
  const [sure, unsure, quiet] = await Promise.all([
    team.join("sure"),
    team.join("unsure"),
    team.join({ name: "quiet", env: { MW_QUIET: "1" } }),
  ]);
  await Promise.all([
    sure.ok("send", "pat", "Done"),
    quiet.ok("send", "pat", "Unheard"),
    sure.ok("send", "unsure", "Hi"),
  ]);
  await team.until(() => shown().length > 0);
  expect(shown()).toEqual(["sure wrote to you: Done"]);

  team.write("no-desktop", "");
  await sure.ok("send", "pat", "From a sandbox");
  await team.sh("rm no-desktop");
  for (const agent of [sure, unsure]) changeRecord(team, agent, { phase: "dialog", phase_at: Date.now() - 31_000 });
  reportAs(team, sure, "waiting");
  const waiters = [sure.wait(), unsure.wait()];
  await team.until(() => shown().length >= 3);
  await Promise.all([sure.end(), unsure.end()]);
  await Promise.all(waiters.map(({ finished }) => finished));
  expect(shown().slice(1).toSorted()).toEqual([
    expect.stringMatching(/^sure needs you/),
    "sure wrote to you: From a sandbox",
  ]);
});

test.skipIf(!SERVER)(
  "an agent on another machine appears with its state (needs a Redis or Valkey server)",
  async () => {
    using here = createTeam();
    using there = createTeam();
    const [near, far] = await Promise.all([here.join("near"), there.join({ name: "far", host: "codex" })]);
    const server = await startServer(here);
    await far.hook("dialog", { tool_name: "Bash" });
    for (const team of [there, here]) await team.ok("relay", server.url, "--once");
    await near.ok("send", "far", "Ready?", "--ask");

    const { of, kinds } = await statusOf(here);
    expect(of("far")).toMatchObject({
      client: "codex",
      state: "needs-you",
      checkout: there.repo,
      branch: "main",
      machine: hostname(),
    });
    expect(of("near")).toMatchObject({ waiting_on: ["far"], machine: null });
    expect(kinds).toEqual(["dialog far"]);
  },
);

test("an agent that only chute's own hooks serve has a name, and a script goes by its chute id", async () => {
  using team = createTeam();
  await team.sh("chute init --yes", { cwd: "repo" });
  await team.join({ programs: ["chute"], env: { AGENTCHUTE_AGENT_ID: "builder" } });
  await team.sh("chute register --as script --vendor local && chute send --from script --to builder --body hi", {
    cwd: "repo",
  });
  expect((await statusOf(team)).agents).toMatchObject([
    { name: "claude-1", state: "working", branch: "main", unread: 1 },
    { name: "script", client: "local", state: "idle" },
  ]);
});
