/**
 * One hook serves a session. A client may still run several of ours, from the user's settings and a project's, or from a
 * plugin. The one that stands for most then serves the programs of all, and the others do nothing.
 */

import { findCheckout } from "../base/checkout.ts";
import { hooksIn, hooksPath, hostNamed } from "../clients/all.ts";
import type { HookEvent, Host } from "../clients/host.ts";
import { FRONT_DOOR } from "./home.ts";
import { type Agent, isOver, liveAgents, updateAgent } from "./record.ts";

/** Least first. A later program's hook gets every event that an earlier one's does. */
const BY_REACH = ["comms", "chute", "watch-hooks", FRONT_DOOR];
/** Set in the shell line of a project's hook. */
export const SCOPE_VARIABLE = "CROSSTALK_SCOPE";

/** Such as `comms,watch-hooks` or `chute@project`. */
export function nameOfHook(programs: string[], isProjects: boolean): string {
  return `${programs.join(",")}${isProjects ? "@project" : ""}`;
}

/** The programs that the `hooks` stand for between them. The front door holds all the others. */
export function programsOf(hooks: string[]): string[] {
  const named = hooks.flatMap((hook) => hook.replace("@project", "").split(","));
  return named.includes(FRONT_DOOR) ? [FRONT_DOOR] : BY_REACH.filter((program) => named.includes(program));
}

function rankOf(hook: string): number {
  const reach = programsOf([hook]).reduce((sum, program) => sum + 2 ** BY_REACH.indexOf(program), 0);
  return 2 * reach + Number(!hook.endsWith("@project"));
}

function installedFor({ host, cwd }: HookEvent, env: NodeJS.ProcessEnv): string[] {
  const project = env[host.projectVariable ?? ""] || (findCheckout(cwd)?.root ?? cwd);
  const [users = "", projects = ""] = [undefined, project].map((root) => hooksPath(host, root, env));
  return [...new Set([users, projects])].flatMap((path) =>
    hooksIn(path).map((programs) => nameOfHook(programs, path !== users)),
  );
}

/**
 * All the hooks of the session, and whether `own` is the one to serve it. At a start they run at once, so only the settings
 * can tell. After that only those count that have really run, since a client need not have loaded or trusted the others.
 */
export function elect(own: string, event: HookEvent, agent: Agent | undefined, env: NodeJS.ProcessEnv) {
  const isRunning = agent && (event.moment === "end" || !isOver(agent));
  const known = [...(isRunning ? agent.hooks : []), ...(event.moment === "start" ? installedFor(event, env) : [])];
  const hooks = [...new Set([...known, own])];
  return { hooks, isElected: hooks.every((hook) => rankOf(hook) <= rankOf(own)) };
}

/** Has each hook of these clients' sessions show afresh that it runs. Call it when their settings have changed. */
export function forgetHooks(hosts: Host[]): void {
  for (const { id } of liveAgents().filter(({ host }) => hosts.includes(hostNamed(host)))) {
    updateAgent(id, (agent) => ({ ...agent, hooks: [] }));
  }
}
