/** Runs a client that only typing can wake on a terminal of ours. */

import { FRONT_DOOR, logProblem } from "../agents/home.ts";
import { isOffByVariable } from "../agents/place.ts";
import { type Agent, isOver, listAgents } from "../agents/record.ts";
import { keepTyping, typeIfDue } from "../agents/typist.ts";
import { become } from "../base/children.ts";
import { warn } from "../base/output.ts";
import { isSameProcess, processTag } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import { findRealProgram, opensSession } from "../install/shims.ts";
import { runOnPty } from "../terminal/pty.ts";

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

  return runOnPty(words, { ...env, CROSSTALK_TYPIST: processTag() }, [], (terminal, ended) =>
    keepTyping([], ended, logProblem, (waitedMs) => typeIfDue(terminal, CUEING, findOwnAgent(), waitedMs)),
  );
}
