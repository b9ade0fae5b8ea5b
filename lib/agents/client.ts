/** Who is calling: the client that a hook or a command runs under, and so its agent, or else a person. */

import { currentFolder } from "../base/checkout.ts";
import { fenced, oneLine } from "../base/display.ts";
import { Failure } from "../base/errors.ts";
import {
  type Ancestor,
  argumentsOf,
  isSameProcess,
  lineage,
  livenessOf,
  type ProcessTag,
  processTag,
} from "../base/processes.ts";
import { hooksIn, hooksPath, KNOWN_HOSTS, SOLO_HOSTS } from "../clients/all.ts";
import { SESSION_ID } from "../clients/event.ts";
import type { Host } from "../clients/host.ts";
import { personsName, resolveName } from "./names.ts";
import { type Place, whereIs } from "./place.ts";
import { type Agent, agentOfSession, listAgents } from "./record.ts";

export interface Client {
  process: ProcessTag;
  isShared: boolean;
  isHeadless: boolean;
  args: string[];
}

/** The session that ran a shell command. */
interface Shell {
  host: Host;
  /** Empty where the client gives shell commands no session id; `process` stands for the session then. */
  sessionId: string;
  process?: ProcessTag;
  isKnownSubagent: boolean;
}

export function isClient(host: Host, { pid, args }: Ancestor, env: NodeJS.ProcessEnv): boolean {
  return pid === Number(env[host.pidVariable ?? ""]) || (host.isProcess?.(args) ?? false);
}

function findProcess(host: Host, env: NodeJS.ProcessEnv): Ancestor | undefined {
  const pid = Number(env[host.pidVariable ?? ""]);
  // From another pid namespace the number means nothing.
  if (pid) return livenessOf(processTag(pid)) === "alive" ? { pid, args: argumentsOf(pid) } : undefined;
  if (host.isProcess) for (const ancestor of lineage()) if (host.isProcess(ancestor.args)) return ancestor;
  return undefined;
}

/** The nearest client of `host` above this process, if it can be seen. */
export function findClient(host: Host, env: NodeJS.ProcessEnv): Client | undefined {
  const found = findProcess(host, env);
  if (!found) return undefined;
  const isShared = host.isShared?.(found.args) ?? false;
  return { process: processTag(found.pid), isShared, isHeadless: host.isHeadless(found.args, env), args: found.args };
}

/** The host whose shell tool ran this command, if any. */
export function callingHost(env: NodeJS.ProcessEnv): Host | undefined {
  const marked = KNOWN_HOSTS.filter((host) => env[host.shellVariable] || env[host.sessionVariable ?? ""]);
  if (marked.length < 2) return marked[0];
  // One client started another, which inherited its variables. The nearer one is the caller.
  for (const ancestor of lineage()) {
    const host = marked.find((candidate) => isClient(candidate, ancestor, env));
    if (host) return host;
  }
  // A sandbox hides the processes above it.
  return marked.find((host) => host.sandbox?.isOnByDefault) ?? marked[0];
}

function shellIn(host: Host, env: NodeJS.ProcessEnv): Shell | undefined {
  const isKnownSubagent = host.isSubagentShell?.(env) ?? false;
  const sessionId = env[host.holdsSessionId ? host.shellVariable : (host.sessionVariable ?? "")];
  if (!sessionId) {
    const client = findClient(host, env);
    return { host, sessionId: "", process: client?.process, isKnownSubagent };
  }
  if (!SESSION_ID.test(sessionId)) return undefined;
  const shell = { host, sessionId, isKnownSubagent };
  const client = host.hidesSubagentIds && !agentOfShell(shell) && findClient(host, env);
  const parent = client && agentOfShell({ ...shell, process: client.process });
  return parent ? { host, sessionId: parent.session_id, isKnownSubagent: true } : shell;
}

/** Whether the user's settings of `host` hold hooks of ours. */
export function isWired(host: Host, env: NodeJS.ProcessEnv): boolean {
  return hooksIn(hooksPath(host, undefined, env)).length > 0;
}

/** The session whose shell tool ran this command, or `undefined` in a plain shell. */
export function findShell(env: NodeJS.ProcessEnv): Shell | undefined {
  const host = callingHost(env);
  const shell = host && shellIn(host, env);
  // To a program installed alone, the shell of a client that it cannot serve is a plain one.
  return shell && (SOLO_HOSTS.includes(host) || agentOfShell(shell) || isWired(host, env)) ? shell : undefined;
}

/** The record of the session behind `shell`, once a hook has seen it. A command that was left running may carry an earlier id. */
export function agentOfShell({ host, sessionId, process = "" }: Shell): Agent | undefined {
  const direct = sessionId ? agentOfSession(host.name, sessionId) : undefined;
  const isIts = (agent: Agent) => agent.host === host.name && isSameProcess(agent.client, process);
  const candidates = direct ? [direct] : process ? listAgents().filter(isIts) : [];
  return candidates.findLast((agent) => agent.phase !== "ended") ?? candidates.at(-1);
}

/** An agent or a person, as a command acts for them. */
export interface Caller {
  name: string;
  /** Absent for a person, and for a session that no hook serves. */
  agent?: Agent;
  /** Set if the command runs in a client's shell tool, so that what it prints enters a model's context. */
  shell?: Shell;
  /** An agent's own, wherever its shell has gone. */
  place: Place;
}

/** A person's name may be the start of a session's id by chance, but hardly one so long. */
const SHORTEST_ID = 6;

/**
 * The agent whose shell this is. In a plain shell it is the agent that `as` names, or else a person of that name.
 *
 * @throws {Failure} If an agent's shell asks to be the person or another agent.
 */
export function whoAmI(as: string | undefined, env: NodeJS.ProcessEnv): Caller {
  const [shell, name] = [findShell(env), as?.trim().toLowerCase()];
  const own = shell && agentOfShell(shell);
  const place = own ?? whereIs(currentFolder());
  if (name === undefined) return { name: own?.name ?? shell?.host.name ?? personsName(env), agent: own, shell, place };
  const [named, other] = resolveName(name, place, SHORTEST_ID);
  if (other) throw new Failure(`Cannot act as "${oneLine(name, 140)}": it could be ${named?.name} or ${other.name}`);
  if (own ? named?.id !== own.id : shell && (named || name === personsName(env))) {
    const who = own?.name ?? `a ${shell?.host.title} session`;
    throw new Failure(`Cannot act as "${oneLine(name, 140)}": this is the shell of ${who}; leave out --as`);
  }
  return { name: named?.name ?? name, agent: named, shell, place: named ?? place };
}

/** @throws {Failure} If `caller` is a session that no hook serves, which would otherwise pass for a person. */
export function requireServed({ shell, agent, name }: Omit<Caller, "place">): void {
  if (!shell || agent || name !== shell.host.name) return;
  const remedy = `install them and restart it, or pass --as NAME`;
  throw new Failure(
    `Cannot tell which agent you are: our hooks do not serve this ${shell.host.title} session; ${remedy}`,
  );
}

/** `report` as `caller` should get it. In a model's context, peers' words must be marked as theirs. */
export function forCaller({ shell }: Pick<Caller, "shell">, source: string, report: string): string {
  return shell ? fenced(source, report) : report;
}
