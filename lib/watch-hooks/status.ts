/** What each session holds, which the front door's views show too, and the report of `status` and `/mw-status`. */

import { type Place, teamOf, whereIs } from "../agents/place.ts";
import { liveAgents, sessionIdsOf } from "../agents/record.ts";
import { branchOf, currentFolder } from "../base/checkout.ts";
import { counted, few, oneLine } from "../base/display.ts";
import { attempt, type Log, withoutRepeats } from "../base/errors.ts";
import { memoized } from "../base/memo.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { type Claim, describeClaim, listClaims, listLocks } from "../locks/list.ts";
import { workSettingProblems } from "../work/notes.ts";
import { editedFiles } from "../work/versions/observe.ts";
import { listMail } from "./mailbox.ts";
import { type Entry, watchersOf } from "./registry.ts";
import { describeSession, isResting, labelOf, type Profile, readRoster, type Session } from "./roster.ts";
import { settingProblems } from "./settings.ts";

/** All the claims, and each holder of a lock. */
function readHoldings(report: Log) {
  const read = () => ({ claims: listClaims(), locks: listLocks() });
  const { claims = [], locks = [] } = attempt(report, read) ?? {};
  return { claims, holders: locks.flatMap(({ name: lock, holders }) => holders.map((one) => ({ ...one, lock }))) };
}

/** Git runs at most once for each checkout with edits, and `report` hears of what cannot be read. */
export function profilesOf(sessions: Session[], env: NodeJS.ProcessEnv, report: Log): Profile[] {
  const [editedBy, branchAt, { claims, holders }] = [editedFiles(env), memoized(branchOf), readHoldings(report)];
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
  const report = withoutRepeats(reportAll);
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

export function sessionsJson(env: NodeJS.ProcessEnv, report: Log): object {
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
  const [{ id, place, pending, locks }, watchers] = [session, watchersOf(session.session_id)];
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
