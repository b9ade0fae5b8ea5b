/** Who is there: our own agents, by their records, and the strangers that only the shared roster knows. */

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
import { few, oneLine } from "../base/display.ts";
import { formatAge, SECOND, timestamp } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { type Claim, describeClaim } from "../locks/list.ts";
import { type Entry, listEntryIds, readEntry, shortHostname, silenceOf } from "./registry.ts";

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

/** A session with what it holds. */
export interface Profile extends Session {
  branch: string | undefined;
  /** Its uncommitted files, the latest first. */
  edited: string[];
  claims: Claim[];
  locks: string[];
  pending: number;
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

/** An idle session has a stale heartbeat and a living process. */
export function isResting({ seen_at, agent }: Session): boolean {
  return Date.now() - (agent && !isInTurn(agent) ? agent.phase_at : seen_at) > STALE_SESSION_MS;
}

/** A line that says who the session is, then indented lines on its work. `root` is the reader's own checkout. */
export function describeSession(profile: Profile, root: string, label = labelOf(profile)): string {
  const { host, machine, place, cwd, branch, started_at, seen_at, agent, doing, edited, claims } = profile;
  const facts = [
    `${hostNamed(host).title}${machine ? ` on ${machine}` : ""}`,
    `${place.root === root ? "in" : "in another checkout,"} ${cwd}`,
    branch && `branch ${branch}`,
    started_at && `started ${timestamp(started_at)}`,
    isResting(profile) && `idle for ${formatAge(Date.now() - (agent?.phase_at ?? seen_at))}`,
  ];
  const lines = [
    `${label}: ${facts.flatMap((fact) => (fact ? oneLine(fact) : [])).join(", ")}`,
    doing && `doing: ${oneLine(doing, 280)}`,
    edited.length > 0 && `uncommitted: ${few(edited)}`,
    claims.length > 0 && `claims: ${few(claims.map(describeClaim), 3)}`,
  ];
  return lines.filter(Boolean).join("\n  ");
}
