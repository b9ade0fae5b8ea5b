/** What watch-hooks does at each moment of a session. */

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Signs } from "../agents/calm.ts";
import { type Lookout, type News, type Part, speakerFor, URGENCY, type Visit } from "../agents/part.ts";
import { type Agent, HOOK_LOCK_WAIT_MS } from "../agents/record.ts";
import { SWITCH_CAUSES } from "../agents/succession.ts";
import { describeError } from "../base/errors.ts";
import { makeDirectory } from "../base/files.ts";
import { livenessOf, pidOf } from "../base/processes.ts";
import type { Answer } from "../clients/host.ts";
import { adoptReleasedWork } from "../work/guards/upkeep.ts";
import { lossNews, untoldPath, wakingLosses } from "../work/versions/notices.ts";
import type { Observer } from "../work/versions/observe.ts";
import { glance } from "./glance.ts";
import { lookAround, refresh, releasedSessions, retire } from "./lifecycle.ts";
import { inboxPath, wakingMail } from "./mailbox.ts";
import { newsFor } from "./news.ts";
import { agentOf, entryFolder, idsOf, readEntry } from "./registry.ts";
import { placeOf, readRoster, siblingsOf } from "./roster.ts";
import { isRoutine } from "./routine.ts";
import { attempt, PART_NAME, readSettings, type Settings } from "./settings.ts";
import { statedPath, takeStated } from "./stated-summaries.ts";
import { requestSummary, storeSummary } from "./summary.ts";
import { tidy } from "./tidy.ts";
import { alertOfLosses, beforeTool, noteWork } from "./work.ts";

function answering(answer: Answer | undefined): News[] {
  return answer ? [{ urgency: URGENCY.refusal, offer: () => answer }] : [];
}

/** An observer that changes no entry. A session is guarded against even before a hook has registered it. */
function passingObserver(settings: Settings, visit: Visit): Observer {
  const { session_id } = visit.agent;
  const self = readEntry(settings, session_id) ?? { session_id, ...placeOf(visit.event.cwd), last_heartbeat_epoch: 0 };
  return { settings, visit, self, present: glance(settings, () => readRoster(settings)), losses: [] };
}

async function depart(settings: Settings, visit: Visit): Promise<void> {
  await noteWork(passingObserver(settings, visit)).catch((error) => visit.log(describeError(error)));
  // After a switch a start follows, and takes the entry over.
  if (!SWITCH_CAUSES.includes(visit.event.cause))
    retire(settings, visit.agent.session_id, readRoster(settings), "has ended");
  tidy(settings);
}

async function attend(visit: Visit): Promise<News[]> {
  const { agent, event, env } = visit;
  const { moment } = event;
  const settings = { ...readSettings(env), lockWaitMs: HOOK_LOCK_WAIT_MS };
  if (visit.hasArrived(PART_NAME)) attempt(settings, () => adoptReleasedWork(settings));
  if (moment === "end") return depart(settings, visit).then(() => []);
  if (moment === "beforeTool") {
    if (visit.hasArrived(PART_NAME)) attempt(settings, () => lookAround(settings, visit));
    if (!event.tool || isRoutine(event.tool)) return [];
    const observer = passingObserver(settings, visit);
    const answer = await beforeTool(observer);
    await alertOfLosses(observer);
    return answering(answer);
  }

  const id = agent.session_id;
  attempt(settings, () => takeStated(settings, id, (summary) => storeSummary(settings, id, summary)));
  const { self, present, roster } = lookAround(settings, visit);
  if (moment === "slashCommand") {
    const refusal = await (await import("./slash.ts")).answerSlashCommand({ settings, roster: roster(), self }, event);
    return answering(refusal ? { refusal } : undefined);
  }
  const observer = { settings, visit, self, present, losses: [] };
  await noteWork(observer).catch((error) => visit.log(describeError(error)));
  await alertOfLosses(observer);
  if (moment === "turnEnd") await requestSummary(settings, self, event.transcript, env);
  if (moment === "start") {
    settings.problems.forEach(visit.log);
    attempt(settings, () => tidy(settings));
  }
  return [
    ...lossNews(settings, visit, self),
    ...(visit.takesContext ? newsFor(settings, visit, self, present, roster) : []),
  ];
}

function lookout(agent: Agent, env: NodeJS.ProcessEnv): Lookout {
  const settings = readSettings(env);
  const entry = readEntry(settings, agent.session_id);
  const ids = entry ? idsOf(entry) : [agent.session_id];
  const id = entry ? agentOf(entry) : agent.id;
  const paths = [inboxPath(settings, agent.session_id), untoldPath(settings, id)];
  const tag = `[${speakerFor(agent, PART_NAME)}]`;
  return {
    paths,
    keepAlive() {
      for (const path of paths) makeDirectory(path);
      // Any other client's own process shows that it lives.
      if (entry && agent.is_shared) refresh(settings, agent, entry);
    },
    wakes: () => [
      {
        cue: `${tag} Uncommitted work of yours was destroyed. How to restore it follows as context.`,
        reasons: wakingLosses(settings, id),
        isUrgent: true,
      },
      { cue: `${tag} A message for you follows as context.`, reasons: wakingMail(ids, settings) },
    ],
  };
}

function signs(agent: Agent, env: NodeJS.ProcessEnv): Signs {
  const settings = readSettings(env);
  const self = readEntry(settings, agent.session_id);
  const siblings = self
    ? siblingsOf(
        self,
        glance(settings, () => readRoster(settings)),
      )
    : [];
  const head = ["HEAD", "logs/HEAD", "reftable"].flatMap((name) => (agent.git_dir ? join(agent.git_dir, name) : []));
  return {
    paths: [...lookout(agent, env).paths, entryFolder(settings), statedPath(settings), ...head.filter(existsSync)],
    pids: siblings.flatMap(({ client_process }) =>
      client_process && livenessOf(client_process) === "alive" ? pidOf(client_process) : [],
    ),
  };
}

export const rosterPart: Part = {
  name: PART_NAME,
  hooks: [{ moment: "slashCommand" }, { moment: "beforeTool", tools: ["edit", "shell"] }, { moment: "subagentEnd" }],
  attend,
  lookout,
  signs,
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
