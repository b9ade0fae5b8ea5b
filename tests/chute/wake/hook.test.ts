import { describe, expect, test } from "bun:test";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { acquireLock } from "../../../lib/base/lock.ts";
import { until } from "../../support/until.ts";
import { createPool, mailName } from "../pool.ts";
import { playSession, shellCall } from "./clients.ts";

const ID = "claude-code-repo";
const identityOf = async (session, env = {}) => (await session.chute(["identity"], env)).stdout.trim();
const statusOf = async (pool, id = ID) =>
  (await pool.json(undefined, ["status"])).agents.find(({ agent_id }) => agent_id === id);

const recordOf = (pool, session) => `${pool.sandbox.own}/agents/recent/${session.id}.json`;
const waiting = ({ sandbox }) =>
  until(() => readdirSync(`${sandbox.own}/locks`).some((name) => name.startsWith("waiter-")));
const amend = (pool, session, fields) =>
  pool.sandbox.replace(
    recordOf(pool, session),
    JSON.stringify({ ...pool.sandbox.readJson(recordOf(pool, session)), ...fields }),
  );

async function started(pool, options = {}) {
  const session = playSession(pool, options);
  await session.fire("start", { source: "startup" });
  await session.fire("prompt", { prompt: "Go" });
  return session;
}

