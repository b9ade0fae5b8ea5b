/** `losses.json`: the versions that the judge thinks someone should miss, and the telling of them. */

import { noteInJournal } from "../../agents/journal.ts";
import { notify, withdrawNotice } from "../../agents/notices.ts";
import { URGENCY } from "../../agents/part.ts";
import { type Place, teamAt, teamOf } from "../../agents/place.ts";
import { readAgent } from "../../agents/record.ts";
import { counted, fenced, oneLine } from "../../base/display.ts";
import { isPresent, readText, removeFile, replaceFile } from "../../base/files.ts";
import { invocation } from "../../base/launch.ts";
import type { Call } from "./calls.ts";
import { hasCopy } from "./copies.ts";
import type { Verdict } from "./judge.ts";
import { checkoutFoldersIn, KEEP_MS, parseOwn, type Witness, workFolder } from "./log.ts";
import type { Change } from "./look.ts";
import { type Author, isRemovedCheckout, NOBODY, type Present, placeOfFolder } from "./present.ts";

const MAX_SHOWN = 8;
/** The `how` of a change during no call, which is most likely a person's deliberate doing. */
export const NO_CALL = "no agent's call";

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
  const losses = isPresent(`${folder}/losses.json`) ? parseOwn<Loss[]>(readText(`${folder}/losses.json`)) : [];
  return Array.isArray(losses) ? losses : [];
}

/** The caller holds the checkout's lock. */
export function writeLosses(folder: string, losses: Loss[]): void {
  if (losses.length > 0) replaceFile(`${folder}/losses.json`, JSON.stringify(losses));
  else removeFile(`${folder}/losses.json`);
}

/** Takes the losses that `isOver` picks off the list. Whoever has yet to hear of them is not sent to restore what is back. */
export function closeLosses(folder: string, isOver: (loss: Loss) => boolean): void {
  const losses = readLosses(folder);
  const [over, open] = [losses.filter(isOver), losses.filter((loss) => !isOver(loss))];
  if (over.length === 0) return;
  writeLosses(folder, open);
  const stillTold = new Set(open.map(({ told }) => told));
  for (const [told = "", { victims, calls }] of new Map(over.map((loss) => [loss.told, loss]))) {
    if (!stillTold.has(told)) for (const { agent } of [...victims, ...calls]) if (agent) withdrawNotice(agent, told);
  }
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
  const [program, work] = [invocation(process.env), workFolder(place)];
  const shown = losses.toSorted((a, b) => (a.path < b.path ? -1 : 1)).slice(0, MAX_SHOWN);
  const isKept = ({ hash, size }: Loss) => hasCopy(work, hash) || size === 0;
  const restore = `${program} restore ${shown
    .filter(isKept)
    .map(({ id }) => id)
    .join(" ")}`;
  const rest =
    losses.length > shown.length
      ? `That is ${shown.length} of ${losses.length} files. "${program} lost" lists all, and "${program} restore FOLDER" takes many.`
      : "";
  if (!isOwner && shown.every(isKept) && losses.every((loss) => !ownerOfLoss(loss))) {
    return `That call dropped uncommitted work in ${counted(losses.length, "file")} that no agent made. If your user did not ask for that: ${restore}${rest && `. ${rest}`}`;
  }
  const where = readAgent(reader)?.root === place.root ? "" : ` in ${oneLine(place.root)}`;
  const lines = shown.map(
    (loss) => `${loss.id}${where}: ${describeLoss(loss)}${isKept(loss) ? "" : " [no copy was kept]"}`,
  );
  const isSure = losses.every(({ calls }) => (isOwner ? calls.length > 0 : blameOf(calls).by));
  const caused = isSure
    ? "That call destroyed uncommitted work that is not yours."
    : "Uncommitted work that is not yours was destroyed while your call ran, perhaps by something else.";
  const advice = !isSure
    ? "Your user may have meant that, so ask before you put it back"
    : isOwner
      ? "To put it back"
      : "Unless that was agreed, put it back";
  return [
    isOwner ? "Uncommitted work of yours was destroyed." : caused,
    fenced("lost work", lines.join("\n")),
    shown.some(isKept) && `${advice}: ${restore}`,
    rest,
  ]
    .filter(Boolean)
    .join("\n");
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
  const owners = new Set(losses.flatMap(({ victims }) => victims.flatMap(({ agent }) => agent || [])));
  for (const agent of owners) {
    const own = losses.filter(({ victims }) => victims.some((victim) => victim.agent === agent));
    const cue = own.some(({ calls }) => calls.length > 0)
      ? "Uncommitted work of yours was destroyed. How to restore it follows as context."
      : undefined;
    notify(agent, { key, text: reportOf(place, agent, own, true), urgency: URGENCY.lostWork, cue });
  }
  for (const [agent, { subagent }] of new Map(losses.flatMap(({ calls }) => calls.map((call) => [call.agent, call])))) {
    const caused = losses.filter(({ calls }) => calls.some((call) => call.agent === agent));
    if (!owners.has(agent))
      notify(agent, { key, text: reportOf(place, agent, caused, false), urgency: URGENCY.lostWork, subagent });
  }
  for (const loss of losses.slice(0, MAX_SHOWN)) {
    const agent = blameOf(loss.calls).by ?? ownerOfLoss(loss) ?? "";
    noteInJournal({
      kind: "loss",
      agent,
      text: `${describeLoss(loss)}; restore ${loss.id}`,
      team: teamOf(place),
      key: `loss ${loss.id}`,
    });
  }
}

