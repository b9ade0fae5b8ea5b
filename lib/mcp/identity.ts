/** Which agent a call to the MCP server is from, under a client that our hooks serve. */

import { agentOfShell, callingHost, isClient } from "../agents/client.ts";
import { FRONT_DOOR } from "../agents/home.ts";
import { type Agent, isGone, liveAgents } from "../agents/record.ts";
import { isInTurn } from "../agents/turn.ts";
import { isWithin } from "../base/checkout.ts";
import { Failure } from "../base/errors.ts";
import { isSameProcess, lineage, processTag } from "../base/processes.ts";
import { mailNotesOf } from "../chute/agents/sessions.ts";
import { ALL_HOSTS, hostNamed, KNOWN_HOSTS } from "../clients/all.ts";
import { SESSION_ID } from "../clients/event.ts";
import type { Host, Payload } from "../clients/host.ts";

export interface Identity {
  agent: Agent;
  /** The environment in which a command acts as that agent. */
  env: NodeJS.ProcessEnv;
}

/** `env` as the shell of `agent` would have it, and no other client's. */
export function identityOf(agent: Agent, env: NodeJS.ProcessEnv): Identity {
  const { shellVariable, holdsSessionId, sessionVariable } = hostNamed(agent.host);
  const others = KNOWN_HOSTS.flatMap((host) => [host.shellVariable, host.sessionVariable]);
  const kept = Object.entries(env).filter(([name]) => !others.includes(name));
  const own = {
    [shellVariable]: holdsSessionId ? agent.session_id : "1",
    ...(sessionVariable && { [sessionVariable]: agent.session_id }),
  };
  return { agent, env: { ...Object.fromEntries(kept), ...own } };
}

function agentNamedIn(host: Host, env: NodeJS.ProcessEnv): Agent | undefined {
  const sessionId = host.holdsSessionId && env[host.shellVariable];
  const agent =
    sessionId && SESSION_ID.test(sessionId) ? agentOfShell({ host, sessionId, isKnownSubagent: false }) : undefined;
  return agent && !isGone(agent) ? agent : undefined;
}

/**
 * The client that started the server, and those of its agents that may be calling. The nearest process decides, since
 * variables are inherited from further up, and are stale after `/clear`.
 */
export function findStarter(env: NodeJS.ProcessEnv): { host?: Host; agents: Agent[] } {
  const served = liveAgents().filter((agent) => mailNotesOf(agent) && ALL_HOSTS.includes(hostNamed(agent.host)));
  for (const ancestor of lineage()) {
    const isAbove = (agent: Agent) => isSameProcess(agent.client, processTag(ancestor.pid));
    // Claude Code names its process only to hooks, but its session to servers too.
    const isMarked = (host: Host) =>
      env[host.shellVariable] && served.some((agent) => agent.host === host.name && isAbove(agent));
    const host = ALL_HOSTS.find((one) => isClient(one, ancestor, env) || isMarked(one));
    if (!host) continue;
    const [agents, named] = [served.filter(isAbove), agentNamedIn(host, env)];
    return { host, agents: named && (agents.length === 0 || isAbove(named)) ? [named] : agents };
  }
  const host = callingHost(env);
  return { host, agents: [(host && agentNamedIn(host, env)) ?? []].flat() };
}

/** The agent behind a call with this `meta`, if hooks serve it. */
export function findServed(meta: Payload, cwd: string, env: NodeJS.ProcessEnv): Identity | undefined {
  for (const host of ALL_HOSTS) {
    const shell = host.shellOfMcpCall?.(meta);
    if (!shell) continue;
    const agent = agentNamedIn(host, shell);
    return agent && { agent, env: { ...identityOf(agent, env).env, ...shell } };
  }
  const { agents } = findStarter(env);
  const narrowed = (some: Agent[], test: (agent: Agent) => boolean) => (some.some(test) ? some.filter(test) : some);
  const [agent, other] = narrowed(narrowed(agents, isInTurn), (one) => isWithin(cwd, one.root));
  if (other) {
    throw new Failure(
      `Cannot tell whether ${agent?.name} or ${other.name} is calling; run "${FRONT_DOOR}" in your shell instead`,
    );
  }
  return agent && identityOf(agent, env);
}
