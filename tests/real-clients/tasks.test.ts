import { expect, test } from "bun:test";
import { until } from "../support/until.ts";
import { createHosts } from "./support/hosts.ts";
import { say, shell, write } from "./support/steps.ts";

const QUIET = { env: { MW_QUIET: "1", MW_SUMMARY_HOSTS: "none", SHELL: "/bin/bash", USER: "pat" } };

/** A model that takes on each ask that it is shown: it says so, writes a file, and closes the task if it `finishes`. */
function working(session, { finishes }) {
  return ({ news }) => {
    const [, id] = /asks\. Answer with: crosstalk reply (\w+)/.exec(news) ?? [];
    if (!id) return say("Done.");
    if (finishes) session.steps.push(write(`${id}.txt`, "work\n"), shell(`crosstalk reply ${id} 'Wrote ${id}''.txt'`));
    return shell(`crosstalk reply ${id} 'On it' --working`);
  };
}

test("a lead hands out three tasks, hears that a worker was killed, and hands its task on", async () => {
  using hosts = createHosts(QUIET);
  hosts.repository();
  await hosts.install("--host", "claude,codex,gemini");
  const tasks = async () =>
    JSON.parse((await hosts.run("crosstalk", ["tasks", "--all", "--json"], { cwd: "repo" })).stdout);
  const states = async () => (await tasks()).map(({ to, state }) => `${to} ${state}`).join(", ");

  const codex = await hosts.interactive("codex");
  await codex.turn();
  const gemini = await hosts.interactive("gemini", { env: hosts.installedPath });
  await gemini.turn();
  const doomed = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "doomed" } });
  await doomed.turn(shell("echo $CLAUDE_PID > ../doomed.pid"));
  for (const worker of [codex, gemini, doomed]) worker.otherwise = working(worker, { finishes: worker !== doomed });

  const lead = await hosts.interactive("claude", { env: { CROSSTALK_NAME: "lead" } });
  lead.otherwise = ({ news }) => {
    const [, cancel] = /is abandoned.*(crosstalk cancel \w+)/.exec(news) ?? [];
    return cancel ? shell(`${cancel} && crosstalk send codex-1 'Write the third part' --ask`) : say("Done.");
  };
  await lead.turn(shell("crosstalk send codex-1,gemini-1,doomed 'Write your part' --ask"));
  await until(async () => (await states()) === "codex-1 done, gemini-1 done, doomed working", lead.screen, 60_000);
  await doomed.received("reminded only once");
  await lead.received("is stalled: doomed rests and waits for nothing");
  for (const { id } of (await tasks()).slice(0, 2)) await lead.received(`Wrote ${id}.txt`);

  const killedAt = performance.now();
  process.kill(Number(hosts.read("doomed.pid")), "SIGKILL");
  const { at } = await lead.received("is abandoned");
  await until(async () => (await states()).endsWith("doomed cancelled, codex-1 done"), lead.screen, 60_000);
  await lead.received(`Wrote ${(await tasks())[3].id}.txt`);
  console.log(`From the kill to the lead's model: ${Math.round(at - killedAt)} ms`);
});

test.each([
  ["claude", "anthropic"],
  ["gemini", "google"],
])("a poller's default run of %s may read its mail and answer it", async (host, vendor) => {
  using hosts = createHosts(QUIET);
  hosts.repository();
  const chute = async (...words) => (await hosts.run("chute", words, { cwd: "repo" })).stdout;
  await chute("init", "--yes");
  await chute("register", "--as", "lead", "--vendor", "local");
  await chute("register", "--as", "polled", "--vendor", vendor);
  const ask = await chute("send", "--as", "lead", "--to", "polled", "--ask", "--body", "Green??", "--json");

  // The harness starts the client by name, so that name first leads to the poller, which finds the real one.
  hosts.write(`first/${host}`, `#!/bin/sh\nPATH=${hosts.env.PATH} exec chute poller run --once --as polled\n`, 0o755);
  const steps = [
    shell("chute check --as polled"),
    shell(`chute reply ${JSON.parse(ask).message_id} --as polled --body 'Green'`),
  ];
  const run = await hosts.headless(host, { steps, env: { PATH: `${hosts.path("first")}:${hosts.env.PATH}` } });
  expect(run.text(), run.stdout + run.stderr).toContain("You are the agent polled");
  expect(run.text(), run.stdout + run.stderr).toContain("Green??");
  expect(JSON.parse(await chute("sent", "--as", "lead", "--json"))).toMatchObject([{ state: "replied" }]);
});
