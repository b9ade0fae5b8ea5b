/** What the view shows of work: each agent's branch, files, claims and locks, and what was lost, left behind or will not merge. */

import { existsSync } from "node:fs";
import { teamOf } from "../agents/place.ts";
import { findAgent, isGone } from "../agents/record.ts";
import { branchOf } from "../base/checkout.ts";
import { counted, few, oneLine } from "../base/display.ts";
import { attempt } from "../base/errors.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { memoized } from "../base/memo.ts";
import { listLocks } from "../locks/list.ts";
import { queueFolder } from "../locks/tickets.ts";
import { isResting, readRoster } from "../watch-hooks/roster.ts";
import { profilesOf } from "../watch-hooks/status.ts";
import { openConflicts } from "../work/early-warning.ts";
import { MAX_PATHSPECS, readStatus } from "../work/git.ts";
import { countUnlanded, LAND_LOCK } from "../work/trunk.ts";
import { stampOfFile } from "../work/versions/copies.ts";
import { listWorkFolders, workFolder } from "../work/versions/log.ts";
import { blameOf, listLosses, ownerOfLoss } from "../work/versions/losses.ts";
import { catchUp } from "../work/versions/observe.ts";
import { listPresents, type Present, readPresent, removedCheckouts } from "../work/versions/present.ts";
import { type Attention, emptySnapshot, resumeAdvice, type Scope, type Snapshot } from "./scope.ts";

/** One command may destroy thousands of files, which must not bury all else. */
const MOST_LOSSES = 20;

/** Notes who stands in a lock's queue, and each checkout's commits that the trunk lacks. */
function addTurns({ facts, waits }: Snapshot, { shown, env, report }: Scope): void {
  const [locks, agents] = [listLocks(), [...shown.values()].map(({ agent }) => agent)];
  const landing = locks.flatMap(({ name, holders }) => (name === LAND_LOCK ? holders.map(({ why }) => why) : []));
  for (const team of new Set(agents.map(teamOf))) {
    const members = agents.filter((agent) => teamOf(agent) === team);
    const checkouts = [...new Map(members.map((agent) => [agent.root, agent])).values()];
    const counts = attempt(report, () => countUnlanded(checkouts)) ?? [];
    for (const { id, name, root } of members) {
      const queued = locks.filter(({ queue }) => queue.some(({ agent }) => agent === id));
      const ahead = counts[checkouts.findIndex((checkout) => checkout.root === root)];
      const isLanding = landing.length > 0 && landing.includes(oneLine(root));
      facts.set(id, { ...facts.get(id), ahead, isLanding, queued: queued.map((lock) => lock.name) });
      for (const { name: lock, team, slots, holders } of queued) {
        const on = holders.map((holder) => holder.agent ?? holder.name);
        const remedy = `${invocation(env)} unlock ${shellWord(lock)}${team ? "" : " --global"} --force`;
        waits.push({ who: id, name, on, needs_one: slots > 1, what: `the lock ${lock}`, remedy });
      }
    }
  }
}

function lostWork(works: string[], { env, report }: Scope): Attention[] {
  // A client removes its own worktrees outside any hook.
  for (const removed of works.flatMap(removedCheckouts)) catchUp(readPresent(removed), env, report);
  const losses = listLosses(works).filter(({ is_quiet }) => !is_quiet);
  const program = losses.length > 0 ? invocation(env) : "";
  const items = losses.slice(0, MOST_LOSSES).map((loss): Attention => {
    const [{ id, path, at }, owner, { by, how }] = [loss, ownerOfLoss(loss), blameOf(loss.calls)];
    const text = `${owner ? `${owner} lost its work in ${path}` : `Work in ${path} was lost`}${by ? ` to ${by}` : ""}: ${how}`;
    const remedy = `Bring it back with: ${program} restore ${id}`;
    return { kind: "lost-work", agent: owner, text, remedy, since: at, loss: { id, path, checkout: loss.place.root } };
  });
  const [latest] = items;
  if (!latest || losses.length === items.length) return items;
  const [text, remedy] = [
    `Work was lost in ${counted(losses.length - items.length, "more file")}`,
    `List them with: ${program} lost`,
  ];
  return [...items, { kind: "lost-work", agent: null, text, remedy, since: latest.since }];
}

