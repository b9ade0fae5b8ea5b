import { expect, test } from "bun:test";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { until } from "../support/until.ts";
import { rateLimit } from "./support/apis.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

const CLIENTS = process.env.ONLY?.split(",") ?? ALL_HOSTS.map(({ name }) => name);
const HOURS = 2 * 3600;

test("each client that meets a rate limit is stopped, its lead hears, and its mail arrives once afterwards", async () => {
  using hosts = await createTeamHosts([...new Set(["claude", ...CLIENTS])]);
  const statusOf = async (name) =>
    JSON.parse(await hosts.ok("status", "--json")).agents.find((one) => one.name === name);
  // In place of the hours that would have to pass.
  const amend = (name, change) => {
    const record = hosts.record(name);
    hosts.write(`${hosts.own}/agents/recent/${record.id}.json`, JSON.stringify({ ...record, ...change(record) }));
  };

  const lead = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "lead" } });
  const workers = [];
  for (const host of CLIENTS) {
    const worker = await hosts.interactive(host, { env: { ...hosts.installedPath, CROSSTALK_NAME: `on-${host}` } });
    await worker.turn();
    await hosts.resting(`on-${host}`);
    expect((await statusOf(`on-${host}`)).said, host).toContain("Finished job");
    worker.otherwise = rateLimit(host, HOURS);
    workers.push(Object.assign(worker, { name: `on-${host}` }));
  }
  const names = workers.map(({ name }) => name).join();
  await lead.turn(shell(`crosstalk send ${names} 'Count the files' --ask`));

  for (const { host, name, screen, received } of workers) {
    // Qwen Code retries inside its turn and tells nobody, so only its silence shows.
    if (host === "qwen") {
      await until(() => hosts.record(name).phase === "woken");
      await received("[crosstalk]", 1);
      amend(name, () => ({ phase: "busy", phase_at: Date.now() - 31 * 60_000, acted_at: 0 }));
      await lead.received(`${name} has given no sign for 31m`);
      continue;
    }
    await until(
      () => hosts.record(name).stop,
      () => `${JSON.stringify(hosts.record(name))}\n${screen()}`,
      60_000,
    );
    console.log(host, JSON.stringify(hosts.record(name).stop));
    expect(await statusOf(name)).toMatchObject({ state: "stopped", cause: "rate-limit", unread: 1 });
    await lead.received(`${name} is stopped by a rate limit`);
  }

  const stopped = workers.filter(({ host }) => host !== "qwen");
  const tried = stopped.map(({ requests }) => requests.length);
  await lead.turn(shell(`crosstalk send ${names} "Sent meanwhile"`));
  expect(lead.text()).toContain("waits until it can work");
  for (const [at, worker] of stopped.entries()) {
    expect(worker.requests, worker.host).toHaveLength(tried[at]);
    worker.otherwise = ({ news }) => {
      const [, id] = /crosstalk reply (\w+)/.exec(news) ?? [];
      return id ? shell(`crosstalk reply ${id} 'Counted by ${worker.name}'`) : say("Done.");
    };
    if (worker.host === "gemini") worker.press("Enter");
    // A wake would only queue behind its wait, which Esc ends.
    else if (worker.host === "opencode")
      await until(async () => {
        worker.press("Escape");
        await Bun.sleep(400);
        return !/retrying/.test(worker.screen());
      }, worker.screen);
    if (worker.host !== "gemini") amend(worker.name, ({ stop }) => ({ stop: { ...stop, retry_at: Date.now() } }));
  }
  for (const worker of stopped) {
    await lead.received(`Counted by ${worker.name}`);
    await worker.received("Sent meanwhile");
    await hosts.resting(worker.name);
    expect(worker.text().match(/Sent meanwhile/g), worker.host).toHaveLength(1);
    expect(await statusOf(worker.name)).toMatchObject({ state: "idle", cause: null, unread: 0 });
  }
  console.log(
    lead.requests
      .map(({ news }) => news.slice(0, 900))
      .slice(2, 5)
      .join("\n=====\n"),
  );
  expect(hosts.log()).toBe("");
});
