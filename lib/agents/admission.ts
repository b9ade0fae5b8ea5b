/** Decides whether a program serves an event at all, and for which agent. */
import { eachReporting } from "../base/errors.ts";
import { isSameProcess, livenessOf, pidOf } from "../base/processes.ts";
import { hooksPath, mentionsHookOf } from "../clients/hook-files.ts";
import type { HookEvent } from "../clients/host.ts";
import { type Client, findClient } from "./client.ts";
import { FRONT_DOOR } from "./home.ts";
import { isNameInherited, withFirstName } from "./names.ts";
import type { App } from "./part.ts";
import { isOffAt, isOffByVariable } from "./place.ts";
import { type Agent, isOver, keyOf, liveAgents, readAgent, updateAgent, whileEnrolling } from "./record.ts";
import { adoptReleased } from "./released.ts";
import { isGuest, settleAgent, tidyRecords } from "./succession.ts";

export interface Admitted {
  agent: Agent;
  /** A second client of the session sent the event, or something left over from before its new id. */
  isGuest: boolean;
}

/** A program's own hooks stand down for the front door's. At a start both run at once, so only the settings can tell. */
function isOutranked(app: App, event: HookEvent, agent: Agent | undefined, env: NodeJS.ProcessEnv): boolean {
  if (app.name === FRONT_DOOR) return false;
  if (agent?.name && (event.moment === "end" || !isOver(agent))) return true;
  return event.moment === "start" && mentionsHookOf(FRONT_DOOR, hooksPath(event.host, undefined, env));
}

/** The live agent for which `event` comes late: from a subagent or a background hook that kept an earlier session id. */
function findByFormerId(
  { host, moment, sessionId, subagent }: HookEvent,
  client: Client | undefined,
): Agent | undefined {
  if (moment === "start" || moment === "prompt" || !client) return undefined;
  // A subagent of a subagent may name only its own parent.
  const isNested = subagent !== "" && !client.isShared;
  const isIts = (agent: Agent) =>
    (isNested || agent.former_ids.includes(sessionId)) && isSameProcess(agent.client, client.process);
  return liveAgents().find((agent) => agent.host === host.name && isIts(agent));
}

/** Whether a hook with no client in sight was started by the agent's own, which has died since. */
function hasOutlivedClient(agent: Agent, { host, moment }: HookEvent, env: NodeJS.ProcessEnv): boolean {
  if (livenessOf(agent.client) !== "dead") return false;
  // A new client that cannot be seen begins with one of these.
  const mayBeNew = moment === "start" || moment === "prompt";
  return !mayBeNew || Number(env[host.pidVariable ?? ""]) === pidOf(agent.client);
}

/** The agent behind `event`, unless `app` should leave the event alone. Most events only read its record. */
export async function admit(
  app: App,
  event: HookEvent,
  env: NodeJS.ProcessEnv,
  { isWaiter, log }: { isWaiter: boolean; log(problem: string): void },
): Promise<Admitted | undefined> {
  const { host, moment } = event;
  const key = keyOf({ host: host.name, session_id: event.sessionId });
  const known = readAgent(key);
  // An agent that was served before the switch was thrown must still be seen to end.
  if (
    ((app.ignores?.(env) || isOffByVariable(env) || isOffAt(event.cwd)) && !(known && moment === "end")) ||
    isOutranked(app, event, known, env)
  )
    return undefined;

  const needsName = (agent: Agent) => app.name === FRONT_DOOR && !agent.name && moment !== "end";
  const strangers = app.parts.filter((part) => !known?.parts[part.name]);
  // Nothing but the agent's own next step brings it back from its end.
  const mayReturn = moment === "start" || !(isWaiter || event.subagent || moment === "end" || moment === "interrupt");
  const isSettled = known && moment !== "start" && !needsName(known) && !(mayReturn && isOver(known));
  if (isSettled && strangers.length === 0 && known.guests.length === 0) return { agent: known, isGuest: false };

  const client = await findClient(host, env);
  if (known && !client && mayReturn && hasOutlivedClient(known, event, env)) return undefined;
  const late = known ? undefined : findByFormerId(event, client);
  if (late) return { agent: late, isGuest: true };
  const isInherited = app.name === FRONT_DOOR && (await isNameInherited(client?.process ?? "", env));
  const agent = whileEnrolling(() => {
    adoptReleased(eachReporting(strangers, (part) => part.released(event, env), log).flat(), event);
    const adopted = readAgent(key);
    const isLeftAlone = adopted ? !mayReturn && isOver(adopted) : moment === "end";
    const settled = isLeftAlone ? adopted : settleAgent(event, client, env);
    if (moment === "start" && !isWaiter) eachReporting([key], tidyRecords, log);
    if (!settled || !needsName(settled)) return settled;
    return updateAgent(key, (latest) => withFirstName(latest, app.parts, env, { isInherited, log }));
  });
  return agent && { agent, isGuest: isGuest(agent, client) };
}
