import { expect, test } from "bun:test";
import { existsSync, readdirSync } from "node:fs";
import { hasFullDevice } from "../support/full-device.ts";
import { createTeam } from "../support/team.ts";

const ask = async (lead, to, text = "Fix the parser") => (await lead.ok("send", to, text, "--ask")).slice(0, 8);
const statesOf = async (team, ...flags) =>
  JSON.parse(await team.ok("tasks", "--json", ...flags)).map(({ state }) => state);
const waitsOf = (team) =>
  existsSync(`${team.own}/waits`) ? readdirSync(`${team.own}/waits`).filter((name) => name.endsWith(".json")) : [];

/** Starts a wait in the shell of `agent`, and resolves once it has declared itself. */
async function startWait(team, agent, ...words) {
  const before = waitsOf(team).length;
  const finished = agent.run(...words, "--ask", "--wait", "--timeout", "40s");
  await team.until(() => waitsOf(team).length > before);
  return { finished, ids: JSON.parse(await team.ok("tasks", "--json")).map(({ id }) => id) };
}

test("a task goes from unread to done, and only a plain reply closes it", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const id = await ask(lead, "worker");
  expect(JSON.parse(await team.ok("tasks", "--json"))).toMatchObject([
    { id, from: "lead", to: "worker", title: "Fix the parser", state: "unread", since: expect.stringMatching(/Z$/) },
  ]);
  await worker.news();
  expect(await statesOf(team)).toEqual(["read"]);

  await worker.ok("reply", id, "On it", "--working");
  expect(await team.ok("tasks")).toMatch(new RegExp(`${id} +working .*Fix the parser`));
  expect(await lead.stop()).toBe("");
  expect(await worker.stop()).toContain(`crosstalk reply ${id}`);
  expect(await worker.stop()).toBe("");
  expect((await worker.run("chute", "gate", "--before", "finish")).exitCode).toBe(0);
  expect(JSON.parse(await lead.ok("chute", "sent", "--json"))).toMatchObject([{ state: "replied" }]);

  const waiter = lead.wait();
  await worker.ok("reply", id, "Need the key", "--blocked");
  expect(await lead.prompt((await waiter.finished).stderr)).toMatch(
    /working on[\s\S]*On it[\s\S]*blocked on[\s\S]*key/,
  );
  expect(await statesOf(team)).toEqual(["blocked"]);

  await worker.ok("reply", id, "Fixed");
  expect([await statesOf(team), await statesOf(team, "--all")]).toEqual([[], ["done"]]);
  expect((await worker.run("reply", id, "More", "--working")).stderr).toContain("is done");
  expect((await lead.run("cancel", id)).exitCode).toBe(1);
});

test("a killed worker's task wakes its asker, is taken up by a resume, and is not done once cancelled", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const id = await ask(lead, "worker");
  await worker.news();
  await lead.stop();
  const waiter = lead.wait();
  await worker.kill();
  const { exitCode, stderr } = await waiter.finished;
  expect([exitCode, lead.record().wakes]).toEqual([2, 0]);
  expect(await lead.prompt(stderr)).toContain(`crosstalk cancel ${id}`);
  expect(await lead.news()).toBe("");
  const late = await ask(lead, "worker", "Sent after its death");
  expect(await statesOf(team)).toEqual(["abandoned", "unread"]);
  await lead.ok("cancel", late);

  const resumed = team.agent({ id: worker.id, name: "worker" });
  const heard = await resumed.start("resume");
  expect(heard).toContain(`${id} lead to worker (read): Fix the parser`);
  expect(heard).not.toContain(`reply ${late}`);
  expect(await lead.news()).toContain("worker is back");
  await resumed.end();
  expect(await lead.stop()).toContain(`${id} is abandoned`);

  await lead.ok("cancel", id, "Handed on");
  const again = team.agent({ id: worker.id, name: "worker" });
  expect((await again.start("resume")) + (await again.prompt())).toContain(`Task ${id} is cancelled`);
  expect(await again.stop()).toBe("");
  expect((await again.run("reply", id, "On it", "--working")).stderr).toContain("cancelled");
  expect(await statesOf(team, "--all")).toEqual(["cancelled", "cancelled"]);
});

test("neither a /clear nor the end of a polled agent abandons a task, and only its asker or a person cancels it", async () => {
  using team = createTeam();
  const [lead, worker, other] = await team.gather("lead", "worker", "other");
  const id = await ask(lead, "worker");
  await worker.end("clear");
  expect(await statesOf(team)).toEqual(["unread"]);
  await worker.kill();
  expect(await statesOf(team)).toEqual(["abandoned"]);
  await team.person("chute", "self-poll", "--as", "worker", "--heartbeat");
  expect(await statesOf(team)).toEqual(["unread"]);

  expect((await other.run("cancel", id)).stderr).toContain("only the asker or a person");
  await team.ok("cancel", id.toUpperCase());
  expect(await lead.news()).toContain(`Task ${id} is cancelled`);
});

