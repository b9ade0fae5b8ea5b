/**
 * An agent's one name. A given name, such as `claude-1`, is unique on the machine and stays its owner's for as long as
 * that can be resumed. A chosen name is a role in one repository, which the next session to ask for it takes over.
 */

import { userInfo } from "node:os";
import { oneLine } from "../base/display.ts";
import { Failure, ignoring, type Log } from "../base/errors.ts";
import { createFile, isPresent, listDirectory, readText, removeFile } from "../base/files.ts";
import { MAX_NAME_BYTES } from "../base/input.ts";
import { isSameProcess, lineage, type ProcessTag, processTag } from "../base/processes.ts";
import { homePath } from "./home.ts";
import type { Part } from "./part.ts";
import { type Place, teamOf } from "./place.ts";
import { type Agent, isGone, listAgents, readAgent, sessionIdsOf, updateAgent, whileEnrolling } from "./record.ts";

const NAME = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/;
const KEPT_NAMES = 10;
export const EVERYONE_NAME = "all";
/** Shorter starts of a session id would catch mistyped names. */
const SHORTEST_PREFIX = 4;

/** Every name that reaches `agent`. */
export function namesOfAgent({ name, given_name, chosen_name, former_names }: Agent): string[] {
  return [...new Set([name, chosen_name, given_name, ...former_names].flatMap((known) => known || []))];
}

/** The name under which the person at this machine takes part. */
export function personsName(env: NodeJS.ProcessEnv): string {
  const login = env.USER || env.LOGNAME || ignoring(["ENOENT", "ERR_SYSTEM_ERROR"], () => userInfo().username) || "";
  return (
    login
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join("-")
      .slice(0, MAX_NAME_BYTES) ?? "user"
  );
}

export function reserveGivenName(agent: Agent, parts: Part[], env: NodeJS.ProcessEnv): string {
  // An agent of another repository may have chosen such a name, and a given one would reach across to take its mail.
  const taken = new Set([...listDirectory(homePath("names")), ...listAgents().flatMap(namesOfAgent)]);
  for (let number = 1; ; number++) {
    const name = `${agent.host}-${number}`;
    if (taken.has(name) || parts.some((part) => part.knowsName?.(name, agent, false, env))) continue;
    if (createFile(homePath("names", name), `${agent.id}\n`)) return name;
  }
}

export function freeGivenName({ given_name }: Agent): void {
  if (NAME.test(given_name)) removeFile(homePath("names", given_name));
}

function teammatesOf(agent: Agent): Agent[] {
  return listAgents().filter((other) => other.id !== agent.id && teamOf(other) === teamOf(agent));
}

/** Why `agent` cannot be called `name`, if it cannot. */
export function whyNotNamed(agent: Agent, name: string, parts: Part[], env: NodeJS.ProcessEnv): string | undefined {
  if (name && name === agent.given_name) return undefined;
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) return `it is over the limit of ${MAX_NAME_BYTES} bytes`;
  if (!NAME.test(name)) return "expected letters, digits and inner dashes";
  if (name === EVERYONE_NAME) return "it stands for everyone";
  if (name === "any") return "it stands for whoever is free";
  if (name === "user" || name === personsName(env)) return "it is the person's";
  if (isPresent(homePath("names", name))) return "it was given to another agent";
  const isHolder = (other: Agent) => other.name === name && !isGone(other);
  const isHeld = teammatesOf(agent).some(isHolder) || parts.some((part) => part.knowsName?.(name, agent, true, env));
  return isHeld ? "a live agent has it" : undefined;
}

function withName(agent: Agent, name: string): Agent {
  // A name that its holder has left for another goes to whoever asks.
  for (const other of teammatesOf(agent).filter(({ former_names }) => former_names.includes(name))) {
    const without = (latest: Agent) => latest.former_names.filter((former) => former !== name);
    updateAgent(other.id, (latest) => ({ ...latest, former_names: without(latest), run: latest.run + 1 }));
  }
  const former_names = [...agent.former_names, agent.name || name].filter((former) => former !== name);
  const chosen_name = name === agent.given_name ? undefined : name;
  return { ...agent, name, chosen_name, former_names: former_names.slice(-KEPT_NAMES), run: agent.run + 1 };
}

