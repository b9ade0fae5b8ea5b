/** Keeps an agent's entry in step with its record, from its first hook to its last. */

import { namesOfAgent } from "../agents/names.ts";
import type { ReleasedSession, Visit } from "../agents/part.ts";
import { type Agent, keyOf, readAgent, sessionIdsOf } from "../agents/record.ts";
import { newAgent } from "../agents/succession.ts";
import { isSameProcess, pidOf } from "../base/processes.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { readHead } from "../work/git-files.ts";
import { endGlance, glance } from "./glance.ts";
import { listMail } from "./mailbox.ts";
import {
  agentOf,
  type Entry,
  idsOf,
  listEntries,
  purgeUnreadable,
  readEntry,
  renameEntry,
  retireEntry,
  updateEntry,
  withEntry,
  writeEntry,
} from "./registry.ts";
import { hasLeft, shortHostname, silenceOf } from "./roster.ts";
import { attempt, log, PART_NAME, type Settings } from "./settings.ts";
import { isWatching, setWatching, tellWatchers } from "./subscriptions.ts";

const ENTRY_HEARTBEAT_MS = 10 * SECOND;

/** What the entry repeats of the record, for multi-agent-watch and so that a roster is one folder's reading. */
function mirrorOf(agent: Agent, before: Entry | undefined) {
  const { git_dir, repository } = agent;
  const head =
    before?.head && before.git_dir === git_dir ? before.head : git_dir && readHead(git_dir, repository ?? "");
  const times = { last_heartbeat: timestamp(), last_heartbeat_epoch: Math.floor(Date.now() / SECOND) };
  return { cwd: agent.cwd, repo_key: agent.root, git_dir, repository, head, ...times };
}

function namesOf(agent: Agent): Pick<Entry, "name" | "other_names"> {
  return { name: agent.name, other_names: agent.name ? namesOfAgent(agent).slice(1) : undefined };
}

/** Puts the agent's new name on the roster. From a sandbox that fails, and the hook after the call does it. */
export function noteNewName(settings: Settings, agent: Agent): void {
  attempt(settings, () => {
    updateEntry(settings, agent.session_id, () => namesOf(agent));
    endGlance(settings);
  });
}

/** What a new conversation does not inherit from the one that was cleared. */
function afterClear(settings: Settings, { former_ids = [] }: Entry): Partial<Entry> {
  // The latest id stays even with no mail, since a sender may have looked it up a moment ago.
  const isNeeded = (id: string) => id === former_ids.at(-1) || listMail(settings, [id]).length > 0;
  const summary = { summary: undefined, summary_at: undefined, summary_attempts: undefined };
  return { former_ids: former_ids.filter(isNeeded), ...summary };
}

/** An id is an address of the session that has it now, so a successor that still answers to it gives it up. */
function reclaimId(settings: Settings, id: string, others: Entry[]): void {
  for (const other of others.filter((entry) => [entry.label ?? agentOf(entry), ...idsOf(entry)].includes(id))) {
    updateEntry(settings, other.session_id, (entry) => ({
      label: (entry.label ?? agentOf(entry)) === id ? entry.session_id : entry.label,
      former_ids: entry.former_ids?.filter((former) => former !== id),
      knows_commands: undefined,
    }));
  }
}

/** The entry with which `agent` ended, as a resume takes it up. Its watchers were told that it had ended. */
function findEnded(settings: Settings, agent: Agent): Entry | undefined {
  const [ended] = sessionIdsOf(agent)
    .toReversed()
    .flatMap((id) => readEntry(settings, id, "ended") ?? []);
  if (!ended) return undefined;
  const former_ids = idsOf(ended).filter((id) => agent.former_ids.includes(id));
  return { ...ended, agent_id: agentOf(ended), former_ids, watchers: undefined, head: undefined };
}

function register(settings: Settings, { agent, event, env }: Visit, entries: Entry[]): Entry {
  const id = agent.session_id;
  const predecessor = entries.findLast(({ session_id }) => agent.former_ids.includes(session_id));
  const others = entries.filter((entry) => entry !== predecessor && entry.session_id !== id);
  reclaimId(settings, id, others);
  const self = withEntry(settings, id, (current, lock) => {
    if (predecessor && !current) renameEntry(settings, predecessor.session_id, id);
    const live = current ?? readEntry(settings, id);
    const before = live ?? findEnded(settings, agent);
    const entry: Entry = {
      started_at: timestamp(),
      ...(before ?? (agent.id !== id && { agent_id: agent.id })),
      ...(live && !current && event.cause !== "fork" && afterClear(settings, live)),
      ...mirrorOf(agent, before),
      session_id: id,
      pid: pidOf(agent.client) || process.pid,
      ppid: process.ppid,
      host: shortHostname(),
      user: env.USER ?? env.LOGNAME ?? "",
      transcript_path: agent.transcript ?? "",
      source: event.moment === "start" ? event.cause : (before?.source ?? ""),
      client: agent.host,
      client_process: agent.client || undefined,
      client_is_shared: agent.is_shared,
      ...namesOf(agent),
      is_recorded: true,
      // A start means a context that has not heard of any sibling.
      ...(event.moment === "start" && { known_others_csv: "", knows_commands: undefined }),
      ...(event.moment !== "start" && !before?.name && agent.name && { knows_commands: undefined }),
    };
    writeEntry(settings, entry, lock);
    return entry;
  });
  endGlance(settings);
  // Subscriptions move to the new id, which is the only one that multi-agent-watch would write to.
  if (self.former_ids?.length) {
    for (const watched of others.filter((entry) => isWatching(self, entry))) setWatching(settings, self, watched, true);
  }
  return self;
}

