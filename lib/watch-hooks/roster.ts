/**
 * `sessions/<session id>.json`, the roster of multi-agent-watch. Our agents' entries are exports of their records, so that
 * sessions under that plugin see them. We read entries only to see those strangers, and for the `watchers` that they add.
 */

import { renameSync } from "node:fs";
import { basename } from "node:path";
import { logProblem } from "../agents/home.ts";
import { type Place, teamOf, whereIs } from "../agents/place.ts";
import {
  type Agent,
  findAgent,
  HOOK_LOCK_WAIT_MS,
  isGone,
  liveAgents,
  readAgent,
  STALE_SESSION_MS,
  sessionIdsOf,
} from "../agents/record.ts";
import { ignoring } from "../base/errors.ts";
import { ageOfFile, isPresent, listJson, readDisposableJson, removeFile, replaceFile } from "../base/files.ts";
import { acquireLock } from "../base/lock.ts";
import { thisMachine } from "../base/platform.ts";
import { pidOf } from "../base/processes.ts";
import { type Parsed, schema, vouchFor } from "../base/schema.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { SESSION_ID } from "../clients/event.ts";
import { leaveMessage } from "./mailbox.ts";
import { logPath, statePath } from "./settings.ts";

const HEARTBEAT_EVERY_MS = Math.min(10 * SECOND, STALE_SESSION_MS / 20);

const entrySchema = schema((z) => {
  const text = z.nullish(z.string());
  return z.looseObject({
    session_id: z.string().check(z.regex(SESSION_ID)),
    repo_key: z.string(),
    last_heartbeat_epoch: z.number(),
    cwd: text,
    host: text,
    started_at: text,
    summary: text,
    watchers: z.nullish(z.array(z.string())),
    /** Ours alone: the id of the record that this is an export of, that agent's name, and its client. */
    agent_id: text,
    name: text,
    client: text,
  });
});

export type Entry = Parsed<typeof entrySchema>;

export function entryFolder(): string {
  return statePath("sessions");
}

function entryPath(id: string): string {
  return `${entryFolder()}/${id}.json`;
}

export function listEntryIds(): string[] {
  return listJson(entryFolder())
    .map((path) => basename(path, ".json"))
    .filter((id) => SESSION_ID.test(id));
}

/** The entry of session `id`, unless it is missing or does not parse. */
export function readEntry(id: string): Entry | undefined {
  const entry = ignoring(["EISDIR", "EACCES"], () => readDisposableJson(entryPath(id), entrySchema));
  return entry && { ...entry, session_id: id };
}

/** Replaces the entry of session `id` by what `change` makes of it, while nobody else can. `undefined` leaves it. */
function updateEntry(id: string, change: (entry: Entry | undefined) => Entry | undefined): Entry | undefined {
  using lock = acquireLock(statePath("locks", `session-${id}`), HOOK_LOCK_WAIT_MS);
  const changed = change(readEntry(id));
  if (!changed) return undefined;
  const text = `${JSON.stringify(changed, null, 2)}\n`;
  replaceFile(entryPath(id), text, { lock });
  // Every heartbeat changes the text, and the next hook would otherwise load zod to check it.
  vouchFor(text, entrySchema);
  return changed;
}

function shortHostname(): string {
  return thisMachine().name.replace(/\..*/, "");
}

export function silenceOf(entry: Entry): number {
  return Math.abs(Date.now() - entry.last_heartbeat_epoch * SECOND);
}

/** Tells the watchers of `watched` that are still there, and gives their ids. `news` completes a sentence that starts with its name. */
function tellWatchers(watched: Entry, news: string): string[] {
  const prefix = watched.session_id.slice(0, 8);
  const sender = { from: `watch:${prefix}`, from_cwd: watched.cwd ?? "" };
  const watchers = watched.watchers?.filter((id) => SESSION_ID.test(id) && isPresent(entryPath(id))) ?? [];
  for (const id of watchers)
    leaveMessage(id, sender, `Session ${watched.name ? `${watched.name} (${prefix})` : prefix} ${news}`);
  return watchers;
}

/** Watchers are listed on the entry of the session that they watch. */
export function watchersOf(id: string): string[] {
  return readEntry(id)?.watchers ?? [];
}

/** Changes who watches session `id`, and says whether that is still there. */
export function changeWatchers(id: string, removed: string[], added: string[]): boolean {
  const kept = ({ watchers }: Entry) => watchers?.filter((watcher) => !removed.includes(watcher)) ?? [];
  return updateEntry(id, (entry) => entry && { ...entry, watchers: [...kept(entry), ...added] }) !== undefined;
}

/** Puts `to` in the place of `from` among everyone's watchers. */
function replaceWatcher(from: string, to: string[]): void {
  for (const id of listEntryIds()) if (watchersOf(id).includes(from)) changeWatchers(id, [from], to);
}

/** Gives the agent's entry from before a `/clear` its new session id. Subscriptions follow, since the plugin knows no other. */
function carryOver(agent: Agent): void {
  for (const former of agent.former_ids.filter((id) => readEntry(id)?.agent_id === agent.id)) {
    replaceWatcher(former, [agent.session_id]);
    ignoring(["ENOENT"], () => renameSync(entryPath(former), entryPath(agent.session_id)));
  }
}

