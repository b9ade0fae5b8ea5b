/**
 * What watch-hooks does at each moment of a session: keeps the agent's entry on the shared roster, and tells it who came,
 * who left and what they sent.
 *
 * A second session starts in a repository, say. Its hook exports its entry, finds the first on the roster and describes it.
 * At the first one's next tool call, the roster differs from the siblings that it was last told of, so it hears of the second.
 */

import { basename, join } from "node:path";
import { homePath } from "../agents/home.ts";
import { type App, type Lookout, type News, type Part, tag, URGENCY, type Visit } from "../agents/part.ts";
import {
  type Agent,
  HEARTBEAT_MS,
  isOver,
  isSwitching,
  listAgents,
  readAgent,
  sessionIdsOf,
  withNotes,
} from "../agents/record.ts";
import type { Signs } from "../agents/stamp.ts";
import { areAlertsOff, notifyDesktop } from "../base/desktop.ts";
import { counted, fencedList, few } from "../base/display.ts";
import { attempt } from "../base/errors.ts";
import { listDirectory, makeDirectory, removeOld, removeOldDrafts } from "../base/files.ts";
import { quickHashOf } from "../base/hash.ts";
import { invocation, programName } from "../base/launch.ts";
import { clearDeadLocks } from "../base/lock.ts";
import { printDiagnostic } from "../base/output.ts";
import { livenessOf, pidOf } from "../base/processes.ts";
import { HOUR, SECOND, timestamp } from "../base/time.ts";
import { LOCKS_PART } from "../locks/part.ts";
import { workPart } from "../work/part.ts";
import { deleteOldMail, inboxPath, mailNews, wakingMail } from "./mailbox.ts";
import { entryFolder, exportAgent, listEntryIds, readEntry, removeEntry, silenceOf } from "./registry.ts";
import {
  describeSession,
  hasLeft,
  labelOf,
  type Profile,
  profilesOf,
  readRoster,
  type Session,
  sessionsAt,
} from "./roster.ts";
import { logPath, PART_NAME, readSettings, type Settings } from "./settings.ts";
import { requestSummary } from "./summary.ts";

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
  arrivals(profiles: Profile[], total: number, agent: Agent, isStart: boolean): string;
  guide(self: Session, visit: Visit): string;
  /** Called once an agent has been told, at its start, of others in its checkout. */
  onShared?(headline: string, env: NodeJS.ProcessEnv): Promise<unknown>;
}

const rosterNotesOf = ({ notes }: Agent): RosterNotes => Object(notes[PART_NAME]);

function noteRoster(visit: Visit, fields: RosterNotes): void {
  visit.change((agent) => withNotes(agent, PART_NAME, fields));
}

/** The sessions that are there. The entries of those that have gone are removed. */
function takeRoll(settings: Settings, { log }: Visit): Session[] {
  const { sessions, gone, unreadable } = readRoster(settings);
  for (const id of [...gone, ...unreadable])
    attempt(log, () => removeEntry(settings, id, "has ended without a goodbye", hasLeft));
  return sessions;
}

/** Whether the roster must be read. Among many, an arrival or an end shows in the listing, and a death or a move within 15 s. */
function isRollDue(settings: Settings, visit: Visit): boolean {
  const ids = listEntryIds(settings);
  if (ids.length <= FEW_SESSIONS) return true;
  const [{ read }, listing] = [rosterNotesOf(visit.agent), quickHashOf(ids.join())];
  if (read?.listing === listing && Math.abs(Date.now() - read.at) < FRESH_MS && !visit.hasArrived(PART_NAME))
    return false;
  if (visit.takesContext) noteRoster(visit, { read: { listing, at: Date.now() } });
  return true;
}

/** One line for the person who starts a session among `siblings`. */
function collisionNotice(siblings: Session[], { name, root }: Agent): string {
  const listed = (isSharing: boolean, where: string) => {
    const names = siblings.flatMap((other) => ((other.place.root === root) === isSharing ? other.name : []));
    return names.length > 0 ? `${counted(names.length, "other session")} in ${where} (${few(names)})` : [];
  };
  return `${programName()}: you are ${name}; ${[listed(true, "this checkout"), listed(false, "another worktree")].flat().join("; ")}`;
}

