/** Tells a session who came, who left and what they sent, each thing once. */
import { notifyDesktop } from "../desktop.ts";
import { counted } from "../display.ts";
import type { HookEvent } from "../hosts/event.ts";
import { answerHost } from "../hosts/hook.ts";
import { CONTEXT_BYTES } from "../hosts/host.ts";
import { tryLock } from "../lock.ts";
import { printDiagnostic } from "../output.ts";
import { timestamp } from "../time.ts";
import { deliverMail } from "./delivery.ts";
import { listMail } from "./mailbox.ts";
import { outlineOf, type Profile, profilesOf } from "./profile.ts";
import { agentOf, type Entry, idsOf, readEntry, updateEntry } from "./registry.ts";
import { nameOf, readRoster, siblingsOf } from "./roster.ts";
import { log, type Settings } from "./settings.ts";
import { lockPath } from "./state-locks.ts";
import { collisionNotice, commandGuide, describeSession, fencedSessions, few } from "./wording.ts";

const MAX_DESCRIBED = 12;

function csvOf(siblings: Entry[]): string {
  return siblings.map(agentOf).sort().join(",");
}

async function rosterNews(settings: Settings, self: Entry, roster: Entry[], isStart: boolean): Promise<string[]> {
  const siblings = siblingsOf(self, roster);
  const known = self.known_others_csv?.split(",").filter(Boolean) ?? [];
  // Those who share the checkout matter most, so they are the last to be cut.
  const joined = siblings
    .filter((entry) => !known.includes(agentOf(entry)))
    .sort((a, b) => Number(b.repo_key === self.repo_key) - Number(a.repo_key === self.repo_key));
  const left = known.filter((agent) => !siblings.some((entry) => agentOf(entry) === agent));
  const report = (problem: string) => log(settings, problem);
  const profiles = await profilesOf(settings, joined.slice(0, MAX_DESCRIBED), roster, report);
  const descriptions = profiles.map((profile) => describeSession(profile, self.repo_key));

  const heading = `${counted(joined.length, "other agent session")} ${isStart ? "at work in" : "joined"} this repository:`;
  const arrivals = `[watch-hooks] ${heading}\n${fencedSessions(descriptions, joined.length)}`;
  const leftNames = left.map((agent) => nameOf(agent, roster));
  const departures = `[watch-hooks] Left this repository: ${few(leftNames, MAX_DESCRIBED)}.`;
  return [...(joined.length > 0 ? [arrivals] : []), ...(left.length > 0 ? [departures] : [])];
}

async function raiseAlarm(settings: Settings, self: Entry, siblings: Profile[], env: NodeJS.ProcessEnv): Promise<void> {
  const sharing = siblings.filter(({ entry }) => entry.repo_key === self.repo_key);
  if (sharing.length === 0) return;
  const headline = `${counted(sharing.length, "other agent session")} in ${self.repo_key}`;
  const descriptions = sharing.slice(0, MAX_DESCRIBED).map((profile) => describeSession(profile, self.repo_key));
  printDiagnostic([`=== watch-hooks: ${headline} ===`, ...descriptions].join("\n"));
  if (!settings.isQuiet) await notifyDesktop("Agents share a checkout", headline, env);
}

async function announce(settings: Settings, event: HookEvent, self: Entry, env: NodeJS.ProcessEnv): Promise<void> {
  const isStart = event.moment === "start";
  const roster = readRoster(settings);
  const siblings = siblingsOf(self, roster);
  // Mail waits for the first prompt, since a session that starts may be closed before its model reads anything.
  const paths = isStart ? [] : listMail(settings, idsOf(self));
  const needsGuide = !self.knows_commands && siblings.length > 0;
  const guide = needsGuide ? [commandGuide(nameOf(agentOf(self), roster), env)] : [];
  const news = [...(await rosterNews(settings, self, roster, isStart)), ...guide];

  // After `/clear` or compaction the model needs the roster again, but the person does not.
  const isArrival = isStart && siblings.length > 0 && !["clear", "compact"].includes(event.payload.source ?? "");
  const outlines = isArrival ? siblings.map((entry) => outlineOf(settings, entry, roster)) : [];
  const notice = isArrival ? `watch-hooks: ${collisionNotice(outlines, self.repo_key)}` : undefined;
  const budget = CONTEXT_BYTES - Buffer.byteLength(news.join("\n"));
  deliverMail(settings, { self, paths, roster, budget }, (mail) =>
    answerHost(event, { context: [...news, ...mail].join("\n"), notice }),
  );

  if (news.length > 0 || csvOf(siblings) !== (self.known_others_csv ?? "")) {
    const told = { known_others_csv: csvOf(siblings), known_others_at: timestamp() };
    updateEntry(settings, self.session_id, () => ({ ...told, knows_commands: self.knows_commands || needsGuide }));
  }
  await raiseAlarm(settings, self, outlines, env);
}

/** Answers the host with whatever is new to `self`. With nothing new, it takes no lock and writes nothing. */
export async function tellNews(
  settings: Settings,
  event: HookEvent,
  self: Entry,
  roster: Entry[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const hasChanged = csvOf(siblingsOf(self, roster)) !== (self.known_others_csv ?? "");
  if (!hasChanged && listMail(settings, idsOf(self)).length === 0) return;
  // Parallel tool calls fire hooks together. One of them tells the news, and looks again once it has the lock.
  const lock = tryLock(lockPath(settings, `news-${agentOf(self)}`));
  if (!lock) return;
  try {
    await announce(settings, event, readEntry(settings, self.session_id) ?? self, env);
  } finally {
    lock.release();
  }
}
