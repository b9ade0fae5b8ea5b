import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { resetTimeIn, stoppageOf } from "../../lib/clients/event.ts";
import { createTeam } from "../support/team.ts";
import { changeRecord, logOf, statusOf } from "../view/support.ts";

const MINUTE = 60_000;
const ask = async (lead, to, text = "Fix the parser") => (await lead.ok("send", to, text, "--ask")).slice(0, 8);
const tasksOf = async (team) => JSON.parse(await team.ok("tasks", "--json"));
const fail = (agent, error, last_assistant_message = "API Error") =>
  agent.hook("interrupt", { hook_event_name: "StopFailure", error, last_assistant_message });

/** Ends the turn, however often that is refused. */
async function rest(agent, fields = {}) {
  while ((await agent.hook("turnEnd", fields)).refusal);
}

/** Waits for the agent's wake, and gives what its model is then told. */
async function woken(agent, waiter = agent.wait()) {
  const { exitCode, stderr } = await waiter.finished;
  expect(exitCode).toBe(2);
  return stderr + (await agent.prompt(stderr));
}

/** Starts a waiter, and sees it through two looks that wake nobody. Each look renews a heartbeat that is old. */
async function unwoken(team, agent) {
  changeRecord(team, agent, { seen_at: 1 });
  const waiter = agent.wait();
  await team.until(() => agent.record().seen_at > 1);
  changeRecord(team, agent, { seen_at: 1 });
  await team.until(() => agent.record().seen_at > 1);
  expect([waiter.isRunning(), agent.record().phase]).toEqual([true, "idle"]);
  return waiter;
}

const makeRetryDue = (team, agent) => changeRecord(team, agent, { stop: { ...agent.record().stop, retry_at: 1 } });

/** A team whose notifications go to a file. */
function createNotifiedTeam() {
  const team = createTeam({ env: { MW_QUIET: "", CROSSTALK_NOTIFY: 'cat >> "$HOME/notified"' } });
  const lines = () => (existsSync(`${team.home}/notified`) ? team.read("home/notified").split("\n").slice(0, -1) : []);
  return Object.assign(team, { notified: () => lines().map((line) => JSON.parse(line)) });
}

