import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

test.each(["{", "[1, 2]", "null", ""])("a cache of checks that holds %j costs no news", async (damage) => {
  using team = createTeam();
  const [lead, worker] = await team.gather("lead", "worker");
  const path = `${team.own}/stamps/claude-${worker.id}.checked`;
  expect(team.read(path)).toContain(worker.id);
  team.write(path, damage);
  await lead.ok("send", "worker", "All the same");
  expect(await worker.prompt()).toContain("All the same");
});

test("a record that has changed since it was checked is checked again", async () => {
  using team = createTeam();
  const agent = await team.join();
  team.write(`${team.own}/agents/recent/${agent.id}.json`, JSON.stringify({ ...agent.record(), wakes: "many" }));
  await agent.prompt();
  expect(agent.record().wakes).toBe(0);
});
