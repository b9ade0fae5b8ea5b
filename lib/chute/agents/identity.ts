/** Settles which agent a command acts as. */
import { basename } from "node:path";
import { currentFolder, findCheckout } from "../../base/checkout.ts";
import { Failure } from "../../base/errors.ts";
import { HOSTS } from "../../clients/all.ts";
import { POOL_FLAGS, type PoolChoice, requirePool } from "../pool/discovery.ts";
import { checkedId, type Pool } from "../pool/pool.ts";
import { type Wrapper, wrapperNamed, wrapperOfAgent } from "../pool/vendors.ts";
import { isLively, isOnThisHost, listRegistrations, type Registration } from "./registration.ts";
import type { Actor } from "./sessions.ts";
import { isRemote } from "./transit.ts";

const IDENTITY_FLAGS = {
  as: { type: "string", value: "ID", help: "The agent to act as; default: this session's, or $AGENTCHUTE_AGENT_ID" },
  vendor: { type: "string", value: "NAME", help: "Who makes the agent, such as anthropic; can stand in for --as" },
} as const;

/** The flags of every command that acts as an agent in a pool. */
export const AGENT_FLAGS = { ...IDENTITY_FLAGS, ...POOL_FLAGS } as const;

/** The values of `IDENTITY_FLAGS`. */
export interface IdentityChoice {
  as?: string;
  vendor?: string;
}

function slugOf(cwd: string): string {
  const name = basename(findCheckout(cwd)?.root ?? cwd).toLowerCase();
  return (name.match(/[a-z0-9]+/g)?.join("-") ?? "repo").slice(0, 100);
}

/** A heartbeat reserves nothing: it is as likely the caller's own, and an agent must keep its id. */
export function isReserved(agent: Registration): boolean {
  if (isRemote(agent) || (agent.restartAt ?? 0) > Date.now()) return true;
  return (agent.wakeTarget !== "" || !isOnThisHost(agent)) && isLively(agent);
}

/** `<wrapper>-<folder>`, numbered from `-2` for as long as `isTaken` says so. */
export function contextualId(wrapper: Wrapper, cwd: string, isTaken: (id: string) => boolean): string {
  const base = `${wrapper.longName}-${slugOf(cwd)}`;
  let id = base;
  for (let number = 2; isTaken(id); number++) id = `${base}-${number}`;
  return id;
}

/** The id of the agent that runs this command, not yet validated, or `undefined` if nothing tells. */
export async function findIdentity(
  pool: Pool | undefined,
  choice: IdentityChoice,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  if (choice.as?.trim()) return choice.as.trim();
  const stated = env.AGENTCHUTE_AGENT_ID?.trim();
  if (pool && HOSTS.some(({ shellVariable }) => env[shellVariable])) {
    const caller = await (await import("./sessions.ts")).findCallingSession(pool, env);
    // A subagent that read its parent's mail would take it from the parent.
    if (caller && (!stated || stated === caller.inheritedId)) return caller.isSubagent ? undefined : caller.id;
  }
  if (stated) return stated;

  const wrapper = wrapperNamed(choice.vendor);
  const agents = pool && (wrapper || env.TMUX_PANE) ? listRegistrations(pool) : [];
  const inPane = agents
    .filter((agent) => agent.wakeMethod === "tmux" && agent.wakeTarget === env.TMUX_PANE && agent.status === "active")
    .find((agent) => isOnThisHost(agent) && (!wrapper || wrapperOfAgent(agent.id) === wrapper));
  if (inPane || !wrapper) return inPane?.id;
  return contextualId(wrapper, currentFolder(), (id) => agents.some((agent) => agent.id === id && isReserved(agent)));
}

/** As `findIdentity`, for commands that cannot go on without one. */
export async function requireIdentity(
  pool: Pool | undefined,
  choice: IdentityChoice,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  const id = await findIdentity(pool, choice, env);
  if (id !== undefined) return id;
  throw new Failure("Cannot tell which agent you are: pass --as ID or set AGENTCHUTE_AGENT_ID");
}

/** The pool and the agent that the values of `AGENT_FLAGS` lead to. */
export async function requireActor(flags: IdentityChoice & PoolChoice, env: NodeJS.ProcessEnv): Promise<Actor> {
  const pool = requirePool(flags);
  return { pool, id: checkedId(await requireIdentity(pool, flags, env)) };
}
