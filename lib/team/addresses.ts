/** Turns what a sender typed into inboxes. */

import { FRONT_DOOR } from "../agents/home.ts";
import { EVERYONE_NAME, namesOfAgent, personsName, resolveName } from "../agents/names.ts";
import { type Place, teamAt } from "../agents/place.ts";
import { type Agent, isGone } from "../agents/record.ts";
import { didYouMean, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import { isPresent } from "../base/files.ts";
import { type PoolCaller, personIn } from "../chute/agents/identity.ts";
import { markOffline } from "../chute/agents/presence.ts";
import {
  enrol,
  isLively,
  isRemote,
  listRegistrations,
  nameIn,
  PERSON_VENDOR,
  type Registration,
} from "../chute/agents/registration.ts";
import { type Actor, lastAgentOf, mailboxesOf, pointAt } from "../chute/agents/sessions.ts";
import { ensureHomePool, isHomePool } from "../chute/pool/discovery.ts";
import { hasInbox, isAgentId, type Pool } from "../chute/pool/pool.ts";
import { hostNamed } from "../clients/all.ts";

/** Reaches the person, whatever their login name. */
const USER_NAME = "user";

export interface Recipient extends Actor {
  name: string;
  agent?: Agent;
}

export function canBeWoken({ host, is_headless, typist }: Agent): boolean {
  return !is_headless && Boolean(hostNamed(host).waking ?? typist);
}

function recipientOf(agent: Agent | undefined): Recipient | undefined {
  const own = agent && mailboxesOf(agent)[0];
  return own && { ...own, name: agent.name, agent };
}

/** The other live agents of the repository, those of other machines and programs included. */
function everyoneBeside(caller: PoolCaller): Recipient[] {
  const { pool } = caller;
  const isLive = (known: Registration) => known.id !== caller.name && known.vendor !== PERSON_VENDOR && isLively(known);
  const unserved = (pool ? listRegistrations(pool).filter(isLive) : []).flatMap((known) =>
    pool && !lastAgentOf({ pool, id: known.id }) ? { pool, id: known.id, name: nameIn(known) } : [],
  );
  return [
    ...teamAt(caller.place).flatMap((agent) => (agent.id !== caller.agent?.id && recipientOf(agent)) || []),
    ...unserved,
  ];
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

/** The agents near `place` that are called `word` in a channel, or have that id in a pool. */
async function goingBy(word: string, place: Place, env: NodeJS.ProcessEnv): Promise<Agent[]> {
  const { seatsOf } = await import("../comms/seats.ts");
  const { locateStore } = await import("../comms/store.ts");
  const isSeated = (agent: Agent) => seatsOf(locateStore(env), agent).some(({ name }) => name.toLowerCase() === word);
  return teamAt(place).filter((agent) => isSeated(agent) || mailboxesOf(agent).some(({ id }) => id === word));
}

async function findRecipient(word: string, caller: PoolCaller, env: NodeJS.ProcessEnv): Promise<Recipient> {
  const person = (name: string) => ({ ...personIn(caller.pool ?? ensureHomePool(caller.place), name), name });
  if (word === USER_NAME) return person(personsName(env));
  const direct = inPool(caller.pool, word);
  if (direct?.agent && !isGone(direct.agent)) return direct;
  const found = resolveName(word, caller.place);
  const named = found.find((agent) => namesOfAgent(agent).includes(word));
  const kept = named?.given_name === word && isGone(named) && !direct ? inboxKeptFor(named, word) : undefined;
  if (kept) return kept;
  const isAway = direct?.agent !== undefined || (!direct && named !== undefined);
  // Mail for a role whose holder has gone goes to its holder on another machine, or waits here for the next one.
  const elsewhere = () => (isAway ? remoteHolderOf(caller.pool, word) : undefined);
  const reached = named && !isGone(named) ? recipientOf(named) : (elsewhere() ?? direct ?? recipientOf(named));
  if (reached) return reached;
  if (word === personsName(env)) return person(word);

  const matches = found.length > 0 ? found : await goingBy(word, caller.place, env);
  const registrations = caller.pool ? listRegistrations(caller.pool) : [];
  const remote = inPool(caller.pool, registrations.find((known) => nameIn(known) === word)?.id ?? "");
  const refuse = (reason: string) => new Failure(`Cannot send to "${oneLine(word)}": ${reason}`);
  if (!remote && matches.length > 1) throw refuse(`it could be any of ${matches.map(({ name }) => name).join(", ")}`);
  const other = remote ?? recipientOf(matches[0]);
  if (other) return other;
  const here = everyoneBeside(caller).map(({ name }) => name);
  const known = [...here, personsName(env), USER_NAME, EVERYONE_NAME, ...registrations.map(nameIn)];
  const hint = didYouMean(word, known) || (here.length > 0 ? `; those here are ${here.slice(0, 20).join(", ")}` : "");
  throw refuse(`no such agent${hint || `; "${FRONT_DOOR} status --all" lists them`}`);
}

/**
 * Everyone whom the comma-separated `list` names, each once.
 *
 * @throws {Failure} If any name is unknown, so that nothing is sent to the others.
 */
export async function findRecipients(list: string, caller: PoolCaller, env: NodeJS.ProcessEnv): Promise<Recipient[]> {
  const [words, found] = [list.toLowerCase().match(/[^\s,]+/g), [] as Recipient[]];
  if (!words) throw new Failure("Missing TO");
  for (const word of words) {
    found.push(...(word === EVERYONE_NAME ? everyoneBeside(caller) : [await findRecipient(word, caller, env)]));
  }
  if (found.length === 0) throw new Failure('Cannot send to "all": no other agent is at work in this repository');
  return [...new Map(found.map((one) => [one.agent?.id ?? `${one.pool.loopDir} ${one.id}`, one])).values()];
}
