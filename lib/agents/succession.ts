/**
 * The one rule of who an event's agent is.
 *
 * 1. A session id that has a record is that agent. A second client that opens it beside the first is only its guest.
 * 2. A new id continues the agent whose place it takes in the same client process, or the ended one that once had it.
 * 3. Any other is a new agent.
 */

import { rmSync } from "node:fs";
import { ageOfFile, readText, removeFile, removeOld, removeOldDrafts, takeChore } from "../base/files.ts";
import { clearDeadLocks } from "../base/lock.ts";
import { isSameProcess, livenessOf } from "../base/processes.ts";
import { DAY, HOUR, MINUTE } from "../base/time.ts";
import type { HookEvent } from "../clients/host.ts";
import type { Client } from "./client.ts";
import { homePath } from "./home.ts";
import { noteDeath } from "./journal.ts";
import { freeGivenName } from "./names.ts";
import { noticesFolder } from "./notices.ts";
import { whereIs } from "./place.ts";
import {
  type Agent,
  agentOfSession,
  agentSchema,
  findAgent,
  isGone,
  isOver,
  isSwitching,
  lastSignOf,
  linkSession,
  listAgents,
  listIds,
  moveRecord,
  readAgent,
  recordPath,
  recordsFolder,
  sessionIdsOf,
  sessionLinkPath,
  updateAgent,
  writeAgent,
} from "./record.ts";
import { stampFolder } from "./stamp.ts";
import { isInTurn } from "./turn.ts";

const KEPT_IDS = 20;
const KEPT_FOR_RESUME_MS = 30 * DAY;
/** Every listing of the team reads the recent records, so only this many of them are of agents that have gone. */
const MOST_LATELY_GONE = 12;
function replaces({ host, cause, moment }: HookEvent, earlier: Agent): boolean {
  const isStart = moment === "start";
  if (host.switchesSession === "silently" || isSwitching(earlier))
    return !isStart || cause !== "startup" || !isOver(earlier);
  if (isStart && (cause === "clear" || cause === "fork")) return true;
  if (host.switchesSession === "start") return isStart && !isInTurn(earlier);
  return isStart && cause === "resume" && earlier.phase === "ended";
}

/** The agent whose place the session of `event` takes in its client. */
function predecessorOf(event: HookEvent, client: Client | undefined, agents: Agent[]): Agent | undefined {
  const inClient = agents.filter((agent) => (client ? isSameProcess(agent.client, client.process) : !agent.client));
  if (client && !client.isShared) {
    const latestFirst = (a: Agent, b: Agent) =>
      Number(isSwitching(b)) - Number(isSwitching(a)) || b.phase_at - a.phase_at;
    return inClient.filter((agent) => replaces(event, agent)).sort(latestFirst)[0];
  }
  // Only the folder is left to go by, and a guess between two would steal a sibling's mail.
  const isCandidate = (agent: Agent) => isSwitching(agent) || (client && agent.phase !== "ended");
  const nearby = inClient.filter((agent) => agent.cwd === event.cwd && isCandidate(agent));
  return ["clear", "fork"].includes(event.cause) && nearby.length === 1 ? nearby[0] : undefined;
}

export function newAgent(fields: Pick<Agent, "id" | "host" | "session_id" | "cwd"> & Partial<Agent>): Agent {
  const now = Date.now();
  const times = { phase_at: now, started_at: now, seen_at: now };
  return agentSchema().parse({
    name: "",
    given_name: "",
    client: "",
    phase: "ended",
    run: 0,
    wakes: 0,
    ...times,
    ...fields,
  });
}

/** The record that the session of `event` is to have, among the recent ones. It is created if need be. */
function findRecord(event: HookEvent, client: Client | undefined): Agent {
  const { host, sessionId } = event;
  const known = agentOfSession(host.name, sessionId, findAgent);
  const own = known?.session_id === sessionId ? known : undefined;
  const others = listAgents().filter((agent) => agent.host === host.name && agent.id !== own?.id);
  const earlier = predecessorOf(event, client, others);
  const without = (agent: Agent) => ({ ...agent, former_ids: agent.former_ids.filter((id) => id !== sessionId) });
  // A client that switches silently is its agent, whichever conversation it shows, once that has done anything.
  if (earlier && (!own || (host.switchesSession === "silently" && earlier.has_prompted))) {
    const inherited = [own?.given_name, own?.chosen_name].flatMap((name) => name || []);
    return (
      updateAgent(earlier.id, (agent) => ({ ...agent, former_names: [...agent.former_names, ...inherited] })) ?? earlier
    );
  }
  if (earlier) updateAgent(earlier.id, (agent) => ({ ...agent, phase: "ended", end_cause: undefined }));
  if (known && (own || isGone(known))) {
    if (!readAgent(known.id)) moveRecord(known.id, "recent");
    return known;
  }
  // A cleared conversation is resumed beside its successor, which stays the agent that it is.
  if (known) updateAgent(known.id, without);
  const id = findAgent(sessionId) ? `${sessionId.slice(0, 100)}-${Date.now().toString(36)}` : sessionId;
  const agent = newAgent({ id, host: host.name, session_id: sessionId, cwd: event.cwd });
  writeAgent(agent);
  return agent;
}

