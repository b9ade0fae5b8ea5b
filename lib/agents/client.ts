/** Finds the agent client that a hook or a shell command runs under, and so its agent. */

import {
  type Ancestor,
  argumentsOf,
  isSameProcess,
  lineage,
  livenessOf,
  type ProcessTag,
  processTag,
} from "../base/processes.ts";
import { HOSTS, KNOWN_HOSTS } from "../clients/all.ts";
import { SESSION_ID } from "../clients/event.ts";
import { hooksPath, mentionsHookOf } from "../clients/hook-files.ts";
import type { Host } from "../clients/host.ts";
import { FRONT_DOOR } from "./home.ts";
import { type Agent, keyOf, listAgents, readAgent } from "./record.ts";

export interface Client {
  process: ProcessTag;
  isShared: boolean;
  isHeadless: boolean;
}

/** The session that ran a shell command. */
export interface Caller {
  host: Host;
  /** Empty where the client gives shell commands no session id; `process` stands for the session then. */
  sessionId: string;
  process?: ProcessTag;
  isKnownSubagent: boolean;
}

export function isClient(host: Host, { pid, args }: Ancestor, env: NodeJS.ProcessEnv): boolean {
  return pid === Number(env[host.pidVariable ?? ""]) || (host.isProcess?.(args) ?? false);
}

async function findProcess(host: Host, env: NodeJS.ProcessEnv): Promise<Ancestor | undefined> {
  const pid = Number(env[host.pidVariable ?? ""]);
  // From another pid namespace the number means nothing.
  if (pid) return livenessOf(processTag(pid)) === "alive" ? { pid, args: await argumentsOf(pid) } : undefined;
  if (host.isProcess) for await (const ancestor of lineage()) if (host.isProcess(ancestor.args)) return ancestor;
  return undefined;
}

/** The nearest client of `host` above this process, if it can be seen. */
export async function findClient(host: Host, env: NodeJS.ProcessEnv): Promise<Client | undefined> {
  const found = await findProcess(host, env);
  if (!found) return undefined;
  const isShared = host.isShared?.(found.args) ?? false;
  return { process: processTag(found.pid), isShared, isHeadless: host.isHeadless(found.args, env) };
}

/** The host whose shell tool ran this command, if any. */
export async function callingHost(env: NodeJS.ProcessEnv): Promise<Host | undefined> {
  const marked = KNOWN_HOSTS.filter((host) => env[host.shellVariable] || env[host.sessionVariable ?? ""]);
  if (marked.length < 2) return marked[0];
  // One client started another, which inherited its variables. The nearer one is the caller.
  for await (const ancestor of lineage()) {
    const host = marked.find((candidate) => isClient(candidate, ancestor, env));
    if (host) return host;
  }
  // A sandbox hides the processes above it.
  return marked.find((host) => host.sandbox?.isOnByDefault) ?? marked[0];
}

async function callerIn(host: Host, env: NodeJS.ProcessEnv): Promise<Caller | undefined> {
  const isKnownSubagent = host.isSubagentShell?.(env) ?? false;
  const sessionId = env[host.holdsSessionId ? host.shellVariable : (host.sessionVariable ?? "")];
  if (!sessionId) {
    const client = await findClient(host, env);
    return client && { host, sessionId: "", process: client.process, isKnownSubagent };
  }
  if (!SESSION_ID.test(sessionId)) return undefined;
  const caller = { host, sessionId, isKnownSubagent };
  const client = host.hidesSubagentIds && !agentOfCaller(caller) && (await findClient(host, env));
  const parent = client && agentOfCaller({ ...caller, process: client.process });
  return parent ? { host, sessionId: parent.session_id, isKnownSubagent: true } : caller;
}

/** Whether the user's settings of `host` hold the front door's hooks. */
export function isWired(host: Host, env: NodeJS.ProcessEnv): boolean {
  return mentionsHookOf(FRONT_DOOR, hooksPath(host, undefined, env));
}

/** The session whose shell tool ran this command, or `undefined` in a plain shell. */
export async function findCaller(env: NodeJS.ProcessEnv): Promise<Caller | undefined> {
  const host = await callingHost(env);
  const caller = host && (await callerIn(host, env));
  // To a program installed alone, the shell of a client that it cannot serve is a plain one.
  return caller && (HOSTS.includes(host) || agentOfCaller(caller) || isWired(host, env)) ? caller : undefined;
}

/** The record of `caller`, once a hook has seen its session. */
export function agentOfCaller({ host, sessionId, process = "" }: Caller): Agent | undefined {
  const direct = sessionId ? readAgent(keyOf({ host: host.name, session_id: sessionId })) : undefined;
  // A command that was left running may still carry an earlier id.
  const isIts = (agent: Agent) => agent.former_ids.includes(sessionId) || isSameProcess(agent.client, process);
  const candidates = direct ? [direct] : listAgents().filter((agent) => agent.host === host.name && isIts(agent));
  return candidates.findLast((agent) => agent.phase !== "ended") ?? candidates.at(-1);
}
