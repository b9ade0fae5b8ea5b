/**
 * What the guards and the safety net do at each moment of a session. Before a call that may write, a look keeps what the
 * call could destroy, and the guards may deny it. After it, another look keeps what it wrote.
 *
 * `git stash` beside a sibling's edit, say: `when-to-look.ts` looks and opens the call, `guards/shell-guard.ts` finds the
 * sibling's file at stake, and the call is denied. Run by a script it passes, and the look after it finds the loss.
 */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { type News, type Part, URGENCY, type Visit } from "../agents/part.ts";
import { isRoutine, mayWrite } from "../agents/tool-calls.ts";
import { attempt } from "../base/errors.ts";
import { runsOf } from "../base/shell-runs.ts";
import { SECOND } from "../base/time.ts";
import type { Answer, HookEvent, ToolCall } from "../clients/host.ts";
import { trackHead } from "./commit-log.ts";
import { finishGitBy, isSmallCheckout } from "./git.ts";
import { gitCallsOf, movesHead } from "./git-calls.ts";
import { editNote, guardMode, including, takeOpenCalls, WORK_PART, workSettingProblems } from "./notes.ts";
import type { Call } from "./versions/calls.ts";
import { hasChanged } from "./versions/copies.ts";
import { type Present, readPresent } from "./versions/present.ts";

const GUARDED = ["git", "gh", "rm", "unlink"];

/** What the looks and the guards may spend of a hook's time. */
const HOOK_MS = 9 * SECOND;

const loadLooks = () => import("./when-to-look.ts");

/** Any git command that writes may, since it may be an alias. */
function mayMoveHead(tool: ToolCall | undefined): boolean {
  return gitCallsOf(tool).some((call) => mayWrite(tool) || movesHead(call));
}

async function guard(visit: Visit, looked: Present[], mailer: string): Promise<Answer | undefined> {
  const { tool } = visit.event;
  const { runs, isCut } = runsOf(tool);
  if (guardMode(visit.env) === "off") return undefined;
  if (tool?.kind === "edit") return (await import("./guards/edit-guard.ts")).guardEdit(visit, looked, mailer);
  if (!isCut && !runs.some(({ program }) => GUARDED.includes(program))) return undefined;
  return (await import("./guards/shell-guard.ts")).guardShell(visit, looked, mailer);
}

/** Keeps what the call could destroy, and gives the guards' answer to it. */
async function beforeTool(visit: Visit, mailer: string): Promise<News[]> {
  const { event, log } = visit;
  const { openCall, cancelCall } = await loadLooks();
  const looked = await openCall(visit);
  const { refusal, notice } = (await attempt(log, () => guard(visit, looked, mailer))) ?? {};
  if (refusal) for (const { place } of looked) attempt(log, () => cancelCall(visit, place));
  else if (mayMoveHead(event.tool)) attempt(log, () => trackHead(visit, true));
  return refusal || notice ? [{ urgency: URGENCY.refusal, text: refusal ?? "", forPerson: notice }] : [];
}

/** At the edges of a turn: no call outlasts it, and a person may have been at work. */
async function betweenCalls(visit: Visit): Promise<unknown> {
  const { agent, event } = visit;
  const { moment, subagent } = event;
  const isOver = (call: Call) =>
    call.agent === agent.id && !call.ended_at && (moment === "end" || (call.subagent ?? "") === subagent);
  const open = takeOpenCalls(visit, isOver);
  for (const { place } of open) await (await loadLooks()).endCalls(visit, place, isOver, { asksGit: true });
  if (moment === "subagentEnd" || open.some(({ place }) => place.root === agent.root)) return;
  // At its end there is no time for that, since its worktree may be removed at once.
  if (moment === "turnEnd" && agent.git_dir && !isSmallCheckout(agent.git_dir))
    return (await loadLooks()).lookInBackground(visit, agent);
  const isLast = agent.git_dir && (moment === "turnEnd" || moment === "end");
  if (isLast || readPresent(agent).files.some((work) => hasChanged(agent.root, work)))
    return (await loadLooks()).lookFor(visit, agent);
}

/** Follows which of the agent's subagents are at work. One that Esc ends gets no event, so none outlasts a prompt. */
function subagentsAfter({ moment, subagent, payload, tool }: HookEvent, ids: string[]): string[] {
  const { agentId, status } = Object(payload.tool_response);
  if (moment === "subagentEnd") return ids.filter((id) => id !== subagent);
  if (moment !== "afterTool") return subagent || moment === "turnEnd" ? ids : [];
  if (subagent && (tool?.kind === "edit" || mayWrite(tool))) return including(ids, subagent);
  return ids.filter((id) => id !== agentId || status === "async_launched");
}

async function attend(visit: Visit, mailer: string): Promise<News[]> {
  const { event, env, log } = visit;
  const { moment, tool } = event;
  using _limit = finishGitBy(performance.now() + HOOK_MS);
  if (moment === "beforeTool") return tool && !isRoutine(tool) ? await beforeTool(visit, mailer) : [];
  if (moment === "slashCommand" || moment === "dialog") return [];
  if (moment !== "afterTool") await attempt(log, () => betweenCalls(visit));
  else if (tool?.kind === "edit" || mayWrite(tool))
    await attempt(log, async () => (await loadLooks()).closeCall(visit));
  editNote(visit, "subagents", (ids) => subagentsAfter(event, ids));
  // A command that the person refused has no closing event, but none outlasts the turn.
  const isOwnMoveOver = moment === "afterTool" ? mayMoveHead(tool) : moment !== "subagentEnd";
  if (moment !== "end") attempt(log, () => trackHead(visit, isOwnMoveOver ? false : undefined));
  if (moment === "start") workSettingProblems(env).forEach(log);
  if (moment === "start" || moment === "turnEnd")
    await attempt(log, async () => (await import("./versions/prune.ts")).pruneIfDue());
  return [];
}

/** `mailer` is the program whose `send` a denial points to. */
export function workPart(mailer: string): Part {
  const signsIn = (gitDir: string) =>
    ["HEAD", "logs/HEAD", "reftable"].map((name) => join(gitDir, name)).filter(existsSync);
  return {
    name: WORK_PART,
    attend: (visit) => attend(visit, mailer),
    signs: ({ git_dir }) => ({ paths: git_dir ? signsIn(git_dir) : [] }),
  };
}
