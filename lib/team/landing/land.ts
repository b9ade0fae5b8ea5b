/**
 * `land`: puts a worktree's commits on the trunk, in turn and tested.
 *
 * `crosstalk land --reply 5c1f09ab` waits for the repository's lock `land`. `turn.ts` then has the commits copied onto the
 * trunk (`rebase.ts`), brings the worktree there (`moves.ts`), runs the tests and moves the trunk. With the lock
 * given back, this file closes the task, tells those whose work now conflicts, and hands out the tasks that waited.
 */

import { basename } from "node:path";
import { type Caller, forCaller } from "../../agents/client.ts";
import { FRONT_DOOR } from "../../agents/home.ts";
import { noteInJournal } from "../../agents/journal.ts";
import { findByName } from "../../agents/names.ts";
import { notify } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import { teamAt, teamOf, whereIs } from "../../agents/place.ts";
import { type Agent, findAgent, updateAgent } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { afterChange } from "../../agents/wake-limit.ts";
import { currentFolder } from "../../base/checkout.ts";
import { didYouMean, fenced, oneLine, safeJson } from "../../base/display.ts";
import { attempt, Failure } from "../../base/errors.ts";
import { isWritable } from "../../base/files.ts";
import { printJson, printReceipt, warn } from "../../base/output.ts";
import { MINUTE, parseDuration } from "../../base/time.ts";
import { findMailCaller, inboxesOf, type PoolCaller } from "../../chute/agents/identity.ts";
import { choiceFromEnv, findPool } from "../../chute/pool/discovery.ts";
import { isOpen, tasksGivenTo } from "../../chute/tasks/task.ts";
import { findTaker, lockNamed, whileHolding } from "../../locks/taking.ts";
import { warnOfLanding } from "../../work/early-warning.ts";
import { LAND_LOCK, settingOf, trunkOf } from "../../work/trunk.ts";
import { isRemovedCheckout } from "../../work/versions/present.ts";
import { replyTo } from "../letters.ts";
import { advanceQueues } from "../queue/part.ts";
import { type Landing, NotLanded, takeTurn } from "./turn.ts";

const USUAL_LIMIT_MS = 10 * MINUTE;

interface LandFlags {
  test?: string;
  "no-test": boolean;
  timeout?: number;
  onto?: string;
  commit?: string;
  reply?: string;
  json: boolean;
  as?: string;
}

function agentNamed(name: string, { place }: Caller): Agent {
  const agent = findByName(name, place);
  if (agent && teamOf(agent) === teamOf(place)) return agent;
  const known = teamAt(place).map((teammate) => teammate.name);
  throw new Failure(`"${oneLine(name)}" names no agent of this repository${didYouMean(name, known)}`);
}

function requireResting(agent: Agent | undefined, caller: Caller, env: NodeJS.ProcessEnv): void {
  if (!agent || agent.id === caller.agent?.id) return;
  const { state } = trueStateOf(findAgent(agent.id) ?? agent, env);
  if (state !== "working" && state !== "needs-you") return;
  throw new Failure(`${agent.name} is at work in its worktree; wait until it rests, or ask it to land`);
}

function planLanding(name: string | undefined, flags: LandFlags, caller: Caller): Landing {
  const agent = name === undefined ? caller.agent : agentNamed(name, caller);
  const { root, git_dir, repository } = name !== undefined && agent ? agent : whereIs(currentFolder(), agent);
  if (!git_dir || !repository) throw new Failure(`${root} is not in a git repository`);
  const place = { root, git_dir, repository };
  if (isRemovedCheckout(place)) throw new Failure(`the worktree ${root} has been removed`);
  if (![git_dir, repository].every(isWritable)) {
    const line = `${FRONT_DOOR} land ${agent?.name ?? "NAME"} --commit MESSAGE`;
    throw new Failure(`git's folder cannot be written from here, as in a sandbox; ask someone outside it for: ${line}`);
  }

  const trunk = flags.onto ?? trunkOf(place);
  if (!trunk) throw new Failure("the main checkout is on no branch; name the trunk: git config crosstalk.trunk BRANCH");
  if (flags.test !== undefined && flags["no-test"]) throw new Failure("--test and --no-test contradict each other");
  if (flags.commit?.trim() === "") throw new Failure("the message of --commit is empty");
  const test = flags["no-test"] ? undefined : (flags.test ?? settingOf(place, "test"))?.trim();
  if (!test && !flags["no-test"]) {
    throw new Failure("there is no test command. Set one with: git config crosstalk.test 'npm test'; or add --no-test");
  }
  const limitMs = flags.timeout ?? parseDuration(settingOf(place, "testTimeout") ?? `${USUAL_LIMIT_MS}ms`);
  if (!limitMs)
    throw new Failure("the time limit (--timeout, or crosstalk.testTimeout) must be a duration such as 20m");
  return { place, agent, trunk, test, limitMs, message: flags.commit };
}

