/** What the view shows of work: each agent's branch, summary, files, claims and locks, and what was lost. */
import { existsSync } from "node:fs";
import { basename, dirname } from "node:path";
import { FRONT_DOOR } from "../agents/home.ts";
import { teamOf } from "../agents/place.ts";
import { type Attention, emptySnapshot, type Scope, type Snapshot } from "../agents/snapshot.ts";
import { branchOf } from "../base/checkout.ts";
import { counted } from "../base/display.ts";
import { describeError, eachReporting } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { shellWord } from "../base/shell.ts";
import { SECOND } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { listLocks } from "../locks/list.ts";
import { queueFolder } from "../locks/paths.ts";
import { GUARD, inboxPath, listMail } from "../watch-hooks/mailbox.ts";
import { type Profile, profilesOf } from "../watch-hooks/profile.ts";
import { agentOf, type Entry, entryFolder, idsOf, listEntries } from "../watch-hooks/registry.ts";
import { hasLeft, type Place, sessionsAt } from "../watch-hooks/roster.ts";
import { readSettings, type Settings } from "../watch-hooks/settings.ts";
import { inventoryPath } from "../work/guards/inventory.ts";
import { standingConflicts } from "../work/guards/standing-conflicts.ts";
import { pathIn, workRecordsOf } from "../work/guards/work-records.ts";
import { listLosses, lossesFolder } from "../work/versions/losses.ts";

/** One command may destroy thousands of files, which must not bury all else. */
const MOST_LOSSES = 20;

function addProfile(snapshot: Snapshot, settings: Settings, { shown }: Scope, profile: Profile): void {
  const { entry, name, place, state, branch, edited, claims } = profile;
  const id = agentOf(entry);
  if (!shown.has(id) && !entry.is_recorded) {
    const [client, since] = [hostNamed(entry.client).name, entry.last_heartbeat_epoch * SECOND];
    const identity = { id, name, client, since, checkout: place.repo_key };
    snapshot.strangers.push({ ...identity, state: state === "active" ? "working" : "idle" });
  }
  // A guard's notice is no mail.
  const ids = idsOf(entry).filter((known) => existsSync(inboxPath(settings, known)));
  const mail = listMail(settings, ids).filter((path) => !basename(path).includes(`-${GUARD.from}-`));
  const globs = claims.map(({ glob }) => glob);
  snapshot.facts.set(id, { branch, doing: entry.summary ?? undefined, edited, claims: globs, unread: mail.length });
  snapshot.deadlines.push(...claims.map(({ until }) => until));
  snapshot.paths.push(inboxPath(settings, entry.session_id));
}

function addLocks({ facts, waits, deadlines }: Snapshot, settings: Settings, { place, shown, env }: Scope): void {
  const note = (id: string | null, list: "locks" | "queued", lock: string) =>
    id && facts.set(id, { ...facts.get(id), [list]: [...(facts.get(id)?.[list] ?? []), lock] });
  for (const { name: lock, team, slots, holders, queue } of listLocks(settings)) {
    if (place && team && team !== teamOf(place)) continue;
    for (const { agent } of holders) note(agent, "locks", lock);
    // A command that is killed frees its lock without a word.
    deadlines.push(...holders.map(({ until }) => (until ? Date.parse(until) + SECOND : Date.now() + 2 * SECOND)));
    for (const { agent, name } of queue) {
      note(agent, "queued", lock);
      if (!agent || !shown.has(agent)) continue;
      const on = holders.map((holder) => holder.agent ?? holder.name);
      const remedy = `${invocation(FRONT_DOOR, env)} unlock ${shellWord(lock)}${team ? "" : " --global"} --force`;
      waits.push({ who: agent, name, on, needs_one: slots > 1, what: `the lock ${lock}`, remedy });
    }
  }
}

function lostWork(settings: Settings, { place, env }: Scope): Attention[] {
  const losses = listLosses(settings, place && teamOf(place));
  const program = losses.length > 0 ? invocation(FRONT_DOOR, env) : "";
  const items = losses.slice(0, MOST_LOSSES).map(({ id, path, checkout, owner, by, how, at }): Attention => {
    const text = `${owner ? `${owner} lost its work in ${path}` : `Work in ${path} was lost`}${by ? ` to ${by}` : ""}: ${how}`;
    const remedy = `Bring it back with: ${program} restore ${id}`;
    return { kind: "lost-work", agent: owner, text, remedy, since: at, loss: { id, path, checkout } };
  });
  const [latest] = items;
  if (!latest || losses.length === items.length) return items;
  const text = `Work was lost in ${counted(losses.length - items.length, "more file")}`;
  return [
    ...items,
    { kind: "lost-work", agent: null, text, remedy: `List them with: ${program} lost`, since: latest.since },
  ];
}

async function conflictsAmong(settings: Settings, profiles: Profile[], env: NodeJS.ProcessEnv): Promise<Attention[]> {
  return (await standingConflicts(settings, profiles)).map(({ path, pair: [one, other], at }) => ({
    kind: "conflict",
    agent: one.name,
    text: `The changes of ${one.name} and ${other.name} to ${path} will not merge`,
    remedy: `See the lines with: ${invocation(FRONT_DOOR, env)} conflicts`,
    since: at,
  }));
}

/** The folders that hold what a checkout's agents have edited and claimed, and its branch. */
function foldersOf(settings: Settings, place: Place): string[] {
  const work = workRecordsOf(settings, place);
  return [pathIn(work), dirname(inventoryPath(work, place.repo_key)), ...(place.git_dir ? [place.git_dir] : [])];
}

export async function workSnapshot(scope: Scope): Promise<Snapshot> {
  const { env, place, shown, report } = scope;
  const settings = readSettings(env);
  const snapshot = emptySnapshot([
    entryFolder(settings),
    inboxPath(settings),
    queueFolder(settings),
    lossesFolder(settings),
  ]);
  // Of most, it has just been found out whether they live.
  const isThere = (entry: Entry) => {
    const known = shown.get(agentOf(entry));
    return known ? known.state !== "ended" : !hasLeft(settings, entry);
  };
  const roster = listEntries(settings).entries.filter(isThere);
  const entries = place ? sessionsAt({ ...place, repo_key: place.root }, roster) : roster;
  const profiles = await profilesOf(settings, entries, roster, report);
  eachReporting(profiles, (profile) => addProfile(snapshot, settings, scope, profile), report);
  for (const { id, agent } of shown.values()) {
    if (agent.git_dir && !snapshot.facts.has(id)) snapshot.facts.set(id, { branch: branchOf(agent.git_dir) });
  }
  const steps = [
    () => addLocks(snapshot, settings, scope),
    () => snapshot.attention.push(...lostWork(settings, scope)),
  ];
  eachReporting(steps, (step) => step(), report);
  const places = new Map(profiles.map((profile) => [profile.place.repo_key, profile.place]));
  snapshot.paths.push(...[...places.values()].flatMap((where) => foldersOf(settings, where)));
  const conflicts = await conflictsAmong(settings, profiles, env).catch((error) => report(describeError(error)));
  snapshot.attention.push(...(conflicts ?? []));
  return snapshot;
}
