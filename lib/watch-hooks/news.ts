/** Tells a session who came, who left and what they sent, each thing once. */

import { type News, type Offer, speakerFor, URGENCY, type Visit } from "../agents/part.ts";
import { notifyDesktop } from "../base/desktop.ts";
import { counted } from "../base/display.ts";
import { printDiagnostic } from "../base/output.ts";
import { timestamp } from "../base/time.ts";
import { offerMail } from "./delivery.ts";
import { listMail } from "./mailbox.ts";
import { outlineOf, type Profile, profilesOf } from "./profile.ts";
import { agentOf, type Entry, idsOf, listEntries, readEntry, updateEntry } from "./registry.ts";
import { nameOf, siblingsOf } from "./roster.ts";
import { PART_NAME, type Settings } from "./settings.ts";
import { collisionNotice, commandGuide, describeArrivals, describeSession, few, tagFor, toolGuide } from "./wording.ts";

const MAX_DESCRIBED = 12;

function csvOf(siblings: Entry[]): string {
  return siblings.map(agentOf).sort().join(",");
}

async function raiseAlarm(settings: Settings, self: Entry, siblings: Profile[], env: NodeJS.ProcessEnv): Promise<void> {
  const sharing = siblings.filter(({ entry }) => entry.repo_key === self.repo_key);
  if (sharing.length === 0) return;
  const headline = `${counted(sharing.length, "other agent session")} in ${self.repo_key}`;
  const descriptions = sharing.slice(0, MAX_DESCRIBED).map((profile) => describeSession(profile, self.repo_key));
  printDiagnostic([`=== ${speakerFor(self, PART_NAME)}: ${headline} ===`, ...descriptions].join("\n"));
  // Under the front door, agents that share a checkout are the usual thing, and no cause for a pop-up.
  if (!settings.isQuiet && !self.name) await notifyDesktop("Agents share a checkout", headline, env);
}

async function offerRoster(
  settings: Settings,
  visit: Visit,
  self: Entry,
  roster: Entry[],
  room: number,
): Promise<Offer | undefined> {
  const { event, env } = visit;
  const isStart = event.moment === "start";
  const siblings = siblingsOf(self, roster);
  const known = self.known_others_csv?.split(",").filter(Boolean) ?? [];
  // Those who share the checkout matter most, so they are the last to be cut.
  const joined = siblings
    .filter((entry) => !known.includes(agentOf(entry)))
    .sort((a, b) => Number(b.repo_key === self.repo_key) - Number(a.repo_key === self.repo_key));
  const left = known.filter((agent) => !siblings.some((entry) => agentOf(entry) === agent));
  // A name outlives its entry only among those that have ended.
  const everyone = left.length > 0 && self.name ? [...roster, ...listEntries(settings, "ended").entries] : roster;
  const profiles = await profilesOf(settings, joined.slice(0, MAX_DESCRIBED), roster, visit.log);
  const needsGuide = !self.knows_commands && siblings.length > 0;
  const context = [
    joined.length > 0 && describeArrivals(self, profiles, joined.length, isStart),
    left.length > 0 &&
      `${tagFor(self)} Left this repository: ${few(
        left.map((agent) => nameOf(agent, everyone)),
        MAX_DESCRIBED,
      )}.`,
    needsGuide && (event.host.hasOnlyTools ? toolGuide(self) : commandGuide(self, roster, env)),
  ]
    .filter(Boolean)
    .join("\n");
  if (!context || Buffer.byteLength(context) > room) return undefined;

  // After `/clear` or compaction the model needs the roster again, but the person does not.
  const isArrival = isStart && siblings.length > 0 && !["clear", "compact"].includes(event.cause);
  const outlines = isArrival ? siblings.map((entry) => outlineOf(settings, entry, roster)) : [];
  const you = self.name ? `you are ${self.name}; ` : "";
  return {
    context,
    notice: isArrival ? `${speakerFor(self, PART_NAME)}: ${you}${collisionNotice(outlines, self.repo_key)}` : undefined,
    async commit() {
      const told = { known_others_csv: csvOf(siblings), known_others_at: timestamp() };
      updateEntry(settings, self.session_id, () => ({ ...told, knows_commands: self.knows_commands || needsGuide }));
      await raiseAlarm(settings, self, outlines, env);
    },
  };
}

/** Whatever may be new to `self`. With nothing new, it takes no lock and writes nothing. */
export function newsFor(
  settings: Settings,
  visit: Visit,
  self: Entry,
  present: Entry[],
  roster: () => Entry[],
): News[] {
  const siblings = siblingsOf(self, present);
  const hasChanged = csvOf(siblings) !== (self.known_others_csv ?? "") || (siblings.length > 0 && !self.knows_commands);
  // Mail waits for the first prompt, since a session that starts may be closed before its model reads anything.
  const hasMail = visit.event.moment !== "start" && listMail(settings, idsOf(self)).length > 0;
  // Parallel tool calls fire hooks together. One of them tells the news, and looks again once it has the lock.
  const rosterNews: News = {
    // Alone, watch-hooks says who is there before it gives their mail.
    urgency: self.name ? URGENCY.roster : URGENCY.ask,
    offer(room) {
      visit.lock();
      return offerRoster(settings, visit, readEntry(settings, self.session_id) ?? self, roster(), room);
    },
  };
  const mailNews: News = {
    urgency: URGENCY.mail,
    offer(budget) {
      visit.lock();
      return offerMail(settings, { self, paths: listMail(settings, idsOf(self)), roster: present, budget });
    },
  };
  return [...(hasChanged ? [rosterNews] : []), ...(hasMail ? [mailNews] : [])];
}
