/** What happens at each moment of a session. */
import { join } from "node:path";
import { describeError } from "../errors.ts";
import type { HookEvent } from "../hosts/event.ts";
import { answerHost, takesContext } from "../hosts/hook.ts";
import { isFromSubagent } from "../hosts/subagent.ts";
import { guardedCallOf } from "./guards/call.ts";
import { guardEdit } from "./guards/edit-guard.ts";
import { recordEdit, reopen, settle, targetsOf } from "./guards/edits.ts";
import type { GitCall } from "./guards/git-calls.ts";
import { gitCallsOf, guardGit } from "./guards/git-guard.ts";
import { changesCheckout, mayBringBackWork, movesHead } from "./guards/git-hazards.ts";
import { trackHead } from "./guards/head-watch.ts";
import { wasToldOfConflict, workRecordsOf } from "./guards/work-records.ts";
import { attend, endSession, purgeRoster } from "./lifecycle.ts";
import { tellNews } from "./news.ts";
import { agentOf, type Entry } from "./registry.ts";
import { findAgent, placeOf } from "./roster.ts";
import { log, type Settings } from "./settings.ts";
import { answerSlashCommand } from "./slash.ts";
import { requestSummary } from "./summary.ts";
import { tidy } from "./tidy.ts";

async function beforeTool(settings: Settings, event: HookEvent, env: NodeJS.ProcessEnv): Promise<void> {
  if (settings.guard === "off") return;
  const guarded = guardedCallOf(settings, event, env);
  const calls = gitCallsOf(event);
  const refusal = event.tool?.kind === "edit" ? await guardEdit(guarded) : await guardGit(guarded, calls);
  answerHost(event, { refusal });
  if (!refusal && calls.some(movesHead)) trackHead(settings, guarded.self(), true);
}

async function noteEdits(settings: Settings, event: HookEvent, self: Entry, roster: Entry[]): Promise<void> {
  const { hook_event_name, tool_response } = event.payload;
  if (hook_event_name === "PostToolUseFailure" || Object(tool_response).error) return;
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
    const { warnOfConflicts } = await import("./guards/conflicts.ts");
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
async function noteWork(settings: Settings, event: HookEvent, self: Entry, roster: Entry[]): Promise<void> {
  await noteEdits(settings, event, self, roster);
  const calls = gitCallsOf(event);
  // A command that the person refused has no closing event, but none outlasts the turn.
  const isOwnMoveOver = event.moment !== "afterTool" || calls.some(movesHead);
  const hasMoved = trackHead(settings, self, isOwnMoveOver ? false : undefined);
  await noteGitCalls(settings, self, calls.filter(changesCheckout));
  if (hasMoved) await settle(workRecordsOf(settings, self), self, {});
}

export async function handleEvent(settings: Settings, event: HookEvent, env: NodeJS.ProcessEnv): Promise<void> {
  const { moment } = event;
  const isSubagent = isFromSubagent(event, join(settings.state, "subagents"));
  if (moment === "beforeTool") return beforeTool(settings, event, env);
  if (moment === "slashCommand") return answerSlashCommand(settings, event, env);
  if (moment === "end") {
    endSession(settings, event);
    return tidy(settings);
  }

  // Registering comes before looking, so that two sessions that start together see each other.
  const self = await attend(settings, event, isSubagent, env);
  const roster = purgeRoster(settings, self);
  await noteWork(settings, event, self, roster).catch((error) => log(settings, describeError(error)));
  if (moment === "turnEnd") await requestSummary(settings, self, event.payload.transcript_path ?? "", env);
  if (takesContext(event) && !isSubagent) await tellNews(settings, event, self, roster, env);
  if (moment !== "start") return;
  for (const problem of settings.problems) log(settings, problem);
  tidy(settings);
}
