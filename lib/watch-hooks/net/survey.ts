/** One look at a checkout. It brings the ledger up to date, keeps the work that it finds, and says what was harmed. */
import { join } from "node:path";
import { type Editor, type Ledger, NOBODY, type Work } from "../guards/ledger.ts";
import type { Place } from "../roster.ts";
import type { Settings } from "../settings.ts";
import { readHead } from "../worktrees.ts";
import { findChanges, isContested, type Question } from "./changes.ts";
import { type Change, judgeOf, type Verdict } from "./judge.ts";
import { openKeeper } from "./versions.ts";

const MAX_SPANS = 4;

/** Work that a change has replaced. With no `victims` it is no loss, and can still be restored. */
export interface Harm {
  change: Change;
  work: Work;
  victims: Editor[];
}

export interface Survey {
  harms: Harm[];
  /** Work that was lost and is back. */
  returned: Work[];
  /** The files that calls have changed, with the agent of each. */
  made: { path: string; agent: string }[];
  /** The files of which no copy can be kept, each named once. */
  unkept: string[];
}

/** `editors`, and the maker of `change` as the last of them. */
function withMaker(editors: Editor[], { before, now, blame }: Change): Editor[] {
  const { maker, suspects } = blame;
  // A change in doubt is no sign of a stranger's hand while one of the file's own editors may have made it.
  const likely = editors.find(({ agent }) => suspects.some((call) => call.agent === agent));
  const { agent, name, subagent } = maker ?? likely ?? { agent: NOBODY };
  // Another hook may have seen an edit tool's change first, and been unable to tell whose it was.
  const isPremature = (editor: Editor) =>
    maker?.paths && editor.agent === NOBODY && editor.at >= maker.started_at && editor.spans?.at(-1)?.[1] === now.hash;
  const own =
    editors.find((editor) => editor.agent === agent && editor.subagent === subagent) ?? editors.find(isPremature);
  const spans = [...(own?.spans ?? [])];
  const from = before?.seen?.hash ?? "";
  const start = spans.at(-1)?.[1] === from ? (spans.pop()?.[0] ?? "") : own && !own.spans ? "" : from;
  spans.push([start, now.hash ?? ""]);
  return [
    ...editors.filter((editor) => editor !== own),
    { agent, name, subagent, at: Date.now(), spans: spans.slice(-MAX_SPANS) },
  ];
}

/** Of the editors that a change has wronged, those that did not do it themselves. */
function victimsOf({ victims }: Verdict, { blame: { suspects } }: Change): Editor[] {
  const hasDropped = (agent: string) => suspects.length > 0 && suspects.every((call) => call.agent === agent);
  // With no call under way, nobody's work was changed by a person, who is free to.
  return victims.filter(({ agent }) => !hasDropped(agent) && (agent !== NOBODY || suspects.length > 0));
}

/** With `isDry`, nothing is kept or judged, and only the caller's copy of the ledger changes. */
export function survey(settings: Settings, place: Place, ledger: Ledger, question: Question, isDry = false): Survey {
  const startedAt = Date.now();
  const { changes, isWhole, head, overflow } = findChanges(settings, place, ledger, question);
  const keeper = openKeeper(settings, Boolean(ledger.keeps) && !isDry);
  const fileAt = (path: string) => join(ledger.root, path);
  const result: Survey = { harms: [], returned: [], made: [], unkept: [] };
  const files = new Map(ledger.files.map((work) => [work.path, work]));
  const settled = new Map(ledger.settled.map((work) => [work.path, work]));

  const isAltered = ({ before, now }: Change) =>
    before?.seen !== undefined && before.seen !== now && !(now.hash && now.hash === before.seen.hash);
  // What took the place of someone's work is kept even if it is committed: a restore merges from it.
  for (const change of changes) if (change.isOpen || isContested(change)) keeper.keep(fileAt(change.path), change.now);
  const judged = changes.filter(
    (change) => ledger.is_watched && !isDry && isAltered(change) && (isContested(change) || change.now.mode === 0),
  );
  const judge = judgeOf({ settings, place, heads: [ledger.head, head], changes }, judged);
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

  function editorsAfter(change: Change, verdict: Verdict | undefined): Editor[] {
    const { path, before, now, blame } = change;
    const [origin, former] = [origins.get(change), settled.get(path)];
    if (origin) return origin.editors;
    const isBack =
      former?.seen && (now.hash ? former.seen.hash === now.hash : now.mode && former.seen.stamp === now.stamp);
    if (isBack && (former.loss || !(before || blame.maker?.paths))) {
      settled.delete(path);
      result.returned.push(former);
      return former.editors;
    }
    if (!before || verdict?.isCommitted || verdict?.movedTo || (before.seen?.mode === 0 && now.mode !== 0))
      return withMaker([], change);
    if (!ledger.is_watched || !before.seen) {
      // An edit from before the watch began may have been committed since, and the file changed by someone else.
      const headNow = place.git_dir && readHead(place.git_dir, place.repository ?? "");
      const sure = before.editors.filter((editor) => !editor.head || editor.head === headNow || !isAltered(change));
      return sure.length > 0 && !blame.maker ? sure : withMaker(sure, change);
    }
    const left = before.editors.filter((editor) => !verdict?.victims.includes(editor));
    const isNoWork = (verdict?.isReformatted || !isAltered(change)) && !blame.maker?.paths;
    return isNoWork ? left : withMaker(left, change);
  }

  for (const change of changes) {
    const { path, before, now, state, blame } = change;
    const verdict = verdicts.get(change);
    const victims = verdict && isContested(change) ? victimsOf(verdict, change) : [];
    const isIntact = verdict?.movedTo && verdict.movedTo.now.hash === before?.seen?.hash;
    const editors = change.isOpen ? editorsAfter(change, verdict) : [];
    if (before && verdict && isContested(change) && !isIntact) result.harms.push({ change, work: before, victims });
    if (before && (!change.isOpen || victims.length > 0 || verdict?.isCommitted)) {
      settled.delete(path);
      settled.set(path, before);
      ledger.pauses = ledger.pauses.filter((pause) => pause.path !== path);
    }
    const by_tool = before?.by_tool || origins.get(change)?.by_tool || blame.maker?.paths !== undefined || undefined;
    if (change.isOpen) files.set(path, { path, editors, seen: now, state, by_tool });
    else files.delete(path);
    if (blame.maker && change.isOpen) result.made.push({ path, agent: blame.maker.agent });
  }

  for (const path of isDry ? [] : isWhole ? files.keys() : changes.map((change) => change.path)) {
    const { seen } = files.get(path) ?? {};
    if (!seen || keeper.keep(fileAt(path), seen) || !ledger.keeps || seen.no_copy) continue;
    seen.no_copy = "told";
    if (!changes.some((change) => change.path === path && change.before?.seen?.no_copy === "told"))
      result.unkept.push(path);
  }
  keeper.close();
  if (overflow.length > 0 && ledger.files.length < files.size) result.unkept.push(...overflow);
  Object.assign(ledger, { files: [...files.values()], settled: [...settled.values()] });
  if (isWhole)
    Object.assign(ledger, { looked_at: startedAt, head, calls: ledger.calls.filter((call) => !call.ended_at) });
  return result;
}
