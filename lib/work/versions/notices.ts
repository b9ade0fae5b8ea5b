/**
 * Records what a look found, and tells of each loss. An empty file in `kept/untold/<agent>/` stands for a loss that the
 * agent has yet to hear of, named `<id>.owner`, or `<id>.caller` and then the subagent that made the call.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { noteInJournal } from "../../agents/journal.ts";
import { type News, speakerFor, URGENCY, type Visit } from "../../agents/part.ts";
import { fenced, headWithin, oneLine } from "../../base/display.ts";
import { invocation } from "../../base/executables.ts";
import { createFile, listDirectory, makeDirectory, removeFile } from "../../base/files.ts";
import { hashOf } from "../../base/hash.ts";
import { agentOf, type Entry, listEntries } from "../../watch-hooks/registry.ts";
import { findAgent, nameOf, type Place } from "../../watch-hooks/roster.ts";
import { PART_NAME, type Settings } from "../../watch-hooks/settings.ts";
import { few, tagFor } from "../../watch-hooks/wording.ts";
import { type Editor, type Inventory, NOBODY, nextOrder } from "../guards/inventory.ts";
import { hasCopy, keptPath } from "./copies.ts";
import { addLoss, amendLoss, closeLoss, type Loss, readLoss } from "./losses.ts";
import type { Survey } from "./survey.ts";

const MAX_SHOWN = 8;
/** A formatter may pass over thousands of files, and each record costs a write. */
const MAX_LIGHT_RECORDS = 500;
/** The `how` of a loss during no call, which is most likely a person's deliberate doing. */
const NO_CALL = "no agent's call";

export function untoldPath(settings: Settings, agent: string): string {
  return keptPath(settings, "untold", agent);
}

function listUntold(settings: Settings, agent: string): string[] {
  return existsSync(untoldPath(settings, agent)) ? listDirectory(untoldPath(settings, agent)) : [];
}

function markUntold(settings: Settings, agent: string, name: string): void {
  makeDirectory(untoldPath(settings, agent));
  createFile(join(untoldPath(settings, agent), name), "");
}

function markOf(subagent: string | undefined): string {
  return subagent ? `caller.${hashOf(subagent)}` : "caller";
}

/** The ids of the losses of `agent` that a call caused, that are still open, and of which it has not heard. */
export function wakingLosses(settings: Settings, agent: string): string[] {
  const ids = listUntold(settings, agent).flatMap((name) => /^(\w+)\.owner$/.exec(name)?.[1] ?? []);
  return ids
    .sort()
    .slice(0, 50)
    .filter((id) => (readLoss(settings, id)?.how ?? NO_CALL) !== NO_CALL);
}

/** Stores the replacements of a look, and leaves word for those whom they concern. */
export function recordReplacements(
  settings: Settings,
  place: Place,
  { replacements, returned, filled }: Survey,
  inventory: Inventory,
): Loss[] {
  for (const loss of returned.flatMap((work) => readLoss(settings, work.loss ?? "") ?? [])) closeLoss(settings, loss);
  for (const { id, change } of filled) {
    const loss = readLoss(settings, id);
    if (loss) amendLoss(settings, loss, change.now.hash);
  }
  if (replacements.length === 0) return [];
  const everyone = [...listEntries(settings).entries, ...listEntries(settings, "ended").entries];
  const nameOfOne = (who: Pick<Editor, "agent" | "name"> | undefined) =>
    who ? ((findAgent(everyone, who.agent) ? undefined : who.name) ?? nameOf(who.agent, everyone)) : null;
  const team = place.repository ?? place.repo_key;
  const losses: Loss[] = [];
  const order = nextOrder(inventory);
  let room = MAX_LIGHT_RECORDS;
  for (const { change, work, victims } of replacements) {
    const { path, now, blame } = change;
    const { hash, mode = 0, size = 0 } = work.seen ?? {};
    const content = hasCopy(settings, hash) ? hash : undefined;
    const isLoss = victims.length > 0;
    if (isLoss ? !content && !inventory.keeps : !content || room-- <= 0) continue;
    const owners = (isLoss ? victims : work.editors).filter(
      ({ agent }) => agent !== NOBODY && agent !== blame.culprit?.agent,
    );
    const calls = blame.culprit ? [blame.culprit] : blame.suspects;
    const how = oneLine([...new Set(calls.map((call) => call.how))].join(" or ") || NO_CALL);
    const facts = {
      path,
      checkout: place.repo_key,
      team,
      owner: nameOfOne(owners.at(-1)),
      by: nameOfOne(blame.culprit),
      how,
    };
    const copies = { size, mode, content, left: now.hash, base: (work.state ?? change.state)?.base };
    const editors = work.editors.map((editor) => ({ ...editor }));
    const loss = addLoss(settings, { ...facts, ...copies, editors, order }, isLoss ? "losses" : "changes");
    if (!isLoss) continue;
    work.loss = loss.id;
    losses.push(loss);
    for (const { agent } of owners) markUntold(settings, agent, `${loss.id}.owner`);
    for (const { agent, subagent } of calls.filter((call) => !owners.some((owner) => owner.agent === call.agent))) {
      markUntold(settings, agent, `${loss.id}.${markOf(subagent)}`);
    }
  }
  for (const loss of losses.slice(0, MAX_SHOWN)) {
    noteInJournal({
      kind: "loss",
      agent: loss.by ?? loss.owner ?? "",
      text: `${describeLoss(loss)}; restore ${loss.id}`,
      team,
    });
  }
  return losses;
}

