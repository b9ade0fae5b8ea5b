/** What the view shows of work: each agent's branch, summary, files, claims and locks, and what was lost. */

import { teamOf } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { branchOf } from "../base/checkout.ts";
import { counted, oneLine } from "../base/display.ts";
import { attempt, eachReporting } from "../base/errors.ts";
import { invocation, shellWord } from "../base/launch.ts";
import { listLocks } from "../locks/list.ts";
import { queueFolder } from "../locks/tickets.ts";
import { listMail } from "../watch-hooks/mailbox.ts";
import { isResting, mailIdsOf, type Profile, profilesOf, readRoster, sessionsAt } from "../watch-hooks/roster.ts";
import { readSettings, type Settings } from "../watch-hooks/settings.ts";
import { openConflicts } from "../work/early-warning.ts";
import { countUnlanded, LAND_LOCK } from "../work/trunk.ts";
import { listWorkFolders, workFolder } from "../work/versions/log.ts";
import { blameOf, listLosses, ownerOfLoss } from "../work/versions/losses.ts";
import { catchUp } from "../work/versions/observe.ts";
import { readPresent, removedCheckouts } from "../work/versions/present.ts";
import { type Attention, emptySnapshot, type Scope, type Snapshot } from "./scope.ts";

/** One command may destroy thousands of files, which must not bury all else. */
const MOST_LOSSES = 20;

function addProfile(snapshot: Snapshot, settings: Settings, profile: Profile): void {
  const { id, name, client, seenAt: since, place, branch, doing, edited, claims } = profile;
  if (!profile.agent)
    snapshot.strangers.push({
      id,
      name,
      client,
      since,
      checkout: place.root,
      state: isResting(profile) ? "idle" : "working",
    });
  const unread = listMail(settings, mailIdsOf(profile)).length;
  snapshot.facts.set(id, { branch, doing, edited, claims: claims.map(({ glob }) => glob), unread });
}

function addLocks({ facts, waits }: Snapshot, { place, shown, env }: Scope): void {
  const note = (id: string | null, list: "locks" | "queued", lock: string) =>
    id && facts.set(id, { ...facts.get(id), [list]: [...(facts.get(id)?.[list] ?? []), lock] });
  for (const { name: lock, team, slots, holders, queue } of listLocks()) {
    if (place && team && team !== teamOf(place)) continue;
    for (const { agent } of holders) note(agent, "locks", lock);

    for (const { agent, name } of queue) {
      note(agent, "queued", lock);
      if (!agent || !shown.has(agent)) continue;
      const on = holders.map((holder) => holder.agent ?? holder.name);
      const remedy = `${invocation(env)} unlock ${shellWord(lock)}${team ? "" : " --global"} --force`;
      waits.push({ who: agent, name, on, needs_one: slots > 1, what: `the lock ${lock}`, remedy });
    }
  }
}

function addLandings({ facts }: Snapshot, { shown }: Scope): void {
  const landing = listLocks().flatMap(({ name, holders }) => (name === LAND_LOCK ? holders.map(({ why }) => why) : []));
  const agents = [...shown.values()].map(({ agent }) => agent);
  for (const team of new Set(agents.map(teamOf))) {
    const members = agents.filter((agent) => teamOf(agent) === team);
    const counts = countUnlanded(members);
    for (const [at, { id, root }] of members.entries()) {
      facts.set(id, { ...facts.get(id), ahead: counts[at], isLanding: landing.includes(oneLine(root)) });
    }
  }
}

function lostWork({ place, env, report }: Scope): Attention[] {
  const works = place ? [workFolder(place)] : listWorkFolders();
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
  const text = `Work was lost in ${counted(losses.length - items.length, "more file")}`;
  return [
    ...items,
    { kind: "lost-work", agent: null, text, remedy: `List them with: ${program} lost`, since: latest.since },
  ];
}

async function conflictsAmong(profiles: Profile[], { shown, env }: Scope): Promise<Attention[]> {
  const editedBy = ({ id }: Agent) => profiles.find((profile) => profile.id === id)?.edited ?? [];
  return (
    await openConflicts(
      [...shown.values()].map(({ agent }) => agent),
      editedBy,
    )
  ).map(({ path, pair: [one, other], at }) => ({
    kind: "conflict",
    agent: one.name,
    text: `The changes of ${one.name} and ${other.name} to ${path} will not merge`,
    remedy: `See the lines with: ${invocation(env)} conflicts`,
    since: at,
  }));
}

export async function workSnapshot(scope: Scope): Promise<Snapshot> {
  const { env, place, shown, elsewhere, report } = scope;
  const [settings, snapshot] = [readSettings(env), emptySnapshot([queueFolder()])];
  const live = [...shown.values()].flatMap(({ agent, state }) => (state === "ended" ? [] : agent));
  const { sessions } = readRoster(settings, [...live, ...elsewhere]);
  const profiles = await profilesOf(place ? sessionsAt(place, sessions) : sessions, env, report);
  eachReporting(profiles, (profile) => addProfile(snapshot, settings, profile), report);
  for (const { id, agent } of shown.values()) {
    if (agent.git_dir && !snapshot.facts.has(id)) snapshot.facts.set(id, { branch: branchOf(agent.git_dir) });
  }
  attempt(report, () => addLocks(snapshot, scope));
  attempt(report, () => addLandings(snapshot, scope));
  snapshot.attention.push(
    ...(attempt(report, () => lostWork(scope)) ?? []),
    ...((await attempt(report, () => conflictsAmong(profiles, scope))) ?? []),
  );
  return snapshot;
}
