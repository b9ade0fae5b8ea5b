/** `chute run`: a client on a terminal of our own, registered for as long as it runs, and cued when it has mail. */

import { basename, join } from "node:path";
import { isatty } from "node:tty";
import { typeCues } from "../../agents/typist.ts";
import { currentFolder } from "../../base/checkout.ts";
import { exitCodeOf, runAttached, STOP_SIGNALS } from "../../base/children.ts";
import { attempt, describeError, Failure } from "../../base/errors.ts";
import { readDisposableJson, removeFile, replaceJson } from "../../base/files.ts";
import { selfCommand } from "../../base/launch.ts";
import type { Lock } from "../../base/lock.ts";
import { processTag } from "../../base/processes.ts";
import { type Parsed, schema } from "../../base/schema.ts";
import { timestamp } from "../../base/time.ts";
import { HOSTS } from "../../clients/all.ts";
import { type PtyChild, startOnPty } from "../../terminal/pty.ts";
import type { CueOptions } from "../../terminal/typing.ts";
import { contextualId, type IdentityChoice, isReserved } from "../agents/identity.ts";
import { lockWriter, markOffline, presenceKeeper } from "../agents/presence.ts";
import {
  actorFlags,
  enrol,
  isOnThisHost,
  logWakeProblem,
  RUNNER_METHOD,
  readUsableRegistration,
} from "../agents/registration.ts";
import { liveSessionOf, PART_NAME } from "../agents/sessions.ts";
import { wrapperNamed } from "../pool/choices.ts";
import { versionForNewcomer } from "../pool/dialect.ts";
import { checkedId, type Pool, stateDir } from "../pool/pool.ts";
import { NO_CUES, readCueRecord, writeCueRecord } from "./hold.ts";
import { callRunner, listen, socketPath, targetOf } from "./runner-socket.ts";
import { mailTyping } from "./typist.ts";

interface Launch extends IdentityChoice {
  words: string[];
  cueing: CueOptions;
  intervalMs: number;
}

/** Locks `id` for this runner, unless a session or a runner, ours or agentchute's, has it. */
async function lockId(pool: Pool, id: string, isChosenByUs: boolean): Promise<Lock | undefined> {
  const agent = readUsableRegistration(pool, id);
  if (agent?.wakeMethod === RUNNER_METHOD && isOnThisHost(agent)) {
    const problem = await callRunner(agent.wakeTarget);
    if (!problem) return undefined;
  } else if (agent && isChosenByUs && isReserved(agent)) {
    return undefined;
  }
  return liveSessionOf(pool, id) ? undefined : lockWriter(pool, id, "runner");
}

async function lockFreeId(pool: Pool, { as, vendor, words }: Launch): Promise<{ id: string; lock: Lock }> {
  if (as) {
    const lock = await lockId(pool, checkedId(as), false);
    if (lock) return { id: as, lock };
    throw new Failure(`Cannot run as "${as}": that agent is already running; choose another id with --as`);
  }
  const wrapper = wrapperNamed(vendor) ?? wrapperNamed(basename(words[0] ?? ""));
  if (!wrapper) throw new Failure(`Cannot tell which agent "${words[0]}" is: pass --as ID and --vendor NAME`);
  for (const tried = new Set<string>(); ; ) {
    const id = contextualId(wrapper, currentFolder(), (candidate) => tried.has(candidate));
    const lock = await lockId(pool, id, true);
    if (lock) return { id, lock };
    tried.add(id);
  }
}

/** Records that the runner of `id` has ended. The caller holds its lock. */
function signOff(pool: Pool, id: string): void {
  const state = readRunnerState(pool, id);
  if (state) writeRunnerState(pool, { ...state, pending_wake: false, status: "offline" });
  markOffline(pool, id);
}

/** Does for a runner that was killed what it would have done itself, unless another has taken its place. */
export function signOffKilledRunner(pool: Pool, id: string): void {
  const lock = readUsableRegistration(pool, id)?.wakeMethod === RUNNER_METHOD && lockWriter(pool, id, "runner");
  if (!lock) return;
  removeFile(socketPath(pool, id));
  signOff(pool, id);
  lock.release();
}

/** Cues `child` and keeps `runner.json` current until `stop`. No failure here may cost the person their session. */
async function supervise(
  pool: Pool,
  state: RunnerState,
  child: PtyChild,
  launch: Launch,
  lock: Lock,
  stop: AbortSignal,
) {
  const id = state.agent_id;

  const keepPresent = presenceKeeper(pool, id);

  let polledAt = 0;
  let written = "";
  function report(): boolean {
    lock.confirm();
    keepPresent();
    if (Math.abs(Date.now() - polledAt) >= launch.intervalMs) polledAt = Date.now();
    const { typed_at, held } = readCueRecord(pool, id);
    const times = { last_poll: timestamp(polledAt), last_injection: typed_at ? timestamp(typed_at) : NEVER };
    const next = { ...state, ...times, pending_wake: held !== undefined };
    if (JSON.stringify(next) !== written) writeRunnerState(pool, next);
    written = JSON.stringify(next);
    return true;
  }

  await typeCues(mailTyping({ pool, id }, child, launch.cueing, report), stop);
}