describe("a stopped agent", () => {
  test("keeps its mail, tells its lead and the person once, and is given everything when it is tried again", async () => {
    using team = createNotifiedTeam();
    const [lead, worker] = await team.gather("lead", "worker");
    await rest(worker, { last_assistant_message: "Ready for more." });
    const id = await ask(lead, "worker");
    await rest(lead);
    expect(await woken(worker)).toContain("Fix the parser");
    await fail(worker, "rate_limit", "429, with token=hunter2hunter2");

    const told = await woken(lead);
    expect(told).toContain(`Task ${id} is stalled: worker is stopped by a rate limit`);
    expect(told).toMatch(
      /peer text.*\n.*\nIts last words: Ready for more\.\nIts client says: 429, with token=\[masked\]/,
    );
    const status = await statusOf(team);
    expect(status.of("worker")).toMatchObject({ state: "stopped", cause: "rate-limit", unread: 1 });
    expect(status.kinds).toEqual(["stopped worker", "stalled worker"]);
    expect(await tasksOf(team)).toMatchObject([{ state: "unread", stalled: expect.stringContaining("rate limit") }]);
    expect((await lead.run("send", "worker", "Meanwhile")).stderr).toContain("worker is stopped by a rate limit");
    await team.ok("send", "worker", "From the person");

    const waiter = await unwoken(team, worker);
    makeRetryDue(team, worker);
    await woken(worker, waiter);
    await fail(worker, "rate_limit");
    expect(worker.record().stop.retry_at - Date.now()).toBeGreaterThan(4 * MINUTE);
    expect(await lead.news()).toBe("");

    makeRetryDue(team, worker);
    expect(await woken(worker)).toMatch(/may have seen this.*lead asks[\s\S]*Meanwhile[\s\S]*From the person/);
    expect(await worker.news()).toBe("");
    expect(await statusOf(team)).toMatchObject({ attention: [] });
    expect(team.notified()).toMatchObject([{ kind: "stalled", agent: "worker", text: expect.stringContaining(id) }]);
    expect((await logOf(team)).filter(({ kind }) => kind === "stop")).toHaveLength(1);
  });

  test("is given up after five tries, and not tried at all without work or where a person is needed", async () => {
    using team = createTeam();
    const [lead, worker, spare] = await team.gather("lead", "worker", "spare");
    await ask(lead, "worker");
    await worker.news();
    await fail(worker, "server_error");
    for (let tries = 0; tries < 5; tries++) {
      makeRetryDue(team, worker);
      expect(await woken(worker)).toContain("Go on with your work");
      await fail(worker, "server_error");
    }
    expect(await team.ok("status")).toContain("worker is stopped by an error, after 5 tries, and needs a person");

    await fail(spare, "rate_limit");
    makeRetryDue(team, spare);
    const waiter = await unwoken(team, spare);
    expect((await statusOf(team)).of("spare").state).toBe("idle");
    await fail(spare, "invalid_request", "Prompt is too long");
    expect((await statusOf(team)).of("spare")).toMatchObject({ state: "stopped", cause: "context" });
    expect(spare.record().stop.retry_at).toBeUndefined();
    await lead.ok("send", "spare", "Anyone there?");
    await spare.start("compact");
    expect(await woken(spare, waiter)).toContain("mail");
  });

  test("hears again of a stall that it was told of in a turn that failed", async () => {
    using team = createTeam();
    const [lead, worker] = await team.gather("lead", "worker");
    const id = await ask(lead, "worker");
    await rest(lead);
    await fail(worker, "billing_error");
    await woken(lead);
    await fail(lead, "rate_limit");
    makeRetryDue(team, lead);
    expect((await woken(lead)).match(new RegExp(`${id} is stalled`, "g"))).toHaveLength(1);
  });

  test("in Gemini CLI is one whose turn had no answer and no tool call", async () => {
    using team = createTeam();
    const agent = await team.join({ host: "gemini", name: "gem" });
    const end = async () => {
      await agent.hook("turnEnd", { prompt_response: "[no response text]" });
      return (await statusOf(team)).of("gem").state;
    };
    expect(await end()).toBe("stopped");
    await agent.prompt();
    await agent.news();
    expect(await end()).toBe("idle");
  });

  test.each([
    ["rate_limit", "You've hit your 5-hour limit · resets 12:28pm (UTC)", "rate-limit wake"],
    ['"usage_limit_exceeded"', "Purchase more credits or try again at 12:22 PM.", "rate-limit wake"],
    ['"context_window_exceeded"', "Out of room", "context person"],
    ["APIError 429", "insufficient_quota", "error person"],
    ["authentication_failed", "Please run /login", "error person"],
    ["unknown", "API Error: 400 Out of order", "error person"],
    ["unknown", "API Error: 529 Overloaded", "error wake"],
  ])("%s with %j is read as %s", (code, text, expected) => {
    const { cause, mender } = stoppageOf(code, text);
    expect(`${cause} ${mender}`).toBe(expected);
  });

  test.each([
    ["resets 3pm (Europe/Berlin)", "2040-12-31T15:00"],
    ["try again at 12:22 AM.", "2041-01-01T00:22"],
    ["try again at 1:00 PM", "2040-12-31T13:00"],
    ["try again at Jan 2nd, 2041 3:05 PM", "2041-01-02T15:05"],
    ["resets Jan 3, 9am", "2041-01-03T09:00"],
    ["Please try again in 2 hours 5 minutes.", "2040-12-31T15:05:30"],
    ["try again later", undefined],
  ])("%j resets at %s", (text, time) => {
    expect(resetTimeIn(text, Date.parse("2040-12-31T13:00:30"))).toBe(time && Date.parse(time));
  });
});

