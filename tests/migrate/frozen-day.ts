import { expect } from "bun:test";
import { createTeam } from "../support/team.ts";
import { SECRET, SESSIONS, thaw } from "./stores.ts";

/** The frozen day of format `version`, with ann and bob still running under the hooks that they had. */
export async function frozenTeam(version) {
  const team = createTeam();
  const programs = version === 1 ? ["comms", "chute", "watch-hooks"] : ["crosstalk"];
  const agents = [SESSIONS.cleared, SESSIONS.bob, SESSIONS.cat].map((id) => team.agent({ id, programs }));
  await thaw(
    version,
    team,
    agents.map(({ client }) => client),
  );
  const [ann, bob, cat] = agents;
  await cat.kill();
  return Object.assign(team, { ann, bob });
}

export async function expectWhole(team, version) {
  const { ann, bob } = team;
  const { agents } = JSON.parse(await team.ok("status", "--json"));
  expect(agents.find(({ doing }) => doing === "Rewriting the docs")).toMatchObject({
    // Format 1 had no names to keep. A run that is killed may use up a number.
    name: expect.stringMatching(version === 1 ? /^claude-[12]$/ : /^ann$/),
    edited: expect.arrayContaining(["a.txt"]),
    claims: ["docs"],
    owes: 1,
  });
  expect(JSON.parse(await team.ok("tasks", "--json"))).toMatchObject([{ title: "read-task", state: "read" }]);

  const heard = (await ann.prompt()) + (await ann.news());
  for (const text of ["by-comms", "by-chute", "by-watch"]) expect(heard).toContain(text);
  expect([heard.includes("read-already"), await ann.news()]).toEqual([false, ""]);
  expect((await ann.sh("chute identity")).stdout).toBe("ann\n");
  expect((await bob.shell("git checkout a.txt")).refusal).toContain("at risk: a.txt");
  expect((await bob.edit("docs/new.md")).refusal).toContain("rewriting");
  expect((await team.sh("chute check --as cat", { cwd: "repo" })).stdout).toContain("for-the-ended");
  if (version === 1) return;

  expect(JSON.parse(await team.ok("lock", "--json"))).toMatchObject([
    { holders: [{ name: "ann", why: "migrating" }], queue: [{ name: "bob" }] },
  ]);
  expect(heard).toContain("restore 8zfzan");
  await team.ok("restore", "8zfzan");
  expect(team.read("repo/b.txt")).toBe("lost work\n");
  expect((await team.run("grep", ["-rl", SECRET, team.home])).stdout).toBe("");
}
