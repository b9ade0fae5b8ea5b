/** Times each wake route, from the start of `chute send` to the woken client's request: `test-hosts.sh --script <this> [ROUNDS]`. */
import { cpus } from "node:os";
import { hostNamed } from "../../lib/clients/all.ts";
import { median } from "../bench/support/measure.ts";
import { createChuteHosts, IDS } from "./support/chute.ts";
import { say, shell } from "./support/steps.ts";

const ROUNDS = Number(process.argv[2] ?? 11);
/** Longer than the runner's idle grace, and than a client takes to settle after a turn. */
const REST_MS = 2500;
const ROUTES = [
  ["`asyncRewake`", "claude", "hooks"],
  ["`codex queue`, shared daemon", "codex", "hooks", true],
  ["`codex queue`, `--no-daemon`", "codex", "hooks"],
  ...["runner", "tmux"].flatMap((mode) => ["claude", "codex", "gemini"].map((host) => [mode, host, mode])),
];

async function timeRoute(host, mode, daemon) {
  using hosts = await createChuteHosts("--wake", mode);
  const session = await hosts.interactive(host, { daemon, env: hosts.shimmed });
  await session.turn();
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    // The second command is work, without which the fifth wake would be the last.
    session.steps.push(shell("chute check"), shell("true"), say(`Read number ${round}.`));
    await Bun.sleep(REST_MS + Math.random() * 1000);
    const [next, began] = [session.requests.length, performance.now()];
    await hosts.send(IDS[host], "hello");
    await session.shows(`Read number ${round}.`);
    times.push(session.requests[next].at - began);
  }
  return [median(times), Math.min(...times), Math.max(...times)].map((ms) => `${Math.round(ms)} ms`);
}

console.log(`${cpus().length} × ${cpus()[0]?.model}, ${ROUNDS} rounds\n`);
console.log("| Route | Client | Median | Fastest | Slowest |\n| --- | --- | --- | --- | --- |");
for (const [route, host, mode, daemon] of ROUTES) {
  console.log(`| ${[route, hostNamed(host).title, ...(await timeRoute(host, mode, daemon))].join(" | ")} |`);
}
