/** Serves one event for every part of an app: one look at the record, one answer, one write. */

import type { Lock } from "../base/lock.ts";
import type { HookEvent } from "../clients/host.ts";
import { type Admitted, admit } from "./admission.ts";
import { answer, attempt } from "./answer.ts";
import { noteCalm } from "./calm.ts";
import { noteInJournal } from "./journal.ts";
import { labelOf } from "./names.ts";
import type { App, News, Part, Visit } from "./part.ts";
import { teamOf, whereIs } from "./place.ts";
import {
  type Agent,
  HEARTBEAT_MS,
  keyOf,
  lockAgent,
  readAgent,
  recordPath,
  updateAgent,
  writeAgent,
} from "./record.ts";
import { SWITCH_CAUSES } from "./succession.ts";
import { afterEvent } from "./turn.ts";

type Log = (problem: string) => void;

interface DriveOptions {
  isWaiter: boolean;
  /** Whether a look that finds nothing may leave a stamp that spares the next ones. */
  mayCalm: boolean;
  log: Log;
}

/** A visit, with the function that writes its changes and lets the agent's other hooks in again. */
function openVisit({ agent, isGuest }: Admitted, event: HookEvent, env: NodeJS.ProcessEnv, log: Log) {
  const key = keyOf(agent);
  const edits: ((agent: Agent) => Agent)[] = [];
  const edited = (start: Agent) => edits.reduce((next, edit) => edit(next), start);
  const isDelegated = agent.delegations > 0 && event.tool !== undefined && event.tool.kind !== "delegate";
  const isAside = isGuest || isDelegated || event.subagent !== "";
  let stored = agent;
  let lock: Lock | undefined;
  const visit: Visit = {
    event,
    env,
    agent,
    isAside,
    takesContext: ["start", "prompt", "afterTool"].includes(event.moment) && !event.isHollow && !isAside,
    hasArrived: (name) => !isGuest && (event.moment === "start" || agent.parts[name]?.run !== agent.run),
    change(edit) {
      edits.push(edit);
      visit.agent = edit(visit.agent);
    },
    lock() {
      if (lock) return;
      lock = lockAgent(key);
      stored = readAgent(key) ?? stored;
      visit.agent = edited(stored);
    },
    log,
  };
  function close(): void {
    try {
      if (JSON.stringify(visit.agent) === JSON.stringify(stored)) return;
      if (lock) writeAgent(visit.agent, lock);
      else updateAgent(key, edited);
    } finally {
      lock?.release();
    }
  }
  return { visit, close };
}

/** Notes that `part` serves the agent, and where its news appears, for a waiter that another program may run. */
function notePart(visit: Visit, part: Part, before: Agent): void {
  if (before.parts[part.name]?.run === before.run && before.notes[part.name] === visit.agent.notes[part.name]) return;
  const entry = { run: before.run, paths: part.lookout(visit.agent, visit.env)?.paths ?? [], is_gate: part.isGate };
  visit.change((agent) => ({ ...agent, parts: { ...agent.parts, [part.name]: entry } }));
}

function noteHappening({ agent, event, isAside }: Visit, refusal: string | undefined): void {
  const note = (kind: string, text: string) =>
    noteInJournal({ kind, agent: labelOf(agent), text, team: teamOf(agent) });
  if (refusal && event.moment === "beforeTool") note("denial", refusal);
  if (isAside || !agent.name) return;
  if (event.moment === "start" && event.cause !== "compact") {
    note("arrival", `${event.host.title} in ${agent.root} (${event.cause || "startup"})`);
  }
  if (event.moment === "end" && agent.phase !== "ended" && !SWITCH_CAUSES.includes(event.cause))
    note("departure", "ended");
}

/** Stamps the agent as calm, if the next call that only reads would change nothing in its record either. */
function stampCalm({ agent, event, env, isAside }: Visit, parts: Part[]): void {
  if (event.moment !== "afterTool" || isAside || agent.phase !== "busy" || agent.wakes + agent.delegations > 0) return;
  const signs = parts.map((part) => part.signs?.(agent, env) ?? { paths: part.lookout(agent, env)?.paths ?? [] });
  noteCalm(event, [{ paths: [recordPath(keyOf(agent))] }, ...signs]);
}

async function serve(
  app: App,
  admitted: Admitted,
  event: HookEvent,
  env: NodeJS.ProcessEnv,
  { log, mayCalm }: DriveOptions,
): Promise<void> {
  const { agent, isGuest } = admitted;
  if (isGuest && !event.tool && event.moment !== "slashCommand") return;
  const { visit, close } = openVisit(admitted, event, env, log);
  try {
    // A subagent may work in a worktree of its own, which does not move its parent.
    if (!visit.isAside && event.cwd !== agent.cwd) {
      const place = { cwd: event.cwd, ...whereIs(event.cwd, agent) };
      visit.change((latest) => ({ ...latest, ...place }));
    }
    const news: News[] = [];
    const attended: Part[] = [];
    for (const part of app.parts) {
      const found = await attempt(visit, () => part.attend(visit));
      news.push(...(found ?? []));
      if (found) attended.push(part);
    }
    const said = await attempt(visit, async () => (await answer(visit, news, app.name)) ?? "nothing");
    const refusal = said === "nothing" ? undefined : said?.refusal;
    if (mayCalm && said === "nothing" && attended.length === app.parts.length)
      await attempt(visit, () => stampCalm(visit, app.parts));
    noteHappening(visit, refusal);
    if (isGuest) return;

    for (const part of attended) await attempt(visit, () => notePart(visit, part, agent));
    const isOtherGate = ([name, { run, is_gate }]: [string, Agent["parts"][string]]) =>
      is_gate && run === agent.run && !app.parts.some((part) => part.name === name);
    const outcome = { isAside: visit.isAside, refusal, hasOtherGate: Object.entries(agent.parts).some(isOtherGate) };
    const seen_at = Math.abs(Date.now() - agent.seen_at) > HEARTBEAT_MS ? Date.now() : undefined;
    visit.change((latest) => afterEvent({ ...latest, seen_at: seen_at ?? latest.seen_at }, event, outcome));
  } finally {
    close();
  }
  // From the start, since the first turn may fail and have no end.
  const isTime = event.moment === "start" || event.moment === "turnEnd";
  if (isTime && event.host.waking?.startedBy === "hook") {
    await (await import("./waiter.ts")).ensureWaiter(app, visit.agent, env);
  }
}

/** Serves `event`, or as the waiter waits to wake its agent. Gives the exit code for the host. */
export async function drive(
  app: App,
  event: HookEvent,
  env: NodeJS.ProcessEnv,
  options: DriveOptions,
): Promise<number> {
  const admitted = await admit(app, event, env, options);
  if (admitted && !options.isWaiter) await serve(app, admitted, event, env, options);
  if (!admitted || !options.isWaiter || admitted.isGuest) return 0;
  return (await import("./waiter.ts")).waitAndWake(app, admitted.agent, env, options.log);
}
