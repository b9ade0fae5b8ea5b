/**
 * The one record of who an agent is and where it is in its turn, as `sessions/<host>-<session id>.json`. It is renamed
 * when the agent gets a new session id, and waits in `ended/` for a resume.
 */
import { renameSync } from "node:fs";
import { ignoring } from "../base/errors.ts";
import { listDirectory, makeDirectory, readDisposableJson, replaceFile } from "../base/files.ts";
import { acquireLock, type Lock, withLock } from "../base/lock.ts";
import { isOnThisMachine, livenessOf } from "../base/processes.ts";
import { check, type Parsed, type Schema, schema, vouchFor } from "../base/schema.ts";
import { DAY, MINUTE, SECOND } from "../base/time.ts";
import { PHASES } from "../clients/host.ts";
import { homePath } from "./home.ts";

/** A hook gives up on a lock sooner than a command does: the agent is waiting, and the next hook can do the work. */
export const HOOK_LOCK_WAIT_MS = SECOND;
/** How often hooks and the waiter show that a session lives. */
export const HEARTBEAT_MS = MINUTE;
const UNSEEN_PATIENCE_MS = 10 * MINUTE;

export const agentSchema = schema((z) => {
  const [text, flag, number] = [z.string(), z.optional(z.boolean()), z.number()];
  const texts = z._default(z.array(text), []);
  return z.looseObject({
    /** Never changes. It is the agent's first session id, unless another agent had that. */
    id: z._default(text, ""),
    host: text,
    session_id: text,
    former_ids: texts,
    /** Goes up whenever the agent gets a new session id, client or name, or comes back after its end. */
    run: z._default(number, 1),
    started_at: z._default(number, 0),
    seen_at: z._default(number, 0),

    /** Set while the front door serves the session: the chosen name, or else the given one. */
    name: z.optional(text),
    given_name: z.optional(text),
    chosen_name: z.optional(text),
    former_names: texts,
    /** `CROSSTALK_NAME` as the client had it. */
    inherited_name: z.optional(text),

    /** The client's process, or empty if it cannot be seen. */
    client: text,
    is_shared: flag,
    is_headless: flag,
    /** Other clients that have opened this session while its own is still there. */
    guests: texts,
    /** `TMUX` and `TMUX_PANE` of its terminal, and the process that can type into that. */
    tmux: z.optional(text),
    pane: z.optional(text),
    typist: z.optional(text),
    terminals: z.optional(z.array(text)),
    terminal_closed_at: z.optional(number),

    cwd: text,
    /** The top of its checkout, or outside git its folder; that checkout's git folder; the one that worktrees share. */
    root: z._default(text, ""),
    git_dir: z.optional(text),
    repository: z.optional(text),
    transcript: z.optional(text),

    phase: z.enum(PHASES),
    phase_at: number,
    end_cause: z.optional(text),
    has_prompted: flag,
    /** Set while the open dialog is that of a background subagent, whose parent rests. */
    is_parent_idle: flag,
    /** Open calls to a subagent whose events look like its parent's. */
    delegations: z._default(number, 0),
    /** Wakes in a row in which the agent did nothing but message. */
    wakes: number,
    /** How the last cue or refusal began, and the reasons that have had their wake. */
    cue: z.optional(text),
    woken_for: texts,

    /** The parts that serve it: the run that each last saw, where its news appears, and whether it may refuse a finish. */
    parts: z._default(z.record(text, z.object({ run: number, paths: z.array(text), is_gate: flag })), {}),
    /** What each part remembers of it. */
    notes: z._default(z.record(text, z.unknown()), {}),
  });
});
export type Agent = Parsed<typeof agentSchema>;

type Folder = "sessions" | "ended";

export function keyOf({ host, session_id }: Pick<Agent, "host" | "session_id">): string {
  return `${host}-${session_id}`;
}

/** Every session id that the agent is known to have had, the current one last. */
export function sessionIdsOf({ former_ids, session_id }: Agent): string[] {
  return [...former_ids, session_id];
}

export function recordsFolder(folder: Folder = "sessions"): string {
  return homePath(folder);
}

export function recordPath(key: string, folder: Folder = "sessions"): string {
  return homePath(folder, `${key}.json`);
}

