/** Times each client's wake, from the start of `crosstalk send` to its request: `test-hosts.sh --script <this> [ROUNDS] [CLIENT]...`. */
import { cpus } from "node:os";
import { ALL_HOSTS } from "../../lib/clients/all.ts";
import { median } from "../bench/support/measure.ts";
import { say, shell } from "./support/steps.ts";
import { createTeamHosts } from "./support/team.ts";

const [rounds = "7", ...chosen] = process.argv.slice(2);
/** Longer than a typist's idle grace, and than a client takes to settle after a turn. */
const REST_MS = 2500;

async function timeWakes(host) {
  using hosts = await createTeamHosts([host]);
  const agent = await hosts.interactive(host, { env: hosts.installedPath, daemon: true });
  await agent.turn();
  const times = [];
  for (let round = 0; round < Number(rounds); round++) {
    // The command is work, without which the fifth wake would be the last.
    agent.steps.push(shell("ls"), say(`Read number ${round}.`));
    await Bun.sleep(REST_MS + Math.random() * 500);
    const [next, began] = [agent.requests.length, performance.now()];
    await hosts.send(`${host}-1`, "hello");
    await agent.shows(`Read number ${round}.`);
    times.push(agent.requests[next].at - began);
  }
  return [median(times), Math.min(...times), Math.max(...times)].map((ms) => `${Math.round(ms)} ms`);
}

console.log(`${cpus().length} × ${cpus()[0]?.model}, ${rounds} rounds\n`);
console.log("| Client | Median | Fastest | Slowest |\n| --- | --- | --- | --- |");
for (const { name, title } of ALL_HOSTS.filter(({ name }) => chosen.length === 0 || chosen.includes(name))) {
  console.log(`| ${[title, ...(await timeWakes(name))].join(" | ")} |`);
}