async function rosterNews(settings: Settings, visit: Visit, sessions: Session[], briefing: Briefing): Promise<News[]> {
  const { agent, event, env } = visit;
  const self = sessions.find(({ id }) => id === agent.id);
  const siblings = sessionsAt(agent, sessions).filter((other) => other !== self);
  function changesSinceTold() {
    const { known = {}, knows_commands } = rosterNotesOf(visit.agent);
    const left = Object.entries(known).flatMap(([id, name]) => (siblings.some((other) => other.id === id) ? [] : name));
    return {
      joined: siblings.filter(({ id }) => !(id in known)),
      left,
      needsGuide: !knows_commands && siblings.length > 0,
    };
  }
  const hasNews = ({ joined, left, needsGuide }: ReturnType<typeof changesSinceTold>) =>
    joined.length + left.length > 0 || needsGuide;
  if (!self || !hasNews(changesSinceTold())) return [];
  visit.lock();
  const { joined, left, needsGuide } = changesSinceTold();
  const isSharing = ({ place }: Session) => place.root === agent.root;
  // Those who share the checkout matter most, so they are the last to be cut.
  const profiles = await profilesOf(
    joined.sort((a, b) => Number(isSharing(b)) - Number(isSharing(a))).slice(0, MAX_DESCRIBED),
    env,
    visit.log,
  );
  const lines = [
    joined.length > 0 && `${tag()} ${briefing.arrivals(profiles, joined.length, agent, event.moment === "start")}`,
    left.length > 0 && `${tag()} Left this repository: ${few(left, MAX_DESCRIBED)}.`,
    needsGuide && briefing.guide(self, visit),
  ].filter(Boolean);
  // After `/clear` or compaction the model needs the roster again, but the person does not.
  const isArrival = event.moment === "start" && siblings.length > 0 && !["clear", "compact"].includes(event.cause);
  const { read } = rosterNotesOf(visit.agent);
  // It may not fit this answer.
  noteRoster(visit, { read: undefined });
  async function commit(): Promise<void> {
    const known = Object.fromEntries(siblings.map(({ id, name }) => [id, name]));
    noteRoster(visit, { known, read, ...(needsGuide && { knows_commands: true }) });
    const known_others_csv = siblings
      .map(({ session_id }) => session_id)
      .sort()
      .join(",");
    exportAgent(settings, agent, { known_others_csv, known_others_at: timestamp() });
    const sharing = isArrival ? profiles.filter(isSharing) : [];
    if (sharing.length === 0) return;
    const headline = `${counted(siblings.filter(isSharing).length, "other agent session")} in ${agent.root}`;
    printDiagnostic(
      [`=== ${programName()}: ${headline} ===`, ...sharing.map((one) => describeSession(one, agent.root))].join("\n"),
    );
    await briefing.onShared?.(headline, env);
  }
  return lines.length > 0
    ? [
        {
          urgency: briefing.urgency,
          text: lines.join("\n"),
          notice: isArrival ? collisionNotice(siblings, agent) : undefined,
          commit,
        },
      ]
    : [];
}

/** Clears away what long-gone sessions and killed hooks left. */
function tidy(settings: Settings): void {
  deleteOldMail(settings, listEntryIds(settings));
  // An unsigned summary lock may belong to multi-agent-watch, which holds it for minutes.
  clearDeadLocks(
    join(settings.state, "locks"),
    (path) => !basename(path).startsWith("summary-") || listDirectory(path).length > 0,
  );
  removeOldDrafts(entryFolder(settings));
  removeOld(homePath("deliveries"), HOUR, (name) => !readAgent(name.replace(/\.json$/, "")));
}

