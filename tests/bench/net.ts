import { appendFileSync, existsSync, rmSync } from "node:fs";
import { commandOf } from "../support/sandbox.ts";
import { createWorld } from "../watch-hooks/world.ts";
import { peakMegabytes, timeInTurn } from "./support/measure.ts";

const STATUS = { words: [Bun.which("git"), "status", "--porcelain"], cwd: "repo" };
const pathsOf = (count) => Array.from({ length: count }, (_, at) => `src/d${at % Math.ceil(count / 100)}/f${at}.ts`);

async function worldOf(count) {
  const world = createWorld({ files: Object.fromEntries(pathsOf(count).map((path) => [path, `${path}\n`])) });
  // Git reads every file that is as new as its index.
  await Bun.sleep(1100);
  world.git("repo", "status");
  return world;
}

function hookOf(session, moment, fields, before) {
  const { args, options } = session.hookCommand(moment, fields);
  const check = ({ exitCode, stdout }) => exitCode === 0 && stdout === "";
  return { words: [...commandOf("crosstalk"), ...args], ...options, before, check };
}

/** Two sessions that `crosstalk hook` serves, and that have heard of each other. */
async function pairIn(world) {
  const sessions = [world.session(), world.session()];
  for (const moment of ["start", "prompt"]) {
    for (const { args, options } of sessions.map((session) => session.hookCommand(moment)))
      await world.run("crosstalk", args, options);
  }
  return sessions;
}

/** A model takes longer over its next call than the look in the background does. */
function awaitLook(world) {
  const isLooking = () => Bun.spawnSync(["pgrep", "-f", `look -- .* ${world.repo}`]).exitCode === 0;
  while (isLooking()) Bun.sleepSync(2);
}

async function restoreRows(table, floor) {
  const times = [];
  for (const count of [150, 1500]) {
    using world = createWorld();
    const [ann, bob] = await pairIn(world);
    const around = (session, act) => {
      const call = session.shellTool("git apply ../change");
      const hooks = [hookOf(session, "beforeTool", call), hookOf(session, "afterTool", call, act)];
      timeInTurn(
        world,
        hooks.map((hook) => ({ ...hook, check: undefined })),
        1,
      );
    };
    around(ann, () => pathsOf(count).map((path) => world.write(`repo/${path}`, `${path}\n`)));
    const before = () => around(bob, () => rmSync(world.path("repo/src"), { recursive: true }));
    const check = ({ stdout }) => stdout.match(/^Restored/gm)?.length === count;
    times.push(
      timeInTurn(
        world,
        [{ words: [...commandOf("crosstalk"), "restore", "src"], cwd: "repo", before, check }, floor],
        3,
      ),
    );
  }
  const [[fewMs], [ms, floorMs]] = times;
  table.ratio({ work: "`restore` of 1,500 files", ms, beside: "of 150", baseMs: fewMs, atMost: 12 });
  table.ratio({ work: "`restore` of 1,500 files", ms, beside: "floor", baseMs: floorMs, atMost: 200 });
}

