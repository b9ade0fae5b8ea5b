/** Settles which agent a command acts as. */

import { existsSync } from "node:fs";
import { basename } from "node:path";
import { agentOfShell, type Caller, findShell, whoAmI } from "../../agents/client.ts";
import { FRONT_DOOR } from "../../agents/home.ts";
import { namesOfAgent, personsName } from "../../agents/names.ts";
import { whereIs } from "../../agents/place.ts";
import { updateAgent, withNotes } from "../../agents/record.ts";
import { currentFolder, findCheckout, realPath } from "../../base/checkout.ts";
import { Failure } from "../../base/errors.ts";
import { hostNamed } from "../../clients/all.ts";
import { type Wrapper, wrapperNamed, wrapperOfAgent } from "../pool/choices.ts";
import {
  choiceFromEnv,
  findPool,
  listHomePools,
  listProjectPools,
  POOL_FLAGS,
  type PoolChoice,
  requirePool,
} from "../pool/discovery.ts";
import { checkedId, hasInbox, isAgentId, type Pool } from "../pool/pool.ts";
import {
  enrol,
  isLively,
  isOnThisHost,
  isRemote,
  listRegistrations,
  PERSON_VENDOR,
  type Registration,
  readUsableRegistration,
  requireRegistration,
} from "./registration.ts";
import { type Actor, lastAgentOf, mailboxesOf, mailNotesOf, PART_NAME, pointAt, storedMailbox } from "./sessions.ts";

/** The flags of every command that acts as an agent in a pool. */
export const AGENT_FLAGS = {
  as: { type: "string", value: "ID", help: "The agent to act as; default: this session's, or $AGENTCHUTE_AGENT_ID" },
  vendor: { type: "string", value: "NAME", help: "Who makes the agent, such as anthropic; can stand in for --as" },
  ...POOL_FLAGS,
} as const;

export interface IdentityChoice {
  as?: string;
  vendor?: string;
}

/** The name of `folder` in the letters of an id, if it has any. */
export function slugOf(folder: string): string | undefined {
  return basename(folder)
    .toLowerCase()
    .match(/[a-z0-9]+/g)
    ?.join("-");
}

/** A heartbeat reserves nothing: it is as likely the caller's own, and an agent must keep its id. */
export function isReserved(agent: Registration): boolean {
  if (isRemote(agent) || (agent.restartAt ?? 0) > Date.now()) return true;
  return (agent.wakeTarget !== "" || !isOnThisHost(agent)) && isLively(agent);
}

/** The ids that a client may take in `cwd`: `<client>-<folder>`, and then that with `-2`, `-3` and so on. */
export function* contextualIds({ longName }: Wrapper, cwd: string): Generator<string, never> {
  const base = `${longName}-${slugOf(findCheckout(cwd)?.root ?? cwd)?.slice(0, 100) ?? "repo"}`;
  for (let number = 1; ; number++) yield number > 1 ? `${base}-${number}` : base;
}

/** The id of the agent that runs this command, not yet validated, or `undefined` if nothing tells. */
export function findIdentity(pool: Pool | undefined, choice: IdentityChoice, env: NodeJS.ProcessEnv) {
  if (choice.as?.trim()) return choice.as.trim();
  const stated = env.AGENTCHUTE_AGENT_ID?.trim();
  const shell = pool && findShell(env);
  const agent = shell && agentOfShell(shell);
  const own = agent && mailboxesOf(agent).find((actor) => realPath(actor.pool.loopDir) === realPath(pool.loopDir))?.id;
  // A subagent that read its parent's mail would take it from the parent.
  if (own && (!stated || stated === mailNotesOf(agent)?.inherited_id)) return shell?.isKnownSubagent ? undefined : own;
  if (stated) return stated;

  const wrapper = wrapperNamed(choice.vendor);
  const agents = pool && (wrapper || env.TMUX_PANE) ? listRegistrations(pool) : [];
  const inPane = agents
    .filter((agent) => agent.wakeMethod === "tmux" && agent.wakeTarget === env.TMUX_PANE && agent.status === "active")
    .find((agent) => isOnThisHost(agent) && (!wrapper || wrapperOfAgent(agent.id) === wrapper));
  if (inPane || !wrapper) return inPane?.id;
  for (const id of contextualIds(wrapper, currentFolder()))
    if (!agents.some((agent) => agent.id === id && isReserved(agent))) return id;
  return undefined;
}

