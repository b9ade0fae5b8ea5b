/** What a queued task still waits for. A task is finished once it is done and its work is where the next agent will have it. */

import { join } from "node:path";
import type { Agent } from "../../agents/record.ts";
import { linkStatAt } from "../../base/files.ts";
import { askedUntilChanged, memoized } from "../../base/memo.ts";
import { SECOND } from "../../base/time.ts";
import { lastAgentOf } from "../../chute/agents/sessions.ts";
import { ANY } from "../../chute/mail/inbox.ts";
import type { Pool } from "../../chute/pool/pool.ts";
import { listTasks, type Task, tasksAskedBy } from "../../chute/tasks/task.ts";
import { readCommitLog } from "../../work/commit-log.ts";
import { gitList, uncommittedIn } from "../../work/git.ts";
import { trunkTipOf } from "../../work/trunk.ts";
import { isRemovedCheckout, readPresent } from "../../work/versions/present.ts";

/** How long a waiter or `top` goes by what git said, unless the trunk moves. */
const TRUSTED_MS = 15 * SECOND;
/** The states in which a task will not be done unless someone acts. */
const STUCK = ["cancelled", "abandoned", "stalled"];

interface Obstacle {
  /** The task that must be finished first. */
  earlier: Task;
  /** Set if that is done, and this agent's checkout still has its work. */
  unlandedIn?: Agent;
}

/** Whether the checkout of `agent` has work that was written for `task` and that the trunk lacks. */
function askGit({ ask, since }: Task, agent: Agent, trunk: string): boolean {
  const [from, until] = [Date.parse(ask.handed_at ?? ask.sent_at), Date.parse(since) + SECOND];
  const isDuring = (time: number) => time > from - SECOND && time < until;
  const isThere = !isRemovedCheckout(agent);
  const folder = isThere ? agent.root : (agent.repository ?? "");
  // A rebase gives a commit another id, and keeps when it was written and its subject.
  const written = (...choice: string[]) =>
    gitList(folder, ["log", "-z", "--no-show-signature", "--format=%H %at %s", ...choice, "--"], { okCode: 128 })
      .map((line) => ({ id: line.slice(0, line.indexOf(" ")), mark: line.slice(line.indexOf(" ") + 1) }))
      .filter(({ mark }) => isDuring(Number.parseInt(mark, 10) * SECOND));
  const marksOf = (...choice: string[]) => written(...choice).map(({ mark }) => mark);
  const outside = written("--branches", "HEAD", `^${trunk}`);
  if (outside.length > 0) {
    const madeHere = isThere ? [...marksOf("--walk-reflogs", "HEAD"), ...marksOf("HEAD", `^${trunk}`)] : [];
    const logged = readCommitLog(agent).flatMap((entry) => (entry.agent === agent.id ? entry.id : []));
    const landed = marksOf(`--since=${new Date(from - SECOND).toISOString()}`, trunk);
    const isOwn = ({ id, mark }: (typeof outside)[number]) => madeHere.includes(mark) || logged.includes(id);
    if (outside.some((commit) => isOwn(commit) && !landed.includes(commit.mark))) return true;
  }
  // An agent in a sandbox may be unable to commit.
  const edited = readPresent(agent).files.flatMap(({ path, authors }) =>
    authors.some((author) => author.agent === agent.id) ? path : [],
  );
  const dirty = isThere && edited.length > 0 ? uncommittedIn(agent.root, edited) : [];
  return dirty.some((path) => isDuring(linkStatAt(join(agent.root, path))?.mtimeMs ?? from));
}

function unlandedIn(task: Task): Agent | undefined {
  const agent = lastAgentOf({ pool: task.pool, id: task.assigneeId });
  const trunk = agent && trunkTipOf(agent);
  if (!agent || !trunk) return undefined;
  const signs = [trunk, Math.floor(performance.now() / TRUSTED_MS)];
  return askedUntilChanged(`task ${task.id}`, signs, () => askGit(task, agent, trunk)) ? agent : undefined;
}

/** Gives a function that lists what holds up a queued task, whoever is to do it. `open` are the pool's open tasks. */
export function findObstacles(pool: Pool, open: Task[]): (task: Task) => Obstacle[] {
  const askedBy = memoized((id: string) => tasksAskedBy({ pool, id }, { isAll: true }));
  let all: Task[] | undefined;
  function find(id: string, askerId: string): Task | undefined {
    const isIt = (task: Task) => task.id === id;
    const near = open.find(isIt) ?? askedBy(askerId).find(isIt);
    if (!near) all ??= listTasks(pool, { isAll: true });
    return near ?? all?.find(isIt);
  }
  return ({ ask: { after = [], queued_for = ANY }, askerId }) =>
    after.flatMap((id) => {
      // One that has been pruned was closed long ago.
      const earlier = find(id, askerId);
      if (earlier?.stage !== "done") return earlier ? { earlier } : [];
      const holder = unlandedIn(earlier);
      const isAtHand = holder?.root === lastAgentOf({ pool, id: queued_for })?.root;
      return holder && !isAtHand ? { earlier, unlandedIn: holder } : [];
    });
}

/** What to say of an obstacle to `task` that will not go away by itself. It holds no peer's text. */
export function troubleOf({ id }: Task, { earlier, unlandedIn: holder }: Obstacle, program: string) {
  const about = { agent: earlier.to, since: Date.parse(earlier.since) };
  if (holder) {
    const text = `Task ${id} waits for ${earlier.id}, which ${holder.name} has done but not landed`;
    const remedy = `Land it with: ${program} land ${holder.name} (add --commit MESSAGE for uncommitted work)`;
    return { ...about, kind: "unlanded" as const, text, remedy };
  }
  if (!STUCK.includes(earlier.state)) return undefined;
  const text = `Task ${id} waits for ${earlier.id}, which is ${earlier.state}`;
  const first = earlier.state === "cancelled" ? "Send it anew, after" : `Get ${earlier.id} moving, or give up with`;
  return { ...about, kind: "blocked" as const, text, remedy: `${first}: ${program} cancel ${id}` };
}

/** The troubles of those among a pool's `open` tasks that are queued. */
export function troublesAmong(pool: Pool, open: Task[], program: string) {
  const obstaclesTo = findObstacles(pool, open);
  const queued = open.filter(({ assigneeId }) => assigneeId === ANY);
  return queued.flatMap((task) => obstaclesTo(task).flatMap((obstacle) => troubleOf(task, obstacle, program) ?? []));
}
