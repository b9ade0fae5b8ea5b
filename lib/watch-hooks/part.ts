/**
 * What watch-hooks does at each moment of a session: keeps the agent's entry on the shared roster, and tells it who came,
 * who left and what they sent.
 *
 * A second session starts in a repository, say. Its hook exports its entry, finds the first on the roster and describes it.
 * At the first one's next tool call, the roster differs from the siblings that it was last told of, so it hears of the second.
 */

import { basename } from "node:path";
import { homePath } from "../agents/home.ts";
import { type App, type Lookout, type News, type Part, tag, URGENCY, type Visit } from "../agents/part.ts";
import { type Agent, HEARTBEAT_MS, isLeaving, isOver, liveAgents, readAgent, withNotes } from "../agents/record.ts";
import type { Signs } from "../agents/stamp.ts";
import { areAlertsOff, notifyDesktop } from "../base/desktop.ts";
import { counted, fencedList, few } from "../base/display.ts";
import { attempt, describeError } from "../base/errors.ts";
import { listDirectory, makeDirectory, removeOld, removeOldDrafts } from "../base/files.ts";
import { quickHashOf } from "../base/hash.ts";
import { invocation, programName } from "../base/launch.ts";
import { clearDeadLocks } from "../base/lock.ts";
import { printDiagnostic } from "../base/output.ts";
import { livenessOf, pidOf } from "../base/processes.ts";
import { HOUR, SECOND, timestamp } from "../base/time.ts";
import { LOCKS_PART } from "../locks/part.ts";
import { workPart } from "../work/part.ts";
import { deleteOldMail, inboxPath, mailNews, wakesOf } from "./mailbox.ts";
import {
  entryFolder,
  exportAgent,
  hasLeft,
  labelOf,
  listEntryIds,
  readEntry,
  readRoster,
  removeEntry,
  type Session,
  siblingsOf,
  silenceOf,
} from "./roster.ts";
import { logPath, PART_NAME, readSettings, settingProblems, statePath } from "./settings.ts";
import type { Profile } from "./status.ts";

const MAX_DESCRIBED = 12;
/** Among more sessions than this, reading them all at every event costs too much. */
const FEW_SESSIONS = 12;
const FRESH_MS = 15 * SECOND;

interface RosterNotes {
  /** The siblings that the agent has been told of, by id, with their names. */
  known?: Record<string, string>;
  knows_commands?: boolean;
  /** Among many sessions: the names of the entries' files when they were last read, as a hash, and when that was. */
  read?: { listing: number; at: number };
}

/** How an agent is told of its siblings. */
export interface Briefing {
  urgency: number;
  heading(total: number, isStart: boolean): string;
  /** Default: in full. */
  describe?(profile: Profile, root: string): string;
  guide(self: Session, visit: Visit): string;
  /** Called once an agent has been told, at its start, of others in its checkout. */
  onShared?(headline: string, env: NodeJS.ProcessEnv): Promise<unknown>;
}

const rosterNotesOf = ({ notes }: Agent): RosterNotes => Object(notes[PART_NAME]);

function noteRoster(visit: Visit, fields: RosterNotes): void {
  visit.change((agent) => withNotes(agent, PART_NAME, fields));
}

/**
 * The sessions that are there, unless the agent knows of all its siblings. The entries of those that have gone are removed.
 * Among many, nothing is read while the listing is as it was: an arrival or an end shows in that, and a death or a move within 15 s.
 */
function sessionsIfChanged(visit: Visit): Session[] | undefined {
  const [ids, { read }] = [listEntryIds(), rosterNotesOf(visit.agent)];
  const listing = ids.length > FEW_SESSIONS && quickHashOf(ids.join());
  if (read?.listing === listing && Math.abs(Date.now() - read.at) < FRESH_MS) return undefined;
  const remove = (id: string) => attempt(visit.log, () => removeEntry(id, "has ended without a goodbye", hasLeft));
  const sessions = readRoster(liveAgents(), remove);
  if (!knowsOf(visit.agent, siblingsOf(visit.agent, sessions))) return sessions;
  if (listing !== false) noteRoster(visit, { read: { listing, at: Date.now() } });
  return undefined;
}

