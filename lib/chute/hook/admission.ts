/** Gives a session its id in a pool, and publishes it. */

import { existsSync } from "node:fs";
import {
  type Agent,
  listAgents,
  liveAgents,
  readAgent,
  updateAgent,
  whileEnrolling,
  withNotes,
} from "../../agents/record.ts";
import { isSameProcess } from "../../base/processes.ts";
import { MINUTE } from "../../base/time.ts";
import { hostNamed } from "../../clients/all.ts";
import { contextualId, isReserved } from "../agents/identity.ts";
import { hasLiveRunner } from "../agents/presence.ts";
import {
  enrol,
  isOnThisHost,
  isWokenByTyping,
  NO_WAKE,
  type Registration,
  RUNNER_METHOD,
  readUsableRegistration,
  TMUX_METHOD,
  unseenMs,
  type WakeFields,
} from "../agents/registration.ts";
import {
  type Actor,
  isSameMailbox,
  lastAgentOf,
  type MailNotes,
  mailboxesOf,
  mailNotesOf,
  PART_NAME,
  pointAt,
  speakerOf,
  speaksFor,
  storedMailbox,
} from "../agents/sessions.ts";
import { readWakeMode } from "../pool/choices.ts";
import { isHomePool, noteProjectPool } from "../pool/discovery.ts";
import { isAgentId, type Pool } from "../pool/pool.ts";
import { NO_CUES, writeCueRecord } from "../wake/hold.ts";

/** A session's waiter, runner or typist refreshes `last_seen` twice a minute. */
const FOREIGN_PATIENCE_MS = 5 * MINUTE;

const statedId = (env: NodeJS.ProcessEnv) => env.AGENTCHUTE_AGENT_ID?.trim() || undefined;

/** The folder in which the session began. It must not change pools with the agent's `cd`. */
export function startFolderOf({ host, cwd }: Pick<Agent, "host" | "cwd">, env: NodeJS.ProcessEnv): string {
  return env[hostNamed(host).projectVariable ?? ""] || cwd;
}

/**
 * The first of these that no other session has: the id that the client was started with, the
 * one that it had before, and those for its folder. With `followsName`, its name comes first, and in a pool of our own even a given one. Call it while enrolling.
 */
function chooseId(pool: Pool, agent: Agent, followsName: boolean, env: NodeJS.ProcessEnv): string {
  const notes = mailNotesOf(agent);
  const before = notes?.loop_dir === pool.loopDir ? notes : undefined;
  const others = liveAgents().filter((other) => other.id !== agent.id);
  const stated = statedId(env);
  const isRunners = (id: string) => env.AGENTCHUTE_RUNNER === "1" && id === stated;
  function isHeld(id: string): boolean {
    const actor = { pool, id };
    // A runner has its id before its client's first hook.
    if (hasLiveRunner(pool, id) && !isRunners(id)) return true;
    if (!speakerOf(actor) || speaksFor(agent, actor)) return false;
    const holder = others.find((other) => speaksFor(other, actor));
    if (holder) return agent.is_shared === true || !isSameProcess(holder.client, agent.client);
    // A session with another home folder shares the pool, but not the records.
    const { status, lastSeen = 0 } = readUsableRegistration(pool, id) ?? {};
    const isForeign = !lastAgentOf(actor) && !listAgents().some((other) => speaksFor(other, actor));
    return isForeign && status === "active" && unseenMs({ lastSeen }) < FOREIGN_PATIENCE_MS;
  }

  // A client started by another agent inherits that agent's id, as does every session under a shared client. So a
  // session that has an id gives it up only for one that is newly stated for its own client.
  const isNewlyStated = stated !== before?.inherited_id && !agent.is_shared;
  const ownName = followsName && (isHomePool(pool) ? agent.name : agent.chosen_name);
  if (ownName && !(stated && isRunners(stated) && !isHeld(stated))) return ownName;
  const wishes = isNewlyStated ? [stated, before?.id] : [before?.id, stated];
  const granted = wishes.find((id) => id !== undefined && isAgentId(id) && !isHeld(id));
  if (granted) return granted;

  return contextualId(hostNamed(agent.host), startFolderOf(agent, env), (id) => {
    if (isHeld(id) || hasLiveRunner(pool, id) || others.some((other) => speaksFor(other, { pool, id }))) return true;
    const registered = readUsableRegistration(pool, id);
    if (!registered || !isReserved(registered)) return false;
    // A killed session leaves its pane registered, and a client that restarts in a pane is the same agent.
    const wasOurs = speakerOf({ pool, id }) !== undefined || registered.wakeTarget === env.TMUX_PANE;
    return !(wasOurs && registered.wakeTarget && isOnThisHost(registered));
  });
}

