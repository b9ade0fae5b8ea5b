/** Gives an agent its id in a pool, and publishes it with the route by which it is to be woken. */

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import {
  type Agent,
  isGone,
  liveAgent,
  readAgent,
  updateAgent,
  whileEnrolling,
  withNotes,
} from "../../agents/record.ts";
import { Failure } from "../../base/errors.ts";
import { isSameProcess } from "../../base/processes.ts";
import { MINUTE } from "../../base/time.ts";
import { hostNamed } from "../../clients/all.ts";
import { contextualIds, isReserved } from "../agents/identity.ts";
import { holderOf } from "../agents/presence.ts";
import {
  type Enrolment,
  enrol,
  isOnThisHost,
  isWokenByTyping,
  NO_WAKE,
  RUNNER_METHOD,
  readUsableRegistration,
  TMUX_METHOD,
  unseenMs,
} from "../agents/registration.ts";
import {
  type Actor,
  isSameMailbox,
  lastAgentOf,
  liveSessionOf,
  mailboxesOf,
  mailNotesOf,
  PART_NAME,
  pointAt,
  speakerOf,
  speaksFor,
  storedMailbox,
} from "../agents/sessions.ts";
import { readWakeMode } from "../pool/choices.ts";
import { versionForNewcomer } from "../pool/dialect.ts";
import { isHomePool, noteProjectPool } from "../pool/discovery.ts";
import { isAgentId, type Pool } from "../pool/pool.ts";
import { cueFile, NO_CUES } from "../wake/hold.ts";

/** A session's waiter, runner or typist refreshes `last_seen` twice a minute. */
const FOREIGN_PATIENCE_MS = 5 * MINUTE;

const statedId = (env: NodeJS.ProcessEnv) => env.AGENTCHUTE_AGENT_ID?.trim() || undefined;
const runnersId = (env: NodeJS.ProcessEnv) => (env.AGENTCHUTE_RUNNER === "1" ? statedId(env) : undefined);

/** The folder in which the session began. It must not change pools with the agent's `cd`. */
export function startFolderOf({ host, cwd }: Pick<Agent, "host" | "cwd">, env: NodeJS.ProcessEnv): string {
  return env[hostNamed(host).projectVariable ?? ""] || cwd;
}

/** Whether a runner or a session other than `agent` speaks for `actor`. */
function isHeldByAnother(actor: Actor, agent: Agent, env: NodeJS.ProcessEnv): boolean {
  // A runner has its id before its client's first hook.
  if (holderOf(actor, "runner") && actor.id !== runnersId(env)) return true;
  const speaker = speakerOf(actor);
  if (!speaker || speaker === agent.id) return false;
  const holder = readAgent(speaker);
  if (holder) return !isGone(holder) && (agent.is_shared === true || !isSameProcess(holder.client, agent.client));
  // A session with another home folder shares the pool, but not the records.
  const foreign = lastAgentOf(actor) ? undefined : readUsableRegistration(actor.pool, actor.id);
  return foreign?.status === "active" && unseenMs(foreign) < FOREIGN_PATIENCE_MS;
}

/**
 * The first of these that no other session has: the id that the client was started with, the one that it had before, and those
 * for its folder. With `followsName`, its name comes first, and in a pool of our own even a given one. Call it while enrolling.
 */
function chooseId(pool: Pool, agent: Agent, followsName: boolean, env: NodeJS.ProcessEnv): string {
  const isFree = (id: string | undefined) =>
    id !== undefined && isAgentId(id) && !isHeldByAnother({ pool, id }, agent, env);
  const ownName = followsName && (isHomePool(pool) ? agent.name : agent.chosen_name);
  if (ownName && !isFree(runnersId(env))) return ownName;

  const [notes, stated] = [mailNotesOf(agent), statedId(env)];
  const before = notes?.loop_dir === pool.loopDir ? notes : undefined;
  // A client started by another agent inherits that agent's id, as does every session under a shared client. So a
  // session that has an id gives it up only for one that is newly stated for its own client.
  const isNewlyStated = stated !== before?.inherited_id && !agent.is_shared;
  const granted = (isNewlyStated ? [stated, before?.id] : [before?.id, stated]).find(isFree);
  if (granted) return granted;

  for (const ids = contextualIds(hostNamed(agent.host), startFolderOf(agent, env)); ; ) {
    const id = ids.next().value;
    const [speaker, known] = [speakerOf({ pool, id }), readUsableRegistration(pool, id)];
    if (!isFree(id) || holderOf({ pool, id }, "runner") || (speaker !== agent.id && liveAgent(speaker ?? ""))) continue;
    // A killed session leaves its pane registered, and a client that restarts in a pane is the same agent.
    const wasOurs = known?.wakeTarget && isOnThisHost(known) && (speaker || known.wakeTarget === env.TMUX_PANE);
    if (!known || !isReserved(known) || wasOurs) return id;
  }
}

