/** A session's entry from its first hook to its last: registration, heartbeat, `/clear`, resume and removal. */
import { type Client, findClient } from "../hosts/client.ts";
import type { HookEvent } from "../hosts/event.ts";
import { livenessOf, pidOf } from "../processes.ts";
import { SECOND, timestamp } from "../time.ts";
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
import { isGone, placeOf, readRoster, shortHostname, silenceOf } from "./roster.ts";
import { attempt, log, type Settings } from "./settings.ts";
import { isWatching, setWatching, tellWatchers } from "./subscriptions.ts";
import { readHead } from "./worktrees.ts";

const HEARTBEAT_MS = 10 * SECOND;

function heartbeat(cwd: string, before: Entry | undefined) {
  const place = placeOf(cwd);
  const hasStayed = before?.head && before.git_dir === place.git_dir;
  const head = hasStayed ? before.head : place.git_dir && readHead(place.git_dir, place.repository ?? "");
  return { cwd, ...place, head, last_heartbeat: timestamp(), last_heartbeat_epoch: Math.floor(Date.now() / SECOND) };
}

/** The entry that this agent had before `/clear` gave it a new session id. */
function findPredecessor(settings: Settings, event: HookEvent, client: Client | undefined): Entry | undefined {
  // If the hook at the start failed, a later one still finds the entry that was left waiting.
  const isWaiting = (entry: Entry) =>
    event.payload.source === "clear" || (entry.is_clearing && client && !client.isShared);
  const candidates = listEntries(settings).entries.filter((entry) => entry.client === event.host && isWaiting(entry));
  const inClient = candidates.filter((entry) => (entry.client_process ?? undefined) === client?.process);
  if (client && !client.isShared) return inClient.sort((a, b) => silenceOf(a) - silenceOf(b))[0];
  // Only the folder is left to go by, and a guess between two would steal a sibling's mail.
  const nearby = inClient.filter((entry) => entry.cwd === event.cwd && (client || entry.is_clearing));
  return nearby.length === 1 ? nearby[0] : undefined;
}

/** What a new conversation does not inherit from the one that was cleared. */
function afterClear(settings: Settings, { former_ids = [] }: Entry): Partial<Entry> {
  // The latest id stays even with no mail, since a sender may have looked it up a moment ago.
  const isNeeded = (id: string) => id === former_ids.at(-1) || listMail(settings, [id]).length > 0;
  const summary = { summary: undefined, summary_at: undefined, summary_attempts: undefined };
  return { former_ids: former_ids.filter(isNeeded), ...summary };
}

/**
 * A conversation that was cleared can be resumed while its successor lives, and then two entries would answer to one name.
 * An id belongs to the session that has it now, so any other gives it up.
 */
function reclaimId(settings: Settings, id: string, others: Entry[]): void {
  for (const other of others.filter((entry) => [agentOf(entry), ...idsOf(entry)].includes(id))) {
    updateEntry(settings, other.session_id, ({ agent_id, former_ids }) => ({
      agent_id: agent_id === id ? undefined : agent_id,
      former_ids: former_ids?.filter((former) => former !== id),
      knows_commands: undefined,
    }));
  }
}

/** What a resumed session takes from the entry with which it `ended`. Its watchers were told that it had. */
function afterResume(ended: Entry, others: Entry[]): Entry {
  const isNameTaken = others.some((other) => agentOf(other) === agentOf(ended));
  const former_ids = ended.former_ids?.filter((id) => !others.some((other) => idsOf(other).includes(id)));
  return {
    ...ended,
    agent_id: isNameTaken ? undefined : ended.agent_id,
    former_ids,
    watchers: undefined,
    head: undefined,
  };
}