async function attend(visit: Visit, briefing: Briefing): Promise<News[]> {
  const { agent, event, env, log } = visit;
  const { moment } = event;
  const settings = readSettings(env);
  if (moment === "end") {
    // After a switch a start follows, and takes the entry over.
    if (!isSwitching({ phase: "ended", end_cause: event.cause })) removeEntry(settings, agent.session_id, "has ended");
    return [];
  }
  const hasArrived = visit.hasArrived(PART_NAME);
  if (moment === "beforeTool" && !hasArrived) return [];
  // Registering comes before looking, so that two sessions that start together see each other.
  if (!isOver(agent))
    attempt(log, () => exportAgent(settings, agent, moment === "start" ? { source: event.cause } : undefined));
  if (moment === "start") {
    // A start means a context that has not heard of any sibling.
    noteRoster(visit, { known: {}, knows_commands: false });
    settings.problems.forEach(log);
    attempt(log, () => tidy(settings));
  }
  if (moment === "slashCommand") {
    const text = await (await import("./requests.ts")).answerSlashCommand(visit);
    return text ? [{ urgency: URGENCY.refusal, text }] : [];
  }
  const sessions = moment !== "beforeTool" && isRollDue(settings, visit) ? takeRoll(settings, visit) : undefined;
  if (moment === "turnEnd") await requestSummary(settings, visit);
  if (!visit.takesContext) return [];
  const roster = (sessions && (await attempt(log, () => rosterNews(settings, visit, sessions, briefing)))) || [];
  // Mail waits for the first prompt, since a session that starts may be closed before its model reads anything.
  return [...roster, ...(moment === "start" ? [] : mailNews(settings, visit))];
}

function lookout(agent: Agent, env: NodeJS.ProcessEnv): Lookout {
  const settings = readSettings(env);
  const inbox = inboxPath(settings, agent.session_id);
  return {
    paths: [inbox],
    keepAlive() {
      makeDirectory(inbox);
      // The plugin removes an entry whose heartbeat is stale.
      const entry = readEntry(settings, agent.session_id);
      if (entry && silenceOf(entry) > HEARTBEAT_MS) exportAgent(settings, agent);
    },
    wakes: () =>
      wakingMail(sessionIdsOf(agent), settings).map(({ file, from }) => ({
        cue: `${tag()} A message for you follows as context.`,
        reasons: [file],
        peer: listAgents().find(({ session_id }) => session_id === from)?.id,
        isPersons: from === "user",
      })),
  };
}

function signs(agent: Agent, env: NodeJS.ProcessEnv): Signs {
  const settings = readSettings(env);
  const siblings = Object.keys(rosterNotesOf(agent).known ?? {});
  const clients = siblings.length > FEW_SESSIONS ? [] : siblings.flatMap((id) => readAgent(id)?.client ?? []);
  return {
    paths: [inboxPath(settings, agent.session_id), entryFolder(settings)],
    pids: clients.filter((client) => livenessOf(client) === "alive").map(pidOf),
  };
}

export function rosterPart(briefing: Briefing): Part {
  return { name: PART_NAME, attend: (visit) => attend(visit, briefing), lookout, signs };
}

/** As multi-agent-watch does it: each sibling in full and ahead of the mail, and a pop-up for a shared checkout. */
const FULL_BRIEFING: Briefing = {
  urgency: URGENCY.ask,
  arrivals: (profiles, total, { root }, isStart) =>
    `${counted(total, "other agent session")} ${isStart ? "at work in" : "joined"} this repository:\n${fencedList(
      "sibling sessions",
      profiles.map((profile) => describeSession(profile, root)),
      total,
    )}`,
  guide: (
    self,
    { env },
  ) => `You are session ${labelOf(self)}. Leave siblings' uncommitted work alone: re-read a file before you change it, and stage, commit or restore only your own files, by name.
From the shell: ${invocation(env, PART_NAME)} send NAME|all 'TEXT' (long text: --body-file - <<'EOF'; their messages reach you here). Its other commands: summary 'WHAT YOU ARE DOING'; claim 'GLOB' --why 'TEXT'; release; with-lock NAME -- CMD; watch NAME; status; conflicts.`,
  onShared: async (headline, env) => areAlertsOff(env) || notifyDesktop("Agents share a checkout", headline, env),
};

export const WATCH_HOOKS: App = {
  parts: [rosterPart(FULL_BRIEFING), workPart(PART_NAME), LOCKS_PART],
  logPath: (env) => logPath(readSettings(env)),
};
