/**
 * The one record of who an agent is and where it is in its turn. Everything of ours is keyed by the record's `id`, which
 * outlasts `/clear` and a resume.
 *
 * A Claude Code session `5f3a…` gets `agents/recent/5f3a….json`. After `/clear` its session id is `91bc…`: the record stays
 * where it is, and `agents/sessions/claude-91bc…` holds the id that leads to it. Soon after its end the record moves to
 * `agents/ended/`, where it waits for a resume.
 */

import { ignoring } from "../base/errors.ts";
import { listDirectory, moveFile, readDisposableJson, readText, removeFile, replaceFile } from "../base/files.ts";
import { acquireLock, type Lock } from "../base/lock.ts";
import { askedOnce } from "../base/memo.ts";
import { isOnThisMachine, livenessOf } from "../base/processes.ts";
import { check, type Parsed, type Schema, schema, vouchFor } from "../base/schema.ts";
import { DAY, MINUTE, parseDuration, SECOND } from "../base/time.ts";
import { SESSION_ID } from "../clients/event.ts";
import { type HookEvent, PHASES, STOP_CAUSES } from "../clients/host.ts";
import { homePath, lockPath } from "./home.ts";

/** A hook gives up on a lock sooner than a command does: the agent is waiting, and the next hook can do the work. */
export const HOOK_LOCK_WAIT_MS = SECOND;
/** How long a session whose process cannot be seen may be silent. */
export const STALE_SESSION_MS = parseDuration(process.env.MW_STALE_SEC ?? "") ?? 10 * MINUTE;
/** How often hooks and the waiter show that a session lives. */
export const HEARTBEAT_MS = Math.min(MINUTE, STALE_SESSION_MS / 4);
/** The causes of an end after which the same client goes on under another id. */
const SWITCH_CAUSES = ["clear", "resume"];

export const agentSchema = schema((z) => {
  const [text, flag, number] = [z.string(), z.optional(z.boolean()), z.number()];
  const texts = z._default(z.array(text), []);
  return z.looseObject({
    /** Never changes. It is the agent's first session id, unless another agent had that. */
    id: text.check(z.regex(SESSION_ID)),
    host: text,
    session_id: text,
    former_ids: texts,
    /** Goes up whenever the agent gets a new session id, client or name, or comes back after its end. */
    run: z._default(number, 1),
    started_at: z._default(number, 0),
    seen_at: z._default(number, 0),

    /** The chosen name, or else the given one. */
    name: text,
    given_name: text,
    chosen_name: z.optional(text),
    former_names: texts,
    /** `CROSSTALK_NAME` as the client had it. */
    inherited_name: z.optional(text),

    /** One line on its work, stated by itself or written by the summariser. */
    doing: z.optional(text),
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
    /** Where its session began, and so where its client can reopen it. */
    start_folder: z.optional(text),
    /** The process that is bringing it back from its end. */
    resumed_by: z.optional(text),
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
    /** To the minute, when a hook last ran for it, which `seen_at` does not tell from its waiter's heartbeat. */
    acted_at: z.optional(number),
    /** How its last turn ended, whether it left work running in the background, and what its open dialog asks. */
    said: z.optional(text),
    has_background: flag,
    asking: z.optional(text),
    /** Set from a turn that an error ended until the model answers again. Without `retry_at`, it waits for a person. */
    stop: z.optional(
      z.object({
        cause: z.enum(STOP_CAUSES),
        text,
        at: number,
        resets_at: z.optional(number),
        retry_at: z.optional(number),
        tries: number,
      }),
    ),
    /** Set from a prompt until the model answers: what came with it, as text or as a file and the place to put that back. */
    given: z.optional(z.array(z.union([text, z.tuple([text, text])]))),

    /** When it last changed a file or made a commit. */
    changed_at: z.optional(number),
    /** Its wakes by each other agent, while the `changed_at` of both was as in `mark`; and by senders with no record. */
    exchanges: z._default(z.record(text, z.object({ count: number, mark: text })), {}),
    wakes: number,
    /** All its wakes in the hour that began `since`. */
    hourly: z.optional(z.object({ since: number, count: number })),
    /** How the last cue or refusal began, and the reasons that have had their wake. */
    cue: z.optional(text),
    woken_for: texts,

    /** What its waiter wants typed, where only typing wakes it. */
    due_wake: z.optional(
      z.object({ cue: text, reasons: z.array(text), isUrgent: flag, isPersons: flag, peer: z.optional(text) }),
    ),
    /** The hooks of ours that its client runs, as `nameOfHook` spells them. */
    hooks: texts,
    /** The `run` that each part last saw. */
    runs_seen: z._default(z.record(text, number), {}),
    /** What each part remembers of it. */
    notes: z._default(z.record(text, z.unknown()), {}),
  });
});
export type Agent = Parsed<typeof agentSchema>;

type Folder = "recent" | "ended";

/** Every session id that the agent is known to have had, the current one last. */
export function sessionIdsOf({ former_ids, session_id }: Agent): string[] {
  return [...former_ids, session_id];
}

export function recordsFolder(folder: Folder | "sessions" = "recent"): string {
  return homePath("agents", folder);
}

export function recordPath(id: string, folder: Folder = "recent"): string {
  return `${recordsFolder(folder)}/${id}.json`;
}

export function readAgent(id: string, folder: Folder = "recent"): Agent | undefined {
  return askedOnce(`${folder} ${id}`, () => readRecord(id, folder));
}

function readRecord(id: string, folder: Folder): Agent | undefined {
  if (!SESSION_ID.test(id)) return undefined;
  return ignoring(["EISDIR", "EACCES", "ENOTDIR"], () => readDisposableJson(recordPath(id, folder), agentSchema));
}

