/** Who is there, who is whose sibling, and what each is called. */
import { hostname } from "node:os";
import { FRONT_DOOR } from "../agents/home.ts";
import { isClientGone } from "../agents/record.ts";
import { findCheckout, realPath } from "../base/checkout.ts";
import { oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { selfCommand } from "../base/launch.ts";
import { SECOND } from "../base/time.ts";
import { worktreeRoots } from "../work/git-files.ts";
import { agentOf, type Entry, idsOf, listEntries } from "./registry.ts";
import type { Settings } from "./settings.ts";
import { PART_NAME } from "./settings.ts";
import { withStated } from "./stated-summaries.ts";

export type Place = Pick<Entry, "repo_key" | "git_dir" | "repository">;

/** Codex's ids start with the time, whose first 8 characters stay the same for a minute. */
const TIME_ORDERED_ID = /^[\da-f]{8}-[\da-f]{4}-7/;

export function shortHostname(): string {
  return hostname().replace(/\..*/, "");
}

export function placeOf(folder: string): Place {
  const checkout = findCheckout(folder);
  return { repo_key: checkout?.root ?? realPath(folder), git_dir: checkout?.gitDir, repository: checkout?.commonDir };
}

export function silenceOf(entry: Entry): number {
  return Math.abs(Date.now() - entry.last_heartbeat_epoch * SECOND);
}

/** Whether the session's client is gone. A shared client says nothing of one session, so there the heartbeat decides. */
export function hasLeft({ staleMs }: Settings, entry: Entry): boolean {
  const silence = silenceOf(entry);
  return (
    isClientGone(entry.client_process ?? "", silence, staleMs) || (entry.client_is_shared === true && silence > staleMs)
  );
}

/** The sessions that are there, oldest first. */
export function readRoster(settings: Settings): Entry[] {
  return withStated(settings, listEntries(settings).entries)
    .filter((entry) => !hasLeft(settings, entry))
    .sort((a, b) => (`${a.started_at}${a.session_id}` < `${b.started_at}${b.session_id}` ? -1 : 1));
}

/** The sessions in any worktree of the repository at `place`. */
export function sessionsAt(place: Place, roster: Entry[]): Entry[] {
  let roots: string[] | undefined;
  return roster.filter(({ repo_key, repository }) => {
    if (repo_key === place.repo_key) return true;
    if (!place.repository || repository) return Boolean(repository) && repository === place.repository;
    // multi-agent-watch records only the checkout.
    roots ??= worktreeRoots(place.repository);
    return roots.includes(repo_key);
  });
}

export function siblingsOf(self: Entry, roster: Entry[]): Entry[] {
  return sessionsAt(self, roster).filter((entry) => entry.session_id !== self.session_id);
}

export function findAgent(roster: Entry[], agent: string): Entry | undefined {
  return roster.find((entry) => agentOf(entry) === agent);
}

function answersTo(entry: Entry, prefix: string): boolean {
  return [entry.label ?? agentOf(entry), ...idsOf(entry)].some((id) =>
    id.toLowerCase().startsWith(prefix.toLowerCase()),
  );
}

/** What others call `agent`: its one name, or the start of its id, long enough to reach nobody else in `roster`. */
export function nameOf(agent: string, roster: Entry[]): string {
  const { name, label: id = agent } = findAgent(roster, agent) ?? {};
  if (name) return name;
  let length = TIME_ORDERED_ID.test(id) ? 13 : 8;
  const rivals = roster.filter((entry) => answersTo(entry, id.slice(0, length)) && agentOf(entry) !== agent);
  while (length < id.length && rivals.some((entry) => answersTo(entry, id.slice(0, length)))) length++;
  return id.slice(0, length);
}

/** The command line by which `self` sends `other` a message. */
export function sendLine(self: Entry, other: Entry, roster: Entry[], env: NodeJS.ProcessEnv): string {
  const program = self.name && other.name ? invocation(FRONT_DOOR, env) : commandFor(self, env);
  return `${program} send ${nameOf(agentOf(other), roster)} 'TEXT'`;
}

/** What `self` types to run watch-hooks. */
export function commandFor(self: Entry, env: NodeJS.ProcessEnv): string {
  return self.name ? `${invocation(FRONT_DOOR, env)} ${PART_NAME}` : invocation(PART_NAME, env);
}

/** The words by which a hook that serves `self` runs watch-hooks again. */
export function ownCommand(self: Entry): string[] {
  return [...selfCommand(), ...(self.name ? [PART_NAME] : [])];
}

/**
 * The session with exactly this id, or else all whose id starts with it.
 *
 * @throws {Failure} Listing who is there, if there is none. `action` completes "Cannot …".
 */
export function addressed(roster: Entry[], prefix: string, action: string): [Entry, ...Entry[]] {
  const exact = roster.filter((entry) =>
    [entry.session_id, entry.label ?? agentOf(entry), entry.name].includes(prefix),
  );
  const [first, ...others] =
    exact.length > 0
      ? exact
      : roster.filter((entry) => prefix && (answersTo(entry, prefix) || entry.other_names?.includes(prefix)));
  if (first) return [first, ...others];
  throw new Failure(`Cannot ${action} "${oneLine(prefix)}": no such session; ${whoIsThere(roster)}`);
}

export function whoIsThere(roster: Entry[]): string {
  const lines = roster.map((entry) => `\n  ${nameOf(agentOf(entry), roster)}  ${oneLine(entry.cwd ?? entry.repo_key)}`);
  return lines.length > 0 ? `these are running:${lines.join("")}` : "none is running";
}
