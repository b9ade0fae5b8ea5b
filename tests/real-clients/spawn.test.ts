/** `spawn`, `stop` and `resume` with each real client, where only the main checkout is trusted. */
import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { until } from "../support/until.ts";
import { CLIENTS } from "./support/clients.ts";
import { trustCodexHooks } from "./support/codex-trust.ts";
import { startModel } from "./support/model.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

/** Readies `host` to be spawned. Its model answers each ask that it hears with the folder that it is in. */
async function prepareHelper(hosts, model, host) {
  const script = model.addScript(host, hosts.path("repo.helper"), []);
  if (host === "codex")
    hosts.write(
      "home/.codex/config.toml",
      hosts.read("home/.codex/config.toml").replace(/http:[^"]*/, `${model.url}/v1`),
    );
  CLIENTS[host].trustFolder(hosts, hosts.path("repo"), script.url);
  if (host === "codex") await trustCodexHooks(hosts, hosts.path("repo"));
  Object.assign(hosts.env, CLIENTS[host].env(script.url));
  const answered = new Set();
  script.otherwise = ({ text }) => {
    const id = text.match(/(?<=Answer with: crosstalk reply )\w{8}/g)?.find((one) => !answered.has(one));
    answered.add(id);
    return id ? shell(`crosstalk reply ${id} "Done in $PWD"`) : say("Resting now.");
  };
  return script;
}

const useModel = (model = startModel()) => ({ ...model, [Symbol.dispose]: model.stop });

test.each(ALL_HOSTS.map(({ name }) => name))(
  "%s is spawned, answers, is resumed with its history, and is stopped",
  async (host) => {
    using hosts = await createTeamHosts([host]);
    using model = useModel();
    const helper = await prepareHelper(hosts, model, host);
    const args = host === "codex" ? [] : CLIENTS[host].interactive({});
    async function expectAnswer() {
      const arrived = async () => JSON.parse(await hosts.ok("inbox", "--json"))[0];
      const screen = () => hosts.tmux.run("capture-pane", "-p", "-t", hosts.record("helper").pane);
      expect(await until(arrived, screen, 60_000)).toMatchObject({
        from: "helper",
        body: `Done in ${hosts.path("repo.helper")}`,
      });
      await hosts.resting("helper");
    }

    await hosts.ok("spawn", "helper", "Count the zebras", "--", ...args);
    await expectAnswer();
    expect(JSON.stringify(helper.requests[0].body)).toContain("crosstalk-agent-team");
    expect(helper.requests[0].text).toContain("Count the zebras");
    expect(helper.requests[0].text).toContain("You are helper, started by pat");
    const { session_id, client, has_prompted } = hosts.record("helper");
    expect(has_prompted).toBeUndefined();

    hosts.write("repo.helper/draft.txt", "Unfinished.\n");
    expect(await hosts.ok("stop", "helper")).toContain("Kept");
    expect(existsSync(`/proc/${Number.parseInt(client, 10)}/cwd`)).toBe(false);
    await hosts.ok("resume", "helper");
    expect(hosts.record("helper").session_id).toBe(session_id);
    await hosts.send("helper", "Now the lions", "--ask");
    await expectAnswer();
    expect(helper.text()).toContain("Now the lions");
    expect(helper.text()).toContain("You are helper, started by pat");

    await hosts.sh("rm repo.helper/draft.txt");
    expect(await hosts.ok("stop", "helper")).toContain("Removed");
    expect(existsSync(hosts.path("repo.helper"))).toBe(false);
    expect(JSON.parse(await hosts.ok("status", "--json")).attention).toEqual([]);
    expect(hosts.log()).toBe("");
  },
);

test("a Claude Code lead spawns a Codex helper, which cannot spawn, is woken by its answer, and stops it", async () => {
  using hosts = await createTeamHosts(["claude", "codex"]);
  using model = useModel();
  const helper = await prepareHelper(hosts, model, "codex");
  const lead = await hosts.interactive("claude");
  helper.steps.push(shell("env; crosstalk spawn deeper"));
  lead.otherwise = ({ news }) => (news.includes("Done in") ? shell("crosstalk stop helper") : say("Waiting."));
  lead.steps.push(shell("crosstalk spawn helper 'Count the zebras' --client codex"));
  await lead.submit("Get a helper");

  await lead.received("Removed");
  expect(lead.text()).toContain(`Done in ${hosts.path("repo.helper")}`);
  expect(helper.requests[0].text).toContain("started by claude-1");
  expect(helper.requests[1].news).toContain("inside a sandbox");
  expect(helper.requests[1].news).not.toMatch(/CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(SESSION|MESSAGING)/);
  expect(hosts.git("repo", "branch")).toBe("* main\n");
});