async function register(settings: Settings, event: HookEvent, env: NodeJS.ProcessEnv): Promise<Entry> {
  const { sessionId: id, payload } = event;
  const client = await findClient(event.host, env);
  const self = withEntry(settings, id, (current, lock) => {
    const predecessor = current ? undefined : findPredecessor(settings, event, client);
    if (predecessor) renameEntry(settings, predecessor.session_id, id);
    const live = readEntry(settings, id);
    const others = live ? [] : listEntries(settings).entries;
    reclaimId(settings, id, others);
    const ended = live ? undefined : readEntry(settings, id, "ended");
    const before = live ?? (ended && afterResume(ended, others));
    const entry: Entry = {
      session_id: id,
      started_at: timestamp(),
      ...before,
      ...(predecessor && live ? afterClear(settings, live) : {}),
      ...heartbeat(event.cwd, before),
      pid: client ? pidOf(client.process) : process.pid,
      ppid: process.ppid,
      host: shortHostname(),
      user: env.USER ?? env.LOGNAME ?? "",
      transcript_path: payload.transcript_path ?? "",
      source: payload.source ?? "",
      client: event.host,
      client_process: client?.process,
      client_is_shared: client?.isShared || undefined,
      is_clearing: undefined,
      // A start means a context that has not heard of any sibling.
      ...(event.moment === "start" ? { known_others_csv: "", knows_commands: undefined } : {}),
    };
    writeEntry(settings, entry, lock);
    return entry;
  });
  // Subscriptions move to the new id, which is the only one that multi-agent-watch would write to.
  if (self.former_ids?.length) {
    for (const watched of readRoster(settings).filter((entry) => isWatching(self, entry))) {
      setWatching(settings, self, watched, true);
    }
  }
  return self;
}

/** The entry of the session behind `event`, registered if need be, with a fresh heartbeat. Most calls write nothing. */
export async function attend(
  settings: Settings,
  event: HookEvent,
  isSubagent: boolean,
  env: NodeJS.ProcessEnv,
): Promise<Entry> {
  const known = event.moment === "start" ? undefined : readEntry(settings, event.sessionId);
  const isCurrent =
    known?.client && !known.is_clearing && !(known.client_process && livenessOf(known.client_process) === "dead");
  if (!known || !isCurrent) return register(settings, event, env);

  // A subagent may work in a worktree of its own, which does not move its parent.
  const cwd = (isSubagent && known.cwd) || event.cwd;
  const isFresh = Math.abs(silenceOf(known)) < Math.min(HEARTBEAT_MS, settings.staleMs / 20);
  if (isFresh && cwd === known.cwd) return known;
  // Mail and the guards must not wait on a heartbeat that cannot be written.
  return attempt(settings, () => updateEntry(settings, known.session_id, (entry) => heartbeat(cwd, entry))) ?? known;
}

/** Tells the watchers of session `id` that it ended, and takes it off the roster, if `isDue` holds of its latest entry. */
function retire(settings: Settings, id: string, roster: Entry[], how: string, isDue: (entry: Entry) => boolean): void {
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

export function endSession(settings: Settings, event: HookEvent): void {
  if (!readEntry(settings, event.sessionId)) return;
  // A start follows at once, and takes the entry over.
  if (event.payload.reason === "clear") updateEntry(settings, event.sessionId, () => ({ is_clearing: true }));
  else retire(settings, event.sessionId, readRoster(settings), "has ended", () => true);
}

/** Removes the sessions that are gone, and returns the rest. Trouble with one entry does not stop the hook. */
export function purgeRoster(settings: Settings, self: Entry): Entry[] {
  const { entries, unreadable } = listEntries(settings);
  const gone = entries.filter((entry) => entry.session_id !== self.session_id && isGone(settings, entry));
  const roster = entries.filter((entry) => !gone.includes(entry));
  const isDue = (entry: Entry) => isGone(settings, entry);
  for (const { session_id: id } of gone) {
    attempt(settings, () => retire(settings, id, roster, "has ended without a goodbye", isDue));
  }
  for (const id of unreadable) attempt(settings, () => purgeUnreadable(settings, id));
  return roster;
}
