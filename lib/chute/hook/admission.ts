/** Gives a host session its one agent id, and publishes it. */
import { type Client, findClient } from "../../hosts/client.ts";
import type { HookEvent } from "../../hosts/event.ts";
import {
  hasNoTerminalLeft,
  listSessions,
  openSession,
  readSession,
  updateSession,
  whileEnrolling,
} from "../../hosts/session.ts";
import { enrol } from "../agents/enrol.ts";
import { contextualId, isReserved } from "../agents/identity.ts";
import { isOnThisHost, type Registration, readUsableRegistration } from "../agents/registration.ts";
import { isWokenByTyping, NO_WAKE, RUNNER_METHOD, TMUX_METHOD, type WakeFields } from "../agents/routes.ts";
import {
  type ChuteSession,
  type Enrolled,
  endHoldersOf,
  isGone,
  type Own,
  pointAtSession,
  sessionsOf,
} from "../agents/sessions.ts";
import { hasLiveRunner } from "../agents/writers.ts";
import { isAgentId, type Pool } from "../pool/pool.ts";
import { readWakeMode } from "../pool/setup-state.ts";
import { WRAPPERS } from "../pool/vendors.ts";
import { NO_CUES, writeCueRecord } from "../wake/cue-record.ts";

const WRAPPER_OF = { claude: WRAPPERS[0], codex: WRAPPERS[1], gemini: WRAPPERS[2] };

const statedId = (env: NodeJS.ProcessEnv) => env.AGENTCHUTE_AGENT_ID?.trim() || undefined;

function isSameTerminal(session: ChuteSession, client: Client | undefined): boolean {
  return client?.isShared === false && client.process === session.client;
}

/**
 * The first of these that no other session has: the id that the client was started with, the one that the session had
 * `before`, and those for its folder. Call it while enrolling.
 */
function chooseId(pool: Pool, event: HookEvent, client: Client | undefined, env: NodeJS.ProcessEnv, before?: Own) {
  const others = listSessions(sessionsOf(pool))
    .map(({ session }) => session)
    .filter((session) => session.session_id !== event.sessionId);
  const holdersOf = (id: string) =>
    others.filter((session) => session.own.id === id && !isGone(pool, session) && !hasNoTerminalLeft(session));
  const stated = statedId(env);
  function mayHave(id: string): boolean {
    // A runner has its id before its client's first hook.
    const isOthersRunner = hasLiveRunner(pool, id) && !(env.AGENTCHUTE_RUNNER === "1" && id === stated);
    return !isOthersRunner && holdersOf(id).every((holder) => isSameTerminal(holder, client));
  }

  // A client started by another agent inherits that agent's id, as does every session under Codex's daemon. So a
  // session that has an id gives it up only for one that is newly stated for its own client.
  const isNewlyStated = stated !== before?.inherited_id && !client?.isShared;
  const wishes = isNewlyStated ? [stated, before?.id] : [before?.id, stated];
  const granted = wishes.find((id) => id !== undefined && isAgentId(id) && mayHave(id));
  if (granted) return granted;

  return contextualId(WRAPPER_OF[event.host], event.cwd, (id) => {
    if (holdersOf(id).length > 0 || hasLiveRunner(pool, id)) return true;
    const agent = readUsableRegistration(pool, id);
    if (!agent || !isReserved(agent)) return false;
    // A killed session leaves its pane registered, and a client that restarts in a pane is the same agent.
    const wasOurs = others.some((session) => session.own.id === id) || agent.wakeTarget === env.TMUX_PANE;
    return !(wasOurs && agent.wakeTarget && isOnThisHost(agent));
  });
}

/** The client's own tmux pane, if the pool was set up to be woken there. */
async function paneToPublish(pool: Pool, id: string, event: HookEvent, env: NodeJS.ProcessEnv) {
  if (!env.TMUX_PANE || !["tmux", "both"].includes(readWakeMode(pool) ?? "")) return undefined;
  const client = await findClient(event.host, env);
  if (client?.isShared || client?.isHeadless) return undefined;
  const { bindPane } = await import("../wake/pane-binding.ts");
  return (await bindPane(pool, id, env.TMUX_PANE, env, client?.process)) ? env.TMUX_PANE : undefined;
}

/** Writes the session's registration. With neither a runner nor a pane it has no wake fields, so nobody types at it. */
export async function publishSession(pool: Pool, enrolled: Enrolled, event: HookEvent, env: NodeJS.ProcessEnv) {
  const { id } = enrolled.session.own;
  const isInRunner = hasLiveRunner(pool, id) || (env.AGENTCHUTE_RUNNER === "1" && env.AGENTCHUTE_AGENT_ID === id);
  const pane = isInRunner ? undefined : await paneToPublish(pool, id, event, env);
  function wake(current: Registration | undefined): WakeFields {
    if (pane) return { wakeMethod: TMUX_METHOD, wakeTarget: pane };
    const isKept = current && (isInRunner ? current.wakeMethod === RUNNER_METHOD : !isWokenByTyping(current));
    return isKept ? current : NO_WAKE;
  }
  pointAtSession(pool, enrolled);
  if (pane) writeCueRecord(pool, id, NO_CUES);
  const vendor = readUsableRegistration(pool, id)?.vendor ?? WRAPPER_OF[event.host].vendor;
  enrol(pool, id, { vendor, wake });
}

/** Whether `event` shows a known session coming back: by `/clear` or resume, or by going on after it was taken for gone. */
function isReturning({ phase }: ChuteSession, { moment, payload }: HookEvent): boolean {
  if (moment === "start") return true;
  return phase === "ended" && !payload.agent_id && (moment === "prompt" || moment === "afterTool");
}

/** Gives a returning session its id back, or another if that was taken while it was away. */
async function readmit(pool: Pool, key: string, event: HookEvent, env: NodeJS.ProcessEnv) {
  const sessions = sessionsOf(pool);
  const client = await findClient(event.host, env);
  return whileEnrolling(sessions, () => {
    const before = readSession(sessions, key)?.own;
    const id = chooseId(pool, event, client, env, before);
    endHoldersOf(pool, id, event.sessionId);
    const resumedPhase = event.moment === "start" && event.host !== "codex" ? "idle" : "busy";
    return updateSession(sessions, key, (latest) => {
      if (!latest) return undefined;
      // Under a new id it must be told who it is.
      const own = { ...latest.own, id, inherited_id: statedId(env), ...(id !== before?.id && { is_briefed: false }) };
      return { ...latest, phase: latest.phase === "ended" ? resumedPhase : latest.phase, own };
    });
  });
}

/** The session of `event`, enrolled if it is new. One that only ends is never enrolled. */
export async function enrolSession(
  pool: Pool,
  event: HookEvent,
  env: NodeJS.ProcessEnv,
): Promise<Enrolled | undefined> {
  let isNew = false;
  function admit(client: Client | undefined): Own {
    isNew = true;
    const id = chooseId(pool, event, client, env);
    endHoldersOf(pool, id, event.sessionId);
    return { id, inherited_id: statedId(env), is_briefed: false, told: [], awaits_prompt: false, refusals: 0 };
  }
  const opened = await openSession(sessionsOf(pool), event, env, event.moment === "end" ? undefined : admit);
  if (!opened || (!isNew && !isReturning(opened.session, event))) return opened;

  const session = isNew ? opened.session : await readmit(pool, opened.key, event, env);
  const enrolled = session && { key: opened.key, session };
  if (enrolled) await publishSession(pool, enrolled, event, env);
  return enrolled;
}
