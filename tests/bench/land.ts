import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { timeInTurn } from "./support/measure.ts";

/** What a person would type to the same end: check that nothing is uncommitted, rebase, and fast-forward. */
const BY_HAND = `test -z "$(git status --porcelain)" && git rebase -q main && git -C ../repo merge -q --ff-only "$(git rev-parse HEAD)"`;

export default async function land({ table }) {
  const files = Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`src/${at % 30}/${at}.txt`, `${at}\n`]));
  using team = createTeam({ files });
  const agent = await team.join({ name: "worker", cwd: team.worktree("worker") });
  let count = 0;
  function before() {
    for (const [at, folder] of ["repo", "worker", "worker"].entries()) {
      team.write(`${folder}/src/${at}/${at}.txt`, `${count++} changed\n`);
      team.git(folder, "commit", "-qam", `Change ${count}`);
    }
  }
  const tipOf = (folder) => team.git(folder, "rev-parse", "HEAD");
  const check = ({ exitCode }) => exitCode === 0 && tipOf("repo") === tipOf("worker");
  const common = { cwd: "worker", env: agent.shellEnv(), before, check };
  const commands = [
    { words: [...commandOf("crosstalk"), "land", "--test", "true"], ...common },
    { words: ["sh", "-c", BY_HAND], ...common },
  ];
  const [ms, baseMs] = timeInTurn(team, commands, 31);
  table.ratio({ work: "`land`, 2 commits, 1,000 files", ms, beside: "git by hand", baseMs, atMost: 3 });
}
