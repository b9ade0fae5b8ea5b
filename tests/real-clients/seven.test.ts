import { expect, test } from "bun:test";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { until } from "../support/until.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

const CLIENTS = ALL_HOSTS.map(({ name }) => name);

test("a message goes round all seven clients, each woken by the one before", async () => {
  using hosts = await createTeamHosts(CLIENTS);
  const names = CLIENTS.map((host) => `${host}-1`);
  for (const [at, host] of CLIENTS.entries()) {
    const agent = await hosts.interactive(host, { env: hosts.installedPath });
    await agent.turn();
    agent.otherwise = ({ news }) => {
      const route = /Baton:([ \w-]*)\./.exec(news)?.[1];
      if (route === undefined) return say("Done.");
      return shell(`crosstalk send ${names[at + 1] ?? "pat"} "Baton:${route} $(crosstalk name)."`);
    };
  }
  for (const name of names) await hosts.resting(name);

  await hosts.send(names[0], "Baton:.");
  const arrived = async () => JSON.parse(await hosts.ok("inbox", "--json"))[0];
  expect(await until(arrived, () => JSON.stringify(hosts.records()), 90_000)).toMatchObject({
    from: names.at(-1),
    body: `Baton: ${names.join(" ")}.`,
  });
  expect(hosts.git("repo", "status", "--short")).toBe("");
  expect(hosts.log()).toBe("");
});