/** Whether `siblings` are just those that `agent` has been told of. */
function knowsOf(agent: Agent, siblings: Session[]): boolean {
  const { known = {} } = rosterNotesOf(agent);
  return siblings.length === Object.keys(known).length && siblings.every(({ id }) => id in known);
}

/** One line for the person who starts a session among `siblings`. */
function collisionNotice(siblings: Session[], { name, root }: Agent): string {
  const listed = (isSharing: boolean, where: string) => {
    const names = siblings.flatMap((other) => ((other.place.root === root) === isSharing ? other.name : []));
    return names.length > 0 ? `${counted(names.length, "other session")} in ${where} (${few(names)})` : [];
  };
  return `${programName()}: you are ${name}; ${[listed(true, "this checkout"), listed(false, "another worktree")].flat().join("; ")}`;
}

async function rosterNews(visit: Visit, sessions: Session[], briefing: Briefing): Promise<News[]> {
  visit.lock();
  const { agent, event, env } = visit;
  const self = sessions.find(({ id }) => id === agent.id);
  const siblings = siblingsOf(agent, sessions);
  if (!self || knowsOf(agent, siblings)) return [];
  const { known = {}, knows_commands } = rosterNotesOf(agent);
  const isSharing = ({ place }: Session) => place.root === agent.root;
  // Those who share the checkout matter most, so they are the last to be cut.
  const joined = siblings.filter(({ id }) => !(id in known)).sort((a, b) => +isSharing(b) - +isSharing(a));
  const left = Object.entries(known).flatMap(([id, name]) => (siblings.some((other) => other.id === id) ? [] : name));
  const { describeSession, profilesOf } = await import("./status.ts");
  const profiles = profilesOf(joined.slice(0, MAX_DESCRIBED), env, visit.log);
  const descriptions = profiles.map((profile) => (briefing.describe ?? describeSession)(profile, agent.root));
  const list = fencedList("sibling sessions", descriptions, joined.length);
  const lines = [
    joined.length > 0 && `${tag()} ${briefing.heading(joined.length, event.moment === "start")}:\n${list}`,
    left.length > 0 && `${tag()} Left this repository: ${few(left, MAX_DESCRIBED)}.`,
    !knows_commands && briefing.guide(self, visit),
  ];
  // After `/clear` or compaction the model needs the roster again, but the person does not.
  const isArrival = event.moment === "start" && !["clear", "compact"].includes(event.cause);
  async function commit(): Promise<void> {
    noteRoster(visit, { known: Object.fromEntries(siblings.map(({ id, name }) => [id, name])), knows_commands: true });
    const ids = siblings.map(({ session_id }) => session_id);
    exportAgent(agent, { known_others_csv: ids.sort().join(","), known_others_at: timestamp() });
    const described = profiles.filter(isSharing).map((one) => describeSession(one, agent.root));
    if (!isArrival || described.length === 0) return;
    const headline = `${counted(siblings.filter(isSharing).length, "other agent session")} in ${agent.root}`;
    printDiagnostic(`=== ${programName()}: ${headline} ===\n${described.join("\n")}`);
    await briefing.onShared?.(headline, env);
  }
  const notice = isArrival ? collisionNotice(siblings, agent) : undefined;
  return [{ urgency: briefing.urgency, text: lines.filter(Boolean).join("\n"), forPerson: notice, commit }];
}

/** Clears away what long-gone sessions and killed hooks left. */
function tidy(env: NodeJS.ProcessEnv): void {
  deleteOldMail(listEntryIds(), readSettings(env).inboxTtlMs);
  // An unsigned summary lock may belong to multi-agent-watch, which holds it for minutes.
  const isOurs = (path: string) => !basename(path).startsWith("summary-") || listDirectory(path).length > 0;
  clearDeadLocks(statePath("locks"), isOurs);
  removeOldDrafts(entryFolder());
  removeOld(homePath("deliveries"), HOUR, (name) => !readAgent(name.replace(/\.json$/, "")));
}