/** The record of `id`, however long ago it ended. */
export function findAgent(id: string): Agent | undefined {
  return readAgent(id) ?? readAgent(id, "ended");
}

/** The record of `id`, unless that agent has gone. */
export function liveAgent(id: string): Agent | undefined {
  const agent = readAgent(id);
  return agent && !isGone(agent) ? agent : undefined;
}

export function sessionLinkPath(host: string, sessionId: string): string {
  return `${recordsFolder("sessions")}/${host}-${sessionId}`;
}

/** The agent that has or once had this session id, among those that `read` finds. */
export function agentOfSession(host: string, sessionId: string, read: (id: string) => Agent | undefined = readAgent) {
  const linked = ignoring(["ENOTDIR", "EACCES", "ENAMETOOLONG"], () => readText(sessionLinkPath(host, sessionId)));
  const agent = read(linked || sessionId);
  return agent?.host === host && sessionIdsOf(agent).includes(sessionId) ? agent : undefined;
}

/** Call it before the record of `id` takes that session id. A link that the record does not bear out is ignored. */
export function linkSession(host: string, sessionId: string, id: string): void {
  if (id === sessionId) removeFile(sessionLinkPath(host, sessionId));
  else replaceFile(sessionLinkPath(host, sessionId), id);
}

export function listIds(folder: Folder = "recent"): string[] {
  const names = ignoring(["ENOTDIR"], () => listDirectory(recordsFolder(folder))) ?? [];
  return names.flatMap((name) => (name.endsWith(".json") ? name.slice(0, -".json".length) : []));
}

/** The records in `folder`, oldest first. The recent ones include agents that have gone only lately. */
export function listAgents(folder: Folder = "recent"): Agent[] {
  const agents = listIds(folder).flatMap((id) => readAgent(id, folder) ?? []);
  return agents.sort((a, b) => a.started_at - b.started_at);
}

export function liveAgents(): Agent[] {
  return listAgents().filter((agent) => !isGone(agent));
}

/** Notes are replaced and never changed, and one look asks for the same ones many times. */
const checkedNotes = new WeakMap<object, unknown>();

/** What the part called `part` remembers of `agent`, if that has the `shape`. */
export function notesOf<Notes>(agent: Agent | undefined, part: string, shape: Schema<Notes>): Notes | undefined {
  const notes = agent?.notes[part];
  if (!(notes instanceof Object)) return undefined;
  if (!checkedNotes.has(notes)) checkedNotes.set(notes, check(notes, shape).value);
  return checkedNotes.get(notes) as Notes | undefined;
}

export function withNotes(agent: Agent, part: string, fields: object): Agent {
  return { ...agent, notes: { ...agent.notes, [part]: { ...Object(agent.notes[part]), ...fields } } };
}

export function lastSignOf({ seen_at, phase_at }: Agent): number {
  return Math.max(seen_at, phase_at);
}

/** Whether the session has ended or its client is provably dead. */
export function isOver({ phase, client }: Agent): boolean {
  return phase === "ended" || livenessOf(client) === "dead";
}

/** Whether the session has ended only for its client to go on under another id, as between the two events of `/clear`. */
export function isSwitching({ phase, end_cause = "" }: Agent): boolean {
  return phase === "ended" && SWITCH_CAUSES.includes(end_cause);
}

/** Whether `event` is the end of the agent, and not only of its session id. */
export function isLeaving({ moment, cause }: HookEvent): boolean {
  return moment === "end" && !SWITCH_CAUSES.includes(cause);
}

/**
 * The one test of whether an agent is still there. Where its client's life proves nothing, silence decides. A client that
 * only a sandbox hides gets a day, since a resting agent may have no waiter to speak for it.
 */
export function isGone(agent: Agent): boolean {
  const { phase, phase_at, client, seen_at } = agent;
  if (phase === "ended" && !(isSwitching(agent) && Math.abs(Date.now() - phase_at) < MINUTE)) return true;
  const liveness = livenessOf(client);
  if (liveness !== "unseen") return liveness === "dead" || (phase === "idle" && hasNoTerminalLeft(agent));
  return Date.now() - seen_at > Math.max(isOnThisMachine(client) ? DAY : 0, STALE_SESSION_MS);
}

/** Whether every terminal that may be the session's has closed. A shared client ends it only a minute later. */
function hasNoTerminalLeft({ terminals }: Agent): boolean {
  return terminals?.every((tag) => livenessOf(tag) === "dead") ?? false;
}

/** Runs `work` while no other process creates or moves a record, or hands out a name. */
export function whileEnrolling<T>(work: () => T): T {
  using _lock = acquireLock(lockPath("enrol"));
  return work();
}

export function lockAgent(id: string): Lock {
  return acquireLock(lockPath(`agent-${id}`), HOOK_LOCK_WAIT_MS);
}

export function writeAgent(agent: Agent, lock?: Lock): void {
  const text = `${JSON.stringify(agent)}\n`;
  replaceFile(recordPath(agent.id), text, { lock });
  vouchFor(text, agentSchema);
}

/** Replaces the record by what `change` makes of it, under its lock, and returns that. One that has gone stays gone. */
export function updateAgent(id: string, change: (agent: Agent) => Agent): Agent | undefined {
  using lock = lockAgent(id);
  const agent = readRecord(id, "recent");
  const changed = agent && change(agent);
  if (changed && changed !== agent) writeAgent(changed, lock);
  return changed;
}

/** Moves a record into `folder` from the other one. Call it while enrolling. */
export function moveRecord(id: string, folder: Folder): void {
  using _lock = lockAgent(id);
  moveFile(recordPath(id, folder === "ended" ? "recent" : "ended"), recordPath(id, folder));
}
