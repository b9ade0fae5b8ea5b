/** Pauses the first edit of a file that holds a live sibling's uncommitted work, or that a sibling has claimed. */

import { logProblem } from "../../agents/home.ts";
import { tag, type Visit } from "../../agents/part.ts";
import { type Place, teamOf } from "../../agents/place.ts";
import { few, oneLine } from "../../base/display.ts";
import { attempt } from "../../base/errors.ts";
import { statAt } from "../../base/files.ts";
import { covers } from "../../base/glob.ts";
import { groupBy } from "../../base/group.ts";
import { formatAge, MINUTE, pause, SECOND } from "../../base/time.ts";
import type { Answer, HookEvent } from "../../clients/host.ts";
import { describeClaim, listClaims } from "../../locks/list.ts";
import { type Targets, targetsOf } from "../versions/calls.ts";
import { type Pause, type Present, updatePresent } from "../versions/present.ts";
import {
  byHolder,
  type Guard,
  type Holder,
  listStakes,
  openGuard,
  type Stake,
  tellOfPassing,
  wayToReach,
} from "./guard.ts";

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
  const transcript_bytes = statAt(transcript)?.size ?? 0;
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
  for (; event.host.hasAnswered; pause(25)) {
    const verdict = await event.host.hasAnswered(event, denial);
    if (verdict !== undefined) return verdict;
    if (now.transcript_bytes === 0 || Date.now() - now.at >= FLUSH_MS) break;
  }
  return Math.abs(now.at - denial.at) > BATCH_MS;
}

/** One holder's stake in one file, such as `edited a.ts 3m ago`. */
interface Obstacle extends Stake {
  place: Place;
  path: string;
  holder: Holder;
  /** The times that the acting session was already stopped for it. */
  pauses: Pause[];
}

function isPauseFor({ agent }: Guard, { path, holder }: Pick<Obstacle, "path" | "holder">, pause: Pause): boolean {
  return pause.path === path && pause.agent === agent.id && pause.holder === holder.id;
}

function findObstacles(guard: Guard, { place, paths }: Targets): Obstacle[] {
  const wanted = new Set(paths);
  const edits = guard
    .heldAt(place, (path) => wanted.has(path))
    .map(({ work: { path }, holder, at }) => {
      return {
        path,
        holder,
        since: 0,
        what: `edited ${oneLine(path)} ${formatAge(Date.now() - at)} ago, not yet committed`,
      };
    });
  const claims = (attempt(logProblem, () => listClaims(teamOf(place))) ?? []).flatMap((claim) => {
    const holder = claim.owner.is_agent ? guard.sibling(claim.owner.id) : claim.owner;
    const what = `claimed ${describeClaim(claim)}, which covers`;
    const since = claim.at > Date.now() ? 0 : claim.at;
    return paths
      .filter((path) => holder && covers(claim.glob, path))
      .map((path) => ({ path, holder, since, what: `${what} ${oneLine(path)}` }));
  });
  return [...edits, ...claims].flatMap(({ path, holder, since, what }) => {
    if (!holder) return [];
    // A pause from before a claim was made said nothing of it.
    const pauses = guard
      .presentAt(place)
      .pauses.filter((pause) => isPauseFor(guard, { path, holder }, pause) && pause.at >= since);
    return { place, path, holder, what, pauses };
  });
}

function notePauses(guard: Guard, obstacles: Obstacle[], isPassed: boolean): void {
  const position = { agent: guard.agent.id, ...positionOf(guard.event), is_passed: isPassed };
  for (const [place, here] of groupBy(obstacles, (obstacle) => obstacle.place)) {
    const isReplaced = (pause: Pause) =>
      pause.subagent === position.subagent && here.some((obstacle) => isPauseFor(guard, obstacle, pause));
    const pauses = here.map(({ path, holder }) => ({ ...position, path, holder: holder.id }));
    updatePresent(place, (present) => {
      present.pauses = [...present.pauses.filter((pause) => !isReplaced(pause)), ...pauses];
    });
  }
}

function refusalOf(guard: Guard, obstacles: Obstacle[]): Answer {
  const more = (things: string[]) =>
    things.length > MAX_STAKES_SHOWN ? [`and ${things.length - MAX_STAKES_SHOWN} more`] : [];
  const lines = [
    `${tag()} This edit was not made: another live session is working on that file.`,
    listStakes(obstacles, (things) => [...things.slice(0, MAX_STAKES_SHOWN), ...more(things)]),
    ...obstacles.slice(0, 1).map(({ holder }) => `To reach it: ${wayToReach(guard, holder)}`),
    guard.isStrict
      ? "No retry will pass until that work is committed or the claim is released. Work on something else meanwhile."
      : "If you still need the change, read the file again, keep that session's work, and retry. The retry goes through, and that session is told.",
  ];
  return { refusal: lines.join("\n") };
}

/** Denies the edit, if there is a reason to. When a paused edit goes through, the holder is told. */
export async function guardEdit(visit: Visit, looked: Present[], mailer: string): Promise<Answer | undefined> {
  const [guard, { event, agent }] = [openGuard(visit, looked, mailer), visit];
  const found = targetsOf(event).flatMap((targets) => findObstacles(guard, targets));
  if (found.length > 0 && guard.isStrict) return refusalOf(guard, found);

  const obstacles = found.filter(({ pauses }) => !pauses.some(({ is_passed }) => is_passed));
  if (obstacles.length === 0) return undefined;
  // A reason that went to one subagent was not read by its parent, nor by another.
  const denials = obstacles.map(({ pauses }) => pauses.find(({ subagent }) => subagent === event.subagent));
  const isRead = async () =>
    (await Promise.all(denials.map((denial) => denial && isRetry(event, denial)))).every(Boolean);
  if (guard.mode === "pause" && !(await isRead())) {
    const untold = obstacles.filter((_, at) => !denials[at]);
    // This throws on a full disk, and the edit then passes: no retry could get past a pause that is not on record.
    notePauses(guard, untold, false);
    return refusalOf(guard, obstacles);
  }
  for (const own of byHolder(obstacles)) {
    const { holder } = own[0];
    const files = [...new Set(own.map(({ path }) => path))];
    const stakes = own.map(({ what }) => what);
    const news = `Session ${agent.name} is editing ${few(files)}, which you have changed or claimed. Read it again before your next edit.`;
    tellOfPassing(guard, holder, news, `Session ${holder.name} also works on what you just edited: it ${few(stakes)}.`);
  }
  notePauses(guard, obstacles, true);
  return undefined;
}
