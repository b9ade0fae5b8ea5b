/** Gives a host session its one agent id, and publishes it. */
import { type Client, findClient } from "../../hosts/client.ts";
import type { HookEvent } from "../../hosts/event.ts";
import { isOver, listSessions, openSession, updateSession } from "../../hosts/session.ts";
import { enrol } from "../enrolment/enrol.ts";
import { contextualId, isReserved } from "../identity.ts";
import { isAgentId, type Pool } from "../pool.ts";
import { isOnThisHost, type Registration, readUsableRegistration } from "../registration.ts";
import {
  type ChuteSession,
  type Enrolled,
  liveSessionOf,
  type Own,
  pointAtSession,
  sessionsOf,
  updateOwn,
} from "../sessions.ts";
import { readWakeMode } from "../setup/state.ts";
import { WRAPPERS } from "../vendors.ts";
import { NO_CUES, writeCueRecord } from "./cue-record.ts";
import { isWokenByTyping, NO_WAKE, RUNNER_METHOD, TMUX_METHOD, type WakeFields } from "./routes.ts";
import { hasLiveRunner } from "./writers.ts";

const WRAPPER_OF = { claude: WRAPPERS[0], codex: WRAPPERS[1], gemini: WRAPPERS[2] };

function isSameTerminal(session: ChuteSession, client: Client | undefined): boolean {
  return client?.isShared === false && client.process === session.client;
}

/** The id that the client was started with, else the first free one for its folder. */
function chooseId(pool: Pool, event: HookEvent, client: Client | undefined, env: NodeJS.ProcessEnv): string {
  const sessions = listSessions(sessionsOf(pool)).map(({ session }) => session);
  const others = sessions.filter((session) => session.session_id !== event.sessionId);
  const holdersOf = (id: string) => others.filter((session) => session.own.id === id && !isOver(session));
  const stated = env.AGENTCHUTE_AGENT_ID?.trim() ?? "";
  // A client started by another agent inherits that agent's id, as does every session under Codex's daemon.
  if (isAgentId(stated) && holdersOf(stated).every((holder) => isSameTerminal(holder, client))) return stated;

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
  const { bindPane } = await import("./pane-binding.ts");
  return (await bindPane(pool, id, env.TMUX_PANE, env)) ? env.TMUX_PANE : undefined;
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
  const previous = liveSessionOf(pool, id);
  if (previous && previous.key !== enrolled.key) {
    updateSession(sessionsOf(pool), previous.key, (session) => session && { ...session, phase: "ended" });
  }
  pointAtSession(pool, enrolled);
  if (pane) writeCueRecord(pool, id, NO_CUES);
  const vendor = readUsableRegistration(pool, id)?.vendor ?? WRAPPER_OF[event.host].vendor;
  enrol(pool, id, { vendor, wake });
}

/** The session of `event`, enrolled if it is new. One that only ends is never enrolled. */
export async function enrolSession(
  pool: Pool,
  event: HookEvent,
  env: NodeJS.ProcessEnv,
): Promise<Enrolled | undefined> {
  const inherited_id = env.AGENTCHUTE_AGENT_ID?.trim() || undefined;
  let isNew = false;
  const opened = await openSession(
    sessionsOf(pool),
    event,
    env,
    event.moment === "end"
      ? undefined
      : (client): Own => {
          isNew = true;
          const id = chooseId(pool, event, client, env);
          return { id, inherited_id, is_briefed: false, told: [], awaits_prompt: false, refusals: 0 };
        },
  );
  if (!opened || (!isNew && event.moment !== "start")) return opened;

  const { key, session } = opened;
  const client = await findClient(event.host, env);
  const holder = isNew ? undefined : liveSessionOf(pool, session.own.id);
  // While a resumed session was away, another may have taken its id; or it has come back under a runner with one.
  const isDisplaced = holder && holder.key !== key && !isSameTerminal(holder.session, client);
  const isRenamed = inherited_id !== undefined && inherited_id !== session.own.inherited_id;
  if (isDisplaced || isRenamed) session.own.id = chooseId(pool, event, client, env);
  if (!isNew) updateOwn(pool, key, { id: session.own.id, inherited_id });
  await publishSession(pool, opened, event, env);
  return opened;
}
