/** `stop`: ends clients, and tidies away what `spawn` made for them. */

import { findByName } from "../agents/names.ts";
import type { Place } from "../agents/place.ts";
import { type Agent, isGone, updateAgent, withNotes } from "../agents/record.ts";
import { comesTrue } from "../base/children.ts";
import { oneLine, visible } from "../base/display.ts";
import { attempt, Failure, succeeds } from "../base/errors.ts";
import { isPresent, removeFile } from "../base/files.ts";
import { invocation } from "../base/launch.ts";
import { print } from "../base/output.ts";
import { livenessOf, type ProcessTag, pidOf } from "../base/processes.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { findMailCaller, type PoolCaller, senderIn } from "../chute/agents/identity.ts";
import { lastAgentOf, mailboxesOf } from "../chute/agents/sessions.ts";
import { sendMessage } from "../chute/exchange/send.ts";
import { tasksSeenBy, withdraw } from "../chute/exchange/tasks.ts";
import { abandonmentText, handingOn } from "../chute/tasks/standstill.ts";
import { listTasks } from "../chute/tasks/task.ts";
import { hostNamed } from "../clients/all.ts";
import { closePane } from "../terminal/tmux.ts";
import { isAgentOf, listSpawned, type Spawned, spawnedPath, spawnOf } from "./spawned.ts";
import { addressOf, withTeam } from "./starting.ts";
import { removeWorktree, whyKept } from "./worktrees.ts";

const GRACE_MS = 5 * SECOND;

async function endProcesses(tags: ProcessTag[]): Promise<void> {
  const living = () => [...new Set(tags)].filter((tag) => livenessOf(tag) === "alive");
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    for (const tag of living()) succeeds(["ESRCH"], () => process.kill(pidOf(tag), signal));
    if (await comesTrue(() => living().length === 0, GRACE_MS)) return;
  }
  throw new Failure(`Cannot end process ${living().map(pidOf).join(", ")}`);
}

/** Askers that are agents hear of it from their own waiters, as after any end. */
async function tellAskers(caller: PoolCaller, agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  const program = invocation(env);
  for (const { pool, id } of mailboxesOf(agent)) {
    for (const task of listTasks(pool).filter(({ assigneeId, ask }) => assigneeId === id || ask.queued_for === id)) {
      const held =
        task.ask.queued_for === id
          ? `Task ${task.id} is still queued for ${agent.name}. ${handingOn(task.id, program)}`
          : `Task ${task.id} goes back to the queue.`;
      const body = task.state === "queued" ? held : abandonmentText(task, program);
      print(body);
      if (task.from === caller.name || lastAgentOf({ pool, id: task.askerId })) continue;
      await sendMessage(senderIn(pool, caller), { to: task.askerId, body }, env);
    }
  }
}

/** For an agent that never joined. `cancel` would leave word of it for the next agent of that name. */
async function withdrawTask(caller: PoolCaller, id: string | undefined, env: NodeJS.ProcessEnv): Promise<void> {
  const task = tasksSeenBy(caller, false).find((open) => open.id === id && open.stage === "unread");
  if (!task) return;
  const body = `Task ${id} is cancelled: ${task.to} was stopped before it had joined.`;
  if (task.from !== caller.name) await sendMessage(senderIn(task.pool, caller), { to: task.askerId, body }, env);
  withdraw(task, { ...task.ask, cancelled_at: timestamp() });
  print(body);
}

/** Ends the client of the agent called `typed`, and gives what `spawn` made for it. */
async function stopAgent(caller: PoolCaller, typed: string, env: NodeJS.ProcessEnv) {
  const found = findByName(typed, caller.place);
  const named = listSpawned(caller.place, env).find(({ name }) => name === typed.trim().toLowerCase());
  const live = found && !isGone(found) ? found : undefined;
  // A client at a dialog has no agent yet, and the one that is found only had its name before.
  const agent = live ?? (named && found && !isAgentOf(named, found) ? undefined : found);
  const spawned = agent ? spawnOf(agent, env) : named;
  const name = agent?.name ?? spawned?.name;
  const refuse = (reason: string) => new Failure(`Cannot stop "${oneLine(typed, 140)}": ${reason}`);
  if (!name) throw refuse("no such agent");
  if (caller.shell && spawned?.by !== caller.agent?.id) throw refuse("an agent may stop only those that it spawned");
  if (live && (live.is_shared || !hostNamed(live.host).starting || livenessOf(live.client) !== "alive")) {
    throw refuse("its process is shared with other sessions, or cannot be seen; end it in its own terminal");
  }

  if (live) updateAgent(live.id, (latest) => withNotes(latest, "resume", { stopped_run: latest.run }));
  await endProcesses([live?.client, spawned?.pane.process].flatMap((tag) => tag ?? []));
  if (spawned) closePane(addressOf(spawned.pane, env), pidOf(spawned.pane.process));
  print(live || !agent ? `${name} is stopped.` : `${name} had ended already.`);
  if (!agent) await withdrawTask(caller, spawned?.task, env);
  return { agent, spawned };
}

function tidy(place: Place, { name, worktree }: Spawned, env: NodeJS.ProcessEnv): void {
  if (!worktree || !isPresent(spawnedPath(place, `${name}.json`, env))) return;
  const [what, reason] = [`${worktree.root} and the branch ${worktree.branch}`, whyKept(place, worktree)];
  if (reason) return void print(visible(`Kept ${what}: ${reason}.`));
  removeWorktree(place, worktree);
  removeFile(spawnedPath(place, `${name}.json`, env));
  print(visible(`Removed ${what}.`));
}

export async function stopAgents(names: string[], env: NodeJS.ProcessEnv): Promise<void> {
  const caller = findMailCaller(undefined, env);
  const problems: string[] = [];
  const report = (problem: string) => void problems.push(problem);
  await withTeam(caller, env, async () => {
    // All end first, since one of them may be in another's worktree.
    const stops = [...new Set(names)].map((name) => attempt(report, () => stopAgent(caller, name, env)));
    for (const { agent, spawned } of (await Promise.all(stops)).flatMap((stopped) => stopped ?? [])) {
      if (spawned) attempt(report, () => tidy(agent ?? caller.place, spawned, env));
      // Last, since only an agent whose folder is kept can be resumed.
      if (agent) await attempt(report, () => tellAskers(caller, agent, env));
    }
  });
  if (problems.length > 0) throw new Failure(problems.join("\nerror: "));
}
