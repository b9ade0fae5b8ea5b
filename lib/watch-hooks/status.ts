/** The report of `status` and `/mw-status`. */

import { teamOf, whereIs } from "../agents/place.ts";
import { currentFolder } from "../base/checkout.ts";
import { counted, few, oneLine } from "../base/display.ts";
import { attempt, type Log, withoutRepeats } from "../base/errors.ts";
import { SECOND, timestamp } from "../base/time.ts";
import { type Claim, describeClaim, listClaims, listLocks } from "../locks/list.ts";
import { workSettingProblems } from "../work/notes.ts";
import { listMail } from "./mailbox.ts";
import {
  describeSession,
  isResting,
  labelOf,
  mailIdsOf,
  type Profile,
  profilesOf,
  readRoster,
  watchersOf,
} from "./roster.ts";
import { readSettings } from "./settings.ts";

interface SessionStatus extends Profile {
  watchers: string[];
  pending: number;
  /** The names of the locks that it holds. */
  locks: string[];
}

interface SessionsReport {
  sessions: SessionStatus[];
  /** Those who hold something from a plain shell. */
  people: { name: string; claims: Claim[]; locks: string[] }[];
}

/** People's claims are those in the repositories of the current folder and of the sessions. */
export async function readSessions(env: NodeJS.ProcessEnv, reportAll: Log): Promise<SessionsReport> {
  const [settings, report] = [readSettings(env), withoutRepeats(reportAll)];
  const { sessions, unreadable } = readRoster(settings);
  for (const problem of [...settings.problems, ...workSettingProblems(env)]) report(problem);
  for (const id of unreadable) report(`Cannot read the entry of session ${id}: it does not parse`);
  const held = (attempt(report, listLocks) ?? []).flatMap((lock) =>
    lock.holders.map((holder) => ({ ...holder, lock: lock.name })),
  );
  const teams = [whereIs(currentFolder()), ...sessions.map(({ place }) => place)].map(teamOf);
  const claims = (attempt(report, listClaims) ?? []).filter(
    ({ owner, team = "" }) => !owner.is_agent && teams.includes(team),
  );
  const people = new Set([
    ...claims.map(({ owner }) => owner.name),
    ...held.flatMap(({ agent, name }) => (agent ? [] : name)),
  ]);
  return {
    sessions: (await profilesOf(sessions, env, report)).map((profile) => ({
      ...profile,
      watchers: watchersOf(settings, profile),
      pending: listMail(settings, mailIdsOf(profile)).length,
      locks: held.flatMap(({ agent, lock }) => (agent === profile.id ? lock : [])),
    })),
    people: [...people].map((name) => ({
      name,
      claims: claims.filter(({ owner }) => owner.name === name),
      locks: held.flatMap((holder) => (!holder.agent && holder.name === name ? holder.lock : [])),
    })),
  };
}

function claimJson({ glob, why, until }: Claim): object {
  return { glob, why, until: timestamp(until) };
}

export function sessionsJson({ sessions, people }: SessionsReport): object {
  return {
    sessions: sessions.map((session) => ({
      session_id: session.session_id,
      name: session.name,
      state: isResting(session) ? "idle" : "active",
      client: session.client,
      host: session.machine ?? null,
      cwd: session.cwd,
      repo_key: session.place.root,
      repository: session.place.repository ?? null,
      branch: session.branch ?? null,
      started_at: session.startedAt ?? null,
      last_heartbeat_epoch: Math.floor(session.seenAt / SECOND),
      summary: session.doing ?? null,
      collision: sessions.some((other) => other !== session && other.place.root === session.place.root),
      edited: session.edited,
      claims: session.claims.map(claimJson),
      locks: session.locks,
      watchers: session.watchers,
      pending_messages: session.pending,
    })),
    ...(people.length > 0 && { people: people.map((person) => ({ ...person, claims: person.claims.map(claimJson) })) }),
  };
}

function sessionText(session: SessionStatus, ownId: string | undefined): string {
  const { id, place, watchers, pending, locks } = session;
  const counts = [
    locks.length > 0 && `locks: ${few(locks)}`,
    watchers.length > 0 && counted(watchers.length, "watcher"),
    pending > 0 && counted(pending, "pending message"),
  ].filter(Boolean);
  const description = describeSession(session, place.root, `${labelOf(session)}${id === ownId ? " (you)" : ""}`);
  return [description, ...(counts.length > 0 ? [`  ${counts.join(", ")}`] : [])].join("\n").replace(/^/gm, "  ");
}

/** The sessions under their checkouts, with the worktrees of one repository together. */
export function sessionsText({ sessions, people }: SessionsReport, ownId: string | undefined): string {
  const order = ({ place }: SessionStatus) => `${teamOf(place)}\0${place.git_dir}`;
  const checkouts = new Map(
    sessions.toSorted((a, b) => (order(a) < order(b) ? -1 : 1)).map(({ place }) => [place.root, place]),
  );
  const groups = [...checkouts].map(([root, { git_dir, repository }]) => {
    const here = sessions.filter(({ place }) => place.root === root);
    const worktree = git_dir !== repository ? ` (worktree of ${repository?.replace(/\/\.git$/, "")})` : "";
    const collision = here.length > 1 ? `  COLLISION: ${here.length} sessions share this checkout` : "";
    return [oneLine(root + worktree, 500) + collision, ...here.map((session) => sessionText(session, ownId))].join(
      "\n",
    );
  });
  const holdings = people.map(({ name, claims, locks }) =>
    [
      `${oneLine(name)}: a person`,
      ...(claims.length > 0 ? [`  claims: ${few(claims.map(describeClaim), 3)}`] : []),
      ...(locks.length > 0 ? [`  locks: ${few(locks)}`] : []),
    ].join("\n"),
  );
  return [groups.join("\n\n") || "No session is running.", ...holdings].join("\n\n");
}
