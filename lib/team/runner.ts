/** Runs a client that only typing can wake on a terminal of ours. */

import { FRONT_DOOR, logProblem } from "../agents/home.ts";
import { isOffByVariable } from "../agents/place.ts";
import { type Agent, isOver, listAgents } from "../agents/record.ts";
import { typeCues } from "../agents/typist.ts";
import { become, exitCodeOf, STOP_SIGNALS } from "../base/children.ts";
import { warn } from "../base/output.ts";
import { isSameProcess, processTag } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import { findRealProgram, opensSession } from "../install/shims.ts";
import { startOnPty } from "../terminal/pty.ts";

const CUEING = { cue: "", policy: "after-idle", idleGraceMs: 2 * SECOND, busyGraceMs: 30 * SECOND } as const;

/** A client that the agent starts inherits our tag, and comes later. */
function findOwnAgent(): Agent | undefined {
  return listAgents().find((one) => isSameProcess(one.typist ?? "", processTag()) && !one.is_headless && !isOver(one));
}

/** Runs the real client for the shim called `name` in `folder`, and gives its exit status. */
export async function execShim(name: string, folder: string, args: string[], env: NodeJS.ProcessEnv): Promise<number> {
  const words = [findRealProgram([name], folder, env), ...args];
  const isServed = opensSession(args) && !isOffByVariable(env) && env.AGENTCHUTE_RUNNER !== "1";
  if (isServed && !process.versions.bun)
    warn(`${name} will not be woken for mail: that needs Bun or the ${FRONT_DOOR} binary`);
  if (!isServed || !process.versions.bun) return become(words, env);

  const child = startOnPty(words, { ...env, CROSSTALK_TYPIST: processTag() }, []);
  let stoppedBy: NodeJS.Signals | null = null;
  for (const signal of STOP_SIGNALS) {
    process.on(signal, () => {
      stoppedBy ??= signal;
      child.stop(signal);
    });
  }
  const ending = new AbortController();
  const attending = typeCues(
    { terminal: child, cueing: CUEING, findAgent: findOwnAgent, log: logProblem },
    ending.signal,
  );
  const code = await child.ended;
  ending.abort();
  await attending;
  return exitCodeOf(code, stoppedBy);
}
