/** Finds the agent client that a hook or a shell command runs under, and so its agent. */
import { HOSTS } from "../hosts/all.ts";
import { SESSION_ID } from "../hosts/event.ts";
import type { Host } from "../hosts/host.ts";
import {
  type Ancestor,
  argumentsOf,
  isSameProcess,
  lineage,
  livenessOf,
  type ProcessTag,
  processTag,
} from "../processes.ts";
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

function isClient(host: Host, { pid, args }: Ancestor, env: NodeJS.ProcessEnv): boolean {
  return host.pidVariable ? pid === Number(env[host.pidVariable]) : (host.isProcess?.(args) ?? false);
}

async function findProcess(host: Host, env: NodeJS.ProcessEnv): Promise<Ancestor | undefined> {
  if (host.pidVariable) {
    const pid = Number(env[host.pidVariable]);
    // From another pid namespace the number means nothing.
    return livenessOf(processTag(pid || 0)) === "alive" ? { pid, args: await argumentsOf(pid) } : undefined;
  }
  for await (const ancestor of lineage()) if (isClient(host, ancestor, env)) return ancestor;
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
  const marked = HOSTS.filter((host) => env[host.shellVariable]);
  if (marked.length < 2) return marked[0];
  // One client started another, which inherited its variables. The nearer one is the caller.
  for await (const ancestor of lineage()) {
    const host = marked.find((candidate) => isClient(candidate, ancestor, env));
    if (host) return host;
  }
  // A sandbox hides the processes above it.
  return marked.find((host) => host.sandbox?.isOnByDefault) ?? marked[0];
}

/** The session whose shell tool ran this command, or `undefined` in a plain shell. */
export async function findCaller(env: NodeJS.ProcessEnv): Promise<Caller | undefined> {
  const host = await callingHost(env);
  if (!host) return undefined;
  const isKnownSubagent = host.isSubagentShell?.(env) ?? false;
  const sessionId = env[host.shellVariable] ?? "";
  if (host.holdsSessionId) return SESSION_ID.test(sessionId) ? { host, sessionId, isKnownSubagent } : undefined;
  const client = await findClient(host, env);
  return client && { host, sessionId: "", process: client.process, isKnownSubagent };
}

/** The record of `caller`, once a hook has seen its session. */
export function agentOfCaller({ host, sessionId, process = "" }: Caller): Agent | undefined {
  const direct = sessionId ? readAgent(keyOf({ host: host.name, session_id: sessionId })) : undefined;
  // A command that was left running may still carry an earlier id.
  const isIts = (agent: Agent) => agent.former_ids.includes(sessionId) || isSameProcess(agent.client, process);
  const candidates = direct ? [direct] : listAgents().filter((agent) => agent.host === host.name && isIts(agent));
  return candidates.findLast((agent) => agent.phase !== "ended") ?? candidates.at(-1);
}
