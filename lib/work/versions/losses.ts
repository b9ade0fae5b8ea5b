/** `losses.json`: the versions that the judge thinks someone should miss, and the telling of them. */

import { noteInJournal } from "../../agents/journal.ts";
import { notify, withdrawNotice } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import { type Place, teamAt, teamOf } from "../../agents/place.ts";
import { liveAgent, readAgent } from "../../agents/record.ts";
import { counted, fenced, few, oneLine } from "../../base/display.ts";
import { removeFile, replaceFile } from "../../base/files.ts";
import { groupBy } from "../../base/group.ts";
import { invocation } from "../../base/launch.ts";
import { type Call, soleCallerOf, suspectsAmong } from "./calls.ts";
import { hasCopy } from "./copies.ts";
import type { Verdict } from "./judge.ts";
import { checkoutFoldersIn, KEEP_MS, readList, type Witness, witnessOf, workFolder } from "./log.ts";
import type { Change } from "./look.ts";
import { type Author, isRemovedCheckout, NOBODY, type Present, placeOfFolder } from "./present.ts";

const MAX_SHOWN = 8;
/** The `how` of a change during no call, which is most likely a person's deliberate doing. */
export const NO_CALL = "no agent's call";
const DESTROYED = "Uncommitted work of yours was destroyed.";
const ASK_FIRST = "Your user may have meant that, so ask before you put it back";
/** The news and the advice, by who reads them and by whether a call is known to have done it. */
const REPORTS = {
  owner: { sure: [DESTROYED, "To put it back"], unsure: [DESTROYED, ASK_FIRST] },
  caller: {
    sure: ["That call destroyed uncommitted work that is not yours.", "Unless that was agreed, put it back"],
    unsure: [
      "Uncommitted work that is not yours was destroyed while your call ran, perhaps by something else.",
      ASK_FIRST,
    ],
  },
};

export interface Loss {
  /** That of the version that was destroyed. */
  id: string;
  path: string;
  hash?: string;
  size: number;
  at: number;
  /** Those who get the file back with it, and those of them who were wronged. */
  authors: Author[];
  victims: Author[];
  /** The calls that may have done it. */
  calls: Pick<Call, "agent" | "name" | "how" | "key" | "subagent">[];
  /** The key of the notices that told of it. Absent while one of those calls may yet bring the work back. */
  told?: string;
  /** The hash of what the call left in its place by the time that it ended. */
  left?: string;
  /** The person may well have wanted it, so it is only listed. */
  is_quiet?: boolean;
}

/** The open losses of the checkout whose folder this is, oldest first. */
export function readLosses(folder: string): Loss[] {
  return readList(`${folder}/losses.json`);
}

/** The caller holds the checkout's lock. */
export function writeLosses(folder: string, losses: Loss[]): void {
  if (losses.length > 0) replaceFile(`${folder}/losses.json`, JSON.stringify(losses));
  else removeFile(`${folder}/losses.json`);
}

/** Takes the losses that `isOver` picks off the list, and gives the rest. Nobody is sent to restore what is back. */
export function closeLosses(folder: string, isOver: (loss: Loss) => boolean): Loss[] {
  const losses = readLosses(folder);
  const over = losses.filter(isOver);
  const open = losses.filter((loss) => !isOver(loss));
  if (over.length > 0) writeLosses(folder, open);
  const stillTold = new Set(open.map(({ told }) => told));
  for (const [told = "", { victims, calls }] of new Map(over.map((loss) => [loss.told, loss]))) {
    if (!stillTold.has(told)) for (const { agent } of [...victims, ...calls]) if (agent) withdrawNotice(agent, told);
  }
  return open;
}

/** Who made `calls`, if that is one agent, and what they ran. */
export function blameOf(calls: Pick<Witness, "name" | "how">[]): { by: string | null; how: string } {
  const [by = null, other] = new Set(calls.map(({ name }) => name));
  return { by: other ? null : by, how: oneLine([...new Set(calls.map(({ how }) => how))].join(" or ")) || NO_CALL };
}