async function runEnrolled(
  pool: Pool,
  id: string,
  lock: Lock,
  launch: Launch,
  env: NodeJS.ProcessEnv,
): Promise<number> {
  let child: PtyChild | undefined;
  let stoppedBy: NodeJS.Signals | null = null;
  function stop(signal: NodeJS.Signals): void {
    stoppedBy ??= signal;
    child?.stop(signal);
  }
  const host = HOSTS.find(({ name }) => name === basename(launch.words[0] ?? ""));
  const words = host?.inOwnProcess?.(launch.words, env) ?? launch.words;
  for (const signal of STOP_SIGNALS) process.on(signal, () => stop(signal));

  // The inbox is watched, so `wake` and `status` ask for nothing that is not already under way.
  const path = socketPath(pool, id);
  const closeSocket = await listen(path, (request) => request === "shutdown" && stop("SIGTERM")).catch((error) =>
    logWakeProblem(pool, id, `${describeError(error)}; mail is still noticed without the socket`),
  );
  let isEnrolled = false;
  try {
    const vendor = launch.vendor ?? wrapperNamed(basename(words[0] ?? ""))?.vendor;
    const wake = () => ({ wakeMethod: RUNNER_METHOD, wakeTarget: targetOf(path) });
    enrol(pool, id, { version: versionForNewcomer(pool, env), vendor, workingRepos: [pool.controlRepo], wake });
    isEnrolled = true;
    writeCueRecord(pool, id, NO_CUES);
    child = startOnPty(words, { ...env, AGENTCHUTE_AGENT_ID: id, CROSSTALK_TYPIST: processTag() }, [
      ...selfCommand(PART_NAME),
      "run-ended",
      ...actorFlags(pool, id),
    ]);
    if (stoppedBy) child.stop(stoppedBy);

    const state: RunnerState = {
      agent_id: id,
      runner_pid: process.pid,
      child_pid: child.pid,
      socket_path: path,
      started_at: timestamp(),
      last_poll: NEVER,
      last_injection: NEVER,
      pending_wake: false,
      status: "active",
    };
    const [started, ending] = [child, new AbortController()];
    void attempt(
      (problem) => logWakeProblem(pool, id, problem),
      () => supervise(pool, state, started, launch, lock, ending.signal),
    );
    const code = await child.ended;
    ending.abort();
    return exitCodeOf(code, stoppedBy);
  } finally {
    try {
      closeSocket?.();
      if (isEnrolled) signOff(pool, id);
    } catch (error) {
      // The client's own exit status matters more.
      logWakeProblem(pool, id, describeError(error));
    }
  }
}

/** Runs the client to its end, and gives its exit code, or 128 plus the signal that ended it or us. */
export async function runWrapper(pool: Pool, launch: Launch, env: NodeJS.ProcessEnv): Promise<number> {
  const place = { AGENTCHUTE_CONTROL_REPO: pool.controlRepo, AGENTCHUTE_LOOP_DIR: pool.loopDir };
  const childEnv = { ...env, ...place, AGENTCHUTE_RUNNER: "1", ...(launch.as && { AGENTCHUTE_AGENT_ID: launch.as }) };
  // With no terminal there is nothing to type into, and the client must see its pipes as they are.
  if (!isatty(0) || !isatty(1)) return runAttached(launch.words, childEnv);
  if (!globalThis.Bun)
    throw new Failure("Cannot open a terminal under Node: use the chute binary, or run this with Bun");
  const [program = ""] = launch.words;
  if (!Bun.which(program)) throw new Failure(`Cannot start "${program}": no such program`);
  const { id, lock } = await lockFreeId(pool, launch);
  try {
    return await runEnrolled(pool, id, lock, launch, childEnv);
  } finally {
    lock.release();
  }
}

// `state/<id>/runner.json`: what an agent's runner says of itself.

const NEVER = "0001-01-01T00:00:00Z";

const stateSchema = schema((z) =>
  z.looseObject({
    agent_id: z.string(),
    runner_pid: z.number(),
    child_pid: z.number(),
    socket_path: z.string(),
    started_at: z.string(),
    last_poll: z.string(),
    last_injection: z.string(),
    pending_wake: z.boolean(),
    status: z.enum(["active", "offline"]),
  }),
);
type RunnerState = Parsed<typeof stateSchema>;

const statePath = (pool: Pool, id: string) => join(stateDir(pool, id), "runner.json");

function readRunnerState(pool: Pool, id: string): RunnerState | undefined {
  return readDisposableJson(statePath(pool, id), stateSchema);
}

function writeRunnerState(pool: Pool, state: RunnerState): void {
  replaceJson(statePath(pool, state.agent_id), state);
}
