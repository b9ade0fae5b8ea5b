/**
 * A program's record of each host session that it serves: one identity for the session's hooks and shell commands, and
 * where the session is in its turn. It follows the agent through `/clear` and resume.
 */
import { renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import { listDirectory, makeDirectory, readDisposableJson, removeFile, replaceJson } from "../files.ts";
import { lockHolder, withLock } from "../lock.ts";
import { livenessOf } from "../processes.ts";
import { check, type Parsed, type Schema, schema } from "../schema.ts";
import { DAY } from "../time.ts";
import { type Caller, type Client, findClient } from "./client.ts";
import type { HookEvent } from "./event.ts";
import { HOOK_LOCK_WAIT_MS } from "./hook.ts";
import { HOST_NAMES, type HostName } from "./host.ts";

const KEEP_FOR_RESUME_MS = 30 * DAY;

const recordSchema = schema(() =>
  z.looseObject({
    host: z.enum(HOST_NAMES),
    /** Empty until a hook has seen the session, as are `client` and `cwd`. */
    session_id: z.string(),
    client: z.string(),
    cwd: z.string(),
    /** `woken`: a cue is on its way, and its turn has not begun. `paused`: Codex after Esc, when its queue stands still. */
    phase: z.enum(["busy", "idle", "paused", "dialog", "woken", "ended"]),
    phase_at: z.number(),
    /** Wakes in a row in which the agent did nothing but message. */
    wakes: z.number(),
    /** Set while the open dialog is that of a background subagent, whose parent rests. */
    is_parent_idle: z.optional(z.boolean()),
    is_headless: z.optional(z.boolean()),
    transcript: z.optional(z.string()),
    /** Under Codex's daemon: the terminals of which one is this session's, and when one of them last closed. */
    terminals: z.optional(z.array(z.string())),
    terminal_closed_at: z.optional(z.number()),
  }),
);

/** `own` is the program's part of the record. */
export type Session<Own> = Parsed<typeof recordSchema> & { own: Own };

export interface Sessions<Own> {
  directory: string;
  shape: Schema<Own>;
}

export function callerKey(caller: Caller): string {
  return `${caller.host}-${caller.host === "gemini" ? caller.process : caller.sessionId}`;
}

function pathOf({ directory }: Sessions<unknown>, key: string): string {
  return join(directory, `${key}.json`);
}

export function newSession<Own>(host: HostName, own: Own): Session<Own> {
  return { host, session_id: "", client: "", cwd: "", phase: "busy", phase_at: Date.now(), wakes: 0, own };
}

export function readSession<Own>(sessions: Sessions<Own>, key: string): Session<Own> | undefined {
  const path = pathOf(sessions, key);
  // Most sessions have no record, and their hooks need not pay for a schema.
  if (!statSync(path, { throwIfNoEntry: false })) return undefined;
  const record = readDisposableJson(path, recordSchema);
  const own = record && check(record.own, sessions.shape).value;
  return record && own !== undefined ? { ...record, own } : undefined;
}

export function listSessions<Own>(sessions: Sessions<Own>): { key: string; session: Session<Own> }[] {
  return listDirectory(sessions.directory).flatMap((name) => {
    const key = name.slice(0, -".json".length);
    const session = name.endsWith(".json") ? readSession(sessions, key) : undefined;
    return session ? [{ key, session }] : [];
  });
}

/** Whether the session has ended or its client is provably dead. */
export function isOver({ phase, client }: Session<unknown>): boolean {
  return phase === "ended" || (client !== "" && livenessOf(client) === "dead");
}

/** Whether every terminal that may be the session's has closed. Codex's daemon ends it only a minute later. */
export function hasNoTerminalLeft({ terminals }: Session<unknown>): boolean {
  return terminals?.every((tag) => livenessOf(tag) === "dead") ?? false;
}

/** Runs `work` while no other hook creates or moves a record, or hands out a name. */
export function whileEnrolling<T>({ directory }: Sessions<unknown>, work: () => T): T {
  makeDirectory(directory);
  return withLock(join(directory, "enrol.lock"), work);
}

/** Replaces the record by what `change` makes of it, under its lock, and returns that. `undefined` deletes it. */
export function updateSession<Own>(
  sessions: Sessions<Own>,
  key: string,
  change: (session: Session<Own> | undefined) => Session<Own> | undefined,
): Session<Own> | undefined {
  makeDirectory(sessions.directory);
  const path = pathOf(sessions, key);
  return withLock(
    `${path}.lock`,
    (lock) => {
      const changed = change(readSession(sessions, key));
      if (changed) replaceJson(path, changed, { lock });
      else removeFile(path);
      return changed;
    },
    HOOK_LOCK_WAIT_MS,
  );
}

/** Whether the session that `event` starts takes the place of `earlier`, which ran in the same client process. */
function replaces({ host, cwd, payload }: HookEvent, earlier: Session<unknown>, client: Client): boolean {
  if (client.isShared) return payload.source === "clear" && earlier.cwd === cwd && earlier.phase !== "ended";
  if (payload.source === "clear") return true;
  if (host !== "codex") return payload.source === "resume" && earlier.phase === "ended";
  // Codex reports `/new` as a plain start, and neither that nor `/resume` ends the session that it replaces.
  const isSwitch = payload.source === "startup" || payload.source === "resume";
  return isSwitch && earlier.cwd === cwd && ["idle", "paused"].includes(earlier.phase);
}

/** The key of the record that the agent of `event` had before `/clear` or resume. */
function predecessorKey(sessions: Sessions<unknown>, event: HookEvent, client: Client | undefined): string | undefined {
  const known = listSessions(sessions).filter(({ session }) => session.host === event.host);
  const resumed = known.find(({ session }) => session.session_id === event.sessionId);
  if (resumed || !client) return resumed?.key;

  const replaced = known.filter(({ session }) => session.client === client.process && replaces(event, session, client));
  // Under the daemon only the folder is left to go by, and a guess between two would steal a sibling's mail.
  if (client.isShared && replaced.length > 1) return undefined;
  return replaced.sort((a, b) => b.session.phase_at - a.session.phase_at)[0]?.key;
}

/** The record with what `event` and `client` say of where the session runs. */
function settled<Own>(session: Session<Own>, event: HookEvent, client: Client | undefined): Session<Own> {
  const place = {
    session_id: event.sessionId,
    client: client?.process ?? "",
    cwd: event.cwd,
    is_headless: client?.isHeadless,
    transcript: event.payload.transcript_path ?? undefined,
  };
  const isSameRun = session.session_id === place.session_id && session.client === place.client && !isOver(session);
  if (event.moment !== "start" || isSameRun) return { ...session, ...place };
  // Codex starts a session only at its first prompt; the others start idle.
  const phase = event.host === "codex" ? "busy" : "idle";
  return { ...session, ...place, phase, phase_at: Date.now(), terminals: undefined };
}

function forgetOldSessions(sessions: Sessions<unknown>): void {
  for (const { key, session } of listSessions(sessions)) {
    if (isOver(session) && Date.now() - session.phase_at > KEEP_FOR_RESUME_MS) removeFile(pathOf(sessions, key));
  }
  for (const name of listDirectory(sessions.directory).filter((entry) => entry.endsWith(".waiter"))) {
    const path = join(sessions.directory, name);
    const age = Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity);
    if (age > DAY && !lockHolder(path)) rmSync(path, { recursive: true, force: true });
  }
}

