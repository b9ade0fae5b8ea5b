/** Serves one event for every part of an app: one look at the record, one answer, one write. */

import { existsSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { safeJson, visible } from "../base/display.ts";
import { attempt, ignoring, type Log, succeeds } from "../base/errors.ts";
import { handOver, statAt, whyUnwritable } from "../base/files.ts";
import { programName } from "../base/launch.ts";
import type { Lock } from "../base/lock.ts";
import { awaitHandover, print, requireOutput } from "../base/output.ts";
import { isSameProcess, livenessOf, pidOf } from "../base/processes.ts";
import { CONTEXT_BYTES, shapeAnswer } from "../clients/event.ts";
import type { Answer, HookEvent, Moment } from "../clients/host.ts";
import { type Client, findClient } from "./client.ts";
import { homePath } from "./home.ts";
import { noteInJournal } from "./journal.ts";
import { isNameInherited, withFirstName } from "./names.ts";
import { type News, type Part, tag, URGENCY, type Visit } from "./part.ts";
import { teamOf, whereIs } from "./place.ts";
import {
  type Agent,
  HEARTBEAT_MS,
  isLeaving,
  isOver,
  liveAgents,
  lockAgent,
  readAgent,
  recordPath,
  recordsFolder,
  updateAgent,
  whileEnrolling,
  writeAgent,
} from "./record.ts";
import { voidStamp, writeStamp } from "./stamp.ts";
import { isGuest, settleAgent, tidyRecords } from "./succession.ts";
import { afterEvent } from "./turn.ts";

interface Admitted {
  agent: Agent;
  /** A second client of the session sent the event, or something left over from before its new id. */
  isGuest: boolean;
}

/** The live agent for which `event` comes late: from a subagent or a background hook that kept an earlier session id. */
function findByFormerId(
  { host, moment, sessionId, subagent }: HookEvent,
  client: Client | undefined,
): Agent | undefined {
  if (moment === "start" || moment === "prompt" || !client) return undefined;
  // A subagent of a subagent may name only its own parent.
  const isNested = subagent !== "" && !client.isShared;
  const isIts = (agent: Agent) =>
    (isNested || agent.former_ids.includes(sessionId)) && isSameProcess(agent.client, client.process);
  return liveAgents().find((agent) => agent.host === host.name && isIts(agent));
}

/** Whether a hook with no client in sight was started by the agent's own, which has died since. */
function hasOutlivedClient(agent: Agent, { host, moment }: HookEvent, env: NodeJS.ProcessEnv): boolean {
  if (livenessOf(agent.client) !== "dead") return false;
  // A new client that cannot be seen begins with one of these.
  const mayBeNew = moment === "start" || moment === "prompt";
  return !mayBeNew || Number(env[host.pidVariable ?? ""]) === pidOf(agent.client);
}

interface Serving {
  event: HookEvent;
  env: NodeJS.ProcessEnv;
  parts: Part[];
  /** The session's hooks, as `elect` gives them. */
  hooks: string[];
  log: Log;
}

/** The agent behind the event, unless that is to be left alone. `known` is the record that has its session id. */
export function admit(
  { event, env, parts, log }: Serving,
  known: Agent | undefined,
  isWaiter: boolean,
): Admitted | undefined {
  const { host, moment } = event;
  // Nothing but the agent's own next step brings it back from its end.
  const mayReturn = moment === "start" || !(isWaiter || event.subagent || moment === "end" || moment === "interrupt");
  const isSettled = known && moment !== "start" && !(mayReturn && isOver(known));
  if (isSettled && known.guests.length === 0) return { agent: known, isGuest: false };

  const client = findClient(host, env);
  if (known && !client && mayReturn && hasOutlivedClient(known, event, env)) return undefined;
  const late = known ? undefined : findByFormerId(event, client);
  if (late) return { agent: late, isGuest: true };
  // A daemon hands its first terminal's variables to every session.
  const isBorrowed = client?.isShared || host.hasBorrowedEnvironment?.(env);
  const wishes = {
    isInherited: isBorrowed || isNameInherited(client?.process ?? "", env),
    ownName: host.ownName?.(client?.args ?? [], event.payload),
  };
  const agent = whileEnrolling(() => {
    const isLeftAlone = known ? !mayReturn && isOver(known) : moment === "end";
    const name = (begun: Agent) => withFirstName(begun, wishes, parts, env, log);
    const settled = isLeftAlone ? known : settleAgent(event, client, env, name);
    if (moment === "start" && !isWaiter) attempt(log, tidyRecords);
    attempt(log, noteDiskWell);
    return settled;
  });
  return agent && { agent, isGuest: isGuest(agent, client) };
}

/** A visit, with the function that writes its changes and lets the agent's other hooks in again. */
function openVisit({ agent, isGuest }: Admitted, { event, env, log }: Serving) {
  const edits: ((agent: Agent) => Agent)[] = [];
  const releases: (() => void)[] = [];
  const edited = (start: Agent) => edits.reduce((next, edit) => edit(next), start);
  const isDelegated = agent.delegations > 0 && event.tool !== undefined && event.tool.kind !== "delegate";
  const isSubagent = isGuest || isDelegated || event.subagent !== "";
  let stored = agent;
  let lock: Lock | undefined;
  const visit: Visit = {
    event,
    env,
    agent,
    isSubagent,
    takesContext: ["start", "prompt", "afterTool"].includes(event.moment) && !event.dropsContext && !isSubagent,
    hasArrived: (name) => !isGuest && (event.moment === "start" || agent.runs_seen[name] !== agent.run),
    change(edit) {
      edits.push(edit);
      visit.agent = edit(visit.agent);
    },
    lock() {
      if (lock) return;
      lock = lockAgent(agent.id);
      stored = readAgent(agent.id) ?? stored;
      visit.agent = edited(stored);
    },
    atEnd: (release) => void releases.push(release),
    log,
  };
  function close(): void {
    for (const release of releases) attempt(log, release);
    try {
      if (JSON.stringify(visit.agent) === JSON.stringify(stored)) return;
      if (lock) writeAgent(visit.agent, lock);
      else updateAgent(agent.id, edited);
    } finally {
      lock?.release();
    }
  }
  return { visit, close };
}

function noteHappening({ agent, event, isSubagent }: Visit, refusal: string | undefined): void {
  const note = (kind: string, text: string) => noteInJournal({ kind, agent: agent.name, text, team: teamOf(agent) });
  if (refusal && event.moment === "beforeTool")
    note("denial", refusal.replace(/^(--- (end of )?peer text .*|\[[\w-]+\])/gm, ""));
  if (isSubagent) return;
  if (event.moment === "start" && event.cause !== "compact") {
    note("arrival", `${event.host.title} in ${agent.root} (${event.cause || "startup"})`);
  }
  if (isLeaving(event) && agent.phase !== "ended") note("departure", "ended");
}

/** Leaves a stamp, if the next call that only reads would change nothing in its record either. */
function leaveStamp({ agent, event, env, isSubagent }: Visit, parts: Part[]): void {
  if (event.moment !== "afterTool" || isSubagent || agent.phase !== "busy" || agent.delegations > 0) return;
  const signs = parts.map((part) => part.signs?.(agent, env) ?? { paths: part.lookout?.(agent, env)?.paths ?? [] });
  writeStamp(event, [{ paths: [recordPath(agent.id)] }, ...signs]);
}

/** `mayStamp`: a look that finds nothing may leave a stamp that spares the next ones. */
export async function serve(admitted: Admitted, serving: Serving, mayStamp: boolean): Promise<void> {
  const { agent, isGuest } = admitted;
  const { event, env, parts, hooks, log } = serving;
  if (isGuest && !event.tool && event.moment !== "slashCommand") return;
  attempt(log, () => voidStamp(event, mayStamp));
  const { visit, close } = openVisit(admitted, serving);
  try {
    // A subagent may work in a worktree of its own, which does not move its parent.
    if (!visit.isSubagent && event.cwd !== agent.cwd) {
      const place = { cwd: event.cwd, ...whereIs(event.cwd, agent) };
      visit.change((latest) => ({ ...latest, ...place }));
    }
    const news = new Map<string, News[]>();
    for (const part of parts) {
      const found = await attempt(log, () => part.attend(visit));
      if (found) news.set(part.name, found);
    }
    const hasFailed = news.size < parts.length;
    const stores = () => parts.flatMap((part) => attempt(log, () => part.lookout?.(visit.agent, env)?.paths) ?? []);
    const said = await attempt(log, () => answer(visit, [...news.values()], stores, hasFailed));
    const { refusal, given = [], isEmpty } = said ?? {};
    if (mayStamp && isEmpty && !hasFailed) attempt(log, () => leaveStamp(visit, parts));
    noteHappening(visit, refusal);
    if (isGuest) return;
    const { stoppage } = event;
    if (stoppage && !visit.isSubagent)
      await attempt(log, async () => (await import("./failed-turn.ts")).noteStoppage(visit.agent, stoppage));

    const renewed = (at = 0) => (Math.abs(Date.now() - at) > HEARTBEAT_MS ? Date.now() : at);
    const runs = Object.fromEntries([...news.keys()].map((name) => [name, agent.run]));
    visit.change((latest) => ({
      ...afterEvent(latest, event, { isSubagent: visit.isSubagent, refusal, given }),
      seen_at: renewed(latest.seen_at),
      acted_at: renewed(latest.acted_at),
      hooks: [...new Set([...latest.hooks, ...hooks])],
      runs_seen: { ...latest.runs_seen, ...runs },
    }));
  } finally {
    close();
  }
  // From the start, since the first turn may fail and have no end.
  const isTime = event.moment === "start" || event.moment === "turnEnd";
  const startsWaiter = event.host.waking ? event.host.waking.startedBy === "hook" : visit.agent.typist;
  if (isTime && startsWaiter) await (await import("./waiter.ts")).ensureWaiter(visit.agent, env);
}

// Makes one answer of the parts' news: fits it, writes it, and only then lets the parts consume it.

const FOOTER_BYTES = 100;
const REFUSING_MOMENTS: Moment[] = ["beforeTool", "slashCommand", "turnEnd"];

/** The most urgent news that fits, each part's in its own order. Within a part, nothing overtakes what was left out. */
function fitting(newsByPart: News[][]): News[] {
  const all = newsByPart.flatMap((news) => news.map((item) => ({ item, news })));
  const [blocked, heard, fits] = [new Set<News[]>(), new Set<News[]>(), new Set<News>()];
  let room = CONTEXT_BYTES - FOOTER_BYTES;
  for (const { item, news } of all.sort((a, b) => b.item.urgency - a.item.urgency)) {
    const bytes = Buffer.byteLength(item.text) + 1;
    // A refusal that was left out would let the call through.
    if (bytes > room && item.urgency !== URGENCY.refusal) blocked.add(news);
    if (blocked.has(news)) continue;
    room -= bytes;
    fits.add(item);
    heard.add(news);
  }
  return [...heard].flat().filter((item) => fits.has(item));
}

function write({ event, env }: Visit, answer: Answer): void {
  if (!Object.values(answer).some(Boolean)) return;
  requireOutput();
  print(safeJson(shapeAnswer(event, answer)));
  awaitHandover(env);
}

/** A hook that cannot record what it has said would say it again at every call, and could hold its agent for ever. */
function whyUnrecordable(folders: string[]): string | undefined {
  const byDevice = folders.flatMap((path) => {
    const stats = ignoring(["ENOTDIR", "EACCES"], () => statAt(path));
    return stats ? [[stats.dev, stats.isDirectory() ? path : dirname(path)] as const] : [];
  });
  return [...new Map(byDevice.toReversed()).values()].map(whyUnwritable).find(Boolean);
}

/** Whether the person has yet to hear that the disk is full. An empty file's rename needs no space, so that marks it. */
function isFirstNotice(): boolean {
  const harmless = ["EROFS", "EPERM", "EACCES", "ENOENT", "ENOSPC"];
  return succeeds(harmless, () => renameSync(homePath("disk-well"), homePath("disk-full")));
}

/** Call it when the disk has just been written. */
function noteDiskWell(): void {
  if (existsSync(homePath("disk-well"))) return;
  writeFileSync(homePath("disk-full"), "", { mode: 0o600 });
  handOver(homePath("disk-full"));
  renameSync(homePath("disk-full"), homePath("disk-well"));
}

/**
 * Gives what was said. It `isEmpty` if there was nothing to say. `stores` are the folders that the parts write as they
 * consume, and `hasFailed` says that one of them could not do its work.
 */
export async function answer(
  visit: Visit,
  newsByPart: News[][],
  stores: () => string[],
  hasFailed: boolean,
): Promise<Answer & Pick<Agent, "given"> & { isEmpty?: boolean }> {
  const { event, log } = visit;
  const chosen = fitting(newsByPart);
  // A guard's denial and a slash command's answer need no record.
  const needsRecord = (chosen.length > 0 || hasFailed) && !["beforeTool", "slashCommand"].includes(event.moment);
  const trouble = needsRecord && whyUnrecordable([recordsFolder(), ...stores()]);
  if (trouble) {
    log(trouble);
    if (isFirstNotice()) write(visit, { notice: `${programName()}: news waits until it can be recorded. ${trouble}` });
    return {};
  }
  // A part's items may share a commit, which must not consume one that failed to be taken.
  const taken = newsByPart.flatMap(
    (news) => attempt(log, () => news.filter((item) => chosen.includes(item) && (item.take?.(chosen) ?? true))) ?? [],
  );
  const told = chosen.filter((item) => taken.includes(item));
  const texts = told.flatMap(({ text }) => text || []);
  const isCut = newsByPart.flat().some((item) => item.isCut || (item.text && !chosen.includes(item)));
  if (isCut && texts.length > 0) texts.push(`${tag()} More follows with your next tool call or prompt.`);
  const said = {
    [REFUSING_MOMENTS.includes(event.moment) ? "refusal" : "context"]: visible(texts.join("\n")) || undefined,
    notice: visible(told.flatMap(({ forPerson }) => forPerson || []).join("\n")) || undefined,
  };
  write(visit, said);
  for (const commit of new Set(told.flatMap((item) => item.commit ?? []))) await attempt(log, async () => commit());
  if (needsRecord) attempt(log, noteDiskWell);
  // A refusal comes again by itself, and who is here is no work.
  const consumed = told.filter(
    ({ commit, urgency }) => commit && urgency > URGENCY.roster && urgency < URGENCY.refusal,
  );
  const given = consumed
    .map(({ text, wayBack }) => (wayBack ? wayBack() : text))
    .flatMap((item) => (item ? [item] : []));
  return { ...said, given, isEmpty: chosen.length === 0 };
}
