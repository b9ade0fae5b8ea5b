/** What a guard knows of the tool call before it. Most calls touch nobody else's files, and then no entry is read. */

import { oneLine } from "../../display.ts";
import type { HookEvent } from "../../hosts/host.ts";
import type { Visit } from "../../session/part.ts";
import { GUARD, post } from "../mailbox.ts";
import { personOf } from "../person.ts";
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

function isPerson({ session_id }: Entry): boolean {
  return personOf(session_id) !== undefined;
}

export function guardedCallOf(settings: Settings, { agent: acting, event, env }: Visit): GuardedCall {
  const read: { self?: Entry; roster?: Entry[] } = {};
  const roster = () => (read.roster ??= readRoster(settings));
  // A session is guarded against even before a hook has registered it.
  const unregistered = () => ({ session_id: acting.session_id, ...placeOf(event.cwd), last_heartbeat_epoch: 0 });
  const people = new Map<string, Entry[]>();
  /** Where to look for `agent`. A person who holds a claim has no entry, and gets a stand-in. */
  const holders = (agent: string): Entry[] => {
    const name = personOf(agent);
    if (name && !people.has(agent))
      people.set(agent, [{ session_id: agent, name, repo_key: "", last_heartbeat_epoch: 0 }]);
    return people.get(agent) ?? roster();
  };
  const guarded: GuardedCall = {
    settings,
    event,
    self: () => (read.self ??= readEntry(settings, acting.session_id) ?? unregistered()),
    sibling: (agent) => (agent === agentOf(guarded.self()) ? undefined : findAgent(holders(agent), agent)),
    nameOf: (session) => nameOf(agentOf(session), holders(agentOf(session))),
    describe: (session) =>
      isPerson(session)
        ? `${oneLine(session.name ?? "")}: a person`
        : describeSession(outlineOf(settings, session, roster()), guarded.self().repo_key),
    reach: (session) =>
      isPerson(session) && !guarded.self().name
        ? "ask your user"
        : sendLine(guarded.self(), session, [session, ...roster()], env),
    tell: (session, text) => void (isPerson(session) || post(settings, session.session_id, GUARD, text)),
  };
  return guarded;
}
