/** What a guard knows of the tool call before it. Most calls touch nobody else's files, and then the roster is not read. */

import type { Visit } from "../../agents/part.ts";
import { oneLine } from "../../base/display.ts";
import type { HookEvent } from "../../clients/host.ts";
import { GUARD, post } from "../../watch-hooks/mailbox.ts";
import { notesFor } from "../../watch-hooks/notes.ts";
import { personOf } from "../../watch-hooks/person.ts";
import { outlineOf } from "../../watch-hooks/profile.ts";
import { agentOf, type Entry, readEntry } from "../../watch-hooks/registry.ts";
import { hasLeft, nameOf, type Place, sendLine, siblingsOf } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import { withStated } from "../../watch-hooks/stated-summaries.ts";
import { describeSession } from "../../watch-hooks/wording.ts";
import { type Editor, isBehind, NOBODY, readInventory, type Work } from "./inventory.ts";

export interface GuardedCall {
  settings: Settings;
  event: HookEvent;
  /** Whether what only running the call would tell counts against it. */
  isWary: boolean;
  /** The session that acts. */
  self(): Entry;
  /** The entry of `agent`, if that is a live session other than the one that acts, or a person with a claim. */
  sibling(agent: string): Entry | undefined;
  /** As `sibling`, and to a subagent also another of its session that is still running. */
  holderOf(editor: Editor): Entry | undefined;
  siblingsAt(isWanted: (root: string) => boolean): Entry[];
  hasCompany(): boolean;
  /** Whether the inventory at `place` may have a holder's work. It costs no look at git. */
  mayHoldWork(place: Place): boolean;
  /** The files that `isWanted` picks and that are uncommitted now. */
  workAt(place: Place, isWanted: (work: Work) => boolean): Work[];
  nameOf(session: Entry): string;
  describe(session: Entry): string;
  /** The command line that sends `session` a message. */
  reach(session: Entry): string;
  tell(session: Entry, text: string): void;
}

interface Setting {
  self: Entry;
  /** Who is there. Only their ids, names and places can be relied on. */
  present: Entry[];
  workAt: GuardedCall["workAt"];
}

export function guardedCallOf(settings: Settings, visit: Visit, { self, present, workAt }: Setting): GuardedCall {
  const { event, env } = visit;
  const others = new Map(
    present.filter((entry) => agentOf(entry) !== agentOf(self)).map((entry) => [agentOf(entry), entry]),
  );
  /** A person or a subagent has no entry, so one is made up, with this description. */
  const standIns = new Map<Entry, string>();
  const standIn = (id: string, name: string, description: string): Entry => {
    const entry = [...standIns.keys()].find(({ session_id }) => session_id === id) ?? {
      session_id: id,
      name,
      repo_key: "",
      last_heartbeat_epoch: 0,
    };
    standIns.set(entry, description);
    return entry;
  };
  const inFull = (session: Entry) =>
    withStated(settings, [readEntry(settings, session.session_id) ?? session])[0] ?? session;
  const liveness = new Map<Entry, boolean>();
  const isLive = (entry: Entry) => {
    if (!liveness.has(entry)) liveness.set(entry, !hasLeft(settings, inFull(entry)));
    return liveness.get(entry);
  };

  const guarded: GuardedCall = {
    settings,
    event,
    isWary: settings.guard === "block",
    self: () => self,
    sibling(agent) {
      const [person, entry] = [personOf(agent), others.get(agent)];
      if (person) return standIn(agent, person, "a person");
      return entry && isLive(entry) ? entry : undefined;
    },
    holderOf({ agent, subagent }) {
      if (agent !== agentOf(self)) return guarded.sibling(agent);
      const isPeer =
        subagent && event.subagent && subagent !== event.subagent && notesFor(visit).subagents.includes(subagent);
      return isPeer
        ? standIn(`subagent:${subagent}`, `subagent ${subagent}`, "of your own session, and still running")
        : undefined;
    },
    siblingsAt: (isWanted) => [...others.values()].filter((entry) => isWanted(entry.repo_key) && isLive(entry)),
    hasCompany: () => siblingsOf(self, present).length > 0,
    mayHoldWork(place) {
      const inventory = readInventory(settings, place);
      return (
        isBehind(inventory) ||
        inventory.files.some(({ editors }) =>
          editors.some((editor) => editor.agent !== NOBODY && guarded.holderOf(editor)),
        )
      );
    },
    workAt,
    nameOf: (session) => nameOf(agentOf(session), [session, ...present]),
    describe: (session) =>
      standIns.has(session)
        ? `${oneLine(session.name ?? "")}: ${standIns.get(session)}`
        : describeSession(outlineOf(settings, inFull(session), present), self.repo_key),
    reach(session) {
      if (standIns.has(session) && !personOf(session.session_id)) return "tell the agent that started you both";
      return standIns.has(session) && !self.name
        ? "ask your user"
        : sendLine(self, session, [session, ...present], env);
    },
    tell: (session, text) => void (standIns.has(session) || post(settings, session.session_id, GUARD, text)),
  };
  return guarded;
}