/** The client's own tmux pane, if the pool was set up to be woken there. */
async function paneToPublish({ pool, id }: Actor, { pane, client, is_headless }: Agent, env: NodeJS.ProcessEnv) {
  if (!pane || is_headless || !["tmux", "both"].includes(readWakeMode(pool) ?? "")) return undefined;
  const { bindPane } = await import("../wake/pane-binding.ts");
  return (await bindPane(pool, id, pane, env, client || undefined)) ? pane : undefined;
}

/** Writes the session's registration. With neither a runner nor a pane it has no wake fields, so nobody types at it. */
export async function publish(actor: Actor, agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  const { pool, id } = actor;
  const isInRunner = hasLiveRunner(pool, id) || (env.AGENTCHUTE_RUNNER === "1" && env.AGENTCHUTE_AGENT_ID === id);
  const pane = isInRunner ? undefined : await paneToPublish(actor, agent, env);
  function wake(current: Registration | undefined): WakeFields {
    if (pane) return { wakeMethod: TMUX_METHOD, wakeTarget: pane };
    const isKept = current && (isInRunner ? current.wakeMethod === RUNNER_METHOD : !isWokenByTyping(current));
    return isKept ? current : NO_WAKE;
  }
  if (pane) writeCueRecord(pool, id, NO_CUES);
  const vendor = readUsableRegistration(pool, id)?.vendor ?? hostNamed(agent.host).vendor;
  enrol(pool, id, { vendor, wake, name: agent.name });
}

/** Gives `agent` its id in `pool`: the one that it had, or another if that was taken while it was away. Returns its notes. */
export async function admitToPool(
  pool: Pool,
  agent: Agent,
  followsName: boolean,
  env: NodeJS.ProcessEnv,
): Promise<Partial<MailNotes>> {
  const { actor, others, fields } = whileEnrolling(() => {
    const latest = readAgent(agent.id) ?? agent;
    const actor = { pool, id: chooseId(pool, latest, followsName, env) };
    const isKept = (mailbox: Actor) =>
      !isSameMailbox(mailbox, actor) && speaksFor(latest, mailbox) && existsSync(mailbox.pool.loopDir);
    // Mail to an earlier name still arrives.
    const given = [{ pool, id: latest.given_name }];
    const earlier = mailboxesOf(latest);
    const all = [...earlier, ...given.filter((one) => !earlier.some((other) => isSameMailbox(one, other)))];
    const others = followsName ? all.filter(isKept) : [];
    for (const mailbox of [actor, ...others]) pointAt(mailbox, latest);
    const fields = {
      ...storedMailbox(actor),
      others: others.map(storedMailbox),
      inherited_id: statedId(env),
      // Under a new id it must be told who it is.
      ...(actor.id !== mailNotesOf(latest)?.id && { is_briefed: false }),
    };
    updateAgent(agent.id, (current) => withNotes(current, PART_NAME, fields));
    return { actor, others, fields };
  });
  noteProjectPool(pool);
  await publish(actor, agent, env);
  for (const { pool: other, id } of others)
    enrol(other, id, { vendor: hostNamed(agent.host).vendor, name: agent.name });
  return fields;
}
