/** Plays a short day on a released build, and freezes what it stored: `CROSSTALK_BIN_DIR=BUILD bun freeze.ts VERSION`. */
import { writeFileSync } from "node:fs";
import { createTeam } from "../support/team.ts";
import { freeze, SECRET, SESSIONS } from "./stores.ts";

const version = Number(process.argv[2]);
const programs = version === 1 ? ["comms", "chute", "watch-hooks"] : ["crosstalk"];
using team = createTeam();
async function sh(agent, line) {
  const { exitCode, stdout, stderr } = await agent.sh(line);
  if (exitCode !== 0) throw new Error(`${line}: ${stderr}`);
  return stdout.trim();
}

if (version === 1) await team.sh("chute init --yes", { cwd: "repo" });
const agents = [];
for (const name of ["ann", "bob", "cat"]) {
  agents.push(await team.join({ id: SESSIONS[name], name, programs, env: { AGENTCHUTE_AGENT_ID: name } }));
}
const [ann, bob, cat] = agents;
await sh(ann, "comms join build --as Builder");
await sh(bob, "comms join build --as bob && comms send build read-already");
await ann.news();
await ann.end("clear");
ann.id = SESSIONS.cleared;
await ann.start("clear");
await ann.prompt();
await ann.edit("a.txt", "ann's work\n");
await sh(ann, "watch-hooks claim docs --for 1h --why rewriting && watch-hooks summary 'Rewriting the docs'");
await sh(bob, "chute send --to ann --ask --task read-task --body first");
await sh(ann, "chute check");
await cat.end();
await sh(bob, "chute send --to cat --body for-the-ended");
if (version > 1) {
  await ann.edit("b.txt", "lost work\n");
  team.write("wipe.sh", "git checkout -q b.txt");
  await bob.shell(`STRIPE_KEY=${SECRET} sh ../wipe.sh`);
  await sh(ann, "crosstalk lock db --why migrating");
  await bob.run("lock", "db");
}
await sh(bob, `comms send build by-comms && chute send --to ann --task by-chute --body by-chute`);
await sh(bob, `watch-hooks send ${SESSIONS.cleared} by-watch`);
const clients = agents.map(({ client }) => client);
writeFileSync(`${import.meta.dir}/format-${version}.frozen`, `${JSON.stringify(freeze(team, clients), null, 1)}\n`);
