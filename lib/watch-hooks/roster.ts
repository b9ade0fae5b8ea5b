/** Who is there: our own agents, by their records, and the strangers that only the shared roster knows. */

import { resolveName } from "../agents/names.ts";
import { type Place, teamOf, whereIs } from "../agents/place.ts";
import {
  type Agent,
  findAgent,
  isGone,
  liveAgents,
  readAgent,
  STALE_SESSION_MS,
  sessionIdsOf,
} from "../agents/record.ts";
import { isInTurn } from "../agents/turn.ts";
import { branchOf } from "../base/checkout.ts";
import { few, oneLine } from "../base/display.ts";
import { attempt, Failure, type Log } from "../base/errors.ts";
import { formatAge, SECOND, timestamp } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { type Claim, describeClaim } from "../locks/list.ts";
import { type Entry, listEntryIds, readEntry, shortHostname, silenceOf } from "./registry.ts";
import type { Settings } from "./settings.ts";

/** Codex's ids start with the time, whose first 8 characters stay the same for a minute. */
const TIME_ORDERED_ID = /^[\da-f]{8}-[\da-f]{4}-7/;

/** A line of the roster. */
export interface Session {
  /** An agent's id, or a stranger's session id. */
  id: string;
  session_id: string;
  name: string;
  /** The start of its session id, long enough to reach nobody else. */
  prefix: string;
  place: Place;
  cwd: string;
  client: string;
  machine: string | undefined;
  startedAt: string | undefined;
  seenAt: number;
  doing: string | undefined;
  /** Absent for a stranger. */
  agent?: Agent;
}

interface Roster {
  /** Oldest first. */
  sessions: Session[];
  /** The ids of the entries whose sessions have gone, and of those that do not parse. */
  gone: string[];
  unreadable: string[];
}

function sessionOfAgent(agent: Agent): Omit<Session, "prefix"> {
  const { id, session_id, name, cwd, host: client, doing, seen_at: seenAt } = agent;
  return {
    id,
    session_id,
    name,
    place: agent,
    cwd,
    client,
    machine: shortHostname(),
    startedAt: timestamp(agent.started_at),
    seenAt,
    doing,
    agent,
  };
}

function sessionOfEntry(entry: Entry): Omit<Session, "prefix"> {
  const { session_id, repo_key: root } = entry;
  return {
    id: session_id,
    session_id,
    name: "",
    place: { ...whereIs(root), root },
    cwd: entry.cwd ?? root,
    client: hostNamed(entry.client).name,
    machine: entry.host ?? undefined,
    startedAt: entry.started_at ?? undefined,
    seenAt: entry.last_heartbeat_epoch * SECOND,
    doing: entry.summary ?? undefined,
  };
}

/** Whether the session behind `entry` has gone: by its record if it is ours, and else by its heartbeat. */
export function hasLeft(entry: Entry): boolean {
  const agent = entry.agent_id ? findAgent(entry.agent_id) : undefined;
  return agent ? isGone(agent) : silenceOf(entry) > STALE_SESSION_MS;
}

/** `agents` are the live ones. */
export function readRoster(settings: Settings, agents = liveAgents()): Roster {
  const ours = new Set(agents.flatMap(sessionIdsOf));
  const roster: Roster = { sessions: [], gone: [], unreadable: [] };
  const all = agents.map(sessionOfAgent);
  for (const id of listEntryIds(settings).filter((other) => !ours.has(other))) {
    const entry = readEntry(settings, id);
    if (!entry) roster.unreadable.push(id);
    else if (hasLeft(entry)) roster.gone.push(id);
    else if (!(entry.agent_id && readAgent(entry.agent_id))) all.push(sessionOfEntry(entry));
  }
  roster.sessions = all.map((session) => {
    const { session_id: id } = session;
    let length = TIME_ORDERED_ID.test(id) ? 13 : 8;
    while (
      length < id.length &&
      all.some((other) => other !== session && other.session_id.startsWith(id.slice(0, length)))
    )
      length++;
    return { ...session, name: session.name || id.slice(0, length), prefix: id.slice(0, length) };
  });
  return roster;
}

