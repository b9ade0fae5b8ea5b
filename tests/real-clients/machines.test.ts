/** What we assume of the real clients on other people's machines. */
import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { ROOT } from "../support/sandbox.ts";
import { until } from "../support/until.ts";
import { shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

test("Codex can use a channel from its sandbox, though install made no folder for channels", async () => {
  using hosts = await createTeamHosts(["codex"]);
  expect(existsSync(`${hosts.home}/catalyst`)).toBe(false);
  await hosts.headless("codex", { steps: [shell("comms join build && comms send build inside")] });
  expect(hosts.read("home/catalyst/comms/channels/build.jsonl")).toContain("inside");
});

test("on the macOS side, mail wakes a Codex whose first prompt holds the word exec", async () => {
  using hosts = await createTeamHosts(["codex"]);
  hosts.env.CROSSTALK_MAC_TOOLS = `${ROOT}/tests/support/mac`;
  const prompt = "Fix the exec wrapper";
  const codex = await hosts.interactive("codex", { args: [prompt] });
  codex.prompts.push(prompt);
  await hosts.resting("codex-1");
  await hosts.send("codex-1", "Wake up");
  await until(async () => JSON.parse(await hosts.ok("status", "--json")).agents[0].unread === 0);
});