/** Who is to close the task `id`: the caller, or the agent whose work it is. Nobody, if it is done already. */
function findReplier(id: string, { agent }: Landing, as: string | undefined, env: NodeJS.ProcessEnv) {
  const caller = findMailCaller(as, env);
  for (const replier of [caller, ...(agent ? [{ ...caller, agent, name: agent.name }] : [])]) {
    const given = inboxesOf(replier).flatMap((actor) => tasksGivenTo(actor, { isAll: true }));
    const task = given.find((known) => known.id === id.trim().toLowerCase());
    if (task?.stage === "cancelled") throw new Failure(`task ${task.id} was cancelled, so its work is not wanted`);
    if (task) return isOpen(task) ? replier : undefined;
  }
  throw new Failure(`"${oneLine(id)}" is no task of ${agent?.name ?? caller.name}; see "${FRONT_DOOR} tasks"`);
}

function describeFailure({ message, details: { run } }: NotLanded, reader: Pick<Caller, "shell">): string {
  if (!run) return message;
  return `${message}. The output is in ${run.log}, and ends:\n${forCaller(reader, "the output", run.output)}`;
}

/** Logs a turn that failed, and wakes the agent whose work it was, unless the trouble is in another checkout. */
function tellOfFailure(failure: NotLanded, { agent, place }: Landing, caller: Caller): void {
  const text = `could not land ${agent?.name ?? basename(place.root)}: ${failure.message}`;
  noteInJournal({ kind: "land", agent: caller.name, text, team: teamOf(place) });
  if (!agent || agent.id === caller.agent?.id || (failure.details.root ?? place.root) !== place.root) return;
  const details = fenced("the failure", describeFailure(failure, {}));
  notify(agent.id, {
    text: `${caller.name} could not land your work. Mend this, then land it or say that it is ready:\n${details}`,
    cue: "Your work could not be landed. More follows as context.",
    urgency: URGENCY.ask,
  });
}

async function landInTurn(landing: Landing, flags: LandFlags, caller: Caller, env: NodeJS.ProcessEnv) {
  function check(): PoolCaller | undefined {
    requireResting(landing.agent, caller, env);
    return flags.reply === undefined ? undefined : findReplier(flags.reply, landing, flags.as, env);
  }
  check();
  const lock = lockNamed(caller, LAND_LOCK, false);
  return whileHolding(caller, lock, { why: landing.place.root, slots: 1 }, async (hold) => {
    // Again, since the wait may have been long.
    const replier = check();
    const landed = await takeTurn(landing, hold).catch((error) => {
      if (error instanceof NotLanded) tellOfFailure(error, landing, caller);
      throw error;
    });
    return { ...landed, replier };
  });
}

/** @throws {Failure} Only if the trunk has not moved. */
async function landAndTell(landing: Landing, flags: LandFlags, caller: Caller, env: NodeJS.ProcessEnv): Promise<void> {
  const { place, trunk, agent, test } = landing;
  const { result, commit, paths, trunkRoot, replier } = await landInTurn(landing, flags, caller, env);
  const [whose, short] = [agent?.name ?? basename(place.root), commit.slice(0, 10)];
  const landed = `Landed on ${trunk} as ${short}, ${test ? "with the tests passing" : "untested"}.`;
  const text = result === "landed" ? landed : `Nothing to land: ${trunk} has it all, at ${short}.`;
  const note = { kind: "land", agent: caller.name, text: `${whose}: ${text}`, team: teamOf(place) };
  if (result === "landed") noteInJournal(note);
  // No hook sees the commit that is made here, and the limit on wakes must.
  if (result === "landed" && agent) attempt(warn, () => updateAgent(agent.id, afterChange));

  const plain = { working: false, blocked: false };
  const sent = replier && (await attempt(warn, () => replyTo(replier, flags.reply ?? "", text, plain, env)));
  sent?.warnings.forEach(warn);
  const report = sent ? `${text} Task ${flags.reply} is closed.` : text;
  printReceipt(flags.json ? safeJson({ result, commit, files: [] }, 2) : report);

  const team = teamAt(place);
  const siblings = team.filter(({ root }) => root !== place.root && root !== trunkRoot);
  if (paths.length > 0 && siblings.length > 0)
    await attempt(warn, () => warnOfLanding(agent?.name ?? caller.name, siblings, trunk, paths));
  await attempt(warn, () => advanceQueues([findPool(choiceFromEnv(env), place.root)], true, env));
}

export async function land(name: string | undefined, flags: LandFlags, env: NodeJS.ProcessEnv): Promise<void> {
  const caller = findTaker(flags.as, env, true);
  try {
    await landAndTell(planLanding(name, flags, caller), flags, caller, env);
  } catch (error) {
    if (!(error instanceof Failure) || error.exitCode !== 1) throw error;
    const failure = error instanceof NotLanded ? error : new NotLanded("refused", error.message);
    const { result, message: reason, details } = failure;
    const run = { output: details.run?.output, log: details.run?.log };
    if (flags.json) printJson({ result, commit: null, files: details.files ?? [], reason, ...run });
    throw new Failure(`Cannot land: ${describeFailure(failure, caller)}`);
  }
}
