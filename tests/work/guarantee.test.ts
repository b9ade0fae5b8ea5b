import { expect, test } from "bun:test";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createTeam } from "../support/team.ts";

const lossesIn = async (team, ...flags) => JSON.parse(await team.ok("lost", "--json", ...flags));
const attentionIn = async (team) => JSON.parse(await team.ok("status", "--json")).attention;

test.each([
  ["a loop", "../w1", "for w in w1; do git worktree remove --force ../$w; done"],
  ["git clean over a nested one", "nested/w1", "git clean -ffdxq"],
  ["a client, outside any hook", "../w1", undefined],
])("the work in a worktree that is removed by %s is restored, which clears the alert", async (_, folder, line) => {
  using team = createTeam();
  team.git("repo", "worktree", "add", "-q", "-b", "w1", folder);
  const [lead, worker] = [await team.join("lead"), await team.join({ name: "w1", cwd: `repo/${folder}` })];
  await worker.edit("new.txt", "by a tool\n");
  await worker.shell("echo by a shell > a.txt");
  if (line) expect((await lead.shell(line)).context).toContain("crosstalk restore");
  else team.git("repo", "worktree", "remove", "--force", folder);

  const ids = (await lossesIn(team)).map(({ id }) => id);
  expect((await attentionIn(team)).map(({ kind }) => kind)).toContain("lost-work");
  await team.ok("restore", ...ids);
  expect(["new.txt", "a.txt"].map((name) => team.read(`repo/${folder}/${name}`))).toEqual([
    "by a tool\n",
    "by a shell\n",
  ]);
  expect([await lossesIn(team), await attentionIn(team)]).toEqual([[], []]);
});

test("a lone agent that wipes the person's work gets one line, and nobody is alerted", async () => {
  using team = createTeam({ env: { MW_QUIET: "" } });
  team.script("notify-send", `touch ${team.path("notified")}`);
  const agent = await team.join();
  team.write("repo/a.txt", "the person's\n");
  team.write("repo/notes.md", "also theirs\n");
  const { context } = await agent.shell("git checkout -- . && git clean -fd");
  expect(context.split("\n")).toEqual([expect.stringMatching(/2 files.*crosstalk restore \w+ \w+$/)]);
  expect([await attentionIn(team), existsSync(team.path("notified"))]).toEqual([[], false]);
  await agent.sh(/crosstalk restore.*/.exec(context)[0]);
  expect([team.read("repo/a.txt"), team.read("repo/notes.md")]).toEqual(["the person's\n", "also theirs\n"]);
});

test("every version of an agent's own work is listed, and --at picks one", async () => {
  using team = createTeam();
  const agent = await team.join();
  const times = [new Date(Date.now() - 1).toISOString()];
  for (const text of ["first", "second"]) {
    await agent.shell(`echo ${text} > a.txt`);
    times.push(new Date().toISOString());
  }
  expect((await agent.shell("git reset --hard")).context).toBe("");
  expect([await lossesIn(team), (await lossesIn(team, "--all")).length]).toEqual([[], 2]);
  const contents = [];
  for (const time of times.toReversed()) {
    await team.ok("restore", "a.txt", "--at", time);
    contents.push(team.read("repo/a.txt"));
  }
  expect(contents).toEqual(["second\n", "first\n", "one\ntwo\nthree\n"]);
  expect((await team.person("restore", "a.txt", "--at", "noon")).stderr).toContain("expected an age");
});

test("a file that a person saves during an agent's short call outlasts that agent's git clean", async () => {
  using team = createTeam();
  const agent = await team.join();
  const make = { tool_name: "Bash", tool_use_id: "c1", tool_input: { command: "make" } };
  await agent.call(make, () => void team.write("repo/saved.md", "the person's\n"));
  await agent.shell("git clean -fd");
  await team.ok("restore", "saved.md");
  expect(team.read("repo/saved.md")).toBe("the person's\n");
});

test("an ignored file is kept only if a call destroys it", async () => {
  using team = createTeam();
  const agent = await team.join();
  const isStored = async (text) => (await team.run("grep", ["-rq", text, team.own])).exitCode === 0;
  for (const name of ["edited", "cleaned"]) team.write(`repo/${name}.env`, `KEY=${name}\n`);
  await agent.shell("make; cp cleaned.env ../elsewhere; git clean -ndx");
  expect(await isStored("KEY=")).toBe(false);

  await agent.edit("edited.env", "OTHER=1\n");
  expect(await isStored("KEY=cleaned")).toBe(false);
  await team.ok("restore", "edited.env");
  expect((await agent.shell("git clean -fdx")).context).toContain("restore");
  await team.ok("restore", "cleaned.env", "edited.env");
  expect([team.read("repo/edited.env"), team.read("repo/cleaned.env")]).toEqual(["KEY=edited\n", "KEY=cleaned\n"]);
});

test("a version that is only in git's index is kept", async () => {
  using team = createTeam();
  const agent = await team.join();
  await team.sh("echo staged > a.txt && git add a.txt && echo later > a.txt", { cwd: "repo" });
  await agent.shell("git reset --hard");
  const { id } = (await lossesIn(team, "--all")).find(({ how }) => how.includes("index"));
  await team.ok("restore", id);
  expect(team.read("repo/a.txt")).toBe("staged\n");
});

test("an edit inside a submodule is kept", async () => {
  using team = createTeam();
  team.git("repo", "-c", "protocol.file.allow=always", "submodule", "add", "-q", team.repository("library"), "sub");
  team.git("repo", "commit", "-qm", "Add it");
  const agent = await team.join();
  team.write("repo/sub/README.md", "changed\n");
  await agent.shell("git submodule update --force");
  expect(team.read("repo/sub/README.md")).toBe("A project.\n");
  await team.ok("restore", "sub/README.md");
  expect(team.read("repo/sub/README.md")).toBe("changed\n");
});

test("the last shell write in a large checkout is copied with no further hook", async () => {
  using team = createTeam({
    files: Object.fromEntries(Array.from({ length: 600 }, (_, at) => [`many/file-${at}.txt`, ""])),
  });
  const agent = await team.join();
  await agent.shell("echo 'the last words' > last.txt");
  await team.until(
    async () => (await team.run("grep", ["-rq", "last.txt", `${team.own}/work`, "--include=log.jsonl"])).exitCode === 0,
  );
  rmSync(team.path("repo/last.txt"));
  await team.ok("restore", "last.txt");
  expect(team.read("repo/last.txt")).toBe("the last words\n");
});

test("a crowded folder is named and left out, and the rest of the checkout is kept", async () => {
  using team = createTeam();
  const agent = await team.join();
  mkdirSync(team.path("repo/a-crowd"));
  for (let at = 0; at < 20_001; at++) writeFileSync(team.path(`repo/a-crowd/${at}`), "");
  team.write("repo/z.txt", "the person's\n");
  expect((await agent.shell("rm z.txt")).context).toMatch(/No copy is kept[\s\S]*a-crowd\/[\s\S]*restore/);
  await team.ok("restore", "z.txt");
  expect(team.read("repo/z.txt")).toBe("the person's\n");
});
