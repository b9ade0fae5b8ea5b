/** What the guards and the net do at each moment of a session. */
import { describeError } from "../base/errors.ts";
import { runsOf } from "../base/shell-runs.ts";
import type { Answer } from "../clients/host.ts";
import { gitCallsOf } from "../work/git-calls.ts";
import { noteDeeds, noteTips } from "../work/guards/authorship.ts";
import { type GuardedCall, guardedCallOf } from "../work/guards/call.ts";
import { movesHead } from "../work/guards/git-kinds.ts";
import { trackHead } from "../work/guards/head-watch.ts";
import { readInventory } from "../work/guards/inventory.ts";
import type { Targets } from "../work/guards/targets.ts";
import { keyOf } from "../work/versions/calls.ts";
import { currentWork } from "../work/versions/look.ts";
import { describeLoss } from "../work/versions/notices.ts";
import { afterCall, beforeCall, betweenCalls, cancelCall, type Observer } from "../work/versions/observe.ts";
import { keepNotes, remember } from "./notes.ts";
import { siblingsOf } from "./roster.ts";
import { attempt } from "./settings.ts";

const GUARDED = ["git", "gh", "rm", "unlink"];

function companyOf({ self, present }: Observer): () => boolean {
  return () => siblingsOf(self, present).length > 0;
}

async function guard(guarded: GuardedCall): Promise<Answer | undefined> {
  if (guarded.event.tool?.kind !== "edit") return (await import("../work/guards/shell-guard.ts")).guardShell(guarded);
  const refusal = await (await import("../work/guards/edit-guard.ts")).guardEdit(guarded);
  return refusal ? { refusal } : undefined;
}

/** Keeps what the call could destroy, and gives the guards' answer to it. */
export async function beforeTool(observer: Observer): Promise<Answer | undefined> {
  const { settings, visit, self, present } = observer;
  const { event } = visit;
  const listed = beforeCall(observer);
  const workAt: GuardedCall["workAt"] = (place, isWanted) =>
    listed.includes(place.repo_key)
      ? readInventory(settings, place).files.filter(isWanted)
      : currentWork(settings, place, isWanted);
  const { runs, isCut } = runsOf(event.tool);
  const isGuarded =
    settings.guard !== "off" &&
    (event.tool?.kind === "edit" || isCut || runs.some(({ program }) => GUARDED.includes(program)));
  const answer = isGuarded
    ? await guard(guardedCallOf(settings, visit, { self, present, workAt })).catch(
        (error) => void visit.log(describeError(error)),
      )
    : undefined;
  if (answer?.refusal) cancelCall(observer);
  else {
    attempt(settings, () => noteTips(visit, keyOf(event), companyOf(observer)));
    if (gitCallsOf(event.tool).some(movesHead))
      attempt(settings, () => trackHead(settings, self, companyOf(observer), true));
  }
  return answer;
}

/** Follows which of the agent's subagents are at work. One that Esc ends gets no event, so none outlasts a prompt. */
function noteSubagents({ visit }: Observer, hasWritten: boolean): void {
  const { moment, subagent, payload } = visit.event;
  const { agentId, status } = Object(payload.tool_response);
  if (moment === "afterTool" && subagent && hasWritten) remember(visit, "subagents", subagent);
  else if (moment === "subagentEnd") keepNotes(visit, "subagents", (id) => id !== subagent);
  else if (moment === "afterTool") keepNotes(visit, "subagents", (id) => id !== agentId || status === "async_launched");
  else if (!subagent && moment !== "dialog" && moment !== "turnEnd") keepNotes(visit, "subagents", () => false);
}

/** Brings what is known of the session's checkouts up to date: its edits, its commits and its HEAD. */
export async function noteWork(observer: Observer): Promise<void> {
  const { settings, visit, self, present } = observer;
  const { event, env } = visit;
  const isAfterTool = event.moment === "afterTool";
  const changed = (isAfterTool && attempt(settings, () => afterCall(observer))) || [];
  if (!isAfterTool && event.moment !== "dialog") attempt(settings, () => betweenCalls(observer));
  noteSubagents(observer, changed.length > 0);
  if (event.moment === "end") return;

  if (isAfterTool) attempt(settings, () => noteDeeds(settings, visit, self, keyOf(event)));
  // A command that the person refused has no closing event, but none outlasts the turn.
  const isOwnMoveOver = isAfterTool
    ? gitCallsOf(event.tool).some(movesHead)
    : !/^(dialog|subagentEnd)$/.test(event.moment);
  attempt(settings, () => trackHead(settings, self, companyOf(observer), isOwnMoveOver ? false : undefined));
  const mayConflict = ({ place, paths }: Targets) =>
    paths.length > 0 && present.length > 1 && present.some(({ repo_key }) => repo_key !== place.repo_key);
  for (const targets of settings.guard === "off" ? [] : changed.filter(mayConflict)) {
    await (await import("../work/guards/warnings.ts")).warnOfConflicts(settings, targets, self, present, env);
  }
}

/** Tells the person of the losses that this event has brought to light, all at once. */
export async function alertOfLosses({ losses, visit }: Observer): Promise<void> {
  const [first] = losses;
  if (!first) return;
  const text = `${describeLoss(first)}${losses.length > 1 ? `, and ${losses.length - 1} more` : ""}. See "lost".`;
  await (await import("../agents/alerts.ts")).alertPerson(`loss ${first.id}`, "Work was lost", text, visit.env);
}
