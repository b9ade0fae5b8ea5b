/** What the view shows of work: each agent's branch, files, claims and locks, and what was lost, left behind or will not merge. */

import { existsSync } from "node:fs";
import { teamOf } from "../agents/place.ts";
import { findAgent, isGone, lastSignOf } from "../agents/record.ts";
import { branchOf } from "../base/checkout.ts";
import { counted, few, oneLine } from "../base/display.ts";
import { attempt } from "../base/errors.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { askedUntilChanged } from "../base/memo.ts";
import { listLocks } from "../locks/list.ts";
import { readRoster } from "../watch-hooks/roster.ts";
import { isResting, profilesOf } from "../watch-hooks/status.ts";
import { openConflicts } from "../work/early-warning.ts";
import { uncommittedIn } from "../work/git.ts";
import { countUnlanded, LAND_LOCK } from "../work/trunk.ts";
import { stampOfFile } from "../work/versions/copies.ts";
import { listWorkFolders, workFolder } from "../work/versions/log.ts";
import { blameOf, listLosses, ownerOfLoss } from "../work/versions/losses.ts";
import { catchUp } from "../work/versions/observe.ts";
import { listPresents, type Present, readPresent, removedCheckouts } from "../work/versions/present.ts";
import { agentsIn, flagger, newRow, type Overview, resumeAdvice } from "./overview.ts";

/** One command may destroy thousands of files, which must not bury all else. */
const MOST_LOSSES = 20;

/** Adds what each live session holds, and a row for each that runs under multi-agent-watch. */
function addSessions({ env, place, rows, elsewhere, report }: Overview): void {
  const live = agentsIn(rows.filter(({ state }) => state !== "ended"));
  const sessions = readRoster([...live, ...elsewhere]).filter((one) => !place || teamOf(one.place) === teamOf(place));
  for (const profile of profilesOf(sessions, env, report)) {
    const { id, name, host: client, seen_at: since, branch, doing, edited, claims, locks, pending: unread } = profile;
    const state = isResting(profile) ? "idle" : "working";
    if (!profile.agent) rows.push(newRow({ id, name, client, state, since, checkout: profile.place.root }));
    const row = rows.find((one) => one.id === id);
    if (row) Object.assign(row, { branch, doing, edited, claims: claims.map(({ glob }) => glob), locks, unread });
  }
  for (const row of rows) if (row.agent?.git_dir) row.branch ??= branchOf(row.agent.git_dir);
}

/** Notes who stands in a lock's queue, and who is landing. */
function addTurns({ rows, waits, env }: Overview): void {
  for (const { name: lock, team, slots, holders, queue } of listLocks()) {
    const on = holders.map((holder) => holder.agent ?? holder.name);
    const remedy = `${invocation(env)} unlock ${shellWord(lock)}${team ? "" : " --global"} --force`;
    for (const row of rows) {
      row.isLanding ||= lock === LAND_LOCK && holders.some(({ why }) => why === oneLine(row.checkout));
      if (!queue.some(({ agent }) => agent === row.id)) continue;
      row.queued.push(lock);
      waits.push({ who: row.id, name: row.name, on, needs_one: slots > 1, what: `the lock ${lock}`, remedy });
    }
  }
}

function addUnlanded({ rows, report }: Overview): void {
  const checkouts = [...new Map(agentsIn(rows).map((agent) => [agent.root, agent])).values()];
  for (const team of new Set(checkouts.map(teamOf))) {
    const places = checkouts.filter((place) => teamOf(place) === team);
    for (const [at, ahead] of attempt(report, () => countUnlanded(places).entries()) ?? [])
      for (const row of rows) if (row.agent?.root === places[at]?.root) row.ahead = ahead;
  }
}

function worksOf({ place }: Overview): string[] {
  return place ? [workFolder(place)] : listWorkFolders();
}

function flagLosses(overview: Overview): void {
  const [{ env, report, attention }, works] = [overview, worksOf(overview)];
  // A client removes its own worktrees outside any hook.
  for (const removed of works.flatMap(removedCheckouts)) catchUp(readPresent(removed), env, report);
  const losses = listLosses(works).filter(({ is_quiet }) => !is_quiet);
  for (const loss of losses.slice(0, MOST_LOSSES)) {
    const { id, path, at: since, place } = loss;
    const agent = ownerOfLoss(loss);
    const { by, how } = blameOf(loss.calls);
    const text = `${agent ? `${agent} lost its work in ${path}` : `Work in ${path} was lost`}${by ? ` to ${by}` : ""}: ${how}`;
    const remedy = `Bring it back with: ${invocation(env)} restore ${id}`;
    attention.push({ kind: "lost-work", agent, text, remedy, since, loss: { id, path, checkout: place.root } });
  }
  if (losses.length <= MOST_LOSSES) return;
  const text = `Work was lost in ${counted(losses.length - MOST_LOSSES, "more file")}`;
  flagger(overview, null, losses[0]?.at ?? 0)("lost-work", text, `List them with: ${invocation(env)} lost`);
}

/** The files in one checkout that agents have left uncommitted, however long ago they ended. */
function flagLeftBehind(overview: Overview, { place, files }: Present): void {
  for (const id of new Set(files.flatMap(({ authors }) => authors.at(-1)?.agent || []))) {
    const agent = findAgent(id);
    if (!agent || !isGone(agent) || !place.git_dir || !existsSync(place.root)) continue;
    const own = files.flatMap(({ path, authors }) => (authors.at(-1)?.agent === id ? path : []));
    const stamps = [`${place.git_dir}/index`, ...own.map((path) => `${place.root}/${path}`)].map(stampOfFile);
    // No hook has seen what a person has committed since.
    const paths = askedUntilChanged(`left ${id} ${place.root}`, [own, stamps], () => uncommittedIn(place.root, own));
    if (paths.length === 0) continue;
    const text = `${agent.name} has ended, and left uncommitted in ${place.root}: ${few(paths, 3)}`;
    const flag = flagger(overview, agent.name, lastSignOf(agent));
    flag("abandoned", text, `${resumeAdvice(agent, overview)}Otherwise, commit or discard them`);
  }
}

export async function addWork(overview: Overview): Promise<void> {
  const { env, rows, report } = overview;
  for (const add of [addSessions, addTurns, addUnlanded, flagLosses]) attempt(report, () => add(overview));
  for (const present of attempt(report, () => worksOf(overview).flatMap((work) => listPresents(work))) ?? [])
    attempt(report, () => flagLeftBehind(overview, present));
  const conflicts = await openConflicts(agentsIn(rows), ({ id }) => rows.find((row) => row.id === id)?.edited ?? []);
  for (const { path, pair, at } of conflicts) {
    const text = `The changes of ${pair[0].name} and ${pair[1].name} to ${path} will not merge`;
    flagger(overview, pair[0].name, at)("conflict", text, `See the lines with: ${invocation(env)} conflicts`);
  }
}