export function describeLoss({ path, owner, by, how }: Loss): string {
  return `${oneLine(path)} (${owner ? `work of ${oneLine(owner)}` : "no agent's work"}), by ${by ? `${oneLine(by)}: ` : ""}${oneLine(how)}`;
}

function reportOf(settings: Settings, self: Entry, losses: Loss[], isOwner: boolean, program: string): string {
  const shown = losses.slice(0, MAX_SHOWN);
  const isBack = ({ id }: Loss) => !readLoss(settings, id);
  const isKept = ({ content, mode }: Loss) => content !== undefined || mode === 0;
  const lines = shown.map((loss) => {
    const where = loss.checkout === self.repo_key ? "" : ` in ${oneLine(loss.checkout)}`;
    return `${loss.id}${where}: ${describeLoss(loss)}${isBack(loss) ? " [already restored]" : isKept(loss) ? "" : " [no copy was kept]"}`;
  });
  const ids = shown.filter((loss) => isKept(loss) && !isBack(loss)).map(({ id }) => id);
  const caller = losses.every(({ by }) => by)
    ? "That call destroyed uncommitted work that is not yours."
    : "Uncommitted work that is not yours was destroyed while your call ran, perhaps by something else.";
  const advice = isOwner ? "To put it back" : "Unless that was agreed, put it back";
  const mayBeMeant = shown.some(({ by, how }) => (isOwner ? how === NO_CALL : !by));
  return [
    `${tagFor(self)} ${isOwner ? "Uncommitted work of yours was destroyed." : caller}`,
    fenced("lost work", lines.join("\n")),
    ids.length > 0 &&
      `${mayBeMeant ? "Your user may have meant that, so ask before you put it back" : advice}: ${program} restore ${ids.join(" ")}`,
    losses.length > shown.length &&
      `That is ${shown.length} of ${losses.length} files. "${program} lost" lists all, and "${program} restore FOLDER" takes many.`,
  ]
    .filter(Boolean)
    .join("\n");
}

/** The losses that `self` has not heard of. A subagent hears only of those that its own calls caused. */
export function lossNews(settings: Settings, visit: Visit, self: Entry): News[] {
  const { event, env } = visit;
  const agent = agentOf(self);
  const isOurs = (name: string) => visit.takesContext || name.endsWith(`.${markOf(event.subagent)}`);
  if (!(visit.takesContext || event.moment === "afterTool") || event.moment === "start") return [];
  if (!listUntold(settings, agent).some(isOurs)) return [];

  function offer(room: number) {
    visit.lock();
    const marks = listUntold(settings, agent).filter(isOurs);
    const program = invocation(speakerFor(self, PART_NAME), env);
    const lossesOf = (isOwner: boolean) =>
      [...new Set(marks.filter((name) => name.endsWith(".owner") === isOwner).map((name) => name.replace(/\..*/, "")))]
        .flatMap((id) => readLoss(settings, id) ?? readLoss(settings, id, "changes") ?? [])
        .sort((a, b) => (a.path < b.path ? -1 : 1));
    const [own, caused] = [lossesOf(true), lossesOf(false)];
    const reports = [caused, own].flatMap((losses) =>
      losses.length > 0 ? reportOf(settings, self, losses, losses === own, program) : [],
    );
    const ownerless = caused.filter(({ owner }) => !owner).map(({ path }) => path);
    return {
      context: headWithin(reports.join("\n"), room),
      notice:
        ownerless.length > 0
          ? `${speakerFor(self, PART_NAME)}: uncommitted work in ${few(ownerless)} was destroyed; see "${program} lost"`
          : undefined,
      commit() {
        for (const name of marks) removeFile(join(untoldPath(settings, agent), name));
      },
    };
  }
  return [{ urgency: URGENCY.lostWork, offer }];
}
