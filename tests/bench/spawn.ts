import { commandOf } from "../support/sandbox.ts";
import { createCrew } from "../team/crew.ts";
import { timeInTurn } from "./support/measure.ts";

/** A client that takes no time to start. Its one hook counts as ours. */
const CLIENT = `printf '{"session_id":"s%s","cwd":"%s","hook_event_name":"SessionStart"}' $$ "$PWD" |
  CLAUDE_PID=$$ crosstalk hook
exec sleep 600`;

export default async function spawn({ table }) {
  const files = Object.fromEntries(Array.from({ length: 1000 }, (_, at) => [`src/${at % 30}/${at}.ts`, `// ${at}\n`]));
  using team = createCrew({ files });
  team.script("claude", CLIENT);
  team.tmux.open(["sleep", "600"]);
  const run = (...words) => Bun.spawnSync(words, { cwd: team.repo, env: team.env });
  const ours = {
    words: [...commandOf("crosstalk"), "spawn", "ours", "A task"],
    cwd: "repo",
    before: () => run("crosstalk", "stop", "ours"),
  };
  const byHand = {
    words: ["sh", "-c", "git worktree add -q -b theirs ../repo.theirs main"],
    cwd: "repo",
    before: () => run("sh", "-c", "git worktree remove ../repo.theirs && git branch -D theirs"),
  };
  const [ms, baseMs] = timeInTurn(team, [ours, byHand], 21);
  table.ratio({
    work: "`spawn` at 1,000 files, less its client's start",
    ms,
    beside: "git by hand",
    baseMs,
    atMost: 3,
  });
}
