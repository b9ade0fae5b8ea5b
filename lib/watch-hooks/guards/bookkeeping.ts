/** Keeps what is known of a session's checkout up to date. */
import type { HookEvent } from "../../hosts/host.ts";
import { agentOf, type Entry } from "../registry.ts";
import { findAgent, placeOf } from "../roster.ts";
import type { Settings } from "../settings.ts";
import { recordEdit, reopen, settle, targetsOf } from "./edits.ts";
import type { GitCall } from "./git-calls.ts";
import { gitCallsOf } from "./git-guard.ts";
import { changesCheckout, mayBringBackWork, movesHead } from "./git-hazards.ts";
import { trackHead } from "./head-watch.ts";
import { wasToldOfConflict, workRecordsOf } from "./work-records.ts";

async function noteEdits(settings: Settings, event: HookEvent, self: Entry, roster: Entry[]): Promise<void> {
  if (event.tool?.hasFailed) return;
  const agent = agentOf(self);
  // Every file is recorded before the first trial merge, which may be slow or fail.
  const recorded = targetsOf(settings, event).map((target) => ({ target, record: recordEdit(target, agent) }));
  for (const { target, record } of settings.guard === "off" ? [] : recorded) {
    const rivals = record.edits.filter(
      (edit) =>
        edit.root !== target.place.repo_key &&
        edit.agent !== agent &&
        findAgent(roster, edit.agent) &&
        !wasToldOfConflict(record, agent, edit.agent),
    );
    if (rivals.length === 0) continue;
    const { warnOfConflicts } = await import("./conflicts.ts");
    warnOfConflicts(settings, target, self, rivals, roster);
  }
}

/** Notes what `calls` committed, restored, stashed or brought back, in each checkout in which they ran. */
async function noteGitCalls(settings: Settings, self: Entry, calls: GitCall[]): Promise<void> {
  if (calls.length === 0) return;
  // A relative `cd` in the line may already have moved the session's folder, so its own checkout always counts.
  const places = [self, ...calls.map(({ cwd }) => placeOf(cwd))];
  const afterStash = calls.some(({ subcommand }) => subcommand === "stash");
  for (const place of new Map(places.map((place) => [place.repo_key, place])).values()) {
    const work = workRecordsOf(settings, place);
    if (calls.some(mayBringBackWork)) await reopen(work, place, agentOf(self));
    await settle(work, place, { afterStash });
  }
}

/** Brings what is known of the session's checkout up to date: its edits, its HEAD, and what has been committed. */
export async function noteWork(settings: Settings, event: HookEvent, self: Entry, roster: Entry[]): Promise<void> {
  await noteEdits(settings, event, self, roster);
  const calls = gitCallsOf(event);
  // A command that the person refused has no closing event, but none outlasts the turn.
  const isOwnMoveOver = event.moment !== "afterTool" || calls.some(movesHead);
  const hasMoved = trackHead(settings, self, isOwnMoveOver ? false : undefined);
  await noteGitCalls(settings, self, calls.filter(changesCheckout));
  if (hasMoved) await settle(workRecordsOf(settings, self), self, {});
}