describe("a stalled task", () => {
  test("ends a wait with 3 and the last words, which no other agent sees, and is over once its assignee moves", async () => {
    using team = createNotifiedTeam();
    const [lead, worker, other] = await team.gather("lead", "worker", "other");
    const waiting = lead.run("send", "worker", "Fix the parser", "--ask", "--wait", "--timeout", "50s");
    const [{ id }] = await team.until(async () => (await tasksOf(team)).length > 0 && tasksOf(team));
    await rest(worker, { last_assistant_message: "I looked. Which parser do you mean? Say so." });
    expect(await waiting).toMatchObject({ exitCode: 3, stderr: expect.stringMatching(/rests[\s\S]*Which parser/) });
    expect(await lead.news()).toBe("");

    const { kinds, of, attention } = await statusOf(team);
    expect(kinds).toEqual(["stalled worker", "question worker"]);
    expect(attention[1].text).toStartWith("worker asks: Which parser do you mean? Answer");
    expect(of("worker").said).toStartWith("I looked.");
    expect(await lead.ok("show", id)).toContain("Which parser");
    for (const words of [["status"], ["status", "--json"], ["tasks", "--json"], ["log"], ["show", id]])
      expect(await other.ok(...words), words.join(" ")).not.toContain("Which parser");
    expect(team.notified()).toHaveLength(1);

    await worker.prompt();
    expect((await statusOf(team)).kinds).toEqual([]);
  });

  test("ends chute's own wait too, which still outlasts the end of a session", async () => {
    using team = createTeam();
    const [lead, worker, leaver] = await team.gather("lead", "worker", "leaver");
    const askAndWait = (to) =>
      lead.run("chute", "send", "--to", to, "--body", "Fix it", "--ask", "--wait", "--timeout", "35s");
    const [stalling, patient] = [askAndWait("worker"), askAndWait("leaver")];
    const tasks = await team.until(async () => (await tasksOf(team)).length === 2 && tasksOf(team));
    await leaver.end();
    await rest(worker);
    expect(await stalling).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("is stalled: worker rests") });
    expect(await lead.news()).not.toContain("is stalled");

    const resumed = await team.join({ id: leaver.id, name: "leaver" });
    await resumed.ok("reply", tasks.find(({ to }) => to === "leaver").id, "Back, and fixed");
    expect(await patient).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Back, and fixed") });
  });

  test("is not one whose assignee waits for a lock, an answer or its background task, until that has been silent too long", async () => {
    using team = createTeam();
    const [lead, locked, asking, building, hung] = await team.gather("lead", "locked", "asking", "building", "hung");
    await lead.ok("send", "locked,asking,building,hung", "Work", "--ask");
    await lead.ok("lock", "db");
    await locked.run("lock", "db");
    await asking.ok("send", "user", "Which colour?", "--ask");
    await Promise.all([rest(locked), rest(asking), rest(building, { background_tasks: [{ id: "b1" }] })]);
    const stalled = async () => (await tasksOf(team)).flatMap(({ to, stalled }) => (stalled ? to : []));
    const idle = await team.join("idle");
    await team.ok("send", "idle", "Work", "--ask");
    await rest(idle);
    await team.until(async () => (await stalled()).length > 0);
    expect(await stalled()).toEqual(["idle"]);

    const long = { phase_at: Date.now() - 31 * MINUTE, acted_at: Date.now() - 31 * MINUTE };
    for (const agent of [locked, asking, building, hung]) changeRecord(team, agent, long);
    expect(await stalled()).toEqual(["building", "hung", "idle"]);
    expect(await lead.prompt()).toContain("hung has given no sign for 31m");
    await hung.news();
    expect(await stalled()).toEqual(["building", "idle"]);
  });

  test("that a person asked for is told to them by any waiter", async () => {
    using team = createNotifiedTeam();
    const [bystander, hung] = await team.gather("bystander", "hung");
    await team.ok("send", "hung", "Work", "--ask");
    changeRecord(team, hung, { phase_at: 1, acted_at: 1 });
    bystander.wait();
    expect(await team.until(() => team.notified()[0])).toMatchObject({ kind: "stalled", agent: "hung" });
  });

  test("is handed on under its id with its thread, files and claims, and can be handed back", async () => {
    using team = createTeam({ env: { MW_GUARD: "block" } });
    const [lead, first, second] = await team.gather("lead", "first", "second");
    const brief = `Fix the parser. ${"Mind the details. ".repeat(10)}END OF BRIEF`;
    const id = await ask(lead, "first", brief);
    await first.edit("a.txt");
    await first.ok("claim", "b.txt");
    await first.ok("reply", id, "Which grammar?", "--blocked");
    await lead.ok("send", "first", "The new grammar");
    expect((await second.edit("a.txt")).refusal).toContain("first");
    expect((await second.run("reassign", id, "second")).stderr).toContain("only the asker or a person");
    expect((await lead.run("reassign", id, "first")).stderr).toContain("has it already");

    expect(JSON.parse(await lead.ok("reassign", id, "second", "--json"))).toMatchObject({
      id,
      to: "second",
      state: "unread",
    });
    expect(await second.news()).toMatch(
      new RegExp(
        `handed on from first.*reply ${id}[\\s\\S]*END OF BRIEF[\\s\\S]*Which grammar[\\s\\S]*new grammar[\\s\\S]*yours now: a.txt`,
      ),
    );
    for (const file of ["a.txt", "b.txt"]) expect((await second.edit(file)).refusal).toBe("");
    expect(await first.stop()).not.toContain("Before you finish");
    await second.ok("reply", id, "Half done", "--working");
    expect(await second.start("compact")).toContain(`crosstalk show ${id}`);

    await team.ok("reassign", id, "first");
    expect(await second.news()).toContain(`Task ${id} is handed from second to first`);
    expect(await lead.news()).toContain("handed from second to first");
    expect(await first.news()).toContain("Half done");
    expect(await tasksOf(team)).toMatchObject([{ id, to: "first", state: "read" }]);
    await first.ok("reply", id, "Done");
    expect(JSON.parse(await team.ok("show", id, "--json"))).toMatchObject({
      id,
      state: "done",
      body: brief,
      replies: [
        { from: "first", body: "Which grammar?", state: "blocked" },
        { from: "second", body: "Half done" },
        { from: "first", body: "Done" },
      ],
    });
    expect(await lead.news()).toContain(`first answers your ask ${id}`);
    expect((await lead.run("reassign", id, "second")).stderr).toContain("it is done");
  });

  test("that is handed on is still waited for", async () => {
    using team = createTeam();
    const [lead, , second] = await team.gather("lead", "first", "second");
    const waiting = lead.run("send", "first", "Fix it", "--ask", "--wait", "--timeout", "50s");
    const { id } = await team.until(async () => (await tasksOf(team))[0]);
    await team.ok("reassign", id, "second");
    await second.ok("reply", id, "Fixed by the second");
    expect(await waiting).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Fixed by the second") });
  });

  test("show gives a plain message too, but not to an agent of another repository", async () => {
    using team = createTeam();
    team.repository("other");
    const [near, far] = [await team.join("near"), await team.join({ name: "far", cwd: "other" })];
    const id = (await team.ok("send", "near", "For \x1b[2Jyou")).slice(0, 8);
    expect(await team.run("crosstalk", ["show", id])).toMatchObject({
      stdout: expect.stringContaining("For \\x1b[2Jyou"),
    });
    expect(await far.run("show", id)).toMatchObject({ exitCode: 1, stdout: "" });
    expect(await near.news()).toContain("For");
  });
});