/** The record of an agent that `client` has just taken up. */
function begin(agent: Agent, event: HookEvent, client: Client | undefined, env: NodeJS.ProcessEnv): Agent {
  const ownEnv = client?.isShared ? {} : env;
  const isNewClient = client && !isSameProcess(agent.client, client.process);
  // A wake for the mail that waits would overtake the prompt that the client was started with.
  const atStart = isNewClient && ownEnv.CROSSTALK_CUED ? "woken" : "idle";
  return {
    ...agent,
    ...whereIs(event.cwd, agent),
    session_id: event.sessionId,
    former_ids: [...new Set(sessionIdsOf(agent))].filter((id) => id !== event.sessionId).slice(-KEPT_IDS),
    run: agent.run + 1,
    // A cleared conversation has other work.
    doing: agent.session_id === event.sessionId || event.cause === "fork" ? agent.doing : undefined,
    hooks: isNewClient ? [] : agent.hooks,
    due_wake: undefined,
    said: agent.session_id === event.sessionId ? agent.said : undefined,
    has_background: isNewClient ? undefined : agent.has_background,
    // A name that was refused before may be asked for again.
    inherited_name: isNewClient && !agent.chosen_name ? undefined : agent.inherited_name,
    client: client?.process ?? "",
    is_shared: client?.isShared || undefined,
    is_headless: (client?.isHeadless ?? event.host.isHeadless([], env)) || undefined,
    guests: [],
    tmux: ownEnv.TMUX,
    pane: ownEnv.TMUX_PANE,
    typist: ownEnv.CROSSTALK_TYPIST,
    terminals: undefined,
    start_folder: env[event.host.projectVariable ?? ""] || event.cwd,
    resumed_by: undefined,
    cwd: event.cwd,
    transcript: event.transcript || undefined,
    phase: event.moment === "start" && !event.host.startsAtPrompt ? atStart : "busy",
    phase_at: Date.now(),
    seen_at: Date.now(),
    end_cause: undefined,
    woken_for: [],
  };
}

/** Whether `client` has opened a session that another client still has open. */
export function isGuest(agent: Agent, client: Client | undefined): boolean {
  const isOpenElsewhere = agent.phase !== "ended" && livenessOf(agent.client) === "alive";
  if (!client || !isOpenElsewhere || isSameProcess(agent.client, client.process)) return false;
  // A one-shot run, or a shared client whose terminal has closed, gives way to a person's client.
  return client.isHeadless || !(agent.is_headless || agent.is_shared);
}

/**
 * The record of the agent behind `event`, found, continued or created by the rule above. `name` gives an agent that
 * begins its name. Call it while enrolling.
 */
export function settleAgent(
  event: HookEvent,
  client: Client | undefined,
  env: NodeJS.ProcessEnv,
  name: (agent: Agent) => Agent,
) {
  const found = agentOfSession(event.host.name, event.sessionId);
  const known = found?.session_id === event.sessionId ? found : undefined;
  if (known && client && isGuest(known, client)) {
    const guests = [...known.guests.filter((tag) => livenessOf(tag) === "alive"), client.process];
    return updateAgent(known.id, (agent) => ({ ...agent, guests: [...new Set(guests)] }));
  }
  if (known && !isOver(known) && (!client || isSameProcess(known.client, client.process))) return known;
  if (known && isOver(known)) noteDeath(known);
  const { id } = findRecord(event, client);
  linkSession(event.host.name, event.sessionId, id);
  return updateAgent(id, (agent) => name(begin(agent, event, client, env)));
}

function forgetAgent(id: string): void {
  const agent = readAgent(id, "ended");
  if (agent) freeGivenName(agent);
  for (const session of agent ? sessionIdsOf(agent) : []) {
    const link = sessionLinkPath(agent?.host ?? "", session);
    if (readText(link) === id) removeFile(link);
  }
  rmSync(noticesFolder(id), { recursive: true, force: true });
  removeFile(recordPath(id, "ended"));
}

/** Moves the records of agents that have gone out of the live ones' way, and deletes those too old for a resume. */
export function tidyRecords(): void {
  const ageOf = (agent: Agent) => Math.abs(Date.now() - lastSignOf(agent));
  const gone = listAgents().filter(isGone);
  for (const [at, agent] of gone.sort((a, b) => ageOf(a) - ageOf(b)).entries()) {
    // Its client may yet go on under another id.
    const mayGoOn = !agent.is_shared && livenessOf(agent.client) === "alive";
    if (at < MOST_LATELY_GONE && ageOf(agent) <= (mayGoOn ? DAY : MINUTE)) continue;
    noteDeath(agent);
    moveRecord(agent.id, "ended");
    if ((ageOfFile(recordPath(agent.id, "ended")) ?? 0) > KEPT_FOR_RESUME_MS) forgetAgent(agent.id);
  }
  clearDeadLocks(homePath("locks"));
  removeOldDrafts(recordsFolder());
  if (!takeChore(homePath("agents", "swept"), HOUR)) return;
  for (const id of listIds("ended"))
    if ((ageOfFile(recordPath(id, "ended")) ?? 0) > KEPT_FOR_RESUME_MS) forgetAgent(id);
  removeOld(stampFolder(), DAY);
}