export function lossesOf(verdicts: Verdict[]): Loss[] {
  return verdicts.flatMap(({ before: { id, path, hash, size, authors }, victims, suspects }) => {
    const calls = suspects.map(({ agent, name, how, key, subagent }) => ({ agent, name, how, key, subagent }));
    return victims.length > 0 ? { id, path, hash, size, at: Date.now(), authors, victims, calls } : [];
  });
}

function isSameCall(one: Loss["calls"][number], other: Call): boolean {
  return one.agent === other.agent && one.key === other.key;
}

/** Lists the `found` losses, closes those whose work has come back, and tells of those that are due. Gives the last. */
export function recordLosses(present: Present, folder: string, found: Loss[], changes: Change[]): Loss[] {
  const returned = new Map(changes.map(({ path, now }) => [path, now.hash ?? "gone"]));
  if (returned.size > 0)
    closeLosses(folder, ({ path, hash, size }) => returned.get(path) === (hash ?? (size === 0 && "gone")));
  const changeOf = new Map(changes.map((change) => [change.path, change]));
  const furtherChangeOf = ({ path, calls }: Loss) =>
    changeOf.get(path)?.calls.some((call) => calls.some((own) => isSameCall(own, call)))
      ? changeOf.get(path)
      : undefined;
  if (found.length === 0 && !present.has_untold && !readLosses(folder).some(furtherChangeOf)) return [];
  // A look that was killed may have listed some already.
  const losses = [...new Map([...found, ...readLosses(folder)].map((loss) => [loss.id, loss])).values()].sort(
    (a, b) => a.at - b.at,
  );
  // A call may set work aside and bring it back, as a pre-commit hook does.
  function mayComeBack({ calls }: Loss): boolean {
    const open = present.calls.filter((call) => !call.ended_at && calls.some((own) => isSameCall(own, call)));
    return open.length > 0 && (open.length === calls.length || open.some(({ commits }) => commits));
  }
  for (const loss of losses) loss.left = furtherChangeOf(loss)?.now.hash ?? loss.left;
  const due = losses.filter((loss) => !loss.told && !mayComeBack(loss));
  if (due[0]) tell(present.place, due, `loss ${due[0].id}`);
  present.has_untold = losses.some(({ told }) => !told) || undefined;
  writeLosses(folder, losses);
  return due;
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