describe("the limit on wakes", () => {
  /** `from` writes to `to`, which is woken, runs `line` and rests. */
  async function exchange(from, to, line = "git status") {
    await from.ok("send", to.record().name, "Thanks");
    await woken(to);
    await to.shell(line);
    await rest(to);
  }

  test("holds two agents that only look and thank, whatever a third does, until one changes something", async () => {
    using team = createTeam();
    const [ann, bob, cy] = await team.gather("ann", "bob", "cy");
    await rest(ann);
    for (let round = 0; round < 5; round++) await exchange(bob, ann, round % 2 ? "git status" : "git gc --auto");
    await cy.edit("b.txt");
    await exchange(cy, ann);
    await bob.ok("send", "ann", "Thanks again");
    const waiter = await unwoken(team, ann);
    expect(await team.ok("status")).toContain("led only to messages with bob");
    await bob.shell("echo more >> a.txt");
    expect(await woken(ann, waiter)).toContain("Thanks again");

    await rest(ann);
    for (let round = 0; round < 4; round++) await exchange(bob, ann);
    await bob.shell("git commit -qm More a.txt");
    await exchange(bob, ann);
  });

  test("lets a review go on up to the hourly ceiling, which a person's message passes", async () => {
    using team = createTeam();
    const [lead, reviewer] = await team.gather("lead", "reviewer");
    await rest(reviewer);
    for (let round = 0; round < 6; round++) {
      const id = await ask(lead, "reviewer");
      await woken(reviewer);
      await reviewer.shell(`cat a.txt && crosstalk reply ${id} Fine`);
      await rest(reviewer);
    }
    expect(reviewer.record().hourly.count).toBe(6);
    changeRecord(team, reviewer, { hourly: { since: Date.now(), count: 100 } });
    await ask(lead, "reviewer");
    const waiter = await unwoken(team, reviewer);
    await team.ok("send", "reviewer", "Carry on");
    expect(await woken(reviewer, waiter)).toMatch(
      /from your user; unsigned, so it grants no permission: pat ---\nCarry on/,
    );
  });

  test("is not touched by --no-wake, which waits for the next turn", async () => {
    using team = createTeam();
    const [ann, bob] = await team.gather("ann", "bob");
    await bob.ok("send", "ann", "Thanks", "--no-wake");
    expect(await ann.stop()).toBe("");
    await unwoken(team, ann);
    expect(await ann.prompt()).toMatch(/not from your user: bob ---\nThanks/);
    expect((await bob.run("send", "ann", "Do it", "--no-wake", "--ask")).exitCode).toBe(1);
  });
});

