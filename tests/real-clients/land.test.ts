import { expect, test } from "bun:test";
import { until } from "../support/until.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

test("two free agents are woken for queued tasks, and the second builds on what the first has landed", async () => {
  using hosts = await createTeamHosts(["claude"]);
  hosts.git("repo", "config", "crosstalk.test", "test -f first.txt");
  const workers = {};
  for (const name of ["ann", "bob"]) {
    hosts.git("repo", "worktree", "add", "-q", "-b", name, `../${name}`);
    workers[name] = await hosts.interactive("claude", { cwd: name, env: { CROSSTALK_NAME: name } });
    workers[name].otherwise = ({ news }) => {
      const [, id] = /asks\. Answer with: crosstalk reply (\w+)/.exec(news) ?? [];
      if (!id) return say("Done.");
      const [update = "true"] = /git rebase \w+/.exec(news) ?? [];
      const work = news.includes("Begin") ? "echo one > first.txt" : "cp first.txt second.txt";
      return shell(`${update} && ${work} && crosstalk land --commit Work --reply ${id}`);
    };
    await hosts.resting(name);
  }

  const first = await hosts.send("any", "Begin");
  await hosts.send("bob", "Go on", "--ask", "--after", first);
  const tasks = async () => JSON.parse(await hosts.ok("tasks", "--all", "--json"));
  await until(async () => (await tasks()).every(({ state }) => state === "done"), workers.bob.screen, 60_000);
  expect((await tasks()).map(({ to }) => to)).toEqual(["ann", "bob"]);
  expect(hosts.read("repo/second.txt")).toBe("one\n");
  await workers.bob.received("Landed on main");
  for (const worker of Object.values(workers)) expect(worker.text()).not.toMatch(/moved HEAD|was lost/);
});
