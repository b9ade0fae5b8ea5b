/** `resume`: reopens ended sessions by their ids, whoever started them. */

import { existsSync } from "node:fs";
import { type Caller, requireServed, whoAmI } from "../agents/client.ts";
import { findByName } from "../agents/names.ts";
import { notify } from "../agents/notices.ts";
import { type Place, teamAt, teamOf } from "../agents/place.ts";
import {
  type Agent,
  isGone,
  lastSignOf,
  listAgents,
  moveRecord,
  readAgent,
  updateAgent,
  whileEnrolling,
  withNotes,
} from "../agents/record.ts";
import { oneLine, visible } from "../base/display.ts";
import { attempt, eachReporting, Failure } from "../base/errors.ts";
import { replaceJson } from "../base/files.ts";
import { invocation } from "../base/launch.ts";
import { print } from "../base/output.ts";
import { livenessOf, type ProcessTag, processTag } from "../base/processes.ts";
import { MINUTE } from "../base/time.ts";
import { mailboxesOf } from "../chute/agents/sessions.ts";
import { tasksInHand } from "../chute/tasks/task.ts";
import { hostNamed } from "../clients/all.ts";
import { SESSION_ID } from "../clients/event.ts";
import { inspectPane, type PaneAddress, pasteInPane, pressInPane } from "../terminal/tmux.ts";
import { requireRoom, spawnedPath, spawnOf } from "./spawned.ts";
import { awaitJoin, openClient, requireStartable, trustFlags, withTeam } from "./starting.ts";

/** Those that were last seen this close to each other went together, as when a person closes their terminals in turn. */
const SAME_END_MS = 10 * MINUTE;
const CUE =
  "You are resumed. Go on with any open tasks, which crosstalk show ID prints whole; with none, end your turn.";
const PROMPT = `[crosstalk] ${CUE}`;

const folderOf = ({ start_folder, root }: Agent) => start_folder ?? root;

const hasWork = (agent: Agent) => mailboxesOf(agent).flatMap(tasksInHand).length > 0;
/** `stop` ended it, and it left no task open. */
const isDismissed = (agent: Agent) => Object(agent.notes.resume).stopped_run === agent.run && !hasWork(agent);

/** The ended agents that were live when the team last ran. Those that are back still mark when that was. */
function lastTeam(place: Place): Agent[] {
  const isMember = (agent: Agent) =>
    teamOf(agent) === teamOf(place) && !agent.is_headless && hostNamed(agent.host).starting;
  const ended = [...listAgents(), ...listAgents("ended")].filter((agent) => isMember(agent) && isGone(agent));
  const live = teamAt(place);
  const end = Math.max(...ended.map(lastSignOf), ...live.map(({ notes }) => Object(notes.resume).left_at ?? 0));
  const last = ended
    .filter((agent) => end - lastSignOf(agent) < SAME_END_MS)
    .sort((a, b) => lastSignOf(a) - lastSignOf(b));
  // A role comes back once, as its last holder.
  const holders = new Map([...last, ...live].map((agent) => [agent.name, agent]));
  return last.filter(
    (agent) => holders.get(agent.name) === agent && !isDismissed(agent) && existsSync(folderOf(agent)),
  );
}

/** While `resumed_by` lives, the agent's tasks do not count as abandoned. */
function markReturning({ id }: Agent, resumed_by: ProcessTag): void {
  const mark = (agent: Agent) => withNotes({ ...agent, resumed_by }, "resume", { left_at: lastSignOf(agent) });
  whileEnrolling(() => {
    if (!readAgent(id)) moveRecord(id, "recent");
    updateAgent(id, (agent) => (isGone(agent) ? mark(agent) : agent));
  });
}