/** Brings the entry of `agent` into step with its record. Most calls write nothing. `more` are fields that only a hook knows. */
export function exportAgent(agent: Agent, more?: object): void {
  const { id, session_id, cwd, root } = agent;
  const known = readEntry(session_id);
  const isCurrent =
    known && known.name === agent.name && known.cwd === cwd && (known.summary ?? undefined) === agent.doing;
  if (isCurrent && !more && silenceOf(known) < HEARTBEAT_EVERY_MS) return;
  if (!known) carryOver(agent);
  updateEntry(session_id, (before) => {
    // A command may have changed these since the hook read the record.
    const { name, doing } = readAgent(id) ?? agent;
    const isNewSummary = doing !== undefined && before?.summary !== doing;
    const entry: Entry = {
      started_at: timestamp(),
      user: process.env.USER ?? process.env.LOGNAME ?? "",
      source: "",
      ppid: process.ppid,
      ...before,
      ...more,
      ...{ session_id, cwd, repo_key: root, pid: pidOf(agent.client) || process.pid, host: shortHostname() },
      ...{ last_heartbeat: timestamp(), last_heartbeat_epoch: Math.floor(Date.now() / SECOND) },
      ...{ transcript_path: agent.transcript ?? "", summary: doing, agent_id: id, name, client: agent.host },
    };
    // Told first: after a crash the change is made again, and then it must still be news.
    const watchers = isNewSummary && entry.watchers ? tellWatchers(entry, `is now doing: ${doing}`) : entry.watchers;
    return { ...entry, watchers, ...(isNewSummary && { summary_at: timestamp() }) };
  });
}

/** Tells the watchers of session `id` that it has ended, and takes it off the roster, if `isDue` holds of its latest entry. */
export function removeEntry(id: string, how: string, isDue = (_: Entry) => true): void {
  let isRemoved = false;
  updateEntry(id, (entry) => {
    // A file that does not parse may be a write in progress.
    isRemoved = entry ? isDue(entry) : (ageOfFile(entryPath(id)) ?? 0) > STALE_SESSION_MS;
    if (isRemoved && entry) tellWatchers(entry, `${how}.${entry.summary ? ` It was doing: ${entry.summary}` : ""}`);
    if (isRemoved) removeFile(entryPath(id));
    return undefined;
  });
  if (!isRemoved) return;
  replaceWatcher(id, []);
  logProblem(`session ${id} ${how}`, logPath);
}

// Who is there: our own agents, by their records, and the strangers that only the entries know.

/** Codex's ids start with the time, whose first 8 characters stay the same for a minute. */
const TIME_ORDERED_ID = /^[\da-f]{8}-[\da-f]{4}-7/;

/** An agent, or a stranger in the same terms. A stranger's `id` is its session id, and its `name` is its `prefix`. */
export interface Session
  extends Pick<Agent, "id" | "session_id" | "name" | "host" | "cwd" | "doing" | "started_at" | "seen_at"> {
  /** The start of its session id, long enough to reach nobody else. */
  prefix: string;
  place: Place;
  machine: string | undefined;
  /** Absent for a stranger. */
  agent?: Agent;
}

function strangerOf(entry: Entry): Omit<Session, "prefix"> {
  const { session_id, repo_key: root } = entry;
  return {
    id: session_id,
    session_id,
    name: "",
    host: hostNamed(entry.client).name,
    cwd: entry.cwd ?? root,
    doing: entry.summary ?? undefined,
    started_at: Date.parse(entry.started_at ?? "") || 0,
    seen_at: entry.last_heartbeat_epoch * SECOND,
    place: { ...whereIs(root), root },
    machine: entry.host ?? undefined,
  };
}

/** Whether the session behind `entry` has gone: by its record if it is ours, and else by its heartbeat. */
export function hasLeft(entry: Entry): boolean {
  const agent = entry.agent_id ? findAgent(entry.agent_id) : undefined;
  return agent ? isGone(agent) : silenceOf(entry) > STALE_SESSION_MS;
}

/** The live `agents`, then the strangers. `onLeftover` hears of each entry whose session has gone, or that does not parse. */
export function readRoster(agents = liveAgents(), onLeftover?: (id: string, entry?: Entry) => void): Session[] {
  const [ours, machine] = [new Set(agents.flatMap(sessionIdsOf)), shortHostname()];
  const all: Omit<Session, "prefix">[] = agents.map((agent) => ({ ...agent, place: agent, machine, agent }));
  for (const id of listEntryIds().filter((other) => !ours.has(other))) {
    const entry = readEntry(id);
    if (!entry || hasLeft(entry)) onLeftover?.(id, entry);
    else if (!(entry.agent_id && readAgent(entry.agent_id))) all.push(strangerOf(entry));
  }
  return all.map((session) => {
    const { session_id: id } = session;
    const isShared = (start: string) => all.some((other) => other !== session && other.session_id.startsWith(start));
    let prefix = id.slice(0, TIME_ORDERED_ID.test(id) ? 13 : 8);
    while (prefix !== id && isShared(prefix)) prefix = id.slice(0, prefix.length + 1);
    return Object.assign(session, { name: session.name || prefix, prefix });
  });
}

/** The sessions in any worktree of the repository at `place`. That of an agent is not among its own. */
export function siblingsOf(place: Place & { id?: string }, sessions: Session[]): Session[] {
  return sessions.filter((session) => teamOf(session.place) === teamOf(place) && session.id !== place.id);
}

/** A name, with the start of the session id beside it as multi-agent-watch shows that. */
export function labelOf({ name, prefix }: Session): string {
  return name === prefix ? name : `${name} (${prefix})`;
}
