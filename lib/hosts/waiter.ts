/** Wakes an idle agent through its host's documented route, with no typing. Gemini CLI has no such route. */
import { join } from "node:path";
import { describeError } from "../errors.ts";
import { changes, stopSignal } from "../follow.ts";
import { selfCommand, startDetached } from "../launch.ts";
import { lockHolder, tryLock } from "../lock.ts";
import { writeAll } from "../output.ts";
import { type ProcessTag, pidOf } from "../processes.ts";
import { pause, SECOND } from "../time.ts";
import { findClient } from "./client.ts";
import { type CodexQueue, codexQueue } from "./codex-queue.ts";
import type { HookEvent } from "./event.ts";
import { isOver, readSession, type Session, type Sessions } from "./session.ts";
import { isIdle, noteWake, uncountWake, whyNotWoken } from "./turn.ts";

/** Claude Code starts a turn when an `asyncRewake` hook exits with this code. */
const REWAKE = 2;

export interface Lookout<Own> {
  /** Files and folders in which news appears. */
  paths: string[];
  /** Runs at least every few seconds while the session lasts, to keep it looking alive. */
  keepAlive(session: Session<Own>): void;
  /** A reason to wake that has not been used yet. The cue holds no peer's text, and begins as `turn.ts` expects. */
  findNews(session: Session<Own>): { cue: string; markWoken(): void } | undefined;
  /** Hears what went wrong. The waiter goes on, and tries again. */
  onFailure?(problem: string): void;
}

function lockPath({ directory }: Sessions<unknown>, key: string, { client }: Session<unknown>): string {
  // A resumed session has a new client, and must not wait for the old client's waiter to notice.
  return join(directory, `${key}.${pidOf(client) || 0}.waiter`);
}

/** The process that is waiting to wake this session, if any. */
function waiterOf<Own>(sessions: Sessions<Own>, key: string, session: Session<Own>): ProcessTag | undefined {
  return lockHolder(lockPath(sessions, key, session));
}

/**
 * Starts the waiter of a Codex session unless it has one: `words` are this program's own, and must lead to
 * `wakeWhenIdle`. Claude Code starts its waiter itself, from hooks that `waits` at `start`, `prompt` and `turnEnd`.
 * The one from the prompt is what outlasts Esc, after which no hook can start one.
 */
export async function ensureWaiter<Own>(
  sessions: Sessions<Own>,
  { key, session }: { key: string; session: Session<Own> },
  event: HookEvent,
  words: string[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  // From the start, since the first turn may fail and have no end.
  const isTime = event.moment === "start" || event.moment === "turnEnd";
  if (event.host !== "codex" || !isTime || waiterOf(sessions, key, session)) return;
  const client = await findClient("codex", env);
  if (client && !client.isHeadless) await startDetached([...selfCommand(), ...words], env);
}

/** Sends the cue if there is news: to `queue`, or for Claude Code to standard error. Says whether to exit with `REWAKE`. */
function wakeForNews<Own>(
  sessions: Sessions<Own>,
  { key, session }: { key: string; session: Session<Own> },
  lookout: Lookout<Own>,
  queue: CodexQueue | undefined,
): boolean {
  const news = isIdle(session) && !whyNotWoken(session) && lookout.findNews(session);
  if (!news) return false;
  noteWake(sessions, key);
  if (!queue) {
    writeAll(2, `${news.cue}\n`);
    news.markWoken();
    return true;
  }
  const problem = queue.send(news.cue);
  if (problem) {
    uncountWake(sessions, key);
    lookout.onFailure?.(problem);
  } else {
    news.markWoken();
  }
  return false;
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
    const queue = first.host === "codex" ? await codexQueue(sessions, key, first, env) : undefined;
    const paths = [sessions.directory, ...lookout.paths];
    let lastProblem = "";
    for await (const _ of changes(paths, { stop: stopSignal(), rescanMs: 3 * SECOND })) {
      lock.confirm();
      const session = readSession(sessions, key);
      if (!session || isOver(session) || session.client !== first.client) break;
      try {
        lookout.keepAlive(session);
        if (await queue?.catchUp(session)) continue;
        if (wakeForNews(sessions, { key, session }, lookout, queue)) return REWAKE;
      } catch (error) {
        // Nothing would start another waiter for an idle session, so a busy lock or a full disk must not end this one.
        if (describeError(error) !== lastProblem) lookout.onFailure?.(describeError(error));
        lastProblem = describeError(error);
        pause(SECOND);
      }
    }
    return 0;
  } finally {
    lock.release();
  }
}