const statedName = (env: NodeJS.ProcessEnv) => env.CROSSTALK_NAME?.trim().toLowerCase() || undefined;

/** Whether the name in `env` was meant for an agent further up, which started `client`. */
export function isNameInherited(client: ProcessTag, env: NodeJS.ProcessEnv): boolean {
  const stated = statedName(env);
  const isBearer = (other: Agent) => other.inherited_name === stated && !isSameProcess(other.client, client);
  const bearers = stated ? listAgents().filter(isBearer) : [];
  for (const { pid } of bearers.length > 0 ? lineage() : []) {
    if (bearers.some((other) => isSameProcess(other.client, processTag(pid)))) return true;
  }
  return false;
}

/** What a client that starts has to say on its agent's name. */
interface NameWishes {
  /** Whether `CROSSTALK_NAME` was meant for someone else. */
  isInherited: boolean;
  /** What the client itself calls the session. */
  ownName: string | undefined;
}

/** `agent` with the name that its client was started with, else the one that it had, else a given one. Call it while enrolling. */
export function withFirstName(
  agent: Agent,
  wishes: NameWishes,
  parts: Part[],
  env: NodeJS.ProcessEnv,
  log: Log,
): Agent {
  const stated = statedName(env);
  const isAsked = !wishes.isInherited && stated !== agent.inherited_name;
  const given_name = agent.given_name || reserveGivenName(agent, parts, env);
  const named = { ...agent, given_name, inherited_name: stated };
  const candidates = [isAsked && stated, agent.chosen_name, wishes.ownName?.trim().toLowerCase()];
  const granted = candidates
    .flatMap((wish) => wish || [])
    .find((wish) => {
      const problem = whyNotNamed(named, wish, parts, env);
      if (problem) log(`Cannot call ${given_name} "${wish}": ${problem}`);
      return !problem;
    });
  return withName(named, granted ?? given_name);
}

/** @throws {Failure} If `typed` is no name, or is another's. */
export function renameAgent(agent: Agent, typed: string, parts: Part[], env: NodeJS.ProcessEnv): Agent {
  const name = typed.trim().toLowerCase();
  return whileEnrolling(() => {
    const problem = name === agent.name ? undefined : whyNotNamed(agent, name, parts, env);
    if (problem) throw new Failure(`Cannot take the name "${oneLine(typed, 140)}": ${problem}; choose another`);
    return updateAgent(agent.id, (latest) => withName(latest, name)) ?? agent;
  });
}

/**
 * The agents that `typed` reaches from `place`. A name reaches one: in its team by any name, elsewhere by its given one,
 * and the living first. Failing that, the start of a session id reaches every live agent that has it.
 */
export function resolveName(typed: string, place: Place, shortestId = SHORTEST_PREFIX): Agent[] {
  const word = typed.trim().toLowerCase();
  const isNear = (agent: Agent) => teamOf(agent) === teamOf(place);
  const isNamed = (agent: Agent) => agent.given_name === word || (isNear(agent) && namesOfAgent(agent).includes(word));
  const recent = listAgents();
  const named = recent.filter(isNamed);
  const live = named.filter((agent) => !isGone(agent));
  const found = live.findLast((agent) => agent.name === word) ?? live.at(-1) ?? named.at(-1);
  if (found) return [found];
  const hasIt = (agent: Agent) => sessionIdsOf(agent).some((id) => id.toLowerCase().startsWith(word));
  const byId = word.length < shortestId ? [] : recent.filter((agent) => hasIt(agent) && !isGone(agent));
  if (byId.length > 0) return byId;
  const holder = NAME.test(word) && word.length <= MAX_NAME_BYTES && readText(homePath("names", word))?.trim();
  const ended = readAgent(holder || "", "ended");
  return ended ? [ended] : [];
}

/** The agent that `typed` means at `place`: the live one, or else the last that had that name. */
export function findByName(typed: string, place: Place): Agent | undefined {
  const [named, other] = resolveName(typed, place);
  if (other)
    throw new Failure(`Cannot tell whom "${oneLine(typed)}" means: it could be ${named?.name} or ${other.name}`);
  const hadIt = (agent: Agent) => teamOf(agent) === teamOf(place) && agent.name === typed.trim().toLowerCase();
  return named ?? listAgents("ended").findLast(hadIt);
}