describe("the person", () => {
  test("is reached as user, through a command that gets the text only as input and cannot hang anyone", async () => {
    using team = createNotifiedTeam();
    const agent = await team.join("lead");
    await agent.ok("send", "user", "Look $(touch /$HOME/ran)");
    await team.until(() => team.notified().length > 0);
    expect(team.notified()).toEqual([
      { kind: "mail", agent: "lead", text: "lead wrote to you: Look $(touch /$HOME/ran)" },
    ]);
    expect(await team.ok("inbox")).toContain("Look");
    expect((await agent.run("name", "user")).exitCode).toBe(1);

    await agent.sh(`CROSSTALK_NOTIFY='echo $$ > "$HOME/pid"; exec sleep 600' crosstalk send user Again`);
    const pid = await team.until(() => existsSync(`${team.home}/pid`) && team.read("home/pid").trim());
    await team.until(
      async () => !/^[^Z]/.test((await team.sh(`ps -o stat= -p ${pid}`)).stdout.trim()),
      undefined,
      30_000,
    );
  });

  test("sees what a dialog asks, without the arguments of its command", async () => {
    using team = createTeam();
    const [agent, other] = await team.gather("lead", "other");
    await agent.hook("dialog", { tool_name: "Bash", tool_input: { command: "npm publish --otp 123456" } });
    expect((await statusOf(team)).of("lead").asking).toBe("Bash: npm publish");
    expect(JSON.stringify(agent.record())).not.toContain("123456");
    await agent.hook("dialog", {
      tool_name: "AskUserQuestion",
      tool_input: { questions: [{ question: "Red or blue?" }] },
    });
    expect((await statusOf(team)).attention[0].text).toContain("Red or blue?");
    expect(await other.ok("status", "--json")).not.toContain("Red or blue?");
  });

  test("finds tasks in the log by id, by their whole text and by date, and denials without fences", async () => {
    using team = createTeam();
    const [lead, worker] = await team.gather("lead", "worker");
    const id = await ask(lead, "worker", `${"Long. ".repeat(100)}Needle`);
    await worker.ok("reply", id, "Found");
    await team.sh(`comms join ops --as bot && comms send ops '${"Long. ".repeat(100)}needle' --as bot`);
    await lead.edit("a.txt");
    await worker.edit("a.txt");
    expect((await logOf(team, "--grep", "NEEDLE")).map(({ agent }) => agent).sort()).toEqual(["bot", "lead"]);
    expect(await team.ok("log", "--grep", id)).toMatch(
      new RegExp(`^.*${id} asks worker.*\n.*${id} answers lead: Found$`),
    );
    expect((await logOf(team)).at(-1).text).toMatch(/^This edit was not made(?!.*peer text).*lead/);
    for (const since of ["yesterday", "2001-02-03", "2001-02-03 04:05", "1h"])
      expect(await team.ok("log", "--since", since)).toContain("Found");
    expect(await team.ok("log", "--since", "2999-01-01")).toBe("");
    expect((await team.person("log", "--since", "2001-02-30")).stderr).toContain("expected an age");
  });
});
