import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

const linesOf = (count, line) => Array.from({ length: count }, (_, at) => `${line(at)}\n`).join("");
const BASE = linesOf(60, (at) => `export const setting${at} = readOption("name-${at}");`);
const WORK = linesOf(50, (at) => `function step${at}(oldTotal) { return oldTotal + ${at}; }`);

/** Two agents in one checkout, of which ann has work in `code.ts` and in a snapshot. */
async function scene() {
  const team = createTeam({ files: { "code.ts": BASE } });
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.edit("code.ts", BASE + WORK);
  await ann.edit(
    "view.snap",
    linesOf(20, (at) => `<li>${at}</li>`),
  );
  return Object.assign(team, { ann, bob, losses: async () => JSON.parse(await team.ok("lost", "--json")) });
}

const HARMLESS = {
  "deleting its own test output": ["sh -c 'mkdir out; seq 30 > out/report.txt' && npm test", "rm -r out"],
  "rewriting its own scaffold": ["seq 30 > scaffold.txt", "echo real > scaffold.txt"],
  "renaming a symbol with sed": ["sed -i.bak s/oldTotal/runningSum/g code.ts && rm code.ts.bak"],
  "a codemod": [
    "echo 's/^function (\\w+)(\\S+) /const \\1 = \\2 => /' > ../mod.sed",
    "sed -Ef ../mod.sed code.ts > ../x; cat ../x > code.ts",
  ],
  "updating snapshots": ["seq 20 > view.snap"],
  "a formatter that wraps lines and swaps quotes": [
    `tr '{"' "\\n'" < code.ts | sed 's/) $/) {/' > ../x; cat ../x > code.ts`,
  ],
};

test.each(Object.keys(HARMLESS))("a sibling's %s raises nothing", async (name) => {
  using team = await scene();
  for (const line of HARMLESS[name]) expect(await team.bob.shell(line)).toMatchObject({ refusal: "", context: "" });
  expect([await team.ann.news(), await team.losses()]).toEqual(["", []]);
});

test("writing the draft that the person asked for raises nothing", async () => {
  using team = await scene();
  team.write("repo/draft.md", "TODO: write this up\n");
  expect([(await team.bob.edit("draft.md", "# The draft\n")).context, await team.losses()]).toEqual(["", []]);
});

test("a file under a clean filter that is committed on a branch is not lost", async () => {
  using team = createTeam({ files: { ".gitattributes": "*.nb filter=turn\n" } });
  team.git("repo", "config", "filter.turn.clean", "tr a-z n-za-m");
  const [ann] = await team.gather("ann", "bob");
  team.write("repo/notes.nb", WORK);
  await ann.shell("git switch -qc side && git add notes.nb && git commit -qm Notes && git switch -q main");
  expect(await team.ok("lost", "--json")).toBe("[]");
});

test("a pre-commit hook that sets unstaged work aside sends nobody to restore it", async () => {
  using team = await scene();
  const hook =
    "git diff > ../aside; git checkout -q .; touch ../in; while [ -e ../in ]; do sleep 0.02; done; git apply ../aside";
  team.write("repo/.git/hooks/pre-commit", `#!/bin/sh\n${hook}\n`, 0o755);
  const committing = team.bob.shell("echo x > x.txt && git add x.txt && git commit -qm X");
  await team.until(async () => (await team.sh("test -e in")).exitCode === 0);
  expect([(await team.ann.shell("touch ../other")).context, await team.losses()]).toEqual(["", []]);
  await team.sh("rm in");
  expect((await committing).context).toBe("");
  expect([(await team.ann.news()).includes("restore"), await team.losses()]).toEqual([false, []]);
});

test("a stale copy over a sibling's newest 50 of 110 lines alarms both", async () => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.edit("new.ts", BASE);
  await bob.shell("cp new.ts ../stale");
  await ann.edit("new.ts", BASE + WORK);
  const told = [(await bob.shell("cp ../stale new.ts")).context, await ann.news()];
  expect(told).toEqual(Array(2).fill(expect.stringMatching(/new\.ts \(work of ann\), by bob: cp/)));
});

test("a commit behind any prefix tells both agents which file it took", async () => {
  using team = await scene();
  team.script("wrapped", 'exec "$@"');
  const { context } = await team.bob.shell("crosstalk with-lock git -- git add . && wrapped git commit -qm All");
  expect(context).toMatch(/took uncommitted work of ann[\s\S]*code\.ts/);
  expect(await team.ann.news()).toMatch(/bob committed your uncommitted work[\s\S]*code\.ts/);
});

test("while one agent's merge is in conflict, another may not stage, and the first can finish", async () => {
  using team = createTeam();
  await team.sh(
    "git switch -qc side && echo side > a.txt && git commit -qam S && git switch -q main && echo main > a.txt && git commit -qam M",
    { cwd: "repo" },
  );
  const [ann, bob] = await team.gather("ann", "bob");
  expect((await ann.shell("git merge side")).exitCode).toBe(1);
  await bob.edit("b.txt");
  expect((await bob.shell("git add b.txt")).refusal).toContain("unfinished merge");
  await ann.edit("a.txt", "both\n");
  expect(await ann.shell("git add a.txt && git commit --no-edit")).toMatchObject({ refusal: "", exitCode: 0 });
  expect(await bob.shell("git add b.txt")).toMatchObject({ refusal: "", exitCode: 0 });
});

test("tools that run a command or remove a worktree are guarded as the shell is", async () => {
  using team = createTeam();
  const cwd = team.worktree("side");
  const [ann, claude, qwen] = await team.gather({ cwd }, { cwd }, { cwd, host: "qwen" });
  await ann.edit("a.txt");
  const refusalOf = async (agent, tool_name, tool_input) =>
    (await agent.hook("beforeTool", { tool_name, tool_input })).refusal;
  expect(await refusalOf(claude, "ExitWorktree", { action: "keep" })).toBe("");
  expect(await refusalOf(claude, "ExitWorktree", { action: "remove", discard_changes: true })).toContain("a.txt");
  expect(await refusalOf(qwen, "monitor", { command: "git checkout ." })).toContain("a.txt");
  expect(await refusalOf(claude, "Monitor", { command: "git checkout ." })).toContain("a.txt");
});
