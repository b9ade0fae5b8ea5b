/** Whose work a file is after a change. */

import { hashOf } from "../../base/hash.ts";
import type { Place } from "../../watch-hooks/roster.ts";
import { readHead } from "../git-files.ts";
import { type Call, type Editor, NOBODY, type Work } from "../guards/inventory.ts";
import { blameFor, soleAgentOf } from "./blame.ts";
import type { Change, Verdict } from "./judge.ts";

const MAX_SPANS = 4;
/** What a person's editor or file manager leaves beside their files, and takes away again. */
const LITTER = /(\.sw[a-p]|~|(^|\/)(\.?#[^/]*|\.DS_Store))$/;

/** Whether a known file has other content than before. */
export function isAltered({ before, now }: Change): boolean {
  return before?.seen !== undefined && before.seen !== now && !(now.hash && now.hash === before.seen.hash);
}

/** Whether `change` brings back the `former` work, as a `stash pop` or a `reset` does. */
export function isBack({ seen, loss }: Work, { before, now, blame }: Change): boolean {
  const isSame = now.hash && seen?.hash ? seen.hash === now.hash : now.mode !== 0 && seen?.stamp === now.stamp;
  return isSame && Boolean(loss || !(before || blame.maker?.paths));
}

function commandOf(calls: Call[]): string | undefined {
  const [how, ...others] = new Set(calls.map((call) => call.how));
  return how === undefined || others.length > 0 ? undefined : hashOf(how);
}

/** `editors`, and the maker of `change` as the last of them. */
function withMaker(editors: Editor[], { before, now, blame }: Change): Editor[] {
  const { maker, suspects, awaited } = blame;
  // A change in doubt is no sign of a stranger's hand while one of the file's own editors may have made it.
  const suspected = editors.find(({ agent }) => suspects.some((call) => call.agent === agent));
  const { agent, name, subagent } = maker ?? suspected ?? { agent: NOBODY };
  // Another hook may have seen an edit tool's change first, and been unable to tell whose it was.
  const isPremature = (editor: Editor) =>
    maker?.paths && editor.agent === NOBODY && editor.at >= maker.started_at && editor.spans?.at(-1)?.[1] === now.hash;
  const own =
    editors.find((editor) => editor.agent === agent && editor.subagent === subagent) ?? editors.find(isPremature);
  // Work that a person may have had a hand in before stays nobody's.
  const awaits = agent === NOBODY && (!own || own.awaits) ? awaited?.started_at : undefined;
  const command = agent === NOBODY ? commandOf(suspects) : undefined;
  const during = !own || own.during === command ? command : undefined;
  const likely = agent === NOBODY && (!own || own.likely === blame.hand) ? blame.hand : undefined;
  const spans = [...(own?.spans ?? [])];
  const from = before?.seen?.hash ?? "";
  const start = spans.at(-1)?.[1] === from ? (spans.pop()?.[0] ?? "") : own && !own.spans ? "" : from;
  spans.push([start, now.hash ?? ""]);
  return [
    ...editors.filter((editor) => editor !== own),
    { agent, name, subagent, at: Date.now(), awaits, during, likely, spans: spans.slice(-MAX_SPANS) },
  ];
}

/** Of the editors that a change has wronged, those that did not do it themselves. */
export function victimsOf(
  { victims, isMostlyIntact }: Verdict,
  { path, blame: { suspects, likely } }: Change,
): Editor[] {
  const actor = soleAgentOf(suspects);
  const isPersons = suspects.length === 0 || (likely.length === 0 && isMostlyIntact) || LITTER.test(path);
  // A person may change nobody's work, and a command may replace what it left the last time.
  const isFree = (editor: Editor) =>
    isPersons || (actor && editor.likely === actor) || (editor.during && editor.during === commandOf(suspects));
  return victims.filter((editor) => (editor.agent === NOBODY ? !isFree(editor) : editor.agent !== actor));
}

export function editorsAfter(
  change: Change,
  verdict: Verdict | undefined,
  isWatched: boolean | undefined,
  place: Place,
): Editor[] {
  const { before, now, blame } = change;
  if (!before || verdict?.isCommitted || verdict?.movedTo || (before.seen?.mode === 0 && now.mode !== 0))
    return withMaker([], change);
  if (!isWatched || !before.seen) {
    // An edit from before the watch began may have been committed since, and the file changed by someone else.
    const headNow = place.git_dir && readHead(place.git_dir, place.repository ?? "");
    const sure = before.editors.filter((editor) => !editor.head || editor.head === headNow || !isAltered(change));
    return sure.length > 0 && !blame.maker ? sure : withMaker(sure, change);
  }
  const left = before.editors.filter((editor) => !(verdict && victimsOf(verdict, change).includes(editor)));
  const isNoWork = (verdict?.isReformatted || !isAltered(change)) && !blame.maker?.paths;
  return isNoWork ? left : withMaker(left, change);
}

/** Gives the `ending` calls the work that other hooks saw them make, now that their length is known. */
export function settleAwaited(files: Work[], ending: Call[]): void {
  for (const { path, editors } of files) {
    for (const editor of editors.filter(({ awaits }) => awaits !== undefined)) {
      const { maker } = blameFor(
        ending.filter(({ started_at }) => started_at === editor.awaits),
        path,
        editor.at,
      );
      if (maker)
        Object.assign(editor, { agent: maker.agent, name: maker.name, subagent: maker.subagent, awaits: undefined });
    }
  }
}