export function readAgent(key: string, folder: Folder = "sessions"): Agent | undefined {
  const agent = ignoring(["EISDIR", "EACCES", "ENOTDIR"], () =>
    readDisposableJson(recordPath(key, folder), agentSchema),
  );
  if (!agent || keyOf(agent) === key) return agent;
  // A succession renames the file first, so that no crash can leave an agent with two records or none.
  return { ...agent, session_id: key.slice(agent.host.length + 1), former_ids: sessionIdsOf(agent) };
}

export function listKeys(folder: Folder = "sessions"): string[] {
  const names = ignoring(["ENOTDIR"], () => listDirectory(recordsFolder(folder))) ?? [];
  return names.flatMap((name) => (name.endsWith(".json") ? name.slice(0, -".json".length) : []));
}

/** The records in `folder`, oldest first. Those in `sessions/` include agents that have gone only lately. */
export function listAgents(folder: Folder = "sessions"): Agent[] {
  const agents = listKeys(folder).flatMap((key) => readAgent(key, folder) ?? []);
  return agents.sort((a, b) => a.started_at - b.started_at);
}

export function liveAgents(): Agent[] {
  return listAgents().filter((agent) => !isGone(agent));
}

/** What the part called `part` remembers of `agent`, if that has the `shape`. */
export function notesOf<Notes>(agent: Agent | undefined, part: string, shape: Schema<Notes>): Notes | undefined {
  return agent?.notes[part] === undefined ? undefined : check(agent.notes[part], shape).value;
}

export function withNotes(agent: Agent, part: string, fields: object): Agent {
  return { ...agent, notes: { ...agent.notes, [part]: { ...Object(agent.notes[part]), ...fields } } };
}

/** Whether the session has ended or its client is provably dead. */
export function isOver({ phase, client }: Agent): boolean {
  return phase === "ended" || livenessOf(client) === "dead";
}

/**
 * Whether a client is dead or, where nothing can be proved, has been silent for too long. One that only a sandbox hides
 * gets a day, since a resting agent may have no waiter to speak for it.
 */
export function isClientGone(client: string, silenceMs: number, patienceMs = UNSEEN_PATIENCE_MS): boolean {
  const liveness = livenessOf(client);
  if (liveness !== "unseen") return liveness === "dead";
  return silenceMs > (isOnThisMachine(client) ? Math.max(DAY, patienceMs) : patienceMs);
}

export function isGone(agent: Agent): boolean {
  return agent.phase === "ended" || isClientGone(agent.client, Date.now() - agent.seen_at);
}

/** Whether every terminal that may be the session's has closed. A shared client ends it only a minute later. */
export function hasNoTerminalLeft({ terminals }: Agent): boolean {
  return terminals?.every((tag) => livenessOf(tag) === "dead") ?? false;
}

export function lockAgent(key: string): Lock {
  makeDirectory(homePath("locks"));
  return acquireLock(homePath("locks", key), HOOK_LOCK_WAIT_MS);
}

/** Runs `work` while no other process creates or moves a record, or hands out a name. */
export function whileEnrolling<T>(work: () => T): T {
  makeDirectory(homePath("locks"));
  return withLock(homePath("locks", "enrol"), work);
}

export function writeAgent(agent: Agent, lock?: Lock): void {
  makeDirectory(recordsFolder());
  const text = `${JSON.stringify(agent)}\n`;
  replaceFile(recordPath(keyOf(agent)), text, { lock });
  vouchFor(text, agentSchema);
}

/** Replaces the record by what `change` makes of it, under its lock, and returns that. One that has gone stays gone. */
export function updateAgent(key: string, change: (agent: Agent) => Agent): Agent | undefined {
  const lock = lockAgent(key);
  try {
    const agent = readAgent(key);
    const changed = agent && change(agent);
    if (changed && changed !== agent) writeAgent(changed, lock);
    return changed;
  } finally {
    lock.release();
  }
}

/** Moves a record to another key or folder. Call it while enrolling. */
export function moveRecord(from: [key: string, folder: Folder], to: [key: string, folder: Folder]): void {
  makeDirectory(recordsFolder(to[1]));
  const lock = lockAgent(from[0]);
  try {
    renameSync(recordPath(...from), recordPath(...to));
  } finally {
    lock.release();
  }
}