export function ownerOfLoss({ victims }: Loss): string | null {
  const owner = victims.findLast(({ agent }) => agent !== NOBODY);
  return owner ? (readAgent(owner.agent)?.name ?? owner.name) : null;
}

export function describeLoss(loss: Loss): string {
  const [owner, { by, how }] = [ownerOfLoss(loss), blameOf(loss.calls)];
  return `${oneLine(loss.path)} (${owner ? `work of ${oneLine(owner)}` : "no agent's work"}), by ${by ? `${oneLine(by)}: ` : ""}${how}`;
}

function reportOf(place: Place, reader: string, losses: Loss[], isOwner: boolean): string {
  const program = invocation(process.env);
  const shown = losses.toSorted((a, b) => (a.path < b.path ? -1 : 1)).slice(0, MAX_SHOWN);
  const kept = shown.filter(({ hash, size }) => hasCopy(workFolder(place), hash) || size === 0);
  const restore = `${program} restore ${kept.map(({ id }) => id).join(" ")}`;
  const more = `That is ${shown.length} of ${losses.length} files. "${program} lost" lists all, and "${program} restore FOLDER" takes many.`;
  const rest = losses.length > shown.length ? [more] : [];
  if (!isOwner && kept.length === shown.length && !losses.some(ownerOfLoss)) {
    const dropped = `That call dropped uncommitted work in ${counted(losses.length, "file")} that no agent made`;
    return [dropped, `If your user did not ask for that: ${restore}`, ...rest].join(". ");
  }
  const where = readAgent(reader)?.root === place.root ? "" : ` in ${oneLine(place.root)}`;
  const lines = shown.map(
    (loss) => `${loss.id}${where}: ${describeLoss(loss)}${kept.includes(loss) ? "" : " [no copy was kept]"}`,
  );
  const isSure = losses.every(({ calls }) => (isOwner ? calls.length > 0 : blameOf(calls).by));
  const [news, advice] = REPORTS[isOwner ? "owner" : "caller"][isSure ? "sure" : "unsure"];
  return [
    news,
    fenced("lost work", lines.join("\n")),
    ...(kept.length > 0 ? [`${advice}: ${restore}`] : []),
    ...rest,
  ].join("\n");
}

function tell(place: Place, losses: Loss[], key: string): void {
  const team = teamAt(place);
  for (const loss of losses) {
    // With nobody else here, the person may have asked for it, or done it.
    const isBetweenAgents =
      loss.calls.length > 0 && loss.victims.some(({ agent }) => team.some(({ id }) => id === agent));
    const is_quiet = team.length < 2 && !isBetweenAgents && !isRemovedCheckout(place);
    Object.assign(loss, { told: key, is_quiet: is_quiet || undefined });
  }
  const callers = new Map(losses.flatMap(({ calls }) => calls.map((call) => [call.agent, call.subagent])));
  const owners = new Set(losses.flatMap(({ victims }) => victims.flatMap(({ agent }) => agent || [])));
  for (const agent of new Set([...owners, ...callers.keys()])) {
    const isOwner = owners.has(agent);
    const own = losses.filter(({ victims, calls }) => (isOwner ? victims : calls).some((one) => one.agent === agent));
    const cue = own.some(({ calls }) => calls.length > 0)
      ? `${DESTROYED} How to restore it follows as context.`
      : undefined;
    const delivery = isOwner ? { cue } : { subagent: callers.get(agent) };
    notify(agent, { key, text: reportOf(place, agent, own, isOwner), urgency: URGENCY.lostWork, ...delivery });
  }
  for (const loss of losses.slice(0, MAX_SHOWN)) {
    const agent = blameOf(loss.calls).by ?? ownerOfLoss(loss) ?? "";
    const text = `${describeLoss(loss)}; restore ${loss.id}`;
    noteInJournal({ kind: "loss", agent, text, team: teamOf(place), key: `loss ${loss.id}` });
  }
}

export function lossesOf(verdicts: Verdict[]): Loss[] {
  return verdicts.flatMap(({ before: { id, path, hash, size, authors }, victims, calls: open }) => {
    if (!victims?.length) return [];
    const calls = suspectsAmong(open, path).map((call) => ({
      ...witnessOf(call),
      key: call.key,
      subagent: call.subagent,
    }));
    return { id, path, hash, size, at: Date.now(), authors, victims, calls };
  });
}

