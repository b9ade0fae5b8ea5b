/** What each session holds, which the front door's views show too, and the report of `status` and `/mw-status`. */

import { forCaller, whoAmI } from "../agents/client.ts";
import { type Place, teamOf, whereIs } from "../agents/place.ts";
import { liveAgents, STALE_SESSION_MS, sessionIdsOf } from "../agents/record.ts";
import { isInTurn } from "../agents/turn.ts";
import { branchOf, currentFolder } from "../base/checkout.ts";
import { counted, few, oneLine } from "../base/display.ts";
import { attempt, type Log } from "../base/errors.ts";
import { showLive } from "../base/follow.ts";
import { memoized } from "../base/memo.ts";
import { print, printJson, warn } from "../base/output.ts";
import { formatAge, SECOND, timestamp } from "../base/time.ts";
import { hostNamed } from "../clients/all.ts";
import { type Claim, describeClaim, listClaims, listLocks } from "../locks/list.ts";
import { queueFolder } from "../locks/tickets.ts";
import { workSettingProblems } from "../work/notes.ts";
import { editedFiles } from "../work/versions/observe.ts";
import { listMail } from "./mailbox.ts";
import { type Entry, entryFolder, labelOf, readRoster, type Session, watchersOf } from "./roster.ts";
import { settingProblems } from "./settings.ts";

/** A session with what it holds. */
export interface Profile extends Session {
  branch: string | undefined;
  /** Its uncommitted files, the latest first. */
  edited: string[];
  claims: Claim[];
  locks: string[];
  pending: number;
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

/** All the claims, and each holder of a lock. */
function readHoldings(report: Log) {
  const read = () => ({ claims: listClaims(), locks: listLocks() });
  const { claims = [], locks = [] } = attempt(report, read) ?? {};
  return { claims, holders: locks.flatMap(({ name: lock, holders }) => holders.map((one) => ({ ...one, lock }))) };
}

/** Git runs at most once for each checkout with edits, and `report` hears of what cannot be read. */
export function profilesOf(sessions: Session[], env: NodeJS.ProcessEnv, report: Log): Profile[] {
  const editedBy = editedFiles(env);
  const branchAt = memoized(branchOf);
  const { claims, holders } = readHoldings(report);
  return sessions.map((session) => {
    const { id, agent, place } = session;
    return Object.assign(session, {
      branch: place.git_dir && branchAt(place.git_dir),
      edited: (agent && attempt(report, () => editedBy(agent))) || [],
      claims: claims.filter(({ owner }) => owner.is_agent && owner.id === id),
      locks: holders.flatMap((holder) => (holder.agent === id ? holder.lock : [])),
      pending: attempt(report, () => listMail(agent ? sessionIdsOf(agent) : [id]).length) ?? 0,
    });
  });
}

/** The sessions, and those who hold something from a plain shell: a lock, or a claim in our repository or a session's. */
function gather(env: NodeJS.ProcessEnv, reportAll: Log) {
  const report = memoized(reportAll);
  for (const problem of [...settingProblems(env), ...workSettingProblems(env)]) report(problem);
  const onLeftover = (id: string, entry?: Entry) =>
    entry || report(`Cannot read the entry of session ${id}: it does not parse`);
  const [roster, held] = [readRoster(liveAgents(), onLeftover), readHoldings(report)];
  const teams = [whereIs(currentFolder()), ...roster.map(({ place }) => place)].map(teamOf);
  const claims = held.claims.filter(({ owner, team = "" }) => !owner.is_agent && teams.includes(team));
  const holders = held.holders.filter(({ agent }) => !agent);
  const people = [...new Set([...claims.map(({ owner }) => owner), ...holders].map(({ name }) => name))];
  return {
    sessions: profilesOf(roster, env, report),
    people: people.map((name) => ({
      name,
      claims: claims.filter(({ owner }) => owner.name === name),
      locks: holders.flatMap((holder) => (holder.name === name ? holder.lock : [])),
    })),
  };
}

function sessionsJson(env: NodeJS.ProcessEnv, report: Log): object {
  const { sessions, people } = gather(env, report);
  const claimJson = ({ glob, why, until }: Claim) => ({ glob, why, until: timestamp(until) });
  return {
    sessions: sessions.map((session) => ({
      session_id: session.session_id,
      name: session.name,
      state: isResting(session) ? "idle" : "active",
      client: session.host,
      host: session.machine ?? null,
      cwd: session.cwd,
      repo_key: session.place.root,
      repository: session.place.repository ?? null,
      branch: session.branch ?? null,
      started_at: session.started_at ? timestamp(session.started_at) : null,
      last_heartbeat_epoch: Math.floor(session.seen_at / SECOND),
      summary: session.doing ?? null,
      collision: sessions.some((other) => other !== session && other.place.root === session.place.root),
      edited: session.edited,
      claims: session.claims.map(claimJson),
      locks: session.locks,
      watchers: watchersOf(session.session_id),
      pending_messages: session.pending,
    })),
    ...(people.length > 0 && { people: people.map((person) => ({ ...person, claims: person.claims.map(claimJson) })) }),
  };
}

function sessionText(session: Profile, ownId: string | undefined): string {
  const { id, place, pending, locks } = session;
  const watchers = watchersOf(session.session_id);
  const counts = [
    locks.length > 0 && `locks: ${few(locks)}`,
    watchers.length > 0 && counted(watchers.length, "watcher"),
    pending > 0 && counted(pending, "pending message"),
  ].filter(Boolean);
  const description = describeSession(session, place.root, `${labelOf(session)}${id === ownId ? " (you)" : ""}`);
  return `${description}\n  ${counts.join(", ")}`.trimEnd().replace(/^/gm, "  ");
}

/** The sessions under their checkouts, with the worktrees of one repository together. */
export function sessionsText(ownId: string | undefined, env: NodeJS.ProcessEnv, report: Log): string {
  const { sessions, people } = gather(env, report);
  const order = (place: Place) => `${teamOf(place)}\0${place.git_dir}`;
  const checkouts = [...new Map(sessions.map(({ place }) => [place.root, place])).values()];
  checkouts.sort((a, b) => (order(a) < order(b) ? -1 : 1));
  const groups = checkouts.map(({ root, git_dir, repository }) => {
    const here = sessions.flatMap((session) => (session.place.root === root ? sessionText(session, ownId) : []));
    const worktree = git_dir !== repository ? ` (worktree of ${repository?.replace(/\/\.git$/, "")})` : "";
    const collision = here.length > 1 ? `  COLLISION: ${here.length} sessions share this checkout` : "";
    return [oneLine(root + worktree, 500) + collision, ...here].join("\n");
  });
  const holdings = people.map(({ name, claims, locks }) => {
    const claimed = claims.length > 0 ? `\n  claims: ${few(claims.map(describeClaim), 3)}` : "";
    return `${oneLine(name)}: a person${claimed}${locks.length > 0 ? `\n  locks: ${few(locks)}` : ""}`;
  });
  return [groups.join("\n\n") || "No session is running.", ...holdings].join("\n\n");
}

export async function showSessions(flags: { json: boolean; follow: boolean }, env: NodeJS.ProcessEnv): Promise<void> {
  const [caller, report] = [whoAmI(undefined, env), memoized(warn)];
  const json = () => sessionsJson(env, report);
  const text = () => forCaller(caller, "sibling sessions", sessionsText(caller.agent?.id, env, report));
  if (!flags.follow) return flags.json ? printJson(json()) : print(text());
  const paths = [entryFolder(), queueFolder()];
  await showLive<unknown>(flags.json ? { paths, read: json } : { paths, read: text, render: String });
}
