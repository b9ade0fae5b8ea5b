import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

const conflictsOf = async (team) => JSON.parse((await team.person("conflicts", "--json")).stdout).conflicts;
const sidesOf = ({ worktrees }) =>
  worktrees.map(({ branch, lines }) => `${branch}: ${lines.flatMap(({ text }) => text)}`);

test("conflicts shows each side's own lines during a merge, and nothing once both are merged and resolved", async () => {
  using team = createTeam();
  for (const name of ["ann", "bob"]) {
    team.write(`${team.worktree(name)}/a.txt`, `${name}\n=======\n${name} again\n`);
    team.git(name, "commit", "-qam", name);
  }
  team.git("repo", "merge", "-q", "ann");
  await team.sh("git merge bob", { cwd: "repo" });
  expect((await conflictsOf(team)).map(sidesOf)).toEqual([
    ["main: ann,=======,ann again", "bob: bob,=======,bob again"],
    ["ann: ann,=======,ann again", "bob: bob,=======,bob again"],
  ]);

  team.write("repo/a.txt", "both\n");
  team.git("repo", "commit", "-qam", "Merge");
  expect(await conflictsOf(team)).toEqual([]);
  team.write("bob/a.txt", "bob anew\n");
  expect((await conflictsOf(team)).length).toBeGreaterThan(0);
});

test("a conflict stays in status when its agents exit, until it is resolved", async () => {
  using team = createTeam();
  const agents = await team.gather(...["ann", "bob"].map((name) => ({ name, cwd: team.worktree(name) })));
  const kinds = async () => JSON.parse(await team.ok("status", "--json")).attention.map(({ kind }) => kind);
  for (const agent of agents) await agent.edit("a.txt");
  for (const agent of agents) {
    await agent.end();
    expect(await kinds()).toContain("conflict");
  }
  team.git("bob", "checkout", "a.txt");
  expect(await kinds()).not.toContain("conflict");
});
