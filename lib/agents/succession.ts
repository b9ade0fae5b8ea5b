/**
 * The one rule of who an event's agent is.
 *
 * 1. A session id that has a record is that agent. A second client that opens it beside the first is only its guest.
 * 2. A new id continues the agent whose place it takes in the same client process, or the ended one that once had it.
 * 3. Any other is a new agent.
 */
import { ageOfFile, removeFile, removeOld, removeOldDrafts } from "../base/files.ts";
import { clearDeadLocks } from "../base/lock.ts";
import { isSameProcess, livenessOf } from "../base/processes.ts";
import { DAY, MINUTE } from "../base/time.ts";
import type { HookEvent } from "../clients/host.ts";
import { calmFolder } from "./calm.ts";
import type { Client } from "./client.ts";
import { noteDeath } from "./deaths.ts";
import { homePath } from "./home.ts";
import { freeGivenName } from "./names.ts";
import { whereIs } from "./place.ts";
import {
  type Agent,
  agentSchema,
  isGone,
  isOver,
  keyOf,
  listAgents,
  listKeys,
  moveRecord,
  readAgent,
  recordPath,
  recordsFolder,
  updateAgent,
  writeAgent,
} from "./record.ts";
import { isInTurn } from "./turn.ts";

const KEPT_IDS = 20;
const KEPT_FOR_RESUME_MS = 30 * DAY;
/** The causes of an end after which the same client goes on under another id. */
export const SWITCH_CAUSES = ["clear", "resume"];

function isSwitching({ phase, end_cause = "" }: Agent): boolean {
  return phase === "ended" && SWITCH_CAUSES.includes(end_cause);
}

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
  return agentSchema().parse({
    client: "",
    phase: "busy",
    phase_at: now,
    started_at: now,
    seen_at: now,
    wakes: 0,
    ...fields,
  });
}

/** Brings the record that `event` belongs to under its key, creating it if need be. */
function findRecord(event: HookEvent, client: Client | undefined): void {
  const key = keyOf({ host: event.host.name, session_id: event.sessionId });
  const others = listAgents().filter((agent) => agent.host === event.host.name && keyOf(agent) !== key);
  if (!readAgent(key) && readAgent(key, "ended")) moveRecord([key, "ended"], [key, "sessions"]);
  const own = readAgent(key);
  const earlier = predecessorOf(event, client, others);

  // A client that switches silently is its agent, whichever conversation it shows, once that has done anything.
  if (earlier && (!own || (event.host.switchesSession === "silently" && earlier.has_prompted))) {
    moveRecord([keyOf(earlier), "sessions"], [key, "sessions"]);
    const inherited = [own?.given_name, own?.chosen_name].flatMap((name) => name ?? []);
    updateAgent(key, (agent) => ({ ...agent, former_names: [...agent.former_names, ...inherited] }));
    return;
  }
  if (earlier) updateAgent(keyOf(earlier), (agent) => ({ ...agent, phase: "ended", end_cause: undefined }));
  if (own) return;

  const hadId = (agent: Agent) => agent.host === event.host.name && agent.former_ids.includes(event.sessionId);
  const former = others.find(hadId) ?? (event.cause === "resume" ? listAgents("ended").find(hadId) : undefined);
  if (former && isGone(former)) {
    moveRecord([keyOf(former), others.includes(former) ? "sessions" : "ended"], [key, "sessions"]);
    return;
  }
  // A cleared conversation is resumed beside its successor, which stays the agent that it is.
  const without = (agent: Agent) => ({ ...agent, former_ids: agent.former_ids.filter((id) => id !== event.sessionId) });
  if (former) updateAgent(keyOf(former), without);
  const isIdTaken = others.some((agent) => agent.id === event.sessionId);
  const id = isIdTaken ? `${event.sessionId.slice(0, 100)}-${Date.now().toString(36)}` : event.sessionId;
  writeAgent(
    newAgent({ id, host: event.host.name, session_id: event.sessionId, cwd: event.cwd, phase: "ended", run: 0 }),
  );
}

/** The record of an agent that `client` has just taken up. */
function begin(agent: Agent, event: HookEvent, client: Client | undefined, env: NodeJS.ProcessEnv): Agent {
  const ownEnv = client?.isShared ? {} : env;
  const isNewClient = client && !isSameProcess(agent.client, client.process);
  return {
    ...agent,
    ...whereIs(event.cwd, agent),
    former_ids: [...new Set(agent.former_ids)].filter((id) => id !== event.sessionId).slice(-KEPT_IDS),
    run: agent.run + 1,
    name: undefined,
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
    cwd: event.cwd,
    transcript: event.transcript || undefined,
    phase: event.moment === "start" && !event.host.startsAtPrompt ? "idle" : "busy",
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

/** The record of the agent behind `event`, found, continued or created by the rule above. Call it while enrolling. */
export function settleAgent(event: HookEvent, client: Client | undefined, env: NodeJS.ProcessEnv): Agent | undefined {
  const key = keyOf({ host: event.host.name, session_id: event.sessionId });
  const known = readAgent(key);
  if (known && client && isGuest(known, client)) {
    const guests = [...known.guests.filter((tag) => livenessOf(tag) === "alive"), client.process];
    return updateAgent(key, (agent) => ({ ...agent, guests: [...new Set(guests)] }));
  }
  if (known && !isOver(known) && (!client || isSameProcess(known.client, client.process))) return known;
  if (known && isOver(known)) noteDeath(known);
  findRecord(event, client);
  return updateAgent(key, (agent) => begin(agent, event, client, env));
}

/** Moves the records of agents that have gone out of the live ones' way, and deletes those too old for a resume. */
export function tidyRecords(): void {
  for (const agent of listAgents().filter(isGone)) {
    // Its client may yet go on under another id.
    const mayGoOn = !agent.is_shared && livenessOf(agent.client) === "alive";
    const age = Math.abs(Date.now() - Math.max(agent.seen_at, agent.phase_at));
    if (age <= (mayGoOn ? DAY : MINUTE)) continue;
    noteDeath(agent);
    moveRecord([keyOf(agent), "sessions"], [keyOf(agent), "ended"]);
  }
  for (const key of listKeys("ended")) {
    if ((ageOfFile(recordPath(key, "ended")) ?? 0) < KEPT_FOR_RESUME_MS) continue;
    freeGivenName(readAgent(key, "ended"));
    removeFile(recordPath(key, "ended"));
  }
  clearDeadLocks(homePath("locks"));
  removeOldDrafts(recordsFolder());
  removeOld(calmFolder(), DAY, () => true);
}
