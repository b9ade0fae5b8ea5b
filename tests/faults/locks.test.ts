import { expect, test } from "bun:test";
import { spawn } from "node:child_process";
import { ignoring } from "../../lib/base/errors.ts";
import { inSandbox, locksOf, whyNoSandbox } from "../locks/locks.ts";
import { seededRandom } from "../support/random.ts";
import { commandOf } from "../support/sandbox.ts";
import { createTeam } from "../support/team.ts";
import { IS_LONG, report } from "./support/size.ts";

const WORKERS = 32;
const ROUNDS = IS_LONG ? 15 : 3;
/** The kernel's own lock is the judge: it goes with the process, however that ends. */
const INSIDE = 'exec 9>>judge; flock -n 9 || echo "$0" >> overlaps; echo "$0" >> entries; exec sleep 0.02';

/** Has each worker take `rounds` turns that are not killed, while others are. `wordsFor` wraps a turn's command. */
async function takeTurns(team, { workers, rounds, wordsFor }) {
  const random = seededRandom();
  const [turns, running] = [[], new Set()];
  let [clock, kills] = [0, 0];
  for (const name of ["entries", "overlaps"]) team.write(`repo/${name}`, "");

  function kill(turn) {
    const target = random.pick([turn.child.pid, -turn.child.pid]);
    if (running.has(turn) && ignoring(["ESRCH"], () => process.kill(target, "SIGKILL"))) kills++;
  }
  async function work() {
    for (let done = 0; done < rounds; ) {
      const turn = { id: String(turns.length), startedAt: clock++, queuedAt: Infinity, stderr: "" };
      const [file, ...args] = wordsFor(["sh", "-c", INSIDE, turn.id], random);
      turn.child = spawn(file, args, {
        cwd: team.repo,
        env: team.env,
        detached: true,
        stdio: ["ignore", "ignore", "pipe"],
      });
      turn.child.stderr.on("data", (chunk) => {
        turn.stderr += chunk;
        turn.queuedAt = Math.min(turn.queuedAt, clock++);
      });
      running.add(turns[turns.push(turn) - 1]);
      turn.exitCode = await new Promise((exited) => turn.child.on("exit", exited));
      running.delete(turn);
      if (turn.exitCode === null) continue;
      done++;
      // The next holder, the newest comer and anyone between them are all hit.
      const victim = random.pick([[...running][0], [...running].at(-1), random.pick([...running]), undefined]);
      if (victim) setTimeout(() => kill(victim), random.below(60));
    }
  }
  try {
    await Promise.all(Array.from({ length: workers }, work));
  } finally {
    running.forEach(kill);
  }

  const lines = (name) => team.read(`repo/${name}`).split("\n").filter(Boolean);
  const entered = lines("entries").map((id) => turns[id]);
  const overtakes = entered.flatMap((turn, at) =>
    entered
      .slice(at + 1)
      .flatMap((later) => (later.queuedAt < turn.startedAt ? `${turn.id} went before ${later.id}` : [])),
  );
  const failures = turns.flatMap((turn) =>
    turn.exitCode === null || (turn.exitCode === 0 && entered.includes(turn)) ? [] : `${turn.exitCode}: ${turn.stderr}`,
  );
  const killedInside = entered.filter(({ exitCode }) => exitCode === null).length;
  return {
    figures: { turns: entered.length, kills, killedInside },
    faults: { overlaps: lines("overlaps"), overtakes, failures },
  };
}

const withLock = (words) => ["with-lock", "db", "--", ...words];

test("32 processes take turns through random kills: never two inside, nobody starved, order kept", async () => {
  using team = createTeam();
  const wordsFor = (words, random) =>
    !whyNoSandbox && random.below(4) === 0
      ? ["sh", ...inSandbox(team, withLock(words))]
      : [...commandOf("crosstalk"), ...withLock(words)];
  await team.ok(...withLock(["true"]));
  const { figures, faults } = await takeTurns(team, { workers: WORKERS, rounds: ROUNDS, wordsFor });
  report("with-lock", figures);
  expect(faults).toEqual({ overlaps: [], overtakes: [], failures: [] });
  expect(figures.kills).toBeGreaterThan(WORKERS / 2);
  await team.until(async () => Object.keys(await locksOf(team)).length === 0);
}, 900_000);

test("the audit of turns notices when there is no lock", async () => {
  using team = createTeam();
  const { faults } = await takeTurns(team, { workers: 8, rounds: 3, wordsFor: (words) => words });
  expect(faults.overlaps).not.toEqual([]);
});