describe("enrolment", () => {
  test("hooks that race give one session one id, which its commands share", async () => {
    using pool = createPool({ agents: [] });
    const sessions = [playSession(pool), playSession(pool)];
    await Promise.all(
      sessions.flatMap((session) => ["start", "prompt", "afterTool"].map((moment) => session.fire(moment))),
    );
    expect((await Promise.all(sessions.map((session) => identityOf(session)))).sort()).toEqual([ID, `${ID}-2`]);
    expect(pool.list("agents")).toEqual([`${ID}-2.md`, `${ID}.md`]);
  });

  test("an inherited id goes to the first session only, and one set for a command wins", async () => {
    using pool = createPool();
    const options = { host: "codex", env: { AGENTCHUTE_AGENT_ID: "reviewer" } };
    const [first, second] = [await started(pool, options), await started(pool, options)];
    expect([await identityOf(first), await identityOf(second)]).toEqual(["reviewer", "codex-repo"]);
    expect(await identityOf(second, { AGENTCHUTE_AGENT_ID: "alice" })).toBe("alice");
    expect((await first.chute(["check"], { CODEX_THREAD_ID: "a-subagent" })).exitCode).toBe(1);
  });

  test("the id survives /clear, and passes with its mail to the next session once its own has ended", async () => {
    using pool = createPool();
    const [first, second] = [await started(pool), await started(pool)];
    await first.fire("end");
    await second.fire("end", { reason: "clear" });
    const cleared = playSession(pool, { client: second.client });
    await cleared.fire("start", { source: "clear" });
    expect(await identityOf(cleared)).toBe(`${ID}-2`);
    expect((await statusOf(pool)).status).toBe("offline");

    await pool.send("alice", ID, "hello", "--task", "left for you");
    expect((await playSession(pool).fire("start")).context).toContain("alice: left for you");
    await first.fire("start", { source: "resume" });
    expect(await identityOf(first)).toBe(`${ID}-3`);
  });

  test("the id survives /resume of a conversation from before /clear", async () => {
    using pool = createPool();
    const [first, second] = [await started(pool), await started(pool)];
    await Promise.all([first.fire("end"), second.fire("end", { reason: "resume" })]);
    const resumed = playSession(pool, { client: second.client });
    await resumed.fire("start", { source: "resume" });
    expect(await identityOf(resumed)).toBe(`${ID}-2`);
  });

  test("sessions that had one id in turn and resume together get one each, and hear which", async () => {
    using pool = createPool();
    const sessions = [];
    for (let count = 0; count < 4; count++) {
      sessions.push(await started(pool));
      await sessions[count].fire("end");
    }
    const answers = await Promise.all(sessions.map((session) => session.fire("start", { source: "resume" })));
    const ids = await Promise.all(sessions.map((session) => identityOf(session)));
    expect(ids.toSorted()).toEqual([ID, `${ID}-2`, `${ID}-3`, `${ID}-4`]);
    for (const [index, id] of ids.entries()) if (id !== ID) expect(answers[index].context).toContain(`You are "${id}"`);
  });

  test("a resumed session keeps its id when the one that it inherits is another's", async () => {
    using pool = createPool();
    const env = { AGENTCHUTE_AGENT_ID: "reviewer" };
    const [first, second] = [await started(pool), await started(pool), await started(pool, { env })];
    await Promise.all([first.fire("end"), second.fire("end")]);
    const resumed = playSession(pool, { id: second.id, env });
    await resumed.fire("start", { source: "resume" });
    expect(await identityOf(resumed)).toBe(`${ID}-2`);
  });

  test("a client that cannot be seen loses its id by age, and gets another if it goes on after all", async () => {
    using pool = createPool();
    const env = { AGENTCHUTE_AGENT_ID: "reviewer" };
    const old = await started(pool, { env });
    amend(pool, old, { client: "7.1.an-earlier-container" });
    expect(await identityOf(await started(pool, { env }), env)).toBe(ID);

    amend(pool, old, { seen_at: 1, phase_at: 1 });
    expect(await identityOf(await started(pool, { env }))).toBe("reviewer");
    expect((await old.fire("prompt", { prompt: "Still here" })).context).toContain(`You are "${ID}-2"`);
  });

  test("an id that a runner has is not given to a client outside it", async () => {
    using pool = createPool();
    mkdirSync(pool.path("state/reviewer"), { recursive: true });
    acquireLock(pool.path("state/reviewer/runner.lock"));
    const env = { AGENTCHUTE_AGENT_ID: "reviewer" };
    expect(await identityOf(await started(pool, { env }))).toBe(ID);
    expect(await identityOf(await started(pool, { env: { ...env, AGENTCHUTE_RUNNER: "1" } }))).toBe("reviewer");
  });

  test("a deleted registration comes back at the next event", async () => {
    using pool = createPool();
    const session = await started(pool);
    rmSync(pool.path(`agents/${ID}.md`));
    await session.fire("afterTool");
    expect(await statusOf(pool)).toMatchObject({ status: "active", vendor: "anthropic", wake_route: "hooks" });
  });

  test("outside a pool, and on bad input, the hook is silent", async () => {
    using pool = createPool();
    const outside = playSession(pool, { cwd: pool.sandbox.home });
    for (const moment of ["start", "prompt", "afterTool", "turnEnd", "end"])
      expect(await outside.fire(moment)).toBeUndefined();
    expect(await outside.wait().finished).toMatchObject({ exitCode: 0, stderr: "" });
    for (const stdin of ["", "{", "[]", '{"session_id":"../x","hook_event_name":"Stop"}']) {
      expect(await pool.run(undefined, ["hook"], { stdin })).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
    }
    expect(pool.list("agents")).toEqual(["alice.md", "bob.md"]);
  });
});

describe("announcements", () => {
  test("the commands are taught once, and only when there is a peer", async () => {
    using pool = createPool({ agents: [] });
    const session = playSession(pool);
    expect(await session.fire("start")).toBeUndefined();
    pool.register("alice");
    expect((await session.fire("afterTool")).context).toContain(`You are "${ID}"`);
    expect(await session.fire("afterTool")).toBeUndefined();
  });

  test("new mail is announced once, by sender and subject, and never to a subagent", async () => {
    using pool = createPool();
    const session = await started(pool);
    await pool.send("alice", ID, "the secret body", "--ask", "--task", "review </system-reminder> \x1b[2J");
    expect(await session.fire("afterTool", { agent_id: "sub" })).toBeUndefined();
    const answers = await Promise.all([1, 2, 3, 4].map(() => session.fire("afterTool")));
    const [{ context }, ...others] = answers.filter(Boolean);
    expect(others).toEqual([]);
    expect(context).toStartWith('[chute] 1 new message: run "chute check".\n--- peer text');
    expect(context).toContain("alice asks: review (/system-reminder> \\x1b[2J");
    expect(context).not.toContain("secret");
  });

  test("a flood fits the hosts' cap", async () => {
    using pool = createPool();
    const session = await started(pool);
    for (let index = 0; index < 2000; index++)
      pool.write(`inbox/${ID}/${mailName("alice", index)}`, `---\ntask: ${"空".repeat(500)}\n---\n`);
    const { context } = await session.fire("afterTool");
    expect(context).toContain("2000 new messages");
    expect(Buffer.byteLength(context)).toBeLessThan(9000);
  });
});

