/** What one tool call takes inside a real Claude Code, with and without our hooks. `npm run bench` runs this. */
import { median } from "../bench/support/measure.ts";
import { createHosts } from "./support/hosts.ts";
import { read, shell } from "./support/steps.ts";

const [CALLS, ROUNDS] = [40, 3];
const STEPS = { "A read-only Bash call": () => shell("ls"), "A Read call": (at) => read(`file-${at}.txt`) };

/** The milliseconds between the model's requests, in a session that has a sibling if it has hooks. */
async function gapsOf(stepAt, isInstalled) {
  using hosts = createHosts({ env: { MW_QUIET: "1", MW_SUMMARY_HOSTS: "none" } });
  const calls = [...Array(CALLS).keys()];
  hosts.repository("repo", Object.fromEntries(calls.map((at) => [`file-${at}.txt`, `${at}\n`])));
  if (isInstalled) {
    await hosts.install("--host", "claude");
    const stdin = JSON.stringify({ session_id: "sibling", cwd: hosts.path("repo"), hook_event_name: "SessionStart" });
    await hosts.run("crosstalk", ["hook"], { stdin, env: { CLAUDE_PID: String(process.pid) } });
  }
  const { requests } = await hosts.headless("claude", { steps: calls.map(stepAt) });
  if (requests.length !== CALLS + 1 || requests[0].text.includes("[crosstalk]") !== isInstalled)
    throw new Error("The session did not go as scripted");
  return requests.slice(5).map(({ at }, index) => at - requests[index + 4].at);
}

for (const [work, stepAt] of Object.entries(STEPS)) {
  const [ours, bare] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(...(await gapsOf(stepAt, true)));
    bare.push(...(await gapsOf(stepAt, false)));
  }
  console.log(JSON.stringify({ work, ms: median(ours), baseMs: median(bare) }));
}
