/** The report of `status` and `/mw-status`. */
import { counted, oneLine } from "../base/display.ts";
import { eachReporting } from "../base/errors.ts";
import { timestamp } from "../base/time.ts";
import { DEFAULT_HOST } from "../clients/all.ts";
import { listLocks } from "../locks/list.ts";
import { describeClaim, listClaims } from "../work/guards/claims.ts";
import type { Claim } from "../work/guards/work-records.ts";
import { listMail } from "./mailbox.ts";
import { personOf } from "./person.ts";
import { type Profile, profilesOf } from "./profile.ts";
import { agentOf, idsOf, listEntries } from "./registry.ts";
import { placeOf, readRoster } from "./roster.ts";
import type { Settings } from "./settings.ts";
import { isWatching } from "./subscriptions.ts";
import { describeSession, few } from "./wording.ts";

interface SessionStatus extends Profile {
  watchers: number;
  pending: number;
  /** The names of the locks that it holds. */
  locks: string[];
  /** Another session works in the same checkout. */
  collides: boolean;
}

interface Status {
  sessions: SessionStatus[];
  /** Those who hold something from a plain shell. */
  people: { name: string; claims: Claim[]; locks: string[] }[];
}

/** People's claims are those in the repositories of `cwd` and of the sessions. */
export async function readStatus(settings: Settings, cwd: string, report: (problem: string) => void): Promise<Status> {
  const roster = readRoster(settings);
  for (const problem of settings.problems) report(problem);
  for (const id of listEntries(settings).unreadable)
    report(`Cannot read the entry of session ${id}: it does not parse`);
  const locks = eachReporting([settings], listLocks, report).flat();
  const sessions = (await profilesOf(settings, roster, roster, report)).map((profile) => ({
    ...profile,
    watchers: roster.filter((other) => isWatching(other, profile.entry)).length,
    pending: listMail(settings, idsOf(profile.entry)).length,
    locks: locks.flatMap(({ name, holders }) =>
      holders.some(({ agent }) => agent === agentOf(profile.entry)) ? name : [],
    ),
    collides: roster.some((other) => other !== profile.entry && other.repo_key === profile.entry.repo_key),
  }));
  const places = new Map(
    [placeOf(cwd), ...sessions.map(({ place }) => place)].map((place) => [place.repository ?? place.repo_key, place]),
  );
  // A file of claims that does not parse has been reported with its sessions.
  const claims = eachReporting(
    [...places.values()],
    (place) => listClaims(settings, place, roster),
    () => {},
  )
    .flat()
    .filter(({ agent }) => personOf(agent));
  const held = locks.flatMap((lock) =>
    lock.holders.flatMap(({ agent, name }) => (agent ? [] : { name, lock: lock.name })),
  );
  const people = [...new Set([...claims, ...held].map(({ name }) => name))].map((name) => ({
    name,
    claims: claims.filter((claim) => claim.name === name),
    locks: held.flatMap((holder) => (holder.name === name ? holder.lock : [])),
  }));
  return { sessions, people };
}

function claimJson({ glob, why, until }: Claim): object {
  return { glob, why, until: timestamp(until) };
}

export function statusJson({ sessions, people }: Status): object {
  return {
    sessions: sessions.map(({ entry, name, state, place, branch, edited, claims, locks, pending, collides }) => ({
      session_id: entry.session_id,
      name,
      state,
      client: entry.client ?? DEFAULT_HOST.name,
      host: entry.host ?? null,
      cwd: entry.cwd ?? null,
      repo_key: entry.repo_key,
      repository: place.repository ?? null,
      branch: branch ?? null,
      started_at: entry.started_at ?? null,
      last_heartbeat_epoch: entry.last_heartbeat_epoch,
      summary: entry.summary ?? null,
      collision: collides,
      edited,
      claims: claims.map(claimJson),
      locks,
      watchers: entry.watchers ?? [],
      pending_messages: pending,
    })),
    ...(people.length > 0 && { people: people.map((person) => ({ ...person, claims: person.claims.map(claimJson) })) }),
  };
}

function sessionText(session: SessionStatus, ownId: string | undefined): string {
  const { entry, name, watchers, pending, locks } = session;
  const counts = [
    locks.length > 0 && `locks: ${few(locks)}`,
    watchers > 0 && counted(watchers, "watcher"),
    pending > 0 && counted(pending, "pending message"),
  ].filter(Boolean);
  const labelled = { ...session, name: entry.session_id === ownId ? `${name} (you)` : name };
  const lines = [describeSession(labelled, entry.repo_key), ...(counts.length > 0 ? [`  ${counts.join(", ")}`] : [])];
  return lines.join("\n").replace(/^/gm, "  ");
}

/** The sessions under their checkouts, with the worktrees of one repository together. */
export function statusText({ sessions, people }: Status, ownId: string | undefined): string {
  const order = ({ place }: SessionStatus) => `${place.repository ?? place.repo_key}\0${place.git_dir}`;
  const checkouts = new Map(
    sessions.toSorted((a, b) => (order(a) < order(b) ? -1 : 1)).map(({ place }) => [place.repo_key, place]),
  );
  const groups = [...checkouts].map(([root, { git_dir, repository }]) => {
    const here = sessions.filter(({ entry }) => entry.repo_key === root);
    const worktree = git_dir !== repository ? ` (worktree of ${repository?.replace(/\/\.git$/, "")})` : "";
    const collision = here.length > 1 ? `  COLLISION: ${here.length} sessions share this checkout` : "";
    const heading = oneLine(root + worktree, 500) + collision;
    return [heading, ...here.map((session) => sessionText(session, ownId))].join("\n");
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
