/** Who runs a command of the front door: an agent or a person, with the inboxes that are theirs. */

import { existsSync } from "node:fs";
import { agentOfCaller, findCaller } from "../../agents/client.ts";
import { FRONT_DOOR } from "../../agents/home.ts";
import { findNamed, labelOf, personsName } from "../../agents/names.ts";
import type { Place } from "../../agents/place.ts";
import { whereIs } from "../../agents/place.ts";
import type { Agent } from "../../agents/record.ts";
import { keyOf, listAgents, updateAgent, withNotes } from "../../agents/record.ts";
import { currentFolder, realPath } from "../../base/checkout.ts";
import { Failure } from "../../base/errors.ts";
import { hostNamed } from "../../clients/all.ts";
import type { PoolChoice } from "../pool/discovery.ts";
import { choiceFromEnv, findPool, requirePool } from "../pool/discovery.ts";
import { listHomePools } from "../pool/home-pool.ts";
import type { Pool } from "../pool/pool.ts";
import { checkedId, hasInbox, isAgentId } from "../pool/pool.ts";
import { enrol } from "./enrol.ts";
import type { IdentityChoice } from "./identity.ts";
import { findIdentity } from "./identity.ts";
import { PERSON_VENDOR, readUsableRegistration, requireRegistration } from "./registration.ts";
import type { Actor } from "./sessions.ts";
import { lastAgentOf, mailboxesOf, mailNotesOf, PART_NAME, pointAt, storedMailbox } from "./sessions.ts";

export interface Member {
  name: string;
  /** Absent for a person, and for an agent that no hook serves. */
  agent?: Agent;
  isSubagent?: boolean;
  place: Place;
  /** The pool of that place, if it has one yet. */
  pool: Pool | undefined;
}

function memberOf(agent: Agent, isSubagent = false): Member {
  const [own] = mailboxesOf(agent);
  return { name: agent.name ?? own?.id ?? labelOf(agent), agent, isSubagent, place: agent, pool: own?.pool };
}

/** The agent whose shell this is or whom `as` names, or else the person. */
export async function findMember(as: string | undefined, env: NodeJS.ProcessEnv): Promise<Member> {
  const name = as?.trim().toLowerCase();
  const caller = name ? undefined : await findCaller(env);
  const agent = caller && agentOfCaller(caller);
  if (agent && mailNotesOf(agent)) return memberOf(agent, caller.isKnownSubagent);
  if (caller) {
    const remedy = `run "${FRONT_DOOR} doctor" to see why, or pass --as NAME`;
    throw new Failure(
      `Cannot tell which agent you are: our hooks do not serve this ${caller.host.title} session; ${remedy}`,
    );
  }
  const place = whereIs(currentFolder());
  const pool = findPool(choiceFromEnv(env));
  const named = name && (findNamed(name, place) ?? (pool && isAgentId(name) && lastAgentOf({ pool, id: name })));
  return named ? memberOf(named) : { name: checkedId(name || personsName(env)), place, pool };
}

/** As `findMember`, by chute's own rules for the pool and the id. */
export async function findPoolMember(flags: IdentityChoice & PoolChoice, env: NodeJS.ProcessEnv): Promise<Member> {
  const pool = requirePool(flags);
  const id = await findIdentity(pool, flags, env);
  if (id) requireRegistration(pool, id);
  return { name: id ?? personsName(env), place: whereIs(currentFolder()), pool };
}

/** The pools in which anyone on this machine has had mail. */
export function knownPools(own?: Pool): Pool[] {
  const agents = [...listAgents(), ...listAgents("ended")];
  const pools = [own ?? [], listHomePools(), agents.flatMap(mailboxesOf).map(({ pool }) => pool)].flat();
  return [...new Map(pools.map((pool) => [realPath(pool.loopDir), pool])).values()].filter(({ loopDir }) =>
    existsSync(loopDir),
  );
}

/** The inboxes that `member` reads. A person has one wherever they have written or been written to. */
export function inboxesOf({ agent, name, pool: own }: Member): Actor[] {
  if (agent) return mailboxesOf(agent);
  const isTheirs = (pool: Pool) => {
    const vendor = readUsableRegistration(pool, name)?.vendor;
    return vendor === PERSON_VENDOR || (vendor !== undefined && pool.loopDir === own?.loopDir);
  };
  return knownPools(own).flatMap((pool) => (isTheirs(pool) ? { pool, id: name } : []));
}

/** The inbox of the person called `name`, who needs no registering. */
export function personIn(pool: Pool, name: string): Actor {
  if (!readUsableRegistration(pool, name) || !hasInbox(pool, name)) enrol(pool, name, { vendor: PERSON_VENDOR });
  return { pool, id: name };
}

/** The inbox from which `member` writes in `pool`, so that answers find their way back from another repository too. */
export function senderIn(pool: Pool, { agent, name }: Member): Actor {
  if (!agent) return personIn(pool, name);
  const known = mailboxesOf(agent).find((mailbox) => mailbox.pool.loopDir === pool.loopDir);
  if (known) return known;
  if (!agent.given_name) throw new Failure(`Cannot write to another repository: run "${FRONT_DOOR} install" first`);
  const actor = { pool, id: agent.given_name };
  enrol(pool, actor.id, { vendor: hostNamed(agent.host).vendor });
  pointAt(actor, agent);
  updateAgent(keyOf(agent), (latest) =>
    withNotes(latest, PART_NAME, { others: [...(mailNotesOf(latest)?.others ?? []), storedMailbox(actor)] }),
  );
  return actor;
}
