import { commandOf } from "../support/sandbox.ts";
import { createWorld } from "../watch-hooks/world.ts";
import { assertNoChildProcess, peakMegabytes, timeInTurn } from "./support/measure.ts";

const isSilent = ({ exitCode, stdout }) => exitCode === 0 && stdout === "";

/** One checkout with `count` sessions. Every fifth runs multi-agent-watch; each of ours has a process and an uncommitted edit. */
async function crowd(count) {
  const world = createWorld();
  for (let at = 1; at < count; at++) {
    if (at % 5 === 0) world.original();
    else await (await world.join({ pid: world.start("sleep", ["3600"]).pid })).edit(`src/${at}.ts`);
  }
  const self = await world.join();
  await self.edit("a.txt");
  const hook = (...event) => {
    const { args, options } = self.hookCommand(...event);
    return {
      words: [...commandOf("watch-hooks"), ...args],
      stdin: options.stdin,
      env: { ...world.env, ...options.env },
      check: isSilent,
    };
  };
  const hooks = {
    "after a tool": hook("afterTool", self.shellTool("npm test")),
    "before an edit": hook("beforeTool", self.editTool("a.txt")),
    "before `git add FILE`": hook("beforeTool", self.shellTool("git add a.txt")),
  };
  return Object.assign(world, { hooks });
}

export default async function ({ table, floor, scale }) {
  const count = 50 * scale;
  using pair = await crowd(2);
  using many = await crowd(count);

  for (const [moment, hook] of Object.entries(pair.hooks)) {
    const crowded = many.hooks[moment];
    for (const command of [hook, crowded]) assertNoChildProcess(pair, command);
    const [floorMs, ms, crowdedMs] = timeInTurn(pair, [floor, hook, crowded], 301);
    const work = `\`watch-hooks hook\` ${moment}, no news`;
    table.ratio({ work, ms, beside: "floor", baseMs: floorMs, atMost: 2.3, megabytes: peakMegabytes(pair, hook) });
    table.ratio({
      work: `${work}, among ${count} sessions`,
      ms: crowdedMs,
      beside: "among 2",
      baseMs: ms,
      atMost: 1.5,
      megabytes: peakMegabytes(pair, crowded),
    });
  }
  // A hook that fails is silent too.
  if (pair.log() + many.log() !== "") throw new Error(`A hook failed: ${pair.log()}${many.log()}`);
}