/** As `findIdentity`, for commands that cannot go on without one. */
export function requireIdentity(pool: Pool | undefined, choice: IdentityChoice, env: NodeJS.ProcessEnv) {
  const id = findIdentity(pool, choice, env);
  if (id !== undefined) return id;
  throw new Failure("Cannot tell which agent you are: pass --as ID or set AGENTCHUTE_AGENT_ID");
}

/** The pool and the agent that the values of `AGENT_FLAGS` lead to. */
export function requireActor(flags: IdentityChoice & PoolChoice, env: NodeJS.ProcessEnv): Actor {
  const pool = requirePool(flags);
  return { pool, id: checkedId(requireIdentity(pool, flags, env)) };
}

// Who runs a command of the front door: an agent or a person, with the inboxes that are theirs.

/** An agent or a person, with the pool of its place, if that has one yet. */
export type PoolCaller = Caller & { pool: Pool | undefined };

/** As `whoAmI`, where `as` may also be an agent's id in this pool. @throws {Failure} If its hooks bring no mail. */
export function findMailCaller(as: string | undefined, env: NodeJS.ProcessEnv): PoolCaller {
  const name = as?.trim().toLowerCase();
  const here = () => findPool(choiceFromEnv(env));
  const pool = name && isAgentId(name) && here();
  const holder = pool && lastAgentOf({ pool, id: name });
  const caller = whoAmI(holder && !namesOfAgent(holder).includes(name) ? holder.given_name : name, env);
  const [own] = caller.agent ? mailboxesOf(caller.agent) : [];
  if (own) return { ...caller, pool: own.pool };
  if (caller.agent || (caller.shell && !name)) {
    const who = caller.agent?.name ?? `this ${caller.shell?.host.title} session`;
    throw new Failure(
      `Cannot tell which agent you are: our hooks do not serve ${who} with mail; run "${FRONT_DOOR} doctor" to see why`,
    );
  }
  return { ...caller, name: checkedId(caller.name), pool: here() };
}

/** As `findMailCaller`, by chute's own rules for the pool and the id. */
export function findPoolCaller(flags: IdentityChoice & PoolChoice, env: NodeJS.ProcessEnv): PoolCaller {
  const pool = requirePool(flags);
  const id = findIdentity(pool, flags, env);
  if (id) requireRegistration(pool, id);
  return { name: id ?? personsName(env), shell: findShell(env), place: whereIs(currentFolder()), pool };
}

/** The pools in which anyone on this machine has had mail. */
export function knownPools(own?: Pool): Pool[] {
  const pools = [own ?? [], listHomePools(), listProjectPools()].flat().filter(({ loopDir }) => existsSync(loopDir));
  return [...new Map(pools.map((pool) => [realPath(pool.loopDir), pool])).values()];
}

/** The inboxes that `member` reads. A person has one wherever they have written or been written to. */
export function inboxesOf({ agent, name, pool: own }: PoolCaller): Actor[] {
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
export function senderIn(pool: Pool, { agent, name }: PoolCaller): Actor {
  if (!agent) return personIn(pool, name);
  const known = mailboxesOf(agent).find((mailbox) => mailbox.pool.loopDir === pool.loopDir);
  if (known) return known;

  const actor = { pool, id: agent.given_name };
  enrol(pool, actor.id, { vendor: hostNamed(agent.host).vendor });
  pointAt(actor, agent);
  updateAgent(agent.id, (latest) =>
    withNotes(latest, PART_NAME, { others: [...(mailNotesOf(latest)?.others ?? []), storedMailbox(actor)] }),
  );
  return actor;
}
