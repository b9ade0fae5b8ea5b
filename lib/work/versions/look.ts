/** The ways to look at a checkout: under its lock and for the record, or only to know. */

import { join } from "node:path";
import { type Place, placeOf } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import {
  type Inventory,
  isBehind,
  listInventories,
  readInventory,
  updateInventory,
  type Work,
} from "../guards/inventory.ts";
import { workRecordsOf } from "../guards/work-records.ts";
import { CLOCK_SLACK_MS } from "./blame.ts";
import { hasChanged, type Question } from "./changes.ts";
import type { Loss } from "./losses.ts";
import { recordReplacements } from "./notices.ts";
import { type Survey, survey } from "./survey.ts";
import { statOf } from "./versions.ts";

/** Surveys the checkout whose `inventory` the caller has locked, and records what was harmed. */
export function look(
  settings: Settings,
  place: Place,
  inventory: Inventory,
  question: Question,
): Survey & { losses: Loss[] } {
  const found = survey(settings, place, inventory, question);
  return { ...found, losses: recordReplacements(settings, place, found, inventory) };
}

/** Whether a watched checkout has moved on from its inventory, as far as can be told without git. */
export function isOutOfDate(inventory: Inventory): boolean {
  return (
    Boolean(inventory.is_watched) &&
    (isBehind(inventory) || inventory.files.some((work) => hasChanged(inventory.root, work)))
  );
}

/** Records what has happened since the last hook, at `here` and in its other worktrees, which may have been removed. */
export function catchUp(settings: Settings, here: Place): void {
  for (const { root } of listInventories(workRecordsOf(settings, here)).filter(isOutOfDate)) {
    const found = placeOf(root);
    const place =
      found.repo_key === root && found.repository === here.repository
        ? found
        : { repo_key: root, repository: here.repository };
    updateInventory(settings, place, (inventory) => look(settings, place, inventory, { asksGit: true }));
  }
}

/** Whether git has written its index since the `works` were last changed, or any of them has changed unseen. */
function mayHaveSettled({ git_dir }: Place, { root, looked_at }: Inventory, works: Work[]): boolean {
  const indexedAt = git_dir ? (statOf(join(git_dir, "index"))?.ctimeMs ?? 0) + CLOCK_SLACK_MS : 0;
  return works.some(
    (work) => hasChanged(root, work) || Math.max(looked_at, ...work.editors.map(({ at }) => at)) < indexedAt,
  );
}

/**
 * The uncommitted work at `place` that `isWanted` picks, as it is now. It writes nothing, and with none runs no git. With
 * `isRough`, an edit that only put a file back as committed may still count.
 */
export function currentWork(
  settings: Settings,
  place: Place,
  isWanted: (work: Work) => boolean,
  isRough = false,
): Work[] {
  const inventory = readInventory(settings, place);
  const works = inventory.files.filter(isWanted);
  if (!isBehind(inventory) && (works.length === 0 || (isRough && !mayHaveSettled(place, inventory, works))))
    return works;
  survey(
    settings,
    place,
    inventory,
    { paths: isBehind(inventory) ? undefined : works.map(({ path }) => path), asksGit: true },
    true,
  );
  return inventory.files.filter(isWanted);
}