test("answers after real work wake a lead past the limit on wakes, and mere chatter does not", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const [idle, worked] = [await ask(lead, "worker"), await ask(lead, "worker")];
  await lead.stop();
  const exchanges = { [worker.id]: { count: 5, mark: "0 0" } };
  team.write(`${team.own}/agents/recent/${lead.id}.json`, JSON.stringify({ ...lead.record(), exchanges }));

  await worker.prompt();
  await worker.shell(`crosstalk reply ${idle} 'Nothing to do'`);
  const waiter = lead.wait();
  await team.until(async () => (await team.ok("status")).includes("wakes in a row"));
  expect([waiter.isRunning(), lead.record().phase]).toEqual([true, "idle"]);
  await worker.shell(`git status && crosstalk reply ${worked} 'It passes'`);
  expect([(await waiter.finished).exitCode, lead.record().exchanges]).toEqual([2, exchanges]);
});

test("a wait for several prints each answer, and outlasts word of progress", async () => {
  using team = createTeam();
  const [lead, a, b] = await team.gather("lead", "a", "b");
  const { finished, ids } = await startWait(team, lead, "send", "a,b", "Ready?", "--json");
  await a.ok("reply", ids[0], "On it", "--working");
  await b.ok("reply", ids[1], "B is");
  await lead.news();
  await a.ok("reply", ids[0], "A is");
  const { exitCode, stdout } = await finished;
  expect(exitCode).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject([
    { id: ids[0], to: "a", state: "done", answer: "A is" },
    { id: ids[1], to: "b", state: "done", answer: "B is" },
  ]);
  expect(await lead.news()).toBe("");
});

test("a wait ends with 3 once one task is blocked or abandoned, and with 124 at its timeout", async () => {
  using team = createTeam();
  const [lead, a, b] = await team.gather("lead", "a", "b");
  const first = await startWait(team, lead, "send", "a,b", "Ready?");
  await a.ok("reply", first.ids[0], "No key", "--blocked");
  expect(await first.finished).toMatchObject({ exitCode: 3, stdout: expect.stringContaining("No key") });

  const timedOut = await lead.run("send", "a", "Well?", "--ask", "--wait", "--timeout", "1ms", "--json");
  expect([timedOut.exitCode, JSON.parse(timedOut.stdout)[0].state]).toEqual([124, "unread"]);

  const second = await startWait(team, lead, "send", "a,b", "Still?");
  await b.kill();
  expect(await second.finished).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("abandoned") });
});

test("a wait for oneself is refused, and nothing is sent", async () => {
  using team = createTeam();
  const [lead] = await team.gather("lead", "a");
  const words = ["Well?", "--ask", "--wait", "--timeout", "1s"];
  for (const result of [await lead.run("send", "a,lead", ...words), await team.person("send", "pat", ...words)]) {
    expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("yourself") });
  }
  expect(await statesOf(team)).toEqual([]);
});

test.if(hasFullDevice())("a wait that cannot print its answer exits 3, and leaves it unread", async () => {
  using team = createTeam();
  const [lead, a] = await team.gather("lead", "a");
  const finished = lead.sh("crosstalk send a 'Well?' --ask --wait --json >/dev/full");
  await team.until(() => waitsOf(team).length > 0);
  await a.ok("reply", /reply (\w+)/.exec(await a.news())[1], "Quite well");
  expect(await finished).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("do not send it again") });
  expect(await lead.news()).toContain("Quite well");
});

test("the wait that closes a ring ends with 3 and names the ask to answer, and the others get their answers", async () => {
  using team = createTeam();
  const [a, b, c] = await team.gather("a", "b", "c");
  const first = await startWait(team, a, "chute", "send", "--to", "b", "--body", "From a");
  const second = await startWait(team, b, "send", "c", "From b");
  const closing = await c.run("send", "a", "From c", "--ask", "--wait", "--timeout", "40s");
  expect(closing).toMatchObject({ exitCode: 3, stderr: expect.stringContaining(`crosstalk reply ${second.ids[1]}`) });

  await c.ok("reply", second.ids[1], "Yes, b");
  expect(await second.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Yes, b") });
  await b.ok("reply", first.ids[0], "Yes, a");
  expect(await first.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Yes, a") });
});

test("inbox with a closed standard output takes no mail", async () => {
  using team = createTeam();
  const agent = await team.join();
  await team.ok("send", "claude-1", "Keep this");
  expect(await agent.sh("crosstalk inbox >&-")).toMatchObject({
    exitCode: 1,
    stderr: expect.stringContaining("closed"),
  });
  expect(await agent.news()).toContain("Keep this");
});

test("a flag may come before the text", async () => {
  using team = createTeam();
  const agent = await team.join();
  const id = (await team.ok("send", "claude-1", "--ask", "Well?")).slice(0, 8);
  await agent.ok("reply", id, "--working", "On it");
  expect(JSON.parse(await team.ok("tasks", "--json"))).toMatchObject([{ title: "Well?", state: "working" }]);
});

test("an agent that only reads is still seen to work, and still hears of a death", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const [first, second] = [await ask(lead, "worker"), await ask(lead, "worker")];
  await worker.shell("crosstalk inbox");
  await worker.shell(`crosstalk reply ${first} 'On it' --working`);
  await worker.news();
  await worker.ok("reply", first, "Read it all");
  const { loop_dir } = lead.record().notes.chute;
  expect((await team.sh(`cat ${loop_dir}/inbox/lead/*`)).stdout).toContain("worked: true");
  await team.until(async () => (await lead.news()) === "");
  await worker.kill();
  expect(await lead.news()).toContain(`${second} is abandoned`);
});