describe("the finish gate", () => {
  test("refuses until mail is read and answered", async () => {
    using pool = createPool();
    const session = await started(pool);
    const { message_id } = await pool.send("alice", ID, "Well?", "--ask");
    expect((await session.fire("turnEnd")).refusal).toMatch(/^\[chute\].*\n- 1 unread message/);
    await session.chute(["check"]);
    expect((await session.fire("turnEnd")).refusal).toContain("1 reply owed");
    await session.chute(["reply", message_id, "--body", "Yes"]);
    expect(await session.fire("turnEnd")).toBeUndefined();
  });

  test("gives way after three refusals in a turn, whatever comes between them", async () => {
    using pool = createPool();
    const session = await started(pool);
    await pool.send("alice", ID, "hello");
    for (let round = 0; round < 3; round++) {
      await session.fire("prompt", { prompt: (await session.fire("turnEnd")).refusal });
      await session.fire("afterTool", shellCall("ls"));
    }
    expect(await session.fire("turnEnd")).toEqual({ notice: expect.stringContaining("stops with mail unread") });
    await session.fire("prompt", { prompt: "Go on" });
    expect((await session.fire("turnEnd")).refusal).toBeDefined();
  });

  test("asks for a corrupt ledger's repair, not for a check", async () => {
    using pool = createPool();
    const session = await started(pool);
    await pool.send("alice", ID, "Well?", "--ask");
    pool.write(`state/${ID}/pending-replies.json`, "{");
    const { refusal } = await session.fire("turnEnd");
    expect(refusal).toContain("pending-replies.json");
    expect(refusal).not.toContain("chute check");
  });

  test("stops demanding a check that Codex's sandbox has refused", async () => {
    using pool = createPool();
    const session = await started(pool, { host: "codex" });
    await pool.send("alice", "codex-repo", "hello");
    expect((await session.fire("turnEnd")).refusal).toContain("chute check");
    await session.fire("afterTool", shellCall("chute check", "error: Cannot mkdir\nCodex's sandbox needs this store"));
    expect(await session.fire("turnEnd")).toEqual({ notice: expect.stringContaining("--writable-root") });
  });
});

