import { seededRandom } from "../../support/random.ts";
import { ageEmptyLocks } from "./locks.ts";
import { KILLS } from "./size.ts";

/**
 * Runs commands in `lanes` concurrent loops, sending SIGKILL to about half of them at a random moment, until `kills` have
 * hit a live process. `next(random, lane)` gives each command as `{program, args, options}`, plus whatever the audit needs.
 * Resolves to `results`, each a command with its `exitCode`, `signal`, `stdout` and `stderr` in order of finishing, and `figures`.
 */
export async function killStorm(sandbox, { state, next, lanes = 4, kills = KILLS }) {
  const random = seededRandom();
  const results = [];
  const figures = { commands: 0, kills: 0, emptyLocks: 0 };
  const janitor = setInterval(() => {
    figures.emptyLocks += ageEmptyLocks([state, sandbox.own], 300);
  }, 300);
  let typicalMs = 30;

  const runLane = async (lane) => {
    while (figures.kills < kills) {
      const command = next(random, lane);
      const began = performance.now();
      const running = sandbox.start(command.program, command.args, command.options);
      // The first third of a run is the runtime starting, where a kill proves little.
      const delay = typicalMs * (0.35 + 0.75 * random.fraction());
      const killer = random.fraction() < 0.7 ? setTimeout(() => running.kill("SIGKILL"), delay) : undefined;
      const result = await running.finished;
      clearTimeout(killer);
      if (killer === undefined) typicalMs += (Math.min(performance.now() - began, typicalMs * 2) - typicalMs) / 10;
      if (result.signal === "SIGKILL") figures.kills++;
      figures.commands++;
      results.push({ ...command, ...result });
    }
  };
  try {
    await Promise.all(Array.from({ length: lanes }, (_, lane) => runLane(lane)));
  } finally {
    clearInterval(janitor);
  }
  figures.emptyLocks += ageEmptyLocks([state, sandbox.own]);
  return { results, figures };
}
