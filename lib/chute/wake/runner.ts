/** `chute run`: a client on a terminal of our own, registered for as long as it runs, and cued when it has mail. */

import { basename } from "node:path";
import { isatty } from "node:tty";
import { currentFolder } from "../../base/checkout.ts";
import { runAttached } from "../../base/children.ts";
import { attempt, describeError, Failure } from "../../base/errors.ts";
import { removeFile } from "../../base/files.ts";
import { selfCommand } from "../../base/launch.ts";
import type { Lock } from "../../base/lock.ts";
import { processTag } from "../../base/processes.ts";
import { schema } from "../../base/schema.ts";
import { timestamp } from "../../base/time.ts";
import { runOnPty } from "../../terminal/pty.ts";
import type { CueOptions } from "../../terminal/typing.ts";
import { contextualIds, type IdentityChoice, isReserved } from "../agents/identity.ts";
import { markOffline, NEVER, presenceKeeper, takeRole } from "../agents/presence.ts";
import {
  actorFlags,
  actorVariables,
  enrol,
  isOnThisHost,
  RUNNER_METHOD,
  readUsableRegistration,
  wakeLog,
} from "../agents/registration.ts";
import { type Actor, liveSessionOf, PART_NAME } from "../agents/sessions.ts";
import { wrapperNamed } from "../pool/choices.ts";
import { versionForNewcomer } from "../pool/dialect.ts";
import { checkedId, type Pool, stateFile } from "../pool/pool.ts";
import { type CueRecord, cueFile, NO_CUES } from "./hold.ts";
import { callRunner, listen, socketPath, TARGET_PREFIX } from "./runner-socket.ts";
import { typeForMail } from "./typist.ts";

interface Launch extends IdentityChoice {
  words: string[];
  cueing: CueOptions;
  /** How often `runner.json` records a poll. */
  interval: number;
}

/** What a runner says of itself, for agentchute. We read it only to mark it offline. */
const runnerFile = stateFile(
  "runner.json",
  schema((z) => z.looseObject({})),
);

/** Locks `id` for this runner, unless a session or a runner, ours or agentchute's, has it. */
async function lockId(pool: Pool, id: string, isChosenByUs: boolean): Promise<Lock | undefined> {
  const agent = readUsableRegistration(pool, id);
  const hadRunner = agent?.wakeMethod === RUNNER_METHOD && isOnThisHost(agent);
  const isTaken = hadRunner ? !(await callRunner(agent.wakeTarget)) : agent && isChosenByUs && isReserved(agent);
  return isTaken || liveSessionOf(pool, id) ? undefined : takeRole({ pool, id }, "runner");
}

async function lockFreeId(pool: Pool, { as, vendor, words }: Launch): Promise<{ id: string; lock: Lock }> {
  const wrapper = wrapperNamed(vendor) ?? wrapperNamed(basename(words[0] ?? ""));
  for (const id of as ? [checkedId(as)] : wrapper ? contextualIds(wrapper, currentFolder()) : []) {
    const lock = await lockId(pool, id, !as);
    if (lock) return { id, lock };
  }
  if (as) throw new Failure(`Cannot run as "${as}": that agent is already running; choose another id with --as`);
  throw new Failure(`Cannot tell which agent "${words[0]}" is: pass --as ID and --vendor NAME`);
}

/** Records that the runner of `actor` has ended, and lets go of its `lock`. A failure must not hide the client's exit status. */
function signOff(actor: Actor, lock: Lock): void {
  attempt(wakeLog(actor), () => {
    const state = runnerFile.read(actor);
    if (state) runnerFile.write(actor, { ...state, pending_wake: false, status: "offline" });
    markOffline(actor.pool, actor.id);
    removeFile(socketPath(actor.pool, actor.id));
  });
  lock.release();
}

/** Does for a runner that was killed what it would have done itself, unless another has taken its place. */
export function signOffKilledRunner({ pool, id }: Actor): void {
  const lock = readUsableRegistration(pool, id)?.wakeMethod === RUNNER_METHOD && takeRole({ pool, id }, "runner");
  if (lock) signOff({ pool, id }, lock);
}

/** Gives the function that keeps the agent present and `runner.json` current. */
function reporter(actor: Actor, child_pid: number, socket_path: string, intervalMs: number) {
  const keepPresent = presenceKeeper(actor.pool, actor.id);
  const own = { agent_id: actor.id, runner_pid: process.pid, child_pid, socket_path, started_at: timestamp() };
  let [polledAt, written] = [0, ""];
  return ({ typed_at, held }: CueRecord) => {
    keepPresent();
    if (Math.abs(Date.now() - polledAt) >= intervalMs) polledAt = Date.now();
    const times = { last_poll: timestamp(polledAt), last_injection: typed_at ? timestamp(typed_at) : NEVER };
    const state = { ...own, ...times, pending_wake: held !== undefined, status: "active" };
    if (JSON.stringify(state) !== written) runnerFile.write(actor, state);
    written = JSON.stringify(state);
  };
}

/** Runs the client to its end, and gives its exit code, or 128 plus the signal that ended it or us. */
export async function runWrapper(pool: Pool, launch: Launch, outer: NodeJS.ProcessEnv): Promise<number> {
  const [program = ""] = launch.words;
  const envAs = (id?: string) => ({ ...outer, ...actorVariables(pool, id), AGENTCHUTE_RUNNER: "1" });
  // With no terminal there is nothing to type into, and the client must see its pipes as they are.
  if (!isatty(0) || !isatty(1)) return runAttached(launch.words, envAs(launch.as));
  if (!globalThis.Bun) throw new Failure("Cannot open a terminal under Node: use the chute binary, or Bun");
  if (!Bun.which(program)) throw new Failure(`Cannot start "${program}": no such program`);

  const { id, lock } = await lockFreeId(pool, launch);
  const [actor, socket, env] = [{ pool, id }, socketPath(pool, id), { ...envAs(id), CROSSTALK_TYPIST: processTag() }];
  const [wrapper, log] = [wrapperNamed(basename(program)), wakeLog(actor)];
  const words = (wrapper?.name === basename(program) && wrapper.inOwnProcess?.(launch.words, env)) || launch.words;
  try {
    const vendor = launch.vendor ?? wrapper?.vendor;
    const wake = { wakeMethod: RUNNER_METHOD, wakeTarget: TARGET_PREFIX + socket };
    enrol(pool, id, { version: versionForNewcomer(pool, env), vendor, workingRepos: [pool.controlRepo], wake });
    cueFile.write(actor, NO_CUES);
    const afterKill = [...selfCommand(PART_NAME), "run-ended", ...actorFlags(pool, id)];
    return await runOnPty(words, env, afterKill, (terminal, ended, pid) =>
      attempt(log, async () => {
        const report = reporter(actor, pid, socket, launch.interval);
        attempt(log, () => report(NO_CUES));
        await listen(socket).catch((error) => log(`${describeError(error)}; mail is still noticed without the socket`));
        await typeForMail(actor, terminal, launch.cueing, ended, (record) => {
          lock.confirm();
          report(record);
          return true;
        });
      }),
    );
  } finally {
    signOff(actor, lock);
  }
}
