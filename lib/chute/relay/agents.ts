/** Which agents this machine announces, and the stand-ins that it keeps for those of other machines. */

import type { Agent } from "../../agents/record.ts";
import { trueStateOf } from "../../agents/state.ts";
import { branchOf } from "../../base/checkout.ts";
import { oneLine } from "../../base/display.ts";
import { makeDirectory } from "../../base/files.ts";
import { SECOND, timestamp } from "../../base/time.ts";
import {
  isRemote,
  listRegistrations,
  NAME_KEY,
  nameIn,
  PERSON_VENDOR,
  RELAYED_KEY,
  type Registration,
  readUsableRegistration,
  STALE_MS,
  updateRegistration,
} from "../agents/registration.ts";
import { lastAgentOf, mailboxesOf } from "../agents/sessions.ts";
import { inboxDir, type Pool } from "../pool/pool.ts";
import type { AnnouncedAgent, Memory } from "./format.ts";

/** An agent of which only `last_seen` changes is announced no more often than this. */
const HEARTBEAT_MS = 30 * SECOND;

function isAlive({ status, lastSeen }: AnnouncedAgent): boolean {
  return status === "active" && Date.now() - lastSeen < STALE_MS;
}

export function remoteIds(pool: Pool): string[] {
  return listRegistrations(pool).flatMap((agent) => (isRemote(agent) ? agent.id : []));
}

function factsOf(agent: Agent, env: NodeJS.ProcessEnv): AnnouncedAgent["facts"] {
  const { state, since } = trueStateOf(agent, env);
  const branch = agent.git_dir && branchOf(agent.git_dir);
  return {
    client: agent.host,
    state,
    state_since: timestamp(since),
    checkout: oneLine(agent.root, 1000),
    branch: oneLine(branch || ""),
  };
}

/** This machine's agents that have changed since they were last announced. */
export function agentsToAnnounce(pool: Pool, { announced }: Memory, env: NodeJS.ProcessEnv): AnnouncedAgent[] {
  const timeless = (agent: AnnouncedAgent) => JSON.stringify({ ...agent, lastSeen: 0 });
  const ours = listRegistrations(pool).filter((agent) => !isRemote(agent));
  return ours.flatMap(({ id, version, vendor, controlRepo, host, status: own, bio, lastSeen }) => {
    const session = lastAgentOf({ pool, id });
    // The inbox of an earlier name still takes mail, but is no second agent.
    const isFormer = session && mailboxesOf(session)[0]?.id !== id;
    const name = vendor === PERSON_VENDOR ? id : session?.name;
    const facts = session && !isFormer ? factsOf(session, env) : undefined;
    const agent = {
      id,
      name,
      facts,
      version,
      vendor,
      controlRepo,
      host,
      status: isFormer ? "offline" : own,
      bio,
      lastSeen,
    };
    const before = announced.find((other) => other.id === id);
    return before && timeless(before) === timeless(agent) && Math.abs(lastSeen - before.lastSeen) < HEARTBEAT_MS
      ? []
      : agent;
  });
}

/** Whether `name` reaches someone in `pool` other than `id`, who then goes by its id here. */
function isNameInUse(pool: Pool, name: string, id: string): boolean {
  const isRival = (other: Registration) =>
    isRemote(other) ? isAlive(other) && nameIn(other) === name : [other.id, nameIn(other)].includes(name);
  return listRegistrations(pool).some((other) => other.id !== id && isRival(other));
}

/** Writes the stand-in for `agent`, unless its id is in use elsewhere. Says whether the id has changed machine. */
export function storeAgent(pool: Pool, memory: Memory, agent: AnnouncedAgent, origin: string): boolean {
  let hasMoved = false;
  memory.rivals = memory.rivals.filter(
    (rival) => isAlive(rival) && !(rival.id === agent.id && rival.host === agent.host),
  );
  updateRegistration(pool, agent.id, (current) => {
    const isSameMachine = current?.extra.get(RELAYED_KEY) === origin;
    // An id moves only when it has gone quiet on the machine that had it.
    if (current && !isSameMachine && (isAlive(current) || current.lastSeen >= agent.lastSeen)) {
      if (isAlive(agent)) memory.rivals.push(agent);
      return undefined;
    }
    hasMoved = !isSameMachine;
    makeDirectory(inboxDir(pool, agent.id));
    const extra = new Map([[RELAYED_KEY, origin], ...Object.entries(agent.facts ?? {}).filter(([, value]) => value)]);
    if (agent.name && isAlive(agent) && !isNameInUse(pool, agent.name, agent.id)) extra.set(NAME_KEY, agent.name);
    return { ...agent, workingRepos: [], wakeMethod: "", wakeTarget: "", extra };
  });
  return hasMoved;
}

/** A sentence for each id that is alive on two machines. */
export function describeClashes(pool: Pool, { rivals }: Memory): string[] {
  return rivals.filter(isAlive).flatMap(({ id, host }) => {
    const holder = readUsableRegistration(pool, id);
    const place = isRemote(holder) ? holder?.host : "this machine";
    return holder && isAlive(holder)
      ? `"${id}" is alive on both ${place} and ${host}; give one of them another id`
      : [];
  });
}
