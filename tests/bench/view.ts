/** `status --json` and an idle `top`, beside a large team with a long past. */
import { appendFileSync, renameSync, writeFileSync } from "node:fs";
import { mailName } from "../chute/pool.ts";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { createTmux } from "../support/tmux.ts";
import { openTop, reportAs } from "../view/support.ts";
import { idleCost, peakMegabytes, timeInTurn } from "./support/measure.ts";

const [AGENTS, WORKTREES, ASKS] = [50, 10, 10];

/** Each agent has a summary and an edited file, and a fifth of them an open task and a claim. */
export async function gatherLargeTeam(team, oldCount) {
  const folders = Array.from({ length: WORKTREES }, (_, number) => team.worktree(`side-${number}`));
  const agents = [];
  for (let number = 0; number < AGENTS; number++) {
    const agent = await team.join({ name: `agent-${number}`, cwd: folders[number % WORKTREES] });
    await Promise.all([agent.ok("summary", `Working on part ${number}`), agent.edit(`part-${number}.txt`)]);
    agents.push(agent);
  }
  for (const [number, agent] of agents.slice(0, ASKS).entries()) {
    await agents.at(-1).ok("send", `agent-${number}`, `Look at part ${number}`, "--ask");
    await Promise.all([agent.news(), agent.ok("claim", `part-${number}.txt`)]);
  }
  for (const agent of agents) reportAs(team, agent, "busy");

  await agents[0].ok("comms", "join", "build");
  const archive = `${agents[0].record().notes.chute.loop_dir}/archive`;
  const lines = Array.from({ length: oldCount }, (_, index) => {
    writeFileSync(`${archive}/2020-01-01T00-00-00Z_to-agent-1_${mailName("agent-0", index)}`, "");
    return `${JSON.stringify({ id: `msg-${index}`, from: "agent-0", to: "all", ts: "2020-01-01T00:00:00Z", type: "info", body: "An old line" })}\n`;
  });
  appendFileSync(team.path("home/catalyst/comms/channels/build.jsonl"), lines.join(""));
  return agents;
}

/** Rewrites each agent's record once a minute, as its waiter would. Gives the timer. */
function playHeartbeats(team, agents) {
  let beats = 0;
  return setInterval(() => {
    const agent = agents[beats++ % agents.length];
    const draft = team.write(
      `${team.own}/agents/recent/.draft`,
      JSON.stringify({ ...agent.record(), seen_at: Date.now() }),
    );
    renameSync(draft, `${team.own}/agents/recent/${agent.id}.json`);
  }, 60_000 / agents.length);
}

export default async function view({ table, floor, scale }) {
  using team = createTeam();
  using tmux = createTmux(team);
  const oldCount = Math.round(100_000 * scale);
  const agents = await gatherLargeTeam(team, oldCount);

  const check = ({ stdout, stderr }) => {
    const rows = JSON.parse(stdout).agents;
    return (
      stderr === "" &&
      rows.filter(({ edited }) => edited.length === 1).length === AGENTS &&
      rows.filter(({ owes }) => owes).length === ASKS
    );
  };
  const status = { words: [...commandOf("crosstalk"), "status", "--json"], cwd: "repo", check };
  const [ms, baseMs] = timeInTurn(team, [status, floor], 51);
  const work = `\`crosstalk status --json\`: ${AGENTS} agents in ${WORKTREES} worktrees, ${oldCount.toLocaleString("en")} old messages in mail and as many in a channel`;
  table.ratio({ work, ms, beside: "floor", baseMs, atMost: 8, megabytes: peakMegabytes(team, status) });

  const top = await openTop(tmux, { columns: 120, rows: 40 });
  await top.shows(`of ${AGENTS}`);
  const heartbeats = playHeartbeats(team, agents);
  // Long enough to take in one of its readings of everything.
  table.idle(`\`crosstalk top\`, idle beside those ${AGENTS} agents`, await idleCost(top.ask("pane_pid"), 30), 2);
  clearInterval(heartbeats);
}
