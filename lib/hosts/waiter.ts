/** Wakes an idle agent through its host's documented route, with no typing. Gemini CLI has no such route. */
import { join } from "node:path";
import { Failure } from "../errors.ts";
import { changes, stopSignal } from "../follow.ts";
import { selfCommand, startDetached } from "../launch.ts";
import { lockHolder, tryLock } from "../lock.ts";
import { writeAll } from "../output.ts";
import { type ProcessTag, pidOf } from "../processes.ts";
import { SECOND } from "../time.ts";
import { findClient } from "./client.ts";
import type { HookEvent } from "./event.ts";
import { isOver, readSession, type Session, type Sessions } from "./session.ts";
import { areWakesHeld, isIdle, noteWake } from "./turn.ts";

/** Claude Code starts a turn when an `asyncRewake` hook exits with this code. */
const REWAKE = 2;

export const WAIT_FLAG = {
  type: "boolean",
  help: "Wait for news and wake the idle session (installed hooks pass this)",
} as const;

export interface Lookout<Own> {
  /** Files and folders in which news appears. */
  paths: string[];
  /** Runs at least every few seconds while the session lasts, to keep it looking alive. */
  keepAlive(session: Session<Own>): void;
  /** A reason to wake that has not been used yet. The cue holds no peer's text, and begins as `turn.ts` expects. */
  findNews(session: Session<Own>): { cue: string; markWoken(): void } | undefined;
}

function lockPath({ directory }: Sessions<unknown>, key: string, { client }: Session<unknown>): string {
  // A resumed session has a new client, and must not wait for the old client's waiter to notice.
  return join(directory, `${key}.${pidOf(client) || 0}.waiter`);
}

/** The process that is waiting to wake this session, if any. */
export function waiterOf<Own>(sessions: Sessions<Own>, key: string, session: Session<Own>): ProcessTag | undefined {
  return lockHolder(lockPath(sessions, key, session));
}

/**
 * Starts the waiter of a Codex session unless it has one: `words` are this program's own, and must lead to
 * `wakeWhenIdle`. Claude Code starts its waiter itself, from a hook.
 */
export async function ensureWaiter<Own>(
  sessions: Sessions<Own>,
  { key, session }: { key: string; session: Session<Own> },
  event: HookEvent,
  words: string[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  const isResting = event.moment === "turnEnd" || event.moment === "interrupt";
  if (event.host !== "codex" || !isResting || waiterOf(sessions, key, session)) return;
  const client = await findClient("codex", env);
  if (client && !client.isHeadless) await startDetached([...selfCommand(), ...words], env);
}

async function queueInCodex(sessionId: string, cue: string, env: NodeJS.ProcessEnv): Promise<void> {
  const { spawnSync } = await import("node:child_process");
  const args = ["queue", "--thread", sessionId, "--message", cue];
  const { status, stderr, error } = spawnSync("codex", args, { env, encoding: "utf8", timeout: 20 * SECOND });
  if (status !== 0) throw new Failure(`Cannot wake Codex through "codex queue": ${error?.message ?? stderr}`);
}

/**
 * Waits until the session is idle and has news, then wakes it. Ends with the session, and at once if it already has a
 * waiter or is a headless run. Returns the exit code that the host must see.
 */
export async function wakeWhenIdle<Own>(
  sessions: Sessions<Own>,
  key: string,
  lookout: Lookout<Own>,
  env: NodeJS.ProcessEnv,
): Promise<number> {
  const first = readSession(sessions, key);
  // `claude -p` would not exit until this hook did.
  if (!first || (first.host === "claude" && env.CLAUDE_CODE_SESSION_ATTENDED === "0")) return 0;
  const lock = tryLock(lockPath(sessions, key, first));
  if (!lock) return 0;

  try {
    for await (const _ of changes([sessions.directory, ...lookout.paths], {
      stop: stopSignal(),
      rescanMs: 3 * SECOND,
    })) {
      lock.confirm();
      const session = readSession(sessions, key);
      if (!session || isOver(session) || session.client !== first.client) break;
      lookout.keepAlive(session);
      const news = isIdle(session) && !areWakesHeld(session) && lookout.findNews(session);
      if (!news) continue;

      noteWake(sessions, key);
      if (session.host === "codex") await queueInCodex(session.session_id, news.cue, env);
      else writeAll(2, `${news.cue}\n`);
      news.markWoken();
      if (session.host !== "codex") return REWAKE;
    }
    return 0;
  } finally {
    lock.release();
  }
}
