/**
 * The hook driver. It parses an event once, finds the agent once, gathers the parts' offers, writes one answer, commits
 * the offers, and records the turn's phase last, since a refused finish leaves the agent busy. It never fails its host.
 */
import { describeError, Failure } from "../errors.ts";
import { appendLog } from "../files.ts";
import { CONTEXT_BYTES, parseEvent, shapeAnswer } from "../hosts/event.ts";
import type { Answer, HookEvent, Host } from "../hosts/host.ts";
import { MIB, readUpTo } from "../input.ts";
import type { Lock } from "../lock.ts";
import { print } from "../output.ts";
import { type Admitted, admit } from "./admission.ts";
import { noteInJournal } from "./journal.ts";
import { labelOf } from "./names.ts";
import type { App, News, Offer, Part, Visit } from "./part.ts";
import { teamOf, whereIs } from "./place.ts";
import { type Agent, HEARTBEAT_MS, keyOf, lockAgent, readAgent, updateAgent, writeAgent } from "./record.ts";
import { SWITCH_CAUSES } from "./succession.ts";
import { afterEvent } from "./turn.ts";

const MAX_PAYLOAD_BYTES = 64 * MIB;

type Log = (problem: string) => void;

/** Adds a line to the log of `app`, if it has one and that can be written. */
export function loggerOf(app: App, env: NodeJS.ProcessEnv, cwd: () => string): Log {
  return (problem) => {
    try {
      const path = app.logPath(env, cwd());
      if (path) appendLog(path, problem);
    } catch {
      // The store itself is what is broken, and the host must not hear of it.
    }
  };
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

/** Runs one step of one part. If it fails, the log says why and the other steps still run. */
async function attempt<T>({ log }: Visit, step: () => T | Promise<T>): Promise<T | undefined> {
  try {
    return await step();
  } catch (error) {
    log(describeError(error));
    return undefined;
  }
}

/** Writes the one answer that `news` makes, most urgent first, and commits what went into it. Gives its refusal. */
async function answer(visit: Visit, news: News[]): Promise<string | undefined> {
  const offers: Offer[] = [];
  const joined = (field: keyof Answer) => offers.flatMap((offer) => offer[field] || []).join("\n") || undefined;
  try {
    for (const { offer } of news.toSorted((a, b) => b.urgency - a.urgency)) {
      const room = CONTEXT_BYTES - Buffer.byteLength(`${joined("context") ?? ""}${joined("refusal") ?? ""}\n`);
      const made = await attempt(visit, () => offer(room));
      if (made) offers.push(made);
    }
    const whole = { context: joined("context"), notice: joined("notice"), refusal: joined("refusal") };
    if (Object.values(whole).some(Boolean)) print(JSON.stringify(shapeAnswer(visit.event, whole)));
    for (const { commit } of offers) await attempt(visit, () => commit?.());
    return whole.refusal;
  } finally {
    for (const { release } of offers) await attempt(visit, () => release?.());
  }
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

async function serve(app: App, admitted: Admitted, event: HookEvent, env: NodeJS.ProcessEnv, log: Log): Promise<void> {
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
    const refusal = await attempt(visit, () => answer(visit, news));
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

/** Serves the event on standard input, or with `isWaiter` waits to wake its agent. Gives the exit code for the host. */
export async function runHook(app: App, host: Host, isWaiter: boolean, env: NodeJS.ProcessEnv): Promise<number> {
  let event: HookEvent | undefined;
  const logLine = loggerOf(app, env, () => event?.cwd ?? process.cwd());
  const log: Log = (problem) => logLine(`hook (${host.name}): ${problem}`);
  try {
    const bytes = readUpTo(0, MAX_PAYLOAD_BYTES);
    if (!bytes) throw new Failure("Cannot use the hook payload: it is over the 64 MiB limit");
    event = parseEvent(host, new TextDecoder().decode(bytes), env);
    const admitted = event && (await admit(app, event, env, { isWaiter, log }));
    if (!event || !admitted) return 0;
    if (!isWaiter) await serve(app, admitted, event, env, log);
    else if (!admitted.isGuest) return await (await import("./waiter.ts")).waitAndWake(app, admitted.agent, env, log);
  } catch (error) {
    log(describeError(error));
  }
  return 0;
}