async function attend(visit: Visit, briefing: Briefing): Promise<News[]> {
  const { agent, event, env, log } = visit;
  const { moment } = event;
  if (moment === "end") {
    // After a switch a start follows, and takes the entry over.
    if (isLeaving(event)) removeEntry(agent.session_id, "has ended");
    return [];
  }
  const hasArrived = visit.hasArrived(PART_NAME);
  if (moment === "beforeTool" && !hasArrived) return [];
  // Registering comes before looking, so that two sessions that start together see each other.
  if (!isOver(agent)) attempt(log, () => exportAgent(agent, moment === "start" ? { source: event.cause } : undefined));
  if (hasArrived) noteRoster(visit, { read: undefined });
  if (moment === "start") {
    // A start means a context that has not heard of any sibling.
    noteRoster(visit, { known: {}, knows_commands: false });
    settingProblems(env).forEach(log);
    attempt(log, () => tidy(env));
  }
  if (moment === "slashCommand") {
    const text = await (await import("./requests.ts")).answerSlashCommand(visit).catch(describeError);
    return text ? [{ urgency: URGENCY.refusal, text }] : [];
  }
  const sessions = moment !== "beforeTool" && sessionsIfChanged(visit);
  if (moment === "turnEnd") await (await import("./summary.ts")).requestSummary(visit);
  if (!visit.takesContext) return [];
  const roster = (sessions && (await attempt(log, () => rosterNews(visit, sessions, briefing)))) || [];
  // Mail waits for the first prompt, since a session that starts may be closed before its model reads anything.
  return [...roster, ...(moment === "start" ? [] : mailNews(visit))];
}

function lookout(agent: Agent): Lookout {
  const inbox = inboxPath(agent.session_id);
  return {
    paths: [inbox],
    keepAlive() {
      makeDirectory(inbox);
      // The plugin removes an entry whose heartbeat is stale.
      const entry = readEntry(agent.session_id);
      if (entry && silenceOf(entry) > HEARTBEAT_MS) exportAgent(agent);
    },
    wakes: () => wakesOf(agent),
  };
}

function signs(agent: Agent): Signs {
  const siblings = Object.keys(rosterNotesOf(agent).known ?? {});
  const clients = siblings.length > FEW_SESSIONS ? [] : siblings.flatMap((id) => readAgent(id)?.client ?? []);
  return {
    paths: [inboxPath(agent.session_id), entryFolder()],
    pids: clients.filter((client) => livenessOf(client) === "alive").map(pidOf),
  };
}

export function rosterPart(briefing: Briefing): Part {
  return { name: PART_NAME, attend: (visit) => attend(visit, briefing), lookout, signs };
}

/** As multi-agent-watch does it: each sibling in full and ahead of the mail, and a pop-up for a shared checkout. */
const FULL_BRIEFING: Briefing = {
  urgency: URGENCY.ask,
  heading: (total, isStart) =>
    `${counted(total, "other agent session")} ${isStart ? "at work in" : "joined"} this repository`,
  guide(self, { env }) {
    return `You are session ${labelOf(self)}. Leave siblings' uncommitted work alone: re-read a file before you change it, and stage, commit or restore only your own files, by name.
From the shell: ${invocation(env, PART_NAME)} send NAME|all 'TEXT' (long text: --body-file - <<'EOF'; their messages reach you here). Its other commands: summary 'WHAT YOU ARE DOING'; claim 'GLOB' --why 'TEXT'; release; with-lock NAME -- CMD; watch NAME; status; conflicts.`;
  },
  onShared: async (headline, env) => areAlertsOff(env) || notifyDesktop("Agents share a checkout", headline, env),
};

export const WATCH_HOOKS: App = {
  parts: [rosterPart(FULL_BRIEFING), workPart(PART_NAME), LOCKS_PART],
  logPath,
};
