import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

test("agents and the person join a channel under their one name, and the person can bring an agent in", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", { name: "bob", host: "gemini" });
  await ann.ok("comms", "join", "build");
  await team.ok("comms", "join", "build");
  await team.ok("comms", "join", "build", "--as", "bob");
  const { participants } = JSON.parse(await team.ok("comms", "status", "build", "--json"));
  expect(participants.map(({ name }) => name)).toEqual(["ann", "pat", "bob"]);

  await team.ok("comms", "send", "build", "Red on main");
  for (const agent of [ann, bob])
    expect(await agent.news()).toMatch(/crosstalk comms send CHANNEL 'TEXT'.*from pat.*Red on main/s);
  await Promise.all([ann.ok("claim", "src"), ann.ok("lock", "db")]);
  expect(await team.ok("log")).toMatch(/(?=.*Red on main)(?=.*claimed src)(?=.*took the lock db)/s);
});
