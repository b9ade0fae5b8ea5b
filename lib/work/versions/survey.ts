/** One look at a checkout. It brings the inventory up to date, keeps the work that it finds, and says what was harmed. */
import { join } from "node:path";
import type { Place } from "../../watch-hooks/roster.ts";
import type { Settings } from "../../watch-hooks/settings.ts";
import type { Editor, Inventory, Work } from "../guards/inventory.ts";
import { findChanges, isContested, type Question } from "./changes.ts";
import { markOfCopies } from "./copies.ts";
import { editorsAfter, isAltered, isBack, settleAwaited, victimsOf } from "./editors.ts";
import { type Change, judgeOf } from "./judge.ts";
import { openKeeper } from "./versions.ts";

/** Work that a change has replaced. With no `victims` it is no loss, and can still be restored. */
export interface Replacement {
  change: Change;
  work: Work;
  victims: Editor[];
}

export interface Survey {
  replacements: Replacement[];
  /** Work that was lost and is back. */
  returned: Work[];
  /** Files whose loss was seen halfway and that have content now, each with the id of that loss. */
  filled: { id: string; change: Change }[];
  /** The files that calls have changed, with the agent of each. */
  made: { path: string; agent: string }[];
  /** The files of which no copy can be kept, each named once. */
  unkept: string[];
}

/** Whether the last look caught a call halfway through writing the file, which was then empty, or just lost and missing. */
function isHalfway({ before, now, blame }: Change, former: Work | undefined): boolean {
  if (before?.seen?.size !== 0 || now.size === 0) return false;
  const wasRunning = blame.suspects.some(({ started_at }) => before.editors.every(({ at }) => started_at <= at));
  return wasRunning && (before.seen.mode !== 0 || former?.loss !== undefined);
}

/** With `isDry`, nothing is kept or judged, and only the caller's copy of the inventory changes. */
export function survey(
  settings: Settings,
  place: Place,
  inventory: Inventory,
  question: Question,
  isDry = false,
): Survey {
  const startedAt = Date.now();
  if (question.ending) settleAwaited(inventory.files, question.ending);
  const { changes, isWhole, head, overflow } = findChanges(settings, place, inventory, question);
  const keeper = openKeeper(settings, Boolean(inventory.keeps) && !isDry);
  const fileAt = (path: string) => join(inventory.root, path);
  const result: Survey = { replacements: [], returned: [], filled: [], made: [], unkept: [] };
  const files = new Map(inventory.files.map((work) => [work.path, work]));
  const settled = new Map(inventory.settled.map((work) => [work.path, work]));

  // What took the place of someone's work is kept even if it is committed: a restore merges from it.
  for (const change of changes) if (change.isOpen || isContested(change)) keeper.keep(fileAt(change.path), change.now);
  const judged = changes.filter(
    (change) => inventory.is_watched && !isDry && isAltered(change) && (isContested(change) || change.now.mode === 0),
  );
  const judge = judgeOf({ settings, place, heads: [inventory.head, head], changes }, judged);
  const verdicts = new Map(
    judged.map((change) => {
      const editors = change.before?.editors ?? [];
      const others = editors.filter(({ agent }) => agent !== change.blame.culprit?.agent);
      return [change, judge(change, others.length > 0 ? others : editors)];
    }),
  );
  const origins = new Map(
    [...verdicts].flatMap(([{ before }, { movedTo }]) => (movedTo && before ? [[movedTo, before] as const] : [])),
  );

  for (const change of changes) {
    const { path, before, now, state, blame } = change;
    const verdict = verdicts.get(change);
    const victims = verdict && isContested(change) ? victimsOf(verdict, change) : [];
    const isIntact = verdict?.movedTo && verdict.movedTo.now.hash === before?.seen?.hash;
    const former = settled.get(path);
    const source = origins.get(change) ?? (change.isOpen && former && isBack(former, change) ? former : undefined);
    if (former && source === former) {
      settled.delete(path);
      result.returned.push(former);
    }
    const editors =
      source?.editors ?? (change.isOpen ? editorsAfter(change, verdict, inventory.is_watched, place) : []);
    const isFilled = isHalfway(change, former);
    if (isFilled && former?.loss) result.filled.push({ id: former.loss, change });
    if (before && verdict && isContested(change) && !isIntact && !isFilled)
      result.replacements.push({ change, work: before, victims });
    if (before && (!change.isOpen || victims.length > 0 || verdict?.isCommitted)) {
      settled.delete(path);
      settled.set(path, before);
      inventory.pauses = inventory.pauses.filter((pause) => pause.path !== path);
    }
    const by_tool = before?.by_tool || origins.get(change)?.by_tool || blame.maker?.paths !== undefined || undefined;
    if (change.isOpen) files.set(path, { path, editors, seen: now, state, by_tool });
    else files.delete(path);
    if (blame.maker && change.isOpen) result.made.push({ path, agent: blame.maker.agent });
  }

  const changed = new Map(changes.map((change) => [change.path, change]));
  const copies_mark = inventory.keeps && !isDry ? markOfCopies(settings) : undefined;
  const isChecked = copies_mark === inventory.copies_mark;
  if (isWhole || !inventory.keeps) inventory.copies_mark = copies_mark;
  for (const path of isDry ? [] : isWhole ? files.keys() : changed.keys()) {
    const { seen } = files.get(path) ?? {};
    if (seen?.hash && !seen.no_copy && isChecked && !changed.has(path)) continue;
    if (!seen || keeper.keep(fileAt(path), seen) || !inventory.keeps || seen.no_copy) continue;
    seen.no_copy = "told";
    if (changed.get(path)?.before?.seen?.no_copy !== "told") result.unkept.push(path);
  }
  keeper.close();
  if (overflow.length > 0 && inventory.files.length < files.size) result.unkept.push(...overflow);
  Object.assign(inventory, { files: [...files.values()], settled: [...settled.values()] });
  if (isWhole)
    Object.assign(inventory, { looked_at: startedAt, head, calls: inventory.calls.filter((call) => !call.ended_at) });
  return result;
}
