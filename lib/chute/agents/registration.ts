/** `agents/<id>.md`: what an agent publishes about itself. */

import { hostname } from "node:os";
import { join } from "node:path";
import { logProblem } from "../../agents/home.ts";
import { didYouMean } from "../../base/display.ts";
import { CorruptFile, Failure, type Log } from "../../base/errors.ts";
import { listDirectory, makeDirectory, replaceFile, syncDirectory } from "../../base/files.ts";
import { thisMachine } from "../../base/platform.ts";
import { MINUTE, parseInstant, SECOND, timestamp } from "../../base/time.ts";
import { wrapperOfAgent } from "../pool/choices.ts";
import { OWN_VERSION } from "../pool/dialect.ts";
import { type Fields, fieldOf, formatDocument, parseDocument, textOf } from "../pool/frontmatter.ts";
import {
  checkedId,
  endDormancy,
  hasInbox,
  inboxDir,
  isAgentId,
  lockState,
  type Pool,
  poolFolder,
  readPlainFile,
  stateDir,
} from "../pool/pool.ts";

/** An agent unseen for this long may be gone. */
export const STALE_MS = 30 * MINUTE;
/** A `last_seen` this young is not worth a lock and a rewrite. */
const FRESH_MS = 20 * SECOND;

const STATUSES = ["active", "exhausted", "offline"] as const;

/** Times are epoch milliseconds, and unset text is empty. */
export interface Registration {
  id: string;
  /** The `v` key, which `dialect.ts` interprets. */
  version: string;
  vendor: string;
  controlRepo: string;
  workingRepos: string[];
  host: string;
  wakeMethod: string;
  wakeTarget: string;
  lastSeen: number;
  status: (typeof STATUSES)[number];
  restartAt?: number;
  lastActive?: number;
  bio: string;
  /** All other keys, which survive a rewrite. */
  extra: Fields;
}

export function registrationPath(pool: Pool, id: string): string {
  return join(poolFolder(pool, "agents"), `${checkedId(id)}.md`);
}

function knownEntries(agent: Registration): [string, string | string[] | undefined][] {
  const time = (instant?: number) => (instant === undefined ? undefined : timestamp(instant));
  return [
    ["agent_id", agent.id],
    ["v", agent.version || undefined],
    ["vendor", agent.vendor],
    ["control_repo", agent.controlRepo],
    ["working_repos", agent.workingRepos],
    ["host", agent.host || undefined],
    ["wake_method", agent.wakeMethod],
    ["wake_target", agent.wakeTarget],
    ["last_seen", time(agent.lastSeen)],
    ["status", agent.status],
    ["restart_at", time(agent.restartAt)],
    ["last_active", time(agent.lastActive)],
  ];
}

function formatRegistration(agent: Registration): string {
  return formatDocument([...knownEntries(agent), ...agent.extra], agent.bio);
}

function parseRegistration(path: string, id: string, text: string): Registration {
  const refuse = (reason: string): never => {
    throw new CorruptFile(path, reason);
  };
  const { value: document, problem } = parseDocument(text, { nullIsEmpty: true });
  const fields = document?.fields ?? refuse(problem ?? 'it does not start with a "---" line');
  const required = (key: string) => textOf(fields, key) || refuse(`"${key}" is missing`);
  const time = (key: string) =>
    parseInstant(required(key)) ?? refuse(`"${key}" is not a time with a zone, such as 2030-01-31T09:00:00Z`);
  const status = textOf(fields, "status").toLowerCase() || "active";
  if (required("agent_id") !== id) refuse(`its "agent_id" is not "${id}"`);

  const agent: Registration = {
    id,
    version: textOf(fields, "v"),
    vendor: required("vendor"),
    controlRepo: required("control_repo"),
    workingRepos: [fieldOf(fields, "working_repos") || []].flat(),
    host: textOf(fields, "host"),
    wakeMethod: textOf(fields, "wake_method"),
    wakeTarget: textOf(fields, "wake_target"),
    lastSeen: time("last_seen"),
    status: STATUSES.find((known) => known === status) ?? refuse(`"status" is not one of ${STATUSES.join(", ")}`),
    restartAt: textOf(fields, "restart_at") ? time("restart_at") : undefined,
    lastActive: textOf(fields, "last_active") ? time("last_active") : undefined,
    bio: document?.body.trim() ?? "",
    extra: new Map(),
  };
  if (!agent.wakeMethod !== !agent.wakeTarget) refuse('"wake_method" and "wake_target" must be set together');
  const known = knownEntries(agent).map(([key]) => key);
  return { ...agent, extra: new Map([...fields].filter(([key]) => !known.includes(key.toLowerCase()))) };
}

