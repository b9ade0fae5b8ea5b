import { expect, test } from "bun:test";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { until } from "../support/until.ts";
import { rateLimit } from "./support/apis.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

/** A worker in `host` that has been asked for something and has met a two-hour limit, and its lead, which is played. */
async function limitedWorker(hosts, host) {
  const [cwd, id] = ["repo", crypto.randomUUID()];
  const env = { CLAUDE_PID: String(process.pid), CLAUDE_CODE_SESSION_ID: id, CROSSTALK_NAME: "lead" };
  const run = (words, stdin) => hosts.run("crosstalk", words, { cwd, env, stdin });
  const fire = (hook_event_name, ...flags) =>
    run(["hook", ...flags], JSON.stringify({ session_id: id, cwd: hosts.path(cwd), hook_event_name }));
  await fire("SessionStart");

  const worker = await hosts.interactive(host, { env: { ...hosts.installedPath, CROSSTALK_NAME: "worker" } });
  const status = async () =>
    JSON.parse(await hosts.ok("status", "--json")).agents.find(({ name }) => name === "worker");
  await worker.turn();
  await until(async () => (await status()).said?.includes("Finished job"));
  worker.otherwise = rateLimit(host, 2 * 3600);
  await run(["send", "worker", "Count the files", "--ask"]);
  await until(() => worker.requests.length > 1, worker.screen, 60_000);
  return {
    worker,
    status,
    run,
    /** Waits for the lead's wake, and gives what it is then told. */
    heard: async () => (await fire("Stop", "--wait")).stderr + (await fire("PostToolUse")).stdout,
    /** In place of the time that would have to pass. */
    amend(fields) {
      const record = hosts.record("worker");
      hosts.replace(`${hosts.own}/agents/recent/${record.id}.json`, JSON.stringify({ ...record, ...fields }));
    },
  };
}

const SIGNALLING = ALL_HOSTS.flatMap(({ name }) => (name === "qwen" ? [] : name));

test.each(SIGNALLING)("%s is stopped by a 429, its lead hears, and mail arrives once afterwards", async (host) => {
  using hosts = await createTeamHosts([host]);
  const { worker, status, run, heard, amend } = await limitedWorker(hosts, host);
  const stop = await until(
    () => hosts.record("worker").stop,
    () => JSON.stringify(hosts.record("worker")) + worker.screen(),
    90_000,
  );
  expect(await status()).toMatchObject({ state: "stopped", cause: "rate-limit", unread: 1 });
  expect(await heard()).toContain("worker is stopped by a rate limit");

  const tried = worker.requests.length;
  expect((await run(["send", "worker", "Sent meanwhile"])).stderr).toContain("waits until it can work");
  expect([(await status()).unread, worker.requests.length]).toEqual([2, tried]);
  worker.otherwise = ({ news }) => {
    const [, id] = /crosstalk reply (\w+)/.exec(news) ?? [];
    return id ? shell(`crosstalk reply ${id} Counted`) : say("Done.");
  };
  // A person chooses "Keep trying" in Gemini CLI, and ends the wait inside OpenCode's turn.
  if (host === "gemini") worker.press("Enter");
  while (host === "opencode" && /retrying/.test(worker.screen())) {
    worker.press("Escape");
    await Bun.sleep(400);
  }
  if (host !== "gemini") amend({ stop: { ...stop, retry_at: Date.now() } });

  await worker.received("Sent meanwhile");
  await until(async () => (await hosts.ok("tasks")) === "No open tasks.", worker.screen);
  await hosts.resting("worker");
  expect(worker.text().match(/Sent meanwhile/g)).toHaveLength(1);
  expect(await status()).toMatchObject({ state: "idle", cause: null, unread: 0 });
  expect(hosts.log()).toBe("");
});

test("Qwen Code waits out a 429 in silence, which the 30-minute rule catches", async () => {
  using hosts = await createTeamHosts(["qwen"]);
  const { heard, amend, status } = await limitedWorker(hosts, "qwen");
  expect(await status()).toMatchObject({ cause: null, unread: 1 });
  amend({ phase: "busy", phase_at: Date.now() - 31 * 60_000, acted_at: 0 });
  expect(await heard()).toContain("worker has given no sign for 31m");
});

test("Gemini CLI is seen to rest after Esc", async () => {
  using hosts = await createTeamHosts(["gemini"]);
  const agent = await hosts.interactive("gemini", { env: hosts.installedPath, steps: [() => new Promise(() => {})] });
  await agent.submit("Think for ever");
  // On a busy machine it takes the first Enter for part of the paste.
  await until(async () => {
    if (agent.requests.length > 0) return true;
    agent.press("Enter");
    await Bun.sleep(500);
  }, agent.screen);
  expect(hosts.record("gemini-1").phase).toBe("busy");
  agent.press("Escape");
  await agent.shows(/cancelled/i);
  agent.press("C-u");
  await hosts.resting("gemini-1");
});
