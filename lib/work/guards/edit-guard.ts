/** Pauses the first edit of a file that holds a live sibling's uncommitted work, or that a sibling has claimed. */

import { statSync } from "node:fs";
import { logProblem } from "../../agents/home.ts";
import { tag } from "../../agents/part.ts";
import { type Place, teamOf } from "../../agents/place.ts";
import { fencedList, few, oneLine } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { covers } from "../../base/glob.ts";
import { memoized } from "../../base/memo.ts";
import { formatAge, MINUTE, pause, SECOND } from "../../base/time.ts";
import type { HookEvent } from "../../clients/host.ts";
import { type Claim, describeClaim, listClaims } from "../../locks/list.ts";
import { type Targets, targetsOf } from "../versions/calls.ts";
import { type Pause, readPresent, updatePresent } from "../versions/present.ts";
import type { GuardedCall, Holder } from "./call.ts";

const MAX_STAKES_SHOWN = 5;

/** Hosts write the transcript a moment after they start the hook. */
const FLUSH_MS = SECOND;
/** With no transcript to go by, calls closer than this to the denial are taken for its batch. */
const BATCH_MS = 2 * SECOND;
/** Whatever the transcript seems to say, no agent is held up for longer. */
const LONGEST_BATCH_MS = 2 * MINUTE;

type Denial = Pick<Pause, "at" | "subagent" | "turn" | "call" | "transcript_bytes">;

/** Where the conversation stands at `event`. */
function positionOf({ subagent, turn, tool, transcript }: HookEvent): Denial {
  const transcript_bytes = statSync(transcript, { throwIfNoEntry: false })?.size ?? 0;
  return { at: Date.now(), subagent, turn, call: tool?.id ?? "", transcript_bytes };
}

/**
 * Whether the model wrote the call in `event` after it had read the reason for `denial`. No payload says which model
 * response a call came from, so the transcript has to.
 */
async function isRetry(event: HookEvent, denial: Denial): Promise<boolean> {
  const now = positionOf(event);
  if (now.call !== "" && now.call === denial.call) return false;
  if (now.turn !== denial.turn || Math.abs(now.at - denial.at) > LONGEST_BATCH_MS) return true;
  let verdict = await event.host.hasAnswered?.(event, denial);
  while (
    verdict === undefined &&
    event.host.hasAnswered &&
    now.transcript_bytes > 0 &&
    Date.now() - now.at < FLUSH_MS
  ) {
    pause(25);
    verdict = await event.host.hasAnswered?.(event, denial);
  }
  return verdict ?? Math.abs(now.at - denial.at) > BATCH_MS;
}

/** One sibling's stake in one file. */
interface Obstacle {
  place: Place;
  path: string;
  holder: Holder;
  /** What the holder did, such as `edited a.ts 3m ago`. */
  stake: string;
  /** The times that the acting session was already stopped for it. */
  pauses: Pause[];
}

function isPauseFor({ agent }: GuardedCall, path: string, holder: Holder, pause: Pause): boolean {
  return pause.path === path && pause.agent === agent.id && pause.holder === holder.id;
}

function findObstacles(guarded: GuardedCall, { place, paths }: Targets): Obstacle[] {
  const allClaims = attempt(logProblem, () => listClaims(teamOf(place))) ?? [];
  const person = memoized((name: string): Holder => ({ id: name, name }));
  const claimant = ({ owner }: Claim) => (owner.is_agent ? guarded.sibling(owner.id) : person(owner.name));
  const wanted = new Set(paths);
  const held = guarded.workAt(place, ({ path, authors }) => wanted.has(path) && authors.some(guarded.holderOf));
  const authorsOf = new Map(held.map(({ path, authors }) => [path, authors]));
  let pauses: Pause[] | undefined;

  return [...wanted].flatMap((path) => {
    const claims = allClaims.filter(({ glob }) => covers(glob, path));
    const authors = authorsOf.get(path) ?? [];
    const holders = new Set([...authors.map(guarded.holderOf), ...claims.map(claimant)]);
    return [...holders].flatMap((holder) => {
      if (!holder) return [];
      const edit = authors.findLast((author) => guarded.holderOf(author) === holder);
      const claim = claims.find((one) => claimant(one) === holder);
      const stakes = [
        edit && `edited ${oneLine(path)} ${formatAge(Date.now() - edit.at)} ago, not yet committed`,
        claim && `claimed ${describeClaim(claim)}, which covers ${oneLine(path)}`,
      ];
      // A pause from before the claim was made said nothing of it.
      const counts = (pause: Pause) =>
        isPauseFor(guarded, path, holder, pause) && (pause.at >= (claim?.at ?? 0) || (claim?.at ?? 0) > Date.now());
      pauses ??= readPresent(place).pauses;
      return { place, path, holder, stake: stakes.filter(Boolean).join("; "), pauses: pauses.filter(counts) };
    });
  });
}

