import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

const bytes = (text) => Buffer.byteLength(text);

test("an agent that is alone is told nothing, and nothing is written in its repository", async () => {
  using team = createTeam();
  const agent = team.agent();
  for (const moment of ["start", "prompt", "afterTool", "turnEnd", "end"])
    expect((await agent.hook(moment)).stdout).toBe("");
  expect(team.git("repo", "status", "--porcelain", "--ignored")).toBe("");
  expect(agent.record().name).toBe("claude-1");
});

test("a start beside three peers costs at most 700 bytes, and names them and their work", async () => {
  using team = createTeam();
  for (const [at, host] of ["claude", "codex", "gemini"].entries()) {
    const peer = await team.join({ host, cwd: team.worktree(`feature-branch-${at}`) });
    await peer.ok("summary", "Adding rate limits to the login route and to all of its many tests");
  }
  const { heard } = await team.join();
  for (const word of [
    "claude-1",
    "codex-1",
    "gemini-1",
    "Your name is claude-2",
    "feature-branch-1",
    "rate limits",
    "crosstalk send",
    "--ask",
    "with-lock",
    "guide",
  ]) {
    expect(heard).toContain(word);
  }
  expect(bytes(heard)).toBeLessThanOrEqual(700);
});

test("an ask arrives whole within 300 bytes, holds the turn until answered, and its answer comes back", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const [{ id, to }] = JSON.parse(await lead.ok("send", "worker", "Is it ready??", "--ask", "--json"));
  expect([id.length, to]).toEqual([8, "worker"]);

  const context = await worker.news();
  expect(context).toContain("\nIs it ready??\n");
  expect(context).toContain(`crosstalk reply ${id} '`);
  expect(bytes(context)).toBeLessThanOrEqual(300);
  expect(await worker.news()).toBe("");
  expect(await worker.ok("inbox", "--json")).toBe("[]");
  expect(await worker.stop()).toContain(`crosstalk reply ${id}`);

  await worker.ok("reply", id, "Yes: `npm test` passes in $HOME");
  expect(await worker.stop()).toBe("");
  expect(await lead.stop()).toContain("Yes: `npm test` passes in $HOME");
  expect(await lead.stop()).toBe("");
});

test("a mistyped name is refused with the nearest, and nobody on the list gets the message", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker", "reviewer");
  const result = await lead.run("send", "worker,reveiwer", "hello");
  expect(result).toMatchObject({ exitCode: 1, stdout: "" });
  expect(result.stderr).toContain('did you mean "reviewer"');
  expect(await worker.news()).toBe("");
});

test("all reaches the live agents of every worktree, wakes them, and spares other repositories", async () => {
  using team = createTeam();
  const lead = await team.join("lead");
  const worker = await team.join({ name: "worker", cwd: team.worktree("side") });
  const stranger = await team.join({ cwd: team.repository("other") });
  await (await team.join("gone")).end();
  await worker.stop();
  const waiter = worker.wait();

  expect(await lead.ok("send", "ALL", "Rebase now")).toMatch(/^\w{8} worker - sent; it needs no reply$/);
  const { exitCode, stderr } = await waiter.finished;
  expect(exitCode).toBe(2);
  expect(await worker.prompt(stderr)).toContain("Rebase now");
  expect(await stranger.news()).toBe("");
});

test("a long body is announced once and read with inbox, and a flood comes in order over several answers", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const long = "x".repeat(20_000);
  await lead.sh("crosstalk send worker -", long);
  expect(await worker.news()).toMatch(/lead sent a long message.*crosstalk inbox/);
  expect(await worker.news()).toBe("");
  expect(await worker.stop()).toContain("crosstalk inbox");
  expect(JSON.parse(await worker.ok("inbox", "--json"))).toMatchObject([{ from: "lead", body: long, ask: false }]);

  for (let at = 0; at < 5; at++) await lead.ok("send", "worker", `note-${at} ${"y".repeat(3000)}`);
  await lead.ok("send", "worker", "note-urgent", "--ask");
  const answers = [await worker.news(), await worker.news(), await worker.news()];
  expect(Math.max(...answers.map(bytes))).toBeLessThanOrEqual(9000);
  expect(answers.join().match(/note-\w+/g)).toEqual([0, 1, "urgent", 2, 3, 4].map((at) => `note-${at}`));
});

test("mail to an agent that has ended is stored, and stays unread until a turn has carried it", async () => {
  using team = createTeam();
  const [lead, worker] = [await team.join("lead"), await team.join()];
  await worker.end();
  await worker.kill();
  const sent = await lead.run("send", "claude-2", "For later");
  expect(sent.exitCode).toBe(0);
  expect(sent.stderr).toContain("has ended");
  expect((await team.join()).heard).not.toContain("For later");

  const closedAtOnce = team.agent({ id: worker.id });
  expect(await closedAtOnce.start("resume")).toContain("For later");
  await closedAtOnce.kill();
  const resumed = team.agent({ id: worker.id });
  expect(await resumed.start("resume")).toContain("For later");
  expect(await resumed.prompt()).toBe("");
  expect(await resumed.ok("inbox", "--json")).toBe("[]");
});

