/** The host sessions that `chute hook` has enrolled in a pool, and which of them speaks for each agent. */
import { join } from "node:path";
import * as z from "zod/mini";
import { makeDirectory, readText, replaceFile } from "../../files.ts";
import { findCaller } from "../../hosts/client.ts";
import { SESSION_ID } from "../../hosts/event.ts";
import {
  callerKey,
  isOver,
  listSessions,
  readSession,
  type Session,
  type Sessions,
  updateSession,
} from "../../hosts/session.ts";
import { livenessOf } from "../../processes.ts";
import { type Parsed, schema } from "../../schema.ts";
import { MINUTE } from "../../time.ts";
import { isAgentId, type Pool, poolFolder, stateDir } from "../pool/pool.ts";
import { readUsableRegistration } from "./registration.ts";

/** A session's waiter, runner or typist refreshes `last_seen` twice a minute. */
const UNSEEN_CLIENT_MS = 5 * MINUTE;

const ownSchema = schema(() =>
  z.object({
    id: z.string().check(z.refine(isAgentId)),
    /** `AGENTCHUTE_AGENT_ID` as the client had it. Its shell commands inherit that, and it may be another agent's. */
    inherited_id: z.optional(z.string()),
    is_briefed: z.boolean(),
    /** The unread files that have been announced. What is said at a start reaches the model only with a prompt. */
    told: z.array(z.string()),
    awaits_prompt: z.boolean(),
    /** How often this turn's end has been refused. */
    refusals: z.number(),
    /** Whether Codex's sandbox let the last command write the pool. */
    can_write: z.optional(z.boolean()),
  }),
);
export type Own = Parsed<typeof ownSchema>;
export type ChuteSession = Session<Own>;

export interface Enrolled {
  key: string;
  session: ChuteSession;
}

export function sessionsOf(pool: Pool): Sessions<Own> {
  return { directory: join(poolFolder(pool, "state"), ".sessions"), shape: ownSchema };
}

export function updateOwn(pool: Pool, key: string, changed: Partial<Own>): void {
  updateSession(sessionsOf(pool), key, (session) => session && { ...session, own: { ...session.own, ...changed } });
}

/** The unread files that the model has really heard of, and that are therefore no reason to wake it. */
export function heardOf({ own }: ChuteSession): string[] {
  return own.awaits_prompt ? [] : own.told;
}

const pointerPath = (pool: Pool, id: string) => join(stateDir(pool, id), "session");

/** Notes which session speaks for its agent, so that finding it takes no listing. */
export function pointAtSession(pool: Pool, { key, session }: Enrolled): void {
  makeDirectory(stateDir(pool, session.own.id));
  replaceFile(pointerPath(pool, session.own.id), `${key}\n`);
}

/** The key of the session that last spoke for `id`. */
export function sessionKeyOf(pool: Pool, id: string): string | undefined {
  const key = readText(pointerPath(pool, id))?.trim();
  return key && SESSION_ID.test(key) ? key : undefined;
}

/** Whether the session is over. A client that cannot be seen, as after its container has restarted, goes by age. */
export function isGone(pool: Pool, session: ChuteSession): boolean {
  if (isOver(session)) return true;
  if (livenessOf(session.client) !== "unseen") return false;
  const lastSeen = readUsableRegistration(pool, session.own.id)?.lastSeen ?? 0;
  return Date.now() - Math.max(lastSeen, session.phase_at) > UNSEEN_CLIENT_MS;
}

/** Ends the sessions that still have `id`, other than its new holder's. One that goes on after all gets another id. */
export function endHoldersOf(pool: Pool, id: string, newSessionId?: string): void {
  for (const { key, session } of listSessions(sessionsOf(pool))) {
    if (session.own.id !== id || session.session_id === newSessionId || isOver(session)) continue;
    updateSession(sessionsOf(pool), key, (latest) => latest && { ...latest, phase: "ended" });
  }
}

/** The session that speaks for `id`, unless it is gone. */
export function liveSessionOf(pool: Pool, id: string): Enrolled | undefined {
  const key = sessionKeyOf(pool, id);
  const session = key ? readSession(sessionsOf(pool), key) : undefined;
  return key && session?.own.id === id && !isGone(pool, session) ? { key, session } : undefined;
}

/** Whether a person's client has spoken for `id` at some time `since`, and has exited with no other after it. */
export function hasClientExited(pool: Pool, id: string, since: number): boolean {
  const key = sessionKeyOf(pool, id);
  const session = key ? readSession(sessionsOf(pool), key) : undefined;
  if (session?.own.id !== id || session.is_headless) return false;
  return session.phase_at >= since && livenessOf(session.client) === "dead";
}

/** The enrolled session whose shell tool ran this command. */
export async function findCallingSession(pool: Pool, env: NodeJS.ProcessEnv) {
  const caller = await findCaller(env);
  const session = caller && readSession(sessionsOf(pool), callerKey(caller));
  return session && { own: session.own, isSubagent: caller.isKnownSubagent };
}
