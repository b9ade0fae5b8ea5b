/** What watch-hooks does at each moment of a session. */
import { describeError } from "../errors.ts";
import { makeDirectory } from "../files.ts";
import { type Lookout, type News, type Part, speakerFor, URGENCY, type Visit } from "../session/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS } from "../session/record.ts";
import { SWITCH_CAUSES } from "../session/succession.ts";
import { noteWork } from "./guards/bookkeeping.ts";
import { guardedCallOf } from "./guards/call.ts";
import { guardEdit } from "./guards/edit-guard.ts";
import { gitCallsOf, guardGit } from "./guards/git-guard.ts";
import { movesHead } from "./guards/git-hazards.ts";
import { trackHead } from "./guards/head-watch.ts";
import { moveReleasedWork } from "./guards/work-records.ts";
import { refresh, releasedSessions, retire, takeRoll } from "./lifecycle.ts";
import { inboxPath, wakingMail } from "./mailbox.ts";
import { newsFor } from "./news.ts";
import { idsOf, readEntry } from "./registry.ts";
import { readRoster } from "./roster.ts";
import { attempt, PART_NAME, readSettings, type Settings } from "./settings.ts";
import { takeStated } from "./stated-summaries.ts";
import { requestSummary, storeSummary } from "./summary.ts";
import { tidy } from "./tidy.ts";

function refusing(refusal: string | undefined): News[] {
  return refusal ? [{ urgency: URGENCY.refusal, offer: () => ({ refusal }) }] : [];
}

async function guard(settings: Settings, visit: Visit): Promise<string | undefined> {
  if (settings.guard === "off") return undefined;
  const guarded = guardedCallOf(settings, visit);
  const calls = gitCallsOf(visit.event);
  const refusal = visit.event.tool?.kind === "edit" ? await guardEdit(guarded) : await guardGit(guarded, calls);
  if (!refusal && calls.some(movesHead)) trackHead(settings, guarded.self(), true);
  return refusal;
}

async function attend(visit: Visit): Promise<News[]> {
  const { agent, event, env } = visit;
  const { moment } = event;
  const settings = { ...readSettings(env), lockWaitMs: HOOK_LOCK_WAIT_MS };
  if (visit.hasArrived(PART_NAME)) attempt(settings, () => moveReleasedWork(settings));
  if (moment === "beforeTool" && !visit.hasArrived(PART_NAME)) return refusing(await guard(settings, visit));
  if (moment === "end") {
    // After a switch a start follows, and takes the entry over.
    if (!SWITCH_CAUSES.includes(event.cause)) retire(settings, agent.session_id, readRoster(settings), "has ended");
    tidy(settings);
    return [];
  }

  const id = agent.session_id;
  attempt(settings, () => takeStated(settings, id, (summary) => storeSummary(settings, id, summary)));
  const { self, roster } = takeRoll(settings, visit);
  if (moment === "beforeTool") return refusing(await guard(settings, visit));
  if (moment === "slashCommand") {
    return refusing(await (await import("./slash.ts")).answerSlashCommand({ settings, roster, self }, event));
  }
  await noteWork(settings, event, self, roster).catch((error) => visit.log(describeError(error)));
  if (moment === "turnEnd") await requestSummary(settings, self, event.transcript, env);
  if (moment === "start") {
    settings.problems.forEach(visit.log);
    attempt(settings, () => tidy(settings));
  }
  return visit.takesContext ? newsFor(settings, visit, self, roster) : [];
}

function lookout(agent: Agent, env: NodeJS.ProcessEnv): Lookout {
  const settings = readSettings(env);
  const entry = readEntry(settings, agent.session_id);
  const ids = entry ? idsOf(entry) : [agent.session_id];
  const inbox = inboxPath(settings, agent.session_id);
  const cue = `[${speakerFor(agent, PART_NAME)}] A message for you follows as context.`;
  return {
    paths: [inbox],
    keepAlive() {
      makeDirectory(inbox);
      // Any other client's own process shows that it lives.
      if (entry && agent.is_shared) refresh(settings, agent, entry);
    },
    wakes: () => [{ cue, reasons: wakingMail(ids, settings) }],
  };
}

export const rosterPart: Part = {
  name: PART_NAME,
  hooks: [{ moment: "slashCommand" }, { moment: "beforeTool", tools: ["edit", "shell"] }],
  attend,
  lookout,
  released: (_, env) => releasedSessions(readSettings(env)),
  folders: (env) => [...new Set([readSettings(env).state, readSettings(env).own])],
  slashCommands: [
    { name: "mw-status", description: "List the agent sessions on this machine", hint: "" },
    { name: "mw-send", description: "Leave a message for another session", hint: "<session|all> <message>" },
    {
      name: "mw-watch",
      description: "Hear when a session changes its summary or ends",
      hint: "<session> | all | --list | --stop <session>",
    },
  ],
  replacesPlugins: ["multi-agent-watch"],
};
