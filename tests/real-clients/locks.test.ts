import { expect, test } from "bun:test";
import { until } from "../support/until.ts";
import { createHosts } from "./support/hosts.ts";
import { say, shell } from "./support/steps.ts";

async function twoWorkers(...clients) {
  const hosts = createHosts();
  hosts.repository();
  hosts.git("repo", "worktree", "add", "-q", "-b", "side", hosts.path("side"));
  await hosts.install();
  const start = (host, at) =>
    hosts.interactive(host, {
      cwd: ["repo", "side"][at],
      env: { ...hosts.installedPath, CROSSTALK_NAME: `w${at + 1}` },
    });
  return Object.assign(hosts, { workers: [await start(clients[0], 0), await start(clients[1], 1)] });
}

test.each([
  ["claude", "codex"],
  ["codex", "claude"],
  ["claude", "gemini"],
])(
  "%s and %s share a port without polling",
  async (...clients) => {
    using hosts = await twoWorkers(...clients);
    const [first, second] = hosts.workers;
    await first.turn(shell("crosstalk lock port:3000 --why 'browser tests'"));
    await second.turn(shell("crosstalk lock port:3000"));
    expect(second.requests.at(-1).news).toMatch(/w1 holds it; you are number 1.*browser tests/s);

    const requestsWhenIdle = second.requests.length;
    second.steps.push(
      shell("crosstalk with-lock port:3000 -- echo w2 is serving"),
      shell("crosstalk unlock port:3000"),
      say("Served."),
    );
    await first.turn(shell("crosstalk with-lock port:3000 -- echo w1 is serving"));
    expect(second.requests).toHaveLength(requestsWhenIdle);
    await first.turn(shell("crosstalk unlock port:3000"));
    await second.shows("Served.");

    const [woken, served, released] = second.requests.slice(requestsWhenIdle).map(({ news }) => news);
    expect(woken).toContain("the lock port:3000 is yours");
    expect(served).not.toContain("Waiting for");
    expect(released).toContain("Released the lock port:3000");
  },
  120_000,
);

test("a wait inside Codex's sandbox ends when the holder's client is killed", async () => {
  using hosts = await twoWorkers("claude", "codex");
  const [first, second] = hosts.workers;
  await first.turn(shell("crosstalk lock db"));
  const waiting = second.turn(shell("crosstalk lock db --wait"));
  const locks = async () => JSON.parse((await hosts.run("crosstalk", ["lock", "--json"], { cwd: "repo" })).stdout);
  await until(async () => (await locks())[0].queue.length === 1);
  const [{ agent }] = (await locks())[0].holders;
  process.kill(Number.parseInt(hosts.readJson(`${hosts.own}/agents/recent/${agent}.json`).client, 10), "SIGKILL");
  await waiting;
  expect(await locks()).toMatchObject([{ holders: [{ name: "w2" }], queue: [] }]);
}, 120_000);