/**
 * The registration of `id`, or `undefined` if it has none.
 *
 * @throws {CorruptFile} If it does not parse.
 */
export function readRegistration(pool: Pool, id: string): Registration | undefined {
  const path = registrationPath(pool, id);
  const file = readPlainFile(path);
  if (file?.problem !== undefined) throw new CorruptFile(path, file.problem);
  return file && parseRegistration(path, id, file.value);
}

/** As `readRegistration`, but a corrupt file counts as none, once `onCorrupt` has heard of it. */
export function readUsableRegistration(pool: Pool, id: string, onCorrupt?: Log): Registration | undefined {
  try {
    return readRegistration(pool, id);
  } catch (error) {
    if (!(error instanceof CorruptFile)) throw error;
    onCorrupt?.(error.message);
    return undefined;
  }
}

/** The ids that have a registration file, in order. */
export function registeredIds(pool: Pool): string[] {
  const ids = listDirectory(poolFolder(pool, "agents")).map((name) => /^(.*)\.md$/.exec(name)?.[1] ?? "");
  return ids.filter(isAgentId).sort();
}

/** Every usable registration, by id. */
export function listRegistrations(pool: Pool, onCorrupt?: Log): Registration[] {
  return registeredIds(pool).flatMap((id) => readUsableRegistration(pool, id, onCorrupt) ?? []);
}

/** As `readRegistration`, for commands that only a registered agent may run. */
export function requireRegistration(pool: Pool, id: string): Registration {
  const agent = readRegistration(pool, id);
  if (agent) return agent;
  const hint = didYouMean(id, registeredIds(pool)) || `; run "chute boot --as ${id} --vendor NAME" first`;
  throw new Failure(`Cannot act as "${id}": it is not registered${hint}`);
}

/**
 * Replaces the registration of `id` by what `change` makes of it, under its lock, and returns that. `change` gets
 * `undefined` for a missing or corrupt file, and returns `undefined` to leave things as they are.
 */
export function updateRegistration<Next extends Registration | undefined>(
  pool: Pool,
  id: string,
  change: (current: Registration | undefined) => Next,
): Next {
  using lock = lockState(pool, id, "registration");
  const current = readUsableRegistration(pool, id);
  const next = change(current);
  if (!next || (current && formatRegistration(current) === formatRegistration(next))) return next;
  if (!current) makeDirectory(poolFolder(pool, "agents"));
  // A refresh is not flushed: if a power cut spoils the file, the agent's next boot writes it anew.
  replaceFile(registrationPath(pool, id), formatRegistration(next), { lock, durable: !current });
  return next;
}

/** Keeps `last_seen` fresh, and with `isActive` sets `last_active` as well. */
export function markSeen(pool: Pool, agent: Registration, { isActive = false } = {}): void {
  const now = Date.parse(timestamp());
  if (unseenMs(agent) < FRESH_MS && (!isActive || agent.lastActive === now)) return;
  const times = isActive ? { lastSeen: now, lastActive: now } : { lastSeen: now };
  updateRegistration(pool, agent.id, (current) => current && { ...current, ...times });
}

/** As `markSeen`, for an id that must be registered. */
export function staySeen(pool: Pool, id: string): void {
  markSeen(pool, requireRegistration(pool, id));
}

/** How long ago `agent` was seen. A clock that was set back must not keep it fresh until that time comes round. */
export function unseenMs({ lastSeen }: Pick<Registration, "lastSeen">): number {
  return Math.abs(Date.now() - lastSeen);
}

/** Whether `agent` says that it is active, and has said so lately. */
export function isLively(agent: Pick<Registration, "status" | "lastSeen">): boolean {
  return agent.status === "active" && unseenMs(agent) < STALE_MS;
}

/** Whether `agent` runs on this machine. One that names no host is taken to. */
export function isOnThisHost({ host }: Registration): boolean {
  return ["", thisMachine().name, hostname()].includes(host);
}

/** The key that holds an agent's one name, where that is not its id. */
export const NAME_KEY = "known_as";

export function nameIn(agent: Registration): string {
  const name = textOf(agent.extra, NAME_KEY);
  return isAgentId(name) ? name : agent.id;
}

/** What the agent with this `id` is called, by its registration. */
export function nameOfId(pool: Pool, id: string): string {
  const agent = readUsableRegistration(pool, id);
  return agent ? nameIn(agent) : id;
}

/** The vendor under which a person is registered. */
export const PERSON_VENDOR = "human";

/** The id of the agent that is called `name`, or else `name` itself. */
export function idNamed(pool: Pool, name: string): string {
  if (!isAgentId(name) || hasInbox(pool, name)) return name;
  const known = listRegistrations(pool).filter((agent) => nameIn(agent) === name);
  return known.sort((a, b) => b.lastSeen - a.lastSeen)[0]?.id ?? name;
}

