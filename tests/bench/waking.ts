import { playSession } from "../chute/wake/clients.ts";
import { createTerminals } from "../chute/wake/terminals.ts";
import { commandOf } from "../support/sandbox.ts";
import { assertNoChildProcess, idleCost, peakMegabytes, timeInTurn } from "./support/measure.ts";

export default async function waking({ table, floor }) {
  using pool = createTerminals();
  const { sandbox } = pool;
  const session = playSession(pool);
  await session.fire("start");
  await session.fire("prompt");

  const check = ({ exitCode, stdout }) => exitCode === 0 && stdout === "";
  const hook = { words: [...commandOf("chute"), "hook"], ...session.options("afterTool"), check };
  assertNoChildProcess(sandbox, hook);
  const [ms, baseMs] = timeInTurn(sandbox, [hook, floor], 301);
  const megabytes = peakMegabytes(sandbox, hook);
  table.ratio({ work: "`chute hook`, no news", ms, beside: "floor", baseMs, atMost: 2.3, megabytes });

  await session.fire("turnEnd");
  const waiter = session.wait();
  await pool.agent("runner");
  const runner = JSON.parse(pool.read("state/bob/runner.json")).runner_pid;
  const [waiting, running] = await Promise.all([idleCost(waiter.pid), idleCost(runner)]);
  table.idle("`chute hook --wait`, idle", waiting);
  table.idle("`chute run`, idle", running);
}