/** No hook has seen what a person has committed since. `top` asks again and again, so git runs only when a stamp has changed. */
const stillUncommitted = memoized((question: string) => {
  const [root, paths]: [string, string[]] = JSON.parse(question);
  const { states } = readStatus(root, paths.length > MAX_PATHSPECS ? undefined : paths);
  return paths.filter((path) => (states.get(path)?.kind ?? "ignored") !== "ignored");
});

/** The files in one checkout that agents have left uncommitted, however long ago they ended. */
function leftBehind({ place, files }: Present, scope: Scope): Attention[] {
  const ids = new Set(files.flatMap(({ authors }) => authors.at(-1)?.agent || []));
  return [...ids].flatMap((id) => {
    const agent = findAgent(id);
    if (!agent || !isGone(agent) || !place.git_dir || !existsSync(place.root)) return [];
    const own = files.flatMap(({ path, authors }) => (authors.at(-1)?.agent === id ? path : []));
    const stamps = [`${place.git_dir}/index`, ...own.map((path) => `${place.root}/${path}`)].map(stampOfFile);
    const paths = stillUncommitted(JSON.stringify([place.root, own, stamps]));
    if (paths.length === 0) return [];
    const text = `${agent.name} has ended, and left uncommitted in ${place.root}: ${few(paths, 3)}`;
    const remedy = `${resumeAdvice(agent, scope)}Otherwise, commit or discard them`;
    return { kind: "abandoned", agent: agent.name, text, remedy, since: Math.max(agent.seen_at, agent.phase_at) };
  });
}

async function conflictsAmong({ facts }: Snapshot, { shown, env }: Scope): Promise<Attention[]> {
  const agents = [...shown.values()].map(({ agent }) => agent);
  const conflicts = await openConflicts(agents, ({ id }) => facts.get(id)?.edited ?? []);
  return conflicts.map(({ path, pair: [one, other], at }) => {
    const text = `The changes of ${one.name} and ${other.name} to ${path} will not merge`;
    return {
      kind: "conflict",
      agent: one.name,
      text,
      remedy: `See the lines with: ${invocation(env)} conflicts`,
      since: at,
    };
  });
}

export async function workSnapshot(scope: Scope): Promise<Snapshot> {
  const { env, place, shown, elsewhere, report } = scope;
  const snapshot = emptySnapshot([queueFolder()]);
  const { facts, strangers, attention } = snapshot;
  const live = [...shown.values()].flatMap(({ agent, state }) => (state === "ended" ? [] : agent));
  const sessions = readRoster([...live, ...elsewhere]).filter((one) => !place || teamOf(one.place) === teamOf(place));
  for (const profile of profilesOf(sessions, env, report)) {
    const { id, name, host: client, seen_at: since, branch, doing, edited, claims, locks, pending: unread } = profile;
    const state = isResting(profile) ? "idle" : "working";
    if (!profile.agent) strangers.push({ id, name, client, state, since, checkout: profile.place.root });
    facts.set(id, { branch, doing, edited, claims: claims.map(({ glob }) => glob), locks, unread });
  }
  for (const { id, agent } of shown.values())
    if (agent.git_dir && !facts.has(id)) facts.set(id, { branch: branchOf(agent.git_dir) });
  attempt(report, () => addTurns(snapshot, scope));

  const works = place ? [workFolder(place)] : listWorkFolders();
  const presents = attempt(report, () => works.flatMap((work) => listPresents(work))) ?? [];
  attention.push(
    ...(attempt(report, () => lostWork(works, scope)) ?? []),
    ...presents.flatMap((present) => attempt(report, () => leftBehind(present, scope)) ?? []),
    ...((await attempt(report, () => conflictsAmong(snapshot, scope))) ?? []),
  );
  return snapshot;
}