function notePauses(guarded: GuardedCall, obstacles: Obstacle[], isPassed: boolean): void {
  const position = { agent: guarded.agent.id, ...positionOf(guarded.event), is_passed: isPassed };
  for (const place of new Set(obstacles.map((obstacle) => obstacle.place))) {
    const here = obstacles.filter((obstacle) => obstacle.place === place);
    const isReplaced = (pause: Pause) =>
      pause.subagent === position.subagent && here.some(({ path, holder }) => isPauseFor(guarded, path, holder, pause));
    updatePresent(place, (present) => {
      const pauses = here.map(({ path, holder }) => ({ ...position, path, holder: holder.id }));
      present.pauses = [...present.pauses.filter((pause) => !isReplaced(pause)), ...pauses];
    });
  }
}

function byHolder(obstacles: Obstacle[]): { holder: Holder; stakes: string[]; paths: string[] }[] {
  return [...new Set(obstacles.map(({ holder }) => holder))].map((holder) => {
    const own = obstacles.filter((other) => other.holder === holder);
    return { holder, stakes: own.map(({ stake }) => stake), paths: own.map(({ path }) => path) };
  });
}

function refusalOf(guarded: GuardedCall, obstacles: Obstacle[]): string {
  const descriptions = byHolder(obstacles).map(({ holder, stakes, paths }) => {
    const rest = paths.length > MAX_STAKES_SHOWN ? [`also ${few(paths.slice(MAX_STAKES_SHOWN))}`] : [];
    return [guarded.describe(holder), ...stakes.slice(0, MAX_STAKES_SHOWN), ...rest].join("\n  ");
  });
  return [
    `${tag()} This edit was not made: another live session is working on that file.`,
    fencedList("sibling sessions", descriptions),
    ...obstacles.slice(0, 1).map(({ holder }) => `To reach it: ${guarded.reach(holder)}`),
    guarded.mode === "block"
      ? "No retry will pass until that work is committed or the claim is released. Work on something else meanwhile."
      : "If you still need the change, read the file again, keep that session's work, and retry. The retry goes through, and that session is told.",
  ].join("\n");
}

function reportGoingAhead(guarded: GuardedCall, obstacles: Obstacle[]): void {
  const self = guarded.agent;
  for (const { holder, stakes, paths } of byHolder(obstacles)) {
    const news = `Session ${self.name} is editing ${few(paths)}, which you have changed or claimed.`;
    guarded.tell(holder, `${news} Read it again before your next edit.`);
    const warning = `Session ${holder.name} also works on what you just edited: it ${few(stakes)}.`;
    if (guarded.mode === "notify") guarded.tell(self, `${warning} It has been told.`);
  }
}

/** The reason to deny the edit, if there is one. When a paused edit goes through, the holder is told. */
export async function guardEdit(guarded: GuardedCall): Promise<string | undefined> {
  const { mode, event } = guarded;
  const found = targetsOf(event).flatMap((targets) => findObstacles(guarded, targets));
  if (found.length > 0 && mode === "block") return refusalOf(guarded, found);

  const obstacles = found.filter(({ pauses }) => !pauses.some(({ is_passed }) => is_passed));
  if (obstacles.length === 0) return undefined;
  // A reason that went to one subagent was not read by its parent, nor by another.
  const denialOf = ({ pauses }: Obstacle) => pauses.find(({ subagent }) => subagent === event.subagent);
  const isRead = async () =>
    (await Promise.all(obstacles.map(denialOf).map((denial) => denial && isRetry(event, denial)))).every(Boolean);
  if (mode === "pause" && !(await isRead())) {
    // This throws on a full disk, and the edit then passes: no retry could get past a pause that is not on record.
    notePauses(
      guarded,
      obstacles.filter((obstacle) => !denialOf(obstacle)),
      false,
    );
    return refusalOf(guarded, obstacles);
  }
  reportGoingAhead(guarded, obstacles);
  notePauses(guarded, obstacles, true);
  return undefined;
}
