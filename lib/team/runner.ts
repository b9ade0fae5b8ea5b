/** Runs a client that only typing can wake on a terminal of ours, and is its session's waiter. */
import { setTimeout as sleep } from "node:timers/promises";
import { FRONT_DOOR } from "../agents/home.ts";
import { loggerOf } from "../agents/hook.ts";
import { openLookouts } from "../agents/lookouts.ts";
import { isOffByVariable } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { isOver, keyOf, listAgents, readAgent, recordsFolder, updateAgent } from "../agents/record.ts";
import { activityOf, afterWake, whyNotTyped } from "../agents/turn.ts";
import { currentFolder } from "../base/checkout.ts";
import { become, exitCodeOf, STOP_SIGNALS } from "../base/children.ts";
import { describeError, withoutRepeats } from "../base/errors.ts";
import { changes } from "../base/follow.ts";
import { warn } from "../base/output.ts";
import { isSameProcess, processTag } from "../base/processes.ts";
import { SECOND } from "../base/time.ts";
import { findRealProgram, opensSession } from "../install/shims.ts";
import type { PtyChild } from "../terminal/pty.ts";
import { startOnPty } from "../terminal/pty.ts";
import { typeCue } from "../terminal/typing.ts";
import { CROSSTALK } from "./app.ts";

const CUEING = { policy: "after-idle", idleGraceMs: 2 * SECOND, busyGraceMs: 30 * SECOND } as const;
const RETRY_MS = 250;

/** Types a cue into `child` whenever its agent rests and has news. No failure here may cost the person their session. */
async function attend(child: PtyChild, stop: AbortSignal, env: NodeJS.ProcessEnv): Promise<void> {
  const log = withoutRepeats(loggerOf(CROSSTALK, env, currentFolder));
  const lookouts = openLookouts(CROSSTALK.parts, env, log);
  let agent: Agent | undefined;

  /** A client that the agent starts inherits our tag, and comes later. */
  function findAgent(): Agent | undefined {
    const known = agent && readAgent(keyOf(agent));
    if (known && !isOver(known)) return known;
    return listAgents().find(
      (one) => isSameProcess(one.typist ?? "", processTag()) && !one.is_headless && !isOver(one),
    );
  }

  /** Says whether a cue is still held back. */
  async function cue(dueSince: number): Promise<boolean> {
    agent = findAgent();
    // No hook follows Esc, so the screen has the last word on whether a turn is under way.
    const wake = agent && lookouts.look(agent, true);
    if (!agent || !wake || whyNotTyped(agent, wake.isUrgent)) return false;
    const key = keyOf(agent);
    const onEnter = () => void updateAgent(key, (latest) => afterWake(latest, wake));
    const attempt = { reported: activityOf(agent), waitedMs: performance.now() - dueSince, onEnter };
    return (await typeCue(child, { ...CUEING, cue: wake.cue }, attempt)) !== undefined;
  }

  const paths = () => (agent ? lookouts.paths(agent) : [recordsFolder()]);
  for await (const _ of changes(paths, { stop, rescanMs: 3 * SECOND })) {
    try {
      for (const since = performance.now(); !stop.aborted && (await cue(since)); ) await sleep(RETRY_MS);
    } catch (error) {
      log(describeError(error));
    }
  }
  // A client that was killed has fired no hook.
  const last = agent && readAgent(keyOf(agent));
  if (last) lookouts.look(last, false);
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
  const attending = attend(child, ending.signal, env).catch(() => {});
  const code = await child.ended;
  ending.abort();
  await attending;
  return exitCodeOf(code, stoppedBy);
}
