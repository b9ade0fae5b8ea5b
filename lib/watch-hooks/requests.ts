/** What a session or a person can ask for, by a command or a slash command. Each request returns its report. */

import type { Caller } from "../agents/client.ts";
import { noteInJournal } from "../agents/journal.ts";
import { EVERYONE_NAME, resolveName } from "../agents/names.ts";
import type { Visit } from "../agents/part.ts";
import { teamOf } from "../agents/place.ts";
import { type Agent, isGone, sessionIdsOf } from "../agents/record.ts";
import { currentFolder } from "../base/checkout.ts";
import { few, oneLine } from "../base/display.ts";
import { describeError, Failure } from "../base/errors.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";
import { leaveMessage } from "./mailbox.ts";
import { changeWatchers, labelOf, readRoster, type Session, siblingsOf, watchersOf } from "./roster.ts";
import { setSummary } from "./summary.ts";

function isEveryone(to: string): boolean {
  return to.toLowerCase() === EVERYONE_NAME;
}

function labelsOf(sessions: Session[]): string {
  return few(sessions.map(labelOf), 20);
}

/** A refusal that lists who is there. */
function cannot(what: string): Failure {
  const lines = readRoster().map((session) => `\n  ${labelOf(session)}  ${oneLine(session.cwd)}`);
  return new Failure(`Cannot ${what}; ${lines.length > 0 ? `these are running:${lines.join("")}` : "none is running"}`);
}

/** @throws {Failure} If the caller is no live agent. `action` completes "Cannot …". */
function agentBehind({ agent, shell }: Caller, action: string): Agent {
  if (agent && !isGone(agent)) return agent;
  if (!shell) throw cannot(`${action}: this shell belongs to no session, so name one with --as`);
  throw new Failure(`Cannot ${action}: session ${shell.sessionId} is not registered; install the hooks and restart it`);
}

/** The sessions other than the caller's that `to` stands for: the siblings, the one with that name or id, or all whose id starts so. */
function othersNamed({ agent, shell, place }: Caller, sessions: Session[], to: string, action: string): Session[] {
  const word = to.trim().toLowerCase();
  const ids = word ? resolveName(word, place, 1).map(({ id }) => id) : [];
  const reached = sessions.filter((one) =>
    one.agent ? ids.includes(one.id) : word && one.id.toLowerCase().startsWith(word),
  );
  const exact = reached.filter(({ session_id, name }) => [session_id.toLowerCase(), name].includes(word));
  const matches = isEveryone(to) ? siblingsOf(place, sessions) : exact.length > 0 ? exact : reached;
  const others = matches.filter(({ id }) => id !== (agent?.id ?? shell?.sessionId));
  if (others.length > 0) return others;
  const reason = matches.length > 0 ? "that is this session itself" : "no such session";
  throw cannot(`${action} "${oneLine(to)}": ${isEveryone(to) ? `no other session is in ${place.root}` : reason}`);
}

export function sendToSessions(caller: Caller, to: string, text: string): string {
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  if (Buffer.byteLength(text) > MAX_BODY_BYTES)
    throw new Failure("Cannot send the message: it is over the 4 MiB limit");
  const [{ name, agent, shell, place }, sessions] = [caller, readRoster()];
  const recipients = othersNamed(caller, sessions, to, "send to");
  const self = sessions.find(({ id }) => id === agent?.id);
  const sessionId = agent?.session_id ?? shell?.sessionId;
  const sender = {
    from: sessionId || "user",
    from_name: self ? labelOf(self) : sessionId ? undefined : "a person's shell",
    from_cwd: agent?.cwd ?? currentFolder(),
    wakes: isEveryone(to) ? false : undefined,
  };
  for (const [at, recipient] of recipients.entries()) {
    try {
      leaveMessage(recipient.session_id, sender, text);
    } catch (error) {
      const [reached, missed] = [labelsOf(recipients.slice(0, at)), labelsOf(recipients.slice(at))];
      throw reached ? new Failure(`Sent to ${reached}, but not to ${missed}: ${describeError(error)}`) : error;
    }
  }
  const names = recipients.map((recipient) => recipient.name);
  noteInJournal({ kind: "message", agent: name, text: `to ${few(names, 20)}: ${text}`, team: teamOf(place) });
  return `Sent to ${labelsOf(recipients)}. It arrives at the next prompt or tool call there${isEveryone(to) ? "" : ", and wakes an idle session"}.`;
}

export function stateSummary(caller: Caller, text: string): string {
  if (text.trim() === "") throw new Failure("Cannot set an empty summary");
  return `Siblings now see: ${setSummary(agentBehind(caller, "set a summary").id, text)}`;
}

function watchedBy(watcher: Agent, sessions: Session[]): Session[] {
  return sessions.filter(({ session_id }) => watchersOf(session_id).some((id) => sessionIdsOf(watcher).includes(id)));
}

export function startWatching(caller: Caller, to: string): string {
  const self = agentBehind(caller, "watch a session");
  const others = othersNamed(caller, readRoster(), to, "watch");
  const watched = others.filter(({ session_id }) => changeWatchers(session_id, sessionIdsOf(self), [self.session_id]));
  if (watched.length === 0) throw new Failure(`Cannot watch "${to}": it has just ended`);
  return `Watching ${labelsOf(watched)}: you will hear when its summary changes or it ends.`;
}

export function stopWatching(caller: Caller, names: string[]): string {
  const [self, sessions] = [agentBehind(caller, "stop watching"), readRoster()];
  const matches = names.flatMap((to) =>
    isEveryone(to) ? sessions : othersNamed(caller, sessions, to, "stop watching"),
  );
  const watched = watchedBy(self, [...new Set(matches)]);
  for (const { session_id } of watched) changeWatchers(session_id, sessionIdsOf(self), []);
  return watched.length > 0 ? `Stopped watching ${labelsOf(watched)}.` : `You were not watching "${few(names)}".`;
}

export function listWatched(caller: Caller): string {
  const watched = watchedBy(agentBehind(caller, "list subscriptions"), readRoster());
  const lines = watched.map((session) => `${labelOf(session)}  ${oneLine(session.doing ?? session.cwd, 280)}`);
  return lines.join("\n") || "You are watching no session.";
}

/** Carries out Claude Code's `/mw-status`, `/mw-send` or `/mw-watch`, and gives what to show the person in place of a model's turn. */
export async function answerSlashCommand({ agent, event: { payload }, env, log }: Visit): Promise<string | undefined> {
  const name = /^(?:watch-hooks:)?mw-(status|send|watch)$/.exec(String(payload.command_name))?.[1];
  const [, first = "", rest = ""] = /^\s*(\S*)\s?(.*)/s.exec(String(payload.command_args ?? "")) ?? [];
  const caller = { name: agent.name, agent, place: agent };
  if (!name) return undefined;
  if (name === "status") return (await import("./status.ts")).sessionsText(agent.id, env, log);
  if (name === "send") return rest ? sendToSessions(caller, first, rest) : "Usage: /mw-send <session|all> <message>";
  if (first === "" || first === "--list") return listWatched(caller);
  if (first === "--stop" || first === "--unwatch") return stopWatching(caller, rest.trim().split(/\s+/));
  return startWatching(caller, first);
}
