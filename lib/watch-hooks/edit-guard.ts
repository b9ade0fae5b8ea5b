/** Pauses the first edit of a file that holds a live sibling's uncommitted work, or that a sibling has claimed. */
import { oneLine } from "../display.ts";
import type { HookEvent } from "../hosts/event.ts";
import { formatAge } from "../time.ts";
import { describeClaim } from "./claims.ts";
import { settle, type Target, targetsOf, unsettledEdits } from "./edits.ts";
import { covers } from "./glob.ts";
import { type Pause, readClaims, readRecord, updateRecord } from "./ledger.ts";
import { GUARD, post } from "./mailbox.ts";
import { outlineOf } from "./profile.ts";
import { agentOf, type Entry } from "./registry.ts";
import { isRetry, momentOf } from "./retry.ts";
import { findAgent, nameOf, readRoster } from "./roster.ts";
import { attempt, type Settings } from "./settings.ts";
import { describeSession, fencedSessions, few, invocation } from "./wording.ts";

/** One sibling's stake in one file. */
interface Obstacle {
  target: Target;
  holder: Entry;
  /** What the holder did, such as `edited a.ts 3m ago`. */
  stake: string;
  /** The times that this agent was already stopped for it. */
  pauses: Pause[];
}

async function findObstacles(
  settings: Settings,
  target: Target,
  agent: string,
  roster: () => Entry[],
): Promise<Obstacle[]> {
  const { ledger, place, path } = target;
  const isSibling = (other: { agent: string }) => other.agent !== agent && findAgent(roster(), other.agent);
  const record = readRecord(ledger, path);
  const claims = (attempt(settings, () => readClaims(ledger)) ?? []).filter(
    (claim) => claim.agent !== agent && covers(claim.glob, path) && isSibling(claim),
  );
  const edits = await settle(ledger, place, unsettledEdits([record], place.repo_key).filter(isSibling));

  const holders = new Set([...edits, ...claims].map((stake) => stake.agent));
  const latest = holders.size > 0 ? readRecord(ledger, path) : record;
  return [...holders].flatMap((holderId) => {
    const holder = findAgent(roster(), holderId);
    const edit = edits.find((other) => other.agent === holderId);
    const claim = claims.find((other) => other.agent === holderId);
    const stakes = [
      edit && `edited ${oneLine(path)} ${formatAge(Date.now() - edit.at)} ago, not yet committed`,
      claim && `claimed ${describeClaim(claim)}, which covers ${oneLine(path)}`,
    ];
    const pauses = latest.pauses.filter(
      // A pause from before the claim was made said nothing of it.
      (pause) =>
        pause.agent === agent &&
        pause.holder === holderId &&
        pause.root === place.repo_key &&
        pause.at >= (claim?.at ?? 0),
    );
    return holder ? [{ target, holder, stake: stakes.filter(Boolean).join("; "), pauses }] : [];
  });
}

function notePause({ target, holder }: Obstacle, agent: string, event: HookEvent, isPassed: boolean): void {
  const pause = {
    agent,
    holder: agentOf(holder),
    root: target.place.repo_key,
    is_passed: isPassed,
    ...momentOf(event),
  };
  const isReplaced = (other: Pause) =>
    other.agent === agent &&
    other.holder === pause.holder &&
    other.root === pause.root &&
    other.subagent === pause.subagent;
  updateRecord(target.ledger, target.path, ({ pauses }) => ({
    pauses: [...pauses.filter((other) => !isReplaced(other)), pause],
  }));
}

function byHolder(obstacles: Obstacle[]): [Entry, Obstacle[]][] {
  return [...new Set(obstacles.map(({ holder }) => holder))].map((holder) => [
    holder,
    obstacles.filter((other) => other.holder === holder),
  ]);
}

function refusalOf(
  settings: Settings,
  obstacles: Obstacle[],
  self: Entry,
  roster: Entry[],
  env: NodeJS.ProcessEnv,
): string {
  const descriptions = byHolder(obstacles).map(([holder, own]) => {
    const stakes = own.slice(0, 5).map(({ stake }) => `  ${stake}`);
    const rest = own.length > 5 ? [`  also ${few(own.slice(5).map(({ target }) => target.path))}`] : [];
    return [describeSession(outlineOf(settings, holder, roster), self.repo_key), ...stakes, ...rest].join("\n");
  });
  const [name] = obstacles.map(({ holder }) => nameOf(agentOf(holder), roster));
  return [
    "[watch-hooks] This edit was not made: another live session is working on that file.",
    fencedSessions(descriptions),
    `To reach it: ${invocation(env)} send ${name} 'TEXT'`,
    settings.guard === "block"
      ? "No retry will pass until that work is committed or the claim is released. Work on something else meanwhile."
      : "If you still need the change, read the file again, keep that session's work, and retry. The retry goes through, and that session is told.",
  ].join("\n");
}

function reportGoingAhead(settings: Settings, obstacles: Obstacle[], self: Entry, roster: Entry[]): void {
  for (const [holder, own] of byHolder(obstacles)) {
    const files = few(own.map(({ target }) => target.path));
    const [ownName, holderName] = [self, holder].map((entry) => nameOf(agentOf(entry), roster));
    post(
      settings,
      holder.session_id,
      GUARD,
      `Session ${ownName} is editing ${files}, which you have changed or claimed. Read it again before your next edit.`,
    );
    if (settings.guard !== "notify") continue;
    post(
      settings,
      self.session_id,
      GUARD,
      `Session ${holderName} also works on what you just edited: it ${few(own.map(({ stake }) => stake))}. It has been told.`,
    );
  }
}

/** The reason to deny the edit in `event`, if there is one. When a paused edit goes through, the holder is told. */
export async function guardEdit(
  settings: Settings,
  event: HookEvent,
  self: Entry,
  env: NodeJS.ProcessEnv,
): Promise<string | undefined> {
  const agent = agentOf(self);
  let listed: Entry[] | undefined;
  const roster = () => (listed ??= readRoster(settings));
  const found: Obstacle[] = [];
  for (const target of targetsOf(settings, event))
    found.push(...(await findObstacles(settings, target, agent, roster)));
  if (found.length > 0 && settings.guard === "block") return refusalOf(settings, found, self, roster(), env);

  const obstacles = found.filter(({ pauses }) => !pauses.some(({ is_passed }) => is_passed));
  if (obstacles.length === 0) return undefined;
  // A reason that went to one subagent was not read by its parent, nor by another.
  const denialOf = ({ pauses }: Obstacle) => pauses.find(({ subagent }) => subagent === (event.payload.agent_id ?? ""));
  const isUnread = (obstacle: Obstacle) => {
    const denial = denialOf(obstacle);
    return !denial || !isRetry(event, denial);
  };
  if (settings.guard === "pause" && obstacles.some(isUnread)) {
    for (const obstacle of obstacles.filter((other) => !denialOf(other)))
      attempt(settings, () => notePause(obstacle, agent, event, false));
    return refusalOf(settings, obstacles, self, roster(), env);
  }
  reportGoingAhead(settings, obstacles, self, roster());
  for (const obstacle of obstacles) notePause(obstacle, agent, event, true);
  return undefined;
}
