/** What a guard knows of the tool call before it. Most calls touch nobody else's files, and then no entry is read. */
import type { HookEvent } from "../../hosts/host.ts";
import type { Visit } from "../../session/part.ts";
import { GUARD, post } from "../mailbox.ts";
import { outlineOf } from "../profile.ts";
import { agentOf, type Entry, readEntry } from "../registry.ts";
import { findAgent, nameOf, placeOf, readRoster, sendLine } from "../roster.ts";
import type { Settings } from "../settings.ts";
import { describeSession } from "../wording.ts";

export interface GuardedCall {
  settings: Settings;
  event: HookEvent;
  /** The session that acts. */
  self(): Entry;
  /** The entry of `agent`, if that is a live session other than the one that acts. */
  sibling(agent: string): Entry | undefined;
  nameOf(session: Entry): string;
  describe(session: Entry): string;
  /** The command line that sends `session` a message. */
  reach(session: Entry): string;
  tell(session: Entry, text: string): void;
}

export function guardedCallOf(settings: Settings, { agent: acting, event, env }: Visit): GuardedCall {
  const read: { self?: Entry; roster?: Entry[] } = {};
  const roster = () => (read.roster ??= readRoster(settings));
  // A session is guarded against even before a hook has registered it.
  const unregistered = () => ({ session_id: acting.session_id, ...placeOf(event.cwd), last_heartbeat_epoch: 0 });
  const guarded: GuardedCall = {
    settings,
    event,
    self: () => (read.self ??= readEntry(settings, acting.session_id) ?? unregistered()),
    sibling: (agent) => (agent === agentOf(guarded.self()) ? undefined : findAgent(roster(), agent)),
    nameOf: (session) => nameOf(agentOf(session), roster()),
    describe: (session) => describeSession(outlineOf(settings, session, roster()), guarded.self().repo_key),
    reach: (session) => sendLine(guarded.self(), session, roster(), env),
    tell: (session, text) => post(settings, session.session_id, GUARD, text),
  };
  return guarded;
}
