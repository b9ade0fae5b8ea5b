/** `crosstalk mcp`, as `install --mcp` registers it, under the real clients. */
import { expect, test } from "bun:test";
import { shell, tool } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

const MESSAGE = { to: "pat", text: "Through the server" };
const SEND = {
  claude: tool("mcp__crosstalk__send", MESSAGE),
  codex: tool("mcp__crosstalk__send", MESSAGE),
  gemini: tool("mcp_crosstalk_send", MESSAGE),
  copilot: tool("crosstalk-send", MESSAGE),
  opencode: tool("crosstalk_send", MESSAGE),
  pi: tool("mcp__crosstalk__send", MESSAGE),
  qwen: tool("tool_call", { name: "mcp__crosstalk__send", arguments: MESSAGE }),
};

async function expectSent(hosts, run, from) {
  const mail = JSON.parse(await hosts.ok("inbox", "--json"));
  expect(mail, run.requests.at(-1)?.news ?? run.stderr).toMatchObject([{ from, body: MESSAGE.text }]);
  expect(hosts.records().map(({ given_name }) => given_name)).toEqual([from]);
}

test.each(Object.keys(SEND))("%s sends under the name that its hooks gave it", async (host) => {
  using hosts = await createTeamHosts([host], { flags: ["--mcp", "--allow"] });
  await expectSent(hosts, await hosts.headless(host, { steps: [SEND[host]] }), `${host}-1`);
});

test.each([
  ["its hooks serve", true, "codex-1"],
  ["has not trusted our hooks", false, "mcp-1"],
])("a Codex that %s sends from inside a sandbox with no writable root", async (_, trustsHooks, from) => {
  using hosts = await createTeamHosts(["codex"], { flags: ["--mcp"] });
  const run = await hosts.headless("codex", {
    trustsHooks,
    args: ["-c", "sandbox_workspace_write.writable_roots=[]"],
    steps: [shell(`crosstalk send pat 'Through the shell' --as ${from}`), SEND.codex],
  });
  expect(run.requests[1].news).toContain("writable roots");
  await expectSent(hosts, run, from);
});

test("two sessions of Codex's shared daemon each send under their own name", async () => {
  using hosts = await createTeamHosts(["codex"], { flags: ["--mcp"] });
  const agents = [await hosts.interactive("codex", { daemon: true })];
  await agents[0].turn();
  agents.push(await hosts.interactive("codex", { daemon: true }));
  for (const agent of agents.toReversed()) await agent.turn(SEND.codex);
  expect(JSON.parse(await hosts.ok("inbox", "--json")).map(({ from }) => from)).toEqual(["codex-2", "codex-1"]);
});
