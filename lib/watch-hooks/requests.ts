/** What a session or a person can ask for, by a command or a slash command. Each request returns its report. */

import { findCaller } from "../agents/client.ts";
import { noteInJournal } from "../agents/journal.ts";
import { EVERYONE_NAME, personsName } from "../agents/names.ts";
import { currentFolder } from "../base/checkout.ts";
import { oneLine } from "../base/display.ts";
import { describeError, Failure } from "../base/errors.ts";
import { MAX_BODY_BYTES } from "../base/input.ts";
import { isSameProcess } from "../base/processes.ts";
import { post } from "./mailbox.ts";
import { agentOf, type Entry, idsOf } from "./registry.ts";
import { addressed, nameOf, placeOf, readRoster, sessionsAt, whoIsThere } from "./roster.ts";
import { readSettings, type Settings } from "./settings.ts";
import { isWatching, setWatching } from "./subscriptions.ts";
import { few } from "./wording.ts";

export interface Asker {
  settings: Settings;
  env: NodeJS.ProcessEnv;
  roster: Entry[];
  cwd: string;
  /** Absent for a person, and for a session that no hook has registered. */
  self: Entry | undefined;
  sessionId: string | undefined;
}

function isEveryone(to: string): boolean {
  return to.toLowerCase() === EVERYONE_NAME;
}

function namesOf(entries: Entry[], roster: Entry[]): string {
  const names = entries.map((entry) => nameOf(agentOf(entry), roster));
  return few(names, 20);
}

/** Who runs this command: the session that the host names, else the one that `as` names, else a person. */
export async function identify(as: string | undefined, env: NodeJS.ProcessEnv): Promise<Asker> {
  const [settings, cwd] = [readSettings(env), currentFolder()];
  const roster = readRoster(settings);
  const caller = await findCaller(env);
  const sessionId = caller?.sessionId || undefined;
  const self = roster.findLast((entry) =>
    sessionId ? idsOf(entry).includes(sessionId) : isSameProcess(entry.client_process ?? "", caller?.process ?? ""),
  );
  if (self || as === undefined) return { settings, env, roster, cwd, self, sessionId: self?.session_id ?? sessionId };

  const matches = addressed(roster, as, "act as");
  if (matches.length > 1) throw new Failure(`Cannot act as "${as}": it could be any of ${namesOf(matches, roster)}`);
  return { settings, env, roster, cwd, self: matches[0], sessionId: matches[0].session_id };
}

/** @throws {Failure} If the asker is no registered session. `action` completes "Cannot …". */
export function sessionOf({ self, sessionId, roster }: Asker, action: string): Entry {
  if (self) return self;
  const reason = sessionId
    ? `session ${sessionId} is not registered; install the hooks and restart it`
    : `this shell belongs to no session, so name one with --as; ${whoIsThere(roster)}`;
  throw new Failure(`Cannot ${action}: ${reason}`);
}

export function send({ settings, env, roster, cwd, self, sessionId }: Asker, to: string, text: string): string {
  if (text.trim() === "") throw new Failure("Cannot send an empty message");
  if (Buffer.byteLength(text) > MAX_BODY_BYTES)
    throw new Failure("Cannot send the message: it is over the 4 MiB limit");
  const isBroadcast = isEveryone(to);
  const place = self ?? placeOf(cwd);
  const matches = isBroadcast ? sessionsAt(place, roster) : addressed(roster, to, "send to");
  const recipients = matches.filter((entry) => entry.session_id !== sessionId);
  if (recipients.length === 0) {
    const reason = isBroadcast ? `no other session is in ${place.repo_key}` : "that is this session";
    throw new Failure(`Cannot send to "${to}": ${reason}; ${whoIsThere(roster)}`);
  }
  const from_name = self ? nameOf(agentOf(self), roster) : sessionId ? undefined : "a person's shell";
  const sender = {
    from: sessionId ?? "user",
    from_name,
    from_cwd: self?.cwd ?? cwd,
    wakes: isBroadcast ? false : undefined,
  };
  for (const [at, recipient] of recipients.entries()) {
    try {
      post(settings, recipient.session_id, sender, text);
    } catch (error) {
      if (at === 0) throw error;
      const [sent, unsent] = [recipients.slice(0, at), recipients.slice(at)].map((some) => namesOf(some, roster));
      throw new Failure(`Sent to ${sent}, but not to ${unsent}: ${describeError(error)}`);
    }
  }
  const team = place.repository ?? place.repo_key;
  const agent = self ? nameOf(agentOf(self), roster) : (sessionId?.slice(0, 8) ?? personsName(env));
  noteInJournal({ kind: "message", agent, text: `to ${namesOf(recipients, roster)}: ${oneLine(text, 300)}`, team });
  return `Sent to ${namesOf(recipients, roster)}. It arrives at the next prompt or tool call there${isBroadcast ? "" : ", and wakes an idle session"}.`;
}

export function watch(asker: Asker, to: string): string {
  const self = sessionOf(asker, "watch a session");
  const matches = isEveryone(to) ? sessionsAt(self, asker.roster) : addressed(asker.roster, to, "watch");
  const others = matches.filter((entry) => entry.session_id !== self.session_id);
  const reason = isEveryone(to) ? `no other session is in ${self.repo_key}` : "a session cannot watch itself";
  if (others.length === 0) throw new Failure(`Cannot watch "${to}": ${reason}`);
  const watched = others.filter((entry) => setWatching(asker.settings, self, entry, true));
  if (watched.length === 0) throw new Failure(`Cannot watch "${to}": it has just ended`);
  return `Watching ${namesOf(watched, asker.roster)}: you will hear when its summary changes or it ends.`;
}

export function stopWatching(asker: Asker, names: string[]): string {
  const self = sessionOf(asker, "stop watching");
  const matches = names.flatMap((to) => (isEveryone(to) ? asker.roster : addressed(asker.roster, to, "stop watching")));
  const watched = [...new Set(matches)].filter((entry) => isWatching(self, entry));
  for (const entry of watched) setWatching(asker.settings, self, entry, false);
  return watched.length > 0
    ? `Stopped watching ${namesOf(watched, asker.roster)}.`
    : `You were not watching "${few(names)}".`;
}

export function listWatched(asker: Asker): string {
  const self = sessionOf(asker, "list subscriptions");
  const lines = asker.roster
    .filter((entry) => isWatching(self, entry))
    .map((entry) => `${nameOf(agentOf(entry), asker.roster)}  ${oneLine(entry.summary ?? entry.cwd ?? "", 280)}`);
  return lines.join("\n") || "You are watching no session.";
}