/** Those of `calls` that may have caused `loss`. */
function culpritsAmong(calls: Call[], loss: Loss): Call[] {
  return calls.filter(({ agent, key }) => loss.calls.some((own) => own.agent === agent && own.key === key));
}

/** Lists the `found` losses, closes those whose work has come back, and tells of those that are due. Gives the last. */
export function recordLosses(present: Present, folder: string, found: Loss[], changes: Change[]): Loss[] {
  if (changes.length === 0 && !present.has_untold) return [];
  const changeOf = new Map(changes.map((change) => [change.path, change]));
  const isBack = ({ path, hash, size }: Loss) =>
    changeOf.has(path) && changeOf.get(path)?.now.hash === hash && (hash !== undefined || size === 0);
  const listed = closeLosses(folder, isBack);
  const furtherChangeOf = (loss: Loss) =>
    [changeOf.get(loss.path)].find((change) => culpritsAmong(change?.calls ?? [], loss).length > 0);
  if (found.length === 0 && !present.has_untold && !listed.some(furtherChangeOf)) return [];
  // A look that was killed may have listed some already.
  const losses = [...new Map([...found, ...listed].map((loss) => [loss.id, loss])).values()].sort(
    (a, b) => a.at - b.at,
  );
  // A call may set work aside and bring it back, as a pre-commit hook does.
  function mayComeBack(loss: Loss): boolean {
    const open = culpritsAmong(present.calls, loss).filter((call) => !call.ended_at);
    return open.length > 0 && (open.length === loss.calls.length || open.some(({ commits }) => commits));
  }
  for (const loss of losses) loss.left = furtherChangeOf(loss)?.now.hash ?? loss.left;
  const due = losses.filter((loss) => !loss.told && !mayComeBack(loss));
  if (due[0]) tell(present.place, due, `loss ${due[0].id}`);
  present.has_untold = losses.some(({ told }) => !told) || undefined;
  writeLosses(folder, losses);
  return due;
}

/** Tells both agents when one's call has committed the other's file, however the commit was made. */
export function tellOfTaken(head: string, verdicts: Verdict[]): void {
  const taken = verdicts.flatMap(({ path, before, calls, isCommitted }) => {
    const shells = isCommitted ? calls.filter(({ kind }) => kind !== "edit") : [];
    const committing = shells.filter(({ commits }) => commits);
    const taker = soleCallerOf(committing.length > 0 ? committing : suspectsAmong(shells, path));
    return before.authors.flatMap((owner) => (taker && owner.agent !== taker.agent ? { taker, owner, path } : []));
  });
  for (const group of groupBy(taken, ({ taker, owner }) => `${taker.agent} ${owner.agent}`).values()) {
    const { taker, owner } = group[0];
    const commit = head.slice(0, 10);
    const paths = group.map(({ path }) => path);
    if (!liveAgent(owner.agent)) continue;
    const [key, files] = [`commit ${head} ${owner.agent}`, fenced("files", few(paths, 10))];
    const toOwner = `${taker.name} committed your uncommitted work, in ${commit}:\n${files}\nCheck that it was ready.`;
    const toTaker = `Your commit ${commit} took uncommitted work of ${owner.name}, who has been told:\n${files}`;
    notify(owner.agent, { key, text: toOwner });
    notify(taker.agent, { key, text: toTaker, subagent: taker.subagent });
  }
}

/** The losses that have been told, in the repositories whose `work` folders these are, newest first. */
export function listLosses(works: string[]): (Loss & { place: Place })[] {
  const all = works.flatMap(checkoutFoldersIn).flatMap((folder) => {
    const losses = readLosses(folder).filter(({ told, at }) => told && Date.now() - at < KEEP_MS);
    const place = losses.length > 0 && placeOfFolder(folder);
    return place ? losses.map((loss) => ({ ...loss, place })) : [];
  });
  return all.reverse().sort((a, b) => b.at - a.at);
}