/** Types the prompt only at an empty prompt, and presses Enter only behind it, so that no dialog is answered. */
async function typePrompt(address: PaneAddress, mark: RegExp): Promise<void> {
  const view = await inspectPane(address)?.view();
  const cells = view?.rows[view.cursor.y] ?? [];
  const before = Array.from({ length: view?.cursor.x ?? 0 }, (_, x) => cells[x]?.text ?? " ").join("");
  if (mark.test(before)) pasteInPane(address, PROMPT);
  else if (before.trimEnd().endsWith(PROMPT.slice(-5))) pressInPane(address, "Enter");
}

/** The agent that `typed` names, marked as on its way back. */
function takeUp(typed: string, caller: Caller, env: NodeJS.ProcessEnv): Agent {
  const agent = findByName(typed, caller.place);
  const refuse = (reason: string) => new Failure(`Cannot resume "${oneLine(typed, 140)}": ${reason}`);
  if (!agent || !SESSION_ID.test(agent.session_id)) throw refuse("no such agent");
  if (!isGone(agent) || livenessOf(agent.resumed_by ?? "") === "alive") throw refuse("it is running already");
  if (!existsSync(folderOf(agent))) throw refuse(`its folder "${folderOf(agent)}" is gone; spawn a new agent`);
  requireStartable(caller, hostNamed(agent.host), agent, env);
  markReturning(agent, processTag());
  return agent;
}

/** Opens the client of `agent`, and gives the wait for its return. */
function reopen(agent: Agent, env: NodeJS.ProcessEnv): () => Promise<void> {
  const [{ name }, host, spawned] = [agent, hostNamed(agent.host), spawnOf(agent, env)];
  if (spawned) requireRoom(agent, name, env);
  const trust = spawned?.worktree ? trustFlags(host, agent, env) : [];
  const args = [...trust, ...(spawned?.args ?? []), ...(host.starting?.resume(agent.session_id, PROMPT) ?? [])];
  const variables = args.includes(PROMPT) ? { CROSSTALK_CUED: "1" } : {};
  const launch = { name, host, args, place: agent, folder: folderOf(agent), variables };
  // A prompt costs a request with the whole history, so a client that can join without one gets it only if there is work.
  if (hasWork(agent) && !host.startsAtPrompt) notify(agent.id, { key: `resumed ${agent.run}`, text: CUE, cue: CUE });
  const pane = openClient(launch, env);
  markReturning(agent, pane.process);
  if (spawned) replaceJson(spawnedPath(agent, `${spawned.name}.json`, env), { ...spawned, agent: agent.id, pane });
  const mark = host.starting?.promptMark;
  return async () => {
    const back = await awaitJoin(launch, pane, env, mark && ((address) => typePrompt(address, mark)));
    if (back.id !== agent.id) {
      updateAgent(agent.id, (latest) => ({ ...latest, resumed_by: undefined }));
      const remedy = `to give that a task of ${name}: ${invocation(env)} reassign ID ${back.name}`;
      throw new Failure(`Cannot resume ${name}: ${host.title} began a new session, which is ${back.name}; ${remedy}`);
    }
    print(visible(`${back.name} (${host.title}) is back in ${back.root}.`));
  };
}

export async function resumeAgents(names: string[], isAll: boolean, env: NodeJS.ProcessEnv): Promise<void> {
  if (isAll === names.length > 0) throw new Failure("Name the agents to resume, or pass --all");
  const caller = whoAmI(undefined, env);
  requireServed(caller);
  const problems: string[] = [];
  const report = (problem: string) => void problems.push(problem);
  const waits = await withTeam(caller, env, () => {
    const typed = isAll ? lastTeam(caller.place).map(({ given_name }) => given_name) : names;
    if (typed.length === 0) print("Nobody is left to resume.");
    // All are marked before any starts, or the first would hear that the others had abandoned its tasks.
    const agents = eachReporting(typed, (name) => takeUp(name, caller, env), report);
    return eachReporting(agents, (agent) => reopen(agent, env), report);
  });
  await Promise.all(waits.map((wait) => attempt(report, wait)));
  if (problems.length > 0) throw new Failure(problems.join("\nerror: "));
}