test("a person takes part from any shell with no registering", async () => {
  using team = createTeam();
  const agent = await team.join();
  await agent.ok("send", "pat", "Need a key");
  const fromHome = (...words) => team.run("crosstalk", words, { cwd: "home" });
  const { stdout } = await fromHome("send", "claude-1", "Which one?", "--ask");
  expect(await agent.news()).toContain("pat asks");
  await agent.ok("reply", stdout.slice(0, 8), "The staging key");
  const mail = JSON.parse((await fromHome("inbox", "--json")).stdout);
  expect(mail.map(({ from, body }) => [from, body])).toEqual([
    ["claude-1", "Need a key"],
    ["claude-1", "The staging key"],
  ]);
});

test("an agent reaches another repository by a given name, and hears the answer", async () => {
  using team = createTeam();
  const [here, there] = [await team.join("lead"), await team.join({ name: "lead", cwd: team.repository("other") })];
  const id = (await here.ok("send", "claude-2", "Is the API stable?", "--ask")).slice(0, 8);
  expect(await there.news()).toContain("claude-1 asks");
  await there.ok("reply", id, "It is");
  expect(await here.news()).toContain("It is");
});

test("names: one holder at a time, earlier names and released ids still reach it, and a role keeps its mail", async () => {
  using team = createTeam();
  const [first, second] = await team.gather({}, {});
  expect(await first.ok("name", "Lead")).toBe("lead");
  expect((await second.run("name", "lead")).exitCode).toBe(1);
  await first.ok("comms", "join", "build", "--as", "builder");
  for (const to of ["lead", "claude-1", first.id.slice(0, 8), "builder"]) await second.ok("send", to, `via ${to}`);
  expect((await first.news()).match(/^via /gm)).toHaveLength(4);

  await first.end();
  await second.ok("send", "lead", "For the next lead");
  expect((await team.join()).heard).not.toContain("For the next lead");
  expect((await team.join("lead")).heard).toContain("For the next lead");
});

test("a denial gives the sibling's one name and a crosstalk command", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.edit("a.txt");
  const { refusal } = await worker.edit("a.txt");
  expect(refusal).toContain("crosstalk send lead");
  expect(refusal).not.toContain("watch-hooks");
});

test("the hooks can be switched off for a session and for a repository", async () => {
  using team = createTeam();
  const lead = await team.join("lead");
  expect((await team.join({ env: { CROSSTALK: "off" } })).heard).toBe("");
  await team.ok("off");
  expect((await team.join({ cwd: team.worktree("side") })).heard).toBe("");
  await team.ok("on");
  expect(await lead.news()).toBe("");
  expect((await team.join()).heard).toContain("lead");
});

test("a project's own hooks stand down, and its pool is used as it is", async () => {
  using team = createTeam();
  await team.ok("chute", "setup", "--yes", "--wrappers", "claude-code");
  await team.ok("install", "--yes", "--host", "claude");
  const programs = ["crosstalk", "chute", "comms", "watch-hooks"];
  const [lead, worker] = await team.gather({ name: "lead", programs }, { programs });
  await lead.ok("send", "claude-2", "Only once");
  await lead.ok("chute", "send", "--to", "claude-2", "--body", "Also once");
  const context = await worker.news();
  expect(context.match(/once/g)).toHaveLength(2);
  expect(context).not.toContain("[chute]");
  expect(worker.record().notes.chute.control_repo).toBe(team.repo);
});

test("mail to the given name of an agent that has gone waits for it, and not for the next holder of its role", async () => {
  using team = createTeam();
  const first = await team.join("lead");
  await first.end();
  await first.kill();
  expect((await team.person("send", "claude-1", "For you alone")).stderr).toContain("has ended");
  const next = await team.join("lead");
  expect(next.heard).not.toContain("For you alone");
  await next.end();
  expect((await team.join({ id: first.id, name: "lead" })).heard).toContain("For you alone");
});

test("a chosen name outlasts /clear, and a new one is used from the moment that it is taken", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  lead.id = crypto.randomUUID();
  await lead.start("clear");
  expect(await lead.ok("name")).toBe("lead");
  await lead.sh("crosstalk name boss && crosstalk send worker 'Hello'");
  expect(await worker.news()).toContain("boss writes");
  expect(await worker.ok("send", "lead", "Hello")).toContain(" boss ");
});

test("a reply to an ask that was never read shows that ask first", async () => {
  using team = createTeam();
  const agent = await team.join();
  const id = (await agent.ok("send", "pat", "Which key?\nThe staging one has expired.", "--ask")).slice(0, 8);
  expect((await agent.run("reply", id, "Hello?")).stderr).toContain("your own ask");
  expect(await team.person("reply", id, "Mine")).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining("has expired"),
  });
});

test("a name that a person gives to an idle agent is the one in the next denial", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.edit("a.txt");
  await team.ok("name", "tester", "--as", "lead");
  expect((await worker.edit("a.txt")).refusal).toContain("crosstalk send tester");
});