/**
 * The key and record of the session that `event` belongs to, with its client noted. At a start, the record that the
 * agent had before `/clear` or resume moves to the new key. With no record, `enrol` may supply the program's part of one.
 */
export async function openSession<Own>(
  sessions: Sessions<Own>,
  event: HookEvent,
  env: NodeJS.ProcessEnv,
  enrol?: (client: Client | undefined) => Own,
): Promise<{ key: string; session: Session<Own> } | undefined> {
  const geminiClient = event.host === "gemini" ? await findClient("gemini", env) : undefined;
  const key = `${event.host}-${geminiClient?.process ?? event.sessionId}`;
  const found = readSession(sessions, key);
  if (event.moment !== "start" && found?.session_id === event.sessionId) return { key, session: found };
  if (!found && !enrol && (event.moment !== "start" || listDirectory(sessions.directory).length === 0))
    return undefined;

  const client = geminiClient ?? (await findClient(event.host, env));
  // Several hooks may start one session at once, and only one of them may move or create its record.
  const session = whileEnrolling(sessions, () => {
    forgetOldSessions(sessions);
    const earlier = readSession(sessions, key) ? undefined : predecessorKey(sessions, event, client);
    if (earlier && earlier !== key) renameSync(pathOf(sessions, earlier), pathOf(sessions, key));
    const own = readSession(sessions, key)?.own ?? enrol?.(client);
    if (own === undefined) return undefined;
    return updateSession(sessions, key, (current) => settled(current ?? newSession(event.host, own), event, client));
  });
  return session && { key, session };
}