// Makes an agent a member of a pool, or refreshes its membership.

/** Whatever is left out stays as it was, but `host` defaults to this machine. `version` counts only for a new agent. */
export interface Enrolment extends Partial<Pick<Registration, "vendor" | "version" | "host" | "bio" | "workingRepos">> {
  /** What the agent is called. */
  name?: string;
  wake?: WakeFields;
}

function refreshed(pool: Pool, id: string, enrolment: Enrolment, current: Registration | undefined): Registration {
  const vendor = enrolment.vendor?.trim() || current?.vendor || wrapperOfAgent(id)?.vendor;
  if (!vendor) throw new Failure(`Cannot register "${id}": say who makes it with --vendor, such as --vendor local`);
  const extra = new Map([...(current?.extra ?? [])].filter(([key]) => key !== RELAYED_KEY));
  if (enrolment.name === id) extra.delete(NAME_KEY);
  else if (enrolment.name) extra.set(NAME_KEY, enrolment.name);
  return {
    // An existing agent keeps its dialect, since agentchute may still be reading its inbox.
    ...(current ?? { version: enrolment.version ?? OWN_VERSION, ...NO_WAKE }),
    ...enrolment.wake,
    id,
    vendor,
    controlRepo: pool.controlRepo,
    workingRepos: enrolment.workingRepos ?? current?.workingRepos ?? [],
    host: enrolment.host ?? thisMachine().name,
    lastSeen: Date.now(),
    status: "active",
    restartAt: undefined,
    bio: enrolment.bio ?? current?.bio ?? "",
    extra,
  };
}

/** Creates the inbox of `id` and publishes it as active. A corrupt registration of its own is replaced. */
export function enrol(pool: Pool, id: string, enrolment: Enrolment): Registration {
  // A refused enrolment must leave no inbox behind, for mail to go to.
  refreshed(pool, id, enrolment, readUsableRegistration(pool, id));
  if (!hasInbox(pool, id)) {
    makeDirectory(inboxDir(pool, id));
    syncDirectory(poolFolder(pool, "inbox"));
  }
  endDormancy(pool, id);
  return updateRegistration(pool, id, (current) => refreshed(pool, id, enrolment, current));
}

// Who wakes an agent. Its registration decides, so that one message never gets two cues.

export const RUNNER_METHOD = "agentchute-run";
export const TMUX_METHOD = "tmux";

/** Set to 1 for a run that a poller starts. */
export const UNATTENDED_VARIABLE = "CHUTE_UNATTENDED";

type WakeFields = Pick<Registration, "wakeMethod" | "wakeTarget">;
export const NO_WAKE: WakeFields = { wakeMethod: "", wakeTarget: "" };

/** Whether `agent` is woken by typing. If not, its session's waiter wakes it through the host. */
export function isWokenByTyping(agent: WakeFields | undefined): boolean {
  return agent?.wakeMethod === RUNNER_METHOD || agent?.wakeMethod === TMUX_METHOD;
}

/** The flags that make a process of ours act as `id` in `pool`, wherever it starts. */
export function actorFlags(pool: Pool, id: string): string[] {
  return ["--as", id, "--control-repo", pool.controlRepo, "--loop-dir", pool.loopDir];
}

/** The variables that do so for a client and its commands. */
export function actorVariables({ controlRepo, loopDir }: Pool, id: string | undefined) {
  return { AGENTCHUTE_CONTROL_REPO: controlRepo, AGENTCHUTE_LOOP_DIR: loopDir, ...(id && { AGENTCHUTE_AGENT_ID: id }) };
}

/** Where hooks, waiters and runners report, since none of them may write to the agent's terminal. */
export function wakeLogPath(pool: Pool): string {
  return join(poolFolder(pool, "state"), "wake.log");
}

export function wakeLog({ pool, id }: { pool: Pool; id: string }): Log {
  return (problem) => logProblem(`${id}: ${problem}`, () => wakeLogPath(pool));
}

// What a pool with a relay holds beside its usual files: stand-ins for remote agents, and mail on its way to them.

/** The registration key that marks a stand-in. Its value is the id of the relay on the agent's own machine. */
export const RELAYED_KEY = "relayed_from";

export function isRemote(agent: Registration | undefined): boolean {
  return agent?.extra.has(RELAYED_KEY) ?? false;
}

/** The relay's own folder. No agent id starts with a dot. */
export function relayDir(pool: Pool): string {
  return join(poolFolder(pool, "state"), ".relay");
}

/** Mail for the remote agent `id` that the server has, kept until word comes that it was read. */
export function transitDir(pool: Pool, id: string): string {
  return join(stateDir(pool, id), "in-transit");
}