/** The sessions in any worktree of the repository at `place`. */
export function sessionsAt(place: Place, sessions: Session[]): Session[] {
  return sessions.filter((session) => teamOf(session.place) === teamOf(place));
}

/** Every id under which `session` may have mail, oldest first. */
export function mailIdsOf({ agent, session_id }: Pick<Session, "agent" | "session_id">): string[] {
  return agent ? sessionIdsOf(agent) : [session_id];
}

/** A name, with the start of the session id beside it as multi-agent-watch shows that. */
export function labelOf({ name, prefix }: Session): string {
  return name === prefix ? name : `${name} (${prefix})`;
}

export function whoIsThere(sessions: Session[]): string {
  const lines = sessions.map((session) => `\n  ${labelOf(session)}  ${oneLine(session.cwd)}`);
  return lines.length > 0 ? `these are running:${lines.join("")}` : "none is running";
}

/**
 * The session with this name or exactly this id, or else all whose id starts with it.
 *
 * @throws {Failure} Listing who is there, if there is none. `action` completes "Cannot …".
 */
export function addressed(sessions: Session[], typed: string, place: Place, action: string): Session[] {
  const word = typed.trim().toLowerCase();
  const ids = word ? resolveName(word, place, 1).map(({ id }) => id) : [];
  const matches = sessions.filter(({ id, agent }) =>
    agent ? ids.includes(id) : word && id.toLowerCase().startsWith(word),
  );
  const exact = matches.filter(({ session_id, name }) => [session_id.toLowerCase(), name].includes(word));
  if (matches.length > 0) return exact.length > 0 ? exact : matches;
  throw new Failure(`Cannot ${action} "${oneLine(typed)}": no such session; ${whoIsThere(sessions)}`);
}

/** A session with what it holds. */
export interface Profile extends Session {
  branch: string | undefined;
  /** Its uncommitted files, the latest first. */
  edited: string[];
  claims: Claim[];
}

/** Git runs at most once for each checkout with edits, and `report` hears of what cannot be read. */
export async function profilesOf(sessions: Session[], env: NodeJS.ProcessEnv, report: Log): Promise<Profile[]> {
  const [{ editedFiles }, { listClaims }] = await Promise.all([
    import("../work/versions/observe.ts"),
    import("../locks/list.ts"),
  ]);
  const [editedBy, claims] = [editedFiles(env), attempt(report, listClaims) ?? []];
  return sessions.map((session) => {
    const { agent, place } = session;
    return {
      ...session,
      branch: place.git_dir && branchOf(place.git_dir),
      edited: (agent && attempt(report, () => editedBy(agent))) || [],
      claims: claims.filter(({ owner }) => owner.is_agent && owner.id === session.id),
    };
  });
}

/** An idle session has a stale heartbeat and a living process. */
export function isResting({ seenAt, agent }: Session): boolean {
  return Date.now() - (agent && !isInTurn(agent) ? agent.phase_at : seenAt) > STALE_SESSION_MS;
}

/** A line that says who the session is, then indented lines on its work. `root` is the reader's own checkout. */
export function describeSession(profile: Profile, root: string, label = labelOf(profile)): string {
  const { client, machine, place, cwd, branch, startedAt, seenAt, agent, doing, edited, claims } = profile;
  const facts = [
    `${hostNamed(client).title}${machine ? ` on ${machine}` : ""}`,
    `${place.root === root ? "in" : "in another checkout,"} ${cwd}`,
    branch && `branch ${branch}`,
    startedAt && `started ${startedAt}`,
    isResting(profile) && `idle for ${formatAge(Date.now() - (agent?.phase_at ?? seenAt))}`,
  ];
  return [
    `${label}: ${facts.flatMap((fact) => (fact ? oneLine(fact) : [])).join(", ")}`,
    doing && `  doing: ${oneLine(doing, 280)}`,
    edited.length > 0 && `  uncommitted: ${few(edited)}`,
    claims.length > 0 && `  claims: ${few(claims.map(describeClaim), 3)}`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** Watchers are listed on the entry of the session that they watch. */
export function watchersOf(settings: Settings, { session_id }: Session): string[] {
  return readEntry(settings, session_id)?.watchers ?? [];
}
