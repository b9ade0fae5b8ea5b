/** Turns what a sender typed into inboxes. */

import { FRONT_DOOR } from "../agents/home.ts";
import { EVERYONE_NAME, findNamed, labelOf, personsName } from "../agents/names.ts";
import type { Part } from "../agents/part.ts";
import { teamOf } from "../agents/place.ts";
import type { Agent } from "../agents/record.ts";
import { isGone, liveAgents, sessionIdsOf } from "../agents/record.ts";
import { oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { isPresent } from "../base/files.ts";
import { didYouMean } from "../base/suggest.ts";
import { enrol } from "../chute/agents/enrol.ts";
import type { Member } from "../chute/agents/member.ts";
import { personIn } from "../chute/agents/member.ts";
import { markOffline } from "../chute/agents/presence.ts";
import type { Registration } from "../chute/agents/registration.ts";
import { isLively, listRegistrations, nameIn, PERSON_VENDOR } from "../chute/agents/registration.ts";
import type { Actor } from "../chute/agents/sessions.ts";
import { lastAgentOf, mailboxesOf, pointAt } from "../chute/agents/sessions.ts";
import { isRemote } from "../chute/agents/transit.ts";
import { ensureHomePool, isHomePool } from "../chute/pool/home-pool.ts";
import type { Pool } from "../chute/pool/pool.ts";
import { hasInbox, isAgentId } from "../chute/pool/pool.ts";
import { hostNamed } from "../clients/all.ts";

/** Shorter starts of a session id would catch mistyped names. */
const SHORTEST_PREFIX = 4;

export interface Recipient extends Actor {
  name: string;
  agent?: Agent;
}

function recipientOf(agent: Agent | undefined): Recipient | undefined {
  const own = agent && mailboxesOf(agent)[0];
  return own && { ...own, name: agent.name ?? own.id, agent };
}

function teammatesOf({ place, agent: self }: Member): Agent[] {
  return liveAgents().filter((agent) => agent.id !== self?.id && teamOf(agent) === teamOf(place));
}

/** The other live agents of the repository, those of other machines and programs included. */
function everyoneBeside(member: Member): Recipient[] {
  const { pool } = member;
  const isLive = (known: Registration) => known.id !== member.name && known.vendor !== PERSON_VENDOR && isLively(known);
  const unserved = (pool ? listRegistrations(pool).filter(isLive) : []).flatMap((known) =>
    pool && !lastAgentOf({ pool, id: known.id }) ? { pool, id: known.id, name: nameIn(known) } : [],
  );
  return [...teammatesOf(member).flatMap((agent) => recipientOf(agent) ?? []), ...unserved];
}

function inPool(pool: Pool | undefined, id: string): Recipient | undefined {
  return pool && isAgentId(id) && hasInbox(pool, id)
    ? { pool, id, name: id, agent: lastAgentOf({ pool, id }) }
    : undefined;
}

/** The inbox under the given name of an agent that has gone. That of its chosen name would pass to the role's next holder. */
function inboxKeptFor(agent: Agent, id: string): Recipient | undefined {
  const pool = mailboxesOf(agent)[0]?.pool;
  if (!pool || !isPresent(pool.loopDir) || (agent.chosen_name === undefined && !isHomePool(pool))) return undefined;
  if (!hasInbox(pool, id)) {
    pointAt({ pool, id }, agent);
    enrol(pool, id, { vendor: hostNamed(agent.host).vendor });
    markOffline(pool, id);
  }
  return { pool, id, name: id, agent };
}

function remoteHolderOf(pool: Pool | undefined, name: string): Recipient | undefined {
  const isHolder = (known: Registration) => isRemote(known) && isLively(known) && nameIn(known) === name;
  const holder = pool && listRegistrations(pool).find(isHolder);
  return holder && { pool, id: holder.id, name };
}

/** The live agent that one of the three programs knows as `word`. */
function byReleasedId(word: string, member: Member, parts: Part[], env: NodeJS.ProcessEnv): Agent | undefined {
  const isIts = (agent: Agent) =>
    (word.length >= SHORTEST_PREFIX && sessionIdsOf(agent).some((id) => id.toLowerCase().startsWith(word))) ||
    parts.some((part) => part.addressesOf?.(agent, env).some((address) => address.toLowerCase() === word));
  const near = teammatesOf(member).filter(isIts);
  const matches = near.length > 0 ? near : liveAgents().filter(isIts);
  if (matches.length < 2) return matches[0];
  throw new Failure(`Cannot send to "${oneLine(word)}": it could be any of ${matches.map(labelOf).join(", ")}`);
}

async function findRecipient(
  word: string,
  member: Member,
  load: LoadParts,
  env: NodeJS.ProcessEnv,
): Promise<Recipient> {
  const direct = inPool(member.pool, word);
  if (direct?.agent && !isGone(direct.agent)) return direct;
  const named = findNamed(word, member.place);
  const kept = named?.given_name === word && isGone(named) && !direct ? inboxKeptFor(named, word) : undefined;
  if (kept) return kept;
  const isAway = direct?.agent !== undefined || (!direct && named !== undefined);
  // Mail for a role whose holder has gone goes to its holder on another machine, or waits here for the next one.
  const elsewhere = () => (isAway ? remoteHolderOf(member.pool, word) : undefined);
  const found = named && !isGone(named) ? recipientOf(named) : (elsewhere() ?? direct ?? recipientOf(named));
  if (found) return found;
  if (word === personsName(env)) return { ...personIn(member.pool ?? ensureHomePool(member.place), word), name: word };

  const registrations = member.pool ? listRegistrations(member.pool) : [];
  const remote = inPool(member.pool, registrations.find((known) => nameIn(known) === word)?.id ?? "");
  const other = remote ?? recipientOf(byReleasedId(word, member, await load(), env));
  if (other) return other;
  const here = everyoneBeside(member).map(({ name }) => name);
  const known = [...here, personsName(env), EVERYONE_NAME, ...registrations.map(nameIn)];
  const hint = didYouMean(word, known) || (here.length > 0 ? `; those here are ${here.slice(0, 20).join(", ")}` : "");
  throw new Failure(
    `Cannot send to "${oneLine(word)}": no such agent${hint || `; "${FRONT_DOOR} status --all" lists them`}`,
  );
}

export type LoadParts = () => Promise<Part[]>;

/**
 * Everyone whom the comma-separated `list` names, each once.
 *
 * @throws {Failure} If any name is unknown, so that nothing is sent to the others.
 */
export async function findRecipients(
  list: string,
  member: Member,
  load: LoadParts,
  env: NodeJS.ProcessEnv,
): Promise<Recipient[]> {
  const words = list
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  if (words.length === 0) throw new Failure("Missing TO");
  const found: Recipient[] = [];
  for (const word of words) {
    found.push(...(word === EVERYONE_NAME ? everyoneBeside(member) : [await findRecipient(word, member, load, env)]));
  }
  if (found.length === 0) throw new Failure('Cannot send to "all": no other agent is at work in this repository');
  return [...new Map(found.map((one) => [one.agent?.id ?? `${one.pool.loopDir} ${one.id}`, one])).values()];
}
