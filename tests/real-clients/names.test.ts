import { expect, test } from "bun:test";
import { until } from "../support/until.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

test("Claude Code takes its name from -n, and its /clear tells its asker nothing", async () => {
  using hosts = await createTeamHosts(["claude"]);
  const worker = await hosts.interactive("claude", { args: ["-n", "api"] });
  const lead = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "lead" } });
  worker.otherwise = ({ news }) => {
    const id = /reply (\w{8}) 'TEXT'/.exec(news)?.[1];
    return id && news.includes("A long job") ? shell(`crosstalk reply ${id} 'On it' --working`) : say("Done.");
  };
  await lead.turn(shell("crosstalk send api 'A long job' --ask"));
  await until(async () => (await hosts.ok("tasks")).includes("working"), worker.screen, 60_000);
  await hosts.resting("api");
  const { session_id } = hosts.record("api");
  await worker.submit("/clear");
  await until(() => hosts.record("api").session_id !== session_id, worker.screen);
  await hosts.send("lead", "After the clear");
  await lead.received("After the clear");
  expect(lead.text()).not.toContain("abandoned");
});

test("background sessions of Claude Code do not take a name from their daemon's environment", async () => {
  using hosts = await createTeamHosts(["claude"]);
  const first = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "lead" } });
  await first.turn(
    shell("CROSSTALK_NAME=api claude --bg 'First job' && claude --bg -n web 'Second job' && claude --bg 'Third job'"),
  );
  const named = () => hosts.records().filter(({ name }) => name);
  await until(() => named().length >= 4, first.screen, 60_000);
  const names = named().map(({ name }) => name.replace(/-\d+$/, "-N"));
  expect(names.sort()).toEqual(["claude-N", "claude-N", "lead", "web"]);
});