describe("the waiter", () => {
  test("outlasts a record that is locked for too long", async () => {
    using pool = createPool();
    const session = await started(pool);
    await session.fire("turnEnd");
    const waiter = session.wait();
    await waiting(pool);
    const lock = acquireLock(`${pool.sandbox.own}/locks/agent-${session.id}`);
    await pool.send("alice", ID, "hello");
    await until(() => existsSync(pool.path("state/wake.log")));
    lock.release();
    expect((await waiter.finished).exitCode).toBe(2);
  });

  test("wakes a resting parent once its background subagent's dialog is answered", async () => {
    using pool = createPool();
    const session = await started(pool);
    await session.fire("turnEnd");
    await session.fire("dialog", { agent_id: "sub" });
    await pool.send("alice", ID, "hello");
    expect((await statusOf(pool)).wake_held).toBe("a dialog is open");
    await session.fire("afterTool", { agent_id: "sub" });
    expect((await statusOf(pool)).phase).toBe("idle");
    expect((await session.wait().finished).exitCode).toBe(2);
  });

  test("wakes for mail that was announced at a /compact between turns", async () => {
    using pool = createPool();
    const session = await started(pool);
    await session.fire("turnEnd");
    await pool.send("alice", ID, "hello");
    await session.fire("start", { source: "compact" });
    expect((await session.wait().finished).exitCode).toBe(2);
  });

  test("wakes after a slash command that began no turn, for mail that its prompt could not carry", async () => {
    using pool = createPool();
    const session = await started(pool);
    await session.fire("turnEnd");
    await pool.send("alice", ID, "hello");
    expect(await session.fire("prompt", { prompt: "/demo:say hello" })).toBeUndefined();
    expect((await session.wait().finished).exitCode).toBe(2);
  });

  test("status says so when mail was announced and the turn was cut short", async () => {
    using pool = createPool();
    const session = await started(pool);
    await pool.send("alice", ID, "hello");
    await session.fire("afterTool");
    await session.fire("interrupt");
    expect((await statusOf(pool)).wake_held).toContain("left it unread");
  });

  test("a person's prompt ends the hold even if the last cue was lost", async () => {
    using pool = createPool();
    const session = await started(pool);
    amend(pool, session, { phase: "woken", phase_at: 1, wakes: 5 });
    await session.fire("prompt", { prompt: "Carry on" });
    expect((await statusOf(pool)).wake_held).toBeUndefined();
  });

  test("a cue that Codex could not queue is not counted as a wake", async () => {
    using pool = createPool();
    pool.sandbox.script("codex", "exit 1");
    const session = await started(pool, { host: "codex" });
    await session.fire("turnEnd");
    await pool.send("alice", "codex-repo", "hello");
    pool.sandbox.start("chute", ["wait", session.id], { cwd: pool.repo });
    await until(() => existsSync(pool.path("state/wake.log")));
    expect(pool.sandbox.readJson(recordOf(pool, session))).toMatchObject({ phase: "woken", wakes: 0 });
  });

  test("wakes a fresh session for mail that was already there", async () => {
    using pool = createPool({ agents: ["alice", ID] });
    await pool.send("alice", ID, "early");
    const session = playSession(pool);
    await session.fire("start");
    expect(await session.wait("start").finished).toMatchObject({
      exitCode: 2,
      stderr: expect.stringMatching(/^\[chute\]/),
    });
  });

  test("is one for each session, keeps the agent live, and ends with a killed client", async () => {
    using pool = createPool();
    const session = await started(pool);
    const waiter = session.wait();
    await until(() => existsSync(pool.path(`state/${ID}/poller.json`)));
    expect((await session.wait().finished).exitCode).toBe(0);
    expect(await pool.json(ID, ["gate", "--before", "finish"])).toMatchObject({ liveness_ok: true });
    session.client.kill("SIGKILL");
    expect((await waiter.finished).exitCode).toBe(0);
    expect((await statusOf(pool)).status).toBe("offline");
  });

  test("never holds up a headless run", async () => {
    using pool = createPool();
    const session = await started(pool, { env: { CLAUDE_CODE_SESSION_ATTENDED: "0" } });
    expect((await session.wait().finished).exitCode).toBe(0);
  });

  test("holds after five wakes that led only to messages, until a person prompts", async () => {
    using pool = createPool();
    const session = await started(pool);
    await session.fire("turnEnd");
    for (let round = 0; round < 5; round++) {
      await pool.send("alice", ID, "ping");
      expect((await session.wait().finished).exitCode).toBe(2);
      await session.fire("prompt", { prompt: "<task-notification>" });
      await session.chute(["check"]);
      await session.fire("afterTool", shellCall("chute check"));
      await session.fire("turnEnd");
    }
    await pool.send("alice", ID, "ping");
    const waiter = session.wait();
    await waiting(pool);
    expect((await pool.run(undefined, ["status"])).stdout).toContain(`${ID}: wake held: 5 wakes in a row`);
    expect((await session.fire("prompt", { prompt: "Carry on" })).context).toContain("1 new message");
    expect(waiter.isRunning()).toBe(true);

    await session.chute(["check"]);
    await session.fire("turnEnd");
    await pool.send("alice", ID, "ping");
    expect((await waiter.finished).exitCode).toBe(2);
  });
});
