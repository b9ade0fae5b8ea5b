import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

/** A resting agent in a worktree of its own, which no person has prompted. */
async function freeAgent(team, name) {
  const agent = team.agent({ name, cwd: team.worktree(name) });
  await agent.start();
  return Object.assign(agent, { wake: () => agent.prompt("[crosstalk] You have mail.") });
}

const send = async (from, ...words) => (await from.ok("send", ...words)).slice(0, 8);
const tasksOf = async (team) => JSON.parse(await team.ok("tasks", "--json"));
const statesOf = async (team) => (await tasksOf(team)).map(({ state, to }) => `${state} ${to}`);
const attentionOf = async (team) => JSON.parse(await team.ok("status", "--json")).attention.map(({ kind }) => kind);

test("send any goes to a free agent, oldest first and one at a time, and never to a person's session", async () => {
  using team = createTeam();
  const [lead, persons] = await team.gather("lead", "persons");
  await persons.stop();
  expect(await lead.ok("send", "any", "First job")).toMatch(/^\w{8} any - queued.*will wake you/);
  const second = await send(lead, "any", "Second job");
  const [first] = await tasksOf(team);
  expect(await statesOf(team)).toEqual(["queued null", "queued null"]);

  const worker = await freeAgent(team, "worker");
  expect((await worker.wait().finished).exitCode).toBe(2);
  expect(await worker.wake()).toMatch(new RegExp(`reply ${first.id}[^]*First job`));
  expect(await statesOf(team)).toEqual(["read worker", "queued null"]);
  await worker.ok("reply", first.id, "Did the first");
  expect(await lead.news()).toMatch(new RegExp(`worker answers your ask ${first.id}[^]*Did the first`));

  await worker.stop();
  expect((await worker.wait().finished).exitCode).toBe(2);
  expect(await worker.wake()).toContain(`reply ${second}`);
  expect(await persons.prompt()).not.toContain("job");
});

test("the task of an agent that dies returns to the queue under its id, and --wait follows it", async () => {
  using team = createTeam();
  const lead = await team.join("lead");
  const ann = await freeAgent(team, "ann");
  const waiting = team.start("crosstalk", ["send", "any", "The job", "--wait"], { cwd: "repo", env: lead.shellEnv() });
  await waiting.printed("queued");
  const id = waiting.stdout().slice(0, 8);
  expect(await ann.wake()).toContain("The job");
  await ann.kill();
  const news = await lead.news();
  expect(news).toContain(`ann has ended without closing task ${id}, which is back in the queue`);
  expect(news).not.toContain("abandoned");
  expect(await statesOf(team)).toEqual(["queued null"]);

  const again = team.agent({ name: "ann", cwd: "ann" });
  await again.start();
  await again.wait().finished;
  expect(await again.prompt()).toMatch(new RegExp(`reply ${id}[^]*The job`));
  expect(await again.stop()).toContain(id);
  await again.ok("reply", id, "Done at last");
  expect(await waiting.finished).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Done at last") });
});

test("--after holds a task until the earlier one's commits have landed, and says how to get them", async () => {
  using team = createTeam();
  const lead = await team.join("lead");
  const [ann, bob] = [await freeAgent(team, "ann"), await freeAgent(team, "bob")];
  const first = await send(lead, "ann", "Write it", "--ask");
  const second = await send(lead, "bob", "Use it", "--ask", "--after", first);
  await send(lead, "ann", "Polish it", "--ask", "--after", first);
  expect((await tasksOf(team))[1]).toMatchObject({ id: second, state: "queued", to: "bob", after: [first] });

  await ann.wake();
  await ann.edit("new.txt");
  await ann.sh("git add new.txt && git commit -qm New");
  await ann.ok("reply", first, "Written");
  // The same checkout has the commits already.
  expect(await statesOf(team)).toEqual(["queued bob", "unread ann"]);
  await ann.sh("git checkout -q -b elsewhere main");
  expect(await attentionOf(team)).toEqual(["unlanded"]);

  team.git("repo", "commit", "-q", "--allow-empty", "-m", "Meanwhile");
  await ann.sh("git checkout -q ann");
  await ann.ok("land", "--no-test");
  expect(await attentionOf(team)).toEqual([]);
  expect(await bob.wake()).toMatch(new RegExp(`reply ${second}[^]*Use it[^]*git rebase main`));
});

