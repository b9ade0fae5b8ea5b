import { expect, test } from "bun:test";
import { chmodSync, cpSync, existsSync, lstatSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { createWorld } from "../watch-hooks/world.ts";
import { COMMANDS } from "./net-commands.ts";
import { IS_LONG, report } from "./support/size.ts";
import { sweep } from "./support/sweep.ts";

const linesOf = (label) => Array.from({ length: 8 }, (_, at) => `const ${label}-${at} = "line";\n`).join("");
const COMMITTED = {
  "src/app.ts": linesOf("old"),
  "docs/my notes.md": linesOf("old"),
  "logo.bin": "\0old\n",
  "lib/mine.ts": "",
};
/** Each line of the work has a mark that is nowhere else. */
const WORK = {
  "src/app.ts": linesOf("old") + linesOf("theirs"),
  "docs/my notes.md": linesOf("noted") + linesOf("old"),
  "logo.bin": "\0\x01\x02 drawn-0 \xff\n",
  "src/new.sh": linesOf("fresh"),
};
const LAYOUTS = ["shared", "worktrees", "alone"];
const MAKERS = ["edit", "shell", "person"];

const marksIn = (text) => text.toLowerCase().match(/(theirs|noted|drawn|fresh)-\d/g) ?? [];
const bytesOf = (path) => Buffer.from(WORK[path], "latin1");
const isFile = (path) => lstatSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

async function stage(layout = "shared") {
  const world = createWorld({ files: COMMITTED });
  for (const subject of ["Second", "Third"])
    await world.sh(`echo ${subject} >>README.md && git commit -qam ${subject}`, { cwd: "repo" });
  const branch = (name, file) => `git switch -qc ${name} main && echo ${name} >>${file} && git commit -qam ${name}`;
  await world.sh(`${branch("other", "src/app.ts")} && ${branch("ahead", "b.txt")} && git switch -q main`, {
    cwd: "repo",
  });
  const elsewhere = layout === "worktrees" ? world.worktree("elsewhere") : "repo";
  cpSync(world.repo, world.path("pristine"), { recursive: true });
  const sibling = layout !== "alone" && (await world.join({ host: "codex", cwd: elsewhere }));
  const bob = await world.join({ host: layout === "shared" ? "claude" : "codex" });
  if (sibling) await sibling.news();
  // With a checkout to itself, the agent's work at stake is its own.
  const ann = layout === "shared" ? sibling : bob;

  /** Starts afresh, with the work made in the given way and a change of the caller's own. */
  async function reset(maker) {
    for (const folder of [world.repo, `${world.own}/work`, `${world.own}/notices`])
      rmSync(folder, { recursive: true, force: true });
    cpSync(world.path("pristine"), world.repo, { recursive: true });
    const patch = Object.keys(WORK).map((path) => `*** Update File: ${path}`);
    const call =
      maker === "edit"
        ? { tool_name: "apply_patch", tool_input: { command: patch.join("\n") } }
        : ann.shellTool("./generate");
    if (maker === "shell") await ann.hook("beforeTool", call);
    for (const path of Object.keys(WORK)) world.write(`repo/${path}`, bytesOf(path));
    chmodSync(world.path("repo/src/new.sh"), 0o750);
    if (maker !== "person") await ann.hook("afterTool", call);
    await bob.edit("lib/mine.ts");
  }
  return Object.assign(world, { ann, bob, reset });
}

/** The files of which most of the work is neither in place, nor in a branch, nor where the file was moved. */
async function destroyed(world) {
  const search = async (line) => marksIn((await world.sh(line, { cwd: "repo" })).stdout);
  const inBranches = await search("git log --branches -p --text");
  const anywhere = await search("grep -rah - . --exclude-dir=.git");
  return Object.keys(WORK).filter((path) => {
    const file = world.path(`repo/${path}`);
    const inTree = existsSync(file) ? marksIn(isFile(file) ? readFileSync(file, "latin1") : "") : anywhere;
    const marks = marksIn(WORK[path]);
    return marks.filter((mark) => inTree.includes(mark) || inBranches.includes(mark)).length <= marks.length / 2;
  });
}

/** Really runs `line`, with the guard off if that denies it, and says what came of it. */
async function trial(world, maker, line) {
  const { ann, bob } = world;
  await world.reset(maker);
  const footprint = () =>
    world
      .git("repo", "status", "--porcelain=v2", "--branch", "--", ...Object.keys(WORK))
      .replace(/.*branch\.oid.*/, "");
  const before = footprint();
  const madeAt = new Date().toISOString();
  const isDenied = Boolean(await bob.tryShell(line));
  if (isDenied) await bob.tryShell(line, { MW_GUARD: "off" });
  await world.run("bash", ["-c", line], { cwd: "repo" });
  const told = (await bob.hook("afterTool", bob.shellTool(line))).context.includes("watch-hooks restore");
  const [gone, isTouched] = [await destroyed(world), footprint() !== before];

  const lost = ann === bob && maker !== "person" ? [] : gone;
  const listed = (await world.losses()).map(({ path, owner, by }) => [path, owner, by]);
  expect(listed.sort()).toEqual(lost.map((path) => [path, maker === "person" ? null : ann.name, bob.name]).sort());
  expect(told).toBe(lost.length > 0);
  if (gone.length === 0) return isDenied ? (isTouched ? "denied, touches" : "denied, harmless") : "silent";

  expect((await ann.news()).includes("watch-hooks restore")).toBe(ann !== bob && maker !== "person");
  for (const path of gone) if (!isFile(world.path(`repo/${path}`))) await world.run("rmdir", [`repo/${path}`]);
  const what = lost.length > 0 ? ["."] : [...gone, "--at", madeAt];
  expect(await world.person("restore", ...what)).toMatchObject({ exitCode: 0 });
  for (const path of gone) expect(readFileSync(world.path(`repo/${path}`))).toEqual(bytesOf(path));
  if (gone.includes("src/new.sh")) expect(statSync(world.path("repo/src/new.sh")).mode & 0o777).toBe(0o750);
  return isDenied ? "denied, destroys" : "restored";
}

// Each command meets one kind of work, in a shared checkout and in one other layout. In the long run it meets all.
test.each(LAYOUTS.flatMap((layout) => Object.keys(COMMANDS).map((group) => [layout, group])))(
  "%s, %s commands: what destroys work is denied or restored, and the rest is no loss",
  async (layout, group) => {
    using world = await stage(layout);
    const [counts, problems, needless] = [{}, [], new Set()];
    for (const [at, line] of COMMANDS[group].entries()) {
      if (!IS_LONG && layout === LAYOUTS[1 + (at % 2)]) continue;
      for (const maker of IS_LONG ? MAKERS : [MAKERS[at % MAKERS.length]]) {
        const outcome = await trial(world, maker, line).catch(
          (error) => void problems.push(`${maker}: ${line}\n${error.message}`),
        );
        counts[maker] = { ...counts[maker], [outcome]: (counts[maker]?.[outcome] ?? 0) + 1 };
        if (outcome === "denied, harmless") needless.add(line);
      }
    }
    report(`net, ${layout}, ${COMMANDS[group].length} ${group} commands`, { ...counts, needless: [...needless] });
    expect([problems, world.log()]).toEqual([[], ""]);
  },
  600_000,
);

test("work is restorable whichever call of a hook fails, once a later hook has kept it", async () => {
  using world = await stage();
  const { bob } = world;
  await world.reset("person");
  rmSync(world.stored("work"), { recursive: true });
  const figures = await sweep(world, {
    state: world.own,
    command: bob.hookCommand("beforeTool", bob.shellTool("./job")),
    async audit({ exitCode, stdout }, fault) {
      if (fault !== "SIGKILL") expect({ exitCode, stdout }).toEqual({ exitCode: 0, stdout: "" });
      await bob.shell("git checkout -q -- $(echo .); git clean -fdq $(echo .)");
      expect(await world.person("restore", ...Object.keys(WORK))).toMatchObject({ exitCode: 0 });
      for (const path of Object.keys(WORK)) expect(readFileSync(world.path(`repo/${path}`))).toEqual(bytesOf(path));
    },
  });
  report("net, keeping", figures);
}, 900_000);

test("a loss is listed and restorable whichever call of the hook that finds it fails", async () => {
  using world = await stage();
  const { bob } = world;
  await world.reset("edit");
  await bob.tryShell("./job");
  world.git("repo", "checkout", "src");
  const figures = await sweep(world, {
    state: world.own,
    command: bob.hookCommand("afterTool", bob.shellTool("./job")),
    async audit() {
      expect(await world.person("restore", "src/app.ts")).toMatchObject({ exitCode: 0 });
      expect(world.read("repo/src/app.ts")).toBe(WORK["src/app.ts"]);
      world.git("repo", "checkout", "src");
    },
  });
  report("net, telling", figures);
}, 900_000);

test("restore leaves the file whole and no litter, and can be run again, whichever call fails", async () => {
  using world = await stage();
  await world.reset("edit");
  await world.bob.shell("git checkout -q -- $(echo src)");
  const later = `first\n${linesOf("old")}`;
  const [file, wanted] = ["repo/src/app.ts", `first\n${WORK["src/app.ts"]}`];
  world.write(file, later);
  const [{ id }] = await world.losses();
  const figures = await sweep(world, {
    state: world.own,
    command: { program: "watch-hooks", args: ["restore", id], options: { cwd: "repo" } },
    async audit({ exitCode }) {
      expect(exitCode === 0 ? [wanted] : [later, wanted]).toContain(world.read(file));
      expect(await world.person("restore", id)).toMatchObject({ exitCode: 0 });
      expect([world.read(file), readdirSync(world.path("repo/src")).sort()]).toEqual([wanted, ["app.ts", "new.sh"]]);
      world.write(file, later);
    },
  });
  report("net, restore", figures);
}, 900_000);

test("a repository's store stays under 500 MiB, and its newest work and another's oldest are still restorable", async () => {
  using world = createWorld();
  const [ann, bob] = await world.pair();
  const other = await world.join({ cwd: world.repository("other") });
  await other.edit("early.txt", "early\n");
  await other.shell("rm early.txt");
  const versions = (round) =>
    Array.from({ length: 10 }, (_, at) => [`big-${at}`, Buffer.alloc(5_000_000, `${round} ${at}\n`)]);
  for (let round = 0; round < 12; round++) {
    await ann.tryShell("./generate");
    for (const [name, bytes] of versions(round)) world.write(`repo/${name}`, bytes);
    await ann.hook("afterTool", ann.shellTool("./generate"));
    expect(Number.parseInt((await world.run("du", ["-sm", world.stored("work")])).stdout, 10)).toBeLessThanOrEqual(500);
  }
  await bob.shell("find . -name 'big-*' -delete");
  await world.person("restore", ".");
  for (const [name, bytes] of versions(11)) expect(readFileSync(world.path(`repo/${name}`)).equals(bytes)).toBe(true);
  await other.run("restore", "early.txt");
  expect(world.read("other/early.txt")).toBe("early\n");
});