/** `entry` with a fresh heartbeat and the agent's present folder. Most calls write nothing. */
export function refresh(settings: Settings, agent: Agent, entry: Entry): Entry {
  const isFresh = silenceOf(entry) < Math.min(ENTRY_HEARTBEAT_MS, settings.staleMs / 20);
  if (isFresh && agent.cwd === entry.cwd) return entry;
  // Mail and the guards must not wait on a heartbeat that cannot be written.
  const latest = attempt(settings, () => updateEntry(settings, entry.session_id, (stored) => mirrorOf(agent, stored)));
  if (agent.root !== entry.repo_key) attempt(settings, () => endGlance(settings));
  return latest ?? entry;
}

/** Tells the watchers of session `id` that it ended, and takes it off the roster, if `isDue` holds of its latest entry. */
export function retire(settings: Settings, id: string, roster: Entry[], how: string, isDue = (_: Entry) => true): void {
  const retired = withEntry(settings, id, (entry, lock) => {
    if (!entry || !isDue(entry)) return undefined;
    tellWatchers(settings, entry, roster, `${how}.${entry.summary ? ` It was doing: ${entry.summary}` : ""}`);
    retireEntry(settings, id, lock);
    return entry;
  });
  if (!retired) return;
  for (const watched of roster.filter((entry) => isWatching(retired, entry)))
    setWatching(settings, retired, watched, false);
  log(settings, `session ${id} ${how}`);
}

/** Whether `entry` is of a session that the client of `agent` has left for another, with no hook to say so. */
function wasLeftBehind(entry: Entry, agent: Agent): boolean {
  if (!isSameProcess(entry.client_process ?? "", agent.client)) return false;
  return readAgent(keyOf({ host: agent.host, session_id: entry.session_id }))?.phase === "ended";
}

/** The visiting agent's entry, registered if need be, and the roster without those that have gone. One reading serves both. */
function takeRoll(settings: Settings, visit: Visit): { self: Entry; roster: Entry[] } {
  const { agent } = visit;
  const hasArrived = visit.hasArrived(PART_NAME);
  let { entries, unreadable } = listEntries(settings);
  const known = entries.find(({ session_id }) => session_id === agent.session_id);
  const self = known && !hasArrived ? refresh(settings, agent, known) : register(settings, visit, entries);
  // Looking comes after registering, so that two sessions that start together see each other.
  if (!known || hasArrived) ({ entries, unreadable } = listEntries(settings));

  const isDue = (entry: Entry) => hasLeft(settings, entry) || (hasArrived && wasLeftBehind(entry, agent));
  const others = entries.filter(({ session_id }) => session_id !== self.session_id);
  const gone = others.filter(isDue);
  const roster = [self, ...others.filter((entry) => !gone.includes(entry))];
  for (const { session_id: id } of gone) {
    attempt(settings, () => retire(settings, id, roster, "has ended without a goodbye", isDue));
  }
  for (const id of unreadable) attempt(settings, () => purgeUnreadable(settings, id));
  return { self, roster };
}

/** The visiting agent's entry, who is `present` as `glance` gives them, and the whole `roster` for whoever needs it. */
export function lookAround(settings: Settings, visit: Visit): { self: Entry; present: Entry[]; roster(): Entry[] } {
  let roll: ReturnType<typeof takeRoll> | undefined;
  const fullRoll = () => (roll ??= takeRoll(settings, visit));
  const roster = () => fullRoll().roster;
  const present = visit.hasArrived(PART_NAME) ? roster() : glance(settings, roster);
  const known = roll ? undefined : readEntry(settings, visit.agent.session_id);
  return { self: known ? refresh(settings, visit.agent, known) : fullRoll().self, present, roster };
}

/** The sessions that registered before there was a shared record. */
export function releasedSessions(settings: Settings): ReleasedSession[] {
  return listEntries(settings).entries.flatMap((entry) => {
    if (!entry.client || entry.is_recorded) return [];
    const agent = newAgent({
      id: agentOf(entry),
      host: entry.client,
      session_id: entry.session_id,
      former_ids: entry.former_ids,
      cwd: entry.cwd ?? entry.repo_key,
      client: entry.client_process ?? "",
      is_shared: entry.client_is_shared,
      seen_at: entry.last_heartbeat_epoch * SECOND,
      has_prompted: true,
      ...(entry.is_clearing ? { phase: "ended", end_cause: "clear" } : { phase: "idle" }),
    });
    return { agent };
  });
}
