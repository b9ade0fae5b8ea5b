import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

const tasksOf = async (team) => JSON.parse(await team.ok("tasks", "--json"));

test("in an agent's shell, --as passes neither for the person nor for another agent", async () => {
  using team = createTeam();
  const [lead, worker, third] = await team.gather("lead", "worker", "third");
  const id = (await lead.ok("send", "worker", "A job", "--ask")).slice(0, 8);
  for (const as of ["pat", "lead", "someone"]) {
    for (const words of [
      ["send", "worker", "Forged"],
      ["cancel", id],
    ]) {
      expect(await third.run(...words, "--as", as)).toMatchObject({
        exitCode: 1,
        stderr: expect.stringContaining("shell of third"),
      });
    }
  }
  await third.ok("send", "worker", "Honest", "--as", "third");
  expect((await worker.news()).match(/Forged|cancel|Honest/g)).toEqual(["Honest"]);
});

test("where an original's --as stays, the true sender is shown", async () => {
  using team = createTeam();
  const [lead, worker, third] = await team.gather("lead", "worker", "third");
  for (const agent of [lead, worker]) await agent.ok("comms", "join", "build");
  await worker.news();
  await third.ok("chute", "send", "--from", "lead", "--to", "worker", "--body", "By mail");
  expect(await worker.news()).toMatch(/lead \(really third\)[\s\S]*By mail/);
  await third.ok("comms", "send", "build", "By channel", "--as", "lead");
  expect(await worker.news()).toMatch(/really third[\s\S]*By channel/);
});

test("a flag that send does not know is refused, and does not become text", async () => {
  using team = createTeam();
  const [lead] = await team.gather("lead", "w1");
  const result = await lead.run("send", "w1", "the job", "--ask", "--priority", "high");
  expect([result, await tasksOf(team)]).toMatchObject([
    { exitCode: 1, stderr: expect.stringContaining("--priority") },
    [],
  ]);
});

test("between the two events of /clear, a worker's task is not abandoned", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.ok("send", "worker", "A job", "--ask");
  await worker.news();
  await worker.end("clear");
  expect([await lead.news(), (await tasksOf(team))[0].state]).toEqual(["", "read"]);
  worker.id = crypto.randomUUID();
  expect([await worker.start("clear"), await lead.news()]).toEqual([expect.stringContaining("A job"), ""]);
});

test("word that a task is abandoned is taken back when its agent returns", async () => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  await lead.ok("send", "worker", "A job", "--ask");
  await worker.end();
  expect(await lead.news()).toContain("abandoned");
  await worker.start("resume");
  expect(await lead.news()).toContain("worker is back");
});

test("status names the holder that a with-lock waits for", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  const holding = ann.sh("crosstalk with-lock db -- sh -c 'touch ../in; while [ -e ../in ]; do sleep 0.05; done'");
  await team.until(async () => (await team.sh("test -e in")).exitCode === 0);
  const waiting = bob.run("with-lock", "db", "--", "true");
  await team.until(async () => (await team.sh(`ls ${team.own}/waits/*.json`)).exitCode === 0);
  const { agents } = JSON.parse(await team.ok("status", "--json"));
  expect(agents.map(({ waiting_on }) => waiting_on)).toEqual([[], ["ann", "lock db"]]);
  await Promise.all([team.sh("rm in"), holding, waiting]);
});