test("uncommitted work holds the next task too, and its asker hears how to land it", async () => {
  using team = createTeam();
  const lead = await team.join("lead");
  const [ann] = [await freeAgent(team, "ann"), await freeAgent(team, "bob")];
  const first = await send(lead, "ann", "Write it", "--ask");
  await send(lead, "bob", "Use it", "--ask", "--after", first);
  await ann.wake();
  await ann.edit("new.txt");
  await ann.ok("reply", first, "Written, but I cannot commit");
  await ann.stop();
  expect(await lead.news()).toContain("crosstalk land ann");
  await lead.run("land", "ann", "--commit", "New", "--test", "false");
  expect(await statesOf(team)).toEqual(["queued bob"]);
  await lead.ok("land", "ann", "--test", "true");
  expect(await statesOf(team)).toEqual(["unread bob"]);
});

test("a cancelled task's dependant stays queued and its asker hears once; bad requests queue nothing", async () => {
  using team = createTeam();
  const [lead, ann] = await team.gather("lead", "ann");
  const first = await send(lead, "ann", "Write it", "--ask");
  for (const [words, reason] of [
    [["any", "Text", "--after", `${first},deadbeef`], "no such task"],
    [["any", "Text", "--after", ""], "no such task"],
    [["ann", "Text", "--after", first], "without --ask"],
    [["ann,any", "Text"], "at once"],
  ]) {
    expect(await lead.run("send", ...words)).toMatchObject({ exitCode: 1, stderr: expect.stringContaining(reason) });
  }
  const second = await send(ann, "any", "Use it", "--after", first);
  await lead.ok("cancel", first);
  expect(await ann.news()).toContain(`Task ${second} waits for ${first}, which is cancelled`);
  expect(await ann.news()).toBe("");
  expect(await statesOf(team)).toEqual(["queued null"]);
  expect(await attentionOf(team)).toEqual(["blocked"]);

  expect(await ann.ok("cancel", second)).toBe(`Cancelled ${second}.`);
  expect(await tasksOf(team)).toEqual([]);
});

test("reassign to any queues a task for another agent, who gets its thread and files", async () => {
  using team = createTeam({ env: { MW_GUARD: "block" } });
  const [lead, first] = [await team.join("lead"), team.agent({ name: "first" })];
  await first.start();
  const id = await send(lead, "first", "Fix it", "--ask");
  await first.edit("a.txt");
  await first.ok("reply", id, "Stuck on the lexer", "--blocked");
  await lead.ok("reassign", id, "any");
  await first.stop();
  expect(await statesOf(team)).toEqual(["queued null"]);

  const second = team.agent({ name: "second" });
  await second.start();
  expect((await second.wait().finished).exitCode).toBe(2);
  expect(await second.prompt("[crosstalk] You have new mail.")).toMatch(
    /Fix it[\s\S]*Stuck on the lexer[\s\S]*yours now: a.txt/,
  );
  expect((await second.edit("a.txt")).refusal).toBe("");
  await second.ok("reply", id, "Fixed");
  expect(await lead.news()).toContain(`second answers your ask ${id}`);

  await first.prompt();
  const queued = await send(lead, "any", "Another");
  await lead.ok("reassign", queued, "first");
  expect(await statesOf(team)).toEqual(["unread first"]);
});

test.each(["is reassigned", "falls back into the queue"])(
  "the successor hears of the commits made for a task that %s",
  async (how) => {
    using team = createTeam();
    const [lead, ann] = [await team.join("lead"), await freeAgent(team, "ann")];
    const id = await send(lead, "any", "Add VAT");
    await ann.wake();
    await ann.shell("echo half > vat.txt && git add vat.txt && git commit -qm Half");
    const bob = await freeAgent(team, "bob");
    await (how === "is reassigned" ? lead.ok("reassign", id, "bob") : ann.end().then(() => lead.news()));
    await bob.sh(/git merge \w+/.exec(await bob.wake())[0]);
    expect(team.read("bob/vat.txt")).toBe("half\n");
  },
);

test("a task that the queue gives back to an earlier assignee is open again", async () => {
  using team = createTeam();
  const [lead, ann] = [await team.join("lead"), await freeAgent(team, "ann")];
  await team.join("bob");
  const id = await send(lead, "ann", "Add VAT", "--ask");
  await ann.wake();
  await lead.ok("reassign", id, "bob");
  await ann.stop();
  await lead.ok("reassign", id, "any");
  expect(await statesOf(team)).toEqual(["unread ann"]);
  expect(await ann.wake()).not.toContain("cancels");
  expect(await statesOf(team)).toEqual(["read ann"]);
});
