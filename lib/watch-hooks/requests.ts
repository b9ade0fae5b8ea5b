/** What a session or a person can ask for, by a command or a slash command. Each request returns its report. */

import type { Caller } from "../agents/client.ts";
import { noteInJournal } from "../agents/journal.ts";
import { EVERYONE_NAME } from "../agents/names.ts";
import type { Visit } from "../agents/part.ts";
import { teamOf } from "../agents/place.ts";
import { type Agent, isGone, sessionIdsOf } from "../agents/record.ts";
import { currentFolder } from "../base/checkout.ts";
import { few, oneLine } from "../base/display.ts";
import { describeError, Failure } from "../base/errors.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";
import { leaveMessage } from "./mailbox.ts";
import { updateEntry } from "./registry.ts";
import { addressed, labelOf, readRoster, type Session, sessionsAt, watchersOf, whoIsThere } from "./roster.ts";
import { readSettings, type Settings } from "./settings.ts";
import { readSessions, sessionsText } from "./status.ts";

function isEveryone(to: string): boolean {
  return to.toLowerCase() === EVERYONE_NAME;
}

function labelsOf(sessions: Session[]): string {
  return few(sessions.map(labelOf), 20);
}

/** @throws {Failure} If the caller is no live agent. `action` completes "Cannot …". */
export function agentBehind({ agent, shell }: Caller, action: string, env: NodeJS.ProcessEnv): Agent {
  if (agent && !isGone(agent)) return agent;
  const reason = shell
    ? `session ${shell.sessionId} is not registered; install the hooks and restart it`
    : `this shell belongs to no session, so name one with --as; ${whoIsThere(readRoster(readSettings(env)).sessions)}`;
  throw new Failure(`Cannot ${action}: ${reason}`);
}

/** The sessions other than the caller's that `to` stands for. */
function othersNamed({ agent, shell, place }: Caller, sessions: Session[], to: string, action: string): Session[] {
  const matches = isEveryone(to) ? sessionsAt(place, sessions) : addressed(sessions, to, place, action);
  const others = matches.filter(({ id }) => id !== (agent?.id ?? shell?.sessionId));
  if (others.length > 0) return others;
  const reason = isEveryone(to) ? `no other session is in ${place.root}` : "that is this session itself";
  throw new Failure(`Cannot ${action} "${to}": ${reason}; ${whoIsThere(sessions)}`);
}

export function sendToSessions(caller: Caller, to: string, text: string, env: NodeJS.ProcessEnv): string {
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  if (Buffer.byteLength(text) > MAX_BODY_BYTES)
    throw new Failure("Cannot send the message: it is over the 4 MiB limit");
  const { agent, shell, place } = caller;
  const settings = readSettings(env);
  const { sessions } = readRoster(settings);
  const recipients = othersNamed(caller, sessions, to, "send to");
  const [self, sessionId] = [
    sessions.find(({ id }) => id === agent?.id),
    agent?.session_id ?? (shell?.sessionId || undefined),
  ];
  const sender = {
    from: sessionId ?? "user",
    from_name: self ? labelOf(self) : sessionId ? undefined : "a person's shell",
    from_cwd: agent?.cwd ?? currentFolder(),
    wakes: isEveryone(to) ? false : undefined,
  };
  for (const [at, recipient] of recipients.entries()) {
    try {
      leaveMessage(settings, recipient.session_id, sender, text);
    } catch (error) {
      if (at === 0) throw error;
      throw new Failure(
        `Sent to ${labelsOf(recipients.slice(0, at))}, but not to ${labelsOf(recipients.slice(at))}: ${describeError(error)}`,
      );
    }
  }
  const names = few(
    recipients.map(({ name }) => name),
    20,
  );
  noteInJournal({
    kind: "message",
    agent: caller.name,
    text: `to ${names}: ${oneLine(text, 300)}`,
    team: teamOf(place),
  });
  return `Sent to ${labelsOf(recipients)}. It arrives at the next prompt or tool call there${isEveryone(to) ? "" : ", and wakes an idle session"}.`;
}

/** Starts or stops a subscription, and says whether the watched session was still there. */
function setWatching(settings: Settings, watcher: Agent, watched: Session, isOn: boolean): boolean {
  const changed = updateEntry(settings, watched.session_id, (entry) => {
    const others = (entry?.watchers ?? []).filter((id) => !sessionIdsOf(watcher).includes(id));
    return entry && { ...entry, watchers: isOn ? [...others, watcher.session_id] : others };
  });
  return changed !== undefined;
}

function watchedBy(settings: Settings, watcher: Agent, sessions: Session[]): Session[] {
  return sessions.filter((session) => watchersOf(settings, session).some((id) => sessionIdsOf(watcher).includes(id)));
}

export function startWatching(caller: Caller, to: string, env: NodeJS.ProcessEnv): string {
  const [self, settings] = [agentBehind(caller, "watch a session", env), readSettings(env)];
  const others = othersNamed(caller, readRoster(settings).sessions, to, "watch");
  const watched = others.filter((session) => setWatching(settings, self, session, true));
  if (watched.length === 0) throw new Failure(`Cannot watch "${to}": it has just ended`);
  return `Watching ${labelsOf(watched)}: you will hear when its summary changes or it ends.`;
}

export function stopWatching(caller: Caller, names: string[], env: NodeJS.ProcessEnv): string {
  const [self, settings] = [agentBehind(caller, "stop watching", env), readSettings(env)];
  const { sessions } = readRoster(settings);
  const matches = names.flatMap((to) => (isEveryone(to) ? sessions : addressed(sessions, to, self, "stop watching")));
  const watched = watchedBy(settings, self, [...new Set(matches)]);
  for (const session of watched) setWatching(settings, self, session, false);
  return watched.length > 0 ? `Stopped watching ${labelsOf(watched)}.` : `You were not watching "${few(names)}".`;
}

export function listWatched(caller: Caller, env: NodeJS.ProcessEnv): string {
  const [self, settings] = [agentBehind(caller, "list subscriptions", env), readSettings(env)];
  const watched = watchedBy(settings, self, readRoster(settings).sessions);
  return (
    watched.map((session) => `${labelOf(session)}  ${oneLine(session.doing ?? session.cwd, 280)}`).join("\n") ||
    "You are watching no session."
  );
}

// Claude Code's `/mw-status`, `/mw-send` and `/mw-watch`, answered inside the hook.

async function carryOut({ agent, env, log }: Visit, name: string, line: string): Promise<string> {
  const caller = { name: agent.name, agent, place: agent };
  const [start = "", first = ""] = /^\s*(\S*)\s?/.exec(line) ?? [];
  const rest = line.slice(start.length);
  if (name === "status") return sessionsText(await readSessions(env, log), agent.id);
  if (name === "send") {
    if (!rest) throw new Failure("Usage: /mw-send <session|all> <message>");
    return sendToSessions(caller, first, rest, env);
  }
  if (first === "" || first === "--list") return listWatched(caller, env);
  return ["--stop", "--unwatch"].includes(first)
    ? stopWatching(caller, rest.trim().split(/\s+/), env)
    : startWatching(caller, first, env);
}

/** If the event is one of our slash commands, carries it out and gives what to show the person in place of a model's turn. */
export async function answerSlashCommand(visit: Visit): Promise<string | undefined> {
  const { payload } = visit.event;
  const name = /^(?:watch-hooks:)?mw-(status|send|watch)$/.exec(String(payload.command_name))?.[1];
  return name && carryOut(visit, name, String(payload.command_args ?? "")).catch(describeError);
}