const loadBinding = () => import("../wake/pane-binding.ts");

/** Ties the client's own tmux pane to `actor`, if the pool was set up to be woken there, and gives that route. */
async function paneRoute(actor: Actor, { pane, client, is_headless }: Agent, env: NodeJS.ProcessEnv) {
  if (!pane || is_headless || !["tmux", "both"].includes(readWakeMode(actor.pool) ?? "")) return undefined;
  if (!(await loadBinding()).bindPane(actor, pane, env, client || undefined)) return undefined;
  cueFile.write(actor, NO_CUES);
  return { wakeMethod: TMUX_METHOD, wakeTarget: pane };
}

/** Writes the session's registration. With neither a runner nor a pane it has no wake fields, so nobody types at it. */
export async function publish(actor: Actor, agent: Agent, env: NodeJS.ProcessEnv): Promise<void> {
  const { pool, id } = actor;
  const isInRunner = holderOf(actor, "runner") || id === runnersId(env);
  const pane = isInRunner ? undefined : await paneRoute(actor, agent, env);
  const current = readUsableRegistration(pool, id);
  const isKept = isInRunner ? current?.wakeMethod === RUNNER_METHOD : !isWokenByTyping(current);
  const wake = pane ?? (isKept ? undefined : NO_WAKE);
  enrol(pool, id, { vendor: current?.vendor ?? hostNamed(agent.host).vendor, wake, name: agent.name });
}

/** Gives `agent` its id in `pool`: the one that it had, or another if that was taken while it was away. Returns its notes. */
export async function admitToPool(pool: Pool, agent: Agent, followsName: boolean, env: NodeJS.ProcessEnv) {
  const { actor, others, fields } = whileEnrolling(() => {
    const latest = readAgent(agent.id) ?? agent;
    const actor = { pool, id: chooseId(pool, latest, followsName, env) };
    const isKept = (mailbox: Actor) =>
      !isSameMailbox(mailbox, actor) && speaksFor(latest, mailbox) && existsSync(mailbox.pool.loopDir);
    // Mail to an earlier name still arrives.
    const [earlier, given] = [mailboxesOf(latest), { pool, id: latest.given_name }];
    const all = earlier.some((other) => isSameMailbox(given, other)) ? earlier : [...earlier, given];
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
  for (const other of others) enrol(other.pool, other.id, { vendor: hostNamed(agent.host).vendor, name: agent.name });
  return fields;
}

// The same for an agent that runs `register`, `boot` or the like, as the hooks of agentchute do.

interface EnrolFlags extends Pick<Enrolment, "vendor" | "host" | "bio"> {
  "wake-method"?: string;
  "wake-target"?: string;
  "working-repo"?: string[];
}

function statedRoute({ "wake-method": method, "wake-target": target }: EnrolFlags, pane: string | undefined) {
  if (method === undefined && target === undefined) return undefined;
  const wakeTarget = target ?? ((method === TMUX_METHOD && pane) || "");
  if (!method === !wakeTarget) return { wakeMethod: method ?? "", wakeTarget };
  throw new Failure("Cannot set a wake route: give --wake-method and --wake-target together");
}

/**
 * A live runner keeps its route. Otherwise the flags win, then what the session's hooks published, then the `pane` that this
 * command runs in, if its server answers. `dropsLostPane` clears a tmux target when there is no pane.
 */
export async function enrolCaller(actor: Actor, flags: EnrolFlags, env: NodeJS.ProcessEnv, dropsLostPane = false) {
  const { pool, id } = actor;
  const target = env.TMUX_PANE;
  const pane = target && (await import("../../terminal/tmux.ts")).inspectPane({ target, env }) ? target : undefined;
  const stated = statedRoute(flags, pane);
  const method = readUsableRegistration(pool, id)?.wakeMethod;
  // agentchute's runner takes no lock, but tells its child.
  const isInRunner = method === RUNNER_METHOD && (holderOf(actor, "runner") || env.AGENTCHUTE_RUNNER === "1");
  const lost = dropsLostPane && method === TMUX_METHOD ? NO_WAKE : undefined;
  const found = pane ? { wakeMethod: TMUX_METHOD, wakeTarget: pane } : lost;
  const wake = isInRunner ? undefined : (stated ?? (liveSessionOf(pool, id) ? undefined : found));
  if (wake?.wakeMethod === TMUX_METHOD) (await loadBinding()).bindPane(actor, wake.wakeTarget, env);

  const { vendor, host, bio, "working-repo": repos } = flags;
  const workingRepos = repos?.length ? repos.map((path) => resolve(path)) : undefined;
  const agent = enrol(pool, id, { vendor, version: versionForNewcomer(pool, env), host, bio, workingRepos, wake });
  return { agent, pane };
}