export default async function ({ table, floor, scale }) {
  /** One row for the sum of `hooks`, against so many floors and so many runs of `git status`. */
  function measure(world, work, hooks, [floors, statuses], rounds = 41) {
    const [floorMs, statusMs, ...times] = timeInTurn(world, [floor, STATUS, ...hooks], rounds);
    const megabytes = Math.max(...hooks.map((hook) => peakMegabytes(world, hook)));
    const [ms, baseMs] = [times.reduce((sum, time) => sum + time), floors * floorMs + statuses * statusMs];
    table.ratio({
      work,
      ms,
      beside: `${floors}× the floor and ${statuses}× \`git status\``,
      baseMs,
      atMost: 1,
      megabytes,
    });
    // A hook that fails is silent too.
    const log = `${world.own}/crosstalk.log`;
    if (existsSync(log)) throw new Error(`A hook failed: ${world.read(log)}`);
  }
  const callOf = (world, session, tool, file) => [
    hookOf(session, "beforeTool", tool),
    hookOf(session, "afterTool", tool, () => appendFileSync(world.path(file), "more\n")),
  ];

  for (const count of [1000, 10_000, 100_000].map((files) => files * scale)) {
    using world = await worldOf(count);
    const [ann, bob] = await pairIn(world);
    timeInTurn(world, callOf(world, ann, ann.editTool("b.txt"), "repo/b.txt"), 1);
    const hooks = callOf(world, bob, bob.shellTool("./generate"), "repo/a.txt").map((hook, at) =>
      at > 0 ? hook : { ...hook, before: () => awaitLook(world) },
    );
    for (const company of ["beside a sibling", "alone"]) {
      const work = `Both hooks of a writing shell call ${company}, ${count} files`;
      measure(world, work, hooks, [4, 1.5], count > 50_000 ? 11 : 41);
      timeInTurn(world, [hookOf(ann, "end"), { ...hookOf(bob, "prompt"), check: undefined }], 1);
    }
  }
  await restoreRows(table, floor);

  using world = await worldOf(5000 * scale);
  const [ann, bob] = await pairIn(world);
  const patch = pathsOf(5000 * scale).map((path) => `*** Update File: ${path}`);
  const touchAll = () => pathsOf(5000 * scale).map((path) => appendFileSync(world.path(`repo/${path}`), "more\n"));
  const edits = { tool_name: "Write", tool_input: { command: patch.join("\n") } };
  timeInTurn(world, [hookOf(ann, "afterTool", edits, touchAll)], 1);
  const [before, after] = callOf(world, bob, bob.shellTool("./generate"), "repo/a.txt");
  timeInTurn(world, [before, after], 3);
  measure(world, "The hook before a writing call, with 5,000 edits on record", [before], [2, 3], 15);
  const commit = ann.shellTool("git commit -qam All");
  const commitAll = () => {
    timeInTurn(
      world,
      [hookOf(ann, "afterTool", edits, touchAll), hookOf(ann, "beforeTool", commit)].map((hook) => ({
        ...hook,
        check: undefined,
      })),
      1,
    );
    world.git("repo", "commit", "-qam", "All");
  };
  await bob.hook("end");
  timeInTurn(world, [{ ...before, check: undefined }], 1);
  const [floorMs, commitMs] = timeInTurn(
    world,
    [floor, { ...hookOf(ann, "afterTool", commit, commitAll), check: undefined }],
    3,
  );
  const [statusMs] = timeInTurn(world, [STATUS], 5);
  table.ratio({
    work: "The hook after a commit of 5,000 edits",
    ms: commitMs,
    beside: "2× the floor and 3× `git status`",
    baseMs: 2 * floorMs + 3 * statusMs,
    atMost: 1,
  });

  using wide = await worldOf(5000 * scale);
  const head = wide.git("repo", "rev-parse", "HEAD").trim();
  const tags = Array.from({ length: 500_000 }, (_, at) => `${head} refs/tags/t${at}\n`);
  const self = wide.session();
  wide.write("repo/.git/packed-refs", tags.join(""));
  wide.git("repo", "pack-refs", "--all");
  measure(wide, "A quiet hook with 500,000 packed refs", [hookOf(self, "prompt")], [2, 3]);

  for (let at = 0; at < 30; at++) {
    const session = wide.session({ cwd: wide.worktree(`tree-${at}`) });
    await session.edit("a.txt", "one\ntwo\nthree, in another worktree\n");
  }
  const edit = [
    hookOf(self, "beforeTool", self.editTool("a.txt")),
    hookOf(self, "afterTool", self.editTool("a.txt"), () => wide.write("repo/a.txt", `${Math.random()}\ntwo\nthree\n`)),
  ];
  timeInTurn(wide, [{ ...hookOf(self, "prompt"), check: undefined }], 1);
  measure(wide, "Both hooks of an edit to a file that 30 other worktrees have changed", edit, [2, 3], 15);
}
