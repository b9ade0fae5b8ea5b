/** Pauses the first edit of a file that holds a live sibling's uncommitted work, or that a sibling has claimed. */
import { oneLine } from "../../base/display.ts";
import { covers } from "../../base/glob.ts";
import { formatAge } from "../../base/time.ts";
import { agentOf, type Entry } from "../../watch-hooks/registry.ts";
import type { Place } from "../../watch-hooks/roster.ts";
import { attempt } from "../../watch-hooks/settings.ts";
import { fencedSessions, few, tagFor } from "../../watch-hooks/wording.ts";
import type { GuardedCall } from "./call.ts";
import { describeClaim } from "./claims.ts";
import { type Pause, readInventory, updateInventory } from "./inventory.ts";
import { isRetry, positionOf } from "./retry.ts";
import { type Targets, targetsOf } from "./targets.ts";
import { readClaims, workRecordsOf } from "./work-records.ts";

const MAX_STAKES_SHOWN = 5;

/** One sibling's stake in one file. */
interface Obstacle {
  place: Place;
  path: string;
  holder: Entry;
  /** What the holder did, such as `edited a.ts 3m ago`. */
  stake: string;
  /** The times that the acting session was already stopped for it. */
  pauses: Pause[];
}

function isPauseFor(guarded: GuardedCall, path: string, holder: Entry, pause: Pause): boolean {
  return pause.path === path && pause.agent === agentOf(guarded.self()) && pause.holder === agentOf(holder);
}

function findObstacles(guarded: GuardedCall, { place, paths }: Targets): Obstacle[] {
  const { settings } = guarded;
  const allClaims = attempt(settings, () => readClaims(workRecordsOf(settings, place))) ?? [];
  const wanted = new Set(paths);
  const held = guarded.workAt(place, ({ path, editors }) => wanted.has(path) && editors.some(guarded.holderOf));
  const editorsOf = new Map(held.map(({ path, editors }) => [path, editors]));
  let pauses: Pause[] | undefined;

  return [...wanted].flatMap((path) => {
    const claims = allClaims.filter(({ glob }) => covers(glob, path));
    const editors = editorsOf.get(path) ?? [];
    const holders = new Set([...editors.map(guarded.holderOf), ...claims.map(({ agent }) => guarded.sibling(agent))]);
    return [...holders].flatMap((holder) => {
      if (!holder) return [];
      const edit = editors.findLast((editor) => guarded.holderOf(editor) === holder);
      const claim = claims.find(({ agent }) => agent === agentOf(holder));
      const stakes = [
        edit && `edited ${oneLine(path)} ${formatAge(Date.now() - edit.at)} ago, not yet committed`,
        claim && `claimed ${describeClaim(claim)}, which covers ${oneLine(path)}`,
      ];
      // A pause from before the claim was made said nothing of it.
      const counts = (pause: Pause) =>
        isPauseFor(guarded, path, holder, pause) && (pause.at >= (claim?.at ?? 0) || (claim?.at ?? 0) > Date.now());
      pauses ??= readInventory(settings, place).pauses;
      return { place, path, holder, stake: stakes.filter(Boolean).join("; "), pauses: pauses.filter(counts) };
    });
  });
}

function notePauses(guarded: GuardedCall, obstacles: Obstacle[], isPassed: boolean): void {
  const position = { agent: agentOf(guarded.self()), ...positionOf(guarded.event), is_passed: isPassed };
  for (const place of new Set(obstacles.map((obstacle) => obstacle.place))) {
    const here = obstacles.filter((obstacle) => obstacle.place === place);
    const isReplaced = (pause: Pause) =>
      pause.subagent === position.subagent && here.some(({ path, holder }) => isPauseFor(guarded, path, holder, pause));
    updateInventory(guarded.settings, place, (inventory) => {
      const pauses = here.map(({ path, holder }) => ({ ...position, path, holder: agentOf(holder) }));
      inventory.pauses = [...inventory.pauses.filter((pause) => !isReplaced(pause)), ...pauses];
    });
  }
}

function byHolder(obstacles: Obstacle[]): { holder: Entry; stakes: string[]; paths: string[] }[] {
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
    `${tagFor(guarded.self())} This edit was not made: another live session is working on that file.`,
    fencedSessions(descriptions),
    ...obstacles.slice(0, 1).map(({ holder }) => `To reach it: ${guarded.reach(holder)}`),
    guarded.settings.guard === "block"
      ? "No retry will pass until that work is committed or the claim is released. Work on something else meanwhile."
      : "If you still need the change, read the file again, keep that session's work, and retry. The retry goes through, and that session is told.",
  ].join("\n");
}

function reportGoingAhead(guarded: GuardedCall, obstacles: Obstacle[]): void {
  const self = guarded.self();
  for (const { holder, stakes, paths } of byHolder(obstacles)) {
    const news = `Session ${guarded.nameOf(self)} is editing ${few(paths)}, which you have changed or claimed.`;
    guarded.tell(holder, `${news} Read it again before your next edit.`);
    const warning = `Session ${guarded.nameOf(holder)} also works on what you just edited: it ${few(stakes)}.`;
    if (guarded.settings.guard === "notify") guarded.tell(self, `${warning} It has been told.`);
  }
}

/** The reason to deny the edit, if there is one. When a paused edit goes through, the holder is told. */
export async function guardEdit(guarded: GuardedCall): Promise<string | undefined> {
  const { settings, event } = guarded;
  const found = targetsOf(event).flatMap((targets) => findObstacles(guarded, targets));
  if (found.length > 0 && settings.guard === "block") return refusalOf(guarded, found);

  const obstacles = found.filter(({ pauses }) => !pauses.some(({ is_passed }) => is_passed));
  if (obstacles.length === 0) return undefined;
  // A reason that went to one subagent was not read by its parent, nor by another.
  const denialOf = ({ pauses }: Obstacle) => pauses.find(({ subagent }) => subagent === event.subagent);
  const isRead = async () =>
    (await Promise.all(obstacles.map(denialOf).map((denial) => denial && isRetry(event, denial)))).every(Boolean);
  if (settings.guard === "pause" && !(await isRead())) {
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
