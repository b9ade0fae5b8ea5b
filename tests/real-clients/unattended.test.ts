/** The settings that the doctor accepts take each real client through an edit and a command with no dialog. */
import { expect, test } from "bun:test";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { until } from "../support/until.ts";
import { CLIENTS } from "./support/clients.ts";
import { trustCodexHooks } from "./support/codex-trust.ts";
import { startModel } from "./support/model.ts";
import { shell, write } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";
import { dialogsForeseen, leaveUnattended } from "./support/unattended.ts";

test.each(ALL_HOSTS.map(({ name }) => name))("%s works in a new worktree on its lasting settings", async (host) => {
  using hosts = await createTeamHosts([host]);
  const started = startModel();
  using model = { ...started, [Symbol.dispose]: started.stop };
  const steps = [
    write("draft.txt", "Written\n"),
    shell("cat draft.txt > copy.txt && crosstalk send user - < copy.txt"),
  ];
  const { url } = model.addScript(host, hosts.path("repo.helper"), steps);
  Object.assign(hosts.env, CLIENTS[host].env(url));
  expect((await dialogsForeseen(hosts)).length).toBe(["opencode", "pi"].includes(host) ? 0 : 1);

  CLIENTS[host].trustFolder(hosts, hosts.path("repo"), url);
  if (host === "codex") {
    const config = "home/.codex/config.toml";
    hosts.write(config, hosts.read(config).replace(/http:[^"]*/, `${model.url}/v1`));
    await trustCodexHooks(hosts, hosts.path("repo"));
  }
  leaveUnattended(hosts, host);
  expect(await dialogsForeseen(hosts)).toEqual([]);

  await hosts.ok("spawn", "helper", "Write a draft");
  const arrived = async () =>
    JSON.parse(await hosts.ok("inbox", "--json")).some(({ body }) => body.startsWith("Written"));
  await until(arrived, () => hosts.tmux.run("capture-pane", "-p", "-t", hosts.record("helper").pane), 30_000);
});
