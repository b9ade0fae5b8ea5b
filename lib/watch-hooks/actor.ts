/** Who claims or locks: a session, or else a person. */

import { callingHost } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { findNamed, personsName } from "../agents/names.ts";
import { speakerFor } from "../agents/part.ts";
import { teamOf, whereIs } from "../agents/place.ts";
import { oneLine } from "../base/display.ts";
import { Failure, succeeds } from "../base/errors.ts";
import { invocation } from "../base/executables.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";
import { shellWord } from "../base/shell.ts";
import type { Owner } from "../locks/tickets.ts";
import { agentOf, type Entry, idsOf } from "./registry.ts";
import { type Asker, identify, sessionOf } from "./requests.ts";
import { nameOf } from "./roster.ts";
import { PART_NAME } from "./settings.ts";

/** A person's name may be the start of a session's id by chance, but hardly one so long. */
const SHORTEST_ID = 6;

export interface Actor extends Asker {
  owner: Owner;
  team: string;
  /** What it types to run this command's program. */
  program: string;
  /** The person at this machine, under their own name. */
  isInCharge: boolean;
}

export interface Wish {
  as: string | undefined;
  isFrontDoor: boolean;
  /** Completes "Cannot …". */
  action: string;
  /** Whether `as` must be a session, as it had to before people could claim. */
  asSessionOnly?: boolean;
  /** Whether the shell of a session that no hook serves may act, as a person does. */
  admitsStrangers?: boolean;
}

function isSession(name: string, roster: Entry[]): boolean {
  const hasId = (entry: Entry) =>
    [agentOf(entry), ...idsOf(entry)].some((id) => id === name || (name.length >= SHORTEST_ID && id.startsWith(name)));
  return roster.some((entry) => entry.name === name || entry.other_names?.includes(name) || hasId(entry));
}

function checkedPerson(name: string, { cwd }: Asker): string {
  if (!/^[\p{L}\p{N}][\p{L}\p{N}_.@-]*$/u.test(name) || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    throw new Failure(`Cannot act as "${oneLine(name, 140)}": expected a name of letters, digits and dashes`);
  }
  if (findNamed(name, whereIs(cwd))) throw new Failure(`Cannot act as "${name}": that agent has ended`);
  return name;
}

/** An agent whose shell steps out of git, or into a submodule, still takes turns with its own team. */
function teamFor({ self, cwd }: Asker, action: string): string {
  const home = self && {
    root: self.repo_key,
    git_dir: self.git_dir ?? undefined,
    repository: self.repository ?? undefined,
  };
  const place = whereIs(cwd, home);
  if (!home && !place.repository && !succeeds(["ENOENT"], () => process.cwd())) {
    throw new Failure(`Cannot ${action}: the current folder has been deleted; change to one in the repository`);
  }
  return teamOf(place.repository || !home ? place : home);
}

export async function findActor(wish: Wish, env: NodeJS.ProcessEnv): Promise<Actor> {
  const as = wish.as?.trim().toLowerCase();
  const shell = await identify(undefined, env);
  const isNamed = as !== undefined && !shell.self && (wish.asSessionOnly || isSession(as, shell.roster));
  const asker = isNamed ? await identify(as, env) : shell;
  const { self, roster } = asker;
  // An agent that is taken for the person could break its siblings' locks.
  const host = self || as !== undefined ? undefined : await callingHost(env);
  if (host && !wish.admitsStrangers) sessionOf(asker, wish.action);

  const person = () => (as === undefined ? (host?.name ?? personsName(env)) : checkedPerson(as, asker));
  const name = self ? nameOf(agentOf(self), roster) : person();
  return {
    ...asker,
    owner: self ? { id: agentOf(self), name, session: self.session_id } : { id: name, name },
    team: teamFor(asker, wish.action),
    program: invocation(wish.isFrontDoor ? FRONT_DOOR : speakerFor(self ?? {}, PART_NAME), env),
    isInCharge: !self && name === personsName(env),
  };
}

/** How `actor` can ask `other` for what it holds, if there is a way. */
export function askLine({ program, self }: Actor, other: Owner): string | undefined {
  return other.session || self?.name ? `${program} send ${shellWord(other.name)} 'TEXT'` : undefined;
}
