import { expect, test } from "bun:test";
import { createTeam } from "../support/team.ts";

test.each([
  ["STRIPE_KEY=sk_SECRET sh ../gen.sh", "sh"],
  ["sh ../gen.sh --token SECRET", "sh"],
  [
    "env KEY=SECRET git -c http.extraHeader=SECRET gc --prune=SECRET 2>/dev/null; sh ../gen.sh <<E\nSECRET\nE",
    "git gc",
  ],
  ["echo SECRET > a.txt", "echo"],
  ["crosstalk with-lock db -- sh ../gen.sh SECRET", "crosstalk"],
])("of %j only the program is stored or shown", async (line, how) => {
  using team = createTeam();
  const [ann, bob] = await team.gather("ann", "bob");
  await ann.edit("a.txt", "ann's\n");
  team.write("gen.sh", "git checkout -q a.txt");
  const shown = [
    (await bob.shell(line)).context,
    await ann.news(),
    await team.ok("log"),
    await team.ok("lost", "--all"),
  ];
  expect(shown[1]).toContain(`by bob: ${how}`);
  const stored = await team.run("grep", ["-rl", "SECRET", team.home, "--exclude-dir=copies"]);
  expect([shown.join().includes("SECRET"), stored.stdout]).toEqual([false, ""]);
});

test("an agent's shell is shown only its own repository's texts", async () => {
  using team = createTeam();
  const cwd = team.repository("other");
  const [there, peer] = await team.gather({ cwd }, { cwd });
  const here = await team.join("here");
  await there.ok("summary", "PRIVATE summary");
  await there.ok("send", await peer.ok("name"), "PRIVATE ask", "--ask");
  await there.ok("send", "pat", "PRIVATE note");
  await there.ok("lock", "db", "--why", "PRIVATE reason");
  for (const words of [
    ["log", "--all"],
    ["log", "--all", "--json"],
    ["status", "--all"],
    ["status", "--all", "--json"],
    ["top", "--all"],
  ]) {
    expect(await team.ok(...words)).toContain("PRIVATE");
    expect(await here.ok(...words)).not.toContain("PRIVATE");
    expect((await here.sh(`cd ../other && crosstalk ${words.join(" ")}`)).stdout).not.toContain("PRIVATE");
  }
});
